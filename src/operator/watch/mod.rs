//! The one watch loop: it lists a kind of object and follows its changes, through every failure.
//!
//! kube's `watcher` is not used. It does not say when a watch has resumed, so nobody could tell a cache that is
//! current from one that is not.

mod object;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, future, stream};
use kube::core::WatchEvent;
use narthex_api::{ApiError, Cause, Collection, GROUP, OWN_GROUP};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

pub use self::object::{Raw, lean_metadata};
use super::metrics::Metrics;
use crate::client::{Api, Backoff, Query, api_error};

/// Pages are decoded whole, so this bounds the memory of a list.
const PAGE_SIZE: u32 = 250;
/// What may be listed but not watched is listed again once the list is this old.
const RELIST_AFTER: Duration = Duration::from_secs(25);
/// For how long a kind must stay unserved to count as absent.
const ABSENT_AFTER: Duration = Duration::from_secs(2);
/// Likewise while it has objects. Those are deleted before their CRD is, so this is most likely a glitch.
const ABSENT_WITH_OBJECTS_AFTER: Duration = Duration::from_secs(60);
/// A watch that lasts this long has worked, even if nothing changed.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Watch {
    pub query: Query,
    /// Whether the operator does without it. A refusal then counts as no failure.
    pub is_optional: bool,
}

pub enum Event<'a> {
    Changed(Change<'a>),
    /// The watch is in another state than before.
    Entered(&'a State),
}

pub enum Change<'a> {
    Applied(Box<Raw>),
    Deleted {
        namespace: &'a str,
        name: &'a str,
    },
    /// A list has ended. It reports no deletions: whatever is known and not in it is gone.
    Listed(&'a Listing),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Starting,
    Watching,
    /// Its CRD is not installed, so there are no objects.
    Absent,
    /// What is known stays, and may be out of date.
    Failing(WatchError),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WatchError {
    #[error("cannot list: {0}")]
    List(ApiError),
    #[error("cannot watch: {0}")]
    Watch(ApiError),
    /// Reading one by one, in place of a watch.
    #[error("cannot get: {0}")]
    Get(ApiError),
}

impl WatchError {
    fn cause(&self) -> Cause {
        let (Self::List(error) | Self::Watch(error) | Self::Get(error)) = self;
        error.cause
    }
}

impl State {
    pub fn is_current(&self) -> bool {
        matches!(self, Self::Watching | Self::Absent)
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Failing(error) if error.cause() == Cause::Forbidden)
    }
}

pub struct Listing {
    namespace: String,
    names: HashSet<(String, String)>,
}

impl Listing {
    pub fn lacks(&self, namespace: &str, name: &str) -> bool {
        (self.namespace.is_empty() || self.namespace == namespace)
            && !self.names.contains(&(namespace.into(), name.into()))
    }
}

/// Runs watches.
#[derive(Clone)]
pub struct Watcher {
    pub api: Api,
    pub metrics: Arc<Metrics>,
}

impl Watcher {
    /// Never returns.
    pub async fn run(self, watch: Watch, handle: impl FnMut(Event) + Send) {
        let mut running = Running {
            retries: Backoff::up_to(5),
            refusals: Backoff::up_to(if watch.is_optional { 30 } else { 10 }),
            watcher: self,
            watch,
            handle,
            state: State::Starting,
            position: None,
            objects: 0,
            is_refusal_meant: false,
            unserved_since: None,
        };
        loop {
            let pause = match running.list_and_watch().await {
                Ok(()) => running.retries.next(),
                Err(error) => running.recover(error).await,
            };
            sleep(pause).await;
        }
    }

    /// What `pick` makes of the events. The watch runs while the stream is polled.
    pub fn stream<T: Send + 'static>(
        &self,
        watch: Watch,
        mut pick: impl FnMut(Event) -> Option<T> + Send + 'static,
    ) -> BoxStream<'static, T> {
        let (sender, picked) = futures::channel::mpsc::unbounded();
        let running = self.clone().run(watch, move |event| _ = pick(event).map(|item| sender.unbounded_send(item)));
        stream::select(picked, stream::once(running).filter_map(|()| future::ready(None))).boxed()
    }
}

struct Running<H> {
    watcher: Watcher,
    watch: Watch,
    handle: H,
    state: State,
    /// `None` where a list is needed.
    position: Option<Position>,
    /// How many objects the handler knows of.
    objects: usize,
    retries: Backoff,
    refusals: Backoff,
    /// Whether the server has been seen ready since it began to answer 403 or 404.
    is_refusal_meant: bool,
    unserved_since: Option<Instant>,
}

struct Position {
    /// The resource version from which the watch resumes.
    version: String,
    listed_at: Instant,
}

impl<H: FnMut(Event) + Send> Running<H> {
    /// Returns when the server ends the watch, as it does every few minutes.
    async fn list_and_watch(&mut self) -> Result<(), WatchError> {
        let position = match self.position.take() {
            Some(position) => position,
            None => self.list().await.map_err(WatchError::List)?,
        };
        let version = self.position.insert(position).version.clone();
        self.follow(&version).await.map_err(WatchError::Watch)
    }

    fn api(&self) -> Api {
        let is_done_without = self.watch.is_optional || self.state == State::Absent;
        if is_done_without { self.watcher.api.optional() } else { self.watcher.api.clone() }
    }

    fn empty_listing(&self) -> Listing {
        Listing { namespace: self.watch.query.namespace.clone(), names: HashSet::new() }
    }

