//! The CustomResourceDefinitions, made from the types beside this module.

mod structural;
mod unknown;

use std::sync::OnceLock;

use narthex_schema::Schema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
pub use structural::{EXPLICIT_DEFAULT, subschemas};
pub use unknown::unknown_fields;

use super::alert_override::AlertOverrideSpec;
use super::alertmanager::AlertmanagerSpec;
use super::alertmanager_config::{AlertmanagerConfigSpec, v1beta1_schema};
use super::monitor::{PodMonitorSpec, ProbeSpec, ServiceMonitorSpec};
use super::prometheus::{PrometheusAgentSpec, PrometheusSpec};
use super::rule::PrometheusRuleSpec;
use super::scrape_config::ScrapeConfigSpec;
use super::silence::SilenceSpec;
use super::status::{ConfigurationStatus, WorkloadStatus};
use super::thanos_ruler::ThanosRulerSpec;
use super::{Kind, WorkloadKind};

const V1BETA1: &str = "v1beta1";
/// Marks the schema of a Kubernetes type that is carried as JSON. No CRD has it.
pub const PASSED_THROUGH: &str = "x-passed-through";

/// The CRD with the stored version alone, which needs no webhook.
pub fn definition(kind: Kind) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{}.{}", kind.plural(), kind.group()) },
        "spec": {
            "group": kind.group(),
            "names": {
                "kind": kind.name(),
                "listKind": format!("{kind}List"),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "shortNames": [kind.short_name()],
                // `kubectl get` of a category fails for whoever may not list one of its kinds.
                "categories": [if kind.is_own() { "narthex" } else { "prometheus-operator" }],
            },
            "scope": "Namespaced",
            "versions": [version(kind, kind.version())],
        },
    })
}

/// The CRD of AlertmanagerConfig with v1beta1 as well, converted by the operator behind this Service.
pub fn definition_with_conversion(namespace: &str, service: &str) -> Value {
    let kind = Kind::AlertmanagerConfig;
    let mut crd = definition(kind);
    crd["spec"]["versions"] = json!([version(kind, kind.version()), version(kind, V1BETA1)]);
    crd["spec"]["conversion"] = json!({
        "strategy": "Webhook",
        "webhook": {
            "conversionReviewVersions": ["v1"],
            "clientConfig": { "service": { "namespace": namespace, "name": service, "path": "/convert" } },
        },
    });
    crd
}

/// The openAPIV3Schema of a version, made on first use. `None` where the kind has no such version.
pub fn schema(kind: Kind, version: &str) -> Option<&'static Value> {
    static STORED: [OnceLock<Value>; Kind::ALL.len()] = [const { OnceLock::new() }; Kind::ALL.len()];
    static CONVERTED: OnceLock<Value> = OnceLock::new();
    let stored = || STORED[kind.position()].get_or_init(|| generate(kind));
    if version == kind.version() {
        return Some(stored());
    }
    (kind == Kind::AlertmanagerConfig && version == V1BETA1).then(|| CONVERTED.get_or_init(|| v1beta1_schema(stored())))
}

/// [`schema`], made ready for checking objects.
pub fn compiled(kind: Kind, version: &str) -> Option<&'static Schema> {
    static STORED: [OnceLock<Schema>; Kind::ALL.len()] = [const { OnceLock::new() }; Kind::ALL.len()];
    static CONVERTED: OnceLock<Schema> = OnceLock::new();
    let schema = schema(kind, version)?;
    let cell = if version == kind.version() { &STORED[kind.position()] } else { &CONVERTED };
    Some(cell.get_or_init(|| Schema::new(schema)))
}

fn generate(kind: Kind) -> Value {
    fn unmark(schema: &mut Value) {
        if let Value::Object(keywords) = schema {
            keywords.shift_remove(PASSED_THROUGH);
            subschemas(keywords).for_each(unmark);
        }
    }
    let mut schema = marked_schema(kind);
    unmark(&mut schema);
    schema
}

