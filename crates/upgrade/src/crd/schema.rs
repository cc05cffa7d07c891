//! Whether a new schema keeps and accepts all that an old one did: the walk over fields, types and lists.

use std::borrow::Cow;
use std::collections::BTreeSet;

use narthex_syntax::json::{child_path, entries, items, text, texts};
use serde_json::Value;

use super::rules::*;
use super::{cel, values};
use crate::change::Log;
use crate::fields::brief;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";

pub fn compare(path: &str, old: &Value, new: &Value, log: &mut Log) {
    if old == new {
        return;
    }
    let (old, new) = (&*flattened(old), &*flattened(new));
    let (before, after) = (type_of(old), type_of(new));
    if !includes(after, before) {
        return log.add(TYPE_CHANGED, path, format!("{before} became {after}"));
    }
    if before != after {
        log.add(VALUES_WIDENED, path, format!("{before} became {after}"));
    }
    match (old["nullable"] == true, new["nullable"] == true) {
        (true, false) => log.add(VALUES_NARROWED, path, "null is no longer kept"),
        (false, true) => log.add(VALUES_WIDENED, path, "null is now kept"),
        _ => {}
    }
    // Not so `false` and `0`, which often mean something else than a field that is left out.
    let is_empty = |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    let rule =
        if is_empty(&old["default"]) && is_empty(&new["default"]) { EMPTY_DEFAULT_CHANGED } else { DEFAULT_CHANGED };
    match (&old["default"], &new["default"]) {
        (before, after) if before == after => {}
        (Value::Null, after) => log.add(rule, path, format!("default {} added", brief(after))),
        (before, Value::Null) => log.add(rule, path, format!("default {} removed", brief(before))),
        (before, after) => log.add(rule, path, format!("default {} -> {}", brief(before), brief(after))),
    }
    values::compare(path, old, new, log);
    cel::compare(path, old, new, log);
    if may_be(old, "array") {
        list(path, old, new, log);
    }
    if may_be(old, "object") {
        required(path, old, new, log);
        fields(path, old, new, log);
    }
}

fn type_of(schema: &Value) -> &str {
    match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => "integer or string",
        Some(name) => name,
        None => "any type",
    }
}

fn includes(wide: &str, narrow: &str) -> bool {
    wide == narrow
        || matches!(
            (wide, narrow),
            ("any type", _) | ("number", "integer") | ("integer or string", "integer" | "string")
        )
}

pub fn may_be(schema: &Value, kind: &str) -> bool {
    includes(type_of(schema), kind)
}

/// Whether an object can hold no field of this name, and so has never stored one.
pub fn prunes(schema: &Value, field: &str) -> bool {
    schema["properties"].get(field).is_none() && !is_open(schema) && !schema["additionalProperties"].is_object()
}

fn is_open(schema: &Value) -> bool {
    schema[PRESERVE] == true || schema["additionalProperties"] == true
}

/// The schema with the parts of its `allOf` moved into it, but for those that contradict it.
fn flattened(schema: &Value) -> Cow<'_, Value> {
    if items(&schema["allOf"]).is_empty() {
        return Cow::Borrowed(schema);
    }
    let mut flat = schema.clone();
    let mut rest = Vec::new();
    for part in items(&schema["allOf"]) {
        for (keyword, value) in entries(&flattened(part)) {
            let own = &flat[keyword];
            flat[keyword] = match keyword {
                "enum" if own.is_array() => {
                    items(own).iter().filter(|one| items(value).contains(one)).cloned().collect()
                }
                "required" => items(own).iter().chain(items(value)).cloned().collect(),
                _ if own == value || own.is_null() && !["properties", "items", "allOf"].contains(&keyword) => {
                    value.clone()
                }
                _ => {
                    rest.push(serde_json::json!({keyword: value}));
                    continue;
                }
            };
        }
    }
    flat["allOf"] = rest.into();
    Cow::Owned(flat)
}

fn list(path: &str, old: &Value, new: &Value, log: &mut Log) {
    let kind = |schema: &Value| schema["x-kubernetes-list-type"].as_str().unwrap_or("atomic").to_owned();
    let [old_keys, new_keys] =
        [old, new].map(|schema| texts(&schema["x-kubernetes-list-map-keys"]).collect::<BTreeSet<_>>());
    if kind(old) != kind(new) || old_keys != new_keys {
        let keys = new_keys.iter().copied().collect::<Vec<_>>().join(", ");
        let message = match kind(new).as_str() {
            "map" => format!("list is now a map keyed by {keys}"),
            "set" => "list is now a set".into(),
            _ => "list is now atomic".into(),
        };
        // Items that were unique by some keys stay unique when keys are added, or when whole items are compared.
        let were_distinct = kind(old) == "map" && (kind(new) == "set" || old_keys.is_subset(&new_keys));
        let is_harmless =
            kind(new) == "atomic" || were_distinct || old["maxItems"].as_u64().is_some_and(|max| max <= 1);
        log.add(if is_harmless { MERGING_CHANGED } else { DUPLICATES_REFUSED }, path, message);
    }
    if old["items"].is_object() && new["items"].is_object() {
        compare(&format!("{path}[]"), &old["items"], &new["items"], log);
    }
}

