//! An Alertmanager's pod.

mod features;

use narthex_api::alertmanager::AlertmanagerSpec;
use narthex_api::{Labels, WorkloadKind};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::version::{Version, v};
use narthex_syntax::{duration, re2};
use serde_json::{Value, json};

use crate::config::Scope;
use crate::config::prometheus::value::bytes;
use crate::workload::container::{self, http_probe};
use crate::workload::flags::{self, Flags};
use crate::workload::image::{self, ImageFields};
use crate::workload::mounts::TLS_VOLUME;
use crate::workload::pod::{Parts, Pod};
use crate::workload::reloader::{self, Reloader};
use crate::workload::tls::SettingsFile;
use crate::workload::volume::{self, CONFIG_OUT, Volumes};
use crate::workload::{names, or_default, storage};

pub const MESH_PORT: u16 = 9094;
const CONFIG_VOLUME: &str = "config-volume";
const CONFIG_DIR: &str = "/etc/alertmanager/config";
const CONFIG_OUT_DIR: &str = "/etc/alertmanager/config_out";
const CONFIG_FILES: [&str; 2] =
    ["/etc/alertmanager/config/alertmanager.yaml.gz", "/etc/alertmanager/config_out/alertmanager.env.yaml"];
const DATA_DIR: &str = "/alertmanager";
const CLUSTER_TLS_SINCE: Version = v(0, 24);
const PEER_NAME: &str = "cluster.peer-name";
const PEER_NAME_SINCE: Version = v(0, 30);

pub fn pod(parts: &Parts, spec: &AlertmanagerSpec, cluster_tls: &SettingsFile, scope: &mut Scope) -> Result<Pod> {
    let &Parts { workload, mounts, options, web } = parts;
    let owner = &workload.resource.id;

    // Receivers and templates read these files, so a change to them is a reason to reload.
    let mut watched = templates(spec, scope);
    watched.extend(&Volumes::listed(workload.profile().config_root, &spec.secrets, &spec.config_maps, scope));
    let mut main = Volumes {
        volumes: vec![mounts.config_volume(CONFIG_VOLUME, owner), mounts.tls_volume(owner), volume::config_out()],
        mounts: vec![
            volume::mount(CONFIG_VOLUME, CONFIG_DIR),
            volume::read_only(CONFIG_OUT, CONFIG_OUT_DIR),
            volume::read_only(TLS_VOLUME, "/etc/alertmanager/certs"),
            storage::mount(workload, DATA_DIR),
        ],
    };
    main.extend(&watched);
    main.mounts.extend(parts.given_mounts());
    for file in web.into_iter().chain((workload.version >= CLUSTER_TLS_SINCE).then_some(cluster_tls)) {
        main.extend(&file.volumes);
    }

    let mut flags = Flags::default();
    server_flags(&mut flags, parts, spec, scope)?;
    cluster_flags(&mut flags, parts, spec, scope);
    flags.each("web.config.file", web.map(|web| &web.path));
    let uses_tls = scope.since("clusterTLS", CLUSTER_TLS_SINCE, &spec.cluster_tls).is_some();
    flags.each("cluster.tls-config", uses_tls.then_some(&cluster_tls.path));
    flags.additional(&spec.pod.additional_args, scope)?;

    let config_mounts = [volume::read_only(CONFIG_VOLUME, CONFIG_DIR), volume::mount(CONFIG_OUT, CONFIG_OUT_DIR)];
    let reloader = Reloader {
        workload,
        options,
        files: Some(CONFIG_FILES),
        watched_dirs: [vec![CONFIG_DIR.to_owned()], watched.paths()].concat(),
        mounts: [&config_mounts[..], &watched.mounts, web.map_or(&[], |web| &web.volumes.mounts)].concat(),
        env: reloader::unsharded(),
        web_config: web.map(|web| web.path.as_str()),
    };
    Ok(Pod {
        init_containers: vec![reloader.init_container()],
        containers: vec![main_container(parts, spec, &flags, &main.mounts, scope), reloader.sidecar()],
        volumes: main.volumes,
        node_labels: Labels::new(),
        host_network: spec.host_network,
        fields: json!({
            "automountServiceAccountToken": spec.automount_service_account_token,
            "topologySpreadConstraints": spec.topology_spread_constraints,
        }),
    })
}

