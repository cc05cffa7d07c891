//! Which shards keep a target, under the strategies that move few.

use std::collections::{BTreeMap, BTreeSet};

use narthex_api::Labels;
use serde_json::{Value, json};

use super::workload;
use crate::config::prometheus::scrape::sharding::unsplit;
use crate::config::prometheus::shards::ShardCounts;
use crate::config::relabel::{Outcome, Pipeline};

const TARGETS: usize = 400;
const ZONES: [&str; 2] = ["east", "west"];

fn job(strategy: &Value, (serving, next): (u32, u32), namespace: &str) -> Value {
    let bench = workload(json!({"shards": serving, "shardingStrategy": strategy}));
    let counts = ShardCounts { next, ..ShardCounts::only(serving) };
    let settings = bench.settings(&mut bench.scope("ops")).for_shards(counts);
    settings.sharding.split(json!({"relabel_configs": []}), "__address__", Some(namespace))
}

/// For each target, those of eight shards that keep it.
fn owners(job: &Value, labels: &[(&str, &str)]) -> Vec<BTreeSet<usize>> {
    let mut owners = vec![BTreeSet::new(); TARGETS];
    for shard in 0..8 {
        let rules = job["relabel_configs"].to_string().replace("$(SHARD)", &shard.to_string());
        let rules = rules.replace("$(TOPOLOGY_ZONE)", ZONES[shard % 2]);
        let rules: Vec<_> = serde_json::from_str(&rules.replace("$(INZONE_SHARD)", &(shard / 2).to_string())).unwrap();
        let mut pipeline = Pipeline::new(&rules);
        for (target, owners) in owners.iter_mut().enumerate() {
            let mut labels: Labels = labels.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
            labels.insert("__address__".into(), format!("10.0.0.{target}:80"));
            owners.extend(matches!(pipeline.apply(labels).unwrap(), Outcome::Kept(_)).then_some(shard));
        }
    }
    owners
}

fn by_namespace() -> Value {
    json!({"mode": "Namespace", "spreadNamespaces": ["platform"]})
}

fn by_zone() -> Value {
    json!({"mode": "Topology", "topology": {"values": ZONES}, "stableFrom": 2})
}

#[test]
fn turning_it_on_changes_no_rule() {
    assert_eq!(job(&json!({"stableFrom": 4}), (4, 4), "shop"), job(&Value::Null, (4, 4), "shop"));
}

#[test]
fn a_new_shard_takes_its_share_and_no_other_target_moves() {
    let at = |shards| owners(&job(&json!({"stableFrom": 3}), (shards, shards), "shop"), &[]);
    let all: Vec<_> = (1..=6).map(at).collect();
    for (added, pair) in (1..).zip(all.windows(2)) {
        assert!(pair[1].iter().all(|owners| owners.len() == 1));
        let moved: Vec<_> = pair[0].iter().zip(&pair[1]).filter(|(before, after)| before != after).collect();
        assert!(moved.iter().all(|(_, after)| after.contains(&added)), "to {added}");
        assert!(moved.len().abs_diff(TARGETS / (added + 1)) < 30, "{} move to {added}", moved.len());
    }
}

#[test]
fn during_a_handover_a_target_has_its_old_and_its_new_shard() {
    let east = [("__meta_kubernetes_endpointslice_endpoint_zone", "east")];
    for (strategy, namespace, serving, next) in [
        (json!({"stableFrom": 3}), "shop", 2, 4),
        (by_zone(), "shop", 6, 4),
        (by_namespace(), "platform", 3, 2),
        (by_namespace(), "shop", 1, 8),
    ] {
        let at = |counts| owners(&job(&strategy, counts, namespace), &east);
        let [old, both, new] = [(serving, serving), (serving, next), (next, next)].map(at);
        assert_ne!(old, new, "{strategy}");
        assert_eq!(both, Vec::from_iter(old.iter().zip(&new).map(|(old, new)| old | new)), "{strategy}");
    }
}

#[test]
fn a_target_has_the_same_labels_for_as_long_as_it_stays_on_its_shard() {
    for (strategy, namespace) in
        [(json!({"stableFrom": 2}), "shop"), (by_namespace(), "platform"), (by_namespace(), "shop")]
    {
        let mut seen = BTreeMap::<_, Vec<Labels>>::new();
        for counts in [(2, 2), (2, 3), (3, 3), (3, 1), (1, 1)] {
            let rules = job(&strategy, counts, namespace)["relabel_configs"].to_string();
            for shard in ["0", "1", "2"] {
                let rules: Vec<_> = serde_json::from_str(&rules.replace("$(SHARD)", shard)).unwrap();
                let mut pipeline = Pipeline::new(&rules);
                for target in 0..20 {
                    let labels = Labels::from([("__address__".into(), format!("10.0.0.{target}:80"))]);
                    if let Outcome::Kept(labels) = pipeline.apply(labels).unwrap() {
                        seen.entry((target, shard)).or_default().push(labels);
                    }
                }
            }
        }
        assert!(seen.values().any(|all| all.len() > 2), "{strategy}");
        assert!(seen.values().all(|all| all.iter().all(|labels| *labels == all[0])), "{strategy}: {seen:?}");
    }
}

#[test]
fn a_target_may_choose_its_hash_or_all_shards_and_stays_in_its_zone() {
    let distinct = |job: &Value, label| BTreeSet::from_iter(owners(job, &[label]));
    let stable = json!({"stableFrom": 2});
    assert_eq!(distinct(&job(&stable, (5, 5), "shop"), ("__tmp_hash", "together")).len(), 1);
    for (strategy, counts) in [(&stable, (3, 3)), (&stable, (2, 3)), (&by_namespace(), (3, 3))] {
        let everywhere = distinct(&job(strategy, counts, "shop"), ("__tmp_disable_sharding", "true"));
        assert_eq!(everywhere, [[0, 1, 2].into()].into(), "{strategy}");
    }
    let west = distinct(&job(&by_zone(), (6, 6), "shop"), ("__meta_kubernetes_endpointslice_endpoint_zone", "west"));
    assert_eq!(west, [1, 3, 5].map(|shard| BTreeSet::from([shard])).into());
}

#[test]
fn a_tenant_has_one_shard_and_a_spread_namespace_has_all() {
    let count = |namespace| BTreeSet::from_iter(owners(&job(&by_namespace(), (4, 4), namespace), &[])).len();
    assert_eq!([count("shop"), count("platform")], [1, 4]);
}

#[test]
fn the_rules_of_every_strategy_come_off_again() {
    for strategy in [json!({"stableFrom": 3}), by_zone(), by_namespace()] {
        for counts in [(2, 2), (3, 3), (6, 6), (2, 8), (4, 3)] {
            let mut job = job(&strategy, counts, "shop");
            assert_eq!(unsplit(&mut job).as_deref(), Some("__address__"), "{strategy} {counts:?}");
            assert_eq!(job["relabel_configs"], json!([]), "{strategy} {counts:?}");
        }
    }
    let mut probe = job(&by_namespace(), (3, 3), "shop");
    probe["job_name"] = "probe/shop/site".into();
    assert_eq!(unsplit(&mut probe).as_deref(), Some("__param_target"));
}
