//! What AlertOverrides make of a PrometheusRule. A change that does not fit a rule is left out, and the rule stays.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use narthex_api::alert_override::{AlertOverrideSpec, Exclusion, RuleOverride};
use narthex_api::resource::string_map;
use narthex_api::rule::Rule;
use narthex_api::status::OverriddenAlert;
use narthex_api::{Kind, Labels, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::json::{is_within, items, scalar_text, text};
use narthex_syntax::promql::{self, Excluded};
use narthex_syntax::re2;
use narthex_syntax::version::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Renderer, RuleSettings, checked_duration};
use crate::config::{Scope, Sources};

/// It is published whole, beside the rules.
const MAX_SPEC_BYTES: usize = 128 << 10;
/// What overrides may rewrite in one PrometheusRule. A small one could otherwise ask for gigabytes.
const MAX_BYTES_REWRITTEN: usize = 4 << 20;

/// All that the verdict on an AlertOverride depends on.
#[derive(Clone, PartialEq)]
pub struct OverrideSettings {
    pub rules: RuleSettings,
    /// The workload's namespace, where there is a workload.
    pub home: Option<Arc<str>>,
}

pub fn check(object: &Resource, settings: &OverrideSettings, scope: &mut Scope) -> Result<()> {
    if object.spec.len() > MAX_SPEC_BYTES {
        let message = format!("is larger than {} KiB", MAX_SPEC_BYTES >> 10);
        return Err(scope.error(Code::TooLarge, "rules", message).hint("split the object"));
    }
    let spec: AlertOverrideSpec = object.decode()?;
    let is_guest = settings.home.as_ref().is_some_and(|home| *home != object.id.namespace);
    let mut renderer = Renderer::new(&object.id, &settings.rules);
    renderer.enforced_label.take_if(|_| !is_guest);
    scope.each("rules", &spec.rules, |scope, entry| check_entry(entry, &renderer, is_guest, scope)).map(drop)
}

fn check_entry(entry: &RuleOverride, renderer: &Renderer, is_guest: bool, scope: &mut Scope) -> Result<()> {
    if entry.alert.is_none() && entry.match_labels.is_empty() {
        return Err(scope.error(Code::MissingField, "", "picks no rule").hint("set alert, matchLabels or both"));
    }
    if settings_of(entry).is_empty() && entry.exclude.is_empty() {
        let error = scope.error(Code::MissingField, "", "changes nothing");
        return Err(error.hint("set disabled, for, labels, annotations, threshold or exclude"));
    }
    // Routes, inhibitions and silences tell whose an alert is by this label.
    if is_guest && entry.labels.contains_key("namespace") {
        let error = scope.error(Code::Forbidden, "labels.namespace", "could move alerts to or from another namespace");
        return Err(error.hint("remove it, or put the override into the workload's namespace"));
    }
    for name in ["alertname"].into_iter().chain(renderer.enforced_label) {
        if entry.labels.contains_key(name) {
            scope.warn(Code::NoEffect, &format!("labels.{name}"), "is replaced by the workload");
        }
    }
    checked_duration("for", entry.pending_for.as_deref(), scope)?;
    let alert = entry.alert.as_deref().unwrap_or("Alert");
    scope.at("labels", |scope| renderer.entries(&entry.labels, true, alert, scope))?;
    scope.at("annotations", |scope| renderer.entries(&entry.annotations, false, alert, scope))?;
    scope.each("exclude", &entry.exclude, |scope, exclusion| check_exclusion(exclusion, renderer, scope)).map(drop)
}

fn check_exclusion(exclusion: &Exclusion, renderer: &Renderer, scope: &mut Scope) -> Result<()> {
    renderer
        .check_label_name(&exclusion.name, true, scope)
        .map_err(|it| Diagnostic { path: scope.path("name"), ..it })?;
    if renderer.enforced_label == Some(&*exclusion.name) {
        scope.warn(Code::NoEffect, "name", "is replaced by the workload's enforcedNamespaceLabel");
    }
    let pattern = exclusion.is_regex().then(|| re2::anchored(&exclusion.value)).transpose();
    let pattern = pattern.map_err(|why| scope.error(Code::InvalidRegex, "value", why).hint("use RE2 syntax"))?;
    if pattern.is_some_and(|pattern| pattern.is_match("")) {
        let error = scope.error(Code::InvalidMatcher, "value", "would also exclude every series without that label");
        return Err(error.hint("use a pattern that the empty text does not match, such as .+ in place of .*"));
    }
    Ok(())
}

