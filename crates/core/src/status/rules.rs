//! How each PrometheusRule fares in a Prometheus or ThanosRuler, from its `/api/v1/rules`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use narthex_api::status::Rules;
use narthex_api::{Labels, ObjectId, Resource};
use serde::{Deserialize, Deserializer};

use super::targets::ERROR_CHARS;
use crate::plan::possible_uids;

#[derive(Deserialize)]
struct Answer {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    groups: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Group {
    name: String,
    file: String,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rule {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// As it runs, so with the enforced label.
    pub query: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub labels: Labels,
    /// Those that are pending or firing, unless the request has excluded them.
    #[serde(deserialize_with = "null_as_empty")]
    pub alerts: Vec<Alert>,
    health: String,
    state: String,
    last_error: String,
    /// Whose answer it is from.
    #[serde(skip)]
    pub shard: u32,
    /// In seconds.
    evaluation_time: f64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Alert {
    pub labels: Labels,
    pub state: String,
}

/// Go writes an empty list or map as null.
fn null_as_empty<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(field: D) -> Result<T, D::Error> {
    Option::deserialize(field).map(Option::unwrap_or_default)
}

pub fn decode(answer: &[u8]) -> Option<Vec<Group>> {
    serde_json::from_slice::<Answer>(answer).ok().map(|answer| answer.data.groups)
}

/// Notes which shard has answered with these.
pub fn of_shard(mut groups: Vec<Group>, shard: u32) -> Vec<Group> {
    groups.iter_mut().flat_map(|group| &mut group.rules).for_each(|rule| rule.shard = shard);
    groups
}

/// The rules of one object, by file, group and position, each as every shard has it.
#[derive(Default)]
pub struct Evaluated<'a>(BTreeMap<(&'a str, &'a str, usize), Vec<&'a Rule>>);

/// An entry for each of `owners`, also where none of its rules is loaded. `groups` are those of all shards.
pub fn by_owner<'a>(owners: &[Arc<Resource>], groups: &'a [Group]) -> Vec<(ObjectId, Evaluated<'a>)> {
    let positions: HashMap<_, _> = owners.iter().enumerate().map(|(position, owner)| (&*owner.uid, position)).collect();
    let mut all: Vec<_> = owners.iter().map(|owner| (owner.id.clone(), Evaluated::default())).collect();
    for group in groups {
        // A file that moves is in two folders for a while.
        let file = group.file.rsplit('/').next().unwrap_or_default();
        let Some(&owner) = possible_uids(file).find_map(|uid| positions.get(uid)) else { continue };
        for (position, rule) in group.rules.iter().enumerate() {
            all[owner].1.0.entry((file, &group.name, position)).or_default().push(rule);
        }
    }
    all
}

impl Evaluated<'_> {
    /// Each with its group's name, and as each shard has it.
    pub(crate) fn rules(&self) -> impl Iterator<Item = (&str, &[&Rule])> {
        self.0.iter().map(|((_, group, _), copies)| (*group, &**copies))
    }

    pub fn failing(&self) -> usize {
        self.0.values().filter(|copies| copies.iter().any(|rule| rule.health == "err")).count()
    }

    /// How long their last evaluation took, over all shards.
    pub fn seconds(&self) -> f64 {
        self.0.values().flatten().fold(0.0, |total, rule| total + rule.evaluation_time)
    }

    pub fn summary(&self) -> Rules {
        let healthy = self.0.values().filter(|copies| copies.iter().all(|rule| rule.health == "ok")).count() as i32;
        let firing = self.0.values().filter(|copies| copies.iter().any(|rule| rule.state == "firing")).count() as i32;
        let first_error = self.0.iter().find_map(|((_, group, _), copies)| {
            let Rule { name, last_error, .. } = copies.iter().find(|rule| rule.health == "err")?;
            Some(format!("{name} in group {group}: {last_error}").chars().take(ERROR_CHARS).collect())
        });
        let total = self.0.len() as i32;
        Rules { healthy, total, firing, summary: format!("{healthy}/{total}"), error: first_error.unwrap_or_default() }
    }
}
