//! The settings of a workload's own servers.

use schemars::JsonSchema;
use serde::Deserialize;

use super::http::TlsConfig;
use super::reference::{SecretKey, SecretOrConfigMap};
use super::scalar::{NonEmpty, string_type};

string_type!(ContentTypeOptions, { "enum": ["", "NoSniff"] });
string_type!(FrameOptions, { "enum": ["", "Deny", "SameOrigin"] });

/// What goes into the file that `--web.config.file` names.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebConfig {
    /// Serve HTTPS.
    pub tls_config: Option<ServerTls>,
    /// HTTP/2 and response headers.
    pub http_config: Option<ServerHttp>,
    /// Ask every request for a password. It names a Secret with the keys `username` and `password`, or with one key for
    /// each user that holds the password. Needs narthex's sidecar. An extension of narthex.
    pub basic_auth_secret: Option<NonEmpty>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrometheusWeb {
    #[serde(flatten)]
    pub config: WebConfig,
    /// The title of the web pages.
    pub page_title: Option<String>,
    /// The most connections to accept at once.
    #[schemars(range(min = 0))]
    pub max_connections: Option<i32>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AlertmanagerWeb {
    #[serde(flatten)]
    pub config: WebConfig,
    /// The most GET requests to work on at once. 0 chooses by the number of processors.
    #[schemars(range(min = 0))]
    pub get_concurrency: Option<i32>,
    /// The time limit for a request, in seconds. 0 sets none.
    #[schemars(range(min = 0))]
    pub timeout: Option<i32>,
    /// A regular expression for the whole of each origin from which a browser may call the API. Needs Alertmanager
    /// 0.34.2, which by default allows none.
    pub cors_origin: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerTls {
    /// The server's certificate. Set this or `certFile`.
    pub cert: Option<SecretOrConfigMap>,
    /// The path of the server's certificate in the container.
    pub cert_file: Option<String>,
    /// The server's private key. Set this or `keyFile`.
    pub key_secret: Option<SecretKey>,
    /// The path of the server's private key in the container.
    pub key_file: Option<String>,
    /// The authority that clients' certificates are checked against.
    #[serde(rename = "client_ca")]
    pub client_ca: Option<SecretOrConfigMap>,
    /// The path of that authority's certificate in the container, instead of `client_ca`.
    #[serde(rename = "clientCAFile")]
    pub client_ca_file: Option<String>,
    /// What is asked of clients, by Go's names: NoClientCert, RequireAndVerifyClientCert and so on.
    pub client_auth_type: Option<String>,
    /// The oldest protocol to accept, such as TLS12.
    pub min_version: Option<String>,
    /// The newest protocol to accept, such as TLS13.
    pub max_version: Option<String>,
    /// The cipher suites for TLS 1.2 and older, by Go's names.
    #[serde(default)]
    pub cipher_suites: Vec<String>,
    /// Whether the server's order of cipher suites wins over the client's.
    pub prefer_server_cipher_suites: Option<bool>,
    /// The elliptic curves for the handshake, best first, by Go's names.
    #[serde(default)]
    pub curve_preferences: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ServerHttp {
    /// Whether to offer HTTP/2, which needs TLS.
    pub http2: Option<bool>,
    /// Headers to put on every response.
    pub headers: Option<ResponseHeaders>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResponseHeaders {
    /// The value of Content-Security-Policy.
    #[serde(default)]
    pub content_security_policy: String,
    /// The value of Strict-Transport-Security.
    #[serde(default)]
    pub strict_transport_security: String,
    /// The value of X-Content-Type-Options.
    #[serde(default)]
    pub x_content_type_options: ContentTypeOptions,
    /// The value of X-Frame-Options.
    #[serde(default)]
    pub x_frame_options: FrameOptions,
    /// The value of X-XSS-Protection.
    #[serde(default, rename = "xXSSProtection")]
    pub x_xss_protection: String,
}

/// Thanos takes its certificates as paths only.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GrpcTls {
    #[serde(flatten)]
    pub tls: TlsConfig,
    /// The cipher suites for TLS 1.2 and older, by Go's names. Needs Thanos 0.42.
    #[serde(default)]
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "set"))]
    pub cipher_suites: Vec<String>,
    /// The elliptic curves for the handshake, by Go's names. Needs Thanos 0.42.
    #[serde(default)]
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "set"))]
    pub curves: Vec<String>,
}