fn excludes(exclusion: &Exclusion, value: &str) -> bool {
    if exclusion.is_regex() {
        re2::anchored(&exclusion.value).is_ok_and(|pattern| pattern.is_match(value))
    } else {
        exclusion.value == value
    }
}

/// Each field on which two overrides can disagree, with its value. Exclusions add up.
fn settings_of(entry: &RuleOverride) -> Vec<(String, Value)> {
    let single =
        [("disabled", json!(entry.disabled)), ("for", json!(entry.pending_for)), ("threshold", json!(entry.threshold))];
    let mut all = Vec::from_iter(single.into_iter().filter(|it| !it.1.is_null()).map(|(key, it)| (key.to_owned(), it)));
    for (field, entries) in [("labels", &entry.labels), ("annotations", &entry.annotations)] {
        all.extend(entries.iter().map(|(name, value)| (format!("{field}.{name}"), json!(value))));
    }
    all
}

/// The AlertOverrides of one workload.
pub struct OverrideSet {
    settings: OverrideSettings,
    by_namespace: BTreeMap<Arc<str>, Vec<(ObjectId, AlertOverrideSpec)>>,
}

/// One entry of an AlertOverride's `rules`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub object: ObjectId,
    pub index: usize,
}

impl Place {
    pub fn warning(&self, code: Code, field: &str, message: String) -> Diagnostic {
        let dot = if field.is_empty() { "" } else { "." };
        Diagnostic::warning(code, format!("spec.rules[{}]{dot}{field}", self.index), message)
    }
}

/// What became of one PrometheusRule.
pub struct Applied {
    /// It still has the rules that are disabled, so that each keeps its path.
    pub resource: Resource,
    pub changed: Vec<Changed>,
    /// The entries that pick one of its rules.
    pub picked: BTreeSet<Place>,
    /// Each for the AlertOverride that it is about.
    pub warnings: Vec<(ObjectId, Diagnostic)>,
}

/// One alerting rule that is overridden.
pub struct Changed {
    /// The positions of its group, and of it in the group.
    position: (usize, usize),
    pub alert: String,
    /// In the order in which they were applied.
    pub by: Vec<ObjectId>,
    pub is_disabled: bool,
}

impl Changed {
    /// `rule` is its PrometheusRule.
    pub fn describe(&self, rule: &ObjectId) -> OverriddenAlert {
        const MOST_NAMED: usize = 5;
        let name = |id: &ObjectId| format!("{}/{}", id.namespace, id.name);
        OverriddenAlert {
            alert: format!("{:.200}", self.alert),
            rule: name(rule),
            by: self.by[self.by.len().saturating_sub(MOST_NAMED)..].iter().map(name).collect(),
            disabled: self.is_disabled,
        }
    }
}

