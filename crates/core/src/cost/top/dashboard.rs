//! The queries of a Grafana dashboard, as PromQL.

use std::sync::LazyLock;

use narthex_syntax::json::{entries, items, text};
use regex::{Captures, Regex};
use serde_json::Value;

/// Stands for a variable's value. It is valid in a name, so the query still parses.
pub const VARIABLE: &str = "__variable__";

/// The types of data sources that are known to read no Prometheus.
const OTHER_SOURCES: [&str; 10] = [
    "__expr__",
    "alertmanager",
    "cloudwatch",
    "elasticsearch",
    "grafana",
    "graphite",
    "influxdb",
    "jaeger",
    "loki",
    "tempo",
];

#[derive(Debug, PartialEq)]
pub enum Query {
    Expression(String),
    /// The values of this label, from any metric.
    LabelValues(String),
    Unknown,
}

/// Wherever they are, since panels, rows, annotations and variables nest in many ways.
pub fn queries(document: &Value) -> Vec<Query> {
    let mut found = Vec::new();
    collect(document, false, &mut found);
    found
}

fn collect(value: &Value, is_foreign: bool, found: &mut Vec<Query>) {
    if let Some(inner) = value.as_str().filter(|text| text.trim_start().starts_with('{')) {
        return match serde_json::from_str::<Value>(inner) {
            Ok(inner) => collect(&inner, false, found),
            Err(_) => found.extend(inner.contains("\"expr\"").then_some(Query::Unknown)),
        };
    }
    let source = value["datasource"]["type"].as_str();
    let is_foreign = source.map_or(is_foreign, |source| OTHER_SOURCES.contains(&source));
    // The queries of a library panel are stored elsewhere.
    found.extend((value["libraryPanel"].is_object() && value["targets"].is_null()).then_some(Query::Unknown));
    // Other types of variable have their choices in `query`.
    let is_list = ["custom", "constant", "datasource", "interval", "textbox"].contains(&text(&value["type"]));
    for (key, field) in entries(value) {
        match field.as_str().map(str::trim) {
            Some(query) if key == "expr" || (key == "query" && !is_list) => {
                found.extend((!is_foreign && !query.is_empty()).then(|| read(query)));
            }
            _ => collect(field, is_foreign, found),
        }
    }
    items(value).iter().for_each(|item| collect(item, is_foreign, found));
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// PromQL, or one of the functions that Grafana has for variables.
fn read(query: &str) -> Query {
    static CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)^(label_values|query_result)\s*\((.*)\)$"));
    let query = without_variables(query);
    let Some(call) = CALL.captures(&query) else { return Query::Expression(query) };
    match (&call[1], call[2].rsplit_once(',')) {
        ("query_result", _) => Query::Expression(call[2].into()),
        (_, Some((selector, _))) => Query::Expression(selector.into()),
        (_, None) if call[2].contains(VARIABLE) || call[2].trim() == "__name__" => Query::Unknown,
        (_, None) => Query::LabelValues(call[2].trim().into()),
    }
}

/// Puts in place of each variable something that parses there.
fn without_variables(query: &str) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\w+|\$\{[^}]+\}|\[\[\w+(:\w+)?\]\]"));
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        let string = r#"(?<string>"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|`[^`]*`)"#;
        let duration = r"(?<duration>\[[^\]]*\]|\boffset\s+-?\w+)";
        let number = r"(?<number>(\b(topk|bottomk|\w*quantile\w*)\s*\(|@)\s*__variable__)";
        pattern(&format!("{string}|{duration}|{number}"))
    });
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w*__variable__\w*"));
    let marked = REFERENCE.replace_all(query, |reference: &Captures| {
        // Grafana's own variables are spans of time, as in `$__range_s`.
        let is_number = ["__range_s", "_ms"].iter().any(|end| reference[0].trim_end_matches('}').ends_with(end));
        if is_number && reference[0].contains("__") { "1" } else { VARIABLE }
    });
    let replaced =
        PLACE.replace_all(&marked, |place: &Captures| match (place.name("duration"), place.name("number")) {
            (Some(_), _) => WORD.replace_all(&place[0], "5m").into_owned(),
            (_, Some(_)) => place[0].replace(VARIABLE, "1"),
            _ => place[0].to_owned(),
        });
    replaced.into_owned()
}
