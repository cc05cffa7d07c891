//! Picks an operator out of all that a cluster holds.

use narthex_core::rbac::{same_namespace, subject_of};
use narthex_syntax::json::{items, name, namespace, text};
use serde_json::Value;

use super::contents::{
    BINDINGS, CRD, ROLES, Release, WEBHOOKS, WORKLOADS, main_image, pod, service_account, split_image,
};
use super::pairing::stem;

/// The objects in a cluster that correspond to a release's. None if the operator is not installed there.
pub fn counterpart(cluster: &Release, release: &Release) -> Option<Release> {
    let is_named =
        |object: &Value| release.of(&[text(&object["kind"])]).iter().any(|own| stem(name(own)) == stem(name(object)));
    let own_workloads = release.of(&WORKLOADS);
    let mut workloads = cluster.of(&WORKLOADS);
    workloads.retain(|live| !is_generated(live) && own_workloads.iter().any(|own| is_same_workload(live, own)));
    let own_crds = release.of(&[CRD]);
    if workloads.is_empty() && !cluster.of(&[CRD]).into_iter().any(is_named) {
        return None;
    }
    let is_near =
        |object: &Value| workloads.iter().any(|workload| same_namespace(namespace(workload), namespace(object)));
    let calls_own_service = |configuration: &Value| {
        items(&configuration["webhooks"]).iter().map(|hook| &hook["clientConfig"]["service"]).any(|service| {
            workloads.iter().any(|workload| service["namespace"] == namespace(workload))
                && release.of(&["Service"]).iter().any(|own| service["name"] == name(own))
        })
    };
    let mut objects = access_of(cluster, &workloads);
    for object in &cluster.objects {
        let is_kept = match text(&object["kind"]) {
            CRD => own_crds.iter().any(|own| own["spec"]["group"] == object["spec"]["group"]),
            kind if WORKLOADS.contains(&kind) => workloads.iter().any(|workload| std::ptr::eq(*workload, object)),
            kind if BINDINGS.contains(&kind) || ROLES.contains(&kind) => {
                is_near(object)
                    && is_named(object)
                    && !objects.iter().any(|kept| kept["metadata"] == object["metadata"])
            }
            kind if WEBHOOKS.contains(&kind) => is_named(object) || calls_own_service(object),
            "PrometheusRule" => is_named(object),
            _ => is_near(object) && is_named(object),
        };
        if is_kept {
            objects.push(object.clone());
        }
    }
    Some(Release { read_kinds: cluster.read_kinds.clone(), ..Release::new(cluster.label.clone(), objects) })
}

/// All in a cluster that may belong to an operator: CRDs, webhooks and rules, and the workloads that were given permissions.
pub fn operators(cluster: &Release) -> Release {
    let bindings = cluster.of(&BINDINGS);
    let mut workloads = cluster.of(&WORKLOADS);
    workloads.retain(|workload| {
        let is_bound =
            |binding: &&Value| items(&binding["subjects"]).iter().any(|subject| runs_as(workload, binding, subject));
        !is_generated(workload) && bindings.iter().any(is_bound)
    });
    let pods: Vec<_> = workloads.iter().map(|workload| (namespace(workload), pod(workload).to_string())).collect();
    let is_used = |config_map: &&Value| {
        pods.iter().any(|(place, pod)| {
            *place == namespace(config_map) && pod.contains(&config_map["metadata"]["name"].to_string())
        })
    };
    let mut objects = access_of(cluster, &workloads);
    let shared = cluster.of(&[CRD, WEBHOOKS[0], WEBHOOKS[1], "PrometheusRule"]).into_iter();
    objects.extend(
        shared.chain(cluster.of(&["ConfigMap"]).into_iter().filter(is_used)).chain(workloads.iter().copied()).cloned(),
    );
    Release { label: cluster.label.clone(), objects, read_kinds: cluster.read_kinds.clone(), ..Release::default() }
}

/// What an operator generated is not part of its own release.
fn is_generated(workload: &Value) -> bool {
    items(&workload["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] != "ClusterServiceVersion")
}

/// The same image repository decides. Otherwise two of name, namespace and image name must agree: many operators are
/// called `controller-manager`, and a mirror changes the registry.
fn is_same_workload(live: &Value, own: &Value) -> bool {
    let [live_image, own_image] = [live, own].map(|workload| split_image(main_image(workload)).0);
    let agreements = [
        stem(name(live)) == stem(name(own)),
        namespace(live) == namespace(own),
        live_image.rsplit('/').next() == own_image.rsplit('/').next(),
    ];
    live_image == own_image || agreements.iter().filter(|agrees| **agrees).count() >= 2
}

fn runs_as(workload: &Value, binding: &Value, subject: &Value) -> bool {
    let subject = subject_of(binding, subject);
    (subject.kind, subject.namespace, subject.name)
        == ("ServiceAccount", namespace(workload), service_account(workload))
}

/// The bindings of these workloads, without their other subjects, and the roles that are not Kubernetes' own.
pub fn access_of(cluster: &Release, workloads: &[&Value]) -> Vec<Value> {
    let mut bindings = Vec::new();
    for binding in cluster.of(&BINDINGS) {
        let is_ours = |subject: &&Value| workloads.iter().any(|workload| runs_as(workload, binding, subject));
        let subjects: Vec<_> = items(&binding["subjects"]).iter().filter(is_ours).cloned().collect();
        if !subjects.is_empty() {
            let mut binding = binding.clone();
            binding["subjects"] = subjects.into();
            bindings.push(binding);
        }
    }
    let is_bound = |role: &&Value| {
        role["metadata"]["labels"]["kubernetes.io/bootstrapping"].is_null()
            && bindings.iter().any(|binding| {
                let wanted = &binding["roleRef"];
                wanted["kind"] == role["kind"]
                    && wanted["name"] == name(role)
                    && same_namespace(namespace(role), namespace(binding))
            })
    };
    let roles: Vec<_> = cluster.of(&ROLES).into_iter().filter(is_bound).cloned().collect();
    [bindings, roles].concat()
}
