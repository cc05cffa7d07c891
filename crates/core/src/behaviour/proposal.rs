//! The manifests that are about to be applied, and what applying them makes of each object.

use std::collections::{BTreeMap, BTreeSet};

use narthex_api::resource::string_map;
use narthex_api::selector::LabelSelector;
use narthex_api::{Collection, GROUP, Kind, OWN_GROUP};
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::json::{entries, name, namespace, text, title};
use serde_json::Value;

use crate::index::admit;
use crate::lint::traps::refusals;
use crate::reconcile::Key;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The kinds from whose templates pods are made.
pub(super) const CONTROLLERS: [Collection; 3] =
    [Collection::DEPLOYMENTS, Collection::STATEFUL_SETS, Collection::DAEMON_SETS];
/// The other kinds in which Prometheus finds targets.
pub(super) const DISCOVERED: [Collection; 5] =
    [Collection::SERVICES, Collection::PODS, Collection::ENDPOINTS, Collection::ENDPOINT_SLICES, Collection::INGRESSES];

#[derive(Default)]
pub struct Proposal {
    applied: Manifests,
    /// What the same files held before.
    earlier: Manifests,
    prune: Option<LabelSelector>,
    default_namespace: String,
}

#[derive(Default)]
struct Manifests {
    /// `None` for one that leaves its object as it is: it is refused, or its content is not in the files.
    objects: BTreeMap<Key, Option<Value>>,
    refused: BTreeMap<String, Vec<Diagnostic>>,
    notes: BTreeSet<String>,
    without_namespace: usize,
}

impl Proposal {
    /// An object that only `earlier` has is deleted, and so is a monitoring object that matches `prune` and is not in
    /// `applied`.
    pub fn new(applied: &[Value], earlier: &[Value], prune: Option<LabelSelector>, default_namespace: &str) -> Self {
        let [applied, earlier] = [applied, earlier].map(|objects| Manifests::new(objects, default_namespace));
        Self { applied, earlier, prune, default_namespace: default_namespace.into() }
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let (count, namespace) = (self.applied.without_namespace, &self.default_namespace);
        let defaulted =
            (count > 0).then(|| format!("Objects that name no namespace are taken to be in {namespace}: {count}."));
        defaulted.into_iter().chain(self.applied.notes.iter().cloned())
    }

    /// Each object that the API server would refuse, with why, and whether it refused the earlier files for the same.
    pub(super) fn refused(&self) -> impl Iterator<Item = (&String, &Vec<Diagnostic>, bool)> {
        self.applied.refused.iter().map(|(title, why)| (title, why, self.earlier.refused.get(title) == Some(why)))
    }

    /// The objects that either revision of the files has.
    pub(super) fn keys(&self, kind: Collection) -> BTreeSet<&Key> {
        let sides = [&self.applied, &self.earlier].map(|side| side.objects.range(Key::new(kind, "", "")..));
        sides.into_iter().flat_map(|side| side.map(|(key, _)| key).take_while(|key| key.collection == kind)).collect()
    }

    /// Those in which either revision of the files has an object.
    pub(super) fn namespaces(&self) -> BTreeSet<&str> {
        let keys = self.applied.objects.keys().chain(self.earlier.objects.keys());
        keys.map(|key| if key.collection == Collection::NAMESPACES { &*key.name } else { &*key.namespace }).collect()
    }

    /// Whether the files stand for this object, but do not tell what it will hold.
    pub(super) fn is_opaque(&self, key: &Key) -> bool {
        self.applied.objects.get(key).is_some_and(Option::is_none)
    }

    pub(super) fn earlier(&self, key: &Key) -> Option<&Value> {
        self.earlier.objects.get(key)?.as_ref()
    }

    /// The object as the files had it before, or else as they have it now.
    pub(super) fn oldest(&self, key: &Key) -> Option<&Value> {
        self.earlier(key).or_else(|| self.applied.objects.get(key)?.as_ref())
    }

    /// What becomes of an object. As with `kubectl apply`, what others have added stays, where that can be told apart
    /// from what the files have dropped.
    pub(super) fn apply(&self, key: &Key, live: Option<&Value>) -> Option<Value> {
        match (self.applied.objects.get(key), live) {
            (Some(Some(manifest)), Some(live)) => {
                let earlier = self.earlier(key).cloned().or_else(|| last_applied(live));
                let mut object = earlier.map_or_else(|| manifest.clone(), |earlier| merged(live, &earlier, manifest));
                // Rule files and kept revisions go by these two.
                let generation = live["metadata"]["generation"].as_i64().unwrap_or(1);
                object["metadata"]["generation"] =
                    generation.saturating_add((object["spec"] != live["spec"]).into()).into();
                object["metadata"]["uid"] = live["metadata"]["uid"].clone();
                Some(object)
            }
            (Some(manifest), None) => manifest.clone(),
            (Some(None), live) => live.cloned(),
            (None, live) => live.filter(|live| !self.deletes(key, live)).cloned(),
        }
    }

