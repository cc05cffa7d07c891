//! The printed steps, pasted into a shell that talks to a real API server.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::shared;
use crate::support::{Run, eventually, items, run};
use crate::{changes, command, objects, report, write};

/// A version whose spec has these fields.
fn version(name: &str, storage: bool, fields: &Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
}

/// A user who upgrades the CRDs of one API group with Helm, which deletes those that a release lacks.
struct User {
    group: &'static str,
    folder: TempDir,
    kubeconfig: String,
}

impl User {
    fn new(group: &'static str) -> Self {
        let kubeconfig = shared().path("admin.conf").display().to_string();
        Self { group, folder: TempDir::new().unwrap(), kubeconfig }
    }

    /// Writes a chart with a CRD for each kind.
    fn release(&self, number: &str, kinds: &[(&str, Vec<Value>)]) -> String {
        for (kind, versions) in kinds {
            let plural = format!("{}s", kind.to_lowercase());
            let crd = json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{}", self.group), "labels": {"version": number}},
                "spec": {"group": self.group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
            });
            write(&self.folder, &format!("{number}/templates/{plural}.yaml"), format!("{crd:#}"));
        }
        let chart = format!("apiVersion: v2\nname: crds\nversion: {number}");
        write(&self.folder, &format!("{number}/Chart.yaml"), chart).replace("/Chart.yaml", "")
    }

    fn install(&self, release: &str) {
        run(shared().tool("helm").args(["upgrade", "--install", "--wait", self.group, release]), "").success();
    }

    fn apply(&self, kind: &str, version: &str, name: &str, spec: Value) {
        let api = format!("{}/{version}", self.group);
        let object = json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string();
        eventually("the kind is served", || shared().try_kubectl(&["apply", "-f", "-"], &object).code == Some(0));
    }

    fn get(&self, what: &str) -> Value {
        serde_json::from_str(&shared().kubectl(&["get", what, "-o", "json"])).unwrap()
    }

    fn stored_versions(&self, plural: &str) -> Value {
        self.get(&format!("crd/{plural}.{}", self.group))["status"]["storedVersions"].take()
    }

    fn report(&self, old: &str, new: &str) -> Value {
        report(&[old, new, "--cluster", "--kubeconfig", &self.kubeconfig])
    }

    /// Each step of the text report, with the lines under it.
    fn steps(&self, old: &str, new: &str) -> Vec<(String, String)> {
        let text = run(&mut command(&[old, new, "--cluster", "--kubeconfig", &self.kubeconfig]), "").stdout;
        let mut steps = Vec::<(String, String)>::new();
        for line in text.lines().skip_while(|line| *line != "Steps").skip(1).take_while(|line| !line.is_empty()) {
            match line.strip_prefix("       ") {
                Some(command) => steps.last_mut().unwrap().1 += &format!("{command}\n"),
                None => steps.push((line.split_once(". ").unwrap().1.into(), String::new())),
            }
        }
        steps
    }

    /// The shell has no cluster but the one that the commands name.
    fn paste(&self, commands: &str) -> Run {
        run(shared().tool("sh").env("KUBECONFIG", "/dev/null").current_dir(&self.folder).args(["-c", commands]), "")
    }

    /// Takes every step of an upgrade, and returns the first word of each.
    fn upgrade(&self, old: &str, new: &str) -> Vec<String> {
        let steps = self.steps(old, new);
        for (text, commands) in &steps {
            self.paste(commands).success();
            if text.starts_with("Apply the new CRDs") {
                self.install(new);
            }
        }
        first_words(&steps)
    }

    fn backups(&self) -> String {
        self.paste("cat upgrade/backup-*.yaml").success()
    }
}

fn first_words(steps: &[(String, String)]) -> Vec<String> {
    steps.iter().map(|(text, _)| text.split(' ').next().unwrap().into()).collect()
}

