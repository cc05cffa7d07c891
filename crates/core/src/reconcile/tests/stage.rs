//! One workload and a model of the API server, for tests that reconcile step by step.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use narthex_api::{Kind, ObjectId};
use narthex_syntax::json::items;
use narthex_syntax::yaml;
use serde_json::{Value, json};

use crate::config::{SourceId, SourceKind};
use crate::cost::budget::Ledger;
use crate::index::{Index, Unlisted};
use crate::plan::{FragmentPool, Plan};
use crate::reconcile::simulation::api::Api;
use crate::reconcile::{Observed, Reconciled, Reconciler};

pub struct Stage {
    pub workload: ObjectId,
    pub index: Index,
    pub api: Api,
    pub now: Timestamp,
    pub grace: Option<Duration>,
    pub edits: usize,
    /// For the next reconcile alone.
    pub ledger: Option<Ledger>,
}

impl Stage {
    pub fn new(kind: Kind, spec: Value) -> Self {
        let (index, grace) = (Index::new("", Unlisted::Missing), Some(Duration::from_secs(3600)));
        let (workload, now) = (ObjectId::new(kind, "home", "main"), Timestamp::constant(1_800_000_000, 0));
        let mut stage = Self { workload, index, api: Api::default(), now, grace, edits: 0, ledger: None };
        stage.set(spec);
        stage
    }

    /// Sets the workload's spec, with selectors that match everything.
    pub fn set(&mut self, mut spec: Value) {
        let kinds = if self.workload.kind == Kind::Alertmanager {
            &["alertmanagerConfig"][..]
        } else {
            &["serviceMonitor", "scrapeConfig", "rule"]
        };
        for kind in kinds {
            (spec[format!("{kind}Selector")], spec[format!("{kind}NamespaceSelector")]) = (json!({}), json!({}));
        }
        self.apply(self.workload.kind, "home", "main", spec);
    }

    pub fn apply(&mut self, kind: Kind, namespace: &str, name: &str, spec: Value) {
        self.edits += 1;
        let metadata =
            json!({"namespace": namespace, "name": name, "uid": format!("uid-{name}"), "generation": self.edits});
        self.index
            .add_object(&json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": metadata, "spec": spec}));
    }

    pub fn secret(&mut self, namespace: &str, name: &str, file: Option<(&str, &str)>) {
        let data = file.map(|(key, text)| BTreeMap::from([(key.to_owned(), text.as_bytes().to_vec())]));
        self.index.sources.insert(SourceId::new(SourceKind::Secret, namespace, name), data);
    }

    /// With a new reconciler each time, as after a restart.
    pub fn reconciled(&mut self) -> Reconciled {
        let mut reconciler =
            Reconciler::new(self.workload.clone(), Default::default(), FragmentPool::default(), self.grace);
        let (fingerprints, controllers) = self.api.watch();
        let observed = Observed {
            fingerprints,
            controllers,
            pods: Some(Vec::new()),
            ledger: self.ledger.take(),
            now: self.now,
            ..Observed::default()
        };
        let inputs = self.index.inputs(&self.workload).unwrap().unwrap();
        reconciler.reconcile(&inputs, &observed, &mut self.api)
    }

    /// Returns the plan, and its first file.
    pub fn reconcile(&mut self) -> (Plan, Value) {
        let reconciled = self.reconciled();
        assert!(reconciled.is_published, "{:?} {:?}", reconciled.error, reconciled.plan.diagnostics);
        let config = yaml::parse_config(&reconciled.plan.files()[0].1).unwrap();
        (reconciled.plan, config)
    }

    pub fn jobs(&mut self) -> Vec<Value> {
        items(&self.reconcile().1["scrape_configs"]).to_vec()
    }
}

pub fn monitor(endpoint: Value) -> Value {
    json!({"selector": {}, "namespaceSelector": {"any": true}, "sampleLimit": 900, "scrapeClassicHistograms": true, "endpoints": [endpoint]})
}
