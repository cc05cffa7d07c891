//! The model of the StatefulSet controller, the kubelet, the sidecar and the server.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use flate2::read::MultiGzDecoder;
use narthex_syntax::json::{items, text};
use narthex_syntax::version::Version;
use regex::bytes::Regex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::api::Api;
use super::shards::{Split, splits};
use crate::delivery::{Expected, Fleet};
use crate::observed::{Pod, template_version};
use crate::plan::Files;
use crate::protocol::{ASSETS_FOLDER, Cause, Failure, Inputs, Report, configuration_in, files_digest, sha256_hex};
use crate::reconcile::hash_of;
use crate::workload::Mounts;

/// What the model needs of a pod template.
pub struct Template {
    pub revision: String,
    pub version: Version,
    mounts: Mounts,
    /// The objects in each volume that the operator fills: the configuration, the assets, then the rule folders.
    volumes: Vec<Vec<String>>,
}

impl Template {
    pub fn of(set: &Value) -> Arc<Self> {
        let template = &set["spec"]["template"];
        let objects_in = |volume: &Value| {
            let sources = volume["projected"]["sources"].as_array().map_or(std::slice::from_ref(volume), Vec::as_slice);
            let names = |it: &Value| {
                [&it["secret"]["name"], &it["secret"]["secretName"], &it["configMap"]["name"]].map(text).concat()
            };
            sources.iter().map(names).collect::<Vec<_>>()
        };
        let volumes = items(&template["spec"]["volumes"]).iter().map(objects_in).enumerate();
        let is_filled = |(place, names): &(usize, Vec<String>)| {
            *place == 0 || names[0].contains("-tls-assets-") || names[0].contains("-rulefiles-")
        };
        Arc::new(Self {
            revision: format!("{:x}", hash_of(template)),
            version: template_version(&set["spec"]).unwrap(),
            mounts: Mounts::of(&template["spec"]),
            volumes: volumes.filter(is_filled).map(|(_, names)| names).collect(),
        })
    }

    fn volume(&self, index: usize, api: &Api) -> Files {
        self.volumes[index].iter().filter_map(|name| api.files(name)).flat_map(Files::clone).collect()
    }

    /// What a pod that started now would find.
    pub fn mounted_now(&self, api: &Api) -> Vec<Files> {
        (0..self.volumes.len()).map(|index| self.volume(index, api)).collect()
    }

    /// The Secrets without which no pod starts.
    pub fn lacks_secret(&self, api: &Api) -> Option<&String> {
        self.volumes[0].iter().take(1).chain(&self.volumes[1]).find(|name| api.files(name).is_none())
    }
}

/// What a server finds in its volumes.
#[derive(Default)]
pub struct Reading {
    /// The words `mark_…` that the tenants have put into their objects.
    pub marks: BTreeSet<String>,
    pub splits: BTreeSet<Split>,
    /// Why it could not start, where the operator could have known.
    pub fault: Option<String>,
    /// Its words, where it refuses something that passes our checks.
    pub refusal: Option<String>,
}

