//! From the fields of a policy rule to the checks that they ask for.

use narthex_api::Kind;
use narthex_api::scalar::NonEmpty;

use super::destinations::Destinations;
use super::files;
use super::format::{PolicyRule, Quota};

pub enum Check<'p> {
    Alerts { labels: &'p [NonEmpty], annotations: &'p [NonEmpty] },
    MinScrapeInterval(&'p str),
    MinRuleInterval(&'p str),
    Quota(&'p Quota),
    Containers(ContainerLimits<'p>),
    Files(&'p [String]),
    Destinations(Destinations<'p>),
    OwnNamespace,
}

pub struct ContainerLimits<'p> {
    pub allowed_registries: Option<&'p [String]>,
    pub no_root: bool,
    pub no_privileged: bool,
}

impl PolicyRule {
    /// What the rule checks in an object of this kind. Defaults are not checks.
    pub fn checks(&self, kind: Kind) -> Vec<Check<'_>> {
        // Without `..`, so that a new field does not compile until it has a check.
        let Self {
            name: _,
            mode: _,
            namespace_selector: _,
            kinds: _,
            defaults: _,
            quota,
            min_scrape_interval,
            min_rule_interval,
            allowed_registries,
            no_root,
            no_privileged,
            allowed_files,
            allowed_destinations,
            unchecked_destinations: unchecked,
            own_namespace_only,
            required_alert_labels: labels,
            required_alert_annotations: annotations,
        } = self;
        let alerts = (!labels.is_empty() || !annotations.is_empty()).then_some(Check::Alerts { labels, annotations });
        if !self.includes(kind) {
            // An override could otherwise take away what is required of the rules.
            let changes_rules = kind == Kind::AlertOverride && self.includes(Kind::PrometheusRule);
            return Vec::from_iter(alerts.filter(|_| changes_rules));
        }
        let interval = min_scrape_interval.as_deref().map(Check::MinScrapeInterval);
        let quota = quota.as_ref().filter(|quota| quota.counts(kind)).map(Check::Quota);
        let limits = ContainerLimits {
            allowed_registries: allowed_registries.as_deref(),
            no_root: *no_root,
            no_privileged: *no_privileged,
        };
        let containers =
            (allowed_registries.is_some() || *no_root || *no_privileged).then_some(Check::Containers(limits));
        let checks = match kind {
            Kind::PrometheusRule => [alerts, quota],
            Kind::ServiceMonitor | Kind::PodMonitor | Kind::Probe | Kind::ScrapeConfig => [interval, quota],
            Kind::Prometheus | Kind::PrometheusAgent => [interval, containers],
            Kind::Alertmanager | Kind::ThanosRuler => [containers, None],
            Kind::AlertOverride => [alerts, None],
            Kind::AlertmanagerConfig | Kind::Silence => [None, None],
        };
        let destinations = allowed_destinations.as_deref().filter(|_| Destinations::concern(kind));
        let of_reach = [
            allowed_files.as_deref().filter(|_| !files::fields(kind).is_empty()).map(Check::Files),
            destinations.map(|allowed| Check::Destinations(Destinations { allowed, unchecked })),
            (*own_namespace_only && kind.is_scrape()).then_some(Check::OwnNamespace),
        ];
        let has_rules = matches!(kind, Kind::PrometheusRule | Kind::Prometheus | Kind::ThanosRuler);
        let rule_interval = min_rule_interval.as_deref().filter(|_| has_rules).map(Check::MinRuleInterval);
        checks.into_iter().chain([rule_interval]).chain(of_reach).flatten().collect()
    }
}

impl Quota {
    /// Whether objects of this kind use up any of it.
    pub fn counts(&self, kind: Kind) -> bool {
        let Self { monitors, endpoints, rules, series } = self;
        (kind.is_scrape() && (monitors.or(*endpoints).is_some() || series.is_some()))
            || (kind == Kind::PrometheusRule && rules.is_some())
    }
}