/// The fields that a manifest must set: a required field with a default may be left out.
pub fn demanded(schema: &Value) -> BTreeSet<&str> {
    texts(&schema["required"]).filter(|name| schema["properties"][name]["default"].is_null()).collect()
}

fn required(path: &str, old: &Value, new: &Value, log: &mut Log) {
    let (mut before, mut after) = (demanded(old), demanded(new));
    for (schema, demanded) in [(old, &mut before), (new, &mut after)] {
        if path.is_empty() {
            demanded.retain(|field| !is_common(field));
        } else if schema[EMBEDDED] == true {
            demanded.extend(["apiVersion", "kind"]);
        }
    }
    for field in after.difference(&before) {
        log.add(FIELD_REQUIRED, &child_path(path, field), "now required");
    }
    for field in before.difference(&after).filter(|field| !prunes(new, field)) {
        log.add(VALUES_WIDENED, &child_path(path, field), "no longer required");
    }
}

/// Every resource has these, whether or not its schema lists them.
pub fn is_common(field: &str) -> bool {
    ["apiVersion", "kind", "metadata"].contains(&field)
}

fn fields(path: &str, old: &Value, new: &Value, log: &mut Log) {
    let [old_rest, new_rest] =
        [old, new].map(|schema| Some(&schema["additionalProperties"]).filter(|rest| rest.is_object()));
    let is_resource = path.is_empty() || new[EMBEDDED] == true;
    for (name, before) in entries(&old["properties"]).filter(|(name, _)| !(is_resource && is_common(name))) {
        let path = child_path(path, name);
        match new["properties"].get(name).or(new_rest) {
            Some(after) => compare(&path, before, after, log),
            None if is_open(new) => log.add(VALUES_WIDENED, &path, "no longer checked"),
            None => log.add(FIELD_REMOVED, &path, "missing"),
        }
    }
    for (name, after) in entries(&new["properties"]) {
        let path = child_path(path, name);
        match old_rest {
            _ if is_resource && name == "metadata" => metadata(&path, &old["properties"][name], after, log),
            _ if is_resource && is_common(name) || old["properties"].get(name).is_some() => {}
            Some(before) => compare(&path, before, after, log),
            None if is_open(old) && type_of(after) != "any type" => {
                log.possibly(VALUES_NARROWED, &path, format!("was free-form, and is now a checked {}", type_of(after)));
            }
            None => log.add(FIELD_ADDED, &path, "added"),
        }
    }
    match (old_rest, new_rest) {
        (Some(before), Some(after)) => compare(&child_path(path, "*"), before, after, log),
        (None, Some(after)) if is_open(old) && type_of(after) != "any type" => {
            log.possibly(
                VALUES_NARROWED,
                path,
                format!("was free-form, and each value must now be {}", type_of(after)),
            );
        }
        (_, None) if (old_rest.is_some() || is_open(old)) && !is_open(new) => {
            log.add(UNKNOWN_FIELDS_PRUNED, path, "no longer keeps arbitrary fields");
        }
        _ => {}
    }
    let merging = |schema: &Value| text(&schema["x-kubernetes-map-type"]) == "atomic";
    if merging(old) != merging(new) {
        log.add(MERGING_CHANGED, path, if merging(new) { "map is now atomic" } else { "map is now granular" });
    }
}

/// A schema cannot prune a resource's metadata, only restrict its name.
fn metadata(path: &str, old: &Value, new: &Value, log: &mut Log) {
    let unrestricted = serde_json::json!({"type": "string", "minLength": 1, "maxLength": 253});
    for field in ["name", "generateName"] {
        if let Some(after) = new["properties"].get(field) {
            let before = old["properties"].get(field).unwrap_or(&unrestricted);
            let mut found = Vec::new();
            compare(&child_path(path, field), before, after, &mut Log::new("", &mut found));
            for change in found.into_iter().filter(|change| change.is_breaking()) {
                log.add_with(change.rule, &change.path, change.message, change.certain);
            }
        }
    }
}
