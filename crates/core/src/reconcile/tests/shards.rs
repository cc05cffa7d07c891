//! Retained shards, sharding by namespace, and the end of a handover.

use std::sync::Arc;

use jiff::Timestamp;
use narthex_api::{Kind, Resource};
use narthex_schema::diagnostic::Code;
use narthex_syntax::json::{items, text};
use serde_json::{Value, json};

use super::stage::{Stage, monitor};
use crate::config::prometheus::shards::ShardCounts;
use crate::delivery::{Fleet, Load};
use crate::observed::Pod;
use crate::options::Options;
use crate::plan::{Content, Owner, Plan, Revision, Revisions};
use crate::reconcile::handover::{Evidence, Handover};
use crate::workload::{Workload, names};

#[test]
fn a_retained_shard_scrapes_nothing_and_sends_no_alerts_until_it_is_back() {
    let spec = |shards, policy| {
        let more = json!({"name": "more", "key": "list"});
        json!({"shards": shards, "shardRetentionPolicy": {"whenScaled": policy}, "additionalAlertManagerConfigs": more})
    };
    let silenced = |config: &Value| {
        let mut rules = items(&config["alerting"]["alert_relabel_configs"]).iter();
        rules.find(|rule| rule["action"] == "drop").map(|rule| text(&rule["regex"]).to_owned())
    };
    let mut stage = Stage::new(Kind::Prometheus, spec(3, "Retain"));
    stage.secret("home", "more", Some(("list", "- static_configs: [{targets: [a]}]")));
    stage.apply(Kind::ScrapeConfig, "team", "fixed", json!({"staticConfigs": [{"targets": ["a:1"]}]}));
    assert_eq!(silenced(&stage.reconcile().1), None);

    stage.set(spec(1, "Retain"));
    let config = stage.reconcile().1;
    assert_eq!(silenced(&config).as_deref(), Some("1|2"));
    assert!(config["scrape_configs"][0].to_string().contains("$(SHARD)"), "{config}");

    // From here on, the connections that last worked run.
    stage.secret("home", "more", None);
    for (shards, policy, expected) in [(2, "Retain", Some("2")), (3, "Retain", None), (1, "Delete", None)] {
        stage.set(spec(shards, policy));
        let config = stage.reconcile().1;
        assert_eq!((silenced(&config).as_deref(), items(&config["alerting"]["alertmanagers"]).len()), (expected, 1));
    }
}

#[test]
fn scaling_by_namespace_renames_no_rule_file_and_keeps_a_rejected_one() {
    let spec =
        |shards| json!({"shards": shards, "shardingStrategy": {"mode": "Namespace", "spreadNamespaces": ["home"]}});
    let rules = |expr| json!({"groups": [{"name": "g", "rules": [{"alert": "Gone", "expr": expr}]}]});
    let mut stage = Stage::new(Kind::Prometheus, spec(2));
    stage.apply(Kind::ServiceMonitor, "shop", "web", monitor(json!({"port": "web"})));
    stage.apply(Kind::PrometheusRule, "home", "all", rules("absent(up)"));
    stage.apply(Kind::PrometheusRule, "shop", "own", rules("absent(up)"));
    let (before, _) = stage.reconcile();
    let is_wrong = |name: &str| {
        let fragment = before.fragments.iter().find(|it| &*it.resource.id.name == name).unwrap();
        fragment.diagnostics.iter().any(|found| found.code == Code::WrongOnShards)
    };
    assert_eq!([is_wrong("all"), is_wrong("own")], [true, false]);

    stage.set(spec(3));
    stage.apply(Kind::PrometheusRule, "shop", "own", rules("absent("));
    stage.reconcile();
    let (after, config) = stage.reconcile();
    let rule_files = |plan: &Plan| plan.files().split_off(1);
    assert_eq!((rule_files(&after), rule_files(&after).len()), (rule_files(&before), 2));
    assert!(text(&config["rule_files"][1]).ends_with("/*_$(SHARD)to0[3-9]_*"), "{config}");
}

