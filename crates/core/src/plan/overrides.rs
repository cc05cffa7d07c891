//! AlertOverrides in a plan.
//!
//! Each is published as a rule file with no groups, whose comment holds its spec. So it has revisions like any other
//! owner, and the last good one outlasts the operator. The rules are changed by the revisions that are chosen to run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use narthex_api::status::{OverriddenAlert, Overrides};
use narthex_api::{Kind, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::json::items;
use serde_json::{Value, json};

use super::draft::Draft;
use super::fallback::Entry;
use super::fragment::{Fragment, RenderSettings};
use super::generated::Files;
use super::published::StoredFiles;
use super::revision::Owner;
use super::rule_files::rule_files;
use crate::advice;
use crate::config::Scope;
use crate::config::rules::RuleSettings;
use crate::config::rules::overrides::{Applied, OverrideSet, OverrideSettings, Place};

const HEAD: &str = "# AlertOverride ";
const MOST_IN_STATUS: usize = 20;

pub(super) fn files(object: &Resource, scope: &mut Scope) -> Result<Files> {
    let metadata = json!({"namespace": object.id.namespace, "name": object.id.name, "uid": object.uid});
    let mut head = HEAD.to_owned();
    // In ASCII, because YAML ends a comment at more characters than JSON escapes.
    for unit in json!({"metadata": metadata, "spec": object.decode::<Value>()?}).to_string().encode_utf16() {
        match u8::try_from(unit).ok().filter(|byte| (b' '..=b'~').contains(byte)) {
            Some(byte) => head.push(byte.into()),
            None => _ = write!(head, "\\u{unit:04x}"),
        }
    }
    // It has no rules, so its name need not say which shard loads it.
    let empty = rule_files(object, &[Vec::new()], &RuleSettings::lenient(), scope)?;
    Ok(empty.into_iter().map(|(name, text)| (name, [head.as_bytes(), b"\n", &text].concat().into())).collect())
}

fn object_in(file: &[u8]) -> Option<Resource> {
    let line = file.strip_prefix(HEAD.as_bytes())?.split(|byte| *byte == b'\n').next()?;
    Some(Resource::from_object(Kind::AlertOverride, &serde_json::from_slice(line).ok()?))
}

/// Adds the published overrides of the namespaces in which the operator cannot read any. An empty name stands for all.
pub fn add_unread(selected: &mut Vec<Arc<Resource>>, stored: &StoredFiles, namespaces: &[String]) {
    let is_unread = |it: &Resource| namespaces.iter().any(|name| name.is_empty() || **name == *it.id.namespace);
    for object in stored.rules.iter().flatten().filter_map(|(_, file)| object_in(file)).filter(is_unread) {
        if let Err(place) = selected.binary_search_by(|known| known.id.cmp(&object.id)) {
            selected.insert(place, object.into());
        }
    }
}

/// What the last plan made of the overrides, for as long as it stays the same.
#[derive(Default)]
pub(super) struct Overridden {
    rules: HashMap<ObjectId, Derived>,
    /// Each override's fragment, without and with its effect. A new allocation would have its status worked out again.
    overrides: HashMap<ObjectId, (Arc<Fragment>, Arc<Fragment>)>,
}

struct Derived {
    written: Arc<Fragment>,
    /// Of the revisions of the overrides.
    digests: Vec<[u8; 32]>,
    applied: Option<Applied>,
    /// `None` where the rule stays as it is written.
    fragment: Option<Arc<Fragment>>,
}

/// What one AlertOverride has done to all the rules.
#[derive(Default)]
struct Effect {
    picked: HashSet<usize>,
    alerts: Vec<OverriddenAlert>,
    warnings: Vec<Diagnostic>,
}

impl Draft<'_> {
    /// Adds the entries of the PrometheusRules, and then those of the AlertOverrides.
    pub(super) fn add_overridden_rules(&mut self, rules: RuleSettings, mut earlier: Overridden) {
        let inputs = self.inputs;
        let settings = OverrideSettings { rules: rules.clone(), home: Some(self.resource().id.namespace.clone()) };
        let first = self.entries.len();
        self.add_objects(RenderSettings::Overrides(settings.clone()), |kind| kind == Kind::AlertOverride);
        let overrides = self.entries.split_off(first);
        let published = |entry: &Entry| {
            let object = object_in(entry.chosen.rule_files().next()?.1)?;
            Some((Resource { id: entry.chosen.resource.id.clone(), ..object }, entry.chosen.revision.as_ref()?.digest))
        };
        let running = Vec::from_iter(overrides.iter().filter_map(published));
        let digests: HashMap<_, _> = running.iter().map(|(object, digest)| (&object.id, *digest)).collect();
        let set = OverrideSet::new(running.iter().map(|(object, _)| object), settings);

        let cache = self.pool.cache_for(RenderSettings::Rules(rules), self.versions);
        let objects = inputs.selected.iter().filter(|object| object.id.kind == Kind::PrometheusRule);
        let mut effects = BTreeMap::new();
        for written in cache.render(objects, &inputs.sources, &mut self.budget) {
            let id = written.resource.id.clone();
            let digests = Vec::from_iter(set.reaching(&id.namespace).map(|(id, _)| digests[id]));
            let known =
                earlier.rules.remove(&id).filter(|it| Arc::ptr_eq(&it.written, &written) && it.digests == digests);
            let mut derived = known.unwrap_or_else(|| self.derive(written, digests, &set, &cache.settings));
            let size = |fragment: &Fragment| fragment.revision.as_ref().map_or(0, |revision| revision.size);
            let growth = derived.fragment.as_deref().map_or(0, size).saturating_sub(size(&derived.written));
            let fits = self.budget.spend_more(&id, growth);
            derived.fragment.take_if(|_| !fits);
            let wanted = derived.fragment.as_ref().unwrap_or(&derived.written).clone();
            let entry = self.chooser.choose(Owner::Object(id.clone()), wanted, Some(cache.clone()));
            derived.add_effects(entry.chosen.is_accepted(), &mut effects);
            self.entries.push(entry);
            self.overridden.rules.extend(fits.then_some((id, derived)));
        }

        for mut entry in overrides {
            let id = &entry.chosen.resource.id;
            if let Ok(place) = running.binary_search_by(|(object, _)| object.id.cmp(id)) {
                let new = effects.remove(id).unwrap_or_default().on(&entry.chosen, &running[place].0);
                let same = earlier.overrides.remove(id).filter(|(plain, known)| {
                    Arc::ptr_eq(plain, &entry.chosen)
                        && (&known.overrides, &known.diagnostics) == (&new.overrides, &new.diagnostics)
                });
                let shown = same.map_or_else(|| Arc::new(new), |(_, known)| known);
                self.overridden.overrides.insert(id.clone(), (entry.chosen.clone(), shown.clone()));
                entry.chosen = shown;
            }
            self.entries.push(entry);
        }
    }

    fn derive(
        &self,
        written: Arc<Fragment>,
        digests: Vec<[u8; 32]>,
        set: &OverrideSet,
        settings: &RenderSettings,
    ) -> Derived {
        let (object, sources) = (&written.resource, &self.inputs.sources);
        let applied = set.apply(object, &self.versions.scope(&object.id.namespace, sources));
        let fragment = applied.as_ref().filter(|it| written.is_accepted() && !it.changed.is_empty()).and_then(|it| {
            // The verdict stays that on the object as it is written, whose paths its owner knows.
            let mut fragment = Fragment::clone(&written);
            fragment.revision = Some(Fragment::render(it.running().into(), settings, self.versions, sources).revision?);
            fragment.diagnostics.retain(|found| !it.is_disabled(&found.path));
            fragment.overrides = Some(summary(it.changed.iter().map(|it| it.describe(&object.id)).collect()).into());
            Some(Arc::new(fragment))
        });
        Derived { written, digests, applied, fragment }
    }
}

