//! Runs the core's reconciler on a thread of its own, and makes the requests that it asks for.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use narthex_api::{ApiError, Cause, Collection};
use narthex_core::config::{SourceId, SourceKind};
use narthex_core::reconcile::{Cluster, Key, Request, Run};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tracing::info;

use crate::client::{Api, Result};
use crate::operator::Operator;

/// After this long in one request, a reconcile gives its worker to another workload.
const SLOW_REQUEST: Duration = Duration::from_secs(1);

/// Reconciles have threads of their own, which stay. The allocator keeps memory for each thread that has ever planned,
/// so on threads that all blocking work shares, the operator would be half as large again.
static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = Builder::new_current_thread().thread_keep_alive(Duration::from_secs(24 * 3600)).build();
    threads.expect("a runtime without drivers asks nothing of the system")
});

enum Ask {
    Send(Request, oneshot::Sender<Result<Value>>),
    Wait,
}

/// The reconciler's end of the channel to the async side.
struct Remote(mpsc::Sender<Ask>);

impl Cluster for Remote {
    fn send(&mut self, request: Request) -> Result<Value> {
        let (answer, answered) = oneshot::channel();
        // Either fails only when the task has gone, as when the process stops.
        let _ = self.0.blocking_send(Ask::Send(request, answer));
        answered.blocking_recv().unwrap_or_else(|_| Err(ApiError::new(Cause::Unavailable, "the operator is stopping")))
    }

    fn wait(&mut self, duration: Duration) {
        let _ = self.0.blocking_send(Ask::Wait);
        std::thread::sleep(duration);
    }

    fn random(&mut self) -> Option<[u8; 24]> {
        let mut bytes = [0; 24];
        SystemRandom::new().fill(&mut bytes).ok().map(|()| bytes)
    }
}

/// Runs `work` as one of the workers. `None` if it has panicked.
pub async fn serve<T: Send + 'static>(
    operator: &Arc<Operator>,
    work: impl FnOnce(&mut dyn Cluster) -> T + Send + 'static,
) -> Option<T> {
    let mut worker = operator.tasks.workers.acquire().await.ok();
    let (asks, mut asked) = mpsc::channel(1);
    let thread = THREADS.spawn_blocking(move || work(&mut Remote(asks)));
    while let Some(ask) = asked.recv().await {
        let Ask::Send(request, answer) = ask else {
            worker = None;
            continue;
        };
        let mut sending = std::pin::pin!(send(operator, request));
        let outcome = match timeout(SLOW_REQUEST, &mut sending).await {
            Ok(outcome) => outcome,
            Err(_) => {
                worker = None;
                sending.await
            }
        };
        let _ = answer.send(outcome);
    }
    let outcome = thread.await.ok();
    drop(worker);
    outcome
}

async fn send(operator: &Arc<Operator>, request: Request) -> Result<Value> {
    let api = if request.is_optional() { operator.api.optional() } else { operator.api.clone() };
    let Some((key, verb)) = request.change() else { return call(&api, request).await };
    let (key, is_deletion) = (key.clone(), matches!(request, Request::Delete { .. }));
    let answer = call(&api, request).await?;
    info!("{verb} {key}");
    // Plans refer to the Secret with a server's password, which a selector may keep out of the watch.
    if key.collection == Collection::SECRETS {
        let source = SourceId::new(SourceKind::Secret, &key.namespace, &key.name);
        operator.wake(operator.references.seen(&source, answer["metadata"]["resourceVersion"].as_str()));
    }
    operator.live().expect(key, (!is_deletion).then_some(&answer));
    Ok(answer)
}

async fn call(api: &Api, request: Request) -> Result<Value> {
    let query = |run| if run == Run::Dry { "?dryRun=All" } else { "" };
    let absent = |key: &Key| ApiError::new(Cause::NotFound, format!("there is no {key}"));
    match request {
        Request::Get(key) => api.get(&key.url()).await?.ok_or_else(|| absent(&key)),
        Request::List(collection, namespace) => Ok(api.list::<Value>(&collection.url(&namespace), "").await?.into()),
        Request::Create(key, object, run) => {
            api.create(&(key.collection.url(&key.namespace) + query(run)), &object).await
        }
        Request::Replace(key, object, run) => api.replace(&(key.url() + query(run)), &object).await,
        Request::MergePatch(key, patch, run) => api.merge_patch(&(key.url() + query(run)), &patch).await,
        Request::Delete { key, uid, keeps_pods } => {
            let propagation = if keeps_pods { "Orphan" } else { "Background" };
            let options = json!({"propagationPolicy": propagation, "preconditions": {"uid": uid}});
            api.delete(&key.url(), &options).await.map(|()| Value::Null)
        }
    }
}
