//! Two folders of monitoring resources, compared by their behaviour. Each case is an edit of `fixtures/shop`.

use serde_json::Value;
use tempfile::TempDir;

use crate::support::items;
use crate::{diff, fixture, line, report, write};

const ALL: &[&str] = &["platform", "app", "monitoring", "secret"];
/// A team's folder, without the workloads.
const TEAM: &[&str] = &["app", "monitoring"];

/// The paths of the files as they are, and with these replacements.
fn edited(folder: &TempDir, files: &[&str], edits: &[(&str, &str)]) -> [String; 2] {
    let old = Vec::from_iter(files.iter().map(|name| fixture(&format!("shop/{name}.yaml")))).join("---\n");
    let new = edits.iter().fold(old.clone(), |text, (from, to)| {
        assert!(text.contains(from), "{from}");
        text.replace(from, to)
    });
    [write(folder, "old.yaml", old), write(folder, "new.yaml", new)]
}

#[track_caller]
fn expect(files: &[&str], edits: &[(&str, &str)], expected: &[&str]) -> Value {
    let folder = TempDir::new().unwrap();
    let [old, new] = edited(&folder, files, edits);
    let report = report(&[&old, &new, "-n", "shop"]);
    let changes = items(&report["changes"]).iter().filter(|change| change["area"] == "behaviour");
    let lines: Vec<_> = changes.map(|change| line(change, &["rule", "path", "what"])).collect();
    let are_all_there = expected.iter().all(|start| lines.iter().any(|line| line.starts_with(start)));
    assert!(are_all_there && lines.len() == expected.len(), "{edits:?} gives {lines:#?}");
    assert!(!["hidden", "7731"].iter().any(|secret| report["changes"].to_string().contains(secret)), "{report:#}");
    assert!(items(&report["steps"]).is_empty(), "{report:#}");
    report
}

#[test]
fn what_means_the_same_is_no_change() {
    expect(ALL, &[], &[]);
    expect(ALL, &[("  - name: web\n    rules", "  - name: moved\n    rules"), ("name: alerts", "name: renamed")], &[]);
    expect(ALL, &[("image: web", "image: web:2")], &[]);
    expect(TEAM, &[("{team: shop}", "{team: shop, app.kubernetes.io/version: '2'}")], &[]);
    // A workload that names no version stays at the one that it runs.
    expect(ALL, &[("  version: v3.5.0\n", "")], &[]);
}

