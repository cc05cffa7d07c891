use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use narthex_schema::diagnostic::Code;
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::*;
use crate::config::SourceKind;
use crate::index::Unlisted;

fn object(kind: Kind, namespace: &str, name: &str, labels: Value, spec: Value) -> Value {
    let metadata =
        json!({"namespace": namespace, "name": name, "uid": format!("{namespace}.{name}"), "labels": labels});
    json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": metadata, "spec": spec})
}

fn prometheus(name: &str) -> Value {
    let all = json!({"serviceMonitorSelector": {}, "serviceMonitorNamespaceSelector": {}, "ruleSelector": {}});
    object(Kind::Prometheus, "a", name, json!({}), all)
}

fn monitor(name: &str, path: &str) -> Value {
    object(
        Kind::ServiceMonitor,
        "a",
        name,
        json!({}),
        json!({"selector": {}, "endpoints": [{"port": "web", "path": path}]}),
    )
}

fn index_of(objects: impl IntoIterator<Item = Value>) -> Index {
    let mut index = Index::new("", Unlisted::Missing);
    objects.into_iter().for_each(|object| index.add_object(&object));
    index
}

fn plan_of(planner: &mut Planner, index: &Index, name: &str, mounted: Option<&Mounts>) -> Plan {
    let inputs = index.inputs(&ObjectId::new(Kind::Prometheus, "a", name)).unwrap().unwrap();
    let (stored, history) = (StoredFiles::default(), History::default());
    let running = Running { mounted: mounted.copied(), ..Running::nothing(&inputs.workload, &stored, &history) };
    planner.plan(&inputs, Some(&running))
}

fn planner() -> Planner {
    Planner::new(Arc::default(), FragmentPool::default())
}

fn with_role(plan: &Plan, role: Role) -> Vec<&Generated> {
    plan.objects.iter().filter(|object| object.role == role).collect()
}

fn mounts(plan: &Plan) -> Mounts {
    Mounts::of(&with_role(plan, Role::Pods)[0].skeleton["spec"]["template"]["spec"])
}

/// Text that does not compress.
fn noise(random: &mut fastrand::Rng, length: usize) -> String {
    std::iter::repeat_with(|| random.alphanumeric()).take(length).collect()
}

