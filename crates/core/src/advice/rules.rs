//! Why a rule will yield nothing, or an alert will fire wrongly.

use std::collections::HashMap;
use std::time::Duration;

use narthex_api::rule::{PrometheusRuleSpec, Rule};
use narthex_api::{Labels, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic};
use narthex_syntax::promql::analysis::{Analysis, Condition, Flow, Oddity, Samples, Series, Window, analyse};
use narthex_syntax::{duration, promql, re2, template};

use super::warning;
use crate::config::rules::RuleSettings;

/// A monitor may scrape more often than its workload does by default, so only ranges up to this long are judged
/// without the monitors.
const SURELY_SHORT: Duration = Duration::from_secs(30);
/// Stands for the interval of a workload that is not known.
const BRISK_INTERVAL: Duration = Duration::from_secs(15);
/// A group's labels are copied for each of its rules.
const MAX_GROUP_LABELS: usize = 100;
/// Each rule that reads a metric looks at all that record it.
const MAX_RECORDERS: usize = 100;
/// Patterns are compiled only while that is cheap.
const MAX_PATTERN_BYTES: usize = 100;

/// A rule as it runs under one workload.
pub struct Analysed {
    /// As in `spec.groups[0].rules[1]`.
    pub path: String,
    pub rule: Rule,
    /// With its group's, and the enforced one.
    pub labels: Labels,
    /// Of the expression with the enforced label.
    pub analysis: Analysis,
}

/// Rules that agree in this yield the same.
pub type Identity = (String, String, Option<String>, Labels, String);

impl Analysed {
    pub fn identity(&self) -> Identity {
        let Rule { record, alert, pending_for, .. } = &self.rule;
        let wait = pending_for.as_deref().map(str::to_owned);
        (record.clone(), alert.clone(), wait, self.labels.clone(), self.analysis.printed.clone())
    }

    pub fn is_alert(&self) -> bool {
        !self.rule.alert.is_empty()
    }

    pub fn warn(&self, code: Code, field: &str, message: impl Into<String>, hint: impl Into<String>) -> Diagnostic {
        warning(code, &format!("{}.{field}", self.path), message, hint)
    }

    /// `earlier` names the rule of which this is a copy.
    pub fn repeats(&self, earlier: &str) -> Diagnostic {
        let field = if self.is_alert() { "alert" } else { "record" };
        self.warn(Code::DuplicateRule, field, format!("has the expression and labels of {earlier}"), "remove one")
    }

    /// The first range of scraped samples that is too short. `judge` gives the interval for which a range is.
    pub fn short_range(&self, judge: impl Fn(&Series, f64) -> Option<Duration>) -> Option<Diagnostic> {
        let mut windows = self.analysis.windows.iter().filter(|window| window.samples == Samples::Scraped);
        let (Window { function, range, .. }, interval) =
            windows.find_map(|it| Some((it, judge(&self.analysis.series[it.series], it.range)?)))?;
        let [every, enough] = [interval, interval.saturating_mul(4)].map(duration::format);
        let message = format!("{function} needs two samples, which {} lacks at a scrape every {every}", span(*range));
        Some(self.warn(
            Code::ShortRange,
            "expr",
            message,
            format!("use a range of {enough} or more, or scrape more often"),
        ))
    }

    /// As far as can be told without the monitors.
    pub fn short_for_default(&self, settings: &RuleSettings) -> Option<Diagnostic> {
        let interval = settings.data.scrape_interval.unwrap_or(BRISK_INTERVAL);
        self.short_range(|_, range| (range <= interval.min(SURELY_SHORT).as_secs_f64()).then_some(interval))
    }

    /// A bound that Prometheus 3 stores otherwise, unless the expression also asks for it in that way.
    pub fn outdated_bound(&self) -> Option<Diagnostic> {
        let series = &self.analysis.series;
        let mut bounds = series.iter().flat_map(|it| it.conditions.iter().filter_map(|one| whole_bound(it, one)));
        let (label, whole) =
            bounds.find(|(label, whole)| !self.analysis.printed.contains(&format!("{label}=\"{whole}.0\"")))?;
        let message = format!("asks for {label}=\"{whole}\", which Prometheus 3 stores as \"{whole}.0\"");
        Some(self.warn(Code::EmptyResult, "expr", message, format!("write {label}=~\"{whole}(\\\\.0)?\"")))
    }