    async fn list(&mut self) -> Result<Position, ApiError> {
        let (mut listing, mut token) = (self.empty_listing(), String::new());
        loop {
            let page = self.api().page::<Raw>(&self.watch.query, PAGE_SIZE, &token).await?;
            for object in page.items {
                listing.names.insert((object.namespace().into(), object.name().into()));
                (self.handle)(Event::Changed(Change::Applied(Box::new(object))));
            }
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                self.watcher.metrics.listed(self.watch.query.collection, true);
                self.unserved_since = None;
                self.finish(&listing);
                let version = page.metadata.resource_version.unwrap_or_default();
                return Ok(Position { version, listed_at: Instant::now() });
            }
        }
    }

    fn finish(&mut self, listing: &Listing) {
        self.objects = listing.names.len();
        (self.handle)(Event::Changed(Change::Listed(listing)));
    }

    async fn follow(&mut self, version: &str) -> Result<(), ApiError> {
        let mut events = pin!(self.api().watch::<Raw>(&self.watch.query, version).await?);
        self.watcher.metrics.watched(self.watch.query.collection, true);
        (self.is_refusal_meant, self.unserved_since) = (false, None);
        self.refusals.reset();
        self.enter(State::Watching);

        let opened = Instant::now();
        let outcome = loop {
            match events.next().await {
                Some(Ok(event)) => self.apply(event)?,
                Some(Err(error)) => break Err(error),
                None => break Ok(()),
            }
        };
        if opened.elapsed() > HEALTHY_AFTER {
            self.retries.reset();
        }
        outcome
    }

    fn apply(&mut self, event: WatchEvent<Raw>) -> Result<(), ApiError> {
        match &event {
            WatchEvent::Added(_) => self.objects += 1,
            WatchEvent::Deleted(_) => self.objects = self.objects.saturating_sub(1),
            WatchEvent::Modified(_) | WatchEvent::Bookmark(_) | WatchEvent::Error(_) => {}
        }
        let version = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                let version = object.metadata.resource_version.clone();
                (self.handle)(Event::Changed(Change::Applied(Box::new(object))));
                version
            }
            WatchEvent::Deleted(object) => {
                (self.handle)(Event::Changed(Change::Deleted { namespace: object.namespace(), name: object.name() }));
                object.metadata.resource_version
            }
            WatchEvent::Bookmark(bookmark) => Some(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => {
                // The server cannot go on from this version, and would say so again.
                self.position = None;
                return Err(api_error(kube::Error::Api(status)));
            }
        };
        if let Some((position, version)) = self.position.as_mut().zip(version) {
            position.version = version;
        }
        self.retries.reset();
        Ok(())
    }

    /// Returns how long to wait before the next attempt.
    async fn recover(&mut self, error: WatchError) -> Duration {
        match error.cause() {
            Cause::Forbidden | Cause::NotFound => return self.refused(error).await,
            // This is routine, and a new list mends it.
            Cause::Expired => self.position = None,
            _ => {
                (self.is_refusal_meant, self.unserved_since) = (false, None);
                self.fail(error);
            }
        }
        self.retries.next()
    }

    async fn refused(&mut self, error: WatchError) -> Duration {
        if !self.is_refusal_meant {
            self.is_refusal_meant = self.watcher.api.is_ready().await;
            if self.is_refusal_meant {
                // It may have become ready only just now, so it is asked once more.
                return Duration::ZERO;
            }
            self.fail(WatchError::Watch(ApiError::new(Cause::Unavailable, "the API server is not ready")));
            return self.retries.next();
        }
        self.position.take_if(|position| position.listed_at.elapsed() > RELIST_AFTER);

        if !self.is_unserved(&error).await {
            self.unserved_since = None;
            self.fail(error);
            return self.refusals.next();
        }
        let unserved_for = self.unserved_since.get_or_insert_with(Instant::now).elapsed();
        if self.objects > 0 && unserved_for < ABSENT_WITH_OBJECTS_AFTER {
            self.fail(error);
            return self.refusals.next();
        }
        if unserved_for < ABSENT_AFTER {
            return ABSENT_AFTER;
        }
        if self.state != State::Absent {
            self.position = None;
            self.finish(&self.empty_listing());
            self.enter(State::Absent);
        }
        self.refusals.next()
    }

    /// Whether the kind's CRD is missing. RBAC is checked first, so a 403 may hide that.
    async fn is_unserved(&mut self, error: &WatchError) -> bool {
        let collection: Collection = self.watch.query.collection;
        if ![GROUP, OWN_GROUP].contains(&collection.group) {
            return false;
        }
        match self.watcher.api.optional().serves(collection).await {
            Ok(is_served) => !is_served,
            Err(_) => error.cause() == Cause::NotFound || self.state == State::Absent,
        }
    }

    fn fail(&mut self, error: WatchError) {
        let (metrics, collection) = (&self.watcher.metrics, self.watch.query.collection);
        match error {
            _ if self.watch.is_optional && matches!(error.cause(), Cause::Forbidden | Cause::NotFound) => {}
            WatchError::List(_) => metrics.listed(collection, false),
            WatchError::Watch(_) | WatchError::Get(_) => metrics.watched(collection, false),
        }
        self.enter(State::Failing(error));
    }

    fn enter(&mut self, state: State) {
        if state == self.state {
            return;
        }
        let (kind, namespace) = (self.watch.query.collection.kind, &self.watch.query.namespace);
        match &state {
            State::Watching if self.state != State::Starting => info!(kind, namespace, "watching"),
            State::Watching | State::Starting => {}
            State::Absent => warn!(kind, namespace, "doing without this watch: its CRD is not installed"),
            State::Failing(_) if self.watch.is_optional && state.is_forbidden() => {
                warn!(kind, namespace, "doing without this watch: RBAC does not allow it")
            }
            State::Failing(error) => warn!(kind, namespace, %error, "watch interrupted"),
        }
        self.state = state;
        (self.handle)(Event::Entered(&self.state));
    }
}
