//! What runs in place of a rejected object, for a reconciler that knows only what is in the cluster.

use std::time::Duration;

use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::Code;
use narthex_syntax::json::items;
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::stage::{Stage, monitor};
use crate::plan::{FragmentPool, Plan};
use crate::reconcile::{Observed, Reconciler};

#[test]
fn a_kept_job_is_what_its_spec_would_give_under_the_workload_as_it_is_now() {
    let (good, bad) = (monitor(json!({"port": "web", "honorLabels": true})), monitor(json!({"scrapeTimeout": "1h"})));
    for change in [
        json!({}),
        json!({"shards": 3}),
        json!({"shards": 4, "shardingStrategy": {"mode": "Topology", "topology": {"values": ["a", "b"]}}}),
        json!({"shards": 4, "shardingStrategy": {"stableFrom": 2}}),
        json!({"shards": 4, "shardingStrategy": {"mode": "Namespace", "spreadNamespaces": []}}),
        json!({"enforcedNamespaceLabel": "tenant", "shards": 2}),
        json!({"enforcedSampleLimit": 100, "enforcedBodySizeLimit": "1MB"}),
        json!({"overrideHonorLabels": true, "overrideHonorTimestamps": true, "ignoreNamespaceSelectors": true}),
    ] {
        let [kept, fresh] = [&bad, &good].map(|edit| {
            let mut stage = Stage::new(Kind::Prometheus, json!({}));
            stage.apply(Kind::ServiceMonitor, "team", "shop", good.clone());
            stage.reconcile();
            stage.apply(Kind::ServiceMonitor, "team", "shop", edit.clone());
            stage.set(change.clone());
            stage.reconcile();
            let mut job = stage.jobs().remove(0);
            // Which nodes' labels a job sees is no enforcement.
            job["kubernetes_sd_configs"][0].as_object_mut().unwrap().shift_remove("attach_metadata");
            job
        });
        assert_eq!(kept, fresh, "{change}");
    }
}

#[test]
fn a_kept_job_loses_what_the_workload_no_longer_takes() {
    let mut stage = Stage::new(Kind::Prometheus, json!({"version": "v2.53.3"}));
    stage.apply(Kind::ServiceMonitor, "team", "shop", monitor(json!({"port": "web", "bearerTokenFile": "/token"})));
    assert_eq!(stage.jobs()[0]["scrape_classic_histograms"], true);
    stage.apply(Kind::ServiceMonitor, "team", "shop", monitor(json!({"scrapeTimeout": "1h"})));
    stage.set(json!({"version": "v3.5.3"}));
    let job = stage.jobs().remove(0);
    assert_eq!((job.get("scrape_classic_histograms"), &job["bearer_token_file"]), (None, &json!("/token")));
    stage.set(json!({"version": "v3.5.3", "arbitraryFSAccessThroughSMs": {"deny": true}}));
    assert!(stage.jobs().is_empty());
}

#[test]
fn an_object_outlives_its_secret_for_an_hour_and_a_misspelt_one_for_ever() {
    let using =
        |secret| monitor(json!({"port": "web", "authorization": {"credentials": {"name": secret, "key": "token"}}}));
    let mut stage = Stage::new(Kind::Prometheus, json!({}));
    stage.secret("team", "login", Some(("token", "hunter2")));
    stage.apply(Kind::ServiceMonitor, "team", "shop", using("login"));
    stage.reconcile();
    stage.secret("team", "login", None);
    for (minutes, runs) in [(0, true), (59, true), (1, false), (1, false)] {
        stage.now += Duration::from_secs(60 * minutes);
        let (plan, config) = stage.reconcile();
        let codes: Vec<_> = plan.fragments[0].diagnostics.iter().map(|found| found.code).collect();
        assert_eq!((config.to_string().contains("hunter2"), codes.contains(&Code::KeptRevision)), (runs, runs));
        assert_eq!(codes[0], Code::MissingReference);
    }
    assert!(stage.api.files("prometheus-main.journal").is_none(), "nothing is left to remember");

    // Only a reconciler that has seen the earlier spec knows which Secret that used.
    stage.secret("team", "login", Some(("token", "hunter2")));
    let mut reconciler =
        Reconciler::new(stage.workload.clone(), Default::default(), FragmentPool::default(), stage.grace);
    for secret in ["login", "lgoin"] {
        stage.apply(Kind::ServiceMonitor, "team", "shop", using(secret));
        let inputs = stage.index.inputs(&stage.workload).unwrap().unwrap();
        reconciler.reconcile(&inputs, &Observed { now: stage.now, ..Observed::default() }, &mut stage.api);
    }
    stage.now += Duration::from_secs(7200);
    assert_eq!(stage.jobs().len(), 1);
    stage.secret("team", "login", None);
    assert_eq!(stage.jobs().len(), 1);
    stage.now += Duration::from_secs(3600);
    assert!(stage.jobs().is_empty(), "deleting the Secret of a kept revision revokes it too");
}

