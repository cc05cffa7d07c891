//! The Alertmanager kind.

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::Deserialize;

use super::alertmanager_config::{FileSystemMode, GlobalConfiguration, MatcherStrategy};
use super::http::SafeTlsConfig;
use super::kubernetes::Passthrough;
use super::pod::{ClaimRetentionPolicy, PodFields};
use super::scalar::{ByteSize, GoDuration, NonEmpty};
use super::selector::RouteSelectors;
use super::web::{AlertmanagerWeb, ServerTls};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AlertmanagerSpec {
    #[serde(flatten)]
    pub pod: PodFields,
    #[serde(flatten)]
    pub selectors: RouteSelectors,
    /// The Secret whose key alertmanager.yaml is the base configuration. The default is alertmanager-NAME.
    #[serde(default)]
    pub config_secret: String,
    /// Take the base configuration from an AlertmanagerConfig instead of `configSecret`.
    pub alertmanager_configuration: Option<GlobalConfiguration>,
    /// Whether an AlertmanagerConfig's routes and inhibitions see only the alerts of its own namespace.
    pub alertmanager_config_matcher_strategy: Option<MatcherStrategy>,
    /// Which AlertmanagerConfigs may name files of the Alertmanager's container, and so have them sent anywhere. By
    /// default, those that the matcher strategy does not confine, and the one in `alertmanagerConfiguration`. While
    /// it is unset, a reference that already runs stays, with a warning.
    pub alertmanager_config_file_system_mode: Option<FileSystemMode>,
    /// What AlertmanagerConfigs may do beyond routing to receivers of their own. An extension of narthex.
    pub tenant_routing: Option<TenantRouting>,
    /// How long silences and the log of notifications are kept.
    #[serde(default)]
    #[schemars(extend("default" = "120h"))]
    pub retention: GoDuration,
    /// The URL at which people reach this Alertmanager, for links in notifications.
    #[serde(default)]
    pub external_url: String,
    /// TLS, headers and limits of the web server.
    pub web: Option<AlertmanagerWeb>,
    /// Limits on silences. Needs Alertmanager 0.28.
    pub limits: Option<SilenceLimits>,
    /// Feature flags to turn on. Needs Alertmanager 0.27.
    #[serde(default)]
    pub enable_features: Vec<String>,
    /// Secrets to mount, each at /etc/alertmanager/secrets/NAME.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// ConfigMaps to mount, each at /etc/alertmanager/configmaps/NAME.
    #[serde(default)]
    pub config_maps: Vec<String>,
    /// More peers to gossip with, as host:port.
    #[serde(default)]
    pub additional_peers: Vec<String>,
    /// Gossip even with one replica, as when its peers run elsewhere.
    #[serde(default)]
    pub force_enable_cluster_mode: bool,
    /// The address at which peers reach a pod, where that is not its own.
    #[serde(default)]
    pub cluster_advertise_address: String,
    /// The time between gossip messages.
    #[serde(default)]
    pub cluster_gossip_interval: GoDuration,
    /// The time between full exchanges of state.
    #[serde(default)]
    pub cluster_pushpull_interval: GoDuration,
    /// How long each peer waits for the one before it to send a notification.
    #[serde(default)]
    pub cluster_peer_timeout: GoDuration,
    /// What a pod calls itself among its peers, such as $(POD_NAME).east. The default is the pod's name. It may use the
    /// container's variables, and must differ between all peers. Needs Alertmanager 0.30.
    #[serde(default)]
    pub cluster_peer_name: String,
    /// Peers ignore those with another label. The default is NAMESPACE/NAME; set it for a cluster of several objects.
    pub cluster_label: Option<String>,
    /// Mutual TLS between peers. Needs Alertmanager 0.24.
    #[serde(rename = "clusterTLS")]
    pub cluster_tls: Option<ClusterTls>,
    /// Cluster settings as some tutorials write them. An extension of narthex.
    pub cluster: Option<ClusterExtension>,
    /// How to spread the pods over zones or nodes.
    #[serde(default)]
    pub topology_spread_constraints: Vec<Passthrough<core::TopologySpreadConstraint>>,
    /// Whether the pods get their ServiceAccount's token.
    pub automount_service_account_token: Option<bool>,
    /// Run in the node's network. `dnsPolicy` then defaults to ClusterFirstWithHostNet.
    #[serde(default)]
    pub host_network: bool,
    /// Whether volume claims are deleted with their pods. By default they are kept.
    pub persistent_volume_claim_retention_policy: Option<ClaimRetentionPolicy>,
    /// Deprecated: use `image`. The image's name without a tag.
    #[serde(default)]
    pub base_image: String,
    /// Deprecated: use `image`. The image's tag.
    #[serde(default)]
    pub tag: String,
    /// Deprecated: use `image`. The image's SHA-256 digest.
    #[serde(default)]
    pub sha: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantRouting {
    /// Whether a top route may set `continue: false`, which keeps its alerts from the routes of the base configuration.
    /// It holds only for objects that the matcher strategy confines to their namespace.
    #[serde(default)]
    pub routes_may_end: bool,
    /// The receivers of the base configuration that an AlertmanagerConfig may name in a receiver's `shared`.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub shared_receivers: Vec<NonEmpty>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SilenceLimits {
    /// The most silences to hold, expired ones included. 0 sets no limit.
    #[schemars(range(min = 0))]
    pub max_silences: Option<i32>,
    /// The largest size of one silence, such as 1MB. 0 sets no limit.
    pub max_per_silence_bytes: Option<ByteSize>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ClusterTls {
    /// How a peer accepts connections.
    pub server: ServerTls,
    /// How a peer connects to the others. It needs `cert` and `keySecret`.
    pub client: SafeTlsConfig,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExtension {
    /// The same as `clusterPeerTimeout`, which wins if both are set.
    #[serde(default)]
    pub peer_timeout: GoDuration,
    /// Has no effect, since every peer holds all state.
    pub replication_factor: Option<i32>,
}
