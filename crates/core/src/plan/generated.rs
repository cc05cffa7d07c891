//! An object that should exist.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use narthex_api::Collection;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::index::source_data;
use crate::protocol::{files_digest, sha256_hex};
use crate::workload::Workload;

/// On each generated object: the SHA-256 of its files, or of its spec.
pub const HASH_ANNOTATION: &str = "narthex.io/sha256";

pub type Files = BTreeMap<String, Arc<[u8]>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The Secret with `prometheus.yaml` or `alertmanager.yaml`, or with the manifest of their parts.
    Config,
    /// The empty configuration of a Prometheus whose user writes that Secret. It is created, and never updated.
    Placeholder,
    Part,
    Rules,
    Assets,
    /// A small Secret, such as the web configuration.
    Support,
    /// The users of a server that asks for a password.
    Auth,
    /// What `Journal` records, while there is anything to record.
    Journal,
    Service,
    DataSource,
    /// The same with a password, and so in a Secret.
    AuthDataSource,
    Budget,
    /// A StatefulSet or DaemonSet.
    Pods,
}

#[derive(Clone, PartialEq)]
pub struct Generated {
    pub role: Role,
    pub collection: Collection,
    /// The object without its files, which are encoded only when they are written.
    pub skeleton: Value,
    pub files: Files,
    /// Of the files, or of the spec.
    pub hash: String,
}

impl Role {
    /// For the pods, that of the usual case.
    pub fn collection(self) -> Collection {
        match self {
            Self::Config | Self::Placeholder | Self::Part | Self::Assets | Self::Support | Self::Journal => {
                Collection::SECRETS
            }
            Self::Auth | Self::AuthDataSource => Collection::SECRETS,
            Self::Budget => Collection::DISRUPTION_BUDGETS,
            Self::Rules | Self::DataSource => Collection::CONFIG_MAPS,
            Self::Service => Collection::SERVICES,
            Self::Pods => Collection::STATEFUL_SETS,
        }
    }
}

impl Generated {
    /// A Secret or ConfigMap.
    pub fn with_files(role: Role, metadata: Value, files: Files) -> Self {
        let skeleton = json!({"apiVersion": "v1", "kind": role.collection().kind, "metadata": metadata});
        Self::new(role, role.collection(), skeleton, files).with_hash_annotation()
    }

    pub fn from_object(role: Role, object: Value) -> Self {
        Self::stored(role, role.collection(), object).with_hash_annotation()
    }

    pub fn controller(workload: &Workload, object: Value) -> Self {
        Self::stored(Role::Pods, workload.controller_collection(), object).with_hash_annotation()
    }

    /// An object as it is, such as one that was read from the cluster.
    pub fn stored(role: Role, collection: Collection, mut object: Value) -> Self {
        let files = files_of(&object);
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|key, _| !["data", "stringData", "binaryData"].contains(&key.as_str()));
        }
        Self::new(role, collection, object, files)
    }

    fn new(role: Role, collection: Collection, skeleton: Value, files: Files) -> Self {
        let hash = skeleton.get("spec").map_or_else(|| digest(&files), |spec| sha256_hex(spec.to_string().as_bytes()));
        Self { role, collection, skeleton, files, hash }
    }

    fn with_hash_annotation(mut self) -> Self {
        // A Service has several owners, whose hashes would differ.
        if ![Role::Service, Role::Placeholder].contains(&self.role) {
            self.skeleton["metadata"]["annotations"][HASH_ANNOTATION] = self.hash.as_str().into();
        }
        self
    }

    pub fn name(&self) -> &str {
        self.skeleton["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn to_object(&self) -> Value {
        let mut object = self.skeleton.clone();
        set_files(&mut object, &self.files);
        object
    }
}

pub fn files_of(object: &Value) -> Files {
    source_data(object).into_iter().map(|(name, content)| (name, content.into())).collect()
}

pub(super) fn shared_files(files: &BTreeMap<String, Vec<u8>>) -> Files {
    files.iter().map(|(name, content)| (name.clone(), content[..].into())).collect()
}

/// As it counts against the limit of a Secret or ConfigMap, with the names thrown in.
pub(super) fn size_of_files(files: &Files) -> usize {
    files.iter().map(|(name, content)| name.len() + content.len()).sum()
}

/// For `#[serde(with)]`, which would otherwise write each byte as a number.
pub(super) mod files_as_base64 {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BASE64_STANDARD, BTreeMap, Engine, Files};

    pub fn serialize<S: Serializer>(files: &Files, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(files.iter().map(|(name, content)| (name, BASE64_STANDARD.encode(content))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Files, D::Error> {
        let encoded = BTreeMap::<String, String>::deserialize(deserializer)?;
        let decode = |(name, text)| Ok((name, BASE64_STANDARD.decode(text).map_err(Error::custom)?.into()));
        encoded.into_iter().map(decode).collect()
    }
}

fn set_files(object: &mut Value, files: &Files) {
    let is_secret = object["kind"] == "Secret";
    let encode = |content: &[u8]| {
        if is_secret { BASE64_STANDARD.encode(content) } else { String::from_utf8_lossy(content).into() }
    };
    if !files.is_empty() {
        object["data"] = files.iter().map(|(name, content)| (name.clone(), encode(content))).collect();
    }
}

fn digest(files: &Files) -> String {
    files_digest(files.iter().map(|(name, content)| (name.as_str(), Sha256::digest(content).into())))
}
