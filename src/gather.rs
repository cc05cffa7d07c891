//! Asks Prometheus and Alertmanager all that [`narthex_core::paging`] needs.
//!
//! The operator asks the pods directly and round after round, and `explain` once, through the API server. Only pods of
//! workloads are asked: no address in an answer is ever called.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;
use narthex_api::status::{Notifications, Paging};
use narthex_api::{ObjectId, Resource};
use narthex_core::observed::Pod;
use narthex_core::paging::{
    self, AlertRule, Alertmanager, Config, Held, Matches, Outbound, Prometheus, Revisions, Router, Silence,
    notifications,
};
use narthex_core::status::alerting::{self, Alerting, Tracker};
use narthex_core::status::{Seen, rules};
use narthex_core::workload::Workload;
use tokio::task::spawn_blocking;

use crate::web::body::{self, Reader};

pub trait AskPod {
    /// The body of a GET from the pod's web port. The error is shown as it is.
    fn get(&self, workload: &Workload, pod: &Pod, path: &str) -> impl Future<Output = Result<Bytes, String>>;

    /// What `decode` makes of that body. For answers that grow with the number of targets.
    async fn read<T: Send + 'static>(
        &self,
        workload: &Workload,
        pod: &Pod,
        path: &str,
        decode: impl FnOnce(Reader) -> T + Send + 'static,
    ) -> Result<T, String> {
        let answer = self.get(workload, pod, path).await?;
        off_thread(move || decode(body::whole(answer))).await
    }
}

/// The pods that stand for a workload: a ready one of each shard, or all ready ones of an Alertmanager.
pub struct Servers {
    pub workload: Arc<Workload>,
    pub pods: Vec<Pod>,
}

/// How many selectors one look may ask about, and for how long it may start another.
#[derive(Clone, Copy)]
pub struct Budget {
    pub lookups: usize,
    pub time: Duration,
}

const BUDGET_OF_ONE_LOOK: Budget = Budget { lookups: 500, time: Duration::from_secs(20) };

/// One look at the alerts of one PrometheusRule. Of `alertmanagers`, those that the Prometheus sends to are asked.
pub async fn paging_now(
    ask: &impl AskPod,
    prometheus: &Servers,
    alertmanagers: &[Servers],
    rule: Arc<Resource>,
) -> Result<Option<Paging>, String> {
    let alerting = prometheus.alerting(ask, &mut Tracker::default()).await?;
    let mut looks = PrometheusLooks::default();
    let seen = looks.look(ask, prometheus, vec![rule], alerting, BUDGET_OF_ONE_LOOK).await?;
    let mut asked = Vec::new();
    for servers in alertmanagers {
        let addresses: Vec<_> = servers.pods.iter().filter_map(|pod| pod.ip).collect();
        if addresses.iter().any(|address| seen.hosts.contains(&Some(*address))) {
            let router = AlertmanagerLooks::default().look(ask, servers).await.map_or_else(Seen::Unknown, Seen::Known);
            asked.push(Alertmanager { id: servers.workload.resource.id.clone(), addresses, router });
        }
    }
    Ok(looks.follow(seen, asked).await?.pop().and_then(|(_, paging)| paging))
}

/// One look at the receivers of one AlertmanagerConfig.
pub async fn notifications_now(
    ask: &impl AskPod,
    alertmanager: &Servers,
    config: &ObjectId,
) -> Result<Notifications, String> {
    Ok(AlertmanagerLooks::default().look(ask, alertmanager).await?.notifications(config))
}

/// What the looks at one Prometheus remember.
#[derive(Default)]
pub struct PrometheusLooks {
    matches: Matches,
    had_hosts: bool,
}

impl PrometheusLooks {
    pub async fn look(
        &mut self,
        ask: &impl AskPod,
        servers: &Servers,
        owners: Vec<Arc<Resource>>,
        alerting: Alerting,
        budget: Budget,
    ) -> Result<Prometheus, String> {
        let groups = servers.ask(ask, "/api/v1/rules?type=alert", rules::decode).await?;
        let outbound = servers.ask_one(ask, "/api/v1/status/config", Outbound::decode).await?;
        let found = servers.ask(ask, alerting::FOUND_PATH, alerting::decode_found).await?;
        // Each shard has alerts of its own, so one that finds no Alertmanager is enough to lose some.
        let hosts = found.iter().map(paging::alertmanager_hosts).min_by_key(BTreeSet::len).unwrap_or_default();
        let workload = servers.workload.clone();
        let shards: Vec<_> = servers.pods.iter().map(|pod| workload.shard_of(&pod.controller)).collect();
        let groups = groups.into_iter().zip(shards).flat_map(|(groups, shard)| rules::of_shard(groups, shard));
        let read = move || AlertRule::by_owner(&workload, &owners, &Vec::from_iter(groups));
        let had_hosts = std::mem::replace(&mut self.had_hosts, !hosts.is_empty());
        let seen = Prometheus { rules: off_thread(read).await?, outbound, hosts, had_hosts, alerting };
        self.look_up_series(ask, servers, seen, budget).await
    }

