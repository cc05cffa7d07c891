//! A workload's running pods, and the link `loaded`.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use narthex_api::Collection;
use narthex_syntax::json::text;
use serde::Deserialize;
use serde_json::Value;

use super::chain::{Link, few};
use super::selection::Selector;
use super::view::{Answer, ClusterView, Running};
use super::{Subject, condition, labels};
use crate::observed::Pod;
use crate::workload::Workload;

pub const LOADED: &str = "loaded";

/// Each pod costs a request, and a DaemonSet may have thousands.
const MOST_PODS: usize = 32;

pub struct Servers<'a> {
    cluster: &'a dyn ClusterView,
    running: Running,
}

pub fn running(cluster: &dyn ClusterView, workload: &Arc<Workload>) -> Answer<Running> {
    let (wanted, mut pods) = (workload.pod_labels(), Vec::new());
    for pod in cluster.list(Collection::PODS, Some(&workload.resource.id.namespace))? {
        let (labels, meta) = (labels(&pod), ObjectMeta::deserialize(&pod["metadata"]).unwrap_or_default());
        if wanted.iter().all(|(key, value)| labels.get(key) == Some(value)) {
            pods.push(Pod::new(&meta, &pod["spec"], &pod["status"]));
        }
    }
    // A retained shard has no targets, and its alerts reach nobody.
    pods.retain(|pod| pod.is_ready && !pod.is_deleting && workload.shard_of(&pod.controller) < workload.shards());
    if pods.len() > MOST_PODS {
        return Err(format!("it runs {} pods, and at most {MOST_PODS} are asked", pods.len()));
    }
    Ok(Running { workload: workload.clone(), pods })
}

impl<'a> Servers<'a> {
    pub fn of(subject: &Subject<'a>, selector: &Selector) -> Answer<Self> {
        Ok(Self { cluster: subject.cluster, running: running(subject.cluster, selector.workload(subject)?)? })
    }

    /// Those that should run the subject's rules, with their shard where that is only one.
    pub fn evaluating(subject: &Subject<'a>, selector: &Selector) -> Answer<(Self, Option<u32>)> {
        let mut servers = Self::of(subject, selector)?;
        let Running { workload, pods } = &mut servers.running;
        let Some(shard) = workload.shard_of_tenant(&subject.resource.id.namespace) else { return Ok((servers, None)) };
        let reconciled = condition(&selector.status, "Reconciled");
        if reconciled["reason"] == "WaitingForPods" && text(&reconciled["message"]).contains("spec.shards") {
            return Err("the number of shards is changing, and its namespace may be on its way to another".into());
        }
        pods.retain(|pod| workload.shard_of(&pod.controller) == shard);
        Ok((servers, Some(shard)))
    }

    /// What each pod answers, by its name.
    pub fn ask_all(&self, path: &str) -> Answer<Vec<(&str, Value)>> {
        self.running.pods.iter().map(|pod| Ok((&*pod.name, self.ask(pod, path)?))).collect()
    }

    /// What one pod of each shard answers.
    pub fn ask_shards(&self, path: &str) -> Answer<Vec<Value>> {
        self.running.one_of_each_shard().map(|pod| self.ask(pod, path)).collect()
    }

    fn ask(&self, pod: &Pod, path: &str) -> Answer<Value> {
        let workload = &self.running.workload;
        let body = self.cluster.fetch(workload, pod, &workload.web_path(path))?;
        serde_json::from_str(&body).map_err(|_| format!("pod {} does not answer {path} with JSON", pod.name))
    }
}

pub fn is_ready(pod: &Value) -> bool {
    condition(&pod["status"], "Ready")["status"] == "True"
}

/// `has_it` says whether a pod's answer names the subject. Whether that is its latest revision, only the statuses tell.
pub fn loaded(
    subject: &Subject,
    selector: &Selector,
    answers: &Answer<Vec<(&str, Value)>>,
    has_it: impl Fn(&Value) -> bool,
) -> Link {
    let workload = selector.id.as_ref().map_or("the workload".into(), ToString::to_string);
    let config = condition(&selector.status, "ConfigLoaded");
    if config["reason"] == "LoadFailed" && subject.cluster.is_live() {
        let finding = format!("{workload} cannot load its latest configuration: {}", text(&config["message"]));
        return Link::broken(LOADED, finding, "mend what that names; until then the last good one runs");
    }
    let answers = match answers {
        Ok(answers) if answers.is_empty() => {
            return Link::broken(LOADED, format!("{workload} has no ready pod"), "run `narthex explain` on it");
        }
        Ok(answers) => answers,
        Err(why) => return Link::unchecked(LOADED, why),
    };
    let seen = &condition(&selector.binding, "Accepted")["observedGeneration"];
    let lacking: Vec<_> = answers.iter().filter(|(_, answer)| !has_it(answer)).map(|(pod, _)| pod).collect();
    let look_at_operator = "check that the operator runs and watches this namespace, and read its log";
    if seen.as_i64().is_some_and(|seen| seen < subject.resource.generation) {
        Link::broken(LOADED, "the operator has not seen the latest change", look_at_operator)
    } else if config["reason"] == "Loading" {
        Link::unchecked(LOADED, format!("a change is on its way: {}", text(&config["message"])))
    } else if lacking.is_empty() {
        Link::ok(LOADED, format!("in {}", few(answers.iter().map(|(pod, _)| pod))))
    } else {
        let fix =
            if seen.is_null() { look_at_operator } else { "wait a moment, or read the log of config-reloader there" };
        Link::broken(LOADED, format!("not in {}", few(lacking)), fix)
    }
}
