//! What the statuses say. The operator knows what cannot be seen from here: what a server has refused, and for a
//! tenant all that happens in the servers.

use narthex_api::status::{Binding, Condition, ConfigurationStatus, State, WorkloadStatus};
use serde::Deserialize;

use super::chain::{Chain, Link, counted};
use super::selection::Selector;
use super::servers::LOADED;
use super::{Subject, rules, scrape};
use crate::status::{ConditionStatus, ConditionType, NO_READY_POD, failures, hold_of, is_held_back};

const LINK: &str = "status";
const ASK_OPERATOR: &str = "check that the operator runs, watches this namespace and has the workload's controller id";

/// The link `valid`, where the operator has not accepted the subject as it is now.
pub fn verdict(subject: &Subject, selector: &Selector) -> Option<Link> {
    let binding = Binding::deserialize(&selector.binding).ok()?;
    let accepted = ConditionType::Accepted.find_in(&binding.conditions)?;
    if accepted.observed_generation != subject.resource.generation || ConditionStatus::True.is_of(accepted) {
        return None;
    }
    let (what, fix) = match ConditionStatus::False.is_of(accepted) {
        true if is_held_back(&binding) => {
            let id = &subject.resource.id;
            ("over budget", format!("do as that says; `narthex top -n {}` shows what the namespace has", id.namespace))
        }
        true => ("rejected", "correct that".into()),
        false => ("not in use yet", explain_workload(selector)),
    };
    let kept = binding.runs_last_good.then_some("an earlier revision runs in its place");
    Some(Link::broken("valid", format!("{what}, says its status: {}", accepted.message), fix).details(kept))
}

/// The binding, where a cluster has one that is about the subject as it is now.
pub fn current(subject: &Subject, selector: &Selector) -> Option<Binding> {
    let binding = Binding::deserialize(&selector.binding).ok().filter(|_| subject.cluster.is_live())?;
    let seen = ConditionType::Accepted.find_in(&binding.conditions)?.observed_generation;
    (seen == subject.resource.generation).then_some(binding)
}

/// The hold on what runs of the subject, which only its status tells.
pub fn hold(subject: &Subject, selector: &Selector) -> Option<String> {
    let binding = current(subject, selector)?;
    hold_of(&binding).map(|hold| format!("what runs of it is {hold}"))
}

/// Settles the links that could not be checked from here.
pub fn stand_in(subject: &Subject, selector: &Selector, chain: &mut Chain) {
    let Some(binding) = current(subject, selector) else { return };
    let links = match &binding {
        Binding { targets: Some(targets), .. } => scrape::by_status(subject, targets, chain),
        Binding { rules: Some(figures), overrides, .. } => {
            rules::by_status(subject, figures, overrides.as_ref().map_or(0, |it| it.disabled))
        }
        Binding { notifications: Some(_), .. } => {
            let route = subject.alert.is_empty().then(|| Link::ok("route", "it is among the Alertmanager's routes"));
            route.into_iter().chain([Link::ok(LOADED, "Alertmanager has its receivers")]).collect()
        }
        _ if binding.unobserved == NO_READY_POD => vec![Link::broken(LOADED, NO_READY_POD, explain_workload(selector))],
        _ => Vec::new(),
    };
    links.into_iter().for_each(|link| chain.settle(link.by_status()));
}

/// The last link of a selected object's chain in which nothing else is broken.
pub fn of_selected(subject: &Subject, selector: &Selector) -> Option<Link> {
    let Ok(binding) = Binding::deserialize(&selector.binding) else {
        let status = ConfigurationStatus::deserialize(&subject.object["status"]).ok()?;
        let miss = status.near_misses.first().filter(|_| status.bindings.is_empty());
        let unselected = miss.map(|miss| Link::broken(LINK, format!("not selected: {}", miss.message), ASK_OPERATOR));
        return unselected.or_else(|| of_its_workload(subject, selector));
    };
    let accepted = ConditionType::Accepted.find_in(&binding.conditions);
    if accepted.is_some_and(|accepted| accepted.observed_generation < subject.resource.generation) {
        return Some(Link::broken(LINK, "the operator has not seen the latest change", ASK_OPERATOR));
    }
    let unobserved = (!binding.unobserved.is_empty()).then(|| Link::unchecked(LINK, &binding.unobserved));
    at_run_time(&binding).or_else(|| of_its_workload(subject, selector)).or(unobserved)
}

fn at_run_time(binding: &Binding) -> Option<Link> {
    if let Some(rules) = binding.rules.as_ref().filter(|rules| !rules.error.is_empty()) {
        let finding = format!("{} rules are healthy: {}", rules.summary, rules.error);
        return Some(Link::broken(LINK, finding, "mend its expr; the status follows after the next evaluation"));
    }
    let follows = "if that is mended, the status follows within a minute";
    if let Some(way) = binding.paging.iter().flat_map(|paging| &paging.alerts).find(|way| way.state() == State::Broken)
    {
        return Some(Link::broken(LINK, &way.obstacle()?.finding, follows).about(&way.alert));
    }
    if let Some(notifications) = binding.notifications.as_ref().filter(|it| !it.error.is_empty()) {
        return Some(Link::broken(LINK, &notifications.error, follows));
    }
    let targets = binding.targets.as_ref().filter(|targets| !targets.error.is_empty())?;
    let finding = format!("{} targets are up: {}", targets.summary, targets.error);
    Some(Link::broken(LINK, finding, "mend that; the status follows after the next scrape"))
}

fn of_its_workload(subject: &Subject, selector: &Selector) -> Option<Link> {
    let (workload, status) = (selector.id.as_ref()?, WorkloadStatus::deserialize(&selector.status).ok()?);
    let alerting = ConditionType::AlertmanagerLive.find_in(&status.conditions);
    let undelivered = alerting.filter(|it| subject.has_alerts() && ConditionStatus::False.is_of(it));
    let Condition { kind, message, .. } = failures(&status).next().or(undelivered)?;
    Some(Link::broken(LINK, format!("{workload} has {kind}=False: {message}"), explain_workload(selector)))
}

/// The last link of a workload's chain in which nothing else is broken.
pub fn of_workload(subject: &Subject) -> Option<Link> {
    let status = WorkloadStatus::deserialize(&subject.object["status"]).ok()?;
    let rejected = usize::try_from(status.objects?.rejected).ok().filter(|rejected| *rejected > 0)?;
    let finding = format!("the operator rejects {}", counted(rejected, "object"));
    let fix = "`kubectl get prometheus-operator -A` shows which, and why; `kubectl get narthex -A` does so for \
               Silences and AlertOverrides";
    Some(Link::broken(LINK, finding, fix))
}

fn explain_workload(selector: &Selector) -> String {
    let Some(id) = &selector.id else { return ASK_OPERATOR.into() };
    format!("run `narthex explain -n {} {}/{}`, or ask its owner", id.namespace, id.kind.name().to_lowercase(), id.name)
}

#[cfg(test)]
mod tests {
    use narthex_api::Kind;
    use serde_json::json;

    use super::*;
    use crate::explain::Files;

    #[test]
    fn the_way_to_what_is_rejected_names_the_category_of_every_kind() {
        let files = Files::default();
        let subject = Subject::new(&files, Kind::Alertmanager, json!({"status": {"objects": {"rejected": 1}}}));
        let link = json!(of_workload(&subject));
        for category in ["prometheus-operator", "narthex"] {
            assert!(link["fix"].as_str().unwrap().contains(&format!("kubectl get {category} -A")), "{link}");
        }
    }
}
