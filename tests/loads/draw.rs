//! Draws values that a CRD's schema accepts.

use std::collections::HashMap;
use std::sync::LazyLock;

use fastrand::Rng;
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::support::repository;
use crate::{judge, words};

/// A kind's stored version, and the schema of its spec.
pub fn schema(kind: &str) -> (&'static str, &'static Value) {
    static DEFINITIONS: LazyLock<Vec<Value>> = LazyLock::new(|| {
        let paths = std::fs::read_dir(repository("crds")).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
        paths.map(|path| judge::parse(&std::fs::read_to_string(path).unwrap())).collect()
    });
    let definition = DEFINITIONS.iter().find(|definition| definition["spec"]["names"]["kind"] == kind).unwrap();
    let stored = definition["spec"]["versions"].as_array().unwrap().iter().find(|it| it["storage"] == true).unwrap();
    (stored["name"].as_str().unwrap(), &stored["schema"]["openAPIV3Schema"]["properties"]["spec"])
}

pub struct Draw {
    pub rng: Rng,
    /// The chance that a value of the current object is an awkward one.
    awkwardness: f64,
    patterns: HashMap<String, Regex>,
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), awkwardness: 0.0, patterns: HashMap::new() }
    }

    pub fn spec(&mut self, kind: &str) -> Value {
        self.awkwardness = *self.pick(&[0.0, 0.03, 0.1, 0.4]);
        self.value(schema(kind).1, "spec", "")
    }

    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.rng.usize(..choices.len())]
    }

    fn is_awkward(&mut self) -> bool {
        self.rng.f64() < self.awkwardness
    }

    fn value(&mut self, schema: &Value, name: &str, parent: &str) -> Value {
        if let Some(choices) = schema["enum"].as_array() {
            let is_usual = !schema["default"].is_null() && self.rng.bool();
            return if is_usual { &schema["default"] } else { self.pick(choices) }.clone();
        }
        match schema["type"].as_str() {
            Some("object") if schema["properties"]["optional"].is_object() => self.reference(name, parent),
            Some("object") if schema["properties"].is_object() => self.object(schema, name),
            Some("object") if schema["additionalProperties"].is_object() => {
                let entries = (0..self.rng.usize(1..3)).map(|_| {
                    let key = self.text(&json!({}), "key");
                    (key, self.value(&schema["additionalProperties"], name, parent))
                });
                entries.collect()
            }
            Some("array") => self.list(schema, name, parent),
            Some("string") => self.text(schema, name).into(),
            Some("boolean") => self.rng.bool().into(),
            Some("integer") => self.integer(schema).into(),
            None if schema["x-kubernetes-int-or-string"] == true => {
                if self.rng.u8(..4) == 0 {
                    self.integer(schema).into()
                } else {
                    self.text(schema, name).into()
                }
            }
            // What has no schema, such as a route below the first.
            _ => json!({"receiver": self.text(&json!({}), "receiver")}),
        }
    }

    fn object(&mut self, schema: &Value, name: &str) -> Value {
        let properties = schema["properties"].as_object().unwrap();
        if let (true, Some(source)) = (properties.len() == 2, properties.get("configMap")) {
            let kind = *self.pick(&["secret", "configMap"]);
            return json!({kind: self.value(source, name, "")});
        }
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        // A few optional fields at a time, or hardly an object would be free of clashes.
        let chance = (f64::from(self.rng.u8(1..6)) / properties.len() as f64).min(0.3);
        let mut object = Map::new();
        // No Alertmanager here offers a receiver to share.
        let is_drawn = |field: &str| !words::is_about_pods(name, field) && field != "shared";
        for (field, schema) in properties.iter().filter(|(field, _)| is_drawn(field)) {
            let is_usual = words::is_usually_set(name, field) && !self.is_awkward();
            if is_usual || required.iter().any(|it| it == field) || self.rng.f64() < chance {
                object.insert(field.clone(), self.value(schema, field, name));
            }
        }
        for (field, partner) in words::PARTNERS.into_iter().filter(|(_, partner)| properties.contains_key(*partner)) {
            if object.contains_key(field) && !self.is_awkward() {
                object.insert(partner.into(), self.value(&properties[partner], partner, name));
            }
        }
        object.into()
    }

    fn list(&mut self, schema: &Value, name: &str, parent: &str) -> Value {
        let least = schema["minItems"].as_u64().unwrap_or(u64::from(!self.is_awkward()));
        let key = schema["x-kubernetes-list-map-keys"][0].as_str();
        let mut items: Vec<Value> = Vec::new();
        for _ in 0..least + u64::from(self.rng.u8(..4) == 0) {
            let item = self.value(&schema["items"], name, parent);
            if !items.iter().any(|other| key.map_or(*other == item, |key| other[key] == item[key])) {
                items.push(item);
            }
        }
        items.into()
    }

    fn reference(&mut self, name: &str, parent: &str) -> Value {
        let key =
            if self.is_awkward() { self.pick(&words::keys()).clone() } else { words::usual_key(name, parent).into() };
        json!({"name": "values", "key": key})
    }

    fn integer(&mut self, schema: &Value) -> i64 {
        let most = if schema["format"] == "int64" { i64::MAX } else { i32::MAX.into() };
        let choices: &[i64] = if self.is_awkward() { &[0, -1, i64::MAX, i64::MIN] } else { &[1, 2, 3, 100] };
        let bound = |keyword: &str, widest| schema[keyword].as_f64().map_or(widest, |bound| bound as i64);
        (*self.pick(choices)).clamp(bound("minimum", -most), bound("maximum", most))
    }

    fn text(&mut self, schema: &Value, name: &str) -> String {
        let usual = if self.is_awkward() { &[] } else { words::usual(name) };
        // What follows the first attempts is for patterns that no usual or awkward word fits.
        for attempt in 0..1000 {
            let text = match attempt {
                0..10 if !usual.is_empty() => (*self.pick(usual)).to_owned(),
                0..60 if usual.is_empty() => self.awkward_text(name),
                _ => (*self.pick(words::SHAPES)).to_owned(),
            };
            if self.fits(schema, &text) {
                return text;
            }
        }
        panic!("no word in words::SHAPES fits {name}: {schema}");
    }

    fn awkward_text(&mut self, name: &str) -> String {
        let (usual, awkward) = (*self.pick(words::usual(name)), *self.pick(words::AWKWARD));
        match self.rng.u8(..6) {
            0 => format!("{usual}{awkward}"),
            1 => format!("{awkward}{}", self.pick(words::AWKWARD)),
            _ => awkward.to_owned(),
        }
    }

    fn fits(&mut self, schema: &Value, text: &str) -> bool {
        let lengths = schema["minLength"].as_u64().unwrap_or(0)..=schema["maxLength"].as_u64().unwrap_or(u64::MAX);
        lengths.contains(&(text.chars().count() as u64))
            && schema["pattern"].as_str().is_none_or(|pattern| {
                self.patterns.entry(pattern.into()).or_insert_with(|| Regex::new(pattern).unwrap()).is_match(text)
            })
    }

    /// Makes one slip somewhere in a hand-written job.
    pub fn damage(&mut self, value: &mut Value) {
        match value {
            Value::Object(entries) if !entries.is_empty() => {
                let key = entries.keys().nth(self.rng.usize(..entries.len())).unwrap().clone();
                match self.rng.u8(..12) {
                    0 => _ = entries.remove(&key),
                    1 => _ = entries.insert((*self.pick(words::STRAY_KEYS)).into(), entries[&key].clone()),
                    _ => self.damage(&mut entries[&key]),
                }
            }
            Value::Array(items) if !items.is_empty() && self.rng.u8(..8) > 0 => {
                let index = self.rng.usize(..items.len());
                self.damage(&mut items[index]);
            }
            _ if self.rng.bool() => *value = self.awkward_text("").into(),
            _ => {
                *value = self
                    .pick(&[
                        json!(null),
                        json!(-1),
                        json!(0),
                        json!(1.5),
                        json!(true),
                        json!([]),
                        json!({}),
                        json!([null]),
                    ])
                    .clone()
            }
        }
    }
}
