//! The fields in which two values differ. They are compared as they are and shown with their secrets masked, so a
//! changed password is seen to change.

use std::fmt;

use narthex_syntax::json::{child_path, entries, items, text};
use serde::Serialize;
use serde_json::{Value, json};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::config::mask::mask;

const SECRET: &str = "<secret>";
const LONGEST_SHOWN: usize = 120;
/// How much of two long strings is shown before the place where they part.
const CONTEXT: usize = 30;

#[derive(Debug, Serialize)]
pub struct Field {
    pub path: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub old: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub new: Value,
}

impl Field {
    /// For a document that is a Secret as a whole.
    pub fn withhold(&mut self) {
        for value in [&mut self.old, &mut self.new].into_iter().filter(|value| !value.is_null()) {
            *value = SECRET.into();
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        match (&self.old, &self.new) {
            (Value::Null, new) => write!(f, "added {}", brief(new)),
            (old, Value::Null) => write!(f, "removed {}", brief(old)),
            (old, new) if old == new => f.write_str("a secret value changed"),
            (Value::String(old), Value::String(new)) if old.len().max(new.len()) > LONGEST_SHOWN => {
                let common = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
                let start = common.saturating_sub(CONTEXT);
                let ellipsis = (start > 0).then_some('…');
                let [old, new] = [old, new].map(|text| ellipsis.into_iter().chain(text.chars().skip(start)));
                write!(f, "{} -> {}", brief(&String::from_iter(old).into()), brief(&String::from_iter(new).into()))
            }
            (old, new) => write!(f, "{} -> {}", brief(old), brief(new)),
        }
    }
}

/// A value on one short line.
pub fn brief(value: &Value) -> String {
    shorten(&value.to_string(), LONGEST_SHOWN)
}

pub fn shorten(text: &str, characters: usize) -> String {
    match text.chars().count() > characters {
        true => text.chars().take(characters - 1).chain(['…']).collect(),
        false => text.into(),
    }
}

/// The value of a flag, a variable or a ConfigMap's key, masked if its name or a flag in it tells of a credential.
pub fn mask_setting(name: &str, value: &Value) -> Value {
    if has_secret_flag(text(value)) { SECRET.into() } else { mask_by_name(name, value) }
}

pub fn names_a_credential(name: &str) -> bool {
    mask_by_name(name, &"".into()) != ""
}

/// A value may hold flags of its own, as `JAVA_OPTS` and the script of `sh -c` do.
fn has_secret_flag(value: &str) -> bool {
    let mut flags = value.split_whitespace().filter(|word| word.starts_with('-'));
    flags.any(|flag| names_a_credential(flag.split_once('=').map_or(flag, |(name, _)| name)))
}

fn mask_by_name(name: &str, value: &Value) -> Value {
    let key = format!("_{}", name.to_lowercase().replace(['-', '.'], "_"));
    let key = if key.ends_with("apikey") || key.ends_with("_pass") || key.ends_with("_dsn") { "key" } else { &key };
    let mut setting = json!({key: value});
    mask(&mut setting, &[]);
    setting[key].take()
}

pub fn differences(old: &Value, new: &Value, known_secrets: &[&str]) -> Vec<Field> {
    let mut found = Vec::new();
    if old != new {
        let [old_shown, new_shown] = [old, new].map(|value| {
            let mut shown = value.clone();
            mask(&mut shown, known_secrets);
            mask_settings(&mut shown);
            shown
        });
        walk("", Side { value: old, shown: &old_shown }, Side { value: new, shown: &new_shown }, &mut found);
    }
    found
}

/// Masks the flags and variables of containers and the parameters of requests, which their users have named.
fn mask_settings(value: &mut Value) {
    for (name, values) in value.get_mut("params").and_then(Value::as_object_mut).into_iter().flatten() {
        *values = mask_setting(name, values);
    }
    if let (Some(name), Some(setting)) = (value["name"].as_str(), value.get("value")) {
        value["value"] = mask_setting(name, setting);
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(mask_settings),
        Value::Array(items) => items.iter_mut().for_each(mask_settings),
        Value::String(script) if script.contains(char::is_whitespace) && has_secret_flag(script) => {
            *script = SECRET.into();
        }
        Value::String(argument) => {
            if argument.starts_with('-') {
                *argument = mask_assignment(argument);
            }
            if let Some((url, query)) = argument.split_once('?').filter(|(url, _)| url.contains("://")) {
                *argument = format!("{url}?{}", Vec::from_iter(query.split('&').map(mask_assignment)).join("&"));
            }
        }
        _ => {}
    }
}

fn mask_assignment(assignment: &str) -> String {
    let Some((name, setting)) = assignment.split_once('=') else { return assignment.into() };
    format!("{name}={}", text(&mask_setting(name, &setting.into())))
}

#[derive(Clone, Copy)]
struct Side<'a> {
    value: &'a Value,
    shown: &'a Value,
}

