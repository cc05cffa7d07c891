use std::collections::BTreeSet;

use fastrand::Rng;
use narthex_api::resource::string_map;
use narthex_api::{Collection, Labels};
use narthex_syntax::json::{items, name, namespace, text};
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::*;
use crate::config::relabel::{Outcome, Pipeline};
use crate::explain::view::{Access, Answer, ClusterView};
use crate::explain::{matching, targets};
use crate::index::{Index, Unlisted};
use crate::plan::{Fallbacks, FragmentPool, History, Planner, Role, Running, StoredFiles};

/// With names that YAML would take for something else.
const NAMESPACES: [&str; 5] = ["a", "b", "no", "0123", "null"];
/// Relabeling cannot tell the last two apart.
const KEYS: [&str; 3] = ["app", "x.io/tier", "x-io.tier"];
/// As a pattern, the second matches the third.
const VALUES: [&str; 4] = ["web", "v1.2", "v1-2", ""];

fn pick<'a>(random: &mut Rng, words: &[&'a str]) -> &'a str {
    words[random.usize(..words.len())]
}

fn labels(random: &mut Rng, most: usize) -> Labels {
    (0..random.usize(..=most)).map(|_| (pick(random, &KEYS).into(), pick(random, &VALUES).into())).collect()
}

fn random_monitor(random: &mut Rng) -> Value {
    let (kind, endpoints, role) = match random.bool() {
        true => (Kind::ServiceMonitor, "endpoints", "service"),
        false => (Kind::PodMonitor, "podMetricsEndpoints", "pod"),
    };
    let requirement = |random: &mut Rng| {
        let operator = pick(random, &["In", "NotIn", "Exists", "DoesNotExist"]);
        let values = (0..if operator.ends_with("In") { 2 } else { 0 }).map(|_| pick(random, &VALUES));
        let values = Vec::from_iter(values);
        json!({"key": pick(random, &KEYS), "operator": operator, "values": values})
    };
    let expressions = Vec::from_iter((0..random.usize(..2)).map(|_| requirement(random)));
    // A rule that looks like a selector's, after one that gives every target the label that it asks for.
    let present = format!("__meta_kubernetes_{role}_labelpresent_other");
    let forging = json!([
        {"action": "replace", "targetLabel": present, "replacement": "true"},
        {"action": "keep", "sourceLabels": [present], "regex": "true"},
    ]);
    let mut spec = json!({
        "selector": {"matchLabels": labels(random, 1), "matchExpressions": expressions},
        "namespaceSelector": if random.u8(..6) > 0 { json!({"any": true}) } else { json!({"matchNames": ["a", "b"]}) },
        "podTargetLabels": ["app"],
        "attachMetadata": {"node": random.u8(..10) == 0},
        endpoints: [{"port": "web"}, {"path": "/\n  kubernetes_sd_configs:\n  - role: pod\n", "relabelings": forging}],
    });
    if random.bool() {
        spec[endpoints].as_array_mut().unwrap().remove(random.usize(..2));
    }
    let metadata = json!({"namespace": pick(random, &NAMESPACES), "name": pick(random, &["one", "two"]), "uid": "u"});
    json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": metadata, "spec": spec})
}

/// Services and Pods, by the kind of monitor that selects them, their namespace and their name.
#[derive(Default)]
struct Cluster(BTreeMap<(Kind, String, String), Value>);

impl ClusterView for Cluster {
    fn list(&self, collection: Collection, within: Option<&str>) -> Answer<Vec<Value>> {
        let objects = self.0.values().filter(|it| it["kind"] == collection.kind);
        Ok(objects.filter(|it| within.is_none_or(|within| within == namespace(it))).cloned().collect())
    }

    fn get(&self, _: Collection, _: &str, _: &str) -> Answer<Option<Value>> {
        Err("discovery only lists".into())
    }

    fn allows(&self, _: &Access) -> Answer<bool> {
        Ok(true)
    }

