//! One thing that would be different, and the words for it.

use std::collections::BTreeSet;

use narthex_api::ObjectId;
use narthex_schema::diagnostic::Diagnostic;
use serde::Serialize;

use super::fields::Field;
use super::parts::{Action, Difference, Part};
use super::stand_ins;

pub struct Change {
    pub workload: Option<ObjectId>,
    /// The object that it is about, as in `ServiceMonitor shop/web`.
    pub object: String,
    pub effect: Effect,
    /// False where it depends on something that is not known.
    pub is_certain: bool,
}

#[derive(Serialize)]
#[serde(tag = "effect", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Effect {
    /// The API server would not store the object.
    Refused {
        problems: Vec<Diagnostic>,
    },
    Rejected {
        problems: Vec<Diagnostic>,
        kept: Kept,
    },
    /// It is rejected now, and would not be.
    Accepted,
    /// Warnings that it does not have now.
    Warned {
        problems: Vec<Diagnostic>,
    },
    /// The object is new or edited or was selected, and no workload takes it.
    Unselected {
        why: String,
    },
    /// The object's own labels differ, and the workload that may select by them is not known.
    ObjectLabels {
        fields: Vec<Field>,
    },
    WorkloadAdded,
    WorkloadRemoved,
    /// Nothing is written for the workload, whatever its objects say.
    Paused,
    /// A job, rule, route, receiver, section or file, or the pods.
    Configured(Difference),
    /// A target that passes from one job to another is in neither list.
    Targets {
        job: String,
        gained: Vec<String>,
        lost: Vec<String>,
    },
    /// So many targets stay, and their series get other labels.
    TargetLabels {
        job: String,
        targets: usize,
        fields: Vec<Field>,
        /// Those that select by a `job` that is no more.
        rules: BTreeSet<String>,
    },
    /// A job that is new or changed finds nothing to scrape.
    NoTargets {
        job: String,
    },
    UnknownTargets {
        job: String,
        why: String,
    },
    /// The receivers that notify somebody. `before` is `None` for a new alert.
    Routed {
        alert: String,
        before: Option<Vec<String>>,
        after: Vec<String>,
    },
}

/// What runs in place of a rejected object.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kept {
    Nothing,
    LastGoodRevision,
    /// The last good revision, until `--missing-secret-grace` is over.
    UntilGraceEnds,
}

impl Change {
    pub(super) fn new(workload: &ObjectId, object: &ObjectId, effect: Effect) -> Self {
        Self { workload: Some(workload.clone()), object: stand_ins::title(object), effect, is_certain: true }
    }

    /// As in `Prometheus monitoring/main`.
    pub fn workload_title(&self) -> Option<String> {
        self.workload.as_ref().map(stand_ins::title)
    }

    /// Whether something that works would stop, or an object would not take effect for an error.
    pub fn is_breaking(&self) -> bool {
        match &self.effect {
            Effect::Refused { .. } | Effect::Rejected { .. } | Effect::WorkloadRemoved => true,
            Effect::Configured(difference) => difference.is_loss() || difference.stops_all_pods(),
            Effect::Targets { lost, .. } => !lost.is_empty(),
            Effect::Routed { before, after, .. } => after.is_empty() && before.is_some(),
            Effect::TargetLabels { rules, .. } => !rules.is_empty(),
            Effect::Warned { .. }
            | Effect::ObjectLabels { .. }
            | Effect::Unselected { .. }
            | Effect::Accepted
            | Effect::WorkloadAdded
            | Effect::Paused
            | Effect::NoTargets { .. }
            | Effect::UnknownTargets { .. } => false,
        }
    }

    /// What changes, as in `job serviceMonitor/shop/web/0`.
    pub fn title(&self) -> String {
        match &self.effect {
            Effect::Configured(difference) => difference.title(),
            Effect::Targets { job, .. }
            | Effect::TargetLabels { job, .. }
            | Effect::NoTargets { job }
            | Effect::UnknownTargets { job, .. } => {
                format!("targets of {job}")
            }
            Effect::Routed { alert, .. } => format!("alert {alert}"),
            Effect::Refused { .. }
            | Effect::Rejected { .. }
            | Effect::Warned { .. }
            | Effect::ObjectLabels { .. }
            | Effect::Unselected { .. }
            | Effect::Accepted
            | Effect::WorkloadAdded
            | Effect::WorkloadRemoved
            | Effect::Paused => self.object.clone(),
        }
    }

