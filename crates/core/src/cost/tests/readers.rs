use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cost::top::Readers;

const ALL: &str = "http_total http_bytes go_info";

fn read_by(dashboard: Value) -> String {
    let mut readers = Readers::default();
    assert!(readers.add_dashboard("given", &dashboard), "{dashboard}");
    read(&readers)
}

/// Those of a monitor's metrics that may be read. Its job is `shop`, and `http_total` has the label `path`.
fn read(readers: &Readers) -> String {
    let known = [("job", BTreeSet::from(["shop".to_owned()]))].into();
    let labels = |metric: &str| BTreeSet::from_iter((metric == "http_total").then(|| "path".to_owned()));
    Vec::from_iter(ALL.split(' ').filter(|metric| readers.may_read(metric, &labels(metric), &known))).join(" ")
}

#[test]
fn whatever_may_be_read_counts_as_read() {
    for (query, expected) in [
        ("sum(rate(http_total[5m])) / on () other", "http_total"),
        (r#"http_total{job="another"}"#, "http_total"),
        (r#"{"http_total"}"#, "http_total"),
        (r#"{__name__=~"http_.*"}"#, "http_total http_bytes"),
        (r#"{__name__!~"http_.*", job="shop"}"#, "go_info"),
        (r#"{__name__!="go_info", pod="any"}"#, "http_total http_bytes"),
        (r#"{job=~"sh.*"}"#, ALL),
        (r#"{instance="a"}"#, ALL),
        (r#"{job="another"}"#, ""),
        (r#"{job="$job"}"#, ALL),
        (r#"{job!~"${job:regex}", pod="a"}"#, ALL),
        (r#"{__name__=~"go_$kind"}"#, ALL),
        ("http_$what", "http_total http_bytes"),
        ("[[metric]]", ALL),
        (r#"topk($n, sum by ($by) (rate(http_total{a=~"[$b]"}[$__rate_interval] offset ${ago})))"#, "http_total"),
        ("increase(http_total[${__range_s}s:$step]) / $__range_s", "http_total"),
        ("topk($n, go_info) + $other", ALL),
        (r#"label_values(http_bytes{a="b",c="d"}, pod)"#, "http_bytes"),
        ("label_values(path)", "http_total"),
        ("label_values(__name__)", ALL),
        ("query_result(count(go_info))", "go_info"),
        ("metrics(go)", ALL),
        ("sum(", ALL),
    ] {
        assert_eq!(read_by(json!({"panels": [{"panels": [{"targets": [{"expr": query}]}]}]})), expected, "{query}");
    }
}

#[test]
fn queries_are_found_wherever_a_dashboard_has_them() {
    let dashboard = json!({
        "templating": {"list": [
            {"type": "interval", "query": "1m,5m"},
            {"type": "query", "query": {"query": "label_values(go_info, job)"}},
        ]},
        "panels": [{"datasource": {"type": "loki"}, "targets": [
            {"expr": "{app=\"a\"} |= `b`", "legendFormat": "{{pod}}"},
            {"datasource": {"type": "prometheus"}, "expr": "http_bytes"},
        ]}],
    });
    assert_eq!(read_by(json!({"kind": "ConfigMap", "data": {"a.json": dashboard.to_string()}})), "http_bytes go_info");
    assert_eq!(read_by(json!({"panels": [{"libraryPanel": {"uid": "a"}}]})), ALL);
    assert!(!Readers::default().add_dashboard("given", &json!({"kind": "Service"})));
}

#[test]
fn a_rule_reads_through_its_templates_and_a_broken_one_what_it_names() {
    for (rule, expected) in [
        (json!({"expr": 1, "annotations": {"a": "{{ query `go_info` }}"}}), "go_info"),
        (json!({"expr": "up", "labels": {"a": "{{ query $labels.q }}"}}), ALL),
        (json!({"expr": "rate(http_total{a='b'})"}), "http_total"),
        (json!({"expr": "rate({a='b'})"}), ALL),
    ] {
        let mut readers = Readers::default();
        readers.add_rule_object("given", &json!({"spec": {"groups": [{"rules": [rule]}]}}));
        assert_eq!(read(&readers), expected, "{rule}");
    }
}
