//! The metrics and labels of one monitor that weigh most, and the relabeling that drops those that nothing reads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use narthex_api::{Collection, Kind, Labels, ObjectId};
use narthex_syntax::json::{entries, items, text, title};
use narthex_syntax::{label, re2};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::readers::{KnownValues, Readers};
use super::survey::{RULES_PATH, Survey};
use super::{Row, View};
use crate::cost::label_set_key;
use crate::cost::measure::{self, Vector, query_path};
use crate::explain::view::{Answer, Running};
use crate::explain::{ClusterView, counted, existing, few};
use crate::observed::Pod;
use crate::plan::job_owner;
use crate::status::targets::{ACTIVE_PATH, Target};

/// Each target costs a query. Beyond the largest, they are asked about only while they stay within both of these.
const MOST_TARGETS: usize = 50;
const MOST_SERIES: u64 = 200_000;

/// Prometheus makes these itself, so no relabeling drops them.
const OF_THE_SERVER: [&str; 10] = [
    "ALERTS",
    "ALERTS_FOR_STATE",
    "up",
    "scrape_body_size_bytes",
    "scrape_duration_seconds",
    "scrape_sample_limit",
    "scrape_samples_post_metric_relabeling",
    "scrape_samples_scraped",
    "scrape_series_added",
    "scrape_timeout_seconds",
];

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Breakdown {
    /// One for each workload. The rest is of the one in which it has most series.
    pub(super) rows: Vec<Row>,
    pub(super) metrics: Vec<Metric>,
    pub(super) labels: Vec<Label>,
    /// To append to those that the monitor has.
    pub(super) metric_relabelings: Vec<Value>,
    pub(super) notes: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metric {
    pub name: String,
    pub series: u64,
    pub may_be_read: bool,
}

#[derive(Debug, Serialize)]
pub(super) struct Label {
    pub name: String,
    pub values: usize,
    /// Those that have it.
    pub series: u64,
}

/// A monitor's series in one Prometheus.
#[derive(Default)]
struct Census {
    /// For each metric, its series and the labels that are its own.
    metrics: BTreeMap<String, (u64, BTreeSet<String>)>,
    /// For each label that is not a target's, its series and its values.
    labels: BTreeMap<String, (u64, BTreeSet<String>)>,
    asked_targets: usize,
    /// The series of those targets, by Prometheus's reports.
    expected: u64,
    found: u64,
}

/// One of the monitor's targets.
struct Place<'a> {
    pod: &'a Pod,
    labels: &'a Labels,
    /// Those of the pod's other targets.
    neighbours: &'a [Listed],
    series: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    scrape_pool: String,
    labels: Labels,
}

/// `readers` has the dashboards. At most `limit` metrics and labels are named.
pub fn breakdown(cluster: &dyn ClusterView, id: &ObjectId, mut readers: Readers, limit: usize) -> Answer<Breakdown> {
    let object = existing(cluster, Collection::of(id.kind), &id.namespace, &id.name)?;
    let survey = Survey::new(cluster, &[(id.kind, object.clone())], Some(&id.namespace));
    let (mut rows, notes) = survey.rows(View::Monitors);
    rows.sort_by_key(|row| Reverse(row.series));
    let mut result = Breakdown { rows, notes, ..Breakdown::default() };
    let Some(heaviest) = result.rows.first() else {
        return Err(format!("no workload is known to select {id}; `narthex explain` says why"));
    };
    if heaviest.held_back {
        result.notes.insert("it is held back, and the series of the scrapes that fail are missing here".into());
    }
    let workload = survey.members.keys().find(|workload| workload.to_string() == heaviest.workload).cloned();
    let Some(workload) = workload.filter(|workload| workload.kind == Kind::Prometheus) else { return Ok(result) };
    if let Err(why) = result.weigh(&survey, &workload, (id, &object), &mut readers, limit) {
        result.notes.insert(format!("its metrics are not known, since {why}"));
    }
    Ok(result)
}

