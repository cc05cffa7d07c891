//! The objects that run a Prometheus, PrometheusAgent, Alertmanager or ThanosRuler.
//!
//! Pod templates are upstream's down to the order of flags and volumes, since any difference would restart every pod
//! at a takeover. They differ only where upstream's cannot run.
//!
//! `prometheus`, `alertmanager` and `ruler` each make a [`pod::Pod`] from the shared builders, and `controller` puts
//! it into a StatefulSet or DaemonSet.

mod adoption;
mod alertmanager;
pub mod auth;
mod budget;
mod check;
mod container;
mod controller;
mod flags;
mod image;
mod merge;
mod metadata;
mod mounts;
pub mod names;
mod pod;
mod prometheus;
mod reloader;
mod ruler;
mod service;
mod shards;
mod storage;
#[cfg(test)]
mod tests;
mod thanos;
mod tls;
mod volume;

use std::sync::Arc;

use narthex_api::alertmanager::AlertmanagerSpec;
use narthex_api::kubernetes::Quantity;
use narthex_api::pod::PodFields;
use narthex_api::prometheus::{CommonSpec, PrometheusAgentSpec, PrometheusSpec, RETENTION_IN_FILE_SINCE};
use narthex_api::selector::Selection;
use narthex_api::thanos_ruler::ThanosRulerSpec;
use narthex_api::web::WebConfig;
use narthex_api::{Collection, Kind, Resource, WorkloadKind};
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::version::{Version, v};
use serde_json::{Map, Value};

pub use self::adoption::RunningVersions;
pub use self::metadata::{MANAGED_BY, SHARD_LABEL};
pub use self::mounts::Mounts;
pub use self::prometheus::RETENTION_FLAG;
pub use self::service::governing_service;
pub use self::shards::ShardRetention;
use self::tls::SettingsFile;
use crate::config::Scope;
use crate::options::Options;

#[derive(Debug)]
pub struct Workload {
    pub resource: Arc<Resource>,
    pub spec: Spec,
    pub version: Version,
}

#[derive(Debug)]
pub enum Spec {
    Prometheus(Box<PrometheusSpec>),
    PrometheusAgent(Box<PrometheusAgentSpec>),
    Alertmanager(Box<AlertmanagerSpec>),
    ThanosRuler(Box<ThanosRulerSpec>),
}

/// What runs a workload, apart from its configuration, rules and certificates.
#[derive(Debug, Default, PartialEq)]
pub struct WorkloadObjects {
    /// The small Secrets that the pods mount, such as the web configuration.
    pub secrets: Vec<Value>,
    /// The StatefulSets in the order of their shards, or the one DaemonSet.
    pub controllers: Vec<Value>,
}

/// What sets one kind's pods apart in the builders that all kinds share.
struct Profile {
    /// The label `app.kubernetes.io/name`, and how the governing Service's name begins.
    application: &'static str,
    container: &'static str,
    config_root: &'static str,
    web_port: u16,
    /// The first version that reads a web configuration.
    web_config_since: Version,
    /// The time to shut down. Prometheus needs a long one, to checkpoint its data.
    grace_seconds: i64,
}

const PROMETHEUS: Profile = Profile {
    application: "prometheus",
    container: "prometheus",
    config_root: "/etc/prometheus",
    web_port: 9090,
    web_config_since: v(2, 24),
    grace_seconds: 600,
};
const AGENT: Profile = Profile { application: "prometheus-agent", ..PROMETHEUS };
const ALERTMANAGER: Profile = Profile {
    application: "alertmanager",
    container: "alertmanager",
    config_root: "/etc/alertmanager",
    web_port: 9093,
    web_config_since: v(0, 22),
    grace_seconds: 120,
};
const RULER: Profile = Profile {
    application: "thanos-ruler",
    container: "thanos-ruler",
    config_root: "/etc/thanos",
    web_port: thanos::HTTP_PORT,
    web_config_since: v(0, 21),
    grace_seconds: 120,
};

impl Spec {
    fn fields(&self) -> &PodFields {
        match self {
            Self::Prometheus(spec) => &spec.common.pod,
            Self::PrometheusAgent(spec) => &spec.common.pod,
            Self::Alertmanager(spec) => &spec.pod,
            Self::ThanosRuler(spec) => &spec.pod,
        }
    }