impl OverrideSet {
    /// Of objects that have passed [`check`], in the order of their ids.
    pub fn new<'r>(objects: impl IntoIterator<Item = &'r Resource>, settings: OverrideSettings) -> Self {
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for object in objects {
            let decoded = object.decode().ok().map(|spec| (object.id.clone(), spec));
            by_namespace.entry(object.id.namespace.clone()).or_default().extend(decoded);
        }
        Self { settings, by_namespace }
    }

    /// Of the AlertOverrides among these objects, with the error of each that is left out.
    pub fn checked<'r>(
        objects: impl IntoIterator<Item = &'r Arc<Resource>>,
        settings: OverrideSettings,
        version: Version,
        sources: &dyn Sources,
    ) -> (Self, Vec<(ObjectId, Diagnostic)>) {
        let (mut valid, mut errors) = (Vec::new(), Vec::new());
        for object in objects.into_iter().filter(|object| object.id.kind == Kind::AlertOverride) {
            match check(object, &settings, &mut Scope::new(&object.id.namespace, version, sources)) {
                Ok(()) => valid.push(&**object),
                Err(error) => errors.push((object.id.clone(), error)),
            }
        }
        (Self::new(valid, settings), errors)
    }

    /// Those that reach the rules of a namespace, in the order in which they apply: the workload's own come last.
    pub fn reaching(&self, namespace: &str) -> impl Iterator<Item = &(ObjectId, AlertOverrideSpec)> + use<'_> {
        let home = self.settings.home.as_deref().filter(|home| *home != namespace);
        [Some(namespace), home].map(|namespace| self.by_namespace.get(namespace?)).into_iter().flatten().flatten()
    }

    /// `None` where no entry picks a rule of this object. `scope` is the object's.
    pub fn apply(&self, object: &Resource, scope: &Scope) -> Option<Applied> {
        let reaching = Vec::from_iter(self.reaching(&object.id.namespace));
        reaching.first()?;
        let mut spec: Value = object.decode().ok()?;
        let mut editor = Editor {
            renderer: Renderer::new(&object.id, &self.settings.rules),
            scope,
            bytes: 0,
            applied: Applied { resource: object.clone(), changed: vec![], picked: BTreeSet::new(), warnings: vec![] },
        };
        for (outer, group) in spec.get_mut("groups")?.as_array_mut()?.iter_mut().enumerate() {
            let inherited = string_map(&group["labels"]);
            let rules = group.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten();
            for (inner, rule) in rules.enumerate().filter(|(_, rule)| !text(&rule["alert"]).is_empty()) {
                let picking = picking(&reaching, rule, &inherited);
                editor.edit(rule, (outer, inner), picking);
            }
        }
        let mut applied = editor.applied;
        applied.picked.first()?;
        applied.resource.spec = spec.to_string().into();
        Some(applied)
    }
}

/// A rule is picked as it is written, so that no override changes what another one picks.
fn picking<'o>(
    overrides: &[&'o (ObjectId, AlertOverrideSpec)],
    rule: &Value,
    inherited: &Labels,
) -> Vec<(Place, &'o RuleOverride)> {
    let has = |(name, value): (&String, &String)| {
        rule["labels"][name].as_str().or(inherited.get(name).map(String::as_str)).unwrap_or_default() == value
    };
    let picks = |entry: &RuleOverride| {
        entry.alert.as_deref().is_none_or(|alert| rule["alert"] == alert) && entry.match_labels.iter().all(has)
    };
    let mut found = Vec::new();
    for (object, spec) in overrides.iter().copied() {
        let entries = spec.rules.iter().enumerate().filter(|(_, entry)| picks(entry));
        found.extend(entries.map(|(index, entry)| (Place { object: object.clone(), index }, entry)));
    }
    found
}

struct Editor<'a> {
    renderer: Renderer<'a>,
    scope: &'a Scope<'a>,
    /// Against [`MAX_BYTES_REWRITTEN`].
    bytes: usize,
    applied: Applied,
}

