//! A workload's generated objects, as they were last read or written.
//!
//! An object needs no request while the watch shows the very state that is stored here. Where it is not watched, or the
//! watch lags, it is simply read again.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use narthex_api::{Collection, Kind, ObjectId};
use serde::Deserialize;
use serde_json::Value;

use super::cluster::{Cluster, Error, Key};
use super::merge;
use crate::observed::Controller;
use crate::plan::{Files, Generated, Role, StoredFiles};
use crate::workload::names;

/// Changes with everything that the operator sets, and not with a StatefulSet's status.
pub fn fingerprint(meta: &ObjectMeta) -> u64 {
    let content = meta.generation.map_or_else(|| meta.resource_version.clone(), |number| Some(number.to_string()));
    let owners: Vec<_> = meta.owner_references.iter().flatten().map(|owner| &owner.uid).collect();
    hash_of((&meta.uid, content, &meta.labels, &meta.annotations, owners, meta.deletion_timestamp.is_some()))
}

pub fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(super) struct Stored {
    pub object: Generated,
    pub fingerprint: u64,
    /// The hash of the desired object that led to this state. A webhook may have changed what was sent, and would again.
    satisfies: Option<u64>,
}

impl Stored {
    pub fn metadata(&self) -> ObjectMeta {
        metadata(&self.object.skeleton)
    }

    pub fn controller(&self) -> Controller {
        Controller::new(&self.metadata(), &self.object.skeleton["spec"], &self.object.skeleton["status"])
    }
}

fn metadata(object: &Value) -> ObjectMeta {
    ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default()
}

pub(super) struct Store {
    owner: ObjectId,
    /// `None` is known not to exist.
    objects: BTreeMap<Key, Option<Stored>>,
    /// What has to be read again before it is used.
    stale: BTreeSet<Key>,
    /// Whether a read has found other files than were stored.
    pub has_other_files: bool,
}

impl Store {
    pub fn new(owner: ObjectId) -> Self {
        Self { owner, objects: BTreeMap::new(), stale: BTreeSet::new(), has_other_files: true }
    }

    /// Begins a reconcile, with the fingerprint of each object that the watches show.
    pub fn compare_with(&mut self, watched: &BTreeMap<Key, u64>) {
        for (key, stored) in &self.objects {
            if stored.as_ref().map(|stored| &stored.fingerprint) != watched.get(key) {
                self.stale.insert(key.clone());
            }
        }
    }

    pub fn invalidate(&mut self, key: &Key) {
        self.stale.insert(key.clone());
    }

    pub fn invalidate_all(&mut self) {
        self.stale.extend(self.objects.keys().cloned());
    }

    pub fn invalidate_absent(&mut self) {
        self.stale.extend(self.objects.iter().filter(|(_, stored)| stored.is_none()).map(|(key, _)| key.clone()));
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.objects.keys()
    }

    pub fn get(&self, key: &Key) -> Option<&Stored> {
        self.objects.get(key)?.as_ref()
    }

    pub fn is_current(&self, key: &Key) -> bool {
        self.objects.contains_key(key) && !self.stale.contains(key)
    }

    /// Reads the object, unless what is stored is current.
    pub fn refresh(&mut self, key: &Key, role: Role, cluster: &mut dyn Cluster) -> Result<(), Error> {
        if self.is_current(key) {
            return Ok(());
        }
        let object = cluster.get(key).map_err(|error| Error::Read(key.clone().into(), error))?;
        let before = self.objects.remove(key).flatten();
        let mut now = object.map(|object| stored(key, role, object));
        match (before, &mut now) {
            // Sharing the old files saves memory, since the plan has them too.
            (Some(before), Some(now)) if before.object.files == now.object.files => {
                now.object.files = before.object.files;
                now.satisfies = before.satisfies.filter(|_| before.fingerprint == now.fingerprint);
            }
            (None, None) => {}
            _ => self.has_other_files |= matches!(role, Role::Config | Role::Part | Role::Rules | Role::Assets),
        }
        self.set(key, now);
        Ok(())
    }

    fn set(&mut self, key: &Key, stored: Option<Stored>) {
        self.stale.remove(key);
        self.objects.insert(key.clone(), stored);
    }

