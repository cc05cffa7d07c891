//! The two figures that Prometheus leaves out of "sample limit exceeded".

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::targets::{Target, TargetLabels};

pub(super) const ERROR: &str = "sample limit exceeded";

/// `scrape_samples_post_metric_relabeling and up == 0`: Prometheus counts on beyond the limit.
pub const COUNTS_PATH: &str = "/api/v1/query?query=scrape_samples_post_metric_relabeling%20and%20up%3D%3D0";

/// By job.
pub type Limits = HashMap<String, u64>;

/// How many samples a target that is down has.
#[derive(Deserialize)]
pub struct Count {
    metric: TargetLabels,
    value: (f64, String),
}

pub fn is_exceeded(target: &Target) -> bool {
    target.last_error.starts_with(ERROR)
}

/// From `/api/v1/status/config`, where each job has the limit that applies to it. The server has laid that text out
/// itself, so its megabytes need no parser.
pub fn decode_limits(answer: &[u8]) -> Option<Limits> {
    let answer: Value = serde_json::from_slice(answer).ok()?;
    let (mut limits, mut job) = (Limits::new(), None);
    for line in answer["data"]["yaml"].as_str()?.lines() {
        job = line.strip_prefix("- job_name: ").or(job);
        let limit = line.strip_prefix("  sample_limit: ").and_then(|limit| limit.parse().ok());
        limits.extend(job.map(str::to_owned).zip(limit));
    }
    Some(limits)
}

pub fn decode_counts(answer: &[u8]) -> Option<Vec<Count>> {
    Vec::deserialize(&serde_json::from_slice::<Value>(answer).ok()?["data"]["result"]).ok()
}

/// An agent answers no query, so it has only the limit.
pub fn add_figures(targets: &mut [Target], limits: &Limits, counts: &[Count]) {
    let mut by_target = HashMap::new();
    for count in counts {
        // Of two targets that look alike, one may be another tenant's.
        by_target.entry(&count.metric).and_modify(|known| *known = None).or_insert(Some(&count.value.1));
    }
    for target in targets.iter_mut().filter(|target| is_exceeded(target)) {
        let Some(limit) = limits.get(&target.scrape_pool) else { continue };
        target.last_error = match by_target.get(&target.labels).copied().flatten() {
            Some(count) => format!("{ERROR}: the limit is {limit}, and the target has about {count}"),
            None => format!("{ERROR}: the limit is {limit}"),
        };
    }
}

/// Whether the figures of two such errors are alike: the same limit, and counts within a tenth of each other.
pub(super) fn are_alike(one: &str, other: &str) -> bool {
    let figures = |error: &str| {
        let mut numbers = error.split([' ', ',']).filter_map(|word| word.parse::<u64>().ok());
        (numbers.next(), numbers.next().unwrap_or_default())
    };
    let [(limit, count), (other_limit, other_count)] = [one, other].map(figures);
    limit == other_limit && count.abs_diff(other_count) <= count / 10
}