impl Editor<'_> {
    fn edit(&mut self, rule: &mut Value, position: (usize, usize), picking: Vec<(Place, &RuleOverride)>) {
        let mut changed = Changed { position, alert: text(&rule["alert"]).into(), by: Vec::new(), is_disabled: false };
        let title = format!("{:.100} of {}", changed.alert, self.applied.resource.id);
        let mut set = BTreeMap::<String, (Place, Value)>::new();
        for (place, entry) in picking {
            self.applied.picked.insert(place.clone());
            match self.edited(rule, entry) {
                Ok(edited) => *rule = edited,
                Err((field, why)) => {
                    let message = format!("the entry is left out for {title}: {why}");
                    self.warn(&place, place.warning(Code::NoEffect, field, message));
                    continue;
                }
            }
            for (field, value) in settings_of(entry) {
                let earlier = set.insert(field.clone(), (place.clone(), value.clone()));
                // Within one object, an exception after a general entry is meant.
                if let Some((loser, _)) = earlier.filter(|(other, old)| other.object != place.object && *old != value) {
                    let message = format!("{} comes later, and sets it otherwise for {title}", place.object);
                    self.warn(&loser, loser.warning(Code::Overwritten, &field, message));
                }
            }
            changed.is_disabled = entry.disabled.unwrap_or(changed.is_disabled);
            changed.by.push(place.object);
        }
        changed.by.dedup();
        self.applied.changed.extend(Some(changed).filter(|it| !it.by.is_empty()));
    }

    fn warn(&mut self, place: &Place, warning: Diagnostic) {
        const MOST: usize = 100;
        if self.applied.warnings.len() < MOST {
            self.applied.warnings.push((place.object.clone(), warning));
        }
    }

    /// Fails with the entry's field that does not fit, and why.
    fn edited(&mut self, rule: &Value, entry: &RuleOverride) -> Result<Value, (&'static str, String)> {
        if self.bytes > MAX_BYTES_REWRITTEN {
            return Err(("", format!("overrides rewrite more than {} MiB of that object", MAX_BYTES_REWRITTEN >> 20)));
        }
        let (mut rule, dialect) = (rule.clone(), &self.renderer.settings.dialect);
        let expr = |rule: &Value| scalar_text(&rule["expr"]).unwrap_or_default().into_owned();
        if let Some(value) = entry.threshold {
            let rewritten = promql::set_threshold(&expr(&rule), dialect, value);
            rule["expr"] = rewritten.map_err(|error| ("threshold", error.message))?.into();
        }
        // Enforcement replaces every matcher on its label, so the rule would go on reading these series.
        let enforced = self.renderer.enforced_label;
        if entry.exclude.iter().any(|it| enforced == Some(&*it.name) && excludes(it, self.scope.namespace)) {
            let why = "enforcedNamespaceLabel has it read only the namespace that is excluded; disable it from there";
            return Err(("exclude", why.into()));
        }
        if !entry.exclude.is_empty() {
            let excluded = entry.exclude.iter();
            let excluded = excluded.map(|it| Excluded { label: &it.name, value: &it.value, is_regex: it.is_regex() });
            let rewritten = promql::exclude(&expr(&rule), dialect, &Vec::from_iter(excluded));
            rule["expr"] = rewritten.map_err(|error| ("exclude", error.message))?.into();
        }
        if let Some(wait) = &entry.pending_for {
            rule["for"] = json!(wait);
        }
        if !entry.labels.is_empty() {
            // An empty label stays: to Prometheus it removes the group's and the series' label too.
            let mut labels = string_map(&rule["labels"]);
            labels.extend(entry.labels.clone());
            rule["labels"] = json!(labels);
        }
        if !entry.annotations.is_empty() {
            let mut annotations = string_map(&rule["annotations"]);
            annotations.extend(entry.annotations.clone());
            annotations.retain(|name, value| !value.is_empty() || !entry.annotations.contains_key(name));
            rule["annotations"] = json!(annotations);
        }
        self.bytes += rule.to_string().len();
        let typed = Rule::deserialize(&rule).map_err(|error| ("", error.to_string()))?;
        let rendered = self.renderer.rule(&typed, &mut self.scope.trial());
        rendered.map(|_| rule).map_err(|error| ("", format!("the rule would not load: {}", error.message)))
    }
}

impl Applied {
    /// The overridden rule that a field of the PrometheusRule belongs to.
    pub fn at(&self, path: &str) -> Option<&Changed> {
        let has = |Changed { position: (outer, inner), .. }: &&Changed| {
            is_within(path, &format!("spec.groups[{outer}].rules[{inner}]"))
        };
        self.changed.iter().find(has)
    }

    pub fn is_disabled(&self, path: &str) -> bool {
        self.at(path).is_some_and(|it| it.is_disabled)
    }

    /// From the object's groups, as written or as rendered. A group goes with its last rule.
    pub fn remove_disabled(&self, groups: &mut Vec<Value>) {
        for Changed { position: (outer, inner), .. } in self.changed.iter().rev().filter(|it| it.is_disabled) {
            groups[*outer]["rules"].as_array_mut().map(|rules| rules.remove(*inner));
            if items(&groups[*outer]["rules"]).is_empty() {
                groups.remove(*outer);
            }
        }
    }

    /// The PrometheusRule as it is to run.
    pub fn running(&self) -> Resource {
        let mut groups = items(&self.resource.decode::<Value>().unwrap_or_default()["groups"]).to_vec();
        self.remove_disabled(&mut groups);
        Resource { spec: json!({"groups": groups}).to_string().into(), ..self.resource.clone() }
    }
}
