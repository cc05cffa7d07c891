//! Prometheus and PrometheusAgent.

mod alerting;
mod common;
mod remote;
mod thanos;

pub use alerting::{Alerting, AlertmanagerEndpoints};
pub use common::*;
use narthex_syntax::version::{Version, v};
pub use remote::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
pub use thanos::ThanosSidecar;

use super::kubernetes::Quantity;
use super::reference::SecretKey;
use super::scalar::{ByteSize, Duration, string_type};
use super::selector::RuleSelectors;

string_type!(AgentMode, { "enum": ["StatefulSet", "DaemonSet"] });
string_type!(WhenScaled, { "enum": ["Retain", "Delete"] });

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [a_shard_for_each_zone()]))]
pub struct PrometheusSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    #[serde(flatten)]
    pub rule_selectors: RuleSelectors,
    /// Deprecated: use `image`. The image's name without a tag.
    #[serde(default)]
    pub base_image: String,
    /// Deprecated: put the tag in `image`.
    #[serde(default)]
    pub tag: String,
    /// Deprecated: put the digest in `image`.
    #[serde(default)]
    pub sha: String,
    /// How long samples are kept. With none of this, `retentionSize` and `retentionPercentage`, 24h.
    #[serde(default)]
    pub retention: Duration,
    /// How much disk the samples may take, such as 50GB.
    #[serde(default)]
    pub retention_size: ByteSize,
    /// How much of the volume the samples may take, from 0 to 100. Above 0 it replaces `retentionSize`. Since 3.11.
    pub retention_percentage: Option<Quantity>,
    /// What becomes of a shard when `shards` is lowered.
    pub shard_retention_policy: Option<ShardRetentionPolicy>,
    /// Never merge blocks. Uploading through a Thanos sidecar implies it in older releases.
    #[serde(default)]
    pub disable_compaction: bool,
    /// Deprecated: always on since 2.39. Accept blocks whose time ranges overlap.
    #[serde(default)]
    pub allow_overlapping_blocks: bool,
    /// The storage of exemplars, which also needs the feature exemplar-storage.
    pub exemplars: Option<Exemplars>,
    /// How often rules are evaluated, unless their group says otherwise.
    #[serde(default)]
    #[schemars(extend("default" = "30s"))]
    pub evaluation_interval: Duration,
    /// Evaluate rules this far in the past, so that late samples have arrived. Since 2.53.
    pub rule_query_offset: Option<Duration>,
    /// Settings of the rule engine.
    pub rules: Option<Rules>,
    /// Deprecated: use `excludedFromEnforcement`. Rules that `enforcedNamespaceLabel` leaves alone.
    #[serde(default)]
    pub prometheus_rules_excluded_from_enforce: Vec<RuleExclusion>,
    /// Where alerts are sent.
    pub alerting: Option<Alerting>,
    /// A YAML list of relabeling rules, in Prometheus's own format, for all outgoing alerts.
    pub additional_alert_relabel_configs: Option<SecretKey>,
    /// A YAML list of more Alertmanagers, in Prometheus's own format.
    #[serde(rename = "additionalAlertManagerConfigs")]
    pub additional_alertmanager_configs: Option<SecretKey>,
    /// Remote stores that queries also read from.
    #[serde(default)]
    pub remote_read: Vec<RemoteRead>,
    /// Limits of the query engine.
    pub query: Option<Query>,
    /// Log every query to this file. A bare name goes to an emptyDir at /var/log/prometheus; for a path, mount a
    /// writable volume or use /dev/stdout.
    #[serde(default)]
    pub query_log_file: String,
    /// Serve the endpoints that delete series and take snapshots, to anyone who can reach the port.
    #[serde(default, rename = "enableAdminAPI")]
    pub enable_admin_api: bool,
    /// Run a Thanos sidecar in each pod.
    pub thanos: Option<ThanosSidecar>,
}

/// Older versions get their retention as flags, and this one and later in the configuration file.
pub const RETENTION_IN_FILE_SINCE: Version = v(3, 11);
pub const DEFAULT_RETENTION: &str = "24h";
/// Older versions have a feature flag in place of the key `extra_scrape_metrics`.
pub const EXTRA_SCRAPE_METRICS_KEY_SINCE: Version = v(3, 10);

