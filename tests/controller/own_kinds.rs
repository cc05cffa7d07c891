//! Silences and AlertOverrides, whose CRDs and permissions may come after the operator, and go again.

use serde_json::json;

use crate::support::{Cluster, equal, eventually, object, run, throughout};
use crate::{prometheus, rule_files, rules, wait_for_message, wait_for_status};

#[test]
fn the_operator_does_without_them_takes_them_up_and_keeps_what_it_can_no_longer_read() {
    let cluster = Cluster::start();
    cluster.kubectl(&["delete", "-f", "crds/silences.yaml", "-f", "crds/alertoverrides.yaml"]);
    cluster.kubectl(&["create", "-f", "tests/controller/chart-role.yaml"]);
    let team = cluster.namespace("team");
    team.kubectl(&["create", "serviceaccount", "operator"]);
    let bind = |role: &str| {
        cluster.kubectl(&[
            "create",
            "clusterrolebinding",
            &format!("team-{role}"),
            "--clusterrole",
            role,
            "--serviceaccount=team:operator",
        ])
    };
    bind("chart");
    let start = || {
        let mut operator = cluster.spawn_operator("team/operator", &[], |_, _| {});
        operator.wait_until_ready();
        operator
    };
    let wait_for_rule = |expr: &str| {
        eventually(&format!("the rule is {expr}"), || {
            let files = rule_files(&team);
            if files.contains(expr) { Ok(()) } else { Err(files) }
        })
    };
    let mut server = prometheus("main");
    server["spec"]["alertOverrideSelector"] = json!({});
    team.apply(server);
    team.apply(object("Alertmanager", "main", json!({"silenceSelector": {}})));
    team.apply(rules("shop", &["first > 1"]));
    let operator = start();
    wait_for_rule("first > 1");
    team.wait_for("alertmanager/main", "Reconciled", "True");

    cluster.install_crds("crds");
    team.apply(object("AlertOverride", "mild", json!({"rules": [{"alert": "Down", "threshold": 0.5}]})));
    let silence =
        json!({"matchers": [{"name": "a", "value": "b"}], "comment": "why", "endsAt": "2999-01-01T00:00:00Z"});
    team.apply(object("Silence", "quiet", silence));
    bind("narthex");
    wait_for_rule("first > 0.5");
    wait_for_status(&team, "promrule/shop", "reason", "Down is changed by AlertOverride team/mild");
    assert_eq!(wait_for_status(&team, "aovr/mild", "accepted", "True")["overrides"]["total"], 1);
    wait_for_status(&team, "sil/quiet", "reason", "state unknown in team/main: no pod is ready");
    let columns = team.kubectl(&["get", "narthex"]);
    assert!(["DISABLED", "STATE", "2999-01-01T00:00:00Z"].iter().all(|word| columns.contains(word)), "{columns}");
    let narthex =
        |arguments: &[&str], input: &str| run(cluster.narthex().args(arguments).args(["-n", "team"]), input).stdout;
    let explained = narthex(&["explain", "alertoverride/mild"], "");
    assert!(explained.contains("1 rule overridden"), "{explained}");
    let off = object("AlertOverride", "off", json!({"rules": [{"alert": "Down", "disabled": true}]}));
    let planned = narthex(&["plan", "-f", "-"], &off.to_string());
    assert!(planned.contains("! rule Down of PrometheusRule team/shop: removed"), "{planned}");

    drop(operator);
    cluster.kubectl(&["delete", "clusterrolebinding", "team-narthex"]);
    team.apply(rules("shop", &["second > 1"]));
    let operator = start();
    wait_for_rule("second > 0.5");
    wait_for_message(&team, "prometheus/main", "cannot read alertoverrides");
    wait_for_message(&team, "alertmanager/main", "cannot read silences");
    let version = || team.get("configmap/prometheus-main-rulefiles-0")["metadata"]["resourceVersion"].take();
    let published = version();
    throughout(3, "the rules stay", || equal(version(), published.clone()));
    let log = operator.log();
    assert_eq!(log.lines().filter(|it| it.contains("doing without") && it.contains("Silence")).count(), 1, "{log}");
}
