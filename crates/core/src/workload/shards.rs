//! How many shards a Prometheus has, where they run, and what becomes of those that are scaled away.

use std::time::Duration;

use narthex_syntax::duration;

use super::{Spec, Workload, names};
use crate::config::prometheus::shards::{self, Tenants};
use crate::config::prometheus::value::topology;
use crate::options::Options;

/// How long a shard keeps running after `spec.shards` has dropped below it, so that its data can still be queried.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShardRetention {
    Delete,
    For(Duration),
    Forever,
}

impl Workload {
    pub fn shards(&self) -> u32 {
        let shards = self.common().filter(|_| !self.is_daemon_set()).and_then(|common| common.shards);
        shards.unwrap_or(1).max(1).unsigned_abs()
    }

    /// The same workload with another number of shards. `None` where it has that many, or cannot have shards.
    pub fn with_shards(&self, shards: u32) -> Option<Self> {
        if shards == self.shards() || self.is_daemon_set() {
            return None;
        }
        let mut other = Self { version: self.version, ..Self::decode(self.resource.clone()).ok()? };
        other.spec.fields_mut().version.clone_from(&self.fields().version);
        let common = match &mut other.spec {
            Spec::Prometheus(spec) => &mut spec.common,
            Spec::PrometheusAgent(spec) => &mut spec.common,
            Spec::Alertmanager(_) | Spec::ThanosRuler(_) => return None,
        };
        common.shards = shards.try_into().ok();
        Some(other)
    }

    /// The shard of one of its StatefulSets, by that one's name.
    pub fn shard_of(&self, controller: &str) -> u32 {
        let number = controller.rsplit('-').next().and_then(|number| number.parse().ok());
        number.filter(|shard| names::stateful_set(&self.resource.id, *shard) == controller).unwrap_or(0)
    }

    /// The one shard that has a namespace's targets and rules, once any handover is over.
    pub fn shard_of_tenant(&self, namespace: &str) -> Option<u32> {
        Tenants::of(self.common()?)?.owner(namespace, self.shards())
    }

    /// Whether a target's old shard keeps it until the new one scrapes it.
    pub fn hands_over(&self) -> bool {
        self.common().is_some_and(shards::hands_over)
    }

    /// 1 where the shards have no zones.
    pub fn zone_count(&self, options: &Options) -> u32 {
        self.common().and_then(|common| topology(common, options)).map_or(1, |zones| zones.values.len().max(1) as u32)
    }

    pub fn shard_retention(&self, options: &Options) -> ShardRetention {
        let Spec::Prometheus(spec) = &self.spec else { return ShardRetention::Delete };
        let policy = spec.shard_retention_policy.as_ref().filter(|_| options.gates.shard_retention);
        let Some(policy) = policy.filter(|policy| policy.when_scaled.as_deref() == Some("Retain")) else {
            return ShardRetention::Delete;
        };
        // Where only its space is limited, the data never gets too old.
        let retention = spec.retention_time(self.version);
        let period = policy.retain.as_ref().map(|retain| &*retain.retention_period).or(retention);
        match period.map(duration::prometheus) {
            Some(Ok(period)) if !period.is_zero() => ShardRetention::For(period),
            _ => ShardRetention::Forever,
        }
    }

    /// A shard's zone and its number among that zone's shards. Shards are dealt to the zones in turn.
    pub(super) fn zone(&self, shard: u32, options: &Options) -> Option<(&str, usize)> {
        let zones = &topology(self.common()?, options)?.values;
        let zone = zones.get((shard as usize).checked_rem(zones.len())?)?;
        (!zone.is_empty()).then(|| (zone.as_str(), shard as usize / zones.len()))
    }
}
