//! Keeps the silences of an Alertmanager cluster as its Silence objects say.
//!
//! Nothing is remembered. Each look asks every ready pod, and the operator's own silences are known by their
//! [`Signature`], so a restart or a deletion meanwhile needs no record and no finalizer. A silence is created in one
//! pod, and gossip takes it to the others. An edit makes a new one, and the old one ends where the new one has arrived.

mod signature;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use narthex_api::status::{SilenceState, SilenceStatus};
use narthex_api::{Kind, ObjectId};
use narthex_syntax::json::{items, text, texts};
use serde_json::Value;

pub use self::signature::Signature;
use crate::config::Scope;
use crate::config::alertmanager::matcher::Matcher;
use crate::config::alertmanager::silence::{self, Silence};
use crate::index::Inputs;
use crate::workload::Spec;

pub const PATH: &str = "/api/v2/silences";
pub const HELD_PATH: &str = "/api/v2/alerts?active=false";

/// What one Alertmanager should hold.
pub struct Goal {
    alertmanager: ObjectId,
    uid: String,
    /// Whether it may gossip with a namesake in another Kubernetes cluster, whose silences are not ours.
    has_outside_peers: bool,
    wishes: BTreeMap<ObjectId, Wish>,
}

struct Wish {
    /// `None` where the object is rejected. What it last was then stays.
    silence: Option<Silence>,
    confinement: Option<Matcher>,
}

/// One silence, as one pod has it.
#[derive(Clone)]
pub struct Entry {
    id: String,
    created_by: String,
    updated_at: Timestamp,
    state: SilenceState,
    silence: Silence,
}

/// How far a look can be trusted.
#[derive(Clone, Copy)]
pub struct Sight {
    /// Whether every ready pod has answered. If not, the others may have what seems to be missing.
    pub has_all_pods: bool,
    /// Whether the watches are current. If not, an object that seems to be gone may exist.
    pub has_all_objects: bool,
    pub now: Timestamp,
}

#[derive(Debug)]
pub struct Write {
    /// The position of the pod among those that have answered.
    pub pod: usize,
    pub object: ObjectId,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Create(Value),
    /// Puts its id into its signature.
    Sign(Value),
    Expire(String),
}

#[derive(Default)]
pub struct Decision {
    pub writes: Vec<Write>,
    /// Without the counts of alerts, and without the rejected objects of which nothing runs.
    pub statuses: BTreeMap<ObjectId, SilenceStatus>,
}

/// One of our silences, over all the pods.
struct Own<'a> {
    /// The version on which gossip will settle, and the pod that has it.
    newest: (&'a Entry, usize),
    signature: Signature,
    /// The pods in which it has not expired.
    pods: Vec<usize>,
}

impl Entry {
    pub fn decode(answer: &[u8]) -> Option<Vec<Self>> {
        let entry = |it: &Value| {
            // Only the year 9999 does not parse, which people write for "never".
            let time = |key: &str| text(&it[key]).parse().unwrap_or(Timestamp::MAX);
            let state = match it["status"]["state"].as_str()? {
                "active" => SilenceState::Active,
                "pending" => SilenceState::Pending,
                _ => SilenceState::Expired,
            };
            let matchers = items(&it["matchers"]).iter().filter_map(Matcher::from_api).collect();
            let (comment, created_by) = (text(&it["comment"]).into(), text(&it["createdBy"]).into());
            let silence = Silence { matchers, comment, starts_at: time("startsAt"), ends_at: time("endsAt") };
            Some(Self { id: it["id"].as_str()?.into(), created_by, updated_at: time("updatedAt"), state, silence })
        };
        serde_json::from_slice::<Vec<Value>>(answer).ok()?.iter().map(entry).collect()
    }

    fn is(&self, wanted: &Silence, now: Timestamp) -> bool {
        let Silence { matchers, comment, starts_at, ends_at } = &self.silence;
        // Its start is when it was created, if the wanted one was past by then.
        let has_begun = self.state == SilenceState::Active && wanted.starts_at <= now.max(*starts_at);
        (matchers, comment, ends_at) == (&wanted.matchers, &wanted.comment, &wanted.ends_at)
            && (has_begun || *starts_at == wanted.starts_at)
    }
}

/// How many alerts each silence holds, by its id, from [`HELD_PATH`].
pub fn decode_held(answer: &[u8]) -> Option<HashMap<String, i32>> {
    let mut counts = HashMap::new();
    for alert in serde_json::from_slice::<Vec<Value>>(answer).ok()? {
        texts(&alert["status"]["silencedBy"]).for_each(|id| *counts.entry(id.to_owned()).or_default() += 1);
    }
    Some(counts)
}

impl Goal {
    /// `None` unless the workload is an Alertmanager.
    pub fn new(inputs: &Inputs, keeps_last_good: bool) -> Option<Self> {
        let (workload, resource) = (&inputs.workload, &inputs.workload.resource);
        let Spec::Alertmanager(spec) = &workload.spec else { return None };
        let settings = silence::settings(&resource.id, spec);
        let mut wishes = BTreeMap::new();
        for object in inputs.selected.iter().filter(|object| object.id.kind == Kind::Silence) {
            let scope = &mut Scope::new(&object.id.namespace, workload.version, &inputs.sources);
            let silence = silence::render(object, &settings, scope).ok();
            if silence.is_some() || keeps_last_good {
                wishes.insert(
                    object.id.clone(),
                    Wish { silence, confinement: silence::confinement(&object.id, &settings) },
                );
            }
        }
        let has_outside_peers = !spec.additional_peers.is_empty()
            || spec.force_enable_cluster_mode
            || !spec.cluster_advertise_address.is_empty();
        Some(Self { alertmanager: resource.id.clone(), uid: resource.uid.to_string(), has_outside_peers, wishes })
    }

