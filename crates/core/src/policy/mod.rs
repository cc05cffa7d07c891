//! A platform team's rules for its tenants' objects, as admission, `lint` and the status apply them.

mod check;
mod containers;
mod content;
mod defaults;
mod destinations;
mod fields;
mod files;
mod format;
mod host;
mod image;
mod namespaces;
#[cfg(test)]
mod tests;

use std::cell::{LazyCell, OnceCell};
use std::sync::Arc;

use narthex_api::{Kind, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use serde_json::{Value, json};

use self::check::Check;
use self::content::Usage;
pub use self::format::Mode;
use self::format::{PolicyRule, Quota};
use crate::cost::budget::Budget;
use crate::index::Index;
use crate::options::Options;

#[derive(Debug, Default)]
pub struct Policy {
    rules: Vec<PolicyRule>,
}

/// What one rule has to say about one object. Without diagnostics, the object passed.
#[derive(Clone, Debug, PartialEq)]
pub struct Breach {
    pub rule: String,
    pub mode: Mode,
    /// Errors only where the rule is enforced.
    pub diagnostics: Vec<Diagnostic>,
}

impl Breach {
    /// The first fault, for a status.
    pub fn summary(&self) -> String {
        let first = self.diagnostics.first().map(ToString::to_string).unwrap_or_default();
        let first: String = first.chars().take(500).collect();
        if self.diagnostics.len() > 1 { format!("{first} (and {} more)", self.diagnostics.len() - 1) } else { first }
    }
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self> {
        format::parse(text).map(|rules| Self { rules })
    }

    pub fn reads_namespace_labels(&self) -> bool {
        self.rules.iter().any(|rule| !rule.namespace_selector.is_empty())
    }

    pub fn has_budgets(&self) -> bool {
        self.rules.iter().any(|rule| rule.budget().is_some())
    }

    /// `None` where they depend on the labels of a namespace that the index has yet to see.
    pub fn budgets(&self, index: &Index, namespace: &str) -> Option<Vec<Budget>> {
        let mut budgets = Vec::new();
        for (selector, budget) in self.rules.iter().filter_map(|rule| Some((&rule.namespace_selector, rule.budget()?)))
        {
            if !selector.is_empty() && !index.has_namespace(namespace) {
                return None;
            }
            budgets.extend(selector.matches(&index.namespace_labels(namespace)).then_some(budget));
        }
        Some(budgets)
    }

    /// The rules that apply there. It copies what they need, so that the index can be unlocked while they run.
    pub fn in_namespace<'p>(&'p self, index: &Index, namespace: &str) -> Local<'p> {
        let labels = LazyCell::new(|| index.namespace_labels(namespace));
        let rules = self.rules.iter().filter(|rule| rule.namespace_selector.matches(&labels)).map(|rule| {
            let is_counted =
                |kind: &Kind| rule.includes(*kind) && rule.quota.as_ref().is_some_and(|quota| quota.counts(*kind));
            let kinds = Kind::ALL.into_iter().filter(is_counted);
            let mut counted: Vec<_> = kinds.flat_map(|kind| index.of_kind(kind, Some(namespace))).cloned().collect();
            counted.sort_by(|a, b| a.id.cmp(&b.id));
            LocalRule { rule, counted, usage: OnceCell::new() }
        });
        Local { rules: rules.collect() }
    }
}

impl PolicyRule {
    fn budget(&self) -> Option<Budget> {
        let series = self.quota.as_ref()?.series?;
        let kinds = Kind::ALL.into_iter().filter(|kind| kind.is_scrape() && self.includes(*kind)).collect();
        Some(Budget { rule: self.name.to_string(), mode: self.mode, series, kinds })
    }
}

/// The rules in force in one namespace.
pub struct Local<'p> {
    rules: Vec<LocalRule<'p>>,
}

struct LocalRule<'p> {
    rule: &'p PolicyRule,
    /// The objects under its quota, sorted by id.
    counted: Vec<Arc<Resource>>,
    usage: OnceCell<Usage>,
}

