//! A team's folder has monitors, rules and routes, and no workload, and a tenant may not list those of the cluster. The
//! objects are then judged under one that selects all.

use std::collections::BTreeSet;

use narthex_api::{Kind, ObjectId, Resource};
use serde_json::{Value, json};

use crate::config::SourceId;
use crate::index::{Index, admit};

/// Kubernetes reserves the prefix, so no real workload is taken for a stand-in.
const NAMESPACE: &str = "kube-stand-in";

/// Returns the kind of each that was needed.
pub fn add(mut indexes: [&mut Index; 2]) -> Vec<Kind> {
    let resources = || indexes.iter().flat_map(|index| index.resources());
    let has = |is_wanted: fn(Kind) -> bool| resources().any(|resource| is_wanted(resource.id.kind));
    let mut prefixes = Vec::new();
    if has(Kind::is_scrape) && !has(|kind| matches!(kind, Kind::Prometheus | Kind::PrometheusAgent)) {
        prefixes.extend(["serviceMonitor", "podMonitor", "probe", "scrapeConfig"]);
    }
    let has_rules = has(|kind| matches!(kind, Kind::PrometheusRule | Kind::AlertOverride));
    if has_rules && !has(|kind| matches!(kind, Kind::Prometheus | Kind::ThanosRuler)) {
        prefixes.extend(["rule", "alertOverride"]);
    }
    let mut workloads = Vec::new();
    if !prefixes.is_empty() {
        let classes = resources().filter_map(|it| Some(it.decode::<Value>().ok()?["scrapeClass"].as_str()?.to_owned()));
        let classes: Vec<_> = BTreeSet::from_iter(classes).into_iter().map(|name| json!({"name": name})).collect();
        workloads.push(selecting(Kind::Prometheus, &prefixes, json!({"scrapeClasses": classes})));
    }
    if has(|kind| matches!(kind, Kind::AlertmanagerConfig | Kind::Silence)) && !has(|kind| kind == Kind::Alertmanager) {
        workloads.push(selecting(Kind::Alertmanager, &["alertmanagerConfig", "silence"], json!({})));
    }
    for index in &mut indexes {
        workloads.iter().for_each(|workload| drop(index.insert(workload.clone())));
    }
    workloads.iter().map(|workload| workload.id.kind).collect()
}

fn selecting(kind: Kind, prefixes: &[&str], mut spec: Value) -> Resource {
    for prefix in prefixes {
        spec[format!("{prefix}Selector")] = json!({});
        spec[format!("{prefix}NamespaceSelector")] = json!({});
    }
    let mut object = json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": {"name": "any"}, "spec": spec});
    admit(&mut object, NAMESPACE);
    Resource::from_object(kind, &object)
}

pub fn is_one(id: &ObjectId) -> bool {
    *id.namespace == *NAMESPACE
}

pub fn uses(source: &SourceId) -> bool {
    *source.namespace == *NAMESPACE
}

pub fn title(id: &ObjectId) -> String {
    if is_one(id) { format!("any {}", id.kind) } else { id.to_string() }
}
