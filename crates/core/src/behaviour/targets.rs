//! The targets that a workload's jobs gain and lose, found by running their relabeling on what discovery would see.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use narthex_api::resource::string_map;
use narthex_api::{Collection, Labels};
use narthex_syntax::json::{entries, items, namespace, text};
use serde_json::Value;

use super::change::{Change, Effect};
use super::scraped::{self, Job, Scraped};
use super::state::Transition;
use super::view::{Discovered, Views, When};
use super::{parse_selector, parts};
use crate::config::mask::mask;
use crate::config::relabel::{Outcome, Pipeline};
use crate::explain::targets::{ADDRESS, Target};
use crate::explain::view::{Answer, ClusterView};
use crate::explain::{matching, targets};
use crate::plan::{Content, Owner};

/// A pipeline's budget is meant for one monitor's targets, and a job sees all those of its namespaces.
const TARGETS_A_PIPELINE: usize = 200;

pub fn compare(transition: &Transition, views: &Views, secrets: &[&str]) -> Vec<Change> {
    let touched = views.namespaces_with_new_targets();
    let mut finder = Finder { views, home: &transition.id.namespace, secrets, found: HashMap::new() };
    let (mut changes, mut known) = (Vec::new(), Vec::new());
    for owner in transition.owners().into_iter().filter(|owner| transition.is_changed(owner) || !touched.is_empty()) {
        let [old, new] = transition.states().map(|state| jobs(state.revisions.get(owner).map(|it| &it.content)));
        for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let (old, new, job) = (old.get(name), new.get(name), name.clone());
            let is_edited = old.map(what_finds_targets) != new.map(what_finds_targets);
            if !is_edited && !new.is_some_and(|job| finder.looks_into(job, &touched)) {
                continue;
            }
            let mut find =
                |job: Option<&Value>, when| job.map_or(Ok(Scraped::new()), |job| finder.scraped(owner, job, when));
            let effect = match find(old, When::Before).and_then(|before| Ok((before, find(new, When::After)?))) {
                Ok((before, after)) if !before.is_empty() || !after.is_empty() => {
                    known.push(Job { owner, name: job, before, after });
                    continue;
                }
                Err(why) if is_edited => Effect::UnknownTargets { job, why },
                Err(_) => continue,
                Ok(_) if !is_edited || new.is_none() => continue,
                Ok(_) if views.is_live() => Effect::NoTargets { job },
                Ok(_) => Effect::UnknownTargets { job, why: "the input has no pod or endpoint that it matches".into() },
            };
            changes.push(transition.change(owner, effect));
        }
    }
    changes.extend(scraped::compare(transition, &known, secrets));
    changes
}

fn jobs(content: Option<&Content>) -> BTreeMap<String, Value> {
    let Some(Content::Jobs(list)) = content else { return BTreeMap::new() };
    let list = parts::parse(&list.text()).unwrap_or_default();
    items(&list).iter().map(|job| (text(&job["job_name"]).to_owned(), job.clone())).collect()
}

fn what_finds_targets(job: &Value) -> (Vec<(&str, &Value)>, &[Value]) {
    let decides =
        |key: &str| key.ends_with("_sd_configs") || ["static_configs", "metrics_path", "params"].contains(&key);
    (entries(job).filter(|(key, _)| decides(key)).collect(), own_rules(job))
}

/// Up to the rules that share targets out among shards, which need each pod's own variables. A variable that is only
/// written into a label, which no rule reads, decides nothing and stays as text.
fn own_rules(job: &Value) -> &[Value] {
    let is_sharding = |rule: &Value| rule["action"] == "hashmod" && rule["target_label"] == "__tmp_hash";
    let rules = items(&job["relabel_configs"]);
    let is_read = |label: &Value| rules.iter().any(|rule| items(&rule["source_labels"]).contains(label));
    let needs_variable = |rule: &Value| {
        let mut with_variable = entries(rule).filter(|(_, value)| value.to_string().contains("$("));
        with_variable.any(|(key, _)| key != "replacement" || is_read(&rule["target_label"]))
    };
    rules.split(|rule| is_sharding(rule) || needs_variable(rule)).next().unwrap_or_default()
}

/// A moment, a role, a namespace, and the label selector that the job gives to the API server.
type Search = (When, String, Option<String>, String);

struct Finder<'a> {
    views: &'a Views<'a>,
    home: &'a str,
    secrets: &'a [&'a str],
    found: HashMap<Search, Answer<Rc<[Target]>>>,
}

