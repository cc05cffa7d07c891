//! Fits jobs that were rendered earlier to the workload as it is now: its enforcement, its shards and its version.
//!
//! Their spec is gone, so this works on the jobs themselves. It only ever tightens. What a scrape class gave them stays
//! as it was, but for credentials that it now withholds.

use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::json::{entries, items, text};
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::additional::check_job;
use super::class::withdraw_credentials;
use super::job::{GLOBAL_LIMITS, HONOR_TIMESTAMPS, LIMITS};
use super::monitor::asset_owners;
use super::rules::SOCKET;
use super::settings::{Enforced, ScrapeSettings};
use super::sharding;
use crate::config::Scope;
use crate::config::http::PROMETHEUS;
use crate::config::loader::{Origin, key_of};
use crate::config::prometheus::discovery::WITHOUT_REGION;
use crate::config::prometheus::value::bytes;

/// The jobs of a monitor, Probe or ScrapeConfig.
pub fn jobs(published: &[Value], id: &ObjectId, settings: &ScrapeSettings, scope: &mut Scope) -> Result<Vec<Value>> {
    let mut jobs = Vec::new();
    for mut job in published.iter().filter(|job| job.is_object()).cloned() {
        let split_by = sharding::unsplit(&mut job);
        enforce(&mut job, id, settings, scope)?;
        check_job(&mut job, Origin::Kept, settings, scope)?;
        jobs.push(match split_by {
            Some(label) => settings.sharding.split(job, &label, Some(&id.namespace)),
            None => settings.sharding.split_unless_done(job, Some(&id.namespace)),
        });
    }
    settings.keep_secrets(&jobs, scope)?;
    Ok(jobs)
}

/// Those of these additional jobs that still load.
pub fn additional(published: &[Value], settings: &ScrapeSettings, scope: &mut Scope) -> Vec<Value> {
    let fit = |mut job: Value| {
        sharding::unsplit(&mut job);
        check_job(&mut job, Origin::KeptFile, settings, &mut scope.trial()).ok()?;
        Some(settings.sharding.split_unless_done(job, None))
    };
    published.iter().filter(|job| job.is_object()).cloned().filter_map(fit).collect()
}

/// What published jobs do that a new object may be refused.
pub fn precedents(published: &str) -> Vec<String> {
    const LISTS: [&str; 2] = ["ec2_sd_configs", "lightsail_sd_configs"];
    // Most have neither, and need not be parsed.
    if !LISTS.iter().any(|list| published.contains(list)) {
        return Vec::new();
    }
    let jobs = yaml::parse_config(published).unwrap_or_default();
    let mut discoveries = items(&jobs).iter().flat_map(|job| LISTS.iter().flat_map(move |list| items(&job[list])));
    Vec::from_iter(discoveries.any(|discovery| discovery["region"].is_null()).then(|| WITHOUT_REGION.to_owned()))
}

fn enforce(job: &mut Value, id: &ObjectId, settings: &ScrapeSettings, scope: &Scope) -> Result<()> {
    // Without `..`, so that a new kind of enforcement does not compile until it is applied here too.
    let Enforced {
        limits,
        body_size,
        namespace_label: _,
        exclusions: _,
        own_namespace_only,
        no_honor_labels,
        no_honor_timestamps,
        no_files,
    } = &settings.enforced;

    for ((_, key), limit) in LIMITS.into_iter().zip(limits) {
        let Some(limit) = limit.filter(|limit| *limit > 0 && scope.knows(key)) else { continue };
        // A job without a limit inherits that of the global section, where there is one.
        if job[key.name].as_i64().map_or(scope.version < GLOBAL_LIMITS, |own| own <= 0 || own > limit) {
            job[key.name] = limit.into();
        }
    }
    if let Some(limit) = body_size.as_deref().filter(|_| scope.knows(key_of!(JOB.body_size_limit))) {
        let [own, allowed] = [text(&job["body_size_limit"]), limit].map(|size| bytes(size).filter(|bytes| *bytes > 0));
        if allowed.is_some() && (own.is_none() || own > allowed) {
            job["body_size_limit"] = limit.into();
        }
    }
    if *no_honor_labels && job["honor_labels"] == true {
        job["honor_labels"] = false.into();
    }
    if *no_honor_timestamps && scope.knows(HONOR_TIMESTAMPS) {
        job["honor_timestamps"] = false.into();
    }
    withdraw_credentials(job, settings.classes(), &id.namespace);
    if let Some(rule) = settings.enforced.socket_rule(scope).filter(|denial| may_use_socket(job, denial, settings)) {
        job["relabel_configs"] = items(&job["relabel_configs"]).iter().chain([&rule]).cloned().collect();
    }
    if let Some(rule) = settings.enforced.label_rule(id) {
        for key in ["relabel_configs", "metric_relabel_configs"] {
            if items(&job[key]).last() != Some(&rule) {
                job[key] = items(&job[key]).iter().chain([&rule]).cloned().collect();
            }
        }
    }
    // A ScrapeConfig has no namespace selector, and no field for a file.
    if id.kind == Kind::ScrapeConfig {
        return Ok(());
    }
    if *own_namespace_only && let Some(Value::Array(discoveries)) = job.get_mut("kubernetes_sd_configs") {
        for discovery in discoveries.iter_mut().filter(|discovery| discovery.is_object()) {
            discovery["namespaces"] = json!({"names": [id.namespace]});
        }
    }
    if *no_files && names_own_file(job, settings) {
        return Err(scope.error(Code::Forbidden, "", "reads a file of the Prometheus container"));
    }
    let is_lent = |owner: &str| owner == &*id.namespace || settings.classes().iter().any(|class| class.home == owner);
    if !files(job).flat_map(asset_owners).all(is_lent) {
        return Err(scope.error(Code::Forbidden, "", "reads the mounted copy of another namespace's Secret"));
    }
    Ok(())
}

/// Whether the job lacks the rule that denies sockets, or a rule of its own can undo that.
fn may_use_socket(job: &Value, denial: &Value, settings: &ScrapeSettings) -> bool {
    let rules = items(&job["relabel_configs"]);
    let is_of_class = |rule: &Value| settings.classes().iter().any(|class| class.relabelings.contains(rule));
    let undoes = |rule: &Value| {
        let target = text(&rule["target_label"]);
        (target == SOCKET || target.contains('$') || rule["action"] == "labelmap") && !is_of_class(rule)
    };
    rules.iter().rposition(|rule| rule == denial).is_none_or(|place| rules[place + 1..].iter().any(undoes))
}

/// The files that a monitor's fields can put into a job.
fn files(job: &Value) -> impl Iterator<Item = &str> {
    let tls = entries(&job["tls_config"]).filter(|(key, _)| key.ends_with("_file")).map(|(_, path)| text(path));
    tls.chain(job["bearer_token_file"].as_str())
}

/// Whether the job reads a file that is neither a mounted Secret of its own nor its scrape class's.
fn names_own_file(job: &Value, settings: &ScrapeSettings) -> bool {
    let is_of_class = |path: &str| {
        let mut files = settings.classes().iter().map(|class| &class.tls_files);
        files.any(|files| [&files.ca_file, &files.cert_file, &files.key_file].iter().any(|file| *file == path))
    };
    let is_asset = |path: &str| path.rsplit_once('/').is_some_and(|(folder, _)| folder == PROMETHEUS.assets);
    !job["bearer_token_file"].is_null() || files(job).any(|path| !is_asset(path) && !is_of_class(path))
}
