//! Which watches have listed and which are failing, and so how far the caches can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use narthex_api::selector::{LabelSelector, Selection};
use narthex_api::{Collection, Kind, OWN_GROUP, ObjectId};
use narthex_core::index::Index;
use tokio::sync::watch;

use super::watch::{State, Watch};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// How many watches `/readyz` names.
const SHOWN: usize = 20;

pub struct WatchStates(watch::Sender<Entries>);

/// By kind and namespace, where an empty namespace stands for all. A Namespace that is polled has an entry under its
/// own name.
#[derive(Default)]
struct Entries(BTreeMap<(Collection, String), Entry>);

#[derive(Clone, Default, PartialEq)]
struct Entry {
    is_required: bool,
    has_listed: bool,
    state: State,
}

/// Objects of which the operator knows nothing, or nothing recent.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub collection: Collection,
    /// Empty for all.
    pub namespace: String,
    /// Whether they were known once. If not, the index is partial, and nothing may be published from it.
    pub has_listed: bool,
    pub state: State,
}

impl Gap {
    /// Whether a workload must wait for it. What RBAC refuses of narthex's own kinds stays as it is, and the rest goes on.
    pub fn holds_up(&self) -> bool {
        let is_done_without = self.collection.group == OWN_GROUP && self.state.is_forbidden();
        !(self.has_listed || is_done_without)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.collection, self.namespace.as_str()) {
            (collection, "") => write!(f, "{}", collection.plural)?,
            (Collection::NAMESPACES, name) => write!(f, "the labels of namespace {name}")?,
            (collection, namespace) => write!(f, "{} in namespace {namespace}", collection.plural)?,
        }
        match &self.state {
            State::Failing(error) => write!(f, ": {error}"),
            State::Starting | State::Watching | State::Absent => write!(f, ": not read yet"),
        }
    }
}

impl WatchStates {
    pub fn new(watches: &[Watch]) -> Self {
        let entry = |watch: &Watch| {
            let key = (watch.query.collection, watch.query.namespace.clone());
            (key, Entry { is_required: !watch.is_optional, ..Entry::default() })
        };
        Self(watch::Sender::new(Entries(watches.iter().map(entry).collect())))
    }

    pub fn set_listed(&self, collection: Collection, namespace: &str) {
        self.update(collection, namespace, |entry| entry.has_listed = true);
    }

    pub fn set_state(&self, collection: Collection, namespace: &str, state: State) {
        self.update(collection, namespace, |entry| entry.state = state);
    }

    fn update(&self, collection: Collection, namespace: &str, change: impl FnOnce(&mut Entry)) {
        self.0.send_if_modified(|entries| {
            let entry = entries.0.entry((collection, namespace.into())).or_default();
            let before = entry.clone();
            change(entry);
            *entry != before
        });
    }

    /// Calls `react` now, and again whenever something has changed since it was last called. Never returns.
    pub async fn after_each_change<F: Future<Output = ()>>(&self, mut react: impl FnMut() -> F) {
        let mut changes = self.0.subscribe();
        loop {
            react().await;
            // This cannot fail while `self` holds the sender.
            let _ = changes.changed().await;
        }
    }

    /// Completes once every watch has either started or failed.
    pub async fn settled(&self) {
        let has_outcome = |entries: &Entries| entries.0.values().all(|entry| entry.state != State::Starting);
        let _ = self.0.subscribe().wait_for(has_outcome).await;
    }

    /// Whether the cache of this kind shows the namespace as it is now.
    pub fn is_current(&self, collection: Collection, namespace: &str) -> bool {
        self.holds(collection, namespace, |entry| entry.state.is_current())
    }

    /// Whether objects may be missing from the cache merely because their watch has never listed.
    pub fn has_yet_to_list(&self, collection: Collection, namespace: &str) -> bool {
        self.holds(collection, namespace, |entry| !entry.has_listed)
    }

    pub fn is_forbidden(&self, collection: Collection, namespace: &str) -> bool {
        self.holds(collection, namespace, |entry| entry.state.is_forbidden())
    }

    fn holds(&self, collection: Collection, namespace: &str, test: impl Fn(&Entry) -> bool) -> bool {
        self.0.borrow().covering(collection, namespace).any(|(_, entry)| test(entry))
    }

