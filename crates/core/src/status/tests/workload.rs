use std::sync::Arc;

use narthex_api::Kind;
use narthex_api::status::{ObjectCounts, WorkloadStatus};
use narthex_schema::diagnostic::{Code, Diagnostic};
use serde_json::{Value, json};

use super::{at, readiness, resource};
use crate::delivery::{Expected, Fleet, Load};
use crate::observed::{Controller, Pod};
use crate::status::alerting::Alerting;
use crate::status::{ConditionType, Observation, Outcome, Seen, new_warnings, pods_to_ask};
use crate::workload::{Workload, names};

fn outcome(spec: Value) -> Outcome {
    let resource = resource(Kind::Prometheus, 1, spec);
    let workload = Workload::decode(resource.clone()).unwrap();
    Outcome { expected: Some(Arc::new(Expected::new(&[]))), ..Outcome::new(resource, Some(workload.into())) }
}

fn fleet(pods: impl IntoIterator<Item = (Pod, Load)>) -> Fleet {
    Fleet { hash: Some(Expected::new(&[]).hash), pods: pods.into_iter().collect() }
}

/// A condition's status and reason.
fn says(outcome: &Outcome, observed: &Observation, kind: ConditionType) -> String {
    let status = outcome.status(observed, &WorkloadStatus::default(), at(0));
    let condition = kind.find_in(&status.conditions).unwrap();
    format!("{} {}", condition.status, condition.reason)
}

#[test]
fn a_retained_shard_is_listed_and_stands_in_for_no_other() {
    let outcome = outcome(json!({"shards": 2, "replicas": 1}));
    let name = |shard| names::stateful_set(&outcome.resource.id, shard);
    let controllers = &[0, 1, 2].map(|shard| Controller { name: name(shard), shard, ..Controller::default() });
    let with_ready = |shards: &[u32]| {
        fleet(shards.iter().map(|it| (Pod { controller: name(*it), is_ready: true, ..Pod::default() }, Load::Loaded)))
    };
    let all = with_ready(&[0, 1, 2]);
    let observed = Observation { controllers, fleet: Some(&all), ..Observation::default() };
    let status = outcome.status(&observed, &WorkloadStatus::default(), at(0));
    assert_eq!((status.shards, status.replicas, status.shard_statuses[2].available_replicas), (Some(2), 2, 1));

    let asked = |serving, fleet: &Fleet| {
        pods_to_ask(outcome.workload.as_ref().unwrap(), serving, fleet).ok().map(|it| it.len())
    };
    assert_eq!([asked(None, &all), asked(Some(3), &all)], [Some(2), Some(3)]);
    assert_eq!(asked(None, &with_ready(&[0, 2])), None);
}

#[test]
fn availability_is_that_of_the_worst_shard() {
    let outcome = outcome(json!({"shards": 2, "replicas": 2}));
    // Each word is a shard, and each sign a pod that is ready or not.
    for (shards, expected, message) in [
        ("++ ++", "True ", ""),
        ("++ +-", "Degraded SomePodsNotReady", "3 of 4 pods are ready\npod p is not ready"),
        ("+ ++", "Degraded SomePodsNotReady", "shard 0: prometheus-main has 1 of 2 pods"),
        ("-- +-", "False NoPodReady", "1 of 4 pods are ready"),
        ("++ ", "False NoPodReady", "2 of 4 pods are ready\nshard 1: prometheus-main-shard-1 has 0 of 2 pods"),
        ("++ ", "False NoPodReady", "`kubectl describe -n shop statefulset prometheus-main-shard-1`"),
        ("--", "False StatefulSetNotFound", "shard 1: StatefulSet prometheus-main-shard-1 does not exist"),
    ] {
        let (mut controllers, mut pods) = (Vec::new(), Vec::new());
        for (number, signs) in (0..).zip(shards.split(' ')) {
            let name = names::stateful_set(&outcome.resource.id, number);
            let pod =
                |sign| Pod { name: "p".into(), controller: name.clone(), is_ready: sign == '+', ..Pod::default() };
            pods.extend(signs.chars().map(|sign| (pod(sign), Load::Loaded)));
            controllers.push(Controller { name, ..Controller::default() });
        }
        let observed = Observation { controllers: &controllers, fleet: Some(&fleet(pods)), ..Observation::default() };
        assert_eq!(says(&outcome, &observed, ConditionType::Available), expected, "{shards}");
        let status = outcome.status(&observed, &WorkloadStatus::default(), at(0));
        let said = &ConditionType::Available.find_in(&status.conditions).unwrap().message;
        assert!(said.contains(message) && said.is_empty() == message.is_empty(), "{shards}: {said}");
        assert_eq!(status.available_replicas as usize, shards.matches('+').count());
        assert_eq!(status.unavailable_replicas as usize, shards.matches('-').count());
    }
}

