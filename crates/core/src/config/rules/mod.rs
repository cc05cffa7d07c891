//! The groups of a rule file. One rule that does not load would stop Prometheus from loading any file, so everything
//! that it checks on loading is checked here first.

pub mod kept;
pub mod overrides;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use narthex_api::rule::{PrometheusRuleSpec, Rule, RuleGroup};
use narthex_api::{Labels, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::version::{Version, v};
use narthex_syntax::{duration, label, promql, template};
use serde_json::Value;

use self::settings::Evaluator;
pub use self::settings::RuleSettings;
use super::{Mapping, Scope};

/// The first versions of Prometheus and of Thanos that know a field.
struct Gate(&'static str, Version, Version);

const LIMIT: Gate = Gate("limit", v(2, 31), v(0, 24));
const KEEP_FIRING_FOR: Gate = Gate("keep_firing_for", v(2, 42), v(0, 34));
const QUERY_OFFSET: Gate = Gate("query_offset", v(2, 53), v(0, 38));
const GROUP_LABELS: Gate = Gate("labels", v(3, 0), v(0, 39));

pub fn groups(rule: &Resource, settings: &RuleSettings, scope: &mut Scope) -> Result<Vec<Value>> {
    let spec: PrometheusRuleSpec = rule.decode()?;
    let renderer = Renderer::new(&rule.id, settings);
    let mut names = HashSet::new();
    scope.each("groups", &spec.groups, |scope, group| {
        if group.name.is_empty() {
            return Err(scope.error(Code::MissingField, "name", "is empty").hint("name the group"));
        }
        if !names.insert(&*group.name) {
            let message = format!("another group is also named {:?}", &*group.name);
            return Err(scope.error(Code::DuplicateName, "name", message).hint("rename one, or merge them"));
        }
        renderer.group(group, scope)
    })
}

struct Renderer<'a> {
    settings: &'a RuleSettings,
    enforced_label: Option<&'a str>,
}

impl<'a> Renderer<'a> {
    fn new(id: &ObjectId, settings: &'a RuleSettings) -> Self {
        Self { settings, enforced_label: settings.enforced_label(id) }
    }

    fn group(&self, group: &RuleGroup, scope: &mut Scope) -> Result<Value> {
        charge_repeats(group, scope)?;
        let mut section = Mapping::new().with("name", &group.name);
        section.set("interval", checked_duration("interval", group.interval.as_deref(), scope)?);
        let offset = group.query_offset.as_deref().filter(|_| self.knows(QUERY_OFFSET, scope));
        section.set("query_offset", checked_duration("query_offset", offset, scope)?);
        section.set("limit", group.limit.filter(|_| self.knows(LIMIT, scope)));
        if self.settings.evaluator == Evaluator::Thanos {
            section.set_text("partial_response_strategy", &group.partial_response_strategy);
        }
        if !group.labels.is_empty() && self.knows(GROUP_LABELS, scope) {
            section.set("labels", scope.at("labels", |scope| self.group_labels(&group.labels, scope))?);
        }
        section.set("rules", scope.each("rules", &group.rules, |scope, rule| self.rule(rule, scope))?);
        Ok(section.0.into())
    }

    /// During a rollout a rule has to load in the newer version too.
    fn rule(&self, rule: &Rule, scope: &mut Scope) -> Result<Mapping> {
        if let Some(settings) = self.settings.newer.as_deref() {
            let mut trial = scope.trial();
            trial.version = trial.newest;
            Self { settings, ..*self }.rule(rule, &mut trial)?;
        }
        let pending_for = checked_duration("for", rule.pending_for.as_deref(), scope)?;
        let keep = rule.keep_firing_for.as_deref().filter(|_| self.knows(KEEP_FIRING_FOR, scope));
        let keep = checked_duration("keep_firing_for", keep, scope)?;
        match (rule.record.is_empty(), rule.alert.is_empty()) {
            (true, true) => return Err(scope.error(Code::MissingField, "", "has no name").hint("set alert or record")),
            (false, false) => {
                return Err(scope.error(Code::ConflictingFields, "", "sets both alert and record").hint("keep one"));
            }
            (false, true) => self.check_recording(rule, [("for", pending_for), ("keep_firing_for", keep)], scope)?,
            (true, false) => {}
        }
        let mut section = Mapping::new();
        section.set_text("record", &rule.record).set_text("alert", &rule.alert);
        section.set("expr", self.expression(&rule.expr, scope)?).set("for", pending_for).set("keep_firing_for", keep);
        let mut labels = scope.at("labels", |scope| self.entries(&rule.labels, true, &rule.alert, scope))?;
        if let Some(name) = self.enforced_label {
            self.check_label_name(name, true, scope)
                .map_err(|error| error.hint("correct the workload's enforcedNamespaceLabel"))?;
            labels.set(name, scope.namespace);
        }
        let annotations =
            scope.at("annotations", |scope| self.entries(&rule.annotations, false, &rule.alert, scope))?;
        Ok(section.with("labels", labels).with("annotations", annotations))
    }

    fn check_recording(&self, rule: &Rule, waits: [(&str, Option<&str>); 2], scope: &Scope) -> Result<()> {
        let is_wait = |text| duration::prometheus(text).is_ok_and(|wait| !wait.is_zero());
        let wait = waits.into_iter().find(|(_, wait)| wait.is_some_and(is_wait)).map(|(field, _)| field);
        if let Some(field) = wait.or((!rule.annotations.is_empty()).then_some("annotations")) {
            let error = scope.error(Code::ConflictingFields, field, "applies only to alerts, and this rule records");
            return Err(error.hint("remove it"));
        }
        let refuses_braces = self.settings.evaluator != Evaluator::Unknown && self.settings.dialect.version >= v(3, 2);
        let hint = if refuses_braces && rule.record.contains(['{', '}']) {
            "move what is in braces to labels or expr"
        } else if !self.settings.utf8_names && !label::is_legacy_metric_name(&rule.record) {
            "use letters, digits, underscores and colons"
        } else {
            return Ok(());
        };
        Err(scope.error(Code::InvalidValue, "record", format!("{:?} is not a metric's name", rule.record)).hint(hint))
    }

    fn expression(&self, expr: &Value, scope: &mut Scope) -> Result<Value> {
        let number = expr.as_i64().map(|number| number.to_string());
        let source = expr.as_str().or(number.as_deref()).unwrap_or_default();
        let invalid = |scope: &Scope, error: promql::Error| scope.error(Code::InvalidPromQL, "expr", error.to_string());
        let dialect = &self.settings.dialect;
        let yields = promql::check(source, dialect).map_err(|error| invalid(scope, error))?;
        if !yields.is_instant() {
            let message = format!("yields {yields}, so the rule loads but fails at every evaluation");
            scope.warn(Code::InvalidPromQL, "expr", message);
        }
        let Some(label) = self.enforced_label else { return Ok(expr.clone()) };
        promql::enforce_label(source, dialect, label, scope.namespace)
            .map(Value::from)
            .map_err(|error| invalid(scope, error))
    }

    /// Labels or annotations. Those of an alert are templates.
    fn entries(&self, entries: &Labels, are_labels: bool, alert: &str, scope: &mut Scope) -> Result<Mapping> {
        let mut section = Mapping::new();
        for (name, text) in entries {
            self.check_label_name(name, are_labels, scope)?;
            if alert.is_empty() || self.keeps_template(name, text, alert, scope)? {
                section.set(name, text);
            }
        }
        Ok(section)
    }

    /// Prometheus first parses these as templates when an alert of the group fires.
    fn group_labels(&self, labels: &Labels, scope: &mut Scope) -> Result<Mapping> {
        let mut section = self.entries(labels, true, "", scope)?;
        for (name, text) in labels {
            let keeps = self.keeps_template(name, text, "", scope).unwrap_or_else(|error| {
                scope.report(error.into_warning());
                self.enforced_label.is_none()
            });
            if !keeps {
                section.0.shift_remove(name);
            }
        }
        Ok(section)
    }

    /// A template's query is put together as it runs, so no label can be enforced on it. The alert goes on without it.
    fn keeps_template(&self, name: &str, text: &str, alert: &str, scope: &mut Scope) -> Result<bool> {
        let effects = template::check(text, alert, self.settings.dialect.version)
            .map_err(|why| scope.error(Code::InvalidTemplate, name, why))?;
        let escapes = effects.runs_queries && self.enforced_label.is_some();
        if escapes {
            let error = scope.error(Code::Forbidden, name, "is left out: its query could read other namespaces");
            scope.report(
                error
                    .hint("use $value, or have the workload's excludedFromEnforcement name this object")
                    .into_warning(),
            );
        }
        Ok(!escapes)
    }

    fn check_label_name(&self, name: &str, is_label: bool, scope: &Scope) -> Result<()> {
        let hint = if is_label && name == "__name__" && self.settings.dialect.version >= v(2, 21) {
            "the name comes from alert or record"
        } else if name.is_empty() || !(self.settings.utf8_names || label::is_legacy_name(name)) {
            "use letters, digits and underscores"
        } else {
            return Ok(());
        };
        Err(scope.error(Code::InvalidLabelName, name, format!("{name:?} cannot be used as a name")).hint(hint))
    }

    fn knows(&self, Gate(field, prometheus, thanos): Gate, scope: &mut Scope) -> bool {
        match self.settings.evaluator {
            Evaluator::Prometheus => scope.supports(field, prometheus),
            Evaluator::Thanos => scope.supports(field, thanos),
            Evaluator::Unknown => true,
        }
    }
}

/// Each rule inherits its group's labels, and a group that is cut into several files repeats its head in each.
fn charge_repeats(group: &RuleGroup, scope: &mut Scope) -> Result<()> {
    let labels = group.labels.iter().map(|(name, text)| name.len() + text.len()).sum();
    let length = |text: Option<&str>| text.map_or(0, str::len);
    let head = [
        ("labels", labels),
        ("name", group.name.len()),
        ("interval", length(group.interval.as_deref())),
        ("query_offset", length(group.query_offset.as_deref())),
    ];
    head.into_iter().try_for_each(|(field, bytes): (_, usize)| {
        scope.charge(field, bytes.saturating_mul(group.rules.len()), "it counts for each rule of the group")
    })
}

/// The CRD lets in an empty duration, which stands for none, and one too long for Go.
fn checked_duration<'t>(field: &str, text: Option<&'t str>, scope: &Scope) -> Result<Option<&'t str>> {
    let text = text.filter(|text| !text.is_empty());
    text.map(duration::prometheus).transpose().map_err(|why| scope.error(Code::InvalidDuration, field, why))?;
    Ok(text)
}
