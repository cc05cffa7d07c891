//! The people who edit a workload and its objects, well and badly.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fastrand::Rng;
use jiff::Timestamp;
use narthex_api::{Kind, ObjectId};
use serde_json::{Value, json};

use super::SECRET_GRACE;
use super::shards::{INTERVAL, MOST_SHARDS};
use crate::config::{SourceId, SourceKind};
use crate::index::{Index, Inputs, Unlisted};

const NAMESPACE: &str = "team";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quality {
    Sound,
    /// Our checks reject it.
    Invalid,
    /// Only the server refuses it.
    Poisoned,
    /// It loads in one of the two versions.
    ForOneVersion,
}

/// Every revision of an object has its `mark` in a part that any version loads.
pub struct Object {
    pub id: ObjectId,
    pub mark: String,
    pub generation: usize,
    pub quality: Quality,
    pub has_worked: bool,
    /// Whether some revision of it has used the Secret of its own name.
    uses_secret: bool,
    /// When its Secret was deleted, if it has been since the object last worked.
    secret_gone_at: Option<Timestamp>,
    pub has_secret: bool,
}

impl Object {
    /// Whether it would be a loss if no revision of it ran.
    pub fn must_run(&self, now: Timestamp) -> bool {
        let is_revoked = self.uses_secret
            && self
                .secret_gone_at
                .is_some_and(|gone_at| gone_at + SECRET_GRACE <= now + std::time::Duration::from_secs(1));
        self.has_worked && !is_revoked
    }

    /// Only its newest revision has this.
    pub fn newest_mark(&self) -> String {
        format!("{}_at_{}", self.mark, self.generation)
    }
}

pub struct Tenants {
    kind: Kind,
    index: Index,
    pub spec: Value,
    pub objects: BTreeMap<String, Object>,
    edits: usize,
}

impl Tenants {
    pub fn new(kind: Kind) -> Self {
        let spec = match kind {
            Kind::Alertmanager => {
                json!({"version": "v0.27.0", "alertmanagerConfigSelector": {}, "silenceSelector": {}})
            }
            _ => {
                json!({"version": "v2.53.3", "serviceMonitorSelector": {}, "ruleSelector": {}, "alertOverrideSelector": {}})
            }
        };
        let mut tenants =
            Self { kind, index: Index::new("", Unlisted::Missing), spec, objects: BTreeMap::new(), edits: 0 };
        tenants.spec["replicas"] = 2.into();
        tenants.apply_workload();
        tenants
    }

    pub fn workload(&self) -> ObjectId {
        ObjectId::new(self.kind, NAMESPACE, "main")
    }

    pub fn inputs(&self) -> Inputs {
        self.index.inputs(&self.workload()).unwrap().unwrap()
    }

    pub fn have_worked(&mut self, marks: BTreeSet<String>) {
        self.objects.values_mut().for_each(|object| object.has_worked |= marks.contains(&object.mark));
    }

    fn apply(&mut self, id: &ObjectId, uid: &str, spec: Value) {
        let metadata = json!({"namespace": NAMESPACE, "name": id.name, "uid": uid, "generation": self.edits});
        self.index.add_object(
            &json!({"apiVersion": id.kind.api_version(), "kind": id.kind, "metadata": metadata, "spec": spec}),
        );
    }

    fn apply_workload(&mut self) {
        self.apply(&self.workload(), "main", self.spec.clone());
    }

    /// Returns what was done.
    pub fn edit(&mut self, random: &mut Rng, now: Timestamp) -> String {
        self.edits += 1;
        let kinds = if self.kind == Kind::Alertmanager {
            &[Kind::AlertmanagerConfig][..]
        } else {
            &[Kind::ServiceMonitor, Kind::PrometheusRule]
        };
        let kind = match random.u8(..6) {
            0 if self.kind == Kind::Alertmanager => return self.edit_silence(random),
            0 => Kind::AlertOverride,
            _ => *random.choice(kinds).unwrap(),
        };
        let name = format!("{}{}", kind.short_name(), random.u8(..7));
        match (random.u8(..20), self.objects.get_mut(&name)) {
            (0..3, _) => self.edit_workload(random),
            (3, Some(object)) => {
                self.index.remove(&object.id);
                self.objects.remove(&name);
                format!("deletes {name}")
            }
            (4, Some(object)) if object.uses_secret => {
                (object.has_secret, object.secret_gone_at) = (false, object.secret_gone_at.or(Some(now)));
                self.index.sources.remove(&SourceId::new(SourceKind::Secret, NAMESPACE, &name));
                format!("deletes the Secret of {name}")
            }
            _ => self.edit_object(ObjectId::new(kind, NAMESPACE, &name), random),
        }
    }

    /// No file holds it, so it must disturb nothing. [`crate::silences`] has the model of its own way.
    fn edit_silence(&mut self, random: &mut Rng) -> String {
        let pattern = random.choice(["a", "b", "("]).unwrap();
        let matchers = json!([{"name": "a", "matchType": "=~", "value": pattern}]);
        let spec = json!({"matchers": matchers, "comment": "mark_of_no_file", "endsAt": "2999-01-01T00:00:00Z"});
        self.apply(&ObjectId::new(Kind::Silence, NAMESPACE, "quiet"), "uid-quiet", spec);
        format!("silences {pattern}")
    }

    pub fn set_strategy(&mut self, strategy: Value) {
        (self.spec["shardingStrategy"], self.spec["scrapeInterval"]) = (strategy, INTERVAL.into());
        self.apply_workload();
    }

    /// As an autoscaler does, whatever is under way.
    pub fn scale(&mut self, random: &mut Rng) -> String {
        self.edits += 1;
        self.spec["shards"] = random.u32(1..=MOST_SHARDS).into();
        self.apply_workload();
        format!("scales to {} shards", self.spec["shards"])
    }