#[test]
fn with_the_flag_off_a_rejected_object_stops_at_once() {
    let mut stage = Stage { grace: None, ..Stage::new(Kind::Prometheus, json!({})) };
    stage.apply(Kind::ServiceMonitor, "team", "shop", monitor(json!({"port": "web"})));
    assert_eq!(stage.jobs().len(), 1);
    stage.apply(Kind::ServiceMonitor, "team", "shop", monitor(json!({"scrapeTimeout": "1h"})));
    assert!(stage.jobs().is_empty());
}

#[test]
fn an_upgrade_costs_only_the_rule_that_the_new_version_refuses() {
    let mut stage = Stage::new(Kind::Prometheus, json!({"version": "v2.53.3"}));
    let rules =
        json!([{"alert": "Trend", "expr": "holt_winters(up[1h], 0.5, 0.5) < 1"}, {"alert": "Down", "expr": "up == 0"}]);
    stage.apply(Kind::PrometheusRule, "team", "alerts", json!({"groups": [{"name": "g", "rules": rules}]}));
    stage.reconcile();
    stage.set(json!({"version": "v3.5.3", "enforcedNamespaceLabel": "tenant"}));
    let (plan, _) = stage.reconcile();
    let kept = json!([{"alert": "Down", "expr": "up{tenant=\"team\"} == 0", "labels": {"tenant": "team"}}]);
    assert_eq!(yaml::parse_config(&plan.files()[1].1).unwrap()["groups"][0]["rules"], kept);
    assert!(!plan.fragments[0].is_accepted());
}

#[test]
fn additional_jobs_fall_back_one_by_one() {
    let mut stage = Stage::new(Kind::Prometheus, json!({"additionalScrapeConfigs": {"name": "extra", "key": "jobs"}}));
    for (text, expected) in [
        (Some("[{job_name: a, metrics_path: /1}, {job_name: b, metrics_path: /1}, {job_name: c}]"), "a/1 b/1 c"),
        (Some("[{job_name: a, metrics_path: /2}, {job_name: b, scheme: [x]}]"), "a/2 b/1"),
        (Some("[{job_name: a"), "a/2 b/1"),
        (None, "a/2 b/1"),
        (Some("[]"), ""),
    ] {
        stage.secret("home", "extra", text.map(|text| ("jobs", text)));
        let describe = |job: &Value| {
            format!("{}{}", job["job_name"].as_str().unwrap(), job["metrics_path"].as_str().unwrap_or_default())
        };
        assert_eq!(Vec::from_iter(stage.jobs().iter().map(describe)).join(" "), expected, "{text:?}");
    }
}

#[test]
fn an_alertmanager_keeps_its_base_and_each_tenant_its_own_part() {
    let tenant = |receiver: &str, label: &str| {
        let inhibit =
            json!({"sourceMatch": [{"name": label, "value": "x"}], "targetMatch": [{"name": label, "value": "y"}]});
        json!({"route": {"receiver": receiver}, "receivers": [{"name": "r"}], "inhibitRules": [inhibit]})
    };
    let base = "{route: {receiver: pager}, receivers: [{name: pager}], inhibit_rules: [{equal: [base]}]}";
    let unconfined = json!({"alertmanagerConfigMatcherStrategy": {"type": "None"}});
    let [kept, fresh] = [(None, "wrong"), (Some(("alertmanager.yaml", base)), "r")].map(|(secret, receiver)| {
        let mut stage = Stage::new(Kind::Alertmanager, unconfined.clone());
        stage.secret("home", "alertmanager-main", Some(("alertmanager.yaml", base)));
        for name in ["broken", "deleted", "sound"] {
            stage.apply(Kind::AlertmanagerConfig, "team", name, tenant("r", name));
        }
        stage.reconcile();
        stage.secret("home", "alertmanager-main", secret);
        stage.index.remove(&ObjectId::new(Kind::AlertmanagerConfig, "team", "deleted"));
        stage.apply(Kind::AlertmanagerConfig, "team", "broken", tenant(receiver, "broken"));
        stage.set(json!({}));
        stage.reconcile().1
    });
    assert_eq!(kept, fresh);
    assert_eq!((&kept["route"]["receiver"], items(&kept["inhibit_rules"]).len()), (&json!("pager"), 3));
}

/// Whether the only object is accepted, and the codes of its diagnostics.
fn verdict(plan: &Plan) -> (bool, Vec<Code>) {
    (plan.fragments[0].is_accepted(), plan.fragments[0].diagnostics.iter().map(|found| found.code).collect())
}