impl Finder<'_> {
    fn looks_into(&self, job: &Value, touched: &BTreeSet<&str>) -> bool {
        let discoveries = items(&job["kubernetes_sd_configs"]).iter().filter(|it| it["role"] != "node");
        let mut places = discoveries.flat_map(|discovery| matching::namespaces(discovery, Some(self.home)));
        places.any(|place| place.map_or(!touched.is_empty(), |namespace| touched.contains(namespace)))
    }

    fn scraped(&mut self, owner: &Owner, job: &Value, when: When) -> Answer<Scraped> {
        if let Some((key, _)) =
            entries(job).find(|(key, _)| key.ends_with("_sd_configs") && *key != "kubernetes_sd_configs")
        {
            return Err(format!("only Prometheus can tell what {key} finds"));
        }
        let mut groups: Vec<Rc<[Target]>> = vec![targets::of_static(job).into()];
        for discovery in items(&job["kubernetes_sd_configs"]) {
            for place in matching::namespaces(discovery, Some(self.home)) {
                groups.push(self.discover(discovery, place, when)?);
            }
        }
        let rules = own_rules(job);
        check_is_within_reach(rules, self.views.is_live())?;
        let mut scraped = Scraped::new();
        for targets in groups.iter().flat_map(|group| group.chunks(TARGETS_A_PIPELINE)) {
            let mut pipeline = Pipeline::new(rules);
            for target in targets {
                let outcome =
                    pipeline.apply(first_labels(job, target)).ok_or("its relabeling is too long to follow")?;
                let Outcome::Kept(labels) = outcome else { continue };
                let Some(name) = describe(target, &labels) else { continue };
                let mut shown = Value::from(name.clone());
                mask(&mut shown, self.secrets);
                let is_secret = *owner == Owner::AdditionalJobs;
                let shown = if is_secret { "a target that a Secret describes" } else { text(&shown) };
                scraped.entry(name).or_default().add(shown, labels, is_secret);
            }
        }
        Ok(scraped)
    }

    fn discover(&mut self, discovery: &Value, place: Option<&str>, when: When) -> Answer<Rc<[Target]>> {
        let role = text(&discovery["role"]);
        let kind = match role {
            _ if !discovery["api_server"].is_null() || !discovery["kubeconfig_file"].is_null() => {
                return Err("it looks into another cluster".into());
            }
            "endpoints" | "endpointslice" => Collection::SERVICES,
            "pod" => Collection::PODS,
            "ingress" => Collection::INGRESSES,
            _ => return Err("its role of discovery is not followed here".into()),
        };
        // Endpoints have their Service's labels. The one field that is generated gives each node's agent its own pods.
        let is_followed = |it: &Value| {
            (it["field"].is_null() || it["field"] == "spec.nodeName=$(NODE_NAME)")
                && (it["role"] != "pod" || role == "pod")
        };
        let selectors = items(&discovery["selectors"]);
        let labels =
            Vec::from_iter(selectors.iter().map(|it| text(&it["label"])).filter(|it| !it.is_empty())).join(",");
        let selector = parse_selector(&labels).filter(|_| selectors.iter().all(is_followed));
        let selector = selector.ok_or("the selectors of its discovery are not followed here")?;
        let cluster = Discovered(self.views, when);
        let find = || {
            let mut objects = cluster.list(kind, place)?;
            objects.retain(|it| selector.matches(&string_map(&it["metadata"]["labels"])));
            objects.sort_by(|a, b| namespace(a).cmp(namespace(b)));
            Ok(match kind {
                Collection::SERVICES => targets::of_services(&cluster, &objects, role)?.into(),
                Collection::PODS => objects.iter().flat_map(targets::of_pod).collect(),
                _ => objects.iter().flat_map(targets::of_ingress).collect(),
            })
        };
        let found = self.found.entry((when, role.into(), place.map(Into::into), labels)).or_insert_with(find);
        found.clone().inspect_err(|why| self.views.do_without(why, "targets may be gained or lost unseen"))
    }
}

/// Fails where a label that is not worked out here may decide whether a target is kept, or where it is scraped.
fn check_is_within_reach(rules: &[Value], is_live: bool) -> Answer<()> {
    let mut unknown = BTreeSet::new();
    for rule in rules {
        let mut sources = items(&rule["source_labels"]).iter().map(text);
        if !sources.any(|label| targets::is_beyond_us(label, is_live) || unknown.contains(label)) {
            continue;
        }
        let (action, written) = (text(&rule["action"]).to_lowercase(), text(&rule["target_label"]));
        let is_of_request = [ADDRESS, "__metrics_path__"].contains(&written) || written.starts_with("__param_");
        if action.starts_with("keep") || action.starts_with("drop") || is_of_request {
            return Err("its relabeling depends on a label that only Prometheus knows".into());
        }
        unknown.insert(written);
    }
    Ok(())
}

fn first_labels(job: &Value, target: &Target) -> Labels {
    let path = job["metrics_path"].as_str().unwrap_or("/metrics");
    let parameters = entries(&job["params"]).map(|(name, values)| (format!("__param_{name}"), text(&values[0]).into()));
    let own = [("job", text(&job["job_name"])), ("__metrics_path__", path)].map(|(name, it)| (name.into(), it.into()));
    own.into_iter().chain(parameters).chain(target.labels.clone()).collect()
}

/// As in `pod shop/web-0:8080/metrics`. `None` for a target without an address.
fn describe(target: &Target, labels: &Labels) -> Option<String> {
    let (address, pod) = (labels.get(ADDRESS)?, target.meta("pod_name"));
    let port = address.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map(|(_, port)| format!(":{port}"));
    let place = match pod.is_empty() {
        true => address.clone(),
        false => format!("pod {}/{pod}{}", target.meta("namespace"), port.unwrap_or_default()),
    };
    let path = labels.get("__metrics_path__").map_or("", String::as_str);
    Some(match labels.get("__param_target") {
        Some(probed) => format!("{probed} through {place}{path}"),
        None => format!("{place}{path}"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_filter_behind_a_variable_counts_unless_it_depends_on_it() {
        let set = json!({"target_label": "a", "replacement": "$(POD_NAME)"});
        for (label, regex, followed) in [("b", "x", 2), ("b", "$(SHARD)", 1), ("a", "x", 0)] {
            let filter = json!({"action": "keep", "source_labels": [label], "regex": regex});
            assert_eq!(own_rules(&json!({"relabel_configs": [set, filter]})).len(), followed);
        }
    }
}
