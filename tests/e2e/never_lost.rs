//! Two replicas go through changes that could cost alerts, while an alert that fires must keep firing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixtures::{namespace, prometheus};
use crate::support::{Namespace, condition, equal, eventually, items, object};

const MAIN: &str = "prometheus/main";
const PODS: [&str; 2] = ["prometheus-main-0", "prometheus-main-1"];

fn rule(name: &str, expression: &str, annotation: &str) -> Value {
    let rule = json!({"alert": name, "expr": expression, "annotations": {"text": annotation}});
    object("PrometheusRule", name, json!({"groups": [{"name": name, "interval": "1s", "rules": [rule]}]}))
}

fn monitor(name: &str, endpoint: Value) -> Value {
    object("ServiceMonitor", name, json!({"selector": {}, "endpoints": [endpoint]}))
}

fn start_pair(team: &Namespace, version: &str) {
    // The generated probe looks every 15 seconds, which each replaced pod would wait for. A replica that has just
    // started needs a moment to evaluate its rules before the other goes.
    let eager = json!({"name": "prometheus", "startupProbe": {"periodSeconds": 1, "failureThreshold": 600}});
    let fields = json!({
        "version": version, "replicas": 2, "minReadySeconds": 5, "containers": [eager],
        "ruleSelector": {}, "serviceMonitorSelector": {},
    });
    team.apply(prometheus("main", fields));
    PODS.iter().for_each(|pod| drop(team.ready_pod(pod)));
}

/// The names of the alerts that fire on each pod that answers.
fn firing(team: &Namespace) -> Vec<Vec<String>> {
    let of_pod = |pod: &Value| {
        let address = format!("{}:9090", pod["status"]["podIP"].as_str()?);
        let answer: Value = serde_json::from_str(&team.cluster.try_http_get(&address, "/api/v1/alerts").ok()?).ok()?;
        let alerts = items(&answer["data"]["alerts"]).iter().filter(|alert| alert["state"] == "firing");
        Some(alerts.filter_map(|alert| Some(alert["labels"]["alertname"].as_str()?.to_owned())).collect())
    };
    team.list("pods", "").iter().filter_map(of_pod).collect()
}

fn wait_until_both_fire(team: &Namespace, alerts: usize) {
    eventually("both replicas fire every alert", || {
        equal(Vec::from_iter(firing(team).iter().map(Vec::len)), [alerts; 2])
    });
}

/// Runs `changes`, and fails if at some look one of these alerts fires on no replica, or a container has crashed.
fn while_firing(team: &Namespace, alerts: &[&str], changes: impl FnOnce() + Send) {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let watcher = threads.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                let seen = firing(team).concat();
                assert!(alerts.iter().all(|alert| seen.iter().any(|name| name == alert)), "only {seen:?} fire");
                let has_crashed = |pod: &Value| items(&pod[2]).iter().any(|restarts| *restarts != 0);
                assert!(!team.incarnations("").iter().any(has_crashed), "a container has restarted");
                std::thread::sleep(Duration::from_millis(500));
            }
        });
        let outcome = threads.spawn(changes).join();
        is_done.store(true, Ordering::Relaxed);
        assert!(watcher.join().is_ok() && outcome.is_ok());
    });
}

#[track_caller]
fn wait_until_loaded_by_both(team: &Namespace, text: &str) {
    for pod in PODS {
        eventually(&format!("{pod} has loaded {text}"), || {
            equal(team.server(pod, 9090).try_config()?.contains(text), true)
        });
    }
}

