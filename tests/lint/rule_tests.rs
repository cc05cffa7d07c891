//! `narthex test`, on the example and on edits of it.

use std::fs;

use tempfile::TempDir;

use crate::support::{Run, repository, run, tool};

/// A folder of the user's, in which the commands run.
pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn example() -> Self {
        let project = Self::new();
        for name in ["platform.yaml", "rules.yaml", "shop_test.yaml"] {
            project.write(name, &fs::read_to_string(repository("examples/rule-tests").join(name)).unwrap());
        }
        project
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        fs::write(self.0.path().join(name), text).unwrap();
        self
    }

    #[track_caller]
    fn edit(self, name: &str, old: &str, new: &str) -> Self {
        let text = fs::read_to_string(self.0.path().join(name)).unwrap();
        assert!(text.contains(old), "{name} has no {old}");
        self.write(name, &text.replacen(old, new, 1));
        self
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> Run {
        run(tool(program).args(arguments).current_dir(&self.0), "")
    }

    pub fn narthex(&self, arguments: &[&str]) -> Run {
        self.run(env!("CARGO_BIN_EXE_narthex"), arguments)
    }

    #[track_caller]
    fn says(&self, arguments: &[&str], code: i32, expected: &[&str]) {
        let outcome = self.narthex(&[&["test", "shop_test.yaml"], arguments].concat());
        let said = outcome.stdout + &outcome.stderr;
        assert!(outcome.code == Some(code) && expected.iter().all(|it| said.contains(it)), "{expected:?}:\n{said}");
        assert!(!said.contains("narthex-"), "a temporary file is named:\n{said}");
    }
}

const PLATFORM: &[&str] = &["-f", "platform.yaml"];

fn with_setting(setting: &str) -> Project {
    Project::example().edit("platform.yaml", "  ruleSelector: {}\n", &format!("  ruleSelector: {{}}\n  {setting}\n"))
}

#[test]
fn the_example_passes_only_under_its_workload() {
    let project = Project::example();
    let expected = "ok   shop_test.yaml under Prometheus monitoring/main\n1 passed, 0 failed\n";
    assert_eq!(project.narthex(&["test", "-f", ".", "shop_test.yaml"]).success(), expected);
    let unenforced =
        "rules.yaml:9: PrometheusRule shop/alerts: ShopErrors runs as sum(rate(shop_errors_total[5m])) > 1";
    project.says(&[], 1, &["FAIL shop_test.yaml with no workload", "got:", unenforced, "has no Alertmanager"]);
}

#[test]
fn a_rule_that_would_not_run_fails_its_tests() {
    let picky = Project::example().edit("platform.yaml", "ruleSelector: {}", "ruleSelector: {matchLabels: {a: b}}");
    picky.says(PLATFORM, 1, &["rules.yaml:4: PrometheusRule shop/alerts would not run", "wants label a=b"]);
    let broken = Project::example().edit("rules.yaml", "> 1", ">");
    broken.says(PLATFORM, 1, &["rules.yaml:10: PrometheusRule shop/alerts: spec.groups[0].rules[0].expr"]);
    let misspelt = Project::example().edit("rules.yaml", "for:", "fro:");
    misspelt.says(PLATFORM, 1, &["rules.yaml:11: PrometheusRule shop/alerts", "unknown field"]);
}

#[test]
fn the_workloads_settings_apply() {
    // The rate is over 1 from the fourth minute, so at these intervals the alert has not been pending for long enough.
    with_setting("evaluationInterval: 7m").says(PLATFORM, 1, &["got:[]"]);
    with_setting("ruleQueryOffset: 5m").says(PLATFORM, 1, &["got:[]"]);
    Project::example().edit("rules.yaml", "    rules:", "    interval: 7m\n    rules:").says(PLATFORM, 1, &["got:[]"]);
    let slow = "  groups:\n  - {name: slow, interval: 7m, rules: [{record: a, expr: b}]}";
    Project::example().edit("rules.yaml", "  groups:", slow).says(PLATFORM, 0, &["the groups run every 30s to 7m"]);
    let own =
        with_setting("evaluationInterval: 7m").edit("shop_test.yaml", "tests:", "evaluation_interval: 1m\ntests:");
    own.says(PLATFORM, 0, &[]);

    let template = "annotations: {a: '{{ $externalLabels.prometheus_replica }} {{ $externalURL }}'}\n      for:";
    let expected = "exp_annotations: {a: prometheus-main-0 https://a.example}\n      exp_receivers:";
    with_setting("externalUrl: https://a.example\n  enableFeatures: [promql-experimental-functions]")
        .edit("rules.yaml", "for:", template)
        .edit("rules.yaml", "sum(rate(shop_errors_total[5m]))", "limitk(1, sum(rate(shop_errors_total[5m])))")
        .edit("shop_test.yaml", "exp_receivers:", expected)
        .says(PLATFORM, 0, &[]);
}

