//! A CustomResourceDefinition, in `v1` or in the `v1beta1` of older releases.

use narthex_syntax::json::{items, name, text, texts};
use serde_json::{Value, json};

use crate::contents::{CRD, Release};

pub struct Definition<'a> {
    pub name: &'a str,
    pub spec: &'a Value,
    pub versions: Vec<ApiVersion<'a>>,
    /// Known only for a CRD that was read from a cluster.
    pub stored_versions: Vec<&'a str>,
}

pub struct ApiVersion<'a> {
    pub name: &'a str,
    pub served: bool,
    pub storage: bool,
    pub schema: std::borrow::Cow<'a, Value>,
    pub subresources: &'a Value,
    pub declared: &'a Value,
}

impl<'a> Definition<'a> {
    pub fn all(release: &'a Release) -> Vec<Self> {
        release.of(&[CRD]).into_iter().map(Self::new).collect()
    }

    pub fn new(crd: &'a Value) -> Self {
        let spec = &crd["spec"];
        let is_beta = text(&crd["apiVersion"]).ends_with("/v1beta1");
        let keeps_unknown = spec["preserveUnknownFields"].as_bool().unwrap_or(is_beta);
        let version = |name, declared: &'a Value| {
            let either = |own: &str, shared: &str| declared.get(own).unwrap_or(&spec[shared]);
            let schema = &either("schema", "validation")["openAPIV3Schema"];
            ApiVersion {
                name,
                served: declared["served"].as_bool().unwrap_or(true),
                storage: declared["storage"].as_bool().unwrap_or(declared.is_null()),
                schema: match keeps_unknown || !schema.is_object() {
                    true => std::borrow::Cow::Owned(keeping_unknown_fields(schema)),
                    false => std::borrow::Cow::Borrowed(schema),
                },
                subresources: either("subresources", "subresources"),
                declared,
            }
        };
        let mut versions: Vec<_> =
            items(&spec["versions"]).iter().map(|each| version(text(&each["name"]), each)).collect();
        if versions.is_empty() {
            versions.extend(spec["version"].as_str().map(|name| version(name, &Value::Null)));
        }
        Self { name: name(crd), spec, versions, stored_versions: texts(&crd["status"]["storedVersions"]).collect() }
    }

    pub fn group(&self) -> &'a str {
        text(&self.spec["group"])
    }

    pub fn kind(&self) -> &'a str {
        text(&self.spec["names"]["kind"])
    }

    pub fn plural(&self) -> &'a str {
        text(&self.spec["names"]["plural"])
    }

    pub fn version(&self, name: &str) -> Option<&ApiVersion<'a>> {
        self.versions.iter().find(|version| version.name == name)
    }

    pub fn served(&self, name: &str) -> Option<&ApiVersion<'a>> {
        self.version(name).filter(|version| version.served)
    }

    pub fn storage(&self) -> Option<&ApiVersion<'a>> {
        self.versions.iter().find(|version| version.storage)
    }

    /// The version in which objects are read: the one that they are stored in, if that is served.
    pub fn fullest(&self) -> Option<&ApiVersion<'a>> {
        self.versions.iter().filter(|version| version.served).max_by_key(|version| version.storage)
    }

    /// Without a webhook, the server converts by changing `apiVersion` and pruning.
    pub fn converts_by_webhook(&self) -> bool {
        self.spec["conversion"]["strategy"] == "Webhook"
    }

    /// Whether `status.storedVersions` lists a version. Manifests tell that only of the storage version.
    pub fn stores(&self, version: &ApiVersion) -> Option<bool> {
        match self.stored_versions.is_empty() {
            _ if version.storage => Some(true),
            true => None,
            false => Some(self.stored_versions.contains(&version.name)),
        }
    }
}

impl ApiVersion<'_> {
    pub fn has_status(&self) -> bool {
        self.subresources["status"].is_object()
    }
}

/// What `preserveUnknownFields` means at every level of a schema.
fn keeping_unknown_fields(schema: &Value) -> Value {
    let mut schema = if schema.is_object() { schema.clone() } else { json!({"type": "object"}) };
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.values_mut().for_each(|property| *property = keeping_unknown_fields(property));
    }
    for key in ["items", "additionalProperties"] {
        if let Some(child) = schema.get_mut(key).filter(|child| child.is_object()) {
            *child = keeping_unknown_fields(child);
        }
    }
    if schema["type"] == "object" || schema["type"].is_null() {
        schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    schema
}
