//! Each object's status as it was last seen.

use std::collections::HashMap;

use narthex_api::ObjectId;
use narthex_core::packed::Packed;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::operator::watch::Raw;

/// Upstream holds a deleted workload with it until it has cleaned up the bindings.
pub const UPSTREAM_FINALIZER: &str = "monitoring.coreos.com/status-cleanup";

#[derive(Default)]
pub struct Objects {
    observed: HashMap<ObjectId, Observed>,
    /// Since when this generation of an object has lacked some workload's verdict.
    undecided: HashMap<ObjectId, (i64, Instant)>,
}

#[derive(Clone)]
pub struct Observed {
    pub resource_version: Box<str>,
    /// As JSON text.
    status: Packed,
    /// The hash of what was sent to get this status. The server may have kept less, and would again.
    pub sent: Option<u64>,
    /// The position of upstream's finalizer, where this is a workload of ours that is being deleted.
    pub finalizer: Option<usize>,
    /// Whether a review has found nothing in this very status that a server has told.
    lacks_figures: bool,
}

impl Observed {
    /// A status that does not decode is as good as none, and is replaced.
    pub fn decode<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_str(&self.status.text()).unwrap_or_default()
    }
}

impl Objects {
    pub fn get(&self, id: &ObjectId) -> Option<Observed> {
        self.observed.get(id).cloned()
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.observed.keys()
    }

    pub fn observe(&mut self, id: &ObjectId, object: &Raw, finalizer: Option<usize>) {
        let status = Packed::from(object.status.as_ref().map_or("{}", |status| status.get()));
        let resource_version = object.metadata.resource_version.as_deref().unwrap_or_default().into();
        let sent = self.observed.get(id).filter(|before| before.status == status).and_then(|before| before.sent);
        self.observed.insert(id.clone(), Observed { resource_version, status, sent, finalizer, lacks_figures: false });
    }

    pub fn note_lack_of_figures(&mut self, id: &ObjectId, reviewed: &Observed) {
        if let Some(known) = self.observed.get_mut(id) {
            known.lacks_figures = known.status == reviewed.status;
        }
    }

    /// Those whose status may hold what a server has told.
    pub fn with_figures(&self) -> Vec<ObjectId> {
        self.observed.iter().filter(|(_, observed)| !observed.lacks_figures).map(|(id, _)| id.clone()).collect()
    }

    pub fn remove(&mut self, id: &ObjectId) {
        self.observed.remove(id);
        self.undecided.remove(id);
    }

    /// Takes the answer to a write over `replaced`, unless the watch has shown something newer meanwhile.
    pub fn written(&mut self, id: &ObjectId, replaced: &Observed, sent: u64, stored: &Value) {
        let Some(known) = self.observed.get_mut(id) else { return };
        let version = stored["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        if known.resource_version == replaced.resource_version {
            (known.resource_version, known.status) = (version.into(), stored["status"].to_string().as_str().into());
        }
        known.lacks_figures = false;
        known.sent = (*known.resource_version == *version).then_some(sent);
    }

    /// After a change of the CRDs, the server may keep more of the same status.
    pub fn forget_what_was_sent(&mut self) {
        self.observed.values_mut().for_each(|observed| observed.sent = None);
    }

    pub fn undecided_since(&mut self, id: &ObjectId, generation: i64) -> Instant {
        let known = self.undecided.get(id).filter(|(known, _)| *known == generation);
        let since = known.map_or_else(Instant::now, |(_, since)| *since);
        self.undecided.insert(id.clone(), (generation, since));
        since
    }

    pub fn decided(&mut self, id: &ObjectId) {
        self.undecided.remove(id);
    }
}

/// Its position, where the object is being deleted.
pub fn upstream_finalizer(object: &Raw) -> Option<usize> {
    object.metadata.deletion_timestamp.as_ref()?;
    object.metadata.finalizers.as_ref()?.iter().position(|name| name == UPSTREAM_FINALIZER)
}
