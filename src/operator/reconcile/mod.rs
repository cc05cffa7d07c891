//! One task for each workload: it reconciles, and beside that delivers, polls the server and reports.
//!
//! The four loops share only `watch` channels, so a slow status write or an unreachable pod never holds up a change.

mod pace;
mod report;
mod requests;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::Timestamp;
use narthex_api::{Collection, Kind, ObjectId};
use narthex_core::delivery::Fleet;
use narthex_core::index::{Inputs, SourceStore, Unlisted};
use narthex_core::plan::Plan;
use narthex_core::reconcile::{Awaits, Cluster, Observed, Reconciled, Reconciler};
use narthex_core::status::Outcome;
use narthex_core::workload::auth::Password;
use narthex_schema::diagnostic::Diagnostic;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, debug, error, error_span};

use self::pace::{Pace, Pass};
use super::deliver::{self, Delivery};
use super::status::WorkloadReporter;
use super::tasks::Handle;
use super::watch_states::Gap;
use super::{Operator, budgets, lookouts, polls};

pub type Outcomes = watch::Receiver<Option<Outcome>>;

/// Runs until the workload is gone.
pub async fn run(operator: Arc<Operator>, id: ObjectId, handle: Arc<Handle>) {
    let (outcome, outcomes) = watch::channel(None);
    let (fleet, fleets) = watch::channel(None::<Fleet>);
    let span = error_span!("workload", object = %id);
    let mut task = Task {
        driver: Driver::new(operator.clone(), id),
        handle: handle.clone(),
        fleets: fleets.clone(),
        awaits: Awaits::default(),
        password: None,
        outcome,
    };
    let followers = async {
        loop {
            let loops = async {
                tokio::join!(
                    Delivery::new(deliver::Cluster(&operator)).run(&handle.pods_changed, outcomes.clone(), &fleet),
                    polls::run(&operator, outcomes.clone(), fleets.clone()),
                    WorkloadReporter::new(&operator).run(&handle.status_changed, outcomes.clone(), fleets.clone()),
                )
            };
            let _ = AssertUnwindSafe(loops).catch_unwind().await;
            error!("delivery or status has panicked, and starts again");
            sleep(Duration::from_secs(5)).await;
        }
    };
    tokio::select! {
        () = task.run() => {}
        () = followers.instrument(span) => {}
    }
}

/// Gives the core's reconciler its inputs, for the workload's task and for `narthex plan`.
pub struct Driver {
    operator: Arc<Operator>,
    id: ObjectId,
    /// `None` at first, while another thread has it, and after that thread has panicked. A new one is then made.
    reconciler: Option<Reconciler>,
    lookouts: lookouts::Needed,
}

/// Why the core's reconciler has given no result.
pub enum Undriven {
    Gone,
    Undecodable(Diagnostic),
    Panicked,
}

impl Driver {
    pub fn new(operator: Arc<Operator>, id: ObjectId) -> Self {
        Self { operator, id, reconciler: None, lookouts: Default::default() }
    }

    /// Runs `step` until the plan that it makes has all the Secrets and ConfigMaps that it asks for.
    pub async fn drive<T: Send + 'static>(
        &mut self,
        fleet: Option<Fleet>,
        step: fn(&mut Reconciler, &Inputs, &Observed, &mut dyn Cluster) -> T,
        plan_of: fn(&mut T) -> Option<&mut Plan>,
    ) -> Result<(Inputs, T), Undriven> {
        let Self { operator, id, reconciler, lookouts } = self;
        loop {
            operator.refresh_references(id).await;
            // Before the inputs, since a watch may list in between.
            let is_unread = |gap: &Gap| gap.collection == Collection::of(Kind::AlertOverride) && !gap.has_listed;
            let unread_overrides = operator.gaps(id).into_iter().filter(is_unread).map(|gap| gap.namespace).collect();
            let inputs = operator.index().inputs(id).ok_or(Undriven::Gone)?.map_err(Undriven::Undecodable)?;
            let Some(inputs) = lookouts.complete(operator, inputs).await else { continue };
            let pods =
                operator.pods_of(&inputs.workload).await.inspect_err(|error| debug!(%error, "cannot list the pods"));
            let needs_password =
                inputs.workload.users_secret().is_some() || pods.iter().flatten().any(|pod| pod.auth_file.is_some());
            let (fingerprints, controllers) = {
                let live = operator.live();
                (live.fingerprints(id), live.controllers(id))
            };
            let ledger = operator.wardens.ledger(id);
            let observed = Observed {
                fingerprints,
                controllers,
                pods: pods.ok(),
                fleet: fleet.clone(),
                unread_overrides,
                ledger,
                now: Timestamp::now(),
            };

            let grace = operator.settings.reconciling.secret_grace();
            let new = || Reconciler::new(id.clone(), operator.options.clone(), operator.pool.clone(), grace);
            let mut working = reconciler.take().unwrap_or_else(new);
            let work =
                move |cluster: &mut dyn Cluster| (step(&mut working, &inputs, &observed, cluster), inputs, working);
            let (mut result, inputs, working) = requests::serve(operator, work).await.ok_or(Undriven::Panicked)?;
            *reconciler = Some(working);

            let Some(plan) = plan_of(&mut result) else { return Ok((inputs, result)) };
            // A plan that ends at an error has not asked for it, and the pods that run still do.
            plan.sources.extend(needs_password.then(|| Password::source(id)));
            let is_current = operator.references.record_use(id, std::mem::take(&mut plan.sources), &inputs.sources);
            if plan.unfetched.is_empty() {
                operator.wake(Vec::from_iter((!is_current).then(|| id.clone())));
                return Ok((inputs, result));
            }
        }
    }
}