#[test]
fn a_stricter_storage_version_and_a_removed_crd_lose_nothing() {
    let user = User::new("roads.test");
    let fields = json!({"host": {"type": "string"}, "backend": {"type": "string"}});
    let (alpha, earlier) = (version("v1alpha2", true, &fields), version("v1alpha2", false, &fields));
    let mut strict = version("v1", true, &fields);
    let spec = &mut strict["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["required"] = json!(["host"]);
    // Since Kubernetes 1.30, a write that changes nothing is held only to rules that name `oldSelf`.
    spec["x-kubernetes-validations"] =
        json!([{"rule": "has(self.host) || has(oldSelf.host)", "message": "needs a host"}]);
    // kubectl prefers v1, which would leave the backend out of a backup.
    let listener = vec![alpha.clone(), version("v1", false, &json!({}))];
    let both = vec![earlier, strict.clone()];
    let old = user.release("1.3.0", &[("Route", vec![alpha.clone()]), ("Unused", vec![alpha]), ("Listener", listener)]);
    let new = user.release("1.4.0", &[("Route", both.clone()), ("Unused", both)]);
    user.install(&old);
    user.apply("Route", "v1alpha2", "bare", json!({"backend": "a"}));
    user.apply("Route", "v1alpha2", "named", json!({"host": "b", "backend": "b"}));
    user.apply("Listener", "v1alpha2", "orphan", json!({"backend": "only-copy"}));
    let named = || user.get("routes.v1alpha2.roads.test/named");
    let before = named();

    let report = user.report(&old, &new);
    assert_eq!(objects(&report), ["orphan version-not-served", "bare refused spec.host", "named ok"]);
    assert!(changes(&report, "crd").contains(&"breaking field-required routes.roads.test spec.host".into()));
    let steps = user.steps(&old, &new);
    assert_eq!(first_words(&steps), ["Back", "Change", "Keep", "Apply", "Once"]);
    let (everything, migration) = (steps.iter().map(|step| &*step.1).collect::<String>(), &steps[4].1);

    // Pasted at once, they stop where the new CRDs are missing.
    assert_ne!(user.paste(&everything).code, Some(0));
    assert_eq!(named(), before);
    assert!(user.backups().contains("only-copy"));
    user.install(&new);
    assert_eq!(user.get("listeners.v1alpha2.roads.test/orphan")["spec"]["backend"], "only-copy");

    // A backup that fails stops all that follows, though an earlier one worked.
    assert_ne!(user.paste(&everything.replacen("routes.v1alpha2", "absent.v1alpha2", 1)).code, Some(0));
    assert_eq!(user.stored_versions("routes"), json!(["v1alpha2", "v1"]));
    assert_eq!(named()["metadata"]["resourceVersion"], before["metadata"]["resourceVersion"]);

    // So does an object that cannot be written. A webhook or a lack of permission would do the same.
    user.paste(&format!("{}{}", steps[0].1, steps[2].1)).success();
    let refused = user.paste(migration);
    assert!(refused.code != Some(0) && refused.stderr.contains("needs a host"), "{refused:?}");
    assert_eq!(user.stored_versions("routes"), json!(["v1alpha2", "v1"]));

    user.apply("Route", "v1alpha2", "bare", json!({"host": "a", "backend": "a"}));
    // Programs get the same step as one command.
    user.paste(report["steps"][4]["commands"][0].as_str().unwrap()).success();
    assert_eq!([user.stored_versions("routes"), user.stored_versions("unuseds")], [json!(["v1"]), json!(["v1"])]);
    // The next `kubectl apply` would delete whatever else had been added to this record.
    assert_eq!(named()["metadata"]["annotations"], before["metadata"]["annotations"]);

    // An object that was still stored in the old version could not be read now.
    user.install(&user.release("1.5.0", &[("Route", vec![strict.clone()]), ("Unused", vec![strict])]));
    let routes = user.get("routes.v1.roads.test");
    let specs: Vec<_> = items(&routes["items"]).iter().map(|route| &route["spec"]).collect();
    assert_eq!(json!(specs), json!([{"host": "a", "backend": "a"}, {"host": "b", "backend": "b"}]));
}

#[test]
fn releases_that_share_no_served_version_lead_through_one_between() {
    let user = User::new("vaults.test");
    let fields = json!({"engine": {"type": "string"}, "key": {"type": "string"}});
    let stable = version("v1", true, &json!({"engine": {"type": "string", "enum": ["v2"]}, "key": {"type": "string"}}));
    let mut unserved = version("v1beta1", false, &fields);
    unserved["served"] = false.into();
    let release = |number, versions| user.release(number, &[("Lease", versions)]);
    let old = release("0.15.1", vec![version("v1alpha1", false, &fields), version("v1beta1", true, &fields)]);
    let between = release("0.16.0", vec![version("v1beta1", false, &fields), stable.clone()]);
    let new = release("0.17.0", vec![unserved, stable.clone()]);
    user.install(&release("0.1.0", vec![version("v1alpha1", true, &fields)]));
    user.apply("Lease", "v1alpha1", "ancient", json!({"key": "a"}));
    user.install(&old);
    user.apply("Lease", "v1beta1", "dated", json!({"key": "b", "engine": "v1"}));

    let direct = user.report(&old, &new);
    assert!(changes(&direct, "crd").contains(&"breaking values-narrowed leases.vaults.test spec.engine".into()));
    assert_eq!(objects(&direct), ["ancient version-not-served", "dated version-not-served"]);
    assert_eq!(direct["objects"][1]["problems"][1]["path"], "spec.engine");
    let steps = user.steps(&old, &new);
    assert_eq!(first_words(&steps), ["Back", "Change", "Do"]);
    assert!(steps[2].0.contains("serves Lease in both v1beta1 and v1. Try 0.16."), "{steps:?}");

    user.apply("Lease", "v1beta1", "dated", json!({"key": "b", "engine": "v2"}));
    assert_eq!(user.upgrade(&old, &between), ["Back", "Move", "Store", "Apply", "Once"]);
    assert_eq!(user.upgrade(&between, &new), ["Back", "Move", "Apply"]);
    user.install(&release("1.0.0", vec![stable]));
    let leases = user.get("leases.v1.vaults.test");
    let specs: Vec<_> = items(&leases["items"]).iter().map(|lease| &lease["spec"]).collect();
    assert_eq!(json!(specs), json!([{"key": "a"}, {"key": "b", "engine": "v2"}]));
}

#[test]
fn the_steps_skip_an_absent_crd_and_resume_an_unfinished_migration() {
    let user = User::new("gates.test");
    let fields = json!({"host": {"type": "string"}});
    let alpha = vec![version("v1alpha1", true, &fields)];
    let both = vec![version("v1alpha1", false, &fields), version("v1", true, &fields)];
    user.install(&user.release("0.9.0", &[("Gate", alpha.clone())]));
    user.apply("Gate", "v1alpha1", "east", json!({"host": "a"}));
    let old = user.release("1.0.0", &[("Gate", alpha.clone()), ("Extra", alpha)]);
    let new = user.release("1.1.0", &[("Gate", both)]);

    let notes = user.report(&old, &new)["notes"].take();
    assert_eq!(notes, json!(["Not in the cluster, so left out of the steps: extras.gates.test."]));
    let steps = user.steps(&old, &new);
    assert_eq!(first_words(&steps), ["Back", "Apply", "Once"]);
    user.paste(&steps[0].1).success();
    user.install(&new);
    user.apply("Gate", "v1", "west", json!({"host": "b"}));

    // Days later, the user asks again.
    assert_eq!(user.upgrade(&new, &new), ["Back", "Once"]);
    assert_eq!(user.stored_versions("gates"), json!(["v1"]));
    assert!(user.steps(&new, &new).is_empty());

    // As docs/upgrades.md restores a backup. The migration has changed the object since.
    user.apply("Gate", "v1", "east", json!({"host": "lost"}));
    let restore = r#"backup=$(ls upgrade/backup-*.yaml | head -n 1)
        kubectl patch --local -f "$backup" --type=merge -p '{"metadata":{"uid":null,"resourceVersion":null}}' -o json |
        kubectl apply --server-side --force-conflicts -f -"#;
    user.paste(&format!("export KUBECONFIG='{}'; {restore}", user.kubeconfig)).success();
    assert_eq!(user.get("gates.v1.gates.test/east")["spec"]["host"], "a");
}
