//! The fields that all four kinds of workload share.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Labels;
use super::kubernetes::Passthrough;
use super::scalar::{NonEmpty, string_type};

string_type!(LogLevel, { "enum": ["", "debug", "info", "warn", "error"] });
string_type!(LogFormat, { "enum": ["", "logfmt", "json"] });
string_type!(PullPolicy, { "enum": ["", "Always", "Never", "IfNotPresent"] });
string_type!(DnsPolicy, { "enum": ["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"] });
string_type!(PodManagementPolicy, { "enum": ["OrderedReady", "Parallel"] });
string_type!(UpdateStrategyType, { "enum": ["OnDelete", "RollingUpdate"] });

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodFields {
    /// The release that the image holds. Flags and configuration are written for it, so set it together with `image`.
    /// Without it, a new workload gets the default, and one that runs stays at its release.
    #[serde(default)]
    pub version: String,
    /// The image to run. The default is the official one, with `version` as its tag.
    pub image: Option<String>,
    /// When the kubelet pulls the generated containers' images.
    #[serde(default)]
    pub image_pull_policy: PullPolicy,
    /// Secrets with the credentials for pulling images.
    #[serde(default)]
    pub image_pull_secrets: Vec<PullSecret>,
    /// While true, the operator changes nothing that belongs to this object.
    #[serde(default)]
    pub paused: bool,
    /// The number of pods (of each shard, where there are shards). The default is 1.
    pub replicas: Option<i32>,
    /// Labels and annotations for the pods. Those that the operator sets itself cannot be overridden.
    pub pod_metadata: Option<EmbeddedMetadata>,
    /// The least severe messages to log.
    #[serde(default)]
    pub log_level: LogLevel,
    /// How log lines are written.
    #[serde(default)]
    pub log_format: LogFormat,
    /// Listen on the loopback address only, as behind a proxy in the same pod.
    #[serde(default)]
    pub listen_local: bool,
    /// The name of the web port, on the pods and on the governing Service.
    #[serde(default)]
    #[schemars(extend("default" = "web"))]
    pub port_name: String,
    /// The path under which the HTTP endpoints are served.
    #[serde(default)]
    pub route_prefix: String,
    /// A headless Service of your own that governs the pods. It must exist and select them. By default the operator
    /// keeps one for all workloads of this kind in the namespace.
    pub service_name: Option<NonEmpty>,
    /// More flags for the main container. One that the operator already sets is an error.
    #[serde(default)]
    pub additional_args: Vec<Argument>,
    /// Requests and limits of the main container.
    pub resources: Option<Passthrough<core::ResourceRequirements>>,
    /// Where the data is kept. The default is an emptyDir, which is lost with the pod.
    pub storage: Option<Storage>,
    /// More volumes for the pods.
    #[serde(default)]
    pub volumes: Vec<Passthrough<core::Volume>>,
    /// More mounts for the main container.
    #[serde(default)]
    pub volume_mounts: Vec<Passthrough<core::VolumeMount>>,
    /// More containers. One that has the name of a generated container is merged into it, as a strategic merge patch.
    #[serde(default)]
    pub containers: Vec<Passthrough<core::Container>>,
    /// More init containers, merged by name like `containers`.
    #[serde(default)]
    pub init_containers: Vec<Passthrough<core::Container>>,
    /// The ServiceAccount that the pods run as.
    #[serde(default)]
    pub service_account_name: String,
    /// The pods' security settings.
    pub security_context: Option<Passthrough<core::PodSecurityContext>>,
    /// Set to false to give the pods a user namespace of their own.
    pub host_users: Option<bool>,
    /// Labels that a node must have to run the pods.
    #[serde(default)]
    pub node_selector: Labels,
    /// The nodes and pods that these pods should be near or far from.
    pub affinity: Option<Passthrough<core::Affinity>>,
    /// The taints that the pods tolerate.
    #[serde(default)]
    pub tolerations: Vec<Passthrough<core::Toleration>>,
    /// The pods' PriorityClass.
    #[serde(default)]
    pub priority_class_name: String,
    /// The scheduler that places the pods.
    pub scheduler_name: Option<NonEmpty>,
    /// Where the pods' DNS settings come from.
    pub dns_policy: Option<DnsPolicy>,
    /// DNS settings on top of those of `dnsPolicy`.
    pub dns_config: Option<DnsConfig>,
    /// Entries for the pods' /etc/hosts.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["ip"]))]
    pub host_aliases: Vec<HostAlias>,
    /// Whether the namespace's Services appear as environment variables.
    pub enable_service_links: Option<bool>,
    /// How long a pod may take to stop before it is killed.
    #[schemars(range(min = 0))]
    pub termination_grace_period_seconds: Option<i64>,
    /// How long a new pod must be ready before it counts as available.
    #[schemars(range(min = 0))]
    pub min_ready_seconds: Option<i32>,
    /// Whether pods are created and removed one by one or together. The default is Parallel.
    pub pod_management_policy: Option<PodManagementPolicy>,
    /// How pods are replaced when their template changes. The default is a rolling update.
    pub update_strategy: Option<UpdateStrategy>,
    /// Keep a PodDisruptionBudget for each shard, so that a drain leaves pods running. An extension of narthex.
    pub pod_disruption_budget: Option<DisruptionBudget>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DisruptionBudget {
    /// How many pods of a shard may be away at once. The default is 1.
    #[schemars(range(min = 1))]
    pub max_unavailable: Option<i32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct EmbeddedMetadata {
    /// The name of a volume claim template. It has no effect on pods.
    #[serde(default)]
    pub name: String,
    /// Labels to add.
    #[serde(default)]
    pub labels: Labels,
    /// Annotations to add.
    #[serde(default)]
    pub annotations: Labels,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct PullSecret {
    /// The Secret's name.
    #[serde(default)]
    pub name: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Argument {
    /// The flag's name, without dashes in front.
    pub name: NonEmpty,
    /// Its value. Leave it out for a flag that takes none.
    #[serde(default)]
    pub value: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// Keep the data in this emptyDir. It wins over the other two.
    pub empty_dir: Option<Passthrough<core::EmptyDirVolumeSource>>,
    /// Keep the data in a volume that lives as long as its pod. It wins over `volumeClaimTemplate`.
    pub ephemeral: Option<Passthrough<core::EphemeralVolumeSource>>,
    /// Keep the data in a PersistentVolumeClaim for each pod.
    pub volume_claim_template: Option<ClaimTemplate>,
    /// Deprecated. Put the data at the root of the volume instead of in a folder.
    #[serde(default)]
    pub disable_mount_sub_path: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimTemplate {
    /// The claim's API version, if given: v1.
    #[serde(default)]
    pub api_version: String,
    /// The claim's kind, if given: PersistentVolumeClaim.
    #[serde(default)]
    pub kind: String,
    /// The claims' labels and annotations, and how their names begin.
    pub metadata: Option<EmbeddedMetadata>,
    /// The volume to ask for. A larger request expands existing claims where their class allows it.
    pub spec: Option<Passthrough<core::PersistentVolumeClaimSpec>>,
    /// Deprecated. It has no effect.
    pub status: Option<Passthrough<core::PersistentVolumeClaimStatus>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimRetentionPolicy {
    /// Retain (the default) or Delete the claims when the workload is deleted.
    #[serde(default)]
    pub when_deleted: String,
    /// Retain (the default) or Delete the claims of pods that are scaled away.
    #[serde(default)]
    pub when_scaled: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct DnsConfig {
    /// The addresses of name servers.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub nameservers: Vec<NonEmpty>,
    /// The domains to search.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub searches: Vec<NonEmpty>,
    /// Options of the resolver.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub options: Vec<DnsOption>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct DnsOption {
    /// The option's name, such as ndots.
    pub name: NonEmpty,
    /// Its value, if it takes one.
    pub value: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct HostAlias {
    /// The address.
    pub ip: String,
    /// The names that resolve to it.
    pub hostnames: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(self.type != 'RollingUpdate' && has(self.rollingUpdate))",
    "message": "rollingUpdate requires type to be RollingUpdate"
}]))]
pub struct UpdateStrategy {
    /// RollingUpdate replaces pods by itself; OnDelete waits for you to delete them.
    pub r#type: UpdateStrategyType,
    /// The pace of a rolling update.
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    /// How many pods, or what percentage, may be down at once. The cluster must have MaxUnavailableStatefulSet on.
    pub max_unavailable: Option<Passthrough<IntOrString>>,
}
