//! One reconcile, as rounds of planning and writing.

mod extras;
mod pods;
mod waiting;

use std::time::Duration;

use narthex_api::Kind;
use narthex_schema::diagnostic::{Code, Diagnostic};

use super::apply::Writer;
use super::cluster::{Cluster, Error, Key};
use super::rollout::{Goal, Limits, Transfer};
use super::trial::Hearing;
use super::unknown::UnknownFields;
use super::writes::{Stage, Sweep, Write, writes};
use super::{Observed, Reconciled, Reconciler, Situation, Uptake, journal, merge};
use crate::index::Inputs;
use crate::observed::Pod;
use crate::plan::{Generated, HeldFor, History, Plan, Role, Versions};
use crate::workload::{Workload, names};

/// A change of version, mounts and shards at once takes four. What is left after these waits for the next reconcile.
const MOST_ROUNDS: usize = 6;

pub(super) struct Pass<'a> {
    reconciler: &'a mut Reconciler,
    inputs: &'a Inputs,
    observed: &'a Observed,
    cluster: &'a mut dyn Cluster,
    goal: Goal,
    /// Set once the pods are to stay as they are for the rest of this reconcile.
    holds_pods: bool,
    hearing: Option<Hearing>,
    result: Reconciled,
}

impl<'a> Pass<'a> {
    pub fn new(
        reconciler: &'a mut Reconciler,
        inputs: &'a Inputs,
        observed: &'a Observed,
        cluster: &'a mut dyn Cluster,
    ) -> Self {
        let workload = &inputs.workload;
        let goal = Goal {
            version: workload.version,
            shards: workload.shards(),
            is_version_accepted: false,
            is_creation_refused: false,
            transfer: Transfer::AtOnce,
        };
        let result = Reconciled { has_planned: true, ..Reconciled::default() };
        Self { reconciler, inputs, observed, cluster, goal, holds_pods: false, hearing: None, result }
    }