struct Task {
    driver: Driver,
    handle: Arc<Handle>,
    fleets: watch::Receiver<Option<Fleet>>,
    awaits: Awaits,
    /// The one that the listed pods carry.
    password: Option<Password>,
    outcome: watch::Sender<Option<Outcome>>,
}

impl Task {
    async fn run(&mut self) {
        static RECONCILES: AtomicU64 = AtomicU64::new(1);
        let (mut pace, mut patience) = (Pace::default(), Duration::MAX);
        loop {
            let idle_since = Instant::now();
            let _ = timeout(patience, self.next_change()).await;
            pace.was_idle_for(idle_since.elapsed());
            let changed_at = self.driver.operator.tasks.take_change(&self.handle);
            if self.is_retired() {
                return;
            }
            let reconcile_id = RECONCILES.fetch_add(1, Ordering::Relaxed);
            let (span, started) = (error_span!("reconcile", object = %self.driver.id, reconcile_id), Instant::now());
            let pass = AssertUnwindSafe(self.reconcile(changed_at.unwrap_or(started)).instrument(span)).catch_unwind();
            let pass = pass.await.unwrap_or(Pass { is_failed: true, ..Pass::default() });
            let rest;
            (rest, patience) = pace.after(&pass, started.elapsed());
            sleep(rest).await;
        }
    }

    /// Completes when an input has changed, or the pods have said what the last reconcile was waiting for.
    async fn next_change(&mut self) {
        let news_from_pods = async {
            while self.fleets.changed().await.is_ok() {
                if self.fleets.borrow().as_ref().is_some_and(|fleet| self.awaits.is_met_by(fleet)) {
                    return;
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            () = self.handle.changed.notified() => {}
            () = news_from_pods => {}
        }
    }

    /// Ends the task where its workload is gone. The garbage collector removes what it owned.
    fn is_retired(&self) -> bool {
        let Driver { operator, id, .. } = &self.driver;
        operator.tasks.retire_if(id, || {
            if operator.index().workload(id).is_some() {
                return false;
            }
            operator.references.record_use(id, Default::default(), &SourceStore::new(Unlisted::Missing));
            budgets::forget(operator, id);
            operator.statuses.forget(id);
            operator.metrics.forget_workload(id);
            true
        })
    }

    async fn reconcile(&mut self, changed_at: Instant) -> Pass {
        let (operator, id, started) = (self.driver.operator.clone(), self.driver.id.clone(), Instant::now());
        // Nothing may be published from a partial index. The task is woken when a watch has listed.
        if let Some(gap) = operator.gaps(&id).into_iter().find(Gap::holds_up) {
            if gap.state.is_forbidden() && operator.is_leader() {
                self.outcome.send_replace(report::left_alone(&operator, &id, &gap));
            }
            return Pass::default();
        }
        let due = self.handle.take_due();
        due.has_new_leader.then(|| budgets::forget(&operator, &id));
        if let Some(reconciler) = &mut self.driver.reconciler {
            due.has_new_leader.then(|| reconciler.forget_cluster());
            due.is_resync.then(|| reconciler.invalidate());
        }
        if !operator.is_leader() {
            // A standby plans as well, to have its caches warm.
            let planned = self
                .driver
                .drive(None, |reconciler, inputs, _, _| reconciler.stand_by(inputs), |plan| Some(plan))
                .await;
            self.awaits = Awaits::default();
            self.outcome.send_replace(None);
            return Pass { is_failed: matches!(planned, Err(Undriven::Panicked)), ..Pass::default() };
        }

        let fleet = self.fleets.borrow_and_update().clone();
        let driven = self.driver.drive(fleet, Reconciler::reconcile, Reconciled::plan_mut).await;
        let password = operator.index().sources.password(&id);
        if std::mem::replace(&mut self.password, password) != self.password {
            self.handle.pods_changed.notify_one();
        }
        let before = self.outcome.borrow().clone();
        let (outcome, pass) = match driven {
            Ok((inputs, mut reconciled)) => {
                self.awaits = std::mem::take(&mut reconciled.awaits);
                reconciled.ledger.take().into_iter().for_each(|ledger| budgets::recall(&operator, &id, ledger));
                report::reconciled(&operator, &inputs, reconciled, before.as_ref(), changed_at)
            }
            Err(Undriven::Gone) => return Pass::default(),
            Err(Undriven::Undecodable(error)) => (report::failed(&operator, &id, error.to_string()), Pass::default()),
            Err(Undriven::Panicked) => {
                let failure = "reconciling has panicked; this is a bug in narthex".to_owned();
                (report::failed(&operator, &id, failure), Pass { is_failed: true, ..Pass::default() })
            }
        };
        if let Some(outcome) = outcome {
            report::log_and_count(&operator, &outcome, before.as_ref(), started.elapsed());
            self.outcome.send_replace(Some(outcome));
        }
        pass
    }
}
