//! The Thanos sidecar of a Prometheus, and what it shares with a ruler.

use narthex_api::WorkloadKind;
use narthex_api::prometheus::{PrometheusSpec, ThanosSidecar};
use narthex_api::reference::SecretKey;
use narthex_api::web::GrpcTls;
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::version::{Version, v};
use serde_json::{Value, json};

use super::flags::Flags;
use super::image::{self, ImageFields};
use super::pod::Parts;
use super::volume::{self, Volumes};
use super::{Workload, container, names, or_default, prometheus, storage, warn_if_set};
use crate::config::{Mapping, Scope, Setting};
use crate::options::Options;

pub const SIDECAR: &str = "thanos-sidecar";
pub const GRPC_PORT: u16 = 10901;
pub const HTTP_PORT: u16 = 10902;
pub const CONFIG_DIR: &str = "/etc/thanos/config";
/// Where the sidecar lists the blocks that it has uploaded.
pub const SHIPPER_FILE: &str = "thanos.shipper.json";
const CLIENT_VOLUME: &str = "thanos-prometheus-http-client-file";
const CLIENT_FILE: &str = "prometheus.http-client-file.yaml";

/// The sidecar must upload each block before Prometheus compacts it.
#[derive(Clone, Copy, PartialEq)]
pub enum Compaction {
    Normal,
    Off,
    /// Prometheus reads [`SHIPPER_FILE`], and leaves alone what is not in it.
    AfterUpload,
}

pub fn compaction(spec: &PrometheusSpec, prometheus: Version) -> Result<Compaction> {
    let uploader = spec.thanos.as_ref().filter(|thanos| uploads(thanos));
    Ok(match uploader {
        _ if spec.disable_compaction => Compaction::Off,
        None => Compaction::Normal,
        // Thanos 0.41 has the flags for it, and exits on the path that Prometheus is given.
        Some(thanos) if prometheus >= v(3, 9) && version(thanos)? >= v(0, 42) => Compaction::AfterUpload,
        Some(_) => Compaction::Off,
    })
}

fn uploads(thanos: &ThanosSidecar) -> bool {
    thanos.object_storage_config.is_some() || !text(&thanos.object_storage_config_file).is_empty()
}

