//! Basic authentication, from when it is turned on until after it is turned off.

use std::time::Duration;

use narthex_api::{ApiError, Collection, Kind, ObjectId};
use narthex_schema::diagnostic::Code;
use narthex_syntax::json::{items, text};
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::stage::Stage;
use crate::observed::Pod;
use crate::options::Options;
use crate::plan::{FragmentPool, plan_all};
use crate::reconcile::simulation::api::Api;
use crate::reconcile::{Cluster, Key, Observed, Reconciled, Reconciler, Request};
use crate::workload::{auth, names};

/// The byte differs from one reconcile to the next.
struct WithEntropy<'a>(&'a mut Api, u8);

impl Cluster for WithEntropy<'_> {
    fn send(&mut self, request: Request) -> Result<Value, ApiError> {
        self.0.send(request)
    }

    fn wait(&mut self, _: Duration) {}

    fn random(&mut self) -> Option<[u8; 24]> {
        Some([self.1; 24])
    }
}

/// As after a restart, with these pods, and with every rollout over as far as the StatefulSets tell.
fn reconcile(stage: &mut Stage, pods: &[Pod]) -> Reconciled {
    let sets: Vec<_> = stage.api.stateful_sets().map(|(key, set)| (key.clone(), set.clone())).collect();
    for (key, set) in sets {
        stage.api.set_status(&key, json!({"observedGeneration": set["metadata"]["generation"], "updatedReplicas": 1}));
    }
    let mut options = Options { grafana_datasources: true, ..Options::default() };
    options.reloader.is_ours = true;
    let mut reconciler = Reconciler::new(stage.workload.clone(), options.into(), FragmentPool::default(), stage.grace);
    let (fingerprints, controllers) = stage.api.watch();
    let observed =
        Observed { fingerprints, controllers, pods: Some(pods.to_vec()), now: stage.now, ..Observed::default() };
    let inputs = stage.index.inputs(&stage.workload).unwrap().unwrap();
    stage.edits += 1;
    reconciler.reconcile(&inputs, &observed, &mut WithEntropy(&mut stage.api, stage.edits as u8))
}

fn protected(mut spec: Value) -> Value {
    spec["web"]["basicAuthSecret"] = "users".into();
    spec
}

fn pod_spec(stage: &Stage) -> Value {
    stage.api.stateful_sets().next().unwrap().1["spec"]["template"]["spec"].clone()
}

fn file(stage: &Stage, key: &str) -> String {
    String::from_utf8(stage.api.files(&names::auth_secret(&stage.workload)).unwrap()[key].to_vec()).unwrap()
}

fn web_config(stage: &Stage, pod_spec: &Value) -> Value {
    yaml::parse_config(&file(stage, &auth::mounted_file(pod_spec).unwrap())).unwrap()
}

fn users(stage: &Stage) -> Value {
    web_config(stage, &pod_spec(stage))["basic_auth_users"].clone()
}

#[test]
fn a_rotation_changes_one_hash_and_a_broken_secret_none() {
    let mut stage = Stage::new(Kind::Alertmanager, protected(json!({})));
    reconcile(&mut stage, &[]);
    let (pod, password, own) = (pod_spec(&stage), file(&stage, "password"), users(&stage));
    assert!(bcrypt::verify(&password, text(&own["narthex"])).unwrap(), "it is closed even without the Secret");

    stage.secret("home", "users", Some(("alice", "rotated\n")));
    assert_eq!(reconcile(&mut stage, &[]).plan.diagnostics.iter().find(|it| it.is_error()), None);
    let rotated = users(&stage);
    assert!(bcrypt::verify("rotated", text(&rotated["alice"])).unwrap());
    assert_eq!((&rotated["narthex"], pod_spec(&stage)), (&own["narthex"], pod));

    let (long, hash) = ("x".repeat(73), text(&own["narthex"]));
    for broken in [
        None,
        Some(("alice", "")),
        Some(("alice", &*long)),
        Some(("alice", hash)),
        Some(("password", "a")),
        Some(("narthex", "a")),
    ] {
        stage.secret("home", "users", broken);
        let reconciled = reconcile(&mut stage, &[]);
        assert!(reconciled.is_published && !reconciled.has_written, "{broken:?}");
        assert!(reconciled.plan.diagnostics.iter().any(|it| it.is_error() && it.path == "spec.web.basicAuthSecret"));
    }
    stage.secret("home", "users", Some(("alice", "rotated")));
    assert!(!reconcile(&mut stage, &[]).has_written);
}

#[test]
fn the_password_is_in_no_pod_spec_and_in_no_servers_container() {
    for (kind, spec) in [
        (Kind::Prometheus, json!({"thanos": {}})),
        (Kind::Prometheus, json!({"listenLocal": true, "reloadStrategy": "ProcessSignal"})),
        (Kind::PrometheusAgent, json!({})),
        (Kind::Alertmanager, json!({})),
        (Kind::ThanosRuler, json!({"queryEndpoints": ["query"]})),
    ] {
        let mut stage = Stage::new(kind, protected(spec));
        reconcile(&mut stage, &[]);
        let (pod, password) = (pod_spec(&stage), file(&stage, "password"));
        for (key, (object, _)) in stage.api.objects.iter().filter(|(key, _)| key.collection != Collection::SECRETS) {
            assert!(!object.to_string().contains(&password), "{key}");
        }
        for (index, container) in items(&pod["containers"]).iter().enumerate() {
            let has_password = items(&container["volumeMounts"]).iter().any(|it| it["name"] == "web-auth-client");
            assert_eq!(has_password, index > 0);
            let path = if index == 0 { "/web_config/auth/web-config.yaml" } else { "=/etc/narthex/auth/" };
            assert!(container["args"].to_string().contains(path), "{container}");
        }
        assert!(!pod["containers"][0].to_string().contains("/-/"), "a probe of {kind} would get a 401");
        if pod["containers"][2].is_object() {
            let client = yaml::parse_config(&file(&stage, "thanos-client.yaml")).unwrap();
            assert_eq!(
                client["basic_auth"],
                json!({"username": "narthex", "password_file": "/etc/narthex/auth/password"})
            );
        }
        if let Some(files) = stage.api.files(&names::auth_datasource(&stage.workload)) {
            assert!(files.values().all(|file| String::from_utf8_lossy(file).contains(&password)));
        } else {
            assert!(kind != Kind::Alertmanager);
        }
    }
}

