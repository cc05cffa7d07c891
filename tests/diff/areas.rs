//! Each area of change, and the gate.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{items, narthex, run};
use crate::{NEW, OLD, STORED, changes, diff, objects, report, write};

fn between(old: &str, new: &str, arguments: &[&str]) -> Value {
    let folder = TempDir::new().unwrap();
    report(&[&[write(&folder, "old.yaml", old).as_str(), &write(&folder, "new.yaml", new)], arguments].concat())
}

#[test]
fn a_release_is_no_change_from_itself() {
    let report = report(&[OLD, OLD, "--objects", STORED, "--fail-on", "info"]);
    assert_eq!((&report["changes"], &report["failed"], &report["steps"]), (&json!([]), &json!(false), &json!([])));
}

#[test]
fn finds_the_changes_of_each_area_and_no_others() {
    let (old_metrics, new_metrics) = (format!("{OLD}/metrics.txt"), format!("{NEW}/metrics.txt"));
    let report = report(&[OLD, NEW, "--old-metrics", &old_metrics, "--new-metrics", &new_metrics]);
    let expected = "\
        breaking alert-removed widget-operator WidgetOperatorDown
        breaking fails-closed widget-operator check.example.com/failurePolicy
        breaking flag-removed widget-operator-v1-5-0 --legacy-mode
        breaking label-removed widget_errors_total kind
        breaking metric-removed widget.unread
        breaking metric-removed widget_queue_depth
        breaking permission-lost widget-operator create/configmaps
        breaking permission-lost widget-operator deletecollection/widgets
        breaking reach-widened widget-operator check.example.com/namespaceSelector
        breaking reach-widened widget-operator check.example.com/rules
        breaking timeout-shortened widget-operator check.example.com/timeoutSeconds
        breaking variable-removed widget-operator-v1-5-0 REGION
        breaking version-not-served widgets.example.com v1beta1
        critical field-removed widgets.example.com spec.colour
        critical type-changed widgets.example.com spec.size
        info image-updated widget-operator-v1-5-0 manager
        info setting-follows-release widget-operator-v1-5-0 --agent
        info webhook-relaxed widget-operator check.example.com/objectSelector
        warning condition-changed widget-operator WidgetsStuck
        warning configuration-changed widget-settings-g2h4k6m8t9 config.yaml
        warning configuration-changed widget-settings-g2h4k6m8t9 config.yaml
        warning dangerous-permission-gained widget-operator list/secrets
        warning labels-changed widget-operator WidgetsStuck
        warning setting-changed widget-operator-v1-5-0 --workers
        warning setting-changed widget-operator-v1-5-0 API_TOKEN
        warning versions-skipped tests/diff/fixtures/new version";
    assert_eq!(changes(&report, ""), expected.lines().map(str::trim).collect::<Vec<_>>());
    let what =
        |subject: &str| &items(&report["changes"]).iter().find(|each| each["subject"] == subject).unwrap()["what"];
    assert_eq!(what("widget_queue_depth"), "gone, and read by WidgetsStuck");
    assert_eq!(what("widget_errors_total"), "gone, and read by WidgetErrors");
    assert!(!["token-value", "password-value"].iter().any(|secret| report.to_string().contains(secret)));
}

#[test]
fn judges_each_object_and_tells_the_steps_in_order() {
    let report = report(&[OLD, NEW, "--objects", STORED]);
    assert_eq!(
        objects(&report),
        ["fine ok", "sized refused spec.size", "tinted pruned spec.colour", "veteran version-not-served"]
    );
    let steps: Vec<_> =
        items(&report["steps"]).iter().map(|step| step["text"].as_str().unwrap().split(' ').next().unwrap()).collect();
    assert_eq!(steps, ["Back", "Change", "Move", "Store", "Grant", "Apply", "Apply"]);
    assert_eq!(report["rollback"]["open"], false);
}

#[test]
fn an_object_that_was_already_refused_does_not_fail_the_gate() {
    let folder = TempDir::new().unwrap();
    let broken = "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: broken}, spec: {owner: 1}}";
    let report = report(&[OLD, NEW, "--objects", &write(&folder, "a.yaml", broken), "--fail-on", "objects"]);
    assert_eq!(objects(&report), ["broken refused spec.owner"]);
    assert_eq!((&report["objects"][0]["alreadyRefused"], &report["failed"]), (&json!(true), &json!(false)));
}

#[test]
fn permissions_are_compared_after_aggregation_and_in_their_scope() {
    let release = |binding: &str, rule: &str| {
        format!(
            "
kind: ClusterRole
metadata: {{name: whole}}
aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{part: 'yes'}}}}]}}
---
kind: ClusterRole
metadata: {{name: part, labels: {{part: 'yes'}}}}
rules: [{{apiGroups: [apps], verbs: [get], {rule}}}]
---
kind: {binding}
metadata: {{name: b, namespace: ns}}
roleRef: {{kind: ClusterRole, name: whole}}
subjects: [{{kind: ServiceAccount, name: s, namespace: ns}}]"
        )
    };
    let old = release("ClusterRoleBinding", "resources: [deployments/scale]");
    let lost = |new: String| {
        changes(&between(&old, &new, &[]), "rbac").iter().any(|line| line.contains("lost part get/deployments/scale"))
    };
    assert!(!lost(release("ClusterRoleBinding", "resources: ['*/scale']")));
    assert!(lost(release("ClusterRoleBinding", "resources: [deployments]")));
    assert!(lost(release("ClusterRoleBinding", "resources: [deployments/scale], resourceNames: [a]")));
    assert!(lost(release("RoleBinding", "resources: [deployments/scale]")));
}

