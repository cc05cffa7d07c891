//! The PodDisruptionBudgets.

use serde_json::{Value, json};

use super::{SHARD_LABEL, Workload, names};
use crate::options::Options;

impl Workload {
    /// One for each shard, since no shard can stand in for another. A drain leaves a DaemonSet's pods alone.
    ///
    /// More shards are `serving` than the spec has until those that leave have handed their targets over.
    pub fn disruption_budgets(&self, serving: u32, options: &Options) -> Vec<Value> {
        let wanted = self.fields().pod_disruption_budget.as_ref().filter(|_| !self.is_daemon_set());
        let Some(budget) = wanted else { return Vec::new() };
        let of_shard = |shard: u32| {
            let mut labels = self.pod_labels();
            labels.extend(self.common().map(|_| (SHARD_LABEL.to_owned(), shard.to_string())));
            json!({
                "apiVersion": "policy/v1",
                "kind": "PodDisruptionBudget",
                "metadata": self.metadata(&names::stateful_set(&self.resource.id, shard), options),
                "spec": {
                    "maxUnavailable": budget.max_unavailable.unwrap_or(1),
                    "selector": {"matchLabels": labels},
                    // Otherwise pods that keep crashing would hold up a drain for ever.
                    "unhealthyPodEvictionPolicy": "AlwaysAllow",
                },
            })
        };
        (0..self.shards().max(serving)).map(of_shard).collect()
    }
}
