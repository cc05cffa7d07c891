//! ServiceMonitors and PodMonitors: a job for each endpoint.

use narthex_api::ObjectId;
use narthex_api::monitor::{
    Endpoint, Monitor, NumberOrText, PodMonitorSpec, SelectorMechanism, ServiceEndpoint, ServiceMonitorSpec,
};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::re2;
use serde_json::Value;

use super::job::Context;
use super::kubernetes::{check_selector, selector_text, supported_role};
use super::provenance::{Job, Reason, Relabelings};
use super::rules::{self, copy, copy_label, drop_finished_pods, extract, keep, remember_job, set};
use super::settings::ScrapeSettings;
use crate::config::http::Client;
use crate::config::loader::key_of;
use crate::config::prometheus::discovery::node_metadata_since;
use crate::config::size::footprint;
use crate::config::{Mapping, Scope, Setting};

const PORT_NAME: &str = "__meta_kubernetes_pod_container_port_name";
const PORT_NUMBER: &str = "__meta_kubernetes_pod_container_port_number";

pub fn services(
    id: &ObjectId,
    spec: &ServiceMonitorSpec,
    settings: &ScrapeSettings,
    scope: &mut Scope,
) -> Result<Vec<Job>> {
    let role = settings.cluster.role(supported_role(spec.service_discovery_role, scope));
    let mut jobs = Jobs::new(id, &spec.monitor, role, settings, scope)?;
    let service_labels =
        rules::target_labels("targetLabels", &spec.target_labels, "service", jobs.context.names, scope)?;
    jobs.metric_rules = jobs.context.rules("metricRelabelings", &spec.metric_relabelings, scope)?;

    let meta = if role == "endpoints" { "__meta_kubernetes_endpoint" } else { "__meta_kubernetes_endpointslice" };
    let [port_name, kind, name] =
        ["port_name", "address_target_kind", "address_target_name"].map(|it| format!("{meta}_{it}"));
    let behind = |regex, label| extract(&[&kind, &name], regex, label, "${1}").with("separator", ";").into_value();
    scope.each(
        "endpoints",
        &spec.endpoints,
        |scope, ServiceEndpoint { endpoint, client, bearer_token_file, tls_config, proxy }| {
            let client = Client { bearer_token_file, proxy: Some(proxy), ..Client::from(client) }.with_tls(tls_config);
            check_files(&client, settings, scope)?;
            let port = Port::choose(endpoint, None, &port_name, scope)?;
            let named_job = copy(&["__meta_kubernetes_service_name"], "job").with("replacement", "${1}").into_value();
            let mut rules = Relabelings::default();
            rules
                .add(Reason::Labels, [remember_job()])
                .add(Reason::Selector, jobs.selection.clone())
                .add(Reason::Port, port.filter)
                .add(Reason::Labels, [behind("Node;(.*)", "node"), behind("Pod;(.*)", "pod")])
                .add(Reason::Labels, ["namespace", "service", "pod", "container"].map(name_label))
                .add(Reason::RunningPods, running_filter(endpoint))
                .add(Reason::Labels, service_labels.iter().chain(&jobs.pod_labels).cloned())
                .add(Reason::Labels, [named_job])
                .add(Reason::Labels, job_label(&spec.monitor, "service").into_iter().chain(port.label));
            jobs.next(endpoint, &client, rules, scope)
        },
    )
}

pub fn pods(id: &ObjectId, spec: &PodMonitorSpec, settings: &ScrapeSettings, scope: &mut Scope) -> Result<Vec<Job>> {
    let mut jobs = Jobs::new(id, &spec.monitor, "pod", settings, scope)?;
    scope.each("podMetricsEndpoints", &spec.pod_metrics_endpoints, |scope, pod| {
        let endpoint = &pod.endpoint;
        if endpoint.target_port.is_some() {
            scope.warn(Code::Deprecated, "targetPort", "is deprecated in favour of port and portNumber");
        }
        let port = Port::choose(endpoint, pod.port_number, PORT_NAME, scope)?;
        let mut rules = Relabelings::default();
        rules
            .add(Reason::Labels, [remember_job()])
            .add(Reason::RunningPods, running_filter(endpoint))
            .add(Reason::Selector, jobs.selection.clone())
            .add(Reason::Port, port.filter)
            .add(Reason::Labels, ["namespace", "container", "pod"].map(name_label))
            .add(Reason::Labels, jobs.pod_labels.clone())
            .add(Reason::Labels, [set("job", &format!("{}/{}", id.namespace, id.name)).into_value()])
            .add(Reason::Labels, job_label(&spec.monitor, "pod").into_iter().chain(port.label));
        let mut client = Client::from(&pod.http);
        client.tls = client.tls.filter(|tls| **tls != Default::default());
        jobs.next(endpoint, &client, rules, scope)
    })
}

