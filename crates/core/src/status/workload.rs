//! The status of a Prometheus, PrometheusAgent, Alertmanager or ThanosRuler.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use narthex_api::status::{Condition, ObjectCounts, WorkloadStatus};
use narthex_api::{Kind, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic};

use super::Seen;
use super::alerting::{self, Alerting};
use super::condition::{ConditionType, Conditions, Finding, Reason, describe};
use super::readiness::Readiness;
use super::remote_write::{self, RemoteWrite};
use super::shards::{Shard, available, set_counts};
use crate::delivery::{Expected, Fleet, Load};
use crate::observed::{Controller, Pod};
use crate::paging::PublishedRoutes;
use crate::plan::Verdict;
use crate::reconcile::{Error, Reconciled};
use crate::workload::Workload;

/// How the last reconcile ended.
#[derive(Clone)]
pub struct Outcome {
    pub resource: Arc<Resource>,
    /// `None` where the spec does not decode.
    pub workload: Option<Arc<Workload>>,
    pub failure: Option<String>,
    /// Whether the failure may pass by itself, as when the API server does not answer.
    pub is_transient: bool,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether the user writes the configuration.
    pub is_unmanaged: bool,
    pub counts: Option<ObjectCounts>,
    /// What the pods should load: the last configuration that this process published.
    pub expected: Option<Arc<Expected>>,
    /// An Alertmanager's configuration, where this reconcile has published it.
    pub routes: Option<Arc<PublishedRoutes>>,
    /// When the change behind `expected` was seen, unless it was in the cluster already.
    pub changed_at: Option<Instant>,
    /// How many shards have every target between them, where that is known.
    pub serving_shards: Option<u32>,
}

/// What else a workload's status depends on.
#[derive(Default)]
pub struct Observation<'a> {
    pub controllers: &'a [Controller],
    /// Whether the operator has changed one of them since the watch showed it.
    pub are_controllers_outdated: bool,
    pub alerting: Seen<Alerting>,
    pub remote_write: Seen<RemoteWrite>,
    /// `None` until the pods have been listed.
    pub fleet: Option<&'a Fleet>,
    /// The policy rules that it breaks. `None` until there has been a policy to judge by.
    pub violations: Option<&'a [String]>,
}

impl Outcome {
    /// Of a reconcile that found no fault and published nothing.
    pub fn new(resource: Arc<Resource>, workload: Option<Arc<Workload>>) -> Self {
        Self {
            resource,
            workload,
            failure: None,
            is_transient: false,
            diagnostics: Vec::new(),
            is_unmanaged: false,
            counts: None,
            expected: None,
            routes: None,
            changed_at: None,
            serving_shards: None,
        }
    }

    /// Of a reconcile. The caller knows when the change behind it was seen.
    pub fn of(workload: Arc<Workload>, reconciled: &Reconciled) -> Self {
        let Reconciled { plan, error, is_published, expected, .. } = reconciled;
        let count = |verdict| plan.fragments.iter().filter(|fragment| fragment.verdict == verdict).count() as i32;
        let mut diagnostics = plan.diagnostics.clone();
        if let Some(first) = plan.fragments.iter().find(|fragment| fragment.verdict == Verdict::Waiting) {
            let why = first.diagnostics.first().map_or("waits", |found| &found.message);
            let message =
                format!("{} objects are not published yet; {} {why}", count(Verdict::Waiting), first.resource.id);
            diagnostics.push(Diagnostic::warning(Code::Waiting, "", message));
        }
        // Running an earlier revision of its own settings is not doing what the spec says.
        let runs_earlier_settings = plan.diagnostics.iter().any(|found| found.code == Code::KeptRevision);
        let errors = plan.diagnostics.iter().filter(|found| found.is_error() || found.code == Code::KeptRevision);
        let fault = match errors.clone().next() {
            Some(_) if plan.is_paused => None,
            Some(first) if !plan.is_complete => Some(first.to_string()),
            Some(_) if runs_earlier_settings => Some(describe(&Vec::from_iter(errors.cloned()))),
            _ => None,
        };
        Self {
            is_transient: fault.is_none() && error.as_ref().is_some_and(Error::is_transient),
            failure: error.as_ref().map(ToString::to_string).or(fault),
            diagnostics,
            is_unmanaged: plan.is_unmanaged(),
            counts: is_published
                .then(|| ObjectCounts { accepted: count(Verdict::Accepted), rejected: count(Verdict::Rejected) }),
            expected: expected.clone(),
            serving_shards: reconciled.serving_shards,
            routes: plan
                .config
                .as_ref()
                .filter(|_| *is_published && workload.kind() == Kind::Alertmanager)
                .map(|config| Arc::new(PublishedRoutes::new(config.clone(), reconciled.config_uid.clone()))),
            ..Self::new(workload.resource.clone(), Some(workload))
        }
    }

