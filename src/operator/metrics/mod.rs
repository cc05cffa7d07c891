//! What `/metrics` serves. The `prometheus_operator_*` series are upstream's, since users' alerts read them.

mod cost;
mod objects;
#[cfg(test)]
mod released;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use narthex_api::status::Condition;
use narthex_api::{Kind, ObjectId};
use narthex_core::cost::budget::Budgets;
use narthex_core::status::Seen;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use self::objects::Objects;
pub use self::objects::{FailingReceiver, Rules, Targets, Unreached, WorkloadState};
use crate::process::metrics::{add, encode, registry};

type Labels<const N: usize, V = &'static str> = [(&'static str, V); N];
type ByController<M> = Family<Labels<1>, M>;

/// Upstream runs one controller a workload kind, and labels its series with these names.
const CONTROLLERS: [(Kind, &str); 4] = [
    (Kind::Prometheus, "prometheus"),
    (Kind::PrometheusAgent, "prometheus-agent"),
    (Kind::Alertmanager, "alertmanager"),
    (Kind::ThanosRuler, "thanos"),
];

/// The controller that upstream would count an operation on this kind under.
fn controller(kind: Kind) -> Labels<1> {
    let kind = if matches!(kind, Kind::AlertmanagerConfig | Kind::Silence) { Kind::Alertmanager } else { kind };
    [("controller", CONTROLLERS.iter().find(|(known, _)| *known == kind).unwrap_or(&CONTROLLERS[0]).1)]
}

/// How often something was tried, and how often it failed.
#[derive(Debug)]
struct Attempts {
    all: ByController<Counter>,
    failed: ByController<Counter>,
}

impl Attempts {
    fn new(registry: &mut Registry, all: &str, failed: &str, what: &str) -> Self {
        let mut counter = |name: &str, help: &str| {
            let family = add(registry, &format!("prometheus_operator_{name}"), help, ByController::default());
            // A rate misses the first increase of a series that did not start at zero.
            CONTROLLERS.iter().for_each(|(kind, _)| drop(family.get_or_create(&controller(*kind))));
            family
        };
        Self { all: counter(all, what), failed: counter(failed, &format!("{what} that failed")) }
    }

    fn count(&self, kind: Kind, succeeded: bool) {
        self.all.get_or_create(&controller(kind)).inc();
        self.failed.get_or_create(&controller(kind)).inc_by(u64::from(!succeeded));
    }
}

fn durations<const N: usize>() -> Family<Labels<N>, Histogram> {
    Family::new_with_constructor(|| {
        Histogram::new([0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0])
    })
}

#[derive(Debug)]
pub struct Webhooks {
    decisions: Family<Labels<2>, Counter>,
    duration: Family<Labels<1>, Histogram>,
    pub certificate_expiry: Gauge,
}

impl Webhooks {
    fn new(r: &mut Registry) -> Self {
        Self {
            decisions: add(r, "narthex_admission_decisions", "Answers of the webhooks", Family::default()),
            duration: add(r, "narthex_admission_duration_seconds", "How long an answer took", durations()),
            certificate_expiry: add(
                r,
                "narthex_certificate_expiry_timestamp_seconds",
                "When the serving certificate expires; 0 without TLS",
                Gauge::default(),
            ),
        }
    }
}

