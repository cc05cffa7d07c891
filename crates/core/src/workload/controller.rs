//! The StatefulSet or DaemonSet around a pod.

use narthex_schema::diagnostic::Result;
use serde_json::{Value, json};

use super::pod::{Parts, Pod};
use super::storage::{self, DataVolume};
use super::{Spec, Workload, auth, check, compact, joined, names};
use crate::config::Scope;

pub fn build(parts: &Parts, shard: u32, mut pod: Pod, scope: &mut Scope) -> Result<Value> {
    let &Parts { workload, options, .. } = parts;
    auth::protect(&mut pod, parts, scope)?;
    let mut claims = Vec::new();
    if !workload.is_daemon_set() {
        match storage::data_volume(workload, scope) {
            DataVolume::Pod(volume) => pod.volumes.push(volume),
            DataVolume::ClaimTemplate(claim) => claims.push(claim),
        }
    }
    let pod = pod.into_spec(workload);
    check::pod(workload, &pod, &claims, scope)?;
    check::images(workload, &pod, scope);

    let (selector, pod_metadata) = workload.pod_identity(shard, options);
    let metadata = workload.controller_metadata(&names::stateful_set(&workload.resource.id, shard), &selector, options);
    let shared = json!({
        "selector": {"matchLabels": selector},
        "minReadySeconds": workload.fields().min_ready_seconds.filter(|seconds| *seconds != 0),
        "template": {"metadata": pod_metadata, "spec": pod},
    });
    let (kind, spec) = if workload.is_daemon_set() {
        ("DaemonSet", shared)
    } else {
        ("StatefulSet", joined([stateful_fields(workload), shared, json!({"volumeClaimTemplates": claims})]))
    };
    Ok(json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": compact(spec)}))
}

fn stateful_fields(workload: &Workload) -> Value {
    let fields = workload.fields();
    let strategy = fields.update_strategy.as_ref();
    let pace = strategy.and_then(|strategy| strategy.rolling_update.as_ref());
    let claim_policy = match &workload.spec {
        Spec::Alertmanager(spec) => spec.persistent_volume_claim_retention_policy.as_ref(),
        Spec::Prometheus(spec) => spec.common.persistent_volume_claim_retention_policy.as_ref(),
        Spec::PrometheusAgent(spec) => spec.common.persistent_volume_claim_retention_policy.as_ref(),
        Spec::ThanosRuler(_) => None,
    };
    json!({
        "serviceName": workload.service_name(),
        "replicas": workload.replicas(),
        // With OrderedReady, one pod that cannot start keeps all later ones from being created.
        "podManagementPolicy": fields.pod_management_policy.as_deref().unwrap_or("Parallel"),
        "updateStrategy": compact(json!({
            "type": strategy.map_or("RollingUpdate", |strategy| &strategy.r#type),
            "rollingUpdate": pace.map(|pace| compact(json!({"maxUnavailable": pace.max_unavailable}))),
        })),
        "persistentVolumeClaimRetentionPolicy": claim_policy
            .map(|policy| compact(json!({"whenDeleted": policy.when_deleted, "whenScaled": policy.when_scaled}))),
    })
}
