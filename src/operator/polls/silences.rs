//! Looks at an Alertmanager's silences, and makes the writes that [`narthex_core::silences`] decides on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use futures::future::join_all;
use http::Method;
use jiff::Timestamp;
use narthex_api::status::{SilenceState, SilenceStatus};
use narthex_api::{Collection, Kind, ObjectId};
use narthex_core::observed::Pod;
use narthex_core::silences::{self, Action, Decision, Entry, Goal, Sight, Write};
use narthex_core::status::{Figures, NO_READY_POD, PERIOD, Polling, Seen};
use narthex_core::workload::Workload;
use narthex_syntax::url::escape;
use serde_json::Value;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{Directly, Poller, Question};
use crate::gather::{Servers, off_thread};
use crate::operator::status::{FiguresByOwner, Topic};

/// Creating, signing and ending the earlier one take a look each.
const LOOKS: usize = 6;
/// A little more than a round of gossip.
const PAUSE: Duration = Duration::from_millis(300);
/// While no pod is ready. One that starts may notify within seconds, and so before its probe has passed.
const HURRY: Duration = Duration::from_secs(1);
const RETRY_REFUSED: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Silences {
    refused: HashMap<ObjectId, Refusal>,
    /// Whether the Alertmanager selects no Silences, and is known to hold none of ours.
    is_idle: bool,
}

struct Refusal {
    body: Value,
    words: String,
    at: Instant,
}

/// Unlike the other questions it is also asked at each change, since an alert does not wait for its silence.
pub(super) async fn keep(poller: &Poller<'_>) {
    let (mut outcomes, mut fleets) = (poller.outcomes.clone(), poller.fleets.clone());
    let (mut question, mut polling, mut reported) = (Silences::default(), Polling::urgent(), None);
    let mut wait = PERIOD;
    loop {
        tokio::select! {
            Ok(()) = outcomes.changed() => {}
            Ok(()) = fleets.changed() => {}
            () = sleep(std::mem::replace(&mut wait, PERIOD)) => {}
        }
        let Some((id, servers)) = poller.servers::<Silences>() else {
            if let Some(id) = reported.take() {
                Silences::report(poller, &id, Seen::NotYet);
            }
            (question, polling) = (Silences::default(), Polling::urgent());
            continue;
        };
        let selects =
            poller.operator.index().selections(&id).iter().any(|it| it.kind == Kind::Silence && it.objects.is_some());
        if question.is_idle && !selects {
            continue;
        }
        if servers.is_err() && selects {
            wait = HURRY;
        }
        let servers = servers.or_else(|why| starting(poller).ok_or(why));
        let started = Instant::now();
        let result = async { question.ask(poller, &servers?).await }.await;
        question.is_idle &= !selects;
        if let Some(seen) = polling.conclude(result, started, Instant::now()).filter(|_| selects) {
            Silences::report(poller, reported.insert(id), seen);
        }
        sleep(PAUSE).await;
    }
}

/// The pods that may answer, where none is ready.
fn starting(poller: &Poller) -> Option<Servers> {
    let workload = poller.outcomes.borrow().as_ref()?.workload.clone()?;
    let mut pods = Vec::from_iter(poller.fleets.borrow().as_ref()?.pods.iter().map(|(pod, _)| pod.clone()));
    pods.retain(|pod| pod.ip.is_some() && !pod.is_deleting);
    (!pods.is_empty()).then_some(Servers { workload, pods })
}

impl Question for Silences {
    type Answer = FiguresByOwner;

    fn concerns(kind: Kind) -> bool {
        kind == Kind::Alertmanager
    }

    async fn ask(&mut self, poller: &Poller<'_>, servers: &Servers) -> Result<Self::Answer, String> {
        self.is_idle = false;
        self.refused.retain(|_, refusal| refusal.at.elapsed() < RETRY_REFUSED);
        let (mut created, mut looks) = (HashSet::new(), 0);
        let statuses = loop {
            let Look { mut decision, pods, failure, is_whole } = look(poller, servers).await?;
            decision.writes.retain(|write| !self.is_refused(write, &mut created));
            let is_spreading = looks > 0 && decision.statuses.values().any(|it| it.state == SilenceState::Partial);
            looks += 1;
            if (decision.writes.is_empty() && !is_spreading) || looks == LOOKS {
                self.is_idle = is_whole && decision.writes.is_empty() && decision.statuses.is_empty();
                break failure.map_or(Ok(decision.statuses), Err)?;
            }
            for write in decision.writes {
                if !poller.operator.is_leader() {
                    return Err("another operator leads".into());
                }
                self.send(&servers.workload, pods[write.pod], write).await?;
            }
            sleep(PAUSE).await;
        };
        self.completed(statuses, servers).await
    }

    fn report(poller: &Poller, id: &ObjectId, seen: Seen<Self::Answer>) {
        poller.operator.statuses.set_figures(id, Topic::Silences, seen);
    }
}

struct Look<'a> {
    decision: Decision,
    /// Those that have answered.
    pods: Vec<&'a Pod>,
    /// Why a ready one has not.
    failure: Option<String>,
    /// Whether nothing has kept a write out of the decision.
    is_whole: bool,
}

