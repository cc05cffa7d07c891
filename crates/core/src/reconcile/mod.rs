//! Brings one workload's objects to what its plan says, so that whatever worked keeps working on the way.
//!
//! A reconcile reads what it does not know (`store`), works out what the pods can use (`rollout`), plans within that,
//! and makes the `writes` in order. Where those change what the pods can use, it does so again. Between reconciles it
//! listens to the pods, and backs out what their server refuses (`trial`).
//!
//! All requests go through a [`Cluster`], so the simulation runs this very code.

mod apply;
mod auth;
mod budgets;
mod cluster;
mod handover;
mod journal;
mod merge;
mod pass;
mod preview;
mod rollout;
#[cfg(test)]
mod simulation;
mod stateful_set;
mod store;
#[cfg(test)]
mod tests;
mod trial;
mod unknown;
mod writes;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use narthex_api::{Collection, ObjectId};

pub use self::cluster::{Cluster, Error, Event, Key, Request, Run};
use self::handover::Handover;
use self::pass::Pass;
pub use self::preview::Preview;
use self::rollout::{Goal, Limits, RenderedFor, Rollout};
use self::store::{Store, role_of};
pub use self::store::{fingerprint, hash_of};
use self::trial::{Hearing, SafetyNet};
use crate::cost::budget::Ledger;
use crate::delivery::{Expected, Fleet, Load};
use crate::index::Inputs;
use crate::observed::{Controller, Pod};
use crate::options::Options;
use crate::plan::{
    Fallbacks, FragmentPool, HeldFor, History, Journal, Plan, Planner, Role, Running, StoredFiles, Versions,
};
use crate::workload::{RunningVersions, ShardRetention, Workload, names};

/// Pods normally have new files well within this time.
const DELIVERY_TIME: Duration = Duration::from_secs(5);

/// What the watches and the sidecars show of one workload.
#[derive(Clone, Default)]
pub struct Observed {
    /// The [`fingerprint`] of each watched object that it owns.
    pub fingerprints: BTreeMap<Key, u64>,
    pub controllers: Vec<Controller>,
    /// `None` where they cannot be listed.
    pub pods: Option<Vec<Pod>>,
    pub fleet: Option<Fleet>,
    /// The namespaces whose AlertOverrides the operator has never read. An empty name stands for all.
    pub unread_overrides: Vec<String>,
    /// What the budgets of series call for. With `None` the stored one stays.
    pub ledger: Option<Ledger>,
    pub now: Timestamp,
}

/// How a reconcile ended.
#[derive(Default)]
pub struct Reconciled {
    /// The last one made. Where it has unfetched sources, nothing was done: fetch them, and reconcile again.
    pub plan: Plan,
    has_planned: bool,
    /// The first that happened.
    pub error: Option<Error>,
    /// Why the journal could not be stored. All else goes on without it.
    pub journal_error: Option<Error>,
    /// Whether the cluster holds the plan's files, whatever became of the rest.
    pub is_published: bool,
    pub has_written: bool,
    /// What the pods should load. `None` while nothing is known to be published.
    pub expected: Option<Arc<Expected>>,
    /// The configuration Secret's, which only those know who can read it.
    pub config_uid: String,
    pub events: Vec<Event>,
    /// How soon it has more to do, even if nothing changes.
    pub again_in: Option<Duration>,
    pub awaits: Awaits,
    /// How many shards have every target between them, where that is known.
    pub serving_shards: Option<u32>,
    /// `None` where it did not get as far as to read it.
    pub ledger: Option<Ledger>,
}

impl Reconciled {
    /// `None` where it has failed before it could plan.
    pub fn plan_mut(&mut self) -> Option<&mut Plan> {
        self.has_planned.then_some(&mut self.plan)
    }
}

/// The news from the pods that calls for another reconcile.
#[derive(Clone, Debug, Default)]
pub struct Awaits {
    /// Something waits for a rollout, so any change of a pod matters.
    any_change: bool,
    /// Something waits until the pods have loaded the files of this hash.
    loading_of: Option<String>,
    versions: Option<Versions>,
}

