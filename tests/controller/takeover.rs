//! Taking over from an upstream that is newer than narthex, under its CRDs and its chart's RBAC, and the way back.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use narthex_api::Kind;
use serde_json::{Value, json};

use crate::support::{Cluster, Namespace, Operator, Run, condition, equal, eventually, items, object, run};
use crate::{config, monitor, prometheus, rule_files, rules, wait_for_jobs, wait_for_message, wait_for_status};

/// Each kind has a field `spec.later`, and the account `default/chart` has the chart's rights.
fn newer_cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::start();
        let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/later";
        let patch = json!([{"op": "add", "path": path, "value": {"type": "boolean"}}]).to_string();
        let crds = upstreams_kinds().map(|kind| format!("crd/{}.monitoring.coreos.com", kind.plural()));
        crds.iter().for_each(|crd| drop(cluster.kubectl(&["patch", crd, "--type=json", "-p", &patch])));
        cluster.kubectl(&["create", "-f", "tests/controller/chart-role.yaml"]);
        cluster.kubectl(&["create", "serviceaccount", "chart"]);
        cluster.kubectl(&[
            "create",
            "clusterrolebinding",
            "chart",
            "--clusterrole=chart",
            "--serviceaccount=default:chart",
        ]);
        cluster
    });
    CLUSTER.enter();
    &CLUSTER
}

fn operator_of_chart<'a>(team: &Namespace<'a>, flags: &[&str]) -> Operator<'a> {
    let only = format!("--namespaces={}", team.name);
    let mut operator = team.cluster.spawn_operator("default/chart", &[&[only.as_str()], flags].concat(), |_, _| {});
    operator.wait_until_ready();
    operator
}

fn narthex(team: &Namespace, arguments: &[&str]) -> Run {
    run(team.cluster.narthex().args(arguments).arg(format!("--namespaces={}", team.name)), "")
}

fn upstreams_kinds() -> [Kind; 10] {
    Vec::from_iter(Kind::ALL.into_iter().filter(|kind| !kind.is_own())).try_into().unwrap()
}

/// An object of each kind, named `main`.
fn all_kinds() -> [(Kind, Value); 10] {
    let selectors = json!({
        "serviceMonitorSelector": {}, "podMonitorSelector": {}, "probeSelector": {}, "scrapeConfigSelector": {},
    });
    let mut server = selectors.clone();
    server["ruleSelector"] = json!({});
    upstreams_kinds().map(|kind| {
        let spec = match kind {
            Kind::Prometheus => server.clone(),
            Kind::PrometheusAgent => selectors.clone(),
            Kind::Alertmanager => json!({"alertmanagerConfiguration": {"name": "main"}}),
            Kind::ThanosRuler => json!({"queryEndpoints": ["query:9090"]}),
            Kind::ServiceMonitor => json!({"selector": {}, "endpoints": [{"port": "web"}]}),
            Kind::PodMonitor => json!({"selector": {}}),
            Kind::Probe => json!({"prober": {"url": "prober:9115"}, "targets": {"staticConfig": {"static": ["a"]}}}),
            Kind::ScrapeConfig => json!({}),
            Kind::PrometheusRule => json!({"groups": []}),
            Kind::AlertmanagerConfig => json!({"route": {"receiver": "a"}, "receivers": [{"name": "a"}]}),
            Kind::AlertOverride | Kind::Silence => unreachable!(),
        };
        (kind, object(kind.name(), "main", spec))
    })
}

fn list_of(objects: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(objects)})
}

/// Of the StatefulSets. Each stays the same for as long as no pod is made to restart.
fn generations(team: &Namespace) -> Vec<Value> {
    team.list("statefulsets", "").iter().map(|set| set["metadata"]["generation"].clone()).collect()
}

