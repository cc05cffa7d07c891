//! A delivery's requests to the API server and to the pods.

use std::time::Duration;

use bytes::Bytes;
use narthex_api::{Collection, Kind};
use narthex_core::delivery::{Obstacle, pod_to_remove};
use narthex_core::observed::{CONFIG_ANNOTATION, Pod};
use narthex_core::protocol::{Report, SIDECAR_PORT, STATUS_PATH};
use narthex_core::workload::Workload;
use serde_json::json;
use tracing::{debug, warn};

use super::PodAccess;
use crate::client::Result;
use crate::operator::Operator;
use crate::operator::settings::RepairPolicy;
use crate::web;

const SIDECAR_TIMEOUT: Duration = Duration::from_secs(1);
/// A report has a line for each mounted folder.
const REPORT_BYTES: usize = 256 << 10;

pub struct Cluster<'a>(pub(in crate::operator) &'a Operator);

impl PodAccess for Cluster<'_> {
    fn is_leader(&self) -> bool {
        self.0.is_leader()
    }

    fn is_watched(&self, workload: &Workload) -> bool {
        self.0.watches.is_current(Collection::PODS, &workload.resource.id.namespace)
    }

    async fn list(&self, workload: &Workload) -> Result<Vec<Pod>> {
        self.0.pods_of(workload).await
    }

    async fn annotate(&self, workload: &Workload, pod: &Pod, value: String) -> Result<()> {
        let namespace = &workload.resource.id.namespace;
        let patch = json!({"metadata": {"annotations": {CONFIG_ANNOTATION: value}}});
        let patched = self.0.api.optional().merge_patch(&Collection::PODS.url_of(namespace, &pod.name), &patch).await;
        match &patched {
            Err(error) if error.is_forbidden() => self.0.mentions.say_once(&format!(
                "patching pods is not allowed in {namespace}, so changes load when the kubelet next syncs them"
            )),
            Err(error) if !error.is_not_found() => warn!(pod = pod.name, %error, "cannot annotate the pod"),
            _ => {}
        }
        patched.map(drop)
    }

    async fn ask_sidecar(&self, workload: &Workload, pod: &Pod) -> Result<Report, &'static str> {
        let answer = get_from_pod(workload, pod, SIDECAR_PORT, STATUS_PATH, SIDECAR_TIMEOUT, REPORT_BYTES).await?;
        serde_json::from_slice(&answer).map_err(|_| "gives no report")
    }

    async fn repair(&self, workload: &Workload, pods: &[Pod]) -> Result<()> {
        let (operator, id) = (self.0, &workload.resource.id);
        let policy = operator.settings.reconciling.repair_policy;
        let controllers = operator.live().controllers(id);
        let Some((pod, obstacle)) = pod_to_remove(workload, &controllers, pods, policy != Some(RepairPolicy::None))
        else {
            return Ok(());
        };
        let why = match obstacle {
            Obstacle::LacksClaim => "to give it its volume claim",
            Obstacle::Stuck => "which held up the rollout",
        };
        let mut removed = self.remove(&id.namespace, pod, policy == Some(RepairPolicy::Evict)).await;
        if policy.is_none() && removed.as_ref().is_err_and(|error| error.is_forbidden()) {
            removed = self.remove(&id.namespace, pod, true).await;
        }
        match removed {
            Ok(()) => operator.events.note(&workload.resource, "Repaired", format!("removed pod {}, {why}", pod.name)),
            Err(error) if error.is_forbidden() => {
                operator.mentions.say_once("RBAC does not allow removing pods, so a stuck rollout stays stuck")
            }
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn record_loaded(&self, kind: Kind, since_change: Duration) {
        self.0.metrics.loaded(kind, since_change);
    }
}

impl Cluster<'_> {
    async fn remove(&self, namespace: &str, pod: &Pod, by_eviction: bool) -> Result<()> {
        let url = Collection::PODS.url_of(namespace, &pod.name);
        let options = json!({"preconditions": {"uid": pod.uid}});
        if !by_eviction {
            return self.0.api.optional().delete(&url, &options).await;
        }
        let metadata = json!({"name": pod.name, "namespace": namespace});
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
        self.0.api.optional().create(&format!("{url}/eviction"), &eviction).await.map(drop)
    }
}

/// The answer from a named port of a pod. The error completes a sentence about the container that was asked.
pub async fn get_from_pod(
    workload: &Workload,
    pod: &Pod,
    port: &str,
    path: &str,
    timeout: Duration,
    max_bytes: usize,
) -> Result<Bytes, &'static str> {
    let answer = web::client::request(http::Method::GET, &url_of(workload, pod, port, path)?, timeout, max_bytes).await;
    body_of(answer, pod, port)
}

/// As [`get_from_pod`], for an answer that is decoded as it arrives.
pub async fn read_from_pod<T: Send + 'static>(
    workload: &Workload,
    pod: &Pod,
    port: &str,
    path: &str,
    timeout: Duration,
    max_bytes: usize,
    decode: impl FnOnce(web::body::Reader) -> T + Send + 'static,
) -> Result<T, &'static str> {
    let answer = web::client::read(&url_of(workload, pod, port, path)?, timeout, max_bytes, decode).await;
    body_of(answer, pod, port)
}

fn url_of(workload: &Workload, pod: &Pod, port: &str, path: &str) -> Result<url::Url, &'static str> {
    pod.url(workload, port, path).ok_or("listens on localhost only")?.parse().map_err(|_| "has no valid URL")
}

fn body_of<T>(
    answer: Result<(http::StatusCode, T), web::client::Error>,
    pod: &Pod,
    port: &str,
) -> Result<T, &'static str> {
    match answer {
        Ok((http::StatusCode::UNAUTHORIZED, _)) if pod.auth_file.is_some() => Err("refuses the operator's password"),
        Ok((_, body)) => Ok(body),
        Err(error) => {
            debug!(pod = pod.name, port, %error, "no answer");
            Err("cannot be reached from the operator")
        }
    }
}
