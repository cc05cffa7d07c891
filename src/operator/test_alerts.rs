//! Sends the test alerts that tenants ask for, and answers in Events. [`narthex_core::test_alert`] decides each step.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use jiff::Timestamp;
use narthex_api::{Cause, Collection, Kind, ObjectId, Resource};
use narthex_core::observed::Pod;
use narthex_core::paging::notifications;
use narthex_core::protocol::sha256_hex;
use narthex_core::test_alert::{
    ANNOTATION, Clearance, EVENT_LABEL, Evidence, Look, Outcome, Quota, Request, STARTED, TestAlert, Verdict,
    groups_path, token,
};
use narthex_core::workload::Workload;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::{info, warn};

use super::events::{note, reference};
use super::polls::Directly;
use super::watch::Raw;
use super::{Operator, lock};
use crate::gather::{Servers, off_thread};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// However often an object's request changes, it is taken up once in this time.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct TestAlerts {
    /// Each object's annotation, until a leader has looked at it.
    requests: Mutex<BTreeMap<ObjectId, String>>,
    arrival: Notify,
    quota: Mutex<Quota>,
}

impl TestAlerts {
    /// Takes note of an object from the watch, or with `None` of its deletion.
    pub fn observe(&self, id: &ObjectId, object: Option<&Raw>) {
        if id.kind != Kind::AlertmanagerConfig {
            return;
        }
        match object.and_then(|object| object.metadata.annotations.as_ref()?.get(ANNOTATION)) {
            Some(annotation) => {
                lock(&self.requests).insert(id.clone(), annotation.clone());
                self.arrival.notify_one();
            }
            None => _ = lock(&self.requests).remove(id),
        }
    }
}

pub(super) async fn run(operator: Arc<Operator>) {
    let mut leader = operator.leader.clone();
    while leader.wait_for(|leads| *leads).await.is_ok() {
        let requests = std::mem::take(&mut *lock(&operator.test_alerts.requests));
        for (id, annotation) in requests {
            tokio::spawn(serve(operator.clone(), id, annotation));
        }
        sleep(PAUSE).await;
        operator.test_alerts.arrival.notified().await;
    }
    std::future::pending().await
}

async fn serve(operator: Arc<Operator>, id: ObjectId, annotation: String) {
    let Some(config) = operator.index().get(&id).cloned() else { return };
    let token = token(&config.uid, &annotation);
    let Some(request) = Request::read(&annotation, Timestamp::now()).transpose() else { return };
    if !operator.mentions.is_first((ANNOTATION, &token)) {
        return;
    }
    let alert = request.and_then(|request| request.alert(&id, &token));
    let alertmanagers: Vec<_> = {
        let index = operator.index();
        index.selecting(&config).filter_map(|id| index.workload(id)?.clone().ok()).collect()
    };
    let mut tests = Vec::new();
    for alertmanager in alertmanagers {
        let test = Test { operator: &operator, config: &config, token: &token, alertmanager };
        let what = alert.as_ref().map_or_else(|_| "a request".into(), ToString::to_string);
        // Only one operator can create this Event, and only once. So a restart sends nothing again.
        if test.tell("start", STARTED, false, &format!("trying {what}")).await {
            tests.push(test);
        }
    }
    if tests.is_empty() {
        return;
    }
    let alert = alert
        .map_err(not_sent)
        .and_then(|alert| lock(&operator.test_alerts.quota).take(&id.namespace, Timestamp::now()).map(|()| alert));
    join_all(tests.iter().map(|test| test.conduct(alert.clone()))).await;
}

/// Every pod must clear it, since one may still run other routes.
async fn clearance(alert: &TestAlert, servers: &Servers) -> Result<Clearance, Verdict> {
    let statuses = servers.ask(&Directly, "/api/v2/status", |answer| Some(answer.to_vec())).await.map_err(not_sent)?;
    let alert = alert.clone();
    let judge = move || statuses.iter().map(|status| Clearance::of(&alert, status)).collect::<Result<Vec<_>, _>>();
    off_thread(judge).await.map_err(not_sent)??.pop().ok_or_else(|| not_sent("it has no ready pod".into()))
}

