//! Keeps the Secrets and ConfigMaps that are referred to fresh. Only their metadata is watched; each is fetched when a
//! plan first asks for it, and again when its version changes.
//!
//! Only a 404 makes a source missing. After any other failure the store keeps what was last known, and the fetch is
//! tried again in the background.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, stream};
use narthex_api::{ApiError, Cause, ObjectId};
use narthex_core::config::{SourceData, SourceId};
use narthex_core::index::{Index, SourceStore, source_data};
use narthex_core::sync::lock;
use narthex_syntax::json::text;
use narthex_syntax::selector::is_dns_subdomain;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::client::{Api, Backoff, Result};

const CONCURRENT_FETCHES: usize = 8;
/// How long a plan waits for one source. After that it goes on with what was last known.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_RETRY_SECONDS: u64 = 8;
/// How often a source is read whose watch is forbidden.
const POLL_PERIOD: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(500);

pub struct References {
    api: Api,
    usage: Mutex<Usage>,
    /// Holds the store. It is locked after `usage`.
    index: Arc<RwLock<Index>>,
}

#[derive(Default)]
struct Usage {
    tracked: HashMap<SourceId, Tracked>,
    users: HashMap<ObjectId, BTreeSet<SourceId>>,
    fetches_started: u64,
}

#[derive(Default)]
struct Tracked {
    /// The resource version in the store. `None` where it does not exist, or was never read.
    version: Option<String>,
    /// Whether it may have changed since the last fetch began.
    is_stale: bool,
    /// The number of the fetch whose outcome is in the store, and when that was last known to be current.
    last_fetch: Option<(u64, Instant)>,
    /// Set while fetching fails.
    retry: Option<(Instant, Backoff)>,
}

struct Source {
    version: String,
    data: SourceData,
}

impl References {
    pub fn new(api: Api, index: Arc<RwLock<Index>>) -> Self {
        Self { api, usage: Mutex::default(), index }
    }

    /// Notes a version from the watch, or with `None` a deletion. Returns the workloads that must fetch it again.
    pub fn seen(&self, id: &SourceId, version: Option<&str>) -> Vec<ObjectId> {
        lock(&self.usage).seen(id, version)
    }

    /// As [`Self::seen`], for the deletions that a list implies.
    pub fn sweep(&self, is_gone: impl Fn(&SourceId) -> bool) -> Vec<ObjectId> {
        let mut usage = lock(&self.usage);
        let may_exist = usage.tracked.iter().filter(|(_, known)| known.version.is_some() || known.last_fetch.is_none());
        let gone: Vec<_> = may_exist.map(|(id, _)| id).filter(|id| is_gone(id)).cloned().collect();
        gone.iter().flat_map(|id| usage.seen(id, None)).collect()
    }

    /// Has everything fetched again, since a selector may keep a source out of the watch.
    pub fn invalidate(&self) {
        lock(&self.usage).tracked.values_mut().for_each(|tracked| tracked.is_stale = true);
    }

    /// Notes what a plan used, and forgets what nobody uses. Returns whether the plan's snapshot is still current.
    pub fn record_use(&self, workload: &ObjectId, used: BTreeSet<SourceId>, snapshot: &SourceStore) -> bool {
        let mut usage = lock(&self.usage);
        let store = &mut self.index().sources;
        let is_same = |id| store.get(id) == snapshot.get(id) && store.unreadable(id) == snapshot.unreadable(id);
        let is_current = used.iter().all(is_same);
        let before = usage.users.remove(workload).unwrap_or_default();
        for id in before.difference(&used) {
            if usage.users_of(id).is_empty() {
                usage.tracked.remove(id);
                store.remove(id);
            }
        }
        if !used.is_empty() {
            usage.users.insert(workload.clone(), used);
        }
        is_current && usage.stale_for(workload).is_empty()
    }

    /// Fetches what the workload's last plan used and the store lacks, or holds in an old version. Failures end up in
    /// the store. Returns the other workloads for which something has changed.
    pub async fn refresh(&self, workload: &ObjectId) -> Vec<ObjectId> {
        let stale = lock(&self.usage).stale_for(workload);
        let fetches = stream::iter(stale).map(async |id| self.fetch(&id, self.read_for_a_plan(&id)).await);
        let users = fetches.buffer_unordered(CONCURRENT_FETCHES).concat().await;
        users.into_iter().filter(|user| user != workload).collect()
    }

