//! The Grafana dashboards over the operator's metrics.

use serde_json::{Value, json};

use super::{alerts, cost, operator, targets};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Dashboard {
    /// What each monitor scrapes, and which objects are rejected
    Targets,
    /// The operator's own health
    Operator,
    /// Which rules fail, and which alerts reach nobody
    Alerts,
    /// What each namespace and monitor costs
    Cost,
}

impl Dashboard {
    fn name(self) -> &'static str {
        match self {
            Self::Targets => "targets",
            Self::Operator => "operator",
            Self::Alerts => "alerts",
            Self::Cost => "cost",
        }
    }

    fn uid(self) -> String {
        format!("narthex-{}", self.name())
    }

    pub fn to_json(self) -> String {
        let model = match self {
            Self::Targets => targets::dashboard(&self.uid()),
            Self::Operator => operator::dashboard(&self.uid()),
            Self::Alerts => alerts::dashboard(&self.uid()),
            Self::Cost => cost::dashboard(&self.uid()),
        };
        format!("{model:#}\n")
    }

    pub fn to_config_map(self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": format!("narthex-dashboard-{}", self.name()), "labels": {"grafana_dashboard": "1"}},
            "data": {self.uid() + ".json": self.to_json()},
        })
    }
}
