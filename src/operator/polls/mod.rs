//! Asks each running server how it fares, at a bounded rate, and passes the answers on to the statuses and metrics.

mod paging;
mod server;
mod silences;
mod targets;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use narthex_api::{Kind, ObjectId, Resource};
use narthex_core::delivery::Fleet;
use narthex_core::observed::Pod;
use narthex_core::status::{PERIOD, Polling, Seen, pods_to_ask};
use narthex_core::workload::Workload;
use tokio::sync::watch;
use tokio::time::sleep;

use super::Operator;
use super::deliver::{get_from_pod, read_from_pod};
use super::reconcile::Outcomes;
use super::status::Topic;
use crate::gather::{AskPod, Servers};
use crate::web::body::Reader;
use crate::web::client::{Call, Trust};

/// Of an answer that is held whole, such as a server's configuration.
const ANSWER_BYTES: usize = 256 << 20;
/// Of one that is decoded as it arrives. It only ends an answer that never would.
const STREAM_BYTES: usize = 1 << 30;

/// At the pod's own address.
pub(super) struct Directly;

impl AskPod for Directly {
    async fn get(&self, workload: &Workload, pod: &Pod, path: &str) -> Result<Bytes, String> {
        let answer = get_from_pod(workload, pod, workload.port_name(), path, PERIOD, ANSWER_BYTES).await;
        answer.map_err(|why| format!("pod {} {why}", pod.name))
    }

    async fn read<T: Send + 'static>(
        &self,
        workload: &Workload,
        pod: &Pod,
        path: &str,
        decode: impl FnOnce(Reader) -> T + Send + 'static,
    ) -> Result<T, String> {
        let answer = read_from_pod(workload, pod, workload.port_name(), path, PERIOD, STREAM_BYTES, decode).await;
        answer.map_err(|why| format!("pod {} {why}", pod.name))
    }
}

impl Directly {
    /// A request that changes something in the pod's server.
    pub(super) async fn send(
        &self,
        workload: &Workload,
        pod: &Pod,
        method: http::Method,
        path: &str,
        json: Option<Bytes>,
    ) -> Result<http::Response<Bytes>, String> {
        let unreachable = || format!("pod {} cannot be reached from the operator", pod.name);
        let url = pod.url(workload, workload.port_name(), &workload.web_path(path)).ok_or_else(unreachable)?;
        let url = &url.parse().map_err(|_| unreachable())?;
        let call = Call { method, url, json, trust: Trust::AnyCertificate, timeout: PERIOD, limit: 64 << 10 };
        call.send().await.map_err(|_| unreachable())
    }
}

/// One thing that is asked again and again. It starts afresh after a pause, as what it remembers is out of date then.
trait Question: Default {
    type Answer;

    fn concerns(kind: Kind) -> bool;

    /// For a question that only some specs call for.
    fn applies_to(_: &Workload) -> bool {
        true
    }

    fn polling() -> Polling {
        Polling::default()
    }

    /// Whether to ask now, however long the last answer took.
    fn is_overdue(&self, _: &Poller) -> bool {
        false
    }

    async fn ask(&mut self, poller: &Poller<'_>, servers: &Servers) -> Result<Self::Answer, String>;

    fn report(poller: &Poller, id: &ObjectId, seen: Seen<Self::Answer>);
}

struct Poller<'a> {
    operator: &'a Operator,
    outcomes: Outcomes,
    fleets: watch::Receiver<Option<Fleet>>,
}

pub(super) async fn run(operator: &Operator, outcomes: Outcomes, fleets: watch::Receiver<Option<Fleet>>) {
    let poller = Poller { operator, outcomes, fleets };
    tokio::join!(
        poller.keep_asking::<targets::Targets>(),
        poller.keep_asking::<server::Rules>(),
        poller.keep_asking::<server::Alerting>(),
        poller.keep_asking::<server::RemoteWrite>(),
        poller.keep_asking::<paging::Ways>(),
        poller.keep_asking::<paging::Receivers>(),
        silences::keep(&poller),
    );
}

impl Poller<'_> {
    async fn keep_asking<Q: Question>(&self) {
        let (mut question, mut polling, mut reported) = (Q::default(), Q::polling(), None);
        let mut wait = PERIOD.mul_f64(fastrand::f64());
        loop {
            sleep(std::mem::replace(&mut wait, PERIOD)).await;
            let Some((id, servers)) = self.servers::<Q>() else {
                if let Some(id) = reported.take() {
                    Q::report(self, &id, Seen::NotYet);
                }
                (question, polling) = (Q::default(), Q::polling());
                continue;
            };
            let started = Instant::now();
            let result = match servers {
                Ok(servers) if polling.is_due(started) || question.is_overdue(self) => {
                    question.ask(self, &servers).await
                }
                // A large server is asked seldom, and its figures must not outlast it for as long.
                Ok(servers) => match servers.ask(&Directly, "/-/healthy", |_| Some(())).await {
                    Ok(_) => continue,
                    Err(why) => Err(why),
                },
                Err(why) => Err(why),
            };
            if let Some(seen) = polling.conclude(result, started, Instant::now()) {
                Q::report(self, reported.insert(id), seen);
            }
        }
    }

    /// `None` on a standby, and where the question does not apply.
    fn servers<Q: Question>(&self) -> Option<(ObjectId, Result<Servers, String>)> {
        let outcome = self.outcomes.borrow();
        let outcome = outcome.as_ref().filter(|it| self.operator.is_leader() && Q::concerns(it.resource.id.kind))?;
        let servers = match (&outcome.workload, &*self.fleets.borrow()) {
            (Some(workload), _) if !Q::applies_to(workload) => return None,
            (Some(workload), Some(fleet)) => pods_to_ask(workload, outcome.serving_shards, fleet)
                .map(|pods| Servers { workload: workload.clone(), pods }),
            (Some(_), None) => Err("its pods cannot be listed".into()),
            (None, _) => Err("its spec cannot be read".into()),
        };
        Some((outcome.resource.id.clone(), servers))
    }

    /// What a workload runs. One that publishes nothing for now goes on running some of what it selects.
    fn owners(&self, servers: &Servers, topic: Topic) -> Vec<Arc<Resource>> {
        let workload = &servers.workload.resource.id;
        let selected = || Some(self.operator.index().inputs(workload)?.ok()?.selected);
        let mut owners = self.operator.statuses.running(workload).or_else(selected).unwrap_or_default();
        owners.retain(|owner| Topic::of(owner.id.kind) == Some(topic));
        owners
    }
}
