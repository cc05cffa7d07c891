//! What narthex decides, as pure functions: the operator, the webhook and every command call these, so they cannot
//! disagree. Nothing here does I/O, reads a clock or is async.

#![cfg_attr(test, allow(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

pub mod advice;
pub mod behaviour;
pub mod compare;
pub mod config;
pub mod cost;
pub mod delivery;
pub mod explain;
pub mod hand_back;
pub mod index;
pub mod lint;
mod namespace_labels;
pub mod observed;
pub mod options;
pub mod packed;
pub mod paging;
pub mod plan;
pub mod policy;
mod port;
pub mod protocol;
pub mod rbac;
pub mod reconcile;
pub mod rule_test;
pub mod sarif;
pub mod silences;
pub mod status;
pub mod sync;
pub mod test_alert;
pub mod workload;
