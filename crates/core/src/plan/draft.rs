//! Renders a workload's owners, and chooses for each the revision that should run.

use std::collections::HashSet;
use std::sync::Arc;

use narthex_api::alertmanager::AlertmanagerSpec;
use narthex_api::prometheus::CommonSpec;
use narthex_api::{Kind, Resource, unknown_fields};
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::json::{entries, items, text};
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::fallback::{Chooser, Entry, parse_published};
use super::fragment::{Fragment, RenderSettings, Verdict, Versions, job_list};
use super::generated::{Files, shared_files};
use super::job_owner;
use super::overrides::Overridden;
use super::pool::{FragmentCache, FragmentPool, NamespaceBudget};
use super::revision::{Content, Owner, Revision};
use crate::config::alertmanager::{Base, BaseDocument, silence};
use crate::config::prometheus::scrape::{self, Unusable};
use crate::config::prometheus::shards::{self, ShardCounts, idle};
use crate::config::prometheus::value::check_pod_count;
use crate::config::{Mapping, Scope, Setting, rules};
use crate::index::Inputs;
use crate::options::Options;
use crate::workload::Workload;

pub(super) struct Draft<'a> {
    pub inputs: &'a Inputs,
    pub options: &'a Options,
    pub pool: &'a FragmentPool,
    pub versions: Versions,
    pub shards: ShardCounts,
    pub chooser: Chooser<'a>,
    pub budget: NamespaceBudget<'a>,
    /// The workload's own entries first, and then those of its objects in the order of their ids.
    pub entries: Vec<Entry>,
    /// The verdict on the AlertmanagerConfig that is an Alertmanager's base.
    pub base: Option<Arc<Fragment>>,
    pub overridden: &'a mut Overridden,
}