impl Breakdown {
    fn weigh(
        &mut self,
        survey: &Survey,
        workload: &ObjectId,
        (id, object): (&ObjectId, &Value),
        readers: &mut Readers,
        limit: usize,
    ) -> Answer<()> {
        let servers = survey.servers(workload)?;
        let lists = servers.pods.iter().map(|pod| list(survey.cluster, &servers, pod)).collect::<Answer<Vec<_>>>()?;
        let places = places(survey, &servers, &lists, id)?;
        let recorded = add_rules(survey, readers);
        let census = Census::take(survey.cluster, &servers, &places, &recorded)?;

        if census.asked_targets < places.len() {
            let all = counted(places.len(), "target");
            self.notes.insert(format!("the metrics are those of the largest {} of {all}", census.asked_targets));
        }
        let is_whole = census.found * 20 >= census.expected * 19;
        if !is_whole {
            self.notes.insert(format!(
                "only {} of {} series have their targets' labels; honorLabels or a relabeling has changed the others",
                census.found, census.expected,
            ));
        }
        let keeps_labels = is_whole && survey.members.len() == 1 && !may_rewrite_labels(&object["spec"]);
        let known = if keeps_labels { known_values(&places) } else { KnownValues::new() };
        self.take_heaviest(census, |metric, labels| readers.may_read(metric, labels, &known), limit);

        if !readers.obscure.is_empty() {
            self.notes
                .insert(format!("nothing is proposed, since any metric may be read by {}", few(&readers.obscure)));
        }
        if !self.metric_relabelings.is_empty() {
            let others = "other dashboards, remote write, federation or queries by hand";
            self.notes.insert(format!("before you drop them, check that they are not read by {others}"));
        }
        Ok(())
    }

    fn take_heaviest(&mut self, census: Census, may_be_read: impl Fn(&str, &BTreeSet<String>) -> bool, limit: usize) {
        let mut metrics = Vec::from_iter(census.metrics);
        metrics.sort_by_key(|(_, (series, _))| Reverse(*series));
        for (name, (series, labels)) in metrics.into_iter().take(limit) {
            self.metrics.push(Metric { may_be_read: may_be_read(&name, &labels), name, series });
        }
        let labels = census.labels.into_iter();
        self.labels = labels.map(|(name, (series, values))| Label { name, values: values.len(), series }).collect();
        self.labels.sort_by_key(|label| Reverse((label.values, label.series)));
        self.labels.truncate(limit);

        // No label is dropped: series that differ only in it would collide, and Prometheus would keep one at random.
        let unread: Vec<_> = self.metrics.iter().filter(|it| !it.may_be_read).map(|it| re2::quote(&it.name)).collect();
        if !unread.is_empty() {
            let rule = json!({"action": "drop", "sourceLabels": ["__name__"], "regex": unread.join("|")});
            self.metric_relabelings.push(rule);
        }
    }
}

fn ask<T: for<'de> Deserialize<'de>>(cluster: &dyn ClusterView, servers: &Running, pod: &Pod, path: &str) -> Answer<T> {
    let answer = cluster.fetch(&servers.workload, pod, &servers.workload.web_path(path))?;
    let answer = serde_json::from_str::<measure::Answer<T>>(&answer);
    answer.map(|answer| answer.data).map_err(|_| format!("pod {} does not answer as Prometheus does", pod.name))
}

/// A pod's targets, with all their labels.
fn list(cluster: &dyn ClusterView, servers: &Running, pod: &Pod) -> Answer<Vec<Listed>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Data {
        active_targets: Vec<Listed>,
    }
    ask::<Data>(cluster, servers, pod, ACTIVE_PATH).map(|data| data.active_targets)
}

/// The largest first. A target whose series are not certain to be its own has none.
fn places<'a>(
    survey: &Survey,
    servers: &'a Running,
    lists: &'a [Vec<Listed>],
    id: &ObjectId,
) -> Answer<Vec<Place<'a>>> {
    let mut places = Vec::new();
    for ((pod, neighbours), shard) in servers.pods.iter().zip(lists).zip(survey.measured(servers)?) {
        let size = |target: &Target| Some(target.cost()?.series * target.reading?.sharers);
        let sizes: BTreeMap<_, _> = shard.targets.iter().filter_map(|it| Some((it.labels.key, size(it)?))).collect();
        let own = neighbours.iter().filter(|target| job_owner(&target.scrape_pool).as_ref() == Some(id));
        for labels in BTreeSet::from_iter(own.map(|target| &target.labels)) {
            let series = sizes.get(&label_set_key(labels)).copied().unwrap_or_default();
            places.push(Place { pod, labels, neighbours, series });
        }
    }
    places.sort_by_key(|place| Reverse(place.series));
    Ok(places)
}