#[test]
fn what_cannot_ask_for_a_password_gets_no_pods() {
    for spec in [json!({"version": "v2.23.0"}), json!({"thanos": {"version": "v0.23.0"}})] {
        let mut stage = Stage::new(Kind::Prometheus, protected(spec));
        assert_eq!(reconcile(&mut stage, &[]).plan.diagnostics[0].code, Code::UnsupportedVersion);
        assert_eq!(stage.api.stateful_sets().count(), 0);
    }
    let mut stage = Stage::new(Kind::Alertmanager, protected(json!({})));
    stage.secret("home", "alertmanager-main.auth", Some(("password", "abc")));
    let (_, with_upstreams_sidecar) = plan_all(&stage.index, &Options::default()).next().unwrap();
    assert_eq!(
        (with_upstreams_sidecar.diagnostics[0].code, with_upstreams_sidecar.is_complete),
        (Code::Forbidden, false)
    );
}

#[test]
fn each_pod_keeps_the_file_that_it_started_with() {
    let mut stage = Stage::new(Kind::Alertmanager, json!({}));
    reconcile(&mut stage, &[]);
    let open = stage.api.files("alertmanager-main-web-config").cloned();
    stage.set(protected(json!({})));
    reconcile(&mut stage, &[]);
    assert_eq!(stage.api.files("alertmanager-main-web-config").cloned(), open);

    let first = pod_spec(&stage);
    let old = [Pod { auth_file: auth::mounted_file(&first), ..Pod::default() }];
    stage.set(protected(json!({"web": {"tlsConfig": {"certFile": "/a", "keyFile": "/b"}}})));
    for _ in 0..2 {
        reconcile(&mut stage, &old);
        assert!(web_config(&stage, &first)["tls_server_config"].is_null());
        assert!(web_config(&stage, &pod_spec(&stage))["tls_server_config"].is_object());
    }

    stage.set(json!({}));
    let secrets = [names::auth_secret(&stage.workload), names::auth_datasource(&stage.workload)];
    for (pods, exists) in [(&old[..], true), (&old[..], true), (&[], false)] {
        assert_eq!(reconcile(&mut stage, pods).again_in.is_some(), exists);
        for name in &secrets {
            assert_eq!(stage.api.objects.contains_key(&Key::new(Collection::SECRETS, "home", name)), exists);
        }
    }
}

#[test]
fn only_a_prometheus_beside_an_alertmanager_gets_its_password_and_only_for_its_pods() {
    let entry = |namespace: &str| json!({"name": "any", "namespace": namespace, "port": "web"});
    let mut stage = Stage::new(Kind::Prometheus, json!({"alerting": {"alertmanagers": [entry("home"), entry("far")]}}));
    let plain = stage.reconcile().1["alerting"]["alertmanagers"].clone();
    stage.apply(Kind::Alertmanager, "home", "open", json!({}));
    for namespace in ["home", "far"] {
        stage.apply(Kind::Alertmanager, namespace, "shut", protected(json!({})));
        stage.secret(namespace, "alertmanager-shut.auth", Some(("password", namespace)));
    }
    let (plan, config) = stage.reconcile();
    let [own, far, copy] = items(&config["alerting"]["alertmanagers"]) else { panic!("{config}") };
    assert_eq!((&own["basic_auth"], far), (&Value::Null, &plain[1]));
    assert_eq!(copy["basic_auth"], json!({"username": "narthex", "password": "home"}));
    for (entry, action) in [(own, "drop"), (copy, "keep")] {
        let first = &entry["relabel_configs"][0];
        assert_eq!((text(&first["action"]), text(&first["regex"])), (action, "alertmanager;shut"));
    }
    assert!(plan.diagnostics.iter().any(|it| it.path == "spec.alerting.alertmanagers[1].basicAuth"));

    // Its pods go on asking while its spec cannot be read.
    let selector = json!({"matchExpressions": [{"key": "a", "operator": "Bogus"}]});
    stage.apply(Kind::Alertmanager, "home", "shut", protected(json!({"silenceSelector": selector})));
    assert!(stage.index.workload(&ObjectId::new(Kind::Alertmanager, "home", "shut")).unwrap().is_err());
    assert_eq!(stage.reconcile().1["alerting"], config["alerting"]);
    stage.apply(Kind::Alertmanager, "home", "shut", protected(json!({})));

    // Its old pods still ask.
    assert!(stage.index.remove(&ObjectId::new(Kind::Alertmanager, "home", "shut")).contains(&stage.workload));
    stage.apply(Kind::Alertmanager, "home", "shut", json!({}));
    assert_eq!(stage.reconcile().1["alerting"], config["alerting"]);
    stage.secret("home", "alertmanager-shut.auth", None);
    assert_eq!(stage.reconcile().1["alerting"]["alertmanagers"], plain);
}
