//! The decisions against a model of three Alertmanagers, which gossip late, lose their state and cannot be reached.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use narthex_schema::diagnostic::Code;
use serde_json::json;

use super::*;
use crate::index::{Index, Unlisted};
use crate::options::Options;
use crate::plan::plan_all;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

struct Model {
    index: Index,
    /// Each pod's silences by their ids, as the API takes them and with `updatedAt`.
    pods: [BTreeMap<String, Value>; 3],
    now: Timestamp,
    ids: usize,
    by_hand: BTreeSet<String>,
}

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

fn spec(value: &str) -> Value {
    json!({"matchers": [{"name": "a", "value": value}], "comment": "why", "endsAt": "2030-01-01T00:00:00.5+02:00"})
}

impl Model {
    fn new(fields: Value) -> Self {
        let index = Index::new("", Unlisted::Missing);
        let mut model = Self { index, pods: Default::default(), now: START, ids: 0, by_hand: BTreeSet::new() };
        model.set_alertmanager("first-uid", fields);
        model
    }

    fn set_alertmanager(&mut self, uid: &str, mut spec: Value) {
        (spec["silenceSelector"], spec["silenceNamespaceSelector"]) = (json!({}), json!({}));
        self.add(Kind::Alertmanager, json!({"namespace": "home", "name": "main", "uid": uid}), spec);
    }

    fn add(&mut self, kind: Kind, metadata: Value, spec: Value) {
        self.index
            .add_object(&json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": metadata, "spec": spec}));
    }

    fn apply(&mut self, name: &str, spec: Value) {
        self.add(Kind::Silence, json!({"namespace": "shop", "name": name}), spec);
    }

    fn goal(&self) -> Goal {
        let inputs = self.index.inputs(&ObjectId::new(Kind::Alertmanager, "home", "main"));
        Goal::new(&inputs.unwrap().unwrap(), true).unwrap()
    }

    fn state(&self, silence: &Value) -> &'static str {
        match (self.now < time(&silence["startsAt"]), self.now >= time(&silence["endsAt"])) {
            (_, true) => "expired",
            (true, _) => "pending",
            _ => "active",
        }
    }

    fn live(&self, pod: usize) -> Vec<&Value> {
        self.pods[pod].values().filter(|it| self.state(it) != "expired").collect()
    }

    fn store(&mut self, pod: usize, mut silence: Value) -> String {
        self.now += Duration::from_millis(1);
        if silence["id"].is_null() {
            self.ids += 1;
            silence["id"] = format!("{:08x}-id", (self.ids as u32).wrapping_mul(0x9e37_79b9)).into();
            silence["startsAt"] = time(&silence["startsAt"]).max(self.now).to_string().into();
        }
        silence["updatedAt"] = self.now.to_string().into();
        let id = text(&silence["id"]).to_owned();
        self.pods[pod].insert(id.clone(), silence);
        id
    }

    fn expire(&mut self, pod: usize, id: &str) {
        let mut silence = self.pods[pod][id].clone();
        silence["endsAt"] = self.now.to_string().into();
        self.store(pod, silence);
    }

    fn gossip(&mut self, from: usize, to: usize) {
        for (id, silence) in self.pods[from].clone() {
            if self.pods[to].get(&id).is_none_or(|known| time(&known["updatedAt"]) < time(&silence["updatedAt"])) {
                self.pods[to].insert(id, silence);
            }
        }
    }

    fn decide(&self, reached: &[usize], has_all_objects: bool) -> Decision {
        let list = |pod: &usize| {
            let mut all = Vec::from_iter(self.pods[*pod].values().cloned());
            all.iter_mut().for_each(|it| it["status"] = json!({"state": self.state(it)}));
            Entry::decode(Value::from(all).to_string().as_bytes()).unwrap()
        };
        let sight = Sight { has_all_pods: reached.len() == 3, has_all_objects, now: self.now };
        self.goal().decide(&Vec::from_iter(reached.iter().map(list)), sight)
    }

    fn write(&mut self, pod: usize, action: Action) {
        match action {
            Action::Create(body) | Action::Sign(body) => {
                assert!(!self.by_hand.contains(text(&body["id"])), "a person's silence is changed");
                self.store(pod, body);
            }
            Action::Expire(id) => {
                assert!(!self.by_hand.contains(&id), "a person's silence is ended");
                self.expire(pod, &id);
            }
        }
    }