#[test]
fn alerts_keep_firing_while_rules_outgrow_their_mounts_and_the_version_goes_up_and_down() {
    let team = namespace("never-lost");
    let create_large = |name: &str| {
        team.try_kubectl(&["create", "-f", "-"], &rule(name, "vector(1)", &"x".repeat(600_000)).to_string()).success();
    };
    // What each major version writes for this monitor, and the second rule, make the other one exit.
    let mut classic = monitor("classic", json!({"port": "web"}));
    classic["spec"]["scrapeClassicHistograms"] = true.into();
    team.apply(classic);
    let mut mixed = rule("steady", "vector(1)", "");
    let smoothed = json!({"record": "smoothed", "expr": "holt_winters(up[5m], 0.5, 0.5)"});
    mixed["spec"]["groups"][0]["rules"].as_array_mut().unwrap().push(smoothed);
    team.apply(mixed);
    start_pair(&team, "v2.53.3");
    ["b", "c", "d"].into_iter().for_each(create_large);
    wait_until_both_fire(&team, 4);

    while_firing(&team, &["steady", "b", "c", "d"], || {
        create_large("a");
        wait_until_both_fire(&team, 5);
        for (version, key) in
            [("v3.5.3", " always_scrape_classic_histograms: true"), ("v2.53.3", " scrape_classic_histograms: true")]
        {
            team.patch(MAIN, json!({"spec": {"version": version}}));
            wait_until_loaded_by_both(&team, key);
            wait_until_both_fire(&team, 5);
        }
    });
    team.wait_for(MAIN, "ConfigLoaded", "True");
    eventually("the rule that 3.5 refused is back", || {
        team.get("prometheusrule/steady")["status"]["accepted"] == "True"
    });
}

#[test]
fn an_object_that_only_the_real_server_refuses_is_found_and_rejected_alone() {
    let team = namespace("refused");
    let names = ["a", "b", "guilty", "y", "z"];
    let edit = |name: &str, path: &str, tls: Value| {
        monitor(name, json!({"port": "web", "path": format!("/{name}-{path}"), "tlsConfig": tls}))
    };
    names.iter().for_each(|name| team.apply(edit(name, "old", json!({}))));
    team.apply(rule("steady", "vector(1)", ""));
    start_pair(&team, "v3.5.3");
    team.wait_for(MAIN, "ConfigLoaded", "True");
    wait_until_both_fire(&team, 1);
    for pod in PODS {
        // Prometheus reads a job's files at a reload only once it has begun to scrape that job.
        eventually("the job is scraped", || {
            equal(team.server(pod, 9090).try_get("/api/v1/scrape_pools")?.contains("/guilty/"), true)
        });
    }

    while_firing(&team, &["steady"], || {
        // No check of ours can know which files the pod has, and the server's answer names no job.
        let tls = |name| if name == "guilty" { json!({"caFile": "/etc/absent.crt"}) } else { json!({}) };
        team.apply(
            json!({"apiVersion": "v1", "kind": "List", "items": names.map(|name| edit(name, "new", tls(name)))}),
        );
        let binding = eventually("it is rejected", || {
            let binding = team.get("servicemonitor/guilty")["status"]["bindings"][0].clone();
            if binding.to_string().contains("the server says") { Ok(binding) } else { Err(binding.to_string()) }
        });
        assert_eq!(binding["runsLastGood"], true);
        for path in ["/a-new", "/b-new", "/y-new", "/z-new", "/guilty-old"] {
            wait_until_loaded_by_both(&team, path);
        }
    });
    eventually("all others are accepted, and the files are loaded", || {
        let verdicts = team.list("servicemonitors", "").into_iter().map(|mut it| it["status"]["accepted"].take());
        equal(Value::from_iter(verdicts), json!(["True", "True", "False", "True", "True"]))?;
        equal(&condition(&team.get(MAIN), "ConfigLoaded")["status"], &json!("True"))
    });

    // The workload's own settings can be refused too.
    team.patch(MAIN, json!({"spec": {"queryLogFile": "/absent/queries.log"}}));
    team.apply(edit("guilty", "mended", json!({})));
    eventually("the workload names the field", || {
        condition(&team.get(MAIN), "Reconciled")["message"].to_string().contains("spec.queryLogFile: the server says")
    });
    wait_until_loaded_by_both(&team, "/guilty-mended");
    team.wait_for(MAIN, "ConfigLoaded", "True");

    team.patch(MAIN, json!({"spec": {"queryLogFile": null}}));
    eventually("no journal is left", || team.find("secret/prometheus-main.journal").is_none());
}
