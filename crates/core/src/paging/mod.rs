//! Follows each alerting rule to the person, from what Prometheus and Alertmanager answer.
//!
//! The result is what a status holds, and `explain` shows the same, so the two cannot disagree. The rule's owner reads
//! it: no finding names a receiver, route or alert of another namespace.

mod alertmanager;
mod conditions;
mod labels;
mod mutes;
pub mod notifications;
mod prometheus;
mod revisions;
mod routes;
mod series;
mod summary;
#[cfg(test)]
mod tests;
mod way;

use narthex_api::status::{Link, State, Step};

pub use self::alertmanager::{Alertmanager, Config, Held, Router, Silence};
pub use self::conditions::Conditions;
pub use self::labels::AlertLabels;
pub use self::mutes::Mute;
pub use self::prometheus::{AlertRule, Outbound, Prometheus, alertmanager_hosts};
pub use self::revisions::{PublishedRoutes, Revisions};
pub use self::routes::{Routing, Stop};
pub use self::series::{Matches, Search};
pub use self::summary::{Looks, complete, complete_notifications, for_status};
pub use self::way::follow;
use crate::status::shortened;

/// Findings quote what users wrote, and a status holds dozens of them.
const TEXT_BYTES: usize = 300;

fn step(link: Link, state: State, finding: impl AsRef<str>, fix: &str) -> Step {
    Step { link, state, finding: shortened(finding.as_ref(), TEXT_BYTES), fix: fix.into(), revision: String::new() }
}

fn holds(link: Link, finding: impl AsRef<str>) -> Step {
    step(link, State::Ok, finding, "")
}

fn state_of(steps: &[Step]) -> State {
    steps.iter().map(|step| step.state).max().unwrap_or(State::Ok)
}
