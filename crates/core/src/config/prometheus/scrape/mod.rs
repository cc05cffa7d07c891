//! The jobs of `scrape_configs`, from the four scrape kinds and from `additionalScrapeConfigs`.

mod additional;
mod class;
mod job;
pub mod kept;
pub mod kubernetes;
mod ladder;
mod listed;
mod monitor;
mod probe;
mod provenance;
mod rules;
mod scrape_config;
mod settings;
mod sharding;
#[cfg(test)]
mod tests;

use narthex_api::{Kind, Resource};
use narthex_schema::diagnostic::Result;

pub use self::additional::{Unusable, additional, check_job};
pub use self::provenance::{Job, Provenance, Reason};
pub use self::settings::ScrapeSettings;
use crate::config::{Scope, size, variables};

/// The jobs of a ServiceMonitor, PodMonitor, Probe or ScrapeConfig. Other kinds have none.
pub fn jobs(object: &Resource, settings: &ScrapeSettings, scope: &mut Scope) -> Result<Vec<Job>> {
    let jobs = render(object, settings, scope)?;
    settings.keep_secrets(jobs.iter().map(|job| &job.config), scope)?;
    jobs.iter().for_each(|job| settings.sharding.report_one_shard(&job.config, &job.path, scope));
    // The sidecar rewrites the file before Prometheus reads it, and that has to load too.
    for completed in settings.variables.complete(object, scope)? {
        let mut trial = scope.trial();
        render(&completed, settings, &mut trial).map_err(variables::blame)?;
    }
    Ok(jobs)
}

fn render(object: &Resource, settings: &ScrapeSettings, scope: &mut Scope) -> Result<Vec<Job>> {
    let id = &object.id;
    match id.kind {
        Kind::ServiceMonitor => monitor::services(id, &size::decode(object, scope)?, settings, scope),
        Kind::PodMonitor => monitor::pods(id, &size::decode(object, scope)?, settings, scope),
        Kind::Probe => Ok(vec![probe::render(id, &size::decode(object, scope)?, settings, scope)?]),
        Kind::ScrapeConfig => Ok(vec![scrape_config::render(id, &size::decode(object, scope)?, settings, scope)?]),
        _ => Ok(Vec::new()),
    }
}
