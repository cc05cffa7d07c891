//! What the watches show of the generated objects.

use std::collections::{BTreeMap, HashMap};

use kube::api::ObjectMeta;
use narthex_api::{Collection, GROUP, Kind, ObjectId};
use narthex_core::observed::Controller;
use narthex_core::reconcile::{Key, fingerprint};
use serde_json::Value;

use super::pods::spec_and_status;
use super::watch::{Listing, Raw, lean_metadata};

const GENERATED: [Collection; 6] = [
    Collection::DISRUPTION_BUDGETS,
    Collection::SECRETS,
    Collection::CONFIG_MAPS,
    Collection::SERVICES,
    Collection::STATEFUL_SETS,
    Collection::DAEMON_SETS,
];

struct Owned {
    fingerprint: u64,
    owners: Vec<ObjectId>,
    controller: Option<Box<Controller>>,
}

#[derive(Default)]
pub struct Touched {
    pub owners: Vec<ObjectId>,
    /// Whether it is a change that the operator has not made itself.
    pub needs_repair: bool,
}

#[derive(Default)]
pub struct Live {
    seen: BTreeMap<Key, Owned>,
    /// The operator's own writes that the watches have yet to show: the new fingerprint, or `None` for a deletion.
    expected: HashMap<Key, Option<u64>>,
}

impl Live {
    pub fn seen(&mut self, collection: Collection, object: &Raw) -> Touched {
        let key = Key::new(collection, object.namespace(), object.name());
        let mut owners = owners(&object.metadata);
        if owners.is_empty() {
            return self.gone(&key);
        }
        let owned = Owned {
            fingerprint: fingerprint(&object.metadata),
            owners: owners.clone(),
            controller: controller(object).map(Box::new),
        };
        let is_own_write = self.expected.remove(&key) == Some(Some(owned.fingerprint));
        let fingerprint = owned.fingerprint;
        let before = self.seen.insert(key, owned);
        let is_changed = before.as_ref().is_none_or(|before| before.fingerprint != fingerprint);
        owners.extend(before.into_iter().flat_map(|before| before.owners));
        Touched { owners, needs_repair: is_changed && !is_own_write }
    }

    pub fn gone(&mut self, key: &Key) -> Touched {
        let needs_repair = self.expected.remove(key) != Some(None);
        Touched { owners: self.seen.remove(key).map(|owned| owned.owners).unwrap_or_default(), needs_repair }
    }

    pub fn sweep(&mut self, collection: Collection, listing: &Listing) -> Touched {
        let is_gone = |key: &&Key| key.collection == collection && listing.lacks(&key.namespace, &key.name);
        let gone: Vec<_> = self.seen.keys().filter(is_gone).cloned().collect();
        Touched { owners: gone.iter().flat_map(|key| self.gone(key).owners).collect(), needs_repair: true }
    }

    /// Notes the answer to a write, or with `None` a deletion, so that its echo in the watch wakes nobody.
    pub fn expect(&mut self, key: Key, object: Option<&Value>) {
        let written = object.and_then(|object| lean_metadata(&object["metadata"]).ok()).map(|meta| fingerprint(&meta));
        // The echo may have come first.
        if self.seen.get(&key).map(|owned| owned.fingerprint) != written {
            self.expected.insert(key, written);
        }
    }

    fn owned_by<'a>(&'a self, workload: &'a ObjectId) -> impl Iterator<Item = (&'a Key, &'a Owned)> {
        let in_namespace = GENERATED.into_iter().flat_map(move |collection| {
            let from_first = self.seen.range(Key::new(collection, &workload.namespace, "")..);
            from_first.take_while(move |(key, _)| key.collection == collection && *key.namespace == *workload.namespace)
        });
        in_namespace.filter(|(_, owned)| owned.owners.contains(workload))
    }

    pub fn fingerprints(&self, workload: &ObjectId) -> BTreeMap<Key, u64> {
        self.owned_by(workload).map(|(key, owned)| (key.clone(), owned.fingerprint)).collect()
    }

    /// Whether the watch has yet to show a write of the operator's to one of the workload's controllers.
    pub fn has_outdated_controller(&self, workload: &ObjectId) -> bool {
        self.owned_by(workload).any(|(key, owned)| owned.controller.is_some() && self.expected.contains_key(key))
    }

    /// The workload's StatefulSets or DaemonSet, in the order of their shards.
    pub fn controllers(&self, workload: &ObjectId) -> Vec<Controller> {
        let controllers = self.owned_by(workload).filter_map(|(_, owned)| owned.controller.as_deref().cloned());
        let mut controllers: Vec<_> = controllers.collect();
        controllers.sort_by_key(|controller| controller.shard);
        controllers
    }
}

fn owners(meta: &ObjectMeta) -> Vec<ObjectId> {
    let namespace = meta.namespace.as_deref().unwrap_or_default();
    let ours = meta.owner_references.iter().flatten().filter(|owner| owner.api_version.starts_with(GROUP));
    let ids = ours.filter_map(|owner| Some(ObjectId::new(Kind::parse(&owner.kind)?, namespace, &owner.name)));
    ids.filter(|id| id.kind.is_workload()).collect()
}

fn controller(object: &Raw) -> Option<Controller> {
    let [spec, status] = spec_and_status(object);
    spec.is_object().then(|| Controller::new(&object.metadata, &spec, &status))
}
