mod notifications;
mod series;
mod ways;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use narthex_api::status::{Paging, Way};
use narthex_api::{Kind, ObjectId, Resource};
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::notifications::{Count, History};
use super::{AlertRule, Alertmanager, Config, Held, Matches, Outbound, Prometheus, Router, Silence, follow};
use crate::status::alerting::Alerting;
use crate::status::{Seen, rules};
use crate::workload::Workload;

const ADDRESS: [u8; 4] = [10, 0, 0, 1];

/// A Tuesday.
fn now() -> Timestamp {
    "2026-12-29T10:30:00Z".parse().unwrap()
}

fn bytes(value: Value) -> Vec<u8> {
    value.to_string().into()
}

fn config(text: &str) -> Arc<Config> {
    Config::decode(&bytes(json!({"config": {"original": text}})), None).unwrap()
}

/// A Prometheus with these rules of `shop/rules`, as its API lists them.
fn prometheus(spec: Value, rules: &[Value]) -> Prometheus {
    let resource = |kind, namespace, name, spec| {
        let object = json!({"metadata": {"namespace": namespace, "name": name, "uid": "1"}, "spec": spec});
        Arc::new(Resource::from_object(kind, &object))
    };
    let workload = Workload::decode(resource(Kind::Prometheus, "ops", "main", spec)).unwrap();
    let answer = json!({"data": {"groups": [{"name": "g", "file": "/0/shop-rules-1.yaml", "rules": rules}]}});
    let owners = [resource(Kind::PrometheusRule, "shop", "rules", json!({}))];
    let loaded = "
global: {external_labels: {cluster: eu, replica: a}}
scrape_configs:
- this is not read
alerting:
  alert_relabel_configs:
  - {action: labeldrop, regex: replica}
  - {action: drop, source_labels: [stage], regex: test}
  alertmanagers:
  - alert_relabel_configs: [{action: replace, source_labels: [owner], regex: (.+), target_label: team}]";
    Prometheus {
        rules: AlertRule::by_owner(&workload, &owners, &rules::decode(&bytes(answer)).unwrap()),
        outbound: Outbound::decode(&bytes(json!({"data": {"yaml": loaded}}))).unwrap(),
        hosts: [Some(IpAddr::from(ADDRESS))].into(),
        had_hosts: false,
        alerting: Alerting::Delivered,
    }
}

fn idle(query: &str, labels: &str) -> Value {
    json!({"type": "alerting", "name": "Down", "query": query, "labels": yaml::parse_config(labels).unwrap()})
}

/// With an alert for each set of labels.
fn firing(name: &str, alerts: &[&str]) -> Value {
    let alert = |labels: &&str| {
        let mut labels = yaml::parse_config(labels).unwrap();
        labels["alertname"] = name.into();
        json!({"labels": labels, "state": "firing"})
    };
    json!({"type": "alerting", "name": name, "query": "up == 0", "alerts": Vec::from_iter(alerts.iter().map(alert))})
}

/// In it the webhooks of receivers whose names end in `gone` fail, and all others succeed.
fn alertmanager(text: &str, held: &[&str]) -> Alertmanager {
    let config = config(text);
    let held = held.iter().map(
        |labels| json!({"labels": yaml::parse_config(labels).unwrap(), "receivers": [], "status": {"state": "active"}}),
    );
    let held = Held::decode(&bytes(held.collect())).unwrap();
    let silence = |state, value| {
        let matchers = json!([{"name": "pod", "value": value, "isRegex": true}]);
        json!({"id": "abc", "endsAt": "noon", "comment": "private", "status": {"state": state}, "matchers": matchers})
    };
    let silences = Silence::decode(&bytes(json!([silence("active", "quiet-.*"), silence("expired", ".*")]))).unwrap();
    let count = |(name, _): (&str, _)| {
        let failed = name.ends_with("gone");
        let failures = BTreeMap::from_iter(failed.then(|| ("clientError".into(), 1.0)));
        (
            (name.into(), "webhook".into()),
            Count { requests: 1.0, failed_requests: failed.into(), failures, ..Count::default() },
        )
    };
    let counters = [(String::new(), config.routing.receivers("").map(count).collect())].into();
    let outcomes = History::default().judge(&config.routing, &held, counters, now());
    let router = Seen::Known(Arc::new(Router::new(config, silences, held, outcomes)));
    Alertmanager { id: ObjectId::new(Kind::Alertmanager, "ops", "main"), addresses: vec![ADDRESS.into()], router }
}

fn paging(prometheus: &Prometheus, alertmanagers: &[Alertmanager]) -> Paging {
    let (owner, rules) = &prometheus.rules[0];
    follow(owner, rules, prometheus, &Matches::default(), alertmanagers, now()).unwrap()
}

/// Where it ends, in a line.
fn verdict(way: &Way) -> String {
    let step = way.obstacle().or(way.steps.last()).unwrap();
    format!("{:?} {}: {}", step.state, step.link.name(), step.finding)
}
