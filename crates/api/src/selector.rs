//! Label selectors, and the pairs of them with which a workload picks its objects.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kind, Labels};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Labels that must all be present with these values.
    #[serde(default)]
    pub match_labels: Labels,
    /// Conditions that must all hold.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The label to test.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: String,
    /// The values for In and NotIn.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Vec<String>,
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.holds(labels))
    }

    /// What these labels lack, each part as kubectl's `-l` would spell it.
    pub fn unmet(&self, labels: &Labels) -> Vec<String> {
        let pairs = self.match_labels.iter().filter(|(key, value)| labels.get(*key) != Some(value));
        let requirements = self.match_expressions.iter().filter(|requirement| !requirement.holds(labels));
        pairs.map(|(key, value)| format!("{key}={value}")).chain(requirements.map(ToString::to_string)).collect()
    }

    /// The first requirement that Kubernetes would refuse: its field, and why.
    pub fn fault(&self) -> Option<(String, String)> {
        self.match_expressions.iter().enumerate().find_map(|(index, Requirement { operator, values, .. })| {
            let (field, why) = match operator.as_str() {
                "In" | "NotIn" if values.is_empty() => ("values", format!("{operator} needs at least one value")),
                "Exists" | "DoesNotExist" if !values.is_empty() => ("values", format!("{operator} takes no values")),
                "In" | "NotIn" | "Exists" | "DoesNotExist" => return None,
                _ => ("operator", format!("{operator:?} is not one of In, NotIn, Exists and DoesNotExist")),
            };
            Some((format!("matchExpressions[{index}].{field}"), why))
        })
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let parts: Vec<_> = pairs.chain(self.match_expressions.iter().map(ToString::to_string)).collect();
        f.write_str(&parts.join(","))
    }
}

impl Requirement {
    fn holds(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.operator.as_str() {
            "Exists" => f.write_str(&self.key),
            "DoesNotExist" => write!(f, "!{}", self.key),
            operator => write!(f, "{} {} ({})", self.key, operator.to_lowercase(), self.values.join(",")),
        }
    }
}

/// How a workload picks objects of one kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub kind: Kind,
    /// How the two fields' names begin, as in `serviceMonitor`.
    pub prefix: &'static str,
    /// `None` selects nothing, and an empty selector everything.
    pub objects: Option<LabelSelector>,
    /// `None` is the workload's own namespace, and an empty selector all of them.
    pub namespaces: Option<LabelSelector>,
}

impl Selection {
    /// Whether it is of one of narthex's own kinds and not in use, and so not worth a mention.
    pub fn is_unused_extension(&self) -> bool {
        self.kind.is_own() && self.objects.is_none()
    }

    fn new(
        kind: Kind,
        prefix: &'static str,
        objects: &Option<LabelSelector>,
        namespaces: &Option<LabelSelector>,
    ) -> Self {
        Self { kind, prefix, objects: objects.clone(), namespaces: namespaces.clone() }
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScrapeSelectors {
    /// The ServiceMonitors to scrape. Empty takes all; absent takes none.
    service_monitor_selector: Option<LabelSelector>,
    /// The namespaces to take ServiceMonitors from. Empty is all; absent is this object's own.
    service_monitor_namespace_selector: Option<LabelSelector>,
    /// The PodMonitors to scrape. Empty takes all; absent takes none.
    pod_monitor_selector: Option<LabelSelector>,
    /// The namespaces to take PodMonitors from. Empty is all; absent is this object's own.
    pod_monitor_namespace_selector: Option<LabelSelector>,
    /// The Probes to run. Empty takes all; absent takes none.
    probe_selector: Option<LabelSelector>,
    /// The namespaces to take Probes from. Empty is all; absent is this object's own.
    probe_namespace_selector: Option<LabelSelector>,
    /// The ScrapeConfigs to scrape. Empty takes all; absent takes none.
    scrape_config_selector: Option<LabelSelector>,
    /// The namespaces to take ScrapeConfigs from. Empty is all; absent is this object's own.
    scrape_config_namespace_selector: Option<LabelSelector>,
}

impl ScrapeSelectors {
    pub fn selections(&self) -> [Selection; 4] {
        [
            (
                Kind::ServiceMonitor,
                "serviceMonitor",
                &self.service_monitor_selector,
                &self.service_monitor_namespace_selector,
            ),
            (Kind::PodMonitor, "podMonitor", &self.pod_monitor_selector, &self.pod_monitor_namespace_selector),
            (Kind::Probe, "probe", &self.probe_selector, &self.probe_namespace_selector),
            (Kind::ScrapeConfig, "scrapeConfig", &self.scrape_config_selector, &self.scrape_config_namespace_selector),
        ]
        .map(|(kind, prefix, objects, namespaces)| Selection::new(kind, prefix, objects, namespaces))
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleSelectors {
    /// The PrometheusRules to evaluate. Empty takes all; absent takes none.
    rule_selector: Option<LabelSelector>,
    /// The namespaces to take PrometheusRules from. Empty is all; absent is this object's own.
    rule_namespace_selector: Option<LabelSelector>,
    /// The AlertOverrides that change those rules. Empty takes all; absent takes none. An extension of narthex.
    alert_override_selector: Option<LabelSelector>,
    /// The namespaces to take AlertOverrides from. Empty is all; absent is this object's own.
    alert_override_namespace_selector: Option<LabelSelector>,
}

impl RuleSelectors {
    pub fn selection(&self) -> Selection {
        Selection::new(Kind::PrometheusRule, "rule", &self.rule_selector, &self.rule_namespace_selector)
    }

    /// With that of narthex's own kind.
    pub fn selections(&self) -> [Selection; 2] {
        let (objects, namespaces) = (&self.alert_override_selector, &self.alert_override_namespace_selector);
        [self.selection(), Selection::new(Kind::AlertOverride, "alertOverride", objects, namespaces)]
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteSelectors {
    /// The AlertmanagerConfigs to merge in. Empty takes all; absent takes none.
    alertmanager_config_selector: Option<LabelSelector>,
    /// The namespaces to take AlertmanagerConfigs from. Empty is all; absent is this object's own.
    alertmanager_config_namespace_selector: Option<LabelSelector>,
    /// The Silences to keep. Empty takes all; absent takes none. Needs Alertmanager 0.24. An extension of narthex.
    silence_selector: Option<LabelSelector>,
    /// The namespaces to take Silences from. Empty is all; absent is this object's own.
    silence_namespace_selector: Option<LabelSelector>,
}

impl RouteSelectors {
    pub fn selection(&self) -> Selection {
        let (objects, namespaces) = (&self.alertmanager_config_selector, &self.alertmanager_config_namespace_selector);
        Selection::new(Kind::AlertmanagerConfig, "alertmanagerConfig", objects, namespaces)
    }

    /// With that of narthex's own kind.
    pub fn selections(&self) -> [Selection; 2] {
        let (objects, namespaces) = (&self.silence_selector, &self.silence_namespace_selector);
        [self.selection(), Selection::new(Kind::Silence, "silence", objects, namespaces)]
    }
}
