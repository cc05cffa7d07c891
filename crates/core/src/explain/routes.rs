//! An AlertmanagerConfig's last links: `route`, which follows an alert to its receivers, and `loaded`.

use std::collections::HashSet;

use narthex_api::{Labels, ObjectId};
use narthex_syntax::json::{items, text};
use serde_json::Value;

use super::Subject;
use super::chain::{Chain, Link, few};
use super::selection::Selector;
use super::servers::{Servers, loaded};
use super::validity::{Rendered, Unread};
use crate::config::alertmanager::matcher::Matcher;
use crate::config::alertmanager::name_prefix;
use crate::paging::{Routing, Stop};
use crate::plan::{ConfigFile, Plan};

const ROUTE: &str = "route";

pub fn follow(subject: &Subject, selector: &Selector, rendered: &Rendered, chain: &mut Chain) {
    let prefix = name_prefix(&subject.resource.id);
    let route = &subject.object["spec"]["route"];
    let link = match &rendered.plan {
        _ if route.is_null() && subject.alert.is_empty() => Link::ok(ROUTE, "it has none, only inhibit rules"),
        _ if route.is_null() => Link::broken(ROUTE, "it has no route, so it takes no alert", "set spec.route"),
        Some(plan) => own_route(&config(plan), &prefix, subject.alert),
        None => Link::unchecked(ROUTE, "the Alertmanager is not at hand"),
    };
    let gap =
        selector.id.as_ref().and_then(|id| unread_base(id, &rendered.unread)).filter(|_| !subject.alert.is_empty());
    if !chain.add(link.details(gap)) {
        return;
    }
    let servers = Servers::of(subject, selector);
    let answers = servers.as_ref().map_err(String::clone).and_then(|servers| servers.ask_all("/api/v2/receivers"));
    let has_receivers = |answer: &Value| {
        let running: HashSet<_> = items(answer).iter().map(|receiver| text(&receiver["name"])).collect();
        let is_there = |own: &Value| running.contains(&*format!("{prefix}{}", text(&own["name"])));
        route.is_null() || items(&subject.object["spec"]["receivers"]).iter().all(is_there)
    };
    chain.add(loaded(subject, selector, &answers, has_receivers));
}

/// Where an alert goes in a whole Alertmanager.
pub fn whole(workload: &ObjectId, plan: &Plan, unread: &Unread, alert: &Labels) -> Link {
    let routing = Routing::new(&config(plan));
    reaches(&routing, &routing.stops(&alert.clone().into())).details(unread_base(workload, unread))
}

fn unread_base(workload: &ObjectId, unread: &Unread) -> Option<String> {
    let why = unread.iter().find(|(id, _)| id.namespace == workload.namespace)?.1;
    Some(format!("routes of the base configuration may be missing here: {why}"))
}

fn config(plan: &Plan) -> Value {
    plan.config.as_ref().and_then(ConfigFile::routing).unwrap_or_default()
}

fn own_route(config: &Value, prefix: &str, alert: &Labels) -> Link {
    let root = &config["route"];
    let top =
        [root].into_iter().chain(items(&root["routes"])).find(|route| text(&route["receiver"]).starts_with(prefix));
    let conditions = top.map(Matcher::of_route).unwrap_or_default();
    if alert.is_empty() {
        let taken =
            if conditions.is_empty() { "every alert".into() } else { format!("alerts with {}", few(&conditions)) };
        return Link::ok(ROUTE, format!("takes {taken}"))
            .details(["follow one to its receiver with --label NAME=VALUE"]);
    }
    let routing = Routing::new(config);
    let stops = routing.stops(&alert.clone().into());
    let unmet: Vec<_> = conditions.iter().filter(|matcher| !matcher.matches(alert)).collect();
    let instead = format!("it reaches {} instead", few(stops.iter().map(|stop| &stop.receiver)));
    if unmet.is_empty() && top.is_some() && !stops.iter().any(|stop| stop.receiver.starts_with(prefix)) {
        let finding = "a route of this namespace ends the alert's way before this one";
        return Link::broken(ROUTE, finding, "remove continue: false from one of the two").details([instead]);
    }
    if unmet.is_empty() {
        return reaches(&routing, &stops);
    }
    let fix = if unmet.iter().any(|matcher| matcher.name == "namespace") {
        "give the alert that namespace label, or change the Alertmanager's alertmanagerConfigMatcherStrategy"
    } else {
        "change the alert's labels, or spec.route.matchers"
    };
    Link::broken(ROUTE, format!("the alert does not match {}", few(unmet)), fix).details([instead])
}

fn reaches(routing: &Routing, stops: &[Stop]) -> Link {
    let describe = |stop: &Stop| {
        let ways = routing.integrations(stop.receiver);
        let way = if ways.is_empty() { "notifies nobody".into() } else { format!("notifies by {}", few(ways)) };
        let why =
            if stop.matched.is_empty() { "the default".into() } else { format!("matched {}", few(&stop.matched)) };
        let intervals = [("muted during", stop.mute_intervals), ("muted outside", stop.active_intervals)];
        let intervals = intervals.into_iter().filter(|(_, names)| !names.is_empty());
        let mutes = intervals.map(|(when, names)| format!("{when} {}", few(names)));
        format!("{}: {}", stop.receiver, Vec::from_iter([way, why].into_iter().chain(mutes)).join("; "))
    };
    let finding = format!("the alert reaches {}", few(stops.iter().map(|stop| stop.receiver)));
    let link = match stops.iter().all(|stop| routing.integrations(stop.receiver).is_empty()) {
        true => Link::broken(ROUTE, finding, "route it to a receiver that notifies someone"),
        false => Link::ok(ROUTE, finding),
    };
    link.details(stops.iter().map(describe))
}