    /// For each template of an alert, the first label that it prints and that the result `lacks`.
    pub fn missing_labels(&self, lacks: impl Fn(&str) -> bool) -> Vec<Diagnostic> {
        let of_template = |(field, text): (String, &str)| {
            let label = template::uses(text).labels.into_iter().find(|label| *label != "__name__" && lacks(label))?;
            let message = format!("prints the label {label}, which the expression's result never has");
            let hint = if self.labels.contains_key(label) && field != format!("labels.{label}") {
                "write its value: $labels has only those of the result, not the rule's own"
            } else if self.analysis.printed.starts_with("absent") {
                "write its value: absent has only the labels that its selector sets with ="
            } else {
                "keep it with by(...) or on(...), or leave it out"
            };
            Some(self.warn(Code::MissingLabel, &field, message, hint))
        };
        self.templates().filter_map(of_template).collect()
    }

    /// An alert's, each with its field.
    fn templates(&self) -> impl Iterator<Item = (String, &str)> {
        let sections = [("labels", &self.rule.labels), ("annotations", &self.rule.annotations)];
        sections.into_iter().filter(|_| self.is_alert()).flat_map(|(section, entries)| {
            let templates = entries.iter().filter(|(_, text)| text.contains("{{"));
            templates.map(move |(name, text)| (format!("{section}.{name}"), text.as_str()))
        })
    }
}

/// What some rules record.
pub struct Recorded<'a>(HashMap<&'a str, Vec<&'a Analysed>>);

impl<'a> Recorded<'a> {
    pub fn new(rules: impl IntoIterator<Item = &'a Analysed>) -> Self {
        let mut recorders = HashMap::<_, Vec<_>>::new();
        for rule in rules.into_iter().filter(|rule| !rule.is_alert()) {
            recorders.entry(&*rule.rule.record).or_default().push(rule);
        }
        Self(recorders)
    }

    /// Whether the metric is recorded, and always without the label.
    pub fn drops(&self, series: &Series, label: &str) -> bool {
        self.always(series, |rule| rule.analysis.shape.lacks(label) && !rule.labels.contains_key(label))
    }

    fn always(&self, series: &Series, holds: impl Fn(&Analysed) -> bool) -> bool {
        let recorders = self.0.get(&*series.metric).filter(|recorders| recorders.len() <= MAX_RECORDERS);
        recorders.is_some_and(|recorders| recorders.iter().all(|rule| holds(rule)))
    }
}

/// Without the rules that do not parse.
pub fn analysed(resource: &Resource, settings: &RuleSettings) -> Vec<Analysed> {
    let Ok(spec) = resource.decode::<PrometheusRuleSpec>() else { return Vec::new() };
    let (enforced, namespace) = (settings.enforced_label(&resource.id), &*resource.id.namespace);
    let mut all = Vec::new();
    for (group_index, group) in spec.groups.into_iter().enumerate() {
        if group.labels.len() > MAX_GROUP_LABELS {
            continue;
        }
        all.extend(group.rules.into_iter().enumerate().filter_map(|(index, rule)| {
            let (source, dialect) = (rule.expr.as_str()?, &settings.dialect);
            let analysis = match enforced {
                Some(label) => analyse(&promql::enforce_label(source, dialect, label, namespace).ok()?, dialect)?,
                None => analyse(source, dialect)?,
            };
            let mut labels = group.labels.clone();
            labels.extend(rule.labels.clone());
            labels.extend(enforced.map(|label| (label.to_owned(), namespace.to_owned())));
            Some(Analysed { path: format!("spec.groups[{group_index}].rules[{index}]"), rule, labels, analysis })
        }));
    }
    all
}