fn random_object(random: &mut fastrand::Rng) -> Value {
    let mut pick = |choices: Value| choices[random.usize(..choices.as_array().unwrap().len())].clone();
    let [namespace, name] = [json!(["a", "b"]), json!(["x", "y", "z"])].map(&mut pick);
    let (namespace, name) = (namespace.as_str().unwrap(), name.as_str().unwrap());
    let labels = pick(json!([{}, {"team": "red"}, {"team": "blue"}]));
    let [objects, namespaces] = [(); 2].map(|()| pick(json!([null, {}, {}, {"matchLabels": {"team": "red"}}])));
    let (secret, interval) = (json!({"name": pick(json!(["x", "y"])), "key": "k"}), pick(json!(["5s", "1m"])));
    let (kind, spec) = match pick(json!([0, 1, 2, 3, 3, 3, 4, 5, 6, 7, 8])).as_u64().unwrap() {
        0 => return json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}),
        1 => {
            let data =
                json!({"k": BASE64_STANDARD.encode(format!("https://example.com/{}", interval.as_str().unwrap()))});
            return json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name}, "data": data});
        }
        2 => (
            Kind::Prometheus,
            json!({
                "version": pick(json!(["v2.30.0", "v3.5.0"])), "scrapeInterval": interval,
                "enforcedNamespaceLabel": pick(json!([null, null, "tenant"])),
                "serviceMonitorSelector": objects, "serviceMonitorNamespaceSelector": namespaces, "podMonitorSelector": {},
                "ruleSelector": objects, "ruleNamespaceSelector": namespaces,
            }),
        ),
        3 => (
            Kind::ServiceMonitor,
            json!({"selector": {}, "endpoints": [{
                "port": "web", "scrapeTimeout": pick(json!([null, "10s"])),
                "authorization": pick(json!([null, {"credentials": secret}])),
            }]}),
        ),
        4 => {
            (Kind::PodMonitor, json!({"selector": {}, "podMetricsEndpoints": [{"port": "web", "interval": interval}]}))
        }
        5 => (
            Kind::PrometheusRule,
            json!({"groups": [{"name": "g", "rules": [{"record": "r", "expr": pick(json!(["up", "up > 1h", "("]))}]}]}),
        ),
        6 => (
            Kind::ThanosRuler,
            json!({"queryEndpoints": ["query"], "ruleSelector": objects, "ruleNamespaceSelector": namespaces}),
        ),
        7 => (
            Kind::Alertmanager,
            json!({
                "alertmanagerConfigSelector": objects, "alertmanagerConfigNamespaceSelector": namespaces,
                "alertmanagerConfiguration": pick(json!([null, null, {"name": "x"}])),
            }),
        ),
        _ => (
            Kind::AlertmanagerConfig,
            json!({
                "route": {"receiver": "r", "groupWait": interval},
                "receivers": [{"name": "r", "webhookConfigs": [{"urlSecret": secret}]}],
            }),
        ),
    };
    object(kind, namespace, name, labels, without_nulls(spec))
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, v)| !v.is_null()).map(|(k, v)| (k, without_nulls(v))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// Applies or deletes an object as the operator's watches would. Returns the workloads that it would wake.
fn apply(index: &mut Index, object: &Value, is_deletion: bool, plans: &BTreeMap<ObjectId, Plan>) -> Vec<ObjectId> {
    let name = object["metadata"]["name"].as_str().unwrap();
    match Kind::of(object).map(|kind| narthex_api::Resource::from_object(kind, object)) {
        Some(resource) if is_deletion => index.remove(&resource.id),
        Some(resource) => index.insert(resource),
        None if object["kind"] == "Namespace" => index.set_namespace(
            name,
            (!is_deletion).then(|| narthex_api::resource::string_map(&object["metadata"]["labels"])),
        ),
        None => {
            let id = SourceId::new(SourceKind::Secret, object["metadata"]["namespace"].as_str().unwrap(), name);
            index.sources.insert(id.clone(), (!is_deletion).then(|| crate::index::source_data(object)));
            plans.iter().filter(|(_, plan)| plan.sources.contains(&id)).map(|(workload, _)| workload.clone()).collect()
        }
    }
}

#[test]
fn after_any_events_the_incremental_plans_equal_cold_ones() {
    let first_seed = std::env::var("NARTHEX_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut accepted, mut rejected) = (0, 0);
    for seed in first_seed..first_seed + 4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut index, pool) = (index_of([]), FragmentPool::default());
        let (mut cluster, mut planners, mut plans) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for step in 0..200 {
            let (object, is_deletion) = (random_object(&mut random), random.u8(..4) == 0);
            let key = json!([object["kind"], object["metadata"]["namespace"], object["metadata"]["name"]]).to_string();
            for id in apply(&mut index, &object, is_deletion, &plans) {
                let planner = planners.entry(id.clone()).or_insert_with(|| Planner::new(Arc::default(), pool.clone()));
                match index.inputs(&id) {
                    Some(inputs) => plans.insert(id, planner.plan(&inputs.unwrap(), None)),
                    None => plans.remove(&id),
                };
            }
            if is_deletion {
                cluster.remove(&key)
            } else {
                cluster.insert(key, object)
            };
            if step % 5 != 0 {
                continue;
            }
            let cold_index = index_of(cluster.values().cloned());
            assert!(cold_index.workloads().eq(plans.keys()), "seed {seed}, step {step}");
            for (id, cold) in plan_all(&cold_index, &Options::default()) {
                assert!(cold.objects == plans[id].objects, "seed {seed}, step {step}: the objects of {id}");
                assert_eq!(
                    Vec::from_iter(cold.findings(id)),
                    Vec::from_iter(plans[id].findings(id)),
                    "seed {seed}, step {step}"
                );
                accepted += cold.fragments.iter().filter(|fragment| fragment.is_accepted()).count();
                rejected += cold.fragments.iter().filter(|fragment| !fragment.is_accepted()).count();
            }
        }
    }
    assert!(accepted > 100 && rejected > 100, "{accepted} accepted, {rejected} rejected");
}

