//! The chain of the four scrape kinds, from their rendered jobs to the last scrape.

use std::collections::BTreeMap;

use narthex_api::resource::string_map;
use narthex_api::status::Targets;
use narthex_api::{Collection, Kind, Labels};
use narthex_syntax::json::{entries, items, scalar_text, text};
use narthex_syntax::url::escape;
use serde_json::Value;

use super::chain::{Chain, Link, counted, few};
use super::selection::Selector;
use super::servers::{LOADED, Servers, loaded};
use super::targets::{self, ADDRESS, Target};
use super::view::{Access, Answer, place};
use super::{Subject, matching, reported};
use crate::config::prometheus::scrape::{self, Provenance, Reason};
use crate::config::relabel::{Outcome, Pipeline};

const PERMISSION: &str = "permission";
const RELABELING: &str = "relabeling";
const SCRAPED: &str = "scraped";
const NO_TARGET: &str = "Prometheus has no target for it";
const NOT_SCRAPED_YET: &str = "the first scrape is yet to come";

/// One job, with the part of the spec that it comes from.
struct Job<'a> {
    rendered: &'a scrape::Job,
    config: &'a Value,
    spec: &'a Value,
    /// Those of the matching objects, where they can be worked out.
    targets: Option<Answer<Vec<Target>>>,
}

/// The jobs whose links have held so far. One that breaks leaves the others to go on.
struct Jobs<'a, 'c> {
    alive: Vec<Job<'a>>,
    are_several: bool,
    chain: &'c mut Chain,
}