pub fn read(volumes: &[Files], version: Version) -> Reading {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let words = "mark_[a-z0-9_]+|poison_[a-zA-Z0-9/]*|/certs/[a-z0-9_.-]+|holt_winters|\
                     (always_)?scrape_classic_histograms|fallback_scrape_protocol|msteamsv2_configs";
        Regex::new(words).unwrap()
    });
    let fault = |why: String| Reading { fault: Some(why), ..Reading::default() };
    let Some((name, main)) = volumes[0].iter().find(|(name, _)| configuration_in(name).is_some()) else {
        return fault("there is no configuration".into());
    };
    let mut compressed = main.to_vec();
    if name.ends_with(".parts") {
        let parts: Option<Vec<_>> =
            str::from_utf8(main).unwrap().lines().map(|part| volumes[0].get(part).cloned()).collect();
        let Some(parts) = parts else { return fault("a part is missing".into()) };
        compressed = parts.concat();
    }
    let mut all = Vec::new();
    MultiGzDecoder::new(&compressed[..]).read_to_end(&mut all).unwrap();
    let mut reading = Reading { splits: splits(str::from_utf8(&all).unwrap()), ..Reading::default() };
    all.extend(volumes[2..].iter().flat_map(Files::values).flat_map(|file| file.iter()));

    let is_new = version.major >= 3 || (version.major == 0 && version.minor >= 28);
    for word in WORDS.find_iter(&all).map(|found| str::from_utf8(found.as_bytes()).unwrap()) {
        if word.starts_with("mark_") {
            reading.marks.insert(word.into());
        } else if let Some(named) = word.strip_prefix("poison_") {
            reading.refusal = Some(format!("500 Internal Server Error: cannot load \"{named}\""));
        } else if let Some(asset) = word.strip_prefix("/certs/") {
            reading.fault = reading.fault.or((!volumes[1].contains_key(asset)).then(|| format!("{asset} is missing")));
        } else if is_new == ["holt_winters", "scrape_classic_histograms"].contains(&word) {
            reading.fault = Some(format!("version {version} does not know {word}"));
        }
    }
    reading
}

pub struct ModelPod {
    pub template: Arc<Template>,
    volumes: Vec<Files>,
    /// What its server runs. `None` until it has started.
    pub running: Option<Reading>,
    /// Why it does not start.
    crash: Option<String>,
    report: Report,
}

impl ModelPod {
    /// The sidecar offers the volumes to the server.
    fn reload(&mut self) -> String {
        let digest =
            |files: &Files| files_digest(files.iter().map(|(name, it)| (name.as_str(), Sha256::digest(it).into())));
        let folders = self
            .template
            .volumes
            .iter()
            .zip(&self.volumes)
            .skip(2)
            .map(|(names, files)| (names[0].clone(), digest(files)));
        let config = self.volumes[0].iter().find(|(name, _)| configuration_in(name).is_some());
        let inputs = Inputs {
            config: config.map(|(_, content)| sha256_hex(content)).unwrap_or_default(),
            dirs: folders.chain([(ASSETS_FOLDER.into(), digest(&self.volumes[1]))]).collect(),
        };
        let reading = read(&self.volumes, self.template.version);
        let Some(error) = reading.fault.clone().or(reading.refusal.clone()) else {
            (self.running, self.crash) = (Some(reading), None);
            self.report = Report { loaded: Some(inputs), ..Report::default() };
            return "loads".into();
        };
        match self.running {
            Some(_) => self.report.failed = Some(Failure { inputs, error: error.clone(), cause: Some(Cause::Refused) }),
            None => self.crash = Some(format!("Error loading config: {error}")),
        }
        format!("refuses: {error}")
    }
}

#[derive(Default)]
pub struct Pods {
    /// By StatefulSet and ordinal.
    pub all: BTreeMap<(String, usize), ModelPod>,
    /// The template from which each StatefulSet's rollout began.
    pub current: BTreeMap<String, Arc<Template>>,
}

impl Pods {
    /// Never the last of a StatefulSet, as under a disruption budget.
    pub fn evict(&mut self, random: &mut Rng) -> Option<(String, usize)> {
        let has_twin = |(set, ordinal): &&(String, usize)| self.all.contains_key(&(set.clone(), 1 - ordinal));
        let name = random.choice(self.all.keys()).filter(has_twin)?.clone();
        self.all.remove(&name).map(|_| name)
    }