#[test]
fn a_strategy_that_cannot_work_is_refused() {
    for (shards, strategy, code, path) in [
        (2, json!({"mode": "Namespace"}), Code::MissingField, "spec.shardingStrategy.spreadNamespaces"),
        (2, json!({"spreadNamespaces": []}), Code::ConflictingFields, "spec.shardingStrategy.spreadNamespaces"),
        (100, json!({"mode": "Namespace", "spreadNamespaces": []}), Code::TooLarge, "spec.shards"),
        (1, json!({"stableFrom": i32::MAX}), Code::TooLarge, "spec.shardingStrategy.stableFrom"),
    ] {
        let plan =
            Stage::new(Kind::Prometheus, json!({"shards": shards, "shardingStrategy": strategy})).reconciled().plan;
        assert_eq!((plan.is_complete, plan.diagnostics[0].code, &*plan.diagnostics[0].path), (false, code, path));
    }
}

#[test]
fn many_stable_shards_can_be_made_from_none_or_from_few() {
    for before in [None, Some(2)] {
        let mut stage = Stage::new(Kind::Prometheus, json!({"shards": before.unwrap_or(1)}));
        if before.is_some() {
            stage.reconcile();
        }
        stage.set(json!({"shards": 36, "shardingStrategy": {"stableFrom": 36}}));
        stage.apply(Kind::ServiceMonitor, "shop", "web", monitor(json!({"port": "web"})));
        let job = stage.jobs().remove(0);
        let moduli = Vec::from_iter(items(&job["relabel_configs"]).iter().filter_map(|rule| rule["modulus"].as_u64()));
        assert_eq!((moduli, stage.api.stateful_sets().count()), (vec![36], 36), "from {before:?}");
    }
}

/// The seconds that remain after each look, which are 20 s apart. A look has a letter for the pod of each shard: it has
/// `L`oaded the files, they are `P`ending, its sidecar is `S`ilent, or it is `D`own.
fn remaining((serving, next): (u32, u32), interval: &str, looks: &str) -> Vec<Option<u64>> {
    let object = json!({"metadata": {"name": "main"}, "spec": {"scrapeInterval": "10s"}});
    let workload = &Workload::decode(Resource::from_object(Kind::Prometheus, &object).into()).unwrap();
    let job = Content::Jobs(format!("- job_name: a\n  scrape_interval: {interval}\n").as_str().into());
    let published = &Revisions::from([(Owner::AdditionalJobs, Arc::new(Revision::new(job, [].into(), None)))]);
    let (counts, options) = (ShardCounts { next, ..ShardCounts::only(serving) }, &Options::default());
    let pod = |(shard, letter)| {
        let controller = names::stateful_set(&workload.resource.id, shard);
        let load = match letter {
            'L' => Load::Loaded,
            'S' => Load::Unconfirmed(""),
            _ => Load::Pending { refusal: None },
        };
        (Pod { controller, is_ready: letter != 'D', ..Pod::default() }, load)
    };
    let mut handover = Handover::default();
    let look = |(number, letters): (i64, &str)| {
        let fleet = Fleet { hash: Some("now".into()), pods: (0..).zip(letters.chars()).map(pod).collect() };
        let (hash, fleet, now) = (Some("now"), Some(&fleet), Timestamp::constant(20 * number, 0));
        handover.remaining(&Evidence { workload, options, counts, published, hash, fleet, now }).map(|it| it.as_secs())
    };
    (0..).zip(looks.split(' ')).map(look).collect()
}

#[test]
fn a_handover_lasts_until_the_receiving_shards_have_scraped() {
    for (why, counts, interval, looks, expected) in [
        ("the clock starts when they load", (2, 3), "5s", "LLP LLL LLL LLL", vec![None, Some(35), Some(15), Some(0)]),
        ("other edits do not reset it", (2, 3), "5s", "LLL LLP LLL", vec![Some(35), None, Some(0)]),
        ("a restart does", (2, 3), "5s", "LLL LLD LLL", vec![Some(35), None, Some(35)]),
        ("an overloaded shard can be relieved", (2, 3), "5s", "DPL", vec![Some(35)]),
        ("all that stay receive", (3, 2), "5s", "DLL LPL LLD", vec![None, None, Some(35)]),
        ("the slowest job counts", (2, 3), "1m", "LLL", vec![Some(135)]),
        ("within reason", (2, 3), "1d", "LLL", vec![Some(615)]),
        ("a silent sidecar gets time", (2, 3), "5s", "SSS", vec![Some(215)]),
    ] {
        assert_eq!(remaining(counts, interval, looks), expected, "{why}");
    }
}
