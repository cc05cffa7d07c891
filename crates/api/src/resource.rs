//! The kinds, and the compact form in which an object of any of them is held.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const GROUP: &str = "monitoring.coreos.com";
/// That of the kinds that only narthex has.
pub const OWN_GROUP: &str = "narthex.io";

/// The codes of the warnings that are not wanted for an object.
pub const SILENCE_ANNOTATION: &str = "narthex.io/silence";

pub type Labels = BTreeMap<String, String>;

/// The order of the variants means nothing: kinds sort by [`Kind::position`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Prometheus,
    PrometheusAgent,
    Alertmanager,
    ThanosRuler,
    ServiceMonitor,
    PodMonitor,
    Probe,
    ScrapeConfig,
    PrometheusRule,
    AlertmanagerConfig,
    AlertOverride,
    Silence,
}

impl Kind {
    pub const ALL: [Kind; 12] = [
        Self::Prometheus,
        Self::PrometheusAgent,
        Self::Alertmanager,
        Self::ThanosRuler,
        Self::ServiceMonitor,
        Self::PodMonitor,
        Self::Probe,
        Self::ScrapeConfig,
        Self::PrometheusRule,
        Self::AlertmanagerConfig,
        Self::AlertOverride,
        Self::Silence,
    ];

    /// Its place in [`Kind::ALL`], and so in every list of objects.
    ///
    /// This also decides the order of the jobs in `prometheus.yaml`, which must be upstream's: ServiceMonitors,
    /// PodMonitors, Probes, ScrapeConfigs.
    pub const fn position(self) -> usize {
        match self {
            Self::Prometheus => 0,
            Self::PrometheusAgent => 1,
            Self::Alertmanager => 2,
            Self::ThanosRuler => 3,
            Self::ServiceMonitor => 4,
            Self::PodMonitor => 5,
            Self::Probe => 6,
            Self::ScrapeConfig => 7,
            Self::PrometheusRule => 8,
            Self::AlertmanagerConfig => 9,
            Self::AlertOverride => 10,
            Self::Silence => 11,
        }
    }

    /// Kind, plural, short name and stored version.
    const fn names(self) -> [&'static str; 4] {
        match self {
            Self::Prometheus => ["Prometheus", "prometheuses", "prom", "v1"],
            Self::PrometheusAgent => ["PrometheusAgent", "prometheusagents", "promagent", "v1alpha1"],
            Self::Alertmanager => ["Alertmanager", "alertmanagers", "am", "v1"],
            Self::ThanosRuler => ["ThanosRuler", "thanosrulers", "ruler", "v1"],
            Self::ServiceMonitor => ["ServiceMonitor", "servicemonitors", "smon", "v1"],
            Self::PodMonitor => ["PodMonitor", "podmonitors", "pmon", "v1"],
            Self::Probe => ["Probe", "probes", "prb", "v1"],
            Self::ScrapeConfig => ["ScrapeConfig", "scrapeconfigs", "scfg", "v1alpha1"],
            Self::PrometheusRule => ["PrometheusRule", "prometheusrules", "promrule", "v1"],
            Self::AlertmanagerConfig => ["AlertmanagerConfig", "alertmanagerconfigs", "amcfg", "v1alpha1"],
            Self::AlertOverride => ["AlertOverride", "alertoverrides", "aovr", "v1alpha1"],
            Self::Silence => ["Silence", "silences", "sil", "v1alpha1"],
        }
    }