    pub fn is_paused(&self) -> bool {
        self.workload.as_deref().is_some_and(Workload::paused)
    }

    /// Whether the pods' verdicts on what is published have yet to come in.
    pub fn is_loading(&self, fleet: Option<&Fleet>) -> bool {
        let is_pending = |fleet: &Fleet| fleet.pods.iter().any(|(_, load)| matches!(load, Load::Pending { .. }));
        self.workload.is_some() && fleet.is_none_or(|fleet| !self.is_judged_by(fleet) || is_pending(fleet))
    }

    fn is_judged_by(&self, fleet: &Fleet) -> bool {
        fleet.hash.as_ref() == self.expected.as_ref().map(|expected| &expected.hash)
    }

    /// What is not known now stays as it was `before`.
    pub fn status(&self, observed: &Observation, before: &WorkloadStatus, now: Timestamp) -> WorkloadStatus {
        let generation = self.resource.generation;
        let objects = self.counts.or(before.objects);
        let mut status = WorkloadStatus { objects, observed_generation: Some(generation), ..before.clone() };
        if self.workload.is_some() {
            status.paused = self.is_paused();
        }
        let shards = self.workload.as_deref().zip(observed.fleet).map(|(workload, fleet)| {
            let shard = |number| Shard::new(workload, number, observed.controllers, fleet);
            let shards: Vec<_> = (0..workload.shards()).map(shard).collect();
            let surplus = observed.controllers.iter().filter(|it| it.shard >= workload.shards() && !it.is_deleting);
            set_counts(&mut status, workload, &shards, &Vec::from_iter(surplus.map(|it| shard(it.shard))));
            shards
        });

        let conditions = &mut Conditions { list: &mut status.conditions, generation, now };
        if let Some(shards) = &shards {
            conditions.set(ConditionType::Available, &available(shards));
        }
        conditions.set(ConditionType::Reconciled, &self.reconciled());
        if let Some(finding) = self.config_loaded(observed.fleet) {
            conditions.set(ConditionType::ConfigLoaded, &finding);
        }
        match observed.violations {
            Some([]) => conditions.remove(ConditionType::PolicyCompliant),
            Some(lines) => {
                conditions.set(ConditionType::PolicyCompliant, &Reason::PolicyViolation.saying(lines.join("\n")))
            }
            None => {}
        }
        alerting::record(self.workload.as_deref(), &observed.alerting, conditions);
        remote_write::record(self.workload.as_deref(), &observed.remote_write, conditions);
        let earlier =
            ConditionType::Ready.find_in(&before.conditions).filter(|it| it.observed_generation == generation);
        if let Some(readiness) = Readiness::of_workload(self, observed, shards.as_deref(), earlier) {
            readiness.record(conditions);
        }
        status
    }