/// What a monitor's jobs have in common.
struct Jobs<'a> {
    context: Context<'a>,
    /// A job's name, but for the endpoint's index.
    prefix: String,
    index: usize,
    shared: Mapping,
    /// The rules that apply the selector.
    selection: Vec<Value>,
    pod_labels: Vec<Value>,
    metric_rules: Relabelings,
}

impl<'a> Jobs<'a> {
    fn new(
        id: &'a ObjectId,
        spec: &Monitor,
        role: &str,
        settings: &'a ScrapeSettings,
        scope: &mut Scope,
    ) -> Result<Self> {
        let (prefix, kind) = if role == "pod" { ("podMonitor", "pod") } else { ("serviceMonitor", "service") };
        let context = Context::new(id, &spec.options, settings, scope)?;
        check_selector(&spec.selector, scope)?;
        let by_server = spec.selector_mechanism == Some(SelectorMechanism::RoleSelector);
        let mut shared =
            context.options(&spec.options, &spec.scrape_protocols, spec.body_size_limit.as_ref(), scope)?;
        shared.set("kubernetes_sd_configs", [discovery(&context, spec, role, by_server, scope)?]);
        let mut pod_labels =
            rules::target_labels("podTargetLabels", &spec.pod_target_labels, "pod", context.names, scope)?;
        pod_labels.extend_from_slice(&settings.pod_target_labels);
        Ok(Self {
            context,
            prefix: format!("{prefix}/{}/{}", id.namespace, id.name),
            index: 0,
            shared,
            selection: if by_server { Vec::new() } else { rules::select(&spec.selector, kind, scope)? },
            pod_labels,
            metric_rules: Relabelings::default(),
        })
    }

    /// The job of the next endpoint. `rules` are those that find its targets.
    fn next(&mut self, endpoint: &Endpoint, client: &Client, mut rules: Relabelings, scope: &mut Scope) -> Result<Job> {
        let context = &self.context;
        let mut job = Mapping::new().with("job_name", format!("{}/{}", self.prefix, self.index));
        self.index += 1;
        job.set("honor_labels", false).extend(context.honor(&endpoint.honor, scope));
        job.extend(context.timing(("interval", &endpoint.interval), &endpoint.scrape_timeout, scope)?);
        job.set_text("metrics_path", &endpoint.path).set("params", &endpoint.params);
        job.set_text("scheme", endpoint.scheme.as_deref().map(str::to_lowercase));
        if client.authorization.is_some_and(|authorization| authorization.credentials.is_none()) {
            let error = scope.error(Code::MissingField, "authorization.credentials", "is missing");
            return Err(error.hint("name a Secret and its key"));
        }
        job.extend(context.client(client, scope)?).extend(self.shared.clone());

        let own = context.rules("relabelings", &endpoint.relabelings, scope)?;
        rules.append(context.target_rules(own, scope));
        let mut own = context.rules("metricRelabelings", &endpoint.metric_relabelings, scope)?;
        own.append(self.metric_rules.clone());
        let job = Job::new(job, rules, context.between(&context.class.metric_relabelings, own), scope);
        let job = job.sharded(|job| context.settings.sharding.split(job, "__address__", Some(scope.namespace)));
        // One job is no larger than the monitor and its class together, so it can be measured once it is made.
        scope.charge(
            "",
            footprint(&job.config),
            "each endpoint repeats the selector, labels, rules and scrape class",
        )?;
        Ok(job)
    }
}

fn discovery(context: &Context, spec: &Monitor, role: &str, by_server: bool, scope: &mut Scope) -> Result<Mapping> {
    let settings = context.settings;
    let mut entry = settings.cluster.discovery(role, &context.namespaces(&spec.namespace_selector, scope));

    let metadata = spec.attach_metadata.as_ref().or(context.class.attach_metadata.as_ref());
    let node = settings.sharding.needs_node_labels().then_some(true).or(metadata.map(|it| it.node == Some(true)));
    let node = node.filter(|_| node_metadata_since(role).is_some_and(|since| scope.supports("attachMetadata", since)));
    entry.set("attach_metadata", Mapping::new().with("node", node));

    // A role can have only one selector.
    let mut selectors: Vec<(&str, Mapping)> = Vec::new();
    if by_server {
        scope.require("selectorMechanism", key_of!(KUBERNETES.selectors))?;
        let roles: &[&str] = if role == "pod" { &[role] } else { &[role, "service"] };
        selectors.extend(roles.iter().map(|role| (*role, Mapping::new().with("label", selector_text(&spec.selector)))));
    }
    if settings.daemon_set {
        let pods = selectors.pop_if(|(role, _)| *role == "pod").map(|(_, pods)| pods).unwrap_or_default();
        selectors.push(("pod", pods.with("field", "spec.nodeName=$(NODE_NAME)")));
    }
    let selectors: Vec<_> = selectors.into_iter().map(|(role, selector)| selector.with("role", role)).collect();
    Ok(entry.with("selectors", selectors))
}

