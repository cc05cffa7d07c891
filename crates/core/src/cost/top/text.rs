//! The tables of `narthex top`, for a terminal.

use std::collections::BTreeSet;

use narthex_syntax::yaml;
use serde_json::json;

use super::{Breakdown, Row, Table, View};
use crate::explain::printable;

/// Its title, and how it shows a row.
type Column = (&'static str, fn(&Row) -> String);

const UNKNOWN: &str = "-";
const WORKLOAD: Column = ("WORKLOAD", |row| row.workload.replacen(' ', "/", 1).to_lowercase());
const NAMESPACE: Column = ("NAMESPACE", |row| if row.namespace.is_empty() { "<none>" } else { &row.namespace }.into());
const NAME: Column = ("NAME", |row| format!("{}/{}", row.kind.map_or("job", |it| it.name()).to_lowercase(), row.name));
const INSTANCE: Column = ("INSTANCE", |row| row.instance.clone());
const SERIES: Column = ("SERIES", |row| count(row.series));
const SAMPLES: Column = ("SAMPLES/S", |row| row.samples_per_second.map_or(UNKNOWN.into(), |it| format!("{it:.1}")));
const CHURN: Column = ("CHURN/10M", |row| count(row.churn));
const RULE_TIME: Column =
    ("RULE-TIME", |row| row.rule_seconds.map_or(UNKNOWN.into(), |it| format!("{:.1}ms", it * 1e3)));
const KEPT: Column = ("KEPT", |row| count(row.kept_targets));
const DISCOVERED: Column = ("DISCOVERED", |row| count(row.discovered_targets));
const HELD: Column = ("HELD-BACK", |row| if row.held_back { "yes" } else { "no" }.into());

fn count(count: Option<u64>) -> String {
    count.map_or(UNKNOWN.into(), |count| count.to_string())
}

fn of_rows(view: View, rows: &[Row]) -> String {
    let mut columns = match view {
        View::Namespaces => vec![NAMESPACE, SERIES, SAMPLES, CHURN, RULE_TIME, KEPT, DISCOVERED],
        View::Monitors => vec![NAMESPACE, NAME, SERIES, SAMPLES, CHURN, KEPT, DISCOVERED],
        View::Targets => vec![NAMESPACE, NAME, INSTANCE, SERIES, SAMPLES, CHURN],
        View::Rules => vec![NAMESPACE, NAME, RULE_TIME],
    };
    columns.extend(rows.iter().any(|row| row.held_back).then_some(HELD));
    columns.extend(rows.iter().any(|row| row.workload != rows[0].workload).then_some(WORKLOAD));
    let titles: Vec<_> = columns.iter().map(|(title, _)| *title).collect();
    aligned(&titles, rows.iter().map(|row| columns.iter().map(|(_, show)| show(row)).collect()))
}

fn aligned(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut lines = vec![titles.iter().map(|title| title.to_string()).collect::<Vec<_>>()];
    lines.extend(rows.map(|row| row.iter().map(|cell| printable(cell)).collect()));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..titles.len()).map(width).collect();
    let line = |cells: &Vec<String>| {
        let padding = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + 3 - cell.chars().count());
        cells.iter().zip(&widths).map(padding).collect::<String>().trim_end().to_owned() + "\n"
    };
    lines.iter().map(line).collect()
}

fn of_notes(notes: &BTreeSet<String>) -> impl Iterator<Item = String> {
    notes.iter().map(|note| format!("note: {}", printable(note)))
}

impl Table {
    pub fn to_text(&self) -> String {
        of_rows(self.view, &self.rows)
    }

    pub fn notes(&self) -> Vec<String> {
        of_notes(&self.notes).collect()
    }
}

impl Breakdown {
    pub fn to_text(&self) -> String {
        let mut parts = vec![of_rows(View::Monitors, &self.rows)];
        if !self.metrics.is_empty() {
            let read = |may_be_read| if may_be_read { "maybe" } else { "no" }.to_owned();
            let rows = self.metrics.iter().map(|it| vec![it.name.clone(), it.series.to_string(), read(it.may_be_read)]);
            parts.push(aligned(&["METRIC", "SERIES", "READ"], rows));
        }
        if !self.labels.is_empty() {
            let rows = self.labels.iter().map(|it| vec![it.name.clone(), it.values.to_string(), it.series.to_string()]);
            parts.push(aligned(&["LABEL", "VALUES", "SERIES"], rows));
        }
        if !self.metric_relabelings.is_empty() {
            let saved: u64 = self.metrics.iter().filter(|it| !it.may_be_read).map(|it| it.series).sum();
            let rules = yaml::to_string(&json!({"metricRelabelings": self.metric_relabelings}));
            let advice = format!("# No rule or given dashboard reads these {saved} series. To drop them, append:");
            parts.push(format!("{advice}\n{rules}"));
        }
        parts.join("\n")
    }

    pub fn notes(&self) -> Vec<String> {
        of_notes(&self.notes).collect()
    }
}
