//! The part of the configuration that the Alertmanager's owner writes, and the merging of tenants into it.

use std::collections::{BTreeMap, BTreeSet};

use narthex_api::alertmanager::AlertmanagerSpec;
use narthex_api::alertmanager_config::GlobalConfiguration;
use narthex_api::{Kind, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::json::items;
use narthex_syntax::yaml;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::offer::{self, Offer};
use super::{Author, Confinement, RouteSettings, Tenant, check, files, global, name_prefix};
use crate::config::loader::alertmanager::{
    Environment, GLOBAL_AUTHORIZATION, INTERVAL_SECTIONS, check_root, names, parse, sends_authorization,
};
use crate::config::loader::{Origin, has_value};
use crate::config::variables::Variables;
use crate::config::{Lookup, Scope, SourceKind, size};

const FILE: &str = "alertmanager.yaml";
/// The spec of the AlertmanagerConfig that stands in for a base that is not at hand.
pub const STAND_IN: &str = r#"{"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}"#;
const TEMPLATE_DIR: &str = "/etc/alertmanager/templates";

#[derive(Clone, PartialEq)]
pub struct Base {
    pub settings: RouteSettings,
    pub document: BaseDocument,
    /// Set where there is no base to read, and the document sends alerts nowhere.
    pub absence: Option<Diagnostic>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct BaseDocument {
    pub config: Value,
    /// The other keys of the user's Secret, such as templates. They are mounted beside the configuration.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The user's file, to be passed on as it was written, where nothing can be merged into it.
    pub verbatim: Option<String>,
    /// Whether the Alertmanager's spec names it. Otherwise it is from the Secret with the default name, or absent.
    pub is_named: bool,
}

impl Base {
    /// `global` is the object that `spec.alertmanagerConfiguration` names, if it exists. Also returns those of the
    /// workload's problems that are that object's.
    pub fn new(
        owner: &ObjectId,
        spec: &AlertmanagerSpec,
        global: Option<&Resource>,
        scope: &mut Scope,
    ) -> (Result<Self>, Vec<Diagnostic>) {
        let (mut base, mut of_object) = (Self::empty(owner, spec), Vec::new());
        let outcome = match &spec.alertmanager_configuration {
            Some(configuration) => {
                if !spec.config_secret.is_empty() {
                    scope.warn(Code::NoEffect, "configSecret", "is not read, as alertmanagerConfiguration is set");
                }
                scope.at("alertmanagerConfiguration", |scope| {
                    base.read_object(configuration, global, &mut of_object, scope)
                })
            }
            None => base.read_secret(owner, spec, scope),
        };
        if base.settings.environment.globals.is_none() || global.is_some_and(|object| &*object.spec == STAND_IN) {
            offer::assume_receivers(spec, &mut base.document.config, &prefix_of_names(owner, spec));
        }
        (outcome.map(|()| base.with_taken_names().with_offer(owner, spec, scope)), of_object)
    }

    /// From a document that was published earlier, if it still loads.
    pub fn of_document(
        owner: &ObjectId,
        spec: &AlertmanagerSpec,
        document: BaseDocument,
        scope: &mut Scope,
    ) -> Result<Self> {
        let mut base = Self { document, ..Self::empty(owner, spec) };
        base.check_document(spec, Origin::KeptFile, scope)?;
        Ok(base.with_taken_names().with_offer(owner, spec, scope))
    }

    fn with_offer(mut self, owner: &ObjectId, spec: &AlertmanagerSpec, scope: &mut Scope) -> Self {
        self.settings.offer = Offer::new(spec, &self.document.config, &prefix_of_names(owner, spec), scope);
        self
    }

    fn with_taken_names(mut self) -> Self {
        let like_a_tenants = |sections: &[&str]| {
            let names = names(&self.document.config, sections);
            names.into_iter().filter(|name| name.matches('/').count() >= 2).collect()
        };
        (self.settings.taken_receivers, self.settings.taken_intervals) =
            (like_a_tenants(&["receivers"]), like_a_tenants(INTERVAL_SECTIONS));
        self
    }

    pub(super) fn empty(owner: &ObjectId, spec: &AlertmanagerSpec) -> Self {
        let confinement = match spec.alertmanager_config_matcher_strategy.as_ref().map(|strategy| &*strategy.r#type) {
            Some("None") => Confinement::Nobody,
            Some("OnNamespaceExceptForAlertmanagerNamespace") => Confinement::OtherNamespaces,
            _ => Confinement::All,
        };
        let settings = RouteSettings {
            home: Some(owner.namespace.clone()),
            confinement,
            file_mode: spec.alertmanager_config_file_system_mode,
            environment: Environment {
                classic_mode: spec
                    .enable_features
                    .iter()
                    .flat_map(|list| list.split(','))
                    .any(|on| on == "classic-mode"),
                globals: Some(BTreeSet::new()),
            },
            variables: Variables::new(&spec.pod, &owner.namespace).into(),
            ..RouteSettings::default()
        };
        let config = json!({"route": {"receiver": "null"}, "receivers": [{"name": "null"}]});
        let is_named = !spec.config_secret.is_empty() || spec.alertmanager_configuration.is_some();
        Self {
            settings,
            document: BaseDocument { config, files: BTreeMap::new(), verbatim: None, is_named },
            absence: None,
        }
    }

    fn read_secret(&mut self, owner: &ObjectId, spec: &AlertmanagerSpec, scope: &mut Scope) -> Result<()> {
        let is_named = self.document.is_named;
        let name = if is_named { spec.config_secret.clone() } else { format!("alertmanager-{}", owner.name) };
        match scope.source(SourceKind::Secret, &name) {
            Lookup::Found(data) => self.document.files = data.clone(),
            Lookup::Missing => {}
            Lookup::Unreadable(why) => return Err(scope.unreadable("configSecret", SourceKind::Secret, &name, why)),
            Lookup::Unknown => {
                self.settings.environment.globals = None;
                return Ok(());
            }
        }
        let document = format!("{FILE} of Secret {}/{name}", owner.namespace);
        let Some(file) = self.document.files.remove(FILE).filter(|file| !file.is_empty()) else {
            let error = scope.error(Code::MissingReference, "configSecret", format!("there is no {document}"));
            self.absence = Some(error.hint("restore it, or write one with a receiver that does nothing"));
            return Ok(());
        };
        scope.inside("configSecret", &document, "", |scope| {
            let unreadable =
                |why: String| scope.error(Code::InvalidYaml, "", why).hint("check it with `amtool check-config`");
            let text = String::from_utf8(file).map_err(|_| unreadable("is not UTF-8 text".into()))?;
            self.document.config = parse(&text).map_err(|error| unreadable(error.to_string()))?;
            self.document.verbatim = Some(text);
            self.check_document(spec, Origin::File, scope)
        })
    }

    fn check_document(&mut self, spec: &AlertmanagerSpec, origin: Origin, scope: &mut Scope) -> Result<()> {
        let BaseDocument { config, verbatim, .. } = &mut self.document;
        let written = config.clone();
        self.settings.environment.globals = Some(global_keys(&written["global"]));
        check(config, origin, &self.settings, scope)?;
        check_root(config, origin, scope)?;
        self.settings.environment.globals = Some(global_keys(&config["global"]));
        let stands_alone = spec.selectors.selection().objects.is_none();
        verbatim.take_if(|text| !stands_alone || *config != written || yaml::repeats_keys(text));
        Ok(())
    }

    fn read_object(
        &mut self,
        spec: &GlobalConfiguration,
        object: Option<&Resource>,
        of_object: &mut Vec<Diagnostic>,
        scope: &mut Scope,
    ) -> Result<()> {
        let Some(name) = spec.name.as_deref() else {
            let error = scope.error(Code::MissingField, "name", "is missing");
            return Err(error.hint("name the AlertmanagerConfig that holds the root route"));
        };
        let document = format!("AlertmanagerConfig {}/{name}", scope.namespace);
        let Some(object) = object else {
            let error = scope.error(Code::MissingReference, "name", format!("{document} does not exist"));
            return Err(error.hint("create it, or correct the name"));
        };
        let global = scope.optional("global", &spec.global, global::render)?.unwrap_or_default();
        let global = Value::Object(global.0);
        self.settings.environment.globals = Some(global_keys(&global));
        let author = Author { id: &object.id, settings: &self.settings, confined: false };
        let known = scope.diagnostics().len();
        let config = scope.inside("name", &document, "spec", |scope| {
            let config = author.config(&size::decode(object, scope)?, scope)?;
            files::check_base(&config, author.settings, scope)?;
            check_root(&config, Origin::Resource(""), scope).map(|()| config)
        });
        of_object.extend(config.as_ref().err().into_iter().chain(&scope.diagnostics()[known..]).cloned());
        self.document.config = config?;
        if has_value(&global) {
            self.document.config["global"] = global;
        }
        let keys = spec.templates.iter().flat_map(|template| {
            let from_config_map = template.config_map.iter().map(|source| &source.key);
            from_config_map.chain(template.secret.iter().map(|source| &source.key))
        });
        self.document.config["templates"] = keys.map(|key| format!("{TEMPLATE_DIR}/{key}")).collect();
        Ok(())
    }
}

impl BaseDocument {
    /// The whole configuration. Tenants' routes come first. Those that end are the last of them, so that they keep
    /// alerts from no object of another namespace.
    pub fn merge(&self, tenants: &[&Tenant]) -> Value {
        let mut tenants = tenants.to_vec();
        tenants.sort_by_key(|tenant| &tenant.key);
        let mut config = self.config.clone();
        for section in ["inhibit_rules", "receivers", "mute_time_intervals"] {
            let theirs = tenants.iter().flat_map(|tenant| {
                items(&tenant.config[section]).iter().map(move |item| match section {
                    "receivers" => offer::lend(item, &tenant.borrowings, &self.config),
                    _ => item.clone(),
                })
            });
            set_list(&mut config, section, items(&self.config[section]).iter().cloned().chain(theirs));
        }
        tenants.sort_by_key(|tenant| tenant.ends());
        let routes = tenants.iter().filter_map(|tenant| tenant.config.get("route"));
        set_list(&mut config["route"], "routes", routes.chain(items(&self.config["route"]["routes"])).cloned());
        config
    }
}

/// Empty unless the base is an AlertmanagerConfig.
fn prefix_of_names(owner: &ObjectId, spec: &AlertmanagerSpec) -> String {
    let name = spec.alertmanager_configuration.as_ref().and_then(|it| it.name.as_deref());
    name.map(|name| name_prefix(&ObjectId::new(Kind::AlertmanagerConfig, &owner.namespace, name))).unwrap_or_default()
}

fn set_list(parent: &mut Value, key: &str, items: impl Iterator<Item = Value>) {
    let items: Vec<_> = items.collect();
    if !items.is_empty() {
        parent[key] = items.into();
    }
}

fn global_keys(global: &Value) -> BTreeSet<String> {
    // Receivers inherit text, and there `0` and `false` are words like any other.
    let is_set = |value: &Value| has_value(value) || value.is_number() || value.is_boolean();
    let set = global.as_object().into_iter().flatten().filter(|(_, value)| is_set(value));
    let authorizes = sends_authorization(global).then(|| GLOBAL_AUTHORIZATION.to_owned());
    set.map(|(key, _)| key.clone()).chain(authorizes).collect()
}