    fn fields_mut(&mut self) -> &mut PodFields {
        match self {
            Self::Prometheus(spec) => &mut spec.common.pod,
            Self::PrometheusAgent(spec) => &mut spec.common.pod,
            Self::Alertmanager(spec) => &mut spec.pod,
            Self::ThanosRuler(spec) => &mut spec.pod,
        }
    }
}

impl Workload {
    pub fn decode(resource: Arc<Resource>) -> Result<Self> {
        let Some(kind) = resource.id.kind.workload() else {
            return Err(Diagnostic::error(Code::UnknownKind, "kind", format!("a {} runs no pods", resource.id.kind)));
        };
        let spec = match kind {
            WorkloadKind::Prometheus => Spec::Prometheus(resource.decode()?),
            WorkloadKind::PrometheusAgent => Spec::PrometheusAgent(resource.decode()?),
            WorkloadKind::Alertmanager => Spec::Alertmanager(resource.decode()?),
            WorkloadKind::ThanosRuler => Spec::ThanosRuler(resource.decode()?),
        };
        let version = image::version(kind, &spec.fields().version, "spec.version")?;
        Ok(Self { resource, spec, version })
    }

    pub fn objects(&self, mounts: &Mounts, options: &Options, scope: &mut Scope) -> Result<WorkloadObjects> {
        check::workload(self, options, scope)?;
        let web = SettingsFile::web(self, scope)?;
        let mut secrets = vec![web.to_secret(self, options)];
        let has_web = self.version >= self.profile().web_config_since;
        if self.web().is_some() {
            scope.supports("web", self.profile().web_config_since);
        }
        let parts = pod::Parts { workload: self, mounts, options, web: has_web.then_some(&web) };
        let pods = match &self.spec {
            Spec::Prometheus(spec) => {
                secrets.push(thanos::client_secret(self, options));
                prometheus::pods(&parts, &spec.common, Some(spec), scope)?
            }
            Spec::PrometheusAgent(spec) => prometheus::pods(&parts, &spec.common, None, scope)?,
            Spec::Alertmanager(spec) => {
                let cluster_tls = SettingsFile::cluster(self, &spec.cluster_tls, scope)?;
                secrets.push(cluster_tls.to_secret(self, options));
                vec![alertmanager::pod(&parts, spec, &cluster_tls, scope)?]
            }
            Spec::ThanosRuler(spec) => {
                secrets.push(ruler::config_secret(&parts, spec, scope)?);
                vec![ruler::pod(&parts, spec, scope)?]
            }
        };
        let controllers = (0..).zip(pods).map(|(shard, pod)| controller::build(&parts, shard, pod, scope));
        Ok(WorkloadObjects { secrets, controllers: controllers.collect::<Result<_>>()? })
    }

    pub fn kind(&self) -> Kind {
        self.resource.id.kind
    }

    pub fn fields(&self) -> &PodFields {
        self.spec.fields()
    }

    /// What a Prometheus and an agent share.
    pub fn common(&self) -> Option<&CommonSpec> {
        match &self.spec {
            Spec::Prometheus(spec) => Some(&spec.common),
            Spec::PrometheusAgent(spec) => Some(&spec.common),
            Spec::Alertmanager(_) | Spec::ThanosRuler(_) => None,
        }
    }

    /// How it picks its objects, one entry for each kind that it can select.
    pub fn selections(&self) -> Vec<Selection> {
        let scrapes = self.common().into_iter().flat_map(|common| common.selectors.selections());
        let other = match &self.spec {
            Spec::Prometheus(spec) => Some(spec.rule_selectors.selections()),
            Spec::PrometheusAgent(_) => None,
            Spec::Alertmanager(spec) => Some(spec.selectors.selections()),
            Spec::ThanosRuler(spec) => Some(spec.rule_selectors.selections()),
        };
        scrapes.chain(other.into_iter().flatten()).collect()
    }

    /// Whether it looks for Alertmanagers in a namespace.
    pub fn sends_to(&self, namespace: &str) -> bool {
        let Spec::Prometheus(spec) = &self.spec else { return false };
        let mut entries = spec.alerting.iter().flat_map(|alerting| &alerting.alertmanagers);
        entries.any(|entry| entry.namespace.as_deref().unwrap_or(&self.resource.id.namespace) == namespace)
    }

    pub fn paused(&self) -> bool {
        self.fields().paused
    }