#[test]
fn an_edit_renders_one_fragment_for_all_workloads_with_equal_settings() {
    let monitors = (0..300).map(|number| monitor(&format!("m{number}"), "/"));
    let mut index = index_of(monitors.chain([prometheus("one"), prometheus("two")]));
    let pool = FragmentPool::default();
    let [mut one, mut two] = [(); 2].map(|()| Planner::new(Arc::default(), pool.clone()));
    let fresh =
        |new: &Plan, old: &Plan| new.fragments.iter().zip(&old.fragments).filter(|(a, b)| !Arc::ptr_eq(a, b)).count();

    let before = plan_of(&mut one, &index, "one", None);
    assert_eq!(fresh(&plan_of(&mut two, &index, "two", None), &before), 0);
    index.add_object(&monitor("m7", "/edited"));
    let after = plan_of(&mut one, &index, "one", None);
    assert_eq!(fresh(&after, &before), 1);
    assert_eq!(fresh(&plan_of(&mut two, &index, "two", None), &after), 0);
}

#[test]
fn an_object_that_does_not_decode_is_rejected_alone() {
    let broken = object(Kind::ServiceMonitor, "a", "broken", json!({}), json!({"endpoints": "web"}));
    let plan = plan_of(&mut planner(), &index_of([prometheus("p"), broken, monitor("good", "/")]), "p", None);
    let config = yaml::parse_config(&plan.files()[0].1).unwrap();
    assert_eq!(config["scrape_configs"].as_array().unwrap().len(), 1);
    assert_eq!(plan.fragments[0].diagnostics[0].code, Code::SchemaViolation);
}

#[test]
fn a_configuration_beyond_one_secret_is_split_only_for_our_sidecar() {
    let mut random = fastrand::Rng::with_seed(1);
    let monitors: Vec<_> = (0..8).map(|number| monitor(&format!("m{number}"), &noise(&mut random, 200_000))).collect();
    let mut index = index_of(monitors.into_iter().chain([prometheus("p")]));

    let refused = plan_of(&mut planner(), &index, "p", None);
    assert!(refused.objects.is_empty());
    assert_eq!(refused.diagnostics[0].code, Code::TooLarge);

    let mut options = Options::default();
    options.reloader.is_ours = true;
    let mut planner = Planner::new(options.into(), FragmentPool::default());
    let split = plan_of(&mut planner, &index, "p", None);
    let parts = with_role(&split, Role::Part);
    assert!(parts.len() > 1 && mounts(&split).config_parts > parts.len(), "it mounts spare parts");
    let manifest: String = parts.iter().flat_map(|part| part.files.keys()).map(|name| format!("{name}\n")).collect();
    assert_eq!(*with_role(&split, Role::Config)[0].files["prometheus.yaml.gz.parts"], *manifest.as_bytes());
    assert_eq!(split.files()[0].1.matches("job_name: serviceMonitor/").count(), 8);

    (1..8).for_each(|number| drop(index.remove(&ObjectId::new(Kind::ServiceMonitor, "a", &format!("m{number}")))));
    let shrunk = plan_of(&mut planner, &index, "p", Some(&mounts(&split)));
    assert!(with_role(&shrunk, Role::Part).is_empty());
    assert!(with_role(&shrunk, Role::Pods) == with_role(&split, Role::Pods), "shrinking restarts nothing");
}

#[test]
fn what_fits_into_one_secret_as_one_gzip_member_fits_for_upstreams_sidecar() {
    let mut random = fastrand::Rng::with_seed(1);
    // Each member pays anew for the text that its jobs share.
    let shared = noise(&mut random, 16_000);
    let alike = (0..200).map(|number| monitor(&format!("m{number}"), &shared));
    let index = index_of(alike.chain([monitor("large", &noise(&mut random, 1_280_000)), prometheus("p")]));
    let plan = plan_of(&mut planner(), &index, "p", None);
    let (text, limit) = (&plan.files()[0].1, Capacity::KUBERNETES.limit());
    assert!(compress::members(text, Capacity::KUBERNETES).concat().len() > limit, "as members it does not fit");

    let stored = &with_role(&plan, Role::Config)[0].files["prometheus.yaml.gz"];
    assert!(stored.len() <= limit);
    assert!(std::io::read_to_string(flate2::read::GzDecoder::new(&stored[..])).unwrap() == *text);
    assert_eq!(text.matches("job_name: serviceMonitor/").count(), 201);
}

