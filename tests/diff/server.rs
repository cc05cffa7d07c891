//! Our verdicts against those of a real API server's dry run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;
use http::Request;
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::shared;
use crate::support::{eventually, items};
use crate::{fixture, generate, report, write};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const PAIRS_A_ROUND: usize = 40;
const OBJECTS_A_PAIR: usize = 25;

struct Server {
    runtime: tokio::runtime::Runtime,
    client: kube::Client,
}

impl Server {
    fn connect() -> Self {
        let file = Kubeconfig::read_from(shared().path("admin.conf")).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(async {
            let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            kube::Client::try_from(config.unwrap()).unwrap()
        });
        Self { runtime, client }
    }

    fn call(&self, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        let request = Request::builder().method(method).uri(path).header("content-type", "application/json");
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes().into()).unwrap();
        self.runtime.block_on(async {
            let (head, body) = self.client.send(request).await.unwrap().into_parts();
            (
                head.status.as_u16(),
                serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default(),
            )
        })
    }

    /// The server holds the old and the new CRD at once, in groups of their own.
    fn install(&self, crd: &Value, group: &str) -> Result<String, Value> {
        let mut crd = crd.clone();
        let name = format!("{}.{group}", crd["spec"]["names"]["plural"].as_str().unwrap());
        (crd["metadata"]["name"], crd["spec"]["group"]) = (name.as_str().into(), group.into());
        let (code, answer) = self.call("POST", CRDS, Some(&crd));
        if code == 201 { Ok(name) } else { Err(answer) }
    }

    fn wait_for(&self, crd: &str) {
        eventually("the CRD is established", || {
            let status = self.call("GET", &format!("{CRDS}/{crd}"), None).1["status"].take();
            items(&status["conditions"]).iter().any(|each| each["type"] == "Established" && each["status"] == "True")
        });
    }

    fn dry_run(&self, object: &Value, group: &str) -> (u16, Value) {
        self.dry_run_in("v1", object, group)
    }

    fn dry_run_in(&self, version: &str, object: &Value, group: &str) -> (u16, Value) {
        let mut object = object.clone();
        object["apiVersion"] = format!("{group}/{version}").into();
        let plural = object["kind"].as_str().unwrap().to_lowercase();
        self.call("POST", &format!("/apis/{group}/{version}/{plural}?dryRun=All&fieldValidation=Ignore"), Some(&object))
    }
}

/// Each version is a name, whether it is served, and the schema of `spec`. The last is stored.
fn crd(kind: &str, versions: &[(&str, bool, &Value)]) -> Value {
    let version = |(name, served, spec): &(&str, bool, &Value)| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({"name": name, "served": served, "storage": *name == versions[versions.len() - 1].0, "schema": schema})
    };
    let plural = kind.to_lowercase();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com", "scope": "Cluster", "names": {"kind": kind, "plural": plural},
            "versions": versions.iter().map(version).collect::<Value>(),
        },
    })
}

fn object(kind: &str, number: usize, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": format!("o{number}")}, "spec": spec})
}

fn judge(old: &[&Value], new: &[&Value], objects: &[&Value]) -> Value {
    let folder = TempDir::new().unwrap();
    let [old, new, objects] = [("old.json", old), ("new.json", new), ("objects.json", objects)]
        .map(|(name, items)| write(&folder, name, json!({"kind": "List", "items": items}).to_string()));
    report(&[&old, &new, "--objects", &objects])
}

/// Whether a field that was given, and that the old CRD kept, is gone under the new.
fn loses(given: &Value, old: &Value, new: &Value) -> bool {
    match given {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, field)| !field.is_null() && old.get(name).is_some())
            .any(|(name, field)| new.get(name).is_none_or(|kept| loses(field, &old[name], kept))),
        Value::Array(items) => items.iter().enumerate().any(|(index, item)| loses(item, &old[index], &new[index])),
        _ => false,
    }
}

struct Case {
    old: Value,
    new: Value,
    objects: Vec<Value>,
}

fn case(rng: &mut Rng, kind: &str) -> Case {
    let old = generate::object_schema(rng, 2);
    let mut new = old.clone();
    (0..rng.usize(1..4)).for_each(|_| generate::mutate(rng, &mut new, true));
    let objects = (0..OBJECTS_A_PAIR).map(|number| object(kind, number, generate::value(rng, &old))).collect();
    let mut next = new.clone();
    next["properties"].as_object_mut().unwrap().shift_remove(["a", "b"][rng.usize(..2)]);
    let new = match rng.usize(..20) {
        0 => crd(kind, &[("v1", false, &old), ("v2", true, &new)]),
        1..=3 => crd(kind, &[("v1", true, &new), ("v2", true, &next)]),
        _ => crd(kind, &[("v1", true, &new)]),
    };
    Case { old: crd(kind, &[("v1", true, &old)]), new, objects }
}

