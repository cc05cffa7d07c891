//! `narrowDiscovery`: a monitor that looks in all namespaces is given only those that hold something that it selects.
//!
//! This is the last step of writing a configuration, and is undone when one is read back. So revisions always have the
//! jobs that look everywhere. A Service that comes or goes changes no revision, and a kept one is narrowed afresh.

mod jobs;
mod selector;
mod sightings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use narthex_api::prometheus::ApiServerConfig;
use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::{Code, Diagnostic};

pub(super) use self::jobs::{read_note, widen};
use self::selector::Selector;
pub use self::sightings::Sightings;
use super::fragment::Fragment;
use super::revision::{Content, Revision};
use super::{ConfigFile, Files};
use crate::index::Inputs;
use crate::workload::Workload;

pub const FIELD: &str = "spec.narrowDiscovery";

/// Each namespace costs Prometheus up to three watches, so a monitor with more than this looks everywhere.
const MOST_NAMESPACES: usize = 10;
/// A namespace stays at least this many seconds after its last match has gone, and leaves at a multiple of it. So
/// however many leave, they cause one reload in this time.
const LINGER: i64 = 600;

/// The kinds of monitor whose Services or Pods have to be watched for this workload.
pub fn kinds_to_watch(inputs: &Inputs) -> Vec<Kind> {
    if !is_asked_for(&inputs.workload) || obstacle(&inputs.workload).is_some() {
        return Vec::new();
    }
    // No spec is decoded for this, since the only harm of a false hit is a watch.
    let may_look_everywhere = |kind| inputs.selected.iter().any(|it| it.id.kind == kind && it.spec.contains("\"any\""));
    [Kind::ServiceMonitor, Kind::PodMonitor].into_iter().filter(|kind| may_look_everywhere(*kind)).collect()
}

pub fn is_asked_for(workload: &Workload) -> bool {
    workload.common().is_some_and(|common| common.narrow_discovery)
}

/// Why none of the workload's monitors can be narrowed.
fn obstacle(workload: &Workload) -> Option<&'static str> {
    let common = workload.common()?;
    if common.ignore_namespace_selectors {
        Some("ignoreNamespaceSelectors keeps every monitor to its own namespace")
    } else if workload.is_daemon_set() {
        Some("each pod of a DaemonSet discovers only on its own node")
    } else if common.apiserver_config.as_ref().is_some_and(may_be_elsewhere) {
        Some("apiserverConfig may name another cluster than the operator sees")
    } else {
        None
    }
}

/// A proxy resolves the host by itself, so through a tunnel even `kubernetes.default.svc` is another cluster's.
fn may_be_elsewhere(server: &ApiServerConfig) -> bool {
    server.connection.proxy.proxy_url.is_some() || !jobs::is_this_cluster(&server.host)
}

pub(super) fn has_no_effect(why: &str, hint: &str) -> Diagnostic {
    Diagnostic::warning(Code::NoEffect, FIELD, format!("has no effect: {why}")).hint(hint)
}

/// The workload's warnings: what keeps the setting from working.
pub(super) fn warnings(inputs: &Inputs) -> Vec<Diagnostic> {
    let obstacle = obstacle(&inputs.workload).filter(|_| is_asked_for(&inputs.workload));
    let doubts = inputs.sightings.iter().filter_map(|(kind, sightings)| {
        let objects = if *kind == Kind::PodMonitor { "pods" } else { "services" };
        let message = format!("{kind}s are not narrowed, since {objects} are not known: {}", sightings.doubt()?);
        let hint = format!("let the operator list and watch {objects} in all namespaces");
        Some(Diagnostic::warning(Code::NoEffect, FIELD, message).hint(hint))
    });
    obstacle.map(|why| has_no_effect(why, "remove it")).into_iter().chain(doubts).collect()
}

/// Where one workload's monitors look.
#[derive(Default)]
pub(super) struct Narrower(HashMap<ObjectId, Monitor>);

