//! What reaches a running Prometheus, what does not disturb it, and what is left after it.

use serde_json::{Value, json};

use crate::fixtures::{CONTROLLER_ID, apply_example, namespace, prometheus};
use crate::support::{Operator, Server, condition, equal, eventually, items, object, throughout};

const PODS: &str = "app.kubernetes.io/name=prometheus";

#[track_caller]
fn wait_until_loaded(server: &Server, text: &str, times: usize) {
    eventually(&format!("the loaded configuration holds {text} {times} times"), || {
        equal(server.try_config()?.matches(text).count(), times)
    });
}

#[test]
fn each_change_of_a_monitor_reaches_every_replica_without_a_restart() {
    let team = namespace("changes");
    let selector = json!({"matchLabels": {"scraped": "yes"}});
    team.apply(prometheus("main", json!({"replicas": 2, "serviceMonitorSelector": selector})));
    let replicas = ["prometheus-main-0", "prometheus-main-1"].map(|pod| team.server(pod, 9090));
    let loaded = |text, times| replicas.iter().for_each(|replica| wait_until_loaded(replica, text, times));
    let label = |value: &str| team.patch("servicemonitor/app", json!({"metadata": {"labels": {"scraped": value}}}));
    let (job, before) = ("job_name: serviceMonitor/changes/app/0", team.incarnations(PODS));

    let mut monitor = object("ServiceMonitor", "app", json!({"selector": {}, "endpoints": [{"port": "web"}]}));
    monitor["metadata"]["labels"] = selector["matchLabels"].clone();
    team.apply(monitor);
    loaded(job, 1);
    team.patch("servicemonitor/app", json!({"spec": {"endpoints": [{"port": "web", "path": "/edited"}]}}));
    loaded("metrics_path: /edited", 1);
    label("no");
    loaded(job, 0);
    label("yes");
    loaded(job, 1);
    team.delete("servicemonitor/app");
    loaded(job, 0);

    assert_eq!(team.incarnations(PODS), before);
}

#[test]
fn deleting_a_prometheus_removes_all_but_its_volume_claims() {
    let team = namespace("deletion");
    let claim = json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}});
    team.apply(prometheus("main", json!({"storage": {"volumeClaimTemplate": claim}, "ruleSelector": {}})));
    team.ready_pod("prometheus-main-0");
    let remaining = || {
        let objects = team.list("statefulsets,pods,services,secrets,configmaps,persistentvolumeclaims", "");
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let names = objects.iter().map(|found| text(&found["kind"]) + "/" + &text(&found["metadata"]["name"]));
        names.filter(|name| name != "ConfigMap/kube-root-ca.crt").collect::<Vec<_>>()
    };
    assert!(remaining().contains(&"Service/prometheus-operated".into()));

    team.delete("prometheus/main");
    let claim = "PersistentVolumeClaim/prometheus-main-db-prometheus-main-0";
    eventually("only the claim is left", || equal(remaining(), [claim]));
    assert_eq!(team.get(claim)["metadata"]["deletionTimestamp"], Value::Null);
}

/// With an operator of its own, since the installed one works for the other tests.
#[test]
fn nothing_is_written_at_rest_or_after_a_restart() {
    let team = namespace("rest");
    let flags = [
        "--controller-id=rest",
        "--namespaces=rest",
        "--prometheus-config-reloader=narthex:dev",
        "--config-reloader-cpu-limit=0",
    ];
    let mut operator = team.cluster.operator(&flags);
    let workloads = [
        // A scrape that timed out on a busy machine would be news for the monitor's status.
        prometheus(
            "main",
            json!({"serviceMonitorSelector": {}, "ruleSelector": {}, "scrapeInterval": "20s", "scrapeTimeout": "20s"}),
        ),
        object("Alertmanager", "main", json!({"version": "v0.33.1", "alertmanagerConfigSelector": {}})),
    ];
    for mut workload in workloads {
        workload["metadata"]["annotations"] = json!({CONTROLLER_ID: "rest"});
        team.apply(workload);
    }
    for file in ["quickstart/node-exporter.yaml", "quickstart/alerts.yaml"] {
        apply_example(&team, file);
    }
    team.wait_for("alertmanager/main", "Available", "True");
    team.wait_for("prometheus/main", "Available", "True");
    team.server("prometheus-main-0", 9090).wait_for_value("up", 1.0);
    // The last writes that a start leads to: the statuses show the target, and the alert about it.
    eventually("the monitor's status counts its target", || {
        let binding = team.get("servicemonitor/node-exporter")["status"]["bindings"][0].clone();
        equal((&binding["targets"]["up"], binding["targets"]["series"].as_u64() > Some(5)), (&json!(1), true))
    });
    eventually("the rules' status counts the alert", || {
        equal(&team.get("prometheusrule/node")["status"]["rules"]["firing"], &json!(1))
    });
    // A selector that was looked up before the first scrape is looked up again only half a minute later.
    eventually("the alerts' ways have their series, and one fires", || {
        let status = &team.get("prometheusrule/node")["status"];
        let ways = items(&status["bindings"][0]["paging"]["alerts"]).iter();
        let seen = ways.map(|way| json!([way["alert"], way["firing"], way["steps"][0]["state"]]));
        equal(Vec::from_iter(seen), [json!(["QuickStartWorks", true, "Ok"]), json!(["NodeExporterDown", null, "Ok"])])
    });

    let stays_silent = |operator: &Operator, seconds, since| {
        throughout(seconds, "the operator writes nothing", || equal(&operator.writes()[since..], &[]));
    };
    let settled = eventually("the writes have ended", || {
        let count = operator.writes().len();
        std::thread::sleep(std::time::Duration::from_secs(5));
        equal(operator.writes().len(), count).map(|()| count)
    });
    assert!(settled > 0);
    stays_silent(&operator, 20, settled);

    operator.kill();
    let restarted = team.cluster.operator(&flags);
    stays_silent(&restarted, 20, 0);
    assert_eq!(condition(&team.get("prometheus/main"), "Available")["status"], "True");
}

#[test]
fn a_configuration_too_large_for_one_secret_is_loaded_whole() {
    const JOBS: usize = 16;
    let team = namespace("split");
    team.apply(prometheus("main", json!({"scrapeConfigSelector": {}})));
    team.ready_pod("prometheus-main-0");

    // Noise does not compress: each job takes about 100 kB of a Secret's 1 MiB.
    let mut random = fastrand::Rng::with_seed(1);
    let mut job = |number: usize| {
        let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(130_000).collect();
        object("ScrapeConfig", &format!("job-{number}"), json!({"params": {"noise": [noise]}}))
    };
    let jobs = json!({"apiVersion": "v1", "kind": "List", "items": (0..JOBS).map(&mut job).collect::<Vec<_>>()});
    team.try_kubectl(&["create", "-f", "-"], &jobs.to_string()).success();

    // The pod is replaced once, to mount the parts.
    let server = eventually("every job is loaded", || {
        let server = team.server("prometheus-main-0", 9090);
        equal(server.try_config()?.matches("job_name: scrapeConfig/split/job-").count(), JOBS).map(|()| server)
    });
    assert!(team.get("secret/prometheus-main")["data"]["prometheus.yaml.gz.parts"].is_string());
    team.wait_for("prometheus/main", "Reconciled", "True");

    let before = team.incarnations(PODS);
    team.patch("scrapeconfig/job-7", json!({"spec": {"metricsPath": "/edited"}}));
    wait_until_loaded(&server, "metrics_path: /edited", 1);
    wait_until_loaded(&server, "job_name: ", JOBS);
    assert_eq!(team.incarnations(PODS), before);
}
