//! The generated files that are checked in, and what the API server makes of the CRDs.

pub mod support;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;

use support::{Cluster, narthex, repository, run};

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn the_checked_in_crds_are_current() {
    let fresh = tempfile::tempdir().unwrap();
    run(narthex().args(["crds", "--output-dir"]).arg(fresh.path()), "").success();
    let (fresh, checked_in) = (files(fresh.path()), files(&repository("manifests/helm/crds")));
    assert_eq!(fresh.len(), 13);
    let stale = fresh.keys().chain(checked_in.keys()).find(|name| fresh.get(*name) != checked_in.get(*name));
    assert_eq!(stale, None, "run `make generate`");
    assert!(files(&repository("crds")).keys().eq(fresh.keys()), "a link is missing: run `make generate`");
}

#[test]
fn the_reference_page_is_current() {
    let fresh = run(narthex().args(["crds", "--reference"]), "").success();
    assert!(fresh.contains("| `scrapeInterval` | string | Default `30s`."));
    let is_current = fs::read_to_string(repository("docs/reference.md")).is_ok_and(|checked_in| checked_in == fresh);
    assert!(is_current, "run `cargo run -- crds --reference > docs/reference.md`");
}

#[test]
fn called_as_upstreams_binary_it_prints_them_and_its_version() {
    let operator = |argument| run(narthex().arg0("/bin/operator").arg(argument), "").success();
    assert_eq!(operator("full-crds").matches("\nkind: CustomResourceDefinition\n").count(), 12);
    assert_eq!(operator("--short-version").trim(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_plain_apply_installs_them_and_the_server_enforces_them() {
    let cluster = Cluster::start_empty();
    cluster.kubectl(&["apply", "-k", repository("crds").to_str().unwrap()]);
    cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all", "--timeout=240s"]);
    let team = cluster.namespace("team");
    let agent = |spec: &str| {
        format!(
            "{{apiVersion: monitoring.coreos.com/v1alpha1, kind: PrometheusAgent, metadata: {{name: a}}, spec: {spec}}}"
        )
    };

    team.apply(agent("{containers: [{name: c, ports: [{containerPort: 1}], resources: {limits: {cpu: 1}}}]}"));
    let spec = &team.get("promagent/a")["spec"];
    assert_eq!([&spec["scrapeInterval"], &spec["containers"][0]["ports"][0]["protocol"]], ["30s", "TCP"]);
    assert!(team.kubectl(&["get", "prometheus-operator", "-o", "wide"]).contains("LOADED"));

    for (spec, reason) in [
        ("{mode: DaemonSet, replicas: 2}", "mode DaemonSet does not take replicas"),
        ("{shardingStrategy: {mode: Topology, topology: {values: [a, b]}}}", "shards must be at least"),
        ("{resources: {limits: {cpu: lots}}}", "spec.resources.limits.cpu"),
        ("{secrets: [a, a]}", "Duplicate value"),
    ] {
        let refusal = team.try_apply(agent(spec)).stderr;
        assert!(refusal.contains(reason), "{spec}: {refusal}");
    }

    let both = run(narthex().args(["crds", "--conversion-service", "monitoring/narthex"]), "").success();
    cluster.try_kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &both).success();
    let served = ["get", "crd/alertmanagerconfigs.monitoring.coreos.com", "-o", "jsonpath={.spec.versions[*].name}"];
    assert_eq!(cluster.kubectl(&served), "v1alpha1 v1beta1");
}
