//! A test file in promtool's format, and the copy of it that promtool gets.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use narthex_api::Labels;
use narthex_syntax::json::{entries, items, scalar_text};
use narthex_syntax::manifest::{Cursor, File};
use narthex_syntax::yaml::{self, Outline};
use regex::Regex;
use serde_json::Value;

use super::evaluator::Evaluator;
use super::rules::RuleFile;

/// The one key that promtool does not know.
const RECEIVERS: &str = "exp_receivers";
/// promtool reads all that stands under these as text, even `yes` and `off`.
const TEXT_KEYS: [&str; 9] = [
    "rule_files",
    "group_eval_order",
    "name",
    "alertname",
    "external_labels",
    "exp_labels",
    "exp_annotations",
    "expr",
    RECEIVERS,
];
/// What promtool takes for an interval that is not given.
const PROMTOOL_INTERVAL: &str = "1m";

pub struct Suite {
    file: Arc<File>,
    outline: Outline,
    /// Without [`RECEIVERS`].
    document: Value,
    /// The paths and patterns of `rule_files`, each after its place.
    pub rule_files: Vec<(String, String)>,
    pub(super) expectations: Vec<Expectation>,
}

/// The receivers that one alert should reach. That it fires with these labels is for promtool to confirm.
pub(super) struct Expectation {
    /// As in `tests/shop.yaml:12`.
    pub place: String,
    /// With `alertname`.
    pub labels: Labels,
    /// Those that its test sets.
    pub external_labels: Labels,
    pub receivers: BTreeSet<String>,
}

impl Suite {
    pub fn read(file: Arc<File>) -> Result<Self, String> {
        let name = &file.name;
        let document =
            yaml::parse_config_with_text(&file.text, &TEXT_KEYS).map_err(|error| format!("{name}: {error}"))?;
        if items(&document["tests"]).is_empty() {
            return Err(format!(
                "{name} has no list of tests; name a file in promtool's format, and manifests with -f"
            ));
        }
        // promtool reads only the first, so the tests of another would pass unseen.
        if yaml::documents(&file.text).nth(1).is_some() {
            return Err(format!("{name} has several YAML documents; give each a file of its own"));
        }
        let outline = Outline::of(&file.text);
        let mut suite = Self { file, outline, document, rule_files: Vec::new(), expectations: Vec::new() };
        if yaml::repeats_keys(&suite.file.text) {
            let path = suite.outline.repeats("").into_iter().min().unwrap_or_default();
            return Err(format!("{}: {path} is written twice; join the two", suite.place(&path)));
        }
        let patterns = Some(&suite.document["rule_files"]).filter(|list| !list.is_null());
        let patterns =
            patterns.map(|list| suite.words(list, "rule_files")).transpose()?.into_iter().flatten().enumerate();
        suite.rule_files = patterns.map(|(index, it)| (suite.place(&format!("rule_files[{index}]")), it)).collect();
        suite.expectations = suite.take_expectations()?;
        Ok(suite)
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }

    /// The file and line of a field, or of its nearest parent.
    pub(super) fn place(&self, path: &str) -> String {
        let (line, _) = Cursor::default().line_and_column(&self.file, self.outline.find(path).start);
        format!("{}:{line}", self.file.name)
    }

    fn words(&self, list: &Value, path: &str) -> Result<Vec<String>, String> {
        let words = list.as_array().and_then(|list| list.iter().map(|it| Some(scalar_text(it)?.into())).collect());
        words.ok_or_else(|| format!("{}: {path} must be a list of names, as in [a, b]", self.place(path)))
    }

    /// Each case of `alert_rule_test`, with its path and its test.
    fn cases(&self) -> impl Iterator<Item = (String, &Value, &Value)> {
        items(&self.document["tests"]).iter().enumerate().flat_map(|(outer, test)| {
            let cases = items(&test["alert_rule_test"]).iter().enumerate();
            cases.map(move |(inner, case)| (format!("tests[{outer}].alert_rule_test[{inner}]"), case, test))
        })
    }

    /// The name of each alert that is tested, after the path of its case.
    pub(super) fn alerts(&self) -> impl Iterator<Item = (String, String)> {
        self.cases().filter_map(|(path, case, _)| Some((path, scalar_text(&case["alertname"])?.into())))
    }

