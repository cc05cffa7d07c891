//! Not knowing is not absence: what the operator does while RBAC refuses it something.
//!
//! Each test has a ServiceAccount of its own, whose rights come from Roles, so the tests can share a cluster.

use serde_json::{Value, json};

use crate::support::{Cluster, Namespace, Operator, equal, eventually, items, object, throughout};
use crate::{config, monitor, prometheus, secret, wait_for_jobs, wait_for_message};

/// Gives the account `home/operator` the shipped rights within a namespace, but for those written `verb resource`.
fn grant(home: &Namespace, namespace: &Namespace, except: &[&str]) {
    let mut rules = Vec::new();
    for rule in items(&namespace.get("clusterrole/narthex")["rules"]) {
        for resource in items(&rule["resources"]) {
            let is_withheld = |verb: &Value| except.contains(&&*format!("{verb} {resource}").replace('"', ""));
            let verbs: Vec<_> = items(&rule["verbs"]).iter().filter(|verb| !is_withheld(verb)).collect();
            if !verbs.is_empty() {
                rules.push(json!({"apiGroups": rule["apiGroups"], "resources": [resource], "verbs": verbs}));
            }
        }
    }
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "operator"}));
    namespace.apply(json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}));
    namespace.apply(json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "operator"},
        "subjects": [{"kind": "ServiceAccount", "namespace": home.name, "name": "operator"}],
    }));
}

/// Starts an operator for these namespaces, under the account of the first, and does not wait.
fn spawn<'a>(namespaces: &[&Namespace<'a>]) -> Operator<'a> {
    let home = namespaces[0];
    home.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "operator"}}));
    let names: Vec<_> = namespaces.iter().map(|namespace| namespace.name.as_str()).collect();
    let flag = format!("--namespaces={}", names.join(","));
    home.cluster.spawn_operator(&format!("{}/operator", home.name), &[&flag], |_, _| {})
}

