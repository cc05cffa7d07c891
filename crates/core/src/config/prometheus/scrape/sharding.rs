//! The rules with which each shard keeps its own part of the targets. The sidecar fills in `$(SHARD)` and its kin.

use narthex_api::Kind;
use narthex_api::prometheus::CommonSpec;
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::json::{items, text};
use serde_json::{Value, json};

use super::rules::{drop_label, extract, keep, replace, set};
use super::{ladder, probe};
use crate::config::prometheus::shards::{self, ShardCounts, Tenants};
use crate::config::prometheus::value::topology;
use crate::config::{Scope, Setting};
use crate::options::Options;

const HASH: &str = "__tmp_hash";
const ZONE: &str = "__tmp_topology";
const CURRENT_SHARD: &str = "__tmp_current_shard";
/// A target's shard, and during a handover its next one.
const OWNERS: [&str; 2] = ["__tmp_owner_shard", "__tmp_next_owner_shard"];
/// A pod's shard, among all or within its zone.
const VARIABLES: [&str; 2] = ["SHARD", "INZONE_SHARD"];
/// A target with this label goes to every shard.
const OPT_OUT: &str = "__tmp_disable_sharding";

/// The default writes no rules, as for a DaemonSet.
#[derive(Default, PartialEq)]
pub struct Sharding {
    counts: Option<ShardCounts>,
    stable_from: Option<u32>,
    tenants: Option<Tenants>,
    /// Whether a shard that was scaled away may live on to serve queries, and must then scrape nothing.
    retains: bool,
    topology: Option<Topology>,
}

#[derive(PartialEq)]
struct Topology {
    zones: u32,
    /// Kubernetes copies a Node's zone to its Pods since 1.35.
    pods_have_zone: bool,
}

impl Sharding {
    pub fn new(kind: Kind, common: &CommonSpec, options: &Options, scope: &Scope) -> Result<Self> {
        // The rules list every shard, and jobs are rendered before the pods are checked.
        let shards = common.shards.unwrap_or(1).max(1).unsigned_abs();
        shards::check(common, shards, scope)?;
        let zones = topology(common, options).map(|topology| topology.values.len() as u32).filter(|zones| *zones > 0);
        Ok(Self {
            counts: Some(ShardCounts::only(shards)),
            stable_from: shards::stable_from(common),
            tenants: Tenants::of(common),
            retains: kind == Kind::Prometheus && options.gates.shard_retention,
            topology: zones.map(|zones| Topology { zones, pods_have_zone: options.pod_topology_labels }),
        })
    }

    /// For the shards that run, which may not be those of the spec yet.
    pub fn set_counts(&mut self, running: ShardCounts) {
        // Beyond two, how many exist changes no job, and must not have them all rendered again.
        let existing = running.existing.max(running.scraping()).min(2);
        self.counts = self.counts.map(|_| ShardCounts { existing, ..running });
    }

    pub fn needs_node_labels(&self) -> bool {
        self.topology.as_ref().is_some_and(|topology| !topology.pods_have_zone)
    }

    /// Splits by a label's value, unless the job's namespace has a shard of its own.
    fn rules(&self, label: &str, namespace: Option<&str>) -> Vec<Value> {
        let mut rules = Vec::new();
        let Some(counts) = self.counts else { return rules };
        if self.retains {
            let active: Vec<_> = (0..counts.scraping()).map(|shard| shard.to_string()).collect();
            rules.extend([replace(set(CURRENT_SHARD, "$(SHARD)")), keep(&[CURRENT_SHARD], active.join("|"))]);
        }
        let (mut shards, mut variable, mut base) = (vec![counts.serving, counts.next], "SHARD", self.stable_from);
        let of_tenant = |shards: &u32| self.tenants.as_ref()?.owner(namespace?, *shards);
        if let Some(mut owners) = shards.iter().map(of_tenant).collect::<Option<Vec<_>>>() {
            owners.dedup();
            rules.extend(OWNERS.iter().zip(&owners).map(|(label, owner)| set(label, &owner.to_string()).into_value()));
            rules.extend([keep_owners(owners.len(), variable), forget_owners()]);
            return rules;
        }
        if let Some(Topology { zones, pods_have_zone }) = self.topology {
            let kind = if pods_have_zone { "pod" } else { "node" };
            let [zone, present] = ["label", "labelpresent"]
                .map(|it| format!("__meta_kubernetes_{kind}_{it}_topology_kubernetes_io_zone"));
            rules.extend([
                fill(&["__meta_kubernetes_endpointslice_endpoint_zone", ZONE], "(.+);", ZONE),
                fill(&[&zone, &present, ZONE], "(.+);true;", ZONE),
                keep_own(ZONE, "TOPOLOGY_ZONE"),
            ]);
            shards.iter_mut().chain(&mut base).for_each(|count| *count = (*count / zones).max(1));
            variable = "INZONE_SHARD";
        }
        rules.push(fill(&[label, HASH], "(.+);", HASH));
        shards.dedup();
        if shards == [base.unwrap_or(shards[0])] {
            rules.extend(ladder::rules(HASH, shards[0], shards[0], HASH));
            rules.push(keep_own(HASH, variable));
        } else {
            for (owner, &count) in OWNERS.iter().zip(&shards) {
                rules.extend(ladder::rules(HASH, base.unwrap_or(count), count, owner));
            }
            rules.extend([keep_owners(shards.len(), variable), own_hash(variable), forget_owners()]);
        }
        rules
    }

