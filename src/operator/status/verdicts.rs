//! What each workload made of the objects that it selects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use narthex_api::status::Paging;
use narthex_api::{Kind, ObjectId, Resource};
use narthex_core::paging::Alertmanager;
use narthex_core::plan::Fragment;
use narthex_core::status::alerting::Alerting;
use narthex_core::status::remote_write::RemoteWrite;
use narthex_core::status::{Figures, Seen, Stall, Taker, Verdict};

pub type FiguresByOwner = BTreeMap<ObjectId, Figures>;
/// With `None` for a PrometheusRule that has no alert.
pub type PagingByOwner = BTreeMap<ObjectId, Option<Arc<Paging>>>;

/// What a server is asked about the objects that it runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Targets,
    Rules,
    Notifications,
    Silences,
}

impl Topic {
    pub fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::ServiceMonitor | Kind::PodMonitor | Kind::Probe | Kind::ScrapeConfig => Some(Self::Targets),
            Kind::PrometheusRule => Some(Self::Rules),
            Kind::AlertmanagerConfig => Some(Self::Notifications),
            Kind::Silence => Some(Self::Silences),
            Kind::AlertOverride | Kind::Prometheus | Kind::PrometheusAgent | Kind::Alertmanager | Kind::ThanosRuler => {
                None
            }
        }
    }
}

#[derive(Default)]
pub struct Verdicts(HashMap<ObjectId, OfWorkload>);

struct OfWorkload {
    /// In the order of their ids.
    fragments: Result<Vec<Arc<Fragment>>, Stall>,
    polled: Polled,
}

/// What a workload's pods have last told.
#[derive(Default)]
struct Polled {
    figures: HashMap<Topic, Seen<FiguresByOwner>>,
    paging: Seen<PagingByOwner>,
    alerting: Seen<Alerting>,
    remote_write: Seen<RemoteWrite>,
    alertmanager: Option<Alertmanager>,
}

impl Verdicts {
    /// Returns the objects whose verdict has changed, or `None` where that may be any.
    pub fn replace(
        &mut self,
        workload: &ObjectId,
        fragments: Result<Vec<Arc<Fragment>>, Stall>,
    ) -> Option<Vec<ObjectId>> {
        let before = self.0.remove(workload);
        let changed = match (before.as_ref().map(|before| &before.fragments), &fragments) {
            (Some(Ok(old)), Ok(new)) => Some(differing(old, new)),
            (Some(Err(old)), Err(new)) if old == new => Some(Vec::new()),
            _ => None,
        };
        let polled = before.map(|before| before.polled).unwrap_or_default();
        self.0.insert(workload.clone(), OfWorkload { fragments, polled });
        changed
    }

    pub fn remove(&mut self, workload: &ObjectId) {
        self.0.remove(workload);
    }

    /// `None` while the workload publishes nothing.
    pub fn running(&self, workload: &ObjectId) -> Option<Vec<Arc<Resource>>> {
        let fragments = self.0.get(workload)?.fragments.as_ref().ok()?;
        Some(fragments.iter().filter(|fragment| fragment.runs()).map(|fragment| fragment.resource.clone()).collect())
    }

    /// Those of which an earlier revision runs.
    pub fn kept(&self, workload: &ObjectId) -> Vec<Arc<Fragment>> {
        let fragments = self.0.get(workload).and_then(|known| known.fragments.as_ref().ok());
        fragments.into_iter().flatten().filter(|fragment| fragment.kept.is_some()).cloned().collect()
    }

    /// Returns the objects whose figures have changed, or `None` where that may be any.
    pub fn set_figures(
        &mut self,
        workload: &ObjectId,
        topic: Topic,
        seen: Seen<FiguresByOwner>,
    ) -> Option<Vec<ObjectId>> {
        let Some(known) = self.0.get_mut(workload) else { return Some(Vec::new()) };
        replace_all(known.polled.figures.entry(topic).or_default(), seen)
    }

    /// As [`Self::set_figures`].
    pub fn set_paging(&mut self, workload: &ObjectId, seen: Seen<PagingByOwner>) -> Option<Vec<ObjectId>> {
        let Some(known) = self.0.get_mut(workload) else { return Some(Vec::new()) };
        replace_all(&mut known.polled.paging, seen)
    }

    /// Returns whether it has changed.
    pub fn set_alerting(&mut self, workload: &ObjectId, seen: Seen<Alerting>) -> bool {
        self.0.get_mut(workload).is_some_and(|known| replace_one(&mut known.polled.alerting, seen))
    }

