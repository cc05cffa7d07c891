//! Whether each receiver's notifications succeed, from Alertmanager's counters.
//!
//! Only with its feature `receiver-name-in-metrics` does it count by receiver. Otherwise a failure is laid on a
//! receiver where no other with that integration has had an alert to tell of.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use narthex_api::status::{Link, State, Step};

use super::{Held, Revisions, Routing, holds, step};
use crate::status::exposition::samples;

/// A receiver is told that an alert has ended, and a failure is tried again, a group interval later: by default 5m.
const AFTERMATH: SignedDuration = SignedDuration::from_mins(11);

const POD_AWAY: SignedDuration = SignedDuration::from_hours(1);

/// The sidecar reloads once as a pod starts, which brings no other configuration.
const STARTING_SECONDS: f64 = 60.0;

const READ_THE_LOG: &str =
    "check the receiver's address and credentials; Alertmanager's log has the answer that it got";
const TRY_IT: &str = "`narthex test-alert` tries the receiver of an AlertmanagerConfig";
const COUNT_BY_RECEIVER: &str =
    "add receiver-name-in-metrics to the Alertmanager's spec.enableFeatures, which needs 0.27 and restarts its pods";

/// A receiver and one of its integrations. In counters the receiver is empty without the feature.
pub(super) type Key = (String, String);

/// What one pod has counted.
pub type Counters = BTreeMap<Key, Count>;

#[derive(Clone, Debug, Default)]
pub struct Count {
    pub requests: f64,
    pub failed_requests: f64,
    /// The notifications that were given up, by reason.
    pub failures: BTreeMap<String, f64>,
    /// For counters by receiver, which start again at each reload, the time of the last one.
    pub reloaded: f64,
    /// Whether some of it may have been counted under an earlier configuration.
    pub spans_reloads: bool,
}

impl Count {
    /// What was added. The counters also start again with the server.
    pub(crate) fn since(&self, before: Option<&Self>) -> Self {
        let zero = Self::default();
        let goes_on = |it: &&Self| {
            it.reloaded == self.reloaded && it.requests <= self.requests && it.failed_requests <= self.failed_requests
        };
        let before = before.filter(goes_on).unwrap_or(&zero);
        let added =
            |(reason, count): (&String, &f64)| (reason.clone(), count - before.failures.get(reason).unwrap_or(&0.0));
        // A reload cancels what is under way, which says nothing of the receiver.
        let is_news = |(reason, added): &(String, f64)| *added > 0.0 && reason != "contextCanceled";
        Self {
            requests: self.requests - before.requests,
            failed_requests: self.failed_requests - before.failed_requests,
            failures: self.failures.iter().map(added).filter(is_news).collect(),
            ..*self
        }
    }
}

/// `None` where it is not what Alertmanager serves.
pub fn decode(metrics: &[u8]) -> Option<Counters> {
    samples(metrics, "alertmanager_build_info").next()?;
    let mut counters = Counters::new();
    for sample in samples(metrics, "alertmanager_notification") {
        let key = || (sample.label("receiver_name").to_owned(), sample.label("integration").to_owned());
        match sample.name {
            "_requests_total" => counters.entry(key()).or_default().requests = sample.value,
            "_requests_failed_total" => counters.entry(key()).or_default().failed_requests = sample.value,
            "s_failed_total" if sample.value > 0.0 => {
                counters.entry(key()).or_default().failures.insert(sample.label("reason").into(), sample.value);
            }
            _ => {}
        }
    }
    let [started, reloaded] =
        ["process_start_time_seconds", "alertmanager_config_last_reload_success_timestamp_seconds"]
            .map(|name| samples(metrics, name).next().map_or(0.0, |sample| sample.value));
    for ((receiver, _), count) in &mut counters {
        if receiver.is_empty() {
            count.spans_reloads = reloaded - started > STARTING_SECONDS;
        } else {
            count.reloaded = reloaded;
        }
    }
    Some(counters)
}

/// What has happened between two looks, in all pods.
#[derive(Default)]
struct News {
    succeeded: bool,
    failed: bool,
    /// Why a notification was given up.
    reason: Option<String>,
    spans_reloads: bool,
}

