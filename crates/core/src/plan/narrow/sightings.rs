//! The labels of all Services, or of all Pods, and the namespaces in which each selector matches one.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use narthex_api::Labels;

use super::selector::{Selector, SpeltLabels};
use crate::sync::lock;

/// A watch writes to it, and plans read it. Clones share their content, so that a change can tell whether it concerns
/// a selector that some plan has asked about: most pods that come and go concern none.
#[derive(Clone, Default)]
pub struct Sightings(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    /// By namespace and name.
    objects: HashMap<(Box<str>, Box<str>), Arc<Group>>,
    /// How many objects each has.
    groups: HashMap<Arc<Group>, usize>,
    /// How many groups each selector matches in each namespace. It stays for as long as a planner holds it.
    searches: HashMap<Arc<Selector>, BTreeMap<Box<str>, usize>>,
    doubt: Option<String>,
}

/// The objects of a namespace that have equal labels, as replicas do.
#[derive(PartialEq, Eq, Hash)]
struct Group {
    namespace: Box<str>,
    labels: SpeltLabels,
}

/// Each change returns whether it may alter a plan.
impl Sightings {
    /// Takes an object's labels, or with `None` its deletion.
    pub fn set(&self, namespace: &str, name: &str, labels: Option<&Labels>) -> bool {
        let (mut seen, key) = (lock(&self.0), (namespace.into(), name.into()));
        // It joins before it leaves, so that a match that stays is never missed in between.
        let (before, has_come) = match labels {
            Some(labels) => {
                let (group, has_come) =
                    seen.join(Group { namespace: namespace.into(), labels: SpeltLabels::new(labels) });
                (seen.objects.insert(key, group), has_come)
            }
            None => (seen.objects.remove(&key), false),
        };
        before.is_some_and(|group| seen.leave(&group)) || has_come
    }

    /// Forgets the objects of whose namespace and name `is_gone` holds.
    pub fn sweep(&self, is_gone: impl Fn(&str, &str) -> bool) -> bool {
        let mut seen = lock(&self.0);
        let gone = Vec::from_iter(seen.objects.extract_if(|(namespace, name), _| is_gone(namespace, name)));
        gone.iter().filter(|(_, group)| seen.leave(group)).count() > 0
    }

    /// Records why objects may be missing, or with `None` that none is.
    pub fn set_doubt(&self, doubt: Option<String>) -> bool {
        let before = std::mem::replace(&mut lock(&self.0).doubt, doubt.clone());
        before != doubt
    }

    pub(super) fn doubt(&self) -> Option<String> {
        lock(&self.0).doubt.clone()
    }

    /// `None` while in doubt. The selector is swapped for an equal one, whose holder is told of changes.
    pub(super) fn namespaces_of(&self, selector: &mut Arc<Selector>) -> Option<Vec<String>> {
        let Seen { groups, searches, doubt: None, .. } = &mut *lock(&self.0) else { return None };
        let search = searches.entry(selector.clone());
        *selector = search.key().clone();
        let counts = search.or_insert_with(|| {
            let mut counts = BTreeMap::new();
            for group in groups.keys().filter(|group| selector.matches(&group.labels)) {
                *counts.entry(group.namespace.clone()).or_default() += 1;
            }
            counts
        });
        Some(counts.keys().map(|namespace| namespace.to_string()).collect())
    }
}

impl Seen {
    /// Returns the shared group, and whether some selector has its first match in the namespace.
    fn join(&mut self, group: Group) -> (Arc<Group>, bool) {
        let entry = self.groups.entry(group.into());
        let group = entry.key().clone();
        let members = entry.or_default();
        *members += 1;
        let has_come = *members == 1 && self.count(&group, 1);
        (group, has_come)
    }

    /// Returns whether some selector has lost its last match in the namespace.
    fn leave(&mut self, group: &Arc<Group>) -> bool {
        let Some(members) = self.groups.get_mut(group) else { return false };
        *members -= 1;
        if *members > 0 {
            return false;
        }
        self.groups.remove(group);
        self.count(group, -1)
    }

    /// Returns whether a search has gained or lost the group's namespace.
    fn count(&mut self, group: &Group, step: isize) -> bool {
        self.searches.retain(|selector, _| Arc::strong_count(selector) > 1);
        let mut is_news = false;
        for (_, counts) in self.searches.iter_mut().filter(|(selector, _)| selector.matches(&group.labels)) {
            let before = counts.remove(&group.namespace).unwrap_or(0);
            let after = before.saturating_add_signed(step);
            counts.extend((after > 0).then(|| (group.namespace.clone(), after)));
            is_news |= before == 0 || after == 0;
        }
        is_news
    }
}
