//! Whether the selectors of a rule match any series, and which label is at fault where one does not.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use narthex_api::prometheus::PrometheusSpec;
use narthex_api::status::{Link, State, Step};
use narthex_syntax::promql::Dialect;
use narthex_syntax::promql::analysis::{Condition, Flow, Selection, selections};
use narthex_syntax::version::{Version, v};
use narthex_syntax::{label, url};
use serde_json::{Value, json};

use super::{AlertRule, holds, step};

const LOOK_BACK: SignedDuration = SignedDuration::from_hours(1);
/// Somebody may be waiting for a selector to match, and series seldom go.
const RECHECK_EMPTY: SignedDuration = SignedDuration::from_secs(30);
const RECHECK: SignedDuration = SignedDuration::from_mins(10);

/// They say where a series comes from. The value of another, such as `code`, may well appear only with the trouble.
const TARGET_LABELS: [&str; 8] = ["job", "namespace", "service", "instance", "pod", "container", "endpoint", "cluster"];

/// Why no selector can be looked up in this Prometheus.
pub(super) fn obstacle(spec: &PrometheusSpec, version: Version) -> Option<Step> {
    let why = match () {
        () if version < v(2, 24) => "looking up series needs Prometheus 2.24",
        () if !spec.remote_read.is_empty() => "its series may come by remote read, which cannot be looked up",
        () => return None,
    };
    Some(step(Link::Series, State::Unknown, why, ""))
}

pub(super) fn yields() -> Step {
    holds(Link::Series, "its expression has a result")
}

pub(super) struct Selector {
    metric: String,
    /// The enforced one is in every query, so that no answer is about another namespace.
    enforced: Option<Condition>,
    conditions: Vec<Condition>,
    is_needed: bool,
}

/// Why a selector matches nothing.
enum Fault<'a> {
    Metric,
    Label(&'a Condition),
    Value(&'a Condition),
}

/// `Err` is the state of a selector whose answer is not at hand.
type Lookup<'a> = &'a mut dyn FnMut(String) -> Result<bool, State>;

impl Selector {
    pub fn all_of(query: &str, enforced_label: Option<&str>) -> Result<Vec<Self>, Step> {
        let unread = || step(Link::Series, State::Unknown, "its expression is too long to look into", "");
        let read = |Selection { series, is_needed }| {
            let mut conditions = series.conditions;
            let enforced = conditions.iter().position(|it| Some(&*it.label) == enforced_label);
            let enforced = enforced.map(|position| conditions.remove(position));
            // These exist only while an alert is active.
            let is_needed = is_needed && !series.metric.starts_with("ALERTS");
            Self { metric: series.metric, enforced, conditions, is_needed }
        };
        Ok(selections(query, &Dialect::ANY).ok_or_else(unread)?.into_iter().map(read).collect())
    }

    /// With its first few conditions, and one more.
    fn text(&self, count: usize, extra: Option<&Condition>) -> String {
        let spell = |Condition { label, operator, value }: &Condition| {
            let name = if label::is_legacy_name(label) { label.clone() } else { json!(label).to_string() };
            format!("{name}{operator}{}", json!(value))
        };
        let conditions: Vec<_> =
            self.conditions[..count].iter().chain(extra).chain(&self.enforced).map(spell).collect();
        if conditions.is_empty() { self.metric.clone() } else { format!("{}{{{}}}", self.metric, conditions.join(",")) }
    }

    fn whole(&self) -> String {
        self.text(self.conditions.len(), None)
    }

    /// Adds one condition after another, until nothing matches.
    fn fault(&self, matches: Lookup) -> Result<Fault<'_>, State> {
        // Without a name, a part of it may be no valid selector.
        if self.metric.is_empty() || !matches(self.text(0, None))? {
            return Ok(Fault::Metric);
        }
        for (index, condition) in self.conditions.iter().enumerate() {
            if !matches(self.text(index + 1, None))? {
                let present = Condition { label: condition.label.clone(), operator: "!=", value: String::new() };
                let has_label = matches(self.text(index, Some(&present)))?;
                return Ok(if has_label { Fault::Value(condition) } else { Fault::Label(condition) });
            }
        }
        // The answers are of different times.
        Err(State::Pending)
    }

    fn blame(&self, fault: Fault, flow: Flow) -> Step {
        let (is_natural, why, fix) = match fault {
            Fault::Metric => (
                flow == Flow::Present,
                format!(
                    "there is no {}",
                    if self.metric.is_empty() { "such metric".into() } else { self.text(0, None) }
                ),
                "check the metric's name, and that this Prometheus scrapes its target",
            ),
            Fault::Label(Condition { label, .. }) => {
                (false, format!("none has the label {label}"), "correct the label's name, or remove its matcher")
            }
            Fault::Value(Condition { label, .. }) => (
                !TARGET_LABELS.contains(&&**label),
                format!("the label {label} has other values"),
                "correct that value, unless it appears only with the trouble",
            ),
        };
        let state = if is_natural { State::Unknown } else { State::Broken };
        step(Link::Series, state, format!("{} matches no series: {why}", self.whole()), fix)
    }
}

