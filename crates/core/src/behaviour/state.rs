//! What one workload runs before and after, and the parts in which the two differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use narthex_api::{ApiError, Cause, ObjectId};
use narthex_schema::diagnostic::{Code, Diagnostic};
use narthex_syntax::json::name;
use serde_json::{Value, json};

use super::Operator;
use super::change::{Change, Effect};
use super::fields::Field;
use super::objects::Objects;
use super::parts::{self, Action, Difference, Part, Parts};
use super::stand_ins;
use super::view::{Views, When};
use crate::config::alertmanager::BaseDocument;
use crate::plan::{ConfigFile, Content, Owner, Plan, Revision, Revisions, Role, files_of, is_same};
use crate::reconcile::{Cluster, Key, Observed, Preview, Reconciler, Request};
use crate::workload::{Spec, Workload};

/// The default is that of a workload that does not exist.
#[derive(Default)]
pub struct State {
    /// `None` also where it does not decode.
    pub workload: Option<Arc<Workload>>,
    pub exists: bool,
    /// Has the verdicts. Where it cannot be written, `revisions` are not its own.
    pub plan: Plan,
    pub revisions: Revisions,
}

pub struct Transition {
    pub id: ObjectId,
    pub before: State,
    pub after: State,
    /// The generated objects that hold no configuration and no rules, before and after.
    others: Vec<[Option<Value>; 2]>,
}

impl Transition {
    pub fn new(id: &ObjectId, objects: &Objects, views: &Views, operator: &Operator) -> Self {
        let (options, pool) = (operator.options.clone(), objects.pool.clone());
        let mut reconciler = Reconciler::new(id.clone(), options, pool, operator.secret_grace);
        let mut sandbox = Sandbox { workload: id, views, written: BTreeMap::new() };
        let observed = Observed { now: operator.now, ..Observed::default() };
        let mut advance = |when: When| {
            let Some(inputs) = objects.inputs(when, id) else { return (State::default(), Vec::new()) };
            let workload = inputs.as_ref().ok().map(|inputs| inputs.workload.clone());
            let preview = inputs.and_then(|inputs| {
                let clash = |error| Diagnostic::error(Code::DuplicateName, "", format!("cannot write {error}"));
                reconciler.preview(&inputs, &observed, &mut sandbox).map_err(clash)
            });
            let preview = preview.unwrap_or_else(|error| Preview {
                plan: Plan { diagnostics: vec![error], ..Plan::default() },
                objects: Vec::new(),
            });
            reconciler.assume(&preview);
            sandbox.written.extend(preview.objects.iter().map(|(key, _, after)| (key.clone(), after.clone())));
            let Preview { plan, objects } = preview;
            (State { workload, exists: true, plan, revisions: reconciler.published() }, objects)
        };
        let ((before, _), (after, written)) = (advance(When::Before), advance(When::After));
        let is_other = |key: &Key| match after.plan.objects.iter().find(|object| Key::of(object) == *key) {
            Some(object) => [Role::Support, Role::Auth, Role::Service, Role::Budget, Role::Pods].contains(&object.role),
            None => ["apps", "policy"].contains(&key.collection.group),
        };
        let others = written.into_iter().filter(|(key, ..)| is_other(key)).map(|(_, old, new)| [old, new]).collect();
        Self { id: id.clone(), before, after, others }
    }

    pub fn states(&self) -> [&State; 2] {
        [&self.before, &self.after]
    }

    pub fn state(&self, when: When) -> &State {
        if when == When::Before { &self.before } else { &self.after }
    }

    /// The state whose spec is in force: an edit of the workload that is rejected or paused leaves the old one.
    pub fn settled(&self, when: When) -> &State {
        let plan = &self.state(when).plan;
        let is_in_force = !plan.is_paused
            && plan.config.is_some()
            && plan.fragment(&Owner::Workload).is_some_and(|own| own.is_accepted());
        if is_in_force { self.state(when) } else { &self.before }
    }

    pub fn owners(&self) -> BTreeSet<&Owner> {
        self.before.revisions.keys().chain(self.after.revisions.keys()).collect()
    }

    pub fn is_changed(&self, owner: &Owner) -> bool {
        !is_same(self.before.revisions.get(owner), self.after.revisions.get(owner))
    }

    pub fn change(&self, owner: &Owner, effect: Effect) -> Change {
        Change::new(&self.id, if let Owner::Object(id) = owner { id } else { &self.id }, effect)
    }

    /// All but the rules, which are not compared by their place.
    pub fn differences(&self, secrets: &[&str]) -> Vec<Change> {
        let stays = self.before.exists && self.after.exists;
        let mut compared = Vec::new();
        if stays {
            compared.push((&Owner::Workload, [0, 1].map(|side| self.own_parts(side))));
        }
        for owner in self.owners().into_iter().filter(|owner| self.is_changed(owner)) {
            compared.push((owner, self.states().map(|state| parts_of(state.revisions.get(owner).map(Arc::as_ref)))));
        }
        let mut changes = Vec::new();
        for (owner, [old, new]) in compared {
            for mut difference in old.differences(&new, secrets) {
                let is_detail = [Part::Section, Part::File].contains(&difference.part);
                // A certificate comes and goes with the job or receiver that names it.
                let is_implied =
                    difference.part == Part::File && difference.action != Action::Changed && *owner != Owner::Workload;
                if (is_detail && !stays) || is_implied {
                    continue;
                }
                // Its name tells neither where samples will be sent nor which alerts will be inhibited.
                if (difference.part, difference.action) == (Part::Section, Action::Added) {
                    difference.fields = new.fields_of(&difference, secrets);
                }
                if self.states().iter().any(|state| state.has_from_a_secret(owner, &difference)) {
                    difference.fields.iter_mut().for_each(Field::withhold);
                }
                if difference.name.is_empty() {
                    difference.name.clone_from(&difference.object);
                }
                changes.push(self.change(owner, Effect::Configured(difference)));
            }
        }
        changes
    }

