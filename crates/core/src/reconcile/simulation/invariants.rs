//! What must hold, whatever has happened.

use std::collections::BTreeMap;

use narthex_api::Kind;
use narthex_schema::diagnostic::Code;

use super::api::Api;
use super::pods::{Reading, Template, read};
use super::shards::{has_every_target, shard_of};
use super::tenants::{Object, Quality, stamp};
use super::{CAPACITY, Model};
use crate::plan::{Owner, Verdict};
use crate::reconcile::Reconciled;

fn ensure(holds: bool, why: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why()) }
}

fn has_all_that_worked(model: &Model, who: &str, reading: &Reading) -> Result<(), String> {
    let mut needed = model.tenants.objects.values().filter(|object| object.must_run(model.now));
    needed
        .try_for_each(|object| ensure(reading.marks.contains(&object.mark), || format!("{who} has lost {}", object.id)))
}

pub fn objects_fit(api: &Api) -> Result<(), String> {
    // The journal is sized for a real Secret.
    api.objects.iter().filter(|(key, _)| !key.name.ends_with(".journal")).try_for_each(|(key, (_, files))| {
        let size: usize = files.values().map(|content| content.len()).sum();
        ensure(size <= CAPACITY.limit(), || format!("{key} is too large: {size}"))
    })
}

/// Each pod could start from what it mounts, every target has a shard, and nothing that worked is gone.
pub fn after_write(model: &Model) -> Result<(), String> {
    let Model { api, pods, tenants, .. } = model;
    // A shard that has been scaled away is about to be deleted, and may be left behind.
    let shards = tenants.spec["shards"].as_u64().unwrap_or(1) as u32;
    let of_sets = api.stateful_sets().map(|(key, set)| (key.name.clone(), Template::of(set)));
    let of_pods = pods.all.iter().map(|((set, _), pod)| (set.clone(), pod.template.clone()));
    let exists = |set: &str| api.stateful_sets().any(|(key, _)| key.name == set);
    let templates = of_sets.chain(of_pods).filter(|(set, _)| shard_of(set) < shards && exists(set));
    let templates: BTreeMap<_, _> =
        templates.map(|(set, template)| (template.revision.clone(), (set, template))).collect();

    for (set, template) in templates.into_values() {
        let who = format!("a pod of {set} at version {}", template.version);
        ensure(template.lacks_secret(api).is_none(), || format!("{who} lacks a Secret"))?;
        let reading = read(&template.mounted_now(api), template.version);
        ensure(reading.fault.is_none(), || format!("{who} could not start: {:?}", reading.fault))?;
        has_all_that_worked(model, &who, &reading)?;
        ensure(reading.splits.len() <= 1, || format!("the jobs are split in several ways: {:?}", reading.splits))?;
        ensure(reading.splits.iter().all(has_every_target), || "a target has no shard".into())?;
        for &(_, shard) in reading.splits.iter().flatten() {
            let has_set = api.stateful_sets().any(|(key, _)| shard_of(&key.name) == shard);
            ensure(has_set, || format!("the targets of shard {shard} have no StatefulSet"))?;
        }
    }
    Ok(())
}

/// Nor does a running server lose anything, in whatever order its volumes change.
pub fn of_running_pods(model: &Model) -> Result<(), String> {
    let shards = model.tenants.spec["shards"].as_u64().unwrap_or(1);
    for ((set, ordinal), pod) in &model.pods.all {
        let is_scaled_away = u64::from(shard_of(set)) >= shards;
        if let Some(running) = pod.running.as_ref().filter(|_| !is_scaled_away) {
            has_all_that_worked(model, &format!("{set}-{ordinal}"), running)?;
        }
    }
    Ok(())
}

/// All pods run what the specs ask for, and only what is faulty is rejected.
pub fn at_rest(model: &Model, reconciled: &Reconciled) -> Result<(), String> {
    let (spec, plan) = (&model.tenants.spec, &reconciled.plan);
    ensure(reconciled.is_published && reconciled.error.is_none(), || format!("not published: {:?}", reconciled.error))?;
    ensure(plan.diagnostics.iter().all(|found| found.code != Code::Waiting), || format!("{:?}", plan.diagnostics))?;
    ensure(model.pods.all.len() as u64 == 2 * spec["shards"].as_u64().unwrap_or(1), || "pods are missing".into())?;
    let is_accepted =
        |object: &Object| plan.fragment(&Owner::Object(object.id.clone())).is_some_and(|it| it.is_accepted());
    for pod in model.pods.all.values() {
        ensure(spec["version"] == format!("v{}", pod.template.version), || "a pod runs another version".into())?;
        let stored = read(&pod.template.mounted_now(&model.api), pod.template.version);
        ensure(stored.refusal.is_none(), || "the server still refuses what is published".into())?;
        ensure(pod.running.as_ref().is_some_and(|running| running.marks == stored.marks), || "a pod is behind".into())?;
        // The files name no UID, so after a crash a rejected object may inherit the revision of a deleted namesake.
        let may_inherit = |object: &Object| model.tally.contains_key("crashes") && !is_accepted(object);
        let is_of = |mark: &str, object: &Object| {
            mark.starts_with(&object.mark)
                || (may_inherit(object) && mark.starts_with(&format!("mark_{}_", object.id.name)))
        };
        let is_wanted = |mark: &String| model.tenants.objects.values().any(|object| is_of(mark, object));
        ensure(stored.marks.iter().all(is_wanted), || "a deleted object still runs".into())?;
    }
    let of_kind = |kind| model.tenants.objects.values().filter(move |object| object.id.kind == kind);
    let files =
        |object: &Object| plan.fragment(&Owner::Object(object.id.clone())).into_iter().flat_map(|it| it.rule_files());
    for rule in of_kind(Kind::PrometheusRule).filter(|rule| is_accepted(rule)) {
        let text = String::from_iter(files(rule).map(|(_, file)| String::from_utf8_lossy(file)));
        let has_stamp = |object: &Object| text.contains(&stamp(&object.newest_mark())) == is_accepted(object);
        let running = of_kind(Kind::AlertOverride).filter(|object| files(object).next().is_some());
        let is_right = of_kind(Kind::AlertOverride).all(has_stamp) && text.matches("stamp_").count() == running.count();
        ensure(is_right, || format!("{} does not have just the overrides that run", rule.id))?;
    }
    let running = model.pods.running_everywhere();
    for object in model.tenants.objects.values() {
        let fragment = plan.fragment(&Owner::Object(object.id.clone())).ok_or("an object has no verdict")?;
        let is_right = match (object.quality, fragment.verdict) {
            (Quality::Sound | Quality::ForOneVersion, Verdict::Accepted) => running.contains(&object.newest_mark()),
            (Quality::Sound, Verdict::Rejected) => !object.has_secret,
            (Quality::Invalid | Quality::Poisoned | Quality::ForOneVersion, Verdict::Rejected) => true,
            (Quality::Invalid | Quality::Poisoned, Verdict::Accepted) | (_, Verdict::Waiting) => false,
        };
        ensure(is_right, || format!("{} is {:?}: {:?}", object.id, object.quality, fragment.diagnostics))?;
    }
    Ok(())
}
