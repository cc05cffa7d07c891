//! Every object of our kinds in one namespace.

use narthex_api::{Collection, Kind};

use super::chain::{Chain, Link, few};
use super::{ClusterView, Report, Subject, refused};

pub fn explain_namespace(cluster: &dyn ClusterView, namespace: &str) -> Result<Report, String> {
    let (mut chains, mut gaps) = (Vec::new(), Vec::new());
    for kind in Kind::ALL {
        match cluster.list(Collection::of(kind), Some(namespace)) {
            Ok(all) => chains.extend(all.into_iter().flat_map(|it| Subject::new(cluster, kind, it).named_chains())),
            Err(why) if cluster.is_live() && !kind.is_own() => gaps.push(why),
            // Files need not hold every kind, and RBAC refuses even a kind whose CRD is not installed.
            Err(_) => {}
        }
    }
    let refusals = cluster.refusals().into_iter().flatten().filter(|(id, _)| *id.namespace == *namespace);
    chains.extend(refusals.map(|(id, errors)| refused(errors).starting_at(id)));
    if chains.is_empty() {
        let empty =
            || format!("namespace {namespace} has no monitor, rule or route; check its name, or give one with -n");
        return Err(gaps.into_iter().next().unwrap_or_else(empty));
    }
    chains.extend((!gaps.is_empty()).then(|| Chain::of([Link::unchecked("objects", few(gaps))])));
    Ok(Report::overview(format!("Namespace {namespace}"), chains))
}
