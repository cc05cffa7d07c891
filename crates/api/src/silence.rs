//! Silence: one of Alertmanager's silences, kept in Git.

use schemars::JsonSchema;
use serde::Deserialize;

use super::scalar::{NonEmpty, string_type};

string_type!(Time, { "format": "date-time" });

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SilenceSpec {
    /// An alert is held if it passes all of these. Where the Alertmanager confines a namespace's routes to that
    /// namespace's alerts, as it does by default, it confines its Silences too.
    #[schemars(length(min = 1, max = 32))]
    pub matchers: Vec<SilenceMatcher>,
    /// Why the alerts are held.
    #[schemars(length(min = 1, max = 4096))]
    pub comment: String,
    /// When it starts, such as 2030-01-31T22:00:00Z. The default is at once.
    pub starts_at: Option<Time>,
    /// When it ends. The object then stays, with the state Expired.
    pub ends_at: Time,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SilenceMatcher {
    /// The label to test.
    pub name: NonEmpty,
    /// The value, or the regular expression that must match all of it.
    #[serde(default)]
    #[schemars(length(max = 4096))]
    pub value: String,
    /// How to compare. The default is `=`.
    #[schemars(extend("enum" = ["=", "!=", "=~", "!~"]))]
    pub match_type: Option<String>,
}
