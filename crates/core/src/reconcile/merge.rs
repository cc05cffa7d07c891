//! What to write over a live object so that it is as desired and keeps what others have added.
//!
//! Upstream writes whole objects, and so does narthex: server-side apply over such an object would keep fields that
//! should go.

use narthex_api::{GROUP, ObjectId};
use narthex_syntax::json::{entries, items, name, text};
use serde_json::Value;

use super::cluster::{Error, Key};
use crate::compare;
use crate::plan::{Generated, HASH_ANNOTATION, Role};
use crate::workload::MANAGED_BY;

/// The fields of a StatefulSet that no update can change.
pub const IMMUTABLE: [&str; 4] = ["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"];

/// Refuses an object that neither narthex nor upstream made for this workload. One that has their label and no
/// controlling owner, as after a restore from a backup, is ours.
pub fn check_is_ours(workload: &ObjectId, live: &Generated) -> Result<(), Error> {
    let metadata = &live.skeleton["metadata"];
    let owners = items(&metadata["ownerReferences"]);
    let is_workload = |owner: &&Value| text(&owner["apiVersion"]).starts_with(GROUP);
    // By name, not by uid: what a deleted workload left behind goes to its successor.
    let is_this = |owner: &Value| owner["kind"] == workload.kind.name() && owner["name"] == *workload.name;
    let has_label = MANAGED_BY.iter().any(|(label, value)| metadata["labels"][label] == *value);
    let why = match owners.iter().find(|owner| owner["controller"] == true && !is_this(owner)) {
        // Several workloads share a Service, and none controls it.
        _ if live.role == Role::Service && owners.iter().any(|owner| is_workload(&owner)) => return Ok(()),
        Some(other) => {
            format!("it belongs to {} {}; rename one of the two", text(&other["kind"]), text(&other["name"]))
        }
        None if has_label || owners.iter().filter(is_workload).any(is_this) => return Ok(()),
        // Under another name it would still select the pods.
        None if live.role == Role::Budget => {
            "it exists, and no operator made it; delete it, since no pod with two budgets can be evicted".to_owned()
        }
        None => {
            let (label, value) = MANAGED_BY[0];
            format!(
                "it exists, and no operator made it; rename one of the two, or label it {label}={value} to have it overwritten"
            )
        }
    };
    Err(Error::Clash(Key::of(live).into(), why))
}

/// `None` where the live object needs no write.
pub fn update(workload: &ObjectId, desired: &Generated, live: &Generated) -> Result<Option<Generated>, Error> {
    if desired.role == Role::Placeholder {
        return Ok(None);
    }
    check_is_ours(workload, live)?;
    let (mut merged, before) = (desired.clone(), &live.skeleton);
    let object = &mut merged.skeleton;
    let wanted = std::mem::replace(&mut object["metadata"], before["metadata"].clone());
    let has_other_owners = merge_owners(&mut object["metadata"], &wanted);
    // Two operators that share a Service would otherwise undo each other's writes for ever.
    let is_guest = desired.role == Role::Service && has_other_owners;
    for map in ["labels", "annotations"] {
        for (key, value) in entries(&wanted[map]) {
            if !is_guest || object["metadata"][map].get(key).is_none() {
                object["metadata"][map][key] = value.clone();
            }
        }
    }
    match desired.role {
        Role::Service => object["spec"] = service_spec(&object["spec"], &before["spec"], is_guest),
        Role::Pods => {
            let was_made_from_it = before["metadata"]["annotations"][HASH_ANNOTATION] == desired.hash;
            keep_others_additions(&mut object["spec"], &before["spec"], was_made_from_it);
        }
        _ if before["type"].is_string() => object["type"] = before["type"].clone(),
        _ => {}
    }
    let has_same = |key: &&str| object["metadata"][key] == before["metadata"][key];
    let is_same = ["labels", "annotations", "ownerReferences"].iter().all(has_same)
        && compare::same(&object["spec"], &before["spec"])
        && desired.files == live.files;
    Ok((!is_same).then_some(merged))
}

/// Returns whether the object has other owners than those wanted.
fn merge_owners(metadata: &mut Value, wanted: &Value) -> bool {
    let mut owners = items(&metadata["ownerReferences"]).to_vec();
    let mut others = owners.len();
    for owner in items(&wanted["ownerReferences"]) {
        match owners.iter_mut().find(|known| known["kind"] == owner["kind"] && known["name"] == owner["name"]) {
            Some(known) => {
                *known = owner.clone();
                others -= 1;
            }
            None => owners.push(owner.clone()),
        }
    }
    metadata["ownerReferences"] = owners.into();
    others > 0
}

fn keep_others_additions(spec: &mut Value, live: &Value, was_made_from_it: bool) {
    // `kubectl rollout restart` leaves its mark here; removing it would restart the pods again.
    let annotations = entries(&live["template"]["metadata"]["annotations"]);
    for (key, value) in annotations.filter(|(key, _)| key.starts_with("kubectl.kubernetes.io/")) {
        fill_in(&mut spec["template"]["metadata"]["annotations"][key], value);
    }
    // Nobody can have edited these fields, so where they differ from what was sent, a webhook has changed them.
    for field in IMMUTABLE.into_iter().filter(|_| was_made_from_it) {
        if let Some(stored) = live.get(field) {
            spec[field] = stored.clone();
        }
    }
    // Policies often label claim templates. That is no reason to replace the StatefulSet.
    for claim in spec.get_mut("volumeClaimTemplates").and_then(Value::as_array_mut).into_iter().flatten() {
        let Some(stored) = items(&live["volumeClaimTemplates"]).iter().find(|it| name(it) == name(claim)) else {
            continue;
        };
        for map in ["labels", "annotations"] {
            entries(&stored["metadata"][map]).for_each(|(key, value)| fill_in(&mut claim["metadata"][map][key], value));
        }
    }
}

fn fill_in(place: &mut Value, value: &Value) {
    if place.is_null() {
        *place = value.clone();
    }
}

/// The live spec has the addresses that the server chose, which cannot change.
fn service_spec(wanted: &Value, live: &Value, is_guest: bool) -> Value {
    let mut spec = live.clone();
    let mut ports: Vec<_> = items(&live["ports"]).iter().filter(|_| is_guest).cloned().collect();
    let clash = |a: &Value, b: &Value| {
        let is_udp = |port: &Value| port["protocol"] == "UDP";
        a["name"] == b["name"] || (a["port"] == b["port"] && is_udp(a) == is_udp(b))
    };
    for port in items(&wanted["ports"]) {
        if !ports.iter().any(|known| clash(known, port)) {
            ports.push(port.clone());
        }
    }
    spec["ports"] = ports.into();
    for key in ["selector", "publishNotReadyAddresses"] {
        spec[key] = wanted[key].clone();
    }
    spec
}
