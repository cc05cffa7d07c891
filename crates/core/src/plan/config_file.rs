//! `prometheus.yaml` or `alertmanager.yaml`, put together from revisions, and cut into parts where it is too large.

use std::slice;
use std::sync::Arc;

use narthex_syntax::yaml;
use serde_json::Value;

use super::compress::{Member, Runs, gzip_tightly, members};
use super::fragment::Fragment;
use super::generated::{Files, size_of_files};
use super::parts::{self, Layout, Part};
use super::revision::{Content, Revision};
use crate::config::alertmanager::{BaseDocument, Tenant, kept};
use crate::protocol::{ALERTMANAGER_FILE, MANIFEST_SUFFIX, PROMETHEUS_FILE};

/// The sections of `prometheus.yaml` that are about other servers. They can be backed out. The rest cannot, since it
/// holds the enforced limits and the retention.
pub(super) const CONNECTIONS: [&str; 5] = ["remote_write", "remote_read", "alerting", "otlp", "tracing"];

#[derive(Clone)]
pub enum ConfigFile {
    Prometheus {
        /// The sections that come from the spec alone, as YAML.
        head: String,
        connections: Arc<Fragment>,
        jobs: Vec<Arc<Fragment>>,
        additional: Arc<Fragment>,
    },
    Alertmanager {
        base: Box<BaseDocument>,
        tenants: Vec<Arc<Fragment>>,
    },
}

/// What the configuration Secret holds, and the parts where that is only their manifest.
pub(super) struct Compressed {
    pub main: Files,
    pub parts: Vec<Part>,
}

impl ConfigFile {
    /// Its name in the Secret.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Prometheus { .. } => PROMETHEUS_FILE,
            Self::Alertmanager { .. } => ALERTMANAGER_FILE,
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Prometheus { jobs, additional, .. } => {
                let jobs = jobs.iter().chain([additional]).map(|fragment| fragment.jobs());
                self.text_before_jobs() + &jobs.collect::<String>()
            }
            Self::Alertmanager { base, tenants } => base.verbatim.clone().unwrap_or_else(|| {
                let tenants = tenants_of(tenants);
                yaml::to_string(&base.merge(&tenants)) + &kept::table_of_contents(&tenants)
            }),
        }
    }

    /// An Alertmanager's whole configuration.
    pub fn routing(&self) -> Option<Value> {
        let Self::Alertmanager { base, tenants } = self else { return None };
        Some(base.merge(&tenants_of(tenants)))
    }

    fn text_before_jobs(&self) -> String {
        let Self::Prometheus { head, connections, jobs, additional } = self else { return String::new() };
        let has_jobs = jobs.iter().chain([additional]).any(|fragment| !fragment.jobs().is_empty());
        let connections = connections.revision.as_deref().map(Revision::text).unwrap_or_default();
        format!("{head}{connections}{}", if has_jobs { "scrape_configs:\n" } else { "" })
    }

    /// Unless `may_split`, it tries harder to get by with one Secret.
    pub(super) fn compress(&self, runs: &mut Runs, may_split: bool, layout: Layout) -> Compressed {
        let capacity = runs.capacity;
        let members = |text: &str| members(text, capacity);
        let (stream, mut main) = match self {
            Self::Prometheus { jobs, additional, .. } => {
                let additional = runs.compress(slice::from_ref(additional));
                ([members(&self.text_before_jobs()), runs.compress(jobs), additional].concat(), Files::new())
            }
            Self::Alertmanager { base, .. } => (members(&self.text()), super::generated::shared_files(&base.files)),
        };
        let room = capacity.full().saturating_sub(size_of_files(&main));
        let size = |stream: &[Member]| stream.iter().map(|member| member.len()).sum::<usize>();
        // Upstream writes one member, which comes out up to a third smaller, and fills the Secret to the last byte.
        let room_when_whole = capacity.limit().saturating_sub(size_of_files(&main));
        if !may_split && (room + 1..2 * room).contains(&size(&stream)) {
            let whole = gzip_tightly(self.text().as_bytes());
            if whole.len() <= room_when_whole {
                main.insert(self.name().to_owned(), whole);
                return Compressed { main, parts: Vec::new() };
            }
        }
        if size(&stream) <= room {
            main.insert(self.name().to_owned(), stream.concat().into());
            return Compressed { main, parts: Vec::new() };
        }
        let parts = parts::cut(&stream, layout, capacity);
        let manifest: String = parts.iter().map(|(name, _)| format!("{name}\n")).collect();
        main.insert(format!("{}{MANIFEST_SUFFIX}", self.name()), manifest.into_bytes().into());
        Compressed { main, parts }
    }
}

fn tenants_of(fragments: &[Arc<Fragment>]) -> Vec<&Tenant> {
    let contents = fragments.iter().filter_map(|fragment| fragment.revision.as_deref()).map(|it| &it.content);
    contents.filter_map(|content| if let Content::Routes(tenant) = content { Some(&**tenant) } else { None }).collect()
}
