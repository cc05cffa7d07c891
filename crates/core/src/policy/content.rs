//! Rules on what monitors and PrometheusRules contain.

use std::iter::Sum;

use narthex_api::Kind;
use narthex_api::scalar::NonEmpty;
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::duration;
use narthex_syntax::json::{items, text};
use serde_json::Value;

use super::format::Quota;
use super::violation;

/// What objects use of a quota.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    monitors: usize,
    endpoints: usize,
    rules: usize,
}

impl Usage {
    pub fn of(kind: Kind, spec: &Value) -> Self {
        let mut usage = Self::default();
        if kind.is_scrape() {
            usage.monitors = 1;
            usage.endpoints = endpoints_field(kind).map_or(1, |field| items(&spec[field]).len());
        } else if kind == Kind::PrometheusRule {
            usage.rules = items(&spec["groups"]).iter().map(|group| items(&group["rules"]).len()).sum();
        }
        usage
    }

    pub fn without(self, part: Self) -> Self {
        self.combine(part, usize::saturating_sub)
    }

    fn combine(self, other: Self, operation: fn(usize, usize) -> usize) -> Self {
        Self {
            monitors: operation(self.monitors, other.monitors),
            endpoints: operation(self.endpoints, other.endpoints),
            rules: operation(self.rules, other.rules),
        }
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |total, part| total.combine(part, usize::saturating_add))
    }
}

/// An object that takes no more than it did `before` passes, so that a namespace over its quota can still shrink.
pub fn quota(quota: &Quota, kind: Kind, own: Usage, before: Usage, others: Usage) -> Vec<Diagnostic> {
    // No spec tells its series: `cost::budget` judges those as they are scraped.
    let &Quota { monitors, endpoints, rules, series: _ } = quota;
    let (total, growth): (Usage, _) = ([own, others].into_iter().sum(), own.without(before));
    let endpoints_path = endpoints_field(kind).map_or("spec".into(), |field| format!("spec.{field}"));
    let mut found = Vec::new();
    for (what, limit, total, growth, path) in [
        ("monitors", monitors, total.monitors, growth.monitors, "metadata.namespace"),
        ("endpoints", endpoints, total.endpoints, growth.endpoints, &endpoints_path),
        ("rules", rules, total.rules, growth.rules, "spec.groups"),
    ] {
        if let Some(limit) = limit.filter(|&limit| total > limit && growth > 0) {
            let message = format!("with this object the namespace has {total} {what}, and its quota is {limit}");
            found.push(violation(path, message).hint("remove some, or ask for a larger quota"));
        }
    }
    found
}

pub fn intervals(shortest: &str, fields: Vec<(String, &str)>) -> Vec<Diagnostic> {
    let length = |text: &str| duration::prometheus(text).ok();
    let mut found = Vec::new();
    for (field, interval) in fields {
        // Zero stands for the workload's interval.
        if length(interval).is_some_and(|own| !own.is_zero() && Some(own) < length(shortest)) {
            let fault = violation(format!("spec.{field}"), format!("{interval} is too short"));
            found.push(fault.hint(format!("use {shortest} or more")));
        }
    }
    found
}

/// Each field of a spec that sets a scrape interval, with its value.
pub fn scrape_intervals(kind: Kind, spec: &Value) -> Vec<(String, &str)> {
    if let Some(field) = endpoints_field(kind) {
        let endpoints = items(&spec[field]).iter().enumerate();
        return endpoints
            .map(|(index, endpoint)| (format!("{field}[{index}].interval"), text(&endpoint["interval"])))
            .collect();
    }
    let field = if kind == Kind::Probe { "interval" } else { "scrapeInterval" };
    vec![(field.into(), text(&spec[field]))]
}

/// Each field of a spec that sets how often rules are evaluated, with its value.
pub fn rule_intervals(kind: Kind, spec: &Value) -> Vec<(String, &str)> {
    if kind != Kind::PrometheusRule {
        return vec![("evaluationInterval".into(), text(&spec["evaluationInterval"]))];
    }
    let groups = items(&spec["groups"]).iter().enumerate();
    groups.map(|(index, group)| (format!("groups[{index}].interval"), text(&group["interval"]))).collect()
}

pub fn alerts(labels: &[NonEmpty], annotations: &[NonEmpty], spec: &Value) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (group_index, group) in items(&spec["groups"]).iter().enumerate() {
        for (index, alert) in items(&group["rules"]).iter().enumerate().filter(|(_, entry)| is_text(&entry["alert"])) {
            for (field, required) in [("labels", labels), ("annotations", annotations)] {
                // A group's labels apply to its alerts, unless an alert has its own value.
                let is_set = |name: &str| is_text(alert[field].get(name).unwrap_or(&group[field][name]));
                let missing: Vec<_> = required.iter().map(|name| &**name).filter(|name| !is_set(name)).collect();
                if !missing.is_empty() {
                    let path = format!("spec.groups[{group_index}].rules[{index}].{field}");
                    found
                        .push(violation(path, format!("alert {} must have {}", alert["alert"], missing.join(" and "))));
                }
            }
        }
    }
    // An AlertOverride may not take away what every alert must have.
    for (index, entry) in items(&spec["rules"]).iter().enumerate() {
        for (field, required) in [("labels", labels), ("annotations", annotations)] {
            let removed = required.iter().filter(|name| entry[field].get(&***name).is_some_and(|it| !is_text(it)));
            found.extend(removed.map(|name| {
                violation(format!("spec.rules[{index}].{field}"), format!("every alert must have {}", &**name))
            }));
        }
    }
    found
}

fn endpoints_field(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::ServiceMonitor => Some("endpoints"),
        Kind::PodMonitor => Some("podMetricsEndpoints"),
        Kind::Probe
        | Kind::ScrapeConfig
        | Kind::PrometheusRule
        | Kind::AlertmanagerConfig
        | Kind::AlertOverride
        | Kind::Silence
        | Kind::Prometheus
        | Kind::PrometheusAgent
        | Kind::Alertmanager
        | Kind::ThanosRuler => None,
    }
}

fn is_text(value: &Value) -> bool {
    value.as_str().is_some_and(|value| !value.trim().is_empty())
}