    /// Takes one step for each StatefulSet.
    pub fn control(&mut self, api: &mut Api, random: &mut Rng) -> Vec<String> {
        let sets: Vec<_> = api.stateful_sets().map(|(key, set)| (key.clone(), set.clone())).collect();
        self.all.retain(|(name, _), _| sets.iter().any(|(key, _)| key.name == *name));
        self.current.retain(|name, _| sets.iter().any(|(key, _)| key.name == *name));
        let mut log = Vec::new();
        for (key, set) in sets {
            let (update, replicas) = (Template::of(&set), set["spec"]["replicas"].as_u64().unwrap() as usize);
            let current = self.current.entry(key.name.clone()).or_insert_with(|| update.clone());
            let slot = |ordinal| (key.name.clone(), ordinal);
            let is_updated = |pod: &ModelPod| pod.template.revision == update.revision;
            let pods: Vec<_> = (0..replicas).map(|ordinal| self.all.get(&slot(ordinal))).collect();
            let all_ready = pods.iter().all(|pod| pod.is_some_and(|pod| pod.running.is_some()));
            // The operator's repair removes a pod that cannot start and is out of date.
            let outdated = pods
                .iter()
                .rposition(|pod| pod.is_some_and(|pod| !is_updated(pod) && (all_ready || pod.running.is_none())));
            if let Some(ordinal) = pods.iter().position(Option::is_none) {
                // A pod that the rollout has not reached may come back on the old template.
                let is_reached = set["status"]["currentReplicas"].as_u64().unwrap_or(0) <= ordinal as u64;
                let template = if is_reached || random.bool() { update.clone() } else { current.clone() };
                log.push(format!("{}-{ordinal} is made with {} {:?}", key.name, template.version, template.mounts));
                let pod =
                    ModelPod { template, volumes: Vec::new(), running: None, crash: None, report: Report::default() };
                self.all.insert(slot(ordinal), pod);
            } else if let Some(ordinal) = outdated {
                self.all.remove(&slot(ordinal));
            } else if all_ready {
                *current = update.clone();
            }
            let count = |template: &Template| {
                let pods = (0..replicas).filter_map(|ordinal| self.all.get(&slot(ordinal)));
                pods.filter(|pod| pod.template.revision == template.revision).count()
            };
            let status = json!({
                "observedGeneration": set["metadata"]["generation"],
                "currentReplicas": count(current), "updatedReplicas": count(&update),
                "currentRevision": current.revision, "updateRevision": update.revision,
            });
            api.set_status(&key, status);
        }
        log
    }

    /// Refreshes some volumes of one pod, or where it `is_prompt` all of them in all pods.
    pub fn sync(&mut self, api: &Api, is_prompt: bool, random: &mut Rng) -> Vec<String> {
        let chosen = random.usize(..self.all.len().max(1));
        let mut log = Vec::new();
        for (_, ((set, ordinal), pod)) in
            self.all.iter_mut().enumerate().filter(|(place, _)| is_prompt || *place == chosen)
        {
            let (mut now, lags) = (pod.template.mounted_now(api), !is_prompt && pod.running.is_some() && random.bool());
            for (fresh, stale) in now.iter_mut().zip(&pod.volumes).filter(|_| lags && random.bool()) {
                fresh.clone_from(stale);
            }
            if now != pod.volumes {
                pod.volumes = now;
                log.push(format!("{set}-{ordinal} {}", pod.reload()));
            }
        }
        log
    }

    pub fn observe(&self) -> Vec<Pod> {
        let observe = |((set, ordinal), pod): (&(String, usize), &ModelPod)| Pod {
            name: format!("{set}-{ordinal}"),
            controller: set.clone(),
            revision: pod.template.revision.clone(),
            mounts: pod.template.mounts,
            version: Some(pod.template.version),
            is_scheduled: true,
            is_ready: pod.running.is_some(),
            is_failing: pod.crash.is_some(),
            last_words: pod.crash.clone().unwrap_or_default(),
            ..Pod::default()
        };
        self.all.iter().map(observe).collect()
    }

    pub fn fleet(&self, expected: &Expected) -> Fleet {
        let loads = self.all.values().map(|pod| expected.judge(&pod.template.mounts, &pod.report));
        Fleet { hash: Some(expected.hash.clone()), pods: self.observe().into_iter().zip(loads).collect() }
    }

    /// The marks that every pod runs.
    pub fn running_everywhere(&self) -> BTreeSet<String> {
        let marks = self.all.values().map(|pod| pod.running.as_ref().map(|it| it.marks.clone()).unwrap_or_default());
        marks.reduce(|all, one| &all & &one).unwrap_or_default()
    }
}
