//! `alertmanager.yaml`: a [`Base`] that belongs to the Alertmanager, and a [`Tenant`] for each AlertmanagerConfig.
//!
//! Both are first put into Alertmanager's own terms, and then judged by the [`loader`]. Tenants'
//! names are qualified by their object, so parts that pass alone also load together.

mod base;
mod files;
mod global;
pub(crate) mod interval;
pub mod kept;
pub mod matcher;
mod offer;
mod receiver;
mod route;
pub mod silence;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use narthex_api::alertmanager_config::{AlertmanagerConfigSpec, FileSystemMode};
use narthex_api::{ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::yaml;
use serde_json::{Value, json};

pub use self::base::{Base, BaseDocument, STAND_IN};
use self::offer::{Borrowings, Offer};
use super::loader::alertmanager::Environment;
pub use super::loader::alertmanager::parse;
use super::loader::{self, Origin, Program, in_spec_terms};
use super::scope::MAX_BYTES_REPEATED;
use super::variables::{self, Variables};
use super::{Mapping, Scope, size};

/// All that a tenant depends on, but for the version and its own Secrets.
#[derive(Clone, Default, PartialEq)]
pub struct RouteSettings {
    /// The Alertmanager's namespace, where there is one.
    home: Option<Arc<str>>,
    confinement: Confinement,
    offer: Offer,
    file_mode: Option<FileSystemMode>,
    environment: Environment,
    /// The base's receivers and time intervals whose names have the form of a tenant's.
    taken_receivers: BTreeSet<String>,
    taken_intervals: BTreeSet<String>,
    variables: Arc<Variables>,
}

/// Which tenants see only the alerts of their own namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Confinement {
    All,
    OtherNamespaces,
    #[default]
    Nobody,
}

impl RouteSettings {
    /// For an object whose Alertmanager is not known: it refuses only what none could load.
    pub fn lenient() -> Self {
        Self::default()
    }

    fn is_guest(&self, namespace: &str) -> bool {
        self.home.as_deref().is_some_and(|home| home != namespace)
    }

    fn confines(&self, namespace: &str) -> bool {
        match self.confinement {
            Confinement::All => true,
            Confinement::OtherNamespaces => self.is_guest(namespace),
            Confinement::Nobody => false,
        }
    }
}

/// One AlertmanagerConfig, as a configuration of its own that is ready to merge.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Tenant {
    /// `namespace/name`, by which tenants are ordered.
    key: String,
    config: Value,
    #[serde(default, skip_serializing_if = "Borrowings::is_empty")]
    borrowings: Borrowings,
    size: usize,
}

impl Tenant {
    fn new(key: String, config: Value, borrowings: Borrowings) -> Self {
        Self { key, size: yaml::length(&config), config, borrowings }
    }

    /// Whether an alert that its route takes goes no further.
    fn ends(&self) -> bool {
        self.config["route"]["continue"] == false
    }

    /// Its bytes as YAML. In the merged file, its route is indented a little further.
    pub fn size(&self) -> usize {
        self.size
    }
}