    pub const fn name(self) -> &'static str {
        self.names()[0]
    }

    pub const fn plural(self) -> &'static str {
        self.names()[1]
    }

    pub const fn short_name(self) -> &'static str {
        self.names()[2]
    }

    pub const fn version(self) -> &'static str {
        self.names()[3]
    }

    /// Whether only narthex has it. The operator runs without the CRDs of these, and without permissions for them.
    pub const fn is_own(self) -> bool {
        matches!(self, Self::AlertOverride | Self::Silence)
    }

    pub const fn group(self) -> &'static str {
        if self.is_own() { OWN_GROUP } else { GROUP }
    }

    pub fn api_version(self) -> String {
        format!("{}/{}", self.group(), self.version())
    }

    /// Reads a kind as kubectl does: its name, plural or short name, in any letter case.
    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.names()[..3].iter().any(|name| name.eq_ignore_ascii_case(text)))
    }

    /// The kind of a manifest, where it is one of ours.
    pub fn of(object: &Value) -> Option<Self> {
        let (group, _) = object["apiVersion"].as_str()?.split_once('/')?;
        Self::ALL.into_iter().find(|kind| group == kind.group() && object["kind"] == kind.name())
    }

    /// `None` for the kinds that run no pods, which are selected by those that do.
    pub const fn workload(self) -> Option<WorkloadKind> {
        match self {
            Self::Prometheus => Some(WorkloadKind::Prometheus),
            Self::PrometheusAgent => Some(WorkloadKind::PrometheusAgent),
            Self::Alertmanager => Some(WorkloadKind::Alertmanager),
            Self::ThanosRuler => Some(WorkloadKind::ThanosRuler),
            Self::ServiceMonitor
            | Self::PodMonitor
            | Self::Probe
            | Self::ScrapeConfig
            | Self::PrometheusRule
            | Self::AlertmanagerConfig
            | Self::AlertOverride
            | Self::Silence => None,
        }
    }

    pub const fn is_workload(self) -> bool {
        self.workload().is_some()
    }

    /// Whether its objects become scrape jobs.
    pub const fn is_scrape(self) -> bool {
        match self {
            Self::ServiceMonitor | Self::PodMonitor | Self::Probe | Self::ScrapeConfig => true,
            Self::Prometheus
            | Self::PrometheusAgent
            | Self::Alertmanager
            | Self::ThanosRuler
            | Self::PrometheusRule
            | Self::AlertmanagerConfig
            | Self::AlertOverride
            | Self::Silence => false,
        }
    }
}

/// The kinds that run pods, so that a decision about pods need not list the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadKind {
    Prometheus,
    PrometheusAgent,
    Alertmanager,
    ThanosRuler,
}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.position().cmp(&other.position())
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    pub kind: Kind,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl ObjectId {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// An object of one of our kinds. Its spec stays JSON text until it is rendered: that is a fraction of the
/// decoded size, and an object that does not decode is an ordinary rejected object.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: ObjectId,
    pub uid: Box<str>,
    pub generation: i64,
    pub labels: Labels,
    /// See [`Resource::kept_annotations`].
    pub annotations: Labels,
    pub spec: Box<str>,
}

impl Resource {
    /// From a manifest that has its namespace and its CRD's defaults.
    pub fn from_object(kind: Kind, object: &Value) -> Self {
        let meta = &object["metadata"];
        let text = |key: &str| meta[key].as_str().unwrap_or_default();
        Self {
            id: ObjectId::new(kind, text("namespace"), text("name")),
            uid: text("uid").into(),
            generation: meta["generation"].as_i64().unwrap_or(1),
            labels: string_map(&meta["labels"]),
            annotations: Self::kept_annotations(kind, &string_map(&meta["annotations"])),
            spec: object.get("spec").filter(|spec| !spec.is_null()).map_or("{}".into(), |spec| spec.to_string().into()),
        }
    }

    /// A workload passes all of them on to what it owns. Of the other kinds only one is read.
    pub fn kept_annotations(kind: Kind, all: &Labels) -> Labels {
        let kept = all.iter().filter(|(key, _)| kind.is_workload() || *key == SILENCE_ANNOTATION);
        kept.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.spec).map_err(|error| {
            Diagnostic::error(Code::SchemaViolation, "spec", format!("does not decode: {error}"))
                .hint("check the object with `narthex lint`, and that the installed CRDs are current")
        })
    }
}

/// The string entries of a JSON object, such as labels.
pub fn string_map(value: &Value) -> Labels {
    let entries = value.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_listed_at_its_position() {
        assert!(Kind::ALL.iter().enumerate().all(|(index, kind)| kind.position() == index));
    }

    #[test]
    fn objects_sort_in_the_order_of_their_jobs() {
        let jobs = [
            ObjectId::new(Kind::ServiceMonitor, "y", "z"),
            ObjectId::new(Kind::ServiceMonitor, "z", "a"),
            ObjectId::new(Kind::PodMonitor, "c", "c"),
            ObjectId::new(Kind::Probe, "b", "b"),
            ObjectId::new(Kind::ScrapeConfig, "a", "a"),
        ];
        assert!(jobs.is_sorted());
    }
}