impl Awaits {
    pub fn is_met_by(&self, fleet: &Fleet) -> bool {
        let hearing = Hearing::of(Some(fleet), self.loading_of.as_deref().unwrap_or_default());
        let is_unforeseen = |pod: &Pod| self.versions.zip(pod.version).is_some_and(|(span, it)| !span.contains(it));
        self.any_change
            || matches!(hearing, Hearing::Refused { .. })
            || fleet.pods.iter().any(|(pod, _)| pod.exits_over_files())
            || (self.loading_of.is_some() && hearing != Hearing::Pending)
            || fleet.pods.iter().any(|(pod, _)| is_unforeseen(pod))
    }
}

/// One for each workload. All that it remembers can be read from the cluster again.
pub struct Reconciler {
    id: ObjectId,
    options: Arc<Options>,
    /// `None` turns off the keeping of last good revisions, and the backing out of changes.
    secret_grace: Option<Duration>,
    planner: Planner,
    store: Store,
    /// `None` until it has been read from the stored files.
    history: Option<History>,
    safety_net: SafetyNet,
    handover: Handover,
    /// What the stored files are, and since when.
    expected: Option<(Arc<Expected>, Timestamp)>,
    /// Whether the user writes the configuration.
    is_unmanaged: bool,
}

impl Reconciler {
    /// `secret_grace` is how long an object keeps running after a Secret that it uses has gone.
    pub fn new(id: ObjectId, options: Arc<Options>, pool: FragmentPool, secret_grace: Option<Duration>) -> Self {
        Self {
            planner: Planner::new(options.clone(), pool),
            store: Store::new(id.clone()),
            history: None,
            safety_net: SafetyNet::default(),
            handover: Handover::default(),
            expected: None,
            is_unmanaged: false,
            id,
            options,
            secret_grace,
        }
    }

    pub fn reconcile(&mut self, inputs: &Inputs, observed: &Observed, cluster: &mut dyn Cluster) -> Reconciled {
        match self.observe(inputs, observed, cluster) {
            Ok(inputs) => {
                let reconciled = Pass::new(self, &inputs, observed, cluster).run();
                let config = self.store.owned(Role::Config).find_map(|(.., stored)| stored.metadata().uid);
                Reconciled { config_uid: config.unwrap_or_default(), ..reconciled }
            }
            Err(error) => Reconciled { error: Some(error), expected: self.expected(), ..Reconciled::default() },
        }
    }

    /// Plans without a request, which keeps a standby's caches warm.
    pub fn stand_by(&mut self, inputs: &Inputs) -> Plan {
        self.forget_cluster();
        self.planner.plan(inputs, None)
    }

    /// For when another process may have written there.
    pub fn forget_cluster(&mut self) {
        (self.store, self.history, self.expected) = (Store::new(self.id.clone()), None, None);
        (self.safety_net, self.handover) = Default::default();
    }

    /// Has every object read again, to repair what no watch has shown.
    pub fn invalidate(&mut self) {
        self.store.invalidate_all();
    }

    fn expected(&self) -> Option<Arc<Expected>> {
        self.expected.as_ref().map(|(expected, _)| expected.clone())
    }

