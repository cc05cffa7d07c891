//! A cluster, seen with the user's own permissions. Nothing is written to it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use narthex_api::status::{Notifications, Paging};
use narthex_api::{ApiError, Collection, ObjectId, Resource};
use narthex_core::cost::Shard;
use narthex_core::explain::view::{Access, Answer, ClusterView, Running, place};
use narthex_core::index::source_data;
use narthex_core::observed::Pod;
use narthex_core::protocol::{PASSWORD_HEADER, RELAY_PATH, SIDECAR_PORT};
use narthex_core::workload::Workload;
use narthex_core::workload::auth::Password;
use narthex_syntax::json::qualified;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::client::{Api, Connection};
use crate::gather::{AskPod, Servers, notifications_now, paging_now};

pub struct LiveCluster {
    runtime: Runtime,
    api: Api,
    lists: Remembered<Vec<Value>>,
    objects: Remembered<Option<Value>>,
    pages: Remembered<String>,
}

/// Answers by their URL. The objects of a namespace have most of their questions in common.
#[derive(Default)]
struct Remembered<T>(RefCell<HashMap<String, Answer<T>>>);

impl<T: Clone> Remembered<T> {
    fn or_ask(&self, url: &str, ask: impl FnOnce() -> Answer<T>) -> Answer<T> {
        self.0.borrow_mut().entry(url.into()).or_insert_with(ask).clone()
    }
}

impl LiveCluster {
    pub fn connect(cluster: impl Into<Connection>) -> Result<Self, String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| format!("cannot start: {error}"))?;
        let api = runtime.block_on(cluster.into().read_only()).map_err(|error| error.to_string())?;
        Ok(Self {
            runtime,
            api,
            lists: Remembered::default(),
            objects: Remembered::default(),
            pages: Remembered::default(),
        })
    }

    /// That of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.api.default_namespace()
    }

    fn ask<T>(&self, action: &str, request: impl Future<Output = Result<T, ApiError>>) -> Answer<Option<T>> {
        worded(action, self.runtime.block_on(request))
    }

    async fn through_proxy(&self, workload: &Workload, pod: &Pod, path: &str) -> Answer<String> {
        let (namespace, name, scheme) = (&workload.resource.id.namespace, &pod.name, workload.web_scheme());
        // The proxy would drop the password, so the sidecar of a server that asks for one passes the request on.
        let (port, relay) =
            if pod.auth_file.is_some() { (SIDECAR_PORT, RELAY_PATH) } else { (workload.port_name(), "") };
        let port = pod.ports.get(port);
        let port = port.ok_or_else(|| format!("pod {name} listens on its loopback address only"))?;
        let url = format!("/api/v1/namespaces/{namespace}/pods/{scheme}:{name}:{port}/proxy{relay}{path}");
        if let Some(known) = self.pages.0.borrow().get(&url) {
            return known.clone();
        }
        let answer = match pod.auth_file {
            None => self.api.get_text(&url).await,
            Some(_) => {
                let password = self.password(&workload.resource.id).await?;
                self.api.get_text_with_secret(&url, PASSWORD_HEADER, password.reveal()).await
            }
        };
        let answer = worded(&format!("get pods/proxy of {namespace}/{name}"), answer);
        self.pages.or_ask(&url, || answer?.ok_or_else(|| format!("pod {name} does not serve {path}")))
    }

    async fn password(&self, workload: &ObjectId) -> Answer<Password> {
        let source = Password::source(workload);
        let secret = self.api.get(&Collection::SECRETS.url_of(&source.namespace, &source.name)).await;
        let secret = worded(&format!("get {source}, which has the password of {workload}"), secret)?.flatten();
        secret.and_then(|it| Password::read(&source_data(&it))).ok_or_else(|| format!("{source} has no password"))
    }
}

