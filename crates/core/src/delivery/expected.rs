//! What pods should load, and whether a sidecar's report shows it.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::Load;
use crate::plan::{Generated, Role};
use crate::protocol::{ASSETS_FOLDER, Inputs, Report, configuration_in, files_digest, sha256_hex};
use crate::workload::Mounts;

#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    /// Of the configuration, the rules and the TLS assets together.
    pub hash: String,
    /// `None` where the workload has no configuration file, or its user writes it.
    config: Option<String>,
    /// The digest of each rule ConfigMap, by its number.
    rules: BTreeMap<usize, String>,
    /// The SHA-256 of each file in each Secret of TLS assets, by the Secret's number.
    assets: BTreeMap<usize, Vec<(String, [u8; 32])>>,
}

impl Expected {
    /// From the objects as they are in the cluster.
    pub fn new<'a>(published: impl IntoIterator<Item = &'a Generated>) -> Self {
        let published = Vec::from_iter(published);
        let of = |role| published.iter().copied().filter(move |object| object.role == role);
        let numbered = |role| of(role).filter_map(|object| Some((number_in(object.name())?, object)));
        let file_hashes = |secret: &Generated| {
            secret.files.iter().map(|(name, content)| (name.clone(), Sha256::digest(content).into())).collect()
        };
        let config = of(Role::Config).flat_map(|secret| &secret.files).find(|(key, _)| configuration_in(key).is_some());
        // In a fixed order, so that the hash does not depend on the order of `published`.
        let rules: BTreeMap<_, _> = numbered(Role::Rules).collect();
        let assets: BTreeMap<_, _> = numbered(Role::Assets).collect();
        let all = rules.values().copied().chain(of(Role::Config)).chain(assets.values().copied());
        // No sidecar reports the users, but a new hash makes the kubelet deliver them at once.
        let all = all.chain(of(Role::Auth));
        Self {
            hash: sha256_hex(all.map(|object| object.hash.as_str()).collect::<String>().as_bytes()),
            config: config.map(|(_, content)| sha256_hex(content)),
            rules: rules.iter().map(|(&number, config_map)| (number, config_map.hash.clone())).collect(),
            assets: assets.iter().map(|(&number, secret)| (number, file_hashes(secret))).collect(),
        }
    }

    /// Judges a pod by its sidecar's report, and only by the folders that it mounts.
    pub fn judge(&self, mounts: &Mounts, report: &Report) -> Load {
        match (&report.failed, &report.loaded) {
            (Some(failure), _) => match (self.is_met_by(mounts, &failure.inputs), failure.is_refusal()) {
                (true, true) => Load::Refused(failure.error.clone()),
                (true, false) => Load::Failed(failure.error.clone()),
                (false, is_refusal) => Load::Pending { refusal: is_refusal.then(|| failure.error.clone()) },
            },
            (None, Some(inputs)) if !report.reloading && self.is_met_by(mounts, inputs) => {
                let has_assets = self.mounted_assets(mounts).next().is_some();
                let are_unseen = has_assets && !inputs.dirs.contains_key(ASSETS_FOLDER);
                if are_unseen { Load::LoadedWithoutAssets } else { Load::Loaded }
            }
            (None, _) => Load::Pending { refusal: None },
        }
    }

    fn is_met_by(&self, mounts: &Mounts, inputs: &Inputs) -> bool {
        let has_config = self.config.as_ref().is_none_or(|config| *config == inputs.config);
        let has_rules = (0..mounts.rule_config_maps).all(|number| self.has_rule_folder(number, inputs));
        let has_assets =
            inputs.dirs.get(ASSETS_FOLDER).is_none_or(|seen| *seen == files_digest(self.mounted_assets(mounts)));
        has_config && has_rules && has_assets
    }

    /// A folder whose ConfigMap is not published must be empty.
    fn has_rule_folder(&self, number: usize, inputs: &Inputs) -> bool {
        let wanted = self.rules.get(&number).cloned().unwrap_or_else(|| files_digest([]));
        let suffix = format!("-rulefiles-{number}");
        inputs.dirs.iter().any(|(folder, digest)| folder.ends_with(&suffix) && *digest == wanted)
    }

    fn mounted_assets(&self, mounts: &Mounts) -> impl Iterator<Item = (&str, [u8; 32])> {
        let files = self.assets.range(..mounts.tls_secrets).flat_map(|(_, files)| files);
        files.map(|(name, hash)| (name.as_str(), *hash))
    }
}

/// The number that ends the name of a rule ConfigMap or a Secret of TLS assets.
fn number_in(name: &str) -> Option<usize> {
    name.rsplit('-').next()?.parse().ok()
}
