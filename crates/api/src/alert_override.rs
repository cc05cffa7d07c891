//! AlertOverride: changes to alerting rules that somebody else ships.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Labels;
use super::scalar::{NonEmpty, NonEmptyDuration};

#[derive(Debug, Deserialize, JsonSchema)]
pub struct AlertOverrideSpec {
    /// Applied in this order, to the PrometheusRules of this namespace. From the workload's own namespace, they reach
    /// all that the workload selects.
    #[schemars(length(min = 1, max = 256))]
    pub rules: Vec<RuleOverride>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleOverride {
    /// Picks the alerting rules of this name. Set this, `matchLabels` or both.
    pub alert: Option<NonEmpty>,
    /// Picks the alerting rules that have all these labels, as written in the rule or its group.
    #[serde(default)]
    pub match_labels: Labels,
    /// True leaves the rule out. False undoes that for an override that is applied earlier.
    pub disabled: Option<bool>,
    /// How long the expression must hold before the alert fires.
    #[serde(rename = "for")]
    pub pending_for: Option<NonEmptyDuration>,
    /// Labels to set. An empty value removes one. Only the workload's own namespace may set `namespace`.
    #[serde(default)]
    pub labels: Labels,
    /// Annotations to set. An empty value removes one.
    #[serde(default)]
    pub annotations: Labels,
    /// Replaces the number in the expression's outermost comparison by `<`, `<=`, `>` or `>=`. With `and` or
    /// `unless`, that is the comparison on their left.
    pub threshold: Option<f64>,
    /// The expression does not read a series that matches any of these.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub exclude: Vec<Exclusion>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exclusion {
    /// The label to test, as the series have it.
    pub name: NonEmpty,
    /// The value, or the regular expression that must match all of it.
    #[schemars(length(min = 1, max = 4096))]
    pub value: String,
    /// How to compare. The default is `=`.
    #[schemars(extend("enum" = ["=", "=~"]))]
    pub match_type: Option<String>,
}

impl Exclusion {
    pub fn is_regex(&self) -> bool {
        self.match_type.as_deref() == Some("=~")
    }
}
