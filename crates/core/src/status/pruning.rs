//! What other CRDs than today's keep of a status. One that differs only in what they drop is not worth a write.

use narthex_api::status::{Binding, ConfigurationStatus, Targets, WorkloadStatus};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pruning {
    /// Those of narthex's first release. `helm upgrade` leaves CRDs as they are.
    Earlier,
    Upstream,
}

impl Pruning {
    pub fn of_workload(self, status: &WorkloadStatus) -> WorkloadStatus {
        let objects = status.objects.filter(|_| self == Self::Earlier);
        WorkloadStatus { observed_generation: None, objects, ..status.clone() }
    }

    pub fn of_selected(self, status: &ConfigurationStatus) -> ConfigurationStatus {
        let bindings = status.bindings.iter().map(|binding| self.of_binding(binding)).collect();
        match self {
            Self::Earlier => ConfigurationStatus {
                observed_generation: None,
                conditions: Vec::new(),
                rules: None,
                targets: without_cost(&status.targets),
                bindings,
                ..status.clone()
            },
            Self::Upstream => ConfigurationStatus { bindings, ..Default::default() },
        }
    }

    fn of_binding(self, binding: &Binding) -> Binding {
        let earlier =
            Binding { rules: None, paging: None, notifications: None, unobserved: String::new(), ..binding.clone() };
        match self {
            Self::Earlier => Binding { targets: without_cost(&binding.targets), ..earlier },
            Self::Upstream => Binding { operator: String::new(), runs_last_good: false, targets: None, ..earlier },
        }
    }
}

fn without_cost(targets: &Option<Targets>) -> Option<Targets> {
    targets.clone().map(|targets| Targets { series: None, churn: None, ..targets })
}