fn not_sent(why: String) -> Verdict {
    Outcome::NotSent.saying(why)
}

/// One request, in one Alertmanager.
struct Test<'a> {
    operator: &'a Operator,
    config: &'a Resource,
    token: &'a str,
    alertmanager: Arc<Workload>,
}

impl Test<'_> {
    async fn conduct(&self, alert: Result<TestAlert, Verdict>) {
        let (Ok(verdict) | Err(verdict)) = async { self.send_and_follow(alert?).await }.await;
        info!(object = %self.config.id, outcome = ?verdict.outcome, "served a request for a test alert");
        self.tell("end", &verdict.outcome.reason(), verdict.outcome != Outcome::Delivered, &verdict.message).await;
    }

    async fn send_and_follow(&self, alert: TestAlert) -> Result<Verdict, Verdict> {
        let pods = self.operator.pods_of(&self.alertmanager).await;
        let mut pods = pods.map_err(|_| not_sent("the operator cannot list its pods".into()))?;
        pods.retain(|pod| pod.is_ready && !pod.is_deleting);
        let servers = Servers { workload: self.alertmanager.clone(), pods };
        let clearance = clearance(&alert, &servers).await?;
        let counters = || servers.ask(&Directly, "/metrics", notifications::decode);
        let (life, path, before) = (clearance.life(), groups_path(&alert), counters().await.map_err(not_sent)?);

        // Like Prometheus, it tells every member of the cluster.
        let (body, sent) = (Bytes::from(alert.body(Timestamp::now(), life).to_string()), Instant::now());
        let taken = join_all(servers.pods.iter().map(|pod| self.post(pod, body.clone()))).await;
        let Some((witness, _)) = servers.pods.iter().zip(taken).find(|(_, is_taken)| *is_taken) else {
            return Err(Outcome::Unconfirmed.saying("no pod has acknowledged the alert"));
        };
        let witness = Servers { workload: self.alertmanager.clone(), pods: vec![witness.clone()] };

        let mut evidence = Evidence::new(alert, clearance, before);
        while sent.elapsed() < life {
            sleep(LOOK_EVERY).await;
            let elapsed = sent.elapsed();
            let Ok(counters) = counters().await else { continue };
            let groups = witness.ask(&Directly, &path, |answer| serde_json::from_slice(answer).ok()).await;
            let Some(groups) = groups.into_iter().flatten().next() else { continue };
            if let Some(verdict) = evidence.weigh(Look { counters, groups, elapsed }) {
                return Ok(verdict);
            }
        }
        Ok(evidence.at_the_end())
    }

    /// Returns whether the pod has taken the alert.
    async fn post(&self, pod: &Pod, alert: Bytes) -> bool {
        let answer = Directly.send(&self.alertmanager, pod, http::Method::POST, "/api/v2/alerts", Some(alert)).await;
        answer.is_ok_and(|answer| answer.status().is_success())
    }

    /// Returns whether the Event was created, and so did not exist.
    async fn tell(&self, stage: &str, reason: &str, is_warning: bool, message: &str) -> bool {
        let (alertmanager, namespace) = (&self.alertmanager.resource.id, &self.config.id.namespace);
        let through = sha256_hex(alertmanager.to_string().as_bytes());
        let event = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {
                "name": format!("test-alert.{}.{}.{stage}", self.token, &through[..10]),
                "labels": {EVENT_LABEL: self.token},
            },
            "eventTime": format!("{:.6}", Timestamp::now()),
            "reportingController": "narthex",
            "reportingInstance": "narthex",
            "action": "TestAlert",
            "reason": reason,
            "type": if is_warning { "Warning" } else { "Normal" },
            "regarding": reference(self.config),
            "note": note(&format!("{alertmanager}: {message}")),
        });
        match self.operator.api.create(&Collection::EVENTS.url(namespace), &event).await {
            Err(error) if error.cause != Cause::AlreadyExists => {
                warn!(object = %self.config.id, %error, "cannot answer a request for a test alert");
                false
            }
            created => created.is_ok(),
        }
    }
}