#[test]
fn a_rule_object_may_be_larger_than_a_config_map() {
    let rule = |number| json!({"alert": format!("A{number}"), "expr": "up == 0", "annotations": {"text": "x".repeat(100_000)}});
    let groups =
        json!([{"name": "large", "rules": Vec::from_iter((0..12).map(rule))}, {"name": "small", "rules": [rule(12)]}]);
    let rules = object(Kind::PrometheusRule, "a", "r", json!({}), json!({"groups": groups}));
    let plan = plan_of(&mut planner(), &index_of([prometheus("p"), rules]), "p", None);

    let maps = with_role(&plan, Role::Rules);
    assert!(
        maps.iter().all(|map| map.files.values().map(|file| file.len()).sum::<usize>() <= Capacity::KUBERNETES.full())
    );
    assert!(mounts(&plan).rule_config_maps >= maps.len());
    assert_eq!(plan.files().iter().map(|(_, text)| text.matches("alert: A").count()).sum::<usize>(), 13);
    assert_eq!(plan.fragments[0].diagnostics[0].code, Code::TooLarge);
}

#[test]
fn the_nearest_miss_is_the_one_that_a_label_would_mend() {
    let spec = |namespaces| json!({"serviceMonitorSelector": {"matchLabels": {"release": "kps"}}, "serviceMonitorNamespaceSelector": namespaces});
    let index = index_of([
        object(Kind::Prometheus, "a", "blind", json!({}), json!({})),
        object(Kind::Prometheus, "b", "local", json!({}), spec(Value::Null)),
        object(Kind::Prometheus, "monitoring", "k8s", json!({}), spec(json!({}))),
        monitor("shop", "/"),
    ]);
    let misses = index.misses(index.get(&ObjectId::new(Kind::ServiceMonitor, "a", "shop")).unwrap());
    assert_eq!(
        Vec::from_iter(misses.iter().map(ToString::to_string)),
        [
            "Prometheus monitoring/k8s wants label release=kps",
            "Prometheus b/local wants label release=kps and looks in its own namespace only (no serviceMonitorNamespaceSelector)",
            "Prometheus a/blind has no serviceMonitorSelector",
        ]
    );
}

#[test]
fn rules_that_wait_for_room_under_new_enforcement_lose_what_the_new_version_refuses() {
    let mut rules = vec![json!({"alert": "Down", "expr": "up == 0"}); 8];
    rules.push(json!({"alert": "Trend", "expr": "holt_winters(up[1h], 0.5, 0.5) < 1"}));
    let rule = object(Kind::PrometheusRule, "a", "r", json!({}), json!({"groups": [{"name": "g", "rules": rules}]}));
    let index_with = |spec: Value| index_of([rule.clone(), object(Kind::Prometheus, "a", "main", json!({}), spec)]);
    let options = Options { capacity: Capacity(1000), ..Options::default() };
    let mut planner = Planner::new(options.into(), FragmentPool::default());
    let before = plan_of(&mut planner, &index_with(json!({"ruleSelector": {}, "version": "v2.53.3"})), "main", None);

    let index = index_with(json!({"ruleSelector": {}, "version": "v3.5.3", "enforcedNamespaceLabel": "x".repeat(60)}));
    let inputs = index.inputs(&ObjectId::new(Kind::Prometheus, "a", "main")).unwrap().unwrap();
    let stored = StoredFiles { rules: vec![with_role(&before, Role::Rules)[0].files.clone()], ..Default::default() };
    let history = History { published: before.revisions(), ..History::default() };
    let usable = Some(Mounts { rule_config_maps: 1, ..before.mounts });
    let mut running = Running { usable, ..Running::nothing(&inputs.workload, &stored, &history) };
    running.fallbacks.secret_grace = Some(Default::default());
    let after = planner.plan(&inputs, Some(&running));
    let (_, text) = after.files().pop().unwrap();
    assert_eq!([text.matches("Down").count(), text.matches("Trend").count()], [8, 0], "{text}");
    assert!(after.fragments[0].verdict == Verdict::Waiting);
}