pub fn tenant(object: &Resource, settings: &RouteSettings, scope: &mut Scope) -> Result<Tenant> {
    let confined = settings.confines(&object.id.namespace);
    let spec: AlertmanagerConfigSpec = size::decode(object, scope)?;
    let author = Author { id: &object.id, settings, confined };
    let mut config = author.config(&spec, scope)?;
    let mut borrowings = author.borrowings(&spec.receivers, scope)?;
    if let Some(route) = config.get_mut("route") {
        let wants_to_end = spec.route.is_some_and(|route| route.r#continue == Some(false));
        let obstacle = settings.obstacle_to_ending(&object.id.namespace);
        if let Some(why) = obstacle.filter(|_| wants_to_end) {
            scope.warn(Code::NoEffect, "route.continue", why);
        }
        route["continue"] = (!wants_to_end || obstacle.is_some()).into();
    } else if let Value::Object(sections) = &mut config {
        borrowings.clear();
        for (section, field) in [("receivers", "receivers"), ("mute_time_intervals", "muteTimeIntervals")] {
            if sections.shift_remove(section).is_some() {
                scope.warn(Code::NoEffect, field, "are left out: there is no route to use them");
            }
        }
    }
    files::check_tenant(&config, settings, scope)?;
    if object.spec.contains("{{") {
        receiver::check_templates(&json!({"receivers": object.decode::<Value>()?["receivers"]}), scope);
    }
    let tenant = Tenant::new(format!("{}/{}", object.id.namespace, object.id.name), config, borrowings);
    check_size(&tenant, scope)?;
    check_variables(object, &tenant.config, settings, scope)?;
    Ok(tenant)
}

/// Each line of a deep tree of routes is indented by its depth, so the file can be far larger than the object.
fn check_size(tenant: &Tenant, scope: &Scope) -> Result<()> {
    if tenant.size <= MAX_BYTES_REPEATED {
        return Ok(());
    }
    let is_route = yaml::length(&tenant.config["route"]) > tenant.size / 2;
    let message = format!("brings what the object renders over {} MiB", MAX_BYTES_REPEATED >> 20);
    Err(scope.error(Code::TooLarge, if is_route { "route" } else { "receivers" }, message).hint("split the object"))
}

/// Whether a configuration, or a tenant's part of one, loads in each version of the scope. What a version can do
/// without is taken out of it, with a warning.
pub fn check(config: &mut Value, origin: Origin, settings: &RouteSettings, scope: &mut Scope) -> Result<()> {
    loader::alertmanager::check(config, origin, &settings.environment, scope)
}

/// Reads the result and not the spec, as a URL from the tenant's own Secret can name a variable too.
fn check_variables(object: &Resource, config: &Value, settings: &RouteSettings, scope: &mut Scope) -> Result<()> {
    settings.variables.keep_secrets([config], scope)?;
    let rendered = Resource { spec: config.to_string().into(), ..object.clone() };
    for completed in settings.variables.complete(&rendered, scope)? {
        let outcome = check(&mut completed.decode()?, Origin::Kept, settings, scope);
        outcome.map_err(|fault| variables::blame(in_spec_terms(fault, Program::Alertmanager, scope)))?;
    }
    Ok(())
}

/// What the name of each receiver and time interval of an object begins with.
pub fn name_prefix(id: &ObjectId) -> String {
    format!("{}/{}/", id.namespace, id.name)
}

/// The AlertmanagerConfig that is being rendered.
#[derive(Clone, Copy)]
struct Author<'a> {
    id: &'a ObjectId,
    settings: &'a RouteSettings,
    confined: bool,
}

impl Author<'_> {
    /// Lists keep their order and length, so that a problem found in the result has the same path in the spec.
    fn config(self, spec: &AlertmanagerConfigSpec, scope: &mut Scope) -> Result<Value> {
        let parts = [
            (
                "route",
                scope.optional("route", &spec.route, |scope, route| self.top_route(route, scope)).map(Value::from),
            ),
            ("inhibit_rules", list(scope, "inhibitRules", &spec.inhibit_rules, |s, rule| self.inhibit_rule(rule, s))),
            ("receivers", list(scope, "receivers", &spec.receivers, |s, receiver| self.receiver(receiver, s))),
            (
                "mute_time_intervals",
                list(scope, "muteTimeIntervals", &spec.mute_time_intervals, |s, named| self.interval(named, s)),
            ),
        ];
        let mut config = Mapping::new();
        let outcomes = parts.map(|(key, part)| part.map(|part| _ = config.set(key, part)));
        first_error(outcomes, scope)?;
        let mut config = Value::Object(config.0);
        check(&mut config, Origin::Resource(&name_prefix(self.id)), self.settings, scope)?;
        Ok(config)
    }

    fn qualified(self, name: &str) -> String {
        name_prefix(self.id) + name
    }

    /// The full name of something that this object defines.
    fn claim(self, name: &str, taken: &BTreeSet<String>, scope: &Scope) -> Result<String> {
        let qualified = self.qualified(name);
        if name.is_empty() {
            Err(scope.error(Code::MissingField, "name", "is empty").hint("give it a name"))
        } else if taken.contains(&qualified) {
            let message = format!("the Alertmanager's base configuration already defines {qualified:?}");
            Err(scope.error(Code::DuplicateName, "name", message).hint("rename one of them"))
        } else {
            Ok(qualified)
        }
    }
}

fn list<I>(
    scope: &mut Scope,
    field: &str,
    items: &[I],
    mut render: impl FnMut(&mut Scope, &I) -> Result<Mapping>,
) -> Result<Value> {
    scope.each(field, items, |scope, item| Ok(Value::Object(render(scope, item)?.0))).map(Value::from)
}

/// Reports the errors after the first, so that one run names them all.
fn first_error(outcomes: impl IntoIterator<Item = Result<()>>, scope: &mut Scope) -> Result<()> {
    let mut errors = outcomes.into_iter().filter_map(Result::err);
    let first = errors.next();
    errors.for_each(|error| scope.report(error));
    first.map_or(Ok(()), Err)
}
