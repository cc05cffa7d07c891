//! The series of each target, from what Prometheus reports of its scrapes.
//!
//! Those reports carry exactly a target's labels, so the list of targets says whose they are.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::time::Duration;

use narthex_api::{Kind, Labels, ObjectId};
use narthex_syntax::url::escape;
use narthex_syntax::version::v;
use serde::Deserialize;

use super::{Cost, REPORT_SERIES};
use crate::plan::job_owner;
use crate::reconcile::hash_of;
use crate::status::sample_limit;
use crate::status::targets::{Target, TargetLabels};
use crate::workload::Workload;

const SAMPLES: &str = "scrape_samples_post_metric_relabeling";

/// All the series of a target are new at its first scrape after Prometheus starts, so its largest scrape is left out.
/// It counts only for a target that has appeared while Prometheus was running.
const CHURN: &str = "((sum_over_time(scrape_series_added[10m]) unless up offset 10m) and on () count(up offset 10m)) \
                     or (sum_over_time(scrape_series_added[10m]) - max_over_time(scrape_series_added[10m]))";

/// No job has this name, so the answer has the counts of all jobs and none of their targets.
pub const DROPPED_PATH: &str = "/api/v1/targets?state=dropped&scrapePool=%2F";

/// An instant query looks back five minutes, so it can miss a target that is scraped less often than this.
const SLOW: Duration = Duration::from_secs(4 * 60);

/// What one shard has told.
#[derive(Default)]
pub struct Shard {
    pub targets: Vec<Target>,
    /// How many targets each job has discovered and not kept.
    pub dropped: Option<HashMap<String, u64>>,
    /// Why its queries have failed.
    pub failure: Option<String>,
}

/// What Prometheus has reported of one target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    /// Those of its last scrape, also where that failed over the sample limit.
    pub samples: u64,
    churn: u64,
    /// How many targets have these very labels, and so write to the same series.
    pub sharers: u64,
}

/// The paths to ask one shard.
pub struct Queries {
    pub samples: String,
    pub churn: String,
    /// Only where the last sample does not do: for slow targets, and for those that take turns at one series.
    pub most_samples: Option<String>,
}

/// A query's values, by [`label_set_key`].
pub type Values = HashMap<u64, u64>;

#[derive(Default)]
pub struct Answers {
    pub samples: Values,
    pub churn: Values,
    pub most_samples: Values,
}

pub(crate) fn label_set_key(labels: &Labels) -> u64 {
    hash_of(Vec::from_iter(labels.iter().filter(|(name, _)| *name != "__name__")))
}

pub(super) fn query_path(query: &str) -> String {
    format!("/api/v1/query?query={}", escape(query, ""))
}

impl Shard {
    pub fn counts_dropped(workload: &Workload) -> bool {
        workload.version >= v(2, 47)
    }

    /// `None` where there is nothing to ask about, and for an agent, which answers no query.
    pub fn queries(&self, kind: Kind) -> Option<Queries> {
        let longest = self.targets.iter().map(|it| it.scrape_interval).max().filter(|_| kind == Kind::Prometheus)?;
        let window = longest.as_secs().saturating_mul(2).max(120);
        let needs_window = longest > SLOW || self.alike().len() < self.targets.len();
        Some(Queries {
            samples: query_path(SAMPLES),
            churn: query_path(CHURN),
            most_samples: needs_window.then(|| query_path(&format!("max_over_time({SAMPLES}[{window}s])"))),
        })
    }

