//! What a Prometheus scrapes for each object, from its `/api/v1/targets`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::time::Duration;

use narthex_api::status::Targets;
use narthex_api::{Labels, ObjectId};
use narthex_syntax::duration;
use serde::{Deserialize, Deserializer};

use super::sample_limit;
use crate::cost::{self, Cost, Reading};
use crate::plan::job_owner;

pub const ACTIVE_PATH: &str = "/api/v1/targets?state=active";
pub(super) const ERROR_CHARS: usize = 300;

#[derive(Deserialize)]
struct Answer {
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    active_targets: Vec<Target>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub(crate) scrape_pool: String,
    health: String,
    pub(super) last_error: String,
    pub(crate) labels: TargetLabels,
    /// Zero before Prometheus 2.30, which does not tell.
    #[serde(deserialize_with = "interval")]
    pub(crate) scrape_interval: Duration,
    #[serde(skip)]
    pub(crate) reading: Option<Reading>,
}

impl Target {
    pub(crate) fn is_up(&self) -> bool {
        self.health == "up"
    }

    pub(crate) fn is_down(&self) -> bool {
        self.health == "down"
    }

    pub fn forget_cost(&mut self) {
        self.reading = None;
    }
}

fn interval<'de, D: Deserializer<'de>>(field: D) -> Result<Duration, D::Error> {
    String::deserialize(field).map(|text| duration::prometheus(&text).unwrap_or_default())
}

#[derive(Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Labels")]
pub(crate) struct TargetLabels {
    job: String,
    namespace: String,
    pub instance: String,
    /// Stands for all of them.
    pub key: u64,
}

impl From<Labels> for TargetLabels {
    fn from(mut all: Labels) -> Self {
        let key = cost::label_set_key(&all);
        let [job, namespace, instance] =
            ["job", "namespace", "instance"].map(|name| all.remove(name).unwrap_or_default());
        Self { job, namespace, instance, key }
    }
}

/// It keeps a few fields of each target as it reads, and nothing of the answer.
pub fn decode(answer: impl Read) -> Option<Vec<Target>> {
    serde_json::from_reader::<_, Answer>(answer).ok().map(|answer| answer.data.active_targets)
}

/// Two errors that differ only in a port or a duration are the same.
pub(super) fn is_same_error(one: &str, other: &str) -> bool {
    without_numbers(one) == without_numbers(other)
        && (!one.starts_with(sample_limit::ERROR) || sample_limit::are_alike(one, other))
}

/// Whether the series and the churn are too close to those in a status to be worth a write.
pub(crate) fn costs_the_same(new: &Targets, written: &Targets) -> bool {
    let is_near = |new: Option<i64>, written: Option<i64>, slack: u64| match new.zip(written) {
        Some((new, written)) => new.abs_diff(written) <= slack,
        None => new == written,
    };
    let [series, churn] = [written.series, written.churn].map(|count| count.unwrap_or_default().unsigned_abs());
    // Churn comes in bursts, and a little of it says nothing about a large monitor.
    is_near(new.series, written.series, cost::slack(series))
        && is_near(new.churn, written.churn, cost::slack(series).max(churn / 2))
}

pub(super) fn without_numbers(error: &str) -> String {
    error.replace(|c: char| c.is_ascii_digit(), "")
}

/// The targets of one object.
#[derive(Default)]
pub struct Scraped(Vec<Target>);

/// An entry for each of `owners`, also where it has no targets.
pub fn by_owner(owners: Vec<ObjectId>, targets: Vec<Target>) -> BTreeMap<ObjectId, Scraped> {
    let mut all: BTreeMap<_, _> = owners.into_iter().map(|id| (id, Scraped::default())).collect();
    for target in targets {
        if let Some(scraped) = job_owner(&target.scrape_pool).and_then(|owner| all.get_mut(&owner)) {
            scraped.0.push(target);
        }
    }
    all
}

impl Scraped {
    pub fn up(&self) -> usize {
        self.0.iter().filter(|target| target.is_up()).count()
    }

    pub fn down(&self) -> usize {
        self.0.iter().filter(|target| target.is_down()).count()
    }

    pub(crate) fn targets(&self) -> &[Target] {
        &self.0
    }

    /// `None` where that of no target is known.
    pub fn cost(&self) -> Option<Cost> {
        Cost::total(self.0.iter().filter_map(Target::cost))
    }

    /// Each pair of `job` and `namespace` labels, once.
    pub fn jobs(&self) -> Vec<(String, String)> {
        let jobs: BTreeSet<_> = self.0.iter().map(|target| (&target.labels.job, &target.labels.namespace)).collect();
        jobs.into_iter().map(|(job, namespace)| (job.clone(), namespace.clone())).collect()
    }

    pub fn summary(&self) -> Targets {
        let (up, total) = (self.up() as i32, self.0.len() as i32);
        let failing = self.0.iter().filter(|target| !target.last_error.is_empty());
        let first = failing.min_by_key(|target| (&target.scrape_pool, &target.labels.instance));
        let error = first.map(|target| target.last_error.chars().take(ERROR_CHARS).collect()).unwrap_or_default();
        let (cost, shown) = (self.cost(), |count| i64::try_from(cost::rounded(count)).ok());
        let (series, churn) = (cost.and_then(|it| shown(it.series)), cost.and_then(|it| shown(it.churn)));
        Targets { up, total, summary: format!("{up}/{total}"), error, series, churn }
    }
}
