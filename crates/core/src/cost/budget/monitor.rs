//! One scrape object, as a budget sees it.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use narthex_api::prometheus::CommonSpec;
use narthex_api::status::ConfigurationStatus;
use narthex_api::{ObjectId, Resource};
use serde_json::Value;

use crate::cost::{REPORT_SERIES, slack};
use crate::status::targets::{Scraped, Target};
use crate::status::{ConditionType, sample_limit};

/// For so long after it was accepted, an object without figures is taken to be new.
const NEW_FOR: SignedDuration = SignedDuration::from_mins(10);

pub struct Monitor {
    pub(super) resource: Arc<Resource>,
    scrapes: Vec<Scrape>,
    /// Set where an earlier revision runs in place of the spec.
    kept_limit: Option<KeptLimit>,
    /// The workload's `sampleLimit` and `enforcedSampleLimit`.
    workload_limits: [Option<i64>; 2],
}

/// The sample limit of an earlier revision, if it has one.
#[derive(Clone, Copy)]
struct KeptLimit(Option<i64>);

/// The last scrape of one target.
#[derive(Clone, Copy)]
enum Scrape {
    Stored(u64),
    /// For having so many samples.
    Refused(u64),
    Failed,
    Unknown,
}

impl Scrape {
    fn of(target: &Target) -> Self {
        match target.reading.map(|reading| reading.samples.div_ceil(reading.sharers)) {
            Some(samples) if target.is_up() => Self::Stored(samples),
            Some(samples) if sample_limit::is_exceeded(target) => Self::Refused(samples),
            Some(_) => Self::Failed,
            None => Self::Unknown,
        }
    }
}

impl Monitor {
    pub fn new(resource: Arc<Resource>, scraped: &Scraped, workload: Option<&CommonSpec>) -> Self {
        // While a target moves, two shards scrape it, and that is not the tenant's doing.
        let mut seen = HashSet::new();
        let mut targets = Vec::from_iter(scraped.targets());
        targets.sort_by_key(|target| target.reading.is_none());
        targets.retain(|target| seen.insert((&target.scrape_pool, target.labels.key)));
        Self {
            resource,
            scrapes: targets.into_iter().map(Scrape::of).collect(),
            kept_limit: None,
            workload_limits: workload.map(|it| [it.sample_limit, it.enforced_sample_limit]).unwrap_or_default(),
        }
    }

    /// For an object of which an earlier revision runs, with this limit. That of its spec then limits nothing.
    pub fn kept_with_limit(self, sample_limit: Option<i64>) -> Self {
        Self { kept_limit: Some(KeptLimit(sample_limit)), ..self }
    }

    pub fn namespace(&self) -> &Arc<str> {
        &self.resource.id.namespace
    }

    pub(super) fn id(&self) -> &ObjectId {
        &self.resource.id
    }

    pub(super) fn targets(&self) -> usize {
        self.scrapes.len()
    }

    /// The least that it has, where scrapes above this limit fail.
    pub(super) fn series_under(&self, sample_limit: u64) -> u64 {
        let series = |scrape: &Scrape| match *scrape {
            Scrape::Stored(samples) if samples <= sample_limit => samples + REPORT_SERIES,
            Scrape::Stored(_) | Scrape::Refused(_) | Scrape::Failed => REPORT_SERIES,
            Scrape::Unknown => 0,
        };
        self.scrapes.iter().map(series).sum()
    }

    /// False where it may have more than it shows, as after a restart of Prometheus.
    pub(super) fn is_whole(&self) -> bool {
        !self.scrapes.is_empty() && self.scrapes.iter().all(|scrape| matches!(scrape, Scrape::Stored(_)))
    }

    /// The series that it would have if it were released, where that is known. A target that is down may be the one
    /// that had grown, so it counts as empty only where the caller `overlooks_failures`. So does a monitor with no
    /// targets, which Prometheus may have yet to discover.
    pub(super) fn demand(&self, overlooks_failures: bool) -> Option<u64> {
        let own_limit = self.own_limit();
        let series = |scrape: &Scrape| match *scrape {
            Scrape::Stored(samples) | Scrape::Refused(samples) if samples <= own_limit => Some(samples + REPORT_SERIES),
            Scrape::Stored(_) | Scrape::Refused(_) => Some(REPORT_SERIES),
            Scrape::Failed => overlooks_failures.then_some(REPORT_SERIES),
            Scrape::Unknown => None,
        };
        self.scrapes.iter().map(series).sum::<Option<u64>>().filter(|_| overlooks_failures || !self.scrapes.is_empty())
    }

    /// The limit for each target that keeps all of them within so many series. Zero would be no limit.
    pub(super) fn limit_for(&self, series: u64) -> u64 {
        (series / self.scrapes.len().max(1) as u64).saturating_sub(REPORT_SERIES).max(1)
    }

    /// The limit that it has without a hold.
    pub(super) fn own_limit(&self) -> u64 {
        let set = |limit: Option<i64>| limit.and_then(|it| u64::try_from(it).ok()).filter(|it| *it > 0);
        let own = match self.kept_limit {
            Some(KeptLimit(limit)) => limit,
            None => self.resource.decode::<Value>().ok().and_then(|spec| spec["sampleLimit"].as_i64()),
        };
        let [default, enforced] = self.workload_limits.map(set);
        set(own).or(default).into_iter().chain(enforced).min().unwrap_or(u64::MAX)
    }
}

/// The most series that an object can have had when an operator last looked, where its status tells.
pub fn size_by_status(status: &ConfigurationStatus, workload: &ObjectId, now: Timestamp) -> Option<u64> {
    let binding = status.bindings.iter().find(|binding| binding.workload().as_ref() == Some(workload))?;
    if let Some(written) = binding.targets.as_ref().and_then(|targets| u64::try_from(targets.series?).ok()) {
        return Some(written + slack(written));
    }
    let accepted: Timestamp =
        ConditionType::Accepted.find_in(&binding.conditions)?.last_transition_time.parse().ok()?;
    (now.duration_since(accepted) < NEW_FOR).then_some(0)
}