    /// The positions of the targets, grouped by their labels.
    fn alike(&self) -> HashMap<u64, Vec<usize>> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (position, target) in self.targets.iter().enumerate() {
            groups.entry(target.labels.key).or_default().push(position);
        }
        groups
    }

    /// Gives each target its reading, where that is certain to be its own.
    pub fn measure(&mut self, answers: &Answers) {
        for (key, group) in self.alike() {
            let members = || group.iter().map(|position| &self.targets[*position]);
            let tenant = |target: &Target| job_owner(&target.scrape_pool).map(|owner| owner.namespace);
            let first = &self.targets[group[0]];
            // Otherwise a tenant could read another's figure, or be charged for it, by copying its labels.
            if members().skip(1).any(|other| tenant(other) != tenant(first)) {
                continue;
            }
            let is_plain = group.len() == 1 && first.scrape_interval <= SLOW;
            let values = if is_plain { &answers.samples } else { &answers.most_samples };
            let Some(&samples) = values.get(&key) else { continue };
            let churn = answers.churn.get(&key).copied().unwrap_or_default();
            let is_of_refused_scrape = members().any(sample_limit::is_exceeded);
            for position in &group {
                let target = &mut self.targets[*position];
                // What is stored of a target that has yet to be scraped is from before a restart.
                let is_own = target.is_down() || (target.is_up() && !is_of_refused_scrape);
                target.reading = is_own.then_some(Reading { samples, churn, sharers: group.len() as u64 });
            }
        }
    }
}

impl Target {
    pub fn cost(&self) -> Option<Cost> {
        let Reading { samples, churn, sharers } = self.reading?;
        // Nothing of a failed scrape is stored, though Prometheus goes on counting its samples.
        let (samples, churn) = if self.is_up() { (samples, churn) } else { (0, 0) };
        let series = (samples + REPORT_SERIES).div_ceil(sharers);
        let seconds = self.scrape_interval.as_secs_f64();
        let samples_per_second = if seconds > 0.0 { (samples + REPORT_SERIES) as f64 / seconds } else { 0.0 };
        Some(Cost { series, samples_per_second, churn: churn / sharers })
    }
}

/// How many targets each object has before relabeling. `None` where a shard does not tell.
pub fn discovered(workload: &Workload, shards: &[Shard]) -> Option<BTreeMap<ObjectId, u64>> {
    let mut by_job = HashMap::<&str, u64>::new();
    for shard in shards {
        let mut own: HashMap<_, _> = shard.dropped.as_ref()?.iter().map(|(job, count)| (&**job, *count)).collect();
        shard.targets.iter().for_each(|target| *own.entry(&target.scrape_pool).or_default() += 1);
        for (job, count) in own {
            // Every shard discovers the same targets, but each pod of a DaemonSet only those of its node.
            let known = by_job.entry(job).or_default();
            *known = if workload.is_daemon_set() { *known + count } else { count.max(*known) };
        }
    }
    let mut by_owner = BTreeMap::new();
    for (owner, count) in by_job.into_iter().filter_map(|(job, count)| Some((job_owner(job)?, count))) {
        *by_owner.entry(owner).or_default() += count;
    }
    Some(by_owner)
}

#[derive(Deserialize)]
pub(super) struct Answer<T> {
    pub data: T,
}

#[derive(Deserialize)]
pub(super) struct Vector<L> {
    pub result: Vec<Sample<L>>,
}

#[derive(Deserialize)]
pub(super) struct Sample<L> {
    pub metric: L,
    value: (f64, String),
}

pub fn decode_values(answer: impl Read) -> Option<Values> {
    let answer: Answer<Vector<TargetLabels>> = serde_json::from_reader(answer).ok()?;
    // A target can expose these names itself, with any value. One of 32 bits keeps every sum from overflowing.
    let count = |text: &str| text.parse::<f64>().ok().map(|value| u64::from(value as u32));
    Some(answer.data.result.iter().filter_map(|it| Some((it.metric.key, count(&it.value.1)?))).collect())
}

pub fn decode_dropped(answer: &[u8]) -> Option<HashMap<String, u64>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Data {
        dropped_target_counts: HashMap<String, u64>,
    }
    serde_json::from_slice::<Answer<Data>>(answer).ok().map(|answer| answer.data.dropped_target_counts)
}
