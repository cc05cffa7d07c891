//! The model of targets: which shards a configuration gives each to, and whether one of those scrapes it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use narthex_syntax::json::items;
use narthex_syntax::yaml;

use super::api::Api;
use super::pods::Pods;
use crate::config::relabel::{Outcome, Pipeline};

const TARGETS: u32 = 24;
pub const MOST_SHARDS: u32 = 4;
pub const INTERVAL: &str = "5s";
/// Discovery, and one interval.
const FIRST_SCRAPE: Duration = Duration::from_secs(15);

/// Each target with a shard that keeps it.
pub type Split = BTreeSet<(u32, u32)>;

pub fn shard_of(set: &str) -> u32 {
    set.split_once("-shard-").map_or(0, |(_, shard)| shard.parse().unwrap())
}

/// The ways in which the jobs of a configuration are split.
pub fn splits(config: &str) -> BTreeSet<Split> {
    thread_local!(static KNOWN: RefCell<HashMap<String, Split>> = RefCell::default());
    let of_job = |(start, _)| {
        let lines = config[start..].lines().skip(1).take_while(|it| it.starts_with("  - ") || it.starts_with("    "));
        let rules = lines.fold(FIRST_RULE.to_owned(), |rules, line| rules + line + "\n");
        KNOWN.with_borrow_mut(|known| known.entry(rules).or_insert_with_key(|rules| split(rules)).clone())
    };
    config.match_indices(FIRST_RULE).map(of_job).collect()
}

/// The sharding rules are the last of a job's, and begin with this.
const FIRST_RULE: &str = "  - target_label: __tmp_current_shard\n";

fn split(rules: &str) -> Split {
    let mut split = Split::new();
    for shard in 0..MOST_SHARDS {
        let rules = yaml::parse_config(rules).unwrap().to_string().replace("$(SHARD)", &shard.to_string());
        let rules = serde_json::from_str(&rules).unwrap();
        let mut pipeline = Pipeline::new(items(&rules));
        let mut keeps = |target: &u32| {
            let labels = [("__address__".into(), format!("10.0.0.{target}:80"))];
            matches!(pipeline.apply(labels.into()), Some(Outcome::Kept(_)))
        };
        split.extend((0..TARGETS).filter(&mut keeps).map(|target| (target, shard)));
    }
    split
}

pub fn has_every_target(split: &Split) -> bool {
    split.iter().map(|(target, _)| target).collect::<BTreeSet<_>>().len() == TARGETS as usize
}

/// What the running pods scrape, over time.
#[derive(Default)]
pub struct Coverage {
    /// Since when some running pod of a shard has had a target.
    since: BTreeMap<(u32, u32), Timestamp>,
    scraped: BTreeSet<u32>,
    /// The shards that have had a running pod.
    started: BTreeSet<u32>,
    /// How often a target has got a second shard while it was scraped.
    pub handovers: usize,
}

impl Coverage {
    /// A target that is scraped stays so, unless there is no job or a shard loses all its pods.
    pub fn check(&mut self, api: &Api, pods: &Pods, now: Timestamp) -> Result<(), String> {
        let existing: BTreeSet<_> = api.stateful_sets().map(|(key, _)| shard_of(&key.name)).collect();
        let running = pods.all.iter().filter_map(|((set, _), pod)| Some((shard_of(set), pod.running.as_ref()?)));
        let running: Vec<_> = running.filter(|(shard, _)| existing.contains(shard)).collect();
        let up: BTreeSet<_> = running.iter().map(|(shard, _)| *shard).collect();
        self.started = &(&self.started | &up) & &existing;

        let owned = running.iter().flat_map(|(shard, it)| it.splits.iter().flatten().filter(|it| it.1 == *shard));
        let since: BTreeMap<_, _> = owned.map(|it| (*it, self.since.get(it).copied().unwrap_or(now))).collect();
        self.handovers +=
            since.keys().filter(|it| !self.since.contains_key(it) && self.scraped.contains(&it.0)).count();
        let scraped = since.iter().filter(|(_, since)| **since + FIRST_SCRAPE <= now).map(|((target, _), _)| *target);
        let before = std::mem::replace(&mut self.scraped, scraped.collect());
        self.since = since;
        if up != self.started || running.iter().any(|(_, reading)| reading.splits.is_empty()) {
            self.scraped.clear();
            return Ok(());
        }
        before.difference(&self.scraped).next().map_or(Ok(()), |target| Err(format!("no pod scrapes target {target}")))
    }
}
