//! `narthex top`: who costs what, as far as the user may see.
//!
//! It starts from the objects that the user may read, and shows figures of those alone. It asks their servers, and goes
//! by their statuses where it may not.

mod breakdown;
mod dashboard;
mod readers;
mod survey;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use narthex_api::{Kind, ObjectId};
use serde::Serialize;

pub use self::breakdown::{Breakdown, breakdown};
pub use self::readers::Readers;
use self::survey::Survey;
use super::Cost;
use crate::explain::ClusterView;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    Namespaces,
    Monitors,
    Targets,
    Rules,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Series,
    Samples,
    Churn,
    RuleTime,
    Discovered,
}

#[derive(Debug, Serialize)]
pub struct Table {
    view: View,
    rows: Vec<Row>,
    /// What is missing from the rows, and why.
    notes: BTreeSet<String>,
}

/// A figure that is not known is `None`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    workload: String,
    /// Empty for a job that belongs to no object.
    namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<Kind>,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    instance: String,
    series: Option<u64>,
    samples_per_second: Option<f64>,
    churn: Option<u64>,
    rule_seconds: Option<f64>,
    kept_targets: Option<u64>,
    discovered_targets: Option<u64>,
    held_back: bool,
    /// Whether the figures are the rounded ones of a status.
    from_status: bool,
}

impl Row {
    fn of(workload: &ObjectId, object: &ObjectId) -> Self {
        let (namespace, name) = (object.namespace.to_string(), object.name.to_string());
        Self { workload: workload.to_string(), namespace, kind: Some(object.kind), name, ..Self::default() }
    }

    fn costing(self, cost: Option<Cost>) -> Self {
        let (series, churn) = (cost.map(|it| it.series), cost.map(|it| it.churn));
        Self { series, churn, samples_per_second: cost.map(|it| it.samples_per_second), ..self }
    }

    fn add(&mut self, other: &Self) {
        fn add<T: Copy + std::ops::Add<Output = T>>(total: &mut Option<T>, part: Option<T>) {
            *total = total.iter().copied().chain(part).reduce(|total, part| total + part);
        }
        add(&mut self.series, other.series);
        add(&mut self.samples_per_second, other.samples_per_second);
        add(&mut self.churn, other.churn);
        add(&mut self.rule_seconds, other.rule_seconds);
        add(&mut self.kept_targets, other.kept_targets);
        add(&mut self.discovered_targets, other.discovered_targets);
        self.held_back |= other.held_back;
        self.from_status |= other.from_status;
    }

    fn weight(&self, order: Order) -> f64 {
        let count = |count: Option<u64>| count.map(|count| count as f64);
        let figure = match order {
            Order::Series => count(self.series),
            Order::Samples => self.samples_per_second,
            Order::Churn => count(self.churn),
            Order::RuleTime => self.rule_seconds,
            Order::Discovered => count(self.discovered_targets),
        };
        figure.unwrap_or(-1.0)
    }
}

/// In one namespace, or with `None` in all. The heaviest come first.
pub fn table(cluster: &dyn ClusterView, view: View, namespace: Option<&str>, order: Order) -> Result<Table, String> {
    let is_shown = |kind: &Kind| match view {
        View::Namespaces => kind.is_scrape() || *kind == Kind::PrometheusRule,
        View::Monitors | View::Targets => kind.is_scrape(),
        View::Rules => *kind == Kind::PrometheusRule,
    };
    let survey = Survey::of_kinds(cluster, Kind::ALL.into_iter().filter(is_shown), namespace)?;
    let (mut rows, notes) = survey.rows(view);
    if view == View::Namespaces {
        rows = by_namespace(&rows);
    }
    rows.sort_by(|a, b| b.weight(order).total_cmp(&a.weight(order)));
    Ok(Table { view, rows, notes })
}

fn by_namespace(rows: &[Row]) -> Vec<Row> {
    let mut totals = BTreeMap::new();
    for row @ Row { workload, namespace, .. } in rows {
        let empty = || Row { workload: workload.clone(), namespace: namespace.clone(), ..Row::default() };
        totals.entry((namespace, workload)).or_insert_with(empty).add(row);
    }
    totals.into_values().collect()
}

impl Table {
    pub fn truncate(&mut self, rows: usize) {
        self.rows.truncate(rows);
    }
}
