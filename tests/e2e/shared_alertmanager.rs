//! What the owner of an Alertmanager can turn on: routes that end, shared receivers and a disruption budget.

use serde_json::json;

use crate::fixtures::{apply_example, namespace, notifications};
use crate::support::{equal, eventually, items, object};

#[test]
fn a_route_ends_at_a_shared_receiver_and_a_second_eviction_is_refused() {
    let team = namespace("access-shared");
    apply_example(&team, "quickstart/receiver.yaml");
    apply_example(&team, "shared-receivers/base.yaml");
    apply_example(&team, "shared-receivers/routes.yaml");
    let spec = json!({
        "version": "v0.33.1",
        "replicas": 2,
        "alertmanagerConfigSelector": {},
        "tenantRouting": {"routesMayEnd": true, "sharedReceivers": ["on-call"]},
        "podDisruptionBudget": {},
    });
    team.apply(object("Alertmanager", "main", spec));
    team.kubectl(&["rollout", "status", "deployment/receiver", "--timeout=240s"]);

    let server = team.server("alertmanager-main-0", 9093);
    let alert = |namespace: &str| json!({"labels": {"alertname": "Down", "namespace": namespace, "severity": "page"}});
    let alerts = json!([alert(&team.name), alert("other")]).to_string();
    team.cluster.try_http("POST", &server.address, "/api/v2/alerts", &alerts).unwrap();
    let expected = [(team.name.as_str(), format!("{}/pages/pager", team.name)), ("other", "on-call".into())];
    for (namespace, receiver) in &expected {
        let held = server.try_json("/api/v2/alerts").unwrap();
        let held = items(&held).iter().find(|it| it["labels"]["namespace"] == *namespace).unwrap();
        assert_eq!(Vec::from_iter(items(&held["receivers"]).iter().map(|it| &it["name"])), [receiver]);
        eventually("it is delivered", || notifications(&team).iter().any(|sent| sent["receiver"] == *receiver));
    }

    eventually("one pod may go", || {
        equal(team.get("pdb/alertmanager-main")["status"]["disruptionsAllowed"].clone(), 1)
    });
    // So that the evicted pod does not come back in between.
    team.kubectl(&["create", "quota", "none", "--hard=pods=0"]);
    let evict = |pod: &str| {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let url = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", team.name);
        team.try_kubectl(&["create", "--raw", &url, "-f", "-"], &eviction.to_string())
    };
    evict("alertmanager-main-1").success();
    let refusal = evict("alertmanager-main-0").stderr;
    assert!(refusal.contains("disruption budget"), "{refusal}");
}
