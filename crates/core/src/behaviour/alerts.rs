//! The receivers that each alert of a Prometheus reaches, before and after.

use std::collections::{BTreeMap, BTreeSet};

use narthex_api::resource::string_map;
use narthex_api::status::State;
use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::json::{items, text};
use narthex_syntax::promql::Dialect;
use narthex_syntax::promql::analysis::analyse;
use serde_json::json;

use super::change::{Change, Effect};
use super::objects::Objects;
use super::pairing::Pair;
use super::rules::{self, Rule};
use super::state::Transition;
use super::view::{BOTH, When};
use super::{parts, stand_ins};
use crate::lint::alerting::destinations;
use crate::lint::known::has_base;
use crate::paging::{AlertLabels, Outbound, Routing};
use crate::plan::Owner;

struct Router {
    routing: Routing,
    has_base: bool,
}

/// Each Alertmanager's routes.
pub struct Routers<'a> {
    objects: &'a Objects,
    all: BTreeMap<(When, &'a ObjectId), Router>,
}

/// Where one Prometheus sends its alerts.
#[derive(Default)]
struct Sender<'a> {
    routers: Vec<(&'a Router, Outbound)>,
    /// Why entries of `spec.alerting` lead to no Alertmanager that is known.
    dead_ends: Vec<Diagnostic>,
    has_unknown_routers: bool,
}

/// The receivers that notify somebody.
struct Reach {
    receivers: Vec<String>,
    is_certain: bool,
}

impl<'a> Routers<'a> {
    pub fn new(transitions: &'a [Transition], objects: &'a Objects) -> Self {
        let router = |(transition, when): (&'a Transition, When)| {
            let routing = Routing::new(&transition.state(when).routing()?);
            let has_base = matches!(objects.index(when).inputs(&transition.id), Some(Ok(inputs)) if has_base(&inputs));
            Some(((when, &transition.id), Router { routing, has_base }))
        };
        let all = transitions.iter().flat_map(|transition| BOTH.map(|when| (transition, when)));
        Self { objects, all: all.filter_map(router).collect() }
    }

    pub fn compare(&self, transition: &Transition) -> Vec<Change> {
        if transition.id.kind != Kind::Prometheus {
            return Vec::new();
        }
        let [before, after] = BOTH.map(|when| self.sender(transition, when).unwrap_or_default());
        let change = |pair: Pair<&Rule>| {
            let (old, new) = match pair {
                Pair::Kept(old, new) => (Some(old), new),
                Pair::Added(new) if !after.routers.is_empty() || !after.has_unknown_routers => (None, new),
                Pair::Added(_) | Pair::Removed(_) => return None,
            };
            let alert = new.config["alert"].as_str()?.to_owned();
            let (old, reach) = (old.map(|old| before.reach(old)), after.reach(new));
            let (before, after) = (old.map(|old| old.receivers), reach.receivers);
            (before.as_ref() != Some(&after)).then(|| Change {
                is_certain: reach.is_certain,
                ..transition.change(new.owner, Effect::Routed { alert, before, after })
            })
        };
        let rules = rules::of(transition, |_| true);
        let mut changes: Vec<_> = rules::paired(&rules).into_iter().filter_map(change).collect();
        let is_new = |found: &&Diagnostic| before.dead_ends.iter().all(|old| old.message != found.message);
        let problems: Vec<_> = after.dead_ends.iter().filter(is_new).cloned().collect();
        if !problems.is_empty() && !before.routers.is_empty() {
            changes.push(transition.change(&Owner::Workload, Effect::Warned { problems }));
        }
        changes
    }

    fn sender(&self, transition: &Transition, when: When) -> Option<Sender<'_>> {
        let (state, settled) = (transition.state(when), transition.settled(when));
        let connections = parts::parse(&state.revisions.get(&Owner::Workload)?.text()).unwrap_or_default();
        let (alerting, known) = (&connections["alerting"], self.objects.known(when));
        let ends = match stand_ins::is_one(&transition.id) {
            true => vec![Ok(known.index.workloads().filter(|id| id.kind == Kind::Alertmanager).cloned().collect())],
            false => destinations(settled.workload.as_ref()?, known),
        };
        let head = settled.head().unwrap_or_default();
        let mut sender = Sender {
            // Those after the spec's own are from `additionalAlertManagerConfigs`.
            has_unknown_routers: items(&alerting["alertmanagers"]).len() > ends.len()
                || stand_ins::is_one(&transition.id),
            ..Sender::default()
        };
        for (position, ends) in ends.into_iter().enumerate() {
            let (rules, entry) = (&alerting["alert_relabel_configs"], &alerting["alertmanagers"][position]);
            let config = json!({"global": head["global"], "alerting": {"alert_relabel_configs": rules, "alertmanagers": [entry]}});
            let ends = ends.map_err(|why| sender.dead_ends.push(why)).unwrap_or_default();
            let routers = self.all.iter().filter(|((at, id), _)| *at == when && ends.contains(id));
            sender.routers.extend(routers.map(|(_, router)| (router, Outbound::new(&config))));
        }
        sender.has_unknown_routers |= !sender.dead_ends.is_empty();
        Some(sender)
    }
}

impl Sender<'_> {
    fn reach(&self, rule: &Rule) -> Reach {
        let mut written = string_map(&rule.config["group"]["labels"]);
        written.extend(string_map(&rule.config["labels"]));
        let shape = analyse(text(&rule.config["expr"]), &Dialect::ANY).unwrap_or_default().shape;
        let fired = AlertLabels::of_rule(rule.name(), &written, shape);
        let (mut receivers, mut is_certain) = (BTreeSet::new(), !self.has_unknown_routers);
        for (Router { routing, has_base }, outbound) in &self.routers {
            let sent = outbound.send(fired.clone(), None);
            if sent.as_ref().is_err_and(|step| step.state == State::Broken) {
                continue;
            }
            is_certain &= *has_base && sent.is_ok();
            let alert = sent.unwrap_or_else(|_| fired.clone());
            for stop in routing.stops(&alert) {
                is_certain &= stop.is_certain;
                // Otherwise an alert whose namespace is in its data would be said to reach every team.
                let is_guess = alert.get("namespace").is_none() && is_another_teams(stop.receiver, rule.owner);
                if (stop.is_certain || !is_guess) && !routing.integrations(stop.receiver).is_empty() {
                    receivers.insert(stop.receiver.to_owned());
                }
            }
        }
        Reach { receivers: Vec::from_iter(receivers), is_certain }
    }
}

/// An AlertmanagerConfig's receivers are named `namespace/name/receiver`.
fn is_another_teams(receiver: &str, rule: &Owner) -> bool {
    let namespace = receiver.split_once('/').filter(|(_, rest)| rest.contains('/')).map(|(namespace, _)| namespace);
    matches!((namespace, rule), (Some(namespace), Owner::Object(id)) if *id.namespace != *namespace)
}
