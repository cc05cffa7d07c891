//! Reports on one monitor, rule or AlertmanagerConfig.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use narthex_api::status::{Binding, ConfigurationStatus};
use narthex_api::{Collection, Kind, ObjectId, Resource, unknown_fields};
use narthex_core::index::Index;
use narthex_core::status::{Selected, describe, has_figures, new_rejections};
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tracing::warn;

use super::objects::Observed;
use super::write::{Written, replace_status};
use crate::client::Result;
use crate::operator::{Operator, lock};

/// How long a status waits for the last workload's verdict, so that one edit is usually one write.
const VERDICT_GRACE: Duration = Duration::from_secs(5);

pub async fn report(operator: &Operator, id: &ObjectId, observed: &Observed) -> Result<()> {
    let before: ConfigurationStatus = observed.decode();
    // A Silence says that its pods cannot be asked even where they never could.
    if !has_figures(&before) && id.kind != Kind::Silence {
        lock(&operator.statuses.objects).note_lack_of_figures(id, observed);
    }
    let Some(selected) = gather(operator, id, &before) else { return Ok(()) };
    announce_unknown_fields(operator, &selected.resource).await;
    if let Some(deadline) = grace_ends(operator, &selected).filter(|deadline| *deadline > Instant::now()) {
        operator.statuses.queue.push_at(id.clone(), deadline);
        return Ok(());
    }
    let status = selected.status(&before, Timestamp::now());
    let pruning = lock(&operator.statuses.limits).pruning(id.kind);
    if status == before || pruning.is_some_and(|kept| kept.of_selected(&status) == kept.of_selected(&before)) {
        return Ok(());
    }
    let written = if operator.options.gates.configuration_status {
        replace_status(operator, id, observed, json!(status)).await?
    } else {
        Written::Refused
    };
    for (reason, message) in new_rejections(&operator.identity, &before, &status) {
        if written.is_worth_event(operator, &selected.resource, &message) {
            warn!(object = %id, "{message}");
            operator.events.warn(&selected.resource, &reason, message);
        }
    }
    Ok(())
}

/// Once for each generation, whether or not a workload selects it, and whether or not its CRD has a status.
async fn announce_unknown_fields(operator: &Operator, resource: &Arc<Resource>) {
    if !operator.mentions.is_first(("unknown fields", &resource.uid, resource.generation)) {
        return;
    }
    let examined = resource.clone();
    let unknown = spawn_blocking(move || unknown_fields(&examined)).await.unwrap_or_default();
    if !unknown.is_empty() {
        operator.events.warn(resource, "UnknownField", describe(&unknown));
    }
}

/// `None` where the object is gone.
fn gather(operator: &Operator, id: &ObjectId, before: &ConfigurationStatus) -> Option<Selected> {
    let index = operator.index();
    let resource = index.get(id)?.clone();
    let workloads: Vec<_> = index.selecting(&resource).cloned().collect();
    let misses = if workloads.is_empty() { index.misses(&resource) } else { Vec::new() };
    let foreign_bindings = before.bindings.iter().filter(|it| !is_ours(operator, it, &index)).cloned().collect();
    drop(index);

    let violations = operator.audit.violations(id);
    let verdicts = lock(&operator.statuses.verdicts);
    Some(Selected {
        takers: workloads.into_iter().map(|workload| verdicts.taker(workload, &resource)).collect(),
        operator: operator.identity.clone(),
        nearest_miss: misses.first().map(ToString::to_string),
        resource,
        foreign_bindings,
        violations,
    })
}

/// `None` once every workload has judged the object.
fn grace_ends(operator: &Operator, selected: &Selected) -> Option<Instant> {
    let (mut objects, resource) = (lock(&operator.statuses.objects), &selected.resource);
    if selected.awaits_verdict() {
        return Some(objects.undecided_since(&resource.id, resource.generation) + VERDICT_GRACE);
    }
    objects.decided(&resource.id);
    None
}

/// Whether a binding is this operator's to keep or remove: its workload is ours, or was before it went away.
fn is_ours(operator: &Operator, binding: &Binding, index: &Index) -> bool {
    let Some(workload) = binding.workload() else { return false };
    if index.get(&workload).is_some() {
        return index.workload(&workload).is_some();
    }
    if operator.watches.has_yet_to_list(Collection::of(workload.kind), &workload.namespace) {
        return false;
    }
    let scope = &operator.settings.scope;
    let would_see_it = scope.instance_selector(workload.kind).is_none()
        && scope.namespaces(workload.kind).contains(&workload.namespace);
    // Another operator's workload may be so new that the watch has yet to show it here.
    binding.operator == operator.identity || (would_see_it && binding.operator.is_empty())
}
