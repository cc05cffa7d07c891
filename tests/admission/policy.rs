//! Each kind of rule, in each mode.

use std::fs;

use serde_json::json;

use crate::support::{condition, equal, eventually, repository};
use crate::{Guarded, expect, manifest, rule, stored};

fn monitor(name: &str, endpoints: &str) -> String {
    manifest("ServiceMonitor", name, &format!("{{selector: {{}}, endpoints: [{endpoints}]}}"))
}

fn example() -> String {
    fs::read_to_string(repository("examples/policy/policy.yaml")).unwrap()
}

#[test]
fn the_example_policy_holds_for_tenants() {
    let team = Guarded::new("tenant", &[]);
    team.set_policy(
        &example().replace("monitors: 20, endpoints: 40, rules: 200", "monitors: 2, endpoints: 3, rules: 1"),
    );
    let hasty = monitor("a", "{interval: 5s}");
    expect(&team.dry_run(&hasty), true, &[]);
    team.kubectl(&["label", "namespace", "tenant", "tier=tenant"]);
    eventually("the namespace's rules apply", || team.dry_run(&hasty).code != Some(0));
    expect(
        &team.dry_run(&hasty),
        false,
        &["Forbidden", "spec.endpoints[0].interval: 5s is too short (policy rule fair-share)"],
    );

    // Defaults.
    team.apply(monitor("a", "{}"));
    let first = team.get("servicemonitor/a");
    assert_eq!(
        (&first["metadata"]["labels"], &first["spec"]["sampleLimit"]),
        (&json!({"prometheus": "shared"}), &json!(10000))
    );
    team.try_kubectl(&["replace", "-f", "-"], &monitor("a", "{}")).success();
    assert_eq!(team.get("servicemonitor/a")["metadata"]["generation"], 1);
    let own = stored(
        team.dry_run(
            &monitor("b", "{}")
                .replace("name: b", "name: b, labels: {prometheus: own}")
                .replace("selector", "sampleLimit: 5, selector"),
        ),
    );
    assert_eq!((&own["metadata"]["labels"], &own["spec"]["sampleLimit"]), (&json!({"prometheus": "own"}), &json!(5)));

    // Quotas.
    team.apply(monitor("b", "{}, {}"));
    eventually("the monitors are counted", || team.dry_run(&monitor("c", "{}")).stderr.contains("has 3 monitors"));
    expect(&team.try_apply(monitor("a", "{}, {}")), false, &["has 4 endpoints, and its quota is 3"]);
    team.apply(monitor("b", "{}"));
    expect(&team.dry_run(&rule("up").replace("rules: [", "rules: [{record: a, expr: up}, ")), false, &["has 2 rules"]);

    // Containers.
    let server =
        |fields: &str| manifest("Prometheus", "p", &format!("{{securityContext: {{runAsUser: 1000}}, {fields}}}"));
    let resources = json!({"requests": {"cpu": "1", "memory": "256Mi"}, "limits": {"memory": "2Gi"}});
    assert_eq!(stored(team.dry_run(&server("resources: {requests: {cpu: '1'}}")))["spec"]["resources"], resources);
    for (fields, path) in [
        ("image: quay.io/prometheus-fork/prometheus", "spec.image"),
        ("initContainers: [{name: a, image: busybox}]", "spec.initContainers[0].image"),
        (
            "containers: [{name: prometheus, securityContext: {runAsUser: 0}}]",
            "spec.containers[0].securityContext.runAsUser",
        ),
        (
            "containers: [{name: a, image: quay.io/prometheus/busybox, securityContext: {privileged: true}}]",
            "spec.containers[0].securityContext.privileged",
        ),
    ] {
        expect(&team.dry_run(&server(fields)), false, &[path, "policy rule safe-workloads"]);
    }

    // Warned of, and only audited.
    let unlabelled = team.dry_run(&rule("up"));
    expect(&unlabelled, true, &[r#"alert "A" must have severity"#, r#"alert "A" must have summary"#]);
    assert!(!unlabelled.stderr.contains("runbook"));
    let removal = manifest("AlertOverride", "a", "{rules: [{alert: A, labels: {severity: ''}}]}");
    expect(&team.dry_run(&removal), true, &["spec.rules[0].labels: every alert must have severity"]);
    let log = team.operator.log();
    for (rule, verdict) in [
        ("selected-and-bounded", "mutated"),
        ("fair-share", "passed"),
        ("fair-share", "denied"),
        ("routable-alerts", "warned"),
        ("runbooks", "audited"),
    ] {
        let decision = format!("rule={rule} verdict={verdict}");
        assert!(
            log.lines()
                .any(|line| [" user=", " namespace=tenant name=", &decision].iter().all(|part| line.contains(part))),
            "{decision}"
        );
        assert!(team.reports(&[&format!(r#"narthex_policy_decisions_total{{rule="{rule}",verdict="{verdict}"}}"#)]));
    }
}

#[test]
fn older_objects_show_what_they_break_and_a_broken_edit_changes_nothing() {
    let team = Guarded::new("older", &[]);
    team.apply(monitor("a", "{interval: 5s}"));
    team.apply(manifest("Alertmanager", "a", "{}"));
    team.set_policy("{version: 1, rules: [{name: calm, mode: enforce, minScrapeInterval: 1m, noRoot: true, defaults: {sampleLimit: 1}}]}");
    let violations = || team.get("servicemonitor/a")["status"]["policyViolations"].clone();
    let expected = "spec.endpoints[0].interval: 5s is too short (policy rule calm); use 1m or more (and 1 more)";
    eventually("the monitor's status says so", || equal(violations(), json!([expected])));
    team.wait_for("alertmanager/a", "PolicyCompliant", "False");
    assert!(team.reports(&["narthex_policy_violation{", r#"kind="ServiceMonitor""#, r#"rule="calm""#]));
    team.kubectl(&["label", "servicemonitor/a", "still=possible"]);

    team.set_policy("{version: 1, rules: [{name: calm, mode: enforce, minScrapeIntervall: 1s}]}");
    assert!(team.operator.log().contains("rules[0].minScrapeIntervall"));
    assert!(team.reports(&["narthex_policy_last_load_successful 0"]));
    expect(&team.dry_run(&monitor("b", "{interval: 5s}")), false, &["policy rule calm"]);

    team.set_policy("{}");
    assert!(team.reports(&["narthex_policy_last_load_successful 1"]));
    eventually("the statuses are clear", || {
        violations().is_null() && condition(&team.get("alertmanager/a"), "PolicyCompliant").is_null()
    });
    assert!(!team.reports(&["narthex_policy_violation{"]));
}
