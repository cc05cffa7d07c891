//! A Silence, in a cluster of three Alertmanagers.

use serde_json::{Value, json};

use crate::fixtures::{apply_example, namespace, notification, notifications, prometheus};
use crate::support::{Namespace, equal, eventually, items, object, run};

fn silence(alert: &str, comment: &str) -> Value {
    let matchers = json!([{"name": "alertname", "value": alert}]);
    object(
        "Silence",
        &alert.to_lowercase(),
        json!({"matchers": matchers, "comment": comment, "endsAt": "2999-01-01T00:00:00Z"}),
    )
}

/// Waits until each pod has just these active silences, by their comments. Returns those of the last.
#[track_caller]
fn wait_for_silences(team: &Namespace, comments: &[&str]) -> Vec<Value> {
    let of_pod = |replica| {
        let server = team.server(&format!("alertmanager-main-{replica}"), 9093);
        eventually(&format!("pod {replica} has the silences {comments:?}"), || {
            let mut active = items(&server.try_json("/api/v2/silences")?).to_vec();
            active.retain(|it| it["status"]["state"] == "active");
            active.sort_by_key(|it| it["comment"].to_string());
            equal(Vec::from_iter(active.iter().map(|it| it["comment"].as_str().unwrap())), comments)?;
            equal(active.iter().any(|it| it["createdBy"].to_string().contains(":new)")), false).map(|()| active)
        })
    };
    let [.., last] = [0, 1, 2].map(of_pod);
    last
}

#[test]
fn a_silence_holds_its_alert_outlasts_all_pods_and_ends_with_its_object() {
    let team = namespace("silences");
    for file in ["quickstart/receiver.yaml", "quickstart/alerts.yaml"] {
        apply_example(&team, file);
    }
    team.patch("amcfg/node", json!({"spec": {"route": {"groupInterval": "5s"}}}));
    let spec = json!({"version": "v0.33.1", "replicas": 3, "alertmanagerConfigSelector": {}, "silenceSelector": {}});
    team.apply(object("Alertmanager", "main", spec));
    team.apply(silence("Held", "first"));
    team.apply(silence("Later", "lasting"));
    let alerting = json!({"alertmanagers": [{"name": "alertmanager-operated", "port": "web"}]});
    let resend = json!([{"name": "rules.alert.resend-delay", "value": "5s"}]);
    team.apply(prometheus("main", json!({"ruleSelector": {}, "alerting": alerting, "additionalArgs": resend})));
    wait_for_silences(&team, &["first", "lasting"]);
    team.kubectl(&["rollout", "status", "deployment/receiver", "--timeout=240s"]);

    for name in ["Held", "Free"] {
        let rule = json!({"alert": name, "expr": "vector(1)", "labels": {"namespace": team.name}});
        team.apply(object(
            "PrometheusRule",
            &name.to_lowercase(),
            json!({"groups": [{"name": name, "rules": [rule]}]}),
        ));
    }
    notification(&team, "Free");
    eventually("the Silence counts its alert", || {
        let status = &team.get("silence/held")["status"]["silence"];
        equal((status["state"].as_str(), status["alerts"].as_i64()), (Some("Active"), Some(1)))
    });
    eventually("the rule's status names the Silence, and no fault", || {
        let status = &team.get("promrule/held")["status"];
        let reason = "Held: it is silenced until 2999-01-01T00:00:00.000Z by Silence silences/held";
        equal((status["reason"].as_str(), status["bindings"][0]["paging"]["broken"].as_i64()), (Some(reason), Some(0)))
    });
    let explained = run(team.cluster.narthex().args(["explain", "promrule/held", "-n", &team.name]), "").stdout;
    assert!(
        explained.lines().any(|line| line.trim_start().starts_with("held") && line.contains("silences/held")),
        "{explained}"
    );

    team.apply(silence("Held", "edited"));
    let mut copy = wait_for_silences(&team, &["edited", "lasting"]).pop().unwrap();
    assert!(notifications(&team).iter().all(|sent| sent["commonLabels"]["alertname"] != "Held"));

    // As the web interface or amtool would copy it: all but the id.
    copy.as_object_mut().unwrap().remove("id");
    let address = team.server("alertmanager-main-1", 9093).address;
    let made = team.cluster.try_http("POST", &address, "/api/v2/silences", &copy.to_string()).unwrap();
    team.delete("silence/held");
    notification(&team, "Held");
    wait_for_silences(&team, &["lasting", "lasting"]);
    team.apply(silence("Later", "renewed"));
    let left = wait_for_silences(&team, &["lasting", "renewed"]);
    assert!(made.contains(left[0]["id"].as_str().unwrap()), "{made} is not {left:?}");

    // Without pods in between, none can tell the others what it had.
    team.patch("alertmanager/main", json!({"spec": {"replicas": 0}}));
    eventually("the pods are gone", || team.list("pods", "alertmanager=main").is_empty());
    team.patch("alertmanager/main", json!({"spec": {"replicas": 3}}));
    assert_ne!(wait_for_silences(&team, &["renewed"])[0]["id"], left[1]["id"]);
}
