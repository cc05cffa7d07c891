//! `narthex render`, and what all commands have in common.

pub mod support;

use std::io::Read;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use support::{Run, narthex, run};

const INPUT: &str = "
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: main}
spec: {serviceMonitorSelector: {}, ruleSelector: {}}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {token: hidden-token}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: shop}
spec:
  selector: {}
  endpoints: [{port: web, authorization: {credentials: {name: login, key: token}}}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: shop}
spec:
  groups: [{name: shop, rules: [{alert: Down, expr: up == 0}]}]
";

fn render(flags: &[&str], input: &str) -> Run {
    run(narthex().args(["render", "-"]).args(flags), input)
}

#[test]
fn the_same_input_gives_the_same_objects_with_a_stable_uid() {
    let objects = render(&[], INPUT).success();
    assert_eq!(objects, render(&[], INPUT).success());
    let rule_file = regex::Regex::new(r"default-shop-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.yaml").unwrap();
    assert!(rule_file.is_match(&objects), "{objects}");
    assert_eq!(objects.matches("\nkind: StatefulSet\n").count(), 1);
}

#[test]
fn secrets_are_masked_unless_asked_for() {
    let masked = render(&["--config"], INPUT).success();
    assert!(masked.contains("scrape_interval: 30s") && masked.contains("alert: Down"), "{masked}");
    assert!(!masked.contains("hidden-token"));
    assert!(render(&["--config", "--show-secrets"], INPUT).success().contains("credentials: hidden-token"));
}

#[test]
fn a_rejected_object_is_named_and_the_rest_is_rendered() {
    let rendered = render(&["--config"], &INPUT.replace("port: web", "prot: web"));
    assert_eq!(rendered.code, Some(1));
    assert!(rendered.stderr.contains("ServiceMonitor default/shop: spec.endpoints[0].prot"), "{}", rendered.stderr);
    assert!(rendered.stdout.contains("alert: Down") && !rendered.stdout.contains("serviceMonitor/"));
}

#[test]
fn unreadable_input_exits_with_2_and_names_the_line() {
    let rendered = render(&[], "a: 1\nb: [\n");
    assert_eq!(rendered.code, Some(2));
    assert!(rendered.stderr.contains("<stdin>: line "), "{}", rendered.stderr);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut child = narthex().arg("crds").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 1]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""));
}

#[test]
fn each_command_has_an_example_and_completions() {
    let completions = run(narthex().args(["completions", "bash"]), "").success();
    let commands = "operator admission-webhook render lint test explain top test-alert plan hand-back diff crds \
                    dashboards completions";
    for command in commands.split(' ') {
        let help = run(narthex().args([command, "--help"]), "").success();
        assert!(help.split_once("Example").is_some_and(|(_, example)| example.contains("narthex")), "{help}");
        assert!(completions.contains(command));
    }
}

#[test]
fn a_ca_that_the_workload_names_is_mounted() {
    let ca = rcgen::generate_simple_self_signed(["ca".to_owned()]).unwrap().cert.pem();
    let tls = json!({"ca": {"configMap": {"name": "trust", "key": "ca.crt"}}});
    let spec =
        json!({"probeSelector": {}, "alerting": {"alertmanagers": [{"name": "am", "port": "web", "tlsConfig": tls}]}});
    let input = [
        json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "main"}, "spec": spec}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "trust"}, "data": {"ca.crt": ca}}),
    ]
    .map(|object| object.to_string())
    .concat();
    assert!(render(&["--config"], &input).success().contains("ca_file: /etc/prometheus/certs/1_default_trust_ca.crt"));
    let objects = render(&[], &input).success();
    let asset = objects.lines().find(|line| line.contains("1_default_trust_ca.crt:")).expect(&objects);
    assert!(asset.contains(&BASE64_STANDARD.encode(&ca)), "{asset}");
}
