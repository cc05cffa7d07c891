//! Counts and orders the ways of an object's alerts and its receivers, and carries over what only an earlier look knew.

use std::cmp::Reverse;

use narthex_api::status::{Link, Notifications, Paging, ReceiverState, State, Step, Way};

/// So that a status stays within some kilobytes. The worst come first, so the verdict is the same.
const WAYS_IN_STATUS: usize = 10;
const RECEIVERS_IN_STATUS: usize = 20;

pub(super) fn of_ways(mut alerts: Vec<Way>) -> Paging {
    alerts.sort_by_cached_key(|way| (Reverse(way.state()), !way.firing, way.group.clone(), way.alert.clone()));
    let broken = alerts.iter().filter(|way| way.state() == State::Broken);
    let unreached = broken.clone().filter(|way| way.firing);
    let error = |way: &Way| Some(format!("{} fires and reaches nobody: {}", way.alert, way.obstacle()?.finding));
    Paging {
        total: alerts.len() as i32,
        broken: broken.count() as i32,
        unreached: unreached.clone().count() as i32,
        error: unreached.clone().find_map(error).unwrap_or_default(),
        alerts,
    }
}

pub(super) fn of_receivers(mut receivers: Vec<ReceiverState>) -> Notifications {
    receivers.sort_by(|a, b| (b.state, &a.name).cmp(&(a.state, &b.name)));
    let failing = receivers.iter().filter(|receiver| receiver.state == State::Broken);
    let error = failing.clone().next().map(|first| format!("receiver {}: {}", first.name, first.finding));
    let failing = failing.count() as i32;
    receivers.truncate(RECEIVERS_IN_STATUS);
    Notifications { failing, error: error.unwrap_or_default(), receivers }
}

/// What a status that holds `written` should hold now.
pub fn for_status(fresh: &Paging, written: Option<&Paging>) -> Paging {
    let mut paging = fresh.clone();
    if let Some(written) = written {
        complete(&mut paging, written, Looks::Many);
    }
    paging.alerts.truncate(WAYS_IN_STATUS);
    paging
}

/// What a fresh result rests on. Counters tell only of changes, so the status may know more.
#[derive(Clone, Copy, PartialEq)]
pub enum Looks {
    /// As with `explain`. It cannot tell how old a successful notification is, or whose it was.
    One,
    /// As with the operator, whose own doubts must be able to end.
    Many,
}

impl Looks {
    fn defers(self, link: Link, fresh: State, earlier: State) -> bool {
        match (fresh, earlier) {
            (State::Pending, State::Ok | State::Broken) => true,
            (State::Pending | State::Ok, State::Unknown) => self == Self::One && link == Link::Notifications,
            _ => false,
        }
    }
}

/// Fills in the steps of which an earlier result knows more.
pub fn complete(fresh: &mut Paging, earlier: &Paging, looks: Looks) {
    let mut ways = std::mem::take(&mut fresh.alerts);
    for way in &mut ways {
        // Rules may share their name, and then differ in a label such as the severity.
        let namesakes = earlier.alerts.iter().filter(|it| it.alert == way.alert && it.group == way.group);
        if let Some(before) = namesakes.min_by_key(|it| it.labels != way.labels) {
            complete_steps(&mut way.steps, &before.steps, looks);
        }
    }
    *fresh = of_ways(ways);
}

fn complete_steps(steps: &mut Vec<Step>, before: &[Step], looks: Looks) {
    let find = |steps: &[Step], link| steps.iter().position(|step| step.link == link);
    for link in [Link::Series, Link::Alertmanager, Link::Route, Link::Notifications] {
        let Some((at, known)) = find(steps, link).zip(find(before, link)) else { continue };
        match link {
            _ if !looks.defers(link, steps[at].state, before[known].state) => {}
            Link::Notifications if steps[..at].last() != before[..known].last() => {}
            Link::Notifications if is_revised(&steps[at].revision, &before[known].revision) => {}
            Link::Alertmanager | Link::Route if at + 1 == steps.len() || before[known].state == State::Broken => {
                steps.splice(at.., before[known..].iter().cloned());
            }
            _ => steps[at] = before[known].clone(),
        }
    }
}

/// Whether an earlier verdict was about other settings. A look that cannot read them leaves that to the operator.
fn is_revised(now: &str, earlier: &str) -> bool {
    !now.is_empty() && now != earlier
}

/// As [`complete`].
pub fn complete_notifications(fresh: &mut Notifications, earlier: &Notifications, looks: Looks) {
    let mut receivers = std::mem::take(&mut fresh.receivers);
    for receiver in &mut receivers {
        let known = earlier.receivers.iter().find(|it| it.name == receiver.name);
        let known = known.filter(|it| !is_revised(&receiver.revision, &it.revision));
        if let Some(known) = known.filter(|it| looks.defers(Link::Notifications, receiver.state, it.state)) {
            receiver.clone_from(known);
        }
    }
    let completed = of_receivers(receivers);
    *fresh = Notifications { failing: completed.failing.max(fresh.failing), ..completed };
}
