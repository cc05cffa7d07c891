//! What the pods that run now, and those that may still start, can use.

use narthex_syntax::json::text;
use narthex_syntax::version::Version;
use serde_json::Value;

use crate::config::prometheus::shards::ShardCounts;
use crate::observed::{Controller, Pod};
use crate::plan::{StoredFiles, Versions};
use crate::workload::Mounts;

const VERSIONS_ANNOTATION: &str = "narthex.io/versions";
const SHARDS_ANNOTATION: &str = "narthex.io/shards";

/// What the published configuration was rendered for. Annotations on its Secret record it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RenderedFor {
    pub versions: Option<Versions>,
    /// It does not record those that only exist.
    pub shards: Option<ShardCounts>,
}

impl RenderedFor {
    pub fn read(secret: &Value) -> Self {
        let annotation = |name| text(&secret["metadata"]["annotations"][name]);
        let versions = Versions::spanning(annotation(VERSIONS_ANNOTATION).split(',').filter_map(Version::parse));
        let mut counts = annotation(SHARDS_ANNOTATION).split(',').map_while(|it| it.parse().ok().filter(|it| *it > 0));
        let shards = counts.next().map(ShardCounts::only);
        Self { versions, shards: shards.map(|it| ShardCounts { next: counts.next().unwrap_or(it.next), ..it }) }
    }
}

/// The state of a workload's pods.
pub struct Rollout<'a> {
    /// Those that are to stay, in the order of their shards.
    pub controllers: &'a [Controller],
    /// `None` where they cannot be listed.
    pub pods: Option<&'a [Pod]>,
    pub rendered_for: RenderedFor,
    pub stored: &'a StoredFiles,
}

/// What the spec asks for, and what this reconcile has found out about it.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub version: Version,
    pub shards: u32,
    /// Whether the API server has said that it would take the controllers of this version.
    pub is_version_accepted: bool,
    /// Whether it has refused to create a controller.
    pub is_creation_refused: bool,
    pub transfer: Transfer,
}

/// How targets get from one shard to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transfer {
    AtOnce,
    /// Both scrape them for a while.
    Overlapping,
    /// Likewise, and in the handover that is published, that while is over.
    Overlapped,
}

/// What a configuration must keep within.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub versions: Versions,
    pub shards: ShardCounts,
    /// What the pod templates mount.
    pub mounted: Option<Mounts>,
    /// What every pod mounts.
    pub usable: Option<Mounts>,
}

impl Limits {
    pub fn record_on(&self, secret: &mut Value) {
        let Versions { oldest, newest } = self.versions;
        let annotations = &mut secret["metadata"]["annotations"];
        annotations[VERSIONS_ANNOTATION] =
            if oldest == newest { oldest.to_string() } else { format!("{oldest},{newest}") }.into();
        let ShardCounts { serving, next, .. } = self.shards;
        annotations[SHARDS_ANNOTATION] =
            if serving == next { serving.to_string() } else { format!("{serving},{next}") }.into();
    }
}

