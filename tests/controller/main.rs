//! The operator against a real API server, under its own RBAC. Each test runs one for its own namespaces.

mod comparison;
mod explain;
mod gitops;
mod last_good;
mod lifecycle;
mod own_kinds;
mod ownership;
mod passwords;
mod permissions;
mod plan_files;
mod pod_problems;
mod publishing;
mod run_time;
mod selection;
mod server_flags;
mod status;
#[path = "../support/mod.rs"]
pub mod support;
mod takeover;
mod test_alert;

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use support::{Namespace, Operator, condition, equal, eventually, object};

fn prometheus(name: &str) -> Value {
    object("Prometheus", name, json!({"serviceMonitorSelector": {}, "ruleSelector": {}}))
}

fn monitor(name: &str, endpoint: Value) -> Value {
    object("ServiceMonitor", name, json!({"selector": {}, "endpoints": [endpoint]}))
}

fn rules(name: &str, expressions: &[&str]) -> Value {
    let rules: Vec<_> = expressions.iter().map(|expression| json!({"alert": "Down", "expr": expression})).collect();
    object("PrometheusRule", name, json!({"groups": [{"name": name, "rules": rules}]}))
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn admission_object(kind: &str, name: &str, fields: Value) -> Value {
    let version = if kind.starts_with("MutatingAdmissionPolicy") { "v1beta1" } else { "v1" };
    let version = format!("admissionregistration.k8s.io/{version}");
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &fields);
    object
}

/// An operator for this namespace alone.
fn operator_for<'a>(namespace: &Namespace<'a>, flags: &[&str]) -> Operator<'a> {
    namespace.cluster.operator(&[&[format!("--namespaces={}", namespace.name).as_str()], flags].concat())
}

/// Does the kubelet's part, once the pod exists.
fn make_ready(namespace: &Namespace, pod: &str, ip: &str) {
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    let patch = json!({"status": {"phase": "Running", "podIP": ip, "conditions": conditions}}).to_string();
    let command = ["patch", pod, "--subresource=status", "--type=merge", "-p", &patch];
    eventually("the pod exists", || namespace.try_kubectl(&command, "").code == Some(0));
}

/// The text of all rule files of the Prometheus `main`.
fn rule_files(namespace: &Namespace) -> String {
    let config_maps = namespace.list("configmaps", "prometheus-name=main");
    let files = config_maps.iter().filter_map(|config_map| config_map["data"].as_object()).flatten();
    files.filter_map(|(_, text)| text.as_str()).collect()
}

/// The `prometheus.yaml` of the Prometheus `main`, or nothing.
fn config(namespace: &Namespace) -> String {
    gunzipped(namespace, "secret/prometheus-main", "prometheus.yaml.gz")
}

/// The `alertmanager.yaml` of the Alertmanager `main`, or nothing.
fn alertmanager_config(namespace: &Namespace) -> String {
    gunzipped(namespace, "secret/alertmanager-main-generated", "alertmanager.yaml.gz")
}

fn gunzipped(namespace: &Namespace, secret: &str, key: &str) -> String {
    let compressed = BASE64_STANDARD.decode(namespace.get(secret)["data"][key].as_str().unwrap_or_default()).unwrap();
    let mut text = String::new();
    if !compressed.is_empty() {
        flate2::read::MultiGzDecoder::new(&compressed[..]).read_to_string(&mut text).unwrap();
    }
    text
}

#[track_caller]
fn wait_for_jobs(namespace: &Namespace, expected: &[&str]) {
    eventually("the configuration has these jobs", || {
        let config = config(namespace);
        let jobs =
            config.lines().filter_map(|line| line.strip_prefix("- job_name: serviceMonitor/")?.strip_suffix("/0"));
        equal((config.is_empty(), Vec::from_iter(jobs)), (false, expected.to_vec()))
    });
}

/// Waits until a field of an object's status contains some text, and returns the status.
#[track_caller]
fn wait_for_status(namespace: &Namespace, object: &str, field: &str, text: &str) -> Value {
    eventually(&format!("{field} of {object} has {text:?}"), || {
        let status = namespace.get(object)["status"].take();
        if status[field].as_str().unwrap_or_default().contains(text) { Ok(status) } else { Err(status.to_string()) }
    })
}

/// Waits until a workload's `Reconciled` condition contains some text.
#[track_caller]
fn wait_for_message(namespace: &Namespace, workload: &str, text: &str) {
    eventually(&format!("{workload} says {text:?}"), || {
        let message = condition(&namespace.get(workload), "Reconciled")["message"].to_string();
        if message.contains(text) { Ok(()) } else { Err(message) }
    });
}
