//! `narthex top` against Prometheus's own count, and a budget of series against a monitor that explodes.

use std::fs;

use serde_json::{Value, json};

use crate::fixtures::{CONTROLLER_ID, namespace, prometheus};
use crate::support::{Namespace, Server, condition, equal, eventually, items, object, run, throughout};

const NAMESPACE: &str = "cost-budget";
const WORKLOAD: &str = "Prometheus cost-budget/main";
const GROWING: &str = "scrapeconfig/growing";
/// Prometheus does not mark all the series of a refused scrape as stale, so some show for five more minutes.
const FRESH_ORDERS: &str = "count_over_time(orders[12s])";

/// Serves the files of a folder, and a page of which ten series are new every second.
fn start_exporter(team: &Namespace) {
    let page = r#"#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n'
seq 10 | sed "s/.*/session{id=\"$(date +%s)-&\"} 1/""#;
    let script = r#"mkdir -p /www/cgi-bin && echo "$0" >/www/cgi-bin/page && chmod +x /www/cgi-bin/page &&
                    exec httpd -f -p 8080 -h /www"#;
    let container = json!({
        "name": "exporter", "image": "busybox:stable", "command": ["sh", "-c", script, page],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2},
        "volumeMounts": [{"name": "pages", "mountPath": "/www"}],
    });
    let metadata = json!({"name": "exporter", "labels": {"app": "exporter"}});
    let volumes = json!([{"name": "pages", "emptyDir": {}}]);
    let pod = json!({"terminationGracePeriodSeconds": 0, "containers": [container], "volumes": volumes});
    team.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}));
    let service = json!({"selector": {"app": "exporter"}, "ports": [{"port": 8080}]});
    team.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}));
    team.ready_pod("exporter");
}

