//! The webhooks, called by a real API server.
//!
//! The tests share a cluster. Each has an operator and webhook configurations for its own namespace alone.

mod conversion;
mod cost;
mod policy;
#[path = "../support/mod.rs"]
pub mod support;
mod validation;

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use support::{Cluster, Namespace, Operator, Run, api_version, eventually, run};

const CONFIGURATIONS: &str = "validatingwebhookconfigurations,mutatingwebhookconfigurations";

/// A namespace whose writes go through an operator's webhooks, which fail closed.
struct Guarded {
    namespace: Namespace<'static>,
    operator: Operator<'static>,
    policy_file: PathBuf,
}

impl Deref for Guarded {
    type Target = Namespace<'static>;

    fn deref(&self) -> &Self::Target {
        &self.namespace
    }
}

impl Guarded {
    fn new(name: &str, flags: &[&str]) -> Self {
        let cluster = Cluster::shared();
        let namespace = cluster.namespace(name);
        let holders = format!("{CONFIGURATIONS},customresourcedefinitions");
        namespace.kubectl(&["create", "clusterrole", name, "--verb=get,list,watch,patch", "--resource", &holders]);
        namespace.kubectl(&[
            "create",
            "clusterrolebinding",
            name,
            "--clusterrole",
            name,
            "--serviceaccount=narthex:narthex",
        ]);
        let policy_file = cluster.path(&format!("{name}-policy.yaml"));
        replace(&policy_file, "{}");
        let own = format!(
            "--namespaces={name} --webhook.service={name}/{name} --webhook.hosts=127.0.0.1 --policy-file={}",
            policy_file.display()
        );
        let flags: Vec<_> = own.split(' ').chain(flags.iter().copied()).collect();
        let guarded =
            Self { operator: cluster.spawn_operator("narthex/narthex", &flags, |_, _| {}), namespace, policy_file };
        guarded.route(&[("/validate", "*")], &[("/mutate", "*")], "Fail");
        eventually("the webhooks are called", || guarded.dry_run(&rule("up ==")).stderr.contains("spec.groups[0]"));
        guarded
    }

    /// Sends resources to paths. The operator fills in the `caBundle`.
    fn route(&self, validating: &[(&str, &str)], mutating: &[(&str, &str)], failure_policy: &str) {
        let webhook = |(path, resource): &(&str, &str)| {
            json!({
                "name": format!("{}.narthex.io", path[1..].replace('/', "-")), "clientConfig": {"url": self.url(path)},
                "failurePolicy": failure_policy, "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
                "rules": [{"apiGroups": ["monitoring.coreos.com", "narthex.io"], "apiVersions": ["*"], "resources": [resource],
                    "operations": ["CREATE", "UPDATE"]}],
            })
        };
        for (kind, routes) in [("Mutating", mutating), ("Validating", validating)] {
            self.apply(json!({
                "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"),
                "metadata": {"name": self.name}, "webhooks": routes.iter().map(webhook).collect::<Value>(),
            }));
        }
    }

    fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.operator.address)
    }

    /// Its `stdout` is the object as it would be stored.
    fn dry_run(&self, manifest: &str) -> Run {
        self.try_kubectl(&["create", "--dry-run=server", "-o", "json", "-f", "-"], manifest)
    }

    /// Waits until the operator has taken the new file in, or refused it.
    fn set_policy(&self, text: &str) {
        let reports =
            || self.operator.log().lines().filter(|line| line.contains("policy") && line.contains(" file=")).count();
        let before = reports();
        replace(&self.policy_file, text);
        eventually("the policy is read", || reports() > before);
    }

    fn get_from_operator(&self, path: &str) -> String {
        let mut curl = self.cluster.tool("curl");
        run(curl.args(["--disable", "--silent", "--insecure", "--noproxy", "*"]).arg(self.url(path)), "").success()
    }

    /// Whether `/metrics` has a line with all of these parts.
    fn reports(&self, parts: &[&str]) -> bool {
        self.get_from_operator("/metrics").lines().any(|line| parts.iter().all(|part| line.contains(part)))
    }
}

/// In one step, as the kubelet replaces a mounted file.
fn replace(path: &Path, text: &str) {
    let draft = path.with_extension("draft");
    fs::write(&draft, text).unwrap();
    fs::rename(draft, path).unwrap();
}

fn manifest(kind: &str, name: &str, spec: &str) -> String {
    let version = api_version(kind);
    format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

fn rule(expression: &str) -> String {
    manifest("PrometheusRule", "r", &format!("{{groups: [{{name: g, rules: [{{alert: A, expr: '{expression}'}}]}}]}}"))
}

/// Checks that kubectl succeeded or failed as it should, and that it printed each of these.
#[track_caller]
fn expect(run: &Run, succeeds: bool, printed: &[&str]) {
    let is_as_expected = (run.code == Some(0)) == succeeds && printed.iter().all(|part| run.stderr.contains(part));
    assert!(
        is_as_expected,
        "expected success={succeeds} and {printed:?}, and kubectl ended with {:?}: {}",
        run.code, run.stderr
    );
}

#[track_caller]
fn stored(run: Run) -> Value {
    serde_json::from_str(&run.success()).unwrap()
}