#[test]
fn a_configuration_is_loaded_only_when_every_running_pod_was_seen_to_load_it() {
    let (outcome, pending) = (outcome(json!({})), Load::Pending { refusal: None });
    for (loads, expected) in [
        ([Load::Loaded, Load::NotRunning], "True Loaded"),
        ([Load::NotRunning, Load::NotRunning], "Unknown NoPodRunning"),
        ([Load::Loaded, Load::LoadedWithoutAssets], "Unknown Unconfirmed"),
        ([Load::Loaded, Load::Unconfirmed("")], "Unknown Unconfirmed"),
        ([Load::Unconfirmed(""), pending.clone()], "False Loading"),
        ([pending, Load::Refused("no".into())], "False LoadFailed"),
        ([Load::Loaded, Load::Failed("401".into())], "False LoadFailed"),
    ] {
        let fleet = fleet(loads.map(|load| (Pod::default(), load)));
        let observed = Observation { fleet: Some(&fleet), ..Observation::default() };
        assert_eq!(says(&outcome, &observed, ConditionType::ConfigLoaded), expected, "{fleet:?}");
    }
    let outdated = Fleet { hash: Some("older".into()), pods: vec![(Pod::default(), Load::Loaded)] };
    let observed = Observation { fleet: Some(&outdated), ..Observation::default() };
    assert_eq!(says(&outcome, &observed, ConditionType::ConfigLoaded), "False Loading");
}

#[test]
fn reconciled_gives_the_weightiest_reason() {
    let (plain, paused) = (|| outcome(json!({})), || outcome(json!({"paused": true})));
    let warning = |code| vec![Diagnostic::warning(code, "spec", "is odd")];
    for (outcome, expected) in [
        (plain(), "True "),
        (Outcome { failure: Some("no".into()), ..paused() }, "False ReconciliationFailed"),
        (Outcome { is_unmanaged: true, ..paused() }, "True Paused"),
        (
            Outcome { is_unmanaged: true, diagnostics: warning(Code::Deprecated), ..plain() },
            "True ConfigurationUnmanaged",
        ),
        (Outcome { diagnostics: warning(Code::Deprecated), ..plain() }, "True DeprecatedFieldsInUse"),
        (Outcome { diagnostics: warning(Code::NoEffect), ..plain() }, "True ReconciledWithWarnings"),
        (Outcome { counts: Some(ObjectCounts::default()), ..plain() }, "True NoSelectedResources"),
    ] {
        assert_eq!(says(&outcome, &Observation::default(), ConditionType::Reconciled), expected);
    }
    assert!(paused().status(&Observation::default(), &WorkloadStatus::default(), at(0)).paused);
}

#[test]
fn the_same_failure_changes_nothing_and_is_news_once() {
    let failed = Outcome { failure: Some("no".into()), ..outcome(json!({})) };
    let (nothing, empty) = (Observation::default(), WorkloadStatus::default());
    let first = failed.status(&nothing, &empty, at(1));
    let second = failed.status(&nothing, &first, at(2));
    assert_eq!(second, first);
    assert_eq!((new_warnings(&empty, &first).len(), new_warnings(&first, &second).len()), (1, 0));
    let mended = outcome(json!({})).status(&nothing, &second, at(3));
    assert_eq!(mended.conditions[0].last_transition_time, "1970-01-01T00:00:03Z");
}

#[test]
fn a_server_that_exits_over_its_files_has_failed_to_load_them_and_its_log_is_not_quoted() {
    let crashing =
        |log: &str| Pod { name: "p-0".into(), last_words: log.into(), log_command: "logs".into(), ..Pod::default() };
    let condition = |pod, load| {
        let fleet = fleet([(pod, load), (Pod::default(), Load::Loaded)]);
        let observed = Observation { fleet: Some(&fleet), ..Observation::default() };
        let status = outcome(json!({})).status(&observed, &WorkloadStatus::default(), at(0));
        ConditionType::ConfigLoaded.find_in(&status.conditions).unwrap().clone()
    };
    for load in [Load::NotRunning, Load::Pending { refusal: None }, Load::Unconfirmed(""), Load::Loaded] {
        let found = condition(crashing("Error loading config: hunter2"), load);
        assert_eq!(found.reason, "LoadFailed");
        assert!(found.message.starts_with("the server in p-0 exits over its configuration or rules; `logs` says why"));
        assert!(!found.message.contains("hunter2"));
    }
    assert_eq!(condition(crashing("disk full"), Load::Pending { refusal: None }).reason, "Loading");
}

