//! What a change of manifests does to monitoring: jobs, targets, rules, routes, alerts, rejections and restarts.
//!
//! `plan -f` lays a [`Proposal`] over a live cluster, and `diff` lays one folder over another. Each workload is planned
//! as the objects stand, and then again from there, so that kept revisions and adopted versions are the operator's own.
//! What the operator has yet to catch up on is in both plans, and so is no change.

mod alerts;
mod change;
mod empty;
pub mod fields;
mod objects;
mod own_kinds;
pub mod pairing;
pub mod parts;
mod pods;
mod proposal;
mod rules;
mod scraped;
mod selector;
mod stand_ins;
mod state;
mod targets;
mod verdicts;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use narthex_api::selector::LabelSelector;
use narthex_api::{Kind, ObjectId};

pub use self::change::{Change, Effect, Kept};
use self::objects::Objects;
pub use self::proposal::Proposal;
pub use self::selector::parse_selector;
use self::state::Transition;
use self::view::Views;
use crate::explain::ClusterView;
use crate::options::Options;

/// The operator that would act on the objects.
#[derive(Default)]
pub struct Operator {
    pub options: Arc<Options>,
    /// `None` where no last good revision is kept.
    pub secret_grace: Option<Duration>,
    /// A kind that is not listed is watched everywhere.
    pub watches: BTreeMap<Kind, Watch>,
    pub now: Timestamp,
}

/// Which objects of a kind the operator sees.
#[derive(Clone, Default)]
pub struct Watch {
    /// `None` is every namespace but those in `except`.
    pub only: Option<BTreeSet<String>>,
    pub except: BTreeSet<String>,
    pub labels: LabelSelector,
}

#[derive(Default)]
pub struct Impact {
    /// Those of no workload first, and then workload by workload.
    pub changes: Vec<Change>,
    /// The monitoring objects that would be deleted.
    pub deleted: BTreeSet<ObjectId>,
    /// What could not be read, and what was taken in its place.
    pub unchecked: BTreeSet<String>,
    /// How the input was understood.
    pub notes: Vec<String>,
    pub workloads: usize,
}

impl Impact {
    /// Of two operators in one cluster. An object is without effect only if it is so for both.
    pub fn beside(mut self, other: Self) -> Self {
        let (of_none, of_workloads): (Vec<_>, _) = other.changes.into_iter().partition(|it| it.workload.is_none());
        self.changes.retain(|it| it.workload.is_some() || of_none.iter().any(|same| same.object == it.object));
        self.changes.extend(of_workloads);
        self.deleted.extend(other.deleted);
        self.unchecked.extend(other.unchecked);
        Self { workloads: self.workloads + other.workloads, ..self }
    }
}

/// Fails where the objects that the answer is about cannot be read.
pub fn compare(present: &dyn ClusterView, proposal: &Proposal, operator: &Operator) -> Result<Impact, String> {
    let views = Views::new(present, proposal);
    let objects = Objects::read(&views, operator)?;
    let ids: BTreeSet<_> = objects.before.index.workloads().chain(objects.after.index.workloads()).collect();
    let transitions: Vec<_> = ids.into_iter().map(|id| Transition::new(id, &objects, &views, operator)).collect();
    let secrets = [&objects.before.index, &objects.after.index].map(|index| index.sources.secret_texts()).concat();
    let routers = alerts::Routers::new(&transitions, &objects);

    let mut changes = verdicts::of_no_workload(&objects, &views);
    for transition in &transitions {
        let mut own = verdicts::of_workload(transition, &objects);
        own.extend(transition.differences(&secrets));
        own.extend(targets::compare(transition, &views, &secrets));
        own.extend(rules::compare(transition, &secrets));
        own.extend(own_kinds::compare(transition, &objects));
        own.extend(routers.compare(transition));
        own.sort_by_key(|change| !change.is_breaking());
        changes.extend(own);
    }
    let deleted =
        objects.before.index.resources().map(|it| it.id.clone()).filter(|id| objects.is_deleted(id)).collect();
    let notes = proposal.notes().chain(objects.notes.iter().cloned()).collect();
    let workloads = transitions.iter().filter(|it| !stand_ins::is_one(&it.id)).count();
    Ok(Impact { changes, deleted, unchecked: views.unchecked(), notes, workloads })
}
