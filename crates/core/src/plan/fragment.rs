//! One selected object under one workload: the verdict on it, and what it puts into the files.

use std::borrow::Cow;
use std::sync::Arc;

use narthex_api::Resource;
use narthex_api::crd::unknown_fields;
use narthex_api::status::Overrides;
use narthex_schema::diagnostic::{Diagnostic, Result};
use narthex_syntax::version::Version;
use narthex_syntax::yaml;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::generated::{Files, shared_files};
use super::history::KeptSince;
use super::overrides;
use super::revision::{Content, Origin, Revision};
use super::rule_files::rule_files;
use crate::advice;
use crate::config::prometheus::scrape;
use crate::config::{Scope, SourceId, alertmanager, rules};
use crate::index::{SourceState, SourceStore};

/// The oldest and the newest version of the pods that load a configuration. They differ during a rollout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Versions {
    pub oldest: Version,
    pub newest: Version,
}

impl Versions {
    pub fn only(version: Version) -> Self {
        Self { oldest: version, newest: version }
    }

    /// `None` where there are none.
    pub fn spanning(versions: impl IntoIterator<Item = Version>) -> Option<Self> {
        let widen = |a: Self, b: Self| Self { oldest: a.oldest.min(b.oldest), newest: a.newest.max(b.newest) };
        versions.into_iter().map(Self::only).reduce(widen)
    }

    pub fn differ(self) -> bool {
        self.oldest != self.newest
    }

    pub fn contains(self, version: Version) -> bool {
        (self.oldest..=self.newest).contains(&version)
    }

    pub fn scope<'a>(self, namespace: &'a str, sources: &'a SourceStore) -> Scope<'a> {
        Scope::spanning(namespace, self.oldest, self.newest, sources)
    }
}

/// All of a workload that its fragments depend on, besides its versions.
#[derive(PartialEq)]
pub(super) enum RenderSettings {
    Scrape(Box<scrape::ScrapeSettings>),
    Rules(rules::RuleSettings),
    Routes(Box<alertmanager::RouteSettings>),
    Overrides(rules::overrides::OverrideSettings),
    Silences(Box<alertmanager::RouteSettings>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    Rejected,
    /// Nothing is wrong with it, but it cannot be published yet.
    Waiting,
}

#[derive(Clone)]
pub struct Fragment {
    pub resource: Arc<Resource>,
    pub verdict: Verdict,
    /// Unless the object is accepted, the first is the reason.
    pub diagnostics: Vec<Diagnostic>,
    /// What runs for it: its own rendering where it is accepted, and otherwise an earlier one or nothing.
    pub revision: Option<Arc<Revision>>,
    /// Set where that is an earlier one.
    pub kept: Option<Box<KeptSince>>,
    /// The rules of a PrometheusRule that are overridden, or those that an AlertOverride changes.
    pub overrides: Option<Box<Overrides>>,
    /// Each source as the store had it.
    sources: Vec<(SourceId, SourceState)>,
    /// The size of a rendering that was dropped because its namespace had no room for it.
    pub(super) dropped_size: Option<usize>,
    pub(super) name_hash: u8,
}

impl Fragment {
    pub(super) fn render(
        resource: Arc<Resource>,
        settings: &RenderSettings,
        versions: Versions,
        store: &SourceStore,
    ) -> Self {
        Self::render_with_precedents(resource, settings, versions, store, &[])
    }

    pub(super) fn render_with_precedents(
        resource: Arc<Resource>,
        settings: &RenderSettings,
        versions: Versions,
        store: &SourceStore,
        precedents: &[String],
    ) -> Self {
        let mut scope = versions.scope(&resource.id.namespace, store).with_precedents(precedents);
        let content = settings.render(&resource, &mut scope);
        unknown_fields(&resource).into_iter().for_each(|warning| scope.report(warning));
        if content.is_ok() {
            settings.advice(&resource).into_iter().for_each(|warning| scope.report(warning));
        }
        let (content, mut trace) = scope.finish(content);
        advice::silence::apply(&resource, &mut trace.diagnostics);
        let sources = trace.sources.iter().map(|id| (id.clone(), store.state(id))).collect();
        let origin = Origin::new(&resource, trace.sources);
        let verdict = if content.is_some() { Verdict::Accepted } else { Verdict::Rejected };
        let revision =
            content.flatten().map(|content| Revision::new(content, shared_files(&trace.assets), Some(origin)));
        Self { sources, verdict, ..Self::new(resource, revision, trace.diagnostics) }
    }