    /// The object that it comes from, where neither the title nor the workload tells that.
    pub fn origin(&self) -> Option<&str> {
        let is_told = match &self.effect {
            Effect::Configured(difference) => {
                [Part::Job, Part::Receiver, Part::Silence, Part::Override].contains(&difference.part)
            }
            effect => !matches!(effect, Effect::Routed { .. }),
        };
        (!is_told && self.workload_title().as_ref() != Some(&self.object)).then_some(&self.object)
    }

    /// How it changes, in words that follow the title and a colon.
    pub fn outcome(&self) -> String {
        let receivers = |names: &[String]| if names.is_empty() { "nobody".into() } else { names.join(", ") };
        match &self.effect {
            Effect::Refused { .. } => "refused by the API server".into(),
            Effect::Rejected { kept: Kept::Nothing, .. } => "rejected, and nothing runs in its place".into(),
            Effect::Rejected { kept: Kept::LastGoodRevision, .. } => "rejected, and what works keeps running".into(),
            Effect::Rejected { kept: Kept::UntilGraceEnds, .. } => {
                "rejected, and stops once the grace for a missing Secret or ConfigMap is over".into()
            }
            Effect::Accepted => "accepted again".into(),
            Effect::Warned { .. } => "has new warnings".into(),
            Effect::Unselected { why } => format!("has no effect, since {why}"),
            Effect::ObjectLabels { .. } => "has other labels, by which its workload may select it".into(),
            Effect::WorkloadAdded => "created".into(),
            Effect::WorkloadRemoved => "no longer run".into(),
            Effect::Paused => "paused, so no change reaches it".into(),
            Effect::Configured(difference) => match difference.action {
                _ if difference.restarts_pods() => "restart".into(),
                Action::Added => "added".into(),
                Action::Removed => "removed".into(),
                Action::Changed => "changed".into(),
            },
            Effect::Targets { gained, lost, .. } => format!("{} gained, {} lost", gained.len(), lost.len()),
            Effect::TargetLabels { targets, .. } => format!("{targets} with other labels"),
            Effect::NoTargets { .. } => "none found".into(),
            Effect::UnknownTargets { why, .. } => format!("unknown, since {why}"),
            Effect::Routed { before: None, after, .. } => format!("is new, and reaches {}", receivers(after)),
            Effect::Routed { before: Some(before), after, .. } => {
                format!("reaches {} instead of {}", receivers(after), receivers(before))
            }
        }
    }

    /// One line for each field, problem or target.
    pub fn details(&self) -> Vec<String> {
        match &self.effect {
            Effect::Refused { problems } | Effect::Rejected { problems, .. } | Effect::Warned { problems } => {
                problems.iter().map(|found| format!("{found} [{}]", found.code)).collect()
            }
            Effect::Configured(Difference { fields, .. }) | Effect::ObjectLabels { fields } => {
                fields.iter().map(ToString::to_string).collect()
            }
            Effect::TargetLabels { fields, rules, .. } => {
                let rules = rules.iter().map(|rule| format!("rule {rule} still selects the old job"));
                fields.iter().map(ToString::to_string).chain(rules).collect()
            }
            Effect::Targets { gained, lost, .. } => {
                let lost = lost.iter().map(|target| format!("lost {target}"));
                lost.chain(gained.iter().map(|target| format!("gained {target}"))).collect()
            }
            Effect::Unselected { .. }
            | Effect::Accepted
            | Effect::WorkloadAdded
            | Effect::WorkloadRemoved
            | Effect::Paused
            | Effect::NoTargets { .. }
            | Effect::UnknownTargets { .. }
            | Effect::Routed { .. } => Vec::new(),
        }
    }
}
