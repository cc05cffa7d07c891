//! Puts a workload's revisions into the objects that its pods mount, and holds back those for which there is no room.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use narthex_api::prometheus::RETENTION_IN_FILE_SINCE;
use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::json::without;
use narthex_syntax::yaml;
use serde_json::Value;

use super::compress::{Runs, gzip};
use super::config_file::{Compressed, ConfigFile};
use super::draft::Draft;
use super::fallback::Entry;
use super::fragment::{Fragment, Verdict};
use super::generated::{Files, shared_files};
use super::narrow::{self, Narrower};
use super::pack::{Bins, Leftover, Packed, to_mount};
use super::parts::Layout;
use super::revision::{Cursor, Owner, Revision, is_same};
use super::{Fallbacks, Generated, History, Plan, Role, Running, sign_in};
use crate::config::prometheus::server;
use crate::config::{Mapping, Scope, Setting, rules};
use crate::protocol::PROMETHEUS_FILE;
use crate::workload::{Mounts, Spec, Workload, WorkloadObjects, names};

/// Picks the rule files or the assets of a revision.
type FilesOf = fn(&Revision) -> Option<&Files>;

pub(super) struct Assembly<'a> {
    pub draft: Draft<'a>,
    pub running: &'a Running<'a>,
    pub runs: &'a mut Runs,
    pub narrower: &'a mut Narrower,
    /// What the pods should mount. It begins as what they do.
    pub mounts: Mounts,
    pub plan: Plan,
}

