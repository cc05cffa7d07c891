//! The operator: watches the cluster, plans, and writes.
//!
//! `informers` routes one set of watches into the index and the caches, and `watch_states` knows how far those can be
//! trusted. Each workload has a task (`reconcile`) that runs the core's reconciler, gets the result into the
//! pods (`deliver`) and reports (`status`). A workload is left alone until the watches that it depends on have listed.
//!
//! Each component of [`Operator`] locks its own state, and only for work in memory. Where two locks are held, they are
//! taken in the order of its fields.

mod admission;
mod audit;
mod budgets;
pub mod certificates;
mod deliver;
mod events;
mod informers;
pub mod kubelet;
pub mod leader;
mod live;
mod lookouts;
mod mentions;
pub mod metrics;
mod namespace_poll;
mod pods;
mod polls;
pub mod preview;
pub mod process;
mod reconcile;
mod references;
pub mod settings;
mod startup;
mod status;
mod sync_loop;
mod tasks;
mod test_alerts;
mod watch;
mod watch_states;
mod webhook;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use narthex_api::{Collection, ObjectId};
use narthex_core::config::SourceId;
use narthex_core::index::{Index, Unlisted};
use narthex_core::observed::Pod;
use narthex_core::options::Options;
use narthex_core::plan::FragmentPool;
use narthex_core::sync::lock;
use narthex_core::workload::Workload;
use tokio::sync::watch::Receiver;
use tokio::task::JoinSet;
use tracing::{info, warn};

use self::admission::SourceNames;
use self::audit::PolicyAudit;
use self::budgets::Wardens;
use self::events::Events;
use self::live::Live;
use self::lookouts::Lookouts;
use self::mentions::Mentions;
use self::metrics::Metrics;
use self::pods::Pods;
use self::process::Process;
use self::references::References;
use self::settings::Settings;
use self::status::Statuses;
use self::tasks::Tasks;
use self::test_alerts::TestAlerts;
use self::watch_states::{Gap, WatchStates};
pub use self::webhook::serve_webhooks_alone;
use crate::client::{self, Api, Backoff};

struct Operator {
    settings: Settings,
    options: Arc<Options>,
    /// Tells this operator's entries in a status from those of others.
    identity: String,
    api: Api,
    metrics: Arc<Metrics>,
    leader: Receiver<bool>,
    events: Events,
    pool: FragmentPool,
    tasks: Tasks,
    references: References,
    source_names: Mutex<SourceNames>,
    wardens: Wardens,
    statuses: Statuses,
    audit: PolicyAudit,
    test_alerts: TestAlerts,
    lookouts: Lookouts,
    live: Mutex<Live>,
    pods: Mutex<Pods>,
    mentions: Mentions,
    index: Arc<RwLock<Index>>,
    watches: WatchStates,
}

/// Runs until the process is told to stop.
pub async fn run(settings: Settings) -> Result<(), process::Error> {
    let metrics = Arc::<Metrics>::default();
    let policies = webhook::follow_policy(settings.reconciling.policy_file.clone(), metrics.clone());
    let cluster = Arc::<OnceLock<_>>::default();
    let webhooks = webhook::router(cluster.clone(), policies.clone(), metrics.clone());
    let process = Process::start(&settings, metrics.clone(), webhooks).await?;
    let operate = async {
        let options = complete_options(&settings, &process).await;
        let operator = Operator::new(settings, options, process.api.clone(), metrics, process.leader.clone());
        operator.wardens.follow(policies.clone());
        let report_readiness = operator.watches.after_each_change(async || {
            let obstacle = operator.watches.obstacle();
            // A webhook that judged by a partial index would warn of things that are not so.
            if obstacle.is_none() && cluster.set(operator.clone()).is_ok() {
                info!(objects = operator.index().resources().count(), "caches are filled");
            }
            process.set_obstacle(obstacle);
        });
        let work = async {
            let mut tasks = JoinSet::new();
            informers::start(&operator, &mut tasks).await;
            operator.tasks.enable();
            operator.statuses.settle();
            tasks.spawn(status::work(operator.clone()));
            tasks.spawn(audit::run(operator.clone(), policies));
            tasks.spawn(test_alerts::run(operator.clone()));
            tasks.spawn(operator.clone().retry_references());
            tasks.spawn(operator.clone().resync());
            tasks.join_next().await;
        };
        tokio::select! {
            () = report_readiness => {}
            () = work => {}
        }
    };
    tokio::select! {
        () = process.terminated() => {}
        () = operate => return Err(process::Error::Panicked),
    }
    process.finish().await;
    Ok(())
}

