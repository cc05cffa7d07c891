//! What is valid, and rarely what was meant.

use std::collections::HashSet;

use narthex_api::{Kind, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic};
use narthex_syntax::json::{items, text};
use serde_json::Value;

use crate::index::Index;
use crate::namespace_labels;

/// The traps that an object's spec shows by itself.
pub fn in_spec(kind: Kind, spec: &Value) -> Option<Diagnostic> {
    match kind {
        Kind::ServiceMonitor => takes_everything(spec, "spec", "Service", items(&spec["endpoints"]), "relabelings"),
        Kind::PodMonitor => takes_everything(spec, "spec", "pod", items(&spec["podMetricsEndpoints"]), "relabelings"),
        Kind::Probe => {
            let ingress = spec["targets"].get("ingress").filter(|_| spec["targets"]["staticConfig"].is_null())?;
            let endpoints = std::slice::from_ref(ingress);
            takes_everything(ingress, "spec.targets.ingress", "Ingress", endpoints, "relabelingConfigs")
        }
        Kind::Alertmanager if spec["replicas"] == 2 => {
            let message = "with two replicas, every rollout or node drain leaves one, and nothing to fall back on";
            Some(Diagnostic::warning(Code::TwoReplicas, "spec.replicas", message).hint("run three"))
        }
        Kind::Alertmanager
        | Kind::Prometheus
        | Kind::PrometheusAgent
        | Kind::ThanosRuler
        | Kind::ScrapeConfig
        | Kind::PrometheusRule
        | Kind::AlertmanagerConfig
        | Kind::AlertOverride
        | Kind::Silence => None,
    }
}

/// An empty selector is fine where each of the `endpoints` narrows the targets down in its list of `rules`.
fn takes_everything(parent: &Value, path: &str, noun: &str, endpoints: &[Value], rules: &str) -> Option<Diagnostic> {
    let selector = &parent["selector"];
    let has_labels = selector["matchLabels"].as_object().is_some_and(|labels| !labels.is_empty());
    let keeps = |rule: &Value| text(&rule["action"]).to_lowercase().starts_with("keep");
    let is_narrowed = endpoints.iter().all(|endpoint| items(&endpoint[rules]).iter().any(keeps));
    if has_labels || !items(&selector["matchExpressions"]).is_empty() || is_narrowed {
        return None;
    }
    let reach = match &parent["namespaceSelector"] {
        namespaces if namespaces["any"] == true => "the cluster",
        namespaces if items(&namespaces["matchNames"]).is_empty() => "its namespace",
        _ => "the namespaces that it names",
    };
    let message = format!("is empty, so it takes every {noun} in {reach}");
    Some(Diagnostic::warning(Code::SelectsEverything, format!("{path}.selector"), message).hint("add matchLabels"))
}

/// One of our kinds, under an `apiVersion` that is more likely a slip than another operator's.
pub fn wrong_group(object: &Value) -> Option<Diagnostic> {
    let kind = Kind::ALL.into_iter().find(|kind| object["kind"] == kind.name() && object["spec"].is_object())?;
    let group = text(&object["apiVersion"]).split('/').next()?;
    let is_slip = !group.contains('.')
        || (strsim::damerau_levenshtein(group, kind.group()) <= 3 && !group.ends_with(kind.group()));
    let error = Diagnostic::error(Code::UnknownKind, "apiVersion", format!("is not that of {kind}"));
    is_slip.then(|| error.hint(format!("use {}", kind.api_version())))
}

/// Admits a manifest, and returns why applying it would fail.
pub fn refusals(object: &mut Value, default_namespace: &str) -> Vec<Diagnostic> {
    let mut found = crate::index::admit(object, default_namespace);
    found.extend(wrong_group(object).filter(|_| Kind::of(object).is_none() && found.is_empty()));
    found.retain(Diagnostic::is_error);
    found
}

pub fn replaces_earlier() -> Diagnostic {
    let message = "an earlier object in this file has the same name, and this one replaces it";
    Diagnostic::warning(Code::DuplicateName, "metadata.name", message).hint("rename one of them")
}

pub fn repeated_key(path: String) -> Diagnostic {
    Diagnostic::warning(Code::DuplicateName, path, "is written twice, and only this one counts").hint("join the two")
}

/// Silent where the input has no workload for this kind, or lacks the Namespace whose labels would decide.
pub fn not_selected(resource: &Resource, index: &Index, known_namespaces: &HashSet<String>) -> Option<Diagnostic> {
    if resource.id.kind.is_workload() || index.selecting(resource).next().is_some() {
        return None;
    }
    if !known_namespaces.contains(&*resource.id.namespace) && namespace_labels::may_decide(index, resource) {
        return None;
    }
    let nearest = index.misses(resource).into_iter().next()?;
    let warning = Diagnostic::warning(Code::NotSelected, "metadata.labels", "no workload in the input selects it");
    Some(warning.hint(nearest.to_string()))
}

pub fn not_utf8() -> Diagnostic {
    let message = "the file has bytes that are not UTF-8, first here, which kubectl would garble or refuse";
    Diagnostic::error(Code::InvalidYaml, "", message).hint("save it as UTF-8")
}