#[test]
fn a_workload_is_ready_once_its_last_pod_is_updated_and_has_loaded_its_files() {
    let set = Controller {
        name: "prometheus-main".into(),
        update_revision: "n".into(),
        is_observed: true,
        is_rolling_update: true,
        ..Controller::default()
    };
    // Each letter is a pod of the new or the old revision, and a capital one is not ready.
    let status = |outcome: &Outcome, set: &Controller, letters: &str, load: &Load, before: &WorkloadStatus| {
        let pod = |letter: char| Pod {
            controller: set.name.clone(),
            revision: letter.to_lowercase().collect(),
            is_ready: letter.is_lowercase(),
            ..Pod::default()
        };
        let (fleet, controllers) = (fleet(letters.chars().map(|letter| (pod(letter), load.clone()))), [set.clone()]);
        outcome.status(
            &Observation { controllers: &controllers, fleet: Some(&fleet), ..Observation::default() },
            before,
            at(0),
        )
    };
    let (plain, paused) = (outcome(json!({"replicas": 2})), outcome(json!({"replicas": 2, "paused": true})));
    let failed = |is_transient| Outcome { failure: Some("no".into()), is_transient, ..plain.clone() };
    let waiting = Outcome { diagnostics: vec![Diagnostic::warning(Code::Waiting, "", "waits")], ..plain.clone() };
    let (unseen, on_delete) =
        (Controller { is_observed: false, ..set.clone() }, Controller { is_rolling_update: false, ..set.clone() });
    let (loaded, pending, empty) = (Load::Loaded, Load::Pending { refusal: None }, WorkloadStatus::default());
    for (outcome, set, pods, load, expected) in [
        (&plain, &set, "nn", &loaded, "Ready RolledOut"),
        (&plain, &set, "nn", &Load::Unconfirmed(""), "Ready RolledOut"),
        (&plain, &set, "on", &loaded, "Reconciling RollingOut"),
        (&plain, &set, "Nn", &loaded, "Reconciling SomePodsNotReady"),
        (&plain, &set, "nnn", &loaded, "Reconciling RollingOut"),
        (&plain, &unseen, "nn", &loaded, "Reconciling RollingOut"),
        (&plain, &on_delete, "oo", &loaded, "Ready RolledOut"),
        (&plain, &set, "nn", &pending, "Reconciling Loading"),
        (&plain, &set, "nn", &Load::Refused("no".into()), "Stalled LoadFailed"),
        (&waiting, &set, "nn", &loaded, "Reconciling WaitingForPods"),
        (&paused, &set, "on", &loaded, "Ready Paused"),
        (&failed(false), &set, "nn", &loaded, "Stalled ReconciliationFailed"),
        (&failed(true), &set, "nn", &loaded, "Reconciling ReconciliationFailed"),
    ] {
        assert_eq!(readiness(&status(outcome, set, pods, load, &empty).conditions), expected, "{pods} {load:?}");
    }

    let ready = status(&plain, &set, "nn", &loaded, &empty);
    assert_eq!(readiness(&status(&plain, &set, "nn", &pending, &ready).conditions), "Ready RolledOut");
    assert_eq!(plain.status(&Observation::default(), &ready, at(9)), ready, "a restart changes nothing");
    let edited = Outcome { resource: resource(Kind::Prometheus, 2, json!({})), ..plain.clone() };
    assert_eq!(readiness(&status(&edited, &set, "nn", &pending, &ready).conditions), "Reconciling Loading");

    let (fleet, controllers) = (fleet([]), [set.clone()]);
    let behind = Observation {
        controllers: &controllers,
        fleet: Some(&fleet),
        are_controllers_outdated: true,
        ..Observation::default()
    };
    assert_eq!(says(&outcome(json!({"replicas": 0})), &behind, ConditionType::Ready), "False RollingOut");
}

#[test]
fn only_a_prometheus_that_sends_alerts_says_whether_they_arrive() {
    let sending = outcome(json!({"alerting": {"alertmanagers": [{"name": "a", "port": "web"}]}}));
    let mut status = WorkloadStatus::default();
    for (outcome, alerting, expected) in [
        (&sending, Seen::NotYet, Some("NotObserved")),
        (&sending, Seen::Known(Alerting::NoneFound), Some("NoAlertmanagerFound")),
        (&sending, Seen::Known(Alerting::Delivered), Some("AlertsDelivered")),
        (&sending, Seen::Known(Alerting::Undecided), Some("AlertsDelivered")),
        (&sending, Seen::NotYet, Some("AlertsDelivered")),
        (&sending, Seen::Unknown("gone".into()), Some("NotObserved")),
        (&outcome(json!({})), Seen::Known(Alerting::Delivered), None),
    ] {
        status = outcome.status(&Observation { alerting, ..Observation::default() }, &status, at(0));
        assert_eq!(ConditionType::AlertmanagerLive.find_in(&status.conditions).map(|it| &*it.reason), expected);
    }
}