fn main_container(parts: &Parts, spec: &AlertmanagerSpec, flags: &Flags, mounts: &[Value], scope: &mut Scope) -> Value {
    let workload = parts.workload;
    let image =
        ImageFields { image: spec.pod.image.as_deref(), base_image: &spec.base_image, sha: &spec.sha, tag: &spec.tag };
    let tag = image::version_text(WorkloadKind::Alertmanager, &spec.pod.version);
    let mesh = [container::port("mesh-tcp", MESH_PORT, "TCP"), container::port("mesh-udp", MESH_PORT, "UDP")];
    let mut env = vec![container::env_from_field("POD_IP", "status.podIP")];
    env.extend((workload.version >= PEER_NAME_SINCE).then(container::pod_name_env));
    let probe = |endpoint, timing| (!spec.pod.listen_local).then(|| http_probe(workload, endpoint, timing));
    let readiness = json!({"initialDelaySeconds": 3, "timeoutSeconds": 3, "periodSeconds": 5, "failureThreshold": 10});
    let fields = json!({
        "args": flags.arguments(),
        "ports": container::web_port(workload).into_iter().chain(mesh).collect::<Value>(),
        "env": env,
        "resources": container::resources_with_memory(workload),
        "volumeMounts": mounts,
        "livenessProbe": probe("-/healthy", json!({"timeoutSeconds": 3, "failureThreshold": 10})),
        "readinessProbe": probe("-/ready", readiness),
    });
    parts.main_container(&image.resolve(&parts.options.alertmanager_image, tag, scope), fields)
}

fn cors_origin<'p>(pattern: Option<&'p str>, scope: &mut Scope) -> Result<Option<&'p str>> {
    const FIELD: &str = "web.corsOrigin";
    let pattern = pattern.filter(|text| !text.is_empty() && scope.supports(FIELD, Version { patch: 2, ..v(0, 34) }));
    let checked = pattern.map(re2::check).transpose();
    checked.map(|_| pattern).map_err(|why| scope.error(Code::InvalidRegex, FIELD, why).hint("use RE2 syntax"))
}

fn server_flags(flags: &mut Flags, parts: &Parts, spec: &AlertmanagerSpec, scope: &mut Scope) -> Result<()> {
    check_durations(spec, scope)?;
    let (workload, pod) = (parts.workload, &spec.pod);
    let is_alone = workload.replicas() == 1 && !spec.force_enable_cluster_mode;
    let host = if pod.listen_local { "127.0.0.1" } else { "" };
    flags
        .set("config.file", CONFIG_FILES[1])
        .set("storage.path", DATA_DIR)
        .set("data.retention", or_default(unless_zero("retention", &spec.retention, scope), "120h"))
        .set("cluster.listen-address", if is_alone { String::new() } else { format!("[$(POD_IP)]:{MESH_PORT}") })
        .set("web.listen-address", format!("{host}:{}", workload.profile().web_port))
        .text("web.external-url", &spec.external_url);
    features::set(flags, &spec.enable_features, scope)?;
    flags.set("web.route-prefix", workload.route_prefix());
    if let Some(web) = &spec.web {
        flags.each("web.get-concurrency", scope.since("web.getConcurrency", v(0, 17), &web.get_concurrency));
        let seconds = scope.since("web.timeout", v(0, 17), &web.timeout);
        flags.each("web.timeout", seconds.map(|&seconds| format!("{seconds}{}", if seconds == 0 { "" } else { "s" })));
        flags.each("web.cors.origin", cors_origin(web.cors_origin.as_deref(), scope)?);
    }
    if let Some(limits) = scope.since("limits", v(0, 28), &spec.limits) {
        flags.each("silences.max-silences", limits.max_silences);
        if let Some(size) = limits.max_per_silence_bytes.as_deref().filter(|size| !size.is_empty()) {
            let error = || scope.error(Code::InvalidValue, "limits.maxPerSilenceBytes", "is not a size");
            flags.set("silences.max-silence-size-bytes", bytes(size).ok_or_else(|| error().hint("write it as 64KB"))?);
        }
    }
    // A restarted pod then holds its notifications until the alerts have been sent to it again.
    let start_delay = "dispatch.start-delay";
    if workload.version >= v(0, 30) && !flags::is_given(start_delay, &pod.additional_args) {
        flags.each(start_delay, pod.min_ready_seconds.map(|seconds| format!("{seconds}s")));
    }
    let format = if &*pod.log_format == "logfmt" { "" } else { &pod.log_format };
    flags.unless("log.level", &pod.log_level, "info").since("log.format", format, ("logFormat", v(0, 16)), scope);
    Ok(())
}