    /// Appends the rules to a job's own. An additional job has no namespace.
    pub fn split(&self, mut job: Value, label: &str, namespace: Option<&str>) -> Value {
        match &mut job["relabel_configs"] {
            Value::Array(rules) => rules.extend(self.rules(label, namespace)),
            none => *none = self.rules(label, namespace).into(),
        }
        job
    }

    /// Warns of a finished job that reaches all its targets through one address, by which they are then split.
    pub fn report_one_shard(&self, job: &Value, path: &str, scope: &mut Scope) {
        let rules = items(&job["relabel_configs"]);
        let writing = |label: &'static str| rules.iter().filter(move |rule| rule["target_label"] == label);
        let is_fixed =
            |rule: &Value| rule["regex"].is_null() && rule["replacement"].as_str().is_some_and(|it| !it.contains('$'));
        let is_proxied = self.counts.is_some_and(|counts| counts.scraping() > 1)
            && writing("__address__").next_back().is_some_and(is_fixed)
            && writing("__param_target").any(|rule| !is_fixed(rule));
        let is_by_address =
            writing(HASH).next().is_some_and(|rule| rule["source_labels"] == json!(["__address__", HASH]));
        if is_proxied && is_by_address && writing(OPT_OUT).next().is_none() {
            let message = "gives all its targets one address, by which shards split them, so one shard scrapes all";
            let hint = format!("add a relabeling from __param_target to {HASH}");
            scope.report(Diagnostic::warning(Code::OneShard, path, message).hint(hint));
        }
    }

    /// For a job whose author may have split it already.
    pub fn split_unless_done(&self, job: Value, namespace: Option<&str>) -> Value {
        let is_alone = self.counts.is_none_or(|counts| counts.existing < 2);
        let is_done = is_alone || items(&job["relabel_configs"]).iter().any(|rule| rule["action"] == "hashmod");
        if is_done { job } else { self.split(job, "__address__", namespace) }
    }
}

/// Takes away the rules that [`Sharding::split`] or upstream has appended. Returns the label that they split by.
pub fn unsplit(job: &mut Value) -> Option<String> {
    let is_probe = text(&job["job_name"]).starts_with("probe/");
    let rules = job.get_mut("relabel_configs")?.as_array_mut()?;
    let first_source = |rule: &Value| text(&rule["source_labels"][0]).to_owned();
    if rules.pop_if(|rule| *rule == forget_owners()).is_some() {
        rules.pop_if(|rule| VARIABLES.into_iter().any(|variable| *rule == own_hash(variable)));
    }
    let [.., hash, last] = &rules[..] else { return None };
    let is_last = |rule: fn(&str) -> Value| VARIABLES.into_iter().any(|it| *last == rule(it));
    let mut label = first_source(hash);
    if is_last(|variable| keep_own(HASH, variable)) && hash["action"] == "hashmod" {
        rules.truncate(rules.len() - 2);
    } else if is_last(|variable| keep_owners(1, variable)) || is_last(|variable| keep_owners(2, variable)) {
        rules.pop();
        let is_step = |rule: &mut Value| [OWNERS[0], OWNERS[1], ladder::DICE].contains(&text(&rule["target_label"]));
        while let Some(step) = rules.pop_if(is_step) {
            label = first_source(&step);
        }
    } else {
        return None;
    }
    if label == HASH {
        label = first_source(&rules.pop()?);
    } else if label.is_empty() {
        // A tenant's rules name its shard, and hash nothing.
        label = if is_probe { probe::TARGET } else { "__address__" }.into();
    }
    if rules.last() == Some(&keep_own(ZONE, "TOPOLOGY_ZONE")) {
        rules.truncate(rules.len().saturating_sub(3));
    }
    if rules.last().is_some_and(|rule| first_source(rule) == CURRENT_SHARD) {
        rules.truncate(rules.len().saturating_sub(2));
    }
    Some(label)
}

/// Gives the last of the sources a value, unless the user's rules did.
fn fill(sources: &[&str], regex: &str, target: &str) -> Value {
    replace(extract(sources, regex, target, "$1"))
}

fn keep_own(label: &str, variable: &str) -> Value {
    keep(&[label, OPT_OUT], format!("$({variable});|.+;.+"))
}

/// Prometheus starts a target anew when any of its labels changes, even a temporary one. With this rule and
/// [`own_hash`], a target that stays on its shard has the same labels at every number of shards.
fn forget_owners() -> Value {
    drop_label(&[OWNERS[0], OWNERS[1], ladder::DICE].join("|"))
}

/// What the plain `hashmod` leaves on the targets that a shard keeps.
fn own_hash(variable: &str) -> Value {
    set(HASH, &format!("$({variable})")).into_value()
}

/// Keeps the targets that this shard has by the first of [`OWNERS`], or by both.
fn keep_owners(count: usize, variable: &str) -> Value {
    if count == 1 {
        return keep_own(OWNERS[0], variable);
    }
    keep(&[OWNERS[0], OWNERS[1], OPT_OUT], format!("$({variable});.+;|.+;$({variable});|.+;.+;.+"))
}