    /// The place of each test that has no case, and so cannot fail.
    pub(super) fn idle_tests(&self) -> impl Iterator<Item = String> {
        let is_idle =
            |test: &Value| ["alert_rule_test", "promql_expr_test"].iter().all(|it| items(&test[it]).is_empty());
        let idle = items(&self.document["tests"]).iter().enumerate().filter(move |(_, test)| is_idle(test));
        idle.map(|(index, _)| self.place(&format!("tests[{index}]")))
    }

    fn take_expectations(&mut self) -> Result<Vec<Expectation>, String> {
        let mut found = Vec::new();
        for (path, case, test) in self.cases() {
            for (index, alert) in items(&case["exp_alerts"]).iter().enumerate() {
                let Some(receivers) = alert.get(RECEIVERS) else { continue };
                let path = format!("{path}.exp_alerts[{index}].{RECEIVERS}");
                let mut own = labels(&alert["exp_labels"]);
                own.insert("alertname".into(), scalar_text(&case["alertname"]).unwrap_or_default().into());
                found.push(Expectation {
                    place: self.place(&path),
                    labels: own,
                    external_labels: labels(&test["external_labels"]),
                    receivers: self.words(receivers, &path)?.into_iter().collect(),
                });
            }
        }
        let cases = mappings(&mut self.document, "tests").flat_map(|test| mappings(test, "alert_rule_test"));
        for alert in cases.flat_map(|case| mappings(case, "exp_alerts")) {
            alert.as_object_mut().map(|fields| fields.shift_remove(RECEIVERS));
        }
        Ok(found)
    }

    /// What the file says itself wins over the workload's settings.
    pub(super) fn for_promtool(&self, rule_files: &[RuleFile], evaluator: &Evaluator) -> Value {
        let mut document = self.document.clone();
        document["rule_files"] = rule_files.iter().map(|file| &*file.name).collect();
        // promtool evaluates all groups at one interval, whatever each says.
        let interval = evaluator.intervals(rule_files.iter().flat_map(|file| &file.groups)).map(|it| it.shortest);
        let interval = interval.filter(|_| document["evaluation_interval"].is_null());
        fill(&mut document, "evaluation_interval", interval);
        for test in mappings(&mut document, "tests") {
            // Otherwise the samples would follow the evaluation interval, and move to other times than their author's.
            fill(test, "interval", interval.and(Some(PROMTOOL_INTERVAL)));
            fill(test, "external_url", evaluator.external_url.as_deref());
            for (name, value) in &evaluator.external_labels {
                fill(&mut test["external_labels"], name, Some(value));
            }
        }
        document
    }
}

/// The value of a sample must be a number to promtool, and JSON has no place for `.inf` or for the spelling `1E+00`.
/// To a label that is named `value` the quotes make no difference.
pub(super) fn to_text(document: &Value) -> String {
    static NUMBER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?m)^([ -]*value: )["']([-+]?[.0-9][-+.\w]*)["']$"#).ok());
    let text = yaml::to_string(document);
    NUMBER.as_ref().map_or_else(|| text.clone(), |number| number.replace_all(&text, "$1$2").into_owned())
}

fn mappings<'v>(parent: &'v mut Value, key: &str) -> impl Iterator<Item = &'v mut Value> + use<'v> {
    parent.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten().filter(|item| item.is_object())
}

/// What is no mapping stays as it is, for promtool to refuse.
fn fill(parent: &mut Value, key: &str, value: Option<&str>) {
    if let Some(value) = value.filter(|_| (parent.is_object() || parent.is_null()) && parent[key].is_null()) {
        parent[key] = value.into();
    }
}

fn labels(mapping: &Value) -> Labels {
    entries(mapping).filter_map(|(name, value)| Some((name.into(), scalar_text(value)?.into()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_document_is_refused_even_if_it_does_not_parse() {
        let text = "tests:\n- name: a\n---\ntests: [{name: b\n";
        let file = Arc::new(File { name: "a.yaml".into(), text: text.into(), is_lossy: false });
        let error = Suite::read(file).err().unwrap();
        assert!(error.contains("has several YAML documents"), "{error}");
    }
}
