//! What narthex accepts loads in the real Prometheus and Alertmanager, and what it refuses would not.
//!
//! The tests here draw objects from the schemas in `crds/`. Those in `written` and `certificates` draw text, and have
//! real servers judge it as well. `docs/testing.md` describes each.
//!
//! - `NARTHEX_SEED`: the first round's seed. A failure prints the one that repeats it.
//! - `NARTHEX_SECONDS`: go on with further rounds for this long. By default there is one.

mod author;
mod bystander;
mod certificates;
mod draw;
mod isolation;
mod judge;
mod server;
mod spell;
#[path = "../support/mod.rs"]
pub mod support;
mod words;
mod written;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::draw::{Draw, schema};
use crate::judge::{Judge, amtool, promtools};
use crate::server::Server;
use crate::support::{narthex, run, tool};

fn rounds(mut round: impl FnMut(&mut Draw)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let end = Instant::now() + Duration::from_secs(number("NARTHEX_SECONDS").unwrap_or(0));
    for seed in number("NARTHEX_SEED").unwrap_or(1).. {
        println!("NARTHEX_SEED={seed}");
        round(&mut Draw::new(seed));
        if Instant::now() >= end {
            return;
        }
    }
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let version = schema(kind).0;
    json!({"apiVersion": format!("monitoring.coreos.com/{version}"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn drawn(draw: &mut Draw, kind: &str, count: usize) -> Vec<Value> {
    (0..count).map(|index| object(kind, &format!("o{index}"), draw.spec(kind))).collect()
}

fn with(mut spec: Value, fields: Value) -> Value {
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    spec
}

/// A generated file, under a title such as `Prometheus default/main: prometheus.yaml`.
pub struct File {
    title: String,
    text: String,
}

struct Rendered {
    files: Vec<File>,
    /// The objects with an error, as `Kind default/name`.
    rejected: BTreeSet<String>,
    stderr: String,
}

fn render(objects: &[Value]) -> Rendered {
    let input: String = words::sources().iter().chain(objects).map(|object| format!("{object}\n")).collect();
    // An input that makes it ask for gigabytes must fail the test, and not the machine.
    let script = r#"ulimit -v 2000000 && exec "$0" render --config --show-secrets -"#;
    let output = run(tool("sh").args(["-c", script]).arg(narthex().get_program()), &input);
    assert!(matches!(output.code, Some(0 | 1)), "render ended with {:?}:\n{}", output.code, output.stderr);
    assert!(!output.stderr.contains(words::CANARY), "a message quotes a Secret:\n{}", output.stderr);

    let stdout = format!("\n{}", output.stdout);
    let files = stdout.split("\n---\n# ").skip(1).map(|document| {
        let (title, text) = document.split_once('\n').unwrap();
        File { title: title.into(), text: format!("{text}\n") }
    });
    let subject = regex::Regex::new(r"(?m)^error\[\w+\]: .*?(\w+ default/[\w-]+)").unwrap();
    let rejected = subject.captures_iter(&output.stderr).map(|found| found[1].to_owned()).collect();
    Rendered { files: files.collect(), rejected, stderr: output.stderr }
}

/// A renderer that refused everything would pass the judges too, and a generator of nonsense would test nothing. The
/// share is of all the test's rounds so far, so that one unlucky round does not fail a long run.
#[track_caller]
fn assert_share(what: &str, accepted: usize, total: usize, least_percent: usize) {
    thread_local!(static SUMS: RefCell<BTreeMap<String, [usize; 2]>> = RefCell::default());
    let [accepted, total] = SUMS.with_borrow_mut(|sums| {
        let sum = sums.entry(what.into()).or_default();
        *sum = [sum[0] + accepted, sum[1] + total];
        *sum
    });
    println!("{what}: {accepted} of {total} accepted");
    assert!(accepted * 100 >= total * least_percent, "{what}: fewer than {least_percent}% were accepted");
}

impl Rendered {
    #[track_caller]
    fn assert_share(&self, kind: &str, total: usize, least_percent: usize) {
        let rejected = self.rejected.iter().filter(|name| name.starts_with(&format!("{kind} "))).count();
        assert_share(kind, total - rejected, total, least_percent);
    }

    fn files(&self, has_name: impl Fn(&str) -> bool, at_least: usize) -> Vec<&File> {
        let files: Vec<_> = self.files.iter().filter(|file| has_name(&file.title)).collect();
        assert!(files.len() >= at_least, "only {} files were rendered:\n{}", files.len(), self.stderr);
        files
    }

    fn configs(&self, at_least: usize) -> Vec<&File> {
        self.files(|title| title.ends_with(": prometheus.yaml") || title.ends_with(": alertmanager.yaml"), at_least)
    }
}

fn scraping(judge: &Judge, fields: Value) -> Value {
    let selectors = json!({
        "version": judge.version,
        "serviceMonitorSelector": {},
        "podMonitorSelector": {},
        "probeSelector": {},
        "scrapeConfigSelector": {},
    });
    with(fields, selectors)
}

/// How many of each are drawn, and the percentage that must be accepted.
const SCRAPE_KINDS: [(&str, usize, usize); 4] =
    [("ServiceMonitor", 80, 50), ("PodMonitor", 80, 50), ("Probe", 80, 20), ("ScrapeConfig", 400, 60)];

#[test]
fn scrape_jobs_load() {
    rounds(|draw| {
        let objects: Vec<_> = SCRAPE_KINDS.iter().flat_map(|(kind, count, _)| drawn(draw, kind, *count)).collect();
        let class = json!({"name": "word", "default": true, "authorization": {"credentialsFile": "/token"}, "tlsConfig": {"caFile": "/ca"}});
        let strict = json!({
            "shards": 2,
            "scrapeClasses": [class],
            "enforcedNamespaceLabel": "namespace",
            "enforcedBodySizeLimit": "1MB",
            "nameValidationScheme": "Legacy",
        });
        for judge in promtools() {
            let fields = if draw.rng.bool() { strict.clone() } else { json!({}) };
            let rendered = render(&[&objects[..], &[object("Prometheus", "main", scraping(judge, fields))]].concat());
            SCRAPE_KINDS.iter().for_each(|(kind, count, least)| rendered.assert_share(kind, *count, *least));
            judge.loads_configs(&rendered.configs(1));
        }
    });
}

/// Only monitors: outside a pod their jobs find no API server, so the server connects to nothing that was drawn.
#[test]
fn monitors_harm_no_bystander() {
    const COUNT: usize = 200;
    const KINDS: [&str; 2] = ["ServiceMonitor", "PodMonitor"];
    let servers = promtools().each_ref().map(Server::start);
    rounds(|draw| {
        let mut objects: Vec<_> = KINDS.iter().flat_map(|kind| drawn(draw, kind, COUNT)).collect();
        // Each awkward word also stands once in each place of a rule, where the server gives text the most meaning.
        for (index, word) in words::AWKWARD.iter().enumerate() {
            for field in ["regex", "replacement", "separator", "targetLabel"] {
                let rule = with(json!({"sourceLabels": ["a"], "targetLabel": "b"}), json!({field: word}));
                let spec = json!({"selector": {}, "endpoints": [{"port": "web", "relabelings": [rule]}]});
                objects.push(object("ServiceMonitor", &format!("{}{index}", field.to_lowercase()), spec));
            }
        }
        objects.push(bystander::scrape_config());
        for server in &servers {
            let workload = object("Prometheus", "main", scraping(server.judge, json!({})));
            let rendered = render(&[&objects[..], &[workload]].concat());
            rendered.assert_share("ServiceMonitor", COUNT + 4 * words::AWKWARD.len(), 65);
            rendered.assert_share("PodMonitor", COUNT, 50);
            bystander::is_discovered_anew(server, &judge::as_the_sidecar_writes(&rendered.configs(1)[0].text));
            // A job that goes on is given its certificates during the reload, and they are not mounted here.
            server.reload("{}").unwrap();
        }
    });
}

/// JSON is YAML, once the characters that YAML forbids or takes for line breaks are escaped.
fn as_yaml(jobs: &[Value]) -> String {
    let escape =
        |c: char| if ('\u{7f}'..='\u{ffff}').contains(&c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    Value::from(jobs).to_string().chars().map(escape).collect()
}

#[test]
fn additional_jobs_load() {
    let render_jobs = |judge: &Judge, jobs: &[Value]| {
        let secret = words::secret("more", json!({"jobs": as_yaml(jobs)}));
        let spec = scraping(judge, json!({"additionalScrapeConfigs": {"name": "more", "key": "jobs"}}));
        render(&[secret, object("Prometheus", "main", spec)])
    };
    let jobs_of = |rendered: &Rendered| {
        judge::parse(&rendered.configs(1)[0].text)["scrape_configs"].as_array().expect(&rendered.stderr).clone()
    };
    rounds(|draw| {
        for judge in promtools() {
            let mut objects = drawn(draw, "ScrapeConfig", 250);
            // Were these to lose their region, promtool would go looking for one.
            objects.retain(|it| ["ec2SDConfigs", "lightSailSDConfigs"].iter().all(|key| it["spec"][key].is_null()));
            objects.push(object("Prometheus", "main", scraping(judge, json!({}))));
            let mut jobs = jobs_of(&render(&objects));
            // A workload's owner answers for their own variables.
            jobs.retain(|job| !job.to_string().contains("$("));

            let intact = render_jobs(judge, &jobs);
            assert_eq!(jobs_of(&intact).len(), jobs.len(), "a job that loads was left out:\n{}", intact.stderr);
            jobs.iter_mut().for_each(|job| draw.damage(job));
            jobs.retain(|job| !job.to_string().contains("$("));
            let damaged = render_jobs(judge, &jobs);
            println!("damaged jobs: {} of {} accepted", jobs_of(&damaged).len(), jobs.len());
            assert!(jobs_of(&damaged).len() < jobs.len());
            judge.loads_configs(&damaged.configs(1));
        }
    });
}

#[test]
fn servers_and_agents_load() {
    const COUNT: usize = 60;
    rounds(|draw| {
        for judge in promtools() {
            for kind in ["Prometheus", "PrometheusAgent"] {
                let mut objects = drawn(draw, kind, COUNT);
                objects.iter_mut().for_each(|object| object["spec"] = scraping(judge, object["spec"].take()));
                objects.push(object("ServiceMonitor", "shop", json!({"selector": {}, "endpoints": [{"port": "web"}]})));
                judge.loads_configs(&render(&objects).configs(COUNT / 8));
            }
        }
    });
}

#[test]
fn rules_load() {
    const COUNT: usize = 200;
    rounds(|draw| {
        let objects = drawn(draw, "PrometheusRule", COUNT);
        for judge in promtools() {
            let label = if draw.rng.bool() { "namespace" } else { "" };
            let spec = json!({"version": judge.version, "ruleSelector": {}, "enforcedNamespaceLabel": label});
            let rendered = render(&[&objects[..], &[object("Prometheus", "main", spec)]].concat());
            rendered.assert_share("PrometheusRule", COUNT, 55);
            judge.loads_rules(&rendered.files(|title| !title.ends_with(": prometheus.yaml"), COUNT / 10));
        }
    });
}

#[test]
fn routes_and_receivers_load() {
    const COUNT: usize = 400;
    rounds(|draw| {
        let mut objects = drawn(draw, "AlertmanagerConfig", COUNT);
        objects.push(object(
            "Alertmanager",
            "main",
            json!({"version": amtool().version, "alertmanagerConfigSelector": {}}),
        ));
        let rendered = render(&objects);
        rendered.assert_share("AlertmanagerConfig", COUNT, 20);
        amtool().loads_configs(&rendered.configs(1));
    });
}