    pub(super) fn deletes(&self, key: &Key, live: &Value) -> bool {
        let is_pruned = |selector: &LabelSelector| {
            [GROUP, OWN_GROUP].contains(&key.collection.group)
                && selector.matches(&string_map(&live["metadata"]["labels"]))
        };
        let is_dropped = |key: &Key| self.earlier.objects.contains_key(key) && !self.applied.objects.contains_key(key);
        let goes_with_namespace = || is_dropped(&Key::new(Collection::NAMESPACES, "", &key.namespace));
        !self.applied.objects.contains_key(key)
            && (is_dropped(key) || goes_with_namespace() || self.prune.as_ref().is_some_and(is_pruned))
    }
}

impl Manifests {
    fn new(objects: &[Value], default_namespace: &str) -> Self {
        let mut manifests = Self::default();
        objects.iter().filter(|it| it.is_object()).for_each(|it| manifests.add(it.clone(), default_namespace));
        manifests
    }

    fn add(&mut self, mut object: Value, default_namespace: &str) {
        let has_namespace = !namespace(&object).is_empty();
        let errors = refusals(&mut object, default_namespace);
        let is_refused = !errors.is_empty();
        if is_refused {
            self.refused.insert(title(&object), errors);
        }
        if let Some(secret) = secret_made_by(&object) {
            self.objects.entry(Key::new(Collection::SECRETS, namespace(&object), secret)).or_insert(None);
        }
        let Some(kind) = collection_of(&object).filter(|_| !name(&object).is_empty()) else {
            if !is_refused && Kind::ALL.iter().any(|kind| !kind.is_own() && object["kind"] == kind.name()) {
                self.notes.insert(format!("{} is left out, since its apiVersion is not of {GROUP}.", title(&object)));
            }
            return;
        };
        let key = key_of(kind, &object);
        self.without_namespace += usize::from(!has_namespace && kind != Collection::NAMESPACES);
        if self.objects.get(&key).is_some_and(|first| first.as_ref().is_some_and(|first| *first != object)) {
            self.notes.insert(format!("{} is written in several ways, and the last one counts.", title(&object)));
        }
        // An empty or encrypted Secret gets its real keys in the cluster.
        let is_empty = ["data", "stringData"].iter().all(|field| object[field].is_null());
        let is_opaque = kind == Collection::SECRETS && (is_empty || !object["sops"].is_null());
        self.objects.insert(key, (!is_refused && !is_opaque).then_some(object));
    }
}

pub(super) fn key_of(kind: Collection, object: &Value) -> Key {
    Key::new(kind, if kind == Collection::NAMESPACES { "" } else { namespace(object) }, name(object))
}

/// `None` for a kind that has no bearing on monitoring.
fn collection_of(object: &Value) -> Option<Collection> {
    let (group, _) = text(&object["apiVersion"]).rsplit_once('/').unwrap_or_default();
    let planned = [Collection::NAMESPACES, Collection::SECRETS, Collection::CONFIG_MAPS];
    let mut all = Kind::ALL.map(Collection::of).into_iter().chain(planned).chain(CONTROLLERS).chain(DISCOVERED);
    all.find(|kind| kind.group == group && object["kind"] == kind.kind)
}

/// The name of the Secret that another controller makes from this object.
fn secret_made_by(object: &Value) -> Option<&str> {
    let (group, _) = text(&object["apiVersion"]).split_once('/')?;
    let named = match (group, text(&object["kind"])) {
        ("bitnami.com", "SealedSecret") => None,
        ("external-secrets.io", "ExternalSecret") => object["spec"]["target"]["name"].as_str(),
        ("cert-manager.io", "Certificate") => object["spec"]["secretName"].as_str(),
        _ => return None,
    };
    Some(named.unwrap_or(name(object)))
}

fn last_applied(live: &Value) -> Option<Value> {
    let mut object: Value = serde_json::from_str(live["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()?;
    (object.is_object() && !admit(&mut object, namespace(live)).iter().any(Diagnostic::is_error)).then_some(object)
}

/// A three-way merge patch: maps are merged, and lists replaced.
fn merged(live: &Value, earlier: &Value, manifest: &Value) -> Value {
    let Value::Object(wanted) = manifest else { return manifest.clone() };
    let mut fields = live.as_object().cloned().unwrap_or_default();
    fields.retain(|key, value| match &earlier[key] {
        Value::Null => true,
        _ if wanted.contains_key(key) => true,
        // Others keep their labels when the files drop all of their own.
        dropped if ["labels", "annotations"].contains(&key.as_str()) => {
            *value = merged(value, dropped, &serde_json::json!({}));
            true
        }
        _ => false,
    });
    for (key, value) in entries(manifest) {
        match value {
            Value::Null => _ = fields.shift_remove(key),
            value => _ = fields.insert(key.into(), merged(&live[key], &earlier[key], value)),
        }
    }
    fields.into()
}