#[test]
fn an_unknown_field_of_any_kind_is_told_in_the_status_an_event_and_plan() {
    let team = newer_cluster().namespace("unknown");
    let objects = list_of(all_kinds().map(|(_, mut object)| {
        object["spec"]["later"] = true.into();
        object
    }));
    eventually("the CRDs have the field", || team.try_apply(&objects).code == Some(0));
    let planned = narthex(&team, &["plan"]).stdout;
    let operator = operator_of_chart(&team, &[]);
    for kind in upstreams_kinds() {
        let warning = format!("{kind} unknown/main has a warning: spec.later: is ignored");
        assert_eq!(planned.matches(&warning).count(), 1, "{warning} in\n{planned}");
        // The chart allows no status on an AlertmanagerConfig. As a base, it is told of in its Alertmanager's.
        let (holder, words) = match kind {
            Kind::AlertmanagerConfig => (Kind::Alertmanager, "spec.later of AlertmanagerConfig unknown/main"),
            _ => (kind, "spec.later: is ignored"),
        };
        eventually(&format!("the status tells of the field of the {kind}"), || {
            let status = team.get(&format!("{}/main", holder.plural()))["status"].to_string();
            if status.contains(words) { Ok(()) } else { Err(status) }
        });
    }
    eventually("each has an Event", || {
        let events = team.list("events.events.k8s.io", "");
        let told = events.iter().filter(|event| event["reason"] == "UnknownField");
        let kinds = BTreeSet::from_iter(told.filter_map(|event| Kind::parse(event["regarding"]["kind"].as_str()?)));
        equal(Vec::from_iter(kinds), upstreams_kinds())
    });
    assert_eq!(generations(&team).len(), 4, "a workload that did not run yet is started");

    let refused = operator.requests().into_iter().filter(|request| request.code == 403);
    let refused = BTreeSet::from_iter(refused.map(|request| format!("{} {}", request.verb, request.resource)));
    let optional = [
        "list services",
        "list poddisruptionbudgets",
        "watch pods",
        "patch alertmanagerconfigs/status",
        "list silences",
        "list alertoverrides",
    ];
    assert!(refused.iter().all(|request| optional.contains(&request.as_str())), "{refused:?}");

    drop(operator);
    let _with_all_rights = crate::operator_for(&team, &[]);
    eventually("the base tells of it too", || team.get("amcfg/main")["status"].to_string().contains("spec.later"));
}

#[test]
fn a_running_workload_with_an_unknown_field_keeps_its_pods_and_retention_until_told_to_go_ahead() {
    let team = newer_cluster().namespace("frozen");
    team.apply(prometheus("main"));
    team.patch("prometheus/main", json!({"spec": {"version": "v3.16.0", "retentionPercentage": 80}}));
    let mut operator = operator_of_chart(&team, &[]);
    team.wait_for("prometheus/main", "Reconciled", "True");
    operator.terminate();

    // As if the newer field were what had given it its retention and an argument.
    let newer = json!({"spec": {"retentionPercentage": null, "logLevel": "debug", "later": true}});
    team.patch("prometheus/main", newer);
    let planned = narthex(&team, &["plan"]).success();
    assert!(planned.contains("narthex.io/ignore-unknown-fields=true"), "{planned}");
    let _operator = operator_of_chart(&team, &[]);
    team.apply(monitor("shop", json!({"port": "web"})));
    team.apply(rules("shop", &["up == 0"]));
    wait_for_jobs(&team, &["frozen/shop"]);
    eventually("the rule arrives", || rule_files(&team).contains("up == 0"));
    wait_for_message(&team, "prometheus/main", "its pods and retention stay as they are");
    assert!(config(&team).contains("percentage: 80") && !config(&team).contains("time: 24h"), "{}", config(&team));
    assert_eq!(generations(&team), [1]);

    team.kubectl(&["annotate", "prometheus/main", "narthex.io/ignore-unknown-fields=true"]);
    eventually("the pods follow the spec", || equal(generations(&team), [2]));
    assert!(config(&team).contains("time: 24h"));
    wait_for_message(&team, "prometheus/main", "upgrade narthex, or remove the field");

    team.kubectl(&["annotate", "prometheus/main", "narthex.io/ignore-unknown-fields-"]);
    team.patch("prometheus/main", json!({"spec": {"logLevel": "warn"}}));
    team.wait_for("prometheus/main", "Reconciled", "True");
    assert_eq!(generations(&team), [2]);
    team.patch("prometheus/main", json!({"spec": {"later": null}}));
    eventually("removing the field frees them too", || equal(generations(&team), [3]));
}

