//! What a Prometheus and an agent share.

use std::borrow::Cow;

use k8s_openapi::api::core::v1 as core;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::json;

use super::{ApiServerConfig, MessageVersion, RemoteWrite};
use crate::http::TlsConfig;
use crate::kubernetes::{Passthrough, Quantity};
use crate::monitor::{NameEscapingScheme, NameValidationScheme, ScrapeClass, ScrapeProtocol, ServiceDiscoveryRole};
use crate::pod::{ClaimRetentionPolicy, PodFields};
use crate::reference::SecretKey;
use crate::scalar::{ByteSize, Duration, NonEmpty, string_type};
use crate::selector::ScrapeSelectors;
use crate::web::PrometheusWeb;
use crate::{Labels, ObjectId};

string_type!(ReloadStrategy, { "enum": ["HTTP", "ProcessSignal"] });
string_type!(ShardingMode, { "enum": ["Address", "Topology", "Namespace"] });
string_type!(FloatEncoding, { "enum": ["Xor", "Xor2"] });
string_type!(TracingClient, { "enum": ["http", "grpc", "HTTP", "GRPC"] });
string_type!(TracingCompression, { "enum": ["gzip", "Gzip"] });
string_type!(ExcludedGroup, { "enum": ["monitoring.coreos.com"] });
string_type!(ExcludedResource, {
    "enum": ["prometheusrules", "servicemonitors", "podmonitors", "probes", "scrapeconfigs"]
});
string_type!(TranslationStrategy, {
    "enum": [
        "NoUTF8EscapingWithSuffixes",
        "UnderscoreEscapingWithSuffixes",
        "NoTranslation",
        "UnderscoreEscapingWithoutSuffixes"
    ]
});

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonSpec {
    #[serde(flatten)]
    pub selectors: ScrapeSelectors,
    #[serde(flatten)]
    pub pod: PodFields,

    /// The number of StatefulSets that share the targets between them, each with `replicas` pods. Changing it moves
    /// targets, and no data. A target with the label __tmp_disable_sharding is scraped by all.
    #[schemars(extend("default" = 1))]
    pub shards: Option<i32>,
    /// How targets are assigned to shards.
    pub sharding_strategy: Option<ShardingStrategy>,
    /// How the pods are spread over zones, nodes and the like.
    #[serde(default)]
    pub topology_spread_constraints: Vec<Passthrough<SpreadConstraint>>,
    /// Whether volume claims outlive their pods.
    pub persistent_volume_claim_retention_policy: Option<ClaimRetentionPolicy>,
    /// Secrets to mount, each at /etc/prometheus/secrets/NAME.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub secrets: Vec<String>,
    /// ConfigMaps to mount, each at /etc/prometheus/configmaps/NAME.
    #[serde(default)]
    pub config_maps: Vec<String>,
    /// Whether the ServiceAccount's token is mounted, as it is by default. Discovery in the cluster needs it.
    pub automount_service_account_token: Option<bool>,
    /// Run in the node's network. The DNS policy then defaults to ClusterFirstWithHostNet.
    #[serde(default)]
    pub host_network: bool,
    /// How long a pod may take to replay its write-ahead log before it is restarted. The default is 900.
    #[schemars(range(min = 60))]
    pub maximum_startup_duration_seconds: Option<i32>,
    /// How the sidecar asks for a reload: over HTTP (the default) or with SIGHUP.
    pub reload_strategy: Option<ReloadStrategy>,
    /// The web server's TLS, headers and limits.
    pub web: Option<PrometheusWeb>,
    /// The URL under which users reach this server, for the links that it generates.
    #[serde(default)]
    pub external_url: String,
    /// Names for Prometheus's --enable-feature.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub enable_features: Vec<NonEmpty>,
    /// Whether the write-ahead log is compressed, as it is by default since 2.20.
    pub wal_compression: Option<bool>,
    /// Settings of the time series database.
    pub tsdb: Option<Tsdb>,
    /// Settings of the Go runtime. Since 2.53.
    pub runtime: Option<Runtime>,
    /// Export traces of Prometheus's own work. Since 2.34.
    pub tracing_config: Option<Tracing>,

    /// Labels for all that leaves this server: alerts, remote write and federation.
    #[serde(default)]
    pub external_labels: Labels,
    /// The external label that holds NAMESPACE/NAME of this object. The default is prometheus; "" sets none.
    pub prometheus_external_label_name: Option<String>,
    /// The external label that holds the pod's name. The default is prometheus_replica; "" sets none.
    pub replica_external_label_name: Option<String>,
    /// Remote stores that samples are sent to.
    #[serde(default)]
    pub remote_write: Vec<RemoteWrite>,
    /// Accept samples by remote write, at /api/v1/write. Since 2.33.
    #[serde(default)]
    pub enable_remote_write_receiver: bool,
    /// The versions of the remote write protocol to accept. Since 2.54.
    #[serde(default)]
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "set"))]
    pub remote_write_receiver_message_versions: Vec<MessageVersion>,
    /// Accept OpenTelemetry metrics. Setting `otlp` implies it. Since 2.47.
    #[serde(rename = "enableOTLPReceiver")]
    pub enable_otlp_receiver: Option<bool>,
    /// How OpenTelemetry metrics become series. Since 2.55.
    pub otlp: Option<Otlp>,

    /// How often targets are scraped, unless their monitor says otherwise.
    #[serde(default)]
    #[schemars(extend("default" = "30s"))]
    pub scrape_interval: Duration,
    /// How long a scrape may take, unless its monitor says otherwise. At most `scrapeInterval`.
    #[serde(default)]
    pub scrape_timeout: Duration,
    /// The formats to ask targets for, best first. Since 2.49; PrometheusText1.0.0 since 3.0.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub scrape_protocols: Vec<ScrapeProtocol>,
    /// Log failed scrapes to this file. A bare name goes to an emptyDir at /var/log/prometheus. Since 2.55.
    pub scrape_failure_log_file: Option<NonEmpty>,
    /// Record each target's scrape timeout, sample limit and body size as series. Since 2.32.
    pub extra_scrape_metrics: Option<bool>,
    /// Ingest native histograms. Since 3.8.
    pub scrape_native_histograms: Option<bool>,
    /// Also ingest the classic form of a histogram that has a native one. Since 3.5.
    pub scrape_classic_histograms: Option<bool>,
    /// Store classic histograms as native ones with custom buckets. Since 3.4.
    #[serde(rename = "convertClassicHistogramsToNHCB")]
    pub convert_classic_histograms_to_nhcb: Option<bool>,
    /// Whether metric and label names may hold any UTF-8, or letters, digits and underscores only. Since 3.0.
    pub name_validation_scheme: Option<NameValidationScheme>,
    /// How targets are asked to escape other characters in names. Since 3.4.
    pub name_escaping_scheme: Option<NameEscapingScheme>,
    /// Named sets of scrape settings, which monitors choose with `scrapeClass`.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub scrape_classes: Vec<ScrapeClass>,
    /// A YAML list of more scrape jobs, in Prometheus's own format.
    pub additional_scrape_configs: Option<SecretKey>,
    /// Pod labels to copy to the targets of every ServiceMonitor and PodMonitor.
    #[serde(default)]
    pub pod_target_labels: Vec<String>,
    /// Whether Services' targets are found through Endpoints (the default) or EndpointSlices.
    pub service_discovery_role: Option<ServiceDiscoveryRole>,
    /// Have monitors that look in all namespaces discover only in those that hold a Service or Pod that they select.
    /// The targets stay the same, and cost less. A match in a further namespace waits while no operator runs.
    #[serde(default)]
    pub narrow_discovery: bool,
    /// The API server to discover targets from. The default is that of the pod's own cluster.
    pub apiserver_config: Option<ApiServerConfig>,

    /// The default limit on a scrape's uncompressed size. Since 2.45.
    pub body_size_limit: Option<ByteSize>,
    /// The default limit on a scrape's samples. Since 2.45.
    #[schemars(range(min = 0))]
    pub sample_limit: Option<i64>,
    /// The default limit on a job's targets. Since 2.45.
    #[schemars(range(min = 0))]
    pub target_limit: Option<i64>,
    /// The default limit on a sample's labels. Since 2.45.
    #[schemars(range(min = 0))]
    pub label_limit: Option<i64>,
    /// The default limit on the length of a label's name. Since 2.45.
    #[schemars(range(min = 0))]
    pub label_name_length_limit: Option<i64>,
    /// The default limit on the length of a label's value. Since 2.45.
    #[schemars(range(min = 0))]
    pub label_value_length_limit: Option<i64>,
    /// How many of a job's dropped targets are remembered by default. Since 2.47.
    #[schemars(range(min = 0))]
    pub keep_dropped_targets: Option<i64>,
    /// The highest `bodySizeLimit` that a monitor can have. Since 2.28.
    #[serde(default)]
    pub enforced_body_size_limit: ByteSize,
    /// The highest `sampleLimit` that a monitor can have.
    #[schemars(range(min = 0))]
    pub enforced_sample_limit: Option<i64>,
    /// The highest `targetLimit` that a monitor can have. Since 2.21.
    #[schemars(range(min = 0))]
    pub enforced_target_limit: Option<i64>,
    /// The highest `labelLimit` that a monitor can have. Since 2.27.
    #[schemars(range(min = 0))]
    pub enforced_label_limit: Option<i64>,
    /// The highest `labelNameLengthLimit` that a monitor can have. Since 2.27.
    #[schemars(range(min = 0))]
    pub enforced_label_name_length_limit: Option<i64>,
    /// The highest `labelValueLengthLimit` that a monitor can have. Since 2.27.
    #[schemars(range(min = 0))]
    pub enforced_label_value_length_limit: Option<i64>,
    /// The highest `keepDroppedTargets` that a monitor can have. Since 2.47.
    #[schemars(range(min = 0))]
    pub enforced_keep_dropped_targets: Option<i64>,

    /// A label that is set to the namespace of the monitor or rule, on every series and alert that comes of it, and
    /// that is added to every selector in a rule's query.
    #[serde(default)]
    pub enforced_namespace_label: String,
    /// Objects that `enforcedNamespaceLabel` leaves alone.
    #[serde(default)]
    pub excluded_from_enforcement: Vec<ObjectReference>,
    /// Keep every monitor to its own namespace, whatever its `namespaceSelector` says.
    #[serde(default)]
    pub ignore_namespace_selectors: bool,
    /// Treat every monitor's `honorLabels` as false.
    #[serde(default)]
    pub override_honor_labels: bool,
    /// Treat every monitor's `honorTimestamps` as false.
    #[serde(default)]
    pub override_honor_timestamps: bool,
    /// Whether monitors may name files in the Prometheus container, such as its own token.
    #[serde(default, rename = "arbitraryFSAccessThroughSMs")]
    pub arbitrary_fs_access: FileAccess,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct FileAccess {
    /// Reject monitors that name a token, key or certificate file.
    #[serde(default)]
    pub deny: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct ObjectReference {
    /// The API group.
    #[serde(default)]
    #[schemars(extend("default" = "monitoring.coreos.com"))]
    pub group: ExcludedGroup,
    /// The kind, in its plural form.
    pub resource: ExcludedResource,
    /// The namespace.
    pub namespace: NonEmpty,
    /// The object's name. Without it, all of that kind in the namespace.
    #[serde(default)]
    pub name: String,
}

impl ObjectReference {
    pub fn matches(&self, id: &ObjectId) -> bool {
        ["", crate::GROUP].contains(&&*self.group)
            && *self.resource == *id.kind.plural()
            && *self.namespace == *id.namespace
            && (self.name.is_empty() || self.name == *id.name)
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.topology) || (has(self.mode) && self.mode == 'Topology')",
    "message": "topology needs mode Topology"
}]))]
#[serde(rename_all = "camelCase")]
pub struct ShardingStrategy {
    /// Address (the default) hashes each target's address. Topology keeps each shard and its targets in one zone.
    /// Namespace, which only narthex has, gives all of a namespace's scrape objects and rules to one shard.
    pub mode: Option<ShardingMode>,
    /// The zones, for mode Topology.
    pub topology: Option<Topology>,
    /// Set it to the present number of shards, and then leave it. Setting it moves no target. From then on, a change of
    /// `shards` moves only the targets that it must, and each stays on its old shard until the new one scrapes it.
    /// Only narthex has this field.
    #[schemars(extend("minimum" = 1))]
    pub stable_from: Option<i32>,
    /// Required in mode Namespace: the namespaces whose targets are still split by address, and whose rules run on every
    /// shard. List those that watch the whole cluster. Only narthex has this field.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub spread_namespaces: Option<Vec<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Topology {
    /// Values of the node label topology.kubernetes.io/zone, dealt out to the shards in turn.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Vec<String>,
    /// The external label that holds the shard's zone. The default is zone; "" sets none.
    pub external_label_name: Option<String>,
}

