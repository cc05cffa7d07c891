//! AlertmanagerConfig: a team's routes, receivers, inhibit rules and time intervals.

mod global;
pub mod receiver;
mod v1beta1;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::global::{FileSystemMode, Global, GlobalConfiguration, MatcherStrategy, Smtp, TelegramDefaults};
use self::receiver::{KeyValue, Receiver};
pub use self::v1beta1::{convert, v1beta1_schema};
use super::scalar::{NonEmpty, NonEmptyDuration, string_type};

/// Routes and receivers that are merged into the configuration of each Alertmanager that selects this object.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AlertmanagerConfigSpec {
    /// Where alerts go. By default it only sees alerts whose `namespace` label is this object's namespace.
    pub route: Option<Route>,
    /// The destinations that routes may name.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub receivers: Vec<Receiver>,
    /// Rules that hold back some alerts while others fire. By default both must be from this object's namespace.
    #[serde(default)]
    pub inhibit_rules: Vec<InhibitRule>,
    /// Named periods, during which routes may be muted or active.
    #[serde(default)]
    pub mute_time_intervals: Vec<NamedInterval>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// One of this object's receivers. The top route needs one; a nested route inherits it.
    #[serde(default)]
    pub receiver: String,
    /// Alerts that agree on these labels share a notification. `...`, alone, stands for all labels.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub group_by: Vec<String>,
    /// How long a new group waits for more alerts before its first notification.
    pub group_wait: Option<NonEmptyDuration>,
    /// The least time between notifications about changes to a group.
    pub group_interval: Option<NonEmptyDuration>,
    /// How long until an unchanged group is notified again.
    pub repeat_interval: Option<NonEmptyDuration>,
    /// Conditions that an alert's labels must all meet.
    #[serde(default)]
    pub matchers: Vec<Matcher>,
    /// Whether an alert that matches goes on to the next sibling too. The top route lets it, unless this is false
    /// and the Alertmanager sets `tenantRouting.routesMayEnd`.
    pub r#continue: Option<bool>,
    /// Nested routes with these same fields, tried in order. The API server cannot check them; the operator does.
    #[serde(default)]
    #[schemars(extend("items" = { "x-kubernetes-preserve-unknown-fields": true }))]
    pub routes: Vec<Value>,
    /// This object's time intervals during which the route sends nothing.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub mute_time_intervals: Vec<String>,
    /// This object's time intervals outside of which the route sends nothing.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub active_time_intervals: Vec<String>,
    /// Labels of the route, for notifications to read with `routeLabels`. Nested routes inherit them. Needs
    /// Alertmanager 0.34.
    #[serde(default)]
    pub labels: Vec<KeyValue>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Matcher {
    /// The label to test.
    pub name: NonEmpty,
    /// The value, or the regular expression that must match all of it.
    #[serde(default)]
    pub value: String,
    /// How to compare. The default is `=`. Needs Alertmanager 0.22.
    #[serde(default)]
    #[schemars(extend("enum" = ["!=", "=", "=~", "!~"]))]
    pub match_type: String,
    /// Deprecated: use `matchType: =~`.
    #[serde(default)]
    pub regex: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InhibitRule {
    /// The alerts to hold back.
    #[serde(default)]
    pub target_match: Vec<Matcher>,
    /// The alerts that hold them back while firing.
    #[serde(default)]
    pub source_match: Vec<Matcher>,
    /// Labels on which the two alerts must agree.
    #[serde(default)]
    pub equal: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedInterval {
    /// What routes call it.
    pub name: String,
    /// It covers each moment that one of these does.
    #[serde(default)]
    pub time_intervals: Vec<Period>,
}

/// The moments, in UTC, that meet every field that is set.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Period {
    /// Times of day.
    #[serde(default)]
    pub times: Vec<TimeRange>,
    /// Days or ranges of them, such as `monday:friday`. The week starts on Sunday.
    #[serde(default)]
    pub weekdays: Vec<Weekdays>,
    /// Ranges of days. Negative days count from the month's end.
    #[serde(default)]
    pub days_of_month: Vec<DayRange>,
    /// Months by name or number, or ranges such as `june:august`.
    #[serde(default)]
    pub months: Vec<Months>,
    /// Years, or ranges such as `2030:2032`.
    #[serde(default)]
    pub years: Vec<Years>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimeRange {
    /// The first minute, as HH:MM.
    pub start_time: Option<TimeOfDay>,
    /// The minute after the last, up to 24:00.
    pub end_time: Option<TimeOfDay>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct DayRange {
    /// The first day.
    #[schemars(range(min = -31, max = 31), transform = without_format)]
    pub start: Option<i64>,
    /// The last day.
    #[schemars(range(min = -31, max = 31), transform = without_format)]
    pub end: Option<i64>,
}

/// Upstream's schema gives these integers no size.
fn without_format(schema: &mut schemars::Schema) {
    schema.remove("format");
}

string_type!(TimeOfDay, { "pattern": "^((([01][0-9])|(2[0-3])):[0-5][0-9])$|(^24:00$)" });
string_type!(Weekdays, {
    "pattern": "^((?i)sun|mon|tues|wednes|thurs|fri|satur)day(?:((:(sun|mon|tues|wednes|thurs|fri|satur)day)$)|$)"
});
string_type!(Months, {
    "pattern": concat!(
        "^((?i)january|february|march|april|may|june|july|august|september|october|november|december|1[0-2]|[1-9])",
        "(?:((:((?i)january|february|march|april|may|june|july|august|september|october|november|december|1[0-2]|[1-9]))$)|$)"
    )
});
string_type!(Years, { "pattern": r"^2\d{3}(?::2\d{3}|$)" });
