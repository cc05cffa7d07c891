//! All of `prometheus.yaml` but its scrape jobs: what comes from the workload's own spec.

mod alerting;
mod azure;
mod global;
mod remote;
mod storage;
mod telemetry;
#[cfg(test)]
mod tests;

pub use alerting::render as alerting;
pub use global::{LOG_DIR, in_log_volume};
use narthex_api::ObjectId;
use narthex_api::prometheus::{CommonSpec, PrometheusAgentSpec, PrometheusSpec};
use narthex_schema::diagnostic::Result;
use narthex_syntax::version::v;
pub use remote::thanos_remote_write;
use serde_json::{Map, Value};

use super::shards::Tenants;
use crate::config::relabel::Names;
use crate::config::{Mapping, Scope};
use crate::options::Options;

/// `rule_dirs` are the folders in the pod that hold the rule files.
pub fn prometheus(
    owner: &ObjectId,
    spec: &PrometheusSpec,
    rule_dirs: &[String],
    options: &Options,
    scope: &mut Scope,
) -> Result<Mapping> {
    let mut global = global::common(owner, &spec.common, options, scope)?;
    global.extend(global::rules_and_queries(spec, scope)?);
    let mut file = shared(global, &spec.common, scope)?;
    if spec.rule_selectors.selection().objects.is_some() {
        let shards = spec.common.shards.unwrap_or(1).max(1).unsigned_abs();
        let names = Tenants::of(&spec.common).map_or_else(|| vec!["*.yaml".into()], |_| Tenants::file_patterns(shards));
        let patterns = rule_dirs.iter().flat_map(|folder| names.iter().map(move |name| format!("{folder}/{name}")));
        file.set("rule_files", patterns.collect::<Vec<_>>());
    }
    Ok(file.with("storage", storage::server(spec, scope)?))
}

pub fn agent(owner: &ObjectId, spec: &PrometheusAgentSpec, options: &Options, scope: &mut Scope) -> Result<Mapping> {
    let global = global::common(owner, &spec.common, options, scope)?;
    Ok(shared(global, &spec.common, scope)?.with("storage", storage::agent(&spec.common, scope)?))
}

fn shared(global: Mapping, spec: &CommonSpec, scope: &mut Scope) -> Result<Mapping> {
    let mut file = Mapping::new().with("global", global);
    if let Some(runtime) = scope.since("runtime", v(2, 53), &spec.runtime) {
        file.set("runtime", Mapping::new().with("gogc", runtime.go_gc));
    }
    Ok(file)
}

/// The sections about other servers, which the two functions above leave out. An agent has no `server` spec.
pub fn connections(spec: &CommonSpec, server: Option<&PrometheusSpec>, scope: &mut Scope) -> Result<Mapping> {
    let mut file = Mapping::new();
    file.set("remote_write", remote::write(&spec.remote_write, names(spec, scope), scope)?);
    file.set("otlp", scope.optional("otlp", &spec.otlp, |scope, otlp| telemetry::otlp(otlp, spec, scope))?);
    if let Some(tracing) = scope.since("tracingConfig", v(2, 34), &spec.tracing_config) {
        file.set("tracing", scope.at("tracingConfig", |scope| telemetry::tracing(tracing, scope))?);
    }
    if let Some(server) = server {
        file.set("alerting", alerting::render(server, scope)?);
        file.set("remote_read", remote::read(&server.remote_read, scope)?);
    }
    Ok(file)
}

fn has_legacy_names(spec: &CommonSpec) -> bool {
    spec.name_validation_scheme.as_deref() == Some("Legacy")
}

fn names(spec: &CommonSpec, scope: &Scope) -> Names {
    Names::of(scope, has_legacy_names(spec))
}

/// A block that turns something on by being there, even with nothing in it.
fn switch(key: &str, block: Mapping) -> Mapping {
    Mapping(Map::from_iter([(key.to_owned(), Value::Object(block.0))]))
}
