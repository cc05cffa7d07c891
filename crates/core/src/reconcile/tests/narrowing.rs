//! Which namespaces a narrowed monitor has, as time passes, operators restart and edits go wrong.

use std::time::Duration;

use narthex_api::{Kind, Labels};
use narthex_syntax::json::{items, text};
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::stage::Stage;
use crate::index::Inputs;
use crate::plan::narrow::{self, Sightings};
use crate::reconcile::{Observed, Reconciled, Reconciler};

const EVERYWHERE: [&str; 1] = [""];

struct Scene {
    stage: Stage,
    services: Sightings,
    reconciler: Option<Reconciler>,
    last: Reconciled,
}

fn monitor(app: &str, more: Value) -> Value {
    let mut spec =
        json!({"selector": {"matchLabels": {"app": app}}, "namespaceSelector": {"any": true}, "endpoints": [{}]});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec
}

impl Scene {
    /// With the monitor `team/web`, and Services that it selects in these namespaces.
    fn new(namespaces: &[&str]) -> Self {
        let mut stage = Stage::new(Kind::Prometheus, json!({"narrowDiscovery": true}));
        stage.apply(Kind::ServiceMonitor, "team", "web", monitor("web", json!({})));
        let scene = Self { stage, services: Sightings::default(), reconciler: None, last: Reconciled::default() };
        namespaces.iter().for_each(|namespace| scene.add(namespace, "web"));
        scene
    }

    fn add(&self, namespace: &str, app: &str) {
        self.services.set(namespace, app, Some(&Labels::from([("app".into(), app.into())])));
    }

    /// Reconciles so many seconds later, and returns the namespace of each of the monitor's discoveries.
    fn after(&mut self, seconds: u64) -> Vec<String> {
        let Stage { workload, index, api, now, grace, .. } = &mut self.stage;
        *now += Duration::from_secs(seconds);
        let (fingerprints, controllers) = api.watch();
        let observed = Observed { fingerprints, controllers, pods: Some(Vec::new()), now: *now, ..Observed::default() };
        let inputs = index.inputs(workload).unwrap().unwrap();
        let sightings = narrow::kinds_to_watch(&inputs).into_iter().map(|kind| (kind, self.services.clone())).collect();
        let new = || Reconciler::new(workload.clone(), Default::default(), Default::default(), *grace);
        self.last = self.reconciler.get_or_insert_with(new).reconcile(&Inputs { sightings, ..inputs }, &observed, api);
        assert!(self.last.is_published, "{:?} {:?}", self.last.error, self.last.plan.diagnostics);
        let config = yaml::parse_config(&self.last.plan.files()[0].1).unwrap();
        let discoveries = items(&config["scrape_configs"][0]["kubernetes_sd_configs"]);
        discoveries.iter().map(|discovery| text(&discovery["namespaces"]["names"][0]).to_owned()).collect()
    }

    fn warning(&self) -> &str {
        self.last.plan.diagnostics.iter().find(|found| found.path == narrow::FIELD).map_or("", |found| &found.message)
    }
}

#[test]
fn namespaces_come_at_once_and_leave_late_and_together() {
    let mut scene = Scene::new(&[]);
    assert_eq!(scene.after(0), ["team"]);
    ["a", "b", "c"].iter().for_each(|namespace| scene.add(namespace, "web"));
    assert_eq!(scene.after(1), ["a", "b", "c", "team"]);
    for namespace in ["a", "b"] {
        scene.services.set(namespace, "web", None);
        assert_eq!(scene.after(200), ["a", "b", "c", "team"]);
    }
    assert_eq!(scene.last.plan.expires_at, Some(scene.stage.now + Duration::from_secs(799)));
    assert_eq!(scene.after(798), ["a", "b", "c", "team"]);
    assert_eq!(scene.after(1), ["c"]);
    assert_eq!(scene.last.plan.expires_at, None);
}

#[test]
fn a_new_operator_keeps_the_configuration_even_while_a_namespace_lingers() {
    let mut scene = Scene::new(&["a", "b"]);
    scene.after(0);
    let files = scene.last.plan.files();
    (scene.services, scene.reconciler) = (Sightings::default(), None);
    scene.add("b", "web");
    assert_eq!(scene.after(1), ["a", "b"]);
    assert_eq!(scene.last.plan.files(), files);
    assert_eq!(scene.after(1200), ["b"]);
}

#[test]
fn a_kept_revision_follows_its_own_selector_and_the_setting() {
    let mut scene = Scene::new(&["a"]);
    scene.after(0);
    scene.stage.apply(Kind::ServiceMonitor, "team", "web", monitor("db", json!({"scrapeClass": "none"})));
    scene.reconciler = None;
    scene.add("b", "web");
    scene.add("c", "db");
    assert_eq!(scene.after(1), ["a", "b"]);
    assert!(scene.last.plan.fragments[0].kept.is_some());
    scene.stage.set(json!({}));
    scene.reconciler = None;
    assert_eq!(scene.after(1), EVERYWHERE);
}

#[test]
fn a_monitor_with_many_namespaces_looks_everywhere_and_does_not_flap() {
    let mut scene = Scene::new(&[]);
    (0..10).for_each(|number| scene.add(&format!("n{number}"), "web"));
    assert_eq!(scene.after(0).len(), 10);
    scene.add("more", "web");
    assert_eq!(scene.after(1), EVERYWHERE);
    scene.services.set("more", "web", None);
    assert_eq!(scene.after(1), EVERYWHERE);
    assert_eq!(scene.after(1200).len(), 10);
}

#[test]
fn what_is_not_known_is_not_narrowed_and_the_workload_says_why() {
    let mut scene = Scene::new(&["a"]);
    scene.after(0);
    scene.services.set_doubt(Some("refused".into()));
    assert_eq!(scene.after(1), EVERYWHERE);
    assert_eq!(scene.warning(), "ServiceMonitors are not narrowed, since services are not known: refused");
    scene.services.set_doubt(None);
    assert_eq!((scene.after(1), scene.warning()), (vec!["a".to_owned()], ""));

    let tunnel = json!({"host": "https://kubernetes.default.svc", "proxyUrl": "http://tunnel:8080"});
    for server in [json!({"host": "https://other.example"}), tunnel] {
        scene.stage.set(json!({"narrowDiscovery": true, "apiserverConfig": server}));
        assert_eq!(scene.after(1), EVERYWHERE, "{server}");
        assert!(scene.warning().contains("another cluster"), "{server}");
    }
}

#[test]
fn monitors_that_narrowing_would_harm_stay_as_they_are() {
    for more in [
        json!({"selector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]}}),
        json!({"selector": {}}),
        json!({"selectorMechanism": "RoleSelector"}),
        json!({"attachMetadata": {"node": true}}),
    ] {
        let mut scene = Scene::new(&["a"]);
        scene.stage.apply(Kind::ServiceMonitor, "team", "web", monitor("web", more.clone()));
        assert_eq!(scene.after(0), EVERYWHERE, "{more}");
    }
}
