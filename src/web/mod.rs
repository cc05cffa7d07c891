//! HTTP: the listener of the operator and the sidecar, and the client for every server but the API server.

pub mod body;
pub mod client;
mod listener;
pub mod tls;

use std::path::Path;
use std::time::Duration;

use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use narthex_syntax::duration::period;
use prometheus_client::encoding::prometheus_text;

pub use self::listener::Listener;

const DEFAULT_CLIENT_CA: &str = "/etc/tls/private/tls-ca.crt";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Web listener")]
#[group(id = "web")]
pub struct Flags {
    /// Where to serve health, metrics and the webhooks
    #[arg(long = "web.listen-address", value_name = "[HOST]:PORT", default_value = ":8080")]
    pub listen_address: String,
    /// Serve TLS with the certificate in --web.cert-file
    #[arg(long = "web.enable-tls")]
    pub enable_tls: bool,
    /// The serving certificate, which is read again when it changes
    #[arg(
        long = "web.cert-file",
        id = "web.cert-file",
        value_name = "FILE",
        default_value = "/etc/tls/private/tls.crt"
    )]
    cert_file: String,
    /// Its key
    #[arg(long = "web.key-file", id = "web.key-file", value_name = "FILE", default_value = "/etc/tls/private/tls.key")]
    key_file: String,
    /// Admit only clients whose certificate this CA signed [default: /etc/tls/private/tls-ca.crt, if it exists]
    #[arg(long = "web.client-ca-file", value_name = "FILE")]
    client_ca_file: Option<String>,
    /// How often those files are checked
    #[arg(long = "web.tls-reload-interval", value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub reload_interval: Duration,
    /// The oldest TLS version to accept
    #[arg(long = "web.tls-min-version", value_name = "VERSION", default_value = "VersionTLS13")]
    #[arg(value_parser = ["VersionTLS12", "VersionTLS13"])]
    min_version: String,
    /// The cipher suites to accept with TLS 1.2, by Go's names
    #[arg(long = "web.tls-cipher-suites", value_name = "NAMES", value_delimiter = ',')]
    cipher_suites: Vec<String>,
    /// The key exchanges to accept: X25519, CurveP256 or CurveP384
    #[arg(long = "web.tls-curves", value_name = "NAMES", value_delimiter = ',')]
    curves: Vec<String>,
}

impl Flags {
    pub fn policy(&self) -> tls::Policy {
        let client_ca = match &self.client_ca_file {
            Some(path) => Some(path.as_str()).filter(|path| !path.is_empty()),
            None => Some(DEFAULT_CLIENT_CA).filter(|path| Path::new(path).is_file()),
        };
        tls::Policy {
            client_ca: client_ca.map(Into::into),
            admits_anonymous: false,
            tls12: self.min_version == "VersionTLS12",
            tls13: true,
            cipher_suites: self.cipher_suites.clone(),
            curves: self.curves.clone(),
        }
    }

    /// The files of the serving certificate, if it is to come from files.
    pub fn files(&self) -> Option<tls::Source> {
        let is_named = !self.cert_file.is_empty() || !self.key_file.is_empty();
        let files =
            || tls::Source::Files { certificate: self.cert_file.clone().into(), key: self.key_file.clone().into() };
        (self.enable_tls && is_named).then(files)
    }
}

/// The answer to `/healthz`.
pub async fn health() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], r#"{"status":"up"}"#)
}

/// The answer to `/metrics`.
pub fn exposition(text: String) -> impl IntoResponse {
    ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)
}

/// An error and what led to it, which for a failed connection is the informative part.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
