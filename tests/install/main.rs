//! What users install: the chart, the plain manifests and the examples.

mod platforms;
#[path = "../support/mod.rs"]
pub mod support;

use std::fs;

use support::{Cluster, equal, eventually, narthex, repository, run, tool};

/// Every switch of the chart, turned the other way.
const ALL_OPTIONS: &str = "--values=tests/install/all-options.yaml";

#[test]
fn the_generated_manifests_are_current() {
    let fresh = tempfile::tempdir().unwrap();
    run(tool("manifests/generate").arg(narthex().get_program()).arg(fresh.path()), "").success();
    let differences = run(tool("diff").arg("-ru").arg("manifests").arg(fresh.path()), "");
    let stale: Vec<_> = differences.stdout.lines().filter(|line| !line.starts_with("Only in manifests")).collect();
    assert!(differences.stderr.is_empty(), "{}", differences.stderr);
    assert!(stale.is_empty(), "run `make generate`:\n{}", stale.join("\n"));
}

#[test]
fn the_chart_has_the_version_of_the_binary() {
    let chart = fs::read_to_string(repository("manifests/helm/Chart.yaml")).unwrap();
    assert!(chart.contains(concat!("\nappVersion: ", env!("CARGO_PKG_VERSION"), "\n")), "{chart}");
}

#[test]
fn the_operators_alerts_fire_when_they_should() {
    run(tool("promtool").args(["test", "rules", "tests/install/alerts.yaml"]), "").success();
}

#[test]
fn an_alert_about_an_object_keeps_its_namespace_under_enforcement() {
    let spec =
        serde_json::json!({"ruleSelector": {}, "ruleNamespaceSelector": {}, "enforcedNamespaceLabel": "namespace"});
    let prometheus = support::object("Prometheus", "main", spec).to_string();
    let objects = run(narthex().args(["render", "-", "manifests/monitoring/monitoring.yaml"]), &prometheus).success();
    let objects: Vec<serde_json::Value> = serde_saphyr::from_multiple(&objects).unwrap();
    let files = objects.iter().filter(|it| it["kind"] == "ConfigMap").filter_map(|it| it["data"].as_object());
    let rules: String = files.flatten().filter_map(|(_, text)| text.as_str()).collect();
    assert!(rules.contains(r#"namespace="narthex""#) && !rules.contains("$labels.namespace"), "{rules}");

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("enforced.yaml"), rules).unwrap();
    fs::copy(repository("tests/install/alerts-enforced.yaml"), folder.path().join("test.yaml")).unwrap();
    run(tool("promtool").args(["test", "rules"]).arg(folder.path().join("test.yaml")), "").success();
}

#[test]
fn the_chart_refuses_wrong_values() {
    for (value, named) in [("replica=1", "replica"), ("webhooks.failurePolicy=fail", "failurePolicy")] {
        let refusal = run(tool("helm").args(["template", "manifests/helm", "--set", value]), "");
        assert!(refusal.code == Some(1) && refusal.stderr.contains(named), "{refusal:?}");
    }
}

#[test]
fn a_kustomization_points_the_sidecar_at_a_registry_too() {
    let overlay = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::os::unix::fs::symlink(repository("manifests"), overlay.path().join("manifests")).unwrap();
    let text = "{resources: [manifests], images: [{name: narthex, newName: example.com/a, newTag: b}]}";
    fs::write(overlay.path().join("kustomization.yaml"), text).unwrap();
    let objects = run(tool("kubectl").arg("kustomize").arg(overlay.path()), "").success();
    assert_eq!((objects.matches("example.com/a:b").count(), objects.matches("narthex:dev").count()), (2, 0));
}

#[test]
fn the_chart_installs_its_crds_and_meets_the_restricted_level() {
    let cluster = Cluster::start_empty();
    let [own, _watched] = ["operator", "watched"].map(|name| cluster.namespace(name));
    own.kubectl(&["label", "namespace", "operator", "pod-security.kubernetes.io/enforce=restricted"]);
    let helm = |arguments: &[&str]| run(cluster.tool("helm").args(arguments).arg("--namespace=operator"), "").success();

    // A pod that Pod Security refused would not exist.
    helm(&["install", "a", "manifests/helm"]);
    eventually("both replicas exist", || equal(own.list("pods", "").len(), 2));
    helm(&["upgrade", "a", "manifests/helm", ALL_OPTIONS]);
    eventually("a pod of the new kind exists", || !own.list("pods", "team=platform").is_empty());
    assert_eq!(own.list("networkpolicies,configmaps", "app.kubernetes.io/name=narthex").len(), 6);

    // The binary knows every flag that the chart gives it.
    let arguments = own.get("deployment/a-narthex")["spec"]["template"]["spec"]["containers"][0]["args"].clone();
    let arguments: Vec<String> = serde_json::from_value(arguments).unwrap();
    run(narthex().arg("operator").args(arguments).arg("--help"), "").success();

    helm(&["uninstall", "a"]);
    assert_eq!(own.list("crds", "").len(), 12);
}

#[test]
fn with_cert_manager_the_operator_may_not_change_webhooks() {
    let values = "--set=webhooks.certManager.enabled=true";
    let objects = run(tool("helm").args(["template", "a", "manifests/helm", "-n", "b", values]), "").success();
    assert_eq!(objects.matches("cert-manager.io/inject-ca-from: b/a-narthex\n").count(), 2);
    assert_eq!(objects.matches("secretName: a-narthex-tls").count(), 2);
    assert!(objects.contains("dnsNames: [a-narthex.b.svc]") && objects.contains("--web.enable-tls"));
    assert!(!objects.contains("validatingwebhookconfigurations") && !objects.contains("--webhook.service"));
}

#[test]
fn tenants_may_manage_monitors_but_not_workloads() {
    let team = Cluster::shared().namespace("team");
    for role in ["view", "edit"] {
        team.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]);
    }
    let may =
        |user, verb, resource| team.try_kubectl(&["auth", "can-i", verb, resource, "--as", user], "").code == Some(0);
    eventually("the roles are aggregated", || {
        may("edit", "create", "servicemonitors") && may("edit", "get", "prometheuses")
    });
    assert!(may("edit", "delete", "alertmanagerconfigs") && may("view", "list", "prometheusrules"));
    assert!(!may("edit", "create", "prometheuses") && !may("edit", "patch", "alertmanagers"));
    assert!(!may("view", "create", "servicemonitors"));
    assert!(["silences", "alertoverrides"].iter().all(|it| may("edit", "create", it) && !may("view", "create", it)));
}

#[test]
fn every_example_passes_lint_renders_and_is_accepted_by_the_api_server() {
    let cluster = Cluster::shared();
    let folders = fs::read_dir(repository("examples")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = folders.filter(|folder| folder.join("kustomization.yaml").exists()).collect();
    assert!(examples.len() >= 6, "{examples:?}");
    for example in examples.iter().chain([&repository("manifests/monitoring")]) {
        let objects = run(tool("kubectl").arg("kustomize").arg(example), "").success();
        run(narthex().args(["lint", "-"]), &objects).success();
        run(narthex().args(["render", "-"]), &objects).success();
        let applied = cluster.try_kubectl(&["apply", "--validate=strict", "-f", "-"], &objects);
        assert_eq!((applied.code, &*applied.stderr), (Some(0), ""), "{}", example.display());
    }
}
