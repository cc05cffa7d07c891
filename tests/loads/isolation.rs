//! No tenant's Silence or AlertOverride changes what happens to another namespace's alerts.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::judge::{amtool, parse};
use crate::server::Server;
use crate::support::{items, narthex, object, run, tool};

const NAMESPACES: [&str; 3] = ["home", "search", "shop"];
const LABELS: [&str; 4] = ["namespace", "alertname", "severity", "tier"];
const VALUES: [&str; 9] = ["home", "search", "shop", "A0", "A1", "page", "ticket", "", r#"a",namespace=~".*"#];
const PATTERNS: [&str; 6] = [".*", ".+", "search|shop", "A.", "page|", "s.*"];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn within(namespace: &str, mut object: Value) -> String {
    object["metadata"]["namespace"] = namespace.into();
    format!("---\n{object}\n")
}

/// Each namespace has alerts and a route, and a page inhibits its namespace's tickets.
fn platform(is_enforced: bool) -> String {
    let selecting = |prefixes: [&str; 2], mut spec: Value| {
        for field in prefixes.iter().flat_map(|it| [format!("{it}Selector"), format!("{it}NamespaceSelector")]) {
            spec[field] = json!({});
        }
        spec
    };
    let inhibit =
        json!({"source_matchers": ["severity=page"], "target_matchers": ["severity=ticket"], "equal": ["namespace"]});
    let base = json!({"route": {"receiver": "rest"}, "receivers": [{"name": "rest"}], "inhibit_rules": [inhibit]});
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "alertmanager-main"},
        "stringData": {"alertmanager.yaml": base.to_string()},
    });
    let prometheus = json!({"probeSelector": {}, "enforcedNamespaceLabel": if is_enforced { "namespace" } else { "" }});
    let strategy = json!({"type": "OnNamespaceExceptForAlertmanagerNamespace"});
    let alertmanager = json!({"version": "v0.33.1", "alertmanagerConfigMatcherStrategy": strategy});
    let mut all = within("home", secret)
        + &within("home", object("Prometheus", "main", selecting(["rule", "alertOverride"], prometheus)))
        + &within("home", object("Alertmanager", "main", selecting(["alertmanagerConfig", "silence"], alertmanager)));
    for namespace in NAMESPACES {
        let rule = |index: usize| {
            let labels = json!({"namespace": namespace, "severity": "ticket", "tier": (["A0", "shop"][index % 2])});
            json!({"alert": format!("A{index}"), "expr": "m > 1", "labels": labels})
        };
        let groups = json!([{"name": namespace, "rules": Value::from_iter((0..4).map(rule))}]);
        let routes = json!({"route": {"receiver": "team"}, "receivers": [{"name": "team"}]});
        all += &within(namespace, object("PrometheusRule", "rules", json!({"groups": groups})));
        all += &within(namespace, object("AlertmanagerConfig", "routes", routes));
    }
    all
}

fn silence(random: &mut Rng) -> Value {
    let count = random.u8(1..3);
    let matcher = |_| {
        let operator = pick(random, &["=", "!=", "=~", "!~"]);
        let value = pick(random, if operator.ends_with('~') { &PATTERNS } else { &VALUES });
        json!({"name": pick(random, &LABELS), "matchType": operator, "value": value})
    };
    json!({"matchers": Value::from_iter((0..count).map(matcher)), "comment": "drawn", "endsAt": "2999-01-01T00:00:00Z"})
}

fn alert_override(random: &mut Rng) -> Value {
    let mut entry = match random.bool() {
        true => json!({"alert": format!("A{}", random.u8(..4))}),
        false => json!({"matchLabels": {pick(random, &["namespace", "tier"]): pick(random, &VALUES[..4])}}),
    };
    let (field, value) = match random.u8(..10) {
        0 => ("disabled", json!(true)),
        1 => ("threshold", json!(random.u8(..))),
        2 => ("for", json!("1h")),
        3 => ("exclude", json!([{"name": "namespace", "value": pick(random, &NAMESPACES)}])),
        4..7 => ("labels", json!({"namespace": pick(random, &["home", "search", ""]), "severity": "page"})),
        _ => ("labels", json!({pick(random, &LABELS): pick(random, &VALUES)})),
    };
    entry[field] = value;
    json!({"rules": [entry]})
}

