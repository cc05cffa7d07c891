//! Reads the files that narthex or upstream has published back into each owner's revision.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use narthex_api::{ObjectId, Resource};
use narthex_syntax::yaml;
use serde_json::Value;

use super::config_file::CONNECTIONS;
use super::generated::Files;
use super::revision::{Content, Owner, Revision, Revisions};
use super::rule_files::possible_uids;
use super::{job_owner, narrow};
use crate::config::alertmanager::kept::take_apart;
use crate::protocol::{ALERTMANAGER_FILE, MANIFEST_SUFFIX, PROMETHEUS_FILE};

/// The content of a workload's Secrets and ConfigMaps, those of a row in the order of their numbers.
#[derive(Default)]
pub struct StoredFiles {
    pub config: Files,
    pub parts: Vec<Files>,
    pub rules: Vec<Files>,
    pub assets: Vec<Files>,
}

impl StoredFiles {
    /// The parts that the configuration Secret lists.
    pub fn parts_in_use(&self) -> Vec<&str> {
        let manifests = [PROMETHEUS_FILE, ALERTMANAGER_FILE].map(|file| format!("{file}{MANIFEST_SUFFIX}"));
        let manifest = manifests.iter().find_map(|name| str::from_utf8(self.config.get(name)?).ok());
        manifest.map(|text| text.lines().collect()).unwrap_or_default()
    }

    /// The revisions in these files. What is damaged is left out. `rendered` are the revisions that the objects have
    /// now: one that is published as it is takes the place of its copy, which saves memory and tells its origin.
    pub fn revisions(&self, selected: &[Arc<Resource>], rendered: &Revisions) -> Revisions {
        let mut reader = Reader { stored: self, rendered, revisions: Revisions::new() };
        if let Some(compressed) = self.compressed(PROMETHEUS_FILE) {
            reader.read_prometheus(&compressed);
        }
        if let Some(compressed) = self.compressed(ALERTMANAGER_FILE) {
            reader.read_alertmanager(&compressed);
        }
        reader.read_rules(selected);
        reader.revisions
    }

    /// The retention in a `prometheus.yaml`, which is null where it has none. `None` where there is no such file.
    pub fn retention(&self) -> Option<Value> {
        Some(read_section(&self.compressed(PROMETHEUS_FILE)?, "storage")?["tsdb"]["retention"].clone())
    }

    /// The monitors whose discovery is narrowed, each with its namespaces.
    pub(super) fn narrowed_monitors(&self) -> Vec<(ObjectId, Vec<String>)> {
        let compressed = self.compressed(PROMETHEUS_FILE).unwrap_or_default();
        let lines = BufReader::new(MultiGzDecoder::new(&compressed[..])).lines().map_while(Result::ok);
        lines.filter_map(|line| narrow::read_note(&line)).collect()
    }

    fn compressed(&self, file: &str) -> Option<Vec<u8>> {
        if !self.config.contains_key(&format!("{file}{MANIFEST_SUFFIX}")) {
            return self.config.get(file).map(|whole| whole.to_vec());
        }
        Some(self.parts_in_use().into_iter().map(|name| self.part(name)).collect::<Option<Vec<_>>>()?.concat())
    }

    pub(super) fn part(&self, name: &str) -> Option<Arc<[u8]>> {
        self.parts.iter().find_map(|bin| bin.get(name).cloned())
    }

    /// The assets whose path a configuration names.
    fn assets_named_in(&self, text: &str) -> Files {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let names = text.split("/certs/").skip(1).filter_map(|rest| rest.split(|c| !is_in_name(c)).next());
        let found = names.filter_map(|name| self.assets.iter().rev().find_map(|bin| bin.get_key_value(name)));
        found.map(|(name, content)| (name.clone(), content.clone())).collect()
    }
}

/// One section of a `prometheus.yaml`, which is null where it has none. `None` where it cannot be read.
fn read_section(compressed: &[u8], name: &str) -> Option<Value> {
    let lines = BufReader::new(MultiGzDecoder::new(compressed)).lines().map_while(Result::ok);
    let after = lines.skip_while(|line| line.strip_suffix(':') != Some(name)).skip(1);
    let text: String = after.take_while(|line| line.starts_with(' ')).map(|line| line + "\n").collect();
    yaml::parse_generated(&text).ok()
}

struct Reader<'a> {
    stored: &'a StoredFiles,
    rendered: &'a Revisions,
    revisions: Revisions,
}