    /// Records the server's answer to a write.
    pub fn wrote(&mut self, desired: &Generated, answer: Value) {
        let key = Key::of(desired);
        let role = role_of(&self.owner, &key).map_or(desired.role, |(role, _)| role);
        self.set(&key, Some(stored(&key, role, answer)));
        self.mark_satisfied(desired);
    }

    pub fn deleted(&mut self, key: &Key) {
        self.set(key, None);
    }

    /// Notes that the stored object needs no write.
    pub fn mark_satisfied(&mut self, desired: &Generated) {
        if let Some(Some(stored)) = self.objects.get_mut(&Key::of(desired)) {
            stored.satisfies = Some(hash_of(&desired.skeleton));
            if stored.object.hash == desired.hash {
                stored.object.files.clone_from(&desired.files);
            }
        }
    }

    pub fn is_satisfied(&self, desired: &Generated) -> bool {
        let key = Key::of(desired);
        self.is_current(&key) && self.get(&key).is_some_and(|it| it.satisfies == Some(hash_of(&desired.skeleton)))
    }

    /// The workload's own objects of one role, each with its number. Someone else's that has such a name is not.
    pub fn owned(&self, role: Role) -> impl Iterator<Item = (usize, &Key, &Stored)> {
        self.objects.iter().filter_map(move |(key, stored)| {
            let stored = stored.as_ref().filter(|stored| stored.object.role == role)?;
            merge::check_is_ours(&self.owner, &stored.object).ok()?;
            Some((role_of(&self.owner, key)?.1, key, stored))
        })
    }

    /// The rule ConfigMaps, certificates and parts. Pods mount them by name, whoever has made them.
    pub fn mounted(&self) -> impl Iterator<Item = &Stored> {
        self.objects.values().flatten().filter(|it| matches!(it.object.role, Role::Rules | Role::Assets | Role::Part))
    }

    pub fn files(&self) -> StoredFiles {
        let row = |role| {
            let mut bins = Vec::new();
            for (number, _, stored) in self.owned(role) {
                bins.resize_with(bins.len().max(number + 1), Files::new);
                bins[number].clone_from(&stored.object.files);
            }
            bins
        };
        let config = row(Role::Config).pop().unwrap_or_default();
        StoredFiles { config, parts: row(Role::Part), rules: row(Role::Rules), assets: row(Role::Assets) }
    }
}

fn stored(key: &Key, role: Role, mut object: Value) -> Stored {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.shift_remove("managedFields");
    }
    let fingerprint = fingerprint(&metadata(&object));
    Stored { object: Generated::stored(role, key.collection, object), fingerprint, satisfies: None }
}

/// The role and the number of an object that a reconcile has to know before it can plan, going by its name.
pub(super) fn role_of(owner: &ObjectId, key: &Key) -> Option<(Role, usize)> {
    /// Far more than a pod can mount. It keeps a name such as `x-rulefiles-9999999999` from costing memory.
    const LARGEST_NUMBER: usize = 4096;
    let suffix = key.name.rsplit('-').next()?.parse().ok().filter(|number| *number <= LARGEST_NUMBER);
    let numbered = |role, name: fn(&ObjectId, usize) -> String| {
        // The workload's own name may end in a number too.
        [suffix, Some(0)].into_iter().flatten().find(|&number| name(owner, number) == key.name).map(|it| (role, it))
    };
    match key.collection {
        Collection::STATEFUL_SETS | Collection::DAEMON_SETS => {
            numbered(Role::Pods, |owner, shard| names::stateful_set(owner, shard as u32))
        }
        Collection::CONFIG_MAPS => numbered(Role::Rules, names::rule_config_map),
        Collection::SECRETS if key.name == names::config_secret(owner) => {
            // A ruler reads that Secret only when it starts.
            Some((if owner.kind == Kind::ThanosRuler { Role::Support } else { Role::Config }, 0))
        }
        Collection::SECRETS if key.name == names::journal(owner) => Some((Role::Journal, 0)),
        Collection::SECRETS if key.name == names::auth_secret(owner) => Some((Role::Auth, 0)),
        Collection::SECRETS if key.name == names::auth_datasource(owner) => Some((Role::AuthDataSource, 0)),
        Collection::SECRETS => numbered(Role::Part, names::config_part).or(numbered(Role::Assets, names::tls_assets)),
        _ => None,
    }
}
