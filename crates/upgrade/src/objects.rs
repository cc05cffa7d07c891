//! What the new CRDs do to each stored object, when it is created again or next written.

use std::cell::OnceCell;

use narthex_schema::Schema;
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::json::{entries, is_within, items, name, namespace, qualified, text};
use serde::Serialize;
use serde_json::Value;

use super::contents::Release;
use super::crd::{ApiVersion, Definition};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    VersionNotServed,
    Refused,
    Pruned,
    Ok,
}

impl Outcome {
    pub fn id(self) -> &'static str {
        match self {
            Self::VersionNotServed => "version-not-served",
            Self::Refused => "refused",
            Self::Pruned => "pruned",
            Self::Ok => "ok",
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub outcome: Outcome,
    /// The first field that decides the outcome.
    pub path: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// The old CRD refuses it for the same reasons, so the upgrade is not at fault.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub already_refused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    #[serde(skip)]
    pub location: Option<narthex_core::sarif::Location>,
    /// Whether the upgrade refuses or drops one of its fields, whatever becomes of its API version.
    #[serde(skip)]
    pub needs_an_edit: bool,
    #[serde(skip)]
    pub loses_values: bool,
}

#[derive(Serialize)]
pub struct Problem {
    pub path: String,
    pub message: String,
}

impl Verdict {
    pub fn is_hit(&self) -> bool {
        self.outcome != Outcome::Ok && !self.already_refused
    }

    pub fn subject(&self) -> String {
        format!("{} {}", self.kind, qualified(&self.namespace, &self.name))
    }
}

pub struct Judge<'a> {
    old: Vec<Crd<'a>>,
    new: Vec<Crd<'a>>,
}

impl<'a> Judge<'a> {
    pub fn new(old: &'a Release, new: &'a Release) -> Self {
        let [old, new] = [old, new].map(|release| Definition::all(release).into_iter().map(Crd::new).collect());
        Self { old, new }
    }

    /// None for an object of a kind that neither release defines.
    pub fn judge(&self, object: &Value) -> Option<Verdict> {
        let (group, version) = text(&object["apiVersion"]).split_once('/')?;
        let defines = |crd: &&Crd| crd.definition.group() == group && object["kind"] == crd.definition.kind();
        let (old, new) = (self.old.iter().find(defines), self.new.iter().find(defines));
        old.or(new)?;
        let mut verdict = Verdict {
            api_version: text(&object["apiVersion"]).into(),
            kind: text(&object["kind"]).into(),
            namespace: namespace(object).into(),
            name: name(object).into(),
            outcome: Outcome::Ok,
            path: String::new(),
            problems: Vec::new(),
            already_refused: false,
            accepted: None,
            location: None,
            needs_an_edit: false,
            loses_values: false,
        };
        let is_dropped = |version: &String| {
            old.is_some_and(|old| old.definition.served(version).is_some())
                && new.is_none_or(|new| new.definition.served(version).is_none())
        };
        let dropped = applied_versions(object).into_iter().find(is_dropped);
        let before = || old.and_then(|old| old.admit(version, object));
        let admitted = new.and_then(|new| new.admit(version, object));
        let is_served = admitted.is_some() && dropped.is_none();
        let after = admitted.or_else(|| new?.inherit(old?, version, before()?));
        if let Some(after) = after.filter(|after| !after.is_clean()) {
            verdict.weigh(before().unwrap_or_default(), after);
        }
        if !is_served {
            (verdict.outcome, verdict.already_refused) = (Outcome::VersionNotServed, false);
            verdict.path.clear();
            let message = format!("{group}/{} is not served", dropped.as_deref().unwrap_or(version));
            verdict.problems.insert(0, Problem { path: String::new(), message });
        }
        Some(verdict)
    }
}

impl Verdict {
    fn weigh(&mut self, before: Admission, mut after: Admission) {
        after.lost.retain(|path| !before.lost.iter().any(|already| is_within(path, already)));
        // What the same storage version refused before has done no harm, and the upgrade does not migrate it.
        after.in_storage.retain(|problem| !before.in_storage.contains(problem));
        // The server takes such an object and drops its values, and that loss is what the gate must hear of.
        let beside_loss = if after.lost.is_empty() { Vec::new() } else { std::mem::take(&mut after.in_storage) };
        after.problems.extend(after.in_storage);
        let (errors, unchecked): (Vec<_>, Vec<_>) = after.problems.into_iter().partition(Diagnostic::is_error);
        let (known, fresh): (Vec<_>, Vec<_>) = errors.into_iter().partition(|error| before.problems.contains(error));
        (self.outcome, self.already_refused) = match (fresh.is_empty(), after.lost.is_empty(), known.is_empty()) {
            (false, _, _) => (Outcome::Refused, false),
            (_, false, _) => (Outcome::Pruned, false),
            (_, _, false) => (Outcome::Refused, true),
            _ => (Outcome::Ok, false),
        };
        (self.needs_an_edit, self.loses_values) = (self.is_hit(), !after.lost.is_empty());
        let problem = |Diagnostic { path, message, .. }| Problem { path, message };
        let lost = after.lost.into_iter().map(|path| Problem { path, message: "is dropped at the next write".into() });
        self.problems = fresh
            .into_iter()
            .map(problem)
            .chain(lost)
            .chain(beside_loss.into_iter().chain(known).chain(unchecked).map(problem))
            .collect();
        if self.outcome != Outcome::Ok {
            self.path = self.problems.first().map(|problem| problem.path.clone()).unwrap_or_default();
        }
    }
}

