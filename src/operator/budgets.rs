//! Gives each Prometheus's [`Warden`] the policy and the figures, and passes its decisions on.
//!
//! A reconcile reads the stored ledger once, and from then on stores and applies the warden's.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use jiff::Timestamp;
use narthex_api::ObjectId;
use narthex_core::cost::budget::{Budgets, Ledger, Monitor, Violation, Warden, size_by_status};
use narthex_core::policy::{Mode, Policy};
use narthex_core::status::Reason;
use tracing::info;

use super::webhook::Policies;
use super::{Operator, lock};

#[derive(Default)]
pub struct Wardens {
    policies: OnceLock<Policies>,
    by_workload: Mutex<HashMap<ObjectId, Warden>>,
}

impl Wardens {
    pub fn follow(&self, policies: Policies) {
        self.policies.get_or_init(|| policies);
    }

    /// `None` until there has been one that is not broken.
    fn policy(&self) -> Option<Arc<Policy>> {
        self.policies.get()?.borrow().clone()
    }

    pub fn has_budgets(&self) -> bool {
        self.policy().is_some_and(|policy| policy.has_budgets())
    }

    /// `None` until the stored one has been read.
    pub fn ledger(&self, workload: &ObjectId) -> Option<Ledger> {
        lock(&self.by_workload).get(workload).map(|warden| warden.ledger().clone())
    }

    pub fn violations(&self, namespace: &str) -> Vec<Violation> {
        let wardens = lock(&self.by_workload);
        let concerned = wardens.iter().filter(|(_, it)| it.ledger().namespaces().any(|own| **own == *namespace));
        BTreeSet::from_iter(concerned.flat_map(|(id, warden)| warden.ledger().violations(id))).into_iter().collect()
    }
}

/// Takes the ledger that a reconcile has read, unless there is a warden already.
pub(super) fn recall(operator: &Operator, workload: &ObjectId, ledger: Ledger) {
    lock(&operator.wardens.by_workload).entry(workload.clone()).or_insert_with(|| {
        audit_again(operator, &ledger);
        Warden::new(ledger)
    });
}

/// For a workload that is gone, or whose ledger another leader may have changed.
pub(super) fn forget(operator: &Operator, workload: &ObjectId) {
    let warden = lock(&operator.wardens.by_workload).remove(workload);
    warden.iter().for_each(|warden| audit_again(operator, warden.ledger()));
}

fn audit_again(operator: &Operator, ledger: &Ledger) {
    ledger.namespaces().for_each(|namespace| operator.audit.revisit(namespace.clone()));
}

/// `monitors` is `None` where their figures are not known.
pub(super) fn look(operator: &Operator, workload: &ObjectId, monitors: Option<&[Monitor]>) {
    let (Some(policy), Some(before)) = (operator.wardens.policy(), operator.wardens.ledger(workload)) else { return };
    let namespaces = monitors.into_iter().flatten().map(Monitor::namespace).chain(before.namespaces());
    let budgets: Budgets = {
        let index = operator.index();
        let of = |namespace: &Arc<str>| Some((namespace.clone(), policy.budgets(&index, namespace)?));
        BTreeSet::from_iter(namespaces).into_iter().filter_map(of).collect()
    };
    operator.metrics.set_budgets(workload, budgets.clone());
    let after = {
        let mut wardens = lock(&operator.wardens.by_workload);
        let Some(warden) = wardens.get_mut(workload) else { return };
        let earlier_size = |id: &ObjectId| size_by_status(&operator.statuses.stored(id)?, workload, Timestamp::now());
        match monitors {
            Some(monitors) => warden.look(monitors, &budgets, earlier_size, Instant::now()),
            None => warden.look_blindly(&budgets),
        }
        // The sizes that it remembers go out of date while there is no budget to watch.
        if !policy.has_budgets() {
            *warden = Warden::new(warden.ledger().clone());
        }
        warden.ledger().clone()
    };
    if after != before {
        [&before, &after].into_iter().for_each(|ledger| audit_again(operator, ledger));
        announce(operator, &budgets, after.violations(workload).difference(&before.violations(workload)));
        operator.tasks.wake(workload, drop);
    }
}

/// A hold gets its Event with the status.
fn announce<'a>(operator: &Operator, budgets: &Budgets, news: impl Iterator<Item = &'a Violation>) {
    for Violation { monitor, rule, message } in news {
        info!(object = %monitor, rule, "{message}");
        let budget = budgets.get(&monitor.namespace).into_iter().flatten().find(|budget| budget.rule == *rule);
        let resource = operator.index().get(monitor).cloned();
        if let Some(resource) = resource.filter(|_| budget.is_some_and(|budget| budget.mode != Mode::Audit)) {
            operator.events.warn(&resource, &Reason::PolicyViolation.text(), message.clone());
        }
    }
}
