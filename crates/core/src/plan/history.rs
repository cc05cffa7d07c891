//! What a workload has run, as far as a plan may have to fall back on it.
//!
//! The published files are most of that memory, and survive any restart or takeover. The [`Journal`] holds the little
//! that they cannot tell.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::revision::{Origin, Owner, Revision, Revisions, is_same};
use crate::cost::budget::Ledger;

#[derive(Default)]
pub struct History {
    /// What the cluster's Secrets and ConfigMaps hold.
    pub published: Revisions,
    pub journal: Journal,
    /// What was published for objects that a search has taken out of the files, so that they can return as they were.
    pub set_aside: Revisions,
}

/// How a plan's revisions differ from those that are published.
#[derive(Default)]
pub struct Changes {
    pub new: Vec<(Owner, Arc<Revision>)>,
    pub gone: Vec<Owner>,
}

/// Empty while every object is accepted and the pods have loaded everything.
#[derive(Clone, Default)]
pub struct Journal {
    /// For each owner that has changed since the pods last loaded their files: what they loaded then, if anything.
    pub last_loaded: BTreeMap<Owner, Option<Arc<Revision>>>,
    pub refused: BTreeMap<Owner, Refusal>,
    /// The revisions that run in place of a newer one.
    pub kept: BTreeMap<Owner, KeptSince>,
    pub held_for: Option<HeldFor>,
    /// The namespaces that are over a budget of series, and the monitors that are held back for that.
    pub ledger: Ledger,
}

/// The fields that narthex does not know, and for which it leaves a workload's pods as they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldFor {
    pub paths: Vec<String>,
    /// Of the workload, when it last had them.
    pub generation: i64,
    /// Whether a CRD without them has since removed them from the workload.
    pub is_pruned: bool,
}

/// The real server has refused an owner's revision. That holds until the owner changes or a retry succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub digest: [u8; 32],
    /// What the server said.
    pub words: String,
    /// The `controller-revision-hash` of the pod that said it.
    pub pod_revision: String,
    pub retries: usize,
    /// When it is offered again, in seconds since 1970.
    pub retry_at: Option<i64>,
}

impl Refusal {
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.retry_at.is_some_and(|due| due <= now.as_second())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptSince {
    pub origin: Option<Origin>,
    /// When a Secret or ConfigMap that it uses was first found gone, in seconds since 1970.
    pub source_gone_at: Option<i64>,
}

impl History {
    /// Notes that the cluster holds a plan's files.
    pub fn publish(&mut self, Changes { new, gone }: Changes) {
        gone.iter().for_each(|owner| _ = self.published.remove(owner));
        self.published.extend(new);
        self.journal.kept.retain(|owner, _| self.published.contains_key(owner));
    }

    pub fn last_good(&self, owner: &Owner) -> Option<&Arc<Revision>> {
        self.published.get(owner).or_else(|| self.set_aside.get(owner))
    }

    /// What the pods last loaded of this owner.
    pub fn last_loaded(&self, owner: &Owner) -> Option<&Arc<Revision>> {
        self.journal.last_loaded.get(owner).map_or_else(|| self.published.get(owner), Option::as_ref)
    }

    /// The owners whose published revision no pod is known to have loaded.
    pub fn unconfirmed(&self) -> impl Iterator<Item = &Owner> {
        self.journal.last_loaded.keys().filter(|owner| !self.is_confirmed(owner))
    }

    pub fn is_confirmed(&self, owner: &Owner) -> bool {
        self.journal.last_loaded.get(owner).is_none_or(|loaded| is_same(self.published.get(owner), loaded.as_ref()))
    }
}
