//! Changes to CRDs: their names, versions and schemas.

mod cel;
mod definition;
mod language;
mod rules;
mod schema;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashMap;

use narthex_syntax::json::{is_within, items, text, texts};
use serde_json::Value;

pub use self::definition::{ApiVersion, Definition};
use self::rules::*;
use super::change::{Change, Log, Severity};
use super::contents::Release;

pub fn compare(old: &Release, new: &Release, changes: &mut Vec<Change>) {
    let (old, new) = (Definition::all(old), Definition::all(new));
    for before in &old {
        match new.iter().find(|after| after.name == before.name) {
            Some(after) => {
                let log = &mut Log::new(before.name, changes);
                names(before, after, log);
                versions(before, after, log);
                conversion(before, after, log);
                changes.extend(schemas(before, after));
            }
            None => Log::new(before.name, changes).add(CRD_REMOVED, "", "removed"),
        }
    }
    for added in new.iter().filter(|after| old.iter().all(|before| before.name != after.name)) {
        Log::new(added.name, changes).add(CRD_ADDED, "", "added");
    }
}

/// Whether the upgrade erases values that the old release kept.
pub fn loses_data(change: &Change) -> bool {
    [FIELD_REMOVED, FIELD_NOT_STORED, UNKNOWN_FIELDS_PRUNED].iter().any(|rule| rule.name == change.rule.name)
}

fn names(old: &Definition, new: &Definition, log: &mut Log) {
    let scope = |crd: &Definition| crd.spec["scope"].as_str().unwrap_or("Namespaced").to_owned();
    if scope(old) != scope(new) {
        log.add(IDENTITY_CHANGED, "scope", format!("{} -> {}", scope(old), scope(new)));
    }
    if old.kind() != new.kind() {
        log.add(IDENTITY_CHANGED, "kind", format!("{} -> {}", old.kind(), new.kind()));
    }
    for field in ["shortNames", "categories"] {
        for name in texts(&old.spec["names"][field]) {
            if !texts(&new.spec["names"][field]).any(|kept| kept == name) {
                log.add(NAME_REMOVED, field, format!("{name} removed"));
            }
        }
    }
}

fn versions(old: &Definition, new: &Definition, log: &mut Log) {
    for before in &old.versions {
        let (name, after) = (before.name, new.version(before.name));
        match (after, old.stores(before)) {
            (None, Some(true)) => log.add(STORED_VERSION_REMOVED, name, "removed, but objects are stored in it"),
            (None, None) if !before.served => log.add(UNSERVED_VERSION_REMOVED, name, "removed"),
            _ => {}
        }
        match after.filter(|after| after.served) {
            _ if !before.served => {}
            Some(after) => endpoints(before, after, log),
            None => log.add(VERSION_NOT_SERVED, name, "no longer served"),
        }
    }
    for after in new.versions.iter().filter(|after| after.served && old.served(after.name).is_none()) {
        log.add(VERSION_ADDED, after.name, "now served");
    }
    if let (Some(before), Some(after)) = (old.storage(), new.storage())
        && before.name != after.name
    {
        log.add(STORAGE_VERSION_CHANGED, after.name, format!("is the storage version, in place of {}", before.name));
    }
}

/// What one version offers besides its schema.
fn endpoints(old: &ApiVersion, new: &ApiVersion, log: &mut Log) {
    if old.declared["deprecated"] != true && new.declared["deprecated"] == true {
        log.add(VERSION_DEPRECATED, old.name, "deprecated");
    }
    let path = |part: &str| format!("{}/{part}", old.name);
    match (old.has_status(), new.has_status()) {
        (true, false) => log.add(SUBRESOURCE_CHANGED, &path("status"), "removed"),
        (false, true) => log.add(STATUS_SUBRESOURCE_ADDED, &path("status"), "added"),
        _ => {}
    }
    match (&old.subresources["scale"], &new.subresources["scale"]) {
        (Value::Null, Value::Null) => {}
        (Value::Null, _) => log.add(SUBRESOURCE_ADDED, &path("scale"), "added"),
        (_, Value::Null) => log.add(SUBRESOURCE_CHANGED, &path("scale"), "removed"),
        (before, after) if before["specReplicasPath"] != after["specReplicasPath"] => {
            log.possibly(SUBRESOURCE_CHANGED, &path("scale"), format!("now sets {}", text(&after["specReplicasPath"])));
        }
        _ => {}
    }
    let lists = [
        ("selectableFields", "jsonPath", SELECTABLE_FIELD_REMOVED),
        ("additionalPrinterColumns", "name", COLUMN_REMOVED),
    ];
    for (list, key, rule) in lists {
        for item in items(&old.declared[list]) {
            if items(&new.declared[list]).iter().all(|kept| kept[key] != item[key]) {
                log.add(rule, &path(list), format!("{} removed", text(&item[key])));
            }
        }
    }
}

