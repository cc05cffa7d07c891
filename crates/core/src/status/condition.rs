//! The conditions that narthex writes. In the API they are text, since others write conditions too.

use jiff::Timestamp;
use narthex_api::status::Condition;
use narthex_schema::diagnostic::{Code, Diagnostic};

use super::Seen;

const MESSAGE_BYTES: usize = 2000;

/// Each variant's name is its text in the API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConditionType {
    Accepted,
    Available,
    Reconciled,
    ConfigLoaded,
    /// Present only while it is false.
    PolicyCompliant,
    /// Present only on a Prometheus that is told to send alerts.
    AlertmanagerLive,
    /// Present only on a Prometheus or agent with remote write.
    RemoteWriteKeepingUp,
    Ready,
    /// Present only while it is true.
    Reconciling,
    /// Present only while it is true.
    Stalled,
}

/// Each variant's name is its text in the API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConditionStatus {
    True,
    False,
    Degraded,
    Unknown,
}

/// Each variant's name is its text in the API, and upstream's where it has one: people's tools look for those.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// All is well. It is written as no reason.
    None,

    AcceptedWithWarnings,
    InvalidConfiguration,
    OverBudget,
    WorkloadNotReconciled,
    Waiting,

    SomePodsNotReady,
    NoPodReady,
    StatefulSetNotFound,

    ReconciliationFailed,
    Paused,
    WaitingForPods,
    ConfigurationUnmanaged,
    DeprecatedFieldsInUse,
    ReconciledWithWarnings,
    NoSelectedResources,

    Loaded,
    Loading,
    LoadFailed,
    Unconfirmed,
    NoPodRunning,

    PolicyViolation,

    AlertsDelivered,
    NoAlertmanagerFound,
    SendingFails,
    NothingSent,
    NotObserved,

    KeepingUp,
    FallingBehind,
    SamplesRefused,

    Accepted,
    NotSelected,
    RolledOut,
    RollingOut,
}

impl ConditionType {
    pub fn text(self) -> String {
        format!("{self:?}")
    }

    pub fn find_in(self, conditions: &[Condition]) -> Option<&Condition> {
        let kind = self.text();
        conditions.iter().find(|condition| condition.kind == kind)
    }
}

impl ConditionStatus {
    pub fn text(self) -> String {
        format!("{self:?}")
    }

    pub fn is_of(self, condition: &Condition) -> bool {
        condition.status == self.text()
    }
}

impl Reason {
    pub fn text(self) -> String {
        if self == Self::None { String::new() } else { format!("{self:?}") }
    }

    /// A reason implies the status of the condition that it belongs to, so the two cannot contradict each other.
    pub fn status(self) -> ConditionStatus {
        match self {
            Self::None
            | Self::AcceptedWithWarnings
            | Self::Paused
            | Self::WaitingForPods
            | Self::ConfigurationUnmanaged
            | Self::DeprecatedFieldsInUse
            | Self::ReconciledWithWarnings
            | Self::NoSelectedResources
            | Self::AlertsDelivered
            | Self::KeepingUp
            | Self::Accepted
            | Self::NotSelected
            | Self::RolledOut
            | Self::Loaded => ConditionStatus::True,
            Self::InvalidConfiguration
            | Self::OverBudget
            | Self::NoPodReady
            | Self::StatefulSetNotFound
            | Self::ReconciliationFailed
            | Self::Loading
            | Self::LoadFailed
            | Self::NoAlertmanagerFound
            | Self::SendingFails
            | Self::FallingBehind
            | Self::SamplesRefused
            | Self::RollingOut
            | Self::PolicyViolation => ConditionStatus::False,
            Self::SomePodsNotReady => ConditionStatus::Degraded,
            Self::WorkloadNotReconciled
            | Self::Waiting
            | Self::Unconfirmed
            | Self::NoPodRunning
            | Self::NothingSent
            | Self::NotObserved => ConditionStatus::Unknown,
        }
    }

    pub(super) fn saying(self, message: impl Into<String>) -> Finding {
        Finding { reason: self, message: message.into() }
    }
}

/// What a condition says.
#[derive(Clone)]
pub(super) struct Finding {
    pub reason: Reason,
    pub message: String,
}

/// Changes a list of conditions. Those of other types stay as they are.
pub(super) struct Conditions<'a> {
    pub list: &'a mut Vec<Condition>,
    pub generation: i64,
    pub now: Timestamp,
}

impl Conditions<'_> {
    pub fn set(&mut self, kind: ConditionType, finding: &Finding) {
        self.set_as(kind, finding.reason.status(), finding);
    }

    /// For a condition that passes on another's reason. Keeps the time of the last transition where the status stays.
    pub fn set_as(&mut self, kind: ConditionType, status: ConditionStatus, finding: &Finding) {
        let unchanged = kind.find_in(self.list).filter(|earlier| status.is_of(earlier));
        let new = Condition {
            kind: kind.text(),
            status: status.text(),
            last_transition_time: unchanged
                .map_or_else(|| format!("{:.0}", self.now), |it| it.last_transition_time.clone()),
            reason: finding.reason.text(),
            message: shortened(&finding.message, MESSAGE_BYTES),
            observed_generation: self.generation,
        };
        match self.list.iter_mut().find(|old| old.kind == new.kind) {
            Some(old) => *old = new,
            None => self.list.push(new),
        }
    }

    /// For a condition that follows the polls of the pods. `applies` is `None` where the spec does not decode.
    pub fn set_observed(&mut self, kind: ConditionType, applies: Option<bool>, seen: Seen<Finding>, question: &str) {
        // The same words before the first answer and without one, so that pods out of reach cost no second write.
        let unknown = Reason::NotObserved.saying(format!("its pods have not told the operator {question}"));
        let has_one = kind.find_in(self.list).is_some();
        let finding = match (applies, seen) {
            (Some(false), _) => return self.remove(kind),
            (None, _) => has_one.then_some(unknown),
            (_, Seen::Known(finding)) => Some(finding),
            (_, Seen::Unknown(_)) => Some(unknown),
            (_, Seen::NotYet) => (!has_one).then_some(unknown),
        };
        if let Some(finding) = finding {
            self.set(kind, &finding);
        }
    }

    pub fn remove(&mut self, kind: ConditionType) {
        let kind = kind.text();
        self.list.retain(|old| old.kind != kind);
    }
}

/// The first few problems, each on a line with its code. An unknown field is among them, however many come before it.
pub fn describe(diagnostics: &[Diagnostic]) -> String {
    let diagnostics = crate::advice::fold::folded(diagnostics);
    let (first, rest) = diagnostics.split_at(diagnostics.len().min(5));
    let unknown = rest.iter().find(|found| found.code == Code::UnknownField);
    first.iter().chain(unknown).map(|found| format!("{found} [{}]", found.code)).collect::<Vec<_>>().join("\n")
}

pub(crate) fn shortened(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}...", &text[..text.floor_char_boundary(bytes - 3)]) }
}