pub fn check(resource: &Resource, settings: &RuleSettings) -> Vec<Diagnostic> {
    let (mut found, mut seen) = (Vec::new(), HashMap::<_, String>::new());
    let rules = analysed(resource, settings);
    let recorded = Recorded::new(&rules);
    for rule in &rules {
        // The analysis takes a name without a colon for a scraped one, which has a job.
        let may_lack_job = rule.analysis.series.iter().any(|it| it.is_scraped() && recorded.drops(it, "job"));
        let is_sure =
            |oddity: &&Oddity| !matches!(oddity, Oddity::Unmatched { label, .. } if label == "job" && may_lack_job);
        found.extend(rule.analysis.oddities.iter().find(is_sure).map(|oddity| of_oddity(rule, oddity)));
        let empty = rule.analysis.series.iter().find_map(|series| of_series(rule, series, settings));
        found.extend(empty.or_else(|| rule.outdated_bound().filter(|_| settings.data.has_float_bounds)));
        found.extend(rule.short_for_default(settings).or_else(|| short_subquery(rule)));
        found.extend(on_shards(rule).filter(|_| settings.data.is_sharded && !settings.has_one_shard(&resource.id)));
        if let Some(label) = settings.enforced_label(&resource.id) {
            found.extend(overwritten(rule, settings, label, &resource.id.namespace));
        }
        if rule.is_alert() {
            found.extend(always_fires(rule, &recorded));
            found.extend(values_in_labels(rule));
            found.extend(rule.missing_labels(|label| rule.analysis.shape.lacks(label)));
        } else {
            found.extend(rule.rule.labels.iter().filter(|(_, text)| text.contains("{{")).map(|(name, _)| {
                let message = "is recorded as it is written: only an alert's labels are templates";
                rule.warn(Code::NoEffect, &format!("labels.{name}"), message, "use label_replace in expr")
            }));
        }
        let first = seen.entry(rule.identity()).or_insert_with(|| rule.path.clone());
        found.extend((*first != rule.path).then(|| rule.repeats(first)));
    }
    found
}

fn of_oddity(rule: &Analysed, oddity: &Oddity) -> Diagnostic {
    let (code, message, hint) = match oddity {
        Oddity::RateOfAggregate { function, aggregation } => (
            Code::RateOfAggregate,
            format!("takes {function} of a {aggregation}, which jumps whenever one of its series restarts or goes"),
            format!("write {aggregation}({function}(...))"),
        ),
        Oddity::Unmatched { operator, label } => (
            Code::EmptyResult,
            format!("the two sides of {operator} always differ in the label {label}, so no series ever match"),
            "name the labels that they share in on(...)".into(),
        ),
        Oddity::BelowLeast { source, least } => (
            Code::EmptyResult,
            format!("has a comparison that never holds, as {source} yields nothing below {least}"),
            match *source {
                "absent" | "absent_over_time" => "remove the comparison",
                _ if *least > 0.0 => "to tell that there is no series, use absent",
                _ => "correct the bound",
            }
            .into(),
        ),
        Oddity::WithoutBounds { function } => (
            Code::EmptyResult,
            format!("{function} gets buckets without the label le, and yields nothing for them"),
            "keep le with by(...)".into(),
        ),
        Oddity::Percentile { function, written } => (
            Code::InvalidValue,
            format!("{function} yields +Inf for {written}, whatever the samples are"),
            "write a quantile from 0 to 1, such as 0.99".into(),
        ),
    };
    rule.warn(code, "expr", message, hint)
}

fn of_series(rule: &Analysed, series: &Series, settings: &RuleSettings) -> Option<Diagnostic> {
    let empty = |message: String, hint: String| Some(rule.warn(Code::EmptyResult, "expr", message, hint));
    let (metric, data) = (&series.metric, &settings.data);
    if let Some(label) = series.contradiction() {
        let message = format!("no value of {label} passes all the matchers of {metric}");
        return empty(message, format!("for a choice, write {label}=~\"a|b\""));
    }
    if let Some(retention) = data.retention.filter(|retention| series.offset > retention.as_secs_f64()) {
        let (offset, kept) = (span(series.offset), duration::format(retention));
        let message = format!("reads {metric} of {offset} ago, and the workload keeps {kept}");
        return empty(message, "shorten the offset, or raise the workload's retention".into());
    }
    let label = &series.conditions.iter().find(|condition| condition.is_misread_pattern())?.label;
    empty(format!("compares {label} with a pattern, which = takes letter by letter"), format!("write {label}=~"))
}

