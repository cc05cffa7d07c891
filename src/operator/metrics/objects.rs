//! The series about objects. They are derived at each scrape, so none outlives its object.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Mutex;

use narthex_api::status::{self, Condition, Link, Notifications, Paging};
use narthex_api::{Kind, ObjectId};
use narthex_core::cost::Cost;
use narthex_core::cost::budget::Budgets;
use narthex_core::status::{ConditionStatus, ConditionType, Seen};
use narthex_core::sync::lock;
use narthex_schema::diagnostic::Code;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue};
use prometheus_client::metrics::MetricType;

use super::{CONTROLLERS, controller, cost};

const CONDITION_GAUGES: [(Kind, &str); 4] = [
    (Kind::Prometheus, "prometheus_operator_prometheus_status_condition"),
    (Kind::PrometheusAgent, "prometheus_operator_prometheus_agent_status_condition"),
    (Kind::Alertmanager, "prometheus_operator_alertmanager_status_condition"),
    (Kind::ThanosRuler, "prometheus_operator_thanos_ruler_status_condition"),
];

/// The status of each condition that narthex writes. Those of others are left out, since they may be any number.
pub fn condition_states(conditions: &[Condition]) -> Vec<(ConditionType, String)> {
    use ConditionType::{
        AlertmanagerLive, Available, ConfigLoaded, PolicyCompliant, Ready, Reconciled, RemoteWriteKeepingUp,
    };
    let state = |kind: ConditionType| Some((kind, kind.find_in(conditions)?.status.clone()));
    [Available, Reconciled, ConfigLoaded, PolicyCompliant, AlertmanagerLive, RemoteWriteKeepingUp, Ready]
        .into_iter()
        .filter_map(state)
        .collect()
}

/// How the last reconcile of a workload left it.
#[derive(Debug, Default)]
pub struct WorkloadState {
    pub failed: bool,
    pub replicas: i64,
    pub shards: i64,
    /// How many objects of each kind it uses.
    pub selected: Vec<(Kind, usize)>,
    /// The objects that it selects and cannot use, each with the code of its first error.
    pub rejected: Vec<(ObjectId, Code)>,
    /// The objects of which it runs an earlier revision.
    pub kept: Vec<ObjectId>,
}

/// What one scrape object gives one workload to scrape.
#[derive(Clone, Debug)]
pub struct Targets {
    pub id: ObjectId,
    pub up: usize,
    pub down: usize,
    /// The `job` and `namespace` labels of those targets, by which a dashboard finds their series.
    pub jobs: Vec<(String, String)>,
    pub cost: Option<Cost>,
    /// The targets before relabeling.
    pub discovered: Option<u64>,
}

/// How the rules of one PrometheusRule fare in one Prometheus.
#[derive(Clone, Debug)]
pub struct Rules {
    pub id: ObjectId,
    pub healthy: i32,
    pub failing: i32,
    pub total: i32,
    pub firing: i32,
    /// Of their last evaluation.
    pub seconds: f64,
}

/// An alerting rule that fires and reaches nobody.
#[derive(Clone, Debug)]
pub struct Unreached {
    id: ObjectId,
    alert: String,
    /// Where it ends.
    link: Link,
}

impl Unreached {
    pub fn all_of(id: &ObjectId, paging: &Paging) -> impl Iterator<Item = Self> {
        paging.alerts.iter().filter(|way| way.firing).filter_map(|way| {
            let end = way.obstacle().filter(|step| step.state == status::State::Broken)?;
            Some(Self { id: id.clone(), alert: way.alert.clone(), link: end.link })
        })
    }
}

/// A receiver of an AlertmanagerConfig whose last notification failed.
#[derive(Clone, Debug)]
pub struct FailingReceiver {
    id: ObjectId,
    name: String,
}

impl FailingReceiver {
    pub fn all_of(id: &ObjectId, notifications: &Notifications) -> impl Iterator<Item = Self> {
        let failing = notifications.receivers.iter().filter(|receiver| receiver.state == status::State::Broken);
        failing.map(|receiver| Self { id: id.clone(), name: receiver.name.clone() })
    }
}

#[derive(Debug, Default)]
pub struct State {
    pub workloads: BTreeMap<ObjectId, WorkloadState>,
    pub conditions: BTreeMap<ObjectId, Vec<(ConditionType, String)>>,
    pub targets: BTreeMap<ObjectId, Seen<Vec<Targets>>>,
    pub rules: BTreeMap<ObjectId, Seen<Vec<Rules>>>,
    pub unreached: BTreeMap<ObjectId, Seen<Vec<Unreached>>>,
    pub failing_receivers: BTreeMap<ObjectId, Seen<Vec<FailingReceiver>>>,
    pub violations: BTreeMap<ObjectId, Vec<String>>,
    pub budgets: BTreeMap<ObjectId, Budgets>,
}

#[derive(Debug, Default)]
pub struct Objects(Mutex<State>);