impl Local<'_> {
    /// Fills in the defaults of enforced rules, the earlier rule's first, and returns the rules that set something.
    pub fn apply_defaults(&self, kind: Kind, object: &mut Value, in_spec_too: bool) -> Vec<&str> {
        let mut used = Vec::new();
        for LocalRule { rule, .. } in self.rules.iter().filter(|local| local.rule.mode == Mode::Enforce) {
            let mut gaps = gaps(rule, kind, object);
            gaps.retain(|gap| in_spec_too || gap.path.first() != Some(&"spec"));
            used.extend((!gaps.is_empty()).then_some(&*rule.name));
            gaps.into_iter().for_each(|gap| gap.fill(object));
        }
        used
    }

    /// The rules that an object breaks as it stands.
    pub fn breaches(&self, resource: &Arc<Resource>, options: &Options) -> Vec<Breach> {
        let mut outcomes = self.judge(resource, None, options);
        outcomes.retain(|outcome| !outcome.diagnostics.is_empty());
        outcomes
    }

    /// The outcome of each rule that concerns an object, which may be replacing a `previous` version of itself.
    pub fn judge(&self, resource: &Arc<Resource>, previous: Option<&Resource>, options: &Options) -> Vec<Breach> {
        let kind = resource.id.kind;
        let object = LazyCell::new(|| json!({"metadata": {"labels": resource.labels}, "spec": spec_of(resource)}));
        let pod = LazyCell::new(|| containers::rendered_pod(resource, options));
        let mut outcomes = Vec::new();
        for local @ LocalRule { rule, .. } in &self.rules {
            let mut found = Vec::new();
            let checks = rule.checks(kind);
            for check in &checks {
                let spec = &object["spec"];
                found.extend(match check {
                    Check::Alerts { labels, annotations } => content::alerts(labels, annotations, spec),
                    Check::MinScrapeInterval(shortest) => {
                        content::intervals(shortest, content::scrape_intervals(kind, spec))
                    }
                    Check::MinRuleInterval(shortest) => {
                        content::intervals(shortest, content::rule_intervals(kind, spec))
                    }
                    Check::Quota(quota) => local.quota_faults(quota, resource, spec, previous),
                    Check::Files(allowed) => files::check(allowed, kind, spec),
                    Check::Destinations(destinations) => destinations.check(spec),
                    Check::OwnNamespace => namespaces::check(&resource.id.namespace, spec),
                    Check::Containers(limits) => match &*pod {
                        Ok(pod) => containers::check(limits, spec, pod),
                        Err(error) => vec![violation(&error.path, "keeps the containers from being checked")],
                    },
                });
            }
            if rule.defaults.is_some() && rule.includes(kind) {
                // A missing default is no fault of the user's, so it never denies.
                found.extend(gaps(rule, kind, &object).into_iter().map(|gap| {
                    violation(gap.path.join("."), "is not set").hint(format!("set it to {}", gap.value)).into_warning()
                }));
            }
            if !checks.is_empty() || !found.is_empty() {
                let diagnostics = found.into_iter().map(|fault| name_the_rule(fault, rule)).collect();
                outcomes.push(Breach { rule: rule.name.to_string(), mode: rule.mode, diagnostics });
            }
        }
        outcomes
    }
}

impl LocalRule<'_> {
    fn quota_faults(
        &self,
        quota: &Quota,
        resource: &Resource,
        spec: &Value,
        previous: Option<&Resource>,
    ) -> Vec<Diagnostic> {
        let kind = resource.id.kind;
        let usage = |resource: &Resource| Usage::of(resource.id.kind, &spec_of(resource));
        let total = *self.usage.get_or_init(|| self.counted.iter().map(|other| usage(other)).sum());
        let stored = self.counted.binary_search_by(|other| other.id.cmp(&resource.id)).ok();
        let others = total.without(stored.map(|index| usage(&self.counted[index])).unwrap_or_default());
        content::quota(quota, kind, Usage::of(kind, spec), previous.map(usage).unwrap_or_default(), others)
    }
}

fn gaps<'p>(rule: &'p PolicyRule, kind: Kind, object: &Value) -> Vec<defaults::Gap<'p>> {
    let defaults = rule.defaults.as_ref().filter(|_| rule.includes(kind));
    defaults.map(|defaults| defaults::gaps(defaults, kind, object)).unwrap_or_default()
}

fn name_the_rule(mut fault: Diagnostic, rule: &PolicyRule) -> Diagnostic {
    fault.message = format!("{} (policy rule {})", fault.message, &*rule.name);
    if rule.mode == Mode::Enforce { fault } else { fault.into_warning() }
}

fn violation(path: impl Into<String>, message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(Code::PolicyViolation, path, message)
}

/// As plain JSON, so that a rule also holds for an object that has other faults.
fn spec_of(resource: &Resource) -> Value {
    resource.decode().unwrap_or_default()
}