impl Draft<'_> {
    pub fn resource(&self) -> Arc<Resource> {
        self.inputs.workload.resource.clone()
    }

    pub fn add_objects(&mut self, settings: RenderSettings, takes: fn(Kind) -> bool) -> Arc<FragmentCache> {
        let cache = self.pool.cache_for(settings, self.versions);
        let resources = self.inputs.selected.iter().filter(|resource| takes(resource.id.kind));
        for wanted in cache.render(resources, &self.inputs.sources, &mut self.budget) {
            let owner = Owner::Object(wanted.resource.id.clone());
            self.entries.push(self.chooser.choose(owner, wanted, Some(cache.clone())));
        }
        cache
    }

    fn add_own(&mut self, owner: Owner, wanted: Fragment, cache: Option<Arc<FragmentCache>>) -> &Entry {
        let place = self.entries.partition_point(|entry| entry.owner < owner);
        self.entries.insert(place, self.chooser.choose(owner, wanted.into(), cache));
        &self.entries[place]
    }

    pub fn add_rules(&mut self, settings: rules::RuleSettings) {
        let earlier = std::mem::take(self.overridden);
        if self.inputs.selected.iter().rev().any(|resource| resource.id.kind == Kind::AlertOverride) {
            return self.add_overridden_rules(settings, earlier);
        }
        self.add_objects(RenderSettings::Rules(settings), |kind| kind == Kind::PrometheusRule);
    }

    /// `workload` has the number of shards over which the targets are spread now.
    pub fn add_jobs(&mut self, workload: &Workload, common: &CommonSpec, scope: &mut Scope) -> Result<()> {
        let id = &workload.resource.id;
        // The way to a number that works may begin at any distance from `stableFrom`: a new workload has one shard.
        let goal = self.inputs.workload.clone();
        let workable = goal.common().filter(|asked| shards::check(asked, goal.shards(), scope).is_ok());
        let spec = workable.unwrap_or(common);
        let settings = scrape::ScrapeSettings::new(id, spec, workload.is_daemon_set(), self.options, scope)?;
        check_pod_count("shards", self.shards.scraping(), scope)?;
        if workable.is_none() {
            shards::check(common, self.shards.next, scope)?;
        }
        let settings = settings.for_shards(self.shards);
        let jobs = self.additional_jobs(common, &settings, scope);
        let cache = self.add_objects(RenderSettings::Scrape(settings.into()), Kind::is_scrape);
        let revision = Revision::new(job_list(jobs), Files::new(), None);
        self.add_own(Owner::AdditionalJobs, Fragment::new(self.resource(), Some(revision), Vec::new()), Some(cache));
        Ok(())
    }

    /// The jobs that load, and in place of each that does not, the published one.
    fn additional_jobs(&self, common: &CommonSpec, settings: &scrape::ScrapeSettings, scope: &mut Scope) -> Vec<Value> {
        const FIELD: &str = "additionalScrapeConfigs";
        let (mut jobs, unusable) = scrape::additional(common, settings, scope);
        let name = |job: &Value| text(&job["job_name"]).to_owned();

        let published = self.chooser.last_good(&Owner::AdditionalJobs, unusable == Unusable::Unread);
        if let Some(published) = published.filter(|_| unusable != Unusable::Jobs(HashSet::new())) {
            let (published, usable) =
                (parse_published(&published.text(), scope), HashSet::<_>::from_iter(jobs.iter().map(name)));
            let is_wanted = |job: &&Value| unusable.includes(&name(job)) && !usable.contains(&name(job));
            let wanted: Vec<_> = items(&published.unwrap_or_default()).iter().filter(is_wanted).cloned().collect();
            let kept = scrape::kept::additional(&wanted, settings, scope);
            if !kept.is_empty() {
                let message = format!("{} of its jobs keep running as they last worked", kept.len());
                let warning = Diagnostic::warning(Code::KeptRevision, scope.path(FIELD), message);
                scope.report(warning.hint("correct them; to stop all, write an empty list or remove the field"));
            }
            jobs.extend(kept);
        }

        jobs.retain(|job| {
            let is_selected = |id: &_| self.inputs.selected.binary_search_by(|resource| resource.id.cmp(id)).is_ok();
            let Some(owner) = job_owner(&name(job)).filter(is_selected) else { return true };
            let message = format!("a job is left out, since its name belongs to {owner}");
            scope.report(scope.error(Code::DuplicateName, FIELD, message).hint("rename the job"));
            false
        });
        jobs
    }

    /// Makes the workload's own revision. Fails only where the sections have an error and no earlier ones can run.
    pub fn add_connections(&mut self, sections: Result<Mapping>, scope: &Scope) -> Result<()> {
        let wanted = match sections {
            Ok(sections) => {
                let (is_empty, mut sections) = (sections.0.is_empty(), sections.into_value());
                idle::drop_alerts(&mut sections, self.shards.idle());
                let text = if is_empty { String::new() } else { yaml::to_string(&sections) };
                let revision = Revision::new(Content::Connections(text.into()), shared_files(scope.assets()), None);
                Fragment::new(self.resource(), Some(revision), Vec::new())
            }
            Err(error) => Fragment::new(self.resource(), None, vec![error]),
        };
        let Entry { wanted, chosen, .. } = self.add_own(Owner::Workload, wanted, None);
        wanted.diagnostics.first().filter(|_| !chosen.runs()).cloned().map_or(Ok(()), Err)
    }

    /// Puts into `global` the log files that should be in use.
    pub fn add_log_files(&mut self, global: &mut Value) {
        let revision = Revision::new(Content::log_files(global), Files::new(), None);
        let chosen =
            &self.add_own(Owner::LogFiles, Fragment::new(self.resource(), Some(revision), Vec::new()), None).chosen;
        let paths = chosen.revision.as_deref().and_then(|revision| match &revision.content {
            Content::LogFiles(paths) => Some(paths),
            _ => None,
        });
        let Some(global) = global.as_object_mut() else { return };
        // A key that the spec has dropped stays out: this version may not know it.
        for key in Content::LOG_FILE_KEYS {
            match paths.and_then(|paths| paths.get(key)) {
                Some(path) if global.contains_key(key) => global[key] = path.as_str().into(),
                _ => _ = global.shift_remove(key),
            }
        }
    }

    /// Returns the base that should run, with which the tenants have been judged.
    pub fn add_routes(&mut self, spec: &AlertmanagerSpec, scope: &mut Scope) -> Result<BaseDocument> {
        let id = &self.inputs.workload.resource.id;
        let (rendered, of_object) = Base::new(id, spec, self.inputs.base.as_deref(), scope);
        self.base = self.inputs.base.clone().map(|resource| {
            let diagnostics = [of_object, unknown_fields(&resource)].concat();
            let mut fragment = Fragment::new(resource, None, diagnostics);
            if !fragment.diagnostics.iter().any(Diagnostic::is_error) {
                fragment.verdict = Verdict::Accepted;
            }
            fragment.into()
        });

        let rendered = rendered.and_then(|base| self.lost_base(&base).map_or(Ok(base), Err));
        if let Ok(Base { absence: Some(absence), document, .. }) = &rendered
            && (document.is_named || !document.files.is_empty())
        {
            let message = format!("{}, so alerts that no AlertmanagerConfig routes are discarded", absence.message);
            scope.warn(absence.code, "configSecret", message);
        }
        let wanted = match &rendered {
            Ok(base) => {
                let content = Content::Base(base.document.clone().into());
                let revision = Revision::new(content, shared_files(scope.assets()), None);
                Fragment::new(self.resource(), Some(revision), Vec::new())
            }
            Err(error) => Fragment::new(self.resource(), None, vec![error.clone()]),
        };
        let chosen = self.add_own(Owner::Workload, wanted, None).chosen.clone();
        let base = match chosen.revision.as_deref().map(|revision| &revision.content) {
            _ if chosen.is_accepted() => rendered?,
            Some(Content::Base(kept)) => Base::of_document(id, spec, (**kept).clone(), &mut scope.trial())
                .map_err(|_| chosen.diagnostics[0].clone())?,
            _ => return Err(chosen.diagnostics[0].clone()),
        };
        if let Some(object) = self.base.as_mut().filter(|_| !chosen.is_accepted()) {
            let mut kept = object.overruled(chosen.verdict, None);
            kept.diagnostics.clone_from(&chosen.diagnostics);
            kept.kept.clone_from(&chosen.kept);
            *object = kept.into();
        }
        self.add_objects(RenderSettings::Routes(base.settings.into()), |kind| kind == Kind::AlertmanagerConfig);
        self.add_objects(RenderSettings::Silences(silence::settings(id, spec).into()), |kind| kind == Kind::Silence);
        Ok(base.document)
    }

    /// Where there never was a base, alerts go to the null receiver. Where there was one, that would lose every page.
    fn lost_base(&self, base: &Base) -> Option<Diagnostic> {
        let absence = base.absence.clone()?;
        let Content::Base(published) = &self.chooser.last_good(&Owner::Workload, false)?.content else { return None };
        let is_deselected = published.is_named && !base.document.is_named;
        // Upstream adds an empty list of templates to the default.
        let is_same = |(key, value): (&str, &Value)| *value == base.document.config[key] || *value == json!([]);
        (!entries(&published.config).all(is_same) && !is_deselected).then_some(absence)
    }
}
