//! Over how many shards a configuration spreads its work, and by which strategy.

pub mod idle;
mod tenants;

use std::ops::Range;

use narthex_api::prometheus::CommonSpec;
use narthex_schema::diagnostic::{Code, Result};

pub use self::tenants::{Tenants, without_owners};
use super::value::check_pod_count;
use crate::config::Scope;

/// Each shard between `stableFrom` and `shards` adds two rules to every job.
const MOST_STEPS: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShardCounts {
    /// This many have every target between them, and send the alerts.
    pub serving: u32,
    /// During a handover, each target is also scraped by the shard that it has among this many.
    pub next: u32,
    /// With those that are retained, or have yet to serve.
    pub existing: u32,
}

impl ShardCounts {
    pub fn only(shards: u32) -> Self {
        Self { serving: shards, next: shards, existing: shards }
    }

    pub fn is_handover(self) -> bool {
        self.serving != self.next
    }

    /// How many have targets.
    pub fn scraping(self) -> u32 {
        self.serving.max(self.next)
    }

    /// The shards that run, and whose alerts would be about series that they lack.
    pub fn idle(self) -> Range<u32> {
        self.serving..self.existing
    }
}

/// The number of shards at which targets are where a plain hash puts them.
pub fn stable_from(spec: &CommonSpec) -> Option<u32> {
    Some(spec.sharding_strategy.as_ref()?.stable_from?.max(1).unsigned_abs())
}

/// Whether a target's old shard keeps it until the new one scrapes it.
pub fn hands_over(spec: &CommonSpec) -> bool {
    stable_from(spec).is_some() || Tenants::of(spec).is_some()
}

/// Whether the spec's strategy works with this many shards.
pub fn check(spec: &CommonSpec, shards: u32, scope: &Scope) -> Result<()> {
    check_pod_count("shards", shards, scope)?;
    if let Some(base) = stable_from(spec).filter(|base| base.abs_diff(shards) > MOST_STEPS) {
        let message = format!("{base} is more than {MOST_STEPS} away from {shards} shards");
        let error = scope.error(Code::TooLarge, "shardingStrategy.stableFrom", message);
        return Err(error.hint("scale less far, or set it to the number of shards, which moves most targets once"));
    }
    tenants::check(spec, shards, scope)
}
