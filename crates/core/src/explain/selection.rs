//! The link `selected`: which workloads take the subject, or which comes closest.

use std::collections::BTreeMap;
use std::sync::Arc;

use narthex_api::selector::LabelSelector;
use narthex_api::status::ConfigurationStatus;
use narthex_api::{Collection, Kind, Labels, ObjectId, Resource};
use narthex_syntax::json::{items, name};
use narthex_syntax::selector::{is_label_key, is_label_value};
use serde::Deserialize;
use serde_json::Value;

use super::chain::Link;
use super::view::{Answer, ClusterView, NEEDS_CLUSTER};
use super::{Subject, labels};
use crate::index::{Index, Inputs, Miss, Unlisted};
use crate::namespace_labels::{self, NAME_LABEL};
use crate::workload::Workload;

const LINK: &str = "selected";

/// A workload that selects the subject, as far as the user can see it.
pub struct Selector {
    pub link: Link,
    pub id: Option<ObjectId>,
    pub inputs: Option<Inputs>,
    /// The workload's status.
    pub status: Value,
    /// What the operator says of the pair, in the subject's status.
    pub binding: Value,
}

impl Selector {
    /// The workload whose servers are to be asked.
    pub fn workload(&self, subject: &Subject) -> Answer<&Arc<Workload>> {
        if !subject.cluster.is_live() {
            return Err(NEEDS_CLUSTER.into());
        }
        Ok(&self.inputs.as_ref().ok_or("you may not read the workload, and the status does not tell")?.workload)
    }
}

/// An index of the objects that the user can see. Controller ids are ignored, so any operator's workloads count.
pub struct VisibleObjects<'a> {
    cluster: &'a dyn ClusterView,
    pub index: Index,
    statuses: BTreeMap<ObjectId, Value>,
}

impl<'a> VisibleObjects<'a> {
    pub fn new(cluster: &'a dyn ClusterView) -> Self {
        Self { cluster, index: Index::new("", Unlisted::Elsewhere), statuses: BTreeMap::new() }
    }

    pub fn add(&mut self, kind: Kind, object: &Value) {
        let mut resource = Resource::from_object(kind, object);
        resource.annotations.remove(crate::index::CONTROLLER_ID);
        if kind.is_workload() {
            self.statuses.insert(resource.id.clone(), object["status"].clone());
        }
        self.index.insert(resource);
    }

    /// Adds the objects of a kind from all namespaces. If that fails, it adds those in the namespace `near`, and says why.
    pub fn add_all(&mut self, kind: Kind, near: &str) -> Answer<()> {
        let everywhere = self.cluster.list(Collection::of(kind), None);
        let outcome = everywhere.as_ref().map(drop).map_err(String::clone);
        let objects = everywhere.or_else(|_| self.cluster.list(Collection::of(kind), Some(near))).unwrap_or_default();
        objects.iter().for_each(|object| self.add(kind, object));
        outcome
    }

    /// Adds all that a workload of the index may select. Returns the reason for each list that failed.
    pub fn add_candidates(&mut self, workload: &ObjectId) -> Vec<String> {
        self.add_candidates_of(workload, &Kind::ALL)
    }

    fn add_candidates_of(&mut self, workload: &ObjectId, kinds: &[Kind]) -> Vec<String> {
        let mut gaps = Vec::new();
        let mut reads_labels = false;
        for selection in self.index.selections(workload).to_vec() {
            // An Alertmanager may name its base without selecting anything.
            if !kinds.contains(&selection.kind)
                || (selection.objects.is_none() && selection.kind != Kind::AlertmanagerConfig)
            {
                continue;
            }
            let listed = match &selection.namespaces {
                Some(_) => self.add_all(selection.kind, &workload.namespace),
                None => self.cluster.list(Collection::of(selection.kind), Some(&workload.namespace)).map(|objects| {
                    objects.iter().for_each(|object| self.add(selection.kind, object));
                }),
            };
            gaps.extend(listed.err().filter(|_| self.cluster.is_live()));
            reads_labels |= selection.namespaces.is_some_and(|selector| !selector.is_empty());
        }
        match reads_labels.then(|| self.cluster.list(Collection::NAMESPACES, None)) {
            Some(Ok(namespaces)) => namespaces.iter().for_each(|namespace| self.add_namespace(namespace)),
            Some(Err(why)) => gaps.push(why),
            None => {}
        }
        gaps
    }

