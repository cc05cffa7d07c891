//! Whether Go parses a template, such as an alert's annotation. Nothing is built or run.
//!
//! The `gtmpl-ng` crate starts a thread for each template and lacks `else with`, and no crate follows the changes to
//! the language from one version to the next.

mod alertmanager;
mod lexer;
mod parser;
mod queries;
mod uses;

pub use self::alertmanager::check_notification;
pub use self::queries::queries;
pub use self::uses::{Uses, uses};
use super::version::{Version, v};

/// Go's own functions, by the version of Prometheus that was first built with them.
const BUILT_IN: [(Version, &str); 2] = [
    (v(0, 0), "printf eq ne lt le gt ge and or not index len print println call html js urlquery"),
    (v(2, 13), "slice"),
];

/// The functions and variables that Prometheus adds, by the version that brought them.
const OF_ALERTS: [(Version, &str); 12] = [
    (v(0, 0), "$labels $value humanize humanize1024 humanizeDuration humanizeTimestamp"),
    (v(0, 0), "query first label value strvalue args match reReplaceAll safeHtml title toLower toUpper sortByLabel"),
    (v(0, 0), "graphLink tableLink pathPrefix externalURL"),
    (v(2, 10), "$externalLabels"),
    (v(2, 11), "humanizePercentage"),
    (v(2, 28), "$externalURL"),
    (v(2, 32), "parseDuration"),
    (v(2, 33), "stripPort"),
    (v(2, 36), "stripDomain"),
    (v(2, 38), "toTime"),
    (v(3, 6), "now toDuration"),
    (v(3, 8), "urlQueryEscape"),
];

/// What a template does, beyond filling in text.
#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    pub runs_queries: bool,
}

/// Checks a template of the alert with that name, for a version of Prometheus.
pub fn check(text: &str, alert: &str, version: Version) -> Result<Effects, String> {
    parser::parse(text, Host { version, alert: Some(alert), functions: &[] })
}

/// Checks a template for a program that adds these functions to those of a current Go.
pub fn parse(text: &str, functions: &[&str]) -> Result<(), String> {
    parser::parse(text, Host { version: v(3, 0), alert: None, functions }).map(drop)
}

/// The program that parses a template.
#[derive(Clone, Copy)]
struct Host<'a> {
    /// Of Prometheus, which also stands for the Go that it was built with.
    version: Version,
    alert: Option<&'a str>,
    functions: &'a [&'a str],
}

impl Host<'_> {
    /// The version that first has a function or a predefined variable.
    fn known_since(&self, name: &str) -> Option<Version> {
        let mut known = OF_ALERTS.iter().filter(|_| self.alert.is_some()).chain(&BUILT_IN);
        let found = known.find(|(_, names)| names.split(' ').any(|known| known == name));
        found.map(|(since, _)| *since).or_else(|| self.functions.contains(&name).then_some(self.version))
    }
}

fn require(since: Version, version: Version, what: &str) -> Result<(), String> {
    if version >= since {
        return Ok(());
    }
    Err(format!("{what} needs the templates of Prometheus {}.{} or later", since.major, since.minor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_construct_starts_with_its_version() {
        for (text, major, minor) in [
            ("{{ $value | humanizePercentage }}", 2, 11),
            ("{{ 1\n| humanize }}", 2, 26),
            ("{{ $externalURL }}", 2, 28),
            ("{{ range $labels }}{{ break }}{{ end }}", 2, 35),
            ("{{ with 1 }}a{{ else with 2 }}b{{ end }}", 2, 55),
            ("{{ now }}", 3, 6),
        ] {
            assert!(check(text, "A", v(major, minor)).is_ok(), "{text}");
            assert!(check(text, "A", v(major, minor - 1)).unwrap_err().contains("needs the templates of"), "{text}");
        }
    }

    #[test]
    fn errors_say_where_and_what() {
        for (text, message) in [
            ("a\n{{ $label.pod }}", "line 2: variable $label is not defined"),
            ("{{ $value | round }}", "line 1: there is no function round"),
            ("{{ if 1 }}", "line 1: an {{ end }} is missing"),
            ("{{ $labels.a-b }}", "line 1: the character '-' cannot follow a name"),
            ("{{ $value }", "line 1: the character '}' cannot stand in an action"),
            (r#"{{ define "__alert_A" }}x{{ end }}"#, r#"line 1: template "__alert_A" is defined twice"#),
        ] {
            assert_eq!(check(text, "A", v(3, 5)), Err(message.into()));
        }
    }

    #[test]
    fn other_programs_bring_their_own_functions() {
        assert_eq!(parse("{{ .Status | toJson | print }}", &["toJson"]), Ok(()));
        assert!(parse("{{ 1 | humanize }}", &[]).is_err() && parse("{{ $labels }}", &[]).is_err());
    }

    #[test]
    fn notices_queries() {
        let runs_queries = |text| check(text, "A", v(3, 5)).unwrap().runs_queries;
        assert!(runs_queries(r#"{{ with printf "up" | query }}{{ end }}"#));
        assert!(!runs_queries(r#"query {{ $labels.query }} {{ "query" }}"#));
    }

    #[test]
    fn deep_nesting_is_refused_and_long_chains_are_not() {
        for text in [format!("{{{{{}", "(".repeat(100_000)), "{{if 1}}".repeat(100_000)] {
            assert!(check(&text, "A", v(3, 5)).unwrap_err().contains("levels deep"));
        }
        assert!(check(&format!("{{{{if 1}}}}{}{{{{end}}}}", "{{else if 1}}".repeat(1000)), "A", v(3, 5)).is_ok());
    }
}