pub(super) type Labels = Vec<(&'static str, String)>;

impl Objects {
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut lock(&self.0))
    }
}

impl Collector for Objects {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (gauges, conditions) = self.update(|state| {
            let help = "Whether a workload's condition has this status.";
            (state.gauges(), CONDITION_GAUGES.map(|(kind, name)| (name, help, state.conditions_of(kind))))
        });
        encode_gauges(&mut encoder, gauges.into_iter().chain(conditions))?;
        encode_gauges(&mut encoder, self.update(|state| cost::gauges(state)))
    }
}

fn encode_gauges<V: EncodeGaugeValue>(
    encoder: &mut DescriptorEncoder,
    gauges: impl IntoIterator<Item = (&'static str, &'static str, impl IntoIterator<Item = (Labels, V)>)>,
) -> fmt::Result {
    for (name, help, series) in gauges {
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, value) in series {
            family.encode_family(&labels)?.encode_gauge(&value)?;
        }
    }
    Ok(())
}

impl State {
    fn gauges(&self) -> [(&'static str, &'static str, BTreeMap<Labels, i64>); 16] {
        let workloads = || self.workloads.iter();
        let spec = |value: fn(&WorkloadState) -> i64| {
            let labels = |id: &ObjectId| of(id.kind, &[("namespace", &id.namespace), ("name", &id.name)]);
            workloads().map(|(id, state)| (labels(id), value(state))).collect()
        };
        let rejected = workloads().flat_map(|(_, state)| &state.rejected);
        let rejected = rejected.map(|(id, code)| flag(id, &[("code", &code.to_string())]));
        let kept = workloads().flat_map(|(_, state)| &state.kept).map(|id| flag(id, &[]));
        let targets = || known(&self.targets);
        let idle = targets().filter(|(_, one)| one.up + one.down == 0).map(|(_, one)| flag(&one.id, &[]));
        let health = targets().flat_map(|(workload, one)| {
            [("up", one.up), ("down", one.down)]
                .map(|(health, count)| (monitor(workload, &one.id, &[("health", health)]), count as i64))
        });
        let jobs = targets().flat_map(|(workload, one)| {
            one.jobs.iter().map(move |(job, namespace)| {
                (monitor(workload, &one.id, &[("target_job", job), ("target_namespace", namespace)]), 1)
            })
        });
        let rules = known(&self.rules).flat_map(|(workload, one)| {
            [("ok", one.healthy), ("err", one.failing), ("unknown", one.total - one.healthy - one.failing)]
                .map(|(health, count)| (rule(workload, &one.id, &[("health", health)]), count.into()))
        });
        let firing = known(&self.rules).map(|(workload, one)| (rule(workload, &one.id, &[]), one.firing.into()));
        let answered = observed("targets", &self.targets).chain(observed("rules", &self.rules));
        let answered = answered.chain(observed("paging", &self.unreached));
        let answered = answered.chain(observed("notifications", &self.failing_receivers));
        let unreached = known(&self.unreached)
            .map(|(workload, one)| (rule(workload, &one.id, &[("alert", &one.alert), ("link", one.link.name())]), 1));
        let receivers = known(&self.failing_receivers).map(|(workload, FailingReceiver { id, name })| {
            let own = [("config_namespace", &*id.namespace), ("config", &id.name), ("receiver", name)];
            (under(workload, &[&own]), 1)
        });
        let unmet = self.conditions.iter().flat_map(|(id, conditions)| {
            let unmet = conditions.iter().filter(|(_, status)| *status == ConditionStatus::False.text());
            unmet.map(|(condition, _)| flag(id, &[("condition", &condition.text())]))
        });
        let violations = self.violations.iter().flat_map(|(id, rules)| rules.iter().map(move |rule| (id, rule)));
        let violations = violations.map(|(id, rule)| flag(id, &[("rule", rule)]));
        [
            ("prometheus_operator_syncs", "Workloads by the outcome of their last reconcile.", self.syncs()),
            ("prometheus_operator_managed_resources", "Objects that workloads use or reject.", self.managed()),
            ("prometheus_operator_spec_replicas", "Replicas that a workload asks for.", spec(|state| state.replicas)),
            ("prometheus_operator_spec_shards", "Shards that a workload asks for.", spec(|state| state.shards)),
            ("narthex_rejected_object", "An object that a workload selects and cannot use.", rejected.collect()),
            ("narthex_kept_revision", "An object whose last good revision runs in its place.", kept.collect()),
            ("narthex_object_without_targets", "An object that finds nothing to scrape.", idle.collect()),
            ("narthex_monitor_targets", "The targets of a scrape object.", health.collect()),
            ("narthex_monitor_job_info", "Labels that the targets of a scrape object have.", jobs.collect()),
            ("narthex_rules", "The rules of a PrometheusRule.", rules.collect()),
            ("narthex_rules_firing", "The alerting rules of a PrometheusRule that fire.", firing.collect()),
            ("narthex_unreached_alert", "An alerting rule that fires and reaches nobody.", unreached.collect()),
            ("narthex_failing_receiver", "A tenant's receiver whose last notification failed.", receivers.collect()),
            ("narthex_unmet_condition", "A condition of a workload that is false.", unmet.collect()),
            ("narthex_workload_observed", "Whether a workload's pods answer on this topic.", answered.collect()),
            ("narthex_policy_violation", "An object that breaks a policy rule.", violations.collect()),
        ]
    }

