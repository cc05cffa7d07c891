mod reach;

use narthex_syntax::yaml;

use super::*;
use crate::index::Unlisted;

fn policy(rules: &str) -> Policy {
    Policy::parse(&format!("{{version: 1, rules: [{rules}]}}")).unwrap()
}

fn object(name: &str, spec: &str) -> Value {
    json!({"metadata": {"namespace": "shop", "name": name}, "spec": yaml::parse_config(spec).unwrap()})
}

fn resource(kind: Kind, name: &str, spec: &str) -> Arc<Resource> {
    Resource::from_object(kind, &object(name, spec)).into()
}

fn empty_index() -> Index {
    Index::new("", Unlisted::Missing)
}

fn survey(policy: &Policy, index: &Index) -> Vec<Breach> {
    let local = policy.in_namespace(index, "shop");
    index.resources().flat_map(|resource| local.breaches(resource, &Options::default())).collect()
}

fn paths(outcomes: &[Breach]) -> Vec<String> {
    outcomes.iter().flat_map(|outcome| &outcome.diagnostics).map(|found| found.path.clone()).collect()
}

/// Where an object breaks an enforced rule with these checks.
fn faults(checks: &str, kind: Kind, spec: &str) -> Vec<String> {
    let policy = policy(&format!("{{name: r, mode: enforce, {checks}}}"));
    paths(&policy.in_namespace(&empty_index(), "shop").breaches(&resource(kind, "a", spec), &Options::default()))
}

#[test]
fn a_faulty_policy_is_refused_at_its_field() {
    assert!(Policy::parse("{}").unwrap().rules.is_empty());
    Policy::parse(include_str!("../../../../../examples/policy/policy.yaml")).unwrap();
    let with = |rule: &str| format!("{{version: 1, rules: [{{name: a, {rule}}}]}}");
    for (text, path) in [
        ("# nothing".into(), ""),
        ("{version: 2}".into(), "version"),
        ("{rules: [{name: a, mode: warn, noRoot: true}]}".into(), "version"),
        (with("mode: deny, noRoot: true"), "rules[0].mode"),
        (with("mode: warn, noRoots: true"), "rules[0].noRoots"),
        (with("mode: warn"), "rules[0]"),
        (with("mode: warn, noRoot: true, kinds: [Probe]"), "rules[0]"),
        (with("mode: warn, noRoot: true, kinds: [Pod]"), "rules[0].kinds[0]"),
        (with("mode: warn, noRoot: true}, {name: a, mode: warn, noRoot: true"), "rules[1].name"),
        (with("mode: warn, quota: {rules: -1}"), "rules[0].quota.rules"),
        (with("mode: warn, minScrapeInterval: 1.5s"), "rules[0].minScrapeInterval"),
        (with("mode: warn, allowedRegistries: [quay.io, prom]"), "rules[0].allowedRegistries[1]"),
        (with("mode: warn, allowedFiles: [/a, b]"), "rules[0].allowedFiles[1]"),
        (with("mode: warn, allowedFiles: [], kinds: [Probe]"), "rules[0]"),
        (with("mode: warn, allowedDestinations: [a, 'https://b']"), "rules[0].allowedDestinations[1]"),
        (with("mode: warn, noRoot: true, uncheckedDestinations: [secrets]"), "rules[0].uncheckedDestinations"),
        (with("mode: warn, defaults: {labels: {a: b c}}"), "rules[0].defaults.labels.a"),
        (with("mode: warn, defaults: {resources: {limits: {cpu: lots}}}"), "rules[0].defaults.resources.limits.cpu"),
        (
            with("mode: warn, defaults: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}"),
            "rules[0].defaults.resources.requests.cpu",
        ),
    ] {
        assert_eq!(Policy::parse(&text).unwrap_err().path, path, "{text}");
    }
}

#[test]
fn rules_apply_by_namespace_and_only_enforced_ones_give_errors() {
    let policy = policy(
        "{name: a, mode: enforce, minScrapeInterval: 1m, namespaceSelector: {matchLabels: {tier: tenant}}},
         {name: b, mode: warn, minScrapeInterval: 1m}, {name: c, mode: audit, minScrapeInterval: 1s}",
    );
    let mut index = empty_index();
    index.insert(Resource::from_object(Kind::Probe, &object("a", "{interval: 5s}")));
    let errors = |index: &Index| -> Vec<_> {
        survey(&policy, index).into_iter().map(|breach| (breach.rule, breach.diagnostics[0].is_error())).collect()
    };
    assert_eq!(errors(&index), [("b".into(), false)]);
    index.set_namespace("shop", Some([("tier".into(), "tenant".into())].into()));
    assert_eq!(errors(&index), [("a".into(), true), ("b".into(), false)]);
}