impl<'a> Jobs<'a, '_> {
    fn check(&mut self, mut link: impl FnMut(&mut Job<'a>) -> Option<Link>) {
        self.alive.retain_mut(|job| {
            let part =
                if self.are_several { job.rendered.path.trim_start_matches("spec.").to_owned() } else { String::new() };
            link(job).is_none_or(|link| self.chain.add(link.about(&part)))
        });
    }

    fn check_together(&mut self, link: impl FnOnce(&[Job<'a>]) -> Option<Link>) {
        if !self.alive.is_empty() && link(&self.alive).is_some_and(|link| !self.chain.add(link)) {
            self.alive.clear();
        }
    }
}

pub fn follow<'a>(subject: &'a Subject, selector: &Selector, configs: &'a [scrape::Job], chain: &mut Chain) {
    if configs.is_empty() {
        chain.add(Link::broken("port", "it lists no endpoint, so it makes no job", "add one, with the port to scrape"));
        return;
    }
    let (kind, spec) = (subject.resource.id.kind, &subject.object["spec"]);
    let job = |(index, rendered): (usize, &'a scrape::Job)| {
        let spec = match kind {
            Kind::ServiceMonitor => &spec["endpoints"][index],
            Kind::PodMonitor => &spec["podMetricsEndpoints"][index],
            _ => spec,
        };
        let config = &rendered.config;
        let is_static = !entries(config).any(|(key, _)| key.ends_with("_sd_configs"));
        Job { rendered, config, spec, targets: is_static.then(|| Ok(targets::of_static(config))) }
    };
    let mut jobs = Jobs { alive: configs.iter().enumerate().map(job).collect(), are_several: configs.len() > 1, chain };
    find_targets(subject, &mut jobs);
    jobs.check_together(|jobs| permission(subject, selector, jobs.first()?.config));

    let servers = Servers::of(subject, selector);
    let servers = servers.as_ref().map_err(String::clone);
    jobs.check(|job| relabeling(subject, job, &servers));
    jobs.check_together(|jobs| {
        let answers = servers.clone().and_then(|servers| servers.ask_all("/api/v1/status/config"));
        Some(loaded(subject, selector, &answers, |answer| {
            let names = text(&answer["data"]["yaml"]).lines().filter_map(|line| line.strip_prefix("- job_name: "));
            let names: Vec<_> = names.map(|name| name.trim_matches(['\'', '"'])).collect();
            jobs.iter().all(|job| names.contains(&job.name()))
        }))
    });
    let reported = reported::current(subject, selector).and_then(|binding| binding.targets).unwrap_or_default();
    jobs.check(|job| {
        let found = job.known(&servers, "active");
        Some(found.map_or_else(|why| Link::unchecked(SCRAPED, why), |found| scraped(&found, &reported.error)))
    });
}

/// For the kinds that pick Kubernetes objects by label.
fn find_targets(subject: &Subject, jobs: &mut Jobs) {
    let (cluster, spec) = (subject.cluster, &subject.object["spec"]);
    let Some(discovery) = jobs.alive.first().map(|job| &job.config["kubernetes_sd_configs"][0]) else { return };
    let (kind, selector) = match subject.resource.id.kind {
        Kind::ServiceMonitor => (Collection::SERVICES, &spec["selector"]),
        Kind::PodMonitor => (Collection::PODS, &spec["selector"]),
        Kind::Probe if !discovery.is_null() => (Collection::INGRESSES, &spec["targets"]["ingress"]["selector"]),
        _ => return,
    };
    let (link, objects) = matching::objects(subject, kind, selector, &matching::namespaces(discovery, None));
    jobs.check_together(|_| Some(link));
    let Some(objects) = objects.filter(|objects| !objects.is_empty()) else { return };
    let all = match kind {
        Collection::SERVICES => targets::of_services(cluster, &objects, text(&discovery["role"])),
        Collection::PODS => Ok(objects.iter().flat_map(targets::of_pod).collect()),
        _ => Ok(objects.iter().flat_map(targets::of_ingress).collect()),
    };
    let services = if kind == Collection::SERVICES { &objects[..] } else { &[] };
    jobs.check(|job| {
        let on_port = all.clone().map(|all| job.on_port(all));
        let on_port = job.targets.insert(on_port);
        let port = ["port", "portNumber", "targetPort"]
            .into_iter()
            .find_map(|field| Some((field, scalar_text(&job.spec[field]).filter(|port| !port.is_empty())?)));
        match (
            port.filter(|_| kind != Collection::INGRESSES)?,
            all.as_ref().and_then(|all| Ok((all, on_port.as_ref()?))),
        ) {
            (("port", name), _) if kind == Collection::SERVICES => Some(matching::service_port(services, &name)),
            (_, Ok((all, _))) if all.is_empty() => None,
            ((_, port), Ok((all, on_port))) => Some(matching::container_port(all, on_port, &port)),
            (_, Err(why)) => Some(Link::unchecked("port", why)),
        }
    });
    jobs.check(|job| match job.targets.as_ref().filter(|_| kind != Collection::INGRESSES)? {
        Ok(targets) => Some(matching::endpoints(cluster, services, targets)),
        Err(why) => Some(Link::unchecked("endpoints", why)),
    });
}

impl Job<'_> {
    fn name(&self) -> &str {
        self.rendered.name()
    }

    /// Up to the rules that share targets out among pods, which need each pod's own variables.
    fn rules(&self) -> &[Value] {
        let rules = items(&self.config["relabel_configs"]);
        rules.split(|rule| rule.to_string().contains("$(")).next().unwrap_or_default()
    }

    /// Each of [`Job::rules`], with where it comes from.
    fn traced_rules(&self) -> impl Iterator<Item = (&Value, &Provenance)> {
        self.rules().iter().zip(&self.rendered.relabelings)
    }

    /// Where the first hand-written `keep` or `drop` comes from that lies beyond [`Job::rules`].
    fn unfollowed_filter(&self) -> Option<&Provenance> {
        let all = items(&self.config["relabel_configs"]).iter().zip(&self.rendered.relabelings);
        let mut rest = all.skip(self.rules().len()).filter(|(_, from)| !matches!(from, Provenance::Operator(_)));
        let filters = |rule: &Value| ["keep", "drop"].iter().any(|start| text(&rule["action"]).starts_with(*start));
        rest.find(|(rule, _)| filters(rule)).map(|(_, from)| from)
    }

    /// The targets that pass the generated rule that picks a port.
    fn on_port(&self, mut targets: Vec<Target>) -> Vec<Target> {
        let picks_port = self.traced_rules().filter(|(_, from)| **from == Provenance::Operator(Reason::Port));
        let rules: Vec<_> = picks_port.map(|(rule, _)| rule.clone()).collect();
        let mut pipeline = Pipeline::new(&rules);
        targets.retain(|target| !matches!(pipeline.apply(target.labels.clone()), Some(Outcome::Dropped { .. })));
        targets
    }

    /// The targets that Prometheus itself has for the job: those that are `active`, or `any`.
    fn known(&self, servers: &Answer<&Servers>, state: &str) -> Answer<Vec<Value>> {
        let pool = escape(self.name(), "");
        let answers = servers.clone()?.ask_shards(&format!("/api/v1/targets?state={state}&scrapePool={pool}"))?;
        let all = answers
            .iter()
            .flat_map(|answer| ["activeTargets", "droppedTargets"].map(|list| items(&answer["data"][list])));
        // Old versions answer with the targets of every job.
        let is_ours =
            |target: &&Value| target["scrapePool"] == self.name() || target["discoveredLabels"]["job"] == self.name();
        Ok(all.flatten().filter(is_ours).cloned().collect())
    }
}