#[test]
fn a_file_runs_under_each_workload_that_selects_its_rules() {
    let second = "---\n{apiVersion: monitoring.coreos.com/v1, kind: ThanosRuler, metadata: {name: ruler, namespace: shop}, \
        spec: {ruleSelector: {}, queryEndpoints: [a]}}\n---\n";
    let project = Project::example().edit("platform.yaml", "---\n", second);
    project.says(PLATFORM, 1, &["FAIL shop_test.yaml under ThanosRuler shop/ruler", "by URL", "1 passed, 1 failed"]);
    project.says(&[PLATFORM, &["--workload", "monitoring/main"]].concat(), 0, &["1 passed, 0 failed"]);
    project.says(&[PLATFORM, &["--workload", "other"]].concat(), 2, &["no Prometheus or ThanosRuler other"]);
}

#[test]
fn an_alert_is_routed_with_the_labels_that_it_is_sent_with() {
    let wrong = "shop_test.yaml:12: ShopErrors should reach [shop/team/pager], and reaches";
    let elsewhere = Project::example().edit("platform.yaml", "cluster: production", "cluster: test");
    let labels =
        r#"{alertname="ShopErrors", cluster="test", namespace="shop", prometheus="monitoring/main", severity="page"}"#;
    elsewhere.says(PLATFORM, 1, &[&format!("{wrong} [shop/team/chat]"), labels]);

    let relabeled = |rule: &str| {
        Project::example().edit("platform.yaml", "port: web", &format!("port: web, alertRelabelings: [{rule}]"))
    };
    relabeled("{action: labeldrop, regex: namespace}").says(PLATFORM, 1, &["reaches [nobody]", "notifies nobody"]);
    let dropped = relabeled("{action: drop, sourceLabels: [severity], regex: page}");
    dropped.says(PLATFORM, 1, &[&format!("{wrong} []"), "relabeling drops it, by severity"]);
    dropped.edit("shop_test.yaml", "[shop/team/pager]", "[]").says(PLATFORM, 0, &[]);

    let rejected = Project::example().edit("rules.yaml", "receiver: chat", "receiver: cat");
    rejected.says(PLATFORM, 1, &["reaches [nobody]", "rules.yaml:19: AlertmanagerConfig shop/team"]);
    let lost = Project::example().edit("platform.yaml", "alertmanager-operated", "alertmanager-operatd");
    lost.says(PLATFORM, 1, &["leads to no Alertmanager", "platform.yaml:13", "did you mean alertmanager-operated?"]);
}

#[test]
fn a_file_means_what_it_does_to_promtool() {
    let rules = "groups: [{name: g, rules: [{alert: A, expr: m, labels: {a: 'yes', b: '012', value: '1.0'}}]}]";
    let tests = "\
rule_files: ['plain-*.yaml']
tests:
- input_series: [{series: m, values: 1}]
  alert_rule_test:
  - {alertname: A, eval_time: 0, exp_alerts: [{exp_labels: {<<: &some {a: yes, b: 012}, value: 1.0}}]}
  promql_expr_test:
  - {expr: m / 0, exp_samples: [{labels: '{}', value: .inf}]}
  - expr: 1e3
    exp_samples:
    - value: 1.0E+03
";
    let project = Project::new();
    project.write("plain-rules.yaml", rules).write("shop_test.yaml", tests);
    for promtool in ["promtool", "promtool2"] {
        project.run(promtool, &["test", "rules", "shop_test.yaml"]).success();
        project.says(&["--promtool", promtool], 0, &["ok   shop_test.yaml with no workload\n1 passed"]);
    }
    let platform = repository("examples/rule-tests/platform.yaml");
    project.says(&["-f", platform.to_str().unwrap()], 0, &["plain-rules.yaml is no PrometheusRule"]);
    let project = project.edit("plain-rules.yaml", "expr: m", "expr: m +");
    project.says(&[], 1, &["plain-rules.yaml: 1:"]);
    let without_rules = "tests: [{promql_expr_test: [{expr: '1', exp_samples: [{value: 1}]}]}]";
    project.write("shop_test.yaml", without_rules).says(&[], 0, &["1 passed"]);
}