#[derive(Default)]
struct Monitor {
    /// Of the revision that `selector` was read from.
    digest: [u8; 32],
    /// `None` where its jobs cannot be narrowed.
    selector: Option<Arc<Selector>>,
    /// For each that holds no match: when it leaves, in seconds since 1970.
    namespaces: BTreeMap<String, Option<i64>>,
    /// Its jobs for these namespaces.
    narrowed: Option<(Vec<String>, Arc<Fragment>)>,
}

impl Narrower {
    /// Starts from what a configuration has, so that a new operator writes the same as the last one.
    pub fn recall(&mut self, published: impl IntoIterator<Item = (ObjectId, Vec<String>)>) {
        self.0.values_mut().for_each(|monitor| monitor.namespaces.clear());
        for (id, namespaces) in published {
            self.0.entry(id).or_default().namespaces = namespaces.into_iter().map(|name| (name, None)).collect();
        }
    }

    /// `None` where nothing in the file can be narrowed.
    pub fn narrow(&mut self, file: &ConfigFile, inputs: &Inputs, now: Timestamp) -> Option<ConfigFile> {
        let mut earlier = std::mem::take(&mut self.0);
        let mut file = (!inputs.sightings.is_empty()).then(|| file.clone())?;
        let ConfigFile::Prometheus { jobs, .. } = &mut file else { return None };
        let mut is_narrowed = false;
        for fragment in jobs {
            let id = fragment.resource.id.clone();
            let Some(sightings) = inputs.sightings.get(&id.kind) else { continue };
            let mut monitor = earlier.remove(&id).unwrap_or_default();
            if let Some(narrowed) = monitor.narrow(fragment, sightings, now.as_second()) {
                (*fragment, is_narrowed) = (narrowed, true);
            }
            self.0.insert(id, monitor);
        }
        is_narrowed.then_some(file)
    }

    /// When the next namespace leaves.
    pub fn next_sweep(&self) -> Option<Timestamp> {
        let leaving = self.0.values().flat_map(|monitor| monitor.namespaces.values().flatten());
        Timestamp::from_second(*leaving.min()?).ok()
    }
}

impl Monitor {
    fn narrow(&mut self, fragment: &Fragment, sightings: &Sightings, now: i64) -> Option<Arc<Fragment>> {
        let (id, revision) = (&fragment.resource.id, fragment.revision.as_ref()?);
        if self.digest != revision.digest {
            (self.digest, self.narrowed) = (revision.digest, None);
            self.selector = jobs::selector(&revision.text()).map(Arc::new);
        }
        let Some(matching) = self.selector.as_mut().and_then(|selector| sightings.namespaces_of(selector)) else {
            self.namespaces.clear();
            return None;
        };
        self.follow(matching, &id.namespace, now);
        // Those that linger count too, so a monitor near the limit does not go back and forth.
        if self.namespaces.len() > MOST_NAMESPACES {
            return None;
        }
        if self.narrowed.as_ref().is_none_or(|(names, _)| !names.iter().eq(self.namespaces.keys())) {
            let names = Vec::from_iter(self.namespaces.keys().cloned());
            let content = Content::Jobs(jobs::narrow(&revision.text(), id, &names).as_str().into());
            let narrowed =
                Fragment::new(fragment.resource.clone(), Some(Revision::new(content, Files::new(), None)), vec![]);
            self.narrowed = Some((names, narrowed.into()));
        }
        self.narrowed.as_ref().map(|(_, narrowed)| narrowed.clone())
    }

    fn follow(&mut self, matching: Vec<String>, home: &str, now: i64) {
        let next_sweep = (now / LINGER + 2) * LINGER;
        self.namespaces.retain(|_, leaves_at| *leaves_at.get_or_insert(next_sweep) > now);
        self.namespaces.extend(matching.into_iter().map(|name| (name, None)));
        // No namespaces would mean all. Its own is where a match is most likely to appear.
        if self.namespaces.is_empty() {
            self.namespaces.insert(home.into(), Some(next_sweep));
        }
    }
}
