//! Whether a rule or a dashboard may read a metric. Where that cannot be ruled out, it does.

use std::collections::{BTreeMap, BTreeSet};

use narthex_syntax::json::{entries, items, text};
use narthex_syntax::promql::{self, Test};
use narthex_syntax::{re2, template};
use regex::Regex;
use serde_json::Value;

use super::dashboard::{self, VARIABLE};

/// Every value that a label has among a monitor's series, for the labels of which that is certain.
pub type KnownValues = BTreeMap<&'static str, BTreeSet<String>>;

#[derive(Default)]
pub struct Readers {
    /// The metrics that are read by their names. Whatever else such a selector asks for is not looked at.
    names: BTreeSet<String>,
    /// The other selectors.
    patterns: Vec<Vec<Matcher>>,
    /// The labels whose values a dashboard lists, from any metric.
    listed_labels: BTreeSet<String>,
    /// What has a query that cannot be understood, and so may read anything.
    pub(super) obscure: BTreeSet<String>,
}

struct Matcher {
    label: String,
    pattern: Regex,
    is_negated: bool,
}

impl Matcher {
    /// `None` for one that cannot be evaluated, and so rules nothing out.
    fn new(test: &Test) -> Option<Self> {
        let is_negated = test.operator.starts_with('!');
        let pattern = if test.operator.ends_with('~') { test.value.clone() } else { re2::quote(&test.value) };
        let is_certain = !test.value.contains(VARIABLE) && !test.label.contains(VARIABLE);
        // In a pattern a variable can stand for more than text, as in `a|b`.
        let is_open_name = test.operator == "=" && test.label == "__name__";
        let pattern = (is_certain || is_open_name).then(|| pattern.replace(VARIABLE, ".*"))?;
        Some(Self { label: test.label.clone(), pattern: re2::anchored(&pattern).ok()?, is_negated })
    }

    fn takes(&self, value: &str) -> bool {
        self.pattern.is_match(value) != self.is_negated
    }
}

impl Readers {
    /// Takes in a Grafana dashboard, or an object that holds some as text, such as a ConfigMap. Returns whether it has
    /// any query.
    pub fn add_dashboard(&mut self, source: &str, document: &Value) -> bool {
        let queries = dashboard::queries(document);
        for query in &queries {
            match query {
                dashboard::Query::Expression(expression) => self.add_expression(source, expression),
                dashboard::Query::LabelValues(label) => _ = self.listed_labels.insert(label.clone()),
                dashboard::Query::Unknown => _ = self.obscure.insert(source.into()),
            }
        }
        !queries.is_empty()
    }

    /// Takes in one rule, as a PrometheusRule or a server has it.
    pub(super) fn add_rule(&mut self, source: &str, rule: &Value) {
        match (rule["expr"].as_str(), rule["query"].as_str()) {
            (Some(written), _) if promql::selectors(written).is_err() => self.add_broken_rule(source, written),
            (Some(expression), _) | (_, Some(expression)) => self.add_expression(source, expression),
            // A number reads nothing.
            (None, None) => {}
        }
        self.add_templates(source, rule);
    }

    pub(crate) fn add_rule_object(&mut self, source: &str, object: &Value) {
        for group in items(&object["spec"]["groups"]) {
            self.add_templates(source, group);
            items(&group["rules"]).iter().for_each(|rule| self.add_rule(source, rule));
        }
    }

    /// It runs nowhere, so one tenant's typo need not keep all others from an answer. It will read what it names.
    fn add_broken_rule(&mut self, source: &str, expression: &str) {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_:".contains(c);
        let mut selectors = expression.match_indices('{').map(|(brace, _)| &expression[..brace]);
        if selectors.any(|before| !before.ends_with(is_in_name)) {
            self.obscure.insert(source.into());
        }
        self.names.extend(expression.split(|c| !is_in_name(c)).map(str::to_owned));
    }

    /// An alert's labels and annotations can run queries of their own.
    fn add_templates(&mut self, source: &str, holder: &Value) {
        for (_, template) in entries(&holder["labels"]).chain(entries(&holder["annotations"])) {
            for query in template::queries(text(template), VARIABLE) {
                match query {
                    Some(query) => self.add_expression(source, &query),
                    None => _ = self.obscure.insert(source.into()),
                }
            }
        }
    }

    fn add_expression(&mut self, source: &str, expression: &str) {
        let Ok(selectors) = promql::selectors(expression) else {
            self.obscure.insert(source.into());
            return;
        };
        for tests in selectors {
            let is_name = |it: &&Test| it.label == "__name__" && it.operator == "=" && !it.value.contains(VARIABLE);
            match tests.iter().find(is_name) {
                Some(name) => _ = self.names.insert(name.value.clone()),
                None => self.patterns.push(tests.iter().filter_map(Matcher::new).collect()),
            }
        }
    }

    /// `own_labels` are those of the metric's labels that are not its targets'.
    pub(crate) fn may_read(&self, metric: &str, own_labels: &BTreeSet<String>, known: &KnownValues) -> bool {
        let may_match = |matcher: &Matcher| match &*matcher.label {
            "__name__" => matcher.takes(metric),
            label => known.get(label).is_none_or(|values| values.iter().any(|value| matcher.takes(value))),
        };
        !self.obscure.is_empty()
            || self.names.contains(metric)
            || !self.listed_labels.is_disjoint(own_labels)
            || self.patterns.iter().any(|matchers| matchers.iter().all(may_match))
    }
}