/// The schema of Kubernetes' constraint, with one more field.
pub enum SpreadConstraint {}

impl JsonSchema for SpreadConstraint {
    fn schema_name() -> Cow<'static, str> {
        "SpreadConstraint".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Passthrough::<core::TopologySpreadConstraint>::json_schema(generator);
        schema.ensure_object()["properties"]["additionalLabelSelectors"] = json!({
            "description": "Add the labels of all this workload's pods, or of this shard's, to `labelSelector`.",
            "type": "string",
            "enum": ["OnResource", "OnShard"],
        });
        schema
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tsdb {
    /// How much older than the newest sample a sample may be and still be stored. Since 2.39; for agents, 2.54.
    pub out_of_order_time_window: Option<Duration>,
    /// The share of stale series, from 0 to 1, at which they are compacted out of memory early. Since 3.10.
    pub stale_series_compaction_threshold: Option<Quantity>,
    /// How samples are encoded. Since 3.13.
    pub chunk_encoding: Option<ChunkEncoding>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ChunkEncoding {
    /// The encoding of floats. Xor cannot hold start times, so it excludes the feature st-storage.
    pub floats: Option<FloatEncoding>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Runtime {
    /// By how many percent the heap grows before garbage is collected. -1 never collects.
    #[serde(rename = "goGC")]
    #[schemars(range(min = -1))]
    pub go_gc: Option<i32>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tracing {
    /// The collector, as HOST:PORT.
    pub endpoint: NonEmpty,
    /// The transport. The default is GRPC.
    pub client_type: Option<TracingClient>,
    /// The share of traces to keep, from 0 to 1.
    pub sampling_fraction: Option<Quantity>,
    /// Connect without TLS.
    pub insecure: Option<bool>,
    /// Headers for each request.
    #[serde(default)]
    pub headers: Labels,
    /// How requests are compressed.
    pub compression: Option<TracingCompression>,
    /// How long sending a batch may take.
    pub timeout: Option<Duration>,
    /// TLS towards the collector.
    pub tls_config: Option<TlsConfig>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Otlp {
    /// Resource attributes that become labels.
    #[serde(default)]
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "set"))]
    pub promote_resource_attributes: Vec<NonEmpty>,
    /// Make labels of all resource attributes, instead of listing them. Since 3.5.
    pub promote_all_resource_attributes: Option<bool>,
    /// The exceptions to `promoteAllResourceAttributes`. Since 3.5.
    #[serde(default)]
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "set"))]
    pub ignore_resource_attributes: Vec<NonEmpty>,
    /// Make labels of the instrumentation scope's name, version and attributes. Since 3.6.
    pub promote_scope_metadata: Option<bool>,
    /// Whether names are escaped and given unit and type suffixes. Since 3.0; NoTranslation since 3.4, and
    /// UnderscoreEscapingWithoutSuffixes since 3.6.
    pub translation_strategy: Option<TranslationStrategy>,
    /// Keep the service's name, namespace and instance on target_info, besides job and instance. Since 3.1.
    pub keep_identifying_resource_attributes: Option<bool>,
    /// Store histograms with explicit buckets as native ones. Since 3.4.
    #[serde(rename = "convertHistogramsToNHCB")]
    pub convert_histograms_to_nhcb: Option<bool>,
    /// Put "key" before a label name that starts with one underscore. Since 3.8.
    pub label_name_underscore_sanitization: Option<bool>,
    /// Keep runs of underscores in label names. Since 3.8.
    pub label_name_preserve_multiple_underscores: Option<bool>,
}
