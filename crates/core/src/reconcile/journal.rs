//! Keeps a workload's [`Journal`] up to date, and stores it in a Secret that exists only while it has entries.

use std::io::Read;
use std::sync::Arc;

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

use crate::cost::budget::Ledger;
use crate::observed::Pod;
use crate::plan::{
    Capacity, Changes, Files, HeldFor, History, Journal, KeptSince, Owner, Plan, Refusal, Revision, Revisions, gzip,
    is_same,
};

const FILE: &str = "journal-v1.json.gz";
/// Beyond this, what the pods last loaded is kept in memory alone.
const LAST_LOADED_BYTES: usize = 2 << 20;
/// In seconds.
const RETRY_POSTPONEMENT: i64 = 60;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Entries {
    last_loaded: Vec<(Owner, Option<Arc<Revision>>)>,
    refused: Vec<(Owner, Refusal)>,
    kept: Vec<(Owner, KeptSince)>,
    held_for: Option<HeldFor>,
    #[serde(skip_serializing_if = "Ledger::is_empty")]
    ledger: Ledger,
}

/// The Secret's files. There are none where it should not exist.
pub fn encode(journal: &Journal) -> Files {
    let Journal { last_loaded, refused, kept, held_for, ledger } = journal.clone();
    let mut entries = Entries {
        last_loaded: Vec::from_iter(last_loaded),
        refused: Vec::from_iter(refused),
        kept: Vec::from_iter(kept),
        held_for,
        ledger,
    };
    let size: usize = entries.last_loaded.iter().filter_map(|(_, revision)| revision.as_ref()).map(|it| it.size).sum();
    if size > LAST_LOADED_BYTES {
        entries.last_loaded.clear();
    }
    // What does not fit goes in the order of its worth.
    let economies: [fn(&mut Entries); 4] =
        [|_| {}, |it| it.last_loaded.clear(), |it| it.refused.truncate(200), |it| it.kept.truncate(5000)];
    for economise in economies {
        economise(&mut entries);
        let Entries { last_loaded, refused, kept, held_for, ledger } = &entries;
        if last_loaded.is_empty() && refused.is_empty() && kept.is_empty() && held_for.is_none() && ledger.is_empty() {
            break;
        }
        let content = gzip(&serde_json::to_vec(&entries).unwrap_or_default());
        if content.len() <= Capacity::KUBERNETES.full() {
            return Files::from([(FILE.to_owned(), content)]);
        }
    }
    Files::new()
}

/// A journal that is damaged counts as empty: the published files hold all that must not be lost.
pub fn decode(files: &Files) -> Journal {
    let read = |content: &Arc<[u8]>| {
        let mut text = Vec::new();
        GzDecoder::new(&content[..]).take(64 << 20).read_to_end(&mut text).ok()?;
        serde_json::from_slice::<Entries>(&text).ok()
    };
    let Entries { last_loaded, refused, kept, held_for, ledger } = files.get(FILE).and_then(read).unwrap_or_default();
    Journal {
        last_loaded: last_loaded.into_iter().collect(),
        refused: refused.into_iter().collect(),
        kept: kept.into_iter().collect(),
        held_for,
        ledger,
    }
}

/// Takes in the revisions that the cluster's files hold. An owner that they lack keeps what is known of it, so that a
/// deleted Secret is written again whole, unless no pod has ever loaded it.
pub fn adopt(history: &mut History, found: Revisions) {
    let History { published, journal, .. } = history;
    published.retain(|owner, _| found.contains_key(owner) || !matches!(journal.last_loaded.get(owner), Some(None)));
    for (owner, mut revision) in found {
        if is_same(history.published.get(&owner), Some(&revision)) {
            continue;
        }
        let noted = history.journal.kept.get(&owner).and_then(|kept| kept.origin.clone());
        if let Some(origin) = noted.filter(|_| revision.origin.is_none()) {
            Arc::make_mut(&mut revision).origin = Some(origin);
        }
        history.published.insert(owner, revision);
    }
}

/// Records what a plan is about to do.
pub fn note(history: &mut History, plan: &Plan, changes: &Changes, can_back_out: bool) {
    let History { published, journal, set_aside } = history;
    let is_unaccepted = |owner: &Owner| plan.fragment(owner).is_some_and(|fragment| !fragment.is_accepted());
    let has_revision = |owner: &Owner| plan.fragment(owner).is_some_and(|fragment| fragment.revision.is_some());
    let is_back = |owner: &Owner| published.contains_key(owner) && has_revision(owner);
    set_aside.retain(|owner, _| plan.fragment(owner).is_some() && !is_back(owner));
    // Without the earlier configuration, backing a change out would remove its owner altogether.
    if can_back_out && (plan.config.is_none() || published.contains_key(&Owner::Workload)) {
        for (owner, revision) in &changes.new {
            let before = published.get(owner);
            if !is_same(before, Some(revision)) {
                journal.last_loaded.entry(owner.clone()).or_insert_with(|| before.cloned());
            }
        }
    }
    journal.last_loaded.retain(|owner, _| plan.fragment(owner).is_some());
    journal.refused.retain(|owner, _| is_unaccepted(owner));
    // A revision whose time is up stays on record until it has left the files, or a restart would give it more.
    journal.kept.retain(|owner, _| is_unaccepted(owner) && published.contains_key(owner));
    let kept = plan.owners_where(|fragment| fragment.kept.is_some());
    journal.kept.extend(kept.filter_map(|(owner, fragment)| Some((owner, (**fragment.kept.as_ref()?).clone()))));
}

/// Has what other pods refused tried again once those are gone: the new ones may have the file or the feature it needs.
/// No retry is due while no pod is ready, since it could keep them all from starting.
pub fn schedule_retries(journal: &mut Journal, pods: &[Pod], now: i64) {
    if !pods.iter().any(|pod| pod.is_ready) {
        let due = journal.refused.values_mut().filter_map(|it| it.retry_at.as_mut()).filter(|due| **due <= now);
        return due.for_each(|due| *due = now + RETRY_POSTPONEMENT);
    }
    if !pods.iter().all(|pod| pod.is_ready) {
        return;
    }
    for refusal in journal.refused.values_mut() {
        if pods.iter().all(|pod| pod.revision != refusal.pod_revision) {
            refusal.pod_revision.clone_from(&pods[0].revision);
            (refusal.retries, refusal.retry_at) = (0, Some(now));
        }
    }
}