fn round(server: &Server, seed: u64, tally: &mut BTreeMap<&str, usize>) {
    let mut rng = Rng::with_seed(seed);
    let groups = ["old", "new"].map(|side| format!("{side}{seed}.example.com"));
    let mut cases: Vec<_> = (0..PAIRS_A_ROUND).map(|number| case(&mut rng, &format!("Case{number}x"))).collect();
    // The server refuses some random schemas, such as one whose default breaks its own rules.
    let mut installed = Vec::new();
    cases.retain(|case| {
        let mut crds = [&case.old, &case.new].into_iter().zip(&groups);
        crds.all(|(crd, group)| server.install(crd, group).map(|name| installed.push(name)).is_ok())
    });
    installed.iter().for_each(|name| server.wait_for(name));
    let (old, new): (Vec<_>, Vec<_>) = cases.iter().map(|case| (&case.old, &case.new)).unzip();
    let objects: Vec<_> = cases.iter().flat_map(|case| &case.objects).collect();
    let (upgrade, alone) = (judge(&old, &new, &objects), judge(&old, &old, &objects));
    assert_eq!(items(&upgrade["objects"]).len(), objects.len());

    for (index, object) in objects.iter().enumerate() {
        let case = &cases[index / OBJECTS_A_PAIR];
        let [(old_code, before), (new_code, after)] = groups.each_ref().map(|group| server.dry_run(object, group));
        let (ours_before, ours) = (&alone["objects"][index], &upgrade["objects"][index]);
        let [old_versions, new_versions] = [&case.old, &case.new].map(|crd| &crd["spec"]["versions"]);
        let context = || {
            format!(
                "NARTHEX_SEED={seed}\nold: {old_versions}\nnew: {new_versions}\nobject: {}\nserver before: {before}\n\
                 ours before: {ours_before}\nserver after: {after}\nours after: {ours}",
                object["spec"]
            )
        };
        assert_eq!(ours_before["outcome"], if old_code == 201 { "ok" } else { "refused" }, "{}", context());
        let storage_refuses = || items(new_versions).len() > 1 && server.dry_run_in("v2", &after, &groups[1]).0 != 201;
        let expected = match new_code {
            _ if old_code != 201 => "refused before",
            201 if loses(&object["spec"], &before["spec"], &after["spec"]) => "pruned",
            201 if storage_refuses() => "refused",
            201 => "ok",
            404 => "version-not-served",
            _ => "refused",
        };
        *tally.entry(expected).or_default() += 1;
        if old_code == 201 {
            assert_eq!(ours["outcome"], expected, "{}", context());
            let breaks =
                |change: &Value| change["subject"] == case.old["metadata"]["name"] && change["breaking"] == true;
            // A field that the old schema pruned may collide with a new one, and adding a field is no break.
            let only_pruned_fields_are_hit = || {
                let mut stored = (*object).clone();
                stored["spec"] = before["spec"].clone();
                let (code, again) = server.dry_run(&stored, &groups[1]);
                loses(&object["spec"], &object["spec"], &before["spec"])
                    && code == 201
                    && !loses(&object["spec"], &before["spec"], &again["spec"])
            };
            let is_foretold =
                expected == "ok" || items(&upgrade["changes"]).iter().any(breaks) || only_pruned_fields_are_hit();
            assert!(is_foretold, "an object is hit, but no change is marked as breaking\n{}", context());
        }
    }
    installed.iter().for_each(|name| _ = server.call("DELETE", &format!("{CRDS}/{name}"), None));
}

/// `NARTHEX_SEED` picks the first round, and `NARTHEX_SECONDS` makes further rounds follow for that long.
#[test]
fn mutated_schemas_treat_objects_as_the_server_does() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let first = setting("NARTHEX_SEED").unwrap_or(1);
    let server = Server::connect();
    let end = Instant::now() + Duration::from_secs(setting("NARTHEX_SECONDS").unwrap_or(0));
    let mut tally = BTreeMap::new();
    for seed in (first..).take_while(|seed| *seed < first + 2 || Instant::now() < end) {
        round(&server, seed, &mut tally);
    }
    println!("{tally:?}");
    assert!(
        ["ok", "refused", "pruned", "refused before"].iter().all(|outcome| tally.contains_key(outcome)),
        "{tally:?}"
    );
}