fn permission(subject: &Subject, selector: &Selector, job: &Value) -> Option<Link> {
    let in_this_cluster = |discovery: &&Value| discovery["api_server"].is_null();
    let discoveries: Vec<_> = items(&job["kubernetes_sd_configs"]).iter().filter(in_this_cluster).collect();
    if discoveries.is_empty() {
        return None;
    }
    let Some(workload) = selector.inputs.as_ref().map(|inputs| &inputs.workload) else {
        return Some(Link::unchecked(PERMISSION, "the workload, and so its ServiceAccount, is not known"));
    };
    let account = Some(&*workload.fields().service_account_name).filter(|name| !name.is_empty()).unwrap_or("default");
    let account_namespace = &*workload.resource.id.namespace;
    let who = format!("ServiceAccount {account_namespace}/{account}");
    let mut denied: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let needs: Vec<_> = discoveries.iter().flat_map(|discovery| watched(discovery, account_namespace)).collect();
    for &(kind, namespace) in &needs {
        for verb in ["list", "watch"] {
            match subject.cluster.allows(&Access { account_namespace, account, verb, kind, namespace }) {
                Ok(true) => {}
                Ok(false) => denied.entry(namespace).or_default().push((verb, kind)),
                Err(why) => return Some(Link::unchecked(PERMISSION, why)),
            }
        }
    }
    let Some((namespace, lacking)) = denied.first_key_value() else {
        let (kinds, places) =
            (few(needs.iter().map(|need| need.0.plural)), few(needs.iter().map(|need| place(need.1))));
        return Some(Link::ok(PERMISSION, format!("{who} may watch {kinds} {places}")));
    };
    let (verbs, kinds) = (few(lacking.iter().map(|(verb, _)| verb)), few(lacking.iter().map(|(_, kind)| kind.plural)));
    let role = if namespace.is_some() { "a Role there" } else { "a ClusterRole" };
    let others = denied.keys().skip(1).map(|namespace| format!("nor {}", place(*namespace)));
    let finding = format!("{who} may not {verbs} {kinds} {}", place(*namespace));
    Some(
        Link::broken(PERMISSION, finding, format!("bind it to {role} with get, list and watch on {kinds}"))
            .details(others),
    )
}

/// What a Kubernetes discovery watches, and where.
fn watched<'a>(discovery: &'a Value, own_namespace: &'a str) -> Vec<(Collection, Option<&'a str>)> {
    let role = text(&discovery["role"]);
    let kinds: &[_] = match role {
        "endpoints" => &[Collection::ENDPOINTS, Collection::SERVICES, Collection::PODS],
        "endpointslice" => &[Collection::ENDPOINT_SLICES, Collection::SERVICES, Collection::PODS],
        "service" => &[Collection::SERVICES],
        "pod" => &[Collection::PODS],
        "ingress" => &[Collection::INGRESSES],
        _ => &[],
    };
    let namespaces = matching::namespaces(discovery, Some(own_namespace));
    let mut needs: Vec<_> =
        namespaces.into_iter().flat_map(|place| kinds.iter().map(move |kind| (*kind, place))).collect();
    needs.extend((role == "node" || discovery["attach_metadata"]["node"] == true).then_some((Collection::NODES, None)));
    needs.extend((discovery["attach_metadata"]["namespace"] == true).then_some((Collection::NAMESPACES, None)));
    needs
}

