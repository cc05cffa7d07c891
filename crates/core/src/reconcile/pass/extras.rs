//! What follows the pods: their disruption budgets, and the end of a server's password.

use std::time::Duration;

use narthex_api::Cause;
use narthex_schema::diagnostic::{Code, Diagnostic};

use super::Pass;
use crate::plan::{Plan, Role};
use crate::reconcile::cluster::Error;
use crate::reconcile::writes::Write;
use crate::workload::auth::Password;

/// How often to look whether the last pod that asks for a password has gone.
const WHILE_PODS_ASK: Duration = Duration::from_secs(10);

impl Pass<'_> {
    /// Where RBAC refuses them, the plan gets a warning, and the reconcile has still succeeded.
    pub(super) fn keep_budgets(&mut self, plan: &mut Plan) {
        if !plan.is_complete {
            return;
        }
        match self.write_budgets(plan) {
            Err(error) if error.cause() == Some(Cause::Forbidden) => {
                let warning = Diagnostic::warning(
                    Code::Forbidden,
                    "spec.podDisruptionBudget",
                    format!("is not applied: {error}"),
                );
                plan.diagnostics.push(warning.hint("allow the operator to manage poddisruptionbudgets.policy"));
            }
            outcome => _ = self.record(outcome),
        }
    }

    fn write_budgets(&mut self, plan: &Plan) -> Result<bool, Error> {
        let surplus = self.reconciler.surplus_budgets(plan, self.observed, self.cluster)?;
        // A shard that is held keeps its budget.
        let deletions = surplus.into_iter().filter(|_| !self.holds_pods).map(Write::Delete);
        let puts = plan.with_role(Role::Budget).filter(|it| !self.reconciler.store.is_satisfied(it)).map(Write::Put);
        let writes: Vec<_> = puts.chain(deletions).collect();
        writes.iter().try_fold(false, |has_changed, write| Ok(self.writer().write(write)? || has_changed))
    }

    pub(super) fn end_authentication(&mut self, plan: &mut Plan) {
        for key in self.reconciler.surplus_auth(self.workload(), self.observed) {
            let outcome = self.writer().write(&Write::Delete(key));
            self.record(outcome);
        }
        if self.workload().users_secret().is_none() && self.reconciler.stored_auth().is_some() {
            // The operator and the Prometheuses go on signing in with it.
            plan.sources.insert(Password::source(&self.reconciler.id));
            self.again_in(WHILE_PODS_ASK);
        }
    }
}