/// Gives every field each of the values in turn, and compares which fields are refused.
fn compare_fields(kind: &str, fields: Vec<Value>, values: &[Value]) {
    let properties: Value =
        fields.iter().zip(0..).map(|(field, number)| (format!("f{number}"), field.clone())).collect();
    let crd = crd(kind, &[("v1", true, &json!({"type": "object", "properties": properties}))]);
    let server = Server::connect();
    server.wait_for(&server.install(&crd, "fields.example.com").unwrap());
    let spec = |value: &Value| (0..fields.len()).map(|number| (format!("f{number}"), value.clone())).collect();
    let objects: Vec<_> = values.iter().enumerate().map(|(number, value)| object(kind, number, spec(value))).collect();
    let ours = judge(&[&crd], &[&crd], &objects.iter().collect::<Vec<_>>());
    let refused = |problems: &Value, key: &str| {
        let number =
            |problem: &Value| problem[key].as_str()?.strip_prefix("spec.f")?.split(['.', '[']).next()?.parse().ok();
        items(problems).iter().filter_map(number).collect::<BTreeSet<usize>>()
    };
    let mut disagreements = Vec::new();
    for ((object, value), ours) in objects.iter().zip(values).zip(items(&ours["objects"])) {
        let theirs = refused(&server.dry_run(object, "fields.example.com").1["details"]["causes"], "field");
        for &number in theirs.symmetric_difference(&refused(&ours["problems"], "path")) {
            let verdict = if theirs.contains(&number) { "refuses" } else { "accepts" };
            let field = fields[number].get("x-kubernetes-validations").unwrap_or(&fields[number]);
            disagreements.push(format!("the server {verdict} {value} under {field}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

fn samples() -> Value {
    serde_json::from_str(&fixture("samples.json")).unwrap()
}

#[test]
fn formats_are_those_of_the_server() {
    let samples = samples();
    let fields = items(&samples["formats"]).iter().map(|format| json!({"type": "string", "format": format}));
    compare_fields("Formats", fields.collect(), items(&samples["strings"]));
}

#[test]
fn numbers_have_the_ranges_of_the_server() {
    let formats =
        [("integer", "int32"), ("integer", "int64"), ("number", "float"), ("number", "double"), ("number", "int32")];
    let fields = formats.map(|(kind, format)| json!({"type": kind, "format": format}));
    // These reach the server as they are. kubectl, like our reader, would send 1e18 as the integer that it is.
    let values =
        json!([1, 1.0, 1.5, i32::MAX, 1_u64 << 31, -(1_i64 << 32), 10_i64.pow(18), i64::MAX, u64::MAX, 1e19, 1e39]);
    let listed = [json!([1, 2]), json!([1.5])].map(|values| json!({"type": "number", "enum": values}));
    compare_fields("Numbers", [&fields[..], &listed].concat(), items(&values));
}

#[test]
fn rules_give_what_they_give_in_the_server() {
    let samples = samples();
    let field = |rule: &Value| {
        let mut schema = samples["schema"].clone();
        schema["x-kubernetes-validations"] = json!([{"rule": rule}]);
        schema
    };
    compare_fields("Rules", items(&samples["rules"]).iter().map(field).collect(), items(&samples["values"]));
}

#[test]
fn metadata_and_embedded_objects_are_checked_as_in_the_server() {
    let embedded =
        json!({"type": "object", "x-kubernetes-embedded-resource": true, "x-kubernetes-preserve-unknown-fields": true});
    let crd = crd("Metadata", &[("v1", true, &embedded)]);
    let server = Server::connect();
    server.wait_for(&server.install(&crd, "fields.example.com").unwrap());
    let mut objects = Vec::new();
    for metadata in items(&samples()["metadata"]) {
        let mut outer = object("Metadata", 0, json!({"apiVersion": "v1", "kind": "Pod"}));
        outer["metadata"] = metadata.clone();
        objects
            .extend([outer, object("Metadata", 0, json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}))]);
    }
    objects.extend(items(&samples()["embedded"]).iter().map(|spec| object("Metadata", 0, spec.clone())));
    let ours = judge(&[&crd], &[&crd], &objects.iter().collect::<Vec<_>>());
    let differs = |(object, ours): (&Value, &Value)| {
        let (code, answer) = server.dry_run(object, "fields.example.com");
        ((code == 201) != (ours["outcome"] == "ok")).then(|| format!("{object}: {code} {}", answer["message"]))
    };
    let disagreements: Vec<_> = objects.iter().zip(items(&ours["objects"])).filter_map(differs).collect();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
