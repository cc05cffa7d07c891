//! Steps as a shell runs them. Nothing runs after a failure, even if all of them are pasted at once.
//!
//! The commands of a step are joined by `&&`. Its last one leaves a file, which the next step looks for first. `set -e`
//! would close the user's terminal, and a variable would not last until a step that is taken days later.

use serde::{Serialize, Serializer};

use crate::crd::Definition;

#[derive(Serialize)]
pub struct Step {
    pub text: String,
    /// Each needs the one before it to have succeeded. So programs get them as a single command.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_one")]
    commands: Vec<String>,
}

fn as_one<S: Serializer>(commands: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    [commands.join(" && ")].serialize(serializer)
}

impl Step {
    /// The commands as people read and paste them.
    pub fn lines(&self) -> Vec<String> {
        let end = |number| if number < self.commands.len() { " &&" } else { "" };
        self.commands.iter().zip(1..).map(|(command, number)| format!("{command}{}", end(number))).collect()
    }
}

pub struct Script {
    kubectl: String,
    /// Holds the backups, and tells which steps are done.
    folder: String,
    steps: Vec<Step>,
    /// The file that the latest step with commands leaves.
    last_done: Option<String>,
}

impl Script {
    /// `flags` point kubectl at the cluster that was examined.
    pub fn new(folder: String, flags: &[String]) -> Self {
        let kubectl = flags.iter().fold("kubectl".to_owned(), |words, flag| format!("{words} {}", quote(flag)));
        Self { kubectl, folder, steps: Vec::new(), last_done: None }
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    /// A step that the user takes with their own tools.
    pub fn tell(&mut self, text: impl Into<String>) {
        self.steps.push(Step { text: text.into(), commands: Vec::new() });
    }

    fn run(&mut self, name: &str, text: &str, work: Vec<String>) {
        if work.is_empty() {
            return;
        }
        let (folder, done) = (&self.folder, format!("{}/{name}.done", self.folder));
        let mut commands = match self.last_done.replace(done.clone()) {
            // Unlike `test`, `ls` says what is missing.
            Some(previous) => vec![format!("ls {previous}"), format!("rm -f {done}")],
            // zsh takes a pattern that matches nothing for an error, so `find` does the matching.
            None => vec![format!("mkdir -p {folder}"), format!("find {folder} -name '*.done' -delete")],
        };
        commands.extend(work);
        commands.push(format!("touch {done}"));
        self.steps.push(Step { text: text.into(), commands });
    }

    /// A second run must not replace the first backup, since values may have vanished by then.
    pub fn back_up(&mut self, crds: &[&Definition]) {
        let Self { kubectl, folder, .. } = &*self;
        let resources: Vec<_> = crds.iter().filter_map(|crd| resource(crd)).collect();
        if !resources.is_empty() {
            let work = vec![
                format!("{kubectl} get {} -A -o yaml > {folder}/partial.yaml", quote(&resources.join(","))),
                format!("mv {folder}/partial.yaml \"{folder}/backup-$(date +%Y%m%dT%H%M%S).yaml\""),
            ];
            self.run("backup", "Back up the objects. Run all later commands in the same folder.", work);
        }
    }

    /// Asks Helm, Flux and Argo CD not to delete these CRDs.
    pub fn keep(&mut self, text: &str, crds: &[Definition]) {
        const MARKS: &str = "helm.sh/resource-policy=keep kustomize.toolkit.fluxcd.io/prune=disabled \
                             argocd.argoproj.io/sync-options=Prune=false";
        let annotate =
            |crd: &Definition| format!("{} annotate crd {} --overwrite {MARKS}", self.kubectl, quote(crd.name));
        self.run("keep", text, crds.iter().map(annotate).collect());
    }

    /// An empty patch stores an object in the storage version. `kubectl replace` would also rewrite the record of its
    /// last `kubectl apply`, so that the next one deletes what others have set.
    pub fn migrate(&mut self, name: &str, text: &str, crds: &[&Definition]) {
        let Self { kubectl, folder, .. } = &*self;
        let (mut checks, mut writes) = (Vec::new(), Vec::new());
        for crd in crds {
            let Some((storage, resource)) = crd.storage().zip(resource(crd)) else { continue };
            let is_applied = quote(&format!("jsonpath={{.spec.versions[?(@.storage==true)].name}}={}", storage.name));
            let patch = quote(&serde_json::json!({"status": {"storedVersions": [storage.name]}}).to_string());
            let crd = quote(crd.name);
            checks.push(format!("{kubectl} wait crd {crd} --for={is_applied} --timeout=10s"));
            writes.extend([
                // A pipe would hide a list that broke off halfway.
                format!("{kubectl} get {} -A -o json > {folder}/objects.json", quote(&resource)),
                // kubectl fails on an empty list.
                format!("{{ ! grep -q uid {folder}/objects.json || {kubectl} patch -f {folder}/objects.json --type=merge -p '{{}}'; }}"),
                format!("{kubectl} patch crd {crd} --subresource=status --type=merge -p {patch}"),
            ]);
        }
        self.run(name, text, [checks, writes].concat());
    }
}

/// Names the version too: the one that kubectl prefers may lack fields of the stored one.
fn resource(crd: &Definition) -> Option<String> {
    let (plural, group) = crd.name.split_once('.').unwrap_or((crd.name, crd.group()));
    Some(format!("{plural}.{}.{group}", crd.fullest()?.name))
}

/// One word of a shell command.
fn quote(word: &str) -> String {
    match word.chars().all(|c| c.is_ascii_alphanumeric() || ".-,=/_".contains(c)) {
        true => word.into(),
        false => format!("'{}'", word.replace(char::is_control, " ").replace('\'', r"'\''")),
    }
}
