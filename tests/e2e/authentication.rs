//! `examples/authentication`: the quick start behind a password.

use serde_json::{Value, json};

use crate::fixtures::{apply_example, notification};
use crate::support::{Cluster, Namespace, equal, eventually, items, object, run, tool};

const SERVERS: [(&str, u16); 2] = [("prometheus-main-0", 9090), ("alertmanager-main-0", 9093)];
const OUR_PODS: &str = "app.kubernetes.io/managed-by=prometheus-operator";

fn get(home: &Namespace, password: &str, (pod, port): (&str, u16), path: &str) -> Result<String, String> {
    let url = format!("http://admin:{password}@{}{path}", home.server(pod, port).address);
    let answer = home.try_kubectl(&["exec", "deployment/receiver", "--", "wget", "-qO-", &url], "");
    if answer.code == Some(0) { Ok(answer.stdout) } else { Err(answer.stderr) }
}

fn value_of(home: &Namespace, password: &str, query: &str) -> Result<Value, String> {
    let query: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
    let answer = get(home, password, SERVERS[0], &format!("/api/v1/query?query={query}"))?;
    Ok(serde_json::from_str::<Value>(&answer).unwrap()["data"]["result"][0]["value"][1].clone())
}

/// Prometheus's counters of alerts that it could not send, as they are now and not as they were last scraped.
fn failures_to_send(home: &Namespace, password: &str) -> Vec<String> {
    let metrics = get(home, password, SERVERS[0], "/metrics").unwrap();
    metrics.lines().filter(|line| line.starts_with("prometheus_notifications_errors_total")).map(String::from).collect()
}

/// Adds a rule, which has to be reloaded, and waits for its notification.
fn fire(home: &Namespace, alert: &str) {
    let rule = json!({"alert": alert, "expr": "vector(1)", "labels": {"namespace": home.name}});
    home.apply(object("PrometheusRule", &alert.to_lowercase(), json!({"groups": [{"name": alert, "rules": [rule]}]})));
    notification(home, alert);
}

#[track_caller]
fn assert_closed(home: &Namespace) {
    for (pod, port) in SERVERS {
        let refusal = home.server(pod, port).try_get("/metrics").unwrap_err();
        assert!(refusal.starts_with("401"), "{refusal}");
    }
    let refusal = home.server(SERVERS[0].0, 8080).try_get("/server/metrics").unwrap_err();
    assert!(refusal.starts_with("401"), "{refusal}");
}

#[test]
fn the_quick_start_works_behind_a_password_and_through_its_rotation() {
    let home = Cluster::full().namespace("access-password");
    let example = run(tool("kubectl").args(["kustomize", "examples/authentication"]), "").success();
    // The operator's own monitor is left to the real quick start.
    home.apply(example.replace("quickstart", &home.name).replace("- narthex\n", "- none\n"));
    apply_example(&home, "annotations/pod-monitor.yaml");
    notification(&home, "QuickStartWorks");
    assert_closed(&home);

    let annotations = ["prometheus.io/scrape=true", "prometheus.io/port=9100"];
    home.kubectl(&[&["annotate", "pods", "-l", "app.kubernetes.io/name=node-exporter"][..], &annotations].concat());
    for (query, count) in [(r#"sum(up{job=~".*-operated"})"#, "2"), (r#"sum(up{job=~".*/annotated-pods"})"#, "1")] {
        eventually(query, || equal(value_of(&home, "change-me", query)?, count));
    }
    eventually("the operator has followed the alert", || {
        let rule = home.get("prometheusrule/node");
        let ways = items(&rule["status"]["bindings"][0]["paging"]["alerts"]);
        let way = ways.iter().find(|way| way["alert"] == "QuickStartWorks").ok_or(rule["status"].to_string())?;
        equal(
            items(&way["steps"]).last().map(|step| step["finding"].clone()),
            Some("notifications by webhook succeed".into()),
        )
    });
    let narthex = |arguments: &[&str]| run(home.cluster.narthex().args(arguments).args(["-n", &home.name]), "");
    eventually("explain has asked the server", || {
        let report = narthex(&["explain", "amcfg/node"]).stdout;
        if report.contains("in alertmanager-main-0") { Ok(()) } else { Err(report) }
    });
    let tested = narthex(&["test-alert", "node"]);
    assert!(tested.stdout.contains("neither silenced nor inhibited"), "{}{}", tested.stdout, tested.stderr);

    // The first alerts may have come before Alertmanager was listening, so the counter need not be 0.
    let (before, failures) = (home.incarnations(OUR_PODS), failures_to_send(&home, "change-me"));
    assert_eq!(failures.len(), 1, "{failures:?}");
    home.patch("secret/web-users", json!({"stringData": {"password": "rotated"}}));
    fire(&home, "DuringRotation");
    for server in SERVERS {
        eventually("the new password works", || get(&home, "rotated", server, "/-/healthy"));
        assert!(get(&home, "change-me", server, "/-/healthy").unwrap_err().contains("401"));
    }

    home.delete("secret/web-users");
    home.wait_for("alertmanager/main", "Reconciled", "False");
    fire(&home, "WithoutTheSecret");
    assert_closed(&home);
    assert_eq!(failures_to_send(&home, "rotated"), failures);
    assert_eq!(home.incarnations(OUR_PODS), before);

    home.patch("alertmanager/main", json!({"spec": {"web": null}}));
    eventually("its Secret has gone", || home.find("secret/alertmanager-main.auth").is_none());
    home.server(SERVERS[1].0, SERVERS[1].1).try_get("/metrics").unwrap();
}
