//! Finds the specs that the API server would refuse or that could never run, and names the field at fault.
//!
//! The API server has the last word. These checks say it earlier, offline too, and in the terms of the user's spec.

use narthex_api::Kind;
use narthex_schema::diagnostic::{Code, Diagnostic, Result};
use narthex_syntax::image::ImageReference;
use narthex_syntax::json::{items, text};
use narthex_syntax::selector::is_dns_label;
use narthex_syntax::version::Version;
use serde_json::Value;

use super::names::{self, LABEL_LIMIT};
use super::{Spec, Workload, exceeds, image, thanos, warn_if_set};
use crate::config::Scope;
use crate::config::prometheus::shards;
use crate::config::prometheus::value::check_pod_count;
use crate::options::Options;

/// Each pod gets a label of the StatefulSet's name, a dash and a hash of up to ten characters.
const STATEFUL_SET_NAME_LIMIT: usize = LABEL_LIMIT - 11;

pub fn workload(workload: &Workload, options: &Options, scope: &mut Scope) -> Result<()> {
    if workload.is_daemon_set() && !options.gates.agent_daemon_set {
        let hint = "start the operator with --feature-gates=PrometheusAgentDaemonSet=true";
        return Err(scope.error(Code::Forbidden, "mode", "DaemonSet is behind a feature gate that is off").hint(hint));
    }
    let (field, count) = if workload.kind() == Kind::Alertmanager {
        ("replicas", workload.replicas())
    } else {
        ("shards", workload.shards())
    };
    check_pod_count(field, count, scope)?;
    if let Some(common) = workload.common() {
        shards::check(common, workload.shards(), scope)?;
    }
    name(workload)?;
    port_name(workload, scope)?;
    report_unused(workload, scope);
    Ok(())
}

fn name(workload: &Workload) -> Result<()> {
    let id = &workload.resource.id;
    let error = |code, message| Diagnostic::error(code, "metadata.name", message);
    let (what, longest, limit) = if workload.is_daemon_set() {
        ("label value", id.name.to_string(), LABEL_LIMIT)
    } else {
        ("StatefulSet name", names::stateful_set(id, workload.shards() - 1), STATEFUL_SET_NAME_LIMIT)
    };
    if longest.len() > limit {
        let message = format!("gives the {what} {longest}, which is over the length limit of {limit} characters");
        let hint = format!("use a name of at most {} characters", id.name.len() - (longest.len() - limit));
        return Err(error(Code::NameTooLong, message).hint(hint));
    }
    if id.name.contains('.') && !workload.is_daemon_set() {
        return Err(error(Code::InvalidValue, "has a dot, which a pod's host name cannot".into()).hint("use a dash"));
    }
    Ok(())
}

fn port_name(workload: &Workload, scope: &Scope) -> Result<()> {
    let name = workload.port_name();
    let is_valid =
        name.len() <= 15 && is_dns_label(name) && !name.contains("--") && name.bytes().any(|c| c.is_ascii_lowercase());
    if is_valid {
        return Ok(());
    }
    let hint = "use at most 15 lower-case letters, digits and single dashes";
    Err(scope.error(Code::InvalidValue, "portName", format!("{name:?} cannot name a port")).hint(hint))
}

fn report_unused(workload: &Workload, scope: &mut Scope) {
    let fields = workload.fields();
    if fields.replicas.is_some_and(i32::is_negative) {
        scope.warn(Code::InvalidValue, "replicas", format!("is negative, and is taken as {}", workload.replicas()));
    }
    if fields.pod_metadata.as_ref().is_some_and(|metadata| !metadata.name.is_empty()) {
        scope.warn(Code::NoEffect, "podMetadata.name", "has no effect: pods are named after the workload");
    }
    let stateful = [
        ("serviceName", fields.service_name.is_some()),
        ("podManagementPolicy", fields.pod_management_policy.is_some()),
        ("updateStrategy", fields.update_strategy.is_some()),
        ("podDisruptionBudget", fields.pod_disruption_budget.is_some()),
    ];
    if workload.is_daemon_set() {
        warn_if_set(&stateful, "has no effect on a DaemonSet", scope);
    }
}

/// Checks the finished pod spec, since a fault can come from a field and a patch together.
pub fn pod(workload: &Workload, pod: &Value, claims: &[Value], scope: &Scope) -> Result<()> {
    let volumes = items(&pod["volumes"]);
    if let Some(name) = repeated(volumes, "name") {
        let message = format!("the pod would have two volumes named {name}");
        return Err(scope.error(Code::DuplicateName, "volumes", message).hint("rename yours"));
    }
    let all = [items(&pod["initContainers"]), items(&pod["containers"])].concat();
    if let Some(name) = repeated(&all, "name") {
        let message = format!("the pod would have two containers named {name}");
        return Err(scope.error(Code::DuplicateName, "containers", message).hint("rename one"));
    }
    let names = volumes.iter().chain(claims.iter().map(|claim| &claim["metadata"])).map(|volume| &volume["name"]);
    let names: Vec<_> = names.collect();
    all.iter().try_for_each(|one| container(workload, one, &names, scope))
}