    /// With nothing in the way, until nothing more is written.
    fn settle(&mut self) -> BTreeMap<ObjectId, SilenceStatus> {
        for _ in 0..4 {
            [(1, 0), (2, 0), (0, 1), (0, 2)].into_iter().for_each(|(from, to)| self.gossip(from, to));
            let Decision { writes, statuses } = self.decide(&[0, 1, 2], true);
            if writes.is_empty() {
                return statuses;
            }
            writes.into_iter().for_each(|write| self.write(write.pod, write.action));
        }
        panic!("it goes on writing");
    }

    /// The live silences of ours in a pod that are as this object wants.
    fn fitting(&self, pod: usize, object: &ObjectId, wanted: &Silence) -> BTreeSet<String> {
        let wanted = wanted.to_json("");
        let fits = |it: &&Value| {
            text(&it["createdBy"]).contains(&format!("{object} "))
                && !self.by_hand.contains(text(&it["id"]))
                && ["matchers", "comment", "endsAt"].iter().all(|key| it[key] == wanted[key])
        };
        self.live(pod).into_iter().filter(fits).map(|it| text(&it["id"]).to_owned()).collect()
    }

    /// One look of an operator that may crash after any write.
    fn operate(&mut self, random: &mut Rng, tally: &mut BTreeMap<&str, usize>) {
        let reached = Vec::from_iter((0..3).filter(|_| random.u8(..10) > 0));
        let is_cache_full = random.u8(..6) > 0;
        let goal = self.goal();
        let hidden = Vec::from_iter(
            self.index.of_kind(Kind::Silence, None).filter(|_| !is_cache_full && random.bool()).cloned(),
        );
        hidden.iter().for_each(|it| drop(self.index.remove(&it.id)));
        let decision = self.decide(&reached, is_cache_full);
        hidden.into_iter().for_each(|it| drop(self.index.insert((*it).clone())));

        for Write { pod, object, action } in decision.writes.into_iter().take(random.usize(1..8)) {
            let (pod, wanted) = (reached[pod], goal.silences().find(|(id, _)| **id == object).map(|(_, it)| it));
            let fitting = |model: &Self, pod| wanted.map(|it| model.fitting(pod, &object, it)).unwrap_or_default();
            let is_ended =
                |id: &String| self.pods.iter().any(|pod| pod.get(id).is_some_and(|it| self.state(it) == "expired"));
            let in_force = BTreeSet::from_iter((0..3).flat_map(|pod| fitting(self, pod)).filter(|id| !is_ended(id)));
            let what = match &action {
                Action::Create(_) => {
                    assert!(in_force.is_empty(), "{object} is made twice");
                    "created"
                }
                Action::Sign(_) => "signed",
                Action::Expire(id) => {
                    assert!(is_cache_full, "{object} is ended from a cache that is not full");
                    assert!(in_force != [id.clone()].into(), "{object} loses its only silence");
                    if in_force.contains(id) { "duplicates ended" } else { "ended" }
                }
            };
            *tally.entry(what).or_default() += 1;
            self.write(pod, action);
        }
    }
}

#[test]
fn each_object_comes_to_have_one_silence_and_no_other_is_touched() {
    let mut tally = BTreeMap::new();
    for seed in 1..=20 {
        println!("seed {seed}");
        let (mut random, mut model) = (Rng::with_seed(seed), Model::new(json!({})));
        let mut on_a_volume = BTreeMap::new();
        for _ in 0..150 {
            let (name, pod) = (format!("s{}", random.u8(..3)), random.usize(..3));
            let signed = model.live(pod).into_iter().filter(|it| !text(&it["createdBy"]).ends_with(":new)"));
            let some = random.choice(Vec::from_iter(signed)).cloned();
            match (random.u8(..24), some) {
                (0..3, _) => model.apply(&name, spec(&random.u8(..3).to_string())),
                (3, _) => drop(model.index.remove(&ObjectId::new(Kind::Silence, "shop", &name))),
                (4, _) => model.pods[pod].clear(),
                // The cluster loses its state, but for one pod's volume, which comes back later.
                (5, _) => {
                    std::mem::swap(&mut on_a_volume, &mut model.pods[pod]);
                    if model.pods[pod].is_empty() {
                        model.pods = Default::default();
                    }
                }
                (6, Some(mut copy)) => {
                    copy["id"] = Value::Null;
                    let id = model.store(pod, copy);
                    model.by_hand.insert(id);
                }
                (7, Some(silence)) => model.expire(pod, text(&silence["id"])),
                (8..14, _) => model.gossip(pod, random.usize(..3)),
                _ => model.operate(&mut random, &mut tally),
            }
        }
        let (statuses, goal) = (model.settle(), model.goal());
        assert_eq!(statuses.len(), goal.silences().count());
        for pod in 0..3 {
            let ours = model.live(pod).into_iter().filter(|it| !model.by_hand.contains(text(&it["id"])));
            assert_eq!(ours.count(), statuses.len());
            for (object, wanted) in goal.silences() {
                assert_eq!(model.fitting(pod, object, wanted), [statuses[object].id.clone()].into());
                assert_eq!(statuses[object].state, SilenceState::Active);
            }
        }
    }
    assert_eq!(Vec::from_iter(tally.keys().copied()), ["created", "duplicates ended", "ended", "signed"], "{tally:?}");
}

