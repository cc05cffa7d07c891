//! The rule files that promtool gets.

use std::sync::Arc;

use narthex_api::Resource;
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::json::{is_within, items, scalar_text};
use narthex_syntax::manifest::File;
use narthex_syntax::version::Version;
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::manifests::Manifests;
use crate::config::Scope;
use crate::config::rules::overrides::OverrideSet;
use crate::config::rules::{RuleSettings, groups};
use crate::index::Inputs;
use crate::{lint, plan};

pub(super) struct RuleFile {
    /// In promtool's folder.
    pub name: String,
    /// What the user knows it as.
    pub title: String,
    pub text: String,
    /// Whether its lines are those of the user's file.
    pub is_verbatim: bool,
    pub groups: Vec<Value>,
    /// The name of each rule, with what to tell where a test of it fails.
    pub background: Vec<(String, Vec<String>)>,
    /// What AlertOverrides have done to it.
    pub notes: Vec<String>,
}

impl RuleFile {
    /// `number` tells it from the others of its job.
    pub fn plain(number: usize, file: &File) -> Self {
        let groups = items(&yaml::parse_config(&file.text).unwrap_or_default()["groups"]).to_vec();
        let background = named_rules(&groups).map(|(_, name, _)| (name, Vec::new())).collect();
        let (title, text) = (file.name.clone(), file.text.clone());
        Self { name: file_name(number), title, text, is_verbatim: true, groups, background, notes: Vec::new() }
    }

    /// Fails with the reasons for which the workload rejects the object. Without one, it is judged as at admission.
    pub fn rendered(
        number: usize,
        rule: &Arc<Resource>,
        workload: Option<&Inputs>,
        query_offset: Option<&str>,
        overrides: &OverrideSet,
        manifests: &Manifests,
    ) -> Result<Self, Vec<String>> {
        let (id, options, sources) = (&rule.id, manifests.options, &manifests.known.index.sources);
        let verdict = workload.and_then(|inputs| plan::check_under(inputs, rule, options));
        let diagnostics = verdict.unwrap_or_else(|| plan::check(rule, options, sources)).diagnostics;
        let describe = |found: &Diagnostic| manifests.describe(id, found);
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(diagnostics.iter().filter(|found| found.is_error()).map(describe).collect());
        }
        let workload = workload.map(|inputs| &*inputs.workload);
        let settings = workload.and_then(lint::rules::settings).unwrap_or_else(RuleSettings::lenient);
        let scope = &mut Scope::new(&id.namespace, workload.map_or(Version::ANY, |it| it.version), sources);
        let applied = overrides.apply(rule, scope);
        let overridden = applied.as_ref().map_or(&**rule, |it| &it.resource);
        let mut groups = groups(overridden, &settings, scope).map_err(|error| vec![describe(&error)])?;
        // promtool has no place for the server's default.
        for group in groups.iter_mut().filter(|group| query_offset.is_some() && group["query_offset"].is_null()) {
            group["query_offset"] = query_offset.into();
        }

        let of_rule = |(path, name, rendered): (String, String, &Value)| {
            let expr = scalar_text(&rendered["expr"]).unwrap_or_default();
            let expr = Vec::from_iter(expr.split_whitespace()).join(" ");
            let origin = format!("{}: {id}: {name} runs as {expr}", manifests.place(id, &path));
            let of_group = |found: &Diagnostic| {
                !found.path.contains(".rules[") && found.path.split(']').next() == path.split(']').next()
            };
            let warnings = diagnostics.iter().filter(|found| is_within(&found.path, &path) || of_group(found));
            (name, [origin].into_iter().chain(warnings.map(describe)).collect())
        };
        let is_enabled =
            |(path, ..): &(String, String, &Value)| applied.as_ref().is_none_or(|it| !it.is_disabled(path));
        let background = named_rules(&groups).filter(is_enabled).map(of_rule).collect();
        let mut notes = Vec::new();
        if let Some(applied) = &applied {
            applied.remove_disabled(&mut groups);
            notes.extend(applied.changed.iter().map(|changed| changed.describe(id).to_string()));
            notes.extend(applied.warnings.iter().map(|(object, warning)| manifests.describe(object, warning)));
        }
        Ok(Self {
            notes,
            name: file_name(number),
            title: format!("{}: {id}", manifests.place(id, "spec.groups")),
            text: yaml::to_string(&json!({"groups": groups})),
            is_verbatim: false,
            background,
            groups,
        })
    }
}

fn file_name(number: usize) -> String {
    format!("narthex-rules-{number}.yaml")
}

/// Each rule after its path in a PrometheusRule and its name.
fn named_rules(groups: &[Value]) -> impl Iterator<Item = (String, String, &Value)> {
    groups.iter().enumerate().flat_map(|(outer, group)| {
        items(&group["rules"]).iter().enumerate().filter_map(move |(inner, rule)| {
            let name = scalar_text(&rule["alert"]).or_else(|| scalar_text(&rule["record"]))?;
            Some((format!("spec.groups[{outer}].rules[{inner}]"), name.into(), rule))
        })
    })
}
