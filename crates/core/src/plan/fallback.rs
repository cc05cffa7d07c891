//! What runs for an owner whose newest rendering cannot.
//!
//! An object that our checks reject, or for which the pods have no room, falls back on its published revision. One that
//! the real server refuses, or is suspected of, falls back on what the pods last loaded. Either is first fitted to the
//! workload as it is now, so it escapes no enforcement and reaches no version that cannot load it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use narthex_api::Kind;
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::json::items;
use narthex_syntax::yaml;

use super::Running;
use super::budget;
use super::fragment::{Fragment, RenderSettings, Verdict, Versions};
use super::history::{History, KeptSince};
use super::pool::FragmentCache;
use super::revision::{Content, Owner, Revision, is_same};
use super::rule_files::rule_files;
use crate::config::prometheus::scrape;
use crate::config::prometheus::shards::idle;
use crate::config::{Lookup, Scope, Sources, alertmanager, rules};
use crate::index::SourceStore;

/// What a plan may fall back on, and for how long.
#[derive(Clone, Copy)]
pub struct Fallbacks<'a> {
    pub history: &'a History,
    /// `None` where a rejected object is to stop at once. Otherwise, how long it outlives a Secret that it uses.
    pub secret_grace: Option<Duration>,
    /// While the cause of a refusal is sought, only these owners may differ from what the pods last loaded.
    pub on_trial: Option<&'a BTreeSet<Owner>>,
    pub now: Timestamp,
}

/// One owner in a plan.
pub(super) struct Entry {
    pub owner: Owner,
    /// As it was rendered.
    pub wanted: Arc<Fragment>,
    /// The same, or another verdict with an earlier revision.
    pub chosen: Arc<Fragment>,
    /// Has the settings to which an earlier revision is fitted. The workload's own revision needs none.
    cache: Option<Arc<FragmentCache>>,
}

/// Remembers each fitting, which parses YAML, for as long as its object and settings stay the same.
#[derive(Default)]
pub(super) struct Fittings(HashMap<Owner, Fitting>);

struct Fitting {
    wanted: Arc<Fragment>,
    from: Arc<Revision>,
    result: Result<Arc<Revision>>,
}

pub(super) struct Chooser<'a> {
    fallbacks: Fallbacks<'a>,
    versions: Versions,
    /// The shards that are to send no alerts.
    idle: Range<u32>,
    store: &'a SourceStore,
    earlier: Fittings,
    pub fittings: Fittings,
    /// When the first kept revision runs out of time.
    pub next_expiry: Option<Timestamp>,
}

impl<'a> Chooser<'a> {
    pub fn new(running: &Running<'a>, store: &'a SourceStore, earlier: Fittings) -> Self {
        let (fallbacks, versions, idle) = (running.fallbacks, running.versions, running.shards.idle());
        Self { fallbacks, versions, idle, store, earlier, fittings: Fittings::default(), next_expiry: None }
    }