#[test]
fn a_crd_that_prunes_an_unknown_field_does_not_release_the_retention() {
    let team = newer_cluster().namespace("pruned");
    let change_crd = |op: &str| {
        let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/keepAll";
        let patch = json!([{"op": op, "path": path, "value": {"type": "boolean"}}]).to_string();
        team.kubectl(&["patch", "crd/prometheuses.monitoring.coreos.com", "--type=json", "-p", &patch]);
    };
    change_crd("add");
    team.apply(prometheus("main"));
    team.patch("prometheus/main", json!({"spec": {"version": "v3.16.0", "retention": "90d"}}));
    let mut operator = operator_of_chart(&team, &[]);
    team.wait_for("prometheus/main", "Reconciled", "True");
    team.patch("prometheus/main", json!({"spec": {"retention": null, "keepAll": true}}));
    wait_for_message(&team, "prometheus/main", "its pods and retention stay as they are");
    operator.terminate();

    change_crd("remove");
    eventually("the field is pruned", || team.get("prometheus/main")["spec"]["keepAll"].is_null());
    let _operator = operator_of_chart(&team, &[]);
    wait_for_message(&team, "prometheus/main", "spec.keepAll: was dropped when the CRD was replaced");
    assert!(config(&team).contains("time: 90d"), "{}", config(&team));
    team.kubectl(&["annotate", "prometheus/main", "narthex.io/ignore-unknown-fields=true"]);
    eventually("the annotation releases it", || config(&team).contains("time: 24h"));
}

#[test]
fn workloads_without_a_version_are_adopted_at_the_newer_one_that_they_run() {
    let team = newer_cluster().namespace("adopted");
    let workloads = Vec::from_iter(all_kinds().into_iter().filter(|(kind, _)| kind.is_workload()));
    let names = workloads.iter().map(|(kind, _)| format!("{}/main", kind.plural())).collect::<Vec<_>>();
    let versions = ["v3.16.0", "v3.16.0", "v0.35.0", "v0.43.0"];
    team.apply(list_of(workloads.into_iter().zip(versions).map(|((_, mut workload), version)| {
        json_patch::merge(&mut workload, &json!({"spec": {"version": version, "alertmanagerConfiguration": null}}));
        workload
    })));
    let reconciled = || names.iter().for_each(|name| drop(team.wait_for(name, "Reconciled", "True")));
    let mut operator = operator_of_chart(&team, &[]);
    reconciled();
    operator.terminate();

    names.iter().for_each(|name| team.patch(name, json!({"spec": {"version": null}})));
    assert!(narthex(&team, &["plan"]).success().contains("Nothing would change. Workloads checked: 4."));
    let _operator = operator_of_chart(&team, &[]);
    reconciled();
    assert_eq!(generations(&team), [1; 4]);

    team.patch("prometheus/main", json!({"spec": {"image": "mirror/prometheus:v3.5.3"}}));
    wait_for_message(&team, "prometheus/main", "written for 3.16.0, and the image's tag says 3.5.3");
    assert!(narthex(&team, &["plan"]).stdout.contains("[VersionMismatch]"));
}

#[test]
fn without_a_watch_on_pods_the_cause_is_named_and_a_stuck_pod_is_evicted() {
    let team = newer_cluster().namespace("unwatched");
    team.kubectl(&["create", "role", "evict", "--verb=create", "--resource=pods/eviction"]);
    team.kubectl(&["create", "rolebinding", "evict", "--role=evict", "--serviceaccount=default:chart"]);
    let operator = operator_of_chart(&team, &[]);
    team.apply(prometheus("main"));
    let pod = "pod/prometheus-main-0";
    let stuck = eventually("it has a pod", || team.find(pod));
    eventually("the pod is counted", || team.get("prometheus/main")["status"]["replicas"] == 1);

    let container = json!({
        "name": "prometheus", "image": "absent:1", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"waiting": {"reason": "ImagePullBackOff"}},
    });
    let status = json!({"status": {"containerStatuses": [container]}}).to_string();
    team.kubectl(&["patch", pod, "--subresource=status", "--type=merge", "-p", &status]);
    eventually("Available names the cause", || {
        let message = condition(&team.get("prometheus/main"), "Available")["message"].to_string();
        if message.contains("cannot pull absent:1") { Ok(()) } else { Err(message) }
    });
    let gauges = || {
        let metrics = operator.try_http_get("/metrics").unwrap();
        let name = r#"prometheus_operator_prometheus_status_condition{controller="prometheus",namespace="unwatched""#;
        let series = metrics.lines().filter_map(|line| line.strip_prefix(name)?.split_once(r#""Available",status="#));
        Vec::from_iter(series.map(|(_, status)| status.replace(['"', '}'], "")))
    };
    assert_eq!(gauges(), ["Degraded 0", "False 1", "True 0", "Unknown 0"]);

    team.patch("prometheus/main", json!({"spec": {"podManagementPolicy": "OrderedReady", "logLevel": "debug"}}));
    eventually("the pod is replaced", || team.find(pod).filter(|it| it["metadata"]["uid"] != stuck["metadata"]["uid"]));
    assert!(operator.writes().iter().any(|write| write.resource == "pods/eviction" && write.code == 201));

    team.delete("prometheus/main");
    eventually("its gauges go with it", || gauges().is_empty());
}

fn deployment(replicas: u8, image: &str, flags: &[&str]) -> Value {
    let container = json!({"name": "a", "image": image, "args": flags, "env": [{"name": "TEAM", "value": "shop"}]});
    let labels = json!({"app": "operator"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "operator"}, "spec": spec})
}