    /// What belongs to no revision.
    fn own_parts(&self, side: usize) -> Parts {
        let mut parts = Parts::default();
        if let [Some(before), Some(after)] = self.states().map(State::head) {
            parts.configuration([&before, &after][side]);
        }
        for object in self.others.iter().filter_map(|sides| sides[side].as_ref()) {
            parts.object = name(object).into();
            parts.beside_the_files(object);
            files_of(object).iter().for_each(|(name, content)| parts.file(name, content));
        }
        parts
    }
}

impl State {
    /// The sections of `prometheus.yaml` that come from the spec alone, where they would be written.
    pub fn head(&self) -> Option<Value> {
        match &self.plan.config {
            Some(ConfigFile::Prometheus { head, .. }) if !self.plan.is_paused => parts::parse(head),
            _ => None,
        }
    }

    /// The user writes these documents into Secrets, and a credential may stand anywhere in them.
    fn has_from_a_secret(&self, owner: &Owner, Difference { part, name, .. }: &Difference) -> bool {
        match (owner, self.workload.as_ref().map(|workload| &workload.spec)) {
            (Owner::AdditionalJobs, _) => true,
            (Owner::Workload, Some(Spec::Prometheus(spec))) if name == "alerting" => {
                spec.additional_alertmanager_configs.is_some() || spec.additional_alert_relabel_configs.is_some()
            }
            (Owner::Workload, _) => {
                let is_open_section = ["inhibit_rules", "mute_time_intervals", "time_intervals"].contains(&&**name);
                self.base().is_some() && (*part == Part::Receiver || (*part == Part::Section && !is_open_section))
            }
            (Owner::LogFiles | Owner::Object(_), _) => false,
        }
    }

    fn base(&self) -> Option<&BaseDocument> {
        if let Content::Base(base) = &self.revisions.get(&Owner::Workload)?.content { Some(base) } else { None }
    }

    /// An Alertmanager's whole configuration.
    pub fn routing(&self) -> Option<Value> {
        let contents = self.revisions.values().map(|revision| &revision.content);
        let tenants = contents.filter_map(|it| if let Content::Routes(tenant) = it { Some(&**tenant) } else { None });
        Some(self.base()?.merge(&Vec::from_iter(tenants)))
    }
}

fn parts_of(revision: Option<&Revision>) -> Parts {
    let mut parts = Parts::default();
    // A tenant's routes hang under a root, which is then on both sides.
    let root = BaseDocument { config: json!({"route": {}}), files: BTreeMap::new(), verbatim: None, is_named: false };
    let config = match revision.map(|revision| &revision.content) {
        Some(Content::Jobs(jobs)) => json!({"scrape_configs": parts::parse(&jobs.text())}),
        Some(Content::Connections(text)) => parts::parse(text).unwrap_or_default(),
        Some(Content::Routes(tenant)) => {
            let mut config = root.merge(&[tenant]);
            tenant.name_lenders(&mut config);
            config
        }
        Some(Content::Base(base)) => {
            base.files.iter().for_each(|(name, content)| parts.file(name, content));
            base.config.clone()
        }
        Some(Content::RuleFiles(_) | Content::LogFiles(_)) | None => json!({}),
    };
    parts.configuration(&config);
    if config["route"].is_null() {
        parts.configuration(&root.config);
    }
    revision.into_iter().flat_map(|it| &it.assets).for_each(|(name, content)| parts.file(name, content));
    parts
}

/// The cluster, with the writes of the previews so far. Nothing is sent to the real one but reads.
struct Sandbox<'a> {
    workload: &'a ObjectId,
    views: &'a Views<'a>,
    written: BTreeMap<Key, Option<Value>>,
}

impl Cluster for Sandbox<'_> {
    fn send(&mut self, request: Request) -> Result<Value, ApiError> {
        let Request::Get(key) = request else { return Err(ApiError::new(Cause::Forbidden, "this is a preview")) };
        let found = match self.written.get(&key) {
            Some(object) => object.clone(),
            None if !self.views.is_live() || stand_ins::is_one(self.workload) => None,
            None => self.views.get(&key).unwrap_or_else(|_| {
                let why =
                    format!("the {} that are generated for {} cannot be read", key.collection.plural, self.workload);
                self.views.do_without(&why, "they are taken to be what its objects now call for");
                None
            }),
        };
        found.ok_or_else(|| ApiError::new(Cause::NotFound, format!("there is no {key}")))
    }

    fn wait(&mut self, _: Duration) {}
}