    fn is_live(&self) -> bool {
        false
    }
}

impl Cluster {
    /// Adds, relabels or deletes an object. Returns whether the operator would plan again.
    fn change(&mut self, random: &mut Rng, sightings: &BTreeMap<Kind, Sightings>) -> bool {
        let metadata = json!({"namespace": pick(random, &NAMESPACES), "name": pick(random, &["p", "q"]), "labels": labels(random, 2)});
        let (kind, mut object) = if random.bool() {
            let spec = json!({"selector": {"serves": "all"}, "ports": [{"name": "web", "port": 80}]});
            (Kind::ServiceMonitor, json!({"kind": "Service", "metadata": metadata, "spec": spec}))
        } else {
            let spec = json!({"containers": [{"name": "app", "ports": [{"name": "web", "containerPort": 80}]}]});
            (Kind::PodMonitor, json!({"kind": "Pod", "metadata": metadata, "spec": spec}))
        };
        object["metadata"]["labels"]["serves"] = "all".into();
        let (key, labels) = (
            (kind, namespace(&object).to_owned(), name(&object).to_owned()),
            string_map(&object["metadata"]["labels"]),
        );
        let is_deletion = random.u8(..4) == 0;
        let is_news = sightings[&kind].set(&key.1, &key.2, (!is_deletion).then_some(&labels));
        _ = if is_deletion { self.0.remove(&key) } else { self.0.insert(key, object) };
        is_news
    }

    /// The job and labels of each target that a configuration keeps, and how many it discovers.
    fn scrape(&self, file: &ConfigFile) -> (Vec<(String, Labels)>, usize) {
        let config = yaml::parse_config(&file.text().replace("$(SHARD)", "0")).unwrap();
        let (mut kept, mut discovered) = (Vec::new(), 0);
        for job in items(&config["scrape_configs"]) {
            let mut pipeline = Pipeline::new(items(&job["relabel_configs"]));
            for discovery in items(&job["kubernetes_sd_configs"]) {
                for target in
                    matching::namespaces(discovery, None).into_iter().flat_map(|it| self.discover(discovery, it))
                {
                    discovered += 1;
                    if let Outcome::Kept(labels) = pipeline.apply(target.labels).unwrap() {
                        kept.push((text(&job["job_name"]).to_owned(), labels));
                    }
                }
            }
        }
        kept.sort();
        (kept, discovered)
    }

    fn discover(&self, discovery: &Value, within: Option<&str>) -> Vec<targets::Target> {
        match text(&discovery["role"]) {
            "pod" => self.list(Collection::PODS, within).unwrap().iter().flat_map(targets::of_pod).collect(),
            role => targets::of_services(self, &self.list(Collection::SERVICES, within).unwrap(), role).unwrap(),
        }
    }
}

