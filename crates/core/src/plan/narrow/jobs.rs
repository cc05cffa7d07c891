//! Reads a monitor's rendered jobs, narrows their discovery, and undoes that.
//!
//! The changes are made to lines, since YAML that is parsed and written again may be spelt differently, and a revision
//! must come back byte for byte. A tenant's text cannot pass for these lines: it is quoted, or indented further.

use std::net::IpAddr;

use narthex_api::ObjectId;
use narthex_syntax::json::{items, text};
use narthex_syntax::{url, yaml};
use serde_json::{Value, json};

use super::selector::Selector;
use crate::plan::job_owner;

const DISCOVERIES: &str = "  kubernetes_sd_configs:\n";
const ENTRY: &str = "  - role: ";
/// Begins the comment that follows narrowed jobs. Nothing else tells them from jobs whose monitor names its namespaces.
const NOTE: &str = "# narrowDiscovery: ";

/// What all these jobs demand of a Service or Pod. `None` where they are better left as they are.
pub fn selector(jobs: &str) -> Option<Selector> {
    // This rules out most monitors without parsing them.
    if jobs.contains("\n    namespaces:\n") {
        return None;
    }
    let parsed = yaml::parse_config(jobs).ok()?;
    let is_laid_out_as_ours = jobs.matches(&format!("\n{DISCOVERIES}{ENTRY}")).count() == items(&parsed).len();
    let mut selectors = items(&parsed).iter().map(selector_of_job);
    let first = selectors.next()??;
    (is_laid_out_as_ours && selectors.all(|other| other.as_ref() == Some(&first))).then_some(first)
}

fn selector_of_job(job: &Value) -> Option<Selector> {
    let [discovery] = items(&job["kubernetes_sd_configs"]) else { return None };
    let is_elsewhere = !discovery["proxy_url"].is_null()
        || discovery["api_server"].as_str().is_some_and(|server| !is_this_cluster(server));
    // With `selectors` the API server filters already. With node labels, each namespace would cost a copy of all Nodes.
    let is_no_gain = !discovery["selectors"].is_null() || discovery["attach_metadata"]["node"] == true;
    if is_elsewhere || is_no_gain || !discovery["namespaces"].is_null() {
        return None;
    }
    let kind = if text(&discovery["role"]) == "pod" { "pod" } else { "service" };
    Selector::of_rules(items(&job["relabel_configs"]), kind)
}

/// Whether an `apiserverConfig.host` is the cluster's own Service, or a proxy beside Prometheus.
pub fn is_this_cluster(server: &str) -> bool {
    let with_scheme = if server.contains("://") { server.to_owned() } else { format!("https://{server}") };
    let Ok(url::Url { host, path, .. }) = url::parse(&with_scheme) else { return false };
    let name = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(&*host, |(name, _)| name);
    let is_loopback = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let names = ["localhost", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];
    // A proxy for several clusters tells them apart by the path.
    (is_loopback || names.contains(&name)) && path.trim_matches('/').is_empty()
}

/// Gives each job one discovery for each namespace. Prometheus runs equal ones once for all jobs, and a reload that
/// adds one leaves the others running, with their targets.
pub fn narrow(jobs: &str, id: &ObjectId, namespaces: &[String]) -> String {
    let narrowed = rewrite_discoveries(jobs, |entry, output| {
        let Some((role, rest)) = entry.split_first() else { return };
        for namespace in namespaces {
            output.push_str(role);
            let place = yaml::to_string(&json!({"namespaces": {"names": [namespace]}}));
            output.extend(place.split_inclusive('\n').flat_map(|line| ["    ", line]).chain(rest.iter().copied()));
        }
    });
    format!("{narrowed}{NOTE}{}/{}/{} {}\n", id.kind, id.namespace, id.name, namespaces.join(" "))
}

/// The jobs as they were before [`narrow`]. `None` where they are not narrowed.
pub fn widen(jobs: &str) -> Option<String> {
    let (jobs, last_line) = jobs.split_at(jobs.trim_end().rfind('\n')? + 1);
    read_note(last_line)?;
    Some(rewrite_discoveries(jobs, |entries, output| {
        let [role, _namespaces, _names, _name, rest @ ..] = entries else { return };
        output.push_str(role);
        output.extend(rest.iter().copied().take_while(|line| !line.starts_with(ENTRY)));
    }))
}

/// The monitor and its namespaces, where this line of a configuration says that it is narrowed.
pub fn read_note(line: &str) -> Option<(ObjectId, Vec<String>)> {
    let mut words = line.strip_prefix(NOTE)?.split_whitespace();
    Some((job_owner(words.next()?)?, words.map(Into::into).collect()))
}

/// `rewrite` gets the lines of each job's list of discoveries, and writes what takes their place.
fn rewrite_discoveries(jobs: &str, rewrite: impl Fn(&[&str], &mut String)) -> String {
    let is_in_list = |line: &&str| line.starts_with(ENTRY) || line.starts_with("   ") || *line == "\n";
    let (mut lines, mut output) = (jobs.split_inclusive('\n').peekable(), String::new());
    while let Some(line) = lines.next() {
        output.push_str(line);
        if line == DISCOVERIES {
            rewrite(&Vec::from_iter(std::iter::from_fn(|| lines.next_if(is_in_list))), &mut output);
        }
    }
    output
}