/// The rules that come of an endpoint's port fields.
struct Port {
    filter: Option<Value>,
    label: Option<Value>,
}

impl Port {
    /// `name_label` is the meta label that `port` is compared with.
    fn choose(endpoint: &Endpoint, number: Option<i32>, name_label: &str, scope: &mut Scope) -> Result<Self> {
        let target = endpoint.target_port.as_ref().and_then(|port| match port {
            NumberOrText::Text(name) => (!name.is_empty()).then(|| (PORT_NAME, name.as_str().into())),
            NumberOrText::Number(number) => Some((PORT_NUMBER, (*number).into())),
        });
        let fields = [
            ("port", (!endpoint.port.is_empty()).then(|| (name_label, Value::from(endpoint.port.as_str())))),
            ("portNumber", number.map(|number| (PORT_NUMBER, number.into()))),
            ("targetPort", target),
        ];
        let mut set_fields = fields.into_iter().filter_map(|(field, port)| Some((field, port?)));
        let Some((field, (label, port))) = set_fields.next() else { return Ok(Self { filter: None, label: None }) };
        for (loser, _) in set_fields {
            scope.warn(Code::NoEffect, loser, format!("does not choose the port, since {field} is set"));
        }
        if let Some(name) = port.as_str() {
            re2::check_for_prometheus(name, scope.version).map_err(|why| {
                scope
                    .error(Code::InvalidRegex, field, why)
                    .hint("name the port; the name is matched as a regular expression")
            })?;
        }
        let shown = match &endpoint.target_port {
            _ if !endpoint.port.is_empty() => endpoint.port.clone(),
            Some(NumberOrText::Text(name)) => name.clone(),
            Some(NumberOrText::Number(number)) => number.to_string(),
            None => String::new(),
        };
        Ok(Self {
            filter: (port != 0).then(|| keep(&[label], port)),
            label: (!shown.is_empty()).then(|| set("endpoint", &shown).into_value()),
        })
    }
}

/// Gives a target the label `namespace`, `service`, `pod` or `container`.
fn name_label(label: &str) -> Value {
    let source = match label {
        "namespace" => "__meta_kubernetes_namespace",
        "service" => "__meta_kubernetes_service_name",
        "pod" => "__meta_kubernetes_pod_name",
        _ => "__meta_kubernetes_pod_container_name",
    };
    copy(&[source], label).into_value()
}

fn running_filter(endpoint: &Endpoint) -> Option<Value> {
    (endpoint.filter_running != Some(false)).then(drop_finished_pods)
}

fn job_label(spec: &Monitor, kind: &str) -> Option<Value> {
    (!spec.job_label.is_empty()).then(|| copy_label(kind, &spec.job_label, "job"))
}

fn check_files(client: &Client, settings: &ScrapeSettings, scope: &Scope) -> Result<()> {
    let tls = client.tls_files.into_iter().flat_map(|files| {
        [
            ("tlsConfig.caFile", &*files.ca_file),
            ("tlsConfig.certFile", &files.cert_file),
            ("tlsConfig.keyFile", &files.key_file),
        ]
    });
    for (field, path) in tls.chain([("bearerTokenFile", client.bearer_token_file)]).filter(|(_, path)| !path.is_empty())
    {
        let message = if settings.enforced.no_files {
            "reads a file of the Prometheus container, which the workload's arbitraryFSAccessThroughSMs denies"
        } else if asset_owners(path).any(|owner| owner != scope.namespace) {
            "reads the mounted copy of another namespace's Secret or ConfigMap"
        } else {
            continue;
        };
        return Err(scope
            .error(Code::Forbidden, field, message)
            .hint("put the content in a Secret, and refer to that"));
    }
    Ok(())
}

/// The namespaces of the mounted Secrets and ConfigMaps in a path. It goes by the names that `Scope::asset` gives them,
/// as many paths lead to their folder.
pub(super) fn asset_owners(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter_map(|name| match name.splitn(4, '_').collect::<Vec<_>>()[..] {
        ["0" | "1", owner, _, _] => Some(owner),
        _ => None,
    })
}
