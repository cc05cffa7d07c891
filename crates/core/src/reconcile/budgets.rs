//! Which PodDisruptionBudgets are to go. Upstream's RBAC does not cover them, so no plan waits for them to be read.

use std::collections::BTreeSet;

use narthex_api::Collection;

use super::cluster::{Cluster, Error, Key};
use super::{Observed, Reconciler, merge};
use crate::plan::{Plan, Role};

impl Reconciler {
    /// Ours that a complete plan lacks.
    pub(super) fn surplus_budgets(
        &mut self,
        plan: &Plan,
        observed: &Observed,
        cluster: &mut dyn Cluster,
    ) -> Result<Vec<Key>, Error> {
        let stored = self.store.keys().filter(|key| self.store.get(key).is_some());
        let known =
            observed.fingerprints.keys().chain(stored).filter(|it| it.collection == Collection::DISRUPTION_BUDGETS);
        let is_wanted = |key: &Key| plan.with_role(Role::Budget).any(|budget| budget.name() == key.name);
        let unwanted: BTreeSet<_> = known.filter(|key| !is_wanted(key)).cloned().collect();
        unwanted.iter().try_for_each(|key| self.store.refresh(key, Role::Budget, cluster))?;
        let is_ours =
            |key: &Key| self.store.get(key).is_some_and(|it| merge::check_is_ours(&self.id, &it.object).is_ok());
        Ok(unwanted.into_iter().filter(is_ours).collect())
    }
}
