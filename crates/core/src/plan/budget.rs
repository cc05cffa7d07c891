//! Applies the hold on a monitor that has grown past its namespace's budget.

use std::sync::Arc;

use narthex_syntax::json::items;
use narthex_syntax::yaml;
use serde_json::Value;

use super::fragment::{Fragment, Verdict, job_list};
use super::revision::Revision;
use crate::cost::budget::Hold;

/// The same jobs under the hold's limit. `None` where none run.
pub(super) fn held_back(fragment: &Fragment, hold: &Hold) -> Option<Fragment> {
    let revision = fragment.revision.as_ref()?;
    let mut jobs = read_jobs(&revision.text())?;
    for job in jobs.iter_mut().filter(|job| job.is_object()) {
        let own = job["sample_limit"].as_u64().filter(|own| *own > 0);
        job["sample_limit"] = own.map_or(hold.sample_limit, |own| own.min(hold.sample_limit)).into();
    }
    let mut held = fragment.overruled(Verdict::Rejected, None);
    // An object that is rejected anyway keeps its own reason.
    let place = if fragment.is_accepted() { 0 } else { held.diagnostics.len() };
    held.diagnostics.insert(place, hold.diagnostic());
    held.kept.clone_from(&fragment.kept);
    held.revision = Some(Arc::new(Revision::new(job_list(jobs), revision.assets.clone(), revision.origin.clone())));
    Some(held)
}

/// Not as a configuration, in which a number such as `1.0e-6` would become text, and Prometheus would refuse the job.
fn read_jobs(text: &str) -> Option<Vec<Value>> {
    let list = yaml::documents(text).next().transpose().ok()?.map(|it| it.value).unwrap_or_default();
    Some(items(&list).to_vec())
}
