//! Gets a published configuration into a workload's pods at once, and finds out whether they loaded it.
//!
//! [`narthex_core::delivery`] decides each step. This takes the steps, and keeps the time.

mod cluster;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use narthex_api::Kind;
use narthex_core::delivery::{Expected, Fleet, Load, Progress};
use narthex_core::observed::Pod;
use narthex_core::protocol::Report;
use narthex_core::status::Outcome;
use narthex_core::workload::Workload;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tracing::warn;

pub use self::cluster::{Cluster, get_from_pod, read_from_pod};
use super::reconcile::Outcomes;
use crate::client::{Backoff, Result};

const CONCURRENT_PODS: usize = 16;
/// How long a workload's pods are not annotated after that was forbidden.
const AFTER_FORBIDDEN: Duration = Duration::from_secs(30);
/// The least and the most time between two lists of pods that are not watched and not ready.
const RELIST: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));

/// All that a delivery does outside itself.
pub trait PodAccess {
    fn is_leader(&self) -> bool;

    /// Whether each change of its pods is announced.
    fn is_watched(&self, workload: &Workload) -> bool;

    async fn list(&self, workload: &Workload) -> Result<Vec<Pod>>;

    async fn annotate(&self, workload: &Workload, pod: &Pod, value: String) -> Result<()>;

    /// The error completes a sentence about the sidecar.
    async fn ask_sidecar(&self, workload: &Workload, pod: &Pod) -> Result<Report, &'static str>;

    /// Removes a pod that holds up a rollout, if there is one.
    async fn repair(&self, workload: &Workload, pods: &[Pod]) -> Result<()>;

    fn record_loaded(&self, kind: Kind, since_change: Duration);
}

pub struct Delivery<A> {
    access: A,
    /// `None` when they have to be listed again.
    pods: Option<Vec<Pod>>,
    /// When a list last differed from the one before.
    pods_changed_at: Instant,
    /// When to list them again although nothing has been announced.
    relist_at: Option<Instant>,
    /// Of the configuration that `progress` is about.
    hash: Option<String>,
    /// By the pods' uids.
    progress: HashMap<String, Progress>,
    /// When the change was seen whose delivery has yet to be timed.
    timed_from: Option<Instant>,
    repair_at: Option<Instant>,
    forbidden_at: Option<Instant>,
    backoff: Backoff,
}

/// Where one step has left a pod.
struct Advanced {
    uid: String,
    progress: Progress,
    was_forbidden: bool,
}

impl<A: PodAccess> Delivery<A> {
    pub fn new(access: A) -> Self {
        Self {
            access,
            pods: None,
            pods_changed_at: Instant::now(),
            relist_at: None,
            hash: None,
            progress: HashMap::new(),
            timed_from: None,
            repair_at: None,
            forbidden_at: None,
            backoff: Backoff::up_to(30),
        }
    }

    pub async fn run(mut self, pods_changed: &Notify, mut outcomes: Outcomes, fleet: &watch::Sender<Option<Fleet>>) {
        loop {
            let outcome = outcomes.borrow_and_update().clone().filter(|_| self.access.is_leader());
            let wait = match outcome {
                Some(outcome) => self.step(&outcome, fleet).await,
                None => None,
            };
            tokio::select! {
                () = sleep(wait.unwrap_or(Duration::MAX)) => {}
                () = pods_changed.notified() => self.pods = None,
                _ = outcomes.changed() => {}
            }
        }
    }

    /// Returns how soon to look again.
    async fn step(&mut self, outcome: &Outcome, fleet: &watch::Sender<Option<Fleet>>) -> Option<Duration> {
        let workload = outcome.workload.as_deref()?;
        self.follow(outcome);
        let Some(pods) = self.current_pods(workload).await else { return Some(self.backoff.next()) };
        if let Some(expected) = &outcome.expected {
            self.advance_all(workload, expected, outcome.changed_at.is_some(), &pods).await;
        }
        let judged = self.fleet(&pods);
        if self.wait().is_none() {
            self.stop_timing(workload.kind(), &judged);
        }
        fleet.send_if_modified(|fleet| fleet.replace(judged.clone()) != Some(judged));
        self.repair_if_due(workload, &pods).await;
        let due = self.repair_at.into_iter().chain(self.relist_at);
        due.map(|due| due.saturating_duration_since(Instant::now())).chain(self.wait()).min()
    }

