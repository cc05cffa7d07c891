//! What the pods have said about their files, and what the reconcile still waits for.

use std::time::Duration;

use narthex_schema::diagnostic::{Code, Diagnostic};

use super::Pass;
use crate::config::prometheus::shards::ShardCounts;
use crate::delivery::{Fleet, Load};
use crate::observed::Pod;
use crate::plan::{Plan, Versions};
use crate::reconcile::handover::Evidence;
use crate::reconcile::rollout::{Goal, Limits, Transfer};
use crate::reconcile::trial::{Hearing, PATIENCE};
use crate::reconcile::{Awaits, Observed, Reconciler, Uptake, journal};

/// How often to look again while something waits for the pods, since not all their changes are watched.
const WHILE_WAITING: Duration = Duration::from_secs(10);
const WHILE_ON_TRIAL: Duration = Duration::from_secs(1);
/// How long old copies of files stay for a pod that could say that it has the new ones, and does not.
const WITH_A_LAGGING_POD: Duration = Duration::from_secs(3 * 3600);

impl Pass<'_> {
    /// Takes in what the pods say, once in a reconcile.
    pub(super) fn listen(&mut self) -> Uptake {
        let Observed { fleet, now, .. } = self.observed;
        let nothing_runs = self.observed.pods.as_ref().is_some_and(|pods| !pods.iter().any(|pod| pod.is_scheduled));
        let (hash, waited) = self.reconciler.expected.as_ref().map_or(("", Duration::ZERO), |(expected, since)| {
            (expected.hash.as_str(), since.duration_until(*now).try_into().unwrap_or_default())
        });
        let can_speak = self.reconciler.options.reloader.is_ours && !nothing_runs;
        let hearing = if can_speak { Hearing::of(fleet.as_ref(), hash) } else { Hearing::Silent };
        let has_answered = |(pod, load): &(Pod, Load)| !pod.is_ready || !matches!(load, Load::Pending { .. });
        let have_all_answered =
            |fleet: &Fleet| fleet.hash.as_deref() == Some(hash) && fleet.pods.iter().all(has_answered);
        let has_all_answers = fleet.as_ref().is_some_and(have_all_answered);
        let patience = if has_all_answers || hearing == Hearing::Silent { PATIENCE } else { WITH_A_LAGGING_POD };
        let uptake = if nothing_runs || hearing == Hearing::AllLoaded || waited >= patience {
            Uptake::Loaded
        } else if has_all_answers {
            Uptake::Seen
        } else {
            Uptake::Partial
        };
        let pods = self.pods();
        let Reconciler { history, safety_net, secret_grace, .. } = &mut *self.reconciler;
        if let Some(history) = history.as_mut().filter(|_| self.hearing.is_none() && secret_grace.is_some()) {
            safety_net.hear(&hearing, waited, history, *now);
            journal::schedule_retries(&mut history.journal, pods, now.as_second());
            self.hearing = Some(hearing);
        }
        uptake
    }

    /// Looks at how far a handover of targets has got, once in a reconcile.
    pub(super) fn transfer(&mut self) -> Transfer {
        let (workload, published) = (self.workload(), self.reconciler.rendered_for().shards);
        let hands_over = self.reconciler.hands_over(workload);
        let Reconciler { handover, history, expected, store, options, .. } = &mut *self.reconciler;
        // What the pods say of earlier files than those in the cluster is no evidence.
        let hash = expected.as_ref().filter(|_| !store.has_other_files).map(|(expected, _)| expected.hash.as_str());
        let (fleet, now) = (self.observed.fleet.as_ref(), self.observed.now);
        let remaining = published.zip(history.as_ref()).and_then(|(counts, history)| {
            handover.remaining(&Evidence { workload, options, counts, published: &history.published, hash, fleet, now })
        });
        match remaining {
            _ if !hands_over => Transfer::AtOnce,
            Some(Duration::ZERO) => Transfer::Overlapped,
            _ => {
                remaining.into_iter().for_each(|pause| self.again_in(pause));
                Transfer::Overlapping
            }
        }
    }

    /// Says what the plan waits for, and when to look again.
    pub(super) fn await_pods(&mut self, plan: &mut Plan, limits: Limits) {
        let waits = what_waits(self.goal, limits, self.holds_pods);
        let journal = self.reconciler.history.as_ref().map(|history| &history.journal);
        let (has_unconfirmed, has_refusals) =
            journal.map_or((false, false), |it| (!it.last_loaded.is_empty(), !it.refused.is_empty()));
        let retries = journal.into_iter().flat_map(|it| it.refused.values()).filter_map(|refusal| refusal.retry_at);
        let now = self.observed.now.as_second();
        let deadline = retries.chain(plan.expires_at.map(|at| at.as_second())).filter(|at| *at > now).min();
        let is_waiting = !waits.is_empty()
            || plan.diagnostics.iter().any(|found| found.code == Code::Waiting)
            || plan.waiting().next().is_some();
        let is_crashing = matches!(self.hearing, Some(Hearing::Crashing { .. }));
        let is_on_trial = self.reconciler.safety_net.on_trial().is_some();
        let awaits_loading = has_unconfirmed || plan.has_leftovers || plan.may_fit_later || is_on_trial;

        plan.diagnostics.extend(waits);
        self.result.awaits = Awaits {
            any_change: is_waiting || has_refusals,
            loading_of: self.reconciler.expected().filter(|_| awaits_loading).map(|expected| expected.hash.clone()),
            versions: (!self.workload().sets_version_label()).then_some(limits.versions),
        };
        let pauses = [
            is_on_trial.then_some(WHILE_ON_TRIAL),
            (is_waiting || awaits_loading || is_crashing).then_some(WHILE_WAITING),
            deadline.map(|at| Duration::from_secs((at - now).unsigned_abs())),
        ];
        pauses.into_iter().flatten().for_each(|pause| self.again_in(pause));
    }
}

fn what_waits(goal: Goal, limits: Limits, holds_pods: bool) -> Vec<Diagnostic> {
    let Versions { oldest, newest } = limits.versions;
    let mut waits = Vec::new();
    if limits.versions != Versions::only(goal.version) {
        let rendered = if oldest == newest { oldest.to_string() } else { format!("both {oldest} and {newest}") };
        let until = if holds_pods { "the pods can be changed to" } else { "all pods run" };
        let message = format!("the configuration is rendered for {rendered} until {until} {}", goal.version);
        waits.push(Diagnostic::warning(Code::Waiting, "spec.version", message));
    }
    let ShardCounts { serving, next, .. } = limits.shards;
    if serving != next {
        let message =
            format!("from {serving} to {next} shards, each target stays on its old one until the new one scrapes it");
        waits.push(Diagnostic::warning(Code::Waiting, "spec.shards", message));
    }
    if next != goal.shards {
        let message = format!("the targets stay on {next} of {} shards until each has a ready pod", goal.shards);
        waits.push(Diagnostic::warning(Code::Waiting, "spec.shards", message));
    }
    waits
}
