//! The links from a rule to a person, and from an AlertmanagerConfig's receivers to their services.
//!
//! [`crate::paging`] judges them: now, for whoever may ask the servers, and otherwise as the operator last did.

use narthex_api::status::{self, Notifications, Paging, State, Step, Way};
use narthex_api::{Collection, Kind};

use super::chain::{Link, counted};
use super::selection::{Selector, VisibleObjects};
use super::servers::running;
use super::view::{Answer, Running};
use super::{Subject, reported};
use crate::paging::{Looks, complete, complete_notifications};

const RECEIVER: &str = "receiver";
const NOTIFICATIONS: &str = "notifications";

pub fn of_rule(subject: &Subject, selector: &Selector) -> Vec<Link> {
    if !subject.has_alerts() {
        return Vec::new();
    }
    if selector.id.as_ref().is_some_and(|id| id.kind == Kind::ThanosRuler) {
        return vec![Link::unchecked(RECEIVER, "the alerts of a ThanosRuler are not followed")];
    }
    let seen = own_servers(subject, selector).and_then(|prometheus| {
        let seen = subject.cluster.paging(prometheus, alertmanagers(subject)?, subject.resource.clone())?;
        seen.ok_or_else(|| "none of its alerting rules is loaded".into())
    });
    let reported = reported::current(subject, selector).and_then(|binding| binding.paging);
    best_of(seen, reported, complete, of_alerts).unwrap_or_else(|why| vec![Link::unchecked(RECEIVER, why)])
}

pub fn of_config(subject: &Subject, selector: &Selector) -> Vec<Link> {
    if subject.object["spec"]["route"].is_null() {
        return Vec::new();
    }
    let seen = own_servers(subject, selector).and_then(|it| subject.cluster.notifications(it, &subject.resource.id));
    let reported = reported::current(subject, selector).and_then(|binding| binding.notifications);
    best_of(seen, reported, complete_notifications, of_receivers)
        .unwrap_or_else(|why| vec![Link::unchecked(NOTIFICATIONS, why)])
}

/// What was seen just now, with what takes more than one look filled in from the status; or else the status alone.
fn best_of<T>(
    seen: Answer<T>,
    reported: Option<T>,
    complete: fn(&mut T, &T, Looks),
    links: fn(&T) -> Vec<Link>,
) -> Answer<Vec<Link>> {
    match (seen, reported) {
        (Ok(mut seen), reported) => {
            reported.inspect(|reported| complete(&mut seen, reported, Looks::One));
            Ok(links(&seen))
        }
        (Err(_), Some(reported)) => Ok(links(&reported).into_iter().map(Link::by_status).collect()),
        (Err(why), None) => Err(why),
    }
}

fn own_servers(subject: &Subject, selector: &Selector) -> Answer<Running> {
    running(subject.cluster, selector.workload(subject)?)
}

fn alertmanagers(subject: &Subject) -> Answer<Vec<Running>> {
    let mut visible = VisibleObjects::new(subject.cluster);
    let all = subject.cluster.list(Collection::of(Kind::Alertmanager), None)?;
    all.iter().for_each(|object| visible.add(Kind::Alertmanager, object));
    let workloads = visible.index.workloads().filter_map(|id| visible.index.workload(id)?.as_ref().ok());
    workloads.map(|workload| running(subject.cluster, workload)).collect()
}

/// Every step of a single alert. Of several, the steps that do not hold, or else the one that names its receiver.
fn of_alerts(paging: &Paging) -> Vec<Link> {
    let of_step = |step: &Step| link(step.link.name(), step.state, &step.finding, &step.fix);
    if let ([way], 1) = (&paging.alerts[..], paging.total) {
        return way.steps.iter().map(of_step).collect();
    }
    let telling = |way: &Way| {
        let is_telling = |step: &&Step| match way.state() {
            State::Ok => step.link.name() == RECEIVER,
            _ => step.state != State::Ok,
        };
        way.steps.iter().filter(is_telling).map(|step| of_step(step).about(&way.alert)).collect::<Vec<_>>()
    };
    let mut links: Vec<_> = paging.alerts.iter().flat_map(telling).collect();
    let left_out = usize::try_from(paging.total).unwrap_or(0).saturating_sub(paging.alerts.len());
    let last = links.pop();
    let rest = (left_out > 0).then(|| format!("not shown, and faring no worse: {}", counted(left_out, "alert")));
    links.extend(last.map(|link| link.details(rest)));
    links
}

fn of_receivers(notifications: &Notifications) -> Vec<Link> {
    let receivers = notifications.receivers.iter();
    if receivers.len() > 0 && receivers.clone().all(|it| it.state == State::Intended) {
        return vec![Link::broken(RECEIVER, "none of its receivers notifies anybody", "give one a way to notify")];
    }
    receivers.map(|it| link(NOTIFICATIONS, it.state, &it.finding, &it.fix).about(&it.name)).collect()
}

fn link(name: &'static str, state: State, finding: &str, fix: &str) -> Link {
    let advice = Some(fix).filter(|fix| !fix.is_empty());
    match state {
        State::Ok => Link::ok(name, finding),
        State::Intended if name == status::Link::Silence.name() => Link::held(name, finding),
        State::Intended => Link::ok(name, format!("{finding}, which is taken to be meant")),
        State::Pending | State::Unknown => Link::unknown(name, finding).details(advice),
        State::Broken => Link::broken(name, finding, advice.unwrap_or("mend that")),
    }
}
