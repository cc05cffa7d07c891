//! What a Prometheus tells of its alerts: their rules, what it does to their labels, and where it sends them.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::slice;
use std::sync::Arc;

use narthex_api::resource::string_map;
use narthex_api::status::{Link, State, Step};
use narthex_api::{Labels, ObjectId, Resource};
use narthex_syntax::json::{items, text, texts};
use narthex_syntax::promql::Dialect;
use narthex_syntax::promql::analysis::{Flow, analyse};
use narthex_syntax::yaml;
use serde_json::Value;

use super::series::{self, Selector};
use super::{AlertLabels, step};
use crate::config::relabel::{Outcome, Pipeline};
use crate::config::rules::RuleSettings;
use crate::status::alerting::{Alerting, Found};
use crate::status::rules::{self, Group};
use crate::workload::{Spec, Workload};

pub struct Prometheus {
    /// The alerting rules of each PrometheusRule.
    pub rules: Vec<(ObjectId, Vec<AlertRule>)>,
    pub outbound: Outbound,
    /// The Alertmanagers that it has found, with `None` for one that it knows by a name.
    pub hosts: BTreeSet<Option<IpAddr>>,
    /// Whether it had found one at the last look. Discovery lapses for some seconds after a reload.
    pub had_hosts: bool,
    pub alerting: Alerting,
}

/// One alerting rule as it runs, on all shards.
pub struct AlertRule {
    pub(super) name: String,
    pub(super) group: String,
    /// The labels of each of its alerts that fires, in order.
    pub(super) firing: BTreeSet<Labels>,
    pub(super) any_alert: AlertLabels,
    pub(super) flow: Flow,
    /// Set where it runs on this shard alone, so that the series of the others are of no use to it.
    pub(super) shard: Option<u32>,
    /// Those to look up, or the step that says why none are.
    pub(super) selectors: Result<Vec<Selector>, Step>,
}

impl AlertRule {
    /// An entry for each of `owners`. `groups` are those of all shards.
    pub fn by_owner(workload: &Workload, owners: &[Arc<Resource>], groups: &[Group]) -> Vec<(ObjectId, Vec<Self>)> {
        let Spec::Prometheus(spec) = &workload.spec else { return Vec::new() };
        let settings = RuleSettings::for_prometheus(spec, workload.version);
        let obstacle = series::obstacle(spec, workload.version);
        let of_owner = |(id, evaluated): (ObjectId, rules::Evaluated)| {
            let alerting = evaluated.rules().filter(|(_, copies)| copies[0].kind == "alerting");
            let read = |(group, copies): (&str, &[&rules::Rule])| {
                let (rule, alerts) = (copies[0], copies.iter().flat_map(|rule| &rule.alerts));
                let analysis = analyse(&rule.query, &Dialect::ANY).unwrap_or_default();
                let selectors = match &obstacle {
                    _ if alerts.clone().next().is_some() => Err(series::yields()),
                    Some(obstacle) => Err(obstacle.clone()),
                    None => Selector::all_of(&rule.query, settings.enforced_label(&id)),
                };
                Self {
                    name: rule.name.clone(),
                    group: group.into(),
                    firing: alerts.filter(|it| it.state == "firing").map(|it| it.labels.clone()).collect(),
                    any_alert: AlertLabels::of_rule(&rule.name, &rule.labels, analysis.shape),
                    flow: analysis.flow,
                    shard: (settings.has_one_shard(&id) && copies.iter().all(|it| it.shard == rule.shard))
                        .then_some(rule.shard),
                    selectors,
                }
            };
            let rules = alerting.map(read).collect();
            (id, rules)
        };
        rules::by_owner(owners, groups).into_iter().map(of_owner).collect()
    }
}

pub fn alertmanager_hosts(found: &Found) -> BTreeSet<Option<IpAddr>> {
    found.iter().map(|url| Some(url.split('/').nth(2)?.parse::<SocketAddr>().ok()?.ip())).collect()
}

/// The part of the loaded configuration that an alert passes.
pub struct Outbound {
    external_labels: Labels,
    alerting: Value,
}