fn index_with_prometheus() -> (Index, ObjectId) {
    let mut index = Index::new("", Unlisted::Missing);
    let spec = json!({
        "narrowDiscovery": true, "apiserverConfig": {"host": "https://kubernetes.default.svc"},
        "serviceMonitorSelector": {}, "serviceMonitorNamespaceSelector": {},
        "podMonitorSelector": {}, "podMonitorNamespaceSelector": {},
    });
    let (kind, metadata) = (Kind::Prometheus, json!({"namespace": "a", "name": "main", "uid": "u"}));
    index.add_object(&json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": metadata, "spec": spec}));
    (index, ObjectId::new(kind, "a", "main"))
}

/// The configuration, which must read back as the revisions that it was made from.
fn plan_at(planner: &mut Planner, inputs: &Inputs, second: i64) -> ConfigFile {
    let (stored, history) = (StoredFiles::default(), History::default());
    let running = Running::nothing(&inputs.workload, &stored, &history);
    let fallbacks = Fallbacks { now: Timestamp::from_second(second).unwrap(), ..running.fallbacks };
    let plan = planner.plan(inputs, Some(&Running { fallbacks, ..running }));
    assert!(plan.fragments.iter().all(|fragment| fragment.is_accepted()));
    let stored = StoredFiles { config: plan.with_role(Role::Config).next().unwrap().files.clone(), ..stored };
    let read = stored.revisions(&[], &Default::default());
    plan.revisions().iter().for_each(|(owner, revision)| assert_eq!(read[owner].text(), revision.text()));
    plan.config.unwrap()
}

/// It plans again only when the operator would, so a change that fails to wake the workload loses a target here.
#[test]
fn narrowed_discovery_keeps_exactly_the_targets_that_the_default_does() {
    let first_seed = std::env::var("NARTHEX_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut targets, mut discovered) = (0, [0, 0]);
    for seed in first_seed..first_seed + 8 {
        let (mut random, mut cluster, (mut index, id)) =
            (Rng::with_seed(seed), Cluster::default(), index_with_prometheus());
        let sightings =
            BTreeMap::from([Kind::ServiceMonitor, Kind::PodMonitor].map(|kind| (kind, Sightings::default())));
        let [mut default, mut narrowing] = [(); 2].map(|()| Planner::new(Arc::default(), FragmentPool::default()));
        let mut files = None;
        for step in 0..60 {
            let is_edit = step < 3 || random.u8(..12) == 0;
            if is_edit {
                index.add_object(&random_monitor(&mut random));
            }
            if cluster.change(&mut random, &sightings) || is_edit {
                let (inputs, second) = (index.inputs(&id).unwrap().unwrap(), step * LINGER / 2);
                let watched = kinds_to_watch(&inputs).into_iter().map(|kind| (kind, sightings[&kind].clone()));
                let narrowed = Inputs { sightings: watched.collect(), ..inputs.clone() };
                files = Some([plan_at(&mut default, &inputs, second), plan_at(&mut narrowing, &narrowed, second)]);
            }
            if step % 10 == 9 {
                let [default, narrowed] = files.as_ref().unwrap().each_ref().map(|file| cluster.scrape(file));
                assert_eq!(narrowed.0, default.0, "seed {seed}, step {step}");
                targets += default.0.len();
                discovered = [discovered[0] + default.1, discovered[1] + narrowed.1];
            }
        }
    }
    assert!(targets > 200 && discovered[1] * 10 < discovered[0] * 9, "{targets} targets of {discovered:?}");
}

#[test]
fn only_the_first_and_the_last_match_of_a_namespace_are_news() {
    let rule = json!({"action": "keep", "source_labels": ["__meta_kubernetes_pod_labelpresent_app"], "regex": "true"});
    let (mut selector, sightings) = (Arc::new(Selector::of_rules(&[rule], "pod").unwrap()), Sightings::default());
    let set =
        |name, key: &str, value: &str| sightings.set("a", name, Some(&Labels::from([(key.into(), value.into())])));
    assert_eq!(sightings.namespaces_of(&mut selector), Some(Vec::new()));
    assert_eq!(
        [set("p", "other", "1"), set("q", "app", "1"), set("q", "app", "2"), set("r", "app", "2")],
        [false, true, false, false]
    );
    assert_eq!([sightings.set("a", "q", None), sightings.sweep(|_, name| name == "r")], [false, true]);
    drop(selector);
    assert!(!set("q", "app", "1"));
}

#[test]
fn an_api_server_is_this_clusters_only_by_its_service_or_on_loopback() {
    let ours = ["https://kubernetes.default.svc", "kubernetes.default:443", "http://127.0.0.1:8001/", "http://[::1]"];
    let others = ["https://10.0.0.1", "https://kubernetes.default.example.com", "http://localhost/clusters/b", "", "%"];
    let taken = BTreeSet::from_iter(ours.into_iter().chain(others).filter(|server| jobs::is_this_cluster(server)));
    assert_eq!(taken, ours.into());
}