    async fn look_up_series(
        &mut self,
        ask: &impl AskPod,
        servers: &Servers,
        mut seen: Prometheus,
        mut budget: Budget,
    ) -> Result<Prometheus, String> {
        let (now, deadline) = (Timestamp::now(), Instant::now() + budget.time);
        while budget.lookups > 0 && Instant::now() < deadline {
            let mut matches = std::mem::take(&mut self.matches);
            let choose = move || (matches.wanted(seen.rules.iter().map(|(_, rules)| &**rules), now), matches, seen);
            let wanted;
            (wanted, self.matches, seen) = off_thread(choose).await?;
            if wanted.is_empty() {
                break;
            }
            for search in wanted.into_iter().take(budget.lookups).take_while(|_| Instant::now() < deadline) {
                // One that fails is that rule's trouble alone.
                let answers = servers
                    .on_shard(search.shard)
                    .ask(ask, &Matches::path(&search.selector, now), Matches::decode)
                    .await;
                self.matches.insert(search, answers.ok().map(|shards| shards.contains(&true)), now);
                budget.lookups -= 1;
            }
        }
        Ok(seen)
    }

    /// For each PrometheusRule, with `None` where it has no alerting rule.
    pub async fn follow(
        &mut self,
        seen: Prometheus,
        alertmanagers: Vec<Alertmanager>,
    ) -> Result<Vec<(ObjectId, Option<Paging>)>, String> {
        let (matches, now) = (std::mem::take(&mut self.matches), Timestamp::now());
        let follow = move || {
            let of_owner = |(id, rules): &(ObjectId, Vec<_>)| {
                (id.clone(), paging::follow(id, rules, &seen, &matches, &alertmanagers, now))
            };
            (seen.rules.iter().map(of_owner).collect(), matches)
        };
        let all;
        (all, self.matches) = off_thread(follow).await?;
        Ok(all)
    }
}

/// What the looks at one Alertmanager remember.
#[derive(Default)]
pub struct AlertmanagerLooks {
    config: Option<Arc<Config>>,
    history: notifications::History,
}

impl AlertmanagerLooks {
    pub fn revise(&mut self, revisions: Arc<Revisions>, is_loaded: bool) {
        self.history.revise(revisions, is_loaded);
    }

    /// Replicas share their silences and get the same alerts, but each counts what it has sent itself.
    pub async fn look(&mut self, ask: &impl AskPod, servers: &Servers) -> Result<Arc<Router>, String> {
        // The counters come first, so that every alert that they tell of is among those held.
        let counters = servers.ask(ask, "/metrics", notifications::decode).await?;
        let counters = servers.pods.iter().map(|pod| pod.uid.clone()).zip(counters).collect();
        let held = servers.ask_one(ask, "/api/v2/alerts", Held::decode).await?;
        let silences = servers.ask_one(ask, "/api/v2/silences", Silence::decode).await?;
        let last = self.config.clone();
        let config = servers.ask_one(ask, "/api/v2/status", |answer| Config::decode(answer, last)).await?;
        self.config = Some(config.clone());
        let outcomes = self.history.judge(&config.routing, &held, counters, Timestamp::now());
        off_thread(|| Arc::new(Router::new(config, silences, held, outcomes))).await
    }
}

impl Servers {
    /// With `None`, all of them.
    fn on_shard(&self, shard: Option<u32>) -> Self {
        let is_there = |pod: &&Pod| shard.is_none_or(|shard| self.workload.shard_of(&pod.controller) == shard);
        Self { workload: self.workload.clone(), pods: self.pods.iter().filter(is_there).cloned().collect() }
    }

    /// Whether an Alertmanager takes this Prometheus's alerts.
    pub async fn alerting(&self, ask: &impl AskPod, tracker: &mut Tracker) -> Result<Alerting, String> {
        let counters = self.ask(ask, "/metrics", alerting::decode).await?;
        let found = self.ask(ask, alerting::FOUND_PATH, alerting::decode_found).await?;
        let answers = self.pods.iter().cloned().zip(counters).zip(found);
        Ok(tracker.judge(answers.map(|((pod, counters), found)| (pod, counters, found)).collect()))
    }

    /// Each pod's answer, in their order.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: &impl AskPod,
        path: &str,
        decode: fn(&[u8]) -> Option<T>,
    ) -> Result<Vec<T>, String> {
        let mut answers = Vec::new();
        for pod in &self.pods {
            answers.push(self.ask_pod(ask, pod, path, decode).await?);
        }
        Ok(answers)
    }

    async fn ask_one<T: Send + 'static>(
        &self,
        ask: &impl AskPod,
        path: &str,
        decode: impl FnOnce(&[u8]) -> Option<T> + Send + 'static,
    ) -> Result<T, String> {
        self.ask_pod(ask, self.pods.first().ok_or("no pod is ready")?, path, decode).await
    }

    pub async fn ask_pod<T: Send + 'static>(
        &self,
        ask: &impl AskPod,
        pod: &Pod,
        path: &str,
        decode: impl FnOnce(&[u8]) -> Option<T> + Send + 'static,
    ) -> Result<T, String> {
        let answer = ask.get(&self.workload, pod, &self.workload.web_path(path)).await?;
        off_thread(move || decode(&answer)).await?.ok_or_else(|| self.undecodable(pod))
    }

    /// As [`Self::ask_pod`], without holding the answer.
    pub async fn read_pod<T: Send + 'static>(
        &self,
        ask: &impl AskPod,
        pod: &Pod,
        path: &str,
        decode: fn(Reader) -> Option<T>,
    ) -> Result<T, String> {
        ask.read(&self.workload, pod, &self.workload.web_path(path), decode).await?.ok_or_else(|| self.undecodable(pod))
    }

    fn undecodable(&self, pod: &Pod) -> String {
        format!("pod {} does not answer as {} does", pod.name, self.workload.kind())
    }
}

/// For work whose cost depends on an answer.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    spawn_blocking(work).await.map_err(|_| "reading the answer has panicked; this is a bug in narthex".into())
}