    /// How many pods each shard has.
    pub fn replicas(&self) -> u32 {
        let if_negative = u32::from(self.kind() != Kind::Alertmanager);
        self.fields().replicas.map_or(1, |replicas| replicas.try_into().unwrap_or(if_negative))
    }

    pub fn is_daemon_set(&self) -> bool {
        matches!(&self.spec, Spec::PrometheusAgent(spec) if spec.mode.as_deref() == Some("DaemonSet"))
    }

    pub fn controller_collection(&self) -> Collection {
        if self.is_daemon_set() { Collection::DAEMON_SETS } else { Collection::STATEFUL_SETS }
    }

    pub fn port_name(&self) -> &str {
        or_default(&self.fields().port_name, "web")
    }

    pub fn route_prefix(&self) -> &str {
        or_default(&self.fields().route_prefix, "/")
    }

    /// A path of its server's API, behind the route prefix.
    pub fn web_path(&self, path: &str) -> String {
        let prefix = format!("/{}", self.route_prefix().trim_matches('/'));
        format!("{}{path}", prefix.trim_end_matches('/'))
    }

    pub fn web_scheme(&self) -> &'static str {
        if self.serves_tls() { "https" } else { "http" }
    }

    /// The governing Service that the user keeps, in place of ours.
    pub fn own_service(&self) -> Option<&str> {
        self.fields().service_name.as_deref()
    }

    /// The mounts of a new workload with no rules or certificates, which are upstream's.
    pub fn least_mounts(&self) -> Mounts {
        let rule_config_maps = match self.spec {
            Spec::Prometheus(_) => 3,
            Spec::ThanosRuler(_) => 1,
            Spec::PrometheusAgent(_) | Spec::Alertmanager(_) => 0,
        };
        let retention_flags = self.kind() == Kind::Prometheus && self.version < RETENTION_IN_FILE_SINCE;
        Mounts { rule_config_maps, tls_secrets: 1, config_parts: 0, retention_flags }
    }

    /// Where the containers find the rule ConfigMaps.
    pub fn rule_dirs(&self, mounts: &Mounts) -> Vec<String> {
        mounts.rule_volumes(self).paths()
    }

    fn profile(&self) -> &'static Profile {
        match self.spec {
            Spec::Prometheus(_) => &PROMETHEUS,
            Spec::PrometheusAgent(_) => &AGENT,
            Spec::Alertmanager(_) => &ALERTMANAGER,
            Spec::ThanosRuler(_) => &RULER,
        }
    }

    fn web(&self) -> Option<&WebConfig> {
        match &self.spec {
            Spec::Alertmanager(spec) => spec.web.as_ref().map(|web| &web.config),
            Spec::ThanosRuler(spec) => spec.web.as_ref(),
            Spec::Prometheus(_) | Spec::PrometheusAgent(_) => self.common()?.web.as_ref().map(|web| &web.config),
        }
    }

    fn serves_tls(&self) -> bool {
        self.version >= self.profile().web_config_since && self.web().is_some_and(|web| web.tls_config.is_some())
    }

    fn reloads_by_signal(&self) -> bool {
        self.common().is_some_and(|common| common.reload_strategy.as_deref() == Some("ProcessSignal"))
    }
}

/// For fields whose default comes from the CRD, and so is missing where the user writes `""`.
fn or_default<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

/// Whether both are quantities and the first is the larger.
pub fn exceeds(one: &Value, other: &Value) -> bool {
    let [one, other] = [one, other].map(|amount| Quantity::from(amount.clone()).number());
    one.zip(other).is_some_and(|(one, other)| one > other)
}

/// An object without its null fields, empty strings and empty lists. An empty object stays: Kubernetes keeps
/// `affinity: {}`, and tells it from no affinity.
fn compact(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "" && !value.as_array().is_some_and(Vec::is_empty));
    }
    object
}

/// The fields of several objects in one. Later ones win.
fn joined(objects: impl IntoIterator<Item = Value>) -> Value {
    let mut all = Map::new();
    for object in objects {
        if let Value::Object(fields) = object {
            all.extend(fields);
        }
    }
    all.into()
}

/// Warns that each of these fields has no effect, if it is set.
fn warn_if_set(fields: &[(&str, bool)], message: &str, scope: &mut Scope) {
    for (field, _) in fields.iter().filter(|(_, is_set)| *is_set) {
        scope.warn(Code::NoEffect, field, message);
    }
}
