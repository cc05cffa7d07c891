//! Starts the watches, and routes what they see into the index and the caches, waking the workloads that it concerns.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use narthex_api::{Collection, Kind, Labels, ObjectId, Resource};
use narthex_core::config::{SourceId, SourceKind};
use narthex_core::options::Options;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::namespace_poll::NamespacePoll;
use super::settings::{Namespaces, WatchScope};
use super::watch::{Change, Event, Raw, Watch, Watcher};
use super::{Operator, lock, status};
use crate::client::Query;
use crate::process::on_own_thread;
use narthex_core::reconcile::Key;

const MANAGED: &str = "app.kubernetes.io/managed-by=prometheus-operator";
/// Watches fail and recover together, so the workloads are woken for several at once.
const WAKE_PAUSE: Duration = Duration::from_millis(250);

/// Returns once every watch has started or failed. Those that failed keep trying.
///
/// All watches share one thread of their own, since decoding and indexing take as long as users' objects make them.
pub async fn start(operator: &Arc<Operator>, tasks: &mut JoinSet<()>) {
    let (operator, (announce, started)) = (operator.clone(), oneshot::channel());
    tasks.spawn(on_own_thread(async move || {
        let watches = watches(&operator.settings.scope, &operator.options);
        let running: FuturesUnordered<_> = watches.into_iter().map(|watch| follow(&operator, watch)).collect();
        let make_up_for_failures = async {
            operator.watches.settled().await;
            let mut poll = NamespacePoll::new(operator.clone());
            poll.read_due().await;
            let _ = announce.send(());
            tokio::join!(poll.run(), wake_as_watches_change(&operator));
        };
        tokio::join!(running.count(), make_up_for_failures);
    }));
    // After a panic, `tasks` says so.
    let _ = started.await;
}

pub fn watches(scope: &WatchScope, options: &Options) -> Vec<Watch> {
    let objects = |collection| Query::all(collection, "");
    let metadata = |collection| Query { metadata_only: true, ..objects(collection) };
    let managed = |query| Query { labels: Some(MANAGED.into()), ..query };
    let workload_kinds = Kind::ALL.into_iter().filter(|kind| kind.is_workload());
    let with_workloads =
        workload_kinds.fold(Namespaces::Only(Default::default()), |all, kind| all.union(scope.namespaces(kind)));

    let (mut required, mut optional) = (Vec::new(), vec![metadata(Collection::NAMESPACES)]);
    for kind in Kind::ALL {
        let query = Query { labels: scope.instance_selector(kind).map(Into::into), ..objects(Collection::of(kind)) };
        let list = if kind.is_own() { &mut optional } else { &mut required };
        list.extend(within(&scope.namespaces(kind), query));
    }
    for (collection, labels, fields) in [
        (Collection::SECRETS, &scope.secret_label_selector, &scope.secret_field_selector),
        (Collection::CONFIG_MAPS, &scope.configmap_label_selector, &scope.configmap_field_selector),
    ] {
        let query = Query { labels: labels.clone(), fields: fields.clone(), ..metadata(collection) };
        required.extend(within(&scope.reference_namespaces(), query));
    }
    required.extend(within(&with_workloads, managed(objects(Collection::STATEFUL_SETS))));
    if options.gates.agent_daemon_set {
        required.extend(within(&with_workloads, managed(objects(Collection::DAEMON_SETS))));
    }

    optional.extend(within(&with_workloads, managed(metadata(Collection::SERVICES))));
    optional.extend(within(&with_workloads, managed(metadata(Collection::DISRUPTION_BUDGETS))));
    optional.extend(within(&with_workloads, managed(objects(Collection::PODS))));

    let required = required.into_iter().map(|query| Watch { query, is_optional: false });
    required.chain(optional.into_iter().map(|query| Watch { query, is_optional: true })).collect()
}

/// The queries that together cover these namespaces.
fn within(namespaces: &Namespaces, query: Query) -> Vec<Query> {
    match namespaces {
        Namespaces::Only(names) => {
            names.iter().map(|name| Query { namespace: name.clone(), ..query.clone() }).collect()
        }
        Namespaces::All { except } => {
            let exclusions = except.iter().map(|name| format!("metadata.namespace!={name}"));
            let fields: Vec<_> = query.fields.iter().cloned().chain(exclusions).collect();
            vec![Query { fields: (!fields.is_empty()).then(|| fields.join(",")), ..query }]
        }
    }
}

async fn follow(operator: &Arc<Operator>, watch: Watch) {
    let (collection, namespace) = (watch.query.collection, watch.query.namespace.clone());
    let handle = move |event: Event| match event {
        Event::Entered(state) => operator.watches.set_state(collection, &namespace, state.clone()),
        Event::Changed(change) => {
            let is_listed = matches!(change, Change::Listed(_));
            route(operator, collection, change);
            // Only now is what the list lacks swept out.
            if is_listed {
                operator.watches.set_listed(collection, &namespace);
            }
        }
    };
    Watcher { api: operator.api.clone(), metrics: operator.metrics.clone() }.run(watch, handle).await;
}

/// A workload may have been waiting for a watch, and its status says which are failing.
async fn wake_as_watches_change(operator: &Arc<Operator>) {
    let wake = async || {
        tokio::time::sleep(WAKE_PAUSE).await;
        operator.wake_all();
        operator.statuses.review_all();
    };
    operator.watches.after_each_change(wake).await;
}

