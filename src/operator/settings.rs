//! All that the operator was told on its command line.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use narthex_api::Kind;
use narthex_core::options::Options;
use narthex_syntax::duration::period;
use narthex_syntax::selector::{is_field_selector, is_label_selector};

use super::{certificates, kubelet, leader};
use crate::client;
use crate::web;

#[derive(Clone, Debug)]
pub struct Settings {
    pub options: Options,
    pub connection: client::Connection,
    pub scope: WatchScope,
    pub reconciling: Reconciling,
    pub election: leader::Flags,
    pub kubelet: kubelet::Flags,
    pub web: web::Flags,
    pub certificates: certificates::Flags,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reconciling")]
pub struct Reconciling {
    /// How many workloads are reconciled at once
    #[arg(long, default_value_t = 4, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pub workers: u16,
    /// How often everything is checked, to repair what cannot be watched
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = period)]
    pub resync_period: Duration,
    /// What to do with a pod that holds up a rollout whose spec has since been fixed [default: whatever RBAC allows]
    #[arg(long = "repair-policy-for-statefulsets", value_name = "POLICY")]
    pub repair_policy: Option<RepairPolicy>,
    /// The admission policy, which is read again when it changes
    #[arg(long, value_name = "FILE")]
    pub policy_file: Option<PathBuf>,
    /// Keep a ConfigMap with a Grafana data source for each Prometheus and Alertmanager
    #[arg(long)]
    pub grafana_datasources: bool,
    /// Keep running the last good revision of an object that is rejected, and back out what the server refuses
    #[arg(long, action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    #[arg(default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub keep_last_good: bool,
    /// How long an object keeps running after a Secret or ConfigMap that it uses has gone
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = period)]
    pub missing_secret_grace: Duration,
}

impl Reconciling {
    /// `None` where no last good revision is kept.
    pub fn secret_grace(&self) -> Option<Duration> {
        self.keep_last_good.then_some(self.missing_secret_grace)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum RepairPolicy {
    None,
    Evict,
    Delete,
}

/// Which objects are this operator's business.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What to watch")]
pub struct WatchScope {
    /// Watch these namespaces only
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    namespaces: Vec<String>,
    /// Watch all namespaces but these
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    deny_namespaces: Vec<String>,
    /// Where Prometheus and PrometheusAgent objects are, in place of the two lists above
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    prometheus_instance_namespaces: Vec<String>,
    /// Likewise for Alertmanager objects
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    alertmanager_instance_namespaces: Vec<String>,
    /// Likewise for AlertmanagerConfig and Silence objects
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    alertmanager_config_namespaces: Vec<String>,
    /// Likewise for ThanosRuler objects
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    thanos_ruler_instance_namespaces: Vec<String>,
    /// Manage only the Prometheus and PrometheusAgent objects with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = label_selector)]
    prometheus_instance_selector: Option<String>,
    /// Manage only the Alertmanager objects with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = label_selector)]
    alertmanager_instance_selector: Option<String>,
    /// Manage only the ThanosRuler objects with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = label_selector)]
    thanos_ruler_instance_selector: Option<String>,
    /// Watch only the Secrets with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = label_selector)]
    pub secret_label_selector: Option<String>,
    /// Watch only the Secrets with these fields
    #[arg(long, value_name = "SELECTOR", value_parser = field_selector)]
    pub secret_field_selector: Option<String>,
    /// Watch only the ConfigMaps with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = label_selector)]
    pub configmap_label_selector: Option<String>,
    /// Watch only the ConfigMaps with these fields
    #[arg(long, value_name = "SELECTOR", value_parser = field_selector)]
    pub configmap_field_selector: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Namespaces {
    All { except: BTreeSet<String> },
    Only(BTreeSet<String>),
}

impl WatchScope {
    pub fn check(&self) -> Result<(), String> {
        if names(&self.namespaces).is_empty() || names(&self.deny_namespaces).is_empty() {
            return Ok(());
        }
        Err("--namespaces and --deny-namespaces exclude each other: give one of them".into())
    }

    pub fn namespaces(&self, kind: Kind) -> Namespaces {
        let own = match kind {
            Kind::Prometheus | Kind::PrometheusAgent => &self.prometheus_instance_namespaces,
            Kind::Alertmanager => &self.alertmanager_instance_namespaces,
            Kind::AlertmanagerConfig | Kind::Silence => &self.alertmanager_config_namespaces,
            Kind::ThanosRuler => &self.thanos_ruler_instance_namespaces,
            _ => &self.namespaces,
        };
        let allowed = [own, &self.namespaces].into_iter().map(|list| names(list)).find(|list| !list.is_empty());
        allowed.map_or_else(|| Namespaces::All { except: names(&self.deny_namespaces) }, Namespaces::Only)
    }

    /// Where a Secret or ConfigMap may be referred to from: wherever any of the kinds is.
    pub fn reference_namespaces(&self) -> Namespaces {
        Kind::ALL.into_iter().fold(Namespaces::Only(BTreeSet::new()), |all, kind| all.union(self.namespaces(kind)))
    }

    /// The labels that a workload of this kind needs to be ours.
    pub fn instance_selector(&self, kind: Kind) -> Option<&str> {
        let selector = match kind {
            Kind::Prometheus | Kind::PrometheusAgent => &self.prometheus_instance_selector,
            Kind::Alertmanager => &self.alertmanager_instance_selector,
            Kind::ThanosRuler => &self.thanos_ruler_instance_selector,
            _ => &None,
        };
        selector.as_deref()
    }
}

fn names(list: &[String]) -> BTreeSet<String> {
    list.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).map(Into::into).collect()
}

impl Namespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::All { except } => !except.contains(namespace),
            Self::Only(names) => names.contains(namespace),
        }
    }

    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Only(one), Self::Only(other)) => Self::Only(&one | &other),
            (Self::All { except }, other) | (other, Self::All { except }) => {
                Self::All { except: except.into_iter().filter(|name| !other.contains(name)).collect() }
            }
        }
    }
}

