//! A workload's chain: its spec, what it selects and rejects, and whether it runs that.

use narthex_api::Kind;
use narthex_api::selector::{LabelSelector, Selection};
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::json::text;

use super::chain::{Chain, Link, counted, few};
use super::selection::VisibleObjects;
use super::{Subject, condition, reported, routes, validity};
use crate::plan::Plan;
use crate::status::Reason;

pub fn chain(subject: &Subject) -> Chain {
    let (id, mut chain) = (&subject.resource.id, Chain::default());
    let mut visible = VisibleObjects::new(subject.cluster);
    visible.add(id.kind, &subject.object);
    let gaps = visible.add_candidates(id);
    let inputs = match visible.index.inputs(id) {
        Some(Ok(inputs)) => inputs,
        other => {
            chain.links.extend(other.and_then(Result::err).map(|error| Link::rejection("not usable", &error)));
            return chain;
        }
    };
    let (plan, unread) = validity::plan(subject.cluster, &inputs);
    let (errors, warnings): (Vec<_>, Vec<_>) = plan.diagnostics.iter().partition(|found| found.is_error());
    let valid = match errors.split_first() {
        Some((first, others)) => Link::rejection("its spec has an error", first).details(others),
        None => Link::ok("valid", format!("for version {}", inputs.workload.version)),
    };
    chain.add(valid.details(warnings.iter().map(|warning| format!("warning: {warning}"))));
    if plan.objects.is_empty() && !errors.is_empty() {
        return chain;
    }
    chain.links.extend(validity::obstacle(&inputs, &plan));
    chain.links.extend(
        visible
            .index
            .selections(id)
            .iter()
            .filter(|it| !it.is_unused_extension())
            .map(|selection| selects(selection, &plan)),
    );
    chain.links.extend((!gaps.is_empty()).then(|| Link::unchecked("selects", few(gaps))));
    chain.add(rejects(&plan));
    chain.links.extend((!unread.is_empty()).then(|| Link::unchecked("secrets", few(unread.values()))));
    if id.kind == Kind::Alertmanager && !subject.alert.is_empty() {
        chain.add(routes::whole(id, &plan, &unread, subject.alert));
    }
    chain.links.extend(
        [("Reconciled", "reconciled"), ("Available", "available"), ("ConfigLoaded", "loaded")]
            .map(|(kind, name)| of_condition(subject, kind, name)),
    );
    for (kind, name) in [("AlertmanagerLive", "alerting"), ("RemoteWriteKeepingUp", "remoteWrite")] {
        if condition(&subject.object["status"], kind).is_object() {
            chain.add(of_condition(subject, kind, name));
        }
    }
    if subject.cluster.is_live() && !chain.is_broken() {
        chain.links.extend(reported::of_workload(subject));
    }
    chain
}

fn selects(selection: &Selection, plan: &Plan) -> Link {
    let taken: Vec<_> = plan.fragments.iter().filter(|fragment| fragment.resource.id.kind == selection.kind).collect();
    let labelled =
        |selector: &LabelSelector| if selector.is_empty() { String::new() } else { format!(" with {selector}") };
    let how = match (&selection.objects, &selection.namespaces) {
        (None, _) => format!(": {}Selector is not set", selection.prefix),
        (Some(objects), None) => format!("{} in its own namespace", labelled(objects)),
        (Some(objects), Some(namespaces)) => format!("{} in all namespaces{}", labelled(objects), labelled(namespaces)),
    };
    let names = taken.iter().map(|fragment| {
        let id = &fragment.resource.id;
        format!("{}/{}{}", id.namespace, id.name, if fragment.is_accepted() { "" } else { " (rejected)" })
    });
    Link::ok("selects", format!("{}{how}", counted(taken.len(), selection.kind.name()))).details(names)
}

fn rejects(plan: &Plan) -> Link {
    let rejected = plan.fragments.iter().filter(|fragment| !fragment.is_accepted());
    let reasons: Vec<_> = rejected
        .filter_map(|fragment| {
            Some((&fragment.resource.id, fragment.diagnostics.iter().find(|d| Diagnostic::is_error(d))?))
        })
        .map(|(id, error)| format!("{id}: {error}"))
        .collect();
    if reasons.is_empty() {
        return Link::ok("rejects", "nothing");
    }
    Link::broken("rejects", counted(reasons.len(), "object"), "correct each; the others are in use meanwhile")
        .details(reasons)
}

/// A link that is read from a condition of the workload's status.
fn of_condition(subject: &Subject, kind: &str, name: &'static str) -> Link {
    let condition = condition(&subject.object["status"], kind);
    let status = text(&condition["status"]);
    let why = [&condition["reason"], &condition["message"]].map(text).into_iter().filter(|part| !part.is_empty());
    let finding = [format!("{kind} is {status}")].into_iter().chain(why.map(Into::into)).collect::<Vec<_>>().join(": ");
    let is_stale = condition["observedGeneration"].as_i64().is_some_and(|seen| seen < subject.resource.generation);
    let operator = "check that the operator runs, watches this namespace and has this controller id";
    match status {
        _ if !subject.cluster.is_live() => Link::unchecked(name, "it needs a cluster"),
        "" if kind == "Reconciled" => Link::broken(name, "no operator has reported on it", operator),
        _ if is_stale && kind == "Reconciled" => {
            Link::broken(name, "the operator has not seen the latest change", operator)
        }
        "" => Link::unchecked(name, format!("its status has no {kind} condition")),
        "True" if condition["reason"] == Reason::WaitingForPods.text() => {
            Link::broken(name, finding, "wait for the rollout; if that is stuck, the link `available` says why")
        }
        "True" if kind == "Available" && subject.object["spec"]["replicas"] == 0 => {
            Link::broken(name, "it is scaled to no pods", "raise spec.replicas")
        }
        "True" => Link::ok(name, finding),
        "Unknown" => Link::unchecked(name, finding),
        _ if matches!(kind, "AlertmanagerLive" | "RemoteWriteKeepingUp") => Link::broken(name, finding, "mend that"),
        _ => Link::broken(name, finding, "see its Events with `kubectl describe`, and those of its pods"),
    }
}