    /// Reads all that a plan depends on. Returns the inputs, with the version that runs where the spec names none.
    fn observe<'i>(
        &mut self,
        inputs: &'i Inputs,
        observed: &Observed,
        cluster: &mut dyn Cluster,
    ) -> Result<Cow<'i, Inputs>, Error> {
        let (id, workload) = (self.id.clone(), &inputs.workload);
        let key = |collection, name: String| Key::new(collection, &id.namespace, &name);
        self.store.compare_with(&observed.fingerprints);
        // No watch shows an object that someone else has made under the name of a spare. The pods then lag for ever.
        let is_overdue = self.expected.as_ref().is_some_and(|(_, since)| *since + DELIVERY_TIME <= observed.now);
        let mut loads = observed.fleet.iter().flat_map(|fleet| &fleet.pods).map(|(_, load)| load);
        if is_overdue && loads.any(|load| matches!(load, Load::Pending { .. })) {
            self.store.invalidate_absent();
        }

        let mut keys: Vec<_> = observed.fingerprints.keys().chain(self.store.keys()).cloned().collect();
        keys.extend([names::config_secret(&id), names::journal(&id)].map(|name| key(Collection::SECRETS, name)));
        // The plan refuses a number of shards that is out of all proportion, so those are not asked for.
        let shards = (0..workload.shards().min(1024)).map(|shard| names::stateful_set(&id, shard));
        keys.extend(shards.map(|name| key(workload.controller_collection(), name)));
        self.refresh(keys, cluster)?;

        // The watches miss what has no owner, as after a restore from a backup.
        let mounted = self.store.owned(Role::Pods).map(|(.., stored)| stored.controller().mounts).next();
        let mounts = workload.mounts_keeping(mounted);
        let rules =
            (0..mounts.rule_config_maps).map(|it| key(Collection::CONFIG_MAPS, names::rule_config_map(&id, it)));
        let assets = (0..mounts.tls_secrets).map(|it| key(Collection::SECRETS, names::tls_assets(&id, it)));
        let parts = (0..mounts.config_parts).map(|it| key(Collection::SECRETS, names::config_part(&id, it)));
        self.refresh(rules.chain(assets).chain(parts).collect(), cluster)?;

        let first = self.store.owned(Role::Pods).min_by_key(|(shard, ..)| *shard);
        let running = first.map(|(.., stored)| RunningVersions::of(&stored.object.skeleton["spec"]["template"]));
        // Without a StatefulSet, as after one was deleted by hand, the configuration still tells the version.
        let running = running.or_else(|| Some(self.rendered_for().versions?.newest.into()));
        let adopted = running.and_then(|running| workload.adopting(running));
        let mut inputs =
            adopted.map_or(Cow::Borrowed(inputs), |it| Cow::Owned(Inputs { workload: it.into(), ..inputs.clone() }));
        if !observed.unread_overrides.is_empty() {
            crate::plan::add_unread_overrides(
                &mut inputs.to_mut().selected,
                &self.store.files(),
                &observed.unread_overrides,
            );
        }
        if workload.users_secret().is_some() {
            let sources = self.with_auth_secret(&inputs, observed, cluster)?;
            inputs.to_mut().sources = sources;
        }
        Ok(inputs)
    }

    fn refresh(&mut self, keys: Vec<Key>, cluster: &mut dyn Cluster) -> Result<(), Error> {
        for key in keys {
            if let Some((role, _)) = role_of(&self.id, &key) {
                self.store.refresh(&key, role, cluster)?;
            }
        }
        Ok(())
    }

    /// The controllers that are to stay, with their latest status.
    fn controllers(&self, workload: &Workload, observed: &Observed) -> Vec<Controller> {
        let retains = workload.shard_retention(&self.options) != ShardRetention::Delete;
        let serving = self.rendered_for().shards.filter(|_| self.hands_over(workload)).map_or(0, |it| it.serving);
        let staying = workload.shards().max(serving) as usize;
        let owned = self.store.owned(Role::Pods).filter(|(shard, ..)| retains || *shard < staying);
        let mut controllers: Vec<_> = owned
            .map(|(shard, key, stored)| {
                let is_watched = observed.fingerprints.get(key) == Some(&stored.fingerprint);
                let watched = observed.controllers.iter().find(|it| is_watched && it.name == key.name).cloned();
                Controller { shard: shard as u32, ..watched.unwrap_or_else(|| stored.controller()) }
            })
            .collect();
        controllers.sort_by_key(|controller| controller.shard);
        controllers
    }

    /// Not where the user writes the configuration, since nothing would end the handover.
    fn hands_over(&self, workload: &Workload) -> bool {
        workload.hands_over() && !self.is_unmanaged
    }

    fn rendered_for(&self) -> RenderedFor {
        let key = Key::new(Collection::SECRETS, &self.id.namespace, &names::config_secret(&self.id));
        self.store.get(&key).map(|config| RenderedFor::read(&config.object.skeleton)).unwrap_or_default()
    }

    fn limits(&self, workload: &Workload, observed: &Observed, stored: &StoredFiles, goal: Goal) -> Limits {
        let rollout = Rollout {
            controllers: &self.controllers(workload, observed),
            pods: observed.pods.as_deref(),
            rendered_for: self.rendered_for(),
            stored,
        };
        let limits = rollout.limits(goal);
        // The pods' version is read from a label. Where the user sets that label, it says nothing.
        if workload.sets_version_label() { Limits { versions: Versions::only(goal.version), ..limits } } else { limits }
    }

    fn stored_journal(&self) -> Journal {
        let stored = self.store.owned(Role::Journal).next();
        stored.map(|(.., stored)| journal::decode(&stored.object.files)).unwrap_or_default()
    }

    fn held_for(&self) -> Option<HeldFor> {
        self.history.as_ref().map_or_else(|| self.stored_journal().held_for, |history| history.journal.held_for.clone())
    }

    /// Reads the history from the stored files, where they are not those that this reconciler has written. Returns
    /// the plan that it has made to that end, if sources have to be fetched first.
    fn recall(&mut self, inputs: &Inputs, stored: &StoredFiles, limits: Limits, now: Timestamp) -> Option<Plan> {
        if self.history.is_some() && !self.store.has_other_files {
            return None;
        }
        let has_files = !stored.config.is_empty() || !stored.rules.is_empty();
        let situation = Situation { stored, limits, uptake: Uptake::Partial, holds_retention: false, now };
        let rendered = if has_files { self.plan(inputs, &situation) } else { Plan::default() };
        if !rendered.unfetched.is_empty() {
            return Some(rendered);
        }
        if !inputs.sightings.is_empty() {
            self.planner.recall_narrowing(stored);
        }
        let journal = self.stored_journal();
        let history = self.history.get_or_insert_with(|| History { journal, ..History::default() });
        journal::adopt(history, stored.revisions(&inputs.selected, &rendered.revisions()));
        self.store.has_other_files = false;
        // What the pods have said of the earlier files must not count for these, as after a write whose answer was lost.
        if self.expected.is_some() {
            self.note_stored_files(now);
        }
        None
    }

    /// Works out what the pods should load from what is stored. Returns whether that is new.
    fn note_stored_files(&mut self, now: Timestamp) -> bool {
        let config = self.store.owned(Role::Config).filter(|_| !self.is_unmanaged).map(|(.., stored)| stored);
        let stored = self.store.mounted().chain(config).chain(self.stored_auth()).map(|stored| &stored.object);
        let expected = Expected::new(stored);
        let is_new = self.expected.as_ref().is_none_or(|(known, _)| known.hash != expected.hash);
        if is_new {
            self.expected = Some((Arc::new(expected), now));
        }
        is_new
    }

    /// Plans the workload without the objects that it selects, and leaves the caches of those as they are.
    fn plan_own_settings(&mut self, inputs: &Inputs, situation: &Situation) -> Plan {
        let planner = std::mem::replace(&mut self.planner, Planner::new(self.options.clone(), FragmentPool::default()));
        let plan = self.plan(&Inputs { selected: Vec::new(), ..inputs.clone() }, situation);
        self.planner = planner;
        plan
    }

    fn plan(&mut self, inputs: &Inputs, situation: &Situation) -> Plan {
        let Situation { stored, limits, uptake, holds_retention, now } = *situation;
        let (Limits { versions, shards, mounted, usable }, no_history) = (limits, History::default());
        let history = self.history.as_ref().unwrap_or(&no_history);
        let fallbacks =
            Fallbacks { history, secret_grace: self.secret_grace, on_trial: self.safety_net.on_trial(), now };
        let (has_loaded_all, has_seen_all) = (uptake == Uptake::Loaded, uptake != Uptake::Partial);
        let running = Running {
            versions,
            shards,
            mounted,
            usable,
            stored,
            has_loaded_all,
            has_seen_all,
            holds_retention,
            fallbacks,
        };
        self.planner.plan(inputs, Some(&running))
    }
}

/// What a plan depends on, besides its inputs and the reconciler's memory.
#[derive(Clone, Copy)]
struct Situation<'a> {
    stored: &'a StoredFiles,
    limits: Limits,
    uptake: Uptake,
    holds_retention: bool,
    now: Timestamp,
}

/// How far the pods have got with the stored files.
#[derive(Clone, Copy, PartialEq)]
enum Uptake {
    /// Some may still see earlier files in some volume.
    Partial,
    /// All have them, and some refuse them.
    Seen,
    Loaded,
}
