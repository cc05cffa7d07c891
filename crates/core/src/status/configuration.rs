//! The status of the objects that workloads select: who takes them, and why not.
//!
//! Several operators may write to one status. Each changes only its own bindings and its own near miss, and all derive
//! the columns from the whole in the same way, so they agree.

use std::sync::Arc;

use jiff::Timestamp;
use narthex_api::status::{Binding, Condition, ConfigurationStatus, Link, NearMiss, Overrides, Paging, State};
use narthex_api::{GROUP, Kind, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic};

use super::condition::{ConditionStatus, ConditionType, Conditions, Reason, describe, shortened};
use super::readiness::Readiness;
use super::{Figures, Seen, figures};
use crate::plan::{self, Fragment};

const COLUMN_BYTES: usize = 160;

/// What one workload made of one object as it is now.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// With its warnings.
    Accepted(Vec<Diagnostic>),
    Rejected(Vec<Diagnostic>),
    /// It is sound, and cannot be published yet.
    Waiting(Vec<Diagnostic>),
    /// The workload publishes nothing for now.
    Stalled(Stall),
    /// The workload has yet to judge it.
    Awaited,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stall {
    Paused,
    NotReconciled,
}

impl Verdict {
    fn keeps_last_good(&self) -> bool {
        let (Self::Rejected(found) | Self::Waiting(found)) = self else { return false };
        found.iter().any(|found| found.code == Code::KeptRevision)
    }

    /// From the fragments that a workload last published, in the order of their ids.
    pub fn among(fragments: &[Arc<Fragment>], resource: &Arc<Resource>) -> Self {
        let place = fragments.binary_search_by(|fragment| fragment.resource.id.cmp(&resource.id)).ok();
        match place.map(|place| &fragments[place]).filter(|fragment| Arc::ptr_eq(&fragment.resource, resource)) {
            Some(fragment) => match fragment.verdict {
                plan::Verdict::Accepted => Self::Accepted(fragment.diagnostics.clone()),
                plan::Verdict::Rejected => Self::Rejected(fragment.diagnostics.clone()),
                plan::Verdict::Waiting => Self::Waiting(fragment.diagnostics.clone()),
            },
            None => Self::Awaited,
        }
    }
}

/// One of this operator's workloads that selects the object.
pub struct Taker {
    pub workload: ObjectId,
    pub verdict: Verdict,
    /// What it scrapes or evaluates for the object.
    pub figures: Seen<Figures>,
    /// The ways of its alerts, where it has any.
    pub paging: Seen<Option<Arc<Paging>>>,
    /// As the workload's last plan has them.
    pub overrides: Option<Overrides>,
}

/// All that one operator knows about one object of the kinds that workloads select.
pub struct Selected {
    pub resource: Arc<Resource>,
    /// Tells this operator's entries from those of others.
    pub operator: String,
    pub takers: Vec<Taker>,
    /// What the closest workload wants, where there are no takers.
    pub nearest_miss: Option<String>,
    /// The bindings in its status that are other operators' to keep or remove.
    pub foreign_bindings: Vec<Binding>,
    /// The policy rules that it breaks. `None` until there has been a policy to judge by.
    pub violations: Option<Vec<String>>,
}

impl Selected {
    pub fn awaits_verdict(&self) -> bool {
        self.takers.iter().any(|taker| taker.verdict == Verdict::Awaited)
    }

    pub fn status(&self, before: &ConfigurationStatus, now: Timestamp) -> ConfigurationStatus {
        let own = self.takers.iter().map(|taker| self.binding(taker, binding_of(before, &taker.workload), now));
        let mut bindings: Vec<_> = own.chain(self.foreign_bindings.iter().cloned()).collect();
        bindings.sort_by(|a, b| (&a.resource, &a.namespace, &a.name).cmp(&(&b.resource, &b.namespace, &b.name)));
        let near_misses = self.near_misses(before);

        // Operators may have different policies, so only the first in the status writes violations.
        let mut writers = bindings.iter().map(|it| &it.operator).chain(near_misses.iter().map(|it| &it.operator));
        let violations = self.violations.as_ref().filter(|_| writers.next() == Some(&self.operator));
        let policy_violations = violations.unwrap_or(&before.policy_violations).clone();

        let (generation, mut conditions) = (self.resource.generation, before.conditions.clone());
        Readiness::of_bindings(&bindings, generation).record(&mut Conditions {
            list: &mut conditions,
            generation,
            now,
        });
        with_columns(ConfigurationStatus {
            observed_generation: Some(generation),
            conditions,
            bindings,
            near_misses,
            policy_violations,
            ..Default::default()
        })
    }

    fn near_misses(&self, before: &ConfigurationStatus) -> Vec<NearMiss> {
        let mut misses = before.near_misses.clone();
        misses.retain(|miss| miss.operator != self.operator);
        if self.takers.is_empty() {
            let nobody = || format!("no workload can select a {}", self.resource.id.kind);
            let message = self.nearest_miss.clone().unwrap_or_else(nobody);
            misses.push(NearMiss { operator: self.operator.clone(), message });
        }
        misses.sort_by(|a, b| a.operator.cmp(&b.operator));
        misses
    }