/// The API versions in which an object's manifests were applied. Its own `apiVersion` is only the one that we asked for.
fn applied_versions(object: &Value) -> Vec<String> {
    let metadata = &object["metadata"];
    let last_applied = metadata["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    let last_applied: Option<Value> = last_applied.and_then(|manifest| serde_json::from_str(manifest).ok());
    let applies = |entry: &&Value| {
        entry["subresource"].is_null() && (entry["operation"] == "Apply" || entry["manager"] == "helm")
    };
    let sources = items(&metadata["managedFields"]).iter().filter(applies).chain(&last_applied);
    sources.filter_map(|source| Some(text(&source["apiVersion"]).split_once('/')?.1.into())).collect()
}

/// An object on its way into storage.
#[derive(Default)]
struct Admission {
    /// Pruned and defaulted.
    object: Value,
    /// Only what its author set. Pruning a null or a default loses nothing.
    values: Value,
    lost: Vec<String>,
    problems: Vec<Diagnostic>,
    /// What only the storage version refuses. The server lets that in, but not a restore in that version.
    in_storage: Vec<Diagnostic>,
}

impl Admission {
    fn is_clean(&self) -> bool {
        self.lost.is_empty() && self.problems.is_empty() && self.in_storage.is_empty()
    }

    /// Prunes and defaults the object for a version, and returns what that version refuses.
    fn fit(&mut self, version: &ApiVersion, schema: &Schema) -> Vec<Diagnostic> {
        self.lost.extend(schema.prune(&mut self.values).into_iter().map(|unknown| unknown.path));
        schema.prune(&mut self.object);
        schema.apply_defaults(&mut self.object);
        let mut problems = schema.validate(&self.object);
        // The server drops a status, and the default for one, before it validates a new object.
        problems.retain(|problem| !(version.has_status() && is_within(&problem.path, "status")));
        problems
    }
}

struct Crd<'a> {
    definition: Definition<'a>,
    /// One for each version, compiled when an object needs it.
    schemas: Vec<OnceCell<Schema>>,
}

impl<'a> Crd<'a> {
    fn new(definition: Definition<'a>) -> Self {
        Self { schemas: definition.versions.iter().map(|_| OnceCell::new()).collect(), definition }
    }

    fn schema(&self, wanted: impl Fn(&ApiVersion) -> bool) -> Option<(&ApiVersion<'a>, &Schema)> {
        let (version, schema) =
            self.definition.versions.iter().zip(&self.schemas).find(|(version, _)| wanted(version))?;
        Some((version, schema.get_or_init(|| Schema::new(&version.schema))))
    }

    /// Creates the object in this version, and stores it.
    fn admit(&self, version: &str, object: &Value) -> Option<Admission> {
        let (version, schema) = self.schema(|each| each.name == version && each.served)?;
        let mut object = object.clone();
        if let Some(fields) = object.as_object_mut().filter(|_| version.has_status()) {
            fields.remove("status");
        }
        let mut admission = Admission { values: without_nulls(&object), object, ..Admission::default() };
        admission.problems = admission.fit(version, schema);
        if !version.storage && !self.definition.converts_by_webhook() {
            self.store(&mut admission);
        }
        Some(admission)
    }

    /// Takes over what the old CRD stored from a version that is no longer served. None if a webhook has a hand in it.
    fn inherit(&self, old: &Crd, version: &str, mut stored: Admission) -> Option<Admission> {
        let was_converted = old.definition.converts_by_webhook() && !old.definition.version(version)?.storage;
        (!was_converted && !self.definition.converts_by_webhook()).then(|| {
            self.store(&mut stored);
            stored
        })
    }

    fn store(&self, admission: &mut Admission) {
        let Some((storage, schema)) = self.schema(|each| each.storage) else { return };
        admission.object["apiVersion"] = format!("{}/{}", self.definition.group(), storage.name).into();
        let mut problems = admission.fit(storage, schema);
        problems.retain(|problem| !admission.problems.contains(problem));
        problems
            .iter_mut()
            .for_each(|problem| problem.message += &format!(", in the storage version {}", storage.name));
        admission.in_storage = problems;
    }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(_) => entries(value)
            .filter(|(_, field)| !field.is_null())
            .map(|(name, field)| (name, without_nulls(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}
