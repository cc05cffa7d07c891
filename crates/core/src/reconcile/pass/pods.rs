//! What must be settled before the pods change: the API server's consent, their retention, and the shards that are kept.

use narthex_schema::diagnostic::Diagnostic;

use super::Pass;
use crate::plan::{Content, Generated, Owner, Plan, Role, Verdict, Versions};
use crate::reconcile::cluster::{Error, Key, Run};
use crate::reconcile::rollout::Limits;
use crate::reconcile::{Situation, stateful_set};
use crate::workload::auth;

impl Pass<'_> {
    /// A shard that is kept for its data mounts the same files as the others, so it follows their version and mounts.
    /// It also asks for a password when they do.
    pub(super) fn retained_shards(&self, plan: &Plan) -> Vec<Generated> {
        let workload = self.workload();
        let mut outdated = self.reconciler.controllers(workload, self.observed);
        let auth_file = |set: &Generated| auth::mounted_file(&set.skeleton["spec"]["template"]["spec"]);
        let wanted_file = plan.with_role(Role::Pods).next().and_then(auth_file);
        outdated.retain(|it| {
            let mut stored = self.reconciler.store.owned(Role::Pods).filter(|(_, key, _)| key.name == it.name);
            let has_other_auth = stored.any(|(.., stored)| auth_file(&stored.object) != wanted_file);
            let has_other_version = it.version != Some(workload.version) && !workload.sets_version_label();
            it.shard >= workload.shards()
                && !it.is_deleting
                && (has_other_version || has_other_auth || it.mounts != plan.mounts)
        });
        let Some(larger) = outdated.last().and_then(|last| workload.with_shards(last.shard + 1)) else {
            return Vec::new();
        };
        let mut scope = Versions::only(workload.version).scope(&workload.resource.id.namespace, &self.inputs.sources);
        let controllers =
            larger.objects(&plan.mounts, &self.reconciler.options, &mut scope).unwrap_or_default().controllers;
        let of_shard = outdated.iter().filter_map(|it| controllers.get(it.shard as usize).cloned());
        of_shard.map(|controller| Generated::controller(workload, controller)).collect()
    }

    /// Asks the API server whether it would take the new pods, before anything is written that only they can use.
    /// Returns whether that has changed what the configuration must be rendered for. The plan gains the sources that
    /// only the new version needs.
    pub(super) fn approve_pods(&mut self, desired: &[Generated], plan: &mut Plan, situation: &Situation) -> bool {
        let (store, limits) = (&self.reconciler.store, situation.limits);
        let changing = |role| desired.iter().filter(move |object| object.role == role && !store.is_satisfied(object));
        let is_new_version = !limits.versions.contains(self.goal.version);
        let changes_support =
            changing(Role::Support).any(|it| store.get(&Key::of(it)).is_some_and(|live| live.object.files != it.files));
        let mut controllers: Vec<_> = changing(Role::Pods).collect();
        if self.holds_pods || controllers.is_empty() || !(is_new_version || changes_support) {
            return false;
        }
        let first = Key::of(controllers[0]);
        // A shard that cannot be created is no reason to leave the others as they are.
        controllers.retain(|controller| store.get(&Key::of(controller)).is_some());
        if is_new_version {
            let limits = Limits { versions: Versions::only(self.goal.version), ..limits };
            let ahead = self.reconciler.plan_own_settings(self.inputs, &Situation { limits, ..*situation });
            plan.sources.extend(ahead.sources.iter().cloned());
            if !ahead.unfetched.is_empty() {
                plan.unfetched = ahead.unfetched;
                return false;
            }
            if let Some(obstacle) = obstacle_in(&ahead) {
                let version = self.goal.version;
                let why = format!(
                    "spec.version: the pods stay as they are, since {version} cannot get its files: {obstacle}"
                );
                self.result.error.get_or_insert(Error::Harmful(first.into(), why));
                self.holds_pods = true;
                return false;
            }
        }
        if is_new_version && plan.mounts.retention_flags && limits.usable.is_some_and(|pods| !pods.retention_flags) {
            self.add_retention_flags(&controllers);
            self.holds_pods = true;
            return false;
        }
        match controllers.into_iter().try_for_each(|controller| self.writer().put(controller, Run::Dry).map(drop)) {
            Ok(()) => self.goal.is_version_accepted = true,
            Err(error) => {
                self.result.error.get_or_insert(error);
                self.holds_pods = true;
            }
        }
        is_new_version && self.goal.is_version_accepted
    }

    fn add_retention_flags(&mut self, controllers: &[&Generated]) {
        for desired in controllers {
            let key = Key::of(desired);
            if self.reconciler.store.get(&key).is_some_and(|live| !live.controller().mounts.retention_flags) {
                let add = |live: &mut _| *live = stateful_set::with_retention_flags(live, &desired.skeleton);
                let outcome = self.writer().edit(&key, add);
                self.record(outcome);
            }
        }
    }
}

/// Why the workload's own settings cannot be rendered for the version of this plan.
fn obstacle_in(plan: &Plan) -> Option<&Diagnostic> {
    // Unlike a kept base, kept connections cannot be checked against another version.
    let own = plan.fragment(&Owner::Workload).filter(|own| own.verdict == Verdict::Rejected);
    let kept = own.and_then(|own| own.revision.as_deref());
    let has_unchecked = kept.is_some_and(|kept| matches!(kept.content, Content::Connections(_)));
    plan.diagnostics.iter().find(|found| found.is_error()).filter(|_| !plan.is_complete || has_unchecked)
}