fn route(operator: &Arc<Operator>, collection: Collection, change: Change) {
    match (Kind::parse(collection.kind), collection) {
        (Some(kind), _) => custom_resource_changed(operator, kind, change),
        (_, Collection::NAMESPACES) => namespace_changed(operator, change),
        (_, Collection::PODS) => pod_changed(operator, change),
        (_, Collection::SECRETS) => source_changed(operator, SourceKind::Secret, change),
        (_, Collection::CONFIG_MAPS) => source_changed(operator, SourceKind::ConfigMap, change),
        _ => generated_changed(operator, collection, change),
    }
}

fn custom_resource_changed(operator: &Arc<Operator>, kind: Kind, change: Change) {
    match change {
        Change::Applied(object) => {
            set_resource(operator, ObjectId::new(kind, object.namespace(), object.name()), Some(&object))
        }
        Change::Deleted { namespace, name } => set_resource(operator, ObjectId::new(kind, namespace, name), None),
        Change::Listed(listing) => {
            let known = operator.statuses.known(kind).into_iter();
            known.filter(|id| listing.lacks(&id.namespace, &id.name)).for_each(|id| set_resource(operator, id, None));
        }
    }
}

fn set_resource(operator: &Arc<Operator>, id: ObjectId, object: Option<&Raw>) {
    // Writing for a workload that is being deleted would bring back what the collector has just removed.
    let alive = object.filter(|object| !id.kind.is_workload() || object.metadata.deletion_timestamp.is_none());
    let mut index = operator.index_mut();
    let stored_before = index.get(&id).cloned();
    let selections_before = index.workload(&id).map(|_| index.selections(&id).to_vec());
    let affected = match alive {
        Some(object) => index.insert(resource(id.clone(), object)),
        None => index.remove(&id),
    };
    let is_changed = stored_before.as_ref().map(Arc::as_ptr) != index.get(&id).map(Arc::as_ptr);
    let selects_differently = selections_before.as_deref() != index.workload(&id).map(|_| index.selections(&id));
    drop(index);

    if is_changed {
        operator.audit.revisit(id.namespace.clone());
    }
    status::observe(operator, &id, object);
    operator.test_alerts.observe(&id, object);
    if selects_differently {
        operator.statuses.review_all();
    }
    operator.wake(affected);
}

fn namespace_changed(operator: &Arc<Operator>, change: Change) {
    match change {
        Change::Applied(object) => {
            set_namespace(operator, object.name(), Some(object.metadata.labels.clone().unwrap_or_default()))
        }
        Change::Deleted { name, .. } => set_namespace(operator, name, None),
        Change::Listed(listing) => {
            let gone: Vec<_> = operator.index().namespaces().filter(|name| listing.lacks("", name)).cloned().collect();
            gone.iter().for_each(|name| set_namespace(operator, name, None));
        }
    }
}

/// Takes a namespace's labels, or with `None` its deletion.
pub fn set_namespace(operator: &Arc<Operator>, name: &str, labels: Option<Labels>) {
    let mut index = operator.index_mut();
    let before = index.namespace_labels(name).into_owned();
    let affected = index.set_namespace(name, labels);
    if before == *index.namespace_labels(name) {
        return;
    }
    let objects = Kind::ALL.into_iter().flat_map(|kind| index.of_kind(kind, Some(name)));
    let objects: Vec<_> = objects.map(|resource| resource.id.clone()).collect();
    drop(index);

    // Near misses and policies depend on a namespace's labels as well.
    operator.audit.revisit(name.into());
    operator.statuses.review(objects);
    operator.wake(affected);
}

fn source_changed(operator: &Arc<Operator>, kind: SourceKind, change: Change) {
    lock(&operator.source_names).apply(kind, &change);
    let references = &operator.references;
    let users = match &change {
        Change::Applied(object) => {
            let id = SourceId::new(kind, object.namespace(), object.name());
            references.seen(&id, object.metadata.resource_version.as_deref())
        }
        Change::Deleted { namespace, name } => references.seen(&SourceId::new(kind, namespace, name), None),
        Change::Listed(listing) => references.sweep(|id| id.kind == kind && listing.lacks(&id.namespace, &id.name)),
    };
    operator.wake(users);
    generated_changed(operator, kind.collection(), change);
}

fn generated_changed(operator: &Arc<Operator>, collection: Collection, change: Change) {
    let touched = match change {
        Change::Applied(object) => operator.live().seen(collection, &object),
        Change::Deleted { namespace, name } => operator.live().gone(&Key::new(collection, namespace, name)),
        Change::Listed(listing) => operator.live().sweep(collection, listing),
    };
    if [Collection::STATEFUL_SETS, Collection::DAEMON_SETS].contains(&collection) {
        operator.tasks.pods_changed(&touched.owners);
    }
    if touched.needs_repair {
        operator.wake(touched.owners);
    }
}

fn pod_changed(operator: &Operator, change: Change) {
    let owners = operator.pods().apply(change);
    operator.tasks.pods_changed(&owners);
}

fn resource(id: ObjectId, object: &Raw) -> Resource {
    let meta = &object.metadata;
    Resource {
        uid: meta.uid.as_deref().unwrap_or_default().into(),
        generation: meta.generation.unwrap_or(1),
        labels: meta.labels.clone().unwrap_or_default(),
        annotations: meta.annotations.as_ref().map(|all| Resource::kept_annotations(id.kind, all)).unwrap_or_default(),
        spec: object.spec.as_ref().map_or("{}", |spec| spec.get()).into(),
        id,
    }
}