    /// What has never been read, of all that is required or that some workload depends on.
    pub fn unlisted(&self, index: &Index) -> Vec<Gap> {
        let mut gaps: Vec<_> = self.0.borrow().required_gaps().collect();
        gaps.extend(index.workloads().flat_map(|workload| self.gaps(index, workload)));
        gaps.retain(Gap::holds_up);
        gaps
    }

    /// Why the operator is not ready, one line for each watch.
    ///
    /// A kind that has listed and is now forbidden in only some namespaces is no reason: being unready would take the
    /// webhooks away from all the others.
    pub fn obstacle(&self) -> Option<String> {
        let entries = self.0.borrow();
        let is_forbidden_everywhere = |kind| entries.of(kind).all(|(_, entry)| entry.state.is_forbidden());
        let gaps = entries.required_gaps().filter(|gap| !gap.has_listed || is_forbidden_everywhere(gap.collection));
        let mut lines: Vec<_> = gaps.map(|gap| gap.to_string()).collect();
        if lines.len() > SHOWN {
            let rest = lines.split_off(SHOWN).len();
            lines.push(format!("and {rest} more"));
        }
        (!lines.is_empty()).then(|| format!("the caches are being filled\n{}", lines.join("\n")))
    }

    /// The watches that a workload's plan depends on, and that have never listed or are failing now.
    pub fn gaps(&self, index: &Index, workload: &ObjectId) -> Vec<Gap> {
        let entries = self.0.borrow();
        let mut own = vec![
            Collection::of(workload.kind),
            Collection::SECRETS,
            Collection::CONFIG_MAPS,
            Collection::STATEFUL_SETS,
        ];
        own.extend((workload.kind == Kind::PrometheusAgent).then_some(Collection::DAEMON_SETS));
        own.extend(index.base(workload).map(|base| Collection::of(base.kind)));

        let own = own.into_iter().flat_map(|collection| entries.covering(collection, &workload.namespace));
        let mut gaps: Vec<_> = own.filter_map(gap).collect();
        for selection in index.selections(workload) {
            gaps.extend(entries.selection_gaps(index, workload, selection));
        }
        gaps.sort_by(|a, b| (a.collection, &a.namespace).cmp(&(b.collection, &b.namespace)));
        gaps.dedup();
        gaps
    }
}

type Keyed<'a> = (&'a (Collection, String), &'a Entry);

fn gap(((collection, namespace), entry): Keyed) -> Option<Gap> {
    let is_sound = entry.has_listed && !matches!(entry.state, State::Failing(_));
    (!is_sound).then(|| Gap {
        collection: *collection,
        namespace: namespace.clone(),
        has_listed: entry.has_listed,
        state: entry.state.clone(),
    })
}

impl Entries {
    fn of(&self, collection: Collection) -> impl Iterator<Item = Keyed<'_>> {
        self.0.range((collection, String::new())..).take_while(move |((other, _), _)| *other == collection)
    }

    fn covering(&self, collection: Collection, namespace: &str) -> impl Iterator<Item = Keyed<'_>> + use<'_> {
        ["", namespace].map(|namespace| self.0.get_key_value(&(collection, namespace.into()))).into_iter().flatten()
    }

    fn required_gaps(&self) -> impl Iterator<Item = Gap> {
        self.0.iter().filter(|(_, entry)| entry.is_required).filter_map(gap)
    }

    fn selection_gaps(&self, index: &Index, workload: &ObjectId, selection: &Selection) -> Vec<Gap> {
        let Some(objects) = &selection.objects else { return Vec::new() };
        let collection = Collection::of(selection.kind);
        let Some(namespaces) = &selection.namespaces else {
            return self.covering(collection, &workload.namespace).filter_map(gap).collect();
        };
        let by_name = name_part(namespaces);
        let may_select = |name: &str| {
            let is_known = self.labels_gap(name).is_none_or(|gap| gap.has_listed);
            if is_known { namespaces } else { &by_name }.matches(&index.namespace_labels(name))
        };
        let unsound = self.of(collection).filter_map(gap);
        let mut gaps: Vec<_> = unsound.filter(|gap| gap.namespace.is_empty() || may_select(&gap.namespace)).collect();

        // Labels matter only where the name does not decide, and there is an object to select.
        if by_name != *namespaces && self.labels_gap("").is_some() {
            let candidates = index.of_kind(selection.kind, None).filter(|object| objects.matches(&object.labels));
            let homes: BTreeSet<_> = candidates.map(|object| &*object.id.namespace).collect();
            let undecided = homes.into_iter().filter(|name| by_name.matches(&index.namespace_labels(name)));
            gaps.extend(undecided.filter_map(|name| self.labels_gap(name)));
        }
        gaps
    }

    /// `None` while either the watch or a poll keeps this namespace's labels current.
    fn labels_gap(&self, name: &str) -> Option<Gap> {
        let gaps: Option<Vec<_>> = self.covering(Collection::NAMESPACES, name).map(gap).collect();
        let mut gaps = gaps?;
        let has_listed = gaps.iter().any(|gap| gap.has_listed);
        Some(Gap { namespace: name.into(), has_listed, ..gaps.pop()? })
    }
}

