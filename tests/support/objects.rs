//! Objects of our own kinds.

use serde_json::{Value, json};

/// The version in which a kind is stored.
pub fn api_version(kind: &str) -> String {
    if ["AlertOverride", "Silence"].contains(&kind) {
        return "narthex.io/v1alpha1".into();
    }
    let is_alpha = ["PrometheusAgent", "ScrapeConfig", "AlertmanagerConfig"].contains(&kind);
    format!("monitoring.coreos.com/{}", if is_alpha { "v1alpha1" } else { "v1" })
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}, "spec": spec})
}
