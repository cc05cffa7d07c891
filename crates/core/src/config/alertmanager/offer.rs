//! What the Alertmanager's owner offers to tenants: routes that end, and receivers of the base configuration.
//!
//! A tenant's receiver that names a shared one holds only its name. It gets the integrations when the file is merged,
//! so no tenant's revision has the owner's credentials, and a kept one follows their rotation.

use std::collections::BTreeMap;

use narthex_api::alertmanager::AlertmanagerSpec;
use narthex_api::alertmanager_config::receiver::Receiver;
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::json::{items, scalar_text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Author, RouteSettings, Tenant};
use crate::config::loader::alertmanager::names;
use crate::config::{Mapping, Scope};

#[derive(Clone, Default, PartialEq)]
pub(super) struct Offer {
    routes_may_end: bool,
    /// From the name that tenants use to the name in the file.
    receivers: BTreeMap<String, String>,
}

/// Where each of a tenant's shared receivers gets its integrations, by its full name.
pub(super) type Borrowings = BTreeMap<String, Lender>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Lender {
    Shared(String),
    /// That of the root route, in place of one that is no longer offered.
    Default,
}

fn offered(spec: &AlertmanagerSpec) -> impl Iterator<Item = &str> {
    spec.tenant_routing.iter().flat_map(|routing| &routing.shared_receivers).map(|name| &**name)
}

impl Offer {
    /// `prefix` begins the names in a base that is an AlertmanagerConfig.
    pub fn new(spec: &AlertmanagerSpec, base: &Value, prefix: &str, scope: &mut Scope) -> Self {
        let defined = names(base, &["receivers"]);
        let mut receivers = BTreeMap::new();
        for (index, name) in offered(spec).enumerate() {
            let in_file = format!("{prefix}{name}");
            if defined.contains(&in_file) {
                receivers.insert(name.to_owned(), in_file);
            } else {
                let (field, message) = (
                    format!("tenantRouting.sharedReceivers[{index}]"),
                    format!("{name:?} is not offered, since the base configuration has no such receiver"),
                );
                let error = scope.error(Code::UnknownName, &field, message);
                scope.report(error.hint("define it there, or correct the name").into_warning());
            }
        }
        Self { routes_may_end: spec.tenant_routing.as_ref().is_some_and(|it| it.routes_may_end), receivers }
    }

    /// What a kept revision may still use.
    pub fn narrow(&self, borrowings: &Borrowings) -> Borrowings {
        let narrowed = |lender: &Lender| match lender {
            Lender::Shared(name) if self.receivers.values().any(|offered| offered == name) => lender.clone(),
            _ => Lender::Default,
        };
        borrowings.iter().map(|(name, lender)| (name.clone(), narrowed(lender))).collect()
    }
}

/// Gives a base that is not at hand the receivers that the spec offers, each notifying in some way.
pub(super) fn assume_receivers(spec: &AlertmanagerSpec, base: &mut Value, prefix: &str) {
    let defined = names(base, &["receivers"]);
    let missing = offered(spec).map(|name| format!("{prefix}{name}")).filter(|name| !defined.contains(name));
    if let Some(receivers) = base["receivers"].as_array_mut() {
        receivers.extend(missing.map(|name| json!({"name": name, "a shared receiver_configs": [{}]})));
    }
}

impl RouteSettings {
    /// Why this namespace's top routes cannot end, if they cannot.
    pub(super) fn obstacle_to_ending(&self, namespace: &str) -> Option<&'static str> {
        // Of an Alertmanager that is not known, nothing can be said.
        self.home.as_ref()?;
        if !self.offer.routes_may_end {
            Some("is always true here, unless the Alertmanager sets tenantRouting.routesMayEnd")
        } else if !self.confines(namespace) {
            Some("is always true here, since this route also sees the alerts of other namespaces")
        } else {
            None
        }
    }
}

impl Author<'_> {
    /// `rendered` is the receiver with its own integrations.
    pub(super) fn check_shared(self, receiver: &Receiver, rendered: &Mapping, scope: &Scope) -> Result<()> {
        let Some(name) = receiver.shared.as_deref() else { return Ok(()) };
        if rendered.0.len() > 1 {
            let error = scope.error(Code::ConflictingFields, "shared", "is set beside integrations of its own");
            return Err(error.hint("make those another receiver, and route to both"));
        }
        let offered = &self.settings.offer.receivers;
        if self.settings.home.is_none() || offered.contains_key(name) {
            return Ok(());
        }
        let hint = match Vec::from_iter(offered.keys().map(String::as_str)).join(", ") {
            all if all.is_empty() => "ask its owner to list it in spec.tenantRouting.sharedReceivers".to_owned(),
            all => format!("use one of {all}"),
        };
        let message = format!(
            "the Alertmanager offers no receiver {name:?}; where this already runs, its default receiver takes its place"
        );
        Err(scope.error(Code::UnknownName, "shared", message).hint(hint))
    }

    pub(super) fn borrowings(self, receivers: &[Receiver], scope: &Scope) -> Result<Borrowings> {
        let mut borrowings = Borrowings::new();
        for (index, receiver) in receivers.iter().enumerate() {
            let offered = receiver.shared.as_deref().and_then(|name| self.settings.offer.receivers.get(name));
            let Some(lender) = offered.cloned().map(Lender::Shared) else { continue };
            // Each is a copy in the file, so many of them could make it far larger than the object.
            if borrowings.values().any(|earlier| *earlier == lender) {
                let field = format!("receivers[{index}].shared");
                let error = scope.error(Code::DuplicateName, &field, "is already named by an earlier receiver");
                return Err(error.hint("route to that one"));
            }
            borrowings.insert(self.qualified(&receiver.name), lender);
        }
        Ok(borrowings)
    }
}

impl Tenant {
    /// For a comparison: has each of its shared receivers in a configuration say whose integrations it gets.
    pub fn name_lenders(&self, config: &mut Value) {
        for receiver in config.get_mut("receivers").and_then(Value::as_array_mut).into_iter().flatten() {
            let lender = match receiver["name"].as_str().and_then(|name| self.borrowings.get(name)) {
                Some(Lender::Shared(name)) => name.as_str(),
                Some(Lender::Default) => "(the default receiver)",
                None => continue,
            };
            receiver["shared"] = lender.into();
        }
    }
}

/// A tenant's receiver as it stands in the merged file.
pub(super) fn lend(receiver: &Value, borrowings: &Borrowings, base: &Value) -> Value {
    let lender = receiver["name"].as_str().and_then(|name| borrowings.get(name)).and_then(|lender| {
        let name = match lender {
            Lender::Shared(name) => name.into(),
            Lender::Default => scalar_text(&base["route"]["receiver"])?,
        };
        items(&base["receivers"]).iter().find(|it| scalar_text(&it["name"]).is_some_and(|own| own == name))
    });
    let mut merged = lender.unwrap_or(receiver).clone();
    merged["name"] = receiver["name"].clone();
    merged
}