    fn edit_workload(&mut self, random: &mut Rng) -> String {
        let (field, values) = match (self.kind, random.u8(..5)) {
            (Kind::Alertmanager, _) => ("version", json!(["v0.27.0", "v0.33.1"])),
            (_, 0 | 1) => ("version", json!(["v2.53.3", "v3.5.3"])),
            (_, 2 | 3) => ("shards", json!([1, 2, 3])),
            _ => ("enforcedNamespaceLabel", json!(["", "tenant"])),
        };
        self.spec[field] = random.choice(values.as_array().unwrap()).unwrap().clone();
        self.apply_workload();
        format!("sets {field} to {}", self.spec[field])
    }

    fn edit_object(&mut self, id: ObjectId, random: &mut Rng) -> String {
        let quality = [Quality::Invalid, Quality::Invalid, Quality::Poisoned, Quality::ForOneVersion]
            .get(random.usize(..12))
            .copied();
        let (quality, name, generation) = (quality.unwrap_or(Quality::Sound), id.name.to_string(), self.edits);
        let object = self.objects.entry(name.clone()).or_insert_with(|| Object {
            id: id.clone(),
            mark: format!("mark_{name}_{generation}"),
            generation,
            quality,
            has_worked: false,
            uses_secret: false,
            secret_gone_at: None,
            has_secret: true,
        });
        let may_use_secret = !matches!(id.kind, Kind::PrometheusRule | Kind::AlertOverride);
        let uses_secret = may_use_secret && random.u8(..3) == 0;
        (object.generation, object.quality, object.has_secret) = (generation, quality, true);
        object.uses_secret |= uses_secret;

        let noise: String = (0..random.usize(..4000)).map(|_| random.uppercase()).collect();
        let poison = match random.bool() {
            _ if quality != Quality::Poisoned => String::new(),
            true if id.kind == Kind::ServiceMonitor => format!("poison_serviceMonitor/{NAMESPACE}/{name}/0"),
            _ => "poison_".into(),
        };
        let text = format!("{}-{}-{poison}-{noise}", object.mark, object.newest_mark());
        let tls = if uses_secret { json!({"ca": {"secret": {"name": name, "key": "ca"}}}) } else { json!({}) };
        let (uid, spec) = (object.mark.clone(), spec_of(id.kind, quality, &text, tls, random));
        if may_use_secret {
            let certificate = format!("{}{}", "#\n".repeat(random.usize(..2000)), *CERTIFICATE);
            let data = BTreeMap::from([("ca".to_owned(), certificate.into_bytes())]);
            self.index.sources.insert(SourceId::new(SourceKind::Secret, NAMESPACE, &name), Some(data));
        }
        self.apply(&id, &uid.replace("mark_", "uid-"), spec);
        format!("edits {name} to generation {generation}: {quality:?}, {} bytes, TLS: {uses_secret}", text.len())
    }
}

static CERTIFICATE: LazyLock<String> = LazyLock::new(|| {
    // Its keys are random, but an Ed25519 certificate always has the same length.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let mut parameters = rcgen::CertificateParams::default();
    parameters.serial_number = Some(1.into());
    parameters.self_signed(&key).unwrap().pem()
});

/// The annotation that an AlertOverride with this newest mark gives to every rule.
pub fn stamp(newest_mark: &str) -> String {
    newest_mark.replace("mark_", "stamp_") + "_"
}

fn spec_of(kind: Kind, quality: Quality, text: &str, tls: Value, random: &mut Rng) -> Value {
    let (is_invalid, is_for_one) = (quality == Quality::Invalid, quality == Quality::ForOneVersion);
    match kind {
        Kind::ServiceMonitor => {
            let timeout = if is_invalid { "1h" } else { "5s" };
            let endpoint =
                json!({"port": "web", "path": format!("/{text}"), "scrapeTimeout": timeout, "tlsConfig": tls});
            let mut spec = json!({"selector": {}, "endpoints": [endpoint]});
            if is_for_one {
                (spec["scrapeClassicHistograms"], spec["fallbackScrapeProtocol"]) =
                    (true.into(), "PrometheusProto".into());
            }
            spec
        }
        Kind::PrometheusRule => {
            let other = if is_invalid {
                "sum("
            } else if is_for_one {
                "holt_winters(up[5m], 0.5, 0.5)"
            } else {
                "up"
            };
            let filler = "x".repeat(random.usize(..3500));
            let rules = json!([{"alert": "A", "expr": "up", "annotations": {"a": text, "b": filler}}, {"alert": "B", "expr": other}]);
            json!({"groups": [{"name": "g", "rules": rules}]})
        }
        Kind::AlertOverride => {
            // Its marks stay out of the rules, whose last good revision may outlast it. The rules get its stamp.
            let stamp = stamp(text.split('-').nth(1).unwrap());
            let wait = if is_invalid { "999999y" } else { "1m" };
            json!({"rules": [{"alert": text, "for": wait}, {"alert": "A", "annotations": {stamp: "x"}}]})
        }
        _ => {
            let webhook = json!({"url": format!("http://receiver/{text}"), "httpConfig": {"tlsConfig": tls}});
            let mut receiver = json!({"name": "r", "webhookConfigs": [webhook]});
            if is_for_one {
                receiver["telegramConfigs"] = json!([{"chatID": 1, "botTokenFile": "/token", "messageThreadID": 1}]);
            }
            let inhibit =
                json!([{"sourceMatch": [{"name": "a", "value": "b"}], "targetMatch": [{"name": "c", "value": "d"}]}]);
            json!({"route": {"receiver": if is_invalid { "other" } else { "r" }}, "receivers": [receiver], "inhibitRules": inhibit})
        }
    }
}
