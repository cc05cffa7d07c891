//! `additionalScrapeConfigs`: jobs in Prometheus's own form, from a Secret.

use std::collections::HashSet;

use narthex_api::prometheus::CommonSpec;
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::duration;
use serde_json::Value;

use super::listed::leave_out_unusable;
use super::settings::ScrapeSettings;
use crate::config::Scope;
use crate::config::loader::{self, Origin};
use crate::config::prometheus::value::yaml_list;

const FIELD: &str = "additionalScrapeConfigs";

/// The jobs that were asked for and cannot be had.
#[derive(Debug, PartialEq)]
pub enum Unusable {
    /// Those of these names.
    Jobs(HashSet<String>),
    /// The list is missing or damaged.
    All,
    /// Its Secret cannot be read at present.
    Unread,
}

impl Unusable {
    pub fn includes(&self, name: &str) -> bool {
        if let Self::Jobs(names) = self { names.contains(name) } else { true }
    }
}

/// The jobs that load. The others are left out and reported, so that the monitors' changes go on.
pub fn additional(common: &CommonSpec, settings: &ScrapeSettings, scope: &mut Scope) -> (Vec<Value>, Unusable) {
    let entries = match yaml_list(FIELD, &common.additional_scrape_configs, scope) {
        Ok(Some(entries)) => entries,
        Ok(None) if common.additional_scrape_configs.is_some() => return (Vec::new(), Unusable::All),
        Ok(None) => Vec::new(),
        Err(error) => {
            let unusable = if error.code == Code::UnreadableReference { Unusable::Unread } else { Unusable::All };
            scope.report(error);
            return (Vec::new(), unusable);
        }
    };
    let (mut jobs, mut names, mut unusable) = (Vec::new(), HashSet::new(), Unusable::Jobs(HashSet::new()));
    for (index, mut entry) in entries.into_iter().enumerate() {
        scope.at(&format!("{FIELD}[{index}]"), |scope| {
            let checked = check_job(&mut entry, Origin::File, settings, scope);
            let Err(error) = checked.and_then(|()| claim_name(&entry, &mut names, scope)) else {
                leave_out_unusable(
                    &mut entry,
                    |group, place| format!("static_configs[{group}].targets[{place}]"),
                    scope,
                );
                let job = settings.sharding.split_unless_done(entry, None);
                settings.sharding.report_one_shard(&job, &scope.path(""), scope);
                return jobs.push(job);
            };
            scope.report(error);
            match (&mut unusable, entry["job_name"].as_str()) {
                (Unusable::Jobs(names), Some(name)) => drop(names.insert(name.to_owned())),
                // An entry without a name may be any of the jobs that ran.
                _ => unusable = Unusable::All,
            }
        });
    }
    (jobs, unusable)
}

/// Whether a job in Prometheus's own form loads under these settings, in each version of the scope, which is at the
/// job. What a version can do without is taken out of it, with a warning.
pub fn check_job(job: &mut Value, origin: Origin, settings: &ScrapeSettings, scope: &mut Scope) -> Result<()> {
    let escaping = "metric_name_escaping_scheme";
    let names =
        settings.names(job["metric_name_validation_scheme"].as_str(), (escaping, job[escaping].as_str()), scope)?;
    loader::prometheus::check_job(job, origin, names, scope)?;
    let [interval, timeout] =
        ["scrape_interval", "scrape_timeout"].map(|key| job[key].as_str().map(duration::prometheus));
    match (interval.transpose(), timeout) {
        (Ok(interval), Some(Ok(timeout))) => settings.check_timeout(("scrape_timeout", timeout), interval, scope),
        _ => Ok(()),
    }
}

fn claim_name(job: &Value, taken: &mut HashSet<String>, scope: &Scope) -> Result<()> {
    let name = &job["job_name"];
    if taken.insert(name.as_str().map_or_else(|| name.to_string(), str::to_owned)) {
        return Ok(());
    }
    Err(scope.error(Code::DuplicateName, "job_name", "is the name of an earlier job").hint("rename one of them"))
}