/// `None` for "not found". `action` completes "you may not".
fn worded<T>(action: &str, result: Result<T, ApiError>) -> Answer<Option<T>> {
    match result {
        Ok(answer) => Ok(Some(answer)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) if error.is_forbidden() => Err(format!("you may not {action}")),
        Err(error) => Err(format!("cannot {action}: {error}")),
    }
}

fn servers(Running { workload, pods }: Running) -> Servers {
    Servers { workload, pods }
}

impl AskPod for LiveCluster {
    async fn get(&self, workload: &Workload, pod: &Pod, path: &str) -> Answer<Bytes> {
        self.through_proxy(workload, pod, path).await.map(Bytes::from)
    }
}

impl ClusterView for LiveCluster {
    fn list(&self, kind: Collection, namespace: Option<&str>) -> Answer<Vec<Value>> {
        let action = format!("list {} {}", kind.plural, place(namespace));
        let url = kind.url(namespace.unwrap_or_default());
        self.lists.or_ask(&url, || {
            // A kind whose CRD is absent has no objects.
            let mut objects: Vec<Value> = self.ask(&action, self.api.list(&url, ""))?.unwrap_or_default();
            // The items of Kubernetes' own lists lack it.
            objects.iter_mut().filter(|it| it.is_object()).for_each(|object| object["kind"] = kind.kind.into());
            Ok(objects)
        })
    }

    fn get(&self, kind: Collection, namespace: &str, name: &str) -> Answer<Option<Value>> {
        if ["", ".", ".."].contains(&name) {
            return Ok(None);
        }
        let action = format!("get {} {}", kind.kind, qualified(namespace, name));
        let url = kind.url_of(namespace, name);
        self.objects.or_ask(&url, || Ok(self.ask(&action, self.api.get(&url))?.flatten()))
    }

    fn allows(&self, access: &Access) -> Answer<bool> {
        let spec = json!({
            "user": access.user(),
            "groups": access.groups(),
            "resourceAttributes": {
                "verb": access.verb,
                "group": access.kind.group,
                "resource": access.kind.plural,
                "namespace": access.namespace,
            },
        });
        let review = |name, plural, namespace| {
            let kind = Collection::v1("authorization.k8s.io", name, plural);
            let body = json!({"apiVersion": "authorization.k8s.io/v1", "kind": name, "spec": spec});
            // A review stores nothing, but our read-only client lets a POST through only as a dry run.
            let path = format!("{}?dryRun=All", kind.url(namespace));
            let answer = self.ask(&format!("create {plural}"), self.api.create(&path, &body))?;
            answer.map(|answer| answer["status"]["allowed"] == true).ok_or_else(|| format!("there are no {plural}"))
        };
        // The admin of a namespace may ask about that namespace alone.
        review("SubjectAccessReview", "subjectaccessreviews", "").or_else(|why| match access.namespace {
            None => Err(why),
            Some(namespace) => review("LocalSubjectAccessReview", "localsubjectaccessreviews", namespace),
        })
    }

    fn fetch(&self, workload: &Workload, pod: &Pod, path: &str) -> Answer<String> {
        self.runtime.block_on(self.through_proxy(workload, pod, path))
    }

    fn paging(&self, prometheus: Running, alertmanagers: Vec<Running>, rule: Arc<Resource>) -> Answer<Option<Paging>> {
        let pods = prometheus.one_of_each_shard().cloned().collect();
        let prometheus = Servers { workload: prometheus.workload, pods };
        let alertmanagers: Vec<_> = alertmanagers.into_iter().map(servers).collect();
        self.runtime.block_on(paging_now(self, &prometheus, &alertmanagers, rule))
    }

    fn notifications(&self, alertmanager: Running, config: &ObjectId) -> Answer<Notifications> {
        self.runtime.block_on(notifications_now(self, &servers(alertmanager), config))
    }

    fn shards(&self, Running { workload, pods }: &Running) -> Answer<Vec<Shard>> {
        self.runtime.block_on(Servers { workload: workload.clone(), pods: pods.clone() }.shards(self))
    }

    fn is_live(&self) -> bool {
        true
    }
}
