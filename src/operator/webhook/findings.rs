//! What is wrong with an object. Only what no other object can mend is an error: the rest depends on the order in
//! which things are applied, and is a warning.

use std::sync::Arc;
use std::time::{Duration, Instant};

use narthex_api::{Kind, ObjectId, Resource};
use narthex_core::advice::silence;
use narthex_core::advice::version::VersionChange;
use narthex_core::index::{Index, Inputs, SourceStore, Unlisted};
use narthex_core::lint::alerting;
use narthex_core::plan::{self, Checked};
use narthex_core::workload::Workload;
use narthex_schema::diagnostic::{Code, Diagnostic};

use super::Cluster;

/// These bound the work for one request: it is judged for so many workloads, and for no further one after this time.
/// The status has the verdict of every workload.
const MAX_WORKLOADS: usize = 4;
const TIME_FOR_WORKLOADS: Duration = Duration::from_secs(1);

pub fn of(resource: &Arc<Resource>, cluster: &dyn Cluster) -> Vec<Diagnostic> {
    let options = cluster.options();
    let (mut sources, takers, unselected) = {
        let index = cluster.index();
        let selecting: Vec<_> = index.selecting(resource).take(MAX_WORKLOADS).collect();
        let takers: Vec<_> = selecting.iter().filter_map(|id| inputs(&index, id, resource)).collect();
        let is_unselected = selecting.is_empty() && !resource.id.kind.is_workload() && cluster.knows_workloads();
        (index.sources.clone(), takers, is_unselected.then(|| not_selected(&index, resource)))
    };

    let (mut found, mut is_accepted, mut is_judged) = (Vec::new(), false, false);
    let started = Instant::now();
    for mut inputs in takers.into_iter().take_while(|_| started.elapsed() < TIME_FOR_WORKLOADS) {
        let under = |sources: &SourceStore| {
            inputs.sources = sources.clone();
            plan::check_under(&inputs, resource, options)
        };
        let Some(verdict) = with_sources(&mut sources, cluster, under) else { continue };
        is_judged = true;
        is_accepted |= !verdict.iter().any(Diagnostic::is_error);
        found.extend(verdict.into_iter().map(|diagnostic| rejected_by(&inputs.workload.resource.id, diagnostic)));
    }
    // What one workload takes can work, so the usual object is rendered only once.
    if !is_accepted {
        let alone = plan::check(resource, options, &SourceStore::new(Unlisted::Elsewhere));
        if alone.diagnostics.iter().any(Diagnostic::is_error) || (!is_judged && alone.sources.is_empty()) {
            found = alone.diagnostics;
        } else if !is_judged {
            let verdict = with_sources(&mut sources, cluster, |sources| Some(plan::check(resource, options, sources)));
            found = verdict.into_iter().flatten().map(Diagnostic::into_warning).collect();
        }
    }
    if !found.iter().any(Diagnostic::is_error) {
        found.extend(unselected);
        found.extend(of_workload(resource, cluster));
    }
    silence::apply(resource, &mut found);
    found
}

/// What a workload's edit means beside the other objects. Only a change of version reads those that it selects.
fn of_workload(resource: &Arc<Resource>, cluster: &dyn Cluster) -> Vec<Diagnostic> {
    let Ok(workload) = Workload::decode(resource.clone()) else { return Vec::new() };
    let (mut found, change) = {
        let index = cluster.index();
        (alerting::check_without_services(&workload, &index), VersionChange::new(&index, resource))
    };
    let started = Instant::now();
    let has_time = || started.elapsed() < TIME_FOR_WORKLOADS;
    found.extend(change.iter().flat_map(|change| change.breaks(cluster.options(), has_time)));
    found
}

/// Checks with the Secrets and ConfigMaps at hand, and again if one that it asks for turns out not to exist.
fn with_sources(
    sources: &mut SourceStore,
    cluster: &dyn Cluster,
    mut check: impl FnMut(&SourceStore) -> Option<Checked>,
) -> Option<Vec<Diagnostic>> {
    let checked = check(sources)?;
    let missing: Vec<_> =
        checked.sources.into_iter().filter(|id| sources.get(id).is_none() && cluster.lacks(id)).collect();
    if missing.is_empty() {
        return Some(checked.diagnostics);
    }
    missing.into_iter().for_each(|id| sources.insert(id, None));
    check(sources).map(|checked| checked.diagnostics)
}

/// `None` for a workload that is broken, or that takes the object as its base and not as a tenant's.
fn inputs(index: &Index, id: &ObjectId, resource: &Resource) -> Option<Inputs> {
    if id.kind == Kind::Alertmanager {
        return index.inputs(id)?.ok().filter(|inputs| inputs.base.as_ref().is_none_or(|base| base.id != resource.id));
    }
    // `Index::inputs` would go through every monitor in the cluster.
    let workload = index.workload(id)?.clone().ok()?;
    Some(Inputs {
        siblings: Vec::new(),
        workload,
        selected: Vec::new(),
        base: None,
        sightings: Default::default(),
        alertmanagers: Vec::new(),
        sources: index.sources.clone(),
    })
}

fn rejected_by(workload: &ObjectId, mut diagnostic: Diagnostic) -> Diagnostic {
    if diagnostic.is_error() {
        diagnostic.message = format!("{workload} will reject this object: {}", diagnostic.message);
    }
    diagnostic.into_warning()
}

fn not_selected(index: &Index, resource: &Resource) -> Diagnostic {
    let warning = Diagnostic::warning(Code::NotSelected, "", format!("nothing selects {} yet", resource.id));
    match index.misses(resource).first() {
        Some(nearest) => warning.hint(nearest.to_string()),
        None => warning,
    }
}