/// A bucket's or quantile's bound that is asked for only as a whole number.
fn whole_bound<'c>(series: &Series, condition: &'c Condition) -> Option<(&'c str, &'c str)> {
    let is_bound = match &*condition.label {
        "le" => series.metric.contains("_bucket"),
        "quantile" => series.is_scraped(),
        _ => false,
    };
    // From a million on, a bound is written with an exponent.
    let is_whole = |value: &&str| value.parse::<u32>().is_ok_and(|number| number < 1_000_000);
    Some((&condition.label, condition.choices().filter(|_| is_bound)?.into_iter().find(is_whole)?))
}

fn short_subquery(rule: &Analysed) -> Option<Diagnostic> {
    let is_short = |window: &&Window| matches!(window.samples, Samples::Stepped(step) if window.range <= step);
    let Window { function, range, .. } = rule.analysis.windows.iter().find(is_short)?;
    let message = format!("{function} needs two samples, and the subquery's {} holds one step", span(*range));
    Some(rule.warn(Code::ShortRange, "expr", message, "make the range twice the step or more"))
}

fn overwritten(rule: &Analysed, settings: &RuleSettings, label: &str, namespace: &str) -> Vec<Diagnostic> {
    let written = rule.rule.expr.as_str().and_then(|source| analyse(source, &settings.dialect)).unwrap_or_default();
    let mut conditions = written.series.iter().flat_map(|series| &series.conditions);
    let in_expr = conditions.any(|condition| condition.label == label && means_others(condition, namespace));
    let in_labels = rule.rule.labels.get(label).is_some_and(|value| value != namespace && !value.contains("{{"));
    let fields = [in_expr.then(|| "expr".to_owned()), in_labels.then(|| format!("labels.{label}"))];
    let message = format!("names another {label}, which the workload replaces with {label}=\"{namespace}\"");
    let hint = "move the rule there, or have the workload's excludedFromEnforcement name this object";
    fields.iter().flatten().map(|field| rule.warn(Code::Overwritten, field, &message, hint)).collect()
}

/// Whether a matcher asks for another value than this one, or refuses it.
fn means_others(condition: &Condition, value: &str) -> bool {
    if let Some(choices) = condition.choices() {
        return choices.iter().any(|choice| *choice != value && !choice.is_empty()) || !choices.contains(&value);
    }
    let pattern = &*condition.value;
    let is_cheap = pattern.len() <= MAX_PATTERN_BYTES && !pattern.contains(['{', '\\']);
    match condition.operator {
        "=~" | "!~" if is_cheap && !matches!(pattern, ".*" | ".+") => {
            re2::anchored(pattern).is_ok_and(|regex| regex.is_match(value) == (condition.operator == "!~"))
        }
        _ => condition.excludes(value),
    }
}

fn always_fires(rule: &Analysed, recorded: &Recorded) -> Option<Diagnostic> {
    let is_tested = |series| recorded.always(series, |recorder| recorder.analysis.flow == Flow::Filtered);
    let message = "filters nothing out, so the alert fires whatever the value is, even 0";
    (rule.analysis.flow == Flow::Measured && !rule.analysis.series.iter().any(is_tested))
        .then(|| rule.warn(Code::AlwaysFires, "expr", message, "end it with a comparison such as > 0, without bool"))
}

/// What a shard records of its own targets can be added up later, so only an alert's totals count.
fn on_shards(rule: &Analysed) -> Option<Diagnostic> {
    let message = match rule.analysis.census.filter(|_| rule.is_alert()) {
        Some(function) => {
            format!("each shard evaluates {function} over its own targets alone, and misses those of the others")
        }
        None if rule.analysis.joins_jobs => {
            "matches the series of two jobs, whose targets may be on different shards".into()
        }
        None => return None,
    };
    Some(rule.warn(Code::WrongOnShards, "expr", message, "have a ThanosRuler evaluate it over all shards"))
}

fn values_in_labels(rule: &Analysed) -> impl Iterator<Item = Diagnostic> {
    let message = "holds the value, so each change of it ends the alert and starts another";
    let holders =
        rule.templates().filter(|(field, text)| field.starts_with("labels.") && template::uses(text).prints_value);
    holders.map(move |(field, _)| rule.warn(Code::ValueInLabel, &field, message, "move it to the annotations"))
}

fn span(seconds: f64) -> String {
    duration::format(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}
