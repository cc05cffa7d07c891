//! Which namespaces are over a budget, and which monitors are held back.

use std::collections::BTreeSet;
use std::sync::Arc;

use narthex_api::{ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic};
use serde::{Deserialize, Serialize};

use super::{Budget, Budgets};
use crate::cost::rounded;
use crate::policy::Mode;

/// Empty while every namespace is within its budgets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub(super) overruns: Vec<Overrun>,
    pub(super) holds: Vec<Hold>,
}

/// A namespace that has more series than one rule allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Overrun {
    pub namespace: Arc<str>,
    pub rule: String,
    pub budget: u64,
    /// The series of each monitor before it began, in the order of their ids. Growth is measured from these.
    pub before: Vec<(ObjectId, u64)>,
    /// The monitors on which it is reported, once it has lasted.
    pub blamed: BTreeSet<ObjectId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub(super) monitor: ObjectId,
    pub(super) uid: String,
    pub(super) generation: i64,
    pub(super) rule: String,
    pub(super) budget: u64,
    /// The monitor's series before it grew, and when it was held back.
    pub(super) before: u64,
    pub(super) after: u64,
    /// How many it had when it was held back.
    #[serde(default)]
    pub(super) targets: usize,
    /// The most samples that a scrape of one of its targets may have.
    pub sample_limit: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub monitor: ObjectId,
    pub rule: String,
    pub message: String,
}

impl Overrun {
    pub fn is_of(&self, namespace: &str, budget: &Budget) -> bool {
        *self.namespace == *namespace && self.rule == budget.rule
    }

    pub fn size_before(&self, monitor: &ObjectId) -> u64 {
        self.before.binary_search_by(|(id, _)| id.cmp(monitor)).map_or(0, |place| self.before[place].1)
    }
}

impl Hold {
    pub(super) fn is_on(&self, resource: &Resource) -> bool {
        self.monitor == resource.id && *self.uid == *resource.uid
    }

    pub fn diagnostic(&self) -> Diagnostic {
        let Self { rule, budget, sample_limit, .. } = self;
        let message = format!(
            "held back, so a scrape of more than {sample_limit} samples fails: it grew to about {} series, and took \
             the namespace over its budget of {budget} (policy rule {rule})",
            rounded(self.after),
        );
        Diagnostic::error(Code::OverBudget, "", message).hint(
            "expose fewer series, drop some with metricRelabelings, or ask for a larger budget; it is released by \
             itself once it fits",
        )
    }
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.overruns.is_empty() && self.holds.is_empty()
    }

    pub fn hold_on(&self, resource: &Resource) -> Option<&Hold> {
        self.holds.iter().find(|hold| hold.is_on(resource))
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.overruns.iter().map(|it| &it.namespace).chain(self.holds.iter().map(|it| &it.monitor.namespace))
    }

    /// No message has a count that moves, since each is written into a status.
    pub fn violations(&self, workload: &ObjectId) -> BTreeSet<Violation> {
        let blamed = self.overruns.iter().flat_map(|it| it.blamed.iter().map(move |id| (id, &it.rule, it.budget)));
        let is_new = |hold: &&Hold| !blamed.clone().any(|(id, rule, _)| *id == hold.monitor && *rule == hold.rule);
        let held = self.holds.iter().filter(is_new).map(|hold| (&hold.monitor, &hold.rule, hold.budget));
        let violation = |(monitor, rule, budget): (&ObjectId, &String, u64)| {
            let message = format!(
                "with this object the namespace is over its budget of {budget} series in {workload} (policy rule \
                 {rule}); `narthex top -n {}` shows where they are",
                monitor.namespace,
            );
            Violation { monitor: monitor.clone(), rule: rule.clone(), message }
        };
        blamed.clone().chain(held).map(violation).collect()
    }

    /// Forgets what the policy no longer asks for. That needs no figures.
    pub(super) fn follow_policy(&mut self, budgets: &Budgets) {
        self.overruns.retain(|overrun| {
            budgets.get(&overrun.namespace).is_none_or(|all| all.iter().any(|budget| budget.rule == overrun.rule))
        });
        self.holds.retain_mut(|hold| {
            let Some(all) = budgets.get(&hold.monitor.namespace) else { return true };
            let enforced = all.iter().filter(|it| it.mode == Mode::Enforce && it.kinds.contains(&hold.monitor.kind));
            // A rule that is renamed releases nothing.
            let Some(budget) = enforced.min_by_key(|it| (it.rule != hold.rule, it.series)) else { return false };
            hold.rule.clone_from(&budget.rule);
            true
        });
    }
}