#[test]
fn defaults_fill_gaps_once_and_never_replace_a_value() {
    let policy = policy(
        "{name: a, mode: enforce, defaults: {labels: {release: main, team: none}, sampleLimit: 10}},
         {name: b, mode: warn, defaults: {labels: {unset: x}}},
         {name: c, mode: enforce, defaults: {resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 2Gi}}}}",
    );
    let local = policy.in_namespace(&empty_index(), "shop");
    let mut probe = json!({"metadata": {"labels": {"team": ""}}});
    assert_eq!(local.apply_defaults(Kind::Probe, &mut probe, true), ["a"]);
    assert_eq!(probe, json!({"metadata": {"labels": {"team": "", "release": "main"}}, "spec": {"sampleLimit": 10}}));
    assert!(local.apply_defaults(Kind::Probe, &mut probe, true).is_empty());

    let mut server = object("a", "{resources: {requests: {memory: 8Gi}, limits: {cpu: 500m}}}");
    let own = server["spec"].clone();
    local.apply_defaults(Kind::Prometheus, &mut server, true);
    assert_eq!(server["spec"], own);

    let mut misshapen = json!({"metadata": {"labels": []}, "spec": "a"});
    local.apply_defaults(Kind::Prometheus, &mut misshapen, true);
    assert_eq!(misshapen, json!({"metadata": {"labels": []}, "spec": "a"}));
}

#[test]
fn a_quota_counts_the_namespace_and_lets_it_shrink() {
    let policy = policy("{name: q, mode: enforce, quota: {monitors: 2, endpoints: 3, rules: 1}}");
    let mut index = empty_index();
    let stored = resource(Kind::PodMonitor, "a", "{podMetricsEndpoints: [{}, {}, {}, {}]}");
    index.insert((*stored).clone());
    index.insert(Resource::from_object(Kind::Probe, &object("b", "{}")));
    let local = policy.in_namespace(&index, "shop");
    let judge =
        |kind, name, spec, previous| paths(&local.judge(&resource(kind, name, spec), previous, &Options::default()));

    assert_eq!(judge(Kind::ScrapeConfig, "c", "{}", None), ["metadata.namespace", "spec"]);
    assert!(judge(Kind::PodMonitor, "a", "{podMetricsEndpoints: [{}, {}, {}]}", Some(&*stored)).is_empty());
    assert_eq!(
        judge(Kind::PodMonitor, "a", "{podMetricsEndpoints: [{}, {}, {}, {}, {}]}", Some(&*stored)),
        ["spec.podMetricsEndpoints"]
    );
    assert!(judge(Kind::PrometheusRule, "r", "{groups: [{rules: [{}]}]}", None).is_empty());
    assert_eq!(judge(Kind::PrometheusRule, "r", "{groups: [{rules: [{}]}, {rules: [{}]}]}", None), ["spec.groups"]);
    assert_eq!(survey(&policy, &index).len(), 2);
}

#[test]
fn short_intervals_are_found_in_every_kind_that_scrapes() {
    for (kind, spec, path) in [
        (
            Kind::ServiceMonitor,
            "{endpoints: [{}, {interval: 30s}, {interval: '0'}, {interval: 29s}]}",
            "spec.endpoints[3].interval",
        ),
        (Kind::PodMonitor, "{podMetricsEndpoints: [{interval: 1s}]}", "spec.podMetricsEndpoints[0].interval"),
        (Kind::ScrapeConfig, "{scrapeInterval: 500ms}", "spec.scrapeInterval"),
        (Kind::PrometheusAgent, "{scrapeInterval: 5s}", "spec.scrapeInterval"),
    ] {
        assert_eq!(faults("minScrapeInterval: 30s", kind, spec), [path]);
    }
}

#[test]
fn alerts_need_their_labels_from_themselves_or_their_group() {
    let spec = "{groups: [{labels: {team: a}, rules: [
        {record: r}, {alert: A, annotations: {summary: s}}, {alert: B, labels: {team: ''}}]}]}";
    assert_eq!(
        faults("requiredAlertLabels: [team], requiredAlertAnnotations: [summary]", Kind::PrometheusRule, spec),
        ["spec.groups[0].rules[2].labels", "spec.groups[0].rules[2].annotations"]
    );
}