impl<'a> Assembly<'a> {
    fn workload(&self) -> &'a Workload {
        &self.draft.inputs.workload
    }

    /// Leaves no objects where the configuration has an error, and none for the pods where only they have one.
    pub fn run(&mut self, scope: &mut Scope) -> Result<()> {
        let (workload, options) = (self.workload(), self.draft.options);
        let config = self.render(scope).inspect_err(|_| self.plan.objects.clear())?;

        // The pods themselves are of the new version. Their Secrets may add TLS assets, whose number shapes the pods.
        (scope.version, scope.newest) = (workload.version, workload.version);
        let mounts = self.mounts;
        let mut pods = workload.objects(&mounts, options, scope);
        let own_assets_fit = self.pack_assets(scope);
        if let Some(config) = config {
            self.pack_config(config, own_assets_fit, scope).inspect_err(|_| self.plan.objects.clear())?;
        }
        if self.mounts != mounts {
            pods = workload.objects(&self.mounts, options, scope);
        }
        self.plan.mounts = self.mounts;
        // Before an error in the pods' part can end the plan, since a rotation must not wait for that to be mended.
        if let Some(files) = workload.auth_files(options, scope)? {
            self.push(Role::Auth, &names::auth_secret(&workload.resource.id), shared_files(&files));
        }
        let WorkloadObjects { secrets, controllers } = pods?;
        self.plan.objects.extend(secrets.into_iter().map(|secret| Generated::from_object(Role::Support, secret)));
        self.plan.objects.extend(controllers.into_iter().map(|set| Generated::controller(workload, set)));
        Ok(())
    }

    /// Renders every owner and packs the rule files. Returns the configuration file, still without its jobs or tenants.
    fn render(&mut self, scope: &mut Scope) -> Result<Option<ConfigFile>> {
        let (workload, options, versions) = (self.workload(), self.draft.options, self.draft.versions);
        let (id, resharded) = (&workload.resource.id, workload.with_shards(self.running.shards.serving));
        let scraper = resharded.as_ref().unwrap_or(workload);
        if let Some(common) = scraper.common() {
            self.draft.add_jobs(scraper, common, scope)?;
        }
        let (head, connections) = match &scraper.spec {
            Spec::Prometheus(spec) => {
                self.draft.add_rules(rules::RuleSettings::spanning(versions.oldest, versions.newest, |version| {
                    rules::RuleSettings::for_prometheus(spec, version)
                }));
                self.pack_rules();
                let selects_nothing = spec.common.selectors.selections().iter().all(|kind| kind.objects.is_none());
                if selects_nothing && options.unmanaged_configuration {
                    self.placeholder(scope);
                    return Ok(None);
                }
                let mut sections = server::prometheus(id, spec, &workload.rule_dirs(&self.mounts), options, scope)?;
                if let Some(retention) = self.running.holds_retention.then(|| self.running.stored.retention()).flatten()
                {
                    set_retention(&mut sections, retention);
                }
                let connections = server::connections(&spec.common, Some(spec), scope);
                (sections, connections.and_then(|it| sign_in::to_alertmanagers(it, spec, self.draft.inputs, scope)))
            }
            Spec::PrometheusAgent(spec) => {
                (server::agent(id, spec, options, scope)?, server::connections(&spec.common, None, scope))
            }
            Spec::Alertmanager(spec) => {
                let base = self.draft.add_routes(spec, scope)?.into();
                return Ok(Some(ConfigFile::Alertmanager { base, tenants: Vec::new() }));
            }
            Spec::ThanosRuler(spec) => {
                self.draft.add_rules(rules::RuleSettings::spanning(versions.oldest, versions.newest, |version| {
                    rules::RuleSettings::for_thanos(spec, version)
                }));
                self.pack_rules();
                return Ok(None);
            }
        };
        self.draft.add_connections(connections, scope)?;
        let mut head = head.into_value();
        self.draft.add_log_files(&mut head["global"]);
        let head = yaml::to_string(&head);
        let [connections, additional] = [0, 1].map(|own| self.draft.entries[own].chosen.clone());
        Ok(Some(ConfigFile::Prometheus { head, connections, jobs: Vec::new(), additional }))
    }

    fn placeholder(&mut self, scope: &mut Scope) {
        let name = names::config_secret(&self.workload().resource.id);
        let message = format!("no scrape selector is set, so the configuration in Secret {name} is left to you");
        let warning = Diagnostic::warning(Code::Deprecated, scope.path("serviceMonitorSelector"), message);
        scope.report(warning.hint("set a selector to have it generated, with rules, alerting and remote write"));
        if self.workload().version >= RETENTION_IN_FILE_SINCE && !self.mounts.retention_flags {
            let message = "has no effect: this version reads it from the configuration, which is left to you";
            let warning = Diagnostic::warning(Code::NoEffect, scope.path("retention"), message);
            scope.report(warning.hint("write storage.tsdb.retention there, or Prometheus keeps 15 days"));
        }
        self.push(Role::Placeholder, &name, Files::from([(PROMETHEUS_FILE.to_owned(), gzip(b""))]));
    }

    /// How many of these objects every pod mounts. Without pods there is no limit.
    fn usable(&self, count: fn(Mounts) -> usize) -> usize {
        self.running.usable.map_or(usize::MAX, count)
    }

    /// Bins with the stored files, and with room for what backing out any change would bring back.
    fn bins(&self, stored: &[Files], usable: usize, preferred_size: usize, files_of: FilesOf) -> Bins {
        let mut bins = Bins::new(stored.to_vec(), usable, self.draft.options.capacity, preferred_size);
        let history = self.running.fallbacks.history;
        let mut published = Cursor::new(&history.published);
        for Entry { owner, chosen, .. } in &self.draft.entries {
            if !is_same(published.get(owner), chosen.revision.as_ref()) || !history.is_confirmed(owner) {
                let loaded = history.last_loaded(owner);
                loaded.and_then(|revision| files_of(revision)).into_iter().for_each(|files| bins.reserve(files));
            }
        }
        bins
    }

    /// Places each object's files. An object for which there is no room keeps those that it has.
    fn place_objects(&mut self, bins: &mut Bins, files_of: FilesOf, what: &str) {
        let Draft { entries, chooser, .. } = &mut self.draft;
        for entry in entries.iter_mut().filter(|entry| entry.owner != Owner::Workload) {
            if entry.chosen.revision.as_deref().and_then(files_of).is_none_or(|files| bins.place(files)) {
                continue;
            }
            let mut held = chooser.held_back(entry, Verdict::Waiting, waits_for_mounts(what));
            if !place_held(bins, &mut held, || chooser.unenforced_rules(entry), files_of) {
                held = entry.wanted.overruled(Verdict::Waiting, Some(waits_for_mounts(what)));
            }
            entry.chosen = held.into();
        }
    }

    fn pack_rules(&mut self) {
        let usable = self.usable(|mounts| mounts.rule_config_maps);
        let half = self.draft.options.capacity.half();
        let mut bins = self.bins(&self.running.stored.rules, usable, half, Revision::rule_files);
        self.place_objects(&mut bins, Revision::rule_files, "ConfigMaps for rules");
        let Fallbacks { history, on_trial, .. } = self.running.fallbacks;
        let is_backed_out = |owner: &Owner| on_trial.is_some_and(|released| !released.contains(owner));
        let backed_out = history.journal.last_loaded.iter().filter(|(owner, _)| is_backed_out(owner));
        let loaded = backed_out.filter_map(|(_, revision)| revision.as_ref()?.rule_files()).flatten();
        let loaded: HashMap<_, _> = loaded.map(|(name, file)| (name.as_str(), &file[..])).collect();
        let packed = bins.finish(|name, content, leftover| {
            // No pod has loaded such a copy, so it may be what the server refuses.
            let is_suspect = loaded.get(name).is_some_and(|loaded| *loaded != content);
            let stays = match leftover {
                // Every file in these folders is loaded, so the rules of a deleted object cannot linger.
                Leftover::Unused => false,
                Leftover::Moved if is_suspect => !self.running.has_seen_all,
                Leftover::Moved => !self.running.has_loaded_all,
                Leftover::Moving => true,
            };
            self.plan.has_suspect_rules |= is_suspect && stays;
            stays
        });
        self.plan.has_stale_rules = packed.has_stale_copies;
        self.mounts.rule_config_maps = to_mount(packed.needed, self.mounts.rule_config_maps);
        self.push_bins(Role::Rules, names::rule_config_map, packed, 1);
    }

    /// Returns whether there was room for the workload's own.
    fn pack_assets(&mut self, scope: &Scope) -> bool {
        let usable = self.usable(|mounts| mounts.tls_secrets);
        let (full, assets_of): (_, FilesOf) = (self.draft.options.capacity.full(), |revision| Some(&revision.assets));
        let mut bins = self.bins(&self.running.stored.assets, usable, full, assets_of);
        // An earlier revision of the workload's own goes first, since the server may have refused a new certificate.
        let own = self.draft.entries.first().filter(|entry| entry.owner == Owner::Workload);
        let kept = own.and_then(|entry| entry.chosen.revision.as_deref()).map(|revision| &revision.assets);
        let own_fit = kept.into_iter().chain([&shared_files(scope.assets())]).all(|files| bins.place(files));
        // A file that two objects name has the content that the accepted one asks for.
        for entry in self.draft.entries.iter().filter(|entry| entry.chosen.is_accepted()) {
            entry.chosen.revision.iter().for_each(|revision| bins.update_in_place(&revision.assets));
        }
        self.place_objects(&mut bins, assets_of, "Secrets for certificates");

        // What the pods last loaded keeps its certificates too, in case it has to come back.
        let History { published, journal, set_aside } = self.running.fallbacks.history;
        let revisions = published.values().chain(set_aside.values()).chain(journal.last_loaded.values().flatten());
        let in_use: HashSet<&str> = revisions.flat_map(|revision| revision.assets.keys()).map(String::as_str).collect();
        let packed = bins.finish(|name, _, leftover| match leftover {
            Leftover::Unused => in_use.contains(name) || !self.running.has_loaded_all,
            Leftover::Moved => !self.running.has_loaded_all,
            Leftover::Moving => true,
        });
        self.mounts.tls_secrets = to_mount(packed.needed, self.mounts.tls_secrets);
        // They are not optional in the pods, so a spare one exists, empty.
        self.push_bins(Role::Assets, names::tls_assets, packed, self.mounts.tls_secrets);
        own_fit
    }

    fn pack_config(&mut self, config: ConfigFile, own_assets_fit: bool, scope: &mut Scope) -> Result<()> {
        let sources = &self.draft.inputs.sources;
        if self.draft.entries.iter().flat_map(|entry| entry.chosen.sources()).any(|id| sources.is_unfetched(id)) {
            // The plan is made again once they are fetched; compressing stand-ins would be wasted.
            return Ok(());
        }
        let is_ours = self.draft.options.reloader.is_ours;
        let usable = if is_ours { self.usable(|mounts| mounts.config_parts) } else { 0 };
        let chosen: Vec<_> = self.draft.entries.iter().map(|entry| entry.chosen.clone()).collect();
        let (mut file, mut compressed) = self.compress(&config, &chosen, usable);
        if is_ours {
            self.mounts.config_parts = to_mount(compressed.parts.len(), self.mounts.config_parts);
        }
        if compressed.parts.len() > usable {
            match self.hold_back_growth(&config, chosen, usable) {
                Some(smaller) => (file, compressed) = smaller,
                None if is_ours => {}
                None => return Err(needs_our_sidecar(scope.path(""))),
            }
        }
        if compressed.parts.len() > usable || !own_assets_fit {
            scope.report(waits_for_mounts("Secrets"));
            return Ok(());
        }
        let (file, compressed) = self.narrowed(&file, usable, scope).unwrap_or((file, compressed));

        // The parts of the present configuration stay until the manifest has switched.
        let in_use = self.running.stored.parts_in_use();
        let mut stored = self.running.stored.parts.clone();
        let is_listed = |name: &String| compressed.parts.iter().any(|(part, _)| part == name);
        stored.iter_mut().for_each(|bin| bin.retain(|name, _| in_use.contains(&name.as_str()) || is_listed(name)));
        let mut bins = Bins::new(stored, usable.min(self.mounts.config_parts), self.draft.options.capacity, 1);
        if !bins.place_in_order(compressed.parts.iter().map(|(name, part)| (name, part))) {
            return Err(scope.error(Code::TooLarge, "", "the configuration's parts do not fit into their Secrets"));
        }
        let mut packed = bins.finish(|_, _, _| true);
        // A Secret that holds only such parts is surplus, so it is deleted after the switch without another plan.
        packed.bins.iter_mut().filter(|bin| !bin.keys().any(is_listed)).for_each(Files::clear);
        packed.has_leftovers = !packed.bins.iter().flat_map(Files::keys).all(is_listed);
        self.push_bins(Role::Part, names::config_part, packed, 0);
        self.push(Role::Config, &names::config_secret(&self.workload().resource.id), compressed.main);
        self.plan.config = Some(file);
        Ok(())
    }

    /// Narrowing makes the file a little longer. That must neither hold back an object nor restart the pods.
    fn narrowed(&mut self, file: &ConfigFile, usable: usize, scope: &mut Scope) -> Option<(ConfigFile, Compressed)> {
        let file = self.narrower.narrow(file, self.draft.inputs, self.running.fallbacks.now)?;
        let room = usable.min(self.mounts.config_parts);
        let compressed = self.compress_file(&file, room);
        if compressed.parts.len() > room {
            let why = "the configuration would outgrow the Secrets that the pods mount";
            scope.report(narrow::has_no_effect(why, "name the namespaces in some of the monitors"));
            return None;
        }
        Some((file, compressed))
    }

    /// `fragments` has one for each entry.
    fn compress(
        &mut self,
        config: &ConfigFile,
        fragments: &[Arc<Fragment>],
        usable: usize,
    ) -> (ConfigFile, Compressed) {
        let mut file = config.clone();
        for (entry, fragment) in self.draft.entries.iter().zip(fragments.iter().cloned()) {
            match (&mut file, &entry.owner) {
                (ConfigFile::Prometheus { additional, .. }, Owner::AdditionalJobs) => *additional = fragment,
                (ConfigFile::Prometheus { jobs, .. }, Owner::Object(id)) if id.kind.is_scrape() => jobs.push(fragment),
                (ConfigFile::Alertmanager { tenants, .. }, Owner::Object(id))
                    if id.kind == Kind::AlertmanagerConfig =>
                {
                    tenants.push(fragment)
                }
                _ => {}
            }
        }
        let compressed = self.compress_file(&file, usable);
        (file, compressed)
    }

    fn compress_file(&mut self, file: &ConfigFile, usable: usize) -> Compressed {
        let stored = self.running.stored;
        let published: Vec<_> = stored.parts_in_use().into_iter().filter_map(|name| stored.part(name)).collect();
        let layout = Layout { published: &published, mounted: usable.min(self.mounts.config_parts) };
        file.compress(self.runs, usable > 0, layout)
    }

    /// Holds back as few owners as it takes for the rest to fit, first those that have grown most.
    fn hold_back_growth(
        &mut self,
        config: &ConfigFile,
        chosen: Vec<Arc<Fragment>>,
        usable: usize,
    ) -> Option<(ConfigFile, Compressed)> {
        // Where nothing is published, nothing has grown: the whole is too large.
        self.running.fallbacks.history.published.get(&Owner::Workload)?;
        let (verdict, reason) = match self.draft.options.reloader.is_ours {
            true => (Verdict::Waiting, waits_for_mounts("Secrets for the configuration")),
            false => (Verdict::Rejected, needs_our_sidecar("spec".into())),
        };
        let mut grown = Vec::new();
        let Draft { entries, chooser, .. } = &mut self.draft;
        let can_wait = |entry: &Entry| matches!(entry.owner, Owner::AdditionalJobs | Owner::Object(_));
        for (place, entry) in entries.iter().enumerate().filter(|(_, entry)| can_wait(entry)) {
            let Some(revision) = entry.chosen.revision.as_ref().filter(|it| it.rule_files().is_none()) else {
                continue;
            };
            let before = chooser.revision_to_hold(&entry.owner);
            if before.is_none_or(|before| before.digest != revision.digest) {
                let growth = revision.size as i64 - before.map_or(0, |before| before.size as i64);
                grown.push((growth, place, Arc::new(chooser.held_back(entry, verdict, reason.clone()))));
            }
        }
        grown.sort_by_key(|(growth, ..)| -growth);

        let holding = |count: usize| {
            let mut fragments = chosen.clone();
            grown[..count].iter().for_each(|(_, place, held)| fragments[*place] = held.clone());
            fragments
        };
        let counts = Vec::from_iter(1..=grown.len());
        let too_few =
            counts.partition_point(|&count| self.compress(config, &holding(count), usable).1.parts.len() > usable);
        let fragments = holding(*counts.get(too_few)?);
        let fitting = self.compress(config, &fragments, usable);
        self.draft.entries.iter_mut().zip(fragments).for_each(|(entry, fragment)| entry.chosen = fragment);
        Some(fitting)
    }

    /// An empty bin needs no object, unless it is one of the first `least`.
    fn push_bins(&mut self, role: Role, name: fn(&ObjectId, usize) -> String, mut packed: Packed, least: usize) {
        self.plan.has_leftovers |= packed.has_leftovers;
        self.plan.may_fit_later |= packed.may_fit_later;
        packed.bins.resize_with(packed.bins.len().max(least), Files::new);
        for (index, files) in packed.bins.into_iter().enumerate() {
            if index < least || !files.is_empty() {
                self.push(role, &name(&self.workload().resource.id, index), files);
            }
        }
    }

    fn push(&mut self, role: Role, name: &str, files: Files) {
        let id = &self.workload().resource.id;
        let mut metadata = self.workload().metadata(name, self.draft.options);
        // Upstream finds its rule ConfigMaps by these labels, after a way back too.
        if role == Role::Rules {
            let label = if id.kind == Kind::ThanosRuler { "thanos-ruler-name" } else { "prometheus-name" };
            metadata["labels"][label] = (*id.name).into();
        }
        self.plan.objects.push(Generated::with_files(role, metadata, files));
    }
}

