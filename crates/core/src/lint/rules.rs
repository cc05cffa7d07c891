//! A workload's rules against each other, against its monitors, and against the routes that their alerts take.

use std::collections::HashMap;
use std::time::Duration;

use narthex_api::{Kind, Labels, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic};
use narthex_syntax::duration;
use narthex_syntax::json::items;
use narthex_syntax::promql::analysis::Series;
use serde_json::Value;

use super::inventory::Inventory;
use super::{routes, targets};
use crate::advice::monitors::endpoints_field;
use crate::advice::rules::{Analysed, Recorded, analysed};
use crate::config::Scope;
use crate::config::rules::RuleSettings;
use crate::config::rules::overrides::{OverrideSet, OverrideSettings};
use crate::index::Inputs;
use crate::paging::Routing;
use crate::workload::{Spec, Workload};

/// `None` for a workload that evaluates no rules.
pub fn settings(workload: &Workload) -> Option<RuleSettings> {
    match &workload.spec {
        Spec::Prometheus(spec) => Some(RuleSettings::for_prometheus(spec, workload.version)),
        Spec::ThanosRuler(spec) => Some(RuleSettings::for_thanos(spec, workload.version)),
        Spec::PrometheusAgent(_) | Spec::Alertmanager(_) => None,
    }
}

#[derive(Default)]
pub(super) struct Comparison {
    pub found: Vec<(ObjectId, Diagnostic)>,
    /// What an object seemed to show by itself, and the monitors prove wrong.
    pub disproved: Vec<(ObjectId, Diagnostic)>,
}

/// `routings` are those of all the Alertmanagers that get its alerts, or none.
pub(super) fn check_under(inputs: &Inputs, inventory: &Inventory, routings: &[&Routing]) -> Comparison {
    let workload = &inputs.workload;
    let Some(settings) = settings(workload) else { return Comparison::default() };
    let objects = inputs.selected.iter().filter(|resource| resource.id.kind == Kind::PrometheusRule);
    let under = OverrideSettings { rules: settings.clone(), home: Some(workload.resource.id.namespace.clone()) };
    let (overrides, _) = OverrideSet::checked(&inputs.selected, under, workload.version, &inputs.sources);
    let running = |object: &Resource| {
        let scope = Scope::new(&object.id.namespace, workload.version, &inputs.sources);
        let Some(applied) = overrides.apply(object, &scope) else { return analysed(object, &settings) };
        analysed(&applied.resource, &settings).into_iter().filter(|rule| !applied.is_disabled(&rule.path)).collect()
    };
    let rules: Vec<_> = objects.flat_map(|it| running(it).into_iter().map(|rule| (&it.id, rule))).collect();
    let recorded = Recorded::new(rules.iter().map(|(_, rule)| rule));
    let scraping = Scraping::new(inputs, inventory, &settings);
    let external = workload.common().map_or_else(Labels::new, |common| {
        let own = common.prometheus_external_label_name.as_deref().unwrap_or("prometheus");
        let value = format!("{}/{}", workload.resource.id.namespace, workload.resource.id.name);
        common.external_labels.clone().into_iter().chain([(own.into(), value)]).collect()
    });

    let (mut comparison, mut seen) = (Comparison::default(), HashMap::new());
    for (id, rule) in &rules {
        let (first, path) = *seen.entry(rule.identity()).or_insert((id, &rule.path));
        let short_range = rule
            .short_range(|series, range| scraping.interval(series).filter(|every| range < 2.0 * every.as_secs_f64()));
        let disproved = [
            rule.short_for_default(&settings).filter(|_| short_range.is_none() && scraping.shortest.is_some()),
            rule.outdated_bound().filter(|_| scraping.rewrites_bounds),
        ];
        let own = [
            (first != id).then(|| rule.repeats(&format!("{path} of {first}"))),
            unrecorded_label(rule, &recorded),
            short_range,
            routes::check(rule, &id.namespace, &external, routings),
        ];
        let own =
            own.into_iter().flatten().chain(rule.missing_labels(|label| is_never_recorded(rule, label, &recorded)));
        let of_object = |diagnostic| ((*id).clone(), diagnostic);
        comparison.found.extend(own.map(of_object));
        comparison.disproved.extend(disproved.into_iter().flatten().map(of_object));
    }
    comparison
}

/// A matcher on a label that no rule which records the metric keeps.
fn unrecorded_label(rule: &Analysed, recorded: &Recorded) -> Option<Diagnostic> {
    rule.analysis.series.iter().filter(|series| !series.is_scraped()).find_map(|series| {
        let label = &series.conditions.iter().find(|it| it.excludes("") && recorded.drops(series, &it.label))?.label;
        let message =
            format!("asks {} for the label {label}, which the rule that records it does not keep", series.metric);
        Some(rule.warn(Code::EmptyResult, "expr", message, "keep it there with by(...), or remove the matcher"))
    })
}

/// Whether all that the rule reads is recorded without the label, and it does not make one of that name itself.
fn is_never_recorded(rule: &Analysed, label: &str, recorded: &Recorded) -> bool {
    let (series, printed) = (&rule.analysis.series, &rule.analysis.printed);
    let may_make_it =
        printed.contains(&format!("\"{label}\"")) || printed.contains("absent") || printed.contains("info(");
    !series.is_empty() && !may_make_it && series.iter().all(|it| !it.is_scraped() && recorded.drops(it, label))
}

/// What a workload's monitors tell of its samples.
#[derive(Default)]
struct Scraping {
    /// `None` where the workload selects no monitor of the input, or has jobs that are not looked at.
    shortest: Option<Duration>,
    /// The shortest interval for each value of the label `job` that can be told.
    by_job: HashMap<String, Duration>,
    /// Whether a monitor writes `le` or `quantile`, as is done to keep the form of Prometheus 2.
    rewrites_bounds: bool,
}

impl Scraping {
    fn new(inputs: &Inputs, inventory: &Inventory, settings: &RuleSettings) -> Self {
        let mut scraping = Self::default();
        let (Some(default), Some(common)) = (settings.data.scrape_interval, inputs.workload.common()) else {
            return scraping;
        };
        for resource in inputs.selected.iter().filter(|resource| resource.id.kind.is_scrape()) {
            let spec = resource.decode::<Value>().unwrap_or_default();
            let holders = spec.get(endpoints_field(resource.id.kind)).map_or(std::slice::from_ref(&spec), items);
            let interval = |holder: &Value| {
                let written = holder["interval"].as_str().or(holder["scrapeInterval"].as_str());
                written.and_then(|text| duration::prometheus(text).ok()).filter(|it| !it.is_zero()).unwrap_or(default)
            };
            let mut rules = holders.iter().flat_map(|holder| items(&holder["metricRelabelings"]));
            scraping.rewrites_bounds |=
                rules.any(|rule| matches!(rule["targetLabel"].as_str(), Some("le" | "quantile")));
            let Some(own) = holders.iter().map(interval).min() else { continue };
            if common.additional_scrape_configs.is_none() {
                scraping.shortest = Some(scraping.shortest.unwrap_or(default).min(own));
            }
            for job in targets::jobs(resource, inventory, common.ignore_namespace_selectors) {
                scraping.by_job.entry(job).and_modify(|known| *known = own.min(*known)).or_insert(own);
            }
        }
        scraping
    }

    fn interval(&self, series: &Series) -> Option<Duration> {
        series.job().and_then(|job| self.by_job.get(job).copied()).or(self.shortest)
    }
}
