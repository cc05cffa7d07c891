//! What is written, and when nothing is.

use serde_json::json;

use crate::support::{Cluster, Operator, condition, equal, eventually, object, run, throughout};
use crate::{config, monitor, prometheus, wait_for_jobs, wait_for_status};

/// The number of requests other than watches, once it has stopped growing.
fn requests_at_rest(operator: &Operator) -> usize {
    let count = || operator.requests().iter().filter(|request| request.verb != "watch").count();
    eventually("the operator rests", || {
        let before = count();
        std::thread::sleep(std::time::Duration::from_secs(4));
        equal(count(), before).map(|()| before)
    })
}

#[test]
fn an_edit_costs_six_requests_and_a_restart_no_write() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("quiet");
    let mut operator = cluster.operator(&["--namespaces=quiet"]);
    let mut server = prometheus("main");
    server["spec"]["resources"] = json!({"limits": {"cpu": "0.5", "memory": "1024Mi"}});
    server["spec"]["storage"] =
        json!({"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1024Mi"}}}}});
    let rule =
        object("PrometheusRule", "broken", json!({"groups": [{"name": "g", "rules": [{"alert": "A", "expr": "("}]}]}));
    for object in [server, object("Alertmanager", "main", json!({})), monitor("shop", json!({"port": "web"})), rule] {
        namespace.apply(object);
    }
    wait_for_status(&namespace, "promrule/broken", "reason", "spec.groups[0].rules[0].expr");
    namespace.wait_for("alertmanager/main", "Reconciled", "True");

    let before = requests_at_rest(&operator);
    namespace.apply(monitor("shop", json!({"port": "web", "path": "/edited"})));
    eventually("the edit is published", || config(&namespace).contains("/edited"));
    let cost = requests_at_rest(&operator) - before;
    assert!(cost <= 6, "{:#?}", operator.requests());

    operator.terminate();
    let restarted = cluster.operator(&["--namespaces=quiet"]);
    eventually("it has checked the StatefulSets", || {
        restarted
            .requests()
            .iter()
            .filter(|request| (&*request.verb, &*request.resource) == ("get", "statefulsets"))
            .count()
            >= 2
    });
    requests_at_rest(&restarted);
    assert_eq!(restarted.writes(), []);
}

#[test]
fn what_is_edited_or_deleted_is_repaired() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("repair");
    let _operator = cluster.operator(&["--namespaces=repair"]);
    namespace.apply(prometheus("main"));
    namespace.wait_for("prometheus/main", "Reconciled", "True");

    let restart = json!({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "today"}}, "spec": {"nodeSelector": {"a": "b"}}});
    for (object, field, edit) in [
        ("statefulset/prometheus-main", "/spec/template/spec", json!({"spec": {"template": restart}})),
        ("statefulset/prometheus-main", "/spec/replicas", json!({"spec": {"replicas": 0}})),
        ("service/prometheus-operated", "/spec/selector", json!({"spec": {"selector": {"a": "b"}}})),
        ("secret/prometheus-main", "/data", json!({"data": {"prometheus.yaml.gz": "", "extra": ""}})),
    ] {
        let read = || namespace.find(object).and_then(|live| live.pointer(field).cloned());
        let wanted = read();
        namespace.patch(object, json!({"metadata": {"annotations": {"theirs": "kept"}}}));
        namespace.patch(object, edit);
        eventually("the edit is undone", || equal(&read(), &wanted));
        let repaired = namespace.get(object);
        assert_eq!(repaired["metadata"]["annotations"]["theirs"], "kept");
        if field == "/spec/template/spec" {
            assert_eq!(
                repaired["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"],
                "today"
            );
        }
        namespace.kubectl(&["delete", object, "--wait=false"]);
        eventually("it is made again", || {
            namespace.find(object).is_some_and(|live| live["metadata"]["uid"] != repaired["metadata"]["uid"])
        });
        assert_eq!(read(), wanted);
    }
}