    /// It is accepted where it has a revision.
    pub(super) fn new(resource: Arc<Resource>, revision: Option<Revision>, diagnostics: Vec<Diagnostic>) -> Self {
        Self {
            name_hash: Sha256::digest(resource.id.to_string())[0],
            resource,
            verdict: if revision.is_some() { Verdict::Accepted } else { Verdict::Rejected },
            diagnostics,
            revision: revision.map(Arc::new),
            kept: None,
            overrides: None,
            sources: Vec::new(),
            dropped_size: None,
        }
    }

    /// The same object with another verdict, and with nothing to run. `reason` goes before its own diagnostics.
    pub(super) fn overruled(&self, verdict: Verdict, reason: Option<Diagnostic>) -> Self {
        Self {
            resource: self.resource.clone(),
            verdict,
            diagnostics: reason.into_iter().chain(self.diagnostics.iter().cloned()).collect(),
            revision: None,
            kept: None,
            overrides: None,
            sources: self.sources.clone(),
            dropped_size: None,
            name_hash: self.name_hash,
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.verdict == Verdict::Accepted
    }

    /// Whether the workload runs some revision of it.
    pub fn runs(&self) -> bool {
        self.is_accepted() || self.revision.is_some()
    }

    /// Its items of `scrape_configs`, as YAML.
    pub fn jobs(&self) -> Cow<'_, str> {
        self.revision.as_deref().map(Revision::text).unwrap_or_default()
    }

    pub fn rule_files(&self) -> impl Iterator<Item = (&String, &Arc<[u8]>)> {
        self.revision.as_deref().and_then(Revision::rule_files).into_iter().flat_map(Files::iter)
    }

    /// The Secrets and ConfigMaps whose change may change it, those of a kept revision too.
    pub fn sources(&self) -> impl Iterator<Item = &SourceId> {
        let of_kept = self.kept.iter().filter_map(|kept| kept.origin.as_ref()).flat_map(|origin| &origin.sources);
        self.sources.iter().map(|(id, _)| id).chain(of_kept)
    }

    pub(super) fn is_current(&self, resource: &Arc<Resource>, store: &SourceStore) -> bool {
        Arc::ptr_eq(&self.resource, resource) && self.sources.iter().all(|(id, seen)| store.state(id) == *seen)
    }
}

impl RenderSettings {
    fn advice(&self, resource: &Resource) -> Vec<Diagnostic> {
        match self {
            Self::Scrape(_) => advice::monitors::check(resource),
            Self::Rules(settings) => advice::rules::check(resource, settings),
            Self::Routes(_) | Self::Overrides(_) | Self::Silences(_) => Vec::new(),
        }
    }

    /// `None` for what reaches the server by its API, and not in a file.
    fn render(&self, resource: &Resource, scope: &mut Scope) -> Result<Option<Content>> {
        Ok(Some(match self {
            Self::Scrape(settings) => {
                job_list(scrape::jobs(resource, settings, scope)?.into_iter().map(|job| job.config).collect())
            }
            Self::Rules(settings) => {
                let groups = rules::groups(resource, settings, scope)?;
                Content::RuleFiles(rule_files(resource, &[groups], settings, scope)?)
            }
            Self::Routes(settings) => Content::Routes(alertmanager::tenant(resource, settings, scope)?.into()),
            Self::Overrides(settings) => {
                rules::overrides::check(resource, settings, scope)?;
                Content::RuleFiles(overrides::files(resource, scope)?)
            }
            Self::Silences(settings) => return alertmanager::silence::render(resource, settings, scope).map(|_| None),
        }))
    }
}

pub(super) fn job_list(jobs: Vec<Value>) -> Content {
    Content::Jobs(if jobs.is_empty() { "".into() } else { yaml::to_string(&jobs.into()).as_str().into() })
}