    /// Fetches again what has failed, and what no watch reports on. Never returns.
    pub async fn keep_trying(&self, is_unwatched: impl Fn(&SourceId) -> bool, wake: impl Fn(Vec<ObjectId>)) {
        loop {
            sleep(TICK).await;
            let due = lock(&self.usage).due(&is_unwatched);
            let fetch = async |id: SourceId| wake(self.fetch(&id, self.read(&id)).await);
            stream::iter(due).for_each_concurrent(CONCURRENT_FETCHES, fetch).await;
        }
    }

    /// Stores the outcome of a read. Returns the source's users if that has changed anything.
    async fn fetch(&self, id: &SourceId, read: impl Future<Output = Result<Option<Source>>>) -> Vec<ObjectId> {
        let Some(number) = lock(&self.usage).start_fetch(id) else { return Vec::new() };
        let outcome = read.await;

        let mut usage = lock(&self.usage);
        // Nobody uses it any more, or a later fetch has overtaken this one.
        let is_wanted = |tracked: &&mut Tracked| tracked.last_fetch.is_none_or(|(stored, _)| stored < number);
        let Some(tracked) = usage.tracked.get_mut(id).filter(is_wanted) else { return Vec::new() };
        let is_first = tracked.last_fetch.replace((number, Instant::now())).is_none();
        let store = &mut self.index().sources;
        let is_changed = match outcome {
            Ok(source) => tracked.store(id, source, store),
            Err(error) => tracked.fail(id, error, store),
        };
        // Whoever planned without it is about to ask for it anyway.
        if is_changed && !is_first { usage.users_of(id) } else { Vec::new() }
    }

    /// Rides out a hiccup, but does not keep the plan waiting for long.
    async fn read_for_a_plan(&self, id: &SourceId) -> Result<Option<Source>> {
        let pace = ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(3);
        let attempts = (|| self.read(id)).retry(pace).sleep(sleep).when(ApiError::is_transient);
        let late = |_| ApiError::new(Cause::Unavailable, format!("the API server did not answer within {PATIENCE:?}"));
        timeout(PATIENCE, attempts).await.map_err(late)?
    }

    /// `None` where it does not exist, or cannot.
    async fn read(&self, id: &SourceId) -> Result<Option<Source>> {
        if !is_dns_subdomain(&id.name) {
            return Ok(None);
        }
        let Some(object) = self.api.get(&id.kind.collection().url_of(&id.namespace, &id.name)).await? else {
            return Ok(None);
        };
        let version = text(&object["metadata"]["resourceVersion"]).to_owned();
        let data = tokio::task::spawn_blocking(move || source_data(&object)).await;
        Ok(Some(Source { version, data: data.map_err(|_| ApiError::new(Cause::Unavailable, "it does not decode"))? }))
    }

    fn index(&self) -> RwLockWriteGuard<'_, Index> {
        self.index.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tracked {
    /// Returns whether the store has changed.
    fn store(&mut self, id: &SourceId, source: Option<Source>, store: &mut SourceStore) -> bool {
        let (version, data) = source.map(|source| (source.version, source.data)).unzip();
        let was_failing = self.retry.take().is_some();
        if was_failing {
            info!("{id} can be read again");
        }
        let is_changed = was_failing || version != self.version || store.get(id).is_none();
        if is_changed {
            self.version = version;
            store.insert(id.clone(), data);
        }
        is_changed
    }

    /// Returns whether the store has changed.
    fn fail(&mut self, id: &SourceId, error: ApiError, store: &mut SourceStore) -> bool {
        let (due, backoff) = self.retry.get_or_insert_with(|| (Instant::now(), Backoff::up_to(LONGEST_RETRY_SECONDS)));
        *due = Instant::now() + backoff.next();
        let is_changed = store.unreadable(id) != Some(&error.message);
        if is_changed {
            warn!(%error, "cannot read {id}; keeping what was last known");
            store.set_unreadable(id.clone(), Some(error.message));
        }
        is_changed
    }
}

impl Usage {
    fn seen(&mut self, id: &SourceId, version: Option<&str>) -> Vec<ObjectId> {
        match self.tracked.get_mut(id) {
            Some(tracked) if version.is_none() || tracked.version.as_deref() != version => tracked.is_stale = true,
            _ => return Vec::new(),
        }
        self.users_of(id)
    }