    /// Those of the objects that are accepted.
    pub fn silences(&self) -> impl Iterator<Item = (&ObjectId, &Silence)> {
        self.wishes.iter().filter_map(|(id, wish)| Some((id, wish.silence.as_ref()?)))
    }

    /// `pods` has what each pod that answered holds.
    pub fn decide(&self, pods: &[Vec<Entry>], sight: Sight) -> Decision {
        let mut own = self.own(pods);
        self.wishes.keys().for_each(|object| _ = own.entry(object.clone()).or_default());
        let mut decision = Decision::default();
        for (object, silences) in own.iter().filter(|_| !pods.is_empty()) {
            let mut write = |pod, action| decision.writes.push(Write { pod, object: object.clone(), action });
            let status = self.settle(object, silences, pods.len(), sight, &mut write);
            decision.statuses.extend(status.map(|status| (object.clone(), status)));
        }
        decision
    }

    fn own<'a>(&self, pods: &'a [Vec<Entry>]) -> BTreeMap<ObjectId, Vec<Own<'a>>> {
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        for (pod, entries) in pods.iter().enumerate() {
            entries.iter().for_each(|entry| versions.entry(&entry.id).or_default().push((entry, pod)));
        }
        let ours = |versions: Vec<(&'a Entry, usize)>| {
            let newest = *versions.iter().max_by_key(|(entry, _)| entry.updated_at)?;
            let signature = Signature::read(&newest.0.created_by, &newest.0.id)?;
            // An Alertmanager that was made again has another uid, and may still have its volumes.
            let is_ours = signature.alertmanager == self.alertmanager
                && (signature.uid == signature::short(&self.uid) || !self.has_outside_peers);
            let live = versions.iter().filter(|(entry, _)| entry.state != SilenceState::Expired);
            is_ours.then(|| Own { newest, signature, pods: live.map(|(_, pod)| *pod).collect() })
        };
        let mut own = BTreeMap::<_, Vec<_>>::new();
        for silence in versions.into_values().filter_map(ours) {
            own.entry(silence.signature.object.clone()).or_default().push(silence);
        }
        own
    }

    /// Leaves one object with the one silence that it calls for, or with none.
    fn settle(
        &self,
        object: &ObjectId,
        silences: &[Own],
        pods: usize,
        Sight { has_all_pods, has_all_objects, now }: Sight,
        write: &mut dyn FnMut(usize, Action),
    ) -> Option<SilenceStatus> {
        let wish = self.wishes.get(object);
        let wanted = wish.and_then(|wish| wish.silence.as_ref());
        let is_allowed = |own: &Own| {
            wish.is_some_and(|wish| wish.confinement.iter().all(|it| own.newest.0.silence.matchers.contains(it)))
        };
        let live = || silences.iter().filter(|own| own.newest.0.state != SilenceState::Expired);
        let kept = match wanted {
            Some(wanted) => {
                let fitting = live().filter(|own| own.newest.0.is(wanted, now));
                fitting.min_by_key(|own| (Reverse(own.pods.len()), &own.newest.0.id))
            }
            None => live().filter(|own| is_allowed(own)).max_by_key(|own| own.newest.0.updated_at),
        };
        let missing = wanted.filter(|wanted| kept.is_none() && wanted.ends_at > now);

        let signed = |id: Option<&str>| Signature::text(object, &self.alertmanager, &self.uid, id);
        if let Some(wanted) = missing.filter(|_| has_all_pods && (has_all_objects || live().next().is_none())) {
            write(0, Action::Create(wanted.to_json(&signed(None))));
        }
        if let Some(Own { newest: (entry, pod), .. }) = kept.filter(|own| has_all_pods && !own.signature.names_id) {
            let mut body = entry.silence.to_json(&signed(Some(&entry.id)));
            body["id"] = entry.id.as_str().into();
            write(*pod, Action::Sign(body));
        }
        let is_surplus = |own: &&Own| has_all_objects && kept.is_none_or(|kept| !std::ptr::eq(kept, *own));
        for own in silences.iter().filter(is_surplus) {
            let is_replaced_in =
                |pod: &usize| kept.map_or(missing.is_none(), |kept| has_all_pods && kept.pods.contains(pod));
            // In each pod, since gossip may be broken, and a silence that lingers costs pages.
            for pod in own.pods.iter().filter(|pod| !is_allowed(own) || is_replaced_in(pod)) {
                write(*pod, Action::Expire(own.newest.0.id.clone()));
            }
        }

        let Some(Own { newest: (entry, _), pods: holders, .. }) = kept else {
            let state = if missing.is_some() { SilenceState::Missing } else { SilenceState::Expired };
            return wanted.map(|_| SilenceStatus { state, ..SilenceStatus::default() });
        };
        let mut status = SilenceStatus { state: entry.state, id: entry.id.clone(), ..SilenceStatus::default() };
        if holders.len() < pods {
            status.state = SilenceState::Partial;
            status.error = format!("only {} of {pods} pods have it: check that they gossip", holders.len());
        }
        Some(status)
    }
}
