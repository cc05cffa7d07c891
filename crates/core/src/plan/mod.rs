//! From a workload's inputs to the objects that should exist, and a verdict on each object that it selects.
//!
//! A plan is a function of its inputs and of what is [`Running`]. The caches only make it cheap: each selected object
//! is rendered once into a [`Fragment`], and the configuration is compressed in runs of fragments, so an edit renders
//! one object and compresses one run.

mod assemble;
mod budget;
mod check;
mod compress;
mod config_file;
mod datasource;
mod draft;
mod fallback;
mod fragment;
mod generated;
mod history;
pub mod narrow;
mod overrides;
mod pack;
mod parts;
mod pool;
mod published;
mod revision;
mod rule_files;
mod sign_in;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::Diagnostic;

use self::assemble::Assembly;
pub use self::check::{Checked, check, check_under};
pub use self::compress::gzip;
pub use self::config_file::ConfigFile;
use self::draft::Draft;
pub use self::fallback::Fallbacks;
use self::fallback::{Chooser, Entry, Fittings};
pub use self::fragment::{Fragment, Verdict, Versions};
pub use self::generated::{Files, Generated, HASH_ANNOTATION, Role, files_of};
pub use self::history::{Changes, HeldFor, History, Journal, KeptSince, Refusal};
use self::narrow::Narrower;
use self::overrides::Overridden;
pub(crate) use self::overrides::add_unread as add_unread_overrides;
pub use self::pack::Capacity;
pub use self::pool::FragmentPool;
use self::pool::NamespaceBudget;
pub use self::published::StoredFiles;
use self::revision::Cursor;
pub use self::revision::{Content, Origin, Owner, Revision, Revisions, is_same};
pub(crate) use self::rule_files::possible_uids;
use crate::advice;
use crate::config::SourceId;
use crate::config::prometheus::shards::ShardCounts;
use crate::index::{Index, Inputs};
use crate::options::Options;
use crate::workload::{Mounts, Workload, governing_service};

/// How many owners a workload has besides the objects that it selects.
const OWN_ENTRIES: usize = 3;

#[derive(Default)]
pub struct Plan {
    /// Only the files where the pods' part of the spec has an error, and none where the configuration has one.
    pub objects: Vec<Generated>,
    /// The configuration that the objects hold. A ruler has none, nor has a Prometheus whose user writes it.
    pub config: Option<ConfigFile>,
    /// What the planned pods mount.
    pub mounts: Mounts,
    /// The workload's own problems.
    pub diagnostics: Vec<Diagnostic>,
    /// One for each selected object, in the order of their ids.
    pub fragments: Vec<Arc<Fragment>>,
    /// The fragments of the workload itself and of its additional jobs.
    pub own_fragments: Vec<(Owner, Arc<Fragment>)>,
    /// Every Secret and ConfigMap that was asked for.
    pub sources: BTreeSet<SourceId>,
    /// Those of them that have to be fetched before there can be any objects.
    pub unfetched: Vec<SourceId>,
    /// Whether the objects are all that should exist, so that others may go.
    pub is_complete: bool,
    /// Whether `spec.paused` forbids writing any of them.
    pub is_paused: bool,
    /// Whether they hold files that a plan can drop once the pods have loaded this one.
    pub has_leftovers: bool,
    /// Whether one of those is an earlier revision of a rule file.
    pub has_stale_rules: bool,
    /// Whether one of those is being backed out. Only the next plan is then a fair test of the rest.
    pub has_suspect_rules: bool,
    /// Whether an object waits for room that this plan or a later one frees.
    pub may_fit_later: bool,
    /// When a kept revision runs out of time or a namespace leaves discovery, and so the plan must be made again.
    pub expires_at: Option<Timestamp>,
}

/// What a plan must respect of the pods that run and the files that they mount.
pub struct Running<'a> {
    /// The configuration must load in these.
    pub versions: Versions,
    /// The targets are spread over these.
    pub shards: ShardCounts,
    /// What the pod template mounts. It is kept where it suffices, so that no pod restarts.
    pub mounted: Option<Mounts>,
    /// What every pod mounts. `None` where there are no pods yet.
    pub usable: Option<Mounts>,
    pub stored: &'a StoredFiles,
    /// Whether no pod still uses files from before those that are stored.
    pub has_loaded_all: bool,
    /// Whether each has at least been offered the stored ones, and has loaded or refused them.
    pub has_seen_all: bool,
    /// Whether the configuration is to keep the retention that it has, whatever the spec says.
    pub holds_retention: bool,
    pub fallbacks: Fallbacks<'a>,
}

impl<'a> Running<'a> {
    fn nothing(workload: &Workload, stored: &'a StoredFiles, history: &'a History) -> Self {
        Self {
            versions: Versions::only(workload.version),
            shards: ShardCounts::only(workload.shards()),
            mounted: None,
            usable: None,
            stored,
            has_loaded_all: true,
            has_seen_all: true,
            holds_retention: false,
            fallbacks: Fallbacks { history, secret_grace: None, on_trial: None, now: Timestamp::UNIX_EPOCH },
        }
    }
}

