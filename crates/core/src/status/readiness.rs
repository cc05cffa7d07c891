//! The conditions that deployment tools read, by the conventions of kstatus: `Ready`, `Reconciling` and `Stalled`.
//!
//! They say whether the spec has taken effect. What happens at run time, such as a target that is down, is no part of it.

use narthex_api::status::{Binding, Condition};

use super::condition::{ConditionStatus, ConditionType, Conditions, Finding, Reason};
use super::shards::{Shard, available};
use super::{Observation, Outcome, is_held_back};

pub(super) enum Readiness {
    Ready(Finding),
    /// It may get there by itself.
    Reconciling(Finding),
    /// Somebody has to change something.
    Stalled(Finding),
}

impl Readiness {
    /// By the workload that is furthest from using this generation of a selected object.
    pub fn of_bindings(bindings: &[Binding], generation: i64) -> Self {
        let mut readiness = Self::Ready(match bindings {
            [] => Reason::NotSelected.saying("no workload selects it"),
            _ => Reason::Accepted.saying(""),
        });
        for binding in bindings {
            let Some(workload) = binding.workload() else { continue };
            let verdict = ConditionType::Accepted.find_in(&binding.conditions);
            let quoted = |it: &Condition| format!("{workload}: {}", it.message.lines().next().unwrap_or_default());
            readiness = match verdict.filter(|it| it.observed_generation == generation) {
                Some(it) if ConditionStatus::True.is_of(it) => continue,
                Some(it) if ConditionStatus::False.is_of(it) => {
                    let reason = if is_held_back(binding) { Reason::OverBudget } else { Reason::InvalidConfiguration };
                    return Self::Stalled(reason.saying(format!("rejected by {}", quoted(it))));
                }
                Some(it) => Self::Reconciling(Reason::Waiting.saying(format!("waits for {}", quoted(it)))),
                None => Self::Reconciling(Reason::Waiting.saying(format!("{workload} has yet to judge it"))),
            };
        }
        readiness
    }

    /// `earlier` is the condition `Ready`, where it is about this generation. `None` leaves it as it is.
    pub fn of_workload(
        outcome: &Outcome,
        observed: &Observation,
        shards: Option<&[Shard]>,
        earlier: Option<&Condition>,
    ) -> Option<Self> {
        let (reconciled, loaded) = (outcome.reconciled(), outcome.config_loaded(observed.fleet));
        if outcome.failure.is_some() {
            return Some(if outcome.is_transient { Self::Reconciling(reconciled) } else { Self::Stalled(reconciled) });
        }
        let load_that_is = |reason| loaded.clone().filter(|loaded| loaded.reason == reason);
        if let Some(failed) = load_that_is(Reason::LoadFailed) {
            return Some(Self::Stalled(failed));
        }
        let Some(shards) = shards else {
            let unlisted = Reason::NotObserved.saying("its pods have yet to be listed");
            return earlier.is_none().then_some(Self::Reconciling(unlisted));
        };
        // Once the spec is in effect, each edit of a tenant's is that object's change and not the workload's.
        let was_ready = earlier.is_some_and(|ready| ConditionStatus::True.is_of(ready));
        let unseen = observed.are_controllers_outdated.then(|| "Kubernetes has yet to act on the change".to_owned());
        let rollout = shards.iter().find_map(Shard::unfinished).or(unseen);
        let obstacles = [
            Some(available(shards)).filter(|available| available.reason != Reason::None),
            rollout.filter(|_| !outcome.is_paused()).map(|rest| Reason::RollingOut.saying(rest)),
            Some(reconciled.clone()).filter(|it| it.reason == Reason::WaitingForPods && !was_ready),
            load_that_is(Reason::Loading).filter(|_| !was_ready),
        ];
        Some(match obstacles.into_iter().flatten().next() {
            Some(obstacle) => Self::Reconciling(obstacle),
            None if outcome.is_paused() => Self::Ready(reconciled),
            None => Self::Ready(Reason::RolledOut.saying("")),
        })
    }

    pub fn record(&self, conditions: &mut Conditions) {
        let (finding, obstacle) = match self {
            Self::Ready(finding) => (finding, None),
            Self::Reconciling(finding) => (finding, Some(ConditionType::Reconciling)),
            Self::Stalled(finding) => (finding, Some(ConditionType::Stalled)),
        };
        let ready = if obstacle.is_none() { ConditionStatus::True } else { ConditionStatus::False };
        conditions.set_as(ConditionType::Ready, ready, finding);
        for kind in [ConditionType::Reconciling, ConditionType::Stalled] {
            if obstacle == Some(kind) {
                conditions.set_as(kind, ConditionStatus::True, finding);
            } else {
                conditions.remove(kind);
            }
        }
    }
}