/// The stored version's schema, still with its [`PASSED_THROUGH`] marks.
fn marked_schema(kind: Kind) -> Value {
    let generator = &mut SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let (spec, purpose) = match kind {
        Kind::Prometheus => (
            generator.subschema_for::<PrometheusSpec>(),
            "Prometheus servers, configured from the monitors and rules that they select.",
        ),
        Kind::PrometheusAgent => (
            generator.subschema_for::<PrometheusAgentSpec>(),
            "Prometheus in agent mode: it scrapes and writes to remote stores, with no queries or rules.",
        ),
        Kind::Alertmanager => (
            generator.subschema_for::<AlertmanagerSpec>(),
            "A cluster of Alertmanagers, configured from a Secret and the AlertmanagerConfigs that it selects.",
        ),
        Kind::ThanosRuler => (
            generator.subschema_for::<ThanosRulerSpec>(),
            "Thanos Rulers, which evaluate the PrometheusRules that they select against a query API.",
        ),
        Kind::ServiceMonitor => {
            (generator.subschema_for::<ServiceMonitorSpec>(), "How to scrape the endpoints of a set of Services.")
        }
        Kind::PodMonitor => (generator.subschema_for::<PodMonitorSpec>(), "How to scrape a set of pods."),
        Kind::Probe => (
            generator.subschema_for::<ProbeSpec>(),
            "Addresses or Ingresses to check through a prober such as the blackbox exporter.",
        ),
        Kind::ScrapeConfig => (
            generator.subschema_for::<ScrapeConfigSpec>(),
            "One scrape job, with static targets or any of Prometheus's service discoveries.",
        ),
        Kind::PrometheusRule => {
            (generator.subschema_for::<PrometheusRuleSpec>(), "Groups of recording and alerting rules.")
        }
        Kind::AlertmanagerConfig => (
            generator.subschema_for::<AlertmanagerConfigSpec>(),
            "A team's routes, receivers and inhibitions, merged into the Alertmanagers that select it.",
        ),
        Kind::AlertOverride => (
            generator.subschema_for::<AlertOverrideSpec>(),
            "Changes to alerting rules that somebody else ships, made as the rules are rendered.",
        ),
        Kind::Silence => (
            generator.subschema_for::<SilenceSpec>(),
            "A silence that the Alertmanagers which select it keep for as long as it exists.",
        ),
    };
    let status = match kind.is_workload() {
        true => generator.subschema_for::<WorkloadStatus>(),
        false => generator.subschema_for::<ConfigurationStatus>(),
    };
    let mut root = json!({
        "description": purpose,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": { "description": "The API group and version.", "type": "string" },
            "kind": { "description": "The kind of object.", "type": "string" },
            "metadata": { "type": "object" },
            "spec": spec,
            "status": status,
        },
    });
    root["properties"]["spec"]["description"] = "What is wanted.".into();
    root["properties"]["status"]["description"] = "What the operator last saw. Read-only.".into();
    structural::convert(&mut root);
    root
}

fn version(kind: Kind, name: &str) -> Value {
    let mut subresources = json!({ "status": {} });
    if let Some(field) = scaled_field(kind) {
        subresources["scale"] = json!({
            "specReplicasPath": format!(".spec.{field}"),
            "statusReplicasPath": format!(".status.{field}"),
            "labelSelectorPath": ".status.selector",
        });
    }
    json!({
        "name": name,
        "served": true,
        "storage": name == kind.version(),
        "subresources": subresources,
        "additionalPrinterColumns": columns(kind),
        "schema": { "openAPIV3Schema": schema(kind, name) },
    })
}

/// The field that `kubectl scale` and autoscalers set.
fn scaled_field(kind: Kind) -> Option<&'static str> {
    match kind.workload()? {
        WorkloadKind::Prometheus | WorkloadKind::PrometheusAgent => Some("shards"),
        WorkloadKind::Alertmanager => Some("replicas"),
        WorkloadKind::ThanosRuler => None,
    }
}

