//! Reports what became of each object in its status.
//!
//! [`narthex_core::status`] computes a status from what the watch last showed and what the last plans found, and it is
//! written only where it differs. Workloads report from their own tasks; all other objects go through one queue.

mod configuration;
mod limits;
mod objects;
mod queue;
mod verdicts;
mod worker;
mod workload;
mod write;

use std::sync::{Arc, Mutex};

use narthex_api::status::ConfigurationStatus;
use narthex_api::{Kind, ObjectId, Resource};
use narthex_core::paging::Alertmanager;
use narthex_core::plan::Fragment;
use narthex_core::status::alerting::Alerting;
use narthex_core::status::remote_write::RemoteWrite;
use narthex_core::status::{Seen, Stall};

use self::limits::Limits;
use self::objects::Objects;
use self::queue::Queue;
use self::verdicts::Verdicts;
pub use self::verdicts::{FiguresByOwner, PagingByOwner, Topic};
pub use self::workload::WorkloadReporter;
use super::watch::Raw;
use super::{Operator, lock};

#[derive(Default)]
pub struct Statuses {
    objects: Mutex<Objects>,
    verdicts: Mutex<Verdicts>,
    limits: Mutex<Limits>,
    queue: Queue,
}

impl Statuses {
    /// Replaces a workload's verdicts, and queues the objects whose verdict is another one now.
    pub fn publish(&self, workload: &ObjectId, fragments: Result<Vec<Arc<Fragment>>, Stall>) {
        let changed = lock(&self.verdicts).replace(workload, fragments);
        self.review_changed(changed);
    }

    pub fn forget(&self, workload: &ObjectId) {
        lock(&self.verdicts).remove(workload);
    }

    pub fn running(&self, workload: &ObjectId) -> Option<Vec<Arc<Resource>>> {
        lock(&self.verdicts).running(workload)
    }

    pub fn kept(&self, workload: &ObjectId) -> Vec<Arc<Fragment>> {
        lock(&self.verdicts).kept(workload)
    }

    pub fn set_figures(&self, workload: &ObjectId, topic: Topic, seen: Seen<FiguresByOwner>) {
        let is_unknown = matches!(seen, Seen::Unknown(_));
        let changed = lock(&self.verdicts).set_figures(workload, topic, seen);
        self.review_polled(changed, is_unknown);
    }

    /// Returns whether it has changed.
    pub fn set_alerting(&self, workload: &ObjectId, seen: Seen<Alerting>) -> bool {
        lock(&self.verdicts).set_alerting(workload, seen)
    }

    pub fn alerting(&self, workload: &ObjectId) -> Seen<Alerting> {
        lock(&self.verdicts).alerting(workload)
    }

    /// Returns whether it has changed.
    pub fn set_remote_write(&self, workload: &ObjectId, seen: Seen<RemoteWrite>) -> bool {
        lock(&self.verdicts).set_remote_write(workload, seen)
    }

    pub fn set_paging(&self, workload: &ObjectId, seen: Seen<PagingByOwner>) {
        let is_unknown = matches!(seen, Seen::Unknown(_));
        let changed = lock(&self.verdicts).set_paging(workload, seen);
        self.review_polled(changed, is_unknown);
    }

    pub fn set_alertmanager(&self, seen: Alertmanager) {
        lock(&self.verdicts).set_alertmanager(seen);
    }

    /// What each has last told.
    pub fn alertmanagers(&self) -> Vec<Alertmanager> {
        lock(&self.verdicts).alertmanagers()
    }

    /// A server that cannot be asked changes only the statuses that hold its figures.
    fn review_polled(&self, changed: Option<Vec<ObjectId>>, is_unknown: bool) {
        if changed.is_none() && is_unknown {
            let with_figures = lock(&self.objects).with_figures();
            self.queue.push_routine(with_figures);
        } else {
            self.review_changed(changed);
        }
    }

    /// `None` stands for any.
    fn review_changed(&self, changed: Option<Vec<ObjectId>>) {
        match changed {
            Some(ids) => self.review(ids),
            None => self.review_all(),
        }
    }

    /// Every object of a kind that the watch has shown, workloads that are being deleted among them.
    pub fn known(&self, kind: Kind) -> Vec<ObjectId> {
        lock(&self.objects).ids().filter(|id| id.kind == kind).cloned().collect()
    }

    /// That of a monitor, rule or AlertmanagerConfig, as the watch last showed it.
    pub fn stored(&self, id: &ObjectId) -> Option<ConfigurationStatus> {
        lock(&self.objects).get(id).map(|observed| observed.decode())
    }

    pub fn review(&self, ids: impl IntoIterator<Item = ObjectId>) {
        self.queue.push_urgent(ids);
    }

    pub fn review_all(&self) {
        self.queue.push_all();
    }

    /// Turns what the first lists have queued into a review of all, so that it holds up no later change.
    pub fn settle(&self) {
        self.queue.clear_urgent();
        self.review_all();
    }

    /// Reviews everything, and tries again the kinds whose CRDs had no status.
    pub fn invalidate(&self) {
        lock(&self.limits).retry_crds_without_status();
        self.review_all();
    }
}

/// Takes note of an object from the watch, or with `None` of its deletion.
pub(super) fn observe(operator: &Operator, id: &ObjectId, object: Option<&Raw>) {
    let statuses = &operator.statuses;
    let Some(object) = object else {
        lock(&statuses.objects).remove(id);
        lock(&statuses.limits).forget(id);
        return operator.metrics.set_violations(id, Vec::new());
    };
    let is_ours = || operator.index().is_ours(&object.metadata.annotations.clone().unwrap_or_default());
    let finalizer = objects::upstream_finalizer(object).filter(|_| is_ours());
    lock(&statuses.objects).observe(id, object, finalizer);
    if finalizer.is_some() {
        statuses.review([id.clone()]);
    } else {
        review_soon(operator, id);
    }
}

/// A workload is reviewed by its own task, and any other object through the queue.
pub(super) fn review_soon(operator: &Operator, id: &ObjectId) {
    if !id.kind.is_workload() {
        operator.statuses.review([id.clone()]);
    } else {
        operator.tasks.status_changed(std::slice::from_ref(id));
    }
}

/// Writes the statuses in the queue, and looks out for the end of what keeps some from being written.
pub(super) async fn work(operator: Arc<Operator>) {
    tokio::join!(worker::run(&operator), limits::watch_for_changes(&operator));
}
