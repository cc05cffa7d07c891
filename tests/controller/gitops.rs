//! What `kubectl wait` and the shipped health checks of Argo CD make of the statuses.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Cluster, Namespace, equal, eventually, run, tool};
use crate::{make_ready, operator_for, prometheus, rules};

const MAIN: &str = "prometheus/main";
const POD: &str = "pod/prometheus-main-0";

/// The scripts by kind, after the patch that users are told to apply.
fn health_checks(team: &Namespace) -> Value {
    team.kubectl(&["create", "configmap", "argocd-cm"]);
    team.kubectl(&["patch", "configmap", "argocd-cm", "--type=merge", "--patch-file=manifests/argocd/health.yaml"]);
    team.get("configmap/argocd-cm")["data"].take()
}

fn key(kind: &Value) -> String {
    let kind = kind.as_str().unwrap();
    format!("resource.customizations.health.{}_{kind}", narthex_api::Kind::parse(kind).unwrap().group())
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[====[{text}]====]"),
        Value::Array(items) => format!("{{{}}}", items.iter().map(|it| lua(it) + ",").collect::<String>()),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| format!("[ {} ]={},", lua(&json!(name)), lua(value)));
            format!("{{{}}}", fields.collect::<String>())
        }
        other => other.to_string(),
    }
}

/// Argo CD runs Lua 5.1, without the libraries for strings and I/O.
fn health(checks: &Value, object: &Value) -> String {
    let (script, object) = (lua(&checks[key(&object["kind"])]), lua(object));
    let program = format!(
        "local health = setfenv(assert(loadstring({script})), {{obj = {object}, ipairs = ipairs}})()
         io.write(health.status, ': ', health.message)"
    );
    run(tool("lua5.1").arg("-"), &program).success()
}

#[test]
fn a_rejected_edit_goes_red_and_a_rollout_takes_until_its_last_pod() {
    let team = Cluster::shared().namespace("gitops");
    let checks = health_checks(&team);
    let kinds: BTreeSet<_> = team.list("crds", "").iter().map(|crd| key(&crd["spec"]["names"]["kind"])).collect();
    assert_eq!(checks.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>(), kinds);
    let expect = |object: &str, start: &str| {
        eventually(&format!("{object} is {start}"), || {
            let found = team.get(object);
            let health = health(&checks, &found);
            equal(&found["status"]["observedGeneration"], &found["metadata"]["generation"])?;
            if health.starts_with(start) { Ok(()) } else { Err(health) }
        })
    };
    let wait = |object, condition: &str| team.kubectl(&["wait", object, &format!("--for=condition={condition}")]);

    team.apply(rules("shop", &["up == 0"]));
    assert!(health(&checks, &team.get("promrule/shop")).starts_with("Progressing"));
    let mut operator = operator_for(&team, &[]);
    expect("promrule/shop", "Healthy: no workload selects it");
    team.apply(prometheus("main"));
    expect(MAIN, "Progressing: pod prometheus-main-0");
    make_ready(&team, POD, "127.0.0.1");
    expect(MAIN, "Healthy");
    wait(MAIN, "Ready");

    team.apply(rules("shop", &["up =="]));
    expect("promrule/shop", "Degraded: rejected by Prometheus gitops/main: spec.groups[0].rules[0].expr");
    wait("promrule/shop", "Stalled");
    team.apply(rules("shop", &["up == 1"]));
    wait("promrule/shop", "Ready");

    let first = team.get(POD)["metadata"]["uid"].take();
    team.patch(MAIN, json!({"spec": {"logLevel": "debug"}}));
    eventually("the pod is replaced", || {
        assert!(health(&checks, &team.get(MAIN)).starts_with("Progressing"));
        team.find(POD).filter(|pod| pod["metadata"]["uid"] != first)
    });
    wait(MAIN, "Reconciling");
    make_ready(&team, POD, "127.0.0.1");
    expect(MAIN, "Healthy");

    team.patch(MAIN, json!({"spec": {"version": "latest"}}));
    expect(MAIN, "Degraded");
    team.patch(MAIN, json!({"spec": {"version": null, "paused": true}}));
    expect(MAIN, "Suspended");

    operator.kill();
    team.apply(rules("shop", &["up == 2"]));
    assert!(health(&checks, &team.get("promrule/shop")).starts_with("Progressing"));
}
