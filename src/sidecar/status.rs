//! What the sidecar tells others: `/healthz`, `/metrics`, and the report at `/status`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;
use http::{HeaderMap, StatusCode, header};
use narthex_core::protocol::{Cause, Failure, Inputs, Report, STATUS_PATH};
use narthex_syntax::yaml;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tracing::{error, warn};

use crate::process::metrics::{self, add};
use crate::web::tls::{Policy, Source, Tls};
use crate::web::{self, Listener};

const CERTIFICATE_CHECK: Duration = Duration::from_secs(10);

pub struct Status {
    report: watch::Sender<Report>,
    registry: Registry,
    reloads: Counter,
    reload_failures: Counter,
    last_success: Gauge,
    pub last_successful: Gauge,
    pub applies: Counter,
    pub apply_failures: Counter,
    pub watches: Gauge,
    pub watch_events: Counter,
    pub watch_errors: Counter,
}

impl Default for Status {
    fn default() -> Self {
        let mut registry = metrics::registry();
        let ours = registry.sub_registry_with_prefix("reloader");
        let [reloads, reload_failures, applies, apply_failures, watch_events, watch_errors] = [
            ("reloads", "Requests for a reload"),
            ("reloads_failed", "Requests for a reload that failed"),
            ("config_apply_operations", "Attempts to put a configuration in place"),
            ("config_apply_operations_failed", "Times that the files could not be read or written"),
            ("watch_events", "Changes that the kernel told of"),
            ("watch_errors", "Failures to read those"),
        ]
        .map(|(name, help)| add(ours, name, help, Counter::default()));
        let [last_successful, last_success, watches] = [
            ("last_reload_successful", "Whether the last reload succeeded"),
            ("last_reload_success_timestamp_seconds", "When a reload last succeeded"),
            ("watches", "Folders being watched"),
        ]
        .map(|(name, help)| add(ours, name, help, Gauge::default()));
        Self {
            report: watch::Sender::default(),
            registry,
            reloads,
            reload_failures,
            last_success,
            last_successful,
            applies,
            apply_failures,
            watches,
            watch_events,
            watch_errors,
        }
    }
}

impl Status {
    pub fn loaded(&self, inputs: Inputs) {
        self.report.send_replace(Report { loaded: Some(inputs), failed: None, reloading: false });
    }

    pub fn reloading(&self) {
        self.report.send_modify(|report| report.reloading = true);
    }

    pub fn failed(&self, inputs: Inputs, error: String, cause: Cause) {
        let failed = Some(Failure { inputs, error, cause: Some(cause) });
        self.report.send_modify(|report| (report.failed, report.reloading) = (failed, false));
    }

    pub fn count_reload(&self, succeeded: bool) {
        self.reloads.inc();
        self.reload_failures.inc_by(u64::from(!succeeded));
        self.last_successful.set(succeeded.into());
        if succeeded {
            self.last_success.set(jiff::Timestamp::now().as_second());
        }
    }

    /// A listener that cannot start is logged and no more: were the sidecar to exit, its pod would leave the Service.
    pub async fn serve(self: Arc<Self>, address: String, web_config: Option<PathBuf>, more: Router) {
        if let Err(error) = self.try_serve(&address, web_config.as_deref(), more).await {
            error!(error, "reloading goes on without health, metrics and status");
        }
    }

    async fn try_serve(self: Arc<Self>, address: &str, web_config: Option<&Path>, more: Router) -> Result<(), String> {
        let config = web_config.map(WebConfig::read).transpose()?.unwrap_or_default();
        let folder = web_config.and_then(Path::parent).unwrap_or(Path::new(""));
        let tls = config.tls_server_config.map(|tls| tls.follow(folder)).transpose()?;

        let mut router = more.route("/healthz", get(web::health));
        if config.basic_auth_users.is_empty() {
            let status = self.clone();
            let metrics = async move || web::exposition(metrics::encode(&status.registry));
            let report = async move || {
                let json = serde_json::to_string(&*self.report.borrow()).unwrap_or_default();
                ([(header::CONTENT_TYPE, "application/json")], json)
            };
            router = router.route("/metrics", get(metrics)).route(STATUS_PATH, get(report));
        } else {
            warn!("basic_auth_users is not supported, so only /healthz is served");
            router = router.fallback(async || StatusCode::UNAUTHORIZED);
        }
        let headers = config.http_server_config.headers.iter();
        let headers: HeaderMap =
            headers.filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok())).collect();
        let router = router.layer(map_response(move |mut response: Response| {
            response.headers_mut().extend(headers.clone());
            std::future::ready(response)
        }));
        Listener::bind(address, tls).await?.serve(router, std::future::pending()).await;
        Ok(())
    }
}

/// The server's own web configuration, which the sidecar shares.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WebConfig {
    tls_server_config: Option<TlsConfig>,
    http_server_config: HttpConfig,
    basic_auth_users: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HttpConfig {
    headers: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TlsConfig {
    cert_file: PathBuf,
    key_file: PathBuf,
    client_auth_type: String,
    client_ca_file: PathBuf,
    min_version: String,
    max_version: String,
    cipher_suites: Vec<String>,
    curve_preferences: Vec<String>,
}

impl WebConfig {
    fn read(path: &Path) -> Result<Self, String> {
        let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let config = yaml::parse_config(&text).ok().and_then(|value| Option::<Self>::deserialize(value).ok());
        config.map(Option::unwrap_or_default).ok_or_else(|| format!("{} is not a web configuration", path.display()))
    }
}

impl TlsConfig {
    fn follow(self, folder: &Path) -> Result<Tls, String> {
        // The types that take any certificate without verifying it keep nobody out, and so ask for none.
        let policy = Policy {
            client_ca: self.client_auth_type.contains("Verify").then(|| folder.join(self.client_ca_file)),
            admits_anonymous: self.client_auth_type == "VerifyClientCertIfGiven",
            tls12: self.min_version != "TLS13",
            tls13: matches!(self.max_version.as_str(), "" | "TLS13"),
            cipher_suites: self.cipher_suites,
            curves: self.curve_preferences,
        };
        let source = Source::Files { certificate: folder.join(self.cert_file), key: folder.join(self.key_file) };
        Tls::follow(source, policy, CERTIFICATE_CHECK, Gauge::default())
    }
}