/// Finds room for the earlier revision of an object that waits.
fn place_held(
    bins: &mut Bins,
    held: &mut Fragment,
    unenforced_rules: impl FnOnce() -> Option<Arc<Revision>>,
    files_of: FilesOf,
) -> bool {
    let Some(files) = held.revision.as_deref().and_then(files_of) else { return true };
    if bins.place(files) {
        return true;
    }
    // A certificate that has been rotated since serves as well.
    let Some(unenforced) = unenforced_rules() else { return bins.keep(files) };
    // New enforcement has made the rules longer, so it has to wait for the pods as well.
    held.revision.insert(unenforced).rule_files().is_some_and(|rules| bins.place(rules))
}

/// Null takes it away.
fn set_retention(sections: &mut Mapping, retention: Value) {
    let storage = sections.0.shift_remove("storage").unwrap_or_default();
    let fields = |block: Value| Mapping(block.as_object().cloned().unwrap_or_default());
    let tsdb = fields(without(&storage["tsdb"], &["retention"])).with("retention", retention);
    sections.set("storage", fields(without(&storage, &["tsdb"])).with("tsdb", tsdb));
}

fn waits_for_mounts(what: &str) -> Diagnostic {
    Diagnostic::warning(
        Code::Waiting,
        "spec",
        format!("waits until the workload's pods have restarted with more {what}"),
    )
}

fn needs_our_sidecar(path: String) -> Diagnostic {
    let message = "makes the configuration larger than a Secret, and only narthex's sidecar can join several";
    Diagnostic::error(Code::TooLarge, path, message).hint("set --prometheus-config-reloader to narthex's image")
}
