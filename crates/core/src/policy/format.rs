//! The policy file, which `docs/admission.md` describes.

use std::collections::{BTreeMap, HashSet};

use narthex_api::kubernetes::Quantity;
use narthex_api::scalar::{NonEmpty, NonEmptyDuration, string_type};
use narthex_api::selector::LabelSelector;
use narthex_api::{Kind, Labels};
use narthex_schema::Schema;
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::selector::{is_label_key, is_label_value};
use narthex_syntax::{duration, yaml};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Value, json};

use super::files;
use super::host::HostPattern;
use super::image::Location;

string_type!(RuleName, { "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "maxLength": 63 });
string_type!(KindName, { "enum": Kind::ALL.map(Kind::name) });

#[derive(Debug, Deserialize, JsonSchema)]
struct File {
    #[schemars(extend("enum" = [1]))]
    version: Option<u8>,
    #[serde(default)]
    rules: Vec<PolicyRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Enforce,
    Warn,
    Audit,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyRule {
    pub name: RuleName,
    pub mode: Mode,
    #[serde(default)]
    pub namespace_selector: LabelSelector,
    #[serde(default)]
    pub kinds: Vec<KindName>,
    pub defaults: Option<Defaults>,
    pub quota: Option<Quota>,
    pub min_scrape_interval: Option<NonEmptyDuration>,
    pub min_rule_interval: Option<NonEmptyDuration>,
    #[schemars(length(min = 1))]
    pub allowed_registries: Option<Vec<String>>,
    #[serde(default)]
    pub no_root: bool,
    #[serde(default)]
    pub no_privileged: bool,
    #[serde(default)]
    pub required_alert_labels: Vec<NonEmpty>,
    #[serde(default)]
    pub required_alert_annotations: Vec<NonEmpty>,
    pub allowed_files: Option<Vec<String>>,
    pub allowed_destinations: Option<Vec<String>>,
    #[serde(default)]
    pub unchecked_destinations: Vec<Unchecked>,
    #[serde(default)]
    pub own_namespace_only: bool,
}

// What decides a destination that no spec shows.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unchecked {
    Secrets,
    Discoveries,
    Relabelings,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Defaults {
    #[serde(default)]
    pub labels: Labels,
    #[schemars(range(min = 1))]
    pub sample_limit: Option<i64>,
    pub resources: Option<Resources>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Resources {
    #[serde(default)]
    pub requests: BTreeMap<String, Quantity>,
    #[serde(default)]
    pub limits: BTreeMap<String, Quantity>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Quota {
    pub monitors: Option<usize>,
    pub endpoints: Option<usize>,
    pub rules: Option<usize>,
    #[schemars(range(min = 1))]
    pub series: Option<u64>,
}

/// Reads a policy strictly: a misspelled field would otherwise leave a rule unenforced.
pub fn parse(text: &str) -> Result<Vec<PolicyRule>> {
    let mut documents = yaml::documents(text);
    let invalid = |message: String| Diagnostic::error(Code::InvalidYaml, "", message);
    let mut value = match (documents.next(), documents.next()) {
        (Some(Ok(document)), None) => document.value,
        (Some(Err(error)), _) | (_, Some(Err(error))) => return Err(invalid(error.to_string())),
        (Some(_), Some(_)) => return Err(invalid("the policy has several documents".into()).hint("keep one")),
        // A file that is being written is empty for a moment.
        (None, _) => return Err(invalid("the policy is empty".into()).hint("write {} for a policy without rules")),
    };
    if let Some(problem) = schema_fault(&mut value) {
        return Err(problem);
    }
    let file =
        File::deserialize(value).map_err(|error| Diagnostic::error(Code::SchemaViolation, "", error.to_string()))?;
    if file.version.is_none() && !file.rules.is_empty() {
        return Err(Diagnostic::error(Code::MissingField, "version", "is missing").hint("write version: 1"));
    }
    let mut names = HashSet::new();
    for (index, rule) in file.rules.iter().enumerate() {
        let duplicate = (!names.insert(&*rule.name)).then(|| (".name".into(), "another rule has this name".into()));
        if let Some((field, why)) = duplicate.or_else(|| rule.fault()) {
            return Err(Diagnostic::error(Code::InvalidValue, format!("rules[{index}]{field}"), why));
        }
    }
    Ok(file.rules)
}

/// Judges the file as a custom resource, and so with the same messages.
fn schema_fault(file: &mut Value) -> Option<Diagnostic> {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    let schema: Value = settings.into_generator().into_root_schema_for::<File>().into();
    // The judge takes only Kubernetes objects. These fields have no meaning in a policy, and may be there.
    if let Value::Object(fields) = file {
        fields.insert("apiVersion".into(), "narthex.io/v1".into());
        fields.insert("kind".into(), "Policy".into());
        fields.insert("metadata".into(), json!({"name": "policy"}));
    } else {
        return Some(
            Diagnostic::error(Code::SchemaViolation, "", "the policy is not a map").hint("start it with version: 1"),
        );
    }
    Schema::new(&schema).admit(file).into_iter().next()
}

impl PolicyRule {
    pub fn includes(&self, kind: Kind) -> bool {
        self.kinds.is_empty() || self.kinds.iter().any(|name| **name == *kind.name())
    }

    /// What the schema cannot see: a field, and what is wrong with it.
    fn fault(&self) -> Option<(String, String)> {
        if let Some((field, why)) = self.namespace_selector.fault() {
            return Some((format!(".namespaceSelector.{field}"), why));
        }
        for (field, interval) in
            [(".minScrapeInterval", &self.min_scrape_interval), (".minRuleInterval", &self.min_rule_interval)]
        {
            if let Some(Err(why)) = interval.as_deref().map(duration::prometheus) {
                return Some((field.into(), why));
            }
        }
        if let Some(index) =
            self.allowed_registries.iter().flatten().position(|entry| Location::of_entry(entry).is_none())
        {
            let why = "must be a registry's host, with or without a path, such as quay.io/prometheus";
            return Some((format!(".allowedRegistries[{index}]"), why.into()));
        }
        if let Some(index) = self.allowed_files.iter().flatten().position(|path| !files::is_plain(path)) {
            let why = "must be the full path of a file or folder, with no .. and no variable";
            return Some((format!(".allowedFiles[{index}]"), why.into()));
        }
        if let Some(index) = self.allowed_destinations.iter().flatten().position(|it| HostPattern::parse(it).is_none())
        {
            let why = "must be a host, *.DOMAIN or a network such as 10.0.0.0/8, with no scheme or port";
            return Some((format!(".allowedDestinations[{index}]"), why.into()));
        }
        if self.allowed_destinations.is_none() && !self.unchecked_destinations.is_empty() {
            return Some((".uncheckedDestinations".into(), "has no effect without allowedDestinations".into()));
        }
        if let Some((field, why)) = self.defaults.as_ref().and_then(Defaults::fault) {
            return Some((format!(".defaults.{field}"), why.into()));
        }
        let has_effect = |kind| {
            !self.checks(kind).is_empty()
                || (self.includes(kind) && self.defaults.as_ref().is_some_and(|d| d.covers(kind)))
        };
        (!Kind::ALL.into_iter().any(has_effect))
            .then(|| (String::new(), "has nothing to check or set for its kinds".into()))
    }
}

impl Defaults {
    fn covers(&self, kind: Kind) -> bool {
        let Self { labels, sample_limit, resources } = self;
        !labels.is_empty()
            || (kind.is_scrape() && sample_limit.is_some())
            || (kind.is_workload() && resources.is_some())
    }

    /// An invalid default would make Kubernetes refuse every object that it is written into.
    fn fault(&self) -> Option<(String, &'static str)> {
        if let Some((key, _)) = self.labels.iter().find(|(key, value)| !(is_label_key(key) && is_label_value(value))) {
            return Some((format!("labels.{key}"), "is not a Kubernetes label"));
        }
        let Resources { requests, limits } = self.resources.as_ref()?;
        for (side, amounts) in [("requests", requests), ("limits", limits)] {
            if let Some((name, _)) =
                amounts.iter().find(|(_, amount)| amount.number().is_none_or(|number| number < 0.0))
            {
                return Some((format!("resources.{side}.{name}"), "is not a quantity such as 500m or 1Gi"));
            }
        }
        let is_above =
            |name: &&String| limits.get(*name).is_some_and(|limit| requests[*name].number() > limit.number());
        requests.keys().find(is_above).map(|name| (format!("resources.requests.{name}"), "is above its limit"))
    }
}
