use super::*;

#[test]
fn a_spec_that_cannot_run_is_refused_at_its_field() {
    let over = "resources: {requests: {memory: 1Gi}, limits: {memory: 1G}}";
    let patch = "containers: [{name: a, image: a}, {name: config-reloader, resources: {requests: {cpu: 1}}}]";
    for (spec, problem) in [
        (over, "InvalidValue spec.resources"),
        (&format!("thanos: {{{over}}}"), "InvalidValue spec.thanos.resources"),
        (patch, "InvalidValue spec.containers[1].resources"),
        ("containers: [{name: promtheus}]", "MissingField spec.containers[0].image"),
        ("initContainers: [{name: prometheus, image: a}]", "DuplicateName spec.containers"),
        ("volumes: [{name: config, emptyDir: {}}]", "DuplicateName spec.volumes"),
        ("volumeMounts: [{name: absent, mountPath: /a}]", "UnknownName spec.volumeMounts"),
        ("volumeMounts: [{name: config, mountPath: /prometheus}]", "DuplicateName spec.volumeMounts"),
        ("additionalArgs: [{name: a}, {name: config.file}]", "ConflictingFields spec.additionalArgs[1].name"),
        ("additionalArgs: [{name: no-web.enable-lifecycle}]", "ConflictingFields spec.additionalArgs[0].name"),
        ("additionalArgs: [{name: --log.level}]", "InvalidValue spec.additionalArgs[0].name"),
        ("portName: a-name-that-is-too-long", "InvalidValue spec.portName"),
        ("shards: 2147483647", "TooLarge spec.shards"),
        ("thanos: {version: latest}", "InvalidValue spec.thanos.version"),
        ("web: {tlsConfig: {minVersion: '1.2'}}", "InvalidValue spec.web.tlsConfig.minVersion"),
        ("web: {tlsConfig: {certFile: /a}}", "MissingField spec.web.tlsConfig.keySecret"),
        (
            "web: {tlsConfig: {certFile: /a, keyFile: /b, keySecret: {name: a, key: b}}}",
            "ConflictingFields spec.web.tlsConfig.keySecret",
        ),
    ] {
        let built = Built::of(Kind::Prometheus, spec);
        assert!(built.objects.is_empty(), "{spec}");
        assert_eq!(built.problems, [problem], "{spec}");
    }
    assert_eq!(Built::of(Kind::ThanosRuler, "").problems, ["MissingField spec.queryEndpoints"]);
    let endless = Built::of(Kind::Alertmanager, "retention: 99999999999999h");
    assert_eq!(endless.problems, ["InvalidDuration spec.retention"]);
    let no_client = format!("clusterTLS: {{server: {TLS}, client: {{cert: {{secret: {{name: a, key: b}}}}}}}}");
    assert_eq!(Built::of(Kind::Alertmanager, &no_client).problems, ["MissingField spec.clusterTLS.client"]);
}

#[test]
fn the_name_must_leave_room_for_the_last_shards_suffix() {
    let name = "n".repeat(41);
    assert_eq!(Built::named(Kind::Prometheus, &name, "").set()["metadata"]["name"].as_str().map(str::len), Some(52));
    assert_eq!(Built::named(Kind::Prometheus, &name, "shards: 2").problems, ["NameTooLong metadata.name"]);
    assert_eq!(Built::named(Kind::Alertmanager, "a.b", "").problems, ["InvalidValue metadata.name"]);
}

#[test]
fn a_version_outside_the_known_range_does_not_decode() {
    for (kind, version, code) in [
        (Kind::Prometheus, "latest", Code::InvalidValue),
        (Kind::Prometheus, "v1.8.2", Code::UnsupportedVersion),
        (Kind::Prometheus, "v4.0.0", Code::UnsupportedVersion),
        (Kind::PrometheusAgent, "v2.31.0", Code::UnsupportedVersion),
        (Kind::Alertmanager, "v0.14.0", Code::UnsupportedVersion),
    ] {
        assert_eq!(try_decode(kind, "main", &format!("version: {version}")).unwrap_err().code, code, "{version}");
    }
}

#[test]
fn a_daemon_set_needs_its_gate() {
    let agent = workload(Kind::PrometheusAgent, "main", "mode: DaemonSet");
    assert_eq!(Built::with(&agent, &agent.least_mounts(), &Options::default()).problems, ["Forbidden spec.mode"]);
}

#[test]
fn a_field_that_cannot_do_its_job_gets_a_warning() {
    for (kind, spec, problem) in [
        (Kind::Prometheus, "version: v2.20.0, enableFeatures: [a]", "UnsupportedVersion spec.enableFeatures"),
        (
            Kind::Prometheus,
            "thanos: {version: v0.20.0, getConfigTimeout: 1s}",
            "UnsupportedVersion spec.thanos.getConfigTimeout",
        ),
        (
            Kind::Prometheus,
            "thanos: {volumeMounts: [{name: config, mountPath: /a, subPath: b}]}",
            "NoEffect spec.thanos.volumeMounts[0].subPath",
        ),
        (Kind::Prometheus, "storage: {emptyDir: {}, ephemeral: {}}", "NoEffect spec.storage.ephemeral"),
        (
            Kind::Prometheus,
            "storage: {}",
            "MissingField spec.storage.volumeClaimTemplate.spec.resources.requests.storage",
        ),
        (Kind::Prometheus, "version: v3.5.0, tag: v3.5.0", "Deprecated spec.tag"),
        (Kind::PrometheusAgent, "mode: DaemonSet, serviceName: a", "NoEffect spec.serviceName"),
        (Kind::Alertmanager, "cluster: {replicationFactor: 3}", "NoEffect spec.cluster.replicationFactor"),
        (Kind::Alertmanager, "version: v0.21.0, web: {httpConfig: {http2: false}}", "UnsupportedVersion spec.web"),
        (Kind::ThanosRuler, "queryEndpoints: [a], queryConfig: {name: a, key: b}", "NoEffect spec.queryEndpoints"),
    ] {
        let built = Built::of(kind, spec);
        assert!(!built.objects.is_empty(), "{spec}");
        assert_eq!(built.problems, [problem], "{spec}");
    }
}

#[test]
fn a_thanos_sidecar_is_judged_by_its_own_version_alone() {
    let server = workload(Kind::Prometheus, "main", "thanos: {version: v0.20.0, getConfigTimeout: 1s}");
    let sources = BTreeMap::<SourceId, SourceData>::new();
    let mut scope = Scope::new("ns", server.version, &sources);
    assert!(server.objects(&server.least_mounts(), &Options::default(), &mut scope).is_ok());
    let message = &scope.diagnostics()[0].message;
    assert!(message.ends_with("the workload runs 0.20.0"), "{message}");
    assert_eq!((scope.version, scope.newest), (server.version, server.version));
}
