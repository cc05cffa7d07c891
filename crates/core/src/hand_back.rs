//! The way back to upstream: what it would leave standing in a status, and what it cannot run.

use narthex_api::Kind;
use narthex_syntax::json::{entries, items, text, without};
use serde_json::{Value, json};

use crate::protocol::MANIFEST_SUFFIX;
use crate::status::ConditionType;

/// A status without the parts that upstream never updates. `None` where it has none of those.
///
/// Upstream writes only the `Available` and `Reconciled` conditions of a workload. It writes bindings only behind a
/// feature gate, and then makes them anew when it starts.
pub fn remaining_status(kind: Kind, status: &Value) -> Option<Value> {
    status.as_object()?;
    let mut remaining =
        if kind.is_workload() { without(status, &["objects", "observedGeneration"]) } else { json!({}) };
    if let Some(Value::Array(conditions)) = remaining.get_mut("conditions") {
        use ConditionType::*;
        let ours = [ConfigLoaded, PolicyCompliant, AlertmanagerLive, RemoteWriteKeepingUp, Ready, Reconciling, Stalled];
        conditions.retain(|condition| !ours.iter().any(|kind| kind.text() == text(&condition["type"])));
    }
    (remaining != *status).then_some(remaining)
}

/// The fields that only narthex's CRDs have, where they have an effect.
pub fn extensions_in_use(kind: Kind, spec: &Value) -> Vec<&'static str> {
    let has = |list: &str, holds: fn(&Value) -> bool| items(&spec[list]).iter().any(holds);
    let strategy = &spec["shardingStrategy"];
    // At that number of shards, upstream puts each target where it is.
    let moves_targets = strategy["stableFrom"].as_i64().is_some_and(|it| it != spec["shards"].as_i64().unwrap_or(1));
    let fields = [
        ("spec.web.basicAuthSecret", spec["web"]["basicAuthSecret"].is_string()),
        ("spec.silenceSelector", spec["silenceSelector"].is_object()),
        ("spec.alertOverrideSelector", spec["alertOverrideSelector"].is_object()),
        ("spec.podDisruptionBudget", spec["podDisruptionBudget"].is_object()),
        ("spec.tenantRouting", spec["tenantRouting"].is_object()),
        ("spec.receivers[].shared", has("receivers", |receiver| receiver["shared"].is_string())),
        ("spec.metricRelabelings", kind == Kind::ServiceMonitor && has("metricRelabelings", |_| true)),
        (
            "spec.cluster.peerTimeout",
            spec["cluster"]["peerTimeout"].is_string() && spec["clusterPeerTimeout"].is_null(),
        ),
        ("spec.narrowDiscovery", spec["narrowDiscovery"] == true),
        ("spec.shardingStrategy.mode", strategy["mode"] == "Namespace"),
        ("spec.shardingStrategy.stableFrom", moves_targets),
        ("spec.scrapeClasses[].credentialNamespaces", has("scrapeClasses", |it| it["credentialNamespaces"].is_array())),
    ];
    fields.into_iter().filter_map(|(field, is_in_use)| is_in_use.then_some(field)).collect()
}

/// Whether a configuration Secret only lists its parts.
pub fn is_split(secret: &Value) -> bool {
    entries(&secret["data"]).any(|(key, _)| key.ends_with(MANIFEST_SUFFIX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_that_upstream_would_give_to_everyone_are_in_the_way() {
        for (class, count) in [(json!({"credentialNamespaces": []}), 1), (json!({"name": "a"}), 0)] {
            assert_eq!(extensions_in_use(Kind::Prometheus, &json!({"scrapeClasses": [class]})).len(), count);
        }
    }

    #[test]
    fn a_prometheus_that_is_sized_for_narrow_discovery_is_in_the_way() {
        let field = |is_on: bool| extensions_in_use(Kind::Prometheus, &json!({"narrowDiscovery": is_on}));
        assert_eq!([field(true), field(false)], [vec!["spec.narrowDiscovery"], vec![]]);
    }

    #[test]
    fn what_upstream_would_open_or_drop_is_in_the_way() {
        for (kind, spec) in [
            (Kind::ThanosRuler, json!({"web": {"basicAuthSecret": "users"}})),
            (Kind::Prometheus, json!({"podDisruptionBudget": {}})),
            (Kind::Alertmanager, json!({"tenantRouting": {"routesMayEnd": true}})),
            (Kind::AlertmanagerConfig, json!({"receivers": [{"name": "a", "shared": "b"}]})),
        ] {
            assert_eq!(extensions_in_use(kind, &spec).len(), 1, "{spec}");
        }
    }

    #[test]
    fn targets_that_upstream_would_move_are_in_the_way() {
        for (strategy, field) in [
            (json!({"stableFrom": 3}), None),
            (json!({"stableFrom": 2}), Some("spec.shardingStrategy.stableFrom")),
            (json!({"mode": "Namespace"}), Some("spec.shardingStrategy.mode")),
        ] {
            let spec = json!({"shards": 3, "shardingStrategy": strategy});
            assert_eq!(extensions_in_use(Kind::Prometheus, &spec), Vec::from_iter(field));
        }
    }

    #[test]
    fn one_extension_hides_no_other() {
        let spec = json!({"silenceSelector": {}, "web": {"basicAuthSecret": "users"}});
        assert_eq!(extensions_in_use(Kind::Alertmanager, &spec), ["spec.web.basicAuthSecret", "spec.silenceSelector"]);
    }

    #[test]
    fn what_upstream_or_others_keep_up_to_date_stays() {
        let conditions = |kinds: &[&str]| Value::from_iter(kinds.iter().map(|kind| json!({"type": kind})));
        let all = conditions(&[
            "Available",
            "ConfigLoaded",
            "Reconciled",
            "PolicyCompliant",
            "RemoteWriteKeepingUp",
            "Stalled",
            "Theirs",
        ]);
        let status = json!({"replicas": 1, "observedGeneration": 1, "objects": {"accepted": 1}, "conditions": all});
        let remaining = remaining_status(Kind::Alertmanager, &status).unwrap();
        assert_eq!(remaining, json!({"replicas": 1, "conditions": conditions(&["Available", "Reconciled", "Theirs"])}));
        assert_eq!(remaining_status(Kind::Alertmanager, &remaining), None);
        for (status, remaining) in
            [(json!({"bindings": [{}]}), Some(json!({}))), (json!({}), None), (Value::Null, None)]
        {
            assert_eq!(remaining_status(Kind::Probe, &status), remaining);
        }
    }

    #[test]
    fn only_a_configuration_in_parts_is_split() {
        assert!(is_split(&json!({"data": {"prometheus.yaml.gz.parts": ""}})));
        assert!(!is_split(&json!({"data": {"prometheus.yaml.gz": ""}})));
    }
}
