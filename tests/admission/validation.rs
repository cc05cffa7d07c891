//! What is denied, warned of and let through without a policy.

use serde_json::json;

use crate::support::eventually;
use crate::{Guarded, expect, manifest, rule, stored};

/// For each kind: a spec with a gap, a value for it that works, one that the schema takes and that cannot, and its path.
const KINDS: [[&str; 5]; 12] = [
    ["Prometheus", "{version: '%'}", "v3.5.0", "latest", "spec.version"],
    ["PrometheusAgent", "{version: '%'}", "v3.5.0", "v2.20.0", "spec.version"],
    ["Alertmanager", "{version: '%'}", "v0.28.0", "v9.0.0", "spec.version"],
    ["ThanosRuler", "{queryEndpoints: [%]}", "query.example", "", "spec"],
    [
        "ServiceMonitor",
        "{selector: {}, endpoints: [{interval: 10s, scrapeTimeout: %}]}",
        "5s",
        "1m",
        "spec.endpoints[0].scrapeTimeout",
    ],
    [
        "PodMonitor",
        "{selector: {}, podMetricsEndpoints: [{relabelings: [{action: labeldrop, regex: '%'}]}]}",
        "a",
        "(?=a)",
        "spec.podMetricsEndpoints[0].relabelings[0].regex",
    ],
    [
        "Probe",
        "{prober: {url: blackbox.example}, targets: {%}}",
        "staticConfig: {static: [a.example]}",
        "",
        "spec.targets",
    ],
    ["ScrapeConfig", "{relabelings: [{action: hashmod, targetLabel: a, %}]}", "modulus: 2", "", "spec.relabelings[0]"],
    [
        "PrometheusRule",
        "{groups: [{name: g, rules: [{alert: A, expr: up == 0, annotations: {a: '{{ % }}'}}]}]}",
        "$value",
        "$valeu",
        "spec.groups[0].rules[0].annotations.a",
    ],
    ["AlertmanagerConfig", "{route: {receiver: %}, receivers: [{name: a}]}", "a", "b", "spec.route.receiver"],
    [
        "AlertOverride",
        "{rules: [{alert: A, annotations: {a: '{{ % }}'}}]}",
        "$value",
        "$valeu",
        "spec.rules[0].annotations.a",
    ],
    [
        "Silence",
        "{matchers: [{name: a, matchType: '=~', value: '%'}], comment: c, endsAt: '2999-01-01T00:00:00Z'}",
        "b",
        "(",
        "spec.matchers[0].value",
    ],
];

