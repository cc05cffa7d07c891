//! How a Prometheus signs in to the Alertmanagers of its namespace that ask for a password.
//!
//! An entry names a Service, which may lead to any pods. So each such Alertmanager gets a copy of the entry that keeps
//! only its own pods and has its password, and the entry itself drops those pods. A Prometheus in another namespace
//! gets nothing: whoever can create one could read the password from its configuration.

use narthex_api::prometheus::PrometheusSpec;
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::json::items;
use narthex_syntax::re2;
use serde_json::{Value, json};

use crate::config::{Mapping, Scope};
use crate::index::Inputs;
use crate::protocol::OWN_USER;
use crate::workload::auth::Password;

/// An entry with one of these signs in by itself.
const OWN_CREDENTIALS: [&str; 5] = ["basic_auth", "authorization", "bearer_token", "bearer_token_file", "sigv4"];
const POD_LABELS: [&str; 2] =
    ["__meta_kubernetes_pod_label_app_kubernetes_io_name", "__meta_kubernetes_pod_label_app_kubernetes_io_instance"];

/// The copies come last, so that every other entry keeps its place.
pub fn to_alertmanagers(
    mut sections: Mapping,
    spec: &PrometheusSpec,
    inputs: &Inputs,
    scope: &mut Scope,
) -> Result<Mapping> {
    let entries = sections.0.get_mut("alerting").and_then(|it| it.get_mut("alertmanagers")?.as_array_mut());
    let Some((entries, alerting)) = entries.zip(spec.alerting.as_ref()) else { return Ok(sections) };
    let mut copies = Vec::new();
    for (index, (entry, written)) in entries.iter_mut().zip(&alerting.alertmanagers).enumerate() {
        if OWN_CREDENTIALS.iter().any(|key| entry.get(key).is_some()) {
            continue;
        }
        let (namespace, plain) = (written.namespace.as_deref().unwrap_or(scope.namespace), entry.clone());
        for (id, alertmanager) in inputs.alertmanagers.iter().filter(|(id, _)| *id.namespace == *namespace) {
            let is_protected = alertmanager.as_ref().map(|it| it.users_secret().is_some());
            if namespace != scope.namespace {
                if is_protected == Some(true) {
                    let field = format!("alerting.alertmanagers[{index}].basicAuth");
                    let message = format!("is not set, and {id} refuses alerts without a password");
                    let error = scope.error(Code::NoAlertmanager, &field, message);
                    scope.report(error.hint("name a Secret with one of its users").into_warning());
                }
                continue;
            }
            // After the field is removed, the Secret stays for as long as a pod still asks.
            let Some(password) = Password::of(id, scope) else {
                // Going on without it would lose alerts, where the last connections still work.
                let source = Password::source(id);
                let why = inputs.sources.unreadable(&source).filter(|_| is_protected != Some(false));
                why.map_or(Ok(()), |why| Err(scope.unreadable("alerting", source.kind, &source.name, why)))?;
                continue;
            };
            let its_pods = format!("alertmanager;{}", re2::quote(&id.name));
            let mut copy = plain.clone();
            copy["basic_auth"] = json!({"username": OWN_USER, "password": password.reveal()});
            filter(&mut copy, "keep", &its_pods);
            filter(entry, "drop", &its_pods);
            copies.push(copy);
        }
    }
    entries.extend(copies);
    Ok(sections)
}

/// It comes first, before the user's rules can change the labels.
fn filter(entry: &mut Value, action: &str, pattern: &str) {
    let rule = json!({"action": action, "source_labels": POD_LABELS, "regex": pattern});
    entry["relabel_configs"] = [rule].into_iter().chain(items(&entry["relabel_configs"]).iter().cloned()).collect();
}