impl Derived {
    fn add_effects(&self, is_accepted: bool, effects: &mut BTreeMap<ObjectId, Effect>) {
        let Some(applied) = &self.applied else { return };
        let rule = &applied.resource.id;
        let obstacle = match &self.fragment {
            _ if !is_accepted => Some("is not accepted, and what runs of it keeps the overrides that it had"),
            None if !applied.changed.is_empty() => Some("would become too large, and runs as it is written"),
            _ => None,
        };
        for place in &applied.picked {
            let effect = effects.entry(place.object.clone()).or_default();
            effect.picked.insert(place.index);
            effect.warnings.extend(obstacle.map(|why| place.warning(Code::NoEffect, "", format!("{rule} {why}"))));
        }
        if obstacle.is_some() {
            return;
        }
        for (object, warning) in &applied.warnings {
            effects.entry(object.clone()).or_default().warnings.push(warning.clone());
        }
        for changed in &applied.changed {
            for object in &changed.by {
                effects.entry(object.clone()).or_default().alerts.push(changed.describe(rule));
            }
        }
    }
}

impl Effect {
    /// The override's fragment, with this in it. `running` is the revision that was applied.
    fn on(mut self, chosen: &Fragment, running: &Resource) -> Fragment {
        let mut fragment = chosen.clone();
        fragment.overrides = Some(summary(self.alerts).into());
        // The entries of an earlier revision have other paths.
        if chosen.is_accepted() {
            let entries = items(&running.decode::<Value>().unwrap_or_default()["rules"]).len();
            let idle = (0..entries).filter(|index| !self.picked.contains(index)).map(|index| {
                let place = Place { object: running.id.clone(), index };
                let warning = place.warning(Code::NeverMatches, "", "picks no alerting rule".into());
                warning.hint("check alert and matchLabels; only the workload's namespace reaches the rules of others")
            });
            self.warnings.dedup();
            self.warnings.truncate(MOST_IN_STATUS);
            fragment.diagnostics.extend(idle.chain(self.warnings));
            advice::silence::apply(&chosen.resource, &mut fragment.diagnostics);
        }
        fragment
    }
}

fn summary(mut alerts: Vec<OverriddenAlert>) -> Overrides {
    let (total, disabled) = (alerts.len() as i32, alerts.iter().filter(|it| it.disabled).count() as i32);
    alerts.sort_by_key(|it| !it.disabled);
    alerts.truncate(MOST_IN_STATUS);
    Overrides { total, disabled, alerts }
}
