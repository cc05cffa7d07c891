//! Changes to the operator's own pods, and to the Services and ConfigMaps around them.

use std::collections::BTreeMap;

use narthex_syntax::json::{entries, items, name, text, texts};
use narthex_syntax::yaml;
use serde_json::Value;

use super::change::{Change, ChangeRule, Log, rules, some_of};
use super::contents::{Release, WORKLOADS, main_image, pod, split_image, version_of};
use super::fields::{Field, brief, differences, mask_setting, names_a_credential};
use super::pairing::{self, Pair, stem};
use super::version;

rules! {
    "workload";
    SELECTOR_CHANGED: Breaking,
        "The API server refuses to change a workload's selector.",
        "Delete the old workload as part of the upgrade.";
    COMPONENT_REMOVED: Warning,
        "What it did stops, and it is left running if the upgrade does not prune.",
        "Check what used it, and delete it.";
    COMPONENT_ADDED: Info, "The release has a new part.", "Allow for it in quotas, policies and image mirrors.";
    PORT_REMOVED: Breaking,
        "Monitors, network policies and clients that name the port no longer reach it.",
        "Point them at the new port.";
}

rules! {
    "image";
    IMAGE_MOVED: Warning, "The image comes from another repository.", "Update mirrors, pull secrets and admission policies.";
    IMAGE_UPDATED: Info, "The pods restart.", "Mirror the new image first, if you use a mirror.";
}

rules! {
    "flags";
    FLAG_REMOVED: Breaking,
        "Its behaviour is gone, and a program that no longer knows a flag does not start if your overrides still pass it.",
        "Take it out of your values and patches, and look for what replaces it.";
    VARIABLE_REMOVED: Breaking,
        "Its behaviour is gone, and an override of yours may be ignored without a word.",
        "Take it out of your values and patches, and look for what replaces it.";
    SETTING_CHANGED: Warning, "The operator behaves differently by default.", "Set the old value if you rely on it.";
    SETTING_ADDED: Info, "The release passes a new setting.", "Add it to any copy of the manifest that you keep by hand.";
    SETTING_FOLLOWS_RELEASE: Info, "Only a version in it changed.", "Update it where you override it.";
}

rules! {
    "configmap";
    CONFIGURATION_CHANGED: Warning,
        "The upgrade replaces the value, along with any edit that was made in the cluster.",
        "Compare it with your own settings.";
    CONFIGURATION_ADDED: Info, "The release has a new setting.", "Nothing.";
}

/// A renamed workload is recognised by its image.
pub fn pairs<'a>(old: &'a Release, new: &'a Release) -> Vec<Pair<&'a Value>> {
    let (mut pairs, mut removed, mut added) = (Vec::new(), Vec::new(), Vec::new());
    for pair in pairing::objects(&old.of(&WORKLOADS), &new.of(&WORKLOADS)) {
        match pair {
            Pair::Removed(workload) => removed.push(workload),
            Pair::Added(workload) => added.push(workload),
            kept => pairs.push(kept),
        }
    }
    pairs.extend(pairing::pair(&removed, &added, &[&|workload| split_image(main_image(workload)).0.into()]));
    pairs
}

pub fn compare(old: &Release, new: &Release, changes: &mut Vec<Change>) {
    let others = ["Service", "ConfigMap"].map(|kind| pairing::objects(&old.of(&[kind]), &new.of(&[kind])));
    for pair in pairs(old, new).into_iter().chain(others.into_iter().flatten()) {
        let event = |object: &Value, verb: &str| format!("{} {verb}", text(&object["kind"]));
        match pair {
            Pair::Removed(object) => {
                Log::new(name(object), changes).add(COMPONENT_REMOVED, "", event(object, "removed"))
            }
            Pair::Added(object) => Log::new(name(object), changes).add(COMPONENT_ADDED, "", event(object, "added")),
            Pair::Kept(before, after) => {
                let log = &mut Log::new(name(after), changes);
                match text(&after["kind"]) {
                    "Service" => ports(&before["spec"]["ports"], &after["spec"]["ports"], log),
                    "ConfigMap" => config_map(before, after, log),
                    _ => {
                        // A whole cluster has no version, but each operator in it has.
                        if old.version.is_none() && new.version.is_none() {
                            version::compare(version_of(before), version_of(after), log);
                        }
                        workload(before, after, log);
                    }
                }
            }
        }
    }
}

