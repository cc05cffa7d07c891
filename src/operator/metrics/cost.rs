//! The series about what objects cost. There is at most one of each for an object and a workload, and none for a target.

use std::collections::BTreeMap;

use super::objects::{Labels, State, Targets, known, monitor, rule, under};

/// A map, since workloads of two kinds may have the same name, and so the same labels.
pub type Gauge = (&'static str, &'static str, BTreeMap<Labels, f64>);

pub fn gauges(state: &State) -> [Gauge; 6] {
    let of_monitors = |value: fn(&Targets) -> Option<f64>| {
        let all = known(&state.targets);
        all.filter_map(|(workload, one)| Some((monitor(workload, &one.id, &[]), value(one)?))).collect()
    };
    let rule_time = known(&state.rules).map(|(workload, one)| (rule(workload, &one.id, &[]), one.seconds));
    let mut budgets = BTreeMap::new();
    for (workload, all) in &state.budgets {
        for (namespace, budget) in all.iter().flat_map(|(namespace, own)| own.iter().map(move |it| (namespace, it))) {
            let mode = format!("{:?}", budget.mode).to_lowercase();
            let labels = [("monitor_namespace", &**namespace), ("rule", &budget.rule), ("mode", &mode)];
            budgets.insert(under(workload, &[&labels]), budget.series as f64);
        }
    }
    [
        ("narthex_monitor_series", "The series of a scrape object.", of_monitors(|it| Some(it.cost?.series as f64))),
        (
            "narthex_monitor_samples_per_second",
            "The samples that a scrape object adds in a second.",
            of_monitors(|it| Some(it.cost?.samples_per_second)),
        ),
        (
            "narthex_monitor_series_churn",
            "The series of a scrape object that were new in the last ten minutes.",
            of_monitors(|it| Some(it.cost?.churn as f64)),
        ),
        (
            "narthex_monitor_discovered_targets",
            "The targets of a scrape object before relabeling.",
            of_monitors(|it| Some(it.discovered? as f64)),
        ),
        ("narthex_rules_evaluation_seconds", "How long one evaluation of a PrometheusRule takes.", rule_time.collect()),
        ("narthex_series_budget", "The series that a policy rule allows a namespace.", budgets),
    ]
}
