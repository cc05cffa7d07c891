//! Scaling shards with the strategies that move few targets.

use std::collections::{BTreeMap, BTreeSet};

use narthex_syntax::json::text;
use serde_json::{Value, json};

use crate::fixtures::{namespace, prometheus};
use crate::support::{Cluster, Namespace, condition, equal, eventually, items, object, run};

const MAIN: &str = "prometheus/main";
const PODS: [&str; 3] = ["prometheus-main-0", "prometheus-main-shard-1-0", "prometheus-main-shard-2-0"];
const TARGETS: usize = 60;
const INTERVAL: f64 = 3.0;

/// Each target is the scraping pod itself, on a path that is cheap to serve. Any scrape gives a sample of `up`.
fn targets(count: usize, job: &str) -> Value {
    let targets: Vec<_> = (1..=count).map(|host| format!("127.0.0.{host}:9090")).collect();
    let spec = json!({"staticConfigs": [{"targets": targets}], "jobName": job, "metricsPath": "/-/healthy"});
    object("ScrapeConfig", "own", spec)
}

fn alert(expr: &str) -> Value {
    object("PrometheusRule", "own", json!({"groups": [{"name": "g", "rules": [{"alert": "A", "expr": expr}]}]}))
}

/// Waits until the handover is over, and the pods have loaded what follows it.
fn scale(team: &Namespace, shards: usize) {
    team.patch(MAIN, json!({"spec": {"shards": shards}}));
    eventually("the shards have settled", || {
        let main = team.get(MAIN);
        equal(&main["status"]["observedGeneration"], &main["metadata"]["generation"])?;
        equal(text(&condition(&main, "Ready")["status"]), "True")?;
        equal(text(&condition(&main, "ConfigLoaded")["status"]), "True")
    });
}

/// The shard of each of the job's targets, once each has just one that has scraped it.
fn owners(team: &Namespace, shards: usize, job: &str, count: usize) -> BTreeMap<String, usize> {
    let servers: Vec<_> = PODS[..shards].iter().map(|pod| team.server(pod, 9090)).collect();
    eventually("each target has one shard", || {
        let mut owners = Vec::new();
        for (shard, server) in servers.iter().enumerate() {
            let answer = server.try_json("/api/v1/targets?state=active")?;
            let scraped = items(&answer["data"]["activeTargets"]).iter().filter(|it| it["health"] != "unknown");
            let of_job = scraped.filter(|it| it["labels"]["job"] == job);
            owners.extend(of_job.map(|it| (text(&it["labels"]["instance"]).to_owned(), shard)));
        }
        equal(owners.len(), count)?;
        let owners = BTreeMap::from_iter(owners);
        equal(owners.len(), count).map(|()| owners)
    })
}

/// When the pod has scraped each target, in seconds.
fn scrapes(team: &Namespace, pod: &str) -> BTreeMap<String, Vec<f64>> {
    let answer = team.server(pod, 9090).try_json("/api/v1/query?query=up%5B1h%5D").unwrap();
    let of_series = |series: &Value| {
        let times = items(&series["values"]).iter().map(|sample| sample[0].as_f64().unwrap());
        (text(&series["metric"]["instance"]).to_owned(), times.collect())
    };
    items(&answer["data"]["result"]).iter().map(of_series).collect()
}