    fn binding(&self, taker: &Taker, earlier: Option<&Binding>, now: Timestamp) -> Binding {
        let (workload, generation) = (&taker.workload, self.resource.generation);
        // The last configuration still runs, and with it this object, if it has not changed since.
        let still_true = earlier.filter(|it| accepted(it).is_some_and(|it| it.observed_generation == generation));
        let undecided = |why| Reason::WorkloadNotReconciled.saying(format!("{workload} {why}"));
        let finding = match (&taker.verdict, still_true) {
            (Verdict::Accepted(warnings), _) if warnings.is_empty() => Some(Reason::None.saying("")),
            (Verdict::Accepted(warnings), _) => Some(Reason::AcceptedWithWarnings.saying(describe(warnings))),
            (Verdict::Rejected(errors), _) if errors.first().is_some_and(|it| it.code == Code::OverBudget) => {
                Some(Reason::OverBudget.saying(describe(errors)))
            }
            (Verdict::Rejected(errors), _) => Some(Reason::InvalidConfiguration.saying(describe(errors))),
            (Verdict::Waiting(reasons), _) => Some(Reason::Waiting.saying(describe(reasons))),
            (Verdict::Stalled(_) | Verdict::Awaited, Some(_)) => None,
            (Verdict::Stalled(Stall::Paused), None) => Some(undecided("is paused")),
            (Verdict::Stalled(Stall::NotReconciled) | Verdict::Awaited, None) => Some(undecided("is not reconciled")),
        };
        let mut binding = Binding {
            group: GROUP.into(),
            resource: workload.kind.plural().into(),
            name: workload.name.to_string(),
            namespace: workload.namespace.to_string(),
            operator: self.operator.clone(),
            ..earlier.cloned().unwrap_or_default()
        };
        if let Some(finding) = finding {
            Conditions { list: &mut binding.conditions, generation, now }.set(ConditionType::Accepted, &finding);
            // Of a Silence, only Alertmanager has the last good revision.
            let is_kept_silence =
                matches!((&taker.verdict, &taker.figures), (Verdict::Rejected(_), Seen::Known(Figures::Silence(_))));
            binding.runs_last_good = taker.verdict.keeps_last_good() || is_kept_silence;
            // The last good revision of a rule has the overrides that it had.
            if taker.overrides.is_some() || !binding.runs_last_good {
                binding.overrides.clone_from(&taker.overrides);
            }
        }
        if binding.runs_last_good
            || is_held_back(&binding)
            || accepted(&binding).is_some_and(|it| ConditionStatus::True.is_of(it))
        {
            figures::update(&mut binding, &taker.figures, &taker.paging);
            // A Silence that was never seen may never have been made.
            if let (Kind::Silence, Seen::Unknown(why)) = (self.resource.id.kind, &taker.figures) {
                binding.unobserved.clone_from(why);
            }
        } else {
            figures::clear(&mut binding);
        }
        binding
    }
}

/// The reason and the message of each rejection by this operator that the status did not tell of `before`.
pub fn new_rejections(
    operator: &str,
    before: &ConfigurationStatus,
    status: &ConfigurationStatus,
) -> Vec<(String, String)> {
    let news = |binding: &Binding| {
        let workload = binding.workload()?;
        let rejection = accepted(binding).filter(|condition| ConditionStatus::False.is_of(condition))?;
        let was_told =
            binding_of(before, &workload).and_then(accepted).is_some_and(|it| it.message == rejection.message);
        (!was_told).then(|| (rejection.reason.clone(), format!("rejected by {workload}: {}", rejection.message)))
    };
    status.bindings.iter().filter(|binding| binding.operator == operator).filter_map(news).collect()
}

/// What the status says of a hold, also of one on the last good revision of a rejected object.
pub fn hold_of(binding: &Binding) -> Option<&str> {
    let code = format!(" [{}]", Code::OverBudget);
    accepted(binding)?.message.lines().find_map(|line| line.strip_suffix(code.as_str()))
}

/// Whether all that is wrong with it is that it runs under a limit, for having grown past its namespace's budget.
pub fn is_held_back(binding: &Binding) -> bool {
    accepted(binding).is_some_and(|condition| condition.reason == Reason::OverBudget.text())
}

fn binding_of<'a>(status: &'a ConfigurationStatus, workload: &ObjectId) -> Option<&'a Binding> {
    status.bindings.iter().find(|binding| binding.workload().as_ref() == Some(workload))
}

fn accepted(binding: &Binding) -> Option<&Condition> {
    ConditionType::Accepted.find_in(&binding.conditions)
}