impl PrometheusSpec {
    /// How long that version keeps samples, or `None` where only the space that they take is limited.
    pub fn retention_time(&self, version: Version) -> Option<&str> {
        if !self.retention.is_empty() {
            return Some(&self.retention);
        }
        let limits_space = !self.retention_size.is_empty() || self.limits_percentage(version);
        (!limits_space).then_some(DEFAULT_RETENTION)
    }

    /// Whether `retentionPercentage` is in effect in that version.
    pub fn limits_percentage(&self, version: Version) -> bool {
        let percentage = self.retention_percentage.as_ref().and_then(Quantity::number);
        version >= RETENTION_IN_FILE_SINCE && percentage.is_some_and(|percentage| percentage > 0.0)
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = agent_rules()))]
pub struct PrometheusAgentSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    /// With DaemonSet, one agent on each node scrapes that node's pods, through PodMonitors only. That needs the
    /// feature gate PrometheusAgentDaemonSet.
    pub mode: Option<AgentMode>,
}

fn a_shard_for_each_zone() -> Value {
    json!({
        "rule": "!has(self.shardingStrategy) || !has(self.shardingStrategy.mode) \
            || self.shardingStrategy.mode != 'Topology' || !has(self.shardingStrategy.topology) \
            || !has(self.shardingStrategy.topology.values) || self.shardingStrategy.topology.values.size() == 0 \
            || (has(self.shards) ? self.shards : 1) >= self.shardingStrategy.topology.values.size()",
        "message": "shards must be at least the number of shardingStrategy.topology.values",
    })
}

fn agent_rules() -> Vec<Value> {
    let not_for_daemon_sets = |condition: &str, what: &str| {
        json!({
            "rule": format!("!(has(self.mode) && self.mode == 'DaemonSet' && {condition})"),
            "message": format!("mode DaemonSet does not take {what}"),
        })
    };
    let fields = [
        "replicas",
        "storage",
        "persistentVolumeClaimRetentionPolicy",
        "scrapeConfigSelector",
        "scrapeConfigNamespaceSelector",
        "probeSelector",
        "probeNamespaceSelector",
        "serviceMonitorSelector",
        "serviceMonitorNamespaceSelector",
        "additionalScrapeConfigs",
        "shardingStrategy",
    ];
    let shards =
        [not_for_daemon_sets("has(self.shards) && self.shards > 1", "several shards"), a_shard_for_each_zone()];
    fields.iter().map(|field| not_for_daemon_sets(&format!("has(self.{field})"), field)).chain(shards).collect()
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardRetentionPolicy {
    /// Delete (the default) removes its pods. Retain keeps them, scraping nothing and sending no alerts, so that their
    /// data can be queried.
    pub when_scaled: Option<WhenScaled>,
    /// How long a retained shard stays. By default, as long as its samples.
    pub retain: Option<Retain>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retain {
    /// The time from scaling down until the shard is deleted.
    pub retention_period: Duration,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exemplars {
    /// How many exemplars are held in memory, for all series together. Zero or less holds none. Since 2.29.
    pub max_size: Option<i64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Rules {
    /// Timing of alerting rules.
    pub alert: Option<AlertTiming>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AlertTiming {
    /// The longest outage after which pending alerts still resume their `for` time.
    #[serde(default)]
    pub for_outage_tolerance: String,
    /// The least time that an alert stays pending after a restart, where its `for` is longer than this.
    #[serde(default)]
    pub for_grace_period: String,
    /// How long to wait before sending a firing alert again.
    #[serde(default)]
    pub resend_delay: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleExclusion {
    /// The PrometheusRule's namespace.
    pub rule_namespace: String,
    /// The PrometheusRule's name.
    pub rule_name: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Query {
    /// How far back a query looks for a series' latest sample.
    pub lookback_delta: Option<String>,
    /// How many queries may run at once.
    #[schemars(range(min = 1))]
    pub max_concurrency: Option<i32>,
    /// How many samples one query may hold in memory.
    pub max_samples: Option<i32>,
    /// How long a query may run.
    pub timeout: Option<Duration>,
}