/// One test, since both commands look at the Deployments of the whole cluster.
#[test]
fn plan_finds_the_operators_flags_and_handing_back_leaves_no_false_status() {
    let team = newer_cluster().namespace("back");
    let plan = |arguments: &[&str]| run(team.cluster.narthex().arg("plan").args(arguments), "");
    let refused = plan(&["--as", "nobody"]);
    assert!(refused.code == Some(2) && refused.stderr.contains("cannot read"), "{refused:?}");
    assert!(!refused.stderr.contains("panicked"), "{refused:?}");

    team.apply(prometheus("main"));
    team.apply(monitor("shop", json!({"port": "web"})));
    team.apply(object("Probe", "unselected", json!({})));
    let mut operator = operator_of_chart(&team, &["--labels=team=shop"]);
    wait_for_status(&team, "servicemonitor/shop", "accepted", "True");
    wait_for_status(&team, "probe/unselected", "reason", "not selected");
    team.wait_for("prometheus/main", "ConfigLoaded", "Unknown");
    operator.terminate();

    team.apply(deployment(1, "narthex:dev", &["--namespaces=back", "--labels=team=$(TEAM)"]));
    let bare = plan(&["--request-timeout", "1m"]);
    assert!(bare.code == Some(0) && bare.stderr.contains("Deployment back/operator"), "{bare:?}");
    assert!(plan(&["--namespaces=back"]).stdout.contains("pods restart"), "flags that are given stand alone");
    let added = plan(&["--operator=back/operator", "--config-reloader-cpu-limit=0"]).stdout;
    assert!(added.contains("limits.cpu") && !added.contains("team"), "{added}");

    team.patch("servicemonitor/shop", json!({"spec": {"metricRelabelings": [{"action": "drop", "regex": "a"}]}}));
    let early = narthex(&team, &["hand-back", "--dry-run"]);
    for words in ["back/operator still runs narthex", "back/shop: spec.metricRelabelings", "would be cleaned: 3."] {
        assert!(early.code == Some(1) && early.stdout.contains(words), "{words} in {early:?}");
    }
    assert_eq!(team.get("servicemonitor/shop")["status"]["accepted"], "True");

    team.patch("servicemonitor/shop", json!({"spec": {"metricRelabelings": null}}));
    team.apply(deployment(1, "prometheus-operator:v0.95.2", &["--a-later-flag"]));
    assert!(plan(&[]).stderr.contains("narthex would not start with the flags of Deployment back/operator"));
    team.kubectl(&["create", "secret", "generic", "prometheus-main.journal"]);
    assert_eq!(narthex(&team, &["hand-back"]).success(), "Statuses cleaned: 3.\n");
    assert!(team.list("servicemonitors,probes", "").iter().all(|object| object["status"] == json!({})));
    let status = team.get("prometheus/main")["status"].take();
    let conditions = BTreeSet::from_iter(items(&status["conditions"]).iter().filter_map(|it| it["type"].as_str()));
    assert_eq!((Vec::from_iter(conditions), &status["objects"]), (vec!["Available", "Reconciled"], &Value::Null));
    assert_eq!((team.find("secret/prometheus-main.journal"), generations(&team)), (None, vec![json!(1)]));
    assert_eq!(narthex(&team, &["hand-back"]).success(), "Statuses cleaned: 0.\n");
    let misspelt = narthex(&team, &["hand-back", "--namespaces=bakc"]);
    assert!(misspelt.code == Some(2) && misspelt.stderr.contains("no namespace \"bakc\""), "{misspelt:?}");
}