    fn add_namespace(&mut self, namespace: &Value) {
        self.index.set_namespace(name(namespace), Some(labels(namespace)));
    }
}

fn workload_kinds(kind: Kind) -> &'static [Kind] {
    match kind {
        Kind::PrometheusRule | Kind::AlertOverride => &[Kind::Prometheus, Kind::ThanosRuler],
        Kind::AlertmanagerConfig | Kind::Silence => &[Kind::Alertmanager],
        Kind::ServiceMonitor | Kind::PodMonitor | Kind::Probe | Kind::ScrapeConfig => {
            &[Kind::Prometheus, Kind::PrometheusAgent]
        }
        Kind::Prometheus | Kind::PrometheusAgent | Kind::Alertmanager | Kind::ThanosRuler => &[],
    }
}

/// At least one: where no workload is known to select the subject, one without an id says why.
pub fn selectors(subject: &Subject) -> Vec<Selector> {
    let (cluster, id) = (subject.cluster, &subject.resource.id);
    let status = ConfigurationStatus::deserialize(&subject.object["status"]).unwrap_or_default();
    let bound: Vec<_> = status.bindings.iter().map(|binding| binding.workload()).collect();

    let (mut visible, unseen) = look_around(subject, &bound);

    // Each workload, and whether we saw that it selects the subject. The status only fills in for what we cannot see.
    let mut found = BTreeMap::new();
    if unseen.is_some() {
        found.extend(bound.iter().flatten().map(|workload| (workload.clone(), false)));
    }
    found.extend(visible.index.selecting(&subject.resource).map(|workload| (workload.clone(), true)));
    if found.is_empty() {
        let link = match (unseen, status.near_misses.first()) {
            (None, _) => missed(&visible.index, &subject.resource),
            (Some(_), Some(miss)) => {
                Link::broken(LINK, format!("by nothing, says its status: {}", miss.message), "give it what is wanted")
            }
            (Some(why), None) => Link::unchecked(LINK, why),
        };
        return vec![Selector { link, id: None, inputs: None, status: Value::Null, binding: Value::Null }];
    }
    let selector = |(workload, is_seen): (ObjectId, bool)| {
        if id.kind == Kind::AlertmanagerConfig && !subject.alert.is_empty() {
            // Other objects may take the alert too. Those out of the user's sight are left out.
            visible.add_candidates(&workload);
        } else if id.kind == Kind::PrometheusRule {
            visible.add_candidates_of(&workload, &[Kind::AlertOverride]);
        } else if id.kind == Kind::AlertOverride {
            visible.add_candidates_of(&workload, &[Kind::PrometheusRule, Kind::AlertOverride]);
        } else if let Some(base) = visible.index.base(&workload).filter(|base| base != id)
            && let Ok(Some(object)) = cluster.get(Collection::of(base.kind), &base.namespace, &base.name)
        {
            visible.add(base.kind, &object);
        }
        let mut inputs = visible.index.inputs(&workload).and_then(Result::ok);
        if let Some(inputs) = inputs.as_mut().filter(|_| !is_seen) {
            inputs.selected.push(subject.resource.clone());
            inputs.selected.sort_by(|a, b| a.id.cmp(&b.id));
            inputs.selected.dedup_by(|a, b| a.id == b.id);
        }
        let position = bound.iter().position(|bound| bound.as_ref() == Some(&workload));
        let binding = position.and_then(|position| items(&subject.object["status"]["bindings"]).get(position));
        Selector {
            link: Link::ok(LINK, format!("by {workload}{}", if is_seen { "" } else { ", says its status" })),
            status: visible.statuses.get(&workload).cloned().unwrap_or_default(),
            binding: binding.cloned().unwrap_or_default(),
            id: Some(workload),
            inputs,
        }
    };
    found.into_iter().map(selector).collect()
}