fn container(workload: &Workload, container: &Value, volumes: &[&Value], scope: &Scope) -> Result<()> {
    let name = &container["name"];
    let error = |code, field: &str, message: String| scope.error(code, &origin(workload, name, field), message);
    if container["image"].as_str().is_none_or(str::is_empty) {
        let message = format!("container {name} has no image, and is not a generated one");
        return Err(error(Code::MissingField, "image", message).hint("set its image, or correct its name"));
    }
    for (resource, request) in container["resources"]["requests"].as_object().into_iter().flatten() {
        let limit = &container["resources"]["limits"][resource];
        if exceeds(request, limit) {
            let message = format!("container {name} requests {request} of {resource}, above its limit of {limit}");
            return Err(error(Code::InvalidValue, "resources", message).hint("lower the request, or raise the limit"));
        }
    }
    let mounts = items(&container["volumeMounts"]);
    if let Some(mount) = mounts.iter().find(|mount| !volumes.contains(&&mount["name"])) {
        let message = format!("container {name} mounts the volume {}, which the pod does not have", mount["name"]);
        return Err(error(Code::UnknownName, "volumeMounts", message).hint("add it to spec.volumes"));
    }
    if let Some(path) = repeated(mounts, "mountPath") {
        let message = format!("container {name} would mount two volumes at {path}");
        return Err(error(Code::DuplicateName, "volumeMounts", message).hint("choose another path"));
    }
    Ok(())
}

/// Warns of images that do not fit the rest of the finished pod spec.
pub fn images(workload: &Workload, pod: &Value, scope: &mut Scope) {
    let sidecar_version = match &workload.spec {
        Spec::Prometheus(spec) => spec.thanos.as_ref().and_then(|sidecar| thanos::version(sidecar).ok()),
        Spec::PrometheusAgent(_) | Spec::Alertmanager(_) | Spec::ThanosRuler(_) => None,
    };
    for container in items(&pod["containers"]) {
        let (name, image) = (text(&container["name"]), text(&container["image"]));
        if name == workload.profile().container {
            report_other_release(image, "version", workload.version, scope);
        } else if let Some(version) = sidecar_version.filter(|_| name == thanos::SIDECAR) {
            report_other_release(image, "thanos.version", version, scope);
        }
        let has_no_shell = ImageReference::parse(image).tag.is_some_and(|tag| tag.ends_with("distroless"));
        let probes_by_shell = container["readinessProbe"]["exec"]["command"][0] == "sh";
        if has_no_shell && probes_by_shell && workload.fields().listen_local {
            let message = format!("makes the probes of container {name} run a shell, which a distroless image lacks");
            let warning = Diagnostic::warning(Code::ConflictingFields, scope.path("listenLocal"), message);
            scope.report(warning.hint("use the plain image, or replace the probes in spec.containers"));
        }
    }
}

/// Patch releases are not told apart: they take the same flags and configuration.
fn report_other_release(image: &str, field: &str, version: Version, scope: &mut Scope) {
    let Some(tagged) = image::version_in_tag(image) else { return };
    // No Prometheus 0.x can run here, so such a tag counts the releases of a fork.
    let is_fork = tagged.major == 0 && version.major > 0;
    if !is_fork && (tagged.major, tagged.minor) != (version.major, version.minor) {
        let message = format!("flags and configuration are written for {version}, and the image's tag says {tagged}");
        let warning = Diagnostic::warning(Code::VersionMismatch, scope.path(field), message);
        scope.report(warning.hint(format!("set it to v{tagged}, if that is the release in the image")));
    }
}

/// The field of the spec that a container's field comes from.
fn origin(workload: &Workload, name: &Value, field: &str) -> String {
    let fields = workload.fields();
    let is_main = name == workload.profile().container;
    let generated_from = is_main.then_some("").or((name == thanos::SIDECAR).then_some("thanos."));
    let patched = [("containers", &fields.containers), ("initContainers", &fields.init_containers)];
    let patched = patched.into_iter().find_map(|(list, containers)| {
        let sets_it = |given: &Value| generated_from.is_none() || given.get(field).is_some();
        let index = containers.iter().rposition(|given| given["name"] == *name && sets_it(given))?;
        Some(format!("{list}[{index}].{field}"))
    });
    patched.or(generated_from.map(|parent| format!("{parent}{field}"))).unwrap_or_default()
}

fn repeated<'a>(list: &'a [Value], key: &str) -> Option<&'a Value> {
    let mut seen = std::collections::HashSet::new();
    list.iter().map(|item| &item[key]).find(|value| !seen.insert(value.as_str()))
}