    /// The published revision. Where rejected objects are to stop at once, only for one that `is_unread`, of which
    /// nobody knows whether anything is wrong with it.
    pub fn last_good(&self, owner: &Owner, is_unread: bool) -> Option<&'a Arc<Revision>> {
        self.fallbacks.history.last_good(owner).filter(|_| is_unread || self.fallbacks.secret_grace.is_some())
    }

    pub fn choose(&mut self, owner: Owner, wanted: Arc<Fragment>, cache: Option<Arc<FragmentCache>>) -> Entry {
        let spared = cache.as_deref().and_then(|cache| self.with_precedents(&owner, &wanted, cache));
        let wanted = spared.map_or(wanted, Arc::new);
        let mut entry = Entry { owner, chosen: wanted.clone(), wanted, cache };
        let is_unread = entry.wanted.diagnostics.iter().any(|found| found.code == Code::UnreadableReference);
        if !entry.wanted.is_accepted()
            && let Some(last_good) = self.last_good(&entry.owner, is_unread)
        {
            entry.chosen = self.fall_back(&entry, Verdict::Rejected, None, Some(&budget::released(last_good))).into();
        }
        if let Some(held) = self.under_hold(&entry.chosen) {
            entry.chosen = held.into();
        }
        self.heed_server(&mut entry);
        entry
    }

    /// `None` unless a budget holds it back.
    fn under_hold(&self, fragment: &Fragment) -> Option<Fragment> {
        budget::held_back(fragment, self.fallbacks.history.journal.ledger.hold_on(&fragment.resource)?)
    }

    /// Renders a rejected object again, if its published revision already does what only new objects may not.
    fn with_precedents(&self, owner: &Owner, wanted: &Fragment, cache: &FragmentCache) -> Option<Fragment> {
        if wanted.is_accepted() || wanted.dropped_size.is_some() {
            return None;
        }
        let published = self.fallbacks.history.last_good(owner)?;
        let precedents = match &published.content {
            _ if published.origin.as_ref().is_some_and(|origin| !origin.is_of(&wanted.resource)) => Vec::new(),
            Content::Jobs(jobs) => scrape::kept::precedents(&jobs.text()),
            Content::Routes(tenant) => alertmanager::kept::precedents(tenant),
            Content::RuleFiles(_) | Content::Connections(_) | Content::Base(_) | Content::LogFiles(_) => Vec::new(),
        };
        let resource = wanted.resource.clone();
        (!precedents.is_empty()).then(|| {
            Fragment::render_with_precedents(resource, &cache.settings, self.versions, self.store, &precedents)
        })
    }

    /// What an owner stays at where there is no room for more: what is published, or for a suspect what last loaded.
    pub fn revision_to_hold(&self, owner: &Owner) -> Option<&'a Arc<Revision>> {
        let Fallbacks { history, on_trial, .. } = self.fallbacks;
        let is_suspect = on_trial.is_some() || history.journal.refused.contains_key(owner);
        if is_suspect { history.last_loaded(owner) } else { history.published.get(owner) }
    }

    pub fn held_back(&mut self, entry: &Entry, verdict: Verdict, reason: Diagnostic) -> Fragment {
        self.fall_back(entry, verdict, Some(reason), self.revision_to_hold(&entry.owner))
    }

    /// The rules to hold, fitted to the versions and not to the enforcement, which can only make them longer.
    pub fn unenforced_rules(&self, entry: &Entry) -> Option<Arc<Revision>> {
        let RenderSettings::Rules(settings) = &entry.cache.as_ref()?.settings else { return None };
        let (earlier, settings) =
            (self.revision_to_hold(&entry.owner)?, RenderSettings::Rules(settings.without_enforcement()));
        self.fitted(entry, earlier, &settings).ok()
    }

    /// Backs out a revision that the real server has refused, or may be refusing.
    fn heed_server(&mut self, entry: &mut Entry) {
        let Fallbacks { history, on_trial, now, .. } = self.fallbacks;
        let Some(revision) = entry.chosen.revision.clone() else { return };
        let refusal = history.journal.refused.get(&entry.owner).filter(|refusal| refusal.digest == revision.digest);
        let is_held = on_trial.is_some_and(|released| {
            !released.contains(&entry.owner) && !is_same(Some(&revision), history.last_loaded(&entry.owner))
        });
        let path = match &revision.content {
            _ if entry.owner == Owner::AdditionalJobs => "spec.additionalScrapeConfigs",
            Content::LogFiles(paths) if paths.contains_key("query_log_file") => "spec.queryLogFile",
            Content::LogFiles(_) => "spec.scrapeFailureLogFile",
            _ => "spec",
        };
        let (verdict, reason) = match refusal {
            Some(refusal) => {
                let error =
                    Diagnostic::error(Code::RefusedByServer, path, format!("the server says: {}", refusal.words));
                (Verdict::Rejected, error.hint("the server's log says more; look for a file that the pods lack"))
            }
            None if is_held => {
                let message = "waits while the operator finds out which change the server has refused";
                (Verdict::Waiting, Diagnostic::warning(Code::Waiting, path, message))
            }
            None => return,
        };
        // An object that is rejected anyway keeps its own reason.
        let (verdict, reason) =
            if entry.wanted.is_accepted() { (verdict, Some(reason)) } else { (Verdict::Rejected, None) };
        let is_refused = |loaded: &&Arc<Revision>| refusal.is_some_and(|refusal| refusal.digest == loaded.digest);
        let loaded = history.last_loaded(&entry.owner).filter(|loaded| !is_refused(loaded));
        // A search needs the very jobs that last loaded. After it, they follow the budget as any others do.
        let mut backed_out = if is_held {
            self.fall_back(entry, verdict, reason, loaded)
        } else {
            let free = self.fall_back(entry, verdict, reason, loaded.map(budget::released).as_ref());
            self.under_hold(&free).unwrap_or(free)
        };
        // When it is offered once more, it stays rejected until the server has loaded it.
        if refusal.is_some_and(|refusal| refusal.is_due(now)) && !is_held {
            backed_out.revision = Some(revision);
        }
        entry.chosen = backed_out.into();
    }

    fn fall_back(
        &mut self,
        entry: &Entry,
        verdict: Verdict,
        reason: Option<Diagnostic>,
        earlier: Option<&Arc<Revision>>,
    ) -> Fragment {
        let mut fragment = entry.wanted.overruled(verdict, reason);
        let is_own = |earlier: &&Arc<Revision>| earlier.origin.as_ref().is_none_or(|it| it.is_of(&fragment.resource));
        let Some(earlier) = earlier.filter(is_own) else { return fragment };

        let source_gone_at = self.source_gone_at(entry, earlier);
        let deadline = source_gone_at.map(|gone_at| self.deadline(gone_at));
        if deadline.is_some_and(|deadline| deadline <= self.fallbacks.now) {
            return fragment;
        }
        let Ok(fitted) = self.fit(entry, earlier) else { return fragment };
        self.next_expiry = self.next_expiry.into_iter().chain(deadline).min();
        // On the workload this note means a failure, which a moment's wait is not.
        if verdict == Verdict::Rejected || matches!(entry.owner, Owner::Object(_)) {
            let note = what_runs(entry, earlier, verdict, deadline);
            fragment.diagnostics.insert(fragment.diagnostics.len().min(1), note);
        }
        fragment.kept = Some(KeptSince { origin: earlier.origin.clone(), source_gone_at }.into());
        fragment.revision = Some(fitted);
        fragment
    }

    /// Deleting a Secret can be a revocation, so a tenant's object outlives it only for a while.
    fn source_gone_at(&self, entry: &Entry, earlier: &Revision) -> Option<i64> {
        let Owner::Object(_) = entry.owner else { return None };
        let is_about_source = |found: &Diagnostic| {
            found.is_error() && matches!(found.code, Code::MissingReference | Code::InvalidReference)
        };
        let lacks_source = entry.wanted.diagnostics.iter().any(is_about_source);
        let is_gone = match &earlier.origin {
            // An edit that names the wrong Secret revokes nothing.
            Some(origin) if origin.generation != entry.wanted.resource.generation => {
                origin.sources.iter().any(|id| matches!(self.store.lookup(id), Lookup::Missing))
            }
            _ => lacks_source,
        };
        let noted = self.fallbacks.history.journal.kept.get(&entry.owner).and_then(|kept| kept.source_gone_at);
        // A source that cannot be read neither starts the clock nor resets it.
        let is_unknown = entry.wanted.sources().any(|id| self.store.unreadable(id).is_some());
        if is_gone { noted.or(Some(self.fallbacks.now.as_second())) } else { noted.filter(|_| is_unknown) }
    }

    fn deadline(&self, gone_at: i64) -> Timestamp {
        let grace = self.fallbacks.secret_grace.unwrap_or_default();
        Timestamp::from_second(gone_at).and_then(|gone_at| gone_at.checked_add(grace)).unwrap_or(Timestamp::MAX)
    }

    fn fit(&mut self, entry: &Entry, earlier: &Arc<Revision>) -> Result<Arc<Revision>> {
        let Some(cache) = &entry.cache else { return Ok(self.for_idle_shards(earlier)) };
        let is_current = |known: &Fitting| {
            let is_from_it = Arc::ptr_eq(&known.from, earlier) || is_same(known.result.as_ref().ok(), Some(earlier));
            is_from_it && Arc::ptr_eq(&known.wanted, &entry.wanted)
        };
        let fitting = self.earlier.0.remove(&entry.owner).filter(is_current).unwrap_or_else(|| {
            let result = self.fitted(entry, earlier, &cache.settings);
            Fitting { wanted: entry.wanted.clone(), from: earlier.clone(), result }
        });
        let result = fitting.result.clone();
        self.fittings.0.insert(entry.owner.clone(), fitting);
        result
    }

    /// Earlier connections must not go on dropping the alerts of a shard that has targets again.
    fn for_idle_shards(&self, earlier: &Arc<Revision>) -> Arc<Revision> {
        let Content::Connections(text) = &earlier.content else { return earlier.clone() };
        let mut sections = yaml::parse_generated(text).unwrap_or_default();
        if !idle::drop_alerts(&mut sections, self.idle.clone()) {
            return earlier.clone();
        }
        let content = Content::Connections(yaml::to_string(&sections).into());
        Revision::new(content, earlier.assets.clone(), earlier.origin.clone()).into()
    }

    fn fitted(&self, entry: &Entry, earlier: &Arc<Revision>, settings: &RenderSettings) -> Result<Arc<Revision>> {
        let mut scope = self.versions.scope(&entry.wanted.resource.id.namespace, self.store);
        let content = fit_content(entry, &earlier.content, settings, &mut scope)?;
        if content == earlier.content {
            return Ok(earlier.clone());
        }
        Ok(Revision::new(content, earlier.assets.clone(), earlier.origin.clone()).into())
    }
}

