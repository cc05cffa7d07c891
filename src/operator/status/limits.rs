//! What keeps statuses from being written whole, and noticing when that ends.
//!
//! A CRD limits all objects of its kind. RBAC refuses one kind in one namespace, and admission refuses single objects.
//! The end of the first two is noticed by reading, so that nothing is written at rest.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use narthex_api::{GROUP, Kind, OWN_GROUP, ObjectId};
use narthex_core::status::Pruning;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::client::Api;
use crate::operator::{Operator, lock};

const PERIOD: Duration = Duration::from_secs(20);
/// Between two questions about a permission, since there may be one for each kind in each namespace.
const PACE: Duration = Duration::from_millis(20);
/// Of the objects that admission refused in one scope, so many are tried in each period. One success frees the rest.
const PROBES: usize = 5;

/// How much of a status a kind's CRD keeps, as learnt from the last write.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Support {
    #[default]
    Full,
    Pruned(Pruning),
    None,
}

/// A kind in a namespace.
type Scope = (Kind, Arc<str>);

#[derive(Default)]
pub struct Limits {
    support: HashMap<Kind, Support>,
    refusals: HashMap<Scope, Refusal>,
}

#[derive(Default)]
struct Refusal {
    is_by_rbac: bool,
    /// The objects whose status is still to be written.
    waiting: BTreeSet<ObjectId>,
    /// Those that were last tried again.
    probes: Vec<ObjectId>,
}

fn scope_of(id: &ObjectId) -> Scope {
    (id.kind, id.namespace.clone())
}

impl Limits {
    pub fn support(&self, kind: Kind) -> Support {
        self.support.get(&kind).copied().unwrap_or_default()
    }

    pub fn pruning(&self, kind: Kind) -> Option<Pruning> {
        if let Support::Pruned(pruning) = self.support(kind) { Some(pruning) } else { None }
    }

    pub fn set_support(&mut self, kind: Kind, support: Support) {
        self.support.insert(kind, support);
    }

    pub fn retry_crds_without_status(&mut self) {
        self.support.retain(|_, support| *support != Support::None);
    }

    /// Whether a write is known to be in vain. If so, the object is reviewed again when that ends.
    pub fn hold_back(&mut self, id: &ObjectId) -> bool {
        match self.refusals.get_mut(&scope_of(id)).filter(|refusal| refusal.is_by_rbac) {
            Some(refusal) => {
                refusal.waiting.insert(id.clone());
                true
            }
            None => self.support(id.kind) == Support::None,
        }
    }

    pub fn refused(&mut self, id: &ObjectId, is_by_rbac: bool) {
        let refusal = self.refusals.entry(scope_of(id)).or_default();
        refusal.is_by_rbac = is_by_rbac;
        refusal.waiting.insert(id.clone());
    }

    /// Returns the objects that are worth another try, now that this one was written.
    pub fn written(&mut self, id: &ObjectId) -> BTreeSet<ObjectId> {
        let was_probe = self.refusals.get(&scope_of(id)).is_some_and(|refusal| refusal.probes.contains(id));
        if was_probe { self.lift(&scope_of(id)) } else { BTreeSet::new() }
    }

    pub fn forget(&mut self, id: &ObjectId) {
        if let Some(refusal) = self.refusals.get_mut(&scope_of(id)) {
            refusal.waiting.remove(id);
        }
    }

    fn lift(&mut self, scope: &Scope) -> BTreeSet<ObjectId> {
        self.refusals.remove(scope).map(|refusal| refusal.waiting).unwrap_or_default()
    }

    fn forbidden_scopes(&self) -> Vec<Scope> {
        self.refusals.iter().filter(|(_, refusal)| refusal.is_by_rbac).map(|(scope, _)| scope.clone()).collect()
    }