#[test]
fn targets_follow_monitors_services_and_pods() {
    let lost =
        "targets-lost targets of serviceMonitor/shop/storefront/0 0 gained, 1 lost: lost pod shop/web-0:8080/metrics";
    let changed = "monitoring-changed job serviceMonitor/shop/storefront/0 changed: ";
    for files in [ALL, TEAM] {
        expect(files, &[("- port: metrics", "- port: metric")], &[changed, lost]);
        expect(files, &[("{name: web, labels: {app: web}}", "{name: web, labels: {app: shop}}")], &[lost]);
        expect(files, &[("{name: http, containerPort", "{name: web, containerPort")], &[lost]);
        expect(files, &[("  template:", "  replicas: 0\n  template:")], &[lost]);
    }
    expect(ALL, &[("interval: 30s", "interval: 1m")], &[&format!(r#"{changed}scrape_interval: "30s" -> "1m""#)]);
    let drop = "relabelings: [{action: drop, sourceLabels: [__meta_kubernetes_pod_label_app], regex: web}]";
    expect(ALL, &[("interval: 30s", drop)], &[changed, lost]);
    let unknown = "targets-unknown targets of serviceMonitor/shop/storefront/0 unknown, since ";
    expect(ALL, &[("interval: 30s", &drop.replace("pod_label_app", "node_label_zone"))], &[changed, unknown]);
    expect(&["monitoring"], &[("- port: metrics", "- port: metric")], &[changed, unknown]);
    // A new name is a new job, on the same targets.
    let renamed =
        ["monitoring-removed job serviceMonitor/shop/storefront/0", "monitoring-added job serviceMonitor/shop/front/0"];
    expect(ALL, &[("name: storefront", "name: front")], &renamed);
    let deselected =
        "object-warned has no effect, since no workload selects it: Prometheus shop/main wants label team=shop";
    expect(ALL, &[("storefront, labels: {team: shop}", "storefront")], &[renamed[0], lost, deselected]);
}

#[test]
fn a_target_is_followed_by_its_labels_too() {
    let targets = "targets of serviceMonitor/shop/storefront/0";
    let renamed =
        format!(r#"targets-relabeled {targets} 1 with other labels: job: "web" -> "w", service: "web" -> "w""#);
    let service = ("kind: Service\nmetadata: {name: web", "kind: Service\nmetadata: {name: w");
    expect(ALL, &[service], &[&renamed]);
    let selecting = |job: &str| format!(r#"expr: 'up{{job="{job}"}} == 0'"#);
    let starved = renamed.replace("targets-relabeled", "job-renamed") + ", rule WebDown still selects the old job";
    expect(ALL, &[service, ("expr: up == 0", &selecting("web"))], &[&starved]);
    expect(ALL, &[service, ("expr: up == 0", &selecting("w"))], &[&renamed]);
    let second = "{apiVersion: v1, kind: Service, metadata: {name: second, labels: {app: web}}, \
        spec: {selector: {app: web}, ports: [{name: metrics, port: 8080}]}}\n---\napiVersion: apps/v1";
    expect(ALL, &[("apiVersion: apps/v1", second)], &[&format!("monitoring-added {targets} 1 gained, 0 lost")]);
    let parameter = format!(r#"targets-relabeled {targets} 1 with other labels: __param_apikey: added "<secret>""#);
    expect(ALL, &[("interval: 30s", "params: {apikey: [hidden]}")], &["monitoring-changed job", &parameter]);
}

#[test]
fn what_is_easily_overlooked_is_told() {
    let label = r#"labels-may-select has other labels, by which its workload may select it: team: removed "shop""#;
    expect(TEAM, &[("storefront, labels: {team: shop}", "storefront")], &[label]);
    let stopped = "monitoring-removed replicas prometheus-main changed: 1 -> 0";
    expect(ALL, &[("version: v3.5.0", "version: v3.5.0\n  replicas: 0")], &[stopped]);
    let remote = "version: v3.5.0\n  remoteWrite: [{url: 'https://a.invalid/?token=hidden&b=1'}]";
    let sent =
        r#"monitoring-changed section remote_write added: [0]: added {"url":"https://a.invalid/?token=<secret>&b=1""#;
    expect(ALL, &[("version: v3.5.0", remote)], &[sent]);
    let nameless =
        "{apiVersion: monitoring.coreos.com/v1, kind: Probe, metadata: {}, spec: {}}\n---\napiVersion: apps/v1";
    expect(ALL, &[("apiVersion: apps/v1", nameless)], &["object-rejected refused by the API server: metadata.name"]);
    // The area `alerts` has the new `for`, and knows nothing of groups.
    let slower =
        ["WebDown", "WebSlow"].map(|it| format!("monitoring-changed rule {it} changed: group.interval: added"));
    expect(ALL, &[("for: 5m", "for: 6m"), ("    rules:", "    interval: 1h\n    rules:")], &[&slower[0], &slower[1]]);
}

#[test]
fn static_targets_are_named_and_those_of_a_discovery_are_unknown() {
    let with = |spec: &str| {
        format!(
            "apiVersion: monitoring.coreos.com/v1alpha1\nkind: ScrapeConfig\nmetadata: {{name: db}}\nspec: {spec}\n---\napiVersion: apps/v1"
        )
    };
    let added = "monitoring-added job scrapeConfig/shop/db";
    let gained = "monitoring-added targets of scrapeConfig/shop/db 1 gained, 0 lost: gained db:9187/metrics";
    expect(ALL, &[("apiVersion: apps/v1", &with("{staticConfigs: [{targets: ['db:9187']}]}"))], &[added, gained]);
    let unknown = "targets-unknown targets of scrapeConfig/shop/db unknown, since only Prometheus can tell what dns_sd";
    expect(ALL, &[("apiVersion: apps/v1", &with("{dnsSDConfigs: [{names: [db.invalid]}]}"))], &[added, unknown]);
}

#[test]
fn alerts_are_followed_to_their_receivers() {
    let rerouted = "alert-rerouted alert WebDown reaches shop/team/chat instead of shop/team/pager";
    let unrouted = "alert-unrouted alert WebDown reaches nobody instead of shop/team/pager";
    expect(ALL, &[("{severity: critical}", "{severity: warning}")], &[rerouted]);
    let is_certain = |report: Value| report["changes"][0]["certain"] == true;
    assert!(is_certain(expect(ALL, &[("{severity: critical}", "{severity: crit}")], &[unrouted])));
    // The base, which a team's folder lacks, may take it.
    assert!(!is_certain(expect(TEAM, &[("{severity: critical}", "{severity: crit}")], &[unrouted])));
    let silent = "monitoring-changed receiver shop/team/pager";
    expect(ALL, &[(", webhookConfigs: [{urlSecret: {name: login, key: pager}}]", "")], &[silent, unrouted]);
    let both =
        [unrouted, "alert-unrouted alert WebSlow", "monitoring-changed section alerting", "object-warned has new"];
    expect(ALL, &[("name: alertmanager-operated", "name: alertmanager-operatd")], &both);
}

#[test]
fn a_rejected_edit_keeps_what_works_and_a_new_version_restarts() {
    let kept = "object-rejected rejected, and what works keeps running: spec.";
    expect(ALL, &[("interval: 30s", "interval: 30s\n    scrapeTimeout: 1m")], &[kept]);
    expect(ALL, &[("expr: up == 0", "expr: up ==")], &[kept]);
    expect(
        ALL,
        &[("interval: 30s", "interval: soon")],
        &["object-rejected refused by the API server: spec.endpoints[0].interval"],
    );
    let doomed = "object-rejected rejected, and stops once the grace for a missing Secret";
    expect(ALL, &[("token: hidden-token, ", "")], &[doomed]);
    expect(ALL, &[("v3.5.0", "v3.5.1")], &["pods-restart pods prometheus-main restart: "]);
}

#[test]
fn a_disruption_budget_is_a_change() {
    let edit = ("configSecret: base", "configSecret: base\n  podDisruptionBudget: {}");
    expect(ALL, &[edit], &["monitoring-added disruption budget alertmanager-main added"]);
}

#[test]
fn a_shared_receiver_is_told_by_its_name() {
    let offer = ("configSecret: base", "configSecret: base\n  tenantRouting: {sharedReceivers: [platform]}");
    let share = (r#"webhookConfigs: [{url: "http://chat.invalid/"}]"#, "shared: platform");
    let report = expect(ALL, &[offer, share], &["monitoring-changed receiver shop/team/chat changed: "]);
    assert!(report["changes"].to_string().contains("shared: added"), "{report:#}");
}

#[test]
fn no_secret_shows_and_users_text_stays_text() {
    let secret = "changed: authorization.credentials: a secret value changed";
    expect(
        ALL,
        &[("hidden-token", "hidden-2")],
        &[&format!("monitoring-changed job serviceMonitor/shop/storefront/0 {secret}")],
    );
    expect(ALL, &[("hidden-base", "hidden-2"), ("7731", "77310")], &["monitoring-changed receiver platform"]);

    let folder = TempDir::new().unwrap();
    let [old, new] = edited(&folder, ALL, &[("for: 5m", "for: 5m, annotations: {a: '<img src=x> @all | [a](b)'}")]);
    let page = diff(&[&old, &new, "-o", "markdown"]).success();
    assert!(page.contains("&lt;img src=x> @\u{2060}all \\| \\[a\\](b)"), "{page}");
}
