//! A Silence's last links: `matchers`, and `silence`, which goes by its status.

use narthex_api::status::{SilenceState, SilenceStatus};

use super::chain::{Chain, Link, counted};
use super::selection::Selector;
use super::view::NEEDS_CLUSTER;
use super::{Subject, reported};
use crate::silences::Goal;

const LINK: &str = "silence";

pub fn follow(subject: &Subject, selector: &Selector, chain: &mut Chain) {
    let goal = selector.inputs.as_ref().and_then(|inputs| Goal::new(inputs, false));
    if let Some((_, silence)) = goal.iter().flat_map(Goal::silences).find(|(id, _)| **id == subject.resource.id) {
        let matchers = Vec::from_iter(silence.matchers.iter().map(ToString::to_string)).join(", ");
        chain.add(Link::ok("matchers", format!("{{{matchers}}}, until {}", silence.ends_at)));
    }
    chain.add(match reported::current(subject, selector).and_then(|binding| binding.silence) {
        Some(status) => of_status(&status).by_status(),
        None if subject.cluster.is_live() => Link::unchecked(LINK, "its status does not tell"),
        None => Link::unchecked(LINK, NEEDS_CLUSTER),
    });
}

fn of_status(SilenceStatus { state, id, alerts, error }: &SilenceStatus) -> Link {
    match state {
        SilenceState::Active => {
            Link::ok(LINK, format!("it is active as {id}, and holds {}", counted((*alerts).max(0) as usize, "alert")))
        }
        SilenceState::Pending => Link::ok(LINK, format!("it waits for its start, as {id}")),
        SilenceState::Expired => Link::broken(LINK, "it has ended", "delete it, or set a later endsAt"),
        SilenceState::Partial | SilenceState::Missing => {
            Link::broken(LINK, error, "mend that, or ask the Alertmanager's owner; the operator keeps trying")
        }
    }
}
