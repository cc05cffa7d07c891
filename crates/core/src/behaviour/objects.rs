//! The operator's index before and after, with the Secrets and ConfigMaps that its plans ask for.

use std::collections::BTreeSet;

use narthex_api::resource::string_map;
use narthex_api::{Collection, Kind, ObjectId, Resource};
use narthex_schema::diagnostic::Result;
use narthex_syntax::json::name;
use serde_json::Value;

use super::proposal::key_of;
use super::view::{BOTH, Views, When};
use super::{Operator, Watch, stand_ins};
use crate::config::SourceId;
use crate::index::{CONTROLLER_ID, Index, Inputs, source_data};
use crate::lint::known::{Known, with_some_base};
use crate::plan::{FragmentPool, Planner};
use crate::reconcile::Key;

pub struct Objects {
    pub before: Known,
    pub after: Known,
    /// Those of the proposal that the operator would not see.
    pub unwatched: BTreeSet<ObjectId>,
    pub pool: FragmentPool,
    pub notes: Vec<String>,
    is_live: bool,
    /// Whether there may be workloads that are not known.
    lacks_workloads: bool,
    /// The plural of each kind that could be listed only in part, with why.
    unlisted: Vec<(&'static str, String)>,
}

impl Objects {
    pub fn read(views: &Views, operator: &Operator) -> Result<Self, String> {
        let [before, after] = BOTH.map(|_| Known::new(&operator.options));
        let (unwatched, pool, notes, unlisted) = Default::default();
        let is_live = views.is_live();
        let mut objects = Self { before, after, unwatched, pool, notes, unlisted, is_live, lacks_workloads: !is_live };
        for kind in Kind::ALL {
            // Whoever does not use narthex's own kinds need not be allowed to list them. The workloads are read first.
            let selects = |index: &Index| {
                index.workloads().flat_map(|id| index.selections(id)).any(|it| it.kind == kind && it.objects.is_some())
            };
            let is_in_use = || {
                BOTH.iter().any(|when| selects(objects.index(*when)))
                    || !views.proposal.keys(Collection::of(kind)).is_empty()
            };
            if kind.is_own() && !is_in_use() {
                continue;
            }
            objects.read_kind(kind, &operator.watches.get(&kind).cloned().unwrap_or_default(), views)?;
        }
        objects.note_unlisted(views);
        if objects.lacks_workloads {
            let lack = if is_live { "You can see no" } else { "The input has no" };
            let note = |kind| format!("{lack} {kind}, so one with default settings selects everything.");
            let kinds = stand_ins::add([&mut objects.before.index, &mut objects.after.index]);
            objects.notes = kinds.into_iter().map(note).collect();
        } else if BOTH.iter().all(|when| objects.index(*when).workloads().next().is_none()) {
            views.do_without("the namespaces that are watched have no workload", "nothing is compared");
        }
        objects.read_namespaces(views);
        objects.read_alerting_services(views);
        objects.read_sources(views, operator);
        Ok(objects)
    }

    pub fn known(&self, when: When) -> &Known {
        if when == When::Before { &self.before } else { &self.after }
    }

    fn known_mut(&mut self, when: When) -> &mut Known {
        if when == When::Before { &mut self.before } else { &mut self.after }
    }

    pub fn index(&self, when: When) -> &Index {
        &self.known(when).index
    }

    /// `None` and errors as for [`Index::workload`].
    pub fn inputs(&self, when: When, id: &ObjectId) -> Option<Result<Inputs>> {
        // A base that the old folder had, and the new one lacks, is gone.
        let was_at_hand = self.index(when).base(id).is_some_and(|base| self.before.index.get(&base).is_some());
        let inputs = self.index(when).inputs(id)?;
        Some(if (self.is_live && !stand_ins::is_one(id)) || was_at_hand { inputs } else { inputs.map(with_some_base) })
    }

