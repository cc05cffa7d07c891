//! Hands the result of a reconcile to the statuses, the metrics, the Events and the log.

use std::time::{Duration, Instant};

use narthex_api::{Kind, ObjectId};
use narthex_core::index::Inputs;
use narthex_core::plan::{Plan, Verdict};
use narthex_core::reconcile::{Error, Event, Reconciled};
use narthex_core::status::{Outcome, Stall};
use narthex_core::workload::Workload;
use narthex_schema::diagnostic::{Code, Diagnostic};
use tracing::{debug, warn};

use super::pace::Pass;
use crate::operator::Operator;
use crate::operator::metrics::WorkloadState;
use crate::operator::watch_states::Gap;

/// The outcome is `None` where there is nothing to report, since the workload is about to go.
pub fn reconciled(
    operator: &Operator,
    inputs: &Inputs,
    mut reconciled: Reconciled,
    before: Option<&Outcome>,
    changed_at: Instant,
) -> (Option<Outcome>, Pass) {
    let (workload, id) = (&inputs.workload, &inputs.workload.resource.id);
    // A namespace's objects are deleted in no set order.
    if reconciled.error.as_ref().is_some_and(Error::is_namespace_terminating) {
        return (None, Pass::default());
    }
    std::mem::take(&mut reconciled.events).into_iter().for_each(|event| announce(operator, workload, event));
    if let Some(error) = &reconciled.journal_error {
        operator
            .mentions
            .say_once(&format!("{id}: what runs in place of a change may be forgotten at a restart: {error}"));
    }
    let mut outcome = Outcome::of(workload.clone(), &reconciled);
    // During a handover the spec does not tell which shards to ask.
    if reconciled.plan_mut().is_none() {
        outcome.serving_shards = before.and_then(|before| before.serving_shards);
    }
    let unchanged = before.filter(|before| before.expected == outcome.expected);
    outcome.changed_at = unchanged.map_or(reconciled.has_written.then_some(changed_at), |before| before.changed_at);
    outcome.diagnostics.splice(
        0..0,
        operator.gaps(id).iter().map(|gap| {
            Diagnostic::warning(
                Code::UnreadableReference,
                "",
                format!("what was last known runs, since the operator cannot read {gap}"),
            )
        }),
    );

    let Reconciled { plan, error, is_published, has_written, again_in, .. } = reconciled;
    // What is about to be tried again is no reason to mark every object as left out.
    let has_verdicts = is_published || !error.as_ref().is_some_and(Error::is_transient);
    operator.metrics.set_workload(id, Some(workload_state(Some(workload), &plan, outcome.failure.is_some())));
    if has_verdicts {
        let stall = if plan.is_paused { Stall::Paused } else { Stall::NotReconciled };
        operator.statuses.publish(id, if is_published { Ok(plan.fragments) } else { Err(stall) });
    }
    (Some(outcome), Pass { has_written, is_failed: error.is_some(), again_in })
}

/// For a reconcile that has made no plan.
pub fn failed(operator: &Operator, id: &ObjectId, failure: String) -> Option<Outcome> {
    let (resource, workload) = {
        let index = operator.index();
        (index.get(id)?.clone(), index.workload(id)?.clone().ok())
    };
    operator.metrics.set_workload(id, Some(workload_state(workload.as_deref(), &Plan::default(), true)));
    operator.statuses.publish(id, Err(Stall::NotReconciled));
    Some(Outcome { failure: Some(failure), ..Outcome::new(resource, workload) })
}

/// For a workload that depends on a watch that has never been allowed.
pub fn left_alone(operator: &Operator, id: &ObjectId, gap: &Gap) -> Option<Outcome> {
    let message = format!("left as it is until the operator can read {gap}");
    let outcome = failed(operator, id, message.clone())?;
    if operator.mentions.is_first((&outcome.resource.uid, &message)) {
        warn!("{message}");
        operator.events.warn(&outcome.resource, "WatchForbidden", message);
    }
    Some(outcome)
}

pub fn log_and_count(operator: &Operator, outcome: &Outcome, before: Option<&Outcome>, took: Duration) {
    match &outcome.failure {
        Some(failure) => warn!(error = failure, "not reconciled"),
        None => debug!(?took, "reconciled"),
    }
    operator.metrics.reconciled(outcome.resource.id.kind, took, outcome.failure.is_none());
    let is_news = |found: &&Diagnostic| before.is_none_or(|before| !before.diagnostics.contains(found));
    for unknown in outcome.diagnostics.iter().filter(|found| found.code == Code::UnknownField).filter(is_news) {
        operator.events.warn(&outcome.resource, "UnknownField", unknown.to_string());
    }
}

fn announce(operator: &Operator, workload: &Workload, event: Event) {
    let (events, resource) = (&operator.events, &workload.resource);
    match event {
        Event::Created(key) => events.note(resource, "Created", format!("created {key}")),
        Event::Replaced { key, fields } => {
            operator.metrics.stateful_set_replaced(workload.kind());
            events.note(resource, "Replaced", format!("replaced {key} and kept its pods, to change {fields}"));
        }
        Event::StorageClassNotFound(message) => events.warn(resource, "StorageClassNotFound", message),
        Event::ClaimsNotChanged(message) => events.warn(resource, "ClaimsNotChanged", message),
    }
}

fn workload_state(workload: Option<&Workload>, plan: &Plan, failed: bool) -> WorkloadState {
    let with = |verdict| plan.fragments.iter().filter(move |fragment| fragment.verdict == verdict);
    let accepted = |kind: Kind| with(Verdict::Accepted).filter(|fragment| fragment.resource.id.kind == kind).count();
    let rejected =
        with(Verdict::Rejected).filter_map(|it| Some((it.resource.id.clone(), it.diagnostics.first()?.code)));
    let kept = plan.fragments.iter().filter(|fragment| fragment.kept.is_some());
    let mut selections = workload.map(Workload::selections).unwrap_or_default();
    selections.retain(|selection| !selection.is_unused_extension());
    WorkloadState {
        failed,
        replicas: workload.map_or(0, Workload::replicas).into(),
        shards: workload.map_or(0, Workload::shards).into(),
        selected: selections.iter().map(|selection| (selection.kind, accepted(selection.kind))).collect(),
        rejected: rejected.collect(),
        kept: kept.map(|fragment| fragment.resource.id.clone()).collect(),
    }
}
