//! The objects under test: some that are never touched, whose names contain `steady`, and others edited at random.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Namespace, api_version};

const STEADY_MONITORS: usize = 20;

/// In a pod template these mean something else than no value, and the edits switch between the two.
pub const EMPTY_OR_ABSENT: [&str; 2] = [r#""namespaceSelector":{}"#, r#""storageClassName":"""#];

pub struct Tenants<'a> {
    /// Has the workloads.
    pub home: Namespace<'a>,
    /// Is selected by a label, which comes and goes.
    pub guest: Namespace<'a>,
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "labels": {"use": "yes"}});
    json!({"apiVersion": api_version(kind), "kind": kind, "metadata": metadata, "spec": spec})
}

fn secret(name: &str, token: u32) -> Value {
    let metadata = json!({"name": name, "labels": {"use": "yes"}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": format!("token-{token}")}})
}

fn monitor(name: &str, seconds: u32, secret: Option<String>) -> Value {
    let mut endpoint = json!({"port": "web", "interval": format!("{seconds}s"), "scrapeTimeout": "10s"});
    if let Some(secret) = secret {
        endpoint["authorization"] = json!({"credentials": {"name": secret, "key": "token"}});
    }
    object("ServiceMonitor", name, json!({"selector": {"matchLabels": {"app": name}}, "endpoints": [endpoint]}))
}

fn rule(name: &str, expression: &str) -> Value {
    object(
        "PrometheusRule",
        name,
        json!({"groups": [{"name": name, "rules": [{"alert": "Down", "expr": expression}]}]}),
    )
}

fn route(name: &str, seconds: u32) -> Value {
    let spec =
        json!({"route": {"receiver": "none", "groupWait": format!("{seconds}s")}, "receivers": [{"name": "none"}]});
    object("AlertmanagerConfig", name, spec)
}

fn workload_change(random: &mut Rng) -> Value {
    let mut term = json!({"topologyKey": "zone"});
    let mut claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    match random.u8(..4) {
        0 => return json!({"retention": format!("{}h", random.u8(1..)), "replicas": random.u8(1..3)}),
        1 => term["namespaceSelector"] = json!({}),
        2 => claim["storageClassName"] = "".into(),
        _ => {}
    }
    json!({
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}],
    })
}

impl Tenants<'_> {
    pub fn create(&self) {
        let chosen = json!({"matchLabels": {"use": "yes"}});
        let prometheus = json!({
            "replicas": 2, "serviceMonitorSelector": chosen, "serviceMonitorNamespaceSelector": chosen,
            "ruleSelector": chosen, "ruleNamespaceSelector": chosen,
        });
        let alertmanager = json!({"alertmanagerConfigSelector": chosen, "alertmanagerConfigNamespaceSelector": chosen});
        let mut items = vec![
            secret("steady", 0),
            rule("steady", "up == 0"),
            route("steady", 30),
            object("Prometheus", "main", prometheus),
            object("Alertmanager", "main", alertmanager),
        ];
        let monitors =
            (0..STEADY_MONITORS).map(|n| monitor(&format!("steady-{n}"), 30, (n % 2 == 0).then(|| "steady".into())));
        items.extend(monitors);
        self.home.apply(json!({"apiVersion": "v1", "kind": "List", "items": items}));
        self.label(&self.home, "yes");
    }

    /// What a generated object must always contain, if it is one that holds configuration.
    pub fn steady_content(&self, name: &str) -> Option<Vec<String>> {
        let home = &self.home.name;
        match name {
            "prometheus-main" => {
                Some((0..STEADY_MONITORS).map(|n| format!("serviceMonitor/{home}/steady-{n}/0")).collect())
            }
            "prometheus-main-rulefiles-0" => Some(vec!["name: steady".into()]),
            "alertmanager-main-generated" => Some(vec![format!("{home}/steady/none")]),
            _ => None,
        }
    }

    /// One change, of which some make an object invalid and some damage what the operator made.
    pub fn edit(&self, random: &mut Rng) {
        let namespace = if random.bool() { &self.home } else { &self.guest };
        let (name, other) = (format!("edited-{}", random.u8(..3)), format!("edited-{}", random.u8(..3)));
        let yes_or_no = if random.u8(..4) == 0 { "no" } else { "yes" };
        let mut object = match random.u8(..16) {
            0..=4 => monitor(&name, random.u32(5..40), random.bool().then_some(other)),
            5 | 6 => secret(&name, random.u32(..)),
            7 => rule(&name, &format!("up {} {}", if random.u8(..4) == 0 { "><" } else { ">" }, random.u8(..))),
            8 => route(&name, random.u32(1..60)),
            9..=11 => {
                let kind = random.choice(["servicemonitor", "secret", "prometheusrule", "alertmanagerconfig"]).unwrap();
                return drop(namespace.kubectl(&["delete", kind, &name, "--ignore-not-found"]));
            }
            12 => return self.label(&self.guest, yes_or_no),
            13 | 14 => {
                let workload = random.choice(["prometheus/main", "alertmanager/main"]).unwrap();
                return self.home.patch(workload, json!({"spec": workload_change(random)}));
            }
            _ => {
                let made =
                    ["service/prometheus-operated", "secret/prometheus-main", "configmap/prometheus-main-rulefiles-0"];
                return drop(self.home.kubectl(&["delete", random.choice(made).unwrap(), "--ignore-not-found"]));
            }
        };
        if object["kind"] != "Secret" {
            object["metadata"]["labels"]["use"] = yes_or_no.into();
        }
        namespace.apply(object);
    }

    /// Deletes the edited objects whose status says that their last good revision runs, and returns their number.
    /// A steady one says so only while its Secret cannot be read.
    pub fn delete_kept(&self) -> usize {
        let in_namespace = |namespace: &Namespace| {
            let mut kept = namespace.list("servicemonitors,prometheusrules,alertmanagerconfigs", "");
            kept.retain(|object| object["status"]["bindings"][0]["runsLastGood"] == true);
            kept.retain(|object| object["metadata"]["name"].as_str().unwrap().starts_with("edited"));
            for object in &kept {
                namespace.delete(&format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', ""));
            }
            kept.len()
        };
        in_namespace(&self.home) + in_namespace(&self.guest)
    }

    fn label(&self, namespace: &Namespace, value: &str) {
        namespace.patch(&format!("namespace/{}", namespace.name), json!({"metadata": {"labels": {"use": value}}}));
    }

    /// All that `narthex render` needs, as the cluster holds it.
    pub fn inputs(&self) -> Value {
        let kinds = "secrets,prometheuses,alertmanagers,servicemonitors,prometheusrules,alertmanagerconfigs";
        let of = |namespace: &Namespace| {
            let objects = namespace.list(kinds, "use").into_iter();
            objects.chain([namespace.get(&format!("namespace/{}", namespace.name))]).collect::<Vec<_>>()
        };
        json!({"apiVersion": "v1", "kind": "List", "items": ([of(&self.home), of(&self.guest)].concat())})
    }
}
