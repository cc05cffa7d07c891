//! What an Alertmanager tells of itself: its loaded configuration, its silences and the alerts that it holds.

use std::net::IpAddr;
use std::sync::Arc;

use narthex_api::status::{Notifications, ReceiverState, Step};
use narthex_api::{Labels, ObjectId};
use narthex_syntax::json::{items, text, texts};
use narthex_syntax::yaml;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh64::xxh64;

use super::notifications::Outcomes;
use super::{AlertLabels, Conditions, Routing, summary};
use crate::config::alertmanager::matcher::Matcher;
use crate::config::alertmanager::name_prefix;
use crate::silences::Signature;
use crate::status::{Seen, shortened};

/// One workload, to which a Prometheus may send.
#[derive(Clone)]
pub struct Alertmanager {
    pub id: ObjectId,
    /// Those of its pods.
    pub addresses: Vec<IpAddr>,
    pub router: Seen<Arc<Router>>,
}

/// All that decides what becomes of an alert there.
pub struct Router {
    pub config: Arc<Config>,
    pub(super) outcomes: Outcomes,
    silences: Vec<Silence>,
    /// For each inhibit rule, the labels of the alerts that are on its source side.
    sources: Vec<Vec<Arc<Labels>>>,
}

pub struct Config {
    hash: u64,
    pub routing: Routing,
    inhibit_rules: Vec<InhibitRule>,
}

struct InhibitRule {
    source: Conditions,
    target: Conditions,
    equal: Vec<String>,
}

impl Config {
    /// From `/api/v2/status`, which masks every secret. An unchanged one is not read again.
    pub fn decode(answer: &[u8], last: Option<Arc<Self>>) -> Option<Arc<Self>> {
        let answer: Value = serde_json::from_slice(answer).ok()?;
        let loaded = answer["config"]["original"].as_str()?;
        let hash = xxh64(loaded.as_bytes(), 0);
        last.filter(|last| last.hash == hash).or_else(|| {
            let config = yaml::parse_config(loaded).ok()?;
            let inhibit_rule = |rule: &Value| InhibitRule {
                source: Conditions::new(Matcher::with_prefix("source_", rule)),
                target: Conditions::new(Matcher::with_prefix("target_", rule)),
                equal: texts(&rule["equal"]).map(Into::into).collect(),
            };
            let inhibit_rules = items(&config["inhibit_rules"]).iter().map(inhibit_rule).collect();
            Some(Arc::new(Self { hash, routing: Routing::new(&config), inhibit_rules }))
        })
    }
}

/// Who made it and why may be another tenant's business, so it is not kept.
pub struct Silence {
    pub id: String,
    pub ends_at: String,
    /// The Silence for which the operator keeps it.
    pub object: Option<ObjectId>,
    conditions: Conditions,
}

impl Silence {
    /// The active ones of `/api/v2/silences`, by their ids, those of Silence objects first.
    pub fn decode(answer: &[u8]) -> Option<Vec<Self>> {
        let silence = |silence: &Value| Self {
            id: text(&silence["id"]).into(),
            ends_at: text(&silence["endsAt"]).into(),
            object: Signature::read(text(&silence["createdBy"]), text(&silence["id"])).map(|it| it.object),
            conditions: Conditions::new(items(&silence["matchers"]).iter().filter_map(Matcher::from_api).collect()),
        };
        let all: Vec<Value> = serde_json::from_slice(answer).ok()?;
        let mut active: Vec<_> = all.iter().filter(|it| it["status"]["state"] == "active").map(silence).collect();
        active.sort_by(|a, b| (a.object.is_none(), &a.id).cmp(&(b.object.is_none(), &b.id)));
        Some(active)
    }
}

/// An alert that fires, as `/api/v2/alerts` lists it.
#[derive(Deserialize)]
pub struct Held {
    labels: Labels,
    receivers: Vec<Named>,
    status: HeldStatus,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct HeldStatus {
    state: String,
}

impl Held {
    pub fn decode(answer: &[u8]) -> Option<Vec<Self>> {
        serde_json::from_slice(answer).ok()
    }

    /// Those that are told of it: none while it is silenced or inhibited.
    pub(super) fn audience(&self) -> impl Iterator<Item = &str> {
        self.receivers.iter().filter(|_| self.status.state != "suppressed").map(|receiver| &*receiver.name)
    }
}

impl Router {
    pub fn new(config: Arc<Config>, silences: Vec<Silence>, held: Vec<Held>, outcomes: Outcomes) -> Self {
        let held: Vec<_> = held.into_iter().map(|alert| Arc::new(alert.labels)).collect();
        let sources = |rule: &InhibitRule| held.iter().filter(|it| rule.source.hold_for(it)).cloned().collect();
        Self { sources: config.inhibit_rules.iter().map(sources).collect(), config, outcomes, silences }
    }

    /// One that is certain to apply.
    pub fn silence(&self, alert: &AlertLabels) -> Option<&Silence> {
        self.silences.iter().find(|silence| silence.conditions.test(alert) == Some(true))
    }

    /// The labels of an alert that is certain to inhibit this one.
    pub fn inhibitor(&self, alert: &AlertLabels) -> Option<&Labels> {
        let rules = self.config.inhibit_rules.iter().zip(&self.sources);
        rules.filter(|(rule, _)| rule.target.test(alert) == Some(true)).find_map(|(rule, sources)| {
            // Alerts that are on both sides of a rule do not inhibit each other.
            let may_be_source = rule.source.test(alert) != Some(false);
            let inhibits = |source: &&Labels| {
                let agrees = |label: &String| alert.get(label) == Some(source.get(label).map_or("", String::as_str));
                rule.equal.iter().all(agrees) && !(may_be_source && rule.target.hold_for(source))
            };
            sources.iter().map(Arc::as_ref).find(inhibits)
        })
    }

    /// How the receivers of one AlertmanagerConfig fare, each by its worst integration.
    pub fn notifications(&self, owner: &ObjectId) -> Notifications {
        let prefix = name_prefix(owner);
        let own = self.config.routing.receivers(&prefix).filter_map(|(name, integrations)| {
            let short_name = shortened(name.strip_prefix(&prefix)?, super::TEXT_BYTES);
            let steps = integrations.iter().map(|integration| self.outcomes.step(name, integration));
            let worst = steps.max_by_key(|step| step.state).unwrap_or_else(super::notifications::nobody);
            let Step { state, finding, fix, revision, .. } = worst;
            Some(ReceiverState { name: short_name, state, finding, fix, revision })
        });
        summary::of_receivers(own.collect())
    }
}
