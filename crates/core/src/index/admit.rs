//! Takes in manifests from files as the API server would have stored them.

use narthex_api::resource::string_map;
use narthex_api::{GROUP, Kind, OWN_GROUP, Resource, alertmanager_config, crd};
use narthex_schema::closest;
use narthex_schema::diagnostic::{Code, Diagnostic};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Index, source_data};
use crate::config::{SourceId, SourceKind};
use crate::protocol::hex;

/// Prunes, defaults and validates a manifest of one of our groups, and gives it a namespace and a uid where it
/// has none. Objects of other groups only get the namespace.
pub fn admit(object: &mut Value, default_namespace: &str) -> Vec<Diagnostic> {
    let is_ours = [GROUP, OWN_GROUP].contains(&group_of(object));
    if object["metadata"].is_object() && object["metadata"]["namespace"].as_str().is_none_or(str::is_empty) {
        object["metadata"]["namespace"] = default_namespace.into();
    }
    let Some(kind) = Kind::of(object) else {
        return if is_ours { vec![unknown_kind(object)] } else { Vec::new() };
    };
    let version = object["apiVersion"].as_str().and_then(|text| text.split_once('/')).unwrap_or_default().1;
    let Some(schema) = crd::compiled(kind, version) else {
        let error = Diagnostic::error(Code::UnknownKind, "apiVersion", format!("{kind} has no version {version:?}"));
        return vec![error.hint(format!("use {}", kind.api_version()))];
    };
    // The server ignores a status in a manifest.
    object.as_object_mut().map(|fields| fields.shift_remove("status"));
    let mut diagnostics = schema.admit(object);
    if diagnostics.iter().any(Diagnostic::is_error) {
        return diagnostics;
    }
    if object["apiVersion"] != kind.api_version() {
        match alertmanager_config::convert(object.clone(), &kind.api_version()) {
            Ok(converted) => *object = converted,
            Err(error) => diagnostics.push(error),
        }
    }
    if let Some(metadata) = object.get_mut("metadata").filter(|meta| meta.is_object() && !meta["uid"].is_string()) {
        metadata["uid"] = stable_uid(kind, metadata).into();
    }
    diagnostics
}

fn group_of(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|version| version.split('/').next()).unwrap_or_default()
}

fn unknown_kind(object: &Value) -> Diagnostic {
    let name = object["kind"].as_str().unwrap_or_default();
    let group = group_of(object);
    if let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.name() == name) {
        let message = if kind.group() == group { "has no version".into() } else { format!("is not that of {kind}") };
        return Diagnostic::error(Code::UnknownKind, "apiVersion", message).hint(format!("use {}", kind.api_version()));
    }
    let error = Diagnostic::error(Code::UnknownKind, "kind", format!("{group} has no kind {name:?}"));
    match closest(name, Kind::ALL.map(Kind::name)) {
        Some(meant) => error.hint(format!("did you mean {meant}?")),
        None => error,
    }
}

/// A version 8 UUID made from the object's identity.
fn stable_uid(kind: Kind, metadata: &Value) -> String {
    let mut bytes = Sha256::digest(format!("{kind}/{}/{}", metadata["namespace"], metadata["name"]));
    bytes[6] = bytes[6] & 0x0f | 0x80;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group])).join("-")
}

impl Index {
    /// Adds an admitted manifest, where it is of a kind that plans depend on.
    pub fn add_object(&mut self, object: &Value) {
        let text = |key: &str| object["metadata"][key].as_str().unwrap_or_default();
        let source_kind = match (Kind::of(object), object["apiVersion"] == "v1", object["kind"].as_str()) {
            (Some(kind), ..) => return drop(self.insert(Resource::from_object(kind, object))),
            (_, true, Some("Namespace")) => {
                return drop(self.set_namespace(text("name"), Some(string_map(&object["metadata"]["labels"]))));
            }
            (_, true, Some("Secret")) => SourceKind::Secret,
            (_, true, Some("ConfigMap")) => SourceKind::ConfigMap,
            _ => return,
        };
        self.sources.insert(SourceId::new(source_kind, text("namespace"), text("name")), Some(source_data(object)));
    }
}