#[test]
fn a_mistake_in_the_setup_is_named_where_the_user_made_it() {
    let edited = |old, new| Project::example().edit("shop_test.yaml", old, new);
    edited("eval_time", "at").says(PLATFORM, 1, &["shop_test.yaml:9: field at not found"]);
    edited("[rules.yaml]", "[rule.yaml]").says(PLATFORM, 2, &["shop_test.yaml:2: no file matches rule.yaml"]);
    edited("[rules.yaml]", "[platform.yaml]").says(&[], 2, &["hold no PrometheusRule"]);
    edited("[shop/team/pager]", "pager").says(PLATFORM, 2, &["shop_test.yaml:12", "must be a list"]);
    edited("tests:", "rule_files: []\ntests:").says(PLATFORM, 2, &["rule_files is written twice"]);
    edited("tests:", "test:").says(PLATFORM, 2, &["shop_test.yaml has no list of tests"]);
    edited("- name: those", "---\ntests:\n- name: those").says(PLATFORM, 2, &["has several YAML documents"]);
    edited("tests:", "tests:\n- name: idle").says(PLATFORM, 0, &["shop_test.yaml:4: this test expects nothing"]);
    let misspelt = edited("{alertname: ShopErrors", "{alertname: ShopError");
    misspelt.says(PLATFORM, 0, &["shop_test.yaml:17: no rule is named ShopError; did you mean ShopErrors?"]);

    let project = Project::example().edit("rules.yaml", "    rules:", "    labels: {a: b}\n    rules:");
    let too_old = ["rules.yaml:6: PrometheusRule shop/alerts", "field labels not found", "promtool is 2."];
    project.says(&[PLATFORM, &["--promtool", "promtool2"]].concat(), 1, &too_old);
    project.says(&["--promtool", "absent"], 2, &["absent is not installed", "--promtool"]);
    project.says(&["--promtool", "true"], 2, &["true does not answer as promtool"]);
}

#[test]
fn an_override_is_applied_as_the_workload_would_and_is_named() {
    let rules = r#"{"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule", "metadata": {"name": "r"},
        "spec": {"groups": [{"name": "g", "rules": [{"alert": "Off", "expr": "m > 1"}, {"alert": "High", "expr": "m > 1"}]}]}}"#;
    let test = "{rule_files: [rules.yaml], tests: [{input_series: [{series: m, values: '5'}], \
                alert_rule_test: [{alertname: 'Off', eval_time: 0s}, {alertname: High, eval_time: 0s}]}]}";
    let project = Project::new();
    project.write("rules.yaml", rules).write("test.yaml", test);
    for (entry, code, says) in [
        ("{alert: High, threshold: 9}", 0, "note: Off is disabled by AlertOverride default/o"),
        ("{alert: High, threshold: 2}", 1, "High runs as m > 2"),
        ("{alert: High}", 1, "AlertOverride default/o: spec.rules[1]: changes nothing"),
    ] {
        let spec = format!("{{rules: [{{alert: 'Off', disabled: true}}, {entry}]}}");
        project.write(
            "o.yaml",
            &format!("apiVersion: narthex.io/v1alpha1\nkind: AlertOverride\nmetadata: {{name: o}}\nspec: {spec}"),
        );
        let run = project.narthex(&["test", "test.yaml", "-f", "o.yaml"]);
        assert!(run.code == Some(code) && run.stdout.contains(says), "{run:?}");
    }
}
