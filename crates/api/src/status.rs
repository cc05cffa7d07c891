//! What the operator reports: upstream's fields, and beside them ours, which upstream's CRDs prune.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GROUP, Kind, Labels, ObjectId};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    #[serde(rename = "type")]
    #[schemars(length(min = 1))]
    pub kind: String,
    /// True, False, Degraded or Unknown.
    #[schemars(length(min = 1))]
    pub status: String,
    /// When the status last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
    /// Why, in one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why, for a person.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The metadata.generation that this was judged on.
    #[serde(default)]
    pub observed_generation: i64,
}

/// The status of all four workload kinds. Only Prometheus and PrometheusAgent have shards.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    /// Whether the operator leaves what runs as it is.
    pub paused: bool,
    /// Pods that exist.
    pub replicas: i32,
    /// Pods that run the current template.
    pub updated_replicas: i32,
    /// Pods that are ready.
    pub available_replicas: i32,
    /// Pods that are not ready.
    pub unavailable_replicas: i32,
    /// The metadata.generation that the operator has last acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Available, Reconciled, ConfigLoaded and Ready. Reconciling, Stalled, AlertmanagerLive, RemoteWriteKeepingUp and PolicyCompliant where they apply.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The label selector of the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// How many shards there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<i32>,
    /// The pods of each shard. One whose number is `shards` or more is retained, or is handing its targets over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["shardID"]))]
    pub shard_statuses: Vec<ShardStatus>,
    /// What became of the objects that the selectors match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<ObjectCounts>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardStatus {
    /// The shard's number.
    #[serde(rename = "shardID")]
    pub shard_id: String,
    /// Pods that exist.
    pub replicas: i32,
    /// Pods that run the current template.
    pub updated_replicas: i32,
    /// Pods that are ready.
    pub available_replicas: i32,
    /// Pods that are not ready.
    pub unavailable_replicas: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ObjectCounts {
    /// Objects that are in the configuration.
    pub accepted: i32,
    /// Objects that were left out; the status of each says why.
    pub rejected: i32,
}

/// The status of the kinds that workloads select.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigurationStatus {
    /// The metadata.generation that the operator has last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, over all the workloads that select it; and Reconciling or Stalled, while it is not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The workloads that select this object, each with its verdict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["group", "resource", "name", "namespace"]
    ))]
    pub bindings: Vec<Binding>,
    /// For each operator none of whose workloads selects this object, the workload that comes closest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub near_misses: Vec<NearMiss>,
    /// The rules of the admission policy that this object breaks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policy_violations: Vec<String>,
    /// True when all that select it accept it, Partly when some do, and otherwise False.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub accepted: String,
    /// The workloads that accept it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub accepted_by: String,
    /// The most pressing problem, in short.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The targets in the workload where it fares worst.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Targets>,
    /// The rules in the workload where they fare worst.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    /// The overridden rules in the workload that has most of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Overrides>,
    /// The silence in the Alertmanager where it fares worst.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silence: Option<SilenceStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Binding {
    /// The workload's API group.
    #[schemars(extend("enum" = [GROUP]))]
    pub group: String,
    /// The workload's kind, in the plural.
    #[schemars(extend("enum" = ["prometheuses", "prometheusagents", "thanosrulers", "alertmanagers"]))]
    pub resource: String,
    /// The workload's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The workload's namespace.
    #[schemars(length(min = 1))]
    pub namespace: String,
    /// Whether the workload accepted this object.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Which operator wrote this entry, where several run.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub operator: String,
    /// Whether the workload runs an earlier revision of this object, in place of the one that it has not accepted.
    #[serde(default, rename = "runsLastGood", skip_serializing_if = "std::ops::Not::not")]
    pub runs_last_good: bool,
    /// What the workload scrapes for this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Targets>,
    /// What the workload evaluates for this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    /// Whether its alerts reach anybody from this Prometheus.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paging: Option<Paging>,
    /// Whether its receivers' notifications succeed in this Alertmanager.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notifications: Option<Notifications>,
    /// The rules of this PrometheusRule that are overridden in the workload, or those that this AlertOverride changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Overrides>,
    /// What this Alertmanager holds for this Silence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silence: Option<SilenceStatus>,
    /// Why its targets, rules or notifications are no longer known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unobserved: String,
}