impl News {
    fn add(&mut self, now: &Count, before: Option<&Count>) {
        let new = now.since(before);
        self.succeeded |= new.requests > new.failed_requests;
        self.spans_reloads |= new.spans_reloads;
        self.failed |= new.failed_requests > 0.0;
        self.reason = self.reason.take().or(new.failures.into_keys().next());
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Outcome {
    Succeeded,
    /// With the reason, once a notification has been given up.
    Failed(Option<String>),
    /// One of several receivers has failed, last at this time.
    Suspected(Timestamp),
    /// Something failed before the first look, and may be long mended.
    FailedOnce,
    /// Something succeeded before the first look, perhaps with other settings.
    SucceededOnce,
    /// Its settings are new. Alerts that it had before are not sent again, so having those proves nothing.
    Changed {
        has_old_alerts: bool,
    },
}

/// What became of the last notification of each receiver and integration.
#[derive(Clone, Default)]
pub struct Outcomes {
    last: BTreeMap<Key, Outcome>,
    /// The settings that they are about.
    revisions: Arc<Revisions>,
}

/// The looks at one Alertmanager so far.
#[derive(Default)]
pub struct History {
    /// By the pod's uid, with the time of the look. A pod that is not ready for a while goes on from these.
    counters: BTreeMap<String, (Counters, Timestamp)>,
    /// When each receiver last had an alert to tell of.
    busy: BTreeMap<String, Timestamp>,
    /// The receivers as they should be. `None` for a caller that cannot read the configuration.
    published: Option<Arc<Revisions>>,
    /// The last that all pods were seen to run.
    loaded: Option<Arc<Revisions>>,
    outcomes: BTreeMap<Key, Outcome>,
}

impl History {
    /// Takes the receivers as they are published, before the next look.
    pub fn revise(&mut self, revisions: Arc<Revisions>, is_loaded: bool) {
        let was_waiting = self.published.replace(revisions.clone()).is_some();
        if !is_loaded {
            return;
        }
        match self.loaded.replace(revisions.clone()) {
            Some(before) => {
                for key in revisions.changed(&before) {
                    self.outcomes.insert(key.clone(), Outcome::Changed { has_old_alerts: true });
                    // All that is counted under its name is from after the reload, even if the last look has seen it.
                    self.counters.values_mut().for_each(|(counters, _)| _ = counters.remove(key));
                }
            }
            // The looks so far were at settings that this process has never read, so the next is a first one again.
            None if was_waiting => (self.counters, self.outcomes) = Default::default(),
            None => {}
        }
    }

    /// While a pod has yet to load a change, a success may be that of the earlier settings.
    fn for_published(&self) -> Outcomes {
        let mut last = self.outcomes.clone();
        match (&self.published, &self.loaded) {
            (Some(published), Some(loaded)) => {
                let changed = Outcome::Changed { has_old_alerts: true };
                last.extend(published.changed(loaded).map(|key| (key.clone(), changed.clone())));
            }
            (Some(_), None) => {
                last.values_mut().filter(|it| **it == Outcome::Succeeded).for_each(|it| *it = Outcome::SucceededOnce);
            }
            (None, _) => {}
        }
        Outcomes { last, revisions: self.published.clone().unwrap_or_default() }
    }

    /// `pods` are by their uids.
    pub fn judge(
        &mut self,
        routing: &Routing,
        held: &[Held],
        pods: BTreeMap<String, Counters>,
        now: Timestamp,
    ) -> Outcomes {
        self.busy.retain(|_, since| now.duration_since(*since) < AFTERMATH);
        self.busy.extend(held.iter().flat_map(Held::audience).map(|receiver| (receiver.to_owned(), now)));
        let is_by_receiver = pods.values().flat_map(Counters::keys).any(|(receiver, _)| !receiver.is_empty());
        self.outcomes.retain(|(receiver, integration), outcome| {
            if let Outcome::Changed { has_old_alerts } = outcome {
                *has_old_alerts &= self.busy.contains_key(receiver);
            }
            let is_cleared = is_by_receiver && matches!(outcome, Outcome::Suspected(_));
            !is_cleared && routing.integrations(receiver).contains(integration)
        });

        // A pod that turns up later has just started, so only the first look sees counts of any age.
        let (mut news, is_recent) = (BTreeMap::<_, News>::new(), !self.counters.is_empty());
        for (uid, counters) in &pods {
            let before = self.counters.get(uid).map(|(before, _)| before);
            for (key, count) in counters {
                news.entry(key).or_default().add(count, before.and_then(|before| before.get(key)));
            }
        }
        for (key, news) in news.iter().filter(|(_, news)| news.succeeded || news.failed || news.reason.is_some()) {
            self.record(routing, key, news, is_recent, now);
        }
        self.counters.retain(|_, (_, seen)| now.duration_since(*seen) < POD_AWAY);
        self.counters.extend(pods.into_iter().map(|(uid, counters)| (uid, (counters, now))));
        self.for_published()
    }

    fn record(&mut self, routing: &Routing, (named, integration): &Key, news: &News, is_recent: bool, now: Timestamp) {
        let mut users = vec![named.as_str()];
        if named.is_empty() {
            users = routing.receivers("").filter(|(_, own)| own.contains(integration)).map(|(name, _)| name).collect();
        }
        let busy: Vec<_> = users.iter().copied().filter(|name| self.busy.contains_key(*name)).collect();
        let suspects = if busy.is_empty() { &users } else { &busy };
        let has_failure = news.failed || news.reason.is_some();
        for receiver in suspects {
            let key = (receiver.to_string(), integration.clone());
            let outcome = match self.outcomes.get(&key) {
                _ if !is_recent && has_failure && (news.succeeded || users.len() > 1) => Outcome::FailedOnce,
                _ if !is_recent && !has_failure && news.spans_reloads => Outcome::SucceededOnce,
                // Until it is seen to succeed, one that is known to fail explains the failures.
                Some(Outcome::Failed(_)) if suspects.len() > 1 && has_failure => continue,
                _ if suspects.len() > 1 && has_failure => Outcome::Suspected(now),
                // A success is credited only to those that had something to be told.
                _ if suspects.len() > 1 && busy.is_empty() => continue,
                Some(Outcome::Changed { has_old_alerts: true }) if suspects.len() > 1 => continue,
                Some(Outcome::Failed(_)) if suspects.len() > 1 => Outcome::Suspected(now),
                Some(Outcome::Suspected(at)) if suspects.len() > 1 && now.duration_since(*at) < AFTERMATH => continue,
                _ if news.reason.is_some() => Outcome::Failed(news.reason.clone()),
                _ if news.succeeded => Outcome::Succeeded,
                Some(Outcome::Failed(_)) => continue,
                _ => Outcome::Failed(None),
            };
            self.outcomes.insert(key, outcome);
        }
    }
}

impl Outcomes {
    pub(super) fn step(&self, receiver: &str, integration: &str) -> Step {
        let saying = |state, finding: String, fix| step(Link::Notifications, state, finding, fix);
        let step = match self.last.get(&(receiver.to_owned(), integration.to_owned())) {
            None => saying(State::Pending, format!("nothing has been sent by {integration} yet"), TRY_IT),
            Some(Outcome::Changed { .. }) => {
                let finding = format!("no notification by {integration} is known since the receiver was changed");
                saying(State::Unknown, finding, TRY_IT)
            }
            Some(Outcome::Succeeded) => holds(Link::Notifications, format!("notifications by {integration} succeed")),
            Some(Outcome::Failed(reason)) => {
                let finding = format!("the last notification by {integration} failed: {}", in_words(reason.as_deref()));
                saying(State::Broken, finding, READ_THE_LOG)
            }
            Some(Outcome::Suspected(_)) => {
                let finding =
                    format!("notifications by {integration} have failed, and Alertmanager does not tell whose");
                saying(State::Unknown, finding, COUNT_BY_RECEIVER)
            }
            Some(Outcome::FailedOnce) => {
                let finding = format!("a notification by {integration} has failed, perhaps long ago");
                saying(State::Pending, finding, TRY_IT)
            }
            Some(Outcome::SucceededOnce) => {
                let finding = format!("a notification by {integration} has succeeded, perhaps with earlier settings");
                saying(State::Pending, finding, TRY_IT)
            }
        };
        Step { revision: self.revisions.of(receiver), ..step }
    }
}

/// For a receiver without integrations.
pub(super) fn nobody() -> Step {
    step(Link::Notifications, State::Intended, "it notifies nobody", "")
}

pub(crate) fn in_words(reason: Option<&str>) -> &'static str {
    match reason {
        None => "the other end cannot be reached or answers with an error, and Alertmanager keeps trying",
        Some("clientError") => "the other end refuses it with a 4xx status",
        Some("serverError") => "the other end answers with a 5xx status",
        Some("authError") => "the other end refuses the credentials",
        Some("rateLimited") => "the other end limits the rate",
        // A refused connection is counted now as a timeout and now as "other", which is no news.
        Some(_) => "the other end cannot be reached or does not answer, or the message cannot be made",
    }
}
