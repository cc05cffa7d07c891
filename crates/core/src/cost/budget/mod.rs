//! Keeps each namespace within the policy's budget of series.
//!
//! A monitor is held back by a limit on the samples of each of its targets. Prometheus goes on counting the samples of a
//! scrape that it refuses, so what the monitor would cost stays known, and it is released only once that fits.
//!
//! The [`Warden`] decides, at each poll. All that must outlast the operator is in its [`Ledger`], which the workload's
//! journal stores and its plans apply.

mod ledger;
mod monitor;
mod warden;

use std::collections::BTreeMap;
use std::sync::Arc;

use narthex_api::Kind;

pub use self::ledger::{Hold, Ledger, Violation};
pub use self::monitor::{Monitor, size_by_status};
pub use self::warden::Warden;
use crate::policy::Mode;

/// What one rule of the policy allows one namespace, in each Prometheus.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub rule: String,
    pub mode: Mode,
    pub series: u64,
    /// Those whose series count.
    pub kinds: Vec<Kind>,
}

/// By namespace. One that is missing has budgets that are not known, and is left as it is.
pub type Budgets = BTreeMap<Arc<str>, Vec<Budget>>;