fn fit_content(entry: &Entry, content: &Content, settings: &RenderSettings, scope: &mut Scope) -> Result<Content> {
    let resource = &entry.wanted.resource;
    Ok(match (content, settings) {
        (Content::Jobs(jobs), RenderSettings::Scrape(settings)) => {
            let text = jobs.text();
            let jobs = parse_published(&text, scope)?;
            let fitted = match &entry.owner {
                Owner::Object(id) => scrape::kept::jobs(items(&jobs), id, settings, scope)?,
                Owner::AdditionalJobs | Owner::Workload | Owner::LogFiles => {
                    scrape::kept::additional(items(&jobs), settings, scope)
                }
            };
            budget::with_note(fitted, budget::note_in(&text))
        }
        (Content::RuleFiles(files), RenderSettings::Rules(settings)) => {
            // By length first, so that each file keeps its number.
            let mut files = Vec::from_iter(files);
            files.sort_by_key(|(name, _)| (name.len(), *name));
            let mut lists = Vec::new();
            for (_, text) in files {
                let file = parse_published(&String::from_utf8_lossy(text), scope)?;
                lists.push(rules::kept::groups(file, &resource.id, settings, scope)?);
            }
            Content::RuleFiles(rule_files(resource, &lists, settings, scope)?)
        }
        // Each of its changes is checked as it is made.
        (Content::RuleFiles(_), RenderSettings::Overrides(_)) => content.clone(),
        (Content::Routes(tenant), RenderSettings::Routes(settings)) => {
            Content::Routes(alertmanager::kept::tenant(tenant, &resource.id, settings, scope)?.into())
        }
        _ => return Err(scope.error(Code::InvalidValue, "", "the published revision is of another kind")),
    })
}

pub(super) fn parse_published(text: &str, scope: &Scope) -> Result<serde_json::Value> {
    yaml::parse_generated(text).map_err(|_| scope.error(Code::InvalidYaml, "", "the published revision is not YAML"))
}

fn what_runs(entry: &Entry, earlier: &Revision, verdict: Verdict, deadline: Option<Timestamp>) -> Diagnostic {
    let resource = &entry.wanted.resource;
    let generation = earlier.origin.as_ref().map(|origin| origin.generation);
    let is_unedited = generation == Some(resource.generation);
    let mut message = match generation {
        _ if is_unedited && verdict == Verdict::Rejected && resource.id.kind == Kind::PrometheusRule => {
            "its other rules keep running".to_owned()
        }
        Some(generation) if !is_unedited => format!("generation {generation} runs in its place"),
        _ => "its last good revision runs in its place".to_owned(),
    };
    if let Some(deadline) = deadline {
        message += &format!(" until {deadline:.0}, since a Secret or ConfigMap that it uses is gone or unusable");
    }
    Diagnostic::warning(Code::KeptRevision, "", message)
}