    pub(super) fn reconciled(&self) -> Finding {
        let selects_nothing = self.counts.is_some_and(|counts| counts.accepted + counts.rejected == 0);
        let warnings = describe(&self.diagnostics);
        let (waits, others): (Vec<_>, Vec<_>) =
            self.diagnostics.iter().cloned().partition(|it| it.code == Code::Waiting);
        if let Some(failure) = &self.failure {
            Reason::ReconciliationFailed.saying(failure)
        } else if self.is_paused() {
            Reason::Paused.saying("nothing is changed while spec.paused is set")
        } else if !waits.is_empty() {
            Reason::WaitingForPods.saying(describe(&[waits, others].concat()))
        } else if self.is_unmanaged {
            Reason::ConfigurationUnmanaged.saying(warnings)
        } else if self.diagnostics.iter().any(|found| found.code == Code::Deprecated) {
            Reason::DeprecatedFieldsInUse.saying(warnings)
        } else if !self.diagnostics.is_empty() {
            Reason::ReconciledWithWarnings.saying(warnings)
        } else if selects_nothing && self.resource.id.kind != Kind::Alertmanager {
            Reason::NoSelectedResources.saying("its selectors match no object")
        } else {
            Reason::None.saying("")
        }
    }

    /// By the pod that is worst off. `None` while nothing is published.
    pub(super) fn config_loaded(&self, fleet: Option<&Fleet>) -> Option<Finding> {
        const WORST_FIRST: [Reason; 4] = [Reason::LoadFailed, Reason::Loading, Reason::Unconfirmed, Reason::Loaded];
        let (hash, fleet) = (&self.expected.as_ref()?.hash, fleet?);
        if !self.is_judged_by(fleet) {
            return Some(Reason::Loading.saying(format!("the pods have yet to be asked about {hash:.12}")));
        }
        let (reasons, lines): (Vec<_>, Vec<_>) =
            fleet.pods.iter().filter_map(|(pod, load)| load_of_pod(pod, load, hash)).unzip();
        let worst = WORST_FIRST.into_iter().find(|reason| reasons.contains(reason));
        Some(worst.unwrap_or(Reason::NoPodRunning).saying(lines.join("\n")))
    }
}

fn load_of_pod(pod: &Pod, load: &Load, hash: &str) -> Option<(Reason, String)> {
    let Pod { name, log_command, .. } = pod;
    if pod.exits_over_files() && !pod.is_deleting && !matches!(load, Load::Refused(_)) {
        let line = format!("the server in {name} exits over its configuration or rules; `{log_command}` says why");
        return Some((Reason::LoadFailed, line));
    }
    let pod = name;
    Some(match load {
        Load::NotRunning => return None,
        Load::Refused(error) | Load::Failed(error) => {
            (Reason::LoadFailed, format!("{pod} cannot load {hash:.12}: {error}"))
        }
        Load::Pending { refusal: None } => (Reason::Loading, format!("{pod} has yet to load {hash:.12}")),
        Load::Pending { refusal: Some(words) } => {
            (Reason::Loading, format!("{pod} has yet to load {hash:.12}, and refused other files: {words}"))
        }
        Load::Unconfirmed(why) => (Reason::Unconfirmed, format!("{pod} was given {hash:.12}, and its sidecar {why}")),
        Load::LoadedWithoutAssets => {
            (Reason::Unconfirmed, format!("{pod} runs {hash:.12}, but its sidecar does not watch the TLS assets"))
        }
        Load::Loaded => (Reason::Loaded, format!("{pod} runs {hash:.12}")),
    })
}

/// The conditions which say that a change was not made or not loaded.
pub fn failures(status: &WorkloadStatus) -> impl Iterator<Item = &Condition> {
    [(ConditionType::Reconciled, Reason::ReconciliationFailed), (ConditionType::ConfigLoaded, Reason::LoadFailed)]
        .into_iter()
        .filter_map(|(kind, reason)| kind.find_in(&status.conditions).filter(|it| it.reason == reason.text()))
}

/// The failures in a status that it did not tell of `before`. Each is worth an Event.
pub fn new_warnings<'a>(before: &WorkloadStatus, status: &'a WorkloadStatus) -> Vec<&'a Condition> {
    let was_told =
        |new: &Condition| before.conditions.iter().any(|old| old.kind == new.kind && old.message == new.message);
    failures(status).filter(|new| !was_told(new)).collect()
}

/// The label selector of all the workload's pods, as text.
pub fn pod_selector(workload: &Workload) -> String {
    workload.pod_labels().iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}
