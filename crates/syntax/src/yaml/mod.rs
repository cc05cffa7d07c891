//! YAML, read as kubectl reads it, and written so that every reader takes a string for a string.

mod go_dialect;
mod locate;
mod read;
mod scalar;

use std::fmt;

pub use locate::Outline;
pub use read::{Error, documents, parse_config, parse_config_with_text, parse_generated, repeats_keys};
pub use scalar::{is_null_even_in_quotes, resolve as resolve_scalar};
use serde_json::Value;

pub fn to_string(value: &Value) -> String {
    let mut text = String::new();
    append(&mut text, value);
    text
}

/// The length of [`to_string`], without the memory for it.
pub fn length(value: &Value) -> usize {
    struct Counter(usize);
    impl fmt::Write for Counter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }
    let mut counter = Counter(0);
    append(&mut counter, value);
    counter.0
}

/// Writes a value as a block at the left margin. The items of two lists that are appended in turn make one list.
pub fn append(text: &mut impl fmt::Write, value: &Value) {
    let mut options = serde_saphyr::SerializerOptions::default();
    // A quoted string on one line means the same at any indentation, and to YAML 1.1 and 1.2 alike.
    options.prefer_block_scalars = false;
    serde_saphyr::to_fmt_writer_with_options(text, value, options).expect("JSON values are YAML values");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Vec<Value>, Error> {
        documents(text).map(|document| Ok(document?.value)).collect()
    }

    #[test]
    fn plain_scalars_follow_yaml_1_1() {
        let text = "[yes, Off, n, 0644, 0x1F, 1_000, 1e3, .5, ~, '', 1.2.3, 2024-01-01, 1:30, 'on', !!str 5, =, 089]";
        let expected = json!([
            true,
            false,
            false,
            420,
            31,
            1000,
            1000,
            0.5,
            null,
            "",
            "1.2.3",
            "2024-01-01",
            "1:30",
            "on",
            "5",
            "=",
            89
        ]);
        assert_eq!(read(text).unwrap(), [expected]);
    }

    #[test]
    fn merges_anchors_and_skips_empty_documents() {
        let text = "---\n# nothing\n---\na: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], z: 3}\n---\n";
        assert_eq!(read(text).unwrap()[0]["c"], json!({"x": 1, "w": 2, "z": 3}));
    }

    #[test]
    fn reads_a_stream_of_json() {
        assert_eq!(read("{\"a\":\t1}\n{\"a\": 2}").unwrap(), [json!({"a": 1}), json!({"a": 2})]);
    }

    #[test]
    fn refuses_alias_bombs_and_deep_nesting() {
        let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            bomb += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 8].join(", "));
        }
        assert!(read(&bomb).unwrap_err().message.contains("aliases"));
        assert!(read(&format!("{}{}", "[".repeat(150), "]".repeat(150))).unwrap_err().message.contains("deep"));
    }

    #[test]
    fn a_configuration_keeps_the_spelling_of_number_like_text() {
        let value = parse_config("password: 012345\nversion: 1.10\nport: 25\nratio: 0.5\ntls: no").unwrap();
        assert_eq!(value, json!({"password": "012345", "version": "1.10", "port": 25, "ratio": 0.5, "tls": false}));
    }

    #[test]
    fn a_number_that_we_write_is_read_back_as_a_number() {
        let numbers = json!([1e-6, 1.5e-9, 0.001, 1.1, 1e30, -2.5e-7]);
        assert_eq!(parse_config(&to_string(&numbers)).unwrap(), numbers);
        assert_eq!(parse_config("password: 1e-6").unwrap(), json!({"password": "1e-6"}));
        assert_eq!(parse_generated("[1e-06, 80.0, '012']").unwrap(), json!([1e-6, 80, "012"]));
    }

    #[test]
    fn a_configuration_has_gos_keys_and_aliases() {
        let value = parse_config_with_text("{flag: &a yes, word: *a, ~: 1, 'null': 2}", &["word"]).unwrap();
        assert_eq!((&value["word"], &value[""], &value["null"]), (&json!("yes"), &json!(1), &json!(2)));
        assert!(repeats_keys("a: {b: 1, b: 2}") && !repeats_keys("a: {<<: {a: 1}, a: 2}"));
    }

    #[test]
    fn a_configuration_may_be_spelt_as_only_go_reads_it() {
        for (text, expected) in [
            ("a: {b: -, c: [-]}", json!({"b": "-", "c": ["-"]})),
            ("é: 1\na: \"#b\"# c\nd: 'e'#f", json!("#b")),
            (r#"a: "it\'s \\' \"it\'s""#, json!(r#"it's \' "it's"#)),
            ("b:\n  c: 1\na: [\n\t'b',\n\tc\n]", json!(["b", "c"])),
            ("a:\n  b: [\n\tc,\n\td,\n\t]", json!({"b": ["c", "d"]})),
        ] {
            assert_eq!(parse_config(text).unwrap_or_else(|error| panic!("{text}: {error}"))["a"], expected);
        }
        for text in ["a:\n  b:\n\tc: 1", r#"a: "\d""#, "a: [-, b", "a: &a [{}]\n<<: *a"] {
            assert!(parse_config(text).is_err(), "{text}");
        }
    }

    #[test]
    fn awkward_strings_survive_as_keys_and_values() {
        let long = "word ".repeat(400);
        let texts = [
            "on", "y", "012", "1e3", "1_0", "0o7", "~", "", " a", "a ", "a: b", "a #b", "- a", "<<", "=", "a\nb: c",
            "\n", "\t", "\r", "\u{85}", "\u{2028}", "\u{feff}", "\0", "\u{7f}", "'", "\"", "\\", "*a", "&a", "!a", "{",
            "---", &long,
        ];
        for text in texts {
            let value = json!([{ text: [text] }]);
            let written = to_string(&value);
            assert_eq!(read(&written).unwrap(), [value], "{written}");
        }
    }

    #[test]
    fn locates_a_field_or_its_nearest_parent() {
        let text = "spec:\n  labels: {a.b/c: 1}\n  list:\n  - x: 1\n  - x: two\n";
        let at = |path| &text[Outline::of(text).find(path)];
        assert_eq!(at("spec.list[1].x"), "x: two");
        assert_eq!(at("spec.labels.a.b/c"), "a.b/c: 1");
        assert_eq!(at("spec.list[7].x"), "list");
    }
}
