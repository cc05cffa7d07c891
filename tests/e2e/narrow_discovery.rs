//! `narrowDiscovery`, with a Prometheus that may look in all namespaces.

use serde_json::{Value, json};

use crate::fixtures::{namespace, prometheus};
use crate::support::{Namespace, equal, eventually, items, object, repository};

/// A pod and its Service. Nothing listens on the port: a target that is down is a target too.
fn application(namespace: &Namespace) {
    let (labels, port) = (json!({"app": "narrowed"}), json!({"name": "web", "containerPort": 9}));
    let metadata = json!({"name": "app", "labels": labels});
    let container = json!({"name": "app", "image": "busybox:stable", "command": ["sleep", "3600"], "ports": [port]});
    let spec =
        json!({"serviceAccountName": "prometheus", "terminationGracePeriodSeconds": 0, "containers": [container]});
    namespace.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    let spec = json!({"selector": labels, "ports": [{"name": "web", "port": 9}]});
    namespace.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}));
}

#[test]
fn narrowed_monitors_keep_their_targets_and_find_those_of_a_new_namespace() {
    let (home, first) = (namespace("discovery-home"), namespace("discovery-first"));
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": home.name}));
    let rule = json!({"apiGroups": [""], "resources": ["pods", "services", "endpoints"], "verbs": ["list", "watch"]});
    home.apply(json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": [rule]}));
    home.apply(json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": home.name},
        "subjects": [{"kind": "ServiceAccount", "namespace": home.name, "name": "prometheus"}],
    }));
    application(&first);
    for (kind, endpoints) in [("ServiceMonitor", "endpoints"), ("PodMonitor", "podMetricsEndpoints")] {
        let selector = json!({"matchLabels": {"app": "narrowed"}});
        let spec = json!({"selector": selector, "namespaceSelector": {"any": true}, endpoints: [{"port": "web"}]});
        home.apply(object(kind, "app", spec));
    }
    home.apply(prometheus("main", json!({"serviceMonitorSelector": {}, "podMonitorSelector": {}})));

    let server = home.server("prometheus-main-0", 9090);
    // Their labels, once there are so many and Prometheus does or does not discover others.
    let targets = |count: usize, drops_some: bool| {
        eventually(&format!("there are {count} targets"), || {
            let found = server.try_json("/api/v1/targets")?["data"].take();
            let mut labels = Vec::from_iter(items(&found["activeTargets"]).iter().map(|it| it["labels"].to_string()));
            labels.sort();
            equal((labels.len(), !items(&found["droppedTargets"]).is_empty()), (count, drops_some)).map(|()| labels)
        })
    };
    let by_default = targets(2, true);
    let example = std::fs::read_to_string(repository("examples/large-cluster/narrow-discovery.json")).unwrap();
    home.patch("prometheus/main", json!({"spec": serde_json::from_str::<Value>(&example).unwrap()}));
    assert_eq!(targets(2, false), by_default);

    let second = namespace("discovery-second");
    application(&second);
    let all = targets(4, false);
    assert!(by_default.iter().all(|labels| all.contains(labels)), "{all:?}");
    home.kubectl(&["delete", "clusterrole,clusterrolebinding", &home.name]);
}
