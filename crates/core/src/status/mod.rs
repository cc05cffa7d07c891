//! What each object's status says, from the verdicts of the last plans and from what is observed.

pub mod alerting;
mod condition;
mod configuration;
pub(crate) mod exposition;
mod figures;
mod pruning;
mod readiness;
pub mod remote_write;
pub mod rules;
pub mod sample_limit;
mod seen;
mod shards;
pub mod targets;
#[cfg(test)]
mod tests;
mod workload;

pub(crate) use condition::shortened;
pub use condition::{ConditionStatus, ConditionType, Reason, describe};
pub use configuration::{Selected, Stall, Taker, Verdict, hold_of, is_held_back, new_rejections};
pub use figures::{Figures, has_figures};
pub use pruning::Pruning;
pub use seen::{NO_READY_POD, PERIOD, Polling, Seen, pods_to_ask};
pub use workload::{Observation, Outcome, failures, new_warnings, pod_selector};