/// Fires every rule that is rendered, and has amtool say what becomes of each alert. Returns those that are of the
/// namespace `shop` alone, and the others.
fn fates(manifests: &str) -> (BTreeSet<String>, BTreeSet<String>) {
    let rendered = run(narthex().args(["render", "--config", "--show-secrets", "-"]), manifests).stdout;
    let files = Vec::from_iter(rendered.split("---\n# ").filter_map(|file| file.split_once('\n')));
    let named = |end: &'static str| files.iter().filter(move |(title, _)| title.ends_with(end)).map(|(_, text)| *text);
    let server = Server::start(amtool());
    server.reload(named("alertmanager.yaml").next().unwrap()).unwrap();
    let ask = |arguments: &[&str]| {
        let url = format!("--alertmanager.url=http://{}", server.address);
        run(tool("amtool").arg(url).args(arguments).current_dir(server.folder()), "").success()
    };
    for silences in named(": silences") {
        fs::write(server.folder().join("silences.json"), silences).unwrap();
        ask(&["silence", "import", "silences.json"]);
    }

    let mut alerts = Vec::new();
    for group in named(".yaml").flat_map(|text| items(&parse(text)["groups"]).to_vec()) {
        for rule in items(&group["rules"]) {
            let mut labels = rule["labels"].clone();
            (labels["alertname"], labels["rule_of"]) = (rule["alert"].clone(), group["name"].clone());
            labels.as_object_mut().unwrap().retain(|_, value| value != "");
            alerts.push(json!({"labels": labels, "annotations": {"rule": rule.to_string()}}));
        }
    }
    server.request("POST", "/api/v2/alerts", &Value::from(alerts).to_string()).unwrap();
    let held =
        parse(&ask(&["alert", "query", "--active", "--silenced", "--inhibited", "--unprocessed", "--output=json"]));
    let fate = |alert: &Value| {
        let [silenced, inhibited] = ["silencedBy", "inhibitedBy"].map(|key| !items(&alert["status"][key]).is_empty());
        json!([alert["labels"], alert["annotations"], alert["receivers"], {"silenced": silenced, "inhibited": inhibited}]).to_string()
    };
    let is_own = |alert: &&Value| ["namespace", "rule_of"].iter().all(|label| alert["labels"][label] == "shop");
    let (own, others): (Vec<_>, Vec<_>) = items(&held).iter().partition(is_own);
    (own.into_iter().map(fate).collect(), others.into_iter().map(fate).collect())
}

#[test]
fn a_tenants_silences_and_overrides_reach_only_its_own_alerts() {
    crate::rounds(|draw| {
        let random = &mut draw.rng;
        for is_enforced in [false, true] {
            let silences =
                Vec::from_iter((0..30).map(|index| object("Silence", &format!("s{index}"), silence(random))));
            let overrides = (0..30).map(|index| object("AlertOverride", &format!("o{index}"), alert_override(random)));
            let (overrides, platform) = (Vec::from_iter(overrides), platform(is_enforced));
            let (own, others) = fates(&platform);
            assert_eq!((own.len(), others.len()), (4, 8));
            for objects in [&silences, &overrides] {
                let from = |namespace| String::from_iter(objects.iter().map(|it| within(namespace, it.clone())));
                let (own_now, others_now) = fates(&(platform.clone() + &from("shop")));
                assert_eq!(others_now, others, "{}", from("shop"));
                // They do something, and where they are trusted they reach the others.
                assert_ne!(own_now, own);
                assert_ne!(fates(&(platform.clone() + &from("home"))).1, others);
            }
        }
    });
}
