//! The objects known, and who selects whom.
//!
//! Workloads select the objects of the other kinds by their labels and by those of their namespace. Both may refer to
//! Secrets and ConfigMaps. Each change returns the workloads whose plan it may alter, and none when nothing really
//! changed.

mod admit;
mod selection;
mod sources;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use admit::admit;
use narthex_api::selector::Selection;
use narthex_api::{Kind, Labels, ObjectId, Resource};
use narthex_schema::diagnostic::Result;
pub use selection::Miss;
pub use sources::{SourceState, SourceStore, Unlisted, source_data};

use crate::config::alertmanager::STAND_IN;
use crate::plan::narrow::Sightings;
use crate::workload::Workload;
use crate::workload::auth::{self, Password};

pub const CONTROLLER_ID: &str = "operator.prometheus.io/controller-id";

pub struct Index {
    controller_id: String,
    resources: BTreeMap<ObjectId, Arc<Resource>>,
    /// The workloads that are this operator's to run.
    workloads: BTreeMap<ObjectId, Entry>,
    namespaces: HashMap<Arc<str>, Labels>,
    pub sources: SourceStore,
}

struct Entry {
    workload: Result<Arc<Workload>>,
    selections: Vec<Selection>,
}

/// All that one workload's plan is made from. It borrows nothing, so the index can move on meanwhile.
#[derive(Clone)]
pub struct Inputs {
    pub workload: Arc<Workload>,
    /// In the order of their ids.
    pub selected: Vec<Arc<Resource>>,
    /// The AlertmanagerConfig that an Alertmanager names as its base.
    pub base: Option<Arc<Resource>>,
    /// The workloads of its kind in its namespace, itself among them. They share a Service.
    pub siblings: Vec<Arc<Workload>>,
    /// The Services and Pods, by the kind of monitor that is to be narrowed with them. Only the operator's watches see
    /// all of those, so the index leaves this empty.
    pub sightings: BTreeMap<Kind, Sightings>,
    /// The Alertmanagers in the namespaces to which a Prometheus sends. With `None` for one whose spec cannot be read,
    /// since its pods run on.
    pub alertmanagers: Vec<(ObjectId, Option<Arc<Workload>>)>,
    pub sources: SourceStore,
}

impl Index {
    pub fn new(controller_id: &str, unlisted: Unlisted) -> Self {
        Self {
            controller_id: controller_id.into(),
            resources: BTreeMap::new(),
            workloads: BTreeMap::new(),
            namespaces: HashMap::new(),
            sources: SourceStore::new(unlisted),
        }
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Arc<Resource>> {
        self.resources.get(id)
    }

    pub fn resources(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.resources.values()
    }

    /// The objects of a kind in one namespace, or in all.
    pub fn of_kind<'a>(&'a self, kind: Kind, namespace: Option<&'a str>) -> impl Iterator<Item = &'a Arc<Resource>> {
        let from_first = self.resources.range(ObjectId::new(kind, namespace.unwrap_or_default(), "")..);
        from_first
            .take_while(move |(id, _)| id.kind == kind && namespace.is_none_or(|namespace| *id.namespace == *namespace))
            .map(|(_, resource)| resource)
    }

    /// The workloads that are this operator's to run.
    pub fn workloads(&self) -> impl Iterator<Item = &ObjectId> {
        self.workloads.keys()
    }

    /// `None` for what is not a workload of this operator, and an error for one that does not decode.
    pub fn workload(&self, id: &ObjectId) -> Option<&Result<Arc<Workload>>> {
        self.workloads.get(id).map(|entry| &entry.workload)
    }

    /// This operator's workloads of the same kind in the same namespace, which share a Service.
    fn siblings<'a>(&'a self, workload: &'a ObjectId) -> impl Iterator<Item = &'a ObjectId> {
        let ids = self.of_kind(workload.kind, Some(&workload.namespace)).map(|resource| &resource.id);
        ids.filter(|id| self.workloads.contains_key(id))
    }

    /// The Prometheuses that may send to an Alertmanager, if that asks for a password.
    fn signing_in_to<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a ObjectId> {
        let protected =
            entry.workload.iter().filter(|it| it.kind() == Kind::Alertmanager && it.users_secret().is_some());
        protected.flat_map(move |to| {
            let sends =
                move |entry: &Entry| entry.workload.as_ref().is_ok_and(|it| it.sends_to(&to.resource.id.namespace));
            self.workloads.iter().filter(move |(_, entry)| sends(entry)).map(|(id, _)| id)
        })
    }

    /// Whether a workload with these annotations is this operator's to run.
    pub fn is_ours(&self, annotations: &Labels) -> bool {
        annotations.get(CONTROLLER_ID).map_or("", String::as_str) == self.controller_id
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.namespaces.keys()
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.namespaces.contains_key(name)
    }

    /// A namespace that was not seen has the one label that every namespace has.
    pub fn namespace_labels(&self, name: &str) -> std::borrow::Cow<'_, Labels> {
        use std::borrow::Cow;
        self.namespaces.get(name).map_or_else(|| Cow::Owned(with_name(name, Labels::new())), Cow::Borrowed)
    }

