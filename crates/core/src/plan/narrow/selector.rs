//! What a Service or Pod must have for a job to keep any of its targets.
//!
//! It is read from the job's relabeling, which takes more than Kubernetes would for the same selector: `a.b` and `a/b`
//! are one key, and a dot in a value stands for any character. It may match too much, but never too little.

use narthex_api::Labels;
use narthex_syntax::json::{text, texts};
use narthex_syntax::label::sanitize;
use narthex_syntax::selector::is_label_value;
use serde_json::Value;

#[derive(PartialEq, Eq, Hash)]
pub struct Selector(Vec<Requirement>);

#[derive(PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    /// Empty where any will do.
    values: Vec<String>,
}

/// An object's labels as discovery spells them, in one string to save memory: `key=value,key=value`.
#[derive(PartialEq, Eq, Hash)]
pub struct SpeltLabels(Box<str>);

impl SpeltLabels {
    pub fn new(labels: &Labels) -> Self {
        Self(Vec::from_iter(labels.iter().map(|(key, value)| format!("{}={value}", sanitize(key)))).join(",").into())
    }
}

impl Selector {
    /// `kind` is `service` or `pod`. `None` where the rules ask for no label, and so may keep Endpoints that have no
    /// Service at all.
    pub fn of_rules(rules: &[Value], kind: &str) -> Option<Self> {
        // Once a rule may have written to a meta label, later ones no longer speak of the object. That rules out all
        // that users write. A rule that drops cannot add a target, so it needs no heed.
        let leaves_meta_labels = |rule: &&Value| {
            ["keep", "drop"].contains(&text(&rule["action"]))
                || (rule["action"].is_null() && rule["target_label"] == "__tmp_prometheus_job_name")
        };
        let keeping = rules.iter().take_while(leaves_meta_labels).filter(|rule| rule["action"] == "keep");
        let requirements = Vec::from_iter(keeping.filter_map(|rule| Requirement::of_rule(rule, kind)));
        (!requirements.is_empty()).then_some(Self(requirements))
    }

    pub fn matches(&self, labels: &SpeltLabels) -> bool {
        self.0.iter().all(|requirement| labels.0.split(',').any(|label| requirement.is_met_by(label)))
    }
}

impl Requirement {
    fn of_rule(rule: &Value, kind: &str) -> Option<Self> {
        let (sources, regex) = (Vec::from_iter(texts(&rule["source_labels"])), text(&rule["regex"]));
        let key = sources.last()?.strip_prefix(&format!("__meta_kubernetes_{kind}_labelpresent_"))?;
        let values = match sources[..] {
            [_] if regex == "true" => Vec::new(),
            [value, _] if value == format!("__meta_kubernetes_{kind}_label_{key}") && rule["separator"].is_null() => {
                regex.strip_prefix('(')?.strip_suffix(");true")?.split('|').map(String::from).collect()
            }
            _ => return None,
        };
        values.iter().all(|value| is_label_value(value)).then(|| Self { key: key.into(), values })
    }

    fn is_met_by(&self, label: &str) -> bool {
        let Some(value) = label.strip_prefix(&self.key).and_then(|rest| rest.strip_prefix('=')) else { return false };
        let fits = |pattern: &String| {
            pattern.len() == value.len()
                && pattern.bytes().zip(value.bytes()).all(|(wanted, found)| wanted == b'.' || wanted == found)
        };
        self.values.is_empty() || self.values.iter().any(fits)
    }
}
