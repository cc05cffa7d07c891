//! What the operator and its sidecar agree on: the report at `/status`, and the layout of a split configuration.
//!
//! A configuration too large for one Secret is cut into parts. In place of the file `X.gz` its volume then holds the
//! manifest `X.gz.parts`, which names the parts in order, one a line. Each part is named after its content, so the
//! parts of two configurations can lie side by side and the manifest switches between them at once.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const SIDECAR_PORT: &str = "reloader-web";
pub const STATUS_PATH: &str = "/status";
pub const PROMETHEUS_FILE: &str = "prometheus.yaml.gz";
pub const ALERTMANAGER_FILE: &str = "alertmanager.yaml.gz";
pub const MANIFEST_SUFFIX: &str = ".parts";
/// What the sidecar calls the folder of TLS assets. No Secret or ConfigMap that a user mounts can have this name.
pub const ASSETS_FOLDER: &str = "tls_assets";
/// The sidecar's words for a refusal that it learns of after a signal, when the server gives none.
pub const REFUSED_AFTER_SIGNAL: &str = "the server refused the configuration; its log says why";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// What the server last loaded.
    pub loaded: Option<Inputs>,
    /// What has failed to load since.
    pub failed: Option<Failure>,
    /// Whether the server has yet to answer a request to reload, so that it may no longer run what it last loaded.
    #[serde(default)]
    pub reloading: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub inputs: Inputs,
    pub error: String,
    /// `None` in the reports of narthex's first sidecar.
    pub cause: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// The server read the files, and refused them.
    Refused,
    /// The server never judged them: the reload URL is wrong, say, or the disk is full.
    #[serde(other)]
    Other,
}

impl Failure {
    pub fn is_refusal(&self) -> bool {
        match self.cause {
            Some(cause) => cause == Cause::Refused,
            // Prometheus, Alertmanager and Thanos answer files that they cannot load with status 500.
            None => self.error.starts_with("500 ") || self.error == REFUSED_AFTER_SIGNAL,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    /// [`sha256_hex`] of the configuration file as it is mounted, or of its manifest. Empty where there is none.
    pub config: String,
    /// [`files_digest`] of each watched folder, under the last element of its path.
    pub dirs: BTreeMap<String, String>,
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

pub fn sha256_hex(content: &[u8]) -> String {
    hex(&Sha256::digest(content))
}

/// The digest of a volume, from the name of each file and the SHA-256 of its content.
pub fn files_digest<'a>(files: impl IntoIterator<Item = (&'a str, [u8; 32])>) -> String {
    let mut digest = Sha256::new();
    for (name, content) in files.into_iter().collect::<BTreeMap<_, _>>() {
        digest.update(name);
        digest.update([0]);
        digest.update(content);
    }
    hex(&digest.finalize())
}

/// The configuration that a Secret's key holds, whole or as the manifest of its parts.
pub fn configuration_in(key: &str) -> Option<&'static str> {
    [PROMETHEUS_FILE, ALERTMANAGER_FILE].into_iter().find(|file| key.trim_end_matches(MANIFEST_SUFFIX) == *file)
}

/// The file name of the part that has this [`sha256_hex`].
pub fn part_name(hash: &str) -> String {
    format!("part-{hash}.gz")
}

/// The user as whom the operator, the sidecars and other workloads sign in to a server.
pub const OWN_USER: &str = "narthex";
/// Where the sidecar of a server that asks for a password says, to anyone, whether that server is ready.
pub const SERVER_READY_PATH: &str = "/server-ready";
/// Below this, that sidecar passes a GET on to its server, with the password in [`PASSWORD_HEADER`]. The API server's
/// proxy drops `Authorization`, and leaves other headers alone.
pub const RELAY_PATH: &str = "/server";
pub const PASSWORD_HEADER: &str = "narthex-password";