#[test]
fn mistakes_are_denied_and_what_may_yet_work_is_warned_of() {
    let team = Guarded::new("mistakes", &[]);
    for [kind, spec, good, bad, path] in KINDS {
        expect(&team.dry_run(&manifest(kind, "a", &spec.replace('%', good))), true, &[]);
        let invalid = format!(r#"The {kind} "a" is invalid: {path}"#);
        expect(&team.dry_run(&manifest(kind, "a", &spec.replace('%', bad))), false, &[&invalid]);
    }
    assert!(team.reports(&["narthex_admission_decisions_total", r#"webhook="validate",decision="denied""#]));

    expect(&team.dry_run(&rule("up")), true, &["Warning: nothing selects PrometheusRule mistakes/r yet"]);
    team.apply(manifest(
        "Prometheus",
        "old",
        "{version: v2.46.0, ruleSelector: {}, podMonitorSelector: {matchLabels: {a: b}}}",
    ));
    eventually("the rule is selected", || team.dry_run(&rule("up == 0")).stderr.is_empty());
    expect(&team.dry_run(&rule("up > 30d")), true, &["Prometheus mistakes/old will reject this object", "2.54"]);

    let secret = "{name: login, key: a}";
    let monitor = manifest(
        "PodMonitor",
        "m",
        &format!("{{selector: {{}}, podMetricsEndpoints: [{{authorization: {{credentials: {secret}}}}}]}}"),
    );
    let server = manifest(
        "Prometheus",
        "p",
        &format!(
            "{{probeSelector: {{}}, remoteWrite: [{{url: 'https://a.example', authorization: {{credentials: {secret}}}}}]}}"
        ),
    );
    let missing = "Secret mistakes/login does not exist";
    expect(&team.dry_run(&monitor), true, &[missing, "Prometheus mistakes/old wants label a=b"]);
    expect(&team.dry_run(&server), true, &[missing]);
    team.kubectl(&["create", "secret", "generic", "login", "--from-literal=a=hunter2"]);
    eventually("the Secret is noticed", || !team.dry_run(&monitor).stderr.contains(missing));

    // Too large to be judged on a serving thread.
    let long = vec!["up"; 20_000].join(" or ");
    expect(&team.dry_run(&rule(&long)), true, &[]);
    expect(&team.dry_run(&rule(&format!("{long} or"))), false, &["expected an expression"]);
}

#[test]
fn upstreams_routes_validate_and_mutate() {
    let team = Guarded::new("routes", &[]);
    let validating = [
        ("/admission-prometheusrules/validate", "prometheusrules"),
        ("/admission-alertmanagerconfigs/validate", "alertmanagerconfigs"),
    ];
    team.route(&validating, &[("/admission-prometheusrules/mutate", "prometheusrules")], "Fail");
    let unquoted = rule("up == 0").replace("alert: A", "alert: A, labels: {priority: 1, a/b: true}");
    let mutated = eventually("the new routes are called", || {
        let found = team.dry_run(&unquoted);
        (found.stdout.contains("prometheus-operator-validated") && found.stderr.contains("Warning"))
            .then(|| stored(found))
    });
    assert_eq!(mutated["spec"]["groups"][0]["rules"][0]["labels"], json!({"priority": "1", "a/b": "true"}));
    eventually("both routes deny", || {
        let broken = manifest("AlertmanagerConfig", "a", "{route: {receiver: nobody}}");
        let denials = [team.dry_run(&rule("rate(up)")).stderr, team.dry_run(&broken).stderr];
        denials[0].contains("needs a range vector") && denials[1].contains("spec.route.receiver")
    });
}

#[test]
fn a_broken_object_can_be_relabelled_and_an_absent_operator_locks_nothing() {
    let mut team = Guarded::new("outage", &[]);
    team.route(&[("/validate", "probes")], &[], "Fail");
    let broken = rule("up ==").replace("{name: r}", "{name: r, finalizers: [example.com/hold]}");
    eventually("rules go unchecked", || team.try_apply(&broken).code == Some(0));
    team.route(&[("/validate", "*")], &[("/mutate", "*")], "Fail");
    eventually("rules are checked", || team.dry_run(&rule("up +")).stderr.contains("expected an expression"));

    team.kubectl(&["label", "prometheusrule/r", "team=a"]);
    expect(&team.try_apply(broken.replace("alert: A", "alert: B")), false, &["expected an expression"]);
    team.kubectl(&["delete", "prometheusrule/r", "--wait=false"]);
    team.patch("prometheusrule/r", json!({"metadata": {"finalizers": null}}));
    assert_eq!(team.find("prometheusrule/r"), None);

    team.operator.kill();
    expect(&team.dry_run(&rule("up")), false, &["failed calling webhook"]);
    team.kubectl(&["create", "configmap", "unaffected"]);
    team.route(&[("/validate", "*")], &[("/mutate", "*")], "Ignore");
    eventually("objects are admitted unchecked", || team.dry_run(&rule("up ==")).code == Some(0));
}

#[test]
fn advice_is_given_at_admission_and_in_the_status_until_it_is_silenced() {
    let team = Guarded::new("advice", &[]);
    let server = |version| {
        manifest("Prometheus", "p", &format!("{{version: {version}, ruleSelector: {{}}, probeSelector: {{}}}}"))
    };
    team.apply(server("v2.53.0"));
    let advice = "the alert fires whatever the value is";
    expect(&team.try_apply(rule("rate(a[5m])")), true, &["Warning: spec.groups[0].rules[0].expr", advice]);
    let condition = || team.get("prometheusrule/r")["status"]["bindings"][0]["conditions"][0].clone();
    eventually("the status warns", || condition()["message"].as_str().is_some_and(|text| text.contains(advice)));
    assert_eq!(condition()["status"], "True");

    let alerts: Vec<_> = (0..20).map(|number| format!("{{alert: A{number}, expr: up}}")).collect();
    let groups =
        format!("{{groups: [{{name: g, rules: [{}, {{alert: B, expr: 'count(a) == 0'}}]}}]}}", alerts.join(", "));
    let folded = ["(the same 19 more times)", "[AlwaysFires]", "[EmptyResult]"];
    expect(&team.try_apply(manifest("PrometheusRule", "r", &groups)), true, &folded);
    eventually("the status folds them too", || folded.iter().all(|part| condition().to_string().contains(part)));

    team.kubectl(&["annotate", "prometheusrule/r", "narthex.io/silence=AlwaysFires"]);
    eventually("the status is silent", || !condition().to_string().contains(advice));
    assert_eq!(team.try_apply(rule("rate(b[5m])")).stderr, "");

    team.apply(rule("holt_winters(a[5m], 0.5, 0.5) > 1").replace("{name: r}", "{name: smooth}"));
    team.apply(rule(r#"a_bucket{le="1"} > 1"#).replace("{name: r}", "{name: bucket}"));
    let edit = |version| team.try_kubectl(&["apply", "--dry-run=server", "-f", "-"], &server(version));
    eventually("the new version is tried on both", || {
        let said = edit("v3.5.0").stderr;
        said.contains("3.5.0 rejects PrometheusRule advice/smooth")
            && said.contains("changes PrometheusRule advice/bucket")
    });
    assert!(!edit("v2.55.0").stderr.contains("PrometheusRule"));
}