#[test]
fn the_state_follows_the_clock_and_the_gossip() {
    let mut model = Model::new(json!({}));
    let mut later = spec("1");
    later["startsAt"] = "2029-01-01T00:00:00Z".into();
    model.apply("later", later);
    let state = |statuses: BTreeMap<ObjectId, SilenceStatus>| statuses.into_values().next().unwrap().state;
    assert_eq!(state(model.decide(&[0, 1, 2], true).statuses), SilenceState::Missing);
    assert_eq!(state(model.settle()), SilenceState::Pending);
    model.pods[1].clear();
    assert_eq!(state(model.decide(&[0, 1, 2], true).statuses), SilenceState::Partial);
    for (now, expected) in
        [("2029-06-01T00:00:00Z", SilenceState::Active), ("2030-06-01T00:00:00Z", SilenceState::Expired)]
    {
        model.now = now.parse().unwrap();
        assert_eq!((state(model.settle()), model.ids), (expected, 1));
    }
}

#[test]
fn a_rejected_edit_keeps_its_silence_unless_that_is_no_longer_allowed() {
    let mut model = Model::new(json!({"alertmanagerConfigMatcherStrategy": {"type": "None"}}));
    model.apply("a", spec("1"));
    let before = model.settle();
    model.apply("a", spec(""));
    assert_eq!(model.settle(), before);

    model.apply("a", json!({}));
    model.set_alertmanager("first-uid", json!({}));
    assert!(model.settle().is_empty() && model.live(0).is_empty());
}

#[test]
fn a_namesake_is_this_alertmanager_unless_it_has_outside_peers() {
    for (fields, left) in [(json!({}), 0), (json!({"additionalPeers": ["east:9094"]}), 1)] {
        let mut model = Model::new(json!({}));
        model.apply("a", spec("1"));
        model.settle();
        model.index.remove(&ObjectId::new(Kind::Silence, "shop", "a"));
        model.set_alertmanager("second-uid", fields);
        model.settle();
        assert_eq!(model.live(0).len(), left);
    }
}

#[test]
fn what_alertmanager_would_refuse_is_rejected_and_changes_no_file() {
    let unconfined = json!({"alertmanagerConfigMatcherStrategy": {"type": "None"}});
    let pattern = |value| json!([{"name": "a", "matchType": "=~", "value": value}]);
    for (alertmanager, field, value, expected) in [
        (json!({}), "comment", json!("fine"), None),
        (json!({}), "matchers", pattern(".*"), None),
        (unconfined, "matchers", pattern(".*"), Some((Code::InvalidMatcher, "spec.matchers"))),
        (json!({}), "matchers", pattern("("), Some((Code::InvalidRegex, "spec.matchers[0].value"))),
        (
            json!({}),
            "matchers",
            json!([{"name": "namespace", "value": "b"}]),
            Some((Code::NoEffect, "spec.matchers[0]")),
        ),
        (json!({}), "startsAt", json!("2031-01-01T00:00:00Z"), Some((Code::ConflictingFields, "spec.endsAt"))),
        (json!({}), "endsAt", json!("9999-12-31T23:59:59Z"), Some((Code::InvalidValue, "spec.endsAt"))),
        (json!({"version": "v0.23.0"}), "comment", json!("old"), Some((Code::UnsupportedVersion, "spec"))),
    ] {
        let (mut model, mut edited) = (Model::new(alertmanager), spec("1"));
        let plan = |model: &Model| plan_all(&model.index, &Options::default()).next().unwrap().1;
        let objects = |model: &Model| Vec::from_iter(plan(model).objects.iter().map(|it| it.to_object()));
        let before = objects(&model);
        edited[field] = value;
        model.apply("a", edited);
        let fragment = plan(&model).fragments[0].clone();
        assert_eq!(fragment.diagnostics.first().map(|it| (it.code, &*it.path)), expected);
        assert_eq!(fragment.is_accepted(), expected.is_none_or(|(code, _)| code == Code::NoEffect));
        assert_eq!(objects(&model), before);
    }
}
