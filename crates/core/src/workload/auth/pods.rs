//! What changes in a pod whose server asks for a password.
//!
//! The server's container gets only the hashes, since tenants can have its files sent to themselves. The password is
//! for the sidecars, and the probes ask through ours.

use narthex_schema::diagnostic::Result;
use narthex_syntax::json::{items, text, without};
use narthex_syntax::version::v;
use serde_json::{Value, json};

use super::{FIELD, PASSWORD, THANOS_CLIENT, web_file};
use crate::config::Scope;
use crate::protocol::SERVER_READY_PATH;
use crate::workload::pod::{Parts, Pod};
use crate::workload::{Spec, Workload, compact, container, joined, names, reloader, thanos, volume};

const HASHES_VOLUME: &str = "web-auth";
const PASSWORD_VOLUME: &str = "web-auth-client";
const PASSWORD_FOLDER: &str = "/etc/narthex/auth";
const WEB_FILE: &str = "web-config.yaml";

pub(super) fn secret_path(key: &str) -> String {
    format!("{PASSWORD_FOLDER}/{key}")
}

/// The key of the web configuration with which a pod's server asks for a password.
pub fn mounted_file(pod_spec: &Value) -> Option<String> {
    let volume = items(&pod_spec["volumes"]).iter().find(|volume| volume["name"] == HASHES_VOLUME)?;
    volume["secret"]["items"][0]["key"].as_str().filter(|key| super::is_web_file(key)).map(Into::into)
}

/// Takes a pod before the user's own containers are merged into it.
pub fn protect(pod: &mut Pod, &Parts { workload, options, web, .. }: &Parts, scope: &Scope) -> Result<()> {
    if workload.users_secret().is_none() {
        return Ok(());
    }
    scope.require(FIELD, workload.profile().web_config_since)?;
    let Some(web) = web else { return Ok(()) };
    // Below the folder that no tenant of an Alertmanager may name.
    let folder = format!("{}/web_config/auth", workload.profile().config_root);
    let mut for_sidecars = vec![json!({"key": PASSWORD, "path": PASSWORD})];
    for container in &mut pod.containers {
        if container["name"] == reloader::NAME {
            let ready = container::local_url(workload, &options.localhost, "-/ready");
            push(container, "args", format!("--password-file={}", secret_path(PASSWORD)).into());
            push(container, "args", format!("--ready-url={ready}").into());
            push(container, "volumeMounts", volume::read_only(PASSWORD_VOLUME, PASSWORD_FOLDER));
        } else if container["name"] == thanos::SIDECAR {
            check_thanos(workload, scope)?;
            replace_path(container, &thanos::client_file(), &secret_path(THANOS_CLIENT));
            push(container, "volumeMounts", volume::read_only(PASSWORD_VOLUME, PASSWORD_FOLDER));
            for_sidecars.push(json!({"key": THANOS_CLIENT, "path": THANOS_CLIENT}));
        } else {
            replace_path(container, &web.path, &format!("{folder}/{WEB_FILE}"));
            push(container, "volumeMounts", volume::read_only(HASHES_VOLUME, &folder));
            replace_probes(container, workload);
        }
    }
    let secret = names::auth_secret(&workload.resource.id);
    let for_server = vec![json!({"key": web_file(web), "path": WEB_FILE})];
    for (name, keys) in [(HASHES_VOLUME, for_server), (PASSWORD_VOLUME, for_sidecars)] {
        pod.volumes.push(json!({"name": name, "secret": {"secretName": secret, "items": keys}}));
    }
    Ok(())
}

fn check_thanos(workload: &Workload, scope: &Scope) -> Result<()> {
    let Spec::Prometheus(spec) = &workload.spec else { return Ok(()) };
    let Some(version) = spec.thanos.as_ref().map(thanos::version).transpose()? else { return Ok(()) };
    let mut scope = scope.trial();
    (scope.version, scope.newest) = (version, version);
    let too_old = scope.require(FIELD, v(0, 24)).err();
    too_old.map_or(Ok(()), |error| Err(error.hint("raise spec.thanos.version, so that the Thanos sidecar can sign in")))
}

fn push(container: &mut Value, list: &str, item: Value) {
    container[list] = items(&container[list]).iter().cloned().chain([item]).collect();
}

fn replace_path(container: &mut Value, old: &str, new: &str) {
    for argument in container["args"].as_array_mut().into_iter().flatten() {
        if let Some((flag, _)) = text(argument).split_once('=').filter(|(_, value)| *value == old) {
            *argument = format!("{flag}={new}").into();
        }
    }
}

/// Liveness does not go through the sidecar, whose failure must not restart the server.
fn replace_probes(container: &mut Value, workload: &Workload) {
    let (is_local, tls) = (workload.fields().listen_local, workload.serves_tls());
    let get = compact(json!({"path": SERVER_READY_PATH, "port": reloader::PORT, "scheme": tls.then_some("HTTPS")}));
    let ready = if is_local {
        container::loopback_probe(tls, reloader::PORT, SERVER_READY_PATH)
    } else {
        json!({"httpGet": get})
    };
    let alive = (!is_local).then(|| json!({"tcpSocket": {"port": workload.port_name()}}));
    for (probe, action) in
        [("startupProbe", Some(ready.clone())), ("readinessProbe", Some(ready)), ("livenessProbe", alive)]
    {
        if let Some(old) = container.get_mut(probe) {
            *old = action.map(|action| joined([action, without(old, &["httpGet", "exec"])])).into();
        }
    }
    *container = compact(container.take());
}