pub fn version(thanos: &ThanosSidecar) -> Result<Version> {
    image::version(WorkloadKind::ThanosRuler, text(&thanos.version), "spec.thanos.version")
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

pub fn client_file() -> String {
    format!("{CONFIG_DIR}/{CLIENT_FILE}")
}

fn client_secret_name(workload: &Workload) -> String {
    format!("{}-{CLIENT_VOLUME}", names::stem(&workload.resource.id))
}

/// Turns off the sidecar's check of Prometheus's certificate, which is not issued for localhost.
pub fn client_secret(workload: &Workload, options: &Options) -> Value {
    let content = Mapping::new().with("tls_config", json!({"insecure_skip_verify": true}));
    workload.secret(&client_secret_name(workload), CLIENT_FILE, content, options)
}

/// The container, and the volumes that it adds to the pod.
pub fn sidecar(
    parts: &Parts,
    thanos: &ThanosSidecar,
    compaction: Compaction,
    scope: &mut Scope,
) -> Result<(Value, Vec<Value>)> {
    let (own, prometheus) = (version(thanos)?, (scope.version, scope.newest));
    (scope.version, scope.newest) = (own, own);
    let built = scope.at("thanos", |scope| build(parts, thanos, compaction, scope));
    (scope.version, scope.newest) = prometheus;
    built
}

fn build(
    parts: &Parts,
    thanos: &ThanosSidecar,
    compaction: Compaction,
    scope: &mut Scope,
) -> Result<(Value, Vec<Value>)> {
    let &Parts { workload, options, .. } = parts;
    let (pod, port) = (workload.fields(), workload.profile().web_port);
    let address = |is_local: bool, port: u16| {
        format!("{}:{port}", if is_local || thanos.listen_local { "127.0.0.1" } else { "" })
    };
    if thanos.listen_local {
        scope.warn(Code::Deprecated, "listenLocal", "is deprecated: use grpcListenLocal and httpListenLocal");
    }
    let (mut flags, mut env) = (Flags::default(), Vec::new());
    let prefix = container::web_path(workload, "");
    flags
        .set(
            "prometheus.url",
            format!("{}://{}:{port}/{}", workload.web_scheme(), options.localhost, prefix.trim_start_matches('/')),
        )
        .set("grpc-address", address(thanos.grpc_listen_local, GRPC_PORT))
        .set("http-address", address(thanos.http_listen_local, HTTP_PORT));
    grpc_tls_flags(&mut flags, &thanos.grpc_server_tls_config, scope);

    let mut volumes = Volumes { volumes: Vec::new(), mounts: given_mounts(thanos, scope) };
    let file = text(&thanos.object_storage_config_file);
    env.extend(settings(
        &mut flags,
        "objstore",
        secret_unless_file("objectStorageConfig", &thanos.object_storage_config, file, scope),
        file,
    ));
    if uploads(thanos) {
        flags.set("tsdb.path", prometheus::DATA_DIR);
        volumes.mounts.push(storage::mount(workload, prometheus::DATA_DIR));
    }
    if compaction == Compaction::AfterUpload {
        flags.set("shipper.meta-file-name", SHIPPER_FILE).switch("shipper.ignore-unequal-block-size");
    }
    let file = &thanos.tracing_config_file;
    env.extend(settings(
        &mut flags,
        "tracing",
        secret_unless_file("tracingConfig", &thanos.tracing_config, file, scope),
        file,
    ));
    flags
        .text("log.level", or_default(&thanos.log_level, &pod.log_level))
        .text("log.format", or_default(&thanos.log_format, &pod.log_format))
        .since("min-time", &thanos.min_time, ("minTime", v(0, 8)), scope)
        .since("prometheus.ready_timeout", &thanos.ready_timeout, ("readyTimeout", v(0, 9)), scope)
        .since("prometheus.get_config_timeout", &thanos.get_config_timeout, ("getConfigTimeout", v(0, 29)), scope)
        .since("prometheus.get_config_interval", &thanos.get_config_interval, ("getConfigInterval", v(0, 29)), scope);
    if scope.version >= v(0, 24) {
        flags.set("prometheus.http-client-file", client_file());
        volumes.add(volume::secret(CLIENT_VOLUME, &client_secret_name(workload)), CONFIG_DIR);
    }

    let image = ImageFields {
        image: thanos.image.as_deref(),
        base_image: text(&thanos.base_image),
        sha: text(&thanos.sha),
        tag: text(&thanos.tag),
    };
    let image = image.resolve(
        &options.thanos_image,
        image::version_text(WorkloadKind::ThanosRuler, text(&thanos.version)),
        scope,
    );
    let fields = json!({
        "imagePullPolicy": pod.image_pull_policy,
        "args": flags.additional(&thanos.additional_args, scope)?.after("sidecar"),
        "ports": [container::port("http", HTTP_PORT, "TCP"), container::port("grpc", GRPC_PORT, "TCP")],
        "env": env,
        "resources": thanos.resources,
        "volumeMounts": volumes.mounts,
    });
    Ok((container::hardened(SIDECAR, &image, fields), volumes.volumes))
}

/// Upstream keeps only the name and the path, and keeping more would restart its pods and move their files.
fn given_mounts(thanos: &ThanosSidecar, scope: &mut Scope) -> Vec<Value> {
    for (index, mount) in thanos.volume_mounts.iter().enumerate() {
        let fields = mount.as_object().into_iter().flat_map(|fields| fields.keys());
        for field in fields.filter(|field| !["name", "mountPath"].contains(&field.as_str())) {
            let message = format!("has no effect here: set it on the container {SIDECAR} in spec.containers");
            scope.warn(Code::NoEffect, &format!("volumeMounts[{index}].{field}"), message);
        }
    }
    thanos.volume_mounts.iter().map(|mount| volume::plain_mount(mount)).collect()
}

/// Passes one of Thanos's own configurations. One from a Secret goes through the variable that this returns.
fn settings(flags: &mut Flags, name: &str, secret: Option<&SecretKey>, file: &str) -> Option<Value> {
    flags.text(&format!("{name}.config-file"), file);
    let SecretKey { name: secret, key, optional } = secret?;
    let variable = format!("{}_CONFIG", name.to_uppercase());
    flags.set(&format!("{name}.config"), format!("$({variable})"));
    let reference = Mapping::new().with("name", secret).with("key", key).with("optional", optional);
    Some(json!({"name": variable, "valueFrom": {"secretKeyRef": reference.into_value()}}))
}

/// A configuration's Secret, unless a file takes its place.
pub fn secret_unless_file<'a>(
    field: &str,
    secret: &'a Option<SecretKey>,
    file: &str,
    scope: &mut Scope,
) -> Option<&'a SecretKey> {
    if secret.is_some() && !file.is_empty() {
        scope.warn(Code::NoEffect, field, "has no effect, since the path of a file is set as well");
    }
    secret.as_ref().filter(|_| file.is_empty())
}

pub fn grpc_tls_flags(flags: &mut Flags, config: &Option<GrpcTls>, scope: &mut Scope) {
    let Some(GrpcTls { tls, cipher_suites, curves }) = config else { return };
    let (files, safe) = (&tls.files, &tls.safe);
    let oldest = safe.min_version.as_deref().unwrap_or_default().replace("TLS1", "1.");
    scope.at("grpcServerTlsConfig", |scope| {
        flags
            .text("grpc-server-tls-cert", &files.cert_file)
            .text("grpc-server-tls-key", &files.key_file)
            .text("grpc-server-tls-client-ca", &files.ca_file)
            .since("grpc-server-tls-min-version", &oldest, ("minVersion", v(0, 37)), scope)
            .each_since("grpc-server-tls-ciphers", cipher_suites, ("cipherSuites", v(0, 42)), scope)
            .each_since("grpc-server-tls-curves", curves, ("curves", v(0, 42)), scope);
        let unused = [
            ("ca", safe.ca.is_set()),
            ("cert", safe.cert.is_set()),
            ("keySecret", safe.key_secret.is_some()),
            ("serverName", safe.server_name.is_some()),
            ("insecureSkipVerify", safe.insecure_skip_verify.is_some()),
            ("maxVersion", safe.max_version.is_some()),
        ];
        warn_if_set(
            &unused,
            "has no effect: Thanos takes only caFile, certFile, keyFile, minVersion, cipherSuites and curves",
            scope,
        );
    });
}
