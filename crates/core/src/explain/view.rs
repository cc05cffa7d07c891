//! The questions that `explain` asks of a cluster, or of files that stand for one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use narthex_api::status::{Notifications, Paging};
use narthex_api::{Collection, ObjectId, Resource};
use narthex_schema::diagnostic::Diagnostic;
use serde_json::Value;

use crate::cost::Shard;
use crate::observed::Pod;
pub use crate::rbac::Access;
use crate::workload::Workload;

pub(super) const NEEDS_CLUSTER: &str = "it needs a cluster";

/// An error says why there is no answer, in words that follow "could not check:".
pub type Answer<T> = Result<T, String>;

/// The objects that the API server would not store, with the reasons.
pub type Refusals = BTreeMap<ObjectId, Vec<Diagnostic>>;

pub trait ClusterView {
    /// In one namespace, or with `None` in all.
    fn list(&self, kind: Collection, namespace: Option<&str>) -> Answer<Vec<Value>>;

    /// `None` where it is known not to exist. The namespace is empty for a kind that has none.
    fn get(&self, kind: Collection, namespace: &str, name: &str) -> Answer<Option<Value>>;

    fn allows(&self, access: &Access) -> Answer<bool>;

    /// The body of a GET from a pod's server.
    fn fetch(&self, _: &Workload, _: &Pod, _path: &str) -> Answer<String> {
        Err(NEEDS_CLUSTER.into())
    }

    /// Follows a rule's alerts through a Prometheus, and through those of the Alertmanagers that it sends to.
    fn paging(
        &self,
        _prometheus: Running,
        _alertmanagers: Vec<Running>,
        _rule: Arc<Resource>,
    ) -> Answer<Option<Paging>> {
        Err(NEEDS_CLUSTER.into())
    }

    /// How the receivers of an AlertmanagerConfig fare.
    fn notifications(&self, _alertmanager: Running, _config: &ObjectId) -> Answer<Notifications> {
        Err(NEEDS_CLUSTER.into())
    }

    /// The targets of each of these pods, with their series.
    fn shards(&self, _servers: &Running) -> Answer<Vec<Shard>> {
        Err(NEEDS_CLUSTER.into())
    }

    /// Whether anything runs here.
    fn is_live(&self) -> bool;

    fn refusals(&self) -> Option<&Refusals> {
        None
    }
}

/// A workload, and its ready pods.
pub struct Running {
    pub workload: Arc<Workload>,
    pub pods: Vec<Pod>,
}

impl Running {
    /// Every pod of a DaemonSet is a shard of its own.
    pub fn one_of_each_shard(&self) -> impl Iterator<Item = &Pod> {
        let mut shards = BTreeSet::new();
        self.pods.iter().filter(move |pod| self.workload.is_daemon_set() || shards.insert(&pod.controller))
    }
}

/// As in "in namespace shop".
pub fn place(namespace: Option<&str>) -> String {
    namespace.map_or("in all namespaces".into(), |namespace| format!("in namespace {namespace}"))
}
