//! Tells when a receiver has been changed, after which its earlier notifications prove nothing.
//!
//! Alertmanager masks addresses and credentials, so this goes by the configuration that was published.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use narthex_syntax::json::{entries, items, scalar_text};
use serde_json::{Value, json};
use xxhash_rust::xxh64::xxh64;

use super::notifications::Key;
use crate::plan::ConfigFile;
use crate::protocol::sha256_hex;

const DIGITS_SHOWN: usize = 12;

/// An Alertmanager's configuration. Its receivers are read when a poll first asks, so that no edit waits for that.
pub struct PublishedRoutes {
    config: ConfigFile,
    salt: String,
    revisions: OnceLock<Arc<Revisions>>,
}

impl PublishedRoutes {
    pub fn new(config: ConfigFile, salt: String) -> Self {
        Self { config, salt, revisions: OnceLock::new() }
    }

    pub fn revisions(&self) -> Arc<Revisions> {
        let read = || Arc::new(Revisions::new(&self.config.routing().unwrap_or_default(), &self.salt));
        self.revisions.get_or_init(read).clone()
    }
}

#[derive(Default)]
pub struct Revisions {
    /// A hash of the settings of each receiver's integrations. Secrets are among them, so it is never shown.
    hashes: BTreeMap<Key, u64>,
    /// By receiver. A status keeps it beside a verdict, so that the next leader knows which settings were judged.
    shown: BTreeMap<String, String>,
}

impl Revisions {
    /// From the content of `alertmanager.yaml`. `salt` must be known only to those who can read that file, or a status
    /// would let others check their guesses of a password.
    pub fn new(config: &Value, salt: &str) -> Self {
        let mut all = Self::default();
        for receiver in items(&config["receivers"]) {
            let name = scalar_text(&receiver["name"]).unwrap_or_default();
            let mut own = Vec::new();
            for (key, settings) in entries(receiver) {
                let Some(integration) = key.strip_suffix("_configs") else { continue };
                let prefixes = if integration == "email" { ["smtp"; 2] } else { [integration, "http_config"] };
                let defaults =
                    entries(&config["global"]).filter(|(key, _)| prefixes.iter().any(|it| key.starts_with(it)));
                let hash = xxh64(json!([settings, BTreeMap::from_iter(defaults)]).to_string().as_bytes(), 0);
                all.hashes.insert((name.to_string(), integration.to_owned()), hash);
                own.push((integration, hash));
            }
            let digest = sha256_hex(json!([salt, name, own]).to_string().as_bytes());
            all.shown.insert(name.into(), digest[..DIGITS_SHOWN].to_owned());
        }
        all
    }

    /// Empty where it is not known.
    pub(super) fn of(&self, receiver: &str) -> String {
        self.shown.get(receiver).cloned().unwrap_or_default()
    }

    /// Those that were there `before`, with other settings.
    pub(super) fn changed<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Key> {
        let differs = |(key, now): &(&Key, &u64)| before.hashes.get(*key).is_some_and(|before| before != *now);
        self.hashes.iter().filter(differs).map(|(key, _)| key)
    }
}