fn relabeling(subject: &Subject, job: &Job, servers: &Answer<&Servers>) -> Option<Link> {
    let mut hand_written = job.traced_rules().filter(|(_, from)| !matches!(from, Provenance::Operator(_)));
    let reads_unknown_labels = hand_written.any(|(rule, _)| {
        items(&rule["source_labels"]).iter().any(|label| targets::is_beyond_us(text(label), subject.cluster.is_live()))
    });
    let discovered: Vec<Labels> = match &job.targets {
        Some(Ok(targets)) if !reads_unknown_labels => {
            let with_job = |target: &Target| {
                [("job".into(), job.name().into())].into_iter().chain(target.labels.clone()).collect()
            };
            targets.iter().map(with_job).collect()
        }
        _ => match job.known(servers, "any") {
            Ok(found) => found.iter().map(|target| string_map(&target["discoveredLabels"])).collect(),
            Err(why) => return Some(Link::unchecked(RELABELING, why)),
        },
    };
    let mut pipeline = Pipeline::new(job.rules());
    let mut dropped: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    let mut kept = 0;
    for labels in &discovered {
        match pipeline.apply(labels.clone()) {
            None => return Some(Link::unchecked(RELABELING, "there are too many targets and rules to follow")),
            Some(Outcome::Kept(labels)) => kept += usize::from(labels.contains_key(ADDRESS)),
            Some(Outcome::Dropped { rule, value }) => dropped.entry(rule).or_default().push(format!("{value:?}")),
        }
    }
    // The last rule to drop something is the one that took the targets that got furthest.
    let mut reasons = dropped.iter().rev().filter_map(|(index, values)| dropped_by(job, *index, values));
    let finding = match (discovered.len(), kept) {
        (0, _) => return None,
        (all, 0) => reasons.next().unwrap_or_else(|| format!("{} left without {ADDRESS}", counted(all, "target"))),
        (all, _) => {
            if let Some(rule) = job.unfollowed_filter() {
                let why = format!("{rule} may drop targets, and no rule is followed from the first $(VARIABLE) on");
                return Some(Link::unchecked(RELABELING, why));
            }
            return Some(Link::ok(RELABELING, format!("keeps {kept} of {}", counted(all, "target"))).details(reasons));
        }
    };
    Some(
        Link::broken(RELABELING, finding, "correct or remove that rule; a regex must match the whole value")
            .details(reasons),
    )
}

/// `values` are what the rule saw in each target that it dropped.
fn dropped_by(job: &Job, index: usize, values: &[String]) -> Option<String> {
    let (rule, origin) = job.traced_rules().nth(index)?;
    let sources = items(&rule["source_labels"]).iter().map(text).collect::<Vec<_>>().join(";");
    let test = rule["regex"].as_str().map_or(String::new(), |regex| format!(" {regex:?}"));
    let (action, dropped) = (text(&rule["action"]), counted(values.len(), "target"));
    Some(format!("{origin} ({action}{test}) drops {dropped}, where {sources} is {}", few(values)))
}

/// `reported` is the error in the status, which has the figures of a limit.
fn scraped(targets: &[Value], reported: &str) -> Link {
    let with_health = |health| targets.iter().filter(move |target| target["health"] == health);
    let up = format!("{} of {} up", with_health("up").count(), counted(targets.len(), "target"));
    if let Some(down) = with_health("down").next() {
        let error = text(&down["lastError"]);
        let finding = format!("{up}; {} fails: {error}", text(&down["labels"]["instance"]));
        let figures = reported.strip_prefix(error).and_then(|rest| rest.strip_prefix(": "));
        Link::broken(SCRAPED, finding, remedy(error)).details(figures.map(|it| format!("by its status, {it}")))
    } else if targets.is_empty() {
        let fix = "discovery takes up to ten seconds after a change; after that, read Prometheus's log for its errors";
        Link::broken(SCRAPED, NO_TARGET, fix)
    } else if with_health("up").next().is_none() {
        Link::unchecked(SCRAPED, NOT_SCRAPED_YET)
    } else {
        Link::ok(SCRAPED, up)
    }
}