    fn workload(&self) -> &'a Workload {
        &self.inputs.workload
    }

    fn pods(&self) -> &'a [Pod] {
        self.observed.pods.as_deref().unwrap_or_default()
    }

    fn has_controllers(&self) -> bool {
        self.reconciler.store.owned(Role::Pods).next().is_some()
    }

    pub fn run(mut self) -> Reconciled {
        let UnknownFields { warnings, hold } = UnknownFields::of(self.inputs, self.reconciler);
        self.holds_pods = hold.is_some();
        if self.holds_pods {
            // The shards stay, so their targets do too.
            let existing = self.reconciler.store.owned(Role::Pods).count().max(1) as u32;
            self.goal.shards = self.reconciler.rendered_for().shards.map_or(existing, |published| published.serving);
        }
        self.goal.transfer = self.transfer();
        let mut rounds = 1;
        while self.round(hold.as_ref()) {
            rounds += 1;
            if rounds > MOST_ROUNDS {
                self.again_in(Duration::ZERO);
                break;
            }
        }
        if let Some(field) = warnings.first().filter(|_| hold.is_some() && !self.has_controllers()) {
            let name = names::stateful_set(&self.reconciler.id, 0);
            let key = Key::new(self.workload().controller_collection(), &self.reconciler.id.namespace, &name);
            let why = format!("is not made, since it could delete data that is still on its volumes: {field}");
            self.result.error.get_or_insert(Error::Harmful(key.into(), why));
        }
        self.result.plan.diagnostics.extend(warnings);
        // A spare that someone else has made needs no write, and the pods mount it all the same.
        let Reconciler { id, store, .. } = &*self.reconciler;
        let clash = || store.mounted().find_map(|stored| merge::check_is_ours(id, &stored.object).err());
        self.result.error = self.result.error.take().or_else(clash);
        let sources = &self.inputs.sources;
        let unreadable = self.result.plan.sources.iter().filter_map(|id| Some((id, sources.unreadable(id)?)));
        let stale = unreadable.filter(|(id, _)| sources.get(id).is_some()).take(3).map(|(id, why)| {
            Diagnostic::warning(
                Code::UnreadableReference,
                "",
                format!("what was last known of {id} runs, since it cannot be read: {why}"),
            )
        });
        self.result.plan.diagnostics.splice(0..0, Vec::from_iter(stale));
        self.result.expected = self.reconciler.expected();
        let published = self.reconciler.rendered_for().shards.filter(|_| !self.reconciler.is_unmanaged);
        self.result.serving_shards = published.map(|counts| counts.serving);
        self.result
    }

    /// Returns whether another round is due.
    fn round(&mut self, hold: Option<&HeldFor>) -> bool {
        let (workload, now) = (self.workload(), self.observed.now);
        let stored = self.reconciler.store.files();
        let limits = self.reconciler.limits(workload, self.observed, &stored, self.goal);
        if let Some(unfinished) = self.reconciler.recall(self.inputs, &stored, limits, now) {
            self.result.plan = unfinished;
            return false;
        }
        if let Some(History { journal, .. }) = &mut self.reconciler.history {
            self.observed.ledger.iter().for_each(|ledger| journal.ledger.clone_from(ledger));
            self.result.ledger = Some(journal.ledger.clone());
        }
        let uptake = self.listen();
        let situation = Situation { stored: &stored, limits, uptake, holds_retention: hold.is_some(), now };
        let mut plan = self.plan(&situation);
        self.result.is_published = false;
        // Files that no pod mounts yet are of no use until there can be pods.
        let is_futile = plan.objects.is_empty() || (!plan.is_complete && !self.has_controllers());
        if plan.is_paused || is_futile {
            self.result.plan = plan;
            return false;
        }

        let mut desired = self.desired(&plan, limits);
        let mut failed = self.verify(&desired);
        let has_new_limits = self.approve_pods(&desired, &mut plan, &situation);
        if has_new_limits || !plan.unfetched.is_empty() {
            self.result.plan = plan;
            return has_new_limits;
        }
        // The old copy of a rule file that moves was rendered for the old version.
        self.holds_pods |= plan.has_stale_rules && limits.versions.differ();
        if self.holds_pods {
            desired.retain(|object| ![Role::Support, Role::Pods].contains(&object.role));
        }
        let history = self.reconciler.history.as_ref();
        let changes = history.map(|history| plan.changes_from(&history.published)).unwrap_or_default();
        self.keep_journal(|history, can_back_out| {
            journal::note(history, &plan, &changes, can_back_out);
            history.journal.held_for = hold.cloned();
        });
        // The files can wait a moment for the record of what they replace, but not for ever.
        if let Some(error) = self.result.journal_error.take_if(|error| error.is_transient()) {
            self.result.error.get_or_insert(error);
            self.result.plan = plan;
            return false;
        }
        let has_changed_pods = self.write(&desired, &plan, limits, &mut failed);
        self.keep_budgets(&mut plan);
        self.end_authentication(&mut plan);

        let is_published = has_all_files(&plan, workload) && !failed.iter().any(|stage| *stage <= Stage::SurplusFiles);
        if is_published {
            if !plan.has_suspect_rules {
                self.reconciler.safety_net.published(plan.waiting().collect());
            }
            self.reconciler.store.has_other_files = false;
            self.keep_journal(|history, _| history.publish(changes));
        }
        self.reconciler.is_unmanaged = plan.is_unmanaged();
        let has_new_files = self.reconciler.note_stored_files(now);
        self.await_pods(&mut plan, limits);

        let can_tidy = (plan.has_leftovers || plan.may_fit_later) && has_new_files && self.listen() == Uptake::Loaded;
        let has_other_limits = (has_changed_pods || self.goal.is_creation_refused)
            && self.reconciler.limits(workload, self.observed, &stored, self.goal) != limits;
        let is_waiting = self.result.awaits.any_change || self.goal.is_creation_refused;
        (self.result.plan, self.result.is_published) = (plan, is_published);
        (has_other_limits && is_waiting) || can_tidy
    }

    fn plan(&mut self, situation: &Situation) -> Plan {
        let plan = self.reconciler.plan(self.inputs, situation);
        let versions = Versions::only(self.goal.version);
        if !plan.objects.is_empty() || !plan.unfetched.is_empty() || situation.limits.versions == versions {
            return plan;
        }
        // The spec may ask for something that only its new version has. Then the pods go first, with the files that
        // they have, and the configuration follows.
        let situation = Situation { limits: Limits { versions, ..situation.limits }, ..*situation };
        let mut ahead = self.reconciler.plan(self.inputs, &situation);
        if ahead.is_complete {
            ahead.objects.retain(|object| !matches!(object.role, Role::Config | Role::Part | Role::Rules));
            (ahead.config, ahead.is_complete, ahead.has_leftovers) = (None, false, false);
            let why = plan.diagnostics.first().map(ToString::to_string).unwrap_or_default();
            let message = format!("the configuration stays as it is until all pods run {}: {why}", self.goal.version);
            ahead.diagnostics.insert(0, Diagnostic::warning(Code::Waiting, "spec.version", message));
        }
        ahead
    }

    /// The plan's objects, with what only the running operator adds.
    fn desired(&self, plan: &Plan, limits: Limits) -> Vec<Generated> {
        let mut desired = plan.objects.clone();
        desired.retain(|object| object.role != Role::Budget);
        let config = names::config_secret(&self.reconciler.id);
        let is_config = |it: &&mut Generated| matches!(it.role, Role::Config | Role::Support) && it.name() == config;
        desired.iter_mut().filter(is_config).for_each(|secret| limits.record_on(&mut secret.skeleton));
        if plan.is_complete {
            desired.extend(self.retained_shards(plan));
        }
        desired
    }

    /// Reads what is not known of these objects, and notes those that are as desired. Returns the stages that failed.
    fn verify(&mut self, desired: &[Generated]) -> Vec<Stage> {
        let mut failed = Vec::new();
        for object in desired {
            let (key, store) = (Key::of(object), &mut self.reconciler.store);
            if store.is_satisfied(object) {
                continue;
            }
            if let Err(error) = store.refresh(&key, object.role, self.cluster) {
                failed.push(Stage::of(object.role));
                self.result.error.get_or_insert(error);
            } else if store
                .get(&key)
                .is_some_and(|live| matches!(merge::update(&self.reconciler.id, object, &live.object), Ok(None)))
            {
                store.mark_satisfied(object);
            }
        }
        failed
    }

    fn writer(&mut self) -> Writer<'_> {
        let (workload, pods, now) = (self.workload(), self.pods(), self.observed.now);
        Writer {
            cluster: self.cluster,
            store: &mut self.reconciler.store,
            events: &mut self.result.events,
            workload,
            pods,
            now,
        }
    }

    /// Returns whether the write has changed anything, or `None` if it failed.
    fn record(&mut self, outcome: Result<bool, Error>) -> Option<bool> {
        let has_changed = outcome.map_err(|error| _ = self.result.error.get_or_insert(error)).ok();
        self.result.has_written |= has_changed == Some(true);
        has_changed
    }

    /// Returns whether the controllers have changed, or the verdict on them.
    fn write(&mut self, desired: &[Generated], plan: &Plan, limits: Limits, failed: &mut Vec<Stage>) -> bool {
        let workload = self.workload();
        let has_all_pods = plan.is_complete && !self.holds_pods && has_all_files(plan, workload);
        let staying = self.goal.shards.max(limits.shards.serving);
        let sweep = Sweep {
            files: has_all_files(plan, workload),
            shards: has_all_pods.then(|| (staying, workload.shard_retention(&self.reconciler.options))),
            now: self.observed.now,
        };
        let (writes, due_in) = writes(desired, &self.reconciler.store, sweep);
        due_in.into_iter().for_each(|due_in| self.again_in(due_in));
        let mut has_changed_pods = false;
        for (stage, write) in writes {
            // A rule ConfigMap that should have gone may hold what the new version cannot load.
            let has_old_rules =
                stage == Stage::Pods && limits.versions.differ() && failed.contains(&Stage::SurplusFiles);
            if has_old_rules || failed.iter().any(|earlier| stage.depends_on(*earlier)) {
                continue;
            }
            let outcome = self.writer().write(&write);
            if let (Err(error), Stage::Pods, Write::Put(controller)) = (&outcome, stage, &write) {
                let is_refusal = !error.is_transient();
                let exists = self.reconciler.store.owned(Role::Pods).any(|(_, key, _)| key.name == controller.name());
                self.goal.is_creation_refused |= is_refusal && !exists;
                // The configuration goes back to the version that runs, unless another shard has the new one by now. A
                // request that has only timed out may have been carried out.
                if exists
                    && is_refusal
                    && std::mem::take(&mut self.goal.is_version_accepted)
                    && limits.versions.differ()
                {
                    (self.holds_pods, has_changed_pods) = (true, true);
                }
            }
            let has_changed = self.record(outcome);
            failed.extend(has_changed.is_none().then_some(stage));
            has_changed_pods |= stage == Stage::Pods && has_changed == Some(true);
            // Until all of them are written, the files are a mix of two plans, which the history must be read from.
            self.reconciler.store.has_other_files |= stage <= Stage::SurplusFiles && has_changed == Some(true);
        }
        has_changed_pods
    }

    /// Changes the journal and stores it. It only helps after a restart, so a failure to store it stops nothing.
    fn keep_journal(&mut self, change: impl FnOnce(&mut History, bool)) {
        let Reconciler { id, options, history, safety_net, .. } = &mut *self.reconciler;
        let Some(history) = history else { return };
        change(history, self.hearing.as_ref().is_some_and(|hearing| safety_net.can_back_out(hearing)));
        let metadata = self.inputs.workload.metadata(&names::journal(id), options);
        let secret = Generated::with_files(Role::Journal, metadata, journal::encode(&history.journal));
        let store = &self.reconciler.store;
        let write = match secret.files.is_empty() {
            true if store.owned(Role::Journal).next().is_some() => Write::Delete(Key::of(&secret)),
            false if !store.is_satisfied(&secret) => Write::Put(&secret),
            _ => return,
        };
        if let Err(error) = self.writer().write(&write) {
            self.result.journal_error = Some(error);
        }
    }

    fn again_in(&mut self, pause: Duration) {
        self.result.again_in = Some(self.result.again_in.map_or(pause, |other| other.min(pause)));
    }
}

/// Whether the plan has the configuration too, where the workload has one.
fn has_all_files(plan: &Plan, workload: &Workload) -> bool {
    let is_rules_only = workload.kind() == Kind::ThanosRuler || plan.is_unmanaged();
    plan.config.is_some() || (is_rules_only && plan.with_role(Role::Rules).next().is_some())
}