async fn look<'a>(poller: &Poller<'_>, servers: &'a Servers) -> Result<Look<'a>, String> {
    let (operator, id) = (poller.operator, &servers.workload.resource.id);
    let answers =
        join_all(servers.pods.iter().map(|pod| servers.ask_pod(&Directly, pod, silences::PATH, Entry::decode)));
    let (mut pods, mut entries, mut failure) = (Vec::new(), Vec::new(), None);
    for (pod, answer) in servers.pods.iter().zip(answers.await) {
        match answer {
            Ok(answer) => {
                pods.push(pod);
                entries.push(answer);
            }
            Err(why) if pod.is_ready => failure = Some(why),
            Err(_) => {}
        }
    }
    if pods.is_empty() {
        return Err(failure.unwrap_or(NO_READY_POD.into()));
    }
    // The gaps come first: a watch counts as listed only once the index has all of it.
    let needed = [Collection::of(Kind::Silence), Collection::of(Kind::Alertmanager), Collection::NAMESPACES];
    let has_all_objects = operator.gaps(id).iter().all(|gap| !needed.contains(&gap.collection));
    let inputs = operator.index().inputs(id).and_then(Result::ok).ok_or("its spec cannot be read")?;
    let sight = Sight { has_all_pods: failure.is_none(), has_all_objects, now: Timestamp::now() };
    let keeps_last_good = operator.settings.reconciling.keep_last_good;
    let is_paused = inputs.workload.paused();
    let decide = move || Goal::new(&inputs, keeps_last_good).map(|goal| goal.decide(&entries, sight));
    let mut decision = off_thread(decide).await?.unwrap_or_default();
    decision.writes.retain(|_| !is_paused);
    Ok(Look { decision, pods, failure, is_whole: sight.has_all_pods && has_all_objects && !is_paused })
}

impl Silences {
    /// Whether a write would be in vain. `created` has the objects whose silence this round has already created.
    fn is_refused(&mut self, Write { object, action, .. }: &Write, created: &mut HashSet<(ObjectId, Value)>) -> bool {
        let (Action::Create(body) | Action::Sign(body)) = action else { return false };
        if self.refused.get(object).is_some_and(|refusal| refusal.body == *body) {
            return true;
        }
        let is_repeated = !created.insert((object.clone(), body.clone()));
        if is_repeated {
            self.refuse(object, body.clone(), "it has taken the silence, and does not list it".into());
        }
        is_repeated
    }

    fn refuse(&mut self, object: &ObjectId, body: Value, words: String) {
        warn!(silence = %object, "Alertmanager refuses: {words}");
        self.refused.insert(object.clone(), Refusal { body, words, at: Instant::now() });
    }

    async fn send(&mut self, workload: &Workload, pod: &Pod, write: Write) -> Result<(), String> {
        let Write { object, action, .. } = write;
        let body = match action {
            Action::Expire(id) => return expire(workload, pod, &object, &id).await,
            Action::Create(body) | Action::Sign(body) => body,
        };
        let answer = Directly.send(workload, pod, Method::POST, silences::PATH, Some(body.to_string().into())).await?;
        let said: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        match (said["silenceID"].as_str(), body["id"].as_str()) {
            (None, _) => {
                let words = said.as_str().or(said["message"].as_str()).map(|it| format!("{it:.300}"));
                self.refuse(&object, body, words.unwrap_or_else(|| answer.status().to_string()));
            }
            // It had just been ended, so Alertmanager has made a copy, which no later look would know as ours.
            (Some(made), Some(signed)) if made != signed => expire(workload, pod, &object, made).await?,
            (Some(id), None) => info!(silence = %object, id, "created a silence"),
            (Some(_), Some(_)) => {}
        }
        Ok(())
    }

    async fn completed(
        &self,
        mut statuses: BTreeMap<ObjectId, SilenceStatus>,
        servers: &Servers,
    ) -> Result<FiguresByOwner, String> {
        let is_needed = statuses.values().any(|it| matches!(it.state, SilenceState::Active | SilenceState::Partial));
        let held = match servers.pods.first().filter(|_| is_needed) {
            Some(pod) => servers.ask_pod(&Directly, pod, silences::HELD_PATH, silences::decode_held).await?,
            None => HashMap::new(),
        };
        for (object, status) in &mut statuses {
            status.alerts = held.get(&status.id).copied().unwrap_or(0);
            if status.state == SilenceState::Missing {
                let refusal = self.refused.get(object).map(|it| format!("Alertmanager refuses it: {}", it.words));
                status.error = refusal.unwrap_or_else(|| "Alertmanager does not have it yet".into());
            }
        }
        Ok(statuses.into_iter().map(|(object, status)| (object, Figures::Silence(status))).collect())
    }
}

async fn expire(workload: &Workload, pod: &Pod, object: &ObjectId, id: &str) -> Result<(), String> {
    let path = format!("/api/v2/silence/{}", escape(id, ""));
    // Older versions answer with an error where gossip has ended it first, so only the next look tells.
    if Directly.send(workload, pod, Method::DELETE, &path, None).await?.status().is_success() {
        info!(silence = %object, id, pod = pod.name, "ended a silence");
    }
    Ok(())
}