impl Plan {
    /// Each problem with the object that has it, the workload's first.
    pub fn findings<'a>(&'a self, workload: &'a ObjectId) -> impl Iterator<Item = (&'a ObjectId, &'a Diagnostic)> {
        let of_fragment =
            |fragment: &'a Arc<Fragment>| fragment.diagnostics.iter().map(|found| (&fragment.resource.id, found));
        self.diagnostics.iter().map(move |found| (workload, found)).chain(self.fragments.iter().flat_map(of_fragment))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Generated> {
        self.objects.iter().filter(move |object| object.role == role)
    }

    /// Whether the user writes the configuration.
    pub fn is_unmanaged(&self) -> bool {
        self.with_role(Role::Placeholder).next().is_some()
    }

    /// The configuration and the rule files as the pods read them, by name.
    pub fn files(&self) -> Vec<(String, String)> {
        let config = self.config.iter().map(|file| (file.name().trim_end_matches(".gz").to_owned(), file.text()));
        let rules = self.with_role(Role::Rules).flat_map(|object| &object.files);
        config.chain(rules.map(|(name, text)| (name.clone(), String::from_utf8_lossy(text).into()))).collect()
    }

    /// Each owner with its fragment, in order.
    pub fn owners(&self) -> impl Iterator<Item = (Owner, &Arc<Fragment>)> {
        self.owners_where(|_| true)
    }

    pub fn owners_where(&self, is_wanted: fn(&Fragment) -> bool) -> impl Iterator<Item = (Owner, &Arc<Fragment>)> {
        let own = self.own_fragments.iter().filter(move |(_, fragment)| is_wanted(fragment));
        let objects = self.fragments.iter().filter(move |fragment| is_wanted(fragment));
        own.map(|(owner, fragment)| (owner.clone(), fragment))
            .chain(objects.map(|fragment| (Owner::Object(fragment.resource.id.clone()), fragment)))
    }

    /// The owners that cannot be published yet.
    pub fn waiting(&self) -> impl Iterator<Item = Owner> {
        self.owners_where(|fragment| fragment.verdict == Verdict::Waiting).map(|(owner, _)| owner)
    }

    pub fn fragment(&self, owner: &Owner) -> Option<&Arc<Fragment>> {
        let Owner::Object(id) = owner else {
            return self.own_fragments.iter().find(|(own, _)| own == owner).map(|(_, fragment)| fragment);
        };
        self.fragments.get(self.fragments.binary_search_by(|fragment| fragment.resource.id.cmp(id)).ok()?)
    }

    /// What the files hold for each owner.
    pub fn revisions(&self) -> Revisions {
        self.owners().filter_map(|(owner, fragment)| Some((owner, fragment.revision.clone()?))).collect()
    }

    /// What makes these revisions the plan's.
    pub fn changes_from(&self, published: &Revisions) -> Changes {
        let (mut changes, mut cursor, mut staying) = (Changes::default(), Cursor::new(published), 0);
        let mut is_new = |before: Option<&Arc<Revision>>, revision: &Arc<Revision>| {
            staying += usize::from(before.is_some());
            // An equal revision may be of another generation.
            before.is_none_or(|before| !Arc::ptr_eq(before, revision))
        };
        for (owner, fragment) in &self.own_fragments {
            if let Some(revision) = fragment.revision.as_ref().filter(|it| is_new(published.get(owner), it)) {
                changes.new.push((owner.clone(), revision.clone()));
            }
        }
        for Fragment { resource, revision, .. } in self.fragments.iter().map(Arc::as_ref) {
            let before = cursor.of_object(&resource.id);
            if let Some(revision) = revision.as_ref().filter(|it| is_new(before, it)) {
                changes.new.push((Owner::Object(resource.id.clone()), revision.clone()));
            }
        }
        if staying < published.len() {
            let is_gone = |owner: &&Owner| self.fragment(owner).is_none_or(|fragment| fragment.revision.is_none());
            changes.gone = published.keys().filter(is_gone).cloned().collect();
        }
        changes
    }
}

/// Plans one workload, again and again.
pub struct Planner {
    options: Arc<Options>,
    pool: FragmentPool,
    /// What the last plan used, which keeps it in the pool.
    retained: Vec<Entry>,
    fittings: Fittings,
    overridden: Overridden,
    runs: compress::Runs,
    narrower: Narrower,
}

impl Planner {
    pub fn new(options: Arc<Options>, pool: FragmentPool) -> Self {
        let runs = compress::Runs::new(options.capacity);
        let (fittings, overridden, narrower) = Default::default();
        Self { options, pool, retained: Vec::new(), fittings, overridden, runs, narrower }
    }

    /// Goes on from the namespaces to which these files narrow discovery.
    pub fn recall_narrowing(&mut self, stored: &StoredFiles) {
        self.narrower.recall(stored.narrowed_monitors());
    }

