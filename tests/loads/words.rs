//! The strings that objects are made of: usual ones so that many are accepted, and awkward ones so that some are not.
//!
//! Every host is under `.invalid`, although no judge connects to any.

use std::sync::LazyLock;

use serde_json::{Value, json};

/// Stands in Secrets, and must stand in no message.
pub const CANARY: &str = "hunter2";

#[rustfmt::skip]
pub const AWKWARD: &[&str] = &[
    // To YAML.
    "", " ", "null", "~", "true", "no", "0", "-1", "0123", "0x1F", "1e3", ".inf", "1:30", "2024-01-01", "<<", "=", "-",
    "a: b", "a #b", "- a", "*a", "&a", "!a", "|", ">", "'", "\"", "\\", "%", "@", "`", "{", "}", "[", "]", ",", "?",
    "\n", "a\nb: c", "\r", "\t", "\0", "\u{7f}", "\u{85}", "\u{2028}", "\u{feff}", "\u{fffe}", "é", "🔥", "\n---\n",
    // To RE2, and to names.
    "(", ")", "a|b", "(?i)a", "(?=a)", "(?<n>a)", "a**", "a{1001}", "[z-a]", r"\1", r"\pZ", r"\Qa", "(.*)", "1a", "a.b",
    "a/b", "a b", "$", "$1", "${1", "__name__", "Basic",
    // To the sidecar.
    "$(SHARD)", "$(POD_NAME)", "[$(POD_NAME)]", "$(PATH)", "$(",
    // To URLs.
    "http://", "http:///a", "http://a b", "http://a:b", "http://%zz", "https://[::1", "http://a.invalid/", "a:1", "//a",
    // To durations and sizes.
    "0s", "1ms", "1y", "1h30m", "300y", "99999999999999999999s", "1.5s", "x1MB", "9EB", "1.5KiB", "1e999",
    // To templates, PromQL and selectors.
    "{{", "{{ .a }}", "{{ nope }}", "{{ $labels.a }}", "up{", "a[5m]", "\"a\"", "a=b", "a!=b,", "a in (b)", "a=~(",
];

/// One for each pattern in the CRDs.
#[rustfmt::skip]
pub const SHAPES: &[&str] = &[
    "word", "30s", "10MB", "1.1", "1", "https://a.invalid/b", "tcp://a.invalid:1", "/a/*.json", "09:00", "monday",
    "january", "2030", "warn", "a.invalid:25", "#a", "arn:aws:sns:a:1:b",
];

/// Keys of other sections, or of other releases.
#[rustfmt::skip]
pub const STRAY_KEYS: &[&str] = &[
    "port", "role", "scheme", "regex", "modulus", "bearer_token", "basic_auth", "tls_config", "no_proxy", "labels",
    "scrape_timeout", "refresh_interval", "http_headers", "scrape_classic_histograms", "fallback_scrape_protocol", "x",
];

/// Where the first is set, the second is needed.
pub const PARTNERS: [(&str, &str); 11] = [
    ("cert", "keySecret"),
    ("keySecret", "cert"),
    ("certFile", "keyFile"),
    ("keyFile", "certFile"),
    ("noProxy", "proxyUrl"),
    ("proxyConnectHeader", "proxyUrl"),
    ("accessKey", "secretKey"),
    ("secretKey", "accessKey"),
    ("externalId", "roleArn"),
    ("type", "port"),
    ("route", "receivers"),
];

pub fn usual(field: &str) -> &'static [&'static str] {
    let name = field.to_lowercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    match field {
        "operator" => &["In", "In", "NotIn"],
        "expr" => &["up == 0", "sum by (job) (rate(a_total{b=~\"c.*\"}[5m])) > 1", "vector(1)"],
        "regex" => &["(.*)", "a|b", "(.+):\\d+", "$(SHARD)"],
        "targetLabel" => &["word", "word", "word", "word", "a_$1", "__address__", "__scrape_interval__"],
        "label" | "field" => &["a=b", "a!=b,c=d"],
        "accessKey" => &["SCW0123456789ABCDEFG"],
        "projectID" | "clientId" | "tenantId" => &["01234567-89ab-cdef-0123-456789abcdef"],
        "zone" => &["fr-par-1"],
        "url" => &["https://a.invalid/b", "a.invalid:9115", "a.invalid:9115"],
        "smarthost" | "targets" => &["a.invalid:25"],
        "to" | "from" => &["a@b.invalid"],
        "startTime" => &["09:00"],
        "endTime" => &["17:00"],
        "weekdays" => &["monday:friday"],
        "months" => &["january", "1:3"],
        _ if ends(&["timeout"]) => &["1s", "10s"],
        _ if ends(&["interval", "wait"]) => &["30s", "1m"],
        _ if ends(&["url", "server", "host", "endpoint"]) => &["https://a.invalid/b", "http://a.invalid:8080"],
        _ => &["word"],
    }
}