fn cluster_flags(flags: &mut Flags, parts: &Parts, spec: &AlertmanagerSpec, scope: &mut Scope) {
    let workload = parts.workload;
    let owner = &workload.resource.id;
    flags
        .text("cluster.advertise-address", &spec.cluster_advertise_address)
        .text("cluster.gossip-interval", unless_zero("clusterGossipInterval", &spec.cluster_gossip_interval, scope))
        .text(
            "cluster.pushpull-interval",
            unless_zero("clusterPushpullInterval", &spec.cluster_pushpull_interval, scope),
        )
        .text("cluster.peer-timeout", peer_timeout(spec, scope))
        .each(PEER_NAME, peer_name(spec, workload.replicas(), scope));
    // Pod addresses are reused, so without a label a pod could join another cluster of Alertmanagers.
    let given = scope.since("clusterLabel", v(0, 26), &spec.cluster_label).cloned();
    let label = given.unwrap_or_else(|| format!("{}/{}", owner.namespace, owner.name));
    flags.each("cluster.label", (workload.version >= v(0, 26)).then_some(label));

    let domain = parts.options.cluster_domain.as_ref().map(|domain| format!(".{}.svc.{domain}.", owner.namespace));
    let (set, service) = (names::stateful_set(owner, 0), workload.service_name() + &domain.unwrap_or_default());
    flags
        .each("cluster.peer", (0..workload.replicas()).map(|pod| format!("{set}-{pod}.{service}:{MESH_PORT}")))
        .each("cluster.peer", &spec.additional_peers)
        // The default of six hours would keep a replaced pod's old address among the peers.
        .set("cluster.reconnect-timeout", "5m");
}

fn peer_timeout<'a>(spec: &'a AlertmanagerSpec, scope: &mut Scope) -> &'a str {
    let standard = unless_zero("clusterPeerTimeout", &spec.cluster_peer_timeout, scope);
    let Some(cluster) = &spec.cluster else { return standard };
    if cluster.replication_factor.is_some() {
        let message = "has no effect: every peer holds all state, so set replicas instead";
        scope.warn(Code::NoEffect, "cluster.replicationFactor", message);
    }
    if !cluster.peer_timeout.is_empty() && !standard.is_empty() {
        scope.warn(Code::NoEffect, "cluster.peerTimeout", "has no effect, since clusterPeerTimeout is set");
    }
    or_default(standard, unless_zero("cluster.peerTimeout", &cluster.peer_timeout, scope))
}

/// The CRD's pattern lets through a duration too long for Go, at which Alertmanager exits.
fn check_durations(spec: &AlertmanagerSpec, scope: &Scope) -> Result<()> {
    for (field, text) in [
        ("retention", &*spec.retention),
        ("clusterGossipInterval", &spec.cluster_gossip_interval),
        ("clusterPushpullInterval", &spec.cluster_pushpull_interval),
        ("clusterPeerTimeout", &spec.cluster_peer_timeout),
    ] {
        if let Some(why) = duration::go(text).err().filter(|_| !text.is_empty()) {
            return Err(scope.error(Code::InvalidDuration, field, why).hint("write a duration such as 120h"));
        }
    }
    Ok(())
}

/// Empty in place of a duration of zero, with which Alertmanager 0.34 and later do not start.
fn unless_zero<'a>(field: &str, text: &'a str, scope: &mut Scope) -> &'a str {
    if duration::go(text).is_ok_and(|length| length.is_zero()) {
        scope.warn(Code::NoEffect, field, "is zero, which Alertmanager cannot use, so the default applies");
        return "";
    }
    text
}

fn peer_name<'a>(spec: &'a AlertmanagerSpec, replicas: u32, scope: &mut Scope) -> Option<&'a str> {
    const FIELD: &str = "clusterPeerName";
    let name = &spec.cluster_peer_name;
    if name.is_empty() {
        let has_own = flags::is_given(PEER_NAME, &spec.pod.additional_args);
        return (scope.version >= PEER_NAME_SINCE && !has_own).then_some("$(POD_NAME)");
    }
    if !scope.supports(FIELD, PEER_NAME_SINCE) {
        return None;
    }
    if replicas > 1 && !name.contains("$(") {
        let message = "gives every pod the same name, so they cannot form a cluster: put $(POD_NAME) in it";
        scope.warn(Code::DuplicateName, FIELD, message);
    }
    Some(name)
}

/// One folder with the notification templates, each under its key.
fn templates(spec: &AlertmanagerSpec, scope: &mut Scope) -> Volumes {
    let (mut keys, mut sources) = (Vec::new(), Vec::new());
    for (index, template) in spec.alertmanager_configuration.iter().flat_map(|global| &global.templates).enumerate() {
        let config_map = template.config_map.as_ref().map(|source| ("configMap", &source.name, &source.key));
        let secret = template.secret.as_ref().map(|source| ("secret", &source.name, &source.key));
        for (kind, name, key) in config_map.into_iter().chain(secret) {
            if keys.contains(&key) {
                let message = format!("is left out: an earlier template has the key {key:?}, which is its file name");
                scope.warn(Code::DuplicateName, &format!("alertmanagerConfiguration.templates[{index}]"), message);
                continue;
            }
            keys.push(key);
            sources.push(json!({kind: {"name": name, "items": [{"key": key, "path": key}]}}));
        }
    }
    let mut volumes = Volumes::default();
    if !sources.is_empty() {
        volumes.add_read_only(volume::projected("notification-templates", sources), "/etc/alertmanager/templates");
    }
    volumes
}