fn workload(old: &Value, new: &Value, log: &mut Log) {
    let selector = differences(&old["spec"]["selector"], &new["spec"]["selector"], &[]);
    if stem(name(old)) != stem(name(new)) || old["kind"] != new["kind"] {
        log.add(COMPONENT_REMOVED, "", format!("takes the place of {} {}", text(&old["kind"]), name(old)));
    } else if name(old) == name(new) && !selector.is_empty() {
        log.add(SELECTOR_CHANGED, "spec.selector", describe(&selector));
    }
    for list in ["initContainers", "containers"] {
        let (before, after) = (items(&pod(old)[list]), items(&pod(new)[list]));
        let pairs = match (before, after) {
            ([before], [after]) => vec![Pair::Kept(before, after)],
            _ => pairing::named(before, after),
        };
        for pair in pairs {
            match pair {
                Pair::Removed(each) => log.add(COMPONENT_REMOVED, text(&each["name"]), "container removed"),
                Pair::Added(each) => log.add(
                    COMPONENT_ADDED,
                    text(&each["name"]),
                    format!("container added, with {}", text(&each["image"])),
                ),
                Pair::Kept(before, after) => container(before, after, log),
            }
        }
    }
}

fn describe(fields: &[Field]) -> String {
    some_of(&fields.iter().map(Field::to_string).collect::<Vec<_>>(), 5)
}

fn container(old: &Value, new: &Value, log: &mut Log) {
    let (before, after) = (text(&old["image"]), text(&new["image"]));
    if before != after {
        let rule = if split_image(before).0 == split_image(after).0 { IMAGE_UPDATED } else { IMAGE_MOVED };
        log.add(rule, text(&new["name"]), format!("{before} -> {after}"));
    }
    settings(&flags(old), &flags(new), FLAG_REMOVED, log);
    settings(&variables(old), &variables(new), VARIABLE_REMOVED, log);
}

fn ports(old: &Value, new: &Value, log: &mut Log) {
    for port in items(old) {
        let keeps =
            |kept: &Value| kept["port"] == port["port"] && (port["name"].is_null() || kept["name"] == port["name"]);
        if !items(new).iter().any(keeps) {
            let path = port["name"].as_str().map_or_else(|| port["port"].to_string(), String::from);
            log.possibly(PORT_REMOVED, &path, format!("port {} was removed, renamed or renumbered", port["port"]));
        }
    }
}

type NamedValues = BTreeMap<String, Value>;

/// `--a=b`, `--a b` and `-a=b` are one flag, and a bare `--a` is `--a=true`. Other words are the `command`.
fn flags(container: &Value) -> NamedValues {
    let is_flag = |word: &str| {
        word.strip_prefix('-').is_some_and(|rest| rest.trim_start_matches('-').starts_with(char::is_alphabetic))
    };
    let mut words = texts(&container["command"]).chain(texts(&container["args"])).peekable();
    let mut values = BTreeMap::<_, Vec<_>>::new();
    while let Some(word) = words.next() {
        let (flag, value) = match word.split_once('=') {
            _ if !is_flag(word) => ("command", word),
            Some(parts) => parts,
            None => (word, words.next_if(|next| !is_flag(next)).unwrap_or("true")),
        };
        let dashes = match flag.trim_start_matches('-').len() {
            _ if !is_flag(word) => "",
            1 => "-",
            _ => "--",
        };
        values.entry(format!("{dashes}{}", flag.trim_start_matches('-'))).or_default().push(value);
    }
    let joined = |(flag, mut values): (String, Vec<&str>)| {
        if flag != "command" {
            values.sort_unstable();
        }
        (flag, values.join(" ").into())
    };
    values.into_iter().map(joined).collect()
}

