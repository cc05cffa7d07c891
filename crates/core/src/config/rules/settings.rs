//! What a rule file depends on besides its PrometheusRule.

use std::time::Duration;

use narthex_api::ObjectId;
use narthex_api::prometheus::{ObjectReference, PrometheusSpec, RuleExclusion};
use narthex_api::thanos_ruler::ThanosRulerSpec;
use narthex_syntax::duration;
use narthex_syntax::promql::Dialect;
use narthex_syntax::version::{Version, v};

use crate::config::prometheus::shards::Tenants;

#[derive(Clone, Debug, PartialEq)]
pub struct RuleSettings {
    pub(super) evaluator: Evaluator,
    pub dialect: Dialect,
    pub data: RuleData,
    pub(super) utf8_names: bool,
    enforcement: Option<Enforcement>,
    /// Set where a namespace's rules run on one shard.
    tenants: Option<Tenants>,
    /// The settings of the newer version, during a rollout.
    pub(super) newer: Option<Box<Self>>,
}

/// What is known of the samples that the rules read. Only warnings depend on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleData {
    pub scrape_interval: Option<Duration>,
    pub retention: Option<Duration>,
    pub is_sharded: bool,
    /// Whether a whole number in `le` or `quantile` is stored with `.0`.
    pub has_float_bounds: bool,
}

impl RuleData {
    fn of(spec: &PrometheusSpec, version: Version) -> Self {
        let length = |text: &str| duration::prometheus(text).ok().filter(|length| !length.is_zero());
        let is_local = spec.remote_read.is_empty();
        Self {
            scrape_interval: length(&spec.common.scrape_interval),
            retention: spec.retention_time(version).and_then(length).filter(|_| is_local),
            is_sharded: spec.common.shards.is_some_and(|shards| shards > 1) && is_local,
            has_float_bounds: version >= v(3, 0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Evaluator {
    Prometheus,
    Thanos,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
struct Enforcement {
    label: String,
    excluded: Vec<ObjectReference>,
    excluded_rules: Vec<RuleExclusion>,
}

impl Enforcement {
    fn new(label: &str, excluded: &[ObjectReference], excluded_rules: &[RuleExclusion]) -> Option<Self> {
        (!label.is_empty()).then(|| Self {
            label: label.into(),
            excluded: excluded.into(),
            excluded_rules: excluded_rules.into(),
        })
    }

    fn spares(&self, id: &ObjectId) -> bool {
        let names = |rule: &RuleExclusion| {
            rule.rule_namespace == *id.namespace && (rule.rule_name.is_empty() || rule.rule_name == *id.name)
        };
        self.excluded.iter().any(|reference| reference.matches(id)) || self.excluded_rules.iter().any(names)
    }
}

impl RuleSettings {
    /// For rules that two versions load.
    pub fn spanning(oldest: Version, newest: Version, for_version: impl Fn(Version) -> Self) -> Self {
        Self { newer: (newest != oldest).then(|| for_version(newest).into()), ..for_version(oldest) }
    }

    pub fn for_prometheus(spec: &PrometheusSpec, version: Version) -> Self {
        let common = &spec.common;
        let dialect = Dialect::prometheus(version, common.enable_features.iter().map(|feature| &**feature));
        // Before 3.7 the scheme applied to scraping alone.
        let is_legacy = version >= v(3, 7) && common.name_validation_scheme.as_deref() == Some("Legacy");
        Self {
            evaluator: Evaluator::Prometheus,
            dialect,
            data: RuleData::of(spec, version),
            tenants: Tenants::of(common),
            newer: None,
            utf8_names: dialect.has_utf8_names() && !is_legacy,
            enforcement: Enforcement::new(
                &common.enforced_namespace_label,
                &common.excluded_from_enforcement,
                &spec.prometheus_rules_excluded_from_enforce,
            ),
        }
    }

    pub fn for_thanos(spec: &ThanosRulerSpec, version: Version) -> Self {
        let x_functions = spec.pod.additional_args.iter().any(|argument| &*argument.name == "query.enable-x-functions");
        let dialect = Dialect::thanos(version, spec.enable_features.iter().map(|feature| &**feature), x_functions);
        Self {
            evaluator: Evaluator::Thanos,
            dialect,
            data: RuleData::default(),
            tenants: None,
            newer: None,
            utf8_names: dialect.has_utf8_names(),
            enforcement: Enforcement::new(
                &spec.enforced_namespace_label,
                &spec.excluded_from_enforcement,
                &spec.prometheus_rules_excluded_from_enforce,
            ),
        }
    }

    /// For a rule whose workload is not known: refuses only what no version could load.
    pub fn lenient() -> Self {
        Self {
            evaluator: Evaluator::Unknown,
            dialect: Dialect::ANY,
            data: RuleData::default(),
            utf8_names: true,
            enforcement: None,
            tenants: None,
            newer: None,
        }
    }

    pub fn without_enforcement(&self) -> Self {
        let newer = self.newer.as_ref().map(|newer| newer.without_enforcement().into());
        Self { enforcement: None, newer, ..self.clone() }
    }

    /// Whether this object's rules run only on the shard that scrapes its namespace's targets.
    pub fn has_one_shard(&self, id: &ObjectId) -> bool {
        self.tenants.as_ref().is_some_and(|tenants| tenants.contains(&id.namespace))
    }

    /// What tells the shards which of them loads this object's files.
    pub fn file_suffix(&self, id: &ObjectId) -> String {
        self.tenants.as_ref().map(|tenants| tenants.file_suffix(&id.namespace)).unwrap_or_default()
    }

    /// The label that confines this object's rules to its namespace.
    pub fn enforced_label(&self, id: &ObjectId) -> Option<&str> {
        self.enforcement.as_ref().filter(|enforcement| !enforcement.spares(id)).map(|enforcement| &*enforcement.label)
    }
}