impl Outbound {
    /// From `/api/v1/status/config`. The scrape jobs may be megabytes, and are not parsed.
    pub fn decode(answer: &[u8]) -> Option<Self> {
        let answer: Value = serde_json::from_slice(answer).ok()?;
        let mut is_wanted = false;
        let sections = answer["data"]["yaml"].as_str()?.split_inclusive('\n').filter(|line| {
            if line.starts_with(|c: char| c.is_ascii_alphabetic()) {
                is_wanted = line.starts_with("global:") || line.starts_with("alerting:");
            }
            is_wanted
        });
        Some(Self::new(&yaml::parse_config_with_text(&sections.collect::<String>(), &["external_labels"]).ok()?))
    }

    /// From the content of `prometheus.yaml`.
    pub fn new(config: &Value) -> Self {
        Self { external_labels: string_map(&config["global"]["external_labels"]), alerting: config["alerting"].clone() }
    }

    /// The labels with which an alert leaves for an Alertmanager in this namespace, or why it may not.
    pub fn send(&self, mut alert: AlertLabels, namespace: Option<&str>) -> Result<AlertLabels, Step> {
        self.towards(namespace).apply(&mut alert).map_or(Ok(alert), Err)
    }

    pub(super) fn is_configured(&self) -> bool {
        !items(&self.alerting["alertmanagers"]).is_empty()
    }

    /// The way to an Alertmanager in this namespace, or with `None` to any.
    pub(super) fn towards(&self, namespace: Option<&str>) -> Relabeling<'_> {
        let entries = items(&self.alerting["alertmanagers"]);
        let looks_there = |entry: &&Value| {
            let discoveries = items(&entry["kubernetes_sd_configs"]).iter();
            discoveries.flat_map(|it| texts(&it["namespaces"]["names"])).any(|name| Some(name) == namespace)
        };
        let mut fitting: Vec<_> = entries.iter().filter(looks_there).collect();
        if fitting.is_empty() {
            fitting.extend(entries);
        }
        let mut own: Vec<_> = fitting.iter().map(|entry| items(&entry["alert_relabel_configs"])).collect();
        own.dedup();
        let rules = items(&self.alerting["alert_relabel_configs"]).iter().chain(own.first().copied().unwrap_or(&[]));
        let rules = rules.map(|rule| (rule, Pipeline::new(slice::from_ref(rule)))).collect();
        Relabeling { external_labels: &self.external_labels, rules, is_ambiguous: own.len() > 1 }
    }
}

pub(super) struct Relabeling<'a> {
    external_labels: &'a Labels,
    rules: Vec<(&'a Value, Pipeline<'a>)>,
    /// Whether entries with different rules may lead to this Alertmanager.
    is_ambiguous: bool,
}

impl Relabeling<'_> {
    /// Gives the alert the labels that it leaves with. Returns a step where it may not leave.
    pub fn apply(&mut self, alert: &mut AlertLabels) -> Option<Step> {
        let unknown = |finding: &str| Some(step(Link::Labels, State::Unknown, finding, ""));
        alert.add_external(self.external_labels);
        if self.is_ambiguous {
            return unknown(
                "the Prometheus has different alertRelabelings for Alertmanagers that cannot be told apart",
            );
        }
        let mut doubt = None;
        for (rule, pipeline) in &mut self.rules {
            let (action, target) = (text(&rule["action"]), text(&rule["target_label"]));
            let read: Vec<_> =
                texts(&rule["source_labels"]).chain(action.ends_with("equal").then_some(target)).collect();
            if let Some(label) = read.iter().find(|label| alert.get(label).is_none()) {
                if action.starts_with("keep") || action.starts_with("drop") {
                    doubt = unknown(&format!("alert relabeling may drop it, by the {label} that it has when it fires"));
                } else {
                    alert.set(target, None);
                }
                continue;
            }
            match pipeline.apply(alert.certain()) {
                Some(Outcome::Kept(labels)) => alert.replace_certain(&labels),
                Some(Outcome::Dropped { .. }) => {
                    let finding = format!("the Prometheus's alert relabeling drops it, by {}", read.join(", "));
                    let fix =
                        "change those labels, or the Prometheus's alertRelabelings or additionalAlertRelabelConfigs";
                    return Some(step(Link::Labels, State::Broken, finding, fix));
                }
                None => return unknown("the Prometheus's alert relabeling is too costly to follow"),
            }
        }
        doubt
    }
}
