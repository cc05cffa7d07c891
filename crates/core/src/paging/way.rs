//! The way of one alert, step by step.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use narthex_api::status::{Link, Paging, State, Step, Way};
use narthex_api::{Labels, ObjectId};

use super::prometheus::Relabeling;
use super::{AlertLabels, AlertRule, Alertmanager, Matches, Mute, Prometheus, Router, Stop};
use super::{TEXT_BYTES, holds, state_of, step, summary};
use crate::status::alerting::{Alerting, FIND_ALERTMANAGER};
use crate::status::{Seen, shortened};

const MOST_LABELS: usize = 30;
const LABEL_BYTES: usize = 100;

/// The ways of the alerts of one PrometheusRule. `None` where it has no alerting rule.
pub fn follow(
    owner: &ObjectId,
    rules: &[AlertRule],
    prometheus: &Prometheus,
    matches: &Matches,
    alertmanagers: &[Alertmanager],
    now: Timestamp,
) -> Option<Paging> {
    let mut legs = legs(prometheus, alertmanagers);
    let way = |rule: &AlertRule| {
        let firing = rule.firing.iter().cloned().map(AlertLabels::from);
        let alerts = firing.chain(rule.firing.is_empty().then(|| rule.any_alert.clone()));
        // One Alertmanager is enough for an alert, and each alert must arrive.
        let best = |alert: AlertLabels| {
            let ways = legs.iter_mut().map(|leg| leg.follow(alert.clone(), &owner.namespace, now));
            ways.min_by_key(|(_, steps)| merit(steps))
        };
        let (labels, steps) = alerts.filter_map(best).min_by_key(|(_, steps)| Reverse(state_of(steps)))?;
        let short = |(name, value): (String, String)| (shortened(&name, LABEL_BYTES), shortened(&value, LABEL_BYTES));
        Some(Way {
            alert: shortened(&rule.name, TEXT_BYTES),
            group: shortened(&rule.group, TEXT_BYTES),
            firing: !rule.firing.is_empty(),
            labels: labels.into_iter().take(MOST_LABELS).map(short).collect(),
            steps: [matches.step(rule)].into_iter().chain(steps).collect(),
        })
    };
    let ways: Vec<_> = rules.iter().filter_map(way).collect();
    (!ways.is_empty()).then(|| summary::of_ways(ways))
}

/// The least is the best way, and of equal ones that which gets furthest.
fn merit(steps: &[Step]) -> (State, Reverse<Option<Link>>) {
    (state_of(steps), Reverse(steps.last().map(|step| step.link)))
}

/// From the Prometheus to one Alertmanager.
struct Leg<'a> {
    connection: Step,
    relabeling: Relabeling<'a>,
    /// With its namespace, or the step that says why the way cannot be followed there.
    router: Result<(&'a Router, &'a str), Option<Step>>,
}

/// At least one.
fn legs<'a>(prometheus: &'a Prometheus, alertmanagers: &'a [Alertmanager]) -> Vec<Leg<'a>> {
    let leg = |to: Option<&ObjectId>, router| Leg {
        connection: connection(prometheus, to),
        relabeling: prometheus.outbound.towards(to.map(|id| &*id.namespace)),
        router,
    };
    let unseen = |state, why: &str| Err(Some(step(Link::Route, state, why, "")));
    let pending = || unseen(State::Pending, "the Alertmanager has yet to be asked");
    let (mut legs, mut others) = (Vec::new(), prometheus.hosts.clone());
    for Alertmanager { id, addresses, router } in alertmanagers {
        if addresses.iter().filter(|address| others.remove(&Some(**address))).count() > 0 {
            let router = match router {
                Seen::Known(router) => Ok((&**router, &*id.namespace)),
                Seen::Unknown(why) => unseen(State::Unknown, &format!("{id} cannot be asked: {why}")),
                Seen::NotYet => pending(),
            };
            legs.push(leg(Some(id), router));
        }
    }
    if prometheus.hosts.is_empty() {
        legs.push(leg(None, Err(None)));
    } else if !others.is_empty() && alertmanagers.iter().any(|it| matches!(it.router, Seen::NotYet)) {
        legs.push(leg(None, pending()));
    } else if !others.is_empty() {
        legs.push(leg(None, unseen(State::Unknown, "that Alertmanager is none whose pods narthex can see")));
    }
    legs
}

