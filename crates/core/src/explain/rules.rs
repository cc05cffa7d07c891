//! A PrometheusRule's last links: `loaded` and `healthy`.

use std::collections::HashSet;

use narthex_api::status::Rules;
use narthex_syntax::json::{items, text};
use serde_json::Value;

use super::Subject;
use super::chain::{Chain, Link, counted};
use super::selection::Selector;
use super::servers::{LOADED, Servers, loaded};

const HEALTHY: &str = "healthy";

/// `disabled` is how many of its rules an override leaves out.
pub fn follow(subject: &Subject, selector: &Selector, disabled: usize, chain: &mut Chain) {
    let servers = Servers::evaluating(subject, selector);
    let answers = servers.as_ref().map_err(String::clone);
    let answers = answers.and_then(|(servers, _)| servers.ask_all("/api/v1/rules?exclude_alerts=true"));
    if let (Ok((_, Some(shard))), Ok([])) = (&servers, answers.as_deref()) {
        let finding = format!("shard {shard} runs the rules of this namespace, and has no ready pod");
        chain.add(Link::broken(LOADED, finding, "run `narthex explain` on the Prometheus"));
        return;
    }
    // The name of a rule file holds its object's uid.
    let uid = &*subject.resource.uid;
    let has_every_rule = |answer: &Value| {
        let running: HashSet<_> =
            rules(answer, uid).into_iter().map(|(group, rule)| (group, text(&rule["name"]))).collect();
        let lacking = items(&subject.object["spec"]["groups"]).iter().flat_map(|group| {
            items(&group["rules"]).iter().filter(|rule| {
                let name = rule["alert"].as_str().filter(|name| !name.is_empty()).unwrap_or(text(&rule["record"]));
                !running.contains(&(text(&group["name"]), name))
            })
        });
        lacking.count() <= disabled
    };
    if chain.add(loaded(subject, selector, &answers, has_every_rule)) {
        chain.add(answers.map_or_else(|why| Link::unchecked(HEALTHY, why), |answers| health(&answers, uid)));
    }
}

/// The same two links, from the figures in the subject's status.
pub fn by_status(subject: &Subject, figures: &Rules, disabled: i32) -> Vec<Link> {
    let written = subject.rules().count().saturating_sub(disabled.max(0) as usize);
    let [healthy, total, firing] = [figures.healthy, figures.total, figures.firing].map(|count| count.max(0) as usize);
    if total < written {
        let fix = "the status follows within half a minute of a change; after that, ask the Prometheus's owner";
        return vec![Link::broken(LOADED, format!("Prometheus runs {total} of {}", counted(written, "rule")), fix)];
    }
    let health =
        verdict(Some(&figures.error).filter(|it| !it.is_empty()), total.saturating_sub(healthy), healthy, firing);
    vec![Link::ok(LOADED, format!("Prometheus runs {}", counted(total, "rule"))), health]
}

/// Each rule of the object, with its group's name.
fn rules<'a>(answer: &'a Value, uid: &str) -> Vec<(&'a str, &'a Value)> {
    let groups = items(&answer["data"]["groups"]).iter().filter(|group| text(&group["file"]).contains(uid));
    groups.flat_map(|group| items(&group["rules"]).iter().map(|rule| (text(&group["name"]), rule))).collect()
}

fn health(answers: &[(&str, Value)], uid: &str) -> Link {
    let of_pods: Vec<_> = answers.iter().map(|(_, answer)| rules(answer, uid)).collect();
    // Replicas evaluate the same rules, so their counts are not added up.
    let most = |key: &str, value: &str| {
        of_pods.iter().map(|rules| rules.iter().filter(|(_, rule)| rule[key] == value).count()).max().unwrap_or(0)
    };
    let failing = of_pods.iter().flatten().filter(|(_, rule)| rule["health"] == "err");
    let describe = |(group, rule): &(&str, &Value)| {
        format!("{} in group {group}: {}", text(&rule["name"]), text(&rule["lastError"]))
    };
    let mut errors: Vec<_> = failing.map(describe).collect();
    errors.sort();
    errors.dedup();
    verdict(errors.first(), most("health", "unknown"), most("health", "ok"), most("state", "firing"))
        .details(errors.iter().skip(1))
}

fn verdict(first_error: Option<&String>, unevaluated: usize, healthy: usize, firing: usize) -> Link {
    match first_error {
        Some(error) => Link::broken(HEALTHY, error, "run its expr in Prometheus, and mend it"),
        None if unevaluated > 0 => {
            Link::unchecked(HEALTHY, format!("{} yet to be evaluated", counted(unevaluated, "rule")))
        }
        None => Link::ok(HEALTHY, format!("{} evaluated without an error, {firing} firing", counted(healthy, "rule"))),
    }
}