/// Optional to the schema, but an object is seldom of use without it.
pub fn is_usually_set(parent: &str, field: &str) -> bool {
    let is_rule = parent.to_lowercase().contains("relabel");
    match (parent, field) {
        ("spec", "prober" | "targets" | "podMetricsEndpoints" | "groups" | "route")
        | ("targets", "staticConfig")
        | ("groups", "rules")
        | ("rules", "alert")
        | ("route", "receiver")
        | ("matchExpressions", "values")
        | ("authorization", "credentials")
        | ("basicAuth", _)
        | ("ec2SDConfigs" | "lightSailSDConfigs", "region")
        | ("azureSDConfigs", "tenantID" | "clientID" | "clientSecret")
        | ("kubernetesSDConfigs", "apiServer")
        | ("emailConfigs", "to" | "from" | "smarthost")
        | ("webhookConfigs", "url")
        | ("pushoverConfigs", "userKey" | "token")
        | ("telegramConfigs", "botToken")
        | ("snsConfigs", "topicARN")
        | ("wechatConfigs", "apiSecret" | "corpID")
        | ("times" | "daysOfMonth", _)
        | (_, "apiURL" | "apiKey" | "routingKey" | "webhookURL") => true,
        _ => is_rule && field == "targetLabel",
    }
}

/// Fields of a workload that change no configuration file.
pub fn is_about_pods(parent: &str, field: &str) -> bool {
    #[rustfmt::skip]
    const FIELDS: &[&str] = &[
        "affinity", "containers", "initContainers", "volumes", "volumeMounts", "storage", "resources", "tolerations",
        "securityContext", "topologySpreadConstraints", "dnsConfig", "hostAliases", "podMetadata", "web", "thanos",
        "image", "replicas", "paused", "mode", "additionalArgs", "updateStrategy", "secrets", "configMaps",
        "podDisruptionBudget",
    ];
    parent == "spec" && (FIELDS.contains(&field) || field.ends_with("NamespaceSelector"))
}

/// The key of the Secret or ConfigMap that suits a field.
pub fn usual_key(field: &str, parent: &str) -> &'static str {
    match field {
        "ca" | "cert" => "cert",
        "keySecret" => "key",
        "secretKey" if parent == "scalewaySDConfigs" => "uuid",
        _ if field.starts_with("additional") => "list",
        _ if field.to_lowercase().contains("url") => "url",
        _ => "text",
    }
}

static VALUES: LazyLock<Value> = LazyLock::new(|| {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut values = json!({
        "text": CANARY,
        "line": format!("{CANARY}\n"),
        "url": format!("https://a.invalid/{CANARY}"),
        "bad-url": format!("https://{CANARY} .invalid"),
        "uuid": "01234567-89ab-cdef-0123-456789abcdef",
        "list": "[]",
        "bad-list": format!("- {CANARY}: [{CANARY}"),
        "cert": rcgen::CertificateParams::default().self_signed(&key).unwrap().pem(),
        "key": key.serialize_pem(),
    });
    for (index, text) in ["", " ", "null", "~", "0123", "a: b\n- c", "\0", "{{"].into_iter().enumerate() {
        values[format!("awkward-{index}")] = text.into();
    }
    values
});

pub fn keys() -> Vec<String> {
    VALUES.as_object().unwrap().keys().cloned().chain(["absent".into()]).collect()
}

pub fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

pub fn sources() -> [Value; 2] {
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "values"}, "data": *VALUES});
    [secret("values", VALUES.clone()), config_map]
}