/// Fills in what `kubectl get` shows.
fn with_columns(mut status: ConfigurationStatus) -> ConfigurationStatus {
    let is_taken = |binding: &&Binding| accepted(binding).is_some_and(|it| ConditionStatus::True.is_of(it));
    let is_undecided = |binding: &&Binding| accepted(binding).is_none_or(|it| ConditionStatus::Unknown.is_of(it));
    let (taken, others): (Vec<_>, Vec<_>) = status.bindings.iter().partition(is_taken);
    status.accepted = match (taken.is_empty(), others.is_empty()) {
        (false, true) => "True",
        (false, false) => "Partly",
        (true, false) if others.iter().all(is_undecided) => "Unknown",
        (true, _) => "False",
    }
    .into();
    let names: Vec<_> = taken.iter().map(|binding| format!("{}/{}", binding.namespace, binding.name)).collect();
    status.accepted_by = shortened(&names.join(","), COLUMN_BYTES);
    let targets = status.bindings.iter().filter_map(|binding| binding.targets.as_ref());
    status.targets = targets.max_by_key(|targets| (targets.total - targets.up, -targets.total)).cloned();
    let rules = status.bindings.iter().filter_map(|binding| binding.rules.as_ref());
    status.rules = rules.max_by_key(|it| (!it.error.is_empty(), it.total - it.healthy, it.firing)).cloned();
    let overrides = status.bindings.iter().filter_map(|binding| binding.overrides.as_ref());
    status.overrides = overrides.max_by_key(|it| (it.disabled, it.total)).cloned();
    let silences = status.bindings.iter().filter_map(|binding| binding.silence.as_ref());
    status.silence = silences.max_by_key(|it| (!it.error.is_empty(), it.alerts)).cloned();
    status.reason = shortened(&most_pressing(&status, &taken, &others).unwrap_or_default(), COLUMN_BYTES);
    status
}

fn most_pressing(status: &ConfigurationStatus, taken: &[&Binding], others: &[&Binding]) -> Option<String> {
    let first_line = |bindings: &[&Binding]| {
        bindings.iter().find_map(|binding| {
            let line = accepted(binding)?.message.lines().next()?;
            Some(if binding.runs_last_good { format!("last good revision runs; {line}") } else { line.to_owned() })
        })
    };
    let near_miss = status.near_misses.first().filter(|_| status.bindings.is_empty());
    let targets = status.targets.as_ref();
    let unobserved = status.bindings.iter().find(|binding| !binding.unobserved.is_empty());
    let first_error = |of: fn(&Binding) -> Option<&String>| {
        status.bindings.iter().filter_map(of).find(|error| !error.is_empty()).cloned()
    };
    let overridden = status.overrides.as_ref().and_then(|it| it.alerts.first());
    let by_urgency = [
        first_line(others),
        near_miss.map(|miss| format!("not selected: {}", miss.message)),
        targets.map(|targets| targets.error.clone()).filter(|error| !error.is_empty()),
        status.rules.as_ref().map(|rules| rules.error.clone()).filter(|error| !error.is_empty()),
        first_error(|binding| Some(&binding.paging.as_ref()?.error)),
        first_error(|binding| Some(&binding.notifications.as_ref()?.error)),
        first_error(|binding| Some(&binding.silence.as_ref()?.error)),
        unobserved.map(|it| format!("state unknown in {}/{}: {}", it.namespace, it.name, it.unobserved)),
        targets.filter(|targets| targets.total == 0).map(|_| "no targets: narthex explain says why".into()),
        status.bindings.iter().find_map(risk),
        status.policy_violations.first().cloned(),
        status.bindings.iter().find_map(silenced),
        // An AlertOverride's warnings matter more than what it does, and an alert that is gone more than a rule's.
        overridden.filter(|it| it.disabled && status.rules.is_some()).map(ToString::to_string),
        first_line(taken),
        overridden.map(ToString::to_string),
    ];
    by_urgency.into_iter().flatten().next()
}

/// An alert that a silence holds on purpose is no fault, and still pages nobody.
fn silenced(binding: &Binding) -> Option<String> {
    binding.paging.iter().flat_map(|paging| &paging.alerts).find_map(|way| {
        let step = way.steps.iter().find(|step| (step.link, step.state) == (Link::Silence, State::Intended))?;
        Some(format!("{}: {}", way.alert, step.finding))
    })
}

/// What may cost a page, though none is known to be lost: a break that waits for its alert, or a receiver in doubt.
fn risk(binding: &Binding) -> Option<String> {
    let of_alert = binding.paging.iter().flat_map(|paging| &paging.alerts).find_map(|way| {
        let step = way.obstacle()?;
        let what = match (step.state, step.link) {
            (State::Broken, Link::Series) => "cannot fire",
            (State::Broken, _) => "would reach nobody",
            (State::Unknown, Link::Notifications) if way.firing => "fires and may reach nobody",
            _ => return None,
        };
        Some(format!("{} {what}: {}", way.alert, step.finding))
    });
    let doubted = binding.notifications.iter().flat_map(|it| &it.receivers).find(|it| it.state == State::Unknown);
    of_alert.or_else(|| doubted.map(|it| format!("receiver {}: {}", it.name, it.finding)))
}
