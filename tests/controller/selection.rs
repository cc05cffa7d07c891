//! What ends up in the configuration, and what the status says of it.

use serde_json::json;

use crate::support::{Cluster, equal, eventually, items, object, throughout};
use crate::{config, monitor, prometheus, wait_for_jobs, wait_for_status};

#[test]
fn relabelling_an_object_or_a_namespace_takes_effect() {
    let cluster = Cluster::shared();
    let (home, team) = (cluster.namespace("select-home"), cluster.namespace("select-team"));
    let _operator = cluster.operator(&["--namespaces=select-home,select-team"]);
    home.apply(object("Prometheus", "main", json!({"serviceMonitorSelector": {"matchLabels": {"release": "kps"}}})));
    for namespace in [&home, &team] {
        namespace.apply(monitor("shop", json!({"port": "web"})));
    }
    wait_for_status(&home, "smon/shop", "reason", "not selected: Prometheus select-home/main wants label release=kps");
    wait_for_jobs(&home, &[]);

    for namespace in [&home, &team] {
        namespace.kubectl(&["label", "smon/shop", "release=kps"]);
    }
    wait_for_jobs(&home, &["select-home/shop"]);
    wait_for_status(&team, "smon/shop", "reason", "main looks in its own namespace only");
    assert_eq!(wait_for_status(&home, "smon/shop", "accepted", "True")["acceptedBy"], "select-home/main");

    home.patch("prometheus/main", json!({"spec": {"serviceMonitorNamespaceSelector": {}}}));
    wait_for_jobs(&home, &["select-home/shop", "select-team/shop"]);
    home.patch("prometheus/main", json!({"spec": {"serviceMonitorNamespaceSelector": {"matchLabels": {"on": "yes"}}}}));
    wait_for_jobs(&home, &[]);
    cluster.kubectl(&["label", "namespace/select-team", "on=yes"]);
    wait_for_jobs(&home, &["select-team/shop"]);
    team.delete("smon/shop");
    wait_for_jobs(&home, &[]);
}

#[test]
fn a_late_or_rotated_secret_takes_effect_and_never_shows() {
    let cluster = Cluster::shared();
    let (namespace, other) = (cluster.namespace("secrets"), cluster.namespace("secrets-other"));
    let operator =
        cluster.operator(&["--namespaces=secrets,secrets-other", "--log-level=debug", "--missing-secret-grace=1s"]);
    let secret = |token| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"token": token}});
    let reading = |name| json!({"port": "web", "authorization": {"credentials": {"name": name, "key": "token"}}});
    other.apply(secret("not-theirs"));
    namespace.apply(prometheus("main"));
    namespace.apply(monitor("good", json!({"port": "web"})));
    namespace.apply(monitor("late", reading("login")));
    namespace.apply(monitor("stray", reading("../../secrets-other/secrets/login")));

    let status = wait_for_status(&namespace, "smon/late", "reason", "Secret secrets/login does not exist");
    assert_eq!(status["bindings"][0]["conditions"][0]["reason"], "InvalidConfiguration");
    wait_for_status(&namespace, "smon/stray", "reason", "does not exist");
    wait_for_jobs(&namespace, &["secrets/good"]);
    eventually("the counts are right", || {
        equal(&namespace.get("prometheus/main")["status"]["objects"], &json!({"accepted": 1, "rejected": 2}))
    });
    eventually("an Event says why", || {
        namespace
            .kubectl(&["get", "events", "--field-selector=reason=InvalidConfiguration"])
            .contains("servicemonitor/late")
    });

    for token in ["first-token", "second-token"] {
        namespace.apply(secret(token));
        eventually("the token is in the configuration", || config(&namespace).contains(token));
    }
    namespace.delete("secret/login");
    wait_for_jobs(&namespace, &["secrets/good"]);
    let shown = namespace.kubectl(&["get", "events,prometheus-operator", "-o=yaml"]) + &operator.log();
    assert!(!shown.contains("-token") && !shown.contains("not-theirs"), "{shown}");
    assert!(operator.requests().iter().all(|request| request.namespace != other.name || request.verb != "get"));
}

#[test]
fn two_operators_keep_to_their_own_bindings() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("pair");
    let mut operators =
        ["--controller-id=", "--controller-id=blue"].map(|id| cluster.operator(&["--namespaces=pair", id]));
    let mut blue = prometheus("blue");
    blue["metadata"]["annotations"] = json!({"operator.prometheus.io/controller-id": "blue"});
    blue["spec"]["portName"] = "http".into();
    for object in [prometheus("main"), blue, monitor("shop", json!({"port": "web"}))] {
        namespace.apply(object);
    }
    wait_for_status(&namespace, "smon/shop", "acceptedBy", "pair/blue,pair/main");
    eventually("both own the Service", || {
        equal(
            items(&namespace.find("service/prometheus-operated").unwrap_or_default()["metadata"]["ownerReferences"])
                .len(),
            2,
        )
    });
    let versions = || {
        ["smon/shop", "service/prometheus-operated"]
            .map(|object| namespace.get(object)["metadata"]["resourceVersion"].take())
    };
    let settled = versions();
    throughout(2, "neither undoes the other's work", || equal(&versions(), &settled));

    operators[1].terminate();
    namespace.delete("prometheus/blue");
    throughout(1, "the other's binding stays", || {
        equal(items(&namespace.get("smon/shop")["status"]["bindings"]).len(), 2)
    });
    operators[1] = cluster.operator(&["--namespaces=pair", "--controller-id=blue"]);
    eventually("its operator removes it", || {
        equal(&namespace.get("smon/shop")["status"]["acceptedBy"], &json!("pair/main"))
    });
}

#[test]
fn a_crd_that_is_absent_is_done_without_until_it_comes() {
    // Its own cluster, since the other tests need every CRD.
    let cluster = Cluster::start();
    let namespace = cluster.namespace("absent");
    cluster.kubectl(&["delete", "crd/thanosrulers.monitoring.coreos.com"]);
    let operator = cluster.operator(&["--namespaces=absent"]);
    namespace.apply(prometheus("main"));
    namespace.wait_for("prometheus/main", "Reconciled", "True");
    assert!(operator.log().contains("its CRD is not installed"), "{}", operator.log());

    cluster.install_crds("crds/thanosrulers.yaml");
    namespace.apply(object("ThanosRuler", "late", json!({"queryEndpoints": ["query"]})));
    namespace.wait_for("thanosruler/late", "Reconciled", "True");
}
