//! A workload's pods, shard by shard: the counts in its status, and the condition `Available`.

use narthex_api::Kind;
use narthex_api::status::{ShardStatus, WorkloadStatus};

use super::condition::{Finding, Reason};
use super::pod_selector;
use crate::delivery::Fleet;
use crate::observed::{Controller, Pod};
use crate::workload::{Workload, names};

/// One StatefulSet or the DaemonSet, with its pods.
pub struct Shard<'a> {
    workload: &'a Workload,
    number: u32,
    name: String,
    controller: Option<&'a Controller>,
    pods: Vec<&'a Pod>,
    wanted: usize,
    updated: usize,
    ready: usize,
}

impl<'a> Shard<'a> {
    pub fn new(workload: &'a Workload, number: u32, controllers: &'a [Controller], fleet: &'a Fleet) -> Self {
        let name = names::stateful_set(&workload.resource.id, number);
        let controller = controllers.iter().find(|controller| controller.name == name);
        let pods: Vec<_> = fleet.pods.iter().map(|(pod, _)| pod).filter(|pod| pod.controller == name).collect();
        let replicas = workload.replicas() as usize;
        let (wanted, updated) = match controller {
            Some(set) if workload.is_daemon_set() => (set.replicas as usize, set.updated_replicas as usize),
            Some(set) => (replicas, pods.iter().filter(|pod| pod.revision == set.update_revision).count()),
            None => (replicas, 0),
        };
        let ready = pods.iter().filter(|pod| pod.is_ready).count();
        Self { workload, number, name, controller, pods, wanted, updated, ready }
    }

    fn counts(&self) -> ShardStatus {
        ShardStatus {
            shard_id: self.number.to_string(),
            replicas: self.pods.len() as i32,
            updated_replicas: self.updated as i32,
            available_replicas: self.ready as i32,
            unavailable_replicas: (self.pods.len() - self.ready) as i32,
        }
    }

    /// What is left to do before it has just the pods that it should, given that enough of them are ready.
    pub fn unfinished(&self) -> Option<String> {
        let Self { name, updated, wanted, .. } = self;
        let controller = self.controller?;
        if !controller.is_observed {
            Some(format!("Kubernetes has yet to act on the change of {name}"))
        } else if updated < wanted && controller.is_rolling_update {
            // With `OnDelete` the pods are the user's to replace, at any time.
            Some(format!("{name} is rolling out: {updated} of {wanted} pods are updated"))
        } else {
            (self.pods.len() > *wanted)
                .then(|| format!("{name} has {} pods, and should have {wanted}", self.pods.len()))
        }
    }

    /// At least one where it has fewer ready pods than it should.
    fn remarks(&self) -> impl Iterator<Item = String> {
        let Self { name, updated, wanted, .. } = self;
        let is_rolling_out = self.controller.is_some() && *updated < self.pods.len();
        let rollout = is_rolling_out.then(|| format!("{name} is rolling out: {updated} of {wanted} pods are updated"));
        let troubled = self.pods.iter().filter_map(|pod| match &*pod.problem {
            "" if pod.is_ready => None,
            "" => Some(format!("pod {} is not ready", pod.name)),
            problem => Some(format!("pod {}: {problem}", pod.name)),
        });
        self.lack().into_iter().chain(rollout).chain(troubled)
    }

    /// Why a pod could not be created is only in the Events of its controller.
    fn lack(&self) -> Option<String> {
        let Self { workload, number, name, wanted, .. } = self;
        let (kind, namespace) = (workload.controller_collection().kind, &workload.resource.id.namespace);
        let shard = if workload.shards() > 1 { format!("shard {number}: ") } else { String::new() };
        if self.controller.is_none() {
            return Some(format!("{shard}{kind} {name} does not exist; see the condition Reconciled"));
        }
        let (present, command) =
            (self.pods.len(), format!("kubectl describe -n {namespace} {} {name}", kind.to_lowercase()));
        (present < *wanted).then(|| {
            format!(
                "{shard}{name} has {present} of {wanted} pods; `{command}` shows if a quota or a policy refuses them"
            )
        })
    }
}

/// The `surplus` ones are listed, and count in no total: an autoscaler reads those.
pub fn set_counts(status: &mut WorkloadStatus, workload: &Workload, shards: &[Shard], surplus: &[Shard]) {
    let counts: Vec<_> = shards.iter().map(Shard::counts).collect();
    let sum = |count: fn(&ShardStatus) -> i32| counts.iter().map(count).sum();
    status.replicas = sum(|shard| shard.replicas);
    status.updated_replicas = sum(|shard| shard.updated_replicas);
    status.available_replicas = sum(|shard| shard.available_replicas);
    status.unavailable_replicas = sum(|shard| shard.unavailable_replicas);
    status.selector = (workload.kind() != Kind::ThanosRuler).then(|| pod_selector(workload));
    if workload.common().is_some() {
        (status.shards, status.shard_statuses) = (Some(counts.len() as i32), counts);
        status.shard_statuses.extend(surplus.iter().map(Shard::counts));
    }
}

/// By the shard that is worst off.
pub fn available(shards: &[Shard]) -> Finding {
    let short_of_pods = || shards.iter().filter(|shard| shard.ready < shard.wanted);
    let reason = if shards.iter().any(|shard| shard.controller.is_none()) {
        Reason::StatefulSetNotFound
    } else if short_of_pods().any(|shard| shard.ready == 0) {
        Reason::NoPodReady
    } else if short_of_pods().next().is_some() {
        Reason::SomePodsNotReady
    } else {
        Reason::None
    };
    let total = |count: fn(&Shard) -> usize| shards.iter().map(count).sum::<usize>();
    // The reason alone would suggest that no shard works.
    let overall = (shards.len() > 1 && reason != Reason::None)
        .then(|| format!("{} of {} pods are ready", total(|shard| shard.ready), total(|shard| shard.wanted)));
    reason.saying(overall.into_iter().chain(shards.iter().flat_map(Shard::remarks)).collect::<Vec<_>>().join("\n"))
}
