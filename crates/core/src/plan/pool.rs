//! The pool in which workloads share fragments, and the limit on what one namespace may render.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use narthex_api::{Kind, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic};

use super::fragment::{Fragment, RenderSettings, Verdict, Versions};
use super::revision::{Cursor, Revisions};
use crate::index::SourceStore;
use crate::sync::lock;

/// What one namespace may put into one workload's files: as much as 25,000 ordinary ServiceMonitors.
pub const MAX_NAMESPACE_BYTES: usize = 64 << 20;

/// The fragments of one set of settings. They live as long as some workload's last plan uses them.
pub(super) struct FragmentCache {
    pub settings: RenderSettings,
    versions: Versions,
    fragments: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By the address of their object, which is quicker to look up than its name.
    fragments: HashMap<usize, Weak<Fragment>>,
    /// How many have been added since those that nobody uses were last removed.
    added: usize,
}

impl Known {
    fn get(&self, resource: &Arc<Resource>) -> Option<Arc<Fragment>> {
        self.fragments.get(&Arc::as_ptr(resource).addr())?.upgrade()
    }

    fn add(&mut self, fragment: &Arc<Fragment>) {
        self.added += 1;
        if self.added > self.fragments.len() / 4 {
            self.fragments.retain(|_, fragment| fragment.strong_count() > 0);
            self.added = 0;
        }
        self.fragments.insert(Arc::as_ptr(&fragment.resource).addr(), Arc::downgrade(fragment));
    }
}

/// Lets workloads with equal settings render an object once between them.
#[derive(Clone, Default)]
pub struct FragmentPool(Arc<Mutex<Vec<Weak<FragmentCache>>>>);

impl FragmentPool {
    pub(super) fn cache_for(&self, settings: RenderSettings, versions: Versions) -> Arc<FragmentCache> {
        let mut caches = lock(&self.0);
        caches.retain(|cache| cache.strong_count() > 0);
        let mut alive = caches.iter().filter_map(Weak::upgrade);
        alive.find(|cache| cache.versions == versions && cache.settings == settings).unwrap_or_else(|| {
            let cache = Arc::new(FragmentCache { settings, versions, fragments: Mutex::default() });
            caches.push(Arc::downgrade(&cache));
            cache
        })
    }
}

impl FragmentCache {
    /// A rendering for which the budget has no room is dropped at once, so memory stays bounded however many there are.
    pub fn render<'r>(
        &self,
        resources: impl Iterator<Item = &'r Arc<Resource>>,
        store: &SourceStore,
        budget: &mut NamespaceBudget,
    ) -> Vec<Arc<Fragment>> {
        let mut known = lock(&self.fragments);
        let render_one = |resource: &Arc<Resource>| {
            let id = &resource.id;
            let cached = known.get(resource).filter(|fragment| fragment.is_current(resource, store));
            let cached = cached.filter(|fragment| fragment.dropped_size.is_none_or(|size| !budget.allows(id, size)));
            let is_new = cached.is_none();
            let mut fragment = cached
                .unwrap_or_else(|| Fragment::render(resource.clone(), &self.settings, self.versions, store).into());
            if let Some(size) = fragment.revision.as_ref().map(|revision| revision.size)
                && !budget.spend(id, size)
            {
                fragment = too_large(&fragment, size).into();
            }
            if is_new {
                known.add(&fragment);
            }
            fragment
        };
        resources.map(render_one).collect()
    }
}

fn too_large(fragment: &Fragment, size: usize) -> Fragment {
    let (namespace, limit) = (&fragment.resource.id.namespace, MAX_NAMESPACE_BYTES >> 20);
    let message = format!("renders {size} bytes, which brings namespace {namespace} over its {limit} MiB");
    let error =
        Diagnostic::error(Code::TooLarge, "spec", message).hint("shorten it, or other objects of the namespace");
    let mut rejected = fragment.overruled(Verdict::Rejected, Some(error));
    rejected.dropped_size = Some(size);
    rejected
}

/// What is published counts first, so the object that is refused is the one that has grown.
pub(super) struct NamespaceBudget<'a> {
    published: Cursor<'a>,
    /// In the order of their ids.
    selected: &'a [Arc<Resource>],
    /// Only for the namespaces in which an object has changed its size.
    spent: HashMap<Arc<str>, usize>,
}

impl<'a> NamespaceBudget<'a> {
    pub fn new(published: &'a Revisions, selected: &'a [Arc<Resource>]) -> Self {
        Self { published: Cursor::new(published), selected, spent: HashMap::new() }
    }

    fn published_size(&mut self, id: &ObjectId) -> usize {
        self.published.of_object(id).map_or(0, |revision| revision.size)
    }

    fn published_in(&mut self, namespace: &str) -> usize {
        let of_kind = |kind: Kind| {
            let place =
                move |resource: &Arc<Resource>| (resource.id.kind, &*resource.id.namespace).cmp(&(kind, namespace));
            let from_first = &self.selected[self.selected.partition_point(|resource| place(resource).is_lt())..];
            from_first.iter().take_while(move |resource| place(resource).is_eq())
        };
        let resources: Vec<_> = Kind::ALL.into_iter().flat_map(of_kind).collect();
        resources.into_iter().map(|resource| self.published_size(&resource.id)).sum()
    }

    /// What the namespace would have spent with the object grown or shrunk to this size, where that is allowed.
    fn total_with(&mut self, id: &ObjectId, before: usize, size: usize) -> Option<usize> {
        let spent = self.spent.get(&id.namespace).copied().unwrap_or_else(|| self.published_in(&id.namespace));
        self.spent.insert(id.namespace.clone(), spent);
        let total = spent.saturating_sub(before) + size;
        (size <= before || total <= MAX_NAMESPACE_BYTES).then_some(total)
    }

    fn allows(&mut self, id: &ObjectId, size: usize) -> bool {
        let before = self.published_size(id);
        self.total_with(id, before, size).is_some()
    }

    /// For what overrides add to a rendering that has been paid for.
    pub fn spend_more(&mut self, id: &ObjectId, bytes: usize) -> bool {
        bytes == 0
            || self.total_with(id, 0, bytes).map(|total| self.spent.insert(id.namespace.clone(), total)).is_some()
    }

    fn spend(&mut self, id: &ObjectId, size: usize) -> bool {
        let before = self.published_size(id);
        size == before
            || self.total_with(id, before, size).map(|total| self.spent.insert(id.namespace.clone(), total)).is_some()
    }
}