fn judge(rule: &AlertRule, matches: Lookup) -> Step {
    let selectors = match &rule.selectors {
        Ok(selectors) if selectors.is_empty() => return holds(Link::Series, "it reads none"),
        Ok(selectors) => selectors,
        Err(step) => return step.clone(),
    };
    let answers: Vec<_> = selectors.iter().map(|selector| matches(selector.whole())).collect();
    let has_no_data = answers.iter().all(|answer| *answer == Ok(false));
    let of_selector = |(selector, answer): (&Selector, &Result<bool, State>)| {
        let fault = match *answer {
            Ok(true) => return holds(Link::Series, "every selector matches series"),
            Ok(false) if !selector.is_needed && (!has_no_data || selector.metric.starts_with("ALERTS")) => {
                return holds(Link::Series, format!("{} matches no series, and need not", selector.whole()));
            }
            Ok(false) => selector.fault(matches),
            Err(state) => Err(state),
        };
        fault.map(|fault| selector.blame(fault, rule.flow)).unwrap_or_else(|state| {
            let what = if state == State::Pending { "has yet to be" } else { "could not be" };
            step(Link::Series, state, format!("{} {what} looked up", selector.whole()), "")
        })
    };
    let steps = selectors.iter().zip(&answers).map(of_selector);
    let gravity = |step: &Step| (step.state, step.finding.contains("no series"));
    steps.rev().max_by_key(gravity).unwrap_or_else(yields)
}

/// A selector, and the one shard on which it must match. With `None`, any will do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Search {
    pub selector: String,
    pub shard: Option<u32>,
}

/// Which selectors matched series in one Prometheus, and when each was looked up. `None` is a lookup that failed.
#[derive(Default)]
pub struct Matches(BTreeMap<Search, (Option<bool>, Timestamp)>);

impl Matches {
    /// Its answer is a list of metric names, which the index alone gives, however many series there are.
    pub fn path(selector: &str, now: Timestamp) -> String {
        let start = now.as_second() - LOOK_BACK.as_secs();
        format!("/api/v1/label/__name__/values?start={start}&match%5B%5D={}", url::escape(selector, ""))
    }

    pub fn decode(answer: &[u8]) -> Option<bool> {
        let answer: Value = serde_json::from_slice(answer).ok()?;
        (answer["status"] == "success").then(|| answer["data"].as_array().is_some_and(|names| !names.is_empty()))
    }

    pub fn insert(&mut self, search: Search, answer: Option<bool>, now: Timestamp) {
        self.0.insert(search, (answer, now));
    }

    /// The selectors to look up: new ones, of which each object gets its turn, and then the oldest. An answer may call
    /// for more. It forgets those that no rule has any more.
    pub fn wanted<'a>(&mut self, objects: impl Iterator<Item = &'a [AlertRule]>, now: Timestamp) -> Vec<Search> {
        let (mut used, mut wanted) = (BTreeSet::new(), Vec::new());
        for rules in objects {
            let start = wanted.len();
            let mut note = |search: Search| {
                let answer = self.get(&search);
                if used.insert(search.clone()) {
                    let since = self.0.get(&search).map(|(_, since)| *since);
                    let lasts = if answer == Ok(true) { RECHECK } else { RECHECK_EMPTY };
                    if since.is_none_or(|since| now.duration_since(since) >= lasts) {
                        wanted.push((since, wanted.len() - start, search));
                    }
                }
                answer
            };
            rules.iter().for_each(|rule| _ = judge(rule, &mut |selector| note(Search { selector, shard: rule.shard })));
        }
        self.0.retain(|search, _| used.contains(search));
        wanted.sort();
        wanted.into_iter().map(|(_, _, search)| search).collect()
    }

    pub(super) fn step(&self, rule: &AlertRule) -> Step {
        judge(rule, &mut |selector| self.get(&Search { selector, shard: rule.shard }))
    }

    fn get(&self, search: &Search) -> Result<bool, State> {
        self.0.get(search).ok_or(State::Pending)?.0.ok_or(State::Unknown)
    }
}
