//! Finds the objects that break the policy as they stand, having been stored before it or past the webhooks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use narthex_api::{Kind, ObjectId};
use narthex_core::policy::Policy;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::webhook::Policies;
use super::{Operator, lock, status};

/// A quota makes each change a matter for the whole namespace, so a burst of them is audited together.
const PAUSE: Duration = Duration::from_millis(500);

/// For each object, one line for each rule that it breaks.
type Violations = BTreeMap<ObjectId, Vec<String>>;

#[derive(Default)]
pub struct PolicyAudit {
    /// The namespaces to audit again.
    due: Mutex<BTreeSet<Arc<str>>>,
    arrival: Notify,
    /// By namespace. `None` until there has been a policy to judge by.
    found: Mutex<Option<BTreeMap<Arc<str>, Violations>>>,
}

impl PolicyAudit {
    pub fn revisit(&self, namespace: Arc<str>) {
        lock(&self.due).insert(namespace);
        self.arrival.notify_one();
    }

    /// One line for each rule that the object breaks.
    pub fn violations(&self, id: &ObjectId) -> Option<Vec<String>> {
        let found = lock(&self.found);
        Some(found.as_ref()?.get(&id.namespace).and_then(|objects| objects.get(id)).cloned().unwrap_or_default())
    }

    /// Returns the objects whose violations have changed. After the first audit that is `None`, for any: until then,
    /// statuses have kept what an earlier operator wrote.
    fn record(&self, audited: Vec<(Arc<str>, Violations)>) -> Option<Vec<ObjectId>> {
        let (mut found, mut changed) = (lock(&self.found), Vec::new());
        let is_first = found.is_none();
        let all = found.get_or_insert_default();
        for (namespace, now) in audited {
            let before = all.remove(&namespace).unwrap_or_default();
            changed.extend(before.keys().chain(now.keys()).filter(|id| before.get(id) != now.get(id)).cloned());
            if !now.is_empty() {
                all.insert(namespace, now);
            }
        }
        (!is_first).then_some(changed)
    }
}

/// Ends only where an audit panics.
pub(super) async fn run(operator: Arc<Operator>, mut policies: Policies) {
    let mut leader = operator.leader.clone();
    let mut is_all_due = true;
    loop {
        let due = std::mem::take(&mut *lock(&operator.audit.due));
        let policy = policies.borrow_and_update().clone();
        // A new leader audits everything.
        if let Some(policy) = policy.filter(|_| operator.is_leader()) {
            let operator = operator.clone();
            if spawn_blocking(move || audit(&operator, &policy, due, is_all_due)).await.is_err() {
                return;
            }
        }
        tokio::time::sleep(PAUSE).await;
        is_all_due = tokio::select! {
            Ok(()) = policies.changed() => true,
            Ok(()) = leader.changed() => true,
            () = operator.audit.arrival.notified() => false,
        };
    }
}

fn audit(operator: &Operator, policy: &Policy, mut namespaces: BTreeSet<Arc<str>>, is_all_due: bool) {
    if is_all_due {
        namespaces.extend(operator.index().resources().map(|resource| resource.id.namespace.clone()));
    }
    let audited = namespaces.into_iter().map(|name| (name.clone(), audit_namespace(operator, policy, &name))).collect();
    match operator.audit.record(audited) {
        Some(changed) => changed.iter().for_each(|id| status::review_soon(operator, id)),
        None => operator.statuses.review_all(),
    }
}

fn audit_namespace(operator: &Operator, policy: &Policy, namespace: &str) -> Violations {
    let (rules, resources) = {
        let index = operator.index();
        let resources = Kind::ALL.into_iter().flat_map(|kind| index.of_kind(kind, Some(namespace)));
        (policy.in_namespace(&index, namespace), resources.cloned().collect::<Vec<_>>())
    };
    let (mut violations, over_budget) = (Violations::new(), operator.wardens.violations(namespace));
    for resource in resources {
        let breaches = rules.breaches(&resource, &operator.options);
        let of_budgets = over_budget.iter().filter(|it| it.monitor == resource.id);
        let of_spec = breaches.iter().map(|breach| (breach.rule.clone(), breach.summary()));
        let (broken, lines): (Vec<_>, Vec<_>) =
            of_spec.chain(of_budgets.map(|it| (it.rule.clone(), it.message.clone()))).unzip();
        operator.metrics.set_violations(&resource.id, broken);
        // An object that was deleted meanwhile would keep its series for ever.
        if operator.index().get(&resource.id).is_none() {
            operator.metrics.set_violations(&resource.id, Vec::new());
        } else if !lines.is_empty() {
            violations.insert(resource.id.clone(), lines);
        }
    }
    violations
}