/// The subject, its Namespace and the workloads that may select it, with the reason if one that matters is out of sight.
/// `bound` are the workloads that its status names.
fn look_around<'a>(subject: &Subject<'a>, bound: &[Option<ObjectId>]) -> (VisibleObjects<'a>, Option<String>) {
    let (cluster, id) = (subject.cluster, &subject.resource.id);
    let mut visible = VisibleObjects::new(cluster);
    visible.add(id.kind, &subject.object);

    let mut unseen = None;
    for kind in workload_kinds(id.kind) {
        let listed = visible.add_all(*kind, &id.namespace);
        unseen = unseen.or(listed.err());
    }
    // Files that hold a workload are taken to hold all of them.
    if !cluster.is_live() && !visible.statuses.is_empty() {
        unseen = None;
    }
    if unseen.is_some() {
        // The user may be allowed to get what they cannot list.
        for workload in bound.iter().flatten() {
            if let Ok(Some(object)) = cluster.get(Collection::of(workload.kind), &workload.namespace, &workload.name) {
                visible.add(workload.kind, &object);
            }
        }
    }
    match cluster.get(Collection::NAMESPACES, "", &id.namespace) {
        Ok(Some(namespace)) => visible.add_namespace(&namespace),
        Err(why) if namespace_labels::may_decide(&visible.index, &subject.resource) => unseen = unseen.or(Some(why)),
        Ok(None) | Err(_) => {}
    }
    (visible, unseen)
}

fn missed(index: &Index, resource: &Resource) -> Link {
    let misses = index.misses(resource);
    let unreadable =
        index.workloads().filter_map(|id| Some(format!("{id} is invalid: {}", index.workload(id)?.as_ref().err()?)));
    let Some((nearest, others)) = misses.split_first() else {
        let kinds: Vec<_> = workload_kinds(resource.id.kind).iter().map(|kind| kind.name()).collect();
        let finding = format!("by nothing: there is no working {}", kinds.join(" or "));
        return Link::broken(LINK, finding, "create or mend one").details(unreadable);
    };
    Link::broken(LINK, format!("by nothing: {nearest}"), fix(index, nearest, resource))
        .details(others.iter().map(|miss| format!("further off: {miss}")))
        .details(unreadable)
}

fn fix(index: &Index, miss: &Miss, resource: &Resource) -> String {
    let (id, workload) = (&resource.id, &miss.workload);
    let mut steps = Vec::new();
    for selection in index.selections(workload).iter().filter(|selection| selection.kind == id.kind) {
        let object = format!("{} {} -n {}", id.kind.name().to_lowercase(), id.name, id.namespace);
        let namespace_labels = index.namespace_labels(&id.namespace);
        let is_at_home = selection.namespaces.is_none() && id.namespace == workload.namespace;
        for (suffix, selector, labels, target) in [
            ("Selector", &selection.objects, &resource.labels, object),
            ("NamespaceSelector", &selection.namespaces, &*namespace_labels, format!("namespace {}", id.namespace)),
        ] {
            let field = format!("spec.{}{suffix} of {workload}", selection.prefix);
            match selector {
                Some(selector) if selector.matches(labels) => {}
                Some(selector) => steps.push(match labels_to_set(selector, labels) {
                    Some(pairs) => format!("kubectl label --overwrite {target} {pairs}"),
                    None => format!("change those labels, or {field}"),
                }),
                None if is_at_home && suffix != "Selector" => {}
                None => steps.push(format!("set {field}; {{}} takes all")),
            }
        }
    }
    steps.join(", and ")
}

/// The arguments of `kubectl label` that satisfy the selector, if setting labels can. Valid labels need no quoting.
fn labels_to_set(selector: &LabelSelector, labels: &Labels) -> Option<String> {
    let missing: Vec<_> = selector.match_labels.iter().filter(|(key, value)| labels.get(*key) != Some(value)).collect();
    let can_be_set =
        missing.iter().all(|(key, value)| *key != NAME_LABEL && is_label_key(key) && is_label_value(value));
    let mut relabelled = labels.clone();
    relabelled.extend(selector.match_labels.clone());
    let pairs: Vec<_> = missing.iter().map(|(key, value)| format!("{key}={value}")).collect();
    (can_be_set && selector.matches(&relabelled)).then(|| pairs.join(" "))
}
