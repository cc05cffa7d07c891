//! ScrapeConfigs: one job, much as Prometheus itself would have it.

use narthex_api::ObjectId;
use narthex_api::scrape_config::ScrapeConfigSpec;
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::version::{Version, v};

use super::job::Context;
use super::listed::leave_out_unusable;
use super::provenance::{Job, Reason, Relabelings};
use super::rules::{remember_job, replace, set};
use super::settings::ScrapeSettings;
use crate::config::gate::Gate;
use crate::config::http::Client;
use crate::config::loader::{Key, key_of};
use crate::config::prometheus::discovery;
use crate::config::prometheus::value::{ALLOW_UTF8, escaping_scheme};
use crate::config::relabel::{self, Names};
use crate::config::{Mapping, Scope};

const ESCAPING: &Key = key_of!(JOB.metric_name_escaping_scheme);
/// The key is older, but until this release its value `utf8` needed a feature flag.
const VALIDATION_SCHEMES: Version = v(3, 0);
/// Before this, a job with legacy names inherits a global `allow-utf-8` and is then refused for it.
const ESCAPING_FOLLOWS_VALIDATION: Version = v(3, 7);

pub fn render(id: &ObjectId, spec: &ScrapeConfigSpec, settings: &ScrapeSettings, scope: &mut Scope) -> Result<Job> {
    let mut context = Context::new(id, &spec.options, settings, scope)?;
    let mut job = Mapping::new().with("job_name", format!("scrapeConfig/{}/{}", id.namespace, id.name));
    job.extend(name_schemes(&mut context, spec, scope)?).extend(context.honor(&spec.honor, scope));
    job.extend(context.timing(("scrapeInterval", &spec.scrape_interval), &spec.scrape_timeout, scope)?);
    job.set("metrics_path", &spec.metrics_path).set("params", &spec.params);
    job.set_text("scheme", spec.scheme.as_deref().map(str::to_lowercase));
    job.set(
        "enable_compression",
        scope.since("enableCompression", key_of!(JOB.enable_compression), &spec.enable_compression),
    );
    let client = Client {
        tls: spec.tls_config.as_ref().filter(|tls| **tls != Default::default()),
        proxy: Some(&spec.proxy),
        enable_http2: spec.enable_http2,
        capital_http2: true,
        ..Client::from(&spec.credentials)
    };
    job.extend(context.client(&client, scope)?);
    job.extend(context.options(&spec.options, &spec.scrape_protocols, spec.body_size_limit.as_ref(), scope)?);
    job.extend(discovery::render(&spec.discoveries, context.names, scope)?);

    let mut own = Relabelings::default();
    own.add(Reason::Labels, spec.job_name.iter().map(|name| replace(set("job", name))));
    own.append(context.rules("relabelings", &spec.relabelings, scope)?);
    let mut rules = Relabelings::default();
    rules.add(Reason::Labels, [remember_job()]).append(context.target_rules(own, scope));
    let own = context.rules("metricRelabelings", &spec.metric_relabelings, scope)?;
    let mut job = Job::new(job, rules, context.between(&context.class.metric_relabelings, own), scope);
    leave_out_unusable(&mut job.config, |group, place| format!("staticConfigs[{group}].targets[{place}]"), scope);
    Ok(job.sharded(|job| settings.sharding.split_unless_done(job, Some(scope.namespace))))
}

/// A job's own validation scheme also judges the rules that the workload adds to it.
fn name_schemes(context: &mut Context, spec: &ScrapeConfigSpec, scope: &mut Scope) -> Result<Mapping> {
    let validation = scope.since("nameValidationScheme", VALIDATION_SCHEMES, &spec.name_validation_scheme);
    let validation = validation.map(|scheme| scheme.to_lowercase());
    let mut escaping = escaping_scheme(&spec.name_escaping_scheme, scope);
    let settings = context.settings;
    if escaping.is_none() && scope.knows(ESCAPING) && settings.inherits_wrong_escaping(validation.as_deref(), scope) {
        escaping = Some("underscores".into());
    }
    context.names = settings.names(validation.as_deref(), ("nameEscapingScheme", escaping.as_deref()), scope)?;

    let class = context.class;
    let enforced = context.enforced_label();
    let mut inherited = class.relabelings.iter().chain(&class.metric_relabelings).chain(&enforced);
    if validation.is_some() && inherited.any(|rule| relabel::check(rule, context.names, scope).is_err()) {
        let message = "cannot be Legacy, since the workload adds rules with UTF-8 label names to this job";
        return Err(scope.error(Code::ConflictingFields, "nameValidationScheme", message).hint("remove it"));
    }
    Ok(Mapping::new().with("metric_name_validation_scheme", validation).with("metric_name_escaping_scheme", escaping))
}

impl ScrapeSettings {
    /// The label names of a job with these schemes of its own, in Prometheus's spelling.
    pub(super) fn names(
        &self,
        validation: Option<&str>,
        (escaping_field, escaping): (&str, Option<&str>),
        scope: &Scope,
    ) -> Result<Names> {
        let is_legacy = validation.map_or(self.legacy_names, |scheme| scheme == "legacy");
        if escaping.map_or(self.inherits_wrong_escaping(validation, scope), |scheme| is_legacy && scheme == ALLOW_UTF8)
        {
            let message = "cannot allow UTF-8 where names are validated the legacy way";
            return Err(scope.error(Code::ConflictingFields, escaping_field, message).hint("escape with underscores"));
        }
        Ok(Names::of(scope, is_legacy))
    }

    fn inherits_wrong_escaping(&self, validation: Option<&str>, scope: &Scope) -> bool {
        let inherits = |version| Gate::from(ESCAPING).admits(version) && version < ESCAPING_FOLLOWS_VALIDATION;
        validation == Some("legacy") && self.escapes_nothing && (inherits(scope.version) || inherits(scope.newest))
    }
}