    /// The next few objects of each scope, in rotation. One that is refused again comes back through `refused`.
    fn take_probes(&mut self) -> Vec<ObjectId> {
        self.refusals.retain(|_, refusal| !refusal.waiting.is_empty());
        let mut all = Vec::new();
        for Refusal { waiting, probes, .. } in self.refusals.values_mut().filter(|refusal| !refusal.is_by_rbac) {
            let (tried, untried): (Vec<_>, Vec<_>) = waiting.iter().partition(|id| Some(*id) <= probes.last());
            *probes = untried.into_iter().chain(tried).take(PROBES).cloned().collect();
            waiting.retain(|id| !probes.contains(id));
            all.extend(probes.iter().cloned());
        }
        all
    }
}

pub async fn watch_for_changes(operator: &Operator) {
    let (statuses, api) = (&operator.statuses, &operator.api.optional());
    let mut known_schemas = schema_hashes(api).await;
    loop {
        sleep(PERIOD).await;
        let probes = lock(&statuses.limits).take_probes();
        statuses.queue.push_routine(probes);

        let is_limited = lock(&statuses.limits).support.values().any(|support| *support != Support::Full);
        if is_limited
            && let Some(schemas) = schema_hashes(api).await
            && known_schemas.as_ref() != Some(&schemas)
        {
            known_schemas = Some(schemas);
            lock(&statuses.limits).support.clear();
            lock(&statuses.objects).forget_what_was_sent();
            statuses.review_all();
        }

        let forbidden = lock(&statuses.limits).forbidden_scopes();
        for scope in forbidden {
            if may_patch_status(api, scope.0, &scope.1).await == Some(true) {
                let waiting = lock(&statuses.limits).lift(&scope);
                statuses.queue.push_routine(waiting);
            }
            sleep(PACE).await;
        }
    }
}

/// Changes with the schema of any of our CRDs. Every account may read it, while reading CRDs takes a permission.
async fn schema_hashes(api: &Api) -> Option<Vec<Value>> {
    let index = api.get("/openapi/v3").await.ok()??;
    let ours = index["paths"]
        .as_object()?
        .iter()
        .filter(|(path, _)| [GROUP, OWN_GROUP].iter().any(|group| path.starts_with(&format!("apis/{group}/"))));
    Some(ours.map(|(_, link_with_hash)| link_with_hash.clone()).collect())
}

/// What RBAC says, whatever admission would. `None` where there is no answer.
pub async fn may_patch_status(api: &Api, kind: Kind, namespace: &str) -> Option<bool> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {
            "verb": "patch", "group": kind.group(), "resource": kind.plural(), "subresource": "status", "namespace": namespace,
        }},
    });
    let answer = api.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await.ok()?;
    answer["status"]["allowed"].as_bool()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(namespace: &str, number: usize) -> ObjectId {
        ObjectId::new(Kind::Probe, namespace, &number.to_string())
    }

    #[test]
    fn only_rbac_holds_back_other_objects_and_only_in_its_namespace() {
        let mut limits = Limits::default();
        limits.refused(&id("rbac", 0), true);
        limits.refused(&id("policy", 0), false);
        assert_eq!(
            ["rbac", "policy", "other"].map(|namespace| limits.hold_back(&id(namespace, 1))),
            [true, false, false]
        );
        assert_eq!(limits.take_probes(), [id("policy", 0)]);
        assert_eq!(limits.lift(&scope_of(&id("rbac", 0))), [id("rbac", 0), id("rbac", 1)].into());
    }

    #[test]
    fn refused_objects_are_tried_in_turn_and_one_success_frees_all() {
        let mut limits = Limits::default();
        (0..8).for_each(|number| limits.refused(&id("a", number), false));
        limits.take_probes().iter().for_each(|probe| limits.refused(probe, false));
        assert_eq!(limits.take_probes(), [5, 6, 7, 0, 1].map(|number| id("a", number)));
        assert!(limits.written(&id("a", 9)).is_empty());
        assert_eq!(limits.written(&id("a", 5)), [2, 3, 4].map(|number| id("a", number)).into());
    }
}