#[test]
fn an_override_cannot_remove_what_alerts_must_have() {
    let spec = "{rules: [
        {alert: A, labels: {team: b, other: ''}}, {alert: A, labels: {team: ''}, annotations: {summary: ' '}}]}";
    let required = "requiredAlertLabels: [team], requiredAlertAnnotations: [summary]";
    for kinds in ["", ", kinds: [AlertOverride]", ", kinds: [PrometheusRule]"] {
        let found = faults(&format!("{required}{kinds}"), Kind::AlertOverride, spec);
        assert_eq!(found, ["spec.rules[1].labels", "spec.rules[1].annotations"], "{kinds}");
    }
    let for_probes = format!("{required}, minScrapeInterval: 1m, kinds: [Probe]");
    assert!(faults(&for_probes, Kind::AlertOverride, spec).is_empty());
}

#[test]
fn every_image_of_the_rendered_pod_is_checked() {
    let usual = "allowedRegistries: [quay.io/prometheus, quay.io/prometheus-operator]";
    for (spec, expected) in [
        ("{}", &[] as &[&str]),
        ("{baseImage: prom/prometheus}", &["spec.image"]),
        ("{thanos: {}}", &["spec.thanos.image"]),
        ("{containers: [{name: prometheus, image: busybox}]}", &["spec.containers[0].image"]),
        ("{initContainers: [{name: extra, image: busybox}]}", &["spec.initContainers[0].image"]),
        ("{volumes: [{name: v, image: {reference: busybox}}]}", &["spec.volumes[0].image.reference"]),
        ("{version: banana}", &["spec.version"]),
    ] {
        assert_eq!(faults(usual, Kind::Prometheus, spec), expected, "{spec}");
    }
    let without_sidecar = "allowedRegistries: [quay.io/prometheus]";
    assert_eq!(faults(without_sidecar, Kind::Alertmanager, "{}"), ["spec.containers", "spec.initContainers"]);
}

#[test]
fn a_container_cannot_undo_the_pods_security_context() {
    let with = |context| {
        format!(
            "{{securityContext: {{runAsUser: 1}}, containers: [{{name: config-reloader, securityContext: {context}}}]}}"
        )
    };
    for (spec, expected) in [
        (with("{}"), &[] as &[&str]),
        ("{securityContext: {runAsNonRoot: true}}".into(), &[]),
        ("{}".into(), &["spec.securityContext.runAsNonRoot"]),
        ("{securityContext: {runAsNonRoot: true, runAsUser: 0}}".into(), &["spec.securityContext.runAsUser"]),
        (with("{runAsUser: 0}"), &["spec.containers[0].securityContext.runAsUser"]),
        (with("{privileged: true}"), &["spec.containers[0].securityContext.privileged"]),
    ] {
        assert_eq!(faults("noRoot: true, noPrivileged: true", Kind::Prometheus, &spec), expected, "{spec}");
    }
}

#[test]
fn a_stray_key_is_refused_whatever_it_starts_with() {
    assert_eq!(Policy::parse("{version: 1, kinds: [Probe]}").unwrap_err().path, "kinds");
    assert!(Policy::parse("{apiVersion: v1, kind: Policy, metadata: {}, version: 1}").is_ok());
}

#[test]
fn rules_may_not_be_evaluated_too_often() {
    let groups = "{groups: [{name: a}, {name: b, interval: 5s}, {name: c, interval: 30s}]}";
    assert_eq!(faults("minRuleInterval: 30s", Kind::PrometheusRule, groups), ["spec.groups[1].interval"]);
    for kind in [Kind::Prometheus, Kind::ThanosRuler] {
        assert_eq!(faults("minRuleInterval: 30s", kind, "{evaluationInterval: 15s}"), ["spec.evaluationInterval"]);
    }
}

#[test]
fn a_budget_that_depends_on_labels_is_not_known_before_the_namespace_is() {
    let policy = policy("{name: a, mode: warn, namespaceSelector: {matchLabels: {a: b}}, quota: {series: 9}}");
    let mut index = empty_index();
    assert_eq!(policy.budgets(&index, "shop"), None);
    for (value, expected) in [("b", &[9][..]), ("c", &[])] {
        index.set_namespace("shop", Some([("a".into(), value.into())].into()));
        assert_eq!(Vec::from_iter(policy.budgets(&index, "shop").unwrap().iter().map(|it| it.series)), expected);
    }
}
