//! The watches of all Services and all Pods, for `narrowDiscovery`. Each runs only while some workload needs it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::FutureExt;
use narthex_api::{Collection, Kind, Labels};
use narthex_core::index::Inputs;
use narthex_core::plan::narrow::{self, Sightings};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::watch::{Change, Event, Raw, State, Watch, WatchError, Watcher};
use super::{Operator, lock};
use crate::client::Query;
use crate::process::on_own_thread;

/// How long a watch may take to list or to resume before its monitors look everywhere again. Without this wait, each
/// restart would cost two reloads.
const GRACE: Duration = Duration::from_secs(30);
const RETRY_REFUSED: Duration = Duration::from_secs(30);
const UNLISTED: &str = "their list has not finished";

/// By the kind of monitor that they serve.
#[derive(Default)]
pub struct Lookouts(Mutex<BTreeMap<Kind, Weak<Lookout>>>);

struct Lookout {
    sightings: Sightings,
    /// Whether the sightings are either complete or marked as in doubt.
    is_settled: watch::Receiver<bool>,
    /// Dropping it ends the watch.
    _task: JoinSet<()>,
}

/// Those that one workload keeps running.
#[derive(Default)]
pub struct Needed(BTreeMap<Kind, Arc<Lookout>>);

impl Needed {
    /// Adds the sightings that the workload needs. `None` where it had to wait for them, so that the inputs are old.
    pub async fn complete(&mut self, operator: &Arc<Operator>, inputs: Inputs) -> Option<Inputs> {
        self.0 = narrow::kinds_to_watch(&inputs).into_iter().map(|kind| (kind, share(operator, kind))).collect();
        let mut has_waited = false;
        for lookout in self.0.values().filter(|lookout| !*lookout.is_settled.borrow()) {
            has_waited |= lookout.is_settled.clone().wait_for(|is_settled| *is_settled).await.is_ok();
        }
        let sightings = self.0.iter().map(|(kind, lookout)| (*kind, lookout.sightings.clone())).collect();
        (!has_waited).then_some(Inputs { sightings, ..inputs })
    }
}

fn share(operator: &Arc<Operator>, kind: Kind) -> Arc<Lookout> {
    let mut running = lock(&operator.lookouts.0);
    running.get(&kind).and_then(Weak::upgrade).unwrap_or_else(|| {
        let collection = if kind == Kind::PodMonitor { Collection::PODS } else { Collection::SERVICES };
        let lookout = Arc::new(start(operator.clone(), collection));
        running.insert(kind, Arc::downgrade(&lookout));
        lookout
    })
}

fn start(operator: Arc<Operator>, collection: Collection) -> Lookout {
    let (sightings, (settle, is_settled)) = (Sightings::default(), watch::channel(false));
    sightings.set_doubt(Some(UNLISTED.into()));
    let follower =
        Arc::new(Follower { operator, sightings: sightings.clone(), state: watch::Sender::default(), settle });
    let mut task = JoinSet::new();
    task.spawn(async move {
        let running = follower.clone();
        on_own_thread(async move || _ = tokio::join!(running.follow(collection), running.judge())).await;
        follower.set_doubt(Some("their watch has panicked; this is a bug in narthex".into()));
    });
    Lookout { sightings, is_settled, _task: task }
}

struct Follower {
    operator: Arc<Operator>,
    sightings: Sightings,
    state: watch::Sender<State>,
    settle: watch::Sender<bool>,
}

impl Follower {
    /// In all namespaces, whichever the operator takes its objects from: that is where the monitors look.
    async fn follow(&self, collection: Collection) {
        let query = Query { metadata_only: true, ..Query::all(collection, "") };
        let watcher = Watcher { api: self.operator.api.clone(), metrics: self.operator.metrics.clone() };
        let may_only_list =
            |state: &State| state.is_forbidden() && matches!(state, State::Failing(WatchError::Watch(_)));
        loop {
            let (watch, mut states) = (Watch { query: query.clone(), is_optional: true }, self.state.subscribe());
            let is_refused = async { while states.changed().await.is_ok() && !may_only_list(&states.borrow()) {} };
            // The watcher would make do with lists, again and again. They are large, and too slow to be of use here.
            tokio::select! {
                () = watcher.clone().run(watch, |event| self.handle(event)) => {}
                () = is_refused => {}
            }
            loop {
                sleep(RETRY_REFUSED).await;
                if watcher.api.optional().watch::<Raw>(&query, "0").await.is_ok() {
                    break;
                }
            }
        }
    }

    fn handle(&self, event: Event) {
        let is_news = match event {
            Event::Entered(state) => return drop(self.state.send_replace(state.clone())),
            Event::Changed(Change::Applied(object)) => {
                let none = Labels::new();
                self.sightings.set(object.namespace(), object.name(), object.metadata.labels.as_ref().or(Some(&none)))
            }
            Event::Changed(Change::Deleted { namespace, name }) => self.sightings.set(namespace, name, None),
            Event::Changed(Change::Listed(listing)) => {
                self.sightings.sweep(|namespace, name| listing.lacks(namespace, name))
            }
        };
        if is_news {
            self.wake_workloads();
        }
    }

    /// Keeps the sightings' doubt in step with the state of the watch.
    async fn judge(&self) {
        let (api, mut states) = (&self.operator.api, self.state.subscribe());
        loop {
            let was_server_up = api.is_ready().await;
            let has_outcome = states.wait_for(|state| state.is_current() || state.is_forbidden()).map(drop);
            // Time in which the API server was down does not count. Prometheus could not start a new discovery either.
            if timeout(GRACE, has_outcome).await.is_err() && !(was_server_up && api.is_ready().await) {
                continue;
            }
            let doubt = match &*states.borrow() {
                State::Watching => None,
                State::Failing(error) => Some(error.to_string()),
                State::Starting | State::Absent => Some(UNLISTED.into()),
            };
            let was_current = doubt.is_none();
            self.set_doubt(doubt);
            states.wait_for(|state| state.is_current() != was_current).map(drop).await;
        }
    }

    fn set_doubt(&self, doubt: Option<String>) {
        let is_news = self.sightings.set_doubt(doubt);
        // Until it is settled, the workloads are waiting for it.
        if self.settle.send_replace(true) && is_news {
            self.wake_workloads();
        }
    }

    fn wake_workloads(&self) {
        let index = self.operator.index();
        let has_opted_in = |id: &&_| matches!(index.workload(id), Some(Ok(workload)) if narrow::is_asked_for(workload));
        let workloads = index.workloads().filter(has_opted_in).cloned().collect();
        drop(index);
        self.operator.wake(workloads);
    }
}
