//! Alertmanager's label matchers, such as `severity=~"page|ticket"`.

use std::fmt;
use std::sync::OnceLock;

use narthex_api::Labels;
use narthex_syntax::json::{entries, items, scalar_text, text};
use narthex_syntax::{label, re2};
use regex::Regex;
use serde_json::{Value, json};

/// Longer ones first, so that the first to fit is the right one.
const OPERATORS: [&str; 4] = ["=~", "!~", "!=", "="];

#[derive(Clone, Debug, PartialEq)]
pub struct Matcher {
    pub name: String,
    pub operator: &'static str,
    pub value: String,
}

impl Matcher {
    /// `None` for an operator that does not exist.
    pub fn new(name: &str, operator: &str, value: &str) -> Option<Self> {
        let operator = OPERATORS.into_iter().find(|known| *known == operator)?;
        Some(Self { name: name.into(), operator, value: value.into() })
    }

    /// Reads one entry of a list of matchers, which may hold several in braces. It takes what either of
    /// Alertmanager's two parsers does, as Alertmanager itself tries one after the other.
    pub fn parse_list(text: &str) -> Option<Vec<Self>> {
        let text = text.trim();
        let mut rest = text.strip_prefix('{').unwrap_or(text);
        rest = rest.strip_suffix('}').unwrap_or(rest);
        let mut matchers = Vec::new();
        while !rest.trim().is_empty() {
            let (name, after_name) = word(rest, is_reserved)?;
            let operator = OPERATORS.into_iter().find(|operator| after_name.starts_with(operator))?;
            let (value, after_value) = word(after_name.strip_prefix(operator)?, |c| c == ',' || c == '"')?;
            rest = if after_value.is_empty() { after_value } else { after_value.strip_prefix(',')? };
            matchers.push(Self { name, operator, value });
        }
        matchers.iter().all(|matcher| !matcher.name.is_empty()).then_some(matchers)
    }

    /// Those of a route in `alertmanager.yaml`, in all three of its spellings.
    pub fn of_route(route: &Value) -> Vec<Self> {
        Self::with_prefix("", route)
    }

    /// The same under keys with a prefix, as in one side of an inhibit rule.
    pub fn with_prefix(prefix: &str, block: &Value) -> Vec<Self> {
        let field = |key: &str| &block[format!("{prefix}{key}")];
        let listed = items(field("matchers")).iter().filter_map(|line| Self::parse_list(text(line))).flatten();
        let mapped = [("match", "="), ("match_re", "=~")].into_iter().flat_map(|(key, operator)| {
            let matcher =
                move |(name, value): (&str, _)| Self::new(name, operator, &scalar_text(value).unwrap_or_default());
            entries(field(key)).filter_map(matcher)
        });
        listed.chain(mapped).collect()
    }

    /// One of a silence, as Alertmanager's API has it.
    pub fn from_api(matcher: &Value) -> Option<Self> {
        let operator = match (matcher["isEqual"] != false, matcher["isRegex"] == true) {
            (true, false) => "=",
            (true, true) => "=~",
            (false, false) => "!=",
            (false, true) => "!~",
        };
        Self::new(text(&matcher["name"]), operator, text(&matcher["value"]))
    }

    pub fn to_api(&self) -> Value {
        let is_equal = !self.operator.starts_with('!');
        json!({"name": self.name, "value": self.value, "isRegex": self.is_regex(), "isEqual": is_equal})
    }

    pub fn is_regex(&self) -> bool {
        self.operator.ends_with('~')
    }

    /// Whether a version without UTF-8 names can read the name. Unlike label names, it may have colons.
    pub fn has_classic_name(&self) -> bool {
        label::is_legacy_metric_name(&self.name)
    }

    /// A label that is absent counts as empty.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.passes(labels.get(&self.name).map_or("", String::as_str), &OnceLock::new())
    }

    /// `compiled` keeps its pattern for the next value.
    pub fn passes(&self, value: &str, compiled: &OnceLock<Option<Regex>>) -> bool {
        let is_equal = if self.is_regex() {
            let regex = compiled.get_or_init(|| re2::compile(&format!("^(?:{})$", self.value)).ok());
            regex.as_ref().is_some_and(|regex| regex.is_match(value))
        } else {
            self.value == value
        };
        is_equal != self.operator.starts_with('!')
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.contains(is_reserved) { quoted(&self.name) } else { self.name.clone() };
        write!(f, "{name}{}{}", self.operator, quoted(&self.value))
    }
}

fn is_reserved(c: char) -> bool {
    c.is_whitespace() || "{}!=~,\\\"'`".contains(c)
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('\n', r"\n").replace('"', "\\\""))
}

/// A string in quotes, or one that runs until `ends`; and what follows it and any white space.
fn word(text: &str, ends: fn(char) -> bool) -> Option<(String, &str)> {
    let text = text.trim_start();
    let body = text.strip_prefix('"');
    let mut chars = body.unwrap_or(text).chars();
    let mut word = String::new();
    loop {
        let rest = chars.as_str();
        match chars.next() {
            Some('\\') => match chars.next() {
                Some('n') => word.push('\n'),
                Some(escaped @ ('"' | '\\')) => word.push(escaped),
                other => word.extend(['\\'].into_iter().chain(other)),
            },
            Some('"') if body.is_some() => return Some((word, chars.as_str().trim_start())),
            Some(c) if body.is_some() || !ends(c) => word.push(c),
            _ => return body.is_none().then(|| (word.trim_end().to_owned(), rest.trim_start())),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_the_forms_that_alertmanager_does() {
        for (text, expected) in [
            ("a = b c ", r#"a="b c""#),
            (r#"{a=~"x,y", b!=, }"#, r#"a=~"x,y" b!="""#),
            (r#"a!~"\d+\"""#, r#"a!~"\\d+\"""#),
            (r#""my label"="x""#, r#""my label"="x""#),
            ("{}", ""),
        ] {
            let matchers: Vec<_> = Matcher::parse_list(text).unwrap().iter().map(ToString::to_string).collect();
            assert_eq!(matchers.join(" "), expected);
        }
        for text in ["a", "=b", r#"a="b"#, r#"a="b"c"#, r#"a=b"c"#, "a=b,,c=d", "a b=c"] {
            assert_eq!(Matcher::parse_list(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_or_value_cannot_add_a_matcher(name in r#"[a{}=~,"\\n\n é]{1,8}"#, value in r#"[a{}=~,"\\n\n é]{0,8}"#) {
            let matcher = Matcher::new(&name, "=", &value).unwrap();
            prop_assert_eq!(Matcher::parse_list(&matcher.to_string()), Some(vec![matcher]));
        }
    }
}
