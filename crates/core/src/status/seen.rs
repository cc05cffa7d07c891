//! What a running server has last told, and when to ask it again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use narthex_api::Kind;

use crate::delivery::Fleet;
use crate::observed::Pod;
use crate::workload::Workload;

/// Why nothing is known of a workload that runs nothing.
pub const NO_READY_POD: &str = "no pod is ready";
pub const PERIOD: Duration = Duration::from_secs(10);
/// How long figures outlast their server, so that a hiccup does not rewrite every status twice.
const GRACE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Seen<T> {
    /// This process has nothing to say yet, so what a status has stays.
    #[default]
    NotYet,
    Known(T),
    /// With the reason.
    Unknown(String),
}

impl<T> Seen<T> {
    pub fn and_then<U>(&self, part: impl FnOnce(&T) -> Option<U>) -> Seen<U> {
        match self {
            Self::NotYet => Seen::NotYet,
            Self::Known(all) => part(all).map_or(Seen::NotYet, Seen::Known),
            Self::Unknown(why) => Seen::Unknown(why.clone()),
        }
    }
}

/// One ready pod of each shard, or each one of a DaemonSet or an Alertmanager. An error where a shard has none: its
/// counts would mislead. The shards after the `serving` ones are left out, since their alerts reach nobody.
pub fn pods_to_ask(workload: &Workload, serving: Option<u32>, fleet: &Fleet) -> Result<Vec<Pod>, String> {
    let (mut asked, is_each) = (BTreeMap::new(), workload.is_daemon_set() || workload.kind() == Kind::Alertmanager);
    let serving = serving.unwrap_or(workload.shards());
    let serves = |pod: &Pod| pod.is_ready && !pod.is_deleting && workload.shard_of(&pod.controller) < serving;
    for (pod, _) in fleet.pods.iter().filter(|(pod, _)| serves(pod)) {
        asked.entry(if is_each { &pod.name } else { &pod.controller }).or_insert(pod);
    }
    match asked.len() {
        0 => Err(NO_READY_POD.into()),
        shards if shards < serving as usize => Err("a shard has no ready pod".into()),
        _ => Ok(asked.into_values().cloned().collect()),
    }
}

/// Paces one question. It is consulted every [`PERIOD`].
pub struct Polling {
    /// The wait is this many times as long as the last answer took, so that a large server is asked less often.
    wait_factor: u32,
    longest_wait: Duration,
    not_before: Option<Instant>,
    failing_since: Option<Instant>,
}

impl Default for Polling {
    fn default() -> Self {
        Self { wait_factor: 100, longest_wait: 30 * PERIOD, not_before: None, failing_since: None }
    }
}

impl Polling {
    /// A page that is lost is worth more of a large server's time than its other figures are.
    pub fn urgent() -> Self {
        Self { wait_factor: 20, longest_wait: 2 * PERIOD, ..Self::default() }
    }

    /// For a question that takes several requests, so that it is repeated about as often as one of them alone.
    pub fn of_several_requests() -> Self {
        Self { wait_factor: 30, ..Self::default() }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.not_before.is_none_or(|time| now >= time)
    }

    /// Takes the result of an attempt, and returns what to report. `None` leaves the last report standing.
    pub fn conclude<T>(&mut self, result: Result<T, String>, started: Instant, now: Instant) -> Option<Seen<T>> {
        let seen = match result {
            Ok(answer) => {
                self.failing_since = None;
                Some(Seen::Known(answer))
            }
            Err(why) => (now - *self.failing_since.get_or_insert(started) >= GRACE).then_some(Seen::Unknown(why)),
        };
        // A first failure is confirmed at once, however long it took.
        self.not_before = seen.as_ref().map(|_| now + ((now - started) * self.wait_factor).min(self.longest_wait));
        seen
    }
}