#[test]
fn scaling_pausing_and_deleting() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("life");
    let _operator = cluster.operator(&["--namespaces=life"]);
    let mut server = prometheus("main");
    server["metadata"]["finalizers"] = json!(["monitoring.coreos.com/status-cleanup"]);
    namespace.apply(server);
    let sets = || namespace.list("statefulsets", "").len();
    for shards in [2, 1] {
        namespace.kubectl(&["scale", "prometheus/main", &format!("--replicas={shards}")]);
        eventually("each shard has a StatefulSet", || equal(sets(), shards));
        eventually("the status counts them", || {
            equal(&namespace.get("prometheus/main")["status"]["shards"], &json!(shards))
        });
    }

    namespace.patch("prometheus/main", json!({"spec": {"paused": true}}));
    eventually("it is paused", || namespace.get("prometheus/main")["status"]["paused"] == true);
    namespace.apply(monitor("shop", json!({"port": "web"})));
    wait_for_status(&namespace, "smon/shop", "reason", "Prometheus life/main is paused");
    wait_for_jobs(&namespace, &[]);
    namespace.patch("prometheus/main", json!({"spec": {"paused": false}}));
    wait_for_jobs(&namespace, &["life/shop"]);

    namespace.delete("prometheus/main");
    let generated = || {
        namespace.list("statefulsets,services,secrets,configmaps", "app.kubernetes.io/managed-by=prometheus-operator")
    };
    eventually("all that it owned is gone", || equal(generated().len(), 0));
    assert!(wait_for_status(&namespace, "smon/shop", "reason", "not selected")["bindings"].is_null());
}

#[test]
fn a_name_that_another_workload_has_taken_is_reported_and_not_fought_over() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("name-taken");
    let _operator = cluster.operator(&["--namespaces=name-taken"]);
    namespace.apply(prometheus("main"));
    namespace.wait_for("prometheus/main", "Reconciled", "True");
    let version = || namespace.get("secret/prometheus-main-web-config")["metadata"]["resourceVersion"].take();
    let before = version();

    namespace.apply(prometheus("main-web-config"));
    namespace.wait_for("prometheus/main-web-config", "Reconciled", "False");
    let message = condition(&namespace.get("prometheus/main-web-config"), "Reconciled")["message"].to_string();
    assert!(message.contains("belongs to Prometheus main"), "{message}");
    throughout(1, "the Secret is left alone", || equal(&version(), &before));
}

#[test]
fn a_burst_of_edits_is_written_a_few_times() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("burst");
    let operator = cluster.operator(&["--namespaces=burst"]);
    namespace.apply(prometheus("main"));
    namespace.wait_for("prometheus/main", "Reconciled", "True");

    let monitors = Vec::from_iter((0..300).map(|number| monitor(&format!("m{number}"), json!({"port": "web"}))));
    namespace
        .try_kubectl(
            &["create", "-f", "-"],
            &json!({"apiVersion": "v1", "kind": "List", "items": monitors}).to_string(),
        )
        .success();
    eventually("all are in the configuration", || equal(config(&namespace).matches("- job_name").count(), 300));
    let writes = operator
        .writes()
        .iter()
        .filter(|request| request.name == "prometheus-main" && request.resource == "secrets")
        .count();
    assert!(writes < 40, "{writes} writes");
}

#[test]
fn plan_tells_what_would_change_and_changes_nothing() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("preview");
    let plan = |arguments: &[&str]| run(cluster.narthex().args(arguments).arg("--namespaces=preview"), "");
    let mut operator = cluster.operator(&["--namespaces=preview"]);
    namespace.apply(prometheus("main"));
    namespace.wait_for("prometheus/main", "Reconciled", "True");
    operator.terminate();
    assert!(plan(&["plan"]).success().contains("Nothing would change"));

    namespace.kubectl(&["create", "secret", "generic", "login", "--from-literal=token=hidden-token"]);
    namespace.apply(monitor(
        "shop",
        json!({"port": "web", "authorization": {"credentials": {"name": "login", "key": "token"}}}),
    ));
    namespace.apply(monitor("slow", json!({"port": "web", "scrapeTimeout": "1h"})));
    for command in [&["plan"][..], &["operator", "--dry-run"]] {
        let shown = plan(&[command, &["--prometheus-config-reloader=narthex:dev"]].concat());
        assert_eq!(shown.code, Some(1), "{shown:?}");
        for expected in
            ["serviceMonitor/preview/shop/0", "ServiceMonitor preview/slow would be rejected", "restart", "narthex:dev"]
        {
            assert!(shown.stdout.contains(expected), "{expected} is not in {}", shown.stdout);
        }
        assert!(!shown.stdout.contains("hidden-token"));
    }
    wait_for_jobs(&namespace, &[]);
    assert_eq!(plan(&["plan", "--context=absent"]).code, Some(2));
}