#[track_caller]
fn wait_until_unready_for(operator: &Operator, reason: &str) {
    eventually(&format!("/readyz names {reason}"), || match operator.try_http_get("/readyz") {
        Err(answer) if answer.starts_with("503") && answer.contains(reason) => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

/// The sum of all series that contain this text.
fn total(operator: &Operator, text: &str) -> f64 {
    let metrics = operator.try_http_get("/metrics").unwrap();
    let series = metrics.lines().filter(|line| !line.starts_with('#') && line.contains(text));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

fn plain(name: &str) -> Value {
    monitor(name, json!({"port": "web"}))
}

fn selecting_from(namespaces: Value) -> Value {
    object("Prometheus", "main", json!({"serviceMonitorSelector": {}, "serviceMonitorNamespaceSelector": namespaces}))
}

#[test]
fn a_secret_that_may_not_be_read_keeps_its_content_and_holds_up_nobody() {
    let cluster = Cluster::shared();
    let (home, team) = (cluster.namespace("lapse"), cluster.namespace("lapse-team"));
    grant(&home, &home, &[]);
    grant(&home, &team, &[]);
    home.apply(selecting_from(json!({})));
    team.apply(secret("login", json!({"token": "first-token"})));
    team.apply(monitor(
        "shop",
        json!({"port": "web", "authorization": {"credentials": {"name": "login", "key": "token"}}}),
    ));
    let operator = spawn(&[&home, &team]);
    eventually("the token is in use", || config(&home).contains("first-token"));

    grant(&home, &team, &["get secrets"]);
    eventually("reading it fails", || {
        team.apply(secret("login", json!({"token": "first-token", "nonce": fastrand::u64(..).to_string()})));
        operator.log().contains("cannot read Secret lapse-team/login")
    });
    team.apply(secret("login", json!({"token": "second-token"})));
    home.apply(plain("later"));
    wait_for_jobs(&home, &["lapse/later", "lapse-team/shop"]);
    assert!(config(&home).contains("first-token"));

    grant(&home, &team, &[]);
    eventually("it is read again, though nothing has changed", || config(&home).contains("second-token"));
}

#[test]
fn budgets_follow_the_shards_once_they_are_allowed() {
    let home = Cluster::shared().namespace("budgets");
    let verbs =
        ["get", "list", "watch", "create", "update", "delete"].map(|verb| format!("{verb} poddisruptionbudgets"));
    grant(&home, &home, &verbs.each_ref().map(String::as_str));
    let spec = json!({"serviceMonitorSelector": {}, "shards": 2, "podDisruptionBudget": {}});
    home.apply(object("Prometheus", "main", spec));
    let _operator = spawn(&[&home]);
    let status = home.wait_for("prometheus/main", "Reconciled", "True")["status"].to_string();
    assert!(status.contains("spec.podDisruptionBudget: is not applied"), "{status}");

    let wait_for_budgets = |expected: Value| {
        let summary = |it: &Value| {
            json!([it["spec"]["selector"]["matchLabels"]["operator.prometheus.io/shard"], it["spec"]["maxUnavailable"]])
        };
        eventually("the budgets are as the spec says", || {
            equal(&Value::from_iter(home.list("poddisruptionbudgets", "").iter().map(summary)), &expected)
        });
    };
    grant(&home, &home, &[]);
    wait_for_budgets(json!([["0", 1], ["1", 1]]));
    home.patch("prometheus/main", json!({"spec": {"shards": 1, "podDisruptionBudget": {"maxUnavailable": 2}}}));
    wait_for_budgets(json!([["0", 2]]));
    home.patch("prometheus/main", json!({"spec": {"podDisruptionBudget": null}}));
    wait_for_budgets(json!([]));

    home.kubectl(&["create", "pdb", "prometheus-main", "--selector=prometheus=main", "--max-unavailable=1"]);
    home.patch("prometheus/main", json!({"spec": {"podDisruptionBudget": {}}}));
    wait_for_message(&home, "prometheus/main", "no operator made it; delete it");
}

#[test]
fn nothing_is_published_from_a_partial_index_and_other_namespaces_go_on() {
    let cluster = Cluster::shared();
    let (open, wide, shut) = (cluster.namespace("open"), cluster.namespace("open-wide"), cluster.namespace("shut"));
    let all = [&open, &wide, &shut];
    all.iter().for_each(|namespace| grant(&open, namespace, &[]));
    open.apply(prometheus("main"));
    wide.apply(selecting_from(json!({})));
    shut.apply(plain("shop"));
    let mut operator = spawn(&all);
    wait_for_jobs(&wide, &["shut/shop"]);
    operator.terminate();

    shut.delete("rolebinding/operator");
    open.apply(plain("new"));
    let mut operator = spawn(&all);
    wait_until_unready_for(&operator, "servicemonitors in namespace shut: cannot list");
    wait_for_jobs(&open, &["open/new"]);
    eventually("an Event says what it waits for", || wide.kubectl(&["get", "events"]).contains("in namespace shut"));
    throughout(2, "the job from the refusing namespace stays", || config(&wide).contains("/shut/shop/"));
    assert_eq!(total(&operator, "prometheus_operator_ready"), 0.0);

    grant(&open, &shut, &[]);
    operator.wait_until_ready();
    wait_for_jobs(&wide, &["open/new", "shut/shop"]);
}

#[test]
fn namespace_labels_that_are_not_known_deselect_nothing_and_are_polled() {
    let cluster = Cluster::shared();
    let (home, team) = (cluster.namespace("polled"), cluster.namespace("polled-team"));
    grant(&home, &home, &[]);
    grant(&home, &team, &[]);
    cluster.kubectl(&["label", "namespace", &team.name, "scraped=yes"]);
    home.apply(selecting_from(json!({"matchLabels": {"scraped": "yes"}})));
    team.apply(plain("shop"));
    let mut operator = spawn(&[&home, &team]);
    wait_for_jobs(&home, &["polled-team/shop"]);
    operator.terminate();

    grant(&home, &team, &["get namespaces"]);
    let mut operator = spawn(&[&home, &team]);
    operator.wait_until_ready();
    eventually("an Event says why", || home.kubectl(&["get", "events"]).contains("labels of namespace polled-team"));
    throughout(2, "the job stays", || config(&home).contains("/polled-team/shop/"));

    grant(&home, &team, &[]);
    team.apply(plain("till"));
    wait_for_jobs(&home, &["polled-team/shop", "polled-team/till"]);
    cluster.kubectl(&["label", "namespace", &team.name, "scraped-"]);
    wait_for_jobs(&home, &[]);
}

#[test]
fn an_optional_permission_is_no_failure_and_needs_no_restart() {
    let home = Cluster::shared().namespace("optional");
    grant(&home, &home, &["list services", "watch services", "watch pods", "get namespaces"]);
    eventually("the role holds", || {
        let ask = ["auth", "can-i", "list", "secrets", "--as=system:serviceaccount:optional:operator"];
        home.try_kubectl(&ask, "").code == Some(0)
    });
    home.apply(prometheus("main"));
    let mut operator = spawn(&[&home]);
    operator.wait_until_ready();
    home.wait_for("prometheus/main", "Reconciled", "True");
    for series in ["list_operations_failed_total", "watch_operations_failed_total", r#"code="403""#] {
        assert_eq!(total(&operator, series), 0.0, "{series}");
    }

    grant(&home, &home, &[]);
    eventually("Services are watched", || {
        operator
            .requests()
            .iter()
            .any(|asked| (&*asked.verb, &*asked.resource, asked.code) == ("watch", "services", 200))
    });
    home.delete("service/prometheus-operated");
    eventually("a deleted one is made again", || home.find("service/prometheus-operated"));
}

#[test]
fn repeated_events_are_folded_where_they_may_be_patched() {
    let home = Cluster::shared().namespace("folded");
    grant(&home, &home, &[]);
    home.apply(prometheus("main"));
    let _operator = spawn(&[&home]);
    let expect_counts = |expected: &[u64]| {
        eventually("the Events count each creation", || {
            let events = home.list("events.events.k8s.io", "");
            let ours = events.iter().filter(|event| event["reason"] == "Created");
            equal(Vec::from_iter(ours.map(|event| event["series"]["count"].as_u64().unwrap_or(1))), expected)
        })
    };
    let delete = || home.kubectl(&["delete", "statefulset/prometheus-main", "--wait=false"]);
    expect_counts(&[1]);
    delete();
    expect_counts(&[2]);
    grant(&home, &home, &["patch events"]);
    delete();
    expect_counts(&[2, 1]);
}

#[test]
fn a_pod_that_may_not_read_itself_does_not_guess_its_sidecar() {
    let cluster = Cluster::shared();
    let (own, team) = (cluster.namespace("unsure"), cluster.namespace("unsure-team"));
    grant(&own, &team, &[]);
    own.kubectl(&["create", "serviceaccount", "operator"]);
    team.apply(prometheus("main"));
    let flags = ["--namespaces=unsure-team", "--prometheus-config-reloader=mirror/sidecar:1"];
    let mut operator = cluster.spawn_operator("unsure/operator", &flags, |command, _| {
        command.env("HOSTNAME", "operator-0").env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    });
    wait_until_unready_for(&operator, "--config-reloader-is-narthex");
    assert_eq!(operator.writes(), []);

    grant(&own, &own, &[]);
    operator.wait_until_ready();
    team.wait_for("prometheus/main", "Reconciled", "True");
}

#[test]
fn a_hundred_namespaces_share_a_few_connections() {
    let cluster = Cluster::shared();
    let home = cluster.namespace("hundred");
    let others: Vec<_> = (1..100).map(|number| format!("hundred-{number}")).collect();
    let operator = cluster.operator(&[&format!("--namespaces=hundred,{}", others.join(","))]);
    home.apply(prometheus("main"));
    home.wait_for("prometheus/main", "Reconciled", "True");
    // Some 1,500 watches, of which a connection carries 90.
    let open = total(&operator, "process_open_fds");
    assert!((1.0..50.0).contains(&open), "{open} open files");
}

#[test]
fn discovery_is_not_narrowed_until_all_services_can_be_watched() {
    let home = Cluster::shared().namespace("unseen-services");
    grant(&home, &home, &[]);
    let allow = |verb: &str| {
        let (name, account) = (format!("{}-{verb}", home.name), format!("--serviceaccount={}:operator", home.name));
        home.kubectl(&["create", "clusterrole", &name, "--verb", verb, "--resource=services"]);
        home.kubectl(&["create", "clusterrolebinding", &name, "--clusterrole", &name, &account]);
    };
    allow("list");
    let _operator = spawn(&[&home]);
    let selector = json!({"matchLabels": {"app": "unseen"}});
    let spec = json!({"selector": selector, "namespaceSelector": {"any": true}, "endpoints": [{"port": "web"}]});
    home.apply(object("ServiceMonitor", "web", spec));
    home.apply(object("Prometheus", "main", json!({"serviceMonitorSelector": {}, "narrowDiscovery": true})));
    wait_for_message(&home, "prometheus/main", "ServiceMonitors are not narrowed");
    wait_for_jobs(&home, &["unseen-services/web"]);
    assert!(!config(&home).contains("namespaces:"));

    allow("watch");
    eventually("the monitor is narrowed", || config(&home).contains("names:\n      - unseen-services\n"));
}