    fn users_of(&self, id: &SourceId) -> Vec<ObjectId> {
        self.users.iter().filter(|(_, used)| used.contains(id)).map(|(workload, _)| workload.clone()).collect()
    }

    fn stale_for(&self, workload: &ObjectId) -> Vec<SourceId> {
        let is_fresh = |tracked: &Tracked| !tracked.is_stale && tracked.last_fetch.is_some();
        let used = self.users.get(workload).into_iter().flatten();
        used.filter(|id| !self.tracked.get(id).is_some_and(is_fresh)).cloned().collect()
    }

    fn due(&mut self, is_unwatched: impl Fn(&SourceId) -> bool) -> Vec<SourceId> {
        let (now, mut due) = (Instant::now(), Vec::new());
        for (id, tracked) in &mut self.tracked {
            match (&tracked.retry, &mut tracked.last_fetch) {
                (Some((retry_at, _)), _) if *retry_at <= now => due.push(id.clone()),
                (None, Some((_, current_at))) if *current_at + POLL_PERIOD <= now => {
                    if is_unwatched(id) {
                        due.push(id.clone())
                    } else {
                        *current_at = now
                    }
                }
                _ => {}
            }
        }
        due
    }

    /// Numbers a fetch, unless nobody uses the source any more.
    fn start_fetch(&mut self, id: &SourceId) -> Option<u64> {
        self.users.values().find(|used| used.contains(id))?;
        // Cleared first, so that a change during the request is not lost.
        self.tracked.entry(id.clone()).or_default().is_stale = false;
        self.fetches_started += 1;
        Some(self.fetches_started)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::atomic::{AtomicU16, Ordering};

    use kube::client::Body;
    use narthex_api::Kind;
    use narthex_core::config::SourceKind;
    use narthex_core::index::Unlisted;
    use serde_json::json;

    use super::*;

    const SILENCE: u16 = 0;

    /// A server that answers with whatever code is set.
    fn api(code: Arc<AtomicU16>) -> Api {
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let code = if request.uri() == "/readyz" { 200 } else { code.load(Ordering::SeqCst) };
            async move {
                if code == SILENCE {
                    sleep(Duration::from_secs(30)).await;
                }
                let body = json!({"code": code, "metadata": {"resourceVersion": "1"}, "data": {"key": "value"}});
                let response = http::Response::builder().status(if code == SILENCE { 504 } else { code });
                Ok::<_, Infallible>(response.body(Body::from(body.to_string().into_bytes())).unwrap())
            }
        });
        Api::new(kube::Client::new(service, ""))
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_404_removes_a_source_and_a_failure_is_retried_within_seconds() {
        let (code, index) = (Arc::new(AtomicU16::new(200)), Index::new("", Unlisted::Unfetched));
        let references = References::new(api(code.clone()), Arc::new(index.into()));
        let (user, id) = (ObjectId::new(Kind::Prometheus, "a", "main"), SourceId::new(SourceKind::ConfigMap, "a", "b"));
        references.record_use(&user, [id.clone()].into(), &SourceStore::new(Unlisted::Unfetched));
        let has_content_and_failure = || {
            let store = &references.index().sources;
            (store.get(&id).is_some_and(Option::is_some), store.unreadable(&id).is_some())
        };
        references.refresh(&user).await;

        for failure in [403, 500, SILENCE] {
            code.store(failure, Ordering::SeqCst);
            assert_eq!(references.seen(&id, Some("2")), std::slice::from_ref(&user));
            let started = Instant::now();
            references.refresh(&user).await;
            assert!(started.elapsed() <= PATIENCE);
            let _ = timeout(Duration::from_secs(600), references.keep_trying(|_| false, drop)).await;
            assert_eq!(has_content_and_failure(), (true, true), "{failure}");

            code.store(200, Ordering::SeqCst);
            let woken = Mutex::new(Vec::new());
            let retries = references.keep_trying(|_| false, |users| lock(&woken).extend(users));
            let _ = timeout(Duration::from_secs(10), retries).await;
            assert_eq!(has_content_and_failure(), (true, false), "{failure}");
            assert_eq!(*lock(&woken), std::slice::from_ref(&user));
        }

        // No watch tells of this one.
        code.store(404, Ordering::SeqCst);
        let _ = timeout(Duration::from_secs(30), references.keep_trying(|_| true, drop)).await;
        assert_eq!(has_content_and_failure(), (false, false));
    }
}
