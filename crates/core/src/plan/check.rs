//! Judges one object on its own, for admission and for `lint`.

use std::sync::Arc;

use narthex_api::{Kind, Resource};
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::version::Version;

use super::fragment::{RenderSettings, Versions};
use super::{Fragment, FragmentPool, Planner};
use crate::config::prometheus::scrape;
use crate::config::rules::overrides::OverrideSettings;
use crate::config::{Scope, SourceId, alertmanager, rules};
use crate::index::{Inputs, SourceStore};
use crate::options::Options;
use crate::workload::Spec;

#[derive(Default)]
pub struct Checked {
    pub diagnostics: Vec<Diagnostic>,
    /// The Secrets and ConfigMaps that it refers to.
    pub sources: Vec<SourceId>,
}

/// An error here holds whichever workload selects the object, and whatever a workload selects.
pub fn check(resource: &Arc<Resource>, options: &Options, sources: &SourceStore) -> Checked {
    let settings = match resource.id.kind {
        kind if kind.is_workload() => return check_workload(resource, options, sources),
        Kind::PrometheusRule => RenderSettings::Rules(rules::RuleSettings::lenient()),
        Kind::AlertmanagerConfig => RenderSettings::Routes(alertmanager::RouteSettings::lenient().into()),
        Kind::AlertOverride => {
            RenderSettings::Overrides(OverrideSettings { rules: rules::RuleSettings::lenient(), home: None })
        }
        Kind::Silence => RenderSettings::Silences(alertmanager::RouteSettings::lenient().into()),
        _ => RenderSettings::Scrape(scrape::ScrapeSettings::lenient().into()),
    };
    Fragment::render(resource.clone(), &settings, Versions::only(Version::ANY), sources).into()
}

/// The verdict of one workload that selects the object. `None` where that workload has an error of its own.
pub fn check_under(inputs: &Inputs, resource: &Arc<Resource>, options: &Options) -> Option<Checked> {
    let Inputs { workload, sources, base, .. } = inputs;
    let (id, version) = (&workload.resource.id, workload.version);
    let scope = &mut Scope::new(&id.namespace, version, sources);
    let settings = match (&workload.spec, resource.id.kind) {
        (_, Kind::AlertOverride) => RenderSettings::Overrides(OverrideSettings {
            rules: crate::lint::rules::settings(workload)?,
            home: Some(id.namespace.clone()),
        }),
        (Spec::Alertmanager(spec), Kind::Silence) => {
            RenderSettings::Silences(alertmanager::silence::settings(id, spec).into())
        }
        (Spec::Prometheus(spec), Kind::PrometheusRule) => {
            RenderSettings::Rules(rules::RuleSettings::for_prometheus(spec, version))
        }
        (Spec::ThanosRuler(spec), _) => RenderSettings::Rules(rules::RuleSettings::for_thanos(spec, version)),
        (Spec::Alertmanager(spec), _) => {
            RenderSettings::Routes(alertmanager::Base::new(id, spec, base.as_deref(), scope).0.ok()?.settings.into())
        }
        _ => RenderSettings::Scrape(
            scrape::ScrapeSettings::new(id, workload.common()?, workload.is_daemon_set(), options, scope).ok()?.into(),
        ),
    };
    Some(Fragment::render(resource.clone(), &settings, Versions::only(version), sources).into())
}

impl From<Fragment> for Checked {
    fn from(fragment: Fragment) -> Self {
        Self { sources: fragment.sources().cloned().collect(), diagnostics: fragment.diagnostics }
    }
}

fn check_workload(resource: &Arc<Resource>, options: &Options, sources: &SourceStore) -> Checked {
    match Inputs::alone(resource.clone(), sources.clone()) {
        Ok(inputs) => {
            let plan = Planner::new(Arc::new(options.clone()), FragmentPool::default()).plan(&inputs, None);
            Checked { diagnostics: plan.diagnostics, sources: plan.sources.into_iter().collect() }
        }
        Err(error) => Checked { diagnostics: vec![error], ..Checked::default() },
    }
}