    /// With `None` it plans for a cluster where nothing runs yet.
    pub fn plan(&mut self, inputs: &Inputs, running: Option<&Running>) -> Plan {
        let workload = &inputs.workload;
        let (no_files, no_history) = (StoredFiles::default(), History::default());
        let nothing = Running::nothing(workload, &no_files, &no_history);
        let running = running.unwrap_or(&nothing);
        let Running { versions, shards, fallbacks, .. } = *running;
        let draft = Draft {
            inputs,
            options: &self.options,
            pool: &self.pool,
            versions,
            shards,
            chooser: Chooser::new(running, &inputs.sources, std::mem::take(&mut self.fittings)),
            budget: NamespaceBudget::new(&fallbacks.history.published, &inputs.selected),
            entries: Vec::with_capacity(inputs.selected.len() + OWN_ENTRIES),
            base: None,
            overridden: &mut self.overridden,
        };
        let mounts = workload.mounts_keeping(running.mounted);
        let (runs, narrower) = (&mut self.runs, &mut self.narrower);
        let mut assembly = Assembly { draft, running, runs, narrower, mounts, plan: Plan::default() };
        let mut scope = versions.scope(&workload.resource.id.namespace, &inputs.sources);
        let outcome = assembly.run(&mut scope);
        let (completed, trace) = scope.finish(outcome);

        let Assembly { draft: Draft { chooser, entries, base, .. }, narrower, mut plan, .. } = assembly;
        plan.diagnostics = trace.diagnostics;
        plan.take_verdicts(&entries, base);
        plan.diagnostics.extend(narrow::warnings(inputs));
        plan.advise(workload);
        let of_fragments = plan.fragments.iter().flat_map(|fragment| fragment.sources().cloned());
        plan.sources = trace.sources.into_iter().chain(of_fragments).collect();
        plan.unfetched = plan.sources.iter().filter(|id| inputs.sources.is_unfetched(id)).cloned().collect();
        plan.is_paused = workload.paused();
        plan.expires_at = chooser.next_expiry.into_iter().chain(narrower.next_sweep()).min();
        if !plan.unfetched.is_empty() {
            plan.objects.clear();
        } else if completed.is_some() {
            plan.is_complete = true;
            plan.objects.extend(beside_the_pods(inputs, shards, &self.options));
        }
        (self.retained, self.fittings) = (entries, chooser.fittings);
        self.runs.forget_unused();
        plan
    }
}

impl Plan {
    fn advise(&mut self, workload: &Workload) {
        if let Some(pods) = self.objects.iter().find(|object| object.role == Role::Pods) {
            self.diagnostics.extend(advice::pods::check(workload, &pods.skeleton));
            if let Some(ConfigFile::Alertmanager { base, .. }) = &self.config {
                self.diagnostics.extend(advice::templates::check(base, &pods.skeleton));
            }
        }
        advice::silence::apply(&workload.resource, &mut self.diagnostics);
    }

    fn take_verdicts(&mut self, entries: &[Entry], base: Option<Arc<Fragment>>) {
        self.fragments.reserve_exact(entries.len());
        for Entry { owner, chosen, .. } in entries {
            if let Owner::Object(_) = owner {
                self.fragments.push(chosen.clone());
                continue;
            }
            let is_new = |found: &&Diagnostic| !self.diagnostics.contains(found);
            let own: Vec<_> = chosen.diagnostics.iter().filter(is_new).cloned().collect();
            self.diagnostics.extend(own);
            self.own_fragments.push((owner.clone(), chosen.clone()));
        }
        if let Some(base) = base {
            let place = self.fragments.partition_point(|fragment| fragment.resource.id < base.resource.id);
            self.fragments.insert(place, base);
        }
    }
}

/// The Service that the workloads of one kind in a namespace share, the Grafana data source, and the budgets.
fn beside_the_pods(inputs: &Inputs, shards: ShardCounts, options: &Options) -> impl Iterator<Item = Generated> {
    let siblings: Vec<&Workload> = inputs.siblings.iter().map(Arc::as_ref).collect();
    let service = governing_service(&siblings, options).map(|it| Generated::from_object(Role::Service, it));
    let datasource = options.grafana_datasources.then(|| datasource::objects(inputs, shards.existing, options));
    let budgets = inputs.workload.disruption_budgets(shards.serving, options).into_iter();
    service
        .into_iter()
        .chain(datasource.into_iter().flatten())
        .chain(budgets.map(|it| Generated::from_object(Role::Budget, it)))
}

/// Plans each workload of an index once, as for a cluster where nothing runs yet.
pub fn plan_all<'a>(index: &'a Index, options: &Options) -> impl Iterator<Item = (&'a ObjectId, Plan)> + use<'a> {
    let mut planner = Planner::new(Arc::new(options.clone()), FragmentPool::default());
    index.workloads().filter_map(move |id| {
        let plan = match index.inputs(id)? {
            Ok(inputs) => planner.plan(&inputs, None),
            Err(error) => Plan { diagnostics: vec![error], ..Plan::default() },
        };
        Some((id, plan))
    })
}

/// The object behind a job that is named like `serviceMonitor/shop/web/0`.
pub fn job_owner(job: &str) -> Option<ObjectId> {
    let mut parts = job.split('/');
    let kind = parts.next().and_then(Kind::parse).filter(|kind| kind.is_scrape())?;
    Some(ObjectId::new(kind, parts.next()?, parts.next()?))
}
