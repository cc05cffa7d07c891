//! The chart on platforms that restrict ports, networks or users.

use serde_json::{Value, json};

use crate::support::{Cluster, eventually, narthex, run, tool};

/// Installs the chart in a namespace of this name, and returns its Deployment and a pod that the API server admitted.
fn install(name: &str, level: &str, values: &str) -> (Value, Value) {
    let own = Cluster::shared().namespace(name);
    own.kubectl(&["label", "namespace", name, &format!("pod-security.kubernetes.io/enforce={level}")]);
    // Without a running operator, webhooks for other namespaces would hold up the other tests.
    let values = format!("--set={values},watchNamespaces={{{name}}},rbac.aggregate=false,monitoring.enabled=false");
    let arguments = ["install", "narthex", "manifests/helm", "--skip-crds", "--namespace", name, &values];
    run(own.cluster.tool("helm").args(arguments), "").success();
    let pod = eventually("a pod exists", || own.list("pods", "").pop());
    let arguments: Vec<String> = serde_json::from_value(pod["spec"]["containers"][0]["args"].clone()).unwrap();
    run(narthex().arg("operator").args(arguments).arg("--help"), "").success();
    assert_eq!(
        own.get("service/narthex")["spec"]["ports"][0]["targetPort"],
        pod["spec"]["containers"][0]["ports"][0]["name"]
    );
    (own.get("deployment/narthex"), pod)
}

#[test]
fn the_webhooks_can_listen_where_a_private_gke_control_plane_reaches() {
    let (_, pod) = install("gke", "restricted", "port=10250");
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["ports"][0]["containerPort"], 10250);
    assert!(container["args"].as_array().unwrap().contains(&json!("--web.listen-address=:10250")));
}

#[test]
fn on_the_host_network_a_rollout_frees_its_port_and_a_pod_knows_its_name() {
    let (deployment, pod) = install("host", "privileged", "hostNetwork=true,port=9443");
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    assert_eq!(json!([spec["hostNetwork"], spec["dnsPolicy"]]), json!([true, "ClusterFirstWithHostNet"]));
    assert_eq!(container["ports"][0]["hostPort"], 9443);
    assert_eq!(deployment["spec"]["strategy"]["rollingUpdate"], json!({"maxSurge": 0, "maxUnavailable": 1}));
    let name = container["env"].as_array().unwrap().iter().find(|variable| variable["name"] == "HOSTNAME").unwrap();
    assert_eq!(name["valueFrom"]["fieldRef"]["fieldPath"], "metadata.name");

    let refusal = run(tool("helm").args(["template", "manifests/helm", "--set=hostNetwork=true,port=10250"]), "");
    assert!(refusal.code == Some(1) && refusal.stderr.contains("kubelet"), "{refusal:?}");
}

/// `restricted-v2` asks what Pod Security's level `restricted` does, and that IDs are from the namespace's range.
#[test]
fn on_openshift_the_pod_names_no_user_or_group() {
    let (_, pod) = install("openshift", "restricted", "openshift=true");
    assert_eq!(
        pod["spec"]["securityContext"],
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
    );
    assert!(!["runAsUser", "runAsGroup", "fsGroup"].iter().any(|field| pod["spec"].to_string().contains(field)));
}

/// `helm upgrade --reuse-values` leaves out the values that the installed chart did not have.
#[test]
fn without_these_values_the_chart_is_as_with_their_defaults() {
    let template = |values: &[&str]| run(tool("helm").args(["template", "manifests/helm"]).args(values), "").success();
    assert_eq!(template(&["--set=port=null,hostNetwork=null,openshift=null"]), template(&[]));
}

/// Flux drops them from a Git source, and would install the chart without what they lead to.
#[test]
fn the_manifests_need_no_symbolic_link() {
    assert_eq!(run(tool("find").args(["manifests", "-type", "l"]), "").success(), "");
}