    pub fn is_deleted(&self, id: &ObjectId) -> bool {
        self.after.index.get(id).is_none() && !self.unwatched.contains(id)
    }

    /// Whether the proposal creates the object, or changes its spec or labels.
    pub fn is_edited(&self, id: &ObjectId) -> bool {
        let [before, after] = BOTH.map(|when| self.index(when).get(id).map(|it| (it.generation, &it.labels)));
        before != after
    }

    fn read_kind(&mut self, kind: Kind, watch: &Watch, views: &Views) -> Result<(), String> {
        let collection = Collection::of(kind);
        let covers = |namespace: &str| {
            watch.only.as_ref().is_none_or(|only| only.contains(namespace)) && !watch.except.contains(namespace)
        };
        let (proposed, elsewhere): (Vec<_>, Vec<_>) =
            views.proposal.keys(collection).into_iter().partition(|key| covers(&key.namespace));
        let elsewhere = elsewhere.into_iter().filter(|key| views.proposal.apply(key, None).is_some());
        self.unwatched.extend(elsewhere.map(|key| ObjectId::new(kind, &key.namespace, &key.name)));

        let own: BTreeSet<_> = proposed.iter().map(|key| Some(key.namespace.as_str())).collect();
        let mut places: BTreeSet<_> =
            watch.only.as_ref().map_or([None].into(), |only| only.iter().map(|it| Some(it.as_str())).collect());
        for place in places.clone() {
            let Err(why) = views.list(When::Before, collection, place) else { continue };
            let is_readable = |it: &&str| covers(it) && views.list(When::Before, collection, Some(it)).is_ok();
            let nearby: Vec<_> = views.proposal.namespaces().into_iter().filter(is_readable).map(Some).collect();
            // Other teams' objects can be done without. Even a tenant can list the workloads of its own namespace.
            if (kind.is_workload() && nearby.is_empty()) || (place.is_some() && own.contains(&place)) {
                return Err(why);
            }
            self.unlisted.push((collection.plural, why));
            self.lacks_workloads |= kind.is_workload();
            places.remove(&place);
            places.extend(own.iter().copied().chain(nearby));
        }
        for (when, place) in BOTH.into_iter().flat_map(|when| places.iter().map(move |place| (when, *place))) {
            for object in views.list(when, collection, place)? {
                let mut resource = Resource::from_object(kind, &object);
                if !views.is_live() {
                    resource.annotations.remove(CONTROLLER_ID);
                }
                let is_going = kind.is_workload() && !object["metadata"]["deletionTimestamp"].is_null();
                if is_going || !covers(&resource.id.namespace) {
                    continue;
                }
                if watch.labels.matches(&resource.labels) {
                    self.known_mut(when).index.insert(resource);
                } else if when == When::After && proposed.contains(&&key_of(collection, &object)) {
                    self.unwatched.insert(resource.id);
                }
            }
        }
        Ok(())
    }

    /// In one line, since a tenant may list none of our kinds everywhere.
    fn note_unlisted(&self, views: &Views) {
        let Some((first, why)) = self.unlisted.first() else { return };
        let others = BTreeSet::from_iter(self.unlisted.iter().map(|(kind, _)| *kind).filter(|kind| kind != first));
        let why = match Vec::from_iter(others).join(", ") {
            others if others.is_empty() => why.clone(),
            others => format!("{why} (nor can all {others} be listed)"),
        };
        views.do_without(&why, "only those in the files' namespaces are compared");
    }

    fn read_namespaces(&mut self, views: &Views) {
        for when in BOTH {
            let listed = views.list(when, Collection::NAMESPACES, None);
            for namespace in listed.unwrap_or_else(|_| self.each_namespace(when, views)) {
                let labels = string_map(&namespace["metadata"]["labels"]);
                self.known_mut(when).index.set_namespace(name(&namespace), Some(labels));
            }
        }
    }