/// Adds every rule in the cluster, and those that the monitor's servers have from elsewhere. Returns the metrics that
/// the servers record.
fn add_rules(survey: &Survey, readers: &mut Readers) -> BTreeSet<String> {
    match survey.cluster.list(Collection::of(Kind::PrometheusRule), None) {
        Ok(objects) => {
            objects.iter().for_each(|object| readers.add_rule_object(&title(object), object));
        }
        Err(why) => _ = readers.obscure.insert(format!("a rule that you cannot see ({why})")),
    }
    let mut recorded = BTreeSet::new();
    for workload in survey.members.keys().filter(|workload| workload.kind == Kind::Prometheus) {
        let answers = survey.servers(workload).and_then(|servers| {
            let of_pod = |pod| ask::<Value>(survey.cluster, &servers, pod, RULES_PATH);
            servers.pods.iter().map(of_pod).collect::<Answer<Vec<_>>>()
        });
        let source = format!("a rule of {workload}");
        let Ok(answers) = answers.inspect_err(|why| _ = readers.obscure.insert(format!("{source} ({why})"))) else {
            continue;
        };
        for rule in answers.iter().flat_map(|it| items(&it["groups"])).flat_map(|group| items(&group["rules"])) {
            readers.add_rule(&source, rule);
            recorded.extend((rule["type"] == "recording").then(|| text(&rule["name"]).to_owned()));
        }
    }
    recorded
}

/// Whether a series of this spec can have another `job` or `namespace` than its target.
fn may_rewrite_labels(spec: &Value) -> bool {
    let only_filters = |rule: &Value| ["keep", "drop"].contains(&&*text(&rule["action"]).to_lowercase());
    spec["honorLabels"] == true
        || !items(&spec["metricRelabelings"]).iter().all(only_filters)
        || entries(spec).flat_map(|(_, field)| items(field)).any(may_rewrite_labels)
}

/// Other labels, such as `pod`, change with every rollout.
fn known_values(places: &[Place]) -> KnownValues {
    let values = |label| places.iter().map(|place| place.labels.get(label).cloned()).collect::<Option<_>>();
    ["job", "namespace"].into_iter().filter_map(|label| Some((label, values(label)?))).collect()
}

fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(name, value)| labels.get(name) == Some(value))
}

fn selector(labels: &Labels) -> String {
    let quoted = |text: &str| Value::from(text).to_string();
    let matcher = |(name, value): (&String, &String)| {
        format!("{}={}", if label::is_legacy_name(name) { name.clone() } else { quoted(name) }, quoted(value))
    };
    format!("{{{}}}", Vec::from_iter(labels.iter().map(matcher)).join(","))
}

impl Census {
    fn take(
        cluster: &dyn ClusterView,
        servers: &Running,
        places: &[Place],
        recorded: &BTreeSet<String>,
    ) -> Answer<Self> {
        let mut census = Self::default();
        for place in places.iter().take(MOST_TARGETS).filter(|place| place.series > 0) {
            if census.asked_targets > 0 && census.expected + place.series > MOST_SERIES {
                break;
            }
            census.asked_targets += 1;
            census.expected += place.series;
            // The selector also matches the series of a target that has these labels and more.
            let narrower = place.neighbours.iter().map(|other| &other.labels);
            let narrower: Vec<_> = narrower.filter(|it| *it != place.labels && has_all(it, place.labels)).collect();
            let series: Vector<Labels> = ask(cluster, servers, place.pod, &query_path(&selector(place.labels)))?;
            for mut labels in series.result.into_iter().map(|sample| sample.metric) {
                let name = labels.remove("__name__").unwrap_or_default();
                if !recorded.contains(&name) && !narrower.iter().any(|other| has_all(&labels, other)) {
                    labels.retain(|name, _| !place.labels.contains_key(name));
                    census.add(name, labels);
                }
            }
        }
        Ok(census)
    }

    fn add(&mut self, name: String, own_labels: Labels) {
        self.found += 1;
        if OF_THE_SERVER.contains(&&*name) {
            return;
        }
        let (series, names) = self.metrics.entry(name).or_default();
        *series += 1;
        for (label, value) in own_labels {
            names.insert(label.clone());
            let (series, values) = self.labels.entry(label).or_default();
            *series += 1;
            values.insert(value);
        }
    }
}