impl Side<'_> {
    fn at(self, index: impl serde_json::value::Index) -> Self {
        Self { value: &self.value[&index], shown: &self.shown[&index] }
    }
}

fn walk(path: &str, old: Side, new: Side, found: &mut Vec<Field>) {
    match (old.value, new.value) {
        (old, new) if old == new => {}
        (Value::Object(before), Value::Object(_)) => {
            let added = entries(new.value).filter(|(key, _)| !before.contains_key(*key));
            for (key, _) in entries(old.value).chain(added) {
                walk(&child_path(path, key), old.at(key), new.at(key), found);
            }
        }
        (Value::Array(_), Value::Array(_)) => walk_list(path, old, new, found),
        _ => {
            // Only the current values of Secrets are known, so the value that one replaces is masked too.
            let was_secret = new.value.is_string() && new.shown == SECRET && old.value.is_string();
            let old = if was_secret { new.shown } else { old.shown };
            found.push(Field { path: path.into(), old: old.clone(), new: new.shown.clone() });
        }
    }
}

/// Lines the items up, so that one insertion is not shown as a change to all that follows it.
fn walk_list(path: &str, old: Side, new: Side, found: &mut Vec<Field>) {
    let absent = Side { value: &Value::Null, shown: &Value::Null };
    let [before, after] = [old, new].map(|side| items(side.value).iter().map(identity).collect::<Vec<_>>());
    let mut step = |side: Side, index: usize, old, new| {
        let label = side.at(index).shown["name"].as_str().map_or_else(|| index.to_string(), String::from);
        walk(&format!("{path}[{label}]"), old, new, found);
    };
    for operation in capture_diff_slices(Algorithm::Myers, &before, &after) {
        let (tag, removed, added) = operation.as_tag_tuple();
        let is_edit = removed.len() == added.len() && added.clone().all(|index| new.value[index]["name"].is_null());
        if tag == DiffTag::Equal || is_edit {
            removed.zip(added).for_each(|(from, to)| step(new, to, old.at(from), new.at(to)));
        } else {
            removed.for_each(|index| step(old, index, old.at(index), absent));
            added.for_each(|index| step(new, index, absent, new.at(index)));
        }
    }
}

fn identity(item: &Value) -> String {
    match (item["name"].as_str(), item.as_str().and_then(|argument| argument.split_once('='))) {
        (Some(name), _) => name.into(),
        (_, Some((flag, _))) if flag.starts_with('-') => flag.into(),
        _ => {
            let mut item = item.clone();
            item.sort_all_objects();
            item.to_string()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_inside_a_script_or_a_variable_is_masked() {
        let container = |password: &str| {
            let variable = json!({"name": "JAVA_OPTS", "value": format!("-Xmx1g -Ddb.password={password}")});
            json!({"command": ["sh", "-c", format!("run --password {password}")], "env": [variable]})
        };
        let found = differences(&container("hunter2"), &container("hunter3"), &[]);
        assert!(!found.is_empty() && !format!("{found:?}").contains("hunter"), "{found:?}");
    }
}