/// Keeps asking, and meanwhile has `/readyz` say what is in the way.
async fn complete_options(settings: &Settings, process: &Process) -> Options {
    let mut backoff = Backoff::up_to(5);
    loop {
        match startup::complete(settings.options.clone(), &process.api).await {
            Ok(options) => return options,
            Err(error) => {
                warn!(%error, "cannot start yet");
                process.set_obstacle(Some(error.to_string()));
            }
        }
        tokio::time::sleep(backoff.next()).await;
    }
}

impl Operator {
    fn new(settings: Settings, options: Options, api: Api, metrics: Arc<Metrics>, leader: Receiver<bool>) -> Arc<Self> {
        let index = Arc::new(RwLock::new(Index::new(&options.controller_id, Unlisted::Unfetched)));
        Arc::new(Self {
            identity: startup::identity(&settings),
            events: Events::start(&api),
            pool: FragmentPool::default(),
            tasks: Tasks::new(settings.reconciling.workers.into(), metrics.clone()),
            references: References::new(api.clone(), index.clone()),
            source_names: Mutex::default(),
            audit: PolicyAudit::default(),
            test_alerts: TestAlerts::default(),
            wardens: Wardens::default(),
            statuses: Statuses::default(),
            lookouts: Lookouts::default(),
            live: Mutex::default(),
            pods: Mutex::default(),
            mentions: Mentions::default(),
            watches: WatchStates::new(&informers::watches(&settings.scope, &options)),
            options: Arc::new(options),
            settings,
            api,
            metrics,
            leader,
            index,
        })
    }

    /// Reconciles everything at the start, when leadership changes, and once in each resync period.
    async fn resync(self: Arc<Self>) {
        let mut leader = self.leader.clone();
        loop {
            self.wake_all();
            self.statuses.invalidate();
            tokio::select! {
                Ok(()) = leader.changed() => self.tasks.mark_all(|due| due.has_new_leader = true),
                () = tokio::time::sleep(self.settings.reconciling.resync_period) => {
                    self.references.invalidate();
                    self.tasks.mark_all(|due| due.is_resync = true);
                }
            }
        }
    }

    /// Fetches what the workload's last plan used, where it has changed. A failure is recorded in the `SourceStore`.
    async fn refresh_references(self: &Arc<Self>, workload: &ObjectId) {
        self.wake(self.references.refresh(workload).await);
    }

    async fn retry_references(self: Arc<Self>) {
        let is_unwatched = |id: &SourceId| self.watches.is_forbidden(id.kind.collection(), &id.namespace);
        self.references.keep_trying(is_unwatched, |users| self.wake(users)).await;
    }

    /// The watches that a workload depends on, and that have never listed or are failing now. It is woken whenever
    /// one of them changes its state.
    fn gaps(&self, workload: &ObjectId) -> Vec<Gap> {
        self.watches.gaps(&self.index(), workload)
    }

    async fn pods_of(&self, workload: &Workload) -> client::Result<Vec<Pod>> {
        let id = &workload.resource.id;
        let is_watched = self.watches.is_current(Collection::PODS, &id.namespace);
        let mut pods = if is_watched { self.pods().of(id) } else { pods::list(&self.api, workload).await? };
        for pod in pods.iter_mut().filter(|pod| pod.auth_file.is_some()) {
            pod.password = self.index().sources.password(id);
        }
        Ok(pods)
    }

    fn wake_all(self: &Arc<Self>) {
        let workloads: Vec<_> = self.index().workloads().cloned().collect();
        self.tasks.pods_changed(&workloads);
        self.wake(workloads);
    }

    /// Has these workloads reconciled, starting a task for each that has none.
    fn wake(self: &Arc<Self>, workloads: Vec<ObjectId>) {
        for id in workloads.iter().filter(|_| self.tasks.is_enabled()) {
            self.tasks.wake(id, |handle| drop(tokio::spawn(reconcile::run(self.clone(), id.clone(), handle))));
        }
    }

    fn is_leader(&self) -> bool {
        *self.leader.borrow()
    }

    fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn index_mut(&self) -> RwLockWriteGuard<'_, Index> {
        self.index.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn live(&self) -> MutexGuard<'_, Live> {
        lock(&self.live)
    }

    fn pods(&self) -> MutexGuard<'_, Pods> {
        lock(&self.pods)
    }
}