    fn conditions_of(&self, kind: Kind) -> BTreeMap<Labels, i64> {
        use ConditionStatus::{Degraded, False, True, Unknown};
        let mut series = BTreeMap::new();
        for (id, conditions) in self.conditions.iter().filter(|(id, _)| id.kind == kind) {
            for (condition, current) in conditions {
                let condition = condition.text();
                for status in [True, Degraded, False, Unknown].map(ConditionStatus::text) {
                    let labels = [
                        ("namespace", &*id.namespace),
                        ("name", &id.name),
                        ("condition", &condition),
                        ("status", &status),
                    ];
                    series.insert(of(kind, &labels), (status == *current).into());
                }
            }
        }
        series
    }

    fn syncs(&self) -> BTreeMap<Labels, i64> {
        let series = CONTROLLERS.into_iter().flat_map(|(kind, _)| {
            [("ok", false), ("failed", true)].map(|(status, failed)| {
                let matching = self.workloads.iter().filter(|(id, state)| id.kind == kind && state.failed == failed);
                (of(kind, &[("status", status)]), matching.count() as i64)
            })
        });
        series.collect()
    }

    fn managed(&self) -> BTreeMap<Labels, i64> {
        let mut series = BTreeMap::new();
        for (id, state) in &self.workloads {
            let rejected: BTreeSet<_> = state.rejected.iter().map(|(id, _)| id).collect();
            let selected = state.selected.iter().map(|&(kind, count)| (kind, count, 0));
            for (kind, selected, rejected) in selected.chain(rejected.iter().map(|id| (id.kind, 0, 1))) {
                for (name, count) in [("selected", selected), ("rejected", rejected)] {
                    let labels = of(id.kind, &[("resource", kind.name()), ("state", name)]);
                    *series.entry(labels).or_default() += count as i64;
                }
            }
        }
        series
    }
}

/// Each entry with its workload. What is not known has no series.
pub(super) fn known<T>(all: &BTreeMap<ObjectId, Seen<Vec<T>>>) -> impl Iterator<Item = (&ObjectId, &T)> {
    all.iter().flat_map(|(workload, seen)| {
        let entries = if let Seen::Known(entries) = seen { &entries[..] } else { &[] };
        entries.iter().map(move |one| (workload, one))
    })
}

fn observed<'a, T>(
    topic: &'static str,
    all: &'a BTreeMap<ObjectId, Seen<T>>,
) -> impl Iterator<Item = (Labels, i64)> + 'a {
    let concluded = all.iter().filter(|(_, seen)| !matches!(seen, Seen::NotYet));
    concluded.map(move |(id, seen)| {
        (under(id, &[&[("kind", id.kind.name()), ("topic", topic)]]), matches!(seen, Seen::Known(_)).into())
    })
}

/// These labels for one PrometheusRule of one workload. `enforcedNamespaceLabel` may overwrite one called `namespace`.
pub(super) fn rule(workload: &ObjectId, id: &ObjectId, labels: &[(&'static str, &str)]) -> Labels {
    under(workload, &[&[("rule_namespace", &id.namespace), ("rule", &id.name)], labels])
}

/// These labels after that of a workload.
pub(super) fn under(workload: &ObjectId, groups: &[&[(&'static str, &str)]]) -> Labels {
    [vec![("workload", format!("{}/{}", workload.namespace, workload.name))], owned(groups)].concat()
}

/// These labels under the controller of a workload kind.
fn of(kind: Kind, labels: &[(&'static str, &str)]) -> Labels {
    owned(&[&controller(kind), labels])
}

/// These labels for one scrape object of one workload.
pub(super) fn monitor(workload: &ObjectId, id: &ObjectId, labels: &[(&'static str, &str)]) -> Labels {
    let id = [("kind", id.kind.name()), ("monitor_namespace", &id.namespace), ("monitor", &id.name)];
    under(workload, &[&id, labels])
}

fn owned(groups: &[&[(&'static str, &str)]]) -> Labels {
    groups.iter().copied().flatten().map(|&(name, value)| (name, value.to_owned())).collect()
}

/// A series that says something of one object by existing. `enforcedNamespaceLabel` may overwrite `namespace`.
fn flag(id: &ObjectId, detail: &[(&'static str, &str)]) -> (Labels, i64) {
    let labels = [("kind", id.kind.name()), ("namespace", &id.namespace), ("name", &id.name)];
    (owned(&[&labels, detail, &[("object_namespace", &id.namespace)]]), 1)
}