    pub fn alerting(&self, workload: &ObjectId) -> Seen<Alerting> {
        self.0.get(workload).map(|known| known.polled.alerting.clone()).unwrap_or_default()
    }

    /// Returns whether it has changed.
    pub fn set_remote_write(&mut self, workload: &ObjectId, seen: Seen<RemoteWrite>) -> bool {
        self.0.get_mut(workload).is_some_and(|known| replace_one(&mut known.polled.remote_write, seen))
    }

    pub fn remote_write(&self, workload: &ObjectId) -> Seen<RemoteWrite> {
        self.0.get(workload).map(|known| known.polled.remote_write.clone()).unwrap_or_default()
    }

    pub fn set_alertmanager(&mut self, seen: Alertmanager) {
        if let Some(known) = self.0.get_mut(&seen.id) {
            known.polled.alertmanager = Some(seen);
        }
    }

    /// In the order of their ids.
    pub fn alertmanagers(&self) -> Vec<Alertmanager> {
        let unasked = |id: &ObjectId| Alertmanager { id: id.clone(), addresses: Vec::new(), router: Seen::NotYet };
        let all: BTreeMap<_, _> = self.0.iter().filter(|(id, _)| id.kind == Kind::Alertmanager).collect();
        all.into_iter().map(|(id, known)| known.polled.alertmanager.clone().unwrap_or_else(|| unasked(id))).collect()
    }

    pub fn taker(&self, workload: ObjectId, resource: &Arc<Resource>) -> Taker {
        let known = self.0.get(&workload);
        let verdict = match known.map(|known| &known.fragments) {
            Some(Ok(fragments)) => Verdict::among(fragments, resource),
            Some(Err(stall)) => Verdict::Stalled(*stall),
            None => Verdict::Awaited,
        };
        let seen = known.and_then(|known| known.polled.figures.get(&Topic::of(resource.id.kind)?));
        let figures = seen.map(|seen| seen.and_then(|all| all.get(&resource.id).cloned())).unwrap_or_default();
        let paging = known.map(|known| known.polled.paging.and_then(|all| all.get(&resource.id).cloned()));
        let overrides = known.and_then(|known| {
            let fragments = known.fragments.as_ref().ok()?;
            let place = fragments.binary_search_by(|fragment| fragment.resource.id.cmp(&resource.id)).ok()?;
            fragments[place].overrides.as_deref().cloned()
        });
        Taker { workload, verdict, figures, paging: paging.unwrap_or_default(), overrides }
    }
}

/// Returns the objects whose entry has changed, or `None` where that may be any.
fn replace_all<T: PartialEq>(
    all: &mut Seen<BTreeMap<ObjectId, T>>,
    seen: Seen<BTreeMap<ObjectId, T>>,
) -> Option<Vec<ObjectId>> {
    match (&std::mem::replace(all, seen), &*all) {
        (Seen::Known(before), Seen::Known(now)) => {
            let gone = before.keys().filter(|id| !now.contains_key(id));
            Some(
                now.iter()
                    .filter(|(id, now)| before.get(id) != Some(now))
                    .map(|(id, _)| id)
                    .chain(gone)
                    .cloned()
                    .collect(),
            )
        }
        (before, now) => (before == now).then(Vec::new),
    }
}

/// Returns whether it has changed.
fn replace_one<T: PartialEq>(known: &mut T, seen: T) -> bool {
    std::mem::replace(known, seen) != *known
}

/// A fragment that has not changed is the same allocation.
fn differing(old: &[Arc<Fragment>], new: &[Arc<Fragment>]) -> Vec<ObjectId> {
    let is_same = |(old, new): &(&Arc<Fragment>, &Arc<Fragment>)| Arc::ptr_eq(old, new);
    let head = old.iter().zip(new).take_while(is_same).count();
    let (old, new) = (&old[head..], &new[head..]);
    let tail = old.iter().rev().zip(new.iter().rev()).take_while(is_same).count();
    let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);
    [only_in(old, new), only_in(new, old)].concat()
}

fn only_in(these: &[Arc<Fragment>], those: &[Arc<Fragment>]) -> Vec<ObjectId> {
    let those: HashSet<_> = those.iter().map(Arc::as_ptr).collect();
    let changed = these.iter().filter(|fragment| !those.contains(&Arc::as_ptr(fragment)));
    changed.map(|fragment| fragment.resource.id.clone()).collect()
}