#[test]
fn a_file_that_already_runs_is_spared_until_a_mode_is_set_and_cannot_be_sent_elsewhere() {
    let tenant = |chat: i64, url: &str| {
        let telegram = json!({"chatID": chat, "apiURL": url, "botTokenFile": "/token"});
        json!({"route": {"receiver": "r"}, "receivers": [{"name": "r", "telegramConfigs": [telegram]}]})
    };
    let mode = |mode: &str| json!({"alertmanagerConfigFileSystemMode": mode});
    let step = |stage: &mut Stage, chat, url| {
        stage.apply(Kind::AlertmanagerConfig, "team", "shop", tenant(chat, url));
        let (plan, config) = stage.reconcile();
        (verdict(&plan), config["receivers"][1]["telegram_configs"][0]["chat_id"].as_i64())
    };
    let mut stage = Stage::new(Kind::Alertmanager, json!({}));
    assert_eq!(step(&mut stage, 1, "https://a"), ((false, vec![Code::Forbidden]), None));
    stage.set(mode("AllowAll"));
    assert_eq!(step(&mut stage, 1, "https://a"), ((true, vec![]), Some(1)));
    stage.set(json!({}));
    assert_eq!(step(&mut stage, 2, "https://a"), ((true, vec![Code::Forbidden]), Some(2)));
    assert_eq!(step(&mut stage, 3, "https://b"), ((false, vec![Code::Forbidden, Code::KeptRevision]), Some(2)));
    stage.grace = None;
    assert_eq!(step(&mut stage, 4, "https://a"), ((true, vec![Code::Forbidden]), Some(4)));
    stage.grace = Some(Duration::from_secs(3600));
    stage.set(mode("FromAlertmanagerConfigMatcherStrategy"));
    assert_eq!(step(&mut stage, 4, "https://a"), ((false, vec![Code::Forbidden]), None));
}

#[test]
fn an_aws_discovery_that_runs_without_a_region_stays_before_3_14() {
    let discovery = |port: u16| json!({"ec2SDConfigs": [{"port": port}]});
    let mut stage = Stage { grace: None, ..Stage::new(Kind::Prometheus, json!({"version": "v3.14.0"})) };
    stage.apply(Kind::ScrapeConfig, "team", "old", discovery(1));
    assert_eq!(verdict(&stage.reconcile().0), (true, vec![]));
    stage.set(json!({"version": "v3.13.0"}));
    stage.apply(Kind::ScrapeConfig, "team", "old", discovery(2));
    stage.apply(Kind::ScrapeConfig, "team", "young", discovery(3));
    assert_eq!(verdict(&stage.reconcile().0), (true, vec![Code::MissingField]));
    assert_eq!(Vec::from_iter(stage.jobs().iter().map(|job| job["ec2_sd_configs"].clone())), [json!([{"port": 2}])]);
}

#[test]
fn a_kept_job_loses_the_credentials_and_the_socket_that_the_workload_withdraws() {
    let workload = |trusted: &str, deny: bool| {
        let class = json!({"name": "all", "default": true, "credentialNamespaces": [trusted], "authorization": {"credentialsFile": "/token"}});
        json!({"version": "v3.15.0", "scrapeClasses": [class], "arbitraryFSAccessThroughSMs": {"deny": deny}})
    };
    let mut stage = Stage::new(Kind::Prometheus, workload("team", false));
    stage.apply(Kind::ServiceMonitor, "team", "shop", monitor(json!({"port": "web"})));
    stage.reconcile();
    stage.apply(Kind::ServiceMonitor, "team", "shop", monitor(json!({"scrapeTimeout": "1h"})));
    let has = |stage: &mut Stage| {
        let job = stage.jobs()[0].to_string();
        ["/token", "__unix_socket__"].map(|part| job.matches(part).count())
    };
    assert_eq!(has(&mut stage), [1, 0]);
    stage.set(workload("bank", true));
    assert_eq!([has(&mut stage), has(&mut stage)], [[0, 1]; 2]);
}

#[test]
fn a_kept_job_does_not_keep_a_socket_by_imitating_its_denial() {
    let workload = |deny: bool| json!({"version": "v3.15.0", "arbitraryFSAccessThroughSMs": {"deny": deny}});
    let denial = json!({"action": "labeldrop", "regex": "__unix_socket__"});
    let relabelings = json!([denial, {"targetLabel": "__unix_socket__", "replacement": "/own.sock"}]);
    let mut stage = Stage::new(Kind::Prometheus, workload(false));
    stage.apply(Kind::ServiceMonitor, "team", "shop", monitor(json!({"port": "web", "relabelings": relabelings})));
    stage.reconcile();
    stage.apply(Kind::ServiceMonitor, "team", "shop", monitor(json!({"scrapeTimeout": "1h"})));
    stage.set(workload(true));
    let job = stage.jobs().remove(0);
    let mut rules = job["relabel_configs"].as_array().unwrap().iter();
    assert_eq!(rules.rfind(|rule| rule.to_string().contains("__unix_socket__")), Some(&denial));
    assert_eq!(stage.jobs(), [job]);
}

#[test]
fn upstreams_default_base_is_nothing_to_keep() {
    let mut stage = Stage::new(Kind::Alertmanager, json!({}));
    let default = "{route: {receiver: 'null'}, receivers: [{name: 'null'}], templates: []}";
    stage.secret("home", "alertmanager-main", Some(("alertmanager.yaml", default)));
    stage.reconcile();
    stage.secret("home", "alertmanager-main", None);
    assert_eq!(stage.reconcile().0.diagnostics, []);
}