/// The API server would refuse a malformed selector on every retry of a watch; this refuses it once, at the start.
pub fn label_selector(text: &str) -> Result<String, String> {
    let valid = is_label_selector(text);
    valid.then(|| text.into()).ok_or_else(|| "expected a label selector such as `team=a,tier in (b,c),!old`".into())
}

fn field_selector(text: &str) -> Result<String, String> {
    let valid = is_field_selector(text);
    valid.then(|| text.into()).ok_or_else(|| "expected a field selector such as `type!=helm.sh/release.v1`".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Vec<String> {
        text.split(',').map(Into::into).collect()
    }

    #[test]
    fn an_instance_list_overrides_the_deny_list_for_its_kind_alone() {
        let scope = WatchScope {
            deny_namespaces: list("a,b"),
            prometheus_instance_namespaces: list("a"),
            ..WatchScope::default()
        };
        assert_eq!(scope.namespaces(Kind::PrometheusAgent), Namespaces::Only(names(&list("a"))));
        assert_eq!(scope.namespaces(Kind::Probe), Namespaces::All { except: names(&list("a,b")) });
        assert_eq!(scope.reference_namespaces(), Namespaces::All { except: names(&list("b")) });
    }

    #[test]
    fn kinds_without_a_list_follow_the_allow_list() {
        let scope =
            WatchScope { namespaces: list("a"), alertmanager_config_namespaces: list("b"), ..WatchScope::default() };
        assert_eq!(scope.namespaces(Kind::Alertmanager), Namespaces::Only(names(&list("a"))));
        assert_eq!(scope.reference_namespaces(), Namespaces::Only(names(&list("a,b"))));
        assert!(WatchScope { deny_namespaces: list("c"), ..scope }.check().is_err());
    }

    #[test]
    fn an_empty_allow_list_is_every_namespace() {
        assert!(WatchScope { namespaces: list(""), ..WatchScope::default() }.namespaces(Kind::Probe).contains("any"));
    }
}
