//! Probes: one job, which scrapes the prober with each target as a parameter.

use std::net::IpAddr;

use narthex_api::ObjectId;
use narthex_api::monitor::{IngressTargets, ProbeSpec, StaticTargets};
use narthex_schema::diagnostic::{Code, Result};

use super::job::Context;
use super::listed::leave_out_unusable;
use super::provenance::{Job, Reason, Relabelings};
use super::rules::{self, copy, extract, remember_job, replace, set};
use super::settings::ScrapeSettings;
use crate::config::http::{Client, PROMETHEUS};
use crate::config::relabel::bad_label_name;
use crate::config::{Mapping, Scope, Setting};

pub(super) const TARGET: &str = "__param_target";

/// The discovery, the rules that turn what it finds into `__param_target`, and the object's own rules.
type Targets = (Mapping, Relabelings, Relabelings);

pub fn render(id: &ObjectId, spec: &ProbeSpec, settings: &ScrapeSettings, scope: &mut Scope) -> Result<Job> {
    let context = Context::new(id, &spec.options, settings, scope)?;
    let Some(prober) = &spec.prober else {
        return Err(scope.error(Code::MissingField, "prober", "is missing").hint("set prober.url to its host:port"));
    };
    if !is_address(&prober.url) {
        let error = scope.error(Code::InvalidUrl, "prober.url", "is not a host or host:port");
        return Err(error.hint("give the scheme in prober.scheme and the path in prober.path"));
    }
    let mut job = Mapping::new().with("job_name", format!("probe/{}/{}", id.namespace, id.name));
    job.set("honor_timestamps", context.default_honor_timestamps(scope));
    job.extend(context.timing(("interval", &spec.interval), &spec.scrape_timeout, scope)?);
    job.set("metrics_path", if prober.path.is_empty() { "/probe" } else { &prober.path });
    job.set_text("scheme", prober.scheme.as_deref().map(str::to_lowercase)).set("params", params(spec, scope));
    job.extend(scope.at("prober", |scope| PROMETHEUS.proxy(&prober.proxy, scope))?);
    let tls = spec.tls_config.as_ref().filter(|tls| **tls != Default::default());
    job.extend(context.client(&Client { tls, ..Client::from(&spec.client) }, scope)?);
    job.extend(context.options(&spec.options, &spec.scrape_protocols, None, scope)?);

    let (discovery, to_target, own) = targets(&context, spec, scope)?;
    let mut rules = Relabelings::default();
    rules
        .add(Reason::Labels, [remember_job()])
        .add(Reason::Labels, (!spec.job_name.is_empty()).then(|| set("job", &spec.job_name).into_value()))
        .append(to_target)
        .add(Reason::Prober, [copy(&[TARGET], "instance"), set("__address__", &prober.url)].map(Setting::into_value))
        .append(context.target_rules(own, scope));
    let own = context.rules("metricRelabelings", &spec.metric_relabelings, scope)?;
    job.extend(discovery);
    let mut job = Job::new(job, rules, context.between(&context.class.metric_relabelings, own), scope);
    leave_out_unusable(&mut job.config, |_, place| format!("targets.staticConfig.static[{place}]"), scope);
    // The address is the prober's for them all.
    Ok(job.sharded(|job| settings.sharding.split(job, TARGET, Some(scope.namespace))))
}

fn params(spec: &ProbeSpec, scope: &mut Scope) -> Mapping {
    let mut params = Mapping::new().with("module", (!spec.module.is_empty()).then_some([&spec.module]));
    for (index, param) in spec.params.iter().enumerate() {
        if param.name.0 == "module" && !spec.module.is_empty() {
            scope.warn(Code::NoEffect, &format!("params[{index}]"), "has no effect, since module is set");
        } else {
            params.set(&param.name, &param.values);
        }
    }
    params
}

fn targets(context: &Context, spec: &ProbeSpec, scope: &mut Scope) -> Result<Targets> {
    match (&spec.targets.static_config, &spec.targets.ingress) {
        (Some(targets), ingress) => {
            if ingress.is_some() {
                scope.warn(Code::NoEffect, "targets.ingress", "has no effect, since staticConfig is set");
            }
            scope.at("targets.staticConfig", |scope| listed(context, targets, scope))
        }
        (None, Some(targets)) => scope.at("targets.ingress", |scope| ingresses(context, targets, scope)),
        (None, None) => Err(scope
            .error(Code::MissingField, "targets", "names nothing to probe")
            .hint("set staticConfig or ingress")),
    }
}

fn listed(context: &Context, targets: &StaticTargets, scope: &mut Scope) -> Result<Targets> {
    if let Some(name) = targets.labels.keys().find(|name| !context.names.is_label(name)) {
        return Err(bad_label_name("labels", name, scope));
    }
    let mut labels = targets.labels.clone();
    labels.entry("namespace".into()).or_insert_with(|| context.id.namespace.to_string());
    let group = Mapping::new().with("targets", &targets.r#static).with("labels", labels);
    let own = context.rules("relabelingConfigs", &targets.relabeling_configs, scope)?;
    let mut rules = Relabelings::default();
    rules.add(Reason::Prober, [copy(&["__address__"], TARGET).into_value()]);
    Ok((Mapping::new().with("static_configs", [group]), rules, own))
}

fn ingresses(context: &Context, targets: &IngressTargets, scope: &mut Scope) -> Result<Targets> {
    let discovery =
        context.settings.cluster.discovery("ingress", &context.namespaces(&targets.namespace_selector, scope));
    let parts = ["__meta_kubernetes_ingress_scheme", "__address__", "__meta_kubernetes_ingress_path"];
    let mut rules = Relabelings::default();
    rules.add(Reason::Selector, rules::select(&targets.selector, "ingress", scope)?);
    rules.add(
        Reason::Prober,
        [
            replace(extract(&parts, "(.+);(.+);(.+)", TARGET, "${1}://${2}${3}").with("separator", ";")),
            copy(&["__meta_kubernetes_namespace"], "namespace").into_value(),
            copy(&["__meta_kubernetes_ingress_name"], "ingress").into_value(),
            replace(extract(&["__address__"], "(.*)", "__tmp_ingress_address", "$1").with("separator", ";")),
        ],
    );
    let own = context.rules("relabelingConfigs", &targets.relabeling_configs, scope)?;
    Ok((Mapping::new().with("kubernetes_sd_configs", [discovery]), rules, own))
}

fn is_address(address: &str) -> bool {
    let is_host = |host: &str| {
        let is_part = |part: &str| {
            (1..64).contains(&part.len())
                && !part.starts_with('-')
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        host.parse::<IpAddr>().is_ok() || host.strip_suffix('.').unwrap_or(host).split('.').all(is_part)
    };
    is_host(address)
        || address.rsplit_once(':').is_some_and(|(host, port)| {
            let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            bracketed.map_or(!host.contains(':') && is_host(host), is_host)
                && port.parse::<u16>().is_ok_and(|port| port > 0)
        })
}