/// What a selector demands of the one label that is known without asking.
fn name_part(selector: &LabelSelector) -> LabelSelector {
    let mut part = selector.clone();
    part.match_labels.retain(|key, _| key == NAME_LABEL);
    part.match_expressions.retain(|requirement| requirement.key == NAME_LABEL);
    part
}

#[cfg(test)]
mod tests {
    use narthex_api::{ApiError, Cause, Labels, Resource};
    use narthex_core::index::Unlisted;
    use serde_json::{Value, json};

    use super::*;
    use crate::client::Query;
    use crate::operator::watch::WatchError;

    fn forbidden() -> State {
        State::Failing(WatchError::List(ApiError::new(Cause::Forbidden, "no")))
    }

    /// Probes are watched in `a`, `b` and `c`, and all but `b` have listed. Namespaces cannot be watched.
    fn states() -> WatchStates {
        let probes = Collection::of(Kind::Probe);
        let states = WatchStates::new(
            &["a", "b", "c"].map(|name| Watch { query: Query::all(probes, name), is_optional: false }),
        );
        for name in ["a", "c"] {
            states.set_listed(probes, name);
            states.set_state(probes, name, State::Watching);
        }
        states.set_state(probes, "b", forbidden());
        states.set_state(Collection::NAMESPACES, "", forbidden());
        states
    }

    /// The gaps that keep a Prometheus in `a` from being published, given one Probe in `c`.
    fn holding(states: &WatchStates, spec: Value) -> Vec<String> {
        let mut index = Index::new("", Unlisted::Unfetched);
        let workload = ObjectId::new(Kind::Prometheus, "a", "main");
        for (id, spec) in [(workload.clone(), spec), (ObjectId::new(Kind::Probe, "c", "site"), json!({}))] {
            let (labels, annotations, spec) = (Labels::new(), Labels::new(), spec.to_string().into());
            index.insert(Resource { id, uid: "".into(), generation: 1, labels, annotations, spec });
        }
        let unlisted = states.gaps(&index, &workload).into_iter().filter(|gap| !gap.has_listed);
        unlisted.map(|gap| format!("{} {}", gap.collection.plural, gap.namespace)).collect()
    }

    #[test]
    fn a_workload_waits_only_for_what_it_could_select() {
        let from = |namespaces| json!({"probeSelector": {}, "probeNamespaceSelector": namespaces});
        let by_label = from(json!({"matchLabels": {"team": "x"}}));
        let states = states();
        for (spec, expected) in [
            (json!({"probeNamespaceSelector": {}}), &[][..]),
            (json!({"probeSelector": {}}), &[]),
            (from(json!({})), &["probes b"]),
            (from(json!({"matchLabels": {NAME_LABEL: "c"}})), &[]),
            (from(json!({"matchLabels": {NAME_LABEL: "a", "team": "x"}})), &[]),
            (by_label.clone(), &["namespaces c", "probes b"]),
        ] {
            assert_eq!(holding(&states, spec.clone()), expected, "{spec}");
        }
        for name in ["b", "c"] {
            states.set_listed(Collection::NAMESPACES, name);
        }
        assert_eq!(holding(&states, by_label), [""; 0]);
    }

    #[test]
    fn readiness_needs_every_list_and_survives_a_lapse_in_one_namespace() {
        let (states, probes) = (states(), Collection::of(Kind::Probe));
        assert_eq!(states.obstacle().unwrap(), "the caches are being filled\nprobes in namespace b: cannot list: no");
        states.set_listed(probes, "b");
        assert_eq!(states.obstacle(), None);
        for name in ["a", "c"] {
            states.set_state(probes, name, forbidden());
        }
        assert!(states.obstacle().unwrap().contains("probes in namespace a"));
    }
}
