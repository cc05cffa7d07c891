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
        use ConditionType::{AlertmanagerLive, ConfigLoaded, PolicyCompliant, Ready, Reconciling, Stalled};
        let ours =
            [ConfigLoaded, PolicyCompliant, AlertmanagerLive, Ready, Reconciling, Stalled].map(ConditionType::text);
        conditions.retain(|condition| !ours.iter().any(|kind| kind == text(&condition["type"])));
    }
    (remaining != *status).then_some(remaining)
}

/// A field that only narthex's CRDs have, where it has an effect.
pub fn extension_in_use(kind: Kind, spec: &Value) -> Option<&'static str> {
    let is_shared = |receiver: &Value| receiver["shared"].is_string();
    match kind {
        Kind::Alertmanager if spec["silenceSelector"].is_object() => Some("spec.silenceSelector"),
        Kind::Prometheus | Kind::ThanosRuler if spec["alertOverrideSelector"].is_object() => {
            Some("spec.alertOverrideSelector")
        }
        _ if spec["web"]["basicAuthSecret"].is_string() => Some("spec.web.basicAuthSecret"),
        _ if spec["podDisruptionBudget"].is_object() => Some("spec.podDisruptionBudget"),
        Kind::Alertmanager if spec["tenantRouting"].is_object() => Some("spec.tenantRouting"),
        Kind::AlertmanagerConfig if items(&spec["receivers"]).iter().any(is_shared) => Some("spec.receivers[].shared"),
        Kind::ServiceMonitor if !items(&spec["metricRelabelings"]).is_empty() => Some("spec.metricRelabelings"),
        Kind::Alertmanager if spec["cluster"]["peerTimeout"].is_string() && spec["clusterPeerTimeout"].is_null() => {
            Some("spec.cluster.peerTimeout")
        }
        Kind::Prometheus | Kind::PrometheusAgent if spec["narrowDiscovery"] == true => Some("spec.narrowDiscovery"),
        Kind::Prometheus | Kind::PrometheusAgent if spec["shardingStrategy"]["mode"] == "Namespace" => {
            Some("spec.shardingStrategy.mode")
        }
        // At that number of shards, upstream puts each target where it is.
        Kind::Prometheus | Kind::PrometheusAgent
            if spec["shardingStrategy"]["stableFrom"]
                .as_i64()
                .is_some_and(|base| base != spec["shards"].as_i64().unwrap_or(1)) =>
        {
            Some("spec.shardingStrategy.stableFrom")
        }
        Kind::Prometheus | Kind::PrometheusAgent => {
            let is_limited = |class: &Value| class["credentialNamespaces"].is_array();
            items(&spec["scrapeClasses"]).iter().any(is_limited).then_some("spec.scrapeClasses[].credentialNamespaces")
        }
        _ => None,
    }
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
        for (class, is_in_the_way) in [(json!({"credentialNamespaces": []}), true), (json!({"name": "a"}), false)] {
            assert_eq!(extension_in_use(Kind::Prometheus, &json!({"scrapeClasses": [class]})).is_some(), is_in_the_way);
        }
    }

    #[test]
    fn a_prometheus_that_is_sized_for_narrow_discovery_is_in_the_way() {
        let field = |is_on: bool| extension_in_use(Kind::Prometheus, &json!({"narrowDiscovery": is_on}));
        assert_eq!([field(true), field(false)], [Some("spec.narrowDiscovery"), None]);
    }

    #[test]
    fn what_upstream_would_open_or_drop_is_in_the_way() {
        for (kind, spec) in [
            (Kind::ThanosRuler, json!({"web": {"basicAuthSecret": "users"}})),
            (Kind::Prometheus, json!({"podDisruptionBudget": {}})),
            (Kind::Alertmanager, json!({"tenantRouting": {"routesMayEnd": true}})),
            (Kind::AlertmanagerConfig, json!({"receivers": [{"name": "a", "shared": "b"}]})),
        ] {
            assert!(extension_in_use(kind, &spec).is_some(), "{spec}");
        }
    }

    #[test]
    fn targets_that_upstream_would_move_are_in_the_way() {
        for (strategy, field) in [
            (json!({"stableFrom": 3}), None),
            (json!({"stableFrom": 2}), Some("spec.shardingStrategy.stableFrom")),
            (json!({"mode": "Namespace"}), Some("spec.shardingStrategy.mode")),
        ] {
            assert_eq!(extension_in_use(Kind::Prometheus, &json!({"shards": 3, "shardingStrategy": strategy})), field);
        }
    }

    #[test]
    fn what_upstream_or_others_keep_up_to_date_stays() {
        let conditions = |kinds: &[&str]| Value::from_iter(kinds.iter().map(|kind| json!({"type": kind})));
        let all = conditions(&["Available", "ConfigLoaded", "Reconciled", "PolicyCompliant", "Stalled", "Theirs"]);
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