fn connection(prometheus: &Prometheus, to: Option<&ObjectId>) -> Step {
    let saying = |state, finding: &str, fix: &str| step(Link::Alertmanager, state, finding, fix);
    let to = to.map_or("an Alertmanager".into(), ToString::to_string);
    match &prometheus.alerting {
        _ if !prometheus.outbound.is_configured() => {
            saying(State::Broken, "the Prometheus sends its alerts nowhere", "set its spec.alerting.alertmanagers")
        }
        _ if prometheus.hosts.is_empty() => {
            let state = if prometheus.had_hosts { State::Pending } else { State::Broken };
            saying(state, "the Prometheus finds no Alertmanager", FIND_ALERTMANAGER)
        }
        Alerting::SendingFails { log_command, .. } => saying(
            State::Broken,
            "no Alertmanager has taken the Prometheus's last alerts",
            &format!("`{log_command}` says why"),
        ),
        Alerting::Delivered => holds(Link::Alertmanager, format!("sent to {to}")),
        // A wrong port, path or scheme shows only with the first alert. A test alert does not come this way.
        Alerting::NothingSent => saying(
            State::Unknown,
            &format!("the Prometheus has found {to}, and has sent it no alert yet"),
            "an alert that always fires, with the severity none, keeps this known",
        ),
        Alerting::Undecided | Alerting::NoneFound => {
            saying(State::Pending, &format!("it takes another look to tell whether {to} takes alerts"), "")
        }
    }
}

impl Leg<'_> {
    fn follow(&mut self, mut alert: AlertLabels, namespace: &str, now: Timestamp) -> (Labels, Vec<Step>) {
        let mut steps = vec![self.connection.clone()];
        let doubt = self.relabeling.apply(&mut alert);
        if state_of(&steps) != State::Broken {
            steps.extend(doubt);
        }
        if state_of(&steps) != State::Broken {
            match &self.router {
                Ok((router, home)) => steps.extend(Trip { router, home, namespace, alert: &alert, now }.steps()),
                Err(why) => steps.extend(why.clone()),
            }
        }
        // By convention these are for dashboards and for other alerts. Where one is sent, the sending must still work.
        if matches!(alert.get("severity"), Some("none" | "info")) {
            let is_choice = |step: &&mut Step| !matches!(step.link, Link::Alertmanager | Link::Notifications);
            steps.iter_mut().filter(is_choice).for_each(excuse);
        }
        (alert.certain(), steps)
    }
}

fn excuse(step: &mut Step) {
    if step.state == State::Broken {
        (step.state, step.fix) = (State::Intended, String::new());
    }
}

/// One alert within one Alertmanager.
struct Trip<'a> {
    router: &'a Router,
    /// The Alertmanager's namespace.
    home: &'a str,
    /// The rule's.
    namespace: &'a str,
    alert: &'a AlertLabels,
    now: Timestamp,
}