#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    objects: Arc<Objects>,
    lists: Attempts,
    watches: Attempts,
    reconciles: Attempts,
    status_writes: Attempts,
    ready: ByController<Gauge>,
    reconcile_duration: ByController<Histogram>,
    change_to_loaded: ByController<Histogram>,
    replaced_stateful_sets: ByController<Counter>,
    api_requests: Family<(Labels<1>, Labels<1, u16>), Counter>,
    pub webhooks: Webhooks,
    policy_decisions: Family<(Labels<1, String>, Labels<1>), Counter>,
    pub queue_depth: Gauge,
    pub leader: Gauge,
    pub policy_loaded: Gauge,
    pub node_address_errors: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = registry();
        let objects = Arc::<Objects>::default();
        registry.register_collector(Box::new(objects.clone()));
        let r = &mut registry;
        let metrics = Self {
            objects,
            lists: Attempts::new(r, "list_operations", "list_operations_failed", "List requests"),
            watches: Attempts::new(r, "watch_operations", "watch_operations_failed", "Watch requests"),
            reconciles: Attempts::new(r, "reconcile_operations", "reconcile_errors", "Reconciles"),
            status_writes: Attempts::new(r, "status_update_operations", "status_update_errors", "Status writes"),
            ready: add(r, "prometheus_operator_ready", "Whether the caches are filled", Family::default()),
            reconcile_duration: add(r, "narthex_reconcile_duration_seconds", "How long a reconcile took", durations()),
            change_to_loaded: add(
                r,
                "narthex_change_to_loaded_seconds",
                "From seeing a change until the pods had loaded it",
                durations(),
            ),
            replaced_stateful_sets: add(
                r,
                "prometheus_operator_reconcile_sts_delete_create",
                "StatefulSets replaced because an immutable field changed",
                Family::default(),
            ),
            api_requests: add(
                r,
                "narthex_api_requests",
                "Requests to the API server; code 0 is no answer",
                Family::default(),
            ),
            webhooks: Webhooks::new(r),
            policy_decisions: add(r, "narthex_policy_decisions", "Verdicts of policy rules", Family::default()),
            queue_depth: add(r, "narthex_queue_depth", "Workloads waiting to be reconciled", Gauge::default()),
            leader: add(r, "narthex_leader", "Whether this replica is the one that writes", Gauge::default()),
            policy_loaded: add(
                r,
                "narthex_policy_last_load_successful",
                "0 while the policy file is broken and the last good one applies",
                Gauge::default(),
            ),
            node_address_errors: add(
                r,
                "prometheus_operator_node_address_lookup_errors",
                "Times that a node had no address for the kubelet Service",
                Counter::default(),
            ),
            registry,
        };
        metrics.set_ready(false);
        metrics.policy_loaded.set(1);
        metrics
    }
}

impl Metrics {
    /// Without the operator's series, by which alerts would take this process for an operator that is never ready.
    pub(super) fn of_webhooks_alone() -> Self {
        let mut registry = registry();
        Self { webhooks: Webhooks::new(&mut registry), registry, ..Self::default() }
    }

    pub fn encode(&self) -> String {
        encode(&self.registry)
    }

    pub(super) fn set_ready(&self, ready: bool) {
        for (kind, _) in CONTROLLERS {
            self.ready.get_or_create(&controller(kind)).set(ready.into());
        }
    }

    pub(super) fn api_request(&self, verb: &'static str, status: Option<StatusCode>) {
        let code = status.map_or(0, |status| status.as_u16());
        self.api_requests.get_or_create(&([("verb", verb)], [("code", code)])).inc();
    }

    pub(super) fn listed(&self, collection: narthex_api::Collection, succeeded: bool) {
        self.lists.count(Kind::parse(collection.kind).unwrap_or(Kind::Prometheus), succeeded);
    }

    pub(super) fn watched(&self, collection: narthex_api::Collection, succeeded: bool) {
        self.watches.count(Kind::parse(collection.kind).unwrap_or(Kind::Prometheus), succeeded);
    }

    pub fn reconciled(&self, kind: Kind, took: Duration, succeeded: bool) {
        self.reconciles.count(kind, succeeded);
        self.reconcile_duration.get_or_create(&controller(kind)).observe(took.as_secs_f64());
    }

    pub fn status_written(&self, kind: Kind, succeeded: bool) {
        self.status_writes.count(kind, succeeded);
    }

    pub fn loaded(&self, kind: Kind, since_change: Duration) {
        self.change_to_loaded.get_or_create(&controller(kind)).observe(since_change.as_secs_f64());
    }

    pub fn stateful_set_replaced(&self, kind: Kind) {
        self.replaced_stateful_sets.get_or_create(&controller(kind)).inc();
    }

    /// `webhook` is validate, mutate or convert; `decision` is such as allowed, warned, denied or malformed.
    pub fn admission(&self, webhook: &'static str, decision: &'static str, took: Duration) {
        self.webhooks.decisions.get_or_create(&[("webhook", webhook), ("decision", decision)]).inc();
        self.webhooks.duration.get_or_create(&[("webhook", webhook)]).observe(took.as_secs_f64());
    }

    pub fn policy_decision(&self, rule: &str, verdict: &'static str) {
        self.policy_decisions.get_or_create(&([("rule", rule.into())], [("verdict", verdict)])).inc();
    }

    /// Replaces what is reported about a workload. `None` forgets it.
    pub fn set_workload(&self, id: &ObjectId, state: Option<WorkloadState>) {
        self.objects.update(|objects| put(&mut objects.workloads, id, state));
    }

    /// Replaces the conditions of a workload.
    pub fn set_conditions(&self, id: &ObjectId, conditions: &[Condition]) {
        let states = objects::condition_states(conditions);
        self.objects.update(|objects| put(&mut objects.conditions, id, Some(states).filter(|v| !v.is_empty())));
    }

