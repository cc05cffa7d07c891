//! A test's own namespace, and kubectl inside it.

use serde_json::Value;

use super::{Cluster, Run, eventually};

/// Objects are named as for kubectl: `statefulset/prometheus-main`. Those without a namespace can be reached too.
pub struct Namespace<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
    is_ours: bool,
}

impl Cluster {
    /// Makes an empty namespace, in place of any of that name. It is deleted with the value, unless the test failed.
    pub fn namespace(&self, name: &str) -> Namespace<'_> {
        self.kubectl(&["delete", "namespace", name, "--ignore-not-found", "--timeout=240s"]);
        self.kubectl(&["create", "namespace", name]);
        Namespace { cluster: self, name: name.into(), is_ours: true }
    }

    /// A namespace that something else makes and removes.
    pub fn existing_namespace(&self, name: &str) -> Namespace<'_> {
        Namespace { cluster: self, name: name.into(), is_ours: false }
    }
}

impl Namespace<'_> {
    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Run {
        self.cluster.try_kubectl(&[&["--namespace", &self.name], arguments].concat(), input)
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments, "").success()
    }

    /// Warnings and refusals are in the result's `stderr`.
    pub fn try_apply(&self, manifests: impl ToString) -> Run {
        // The patch is the same without the server's schemas, and reading those takes most of kubectl's time.
        self.try_kubectl(&["apply", "--openapi-patch=false", "-f", "-"], &manifests.to_string())
    }

    /// Applies YAML documents or a JSON value.
    #[track_caller]
    pub fn apply(&self, manifests: impl ToString) {
        self.try_apply(manifests).success();
    }

    #[track_caller]
    pub fn find(&self, object: &str) -> Option<Value> {
        serde_json::from_str(&self.kubectl(&["get", object, "--ignore-not-found", "-o", "json"])).ok()
    }

    /// The object, or null where there is none, so that it can be indexed either way.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.find(object).unwrap_or_default()
    }

    /// The objects of one or more kinds (`pods,secrets`) that a label selector matches. An empty one matches all.
    #[track_caller]
    pub fn list(&self, kinds: &str, selector: &str) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.kubectl(&["get", kinds, "-l", selector, "-o", "json"])).unwrap();
        items(&list["items"]).to_vec()
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) {
        self.kubectl(&["patch", object, "--type=merge", "-p", &patch.to_string()]);
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.kubectl(&["delete", object, "--timeout=240s"]);
    }

    /// Waits until a workload's condition has this status for its current generation, and returns the workload.
    #[track_caller]
    pub fn wait_for(&self, object: &str, kind: &str, status: &str) -> Value {
        eventually(&format!("{object} is {kind}={status}"), || {
            let found = self.get(object);
            let seen = condition(&found, kind);
            let holds = seen["status"] == status && seen["observedGeneration"] == found["metadata"]["generation"];
            if holds { Ok(found) } else { Err(found["status"].to_string()) }
        })
    }
}

impl Drop for Namespace<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let show = |arguments: &[&str]| self.try_kubectl(arguments, "").stdout;
            eprintln!("--- namespace {}\n{}", self.name, show(&["get", "pods"]));
            eprintln!("{}", show(&["events", "--types=Warning"]));
            eprintln!("{}", show(&["logs", "-l", "!absent", "--all-containers", "--prefix", "--ignore-errors"]));
        } else if self.is_ours {
            self.try_kubectl(&["delete", "namespace", &self.name, "--wait=false"], "");
        }
    }
}

/// The entries of a JSON list; none where the value is absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The entry of `status.conditions` with this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|entry| entry["type"] == kind).unwrap_or(&Value::Null)
}