    /// For a user who may not list them.
    fn each_namespace(&self, when: When, views: &Views) -> Vec<Value> {
        let index = self.index(when);
        let mut selectors = index.workloads().flat_map(|id| index.selections(id)).flat_map(|it| &it.namespaces);
        if selectors.all(|selector| selector.is_empty()) {
            return Vec::new();
        }
        let read = |name: &str| {
            let key = Key::new(Collection::NAMESPACES, "", name);
            let live = views.get(&key).unwrap_or_else(|why| {
                views.do_without(&why, "it is taken to have no labels but those in the files");
                views.proposal.oldest(&key).cloned()
            });
            if when == When::Before { live } else { views.proposal.apply(&key, live.as_ref()) }
        };
        BTreeSet::from_iter(index.resources().map(|it| &*it.id.namespace)).into_iter().filter_map(read).collect()
    }

    /// Any Service beside an Alertmanager may be the one through which a Prometheus finds it.
    fn read_alerting_services(&mut self, views: &Views) {
        for when in BOTH {
            let alertmanagers = self.index(when).of_kind(Kind::Alertmanager, None);
            let alertmanagers = alertmanagers.filter(|it| !stand_ins::is_one(&it.id));
            for namespace in BTreeSet::from_iter(alertmanagers.map(|it| it.id.namespace.clone())) {
                let listed = views.list(when, Collection::SERVICES, Some(&namespace));
                let listed = listed
                    .inspect_err(|why| views.do_without(why, "alerts are followed only through the operator's own"));
                for mut service in listed.unwrap_or_default() {
                    (service["apiVersion"], service["kind"]) = ("v1".into(), "Service".into());
                    self.known_mut(when).add_other(&service);
                }
            }
        }
    }

    /// One source may name further ones, so this goes on until no plan asks for another.
    fn read_sources(&mut self, views: &Views, operator: &Operator) {
        let (mut planner, mut asked) = (Planner::new(operator.options.clone(), self.pool.clone()), BTreeSet::new());
        loop {
            let all = BOTH.into_iter().flat_map(|when| self.index(when).workloads().map(move |id| (when, id)));
            let inputs = all.filter_map(|(when, id)| self.inputs(when, id)?.ok());
            let sources = inputs.flat_map(|inputs| planner.plan(&inputs, None).sources);
            let wanted: Vec<_> = sources.filter(|id| !stand_ins::uses(id) && asked.insert(id.clone())).collect();
            if wanted.is_empty() {
                return;
            }
            wanted.into_iter().for_each(|id| self.read_source(id, views));
        }
    }

    /// A source that is left out of an index is rendered as a stand-in.
    fn read_source(&mut self, id: SourceId, views: &Views) {
        let (key, proposal) = (Key::new(id.kind.collection(), &id.namespace, &id.name), views.proposal);
        let before = match views.get(&key) {
            // Of files, only the ciphertext or an empty shell may be there.
            Ok(_) if !views.is_live() => proposal.earlier(&key).cloned().map(Some),
            Ok(live) => Some(live),
            Err(why) if views.is_live() => {
                views.do_without(&why, "it is taken to exist, and to be sound");
                proposal.oldest(&key).cloned().map(Some)
            }
            Err(_) => None,
        };
        let after = match (&before, proposal.apply(&key, before.as_ref().and_then(Option::as_ref))) {
            (_, Some(object)) => Some(Some(object)),
            _ if proposal.deletes(&key, &Value::Null) => Some(None),
            (Some(_), None) if !proposal.is_opaque(&key) => Some(None),
            _ => None,
        };
        if after.is_none() && (before.is_some() || !views.is_live()) {
            views.do_without(&format!("the files do not tell what {id} holds"), "it is taken to be sound");
        }
        for (when, known) in BOTH.into_iter().zip([before, after]) {
            let Some(object) = known else { continue };
            self.known_mut(when).index.sources.insert(id.clone(), object.as_ref().map(source_data));
        }
    }
}