fn conversion(old: &Definition, new: &Definition, log: &mut Log) {
    match (old.converts_by_webhook(), new.converts_by_webhook()) {
        (false, true) => log.add(CONVERSION_WEBHOOK_ADDED, "conversion", "None -> Webhook"),
        (true, false) if new.versions.len() > 1 => {
            log.possibly(CONVERSION_WEBHOOK_REMOVED, "conversion", "Webhook -> None");
        }
        _ => {}
    }
}

/// Compares each version with its successor and with the storage version. A change that several share is reported once.
fn schemas(old: &Definition, new: &Definition) -> Vec<Change> {
    let mut merged = Vec::<Change>::new();
    let mut positions = HashMap::new();
    for before in old.versions.iter().filter(|version| version.served || version.storage) {
        let after = new.version(before.name).filter(|after| after.served || after.storage);
        let mut found = after.map_or_else(Vec::new, |after| between(old.name, before, after));
        if after.is_some() || before.storage {
            found.extend(in_storage(old, new, before, &found));
        }
        for change in found {
            let key = (change.rule.name, change.path.clone(), change.message.clone());
            let position = *positions.entry(key).or_insert(merged.len());
            if position == merged.len() {
                merged.push(change);
            }
            merged[position].versions.push(before.name.into());
        }
    }
    merged
}

fn between(subject: &str, old: &ApiVersion, new: &ApiVersion) -> Vec<Change> {
    let mut found = Vec::new();
    schema::compare("", &old.schema, &new.schema, &mut Log::new(subject, &mut found));
    for change in &mut found {
        if new.has_status() && is_within(&change.path, "status") && change.rule.severity == Severity::Breaking {
            change.rule = STATUS_NARROWED;
        }
    }
    found
}

/// What the old storage version took from this version, and the new one prunes or refuses.
fn in_storage(old: &Definition, new: &Definition, version: &ApiVersion, reported: &[Change]) -> Vec<Change> {
    let Some(storage) = new.storage().filter(|storage| storage.name != version.name) else { return Vec::new() };
    let unchanged = old.storage().is_some_and(|before| before.name == storage.name);
    if unchanged && new.converts_by_webhook() {
        return Vec::new();
    }
    let does_not_fit = |change: &Change| loses_data(change) || change.rule.name == TYPE_CHANGED.name;
    // A webhook may fill in or rewrite any value. A storage version that stays is compared with itself.
    let is_refused = |change: &Change| change.is_breaking() && !unchanged && !new.converts_by_webhook();
    let before = old.storage().filter(|_| !old.converts_by_webhook()).map(|before| between(old.name, version, before));
    let is_known = |change: &Change| {
        before.iter().flatten().chain(reported).any(|known| match does_not_fit(known) {
            true => is_within(&change.path, &known.path),
            false => (&known.path, &known.message) == (&change.path, &change.message),
        })
    };
    let mut found = between(old.name, version, storage);
    found.retain(|change| (does_not_fit(change) || is_refused(change)) && !is_known(change));
    for change in &mut found {
        change.message = format!("{} in the storage version {}", change.message, storage.name);
        if new.converts_by_webhook() {
            change.rule = FIELD_LEFT_TO_CONVERSION;
        } else if loses_data(change) {
            change.rule = FIELD_NOT_STORED;
        }
    }
    found
}
