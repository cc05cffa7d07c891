//! One pod of a workload.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use narthex_api::Labels;
use narthex_syntax::json::{items, text};
use narthex_syntax::version::Version;
use serde_json::Value;

use super::VERSION_LABEL;
use super::problem::{condition, failing_containers, log_command, problem};
use crate::protocol::OWN_USER;
use crate::workload::auth::{self, Password};
use crate::workload::{Mounts, Workload};

/// On each pod: the hash of what it should load, and after a dot how often it has been told again.
pub const CONFIG_ANNOTATION: &str = "narthex.io/config-sha256";

/// What Prometheus, Alertmanager and Thanos log before they exit over their files.
const FATAL_CONFIGURATION: [&str; 8] = [
    "error loading config",
    "loading configuration file failed",
    "failed to apply new config",
    "failed to apply configuration",
    "failed to load configuration",
    "loading groups failed",
    "error loading rule",
    "reload rules",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    /// The name of its StatefulSet or DaemonSet.
    pub controller: String,
    pub revision: String,
    /// The value of [`CONFIG_ANNOTATION`].
    pub annotation: String,
    pub mounts: Mounts,
    /// The version of its server.
    pub version: Option<Version>,
    pub is_scheduled: bool,
    pub is_deleting: bool,
    pub is_ready: bool,
    /// Whether it cannot start: it finds no node, or a container has no image or keeps crashing.
    pub is_failing: bool,
    /// Why it is not ready.
    pub problem: String,
    /// The command that shows its server's log.
    pub log_command: String,
    /// The end of its server's log, while that keeps crashing. It may quote a secret, so it is never shown.
    pub last_words: String,
    /// The names of its volumes that are claims.
    pub claim_volumes: Vec<String>,
    /// Its address, once its containers run.
    pub ip: Option<IpAddr>,
    /// Its containers' named ports.
    pub ports: BTreeMap<String, u16>,
    /// The web configuration with which its server asks for a password.
    pub auth_file: Option<String>,
    /// That password, which the operator fills in.
    pub password: Option<Password>,
}

impl Pod {
    pub fn new(meta: &ObjectMeta, spec: &Value, status: &Value) -> Self {
        let entry = |map: &Option<Labels>, key| map.as_ref().and_then(|map| map.get(key)).cloned().unwrap_or_default();
        let owner = meta.owner_references.iter().flatten().next();
        let is_running = status["phase"] == "Running";
        let claims = items(&spec["volumes"]).iter().filter(|volume| volume["persistentVolumeClaim"].is_object());
        Self {
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            controller: owner.map(|owner| owner.name.clone()).unwrap_or_default(),
            revision: entry(&meta.labels, "controller-revision-hash"),
            annotation: entry(&meta.annotations, CONFIG_ANNOTATION),
            mounts: Mounts::of(spec),
            version: Version::parse(&entry(&meta.labels, VERSION_LABEL)),
            is_scheduled: spec["nodeName"].is_string(),
            is_deleting: meta.deletion_timestamp.is_some(),
            is_ready: is_running && condition(status, "Ready", "True").is_some(),
            is_failing: condition(status, "PodScheduled", "False").is_some()
                || failing_containers(status).next().is_some(),
            problem: problem(meta, spec, status),
            log_command: log_command(meta, &spec["containers"][0]),
            last_words: last_words(spec, status).unwrap_or_default().into(),
            claim_volumes: claims.map(|volume| text(&volume["name"]).into()).collect(),
            ip: text(&status["podIP"]).parse().ok().filter(|_| is_running),
            ports: named_ports(spec),
            auth_file: auth::mounted_file(spec),
            password: None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.ip.is_some()
    }

    /// Whether its server keeps crashing, and has last done so over its configuration or rules.
    pub fn exits_over_files(&self) -> bool {
        let log = self.last_words.to_lowercase();
        FATAL_CONFIGURATION.iter().any(|words| log.contains(words))
    }

    /// Where a named port can be reached. A server that listens on localhost only has no such port.
    pub fn address(&self, port: &str) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.ip?, *self.ports.get(port)?))
    }

    /// The URL of a path at a named port. That of the web port holds the password, so it must never be shown.
    pub fn url(&self, workload: &Workload, port: &str, path: &str) -> Option<String> {
        let password = self.password.as_ref().filter(|_| port == workload.port_name());
        let user = password.map(|password| format!("{OWN_USER}:{}@", password.reveal())).unwrap_or_default();
        Some(format!("{}://{user}{}{path}", workload.web_scheme(), self.address(port)?))
    }
}

fn last_words<'a>(spec: &Value, status: &'a Value) -> Option<&'a str> {
    let server = items(&status["containerStatuses"]).iter().find(|it| it["name"] == spec["containers"][0]["name"])?;
    let ended = ["state", "lastState"].into_iter().find_map(|state| server[state]["terminated"]["message"].as_str());
    // One exit proves nothing: a file may have been replaced just as the server read it.
    let has_restarted = server["restartCount"].as_u64().is_some_and(|count| count > 0);
    ended.filter(|_| has_restarted && server["ready"] != true && server["state"]["running"].is_null())
}

fn named_ports(spec: &Value) -> BTreeMap<String, u16> {
    let named = |port: &Value| Some((port["name"].as_str()?.into(), port["containerPort"].as_u64()?.try_into().ok()?));
    items(&spec["containers"]).iter().flat_map(|container| items(&container["ports"])).filter_map(named).collect()
}
