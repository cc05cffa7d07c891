//! The link `valid`: the operator's own rendering, with the Secrets that the user may read.

use std::collections::BTreeMap;
use std::sync::Arc;

use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::version::Version;

use super::chain::{Chain, Link, few};
use super::selection::Selector;
use super::view::ClusterView;
use super::{Subject, reported};
use crate::config::prometheus::scrape;
use crate::config::{Scope, SourceId};
use crate::index::{Inputs, SourceStore, Unlisted, source_data};
use crate::options::Options;
use crate::plan::{self, FragmentPool, Plan, Planner, Role};

const LINK: &str = "valid";

/// Why each source that was asked for could not be read.
pub type Unread = BTreeMap<SourceId, String>;

#[derive(Default)]
pub struct Rendered {
    pub jobs: Vec<scrape::Job>,
    /// Where the workload is at hand.
    pub plan: Option<Plan>,
    pub unread: Unread,
}

/// Returns what the subject renders to, unless the chain ends here.
pub fn judge(subject: &Subject, selector: &Selector, chain: &mut Chain) -> Option<Rendered> {
    let (rendered, diagnostics, sources) = match &selector.inputs {
        Some(inputs) => for_workload(subject, inputs),
        None => alone(subject),
    };
    let unread: Vec<_> = sources.iter().filter_map(|id| rendered.unread.get(id)).collect();
    let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics.iter().partition(|found| found.is_error());
    let is_partial = !unread.is_empty() || selector.inputs.is_none();
    let obstacle =
        selector.inputs.as_ref().zip(rendered.plan.as_ref()).and_then(|(inputs, plan)| obstacle(inputs, plan));
    // A file may have been edited since it got its status.
    let reported = reported::verdict(subject, selector).filter(|_| is_partial || subject.cluster.is_live());
    let link = match (errors.split_first(), reported) {
        (Some((first, others)), _) => {
            Link::rejection("rejected", first).details(others).details(reported::hold(subject, selector))
        }
        (None, Some(reported)) if obstacle.is_none() => reported,
        _ if !unread.is_empty() => Link::unchecked(LINK, format!("{}; the rest is valid", few(unread))),
        _ => match &selector.inputs {
            Some(inputs) => Link::ok(LINK, format!("accepted for version {}", inputs.workload.version)),
            None => Link::ok(LINK, "nothing that every version would refuse"),
        },
    };
    let goes_on = chain.add(link.details(warnings.iter().map(|warning| format!("warning: {warning}"))));
    (goes_on && obstacle.is_none_or(|link| chain.add(link))).then_some(rendered)
}

fn for_workload(subject: &Subject, inputs: &Inputs) -> (Rendered, Vec<Diagnostic>, Vec<SourceId>) {
    let (plan, unread) = plan(subject.cluster, inputs);
    let Some(own) = plan.fragments.iter().find(|fragment| fragment.resource.id == subject.resource.id).cloned() else {
        // The workload's own error came first.
        let (_, diagnostics, sources) = alone(subject);
        return (Rendered { plan: Some(plan), unread, ..Rendered::default() }, diagnostics, sources);
    };
    let jobs = jobs_under(subject, inputs).unwrap_or_default();
    (Rendered { jobs, plan: Some(plan), unread }, own.diagnostics.clone(), own.sources().cloned().collect())
}

/// A plan keeps jobs only as text, so the subject's are rendered once more. No link reads their Secrets' values.
fn jobs_under(subject: &Subject, inputs: &Inputs) -> Option<Vec<scrape::Job>> {
    let (workload, owner) = (&inputs.workload, &inputs.workload.resource.id);
    let scope = |namespace| Scope::new(namespace, workload.version, &inputs.sources);
    let (common, is_daemon_set) = (workload.common()?, workload.is_daemon_set());
    let settings = scrape::ScrapeSettings::new(owner, common, is_daemon_set, &options(), &mut scope(&owner.namespace));
    scrape::jobs(&subject.resource, &settings.ok()?, &mut scope(&subject.resource.id.namespace)).ok()
}

fn alone(subject: &Subject) -> (Rendered, Vec<Diagnostic>, Vec<SourceId>) {
    let (resource, mut store) = (&subject.resource, SourceStore::new(Unlisted::Elsewhere));
    let (checked, unread) = with_sources(subject.cluster, &mut store, |store| {
        let checked = plan::check(resource, &options(), store);
        (checked.sources.clone(), checked)
    });
    let mut scope = Scope::new(&resource.id.namespace, Version::ANY, &store);
    let jobs =
        resource.id.kind.is_scrape().then(|| scrape::jobs(resource, &scrape::ScrapeSettings::lenient(), &mut scope));
    let jobs = jobs.and_then(Result::ok).unwrap_or_default();
    (Rendered { jobs, plan: None, unread }, checked.diagnostics, checked.sources)
}

/// What keeps a workload from taking up any change.
pub fn obstacle(inputs: &Inputs, plan: &Plan) -> Option<Link> {
    let id = &inputs.workload.resource.id;
    let has = |role| plan.objects.iter().any(|object| object.role == role);
    let (finding, fix) = if inputs.workload.paused() {
        (format!("{id} is paused"), "remove its spec.paused".into())
    } else if has(Role::Placeholder) {
        (
            format!("{id} has no scrape selector, so its configuration is left to you"),
            "set serviceMonitorSelector".into(),
        )
    } else {
        let error = plan.diagnostics.iter().find(|found| found.is_error()).filter(|_| plan.objects.is_empty())?;
        (format!("{id} keeps its last configuration"), error.to_string())
    };
    Some(Link::broken("workload", finding, fix))
}

pub fn plan(cluster: &dyn ClusterView, inputs: &Inputs) -> (Plan, Unread) {
    let mut planner = Planner::new(Arc::new(options()), FragmentPool::default());
    with_sources(cluster, &mut inputs.sources.clone(), |store| {
        let plan = planner.plan(&Inputs { sources: store.clone(), ..inputs.clone() }, None);
        (plan.sources.iter().cloned().collect(), plan)
    })
}

/// The operator's flags are not known here, so these refuse the least.
fn options() -> Options {
    let mut options = Options::default();
    options.gates.agent_daemon_set = true;
    options.reloader.is_ours = true;
    options
}

/// Renders, fetches the sources that were asked for, and renders again until no new one turns up.
fn with_sources<T>(
    cluster: &dyn ClusterView,
    store: &mut SourceStore,
    mut render: impl FnMut(&SourceStore) -> (Vec<SourceId>, T),
) -> (T, Unread) {
    let mut unread = Unread::new();
    loop {
        let (mut wanted, result) = render(store);
        wanted.retain(|id| store.get(id).is_none() && !unread.contains_key(id));
        if wanted.is_empty() {
            return (result, unread);
        }
        for id in wanted {
            match cluster.get(id.kind.collection(), &id.namespace, &id.name) {
                Ok(object) => store.insert(id, object.as_ref().map(source_data)),
                Err(why) => _ = unread.insert(id, why),
            }
        }
    }
}