/// The links that need the workload or its servers, as far as the targets in the subject's status settle them.
pub fn by_status(subject: &Subject, targets: &Targets, chain: &Chain) -> Vec<Link> {
    let Targets { up, total, error, .. } = targets;
    if *total == 0 {
        let fix = "the status follows within half a minute of a change; after that, ask the Prometheus's owner to run \
                   this command, which checks its permissions";
        return vec![Link::broken(SCRAPED, NO_TARGET, fix)];
    }
    let counted = counted(*total as usize, "target");
    let scraped = match (up, error.is_empty()) {
        (_, false) => Link::broken(SCRAPED, format!("{up} of {counted} up; one fails: {error}"), remedy(error)),
        (0, true) => Link::unchecked(SCRAPED, NOT_SCRAPED_YET),
        (_, true) => Link::ok(SCRAPED, format!("{up} of {counted} up")),
    };
    // Targets from one namespace or job prove nothing about another.
    let spec = &subject.object["spec"];
    let places = [&spec["namespaceSelector"], &spec["targets"]["ingress"]["namespaceSelector"]];
    let looks_in_one_place = spec["kubernetesSDConfigs"].is_null()
        && places.iter().all(|selector| items(&selector["matchNames"]).len() <= 1);
    let implied = [
        looks_in_one_place.then(|| Link::ok(PERMISSION, "Prometheus has discovered its targets")),
        (chain.count(RELABELING) == 1).then(|| Link::ok(RELABELING, format!("keeps {counted}"))),
    ];
    implied.into_iter().flatten().chain([Link::ok(LOADED, "Prometheus runs its jobs"), scraped]).collect()
}

fn remedy(error: &str) -> &'static str {
    let remedies = [
        (
            "connection refused",
            "nothing listens there: check the port, and that the program binds to more than localhost",
        ),
        ("no such host", "correct the target's name"),
        ("status 404", "set the path on which the target serves its metrics"),
        ("status 401", "give it credentials that the target takes"),
        ("status 403", "give it credentials that the target takes"),
        ("HTTP response to HTTPS client", "set scheme to http"),
        ("status 400", "the target may want scheme https"),
        ("x509", "set tlsConfig.ca and tlsConfig.serverName to suit the target's certificate"),
        ("deadline exceeded", "look for a NetworkPolicy in the way, or raise scrapeTimeout"),
        ("limit", "expose less, or raise that limit"),
        ("Content-Type", "set the path of the metrics, or fallbackScrapeProtocol"),
    ];
    let known = remedies.into_iter().find(|(sign, _)| error.contains(sign));
    known.map_or("fetch the target's URL from inside the cluster, and see what it answers", |(_, remedy)| remedy)
}

#[cfg(test)]
mod tests {
    use narthex_api::ObjectId;
    use serde_json::json;

    use super::*;
    use crate::explain::{Files, explain};

    fn state_of_relabeling(rules: Value) -> Value {
        let object = json!({
            "apiVersion": Kind::ScrapeConfig.api_version(),
            "kind": "ScrapeConfig",
            "metadata": {"namespace": "shop", "name": "web"},
            "spec": {"staticConfigs": [{"targets": ["a:1"]}], "relabelings": rules},
        });
        let mut files = Files::default();
        files.add(object, "shop");
        let report = explain(&files, &ObjectId::new(Kind::ScrapeConfig, "shop", "web"), &Labels::new()).unwrap();
        let report = json!(report);
        let link = items(&report["chains"][0]["links"]).iter().find(|link| link["name"] == RELABELING);
        link.unwrap()["state"].clone()
    }

    #[test]
    fn a_filter_behind_a_variable_is_not_said_to_keep_its_targets() {
        let variable = json!({"targetLabel": "pod", "replacement": "$(POD_NAME)"});
        let filter = json!({"action": "drop", "sourceLabels": ["__address__"], "regex": ".+"});
        assert_eq!(state_of_relabeling(json!([variable])), "ok");
        assert_eq!(state_of_relabeling(json!([filter, variable])), "broken");
        assert_eq!(state_of_relabeling(json!([variable, filter])), "unchecked");
    }
}