/// What `kubectl get` shows.
fn columns(kind: Kind) -> Vec<Value> {
    let column = |name: &str, format: &str, path: &str| json!({ "name": name, "type": format, "jsonPath": path });
    let condition =
        |name: &str, of: &str| column(name, "string", &format!(".status.conditions[?(@.type == '{of}')].status"));
    let wide = |mut column: Value| {
        column["priority"] = 1.into();
        column
    };
    let age = column("Age", "date", ".metadata.creationTimestamp");
    if !kind.is_workload() {
        let verdict = [("Accepted", ".status.accepted"), ("By", ".status.acceptedBy"), ("Reason", ".status.reason")];
        let targets = kind.is_scrape().then_some(("Targets", ".status.targets.summary"));
        let rules =
            [column("Healthy", "string", ".status.rules.summary"), column("Firing", "integer", ".status.rules.firing")];
        let own = match kind {
            Kind::AlertOverride => vec![
                column("Rules", "integer", ".status.overrides.total"),
                column("Disabled", "integer", ".status.overrides.disabled"),
            ],
            Kind::Silence => vec![
                column("State", "string", ".status.silence.state"),
                column("Ends", "string", ".spec.endsAt"),
                column("Alerts", "integer", ".status.silence.alerts"),
            ],
            _ => Vec::new(),
        };
        let cost = [("Series", ".status.targets.series"), ("Churn", ".status.targets.churn")];
        return verdict
            .into_iter()
            .chain(targets)
            .map(|(name, path)| column(name, "string", path))
            .chain(rules.into_iter().filter(|_| kind == Kind::PrometheusRule))
            .chain(own)
            .chain([age])
            .chain(
                cost.map(|(name, path)| wide(column(name, "integer", path))).into_iter().filter(|_| kind.is_scrape()),
            )
            .collect();
    }
    let replicas = if scaled_field(kind) == Some("shards") { "Desired" } else { "Replicas" };
    vec![
        column("Version", "string", ".spec.version"),
        column(replicas, "integer", ".spec.replicas"),
        column("Ready", "integer", ".status.availableReplicas"),
        condition("Reconciled", "Reconciled"),
        condition("Available", "Available"),
        age,
        wide(column("Paused", "boolean", ".status.paused")),
        wide(condition("Loaded", "ConfigLoaded")),
        wide(column("Rejected", "integer", ".status.objects.rejected")),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `kubectl apply` keeps a copy of the object in an annotation, and annotations may hold 256 KiB.
    #[test]
    fn each_fits_a_client_side_apply() {
        for kind in Kind::ALL {
            let size = definition(kind).to_string().len();
            assert!(size < 250_000, "{kind} has {size} bytes");
        }
    }

    #[test]
    fn only_alertmanager_config_has_a_second_version() {
        let with_v1beta1: Vec<_> = Kind::ALL.into_iter().filter(|kind| schema(*kind, V1BETA1).is_some()).collect();
        assert_eq!(with_v1beta1, [Kind::AlertmanagerConfig]);
        let crd = definition_with_conversion("monitoring", "narthex");
        let versions = crd["spec"]["versions"].as_array().unwrap();
        assert_eq!(versions.iter().map(|version| &version["storage"]).collect::<Vec<_>>(), [true, false]);
    }

    #[test]
    fn embedded_types_keep_their_markers() {
        let spec = &schema(Kind::Prometheus, "v1").unwrap()["properties"]["spec"]["properties"];
        let container = &spec["containers"]["items"]["properties"];
        assert_eq!(container["ports"]["x-kubernetes-list-map-keys"], json!(["containerPort", "protocol"]));
        assert_eq!(container["ports"]["items"]["properties"]["protocol"], json!({"type": "string", "default": "TCP"}));
        let reference = &container["env"]["items"]["properties"]["valueFrom"]["properties"]["secretKeyRef"];
        assert_eq!(reference["required"], json!(["key"]));
        assert_eq!(reference["properties"]["name"]["default"], "");
        assert_eq!(spec["hostNetwork"].get("default"), None);
    }
}