fn variables(container: &Value) -> NamedValues {
    let variable = |each: &Value| {
        let source = entries(&each["valueFrom"]).next().map(|(kind, source)| {
            let parts = ["name", "key", "fieldPath", "resource"].map(|field| text(&source[field]));
            format!("from {kind} {}", stem(parts.join(" ").trim()))
        });
        (text(&each["name"]).to_owned(), source.unwrap_or_else(|| text(&each["value"]).into()).into())
    };
    let sources = items(&container["envFrom"]).iter().flat_map(entries).filter(|(_, source)| source.is_object());
    let sources = sources.map(|(kind, source)| (format!("envFrom/{}", stem(text(&source["name"]))), kind.into()));
    items(&container["env"]).iter().map(variable).chain(sources).collect()
}

fn settings(old: &NamedValues, new: &NamedValues, removed: &'static ChangeRule, log: &mut Log) {
    let [before, after] = [old, new].map(|settings| settings.iter().collect::<Vec<_>>());
    for pair in pairing::pair(&before, &after, &[&|(name, _)| name.clone(), &|(name, _)| stem(name)]) {
        match pair {
            Pair::Kept((_, old), (_, new)) if old == new => {}
            Pair::Kept((_, old), (name, new)) => {
                let rule = if differs_in_version_only(text(old), text(new)) {
                    SETTING_FOLLOWS_RELEASE
                } else {
                    SETTING_CHANGED
                };
                log.add(rule, name, setting_change(name, old, new));
            }
            Pair::Removed((name, _)) if name == "command" => log.add(SETTING_CHANGED, name, "left to the image"),
            Pair::Removed((name, old)) => {
                log.possibly(removed, name, format!("removed; it was {}", brief(&mask_setting(name, old))))
            }
            Pair::Added((name, new)) => {
                log.add(SETTING_ADDED, name, format!("added as {}", brief(&mask_setting(name, new))))
            }
        }
    }
}

fn differs_in_version_only(old: &str, new: &str) -> bool {
    let address = old.split_once('/').map_or(old, |(network, _)| network);
    let is_number = old.parse::<f64>().is_ok() || address.parse::<std::net::IpAddr>().is_ok();
    let [old_stem, new_stem] = [old, new].map(|value| stem(value.split("@sha256:").next().unwrap_or_default()));
    !is_number && old_stem == new_stem
}

fn config_map(old: &Value, new: &Value, log: &mut Log) {
    for section in ["data", "binaryData"] {
        for (key, before) in entries(&old[section]) {
            match new[section].get(key) {
                None => log.add(CONFIGURATION_CHANGED, key, "removed"),
                Some(after) if after == before => {}
                Some(after) => {
                    let messages = configuration_changes(key, before, after, section == "data");
                    messages.into_iter().for_each(|message| log.add(CONFIGURATION_CHANGED, key, message));
                }
            }
        }
        for (key, _) in entries(&new[section]).filter(|(key, _)| old[section].get(key).is_none()) {
            log.add(CONFIGURATION_ADDED, key, "added");
        }
    }
}

/// YAML and JSON are compared field by field. Other files are not quoted, as nothing tells where their secrets are.
fn configuration_changes(key: &str, old: &Value, new: &Value, is_text: bool) -> Vec<String> {
    let structured =
        |value| yaml::parse_config(text(value)).ok().filter(|parsed| parsed.is_object() || parsed.is_array());
    let is_phrase = |value| is_text && !text(value).trim().contains(['\n', '=']);
    let (old, new) = match structured(old).zip(structured(new)) {
        Some(parsed) => parsed,
        None if is_phrase(old) && is_phrase(new) => return vec![setting_change(key, old, new)],
        None => return vec!["its content changed".into()],
    };
    match names_a_credential(key) {
        true => Vec::from_iter((old != new).then(|| "a secret value changed".into())),
        false => differences(&old, &new, &[]).iter().map(Field::to_string).collect(),
    }
}

fn setting_change(name: &str, old: &Value, new: &Value) -> String {
    Field { path: String::new(), old: mask_setting(name, old), new: mask_setting(name, new) }.to_string()
}
