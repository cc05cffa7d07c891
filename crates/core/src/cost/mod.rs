//! What each object costs a Prometheus.
//!
//! `measure` joins Prometheus's own reports of each scrape to its targets. The statuses, the metrics, [`top`] and the
//! policy's [`budget`] all start from that.

pub mod budget;
mod measure;
#[cfg(test)]
pub(crate) mod tests;
pub mod top;

pub use self::measure::{Answers, DROPPED_PATH, Queries, Shard, Values, decode_dropped, decode_values, discovered};
pub(crate) use self::measure::{Reading, label_set_key};

/// `up` and the four `scrape_` series, which Prometheus keeps of every target.
const REPORT_SERIES: u64 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub series: u64,
    pub samples_per_second: f64,
    /// Series that were new in the last ten minutes.
    pub churn: u64,
}

impl Cost {
    /// `None` where there is nothing to add up.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Option<Self> {
        parts.into_iter().reduce(|total, part| Self {
            series: total.series + part.series,
            samples_per_second: total.samples_per_second + part.samples_per_second,
            churn: total.churn + part.churn,
        })
    }
}

/// To two significant digits.
pub(crate) fn rounded(count: u64) -> u64 {
    let unit = 10_u64.pow(count.checked_ilog10().unwrap_or_default().saturating_sub(1));
    (count.saturating_add(unit / 2) / unit).saturating_mul(unit)
}

/// How far a count of series may move from the one in a status before that is written again.
pub(crate) fn slack(written: u64) -> u64 {
    (written / 10).max(10)
}
