//! What one owner puts into a workload's files. Revisions are the unit that is kept, held back or backed out.

use std::borrow::Cow;
use std::collections::{BTreeMap, btree_map};
use std::fmt;
use std::iter::Peekable;
use std::sync::Arc;

use narthex_api::{ObjectId, Resource};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh64::xxh64;

use super::generated::{Files, files_as_base64, size_of_files};
use crate::config::SourceId;
use crate::config::alertmanager::{BaseDocument, Tenant};
use crate::packed::Packed;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Owner {
    /// The workload itself: the servers that a Prometheus connects to, or an Alertmanager's base.
    Workload,
    AdditionalJobs,
    /// The files that a Prometheus logs to. They are apart from the rest of `global`, since it refuses those that it
    /// cannot open.
    LogFiles,
    Object(ObjectId),
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workload => f.write_str("the workload's own settings"),
            Self::AdditionalJobs => f.write_str("additionalScrapeConfigs"),
            Self::LogFiles => f.write_str("the workload's log files"),
            Self::Object(id) => id.fmt(f),
        }
    }
}

pub type Revisions = BTreeMap<Owner, Arc<Revision>>;

/// Looks up the revisions of many owners. Any order works, and their own takes no search.
pub struct Cursor<'a> {
    all: &'a Revisions,
    rest: Peekable<btree_map::Range<'a, Owner, Arc<Revision>>>,
}

impl<'a> Cursor<'a> {
    pub fn new(all: &'a Revisions) -> Self {
        Self { all, rest: all.range::<Owner, _>(..).peekable() }
    }

    pub fn get(&mut self, owner: &Owner) -> Option<&'a Arc<Revision>> {
        if let Owner::Object(id) = owner { self.of_object(id) } else { self.search(owner) }
    }

    /// As [`Self::get`]. Most ids are the very ones that the revisions were noted under, and their names need no reading.
    pub fn of_object(&mut self, id: &ObjectId) -> Option<&'a Arc<Revision>> {
        let is_it = |next: &ObjectId| {
            next.kind == id.kind && Arc::ptr_eq(&next.name, &id.name) && Arc::ptr_eq(&next.namespace, &id.namespace)
        };
        let next = self.rest.next_if(|(next, _)| matches!(next, Owner::Object(next) if is_it(next)));
        next.map(|(_, revision)| revision).or_else(|| self.search(&Owner::Object(id.clone())))
    }

    fn search(&mut self, owner: &Owner) -> Option<&'a Arc<Revision>> {
        self.take_next(owner).or_else(|| {
            self.rest = self.all.range(owner..).peekable();
            self.take_next(owner)
        })
    }

    fn take_next(&mut self, owner: &Owner) -> Option<&'a Arc<Revision>> {
        self.rest.next_if(|(next, _)| *next == owner).map(|(_, revision)| revision)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// Items of `scrape_configs`, as YAML.
    Jobs(Packed),
    RuleFiles(#[serde(with = "files_as_base64")] Files),
    Routes(Box<Tenant>),
    /// Sections of `prometheus.yaml` such as `remote_write` and `alerting`, as YAML.
    Connections(Box<str>),
    Base(Box<BaseDocument>),
    /// Paths, by their key in `global`.
    LogFiles(BTreeMap<String, String>),
}

impl Content {
    pub const LOG_FILE_KEYS: [&str; 2] = ["query_log_file", "scrape_failure_log_file"];

    /// Those of this `global` section.
    pub fn log_files(global: &Value) -> Self {
        let entry = |key: &str| Some((key.to_owned(), global[key].as_str()?.to_owned()));
        Self::LogFiles(Self::LOG_FILE_KEYS.into_iter().filter_map(entry).collect())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Revision {
    pub content: Content,
    /// The certificates and keys that the content names.
    #[serde(with = "files_as_base64")]
    pub assets: Files,
    /// `None` for a revision that was found in the cluster with no record of where it came from.
    pub origin: Option<Origin>,
    /// Of the content and the assets.
    pub digest: [u8; 32],
    /// In bytes, likewise.
    pub size: usize,
}

/// The state of the object from which a revision was rendered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    uid_hash: u64,
    pub generation: i64,
    pub sources: Vec<SourceId>,
}

impl Origin {
    pub fn new(resource: &Resource, sources: Vec<SourceId>) -> Self {
        Self { uid_hash: xxh64(resource.uid.as_bytes(), 0), generation: resource.generation, sources }
    }

    /// False for an object that was deleted and made again under the same name.
    pub fn is_of(&self, resource: &Resource) -> bool {
        self.uid_hash == xxh64(resource.uid.as_bytes(), 0)
    }
}

impl Revision {
    pub fn new(content: Content, assets: Files, origin: Option<Origin>) -> Self {
        let mut hash = Sha256::new();
        let mut add = |bytes: &[u8]| {
            hash.update(bytes.len().to_le_bytes());
            hash.update(bytes);
            bytes.len()
        };
        let mut add_files = |files: &Files| {
            for (name, content) in files {
                add(name.as_bytes());
                add(content);
            }
            size_of_files(files)
        };
        let mut size = add_files(&assets);
        size += match &content {
            Content::RuleFiles(files) => add_files(files),
            Content::Jobs(jobs) => add(jobs.text().as_bytes()),
            Content::Connections(text) => add(text.as_bytes()),
            Content::Routes(tenant) => add(&serde_json::to_vec(tenant).unwrap_or_default()).max(tenant.size()),
            Content::Base(base) => add(&serde_json::to_vec(base).unwrap_or_default()),
            Content::LogFiles(paths) => add(&serde_json::to_vec(paths).unwrap_or_default()),
        };
        Self { content, assets, origin, digest: hash.finalize().into(), size }
    }

    /// Its jobs or its sections of `prometheus.yaml`.
    pub fn text(&self) -> Cow<'_, str> {
        match &self.content {
            Content::Jobs(jobs) => jobs.text().into(),
            Content::Connections(text) => Cow::Borrowed(text),
            Content::RuleFiles(_) | Content::Routes(_) | Content::Base(_) | Content::LogFiles(_) => "".into(),
        }
    }

    pub fn rule_files(&self) -> Option<&Files> {
        if let Content::RuleFiles(files) = &self.content { Some(files) } else { None }
    }
}

/// Whether two revisions, either of which may be absent, put the same into the files.
pub fn is_same(one: Option<&Arc<Revision>>, other: Option<&Arc<Revision>>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => Arc::ptr_eq(one, other) || one.digest == other.digest,
        _ => one.is_none() && other.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use narthex_api::Kind;

    use super::*;

    #[test]
    fn a_cursor_finds_what_a_search_would_in_any_order() {
        let owner = |number: u8| Owner::Object(ObjectId::new(Kind::Probe, "a", &format!("{number:02}")));
        let revision = || Arc::new(Revision::new(Content::Jobs("".into()), Files::new(), None));
        let all: Revisions =
            (0..20).step_by(2).map(owner).chain([Owner::Workload]).map(|it| (it, revision())).collect();
        let mut random = fastrand::Rng::with_seed(1);
        let shuffled = (0..200).map(|_| owner(random.u8(..22)));
        let mut cursor = Cursor::new(&all);
        for asked in all.keys().cloned().chain((0..22).map(owner)).chain(shuffled).chain([Owner::LogFiles]) {
            assert_eq!(cursor.get(&asked).map(Arc::as_ptr), all.get(&asked).map(Arc::as_ptr), "{asked}");
        }
    }
}