impl Reader<'_> {
    fn add(&mut self, owner: Owner, content: Content, assets: Files) {
        // A workload's own revision also carries assets that only its pods use, and that no text names.
        let is_rendered = |rendered: &&Arc<Revision>| {
            rendered.content == content && assets.iter().all(|(name, asset)| rendered.assets.get(name) == Some(asset))
        };
        let (known_as, rendered) = self.rendered.get_key_value(&owner).unzip();
        // That id shares its names with the index.
        let (owner, rendered) = (known_as.cloned().unwrap_or(owner), rendered.filter(is_rendered).cloned());
        self.revisions.insert(owner, rendered.unwrap_or_else(|| Revision::new(content, assets, None).into()));
    }

    fn add_text<T: for<'t> From<&'t str>>(&mut self, owner: Owner, text: &str, content: fn(T) -> Content) {
        self.add(owner, content(text.into()), self.stored.assets_named_in(text));
    }

    fn add_jobs(&mut self, id: ObjectId, text: &str) {
        self.add_text(Owner::Object(id), narrow::widen(text).as_deref().unwrap_or(text), Content::Jobs);
    }

    /// Line by line, since the text of a large configuration is many times what its revisions take in memory. Both
    /// operators start each section and each job at the left margin, and write one object's jobs together.
    fn read_prometheus(&mut self, compressed: &[u8]) {
        let (mut section, mut connections, mut additional) = (String::new(), String::new(), String::new());
        let (mut owner, mut jobs) = (None, String::new());
        for line in BufReader::new(MultiGzDecoder::new(compressed)).lines() {
            let Ok(line) = line else { return self.revisions.clear() };
            if line.starts_with(|c: char| c.is_ascii_alphabetic()) {
                line.split(':').next().unwrap_or_default().clone_into(&mut section);
                if section == "scrape_configs" {
                    continue;
                }
            }
            if section == "scrape_configs" && line.starts_with('-') {
                let next = line.strip_prefix("- job_name: ").and_then(|name| yaml::parse_config(name).ok());
                let next = next.and_then(|name| job_owner(name.as_str()?));
                if next != owner
                    && let Some(done) = std::mem::replace(&mut owner, next)
                {
                    self.add_jobs(done, &std::mem::take(&mut jobs));
                }
            }
            let text = match section.as_str() {
                "scrape_configs" if owner.is_some() => &mut jobs,
                "scrape_configs" => &mut additional,
                name if CONNECTIONS.contains(&name) => &mut connections,
                _ => continue,
            };
            text.extend([line.as_str(), "\n"]);
        }
        if let Some(last) = owner {
            self.add_jobs(last, &jobs);
        }
        self.add_text(Owner::Workload, &connections, Content::Connections);
        self.add_text(Owner::AdditionalJobs, &additional, Content::Jobs);
        self.add(
            Owner::LogFiles,
            Content::log_files(&read_section(compressed, "global").unwrap_or_default()),
            Files::new(),
        );
    }

    fn read_alertmanager(&mut self, compressed: &[u8]) {
        let mut text = String::new();
        if MultiGzDecoder::new(compressed).read_to_string(&mut text).is_err() {
            return;
        }
        let beside = self.stored.config.iter().filter(|(name, _)| !name.starts_with(ALERTMANAGER_FILE));
        let beside = beside.map(|(name, content)| (name.clone(), content.to_vec())).collect();
        let Some((base, tenants)) = take_apart(&text, beside) else { return };
        for (id, tenant) in tenants {
            let assets = self.stored.assets_named_in(&serde_json::to_string(&tenant).unwrap_or_default());
            self.add(Owner::Object(id), Content::Routes(tenant.into()), assets);
        }
        let assets = self.stored.assets_named_in(&base.config.to_string());
        // Whether the spec named the base, and how its text was laid out, cannot be read back.
        let rendered = self.rendered.get(&Owner::Workload).map(|revision| &revision.content);
        let content = match rendered {
            Some(Content::Base(same)) if same.config == base.config && same.files == base.files => same.clone(),
            _ => base.into(),
        };
        self.add(Owner::Workload, Content::Base(content), assets);
    }

    fn read_rules(&mut self, selected: &[Arc<Resource>]) {
        let by_uid: HashMap<_, _> = selected.iter().map(|resource| (&*resource.uid, &resource.id)).collect();
        let mut by_owner: BTreeMap<_, Files> = BTreeMap::new();
        for (name, content) in self.stored.rules.iter().flatten() {
            let Some(&id) = possible_uids(name).find_map(|uid| by_uid.get(uid)) else { continue };
            // Of a file that is moving, the larger copy is the newer: it moves because it has grown.
            let copy = by_owner.entry(id).or_default().entry(name.clone()).or_insert_with(|| content.clone());
            if content.len() > copy.len() {
                *copy = content.clone();
            }
        }
        for (id, files) in by_owner {
            self.add(Owner::Object(id.clone()), Content::RuleFiles(files), Files::new());
        }
    }
}