#[test]
fn a_shard_that_leaves_keeps_its_disruption_budget_until_it_has_handed_over() {
    let main = object(Kind::Prometheus, "a", "main", json!({}), json!({"shards": 2, "podDisruptionBudget": {}}));
    let resource = narthex_api::Resource::from_object(Kind::Prometheus, &main);
    let inputs = Inputs::alone(resource.into(), crate::index::SourceStore::new(Unlisted::Missing)).unwrap();
    for (serving, expected) in [(1, 2), (3, 3), (2, 2)] {
        let counts = ShardCounts { serving, next: 2, existing: 4 };
        let objects = Vec::from_iter(beside_the_pods(&inputs, counts, &Options::default()));
        assert_eq!(objects.iter().filter(|it| it.role == Role::Budget).count(), expected, "{counts:?}");
    }
}

#[test]
fn what_runs_in_place_of_a_refused_edit_follows_the_budget() {
    let probe = |interval: &str| {
        let spec =
            json!({"prober": {"url": "a:1"}, "interval": interval, "targets": {"staticConfig": {"static": ["b"]}}});
        let mut probe = object(Kind::Probe, "shop", "a", json!({}), spec);
        probe["metadata"]["uid"] = "uid-a".into();
        probe
    };
    let revision_of = |interval: &str, history: &History| {
        let server = object(Kind::Prometheus, "shop", "main", json!({}), json!({"probeSelector": {}}));
        let index = index_of([server, probe(interval)]);
        let inputs = index.inputs(&ObjectId::new(Kind::Prometheus, "shop", "main")).unwrap().unwrap();
        let stored = StoredFiles::default();
        let plan = planner().plan(&inputs, Some(&Running::nothing(&inputs.workload, &stored, history)));
        plan.fragments[0].revision.clone().unwrap()
    };
    let history_with = |is_held: bool| {
        let ledger = if is_held { crate::cost::tests::ledger_with_a_hold() } else { Default::default() };
        History { journal: Journal { ledger, ..Journal::default() }, ..History::default() }
    };
    let owner = Owner::Object(ObjectId::new(Kind::Probe, "shop", "a"));
    for (was_held, is_held) in [(false, true), (true, false), (true, true)] {
        let mut history = history_with(is_held);
        let (expected, digest) = (revision_of("1m", &history), revision_of("2m", &history).digest);
        assert_eq!(expected.text().contains("sample_limit: 295"), is_held);
        history.published.insert(owner.clone(), revision_of("1m", &history_with(was_held)));
        let refusal = Refusal { digest, words: String::new(), pod_revision: String::new(), retries: 0, retry_at: None };
        history.journal.refused.insert(owner.clone(), refusal);
        assert_eq!(revision_of("2m", &history).text(), expected.text());
    }
}

#[test]
fn an_override_keeps_its_fragment_until_its_effect_changes() {
    let mut server = prometheus("main");
    server["spec"]["alertOverrideSelector"] = json!({});
    let rule = |alert: &str| {
        let groups = json!([{"name": "g", "rules": [{"alert": alert, "expr": "up > 1"}]}]);
        object(Kind::PrometheusRule, "a", "r", json!({}), json!({"groups": groups}))
    };
    let change = object(Kind::AlertOverride, "a", "o", json!({}), json!({"rules": [{"alert": "A", "threshold": 2}]}));
    let (mut planner, mut index) = (planner(), index_of([server, rule("A"), change]));
    let mut fragment_after = |edit: Value| {
        index.add_object(&edit);
        let plan = plan_of(&mut planner, &index, "main", None);
        plan.fragment(&Owner::Object(ObjectId::new(Kind::AlertOverride, "a", "o"))).unwrap().clone()
    };
    let [first, same, idle] = [monitor("m", "/1"), monitor("m", "/2"), rule("B")].map(&mut fragment_after);
    assert!(Arc::ptr_eq(&first, &same));
    assert_eq!([&same, &idle].map(|it| it.overrides.as_ref().unwrap().total), [1, 0]);
}
