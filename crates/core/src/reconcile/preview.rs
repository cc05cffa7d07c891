//! What a reconcile would change in the end, once every rollout is over. Nothing is written.

use narthex_api::Collection;
use serde_json::Value;

use super::cluster::{Cluster, Error, Key, Request, Run};
use super::rollout::{Goal, Limits, Transfer};
use super::unknown::UnknownFields;
use super::writes::{Sweep, Write, writes};
use super::{Observed, Reconciler, Situation, Uptake, merge, stateful_set};
use crate::config::prometheus::shards::ShardCounts;
use crate::index::Inputs;
use crate::plan::{Generated, Plan, Revisions, Role, Versions};
use crate::workload::ShardRetention;

#[derive(Default)]
pub struct Preview {
    /// Where it has unfetched sources, fetch them and ask again.
    pub plan: Plan,
    /// Each object that the operator looks after, as it is and as it would be.
    pub objects: Vec<(Key, Option<Value>, Option<Value>)>,
}

impl Preview {
    /// Whether the plan's files would be written. They are even where only the pods have an error.
    pub fn publishes(&self) -> bool {
        !self.plan.is_paused && !self.plan.objects.is_empty()
    }
}

impl Reconciler {
    pub fn preview(
        &mut self,
        inputs: &Inputs,
        observed: &Observed,
        cluster: &mut dyn Cluster,
    ) -> Result<Preview, Error> {
        let inputs = &self.observe(inputs, observed, cluster)?;
        let (workload, stored, now) = (&inputs.workload, self.store.files(), observed.now);
        let (version, shards) = (workload.version, workload.shards());
        let goal =
            Goal { version, shards, is_version_accepted: true, is_creation_refused: false, transfer: Transfer::AtOnce };
        let present = self.limits(workload, observed, &stored, goal);
        let retains = workload.shard_retention(&self.options) != ShardRetention::Delete;
        let existing = if retains { present.shards.existing.max(shards) } else { shards };
        let counts = ShardCounts { existing, ..ShardCounts::only(shards) };
        let limits = Limits { versions: Versions::only(version), shards: counts, usable: None, ..present };
        if let Some(plan) = self.recall(inputs, &stored, limits, now) {
            return Ok(Preview { plan, objects: Vec::new() });
        }
        let UnknownFields { warnings, hold } = UnknownFields::of(inputs, self);
        let is_frozen = hold.is_some();
        // The mounts grow only if the files do not fit into those that there are.
        let situation = Situation { stored: &stored, limits, uptake: Uptake::Loaded, holds_retention: is_frozen, now };
        let mut plan =
            self.plan(inputs, &Situation { limits: Limits { usable: present.mounted, ..limits }, ..situation });
        if present.mounted.is_some_and(|mounted| mounted != plan.mounts) {
            let grown = Limits { mounted: Some(plan.mounts), usable: Some(plan.mounts), ..limits };
            plan = self.plan(inputs, &Situation { limits: grown, ..situation });
        }
        plan.diagnostics.extend(warnings);
        if plan.is_paused || !plan.is_complete {
            return Ok(Preview { plan, objects: Vec::new() });
        }

        let mut desired = plan.objects.clone();
        desired.retain(|object| !is_frozen || ![Role::Support, Role::Pods].contains(&object.role));
        desired.iter().try_for_each(|object| self.store.refresh(&Key::of(object), object.role, cluster))?;
        let mut surplus = self.surplus_budgets(&plan, observed, cluster)?;
        if workload.users_secret().is_none() {
            let auth = self.store.owned(Role::Auth).chain(self.store.owned(Role::AuthDataSource));
            surplus.extend(auth.map(|(_, key, _)| key.clone()));
        }
        let shards = (!is_frozen).then(|| (shards, workload.shard_retention(&self.options)));
        let live = |key: &Key| self.store.get(key).map(|stored| &stored.object);
        let mut objects = Vec::new();
        for (_, write) in writes(&desired, &self.store, Sweep { files: true, shards, now }).0 {
            let (key, after) = match write {
                Write::Put(object) => {
                    let key = Key::of(object);
                    let after = match live(&key) {
                        None => object.to_object(),
                        Some(live) => merge::update(&self.id, object, live)?
                            .map_or_else(|| live.to_object(), |update| as_stored(&update, live, now, cluster)),
                    };
                    (key, Some(after))
                }
                Write::Delete(key) => (key, None),
                Write::SetDeadline(..) => continue,
            };
            objects.push((key.clone(), live(&key).map(Generated::to_object), after));
        }
        for key in surplus.into_iter().filter(|_| !is_frozen) {
            objects.push((key.clone(), live(&key).map(Generated::to_object), None));
        }
        Ok(Preview { plan, objects })
    }

    /// Takes a preview's writes as made, so that the next one starts from them. Its cluster must show them too.
    pub fn assume(&mut self, preview: &Preview) {
        for (key, _, after) in &preview.objects {
            match preview.plan.objects.iter().find(|object| Key::of(object) == *key).zip(after.clone()) {
                Some((desired, stored)) => self.store.wrote(desired, stored),
                None => self.store.deleted(key),
            }
        }
        if preview.publishes() {
            self.history.get_or_insert_default().published = preview.plan.revisions();
            self.store.has_other_files = false;
        }
    }

    /// What the workload's files hold for each owner.
    pub fn published(&self) -> Revisions {
        self.history.as_ref().map(|history| history.published.clone()).unwrap_or_default()
    }
}

/// A controller as the API server would store it, after its mutating policies. Where the user may not ask that, or the
/// update takes a replacement, it is the controller as it would be sent.
fn as_stored(update: &Generated, live: &Generated, now: jiff::Timestamp, cluster: &mut dyn Cluster) -> Value {
    let mut object = update.to_object();
    if update.role != Role::Pods {
        return object;
    }
    if update.collection == Collection::STATEFUL_SETS {
        stateful_set::align_immutable(&mut object, &live.skeleton, now);
    }
    cluster.send(Request::Replace(Key::of(update), object.clone(), Run::Dry)).unwrap_or(object)
}