fn expose(team: &Namespace, file: &str, metrics: &[(&str, u32)]) {
    let lines = metrics.iter().map(|(name, count)| format!(r#"seq {count} | sed 's/.*/{name}{{id="&"}} 1/';"#));
    let script = format!("({}) >/www/next && mv /www/next /www/{file}", String::from_iter(lines));
    team.kubectl(&["exec", "exporter", "--", "sh", "-c", &script]);
}

/// Its targets are the exporter under so many names, and one that a relabeling drops.
fn monitor(name: &str, path: &str, targets: usize) -> Value {
    let suffixes = ["", ".cost-budget", ".cost-budget.svc", ".cost-budget.svc.cluster.local"];
    let mut addresses: Vec<_> = suffixes[..targets].iter().map(|suffix| format!("exporter{suffix}:8080")).collect();
    addresses.push("dropped:1".into());
    let drop = json!([{"action": "drop", "sourceLabels": ["__address__"], "regex": "dropped:1"}]);
    let spec = json!({"staticConfigs": [{"targets": addresses}], "metricsPath": path, "relabelings": drop});
    object("ScrapeConfig", name, spec)
}

/// Without the rows of other tests' workloads, which may select these objects too.
fn top(team: &Namespace, arguments: &[&str]) -> Value {
    let printed =
        run(team.cluster.narthex().args(["top", "-n", NAMESPACE, "-o", "json"]).args(arguments), "").success();
    let mut report: Value = serde_json::from_str(&printed).unwrap();
    report["rows"].as_array_mut().unwrap().retain(|row| row["workload"] == WORKLOAD);
    report
}

fn column(list: &Value, field: &str) -> Value {
    items(list).iter().map(|row| row[field].clone()).collect()
}

/// By shard.
fn count(shards: &[Server], selector: &str) -> Result<Vec<f64>, String> {
    shards.iter().map(|shard| Ok(shard.try_query(&format!("count({selector}) or vector(0)"))?[0].1)).collect()
}

fn total(shards: &[Server], selector: &str) -> Result<f64, String> {
    Ok(count(shards, selector)?.iter().sum())
}

fn targets(team: &Namespace, object: &str) -> Value {
    team.get(object)["status"]["targets"].take()
}

/// With an operator of its own, since the installed one has no such policy.
#[test]
fn top_agrees_with_prometheus_and_only_a_monitor_that_explodes_is_held_back() {
    let team = namespace(NAMESPACE);
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, content: Value| {
        fs::write(folder.path().join(name), content.to_string()).unwrap();
        folder.path().join(name).display().to_string()
    };
    let policy = json!({"version": 1, "rules": [{"name": "fair", "mode": "enforce", "quota": {"series": 3000}}]});
    let policy = format!("--policy-file={}", file("policy.yaml", policy));
    let flags = [
        "--controller-id=cost",
        "--namespaces=cost-budget",
        "--prometheus-config-reloader=narthex:dev",
        "--config-reloader-cpu-limit=0",
        &policy,
    ];
    let mut operator = team.cluster.operator(&flags);
    start_exporter(&team);
    expose(&team, "large.txt", &[("unread", 200), ("by_rule", 100), ("by_pattern", 60), ("by_dashboard", 35)]);
    expose(&team, "growing.txt", &[("orders", 95)]);
    team.apply(monitor("large", "/large.txt", 4));
    team.apply(monitor("growing", "/growing.txt", 1));
    team.apply(monitor("churning", "/cgi-bin/page", 1));
    let rules = json!([
        {"alert": "Named", "expr": "sum(by_rule) < 0"},
        {"alert": "Matched", "expr": r#"sum({__name__=~"by_pat.+"}) < 0"#},
    ]);
    team.apply(object("PrometheusRule", "reads", json!({"groups": [{"name": "g", "rules": rules}]})));
    let spec = json!({"shards": 2, "replicas": 2, "scrapeConfigSelector": {}, "ruleSelector": {}});
    let mut workload = prometheus("main", spec);
    workload["metadata"]["annotations"] = json!({CONTROLLER_ID: "cost"});
    team.apply(workload);
    let shards = ["prometheus-main-0", "prometheus-main-shard-1-0"].map(|pod| team.server(pod, 9090));
    team.wait_for("prometheus/main", "Available", "True");

    eventually("top has Prometheus's own count", || {
        let rows = top(&team, &[])["rows"].take();
        equal(column(&rows, "series"), json!([1600, 100, 15]))?;
        equal(column(&rows, "samplesPerSecond"), json!([320.0, 20.0, 3.0]))?;
        equal(
            [column(&rows, "keptTargets"), column(&rows, "discoveredTargets")],
            [json!([4, 1, 1]), json!([5, 2, 2])],
        )?;
        let churn = column(&rows, "churn");
        equal(churn[0] == 0 && churn[2].as_u64() > Some(0), true).map_err(|_| rows.to_string())?;
        let row = top(&team, &["namespaces"])["rows"][0].take();
        let own = count(&shards, r#"{__name__=~".+"}"#)?;
        let error = (row["series"].as_f64().unwrap_or_default() / own.iter().sum::<f64>() - 1.0).abs();
        let holds = error < 0.05 && own.iter().all(|series| *series > 0.0) && row["ruleSeconds"].as_f64() > Some(0.0);
        equal(holds, true).map_err(|_| format!("{row} against {own:?}"))
    });
    let dashboard = json!({"panels": [{"targets": [{"expr": "rate(by_dashboard{job=\"$job\"}[$__rate_interval])"}]}]});
    let dashboard = file("dashboard.json", dashboard);
    eventually("only what nothing reads is dropped", || {
        let found = top(&team, &["scrapeconfig/large", "--dashboard", &dashboard]);
        equal(column(&found["metrics"], "series"), json!([800, 400, 240, 140]))?;
        equal(&found["labels"], &json!([{"name": "id", "values": 200, "series": 1580}]))?;
        equal(column(&found["metricRelabelings"], "regex"), json!(["unread"])).map_err(|_| found.to_string())
    });

    let monitors = "--resource=scrapeconfigs.monitoring.coreos.com";
    team.kubectl(&["create", "role", "tenant", "--verb=get,list", monitors]);
    team.kubectl(&["create", "rolebinding", "tenant", "--role=tenant", "--user=tenant"]);
    // `top` fails for a user who may list nothing, and a new binding takes a moment to count.
    eventually("the tenant may list", || {
        team.try_kubectl(&["get", "scrapeconfigs.monitoring.coreos.com", "--as", "tenant"], "").code == Some(0)
    });
    eventually("a tenant gets the figures of the statuses", || {
        let rows = top(&team, &["--as", "tenant"])["rows"].take();
        equal(
            [column(&rows, "fromStatus"), column(&rows, "name")],
            [json!([true, true, true]), json!(["large", "growing", "churning"])],
        )?;
        equal((&rows[0]["series"], &rows[1]["series"]), (&json!(1600), &json!(100)))
    });

    expose(&team, "growing.txt", &[("orders", 5000)]);
    let held = team.wait_for(GROWING, "Stalled", "True");
    let stalled = condition(&held, "Stalled");
    assert!(
        stalled["reason"] == "OverBudget" && stalled["message"].to_string().contains("metricRelabelings"),
        "{held}"
    );
    eventually("nothing more of it is stored", || equal(total(&shards, FRESH_ORDERS)?, 0.0));
    eventually("it is red everywhere", || {
        let explained = run(team.cluster.narthex().args(["explain", "-n", NAMESPACE, GROWING]), "");
        let events = team.kubectl(&["get", "events", "--field-selector=reason=OverBudget"]);
        let metrics = operator.try_http_get("/metrics")?;
        let seen = [
            explained.code == Some(1) && explained.stdout.contains("budget of 3000"),
            events.contains(GROWING),
            metrics.contains(r#"name="growing",code="OverBudget""#)
                && metrics.contains(r#"name="growing",rule="fair""#),
            targets(&team, GROWING)["error"].to_string().contains("has about 5000"),
        ];
        equal(seen, [true; 4])
    });

    operator.kill();
    let configuration = || team.get("secret/prometheus-main")["metadata"]["resourceVersion"].take();
    let (published, restarted) = (configuration(), team.cluster.operator(&flags));
    eventually("the new operator has polled", || {
        restarted.try_http_get("/metrics").is_ok_and(|metrics| metrics.contains("narthex_series_budget{"))
    });
    throughout(10, "it stays held back, and its neighbours run", || equal(configuration(), published.clone()));
    eventually("its neighbours have all their series", || {
        equal(total(&shards, r#"{job=~".*(large|churning)"}"#)?, 1615.0)
    });
    for neighbour in ["scrapeconfig/large", "scrapeconfig/churning"] {
        let status = team.wait_for(neighbour, "Ready", "True")["status"].take();
        assert!(status["policyViolations"].is_null(), "{status}");
    }

    expose(&team, "growing.txt", &[("orders", 200)]);
    team.wait_for(GROWING, "Ready", "True");
    eventually("it is scraped again", || equal(total(&shards, FRESH_ORDERS)?, 200.0));
}
