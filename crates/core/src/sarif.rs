//! SARIF 2.1.0, the format in which code-scanning services take findings.

use std::collections::BTreeMap;

use narthex_syntax::url;
use serde_json::{Value, json};

use crate::protocol::sha256_hex;

#[derive(Clone, Copy)]
pub enum Level {
    Note,
    Warning,
    Error,
}

pub struct Finding {
    pub rule: String,
    /// What every finding of this rule means.
    pub rule_description: String,
    pub level: Level,
    pub message: String,
    /// The object and field, which identify the finding when its line moves.
    pub subject: String,
    pub location: Location,
    /// Why the finding was accepted.
    pub suppressed: Option<String>,
}

/// Lines and columns count from 1, in characters.
#[derive(Clone)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

/// The log of one run of a command, such as `lint`.
pub fn log(command: &str, findings: &[Finding]) -> String {
    let rules: BTreeMap<_, _> = findings.iter().map(|finding| (&finding.rule, &finding.rule_description)).collect();
    let rules: Vec<_> = rules.iter().map(|(id, text)| json!({"id": id, "shortDescription": {"text": text}})).collect();
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": format!("narthex {command}"), "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    });
    format!("{log:#}\n")
}

fn result(finding: &Finding) -> Value {
    let Location { file, line, column } = &finding.location;
    let location = json!({
        "logicalLocations": [{"fullyQualifiedName": finding.subject}],
        "physicalLocation": {"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line, "startColumn": column}},
    });
    // GitHub ignores `suppressions`, and would fail a pull request for an error that was accepted.
    let (level, message) = match &finding.suppressed {
        Some(reason) => (Level::Note, format!("{} Accepted: {reason}", finding.message)),
        None => (finding.level, finding.message.clone()),
    };
    let fingerprint = sha256_hex(format!("{}\0{}", finding.rule, finding.subject).as_bytes());
    let mut result = json!({
        "ruleId": finding.rule,
        "level": match level {
            Level::Note => "note",
            Level::Warning => "warning",
            Level::Error => "error",
        },
        // Brackets would otherwise start a link.
        "message": {"text": message.replace("](", "\\](")},
        "locations": [location],
        "partialFingerprints": {"subject/v1": fingerprint},
    });
    if let Some(justification) = &finding.suppressed {
        result["suppressions"] = json!([{"kind": "external", "justification": justification}]);
    }
    result
}

fn uri(file: &str) -> String {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", url::escape(file.trim_start_matches("./"), "/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_becomes_a_uri() {
        assert_eq!(uri("./team a/é#1.yaml"), "team%20a/%C3%A9%231.yaml");
        assert_eq!(uri("/srv/a.yaml"), "file:///srv/a.yaml");
    }
}
