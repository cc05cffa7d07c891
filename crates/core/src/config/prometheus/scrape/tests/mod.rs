//! Each test renders an object under a workload, and runs the rules that come out where it can.

mod additional_jobs;
mod discoveries;
mod isolation;
mod monitors;
mod provenance;
mod shards;
mod versions;

use std::collections::BTreeMap;

use narthex_api::prometheus::CommonSpec;
use narthex_api::{Kind, Labels, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic};
use narthex_syntax::version::{Version, v};
use serde_json::{Value, json};

use super::{Job, ScrapeSettings, additional, jobs};
use crate::config::relabel::{Outcome, apply};
use crate::config::{Scope, SourceData, SourceId, SourceKind};
use crate::options::Options;

/// A workload in the namespace `ops`, for objects in `team`.
struct Bench {
    common: CommonSpec,
    version: Version,
    newest: Version,
    daemon_set: bool,
    sources: BTreeMap<SourceId, SourceData>,
}

fn workload(spec: Value) -> Bench {
    Bench {
        common: serde_json::from_value(spec).unwrap(),
        version: v(3, 5),
        newest: v(3, 5),
        daemon_set: false,
        sources: [].into(),
    }
}

fn plain() -> Bench {
    workload(json!({"scrapeInterval": "30s"}))
}

fn key(key: &str) -> Value {
    json!({"name": "values", "key": key})
}

impl Bench {
    fn at(self, version: Version) -> Self {
        self.spanning(version, version)
    }

    fn spanning(self, version: Version, newest: Version) -> Self {
        Self { version, newest, ..self }
    }

    fn scope(&self, namespace: &'static str) -> Scope<'_> {
        Scope::spanning(namespace, self.version, self.newest, &self.sources)
    }

    fn secret(mut self, namespace: &str, key: &str, value: &str) -> Self {
        let id = SourceId::new(SourceKind::Secret, namespace, "values");
        self.sources.entry(id).or_default().insert(key.into(), value.into());
        self
    }

    fn settings(&self, scope: &mut Scope) -> ScrapeSettings {
        let owner = ObjectId::new(Kind::Prometheus, "ops", "main");
        ScrapeSettings::new(&owner, &self.common, self.daemon_set, &Options::default(), scope).unwrap()
    }

    fn render(&self, kind: Kind, spec: Value) -> (Option<Vec<Value>>, Vec<Diagnostic>) {
        let (jobs, diagnostics) = self.typed(kind, spec);
        (jobs.map(|jobs| jobs.into_iter().map(|job| job.config).collect()), diagnostics)
    }

    fn typed(&self, kind: Kind, spec: Value) -> (Option<Vec<Job>>, Vec<Diagnostic>) {
        let settings = self.settings(&mut self.scope("ops"));
        let object = json!({"metadata": {"namespace": "team", "name": "shop"}, "spec": spec});
        let mut scope = self.scope("team");
        let result = jobs(&Resource::from_object(kind, &object), &settings, &mut scope);
        let (jobs, trace) = scope.finish(result);
        (jobs, trace.diagnostics)
    }

    fn job(&self, kind: Kind, spec: Value) -> Value {
        let (jobs, diagnostics) = self.render(kind, spec);
        jobs.unwrap_or_else(|| panic!("rejected: {diagnostics:?}")).remove(0)
    }

    fn endpoint(&self, endpoint: Value) -> Value {
        self.job(Kind::ServiceMonitor, monitor(endpoint))
    }

    #[track_caller]
    fn rejects(&self, kind: Kind, spec: Value, code: Code, path: &str) -> Diagnostic {
        let (jobs, mut diagnostics) = self.render(kind, spec);
        assert_eq!(jobs, None, "{path} was accepted");
        assert_eq!((diagnostics[0].code, diagnostics[0].path.as_str()), (code, path), "{}", diagnostics[0]);
        diagnostics.remove(0)
    }

    fn additional(&self) -> (Vec<Value>, Vec<Diagnostic>) {
        let mut scope = self.scope("ops");
        let settings = self.settings(&mut scope);
        let (jobs, _) = additional(&self.common, &settings, &mut scope);
        (jobs, scope.finish(Ok(())).1.diagnostics)
    }
}

fn monitor(endpoint: Value) -> Value {
    json!({"selector": {}, "endpoints": [endpoint]})
}

/// The labels that a shard ends with for a target, if it keeps it.
fn relabel(rules: &Value, shard: u32, labels: &[(&str, &str)]) -> Option<Labels> {
    let rules: Vec<Value> = serde_json::from_str(&rules.to_string().replace("$(SHARD)", &shard.to_string())).unwrap();
    match apply(&rules, labels.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect()) {
        Outcome::Kept(labels) => Some(labels),
        Outcome::Dropped { .. } => None,
    }
}

fn target(job: &Value, labels: &[(&str, &str)]) -> Option<Labels> {
    relabel(&job["relabel_configs"], 0, &[&[("__address__", "10.0.0.1:80")], labels].concat())
}
