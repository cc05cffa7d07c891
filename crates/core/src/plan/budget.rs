//! Applies the hold on a monitor that has grown past its namespace's budget.
//!
//! A comment after the held jobs has the limits that they had before. The published jobs are all that is left of a
//! monitor whose edit is rejected, and they must be able to lose the hold.

use std::sync::Arc;

use narthex_syntax::json::items;
use narthex_syntax::yaml;
use serde_json::Value;

use super::fragment::{Fragment, Verdict, job_list};
use super::revision::{Content, Revision};
use crate::cost::budget::Hold;

/// Begins that comment, which has a JSON list with each job's `sample_limit`.
const NOTE: &str = "# sample limits before the hold: ";

/// The same jobs under the hold's limit. `None` where none run.
pub(super) fn held_back(fragment: &Fragment, hold: &Hold) -> Option<Fragment> {
    let revision = fragment.revision.as_ref()?;
    let mut jobs = read_jobs(&revision.text())?;
    let limits: Value = jobs.iter().map(|job| job["sample_limit"].clone()).collect();
    for job in jobs.iter_mut().filter(|job| job.is_object()) {
        let own = job["sample_limit"].as_u64().filter(|own| *own > 0);
        job["sample_limit"] = own.map_or(hold.sample_limit, |own| own.min(hold.sample_limit)).into();
    }
    let mut held = fragment.overruled(Verdict::Rejected, None);
    // An object that is rejected anyway keeps its own reason first, and then the note on what runs. The hold comes
    // right after those, since a status shows only the first few diagnostics.
    let place = if fragment.is_accepted() { 0 } else { held.diagnostics.len().min(2) };
    held.diagnostics.insert(place, hold.diagnostic());
    held.kept.clone_from(&fragment.kept);
    let content = with_note(jobs, Some(limits.to_string().as_str()));
    held.revision = Some(Arc::new(Revision::new(content, revision.assets.clone(), revision.origin.clone())));
    Some(held)
}

/// The revision as it was before any hold. Whether it is held now is for the ledger to say.
pub(super) fn released(revision: &Arc<Revision>) -> Arc<Revision> {
    without_hold(revision).map_or_else(|| revision.clone(), Arc::new)
}

impl Fragment {
    /// The `sample_limit` that its jobs have without a hold.
    pub fn own_sample_limit(&self) -> Option<i64> {
        let revision = released(self.revision.as_ref()?);
        let jobs = read_jobs(&revision.text())?;
        jobs.first()?["sample_limit"].as_i64()
    }
}

fn without_hold(revision: &Revision) -> Option<Revision> {
    let text = revision.text();
    let limits: Vec<Value> = serde_json::from_str(note_in(&text)?).ok()?;
    let mut jobs = read_jobs(&text)?;
    for (job, limit) in jobs.iter_mut().zip(limits) {
        let job = job.as_object_mut()?;
        if limit.is_null() {
            job.shift_remove("sample_limit");
        } else {
            job.insert("sample_limit".into(), limit);
        }
    }
    Some(Revision::new(job_list(jobs), revision.assets.clone(), revision.origin.clone()))
}

/// What the comment after held jobs says.
pub(super) fn note_in(jobs: &str) -> Option<&str> {
    jobs.lines().next_back()?.strip_prefix(NOTE)
}

/// With no job before it, the comment would be read back as another owner's.
pub(super) fn with_note(jobs: Vec<Value>, note: Option<&str>) -> Content {
    let Some(note) = note.filter(|_| !jobs.is_empty()) else { return job_list(jobs) };
    let text = yaml::to_string(&Value::Array(jobs));
    Content::Jobs(format!("{text}{NOTE}{note}\n").as_str().into())
}

fn read_jobs(text: &str) -> Option<Vec<Value>> {
    Some(items(&yaml::parse_generated(text).ok()?).to_vec())
}