#[test]
fn a_new_storage_version_closes_the_way_back_and_dropping_the_old_one_is_critical() {
    let crd = |versions: &str| {
        format!(
            "kind: CustomResourceDefinition\nmetadata: {{name: a.b}}\nspec: {{names: {{kind: A}}, versions: [{versions}]}}"
        )
    };
    let old = crd("{name: v1, storage: true}");
    let both = between(&old, &crd("{name: v1}, {name: v2, storage: true}"), &[]);
    assert_eq!((&both["failed"], &both["rollback"]["open"]), (&json!(false), &json!(false)));
    assert!(
        items(&both["steps"]).last().unwrap()["commands"][0].as_str().unwrap().contains(r#""storedVersions":["v2"]"#)
    );
    let dropped = between(&old, &crd("{name: v2, storage: true}"), &[]);
    assert!(changes(&dropped, "crd").contains(&"critical stored-version-removed a.b v1".into()));
    let last = items(&dropped["steps"]).last().unwrap()["text"].as_str().unwrap();
    assert!(last.starts_with("Do not upgrade directly") && last.contains("has A in v1 and stores it in v2"), "{last}");

    // Without its webhook, a CRD would only prune what is still stored in an earlier version.
    let plain = crd("{name: v1}, {name: v2, storage: true}");
    let converting = plain.replace("spec: {", "spec: {conversion: {strategy: Webhook}, ");
    assert!(between(&converting, &plain, &[])["steps"].to_string().contains("Store every object again"));
}

#[test]
fn a_release_has_the_version_of_its_operator() {
    let exporter = "kind: DaemonSet\nmetadata: {name: exporter}\nspec: {template: {spec: {containers: [{image: 'a:v9.9.9'}]}}}\n---\n";
    let version = |release: String| between(&release, &release, &[])["releases"][0]["new"]["version"].take();
    let operator = crate::fixture("old/release.yaml");
    assert_eq!(version(format!("{exporter}{}{operator}", exporter.replace("exporter", "other"))), "1.2.0");
    assert_eq!(version(format!("{exporter}{}", operator.split_once("---\n").unwrap().1)), "1.2.0");
    assert_eq!(version(format!("{exporter}{}", exporter.replace("9.9.9", "8.8.8"))), Value::Null);
}

#[test]
fn a_credential_inside_a_setting_is_masked_and_a_network_is_no_version() {
    let release = |password: &str, network: &str| {
        let container = json!({
            "name": "a",
            "command": ["sh", "-c", format!("run --password {password}")],
            "args": [format!("--allow={network}")],
            "env": [{"name": "JAVA_OPTS", "value": format!("-Xmx1g -Ddb.password={password}")}],
        });
        let spec = json!({"template": {"spec": {"containers": [container]}}});
        json!({"kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}).to_string()
    };
    let report = between(&release("hunter2", "10.1.0.0/16"), &release("hunter3", "10.2.0.0/16"), &[]);
    let expected = ["--allow", "-c", "JAVA_OPTS"].map(|path| format!("warning setting-changed a {path}"));
    assert_eq!(changes(&report, "flags"), expected);
    assert!(!report.to_string().contains("hunter"), "{report}");
}

#[test]
fn two_renderings_are_compared_by_behaviour() {
    let render = |version: &str, monitor: &str| {
        let input = format!(
            "
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {{name: main, namespace: shop}}
spec: {{version: {version}, podMonitorSelector: {{}}}}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{name: {monitor}, namespace: shop}}
spec: {{selector: {{}}, podMetricsEndpoints: [{{port: web}}]}}"
        );
        run(narthex().args(["render", "-"]), &input).success()
    };
    assert_eq!(
        changes(&between(&render("v3.4.0", "cart"), &render("v3.4.1", "till"), &[]), ""),
        [
            "breaking monitoring-removed shop/prometheus-main job podMonitor/shop/cart/0",
            "info monitoring-added shop/prometheus-main job podMonitor/shop/till/0",
            "warning pods-restart shop/prometheus-main pods",
        ]
    );
}

#[test]
fn the_gate_follows_its_level_and_the_accepted_findings() {
    let folder = TempDir::new().unwrap();
    let gate = |level: &str, accepted: &str| {
        diff(&[OLD, NEW, "--objects", STORED, "--fail-on", level, "--accept", &write(&folder, "a.yaml", accepted)])
    };
    let schema = "- {area: crd, subject: widgets.*, reason: Migrated.}\n";
    let pruned = "- {area: object, subject: Widget tinted, path: spec.colour, reason: Unused.}\n";
    assert_eq!(gate("breaking", "").code, Some(1));
    assert_eq!(gate("never", "").code, Some(0));
    assert_eq!(gate("critical", schema).code, Some(1));
    assert_eq!(gate("critical", &[schema, pruned].concat()).code, Some(0));
    assert_eq!(gate("objects", pruned).code, Some(1));
    let stale = gate("objects", "- {area: object, reason: Test data.}\n- {rule: crd-removed, reason: Old.}").success();
    assert!(stale.contains("Entry 2 of the accepted findings matches nothing"), "{stale}");
    for wrong in ["- {area: crd}", "- {reason: Everything.}", "- {aera: crd, reason: Typo.}", "area: crd"] {
        assert_eq!(gate("breaking", wrong).code, Some(2), "{wrong}");
    }
}
