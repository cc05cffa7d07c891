//! The files that hold one PrometheusRule.

use narthex_api::Resource;
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::generated::Files;
use super::pack::Capacity;
use crate::config::Scope;
use crate::config::prometheus::shards::without_owners;
use crate::config::rules::RuleSettings;

/// A file for each list of groups, named as upstream names it, or several where a ConfigMap cannot hold it.
pub(super) fn rule_files(
    rule: &Resource,
    lists: &[Vec<Value>],
    settings: &RuleSettings,
    scope: &mut Scope,
) -> Result<Files> {
    let mut texts = Vec::new();
    for groups in lists {
        write_groups(groups, &mut texts, scope)?;
    }
    // A key has at most 253 characters, and the uid keeps it unique.
    let owners = settings.file_suffix(&rule.id);
    let room = 200_usize.saturating_sub(owners.len());
    let stem: String = format!("{}-{}", rule.id.namespace, rule.id.name).chars().take(room).collect();
    let name = |index| match index {
        0 => format!("{stem}-{}{owners}.yaml", rule.uid),
        _ => format!("{stem}.{index}-{}{owners}.yaml", rule.uid),
    };
    Ok(texts.into_iter().enumerate().map(|(index, text)| (name(index), text.into_bytes().into())).collect())
}

/// What may be the uid in the name of such a file: everything after each of its dashes.
pub fn possible_uids(file: &str) -> impl Iterator<Item = &str> {
    let stem = without_owners(file.trim_end_matches(".yaml"));
    stem.match_indices('-').map(|(dash, _)| &stem[dash + 1..])
}

/// Halves the groups, and at last one group's rules, until each file fits.
fn write_groups(groups: &[Value], texts: &mut Vec<String>, scope: &mut Scope) -> Result<()> {
    let text = yaml::to_string(&json!({ "groups": groups }));
    let room = if groups.len() > 1 { Capacity::KUBERNETES.half() } else { Capacity::KUBERNETES.full() };
    if text.len() <= room {
        texts.push(text);
        return Ok(());
    }
    let [group] = groups else {
        let (first, second) = groups.split_at(groups.len() / 2);
        return [first, second].into_iter().try_for_each(|half| write_groups(half, texts, scope));
    };
    let message = format!("group {} is larger than a ConfigMap", group["name"]);
    let Some(rules) = group["rules"].as_array().filter(|rules| rules.len() > 1) else {
        return Err(scope.error(Code::TooLarge, "groups", message).hint("shorten its rule"));
    };
    scope.warn(Code::TooLarge, "groups", format!("{message}, so its rules run as several groups, in no set order"));
    rules.chunks(rules.len().div_ceil(2)).try_for_each(|half| {
        let mut part = group.clone();
        part["rules"] = half.into();
        write_groups(&[part], texts, scope)
    })
}
