//! The Thanos sidecar of a Prometheus.

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::kubernetes::Passthrough;
use crate::pod::{Argument, LogFormat, LogLevel};
use crate::reference::SecretKey;
use crate::scalar::Duration;
use crate::web::GrpcTls;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThanosSidecar {
    /// The Thanos release that the image holds. Flags are written for it.
    pub version: Option<String>,
    /// The image to run, as it is written.
    pub image: Option<String>,
    /// Deprecated: use `image`. The image's name without a tag.
    pub base_image: Option<String>,
    /// Deprecated: put the tag in `image`.
    pub tag: Option<String>,
    /// Deprecated: put the digest in `image`.
    pub sha: Option<String>,
    /// Requests and limits of the sidecar.
    pub resources: Option<Passthrough<core::ResourceRequirements>>,
    /// More mounts for the sidecar.
    #[serde(default)]
    pub volume_mounts: Vec<Passthrough<core::VolumeMount>>,
    /// More flags for the sidecar. One that the operator already sets is an error.
    #[serde(default)]
    pub additional_args: Vec<Argument>,
    /// The bucket to upload blocks to, in Thanos's own format.
    pub object_storage_config: Option<SecretKey>,
    /// The path of that configuration in the container. It wins over `objectStorageConfig`.
    pub object_storage_config_file: Option<String>,
    /// The time range of the blocks that are uploaded.
    #[serde(default)]
    #[schemars(extend("default" = "2h"))]
    pub block_size: Duration,
    /// Where to send traces, in Thanos's own format.
    pub tracing_config: Option<SecretKey>,
    /// The path of that configuration in the container. It wins over `tracingConfig`.
    #[serde(default)]
    pub tracing_config_file: String,
    /// Deprecated: use `grpcListenLocal` and `httpListenLocal`.
    #[serde(default)]
    pub listen_local: bool,
    /// Serve gRPC on the loopback address only.
    #[serde(default)]
    pub grpc_listen_local: bool,
    /// Serve HTTP on the loopback address only.
    #[serde(default)]
    pub http_listen_local: bool,
    /// TLS for the gRPC server.
    pub grpc_server_tls_config: Option<GrpcTls>,
    /// The least severe messages to log. The default is Prometheus's.
    #[serde(default)]
    pub log_level: LogLevel,
    /// How log lines are written. The default is Prometheus's.
    #[serde(default)]
    pub log_format: LogFormat,
    /// Serve no samples older than this: an RFC 3339 time, or a duration such as -2d.
    #[serde(default)]
    pub min_time: String,
    /// How long to wait for Prometheus to start.
    #[serde(default)]
    pub ready_timeout: Duration,
    /// How often to read Prometheus's configuration.
    #[serde(default)]
    pub get_config_interval: Duration,
    /// How long reading it may take.
    #[serde(default)]
    pub get_config_timeout: Duration,
}
