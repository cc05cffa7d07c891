use std::sync::Arc;

use jiff::SignedDuration;
use narthex_api::status::State::{self, Broken, Ok, Pending, Unknown};
use narthex_api::status::{Notifications, ReceiverState};
use narthex_api::{Kind, ObjectId};
use narthex_syntax::yaml;
use serde_json::json;

use super::{alertmanager, bytes, config, now};
use crate::paging::notifications::{History, decode, in_words};
use crate::paging::{Held, Looks, Revisions, complete_notifications};
use crate::status::Seen;

const CONFIG: &str = "receivers: [{name: a, webhook_configs: [{}]}, {name: b, webhook_configs: [{}]}]";

/// The minute, the receivers that have an alert, and the requests, failed requests and failed notifications.
type Look<'a> = (i64, &'a str, [u32; 3]);

/// The states of `a` and `b`. `counted` is the receiver that the counters name.
fn look(history: &mut History, counted: &str, (minute, busy, [requests, failed, given_up]): Look) -> [State; 2] {
    let labels = format!(r#"integration="webhook",receiver_name="{counted}""#);
    let metrics = format!(
        "alertmanager_build_info 1\nalertmanager_notification_requests_total{{{labels}}} {requests}\n\
         alertmanager_notification_requests_failed_total{{{labels}}} {failed}\n\
         alertmanager_notifications_failed_total{{{labels},reason=\"clientError\"}} {given_up}\n"
    );
    let held =
        busy.chars().map(|name| json!({"labels": {}, "receivers": [{"name": name}], "status": {"state": "active"}}));
    let held = Held::decode(&bytes(held.collect())).unwrap();
    let pods = [(String::new(), decode(metrics.as_bytes()).unwrap())].into();
    let outcomes = history.judge(&config(CONFIG).routing, &held, pods, now() + SignedDuration::from_mins(minute));
    ["a", "b"].map(|receiver| outcomes.step(receiver, "webhook").state)
}

#[test]
fn a_receiver_is_judged_by_its_last_notification() {
    let mut history = History::default();
    for (counts, expected) in [
        ([0, 0, 0], Pending),
        ([2, 2, 0], Broken),
        ([4, 3, 0], Ok),
        ([4, 3, 0], Ok),
        ([5, 4, 1], Broken),
        // A reload has reset the counters.
        ([0, 0, 0], Broken),
        ([1, 0, 0], Ok),
    ] {
        assert_eq!(look(&mut history, "a", (0, "ab", counts)), [expected, Pending], "{counts:?}");
    }
    for (counts, expected) in [([9, 0, 0], Ok), ([9, 9, 9], Broken), ([9, 1, 1], Pending)] {
        assert_eq!(look(&mut History::default(), "a", (0, "", counts))[0], expected, "a first look at {counts:?}");
    }
    assert!(decode(b"Unauthorized").is_none());
}

#[test]
fn without_names_in_the_metrics_only_a_sole_suspect_is_blamed() {
    let mut history = History::default();
    for (seen, expected) in [
        ((0, "a", [0, 0, 0]), [Pending, Pending]),
        ((1, "a", [1, 1, 1]), [Broken, Pending]),
        ((2, "ab", [2, 2, 2]), [Broken, Unknown]),
        ((3, "ab", [3, 2, 2]), [Unknown, Unknown]),
        ((4, "ab", [4, 2, 2]), [Unknown, Unknown]),
        ((20, "ab", [5, 2, 2]), [Ok, Ok]),
        ((40, "b", [6, 3, 3]), [Ok, Broken]),
        ((41, "b", [7, 3, 3]), [Ok, Ok]),
    ] {
        assert_eq!(look(&mut history, "", seen), expected, "{seen:?}");
    }
    assert_eq!(look(&mut History::default(), "", (0, "a", [1, 1, 1])), [Pending; 2], "it may have been b's");
    assert_eq!(look(&mut History::default(), "", (0, "", [1, 0, 0])), [Pending; 2], "either may have had it");

    assert_eq!(look(&mut history, "", (42, "ab", [8, 4, 4])), [Unknown; 2]);
    assert_eq!(look(&mut history, "a", (43, "ab", [0, 0, 0])), [Pending; 2], "the feature has been turned on");
}

/// The receiver `a` has this address.
fn revisions(url: &str, global: &str, salt: &str) -> Arc<Revisions> {
    let text = format!("global: {{{global}}}\n{}", CONFIG.replacen("{}", &format!("{{url: {url}}}"), 1));
    Arc::new(Revisions::new(&yaml::parse_config(&text).unwrap(), salt))
}

fn revise(history: &mut History, url: &str, global: &str) {
    history.revise(revisions(url, global, ""), true);
}

#[test]
fn no_success_counts_while_a_pod_has_yet_to_load_a_change() {
    let mut history = History::default();
    for (url, is_loaded, counts, expected) in [
        // What a new leader finds counted is of settings that it has never read.
        ("one", false, [1, 0, 0], Pending),
        ("one", true, [0, 0, 0], Pending),
        ("one", true, [1, 0, 0], Ok),
        ("two", false, [2, 0, 0], Unknown),
        // The change is backed out before a pod has loaded it.
        ("one", true, [2, 0, 0], Ok),
        ("two", false, [3, 0, 0], Unknown),
        ("two", true, [0, 0, 0], Unknown),
    ] {
        history.revise(revisions(url, "", ""), is_loaded);
        assert_eq!(look(&mut history, "a", (0, "a", counts))[0], expected, "{url} {is_loaded} {counts:?}");
    }
}

#[test]
fn a_first_look_credits_no_success_that_may_be_from_before_a_reload() {
    for (reloaded, expected) in [(1_010, Ok), (5_000, Pending)] {
        let metrics = format!(
            "alertmanager_build_info 1\nprocess_start_time_seconds 1000\n\
             alertmanager_config_last_reload_success_timestamp_seconds {reloaded}\n\
             alertmanager_notification_requests_total{{integration=\"webhook\"}} 1\n"
        );
        let pods = [(String::new(), decode(metrics.as_bytes()).unwrap())].into();
        let routing = &config("receivers: [{name: a, webhook_configs: [{}]}]").routing;
        assert_eq!(History::default().judge(routing, &[], pods, now()).step("a", "webhook").state, expected);
    }
}

#[test]
fn a_new_leader_keeps_a_verdict_only_on_the_settings_that_it_was_about() {
    let status = |state, revision| Notifications {
        receivers: vec![ReceiverState { name: "a".into(), state, finding: "".into(), fix: "".into(), revision }],
        ..Notifications::default()
    };
    let written = status(Ok, revisions("one", "", "salt").of("a"));
    for (now, expected) in [
        (revisions("one", "", "salt"), Ok),
        (revisions("two", "", "salt"), Pending),
        (revisions("one", "http_config: {proxy_url: a}", "salt"), Pending),
        (revisions("one", "", "pepper"), Pending),
        (Arc::default(), Ok),
    ] {
        let mut fresh = status(Pending, now.of("a"));
        complete_notifications(&mut fresh, &written, Looks::Many);
        assert_eq!(fresh.receivers[0].state, expected);
    }
}

#[test]
fn what_a_receiver_did_before_a_change_proves_nothing() {
    let mut history = History::default();
    for (url, global, counts, expected) in [
        ("one", "", [1, 0, 0], [Ok, Pending]),
        ("one", "resolve_timeout: 1m, slack_api_url: a", [0, 0, 0], [Ok, Pending]),
        ("two", "", [0, 0, 0], [Unknown, Pending]),
        ("two", "", [1, 1, 1], [Broken, Pending]),
        ("one", "", [0, 0, 0], [Unknown, Pending]),
        // A look may come between the reload and the news of it.
        ("one", "", [1, 0, 0], [Ok, Pending]),
        ("two", "", [1, 0, 0], [Ok, Pending]),
        ("two", "http_config: {proxy_url: a}", [0, 0, 0], [Unknown, Unknown]),
    ] {
        revise(&mut history, url, global);
        assert_eq!(look(&mut history, "a", (0, "a", counts)), expected, "{url} {global} {counts:?}");
    }

    // Without names, another's success counts only once the receiver has had a new alert.
    let mut history = History::default();
    for (url, seen, expected) in [
        ("one", (0, "ab", [2, 0, 0]), Ok),
        ("two", (1, "ab", [3, 0, 0]), Unknown),
        ("two", (20, "b", [4, 0, 0]), Unknown),
        ("two", (21, "ab", [6, 0, 0]), Ok),
    ] {
        revise(&mut history, url, "");
        assert_eq!(look(&mut history, "", seen), [expected, Ok], "{seen:?}");
    }
}

#[test]
fn counters_by_receiver_start_again_with_a_reload_even_if_they_look_the_same() {
    for (receiver, added) in [("a", 1.0), ("", 0.0)] {
        let [before, after] = [10, 20].map(|time| {
            let metrics = format!(
                "alertmanager_build_info 1\nalertmanager_config_last_reload_success_timestamp_seconds {time}\n\
                 alertmanager_notification_requests_total{{receiver_name=\"{receiver}\"}} 1\n"
            );
            decode(metrics.as_bytes()).unwrap().pop_first().unwrap().1
        });
        assert_eq!(after.since(Some(&before)).requests, added);
    }
}

#[test]
fn a_refused_connection_reads_the_same_however_it_is_counted() {
    assert_eq!(in_words(Some("other")), in_words(Some("contextDeadlineExceeded")));
}

#[test]
fn an_alertmanager_config_shows_its_own_receivers() {
    let receivers = "receivers:
- {name: shop/routes/fine, webhook_configs: [{}]}
- {name: shop/routes/gone, webhook_configs: [{}]}
- {name: shop/routes/new, email_configs: [{}]}
- {name: shop/routes/null}
- {name: shop/routes-2/gone, webhook_configs: [{}]}";
    let Seen::Known(router) = alertmanager(receivers, &[]).router else { unreachable!() };
    let written = router.notifications(&ObjectId::new(Kind::AlertmanagerConfig, "shop", "routes"));
    let states: Vec<_> = written.receivers.iter().map(|it| (&*it.name, it.state)).collect();
    assert_eq!(states, [("gone", Broken), ("new", Pending), ("null", State::Intended), ("fine", Ok)]);
    assert!(
        written.failing == 1 && written.error.starts_with("receiver gone: the last notification by webhook failed")
    );

    let mut fresh = Notifications { receivers: written.receivers.clone(), ..Default::default() };
    fresh.receivers[0].state = Pending;
    complete_notifications(&mut fresh, &written, Looks::Many);
    assert_eq!(fresh, written);

    // Only one look defers to a doubt of the status.
    let mut doubted = written.clone();
    doubted.receivers[3].state = Unknown;
    for (looks, expected) in [(Looks::Many, Ok), (Looks::One, Unknown)] {
        complete_notifications(&mut fresh, &doubted, looks);
        assert_eq!(fresh.receivers.iter().find(|it| it.name == "fine").unwrap().state, expected);
    }
}
