//! Decides when the shards that take targets over have scraped them, so that the old ones can let go.
//!
//! The configuration Secret records that a handover is under way. Only its clock is in memory, so after a restart the
//! wait begins again, and both shards scrape for a little longer.

use std::time::Duration;

use jiff::Timestamp;
use narthex_syntax::duration;

use super::trial::PATIENCE;
use crate::config::prometheus::shards::ShardCounts;
use crate::config::prometheus::value::USUAL_INTERVAL;
use crate::delivery::{Fleet, Load};
use crate::options::Options;
use crate::plan::Revisions;
use crate::workload::Workload;

/// After a reload, Prometheus's discovery and its scrape manager each wait for up to five seconds.
const DISCOVERY: Duration = Duration::from_secs(15);
/// A tenant's interval of a day must not hold up scaling for everyone.
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);

/// What is known of a handover's progress.
pub struct Evidence<'a> {
    pub workload: &'a Workload,
    pub options: &'a Options,
    /// What the published configuration is for.
    pub counts: ShardCounts,
    pub published: &'a Revisions,
    /// The hash of the published files, where that is known.
    pub hash: Option<&'a str>,
    pub fleet: Option<&'a Fleet>,
    pub now: Timestamp,
}

/// Since when the receiving shards have had the targets of these counts.
#[derive(Default)]
pub struct Handover(Option<(ShardCounts, Timestamp)>);

impl Handover {
    /// How much longer the old shards must scrape too. `None` while the receiving ones are not known to have begun.
    pub fn remaining(&mut self, evidence: &Evidence) -> Option<Duration> {
        let Evidence { workload, options, counts, now, .. } = *evidence;
        self.0.take_if(|(timed, _)| *timed != counts);
        let fleet = evidence.fleet.filter(|_| counts.is_handover())?;
        // A shard that only gives targets up is not waited for: it may be down because it has too many.
        let zones = workload.zone_count(options);
        let first = if counts.next > counts.serving { counts.serving / zones * zones } else { 0 };
        let ready = fleet.pods.iter().filter(|(pod, _)| pod.is_ready && !pod.is_deleting);
        let receivers: Vec<_> = ready
            .map(|(pod, load)| (workload.shard_of(&pod.controller), load))
            .filter(|(shard, _)| (first..counts.next).contains(shard))
            .collect();
        if !(first..counts.next).all(|wanted| receivers.iter().any(|(shard, _)| *shard == wanted)) {
            self.0 = None;
            return None;
        }
        let is_silent = |load: &Load| matches!(load, Load::Unconfirmed(_));
        let is_current = evidence.hash.is_some() && fleet.hash.as_deref() == evidence.hash;
        if !is_current || !receivers.iter().all(|(_, load)| load.is_loaded() || is_silent(load)) {
            // Some later edit may be all that they lack, so a clock that runs goes on.
            return None;
        }
        let (_, since) = *self.0.get_or_insert((counts, now));
        let delivery = if receivers.iter().any(|(_, load)| is_silent(load)) { PATIENCE } else { Duration::ZERO };
        // Two samples, so that a rate has a value from the start.
        let overlap = delivery + DISCOVERY + 2 * longest_interval(workload, evidence.published);
        Some(overlap.saturating_sub(since.duration_until(now).try_into().unwrap_or_default()))
    }
}

/// From the jobs' text, since a kept revision has nothing else.
fn longest_interval(workload: &Workload, published: &Revisions) -> Duration {
    let read = |text: &str| duration::prometheus(text.trim_matches(['"', '\''])).ok();
    let of_line = |line: &str| read(line.get(2..)?.strip_prefix("scrape_interval: ")?);
    let of_jobs = published.values().filter_map(|revision| revision.text().lines().filter_map(of_line).max());
    let global = workload.common().and_then(|common| read(&common.scrape_interval)).unwrap_or(USUAL_INTERVAL.length);
    // Prometheus makes a minute of zero.
    let global = if global.is_zero() { Duration::from_secs(60) } else { global };
    of_jobs.fold(global, Duration::max).min(LONGEST_INTERVAL)
}