    /// Replaces what is known of the targets of a workload's scrape objects.
    pub fn set_targets(&self, workload: &ObjectId, seen: Seen<Vec<Targets>>) {
        self.objects.update(|objects| objects.targets.insert(workload.clone(), seen));
    }

    /// Replaces what is known of the rules that a Prometheus evaluates.
    pub fn set_rules(&self, workload: &ObjectId, seen: Seen<Vec<Rules>>) {
        self.objects.update(|objects| objects.rules.insert(workload.clone(), seen));
    }

    /// Replaces what is known of the alerts of a Prometheus that reach nobody.
    pub fn set_unreached(&self, workload: &ObjectId, seen: Seen<Vec<Unreached>>) {
        self.objects.update(|objects| objects.unreached.insert(workload.clone(), seen));
    }

    /// Replaces what is known of the tenants' receivers that fail in an Alertmanager.
    pub fn set_failing_receivers(&self, workload: &ObjectId, seen: Seen<Vec<FailingReceiver>>) {
        self.objects.update(|objects| objects.failing_receivers.insert(workload.clone(), seen));
    }

    /// Replaces the budgets of the namespaces whose monitors a Prometheus runs.
    pub fn set_budgets(&self, workload: &ObjectId, mut budgets: Budgets) {
        budgets.retain(|_, own| !own.is_empty());
        self.objects.update(|objects| put(&mut objects.budgets, workload, Some(budgets).filter(|v| !v.is_empty())));
    }

    pub fn forget_workload(&self, id: &ObjectId) {
        self.set_budgets(id, Budgets::new());
        self.set_workload(id, None);
        self.set_conditions(id, &[]);
        self.objects.update(|objects| (objects.targets.remove(id), objects.rules.remove(id)));
        self.objects.update(|objects| (objects.unreached.remove(id), objects.failing_receivers.remove(id)));
    }

    /// Replaces the policy rules that an object breaks.
    pub fn set_violations(&self, id: &ObjectId, rules: Vec<String>) {
        self.objects.update(|objects| put(&mut objects.violations, id, Some(rules).filter(|v| !v.is_empty())));
    }

    /// A standby reports no objects, so that sums over the replicas stay right.
    pub(super) fn forget_objects(&self) {
        self.objects.update(|objects| *objects = Default::default());
    }
}

fn put<T>(map: &mut std::collections::BTreeMap<ObjectId, T>, id: &ObjectId, value: Option<T>) {
    match value {
        Some(value) => map.insert(id.clone(), value),
        None => map.remove(id),
    };
}

#[cfg(test)]
mod tests {
    use narthex_schema::diagnostic::Code;

    use super::*;

    #[test]
    fn an_object_that_two_workloads_reject_is_one_series_until_neither_does() {
        let metrics = Metrics::default();
        let workloads = ["a", "b"].map(|name| ObjectId::new(Kind::Prometheus, "monitoring", name));
        for id in &workloads {
            let rejected = vec![(ObjectId::new(Kind::Probe, "team", "bad"), Code::InvalidUrl)];
            let state = WorkloadState { selected: vec![(Kind::Probe, 3)], rejected, ..WorkloadState::default() };
            metrics.set_workload(id, Some(state));
        }
        let text = metrics.encode();
        for line in [
            r#"narthex_rejected_object{kind="Probe",namespace="team",name="bad",code="InvalidUrl",object_namespace="team"} 1"#,
            r#"prometheus_operator_managed_resources{controller="prometheus",resource="Probe",state="rejected"} 2"#,
            r#"prometheus_operator_managed_resources{controller="prometheus",resource="Probe",state="selected"} 6"#,
            r#"prometheus_operator_syncs{controller="prometheus",status="ok"} 2"#,
            r#"prometheus_operator_reconcile_errors_total{controller="thanos"} 0"#,
        ] {
            assert_eq!(text.lines().filter(|found| *found == line).count(), 1, "{line} in\n{text}");
        }
        workloads.iter().for_each(|id| metrics.set_workload(id, None));
        assert!(!metrics.encode().contains("name=\"bad\""));
    }

    #[test]
    fn workloads_of_two_kinds_with_one_name_repeat_no_series() {
        let (metrics, id) = (Metrics::default(), ObjectId::new(Kind::PrometheusRule, "team", "shop"));
        let rules = Rules { id, healthy: 1, failing: 0, total: 1, firing: 0, seconds: 0.5 };
        for kind in [Kind::Prometheus, Kind::ThanosRuler] {
            metrics.set_rules(&ObjectId::new(kind, "monitoring", "main"), Seen::Known(vec![rules.clone()]));
        }
        assert_eq!(metrics.encode().matches("narthex_rules_evaluation_seconds{").count(), 1);
    }
}