#[test]
fn from_two_shards_to_three_and_back_a_third_moves_and_no_scrape_is_missed() {
    let team = namespace("shards-stable");
    team.apply(targets(TARGETS, "own"));
    team.apply(alert("vector(1)"));
    let spec = json!({
        "shards": 2, "shardingStrategy": {"stableFrom": 2}, "shardRetentionPolicy": {"whenScaled": "Retain"},
        "scrapeInterval": format!("{INTERVAL}s"), "scrapeConfigSelector": {},
        "evaluationInterval": "1s", "ruleSelector": {}, "rules": {"alert": {"resendDelay": "1s"}},
        "alerting": {"alertmanagers": [{"name": "prometheus-operated", "port": "web"}]},
    });
    team.apply(prometheus("main", spec));
    let two = owners(&team, 2, "own", TARGETS);

    scale(&team, 3);
    let three = owners(&team, 3, "own", TARGETS);
    let moved: Vec<_> = two.keys().filter(|target| two[*target] != three[*target]).collect();
    assert!(moved.iter().all(|target| three[*target] == 2), "{two:?} became {three:?}");
    assert!(moved.len().abs_diff(TARGETS / 3) <= 6, "{} targets have moved", moved.len());
    // The pods stand in for Alertmanagers and take no alert, so each that is sent is counted as dropped.
    let sent = |pod| {
        let metrics = team.server(pod, 9090).try_get("/metrics").unwrap();
        let count = metrics.lines().find_map(|it| it.strip_prefix("prometheus_notifications_dropped_total "));
        count.unwrap().parse::<f64>().unwrap()
    };
    eventually("the new shard sends alerts", || sent(PODS[2]) > 0.0);

    scale(&team, 2);
    // The third is retained, and has none of them.
    assert_eq!(owners(&team, 3, "own", TARGETS), two);
    let (serving, retained) = (sent(PODS[0]), sent(PODS[2]));
    eventually("a serving shard sends alerts", || sent(PODS[0]) > serving + 1.0);
    assert_eq!(sent(PODS[2]), retained, "the retained shard sends alerts");
    let status = &team.get(MAIN)["status"];
    assert_eq!((&status["shards"], &status["shardStatuses"][2]["availableReplicas"]), (&json!(2), &json!(1)));

    let by_shard = PODS.map(|pod| scrapes(&team, pod));
    for target in &moved {
        let (old, new) = (&by_shard[two[*target]][*target], &by_shard[2][*target]);
        let pauses = old.windows(2).filter(|pair| pair[1] - pair[0] > 1.5 * INTERVAL);
        let away = pauses.max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])));
        // Where the next change came soon enough, the old shard has never stopped.
        let is_covered = away.is_none_or(|away| new[0] < away[0] && away[1] < new[new.len() - 1]);
        assert!(is_covered, "{target} was scraped at {old:?}, and by its new shard at {new:?}");
    }
    let pauses_of = |target: &String| {
        let mut times: Vec<_> = by_shard.iter().filter_map(|it| it.get(target)).flatten().copied().collect();
        times.sort_by(f64::total_cmp);
        Vec::from_iter(times.windows(2).map(|pair| pair[1] - pair[0]))
    };
    for (what, has_moved) in [("moved", true), ("stayed", false)] {
        let targets: Vec<_> = two.keys().filter(|target| moved.contains(target) == has_moved).collect();
        let pauses: Vec<_> = targets.iter().flat_map(|target| pauses_of(target)).collect();
        let longest = pauses.iter().copied().fold(0.0, f64::max);
        let late = pauses.iter().filter(|pause| **pause > 1.5 * INTERVAL).count();
        println!(
            "{} targets {what}: {late} of {} scrapes were late, {longest:.3} s at most",
            targets.len(),
            pauses.len()
        );
        // On a busy machine, any reload can cost any target one scrape.
        assert!(longest < 2.5 * INTERVAL, "a target that {what} went {longest} s without a scrape");
    }
}

#[test]
fn a_tenants_rules_run_where_its_targets_are() {
    let platform = namespace("shards-platform");
    // The second shard takes the second of these.
    let tenants = ["shards-shop", "shards-mail"].map(|name| Cluster::full().namespace(name));
    for team in tenants.iter().chain([&platform]) {
        team.apply(targets(12, &team.name));
        team.apply(alert(&format!(r#"absent(up{{job="{}"}})"#, team.name)));
    }
    let names: Vec<_> = tenants.iter().chain([&platform]).map(|team| &team.name).collect();
    let ours = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]});
    let spec = json!({
        "shards": 2, "shardingStrategy": {"mode": "Namespace", "spreadNamespaces": [platform.name]},
        "scrapeConfigSelector": {}, "scrapeConfigNamespaceSelector": ours,
        "ruleSelector": {}, "ruleNamespaceSelector": ours,
    });
    platform.apply(prometheus("main", spec));

    for (team, shards) in [(&tenants[0], vec![0]), (&tenants[1], vec![1]), (&platform, vec![0, 1])] {
        let scraping = BTreeSet::from_iter(owners(&platform, 2, &team.name, 12).into_values());
        let evaluates = |shard: &usize| {
            platform
                .server(PODS[*shard], 9090)
                .try_get("/api/v1/rules")
                .unwrap()
                .contains(&format!("{}-own", team.name))
        };
        assert_eq!((Vec::from_iter(scraping), Vec::from_iter((0..2).filter(evaluates))), (shards.clone(), shards));
    }
    let tenant = &tenants[1];
    eventually("the rule is healthy, and does not fire", || {
        let rules = &tenant.get("prometheusrule/own")["status"]["bindings"][0]["rules"];
        equal((text(&rules["summary"]), rules["firing"].as_i64().unwrap_or(0)), ("1/1", 0))
    });
    eventually("explain looks for it on that shard alone", || {
        let said =
            run(Cluster::full().narthex().args(["explain", "-n", &tenant.name, "prometheusrule/own"]), "").stdout;
        if said.contains(&format!("in {}", PODS[1])) && !said.contains("not in") { Ok(()) } else { Err(said) }
    });
}