impl Binding {
    pub fn workload(&self) -> Option<ObjectId> {
        Some(ObjectId::new(Kind::parse(&self.resource)?, &self.namespace, &self.name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct NearMiss {
    /// Which operator wrote this entry, where several run.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub operator: String,
    /// What the closest workload wants.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Targets {
    /// Targets whose last scrape succeeded.
    pub up: i32,
    /// Targets that were discovered and kept.
    pub total: i32,
    /// Up of total, as in 2/3.
    pub summary: String,
    /// The first error of a scrape.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
    /// About how many series the targets have, over all shards. An agent does not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<i64>,
    /// About how many series were new in the last ten minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub churn: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Rules {
    /// Rules whose last evaluation succeeded on every shard.
    pub healthy: i32,
    /// Rules that are loaded.
    pub total: i32,
    /// Alerting rules that fire on some shard.
    pub firing: i32,
    /// Healthy of total, as in 2/3.
    pub summary: String,
    /// The first error of an evaluation.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Paging {
    /// Alerting rules that are loaded.
    pub total: i32,
    /// Those that reach nobody, or would if they fired.
    pub broken: i32,
    /// Those that fire and reach nobody.
    pub unreached: i32,
    /// The first alert that fires and reaches nobody, and why.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
    /// The ways of the ten alerts that fare worst, the worst first.
    pub alerts: Vec<Way>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Way {
    /// The alert's name.
    pub alert: String,
    /// The name of its rule's group.
    pub group: String,
    /// Whether it fires.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub firing: bool,
    /// The labels that Alertmanager gets. Of an alert that does not fire, those that are certain.
    pub labels: Labels,
    /// From the rule to the person, as far as the alert gets.
    pub steps: Vec<Step>,
}

impl Way {
    pub fn state(&self) -> State {
        self.obstacle().map_or(State::Ok, |step| step.state)
    }

    /// The first of the worst steps, unless all is well.
    pub fn obstacle(&self) -> Option<&Step> {
        self.steps.iter().rev().max_by_key(|step| step.state).filter(|step| step.state != State::Ok)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Step {
    /// One of series, alertmanager, labels, route, silence, inhibition, mute, receiver and notifications.
    #[schemars(with = "String")]
    pub link: Link,
    /// Ok; Intended, where it ends here on purpose; Pending, until a later look; Unknown; or Broken.
    #[schemars(with = "String")]
    pub state: State,
    /// What was seen.
    pub finding: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fix: String,
    /// Stands for the receiver's settings that its notifications were judged with. A verdict ends when they change.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
}

/// In the order in which an alert passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    Series,
    Alertmanager,
    Labels,
    Route,
    Silence,
    Inhibition,
    Mute,
    Receiver,
    Notifications,
}

impl Link {
    pub fn name(self) -> &'static str {
        match self {
            Self::Series => "series",
            Self::Alertmanager => "alertmanager",
            Self::Labels => "labels",
            Self::Route => "route",
            Self::Silence => "silence",
            Self::Inhibition => "inhibition",
            Self::Mute => "mute",
            Self::Receiver => "receiver",
            Self::Notifications => "notifications",
        }
    }
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum State {
    Ok,
    /// The alert ends here, and is meant to.
    Intended,
    /// This look cannot tell, and another may.
    Pending,
    Unknown,
    Broken,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Notifications {
    /// Receivers whose last notification failed.
    pub failing: i32,
    /// The first of them, and why.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
    /// The twenty receivers that fare worst, the worst first.
    pub receivers: Vec<ReceiverState>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ReceiverState {
    /// The receiver's name in the spec.
    pub name: String,
    /// Ok; Intended, where it is set up to notify nobody; Pending, until it has sent something; Unknown; or Broken.
    #[schemars(with = "String")]
    pub state: State,
    /// What was seen.
    pub finding: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fix: String,
    /// Stands for the receiver's settings that its notifications were judged with. A verdict ends when they change.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Overrides {
    /// Alerting rules that are overridden.
    pub total: i32,
    /// Those of them that are disabled.
    pub disabled: i32,
    /// The first twenty, the disabled ones first.
    pub alerts: Vec<OverriddenAlert>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct OverriddenAlert {
    /// The alert's name.
    pub alert: String,
    /// Its PrometheusRule, as namespace/name.
    pub rule: String,
    /// The last five AlertOverrides that were applied to it, in that order, each as namespace/name.
    pub by: Vec<String>,
    /// Whether it is left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
}

impl fmt::Display for OverriddenAlert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fate = if self.disabled { "disabled" } else { "changed" };
        write!(f, "{} is {fate} by AlertOverride {}", self.alert, self.by.join(", "))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct SilenceStatus {
    /// Pending, before its start; Active; Expired; Partial, while only some pods have it; or Missing, while none has.
    #[schemars(with = "String")]
    pub state: SilenceState,
    /// Its id in Alertmanager.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// Alerts that fire and that it holds.
    pub alerts: i32,
    /// Why it is Partial or Missing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub enum SilenceState {
    Pending,
    Active,
    Expired,
    Partial,
    #[default]
    Missing,
}
