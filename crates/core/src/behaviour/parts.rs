//! Takes configurations and pods apart into the things that people name, and compares those by their names.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use narthex_syntax::json::{entries, items, text, texts, without};
use narthex_syntax::yaml;
use serde::Serialize;
use serde_json::{Value, json};

use super::fields::{Field, differences};
use super::{empty, pods};
use crate::protocol::sha256_hex;

#[derive(Debug, Serialize)]
pub struct Difference {
    /// The generated object, where it is about one.
    #[serde(skip)]
    pub object: String,
    pub part: Part,
    pub name: String,
    pub action: Action,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// A top-level key of a configuration that has no finer parts, such as `global`.
    Section,
    Job,
    RuleGroup,
    Rule,
    Route,
    RouteOrder,
    Receiver,
    Silence,
    Override,
    /// A key of a Secret, other than a configuration.
    File,
    Service,
    /// The pod template and the immutable fields. Any change restarts the pods.
    Pods,
    Replicas,
    DisruptionBudget,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Added,
    Removed,
    Changed,
}

impl Action {
    pub fn sign(self) -> char {
        match self {
            Self::Added => '+',
            Self::Removed => '-',
            Self::Changed => '~',
        }
    }
}

impl Difference {
    pub fn restarts_pods(&self) -> bool {
        self.part == Part::Pods && self.action == Action::Changed
    }

    pub fn stops_all_pods(&self) -> bool {
        self.part == Part::Replicas && self.fields.iter().any(|field| field.new == 0)
    }

    /// Whether something that was scraped, evaluated, delivered or run stops.
    pub fn is_loss(&self) -> bool {
        self.action == Action::Removed
            && ![Part::File, Part::RuleGroup, Part::Silence, Part::Override, Part::DisruptionBudget]
                .contains(&self.part)
    }

    /// Such as `job serviceMonitor/shop/web/0`.
    pub fn title(&self) -> String {
        let part = match self.part {
            Part::Section => "section",
            Part::Job => "job",
            Part::RuleGroup => "rule group",
            Part::Rule => "rule",
            Part::Route => "route",
            Part::RouteOrder => "order of routes",
            Part::Receiver => "receiver",
            Part::Silence => "silence",
            Part::Override => "override",
            Part::File => "file",
            Part::Service => "service",
            Part::Pods => "pods",
            Part::Replicas => "replicas",
            Part::DisruptionBudget => "disruption budget",
        };
        format!("{part} {}", self.name).trim_end().replace(char::is_control, " ")
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Clone)]
struct Key {
    object: String,
    part: Part,
    name: String,
}

#[derive(Default)]
pub struct Parts {
    /// The generated object that the next parts are of.
    pub object: String,
    found: BTreeMap<Key, Value>,
    repeats: BTreeMap<Key, usize>,
}

impl Parts {
    /// Returns the name, which is numbered if it was taken.
    pub fn add(&mut self, part: Part, name: &str, value: Value) -> String {
        let mut key = Key { object: self.object.clone(), part, name: name.into() };
        if self.found.contains_key(&key) {
            let count = self.repeats.entry(key.clone()).and_modify(|count| *count += 1).or_insert(2);
            key.name = format!("{name} #{count}");
        }
        let name = key.name.clone();
        self.found.insert(key, value);
        name
    }

    /// Its content is never shown.
    pub fn file(&mut self, name: &str, content: &[u8]) {
        // `mask` hides whatever stands under a key named `secret`.
        self.add(Part::File, name, json!({"secret": sha256_hex(content)}));
    }

    /// A Service, PodDisruptionBudget, StatefulSet or DaemonSet.
    pub fn beside_the_files(&mut self, object: &Value) {
        match text(&object["kind"]) {
            "Service" => _ = self.add(Part::Service, "", pods::service(&object["spec"])),
            "PodDisruptionBudget" => _ = self.add(Part::DisruptionBudget, "", object["spec"].clone()),
            "StatefulSet" | "DaemonSet" => {
                self.add(Part::Pods, "", pods::restarting(&object["spec"]));
                self.add(Part::Replicas, "", object["spec"].get("replicas").cloned().unwrap_or(1.into()));
            }
            _ => {}
        }
    }

    /// All or some sections of a `prometheus.yaml` or an `alertmanager.yaml`.
    pub fn configuration(&mut self, config: &Value) {
        for (section, value) in entries(config) {
            let (part, key) = match section {
                "scrape_configs" => (Part::Job, "job_name"),
                "receivers" => (Part::Receiver, "name"),
                "route" => {
                    let mut order = Vec::new();
                    self.route("(root)", value, &mut order);
                    self.add(Part::RouteOrder, "", order.into());
                    continue;
                }
                _ => {
                    self.add(Part::Section, section, value.clone());
                    continue;
                }
            };
            for item in items(value) {
                self.add(part, text(&item[key]), item.clone());
            }
        }
    }

    /// A route is named by the matchers that lead to it.
    fn route(&mut self, name: &str, route: &Value, order: &mut Vec<String>) {
        let is_root = order.is_empty();
        let name = self.add(Part::Route, name, without(route, &["routes"]));
        order.push(name.clone());
        for child in items(&route["routes"]) {
            let old_style =
                |field, operator| entries(&child[field]).map(move |(label, value)| format!("{label}{operator}{value}"));
            let matchers = texts(&child["matchers"]).map(String::from);
            let matchers: Vec<_> = matchers.chain(old_style("match", "=")).chain(old_style("match_re", "=~")).collect();
            let own = format!("{{{}}}", matchers.join(", "));
            self.route(&if is_root { own } else { format!("{name} > {own}") }, child, order);
        }
    }

    /// All that an added part holds.
    pub fn fields_of(&self, Difference { object, part, name, .. }: &Difference, known_secrets: &[&str]) -> Vec<Field> {
        let key = Key { object: object.clone(), part: *part, name: name.clone() };
        let Some(value) = self.found.get(&key) else { return Vec::new() };
        differences(&if value.is_array() { json!([]) } else { json!({}) }, value, known_secrets)
    }

    /// `known_secrets` are masked wherever they stand.
    pub fn differences(&self, new: &Self, known_secrets: &[&str]) -> Vec<Difference> {
        let (old, new) = (&self.found, &new.found);
        let difference = |key: &Key| {
            let (action, fields) = match (old.get(key), new.get(key), key.part) {
                (Some(old), Some(new), Part::RouteOrder) => {
                    (Action::Changed, differences(&shared(old, new), &shared(new, old), known_secrets))
                }
                (Some(old), Some(new), _) => (Action::Changed, differences(old, new, known_secrets)),
                (_, _, Part::RouteOrder | Part::Replicas) => return None,
                (Some(_), None, _) => (Action::Removed, Vec::new()),
                (None, _, _) => (Action::Added, Vec::new()),
            };
            let Key { object, part, name } = key;
            (action != Action::Changed || !fields.is_empty()).then(|| Difference {
                object: object.clone(),
                part: *part,
                name: name.clone(),
                action,
                fields,
            })
        };
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        keys.into_iter().filter_map(difference).collect()
    }
}

/// The items of one list that the other has too.
fn shared(list: &Value, other: &Value) -> Value {
    let other: HashSet<_> = items(other).iter().collect();
    items(list).iter().filter(|item| other.contains(item)).cloned().collect()
}

/// A configuration or a rule file, without the empty values that mean nothing.
pub fn parse(text: &str) -> Option<Value> {
    let mut value = yaml::parse_config(text).ok()?;
    empty::remove_insignificant("", &mut value);
    Some(value)
}