    /// Starts over where another configuration is published.
    fn follow(&mut self, outcome: &Outcome) {
        let hash = outcome.expected.as_ref().map(|expected| expected.hash.clone());
        if hash != self.hash {
            self.hash = hash;
            self.timed_from = outcome.changed_at.map(Instant::from_std);
            self.progress.clear();
        }
    }

    async fn current_pods(&mut self, workload: &Workload) -> Option<Vec<Pod>> {
        let now = Instant::now();
        if self.pods.is_some() && self.relist_at.is_none_or(|due| due > now) {
            return self.pods.clone();
        }
        let listed = self.access.list(workload).await.inspect_err(|error| warn!(%error, "cannot list the pods")).ok();
        if listed != self.pods {
            (self.pods, self.pods_changed_at, self.repair_at) = (listed, now, Some(now));
        }
        // Without a watch only the StatefulSet's changes are seen, and it does not change with why a pod is not ready.
        let is_unsettled = self.pods.iter().flatten().any(|pod| !pod.is_ready || pod.is_deleting);
        let pause = ((now - self.pods_changed_at) / 2).clamp(RELIST.0, RELIST.1);
        self.relist_at = (is_unsettled && !self.access.is_watched(workload)).then(|| now + pause);
        self.pods.clone()
    }

    async fn advance_all(&mut self, workload: &Workload, expected: &Expected, is_change: bool, pods: &[Pod]) {
        let mut before = std::mem::take(&mut self.progress);
        let mut steps = Vec::new();
        for pod in pods.iter().filter(|pod| pod.is_scheduled && !pod.is_deleting) {
            let new = || Progress::new(pod, &expected.hash, is_change, now());
            steps.push(self.advance(workload, expected, pod, before.remove(&pod.uid).unwrap_or_else(new)));
        }
        let advanced: Vec<_> = stream::iter(steps).buffer_unordered(CONCURRENT_PODS).collect().await;
        for Advanced { uid, progress, was_forbidden } in advanced {
            self.progress.insert(uid, progress);
            if was_forbidden {
                self.forbidden_at = Some(Instant::now());
            }
        }
    }

    async fn advance(&self, workload: &Workload, expected: &Expected, pod: &Pod, mut progress: Progress) -> Advanced {
        let mut was_forbidden = false;
        if let Some(value) = progress.annotation_due(now()) {
            let may_annotate = self.forbidden_at.is_none_or(|at| at.elapsed() >= AFTER_FORBIDDEN);
            let error = if may_annotate { self.access.annotate(workload, pod, value).await.err() } else { None };
            was_forbidden = error.as_ref().is_some_and(|error| error.is_forbidden());
            if error.is_none_or(|error| !error.is_transient()) {
                progress.annotated();
            }
        }
        progress.observe(pod, now());
        if progress.should_ask_sidecar(pod) {
            let report = self.access.ask_sidecar(workload, pod).await;
            progress.load = report.map_or_else(Load::Unconfirmed, |report| expected.judge(&pod.mounts, &report));
        }
        Advanced { uid: pod.uid.clone(), progress, was_forbidden }
    }

    fn wait(&self) -> Option<Duration> {
        self.progress.values().filter_map(|progress| progress.wait(now())).min()
    }

    fn fleet(&self, pods: &[Pod]) -> Fleet {
        let load = |pod: &Pod| self.progress.get(&pod.uid).map_or(Load::NotRunning, |progress| progress.load.clone());
        Fleet { hash: self.hash.clone(), pods: pods.iter().map(|pod| (pod.clone(), load(pod))).collect() }
    }

    /// A delivery that ends with a pod that does not run is not timed: that would measure the pod's start.
    fn stop_timing(&mut self, kind: Kind, fleet: &Fleet) {
        let is_loaded = !fleet.pods.is_empty() && fleet.pods.iter().all(|(_, load)| load.is_loaded());
        if let Some(changed_at) = self.timed_from.take().filter(|_| is_loaded) {
            self.access.record_loaded(kind, changed_at.elapsed());
        }
    }

    async fn repair_if_due(&mut self, workload: &Workload, pods: &[Pod]) {
        if self.repair_at.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        match self.access.repair(workload, pods).await {
            Ok(()) => self.backoff.reset(),
            Err(error) => {
                warn!(%error, "cannot repair the rollout");
                self.repair_at = Some(Instant::now() + self.backoff.next());
            }
        }
    }
}

/// By tokio's clock, which tests can pause.
fn now() -> std::time::Instant {
    Instant::now().into_std()
}
