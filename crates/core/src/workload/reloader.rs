//! The containers that write the configuration file and make the main container reload it.

use narthex_api::Kind;
use serde_json::{Value, json};

use super::container::{self, local_url};
use super::flags::Flags;
use super::mounts::TLS_VOLUME;
use super::{Workload, compact, joined, volume};
use crate::options::Options;
use crate::protocol::{ASSETS_FOLDER, SIDECAR_PORT};

pub const NAME: &str = "config-reloader";
pub const PORT: u16 = 8080;
const INIT_PORT: u16 = 8081;

pub struct Reloader<'a> {
    pub workload: &'a Workload,
    pub options: &'a Options,
    /// The mounted configuration, and where to write it with its variables expanded.
    pub files: Option<[&'a str; 2]>,
    pub watched_dirs: Vec<String>,
    pub mounts: Vec<Value>,
    /// The variables that the configuration may use, besides `POD_NAME`.
    pub env: Vec<Value>,
    pub web_config: Option<&'a str>,
}

impl Reloader<'_> {
    /// Writes the first configuration and exits, so that the main container never starts without one.
    pub fn init_container(&self) -> Value {
        let mut flags = Flags::default();
        flags.set("watch-interval", 0).set("listen-address", format!(":{INIT_PORT}"));
        let ports = [container::port("reloader-init", INIT_PORT, "TCP")];
        self.container("init-config-reloader", flags, json!({"ports": ports}))
    }

    pub fn sidecar(&self) -> Value {
        let (workload, localhost) = (self.workload, self.options.localhost.as_str());
        let by_signal = workload.reloads_by_signal();
        let is_local = workload.fields().listen_local && !by_signal;
        let mut flags = Flags::default();
        flags.set("listen-address", format!("{}:{PORT}", if is_local { localhost } else { "" }));
        flags.each("web-config-file", self.web_config);
        if by_signal {
            flags.set("reload-method", "signal");
            flags.set("runtimeinfo-url", local_url(workload, localhost, "api/v1/status/runtimeinfo"));
        } else {
            flags.set("reload-url", local_url(workload, localhost, "-/reload"));
        }
        let tls = self.web_config.is_some() && workload.serves_tls();
        let probe = self.options.reloader.probes.then(|| {
            let get = compact(json!({"path": "/healthz", "port": PORT, "scheme": tls.then_some("HTTPS")}));
            if is_local { container::loopback_probe(tls, PORT, "/healthz") } else { json!({"httpGet": get}) }
        });
        let ports = (!is_local).then(|| [container::port(SIDECAR_PORT, PORT, "TCP")]);
        let fields = json!({"ports": ports, "livenessProbe": probe, "readinessProbe": probe, "startupProbe": probe});
        self.container(NAME, flags, fields)
    }

    fn container(&self, name: &str, mut flags: Flags, fields: Value) -> Value {
        let (spec, settings) = (self.workload.fields(), &self.options.reloader);
        if let Some([source, expanded]) = self.files {
            flags.set("config-file", source).set("config-envsubst-file", expanded);
        }
        // Our sidecar reports what it watches, so it can tell when a rotated certificate has arrived.
        let assets = (settings.is_ours && name == NAME).then(|| format!("/etc/narthex/{ASSETS_FOLDER}"));
        let assets_mount = assets.iter().map(|path| volume::read_only(TLS_VOLUME, path));
        let mounts: Vec<_> = self.mounts.iter().cloned().chain(assets_mount).collect();
        flags.each("watched-dir", self.watched_dirs.iter().chain(&assets));
        flags.unless("log-level", &spec.log_level, "info").unless("log-format", &spec.log_format, "logfmt");
        let amounts = |cpu: &Option<String>, memory: &Option<String>| {
            (cpu.is_some() || memory.is_some()).then(|| compact(json!({"cpu": cpu, "memory": memory})))
        };
        let shared = json!({
            // Upstream leaves it off a ruler's sidecar, and adding it would restart those pods.
            "imagePullPolicy": (self.workload.kind() != Kind::ThanosRuler).then_some(&spec.image_pull_policy),
            "command": ["/bin/prometheus-config-reloader"],
            "args": flags.arguments(),
            "env": ([&[container::pod_name_env()], &self.env[..]].concat()),
            "volumeMounts": mounts,
            "resources": compact(json!({
                "limits": amounts(&settings.cpu_limit, &settings.memory_limit),
                "requests": amounts(&settings.cpu_request, &settings.memory_request),
            })),
        });
        container::hardened(name, &settings.image, joined([shared, fields]))
    }
}

/// The `SHARD` of the kinds that have no shards.
pub fn unsharded() -> Vec<Value> {
    vec![container::env("SHARD", -1)]
}