impl Trip<'_> {
    fn steps(&self) -> Vec<Step> {
        let stops = self.router.config.routing.stops(self.alert);
        let ends: Vec<_> = stops.iter().map(|stop| (stop, self.at_stop(stop))).collect();
        let rank = |(_, steps): &&(&Stop, Vec<Step>)| {
            // A route that drops it on purpose does not make up for one that should deliver it.
            let is_sent = steps.last().is_some_and(|step| step.link != Link::Receiver);
            (!is_sent, merit(steps))
        };
        let is_open = |(_, steps): &&(&Stop, Vec<Step>)| !matches!(state_of(steps), State::Broken | State::Intended);
        let certain = ends.iter().filter(|(stop, _)| stop.is_certain).min_by_key(rank);
        let best = match certain.filter(is_open) {
            None if ends.iter().any(|end| is_open(&end)) => None,
            _ => certain.or_else(|| ends.iter().min_by_key(rank)),
        };
        let route = best.map_or_else(|| self.undecided(&stops), |(stop, _)| self.route(stop));
        let rest = self.suppression().map(|step| vec![step]).or_else(|| best.map(|(_, steps)| steps.clone()));
        [route].into_iter().chain(rest.unwrap_or_default()).collect()
    }

    /// The namespace of the AlertmanagerConfig that a receiver is of, unless it is the Alertmanager's own.
    fn tenant<'r>(&self, receiver: &'r str) -> Option<&'r str> {
        let (namespace, rest) = receiver.split_once('/')?;
        Some(namespace).filter(|namespace| rest.contains('/') && *namespace != self.home)
    }

    fn is_foreign(&self, stop: &Stop) -> bool {
        self.tenant(stop.receiver).is_some_and(|namespace| !self.may_see(namespace))
    }

    /// Who has rules beside the Alertmanager can read its whole configuration there anyway.
    fn may_see(&self, namespace: &str) -> bool {
        [namespace, self.home].contains(&self.namespace)
    }

    /// Only the names of labels: a pattern may list other tenants.
    fn route(&self, stop: &Stop) -> Step {
        let goes = if stop.is_certain { "goes" } else { "may go" };
        let labels = stop.matched.iter().map(|matcher| &*matcher.name);
        let finding = match &*joined(labels) {
            _ if self.is_foreign(stop) => format!("{goes} to a receiver of another namespace"),
            "" => format!("{goes} to receiver {}, by default", stop.receiver),
            labels => format!("{goes} to receiver {}, by its {labels}", stop.receiver),
        };
        holds(Link::Route, finding)
    }

    fn undecided(&self, stops: &[Stop]) -> Step {
        let matched = stops.iter().filter(|stop| !self.is_foreign(stop)).flat_map(|stop| &stop.matched);
        let labels = joined(matched.map(|matcher| &*matcher.name).filter(|label| self.alert.get(label).is_none()));
        let labels = if labels.is_empty() { "labels" } else { &labels };
        let finding = format!("its route depends on the {labels} that it has when it fires");
        step(Link::Route, State::Unknown, finding, "to be sure, fix that in the rule's labels")
    }

    fn suppression(&self) -> Option<Step> {
        if let Some(silence) = self.router.silence(self.alert) {
            let finding = format!("it is silenced until {}", silence.ends_at);
            if let Some(object) = &silence.object {
                let is_visible = self.may_see(&object.namespace);
                let by = if is_visible { object.to_string() } else { "a Silence of another namespace".into() };
                return Some(step(Link::Silence, State::Intended, format!("{finding} by {by}"), ""));
            }
            let fix = format!("wait, or end the silence with `amtool silence expire {}`", silence.id);
            return Some(step(Link::Silence, State::Broken, finding, &fix));
        }
        let source = self.router.inhibitor(self.alert)?;
        let is_own = self.may_see(source.get("namespace").map_or("", String::as_str));
        let name = source.get("alertname").filter(|_| is_own).map_or("an alert from outside this namespace", |it| it);
        let fix = "end that alert, or narrow the inhibit rule";
        Some(step(Link::Inhibition, State::Broken, format!("it is inhibited by {name}"), fix))
    }

    fn at_stop(&self, stop: &Stop) -> Vec<Step> {
        let routing = &self.router.config.routing;
        let integrations = routing.integrations(stop.receiver);
        let outcomes = integrations.iter().map(|integration| self.router.outcomes.step(stop.receiver, integration));
        let Some(notifications) = outcomes.min_by_key(|step| step.state) else { return vec![self.dead_end(stop)] };

        let mut steps = Vec::from_iter(routing.mute(stop, self.now).map(muted));
        if state_of(&steps) != State::Broken {
            let receiver = format!("{} notifies by {}", stop.receiver, joined(integrations.iter().map(String::as_str)));
            steps.extend([holds(Link::Receiver, receiver), notifications]);
        }
        if self.is_foreign(stop) {
            steps.iter_mut().for_each(veil);
        }
        steps
    }

    fn dead_end(&self, stop: &Stop) -> Step {
        let name = if self.is_foreign(stop) { "that receiver".into() } else { format!("receiver {}", stop.receiver) };
        let fix = match stop.matched.is_empty() {
            true => "add an AlertmanagerConfig whose route takes it, or give it the labels that a route asks for",
            false => "route it to another receiver, or give this one a way to notify",
        };
        let mut end = step(Link::Receiver, State::Broken, format!("{name} notifies nobody"), fix);
        let is_named = stop.matched.iter().any(|it| it.name == "alertname" && !it.operator.starts_with('!'));
        if is_named && stop.is_certain && self.tenant(stop.receiver).is_none() {
            excuse(&mut end);
        }
        end
    }
}

fn muted(mute: Mute) -> Step {
    let (state, finding) = match mute {
        Mute::During(name) => (State::Broken, format!("its route is muted now, during {name}")),
        Mute::Outside(names) => (State::Broken, format!("its route is muted now, outside {}", names.join(", "))),
        Mute::Unknown(name) => (State::Unknown, format!("its route may be muted: {name} is in a time zone")),
    };
    step(Link::Mute, state, finding, if state == State::Broken { "wait, or change the route's intervals" } else { "" })
}

/// Leaves only the state of a step that is about another namespace's route.
fn veil(step: &mut Step) {
    step.finding = match step.state {
        State::Ok | State::Intended => "it holds, in another namespace",
        State::Pending | State::Unknown => "it is not known, in another namespace",
        State::Broken => "it ends here, in another namespace",
    }
    .into();
    step.fix.clear();
}

fn joined<'a>(names: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(BTreeSet::from_iter(names)).join(", ")
}