    pub fn insert(&mut self, resource: Resource) -> Vec<ObjectId> {
        if self.resources.get(&resource.id).is_some_and(|known| **known == resource) {
            return Vec::new();
        }
        let resource = Arc::new(resource);
        let mut affected = self.remove(&resource.id);
        self.resources.insert(resource.id.clone(), resource.clone());
        if !resource.id.kind.is_workload() {
            affected.extend(self.selecting(&resource).cloned());
        } else if self.is_ours(&resource.annotations) {
            self.workloads.insert(resource.id.clone(), Entry::new(resource.clone()));
            affected.extend(self.siblings(&resource.id).cloned());
            affected.extend(self.signing_in_to(&self.workloads[&resource.id]).cloned());
        }
        affected.sort();
        affected.dedup();
        affected
    }

    pub fn remove(&mut self, id: &ObjectId) -> Vec<ObjectId> {
        match (self.resources.remove(id), self.workloads.remove(id)) {
            (_, Some(entry)) => self.siblings(id).chain([id]).chain(self.signing_in_to(&entry)).cloned().collect(),
            (Some(resource), None) => self.selecting(&resource).cloned().collect(),
            (None, None) => Vec::new(),
        }
    }

    /// For input without a cluster, where monitors may name the Secret that the operator makes for a protected server.
    pub fn assume_auth_secrets(&mut self) {
        let workloads = self.workloads.values().filter_map(|entry| entry.workload.as_ref().ok());
        for source in workloads.filter(|it| it.users_secret().is_some()).map(|it| Password::source(&it.resource.id)) {
            if self.sources.get(&source).is_none() {
                self.sources.insert(source, Some(auth::credentials(None)));
            }
        }
    }

    /// Sets a namespace's labels, or with `None` forgets it.
    pub fn set_namespace(&mut self, name: &str, labels: Option<Labels>) -> Vec<ObjectId> {
        let before = self.namespace_labels(name).into_owned();
        match labels {
            Some(labels) => self.namespaces.insert(name.into(), with_name(name, labels)),
            None => self.namespaces.remove(name),
        };
        let after = self.namespace_labels(name);
        let is_moved = |selection: &Selection| {
            selection.namespaces.as_ref().is_some_and(|selector| selector.matches(&before) != selector.matches(&after))
                && self.of_kind(selection.kind, Some(name)).next().is_some()
        };
        let moved = self.workloads.iter().filter(|(_, entry)| entry.selections.iter().any(is_moved));
        moved.map(|(id, _)| id.clone()).collect()
    }

    /// `None` and errors as for [`Index::workload`].
    pub fn inputs(&self, id: &ObjectId) -> Option<Result<Inputs>> {
        let entry = self.workloads.get(id)?;
        Some(entry.workload.clone().map(|workload| {
            let base = selection::base_of(&workload).and_then(|base| self.get(&base)).cloned();
            let selected = entry.selections.iter().flat_map(|selection| self.selected(id, selection));
            let selected = selected.filter(|resource| base.as_ref().is_none_or(|base| base.id != resource.id));
            let siblings = self.siblings(id).filter_map(|sibling| self.workload(sibling)?.clone().ok()).collect();
            let all = self.of_kind(Kind::Alertmanager, None).filter(|it| workload.sends_to(&it.id.namespace));
            let alertmanagers =
                all.filter_map(|it| Some((it.id.clone(), self.workload(&it.id)?.clone().ok()))).collect();
            let (selected, sightings) = (selected.cloned().collect(), BTreeMap::new());
            Inputs { selected, workload, base, siblings, sightings, alertmanagers, sources: self.sources.clone() }
        }))
    }
}

impl Inputs {
    /// A workload that selects nothing. A base that it names is taken to exist, and to be harmless.
    pub fn alone(resource: Arc<Resource>, sources: SourceStore) -> Result<Self> {
        let workload = Entry::new(resource).workload?;
        let base = selection::base_of(&workload).map(|id| {
            let spec = STAND_IN.into();
            Arc::new(Resource {
                id,
                uid: "".into(),
                generation: 1,
                labels: Labels::new(),
                annotations: Labels::new(),
                spec,
            })
        });
        let (siblings, sightings) = (vec![workload.clone()], BTreeMap::new());
        Ok(Self { siblings, workload, selected: Vec::new(), base, sightings, alertmanagers: Vec::new(), sources })
    }
}

impl Entry {
    fn new(resource: Arc<Resource>) -> Self {
        let decoded = Workload::decode(resource).and_then(|workload| Ok((selection::of(&workload)?, workload)));
        match decoded {
            Ok((selections, workload)) => Self { workload: Ok(Arc::new(workload)), selections },
            Err(error) => Self { workload: Err(error), selections: Vec::new() },
        }
    }
}

fn with_name(name: &str, mut labels: Labels) -> Labels {
    labels.insert("kubernetes.io/metadata.name".into(), name.into());
    labels
}