impl Rollout<'_> {
    pub fn limits(&self, goal: Goal) -> Limits {
        let pods = self.pods_at_stake();
        let of_templates = self.controllers.iter().map(|controller| (controller.version, controller.mounts));
        let of_pods = pods.iter().filter(|pod| !pod.is_deleting).map(|pod| (pod.version, pod.mounts));
        let all: Vec<_> = of_templates.clone().chain(of_pods).collect();

        let mut versions: Vec<_> = all.iter().map(|(version, _)| version.unwrap_or(goal.version)).collect();
        let mut usable = all.iter().map(|(_, mounts)| *mounts).reduce(Mounts::shared_with);
        if goal.is_version_accepted || self.controllers.is_empty() {
            versions.push(goal.version);
        }
        // Until a rollout is over there may be pods that the watch has yet to show, and Kubernetes may make a missing one
        // from the old template. Nothing is known of those but that they could use what is published.
        let could_run = self.pods.is_none() || !pods.is_empty();
        if could_run && self.controllers.iter().any(|it| !it.is_observed || it.updated_replicas < it.replicas) {
            versions.extend(self.rendered_for.versions.iter().flat_map(|span| [span.oldest, span.newest]));
        }
        if could_run && self.may_start_old_pod(&pods) {
            usable = usable.map(|usable| usable.shared_with(self.mounts_in_use()));
        }
        Limits {
            versions: Versions::spanning(versions).unwrap_or(Versions::only(goal.version)),
            shards: self.shards(goal),
            // Pods outlive their StatefulSet while it is being replaced.
            mounted: of_templates.map(|(_, mounts)| mounts).reduce(Mounts::joined_with).or(usable),
            usable,
        }
    }

    /// While no pod has a node, nothing runs that a change could hurt.
    fn pods_at_stake(&self) -> Vec<&Pod> {
        let is_ours = |pod: &&Pod| {
            pod.controller.is_empty() || self.controllers.iter().any(|controller| controller.name == pod.controller)
        };
        let pods: Vec<_> = self.pods.into_iter().flatten().filter(is_ours).collect();
        if pods.iter().any(|pod| pod.is_scheduled) { pods } else { Vec::new() }
    }

    fn may_start_old_pod(&self, pods: &[&Pod]) -> bool {
        let lacks_pods = |controller: &Controller| {
            let present = pods.iter().filter(|pod| pod.controller == controller.name && !pod.is_deleting);
            present.count() < controller.replicas as usize
        };
        self.controllers.iter().any(|controller| is_rolling(controller) && lacks_pods(controller))
    }

    fn mounts_in_use(&self) -> Mounts {
        let StoredFiles { rules, assets, parts, .. } = self.stored;
        Mounts {
            rule_config_maps: rules.len().max(1),
            tls_secrets: assets.iter().rposition(|bin| !bin.is_empty()).unwrap_or(0) + 1,
            config_parts: parts.len().max(self.stored.parts_in_use().len()),
            retention_flags: false,
        }
    }

    /// Whichever files a pod has got to, it scrapes the targets of the serving count. So the goal may change at any
    /// point of a handover.
    fn shards(&self, goal: Goal) -> ShardCounts {
        let next = self.able_shards(goal);
        let staying = || self.controllers.iter().filter(|it| !it.is_deleting).map(|it| it.shard + 1);
        let nothing_runs = self.pods.is_some() && self.pods_at_stake().is_empty();
        let serving = match (self.rendered_for.shards, goal.transfer) {
            (None, _) | (_, Transfer::AtOnce) => next,
            _ if nothing_runs => next,
            (Some(published), _) if goal.is_creation_refused && next < published.serving.min(goal.shards) => next,
            (Some(published), Transfer::Overlapped) if published.next == next => next,
            (Some(published), _) => published.serving,
        };
        let coming = (goal.transfer != Transfer::AtOnce).then_some(goal.shards);
        let existing = staying().filter(|count| *count > goal.shards).chain(coming).fold(serving, u32::max);
        ShardCounts { serving, next, existing }
    }

    /// A new shard gets targets only when it can scrape them. One that has them keeps them through a restart.
    fn able_shards(&self, goal: Goal) -> u32 {
        let controller = |shard| self.controllers.iter().find(|it| it.shard == shard && !it.is_deleting);
        let existing = (0..goal.shards).take_while(|&shard| controller(shard).is_some()).count().max(1) as u32;
        let published = self.rendered_for.shards.map_or(existing, ShardCounts::scraping).min(goal.shards);
        if existing < published && goal.is_creation_refused {
            return existing;
        }
        let is_ready = |shard| {
            let mut pods = self.pods.into_iter().flatten().filter(|pod| pod.is_ready && !pod.is_deleting);
            controller(shard).is_some_and(|controller| pods.any(|pod| pod.controller == controller.name))
        };
        let nothing_runs = self.pods_at_stake().is_empty();
        let can_grow = existing == goal.shards && (nothing_runs || (published..goal.shards).all(is_ready));
        if can_grow { goal.shards } else { published }
    }
}

pub fn is_rolling(controller: &Controller) -> bool {
    let is_daemon_set = controller.update_revision.is_empty();
    !controller.is_observed
        || controller.current_revision != controller.update_revision
        || (is_daemon_set && controller.updated_replicas < controller.replicas)
}
