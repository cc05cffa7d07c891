//! No tenant's route changes what happens to another namespace's alerts, whatever the Alertmanager offers.

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::base;
use crate::support::{items, narthex, object, run, tool};

/// The Alertmanager is in `default`. The tenant under test comes before some namespaces and after others.
const NAMESPACES: [&str; 4] = ["blog", "cart", "default", "shop"];
const SUSPECT: &str = "cart";
const STRATEGIES: [&str; 3] = ["OnNamespace", "OnNamespaceExceptForAlertmanagerNamespace", "None"];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn route(random: &mut Rng, depth: u8) -> Value {
    let matcher = |random: &mut Rng| match random.u8(..4) {
        0 => json!({"name": "namespace", "matchType": pick(random, &["=", "!="]), "value": pick(random, &NAMESPACES)}),
        1 => json!({"name": "namespace", "matchType": "=~", "value": ".*"}),
        _ => json!({"name": "severity", "matchType": pick(random, &["=", "!="]), "value": "page"}),
    };
    json!({
        "receiver": pick(random, &["own", "borrowed"]),
        "continue": random.u8(..4) == 0,
        "matchers": Vec::from_iter((0..random.u8(..2)).map(|_| matcher(random))),
        "routes": Vec::from_iter((0..random.u8(..=depth)).map(|_| route(random, depth - 1))),
    })
}

fn tenant(random: &mut Rng, namespace: &str, name: &str) -> Value {
    let own = json!({"name": "own", "webhookConfigs": [{"url": format!("http://{namespace}")}]});
    let spec = json!({"route": route(random, 2), "receivers": [own, {"name": "borrowed", "shared": "pager"}]});
    let mut tenant = object("AlertmanagerConfig", name, spec);
    tenant["metadata"]["namespace"] = namespace.into();
    tenant
}

struct Rendered(NamedTempFile, Value);

impl Rendered {
    fn new<'a>(strategy: &str, tenants: impl Iterator<Item = &'a Value>) -> Self {
        let spec = json!({
            "version": "v0.33.1",
            "alertmanagerConfigSelector": {},
            "alertmanagerConfigNamespaceSelector": {},
            "alertmanagerConfigMatcherStrategy": {"type": strategy},
            "tenantRouting": {"routesMayEnd": true, "sharedReceivers": ["pager"]},
        });
        let file = json!({
            "route": {"receiver": "archive", "routes": [{"matchers": ["severity=page"], "receiver": "pager"}, {}]},
            "receivers": [{"name": "archive"}, {"name": "pager", "webhook_configs": [{"url": "http://pager"}]}],
        });
        let mut input = object("Alertmanager", "main", spec).to_string() + "\n" + &base(&file.to_string());
        input.extend(tenants.map(|tenant| format!("---\n{tenant}\n")));
        let config = run(narthex().args(["render", "--config", "--show-secrets", "-"]), &input).success();
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, &config).unwrap();
        Self(file, serde_saphyr::from_str(&config).unwrap())
    }

    /// Each receiver that amtool names, with its settings.
    fn receivers(&self, labels: &[String]) -> Vec<(String, &Value)> {
        let mut amtool = tool("amtool");
        amtool.args(["config", "routes", "test", "--config.file"]).arg(self.0.path()).args(labels);
        let settings = |name: &str| items(&self.1["receivers"]).iter().find(|it| it["name"] == name).unwrap();
        // Its warnings come first.
        let said = run(&mut amtool, "").success();
        said.lines().last().unwrap().split(',').map(|name| (name.into(), settings(name))).collect()
    }
}

#[test]
fn a_tenant_takes_no_alert_from_another_namespace_or_from_its_routes() {
    let mut ended = 0;
    for seed in 0..18 {
        let (mut random, strategy) = (Rng::with_seed(seed), STRATEGIES[seed as usize % 3]);
        let places = NAMESPACES.iter().flat_map(|namespace| [(namespace, "a"), (namespace, "b")]);
        let tenants: Vec<_> = places.map(|(namespace, name)| tenant(&mut random, namespace, name)).collect();
        let with = Rendered::new(strategy, tenants.iter());
        let without = Rendered::new(strategy, tenants.iter().filter(|it| it["metadata"]["namespace"] != SUSPECT));
        for namespace in NAMESPACES.into_iter().chain([""]) {
            let severity = pick(&mut random, &["page", "info"]);
            let labels = [format!("namespace={namespace}"), format!("severity={severity}")];
            let (mut got, mut expected) = (with.receivers(&labels), without.receivers(&labels));
            let is_confined = strategy != "None";
            // Without confinement it sees every alert, and still takes none away.
            if namespace == SUSPECT || !is_confined {
                got.retain(|(name, _)| !name.starts_with(SUSPECT));
            }
            // Its own alerts it may keep from the base, and from nobody else.
            if namespace == SUSPECT && is_confined && got != expected {
                ended += 1;
                expected.retain(|(name, _)| name.contains('/'));
            }
            assert_eq!(got, expected, "seed {seed}, {labels:?}");
        }
    }
    assert!(ended >= 3, "only {ended} routes ended an alert's way");
}
