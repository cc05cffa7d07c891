//! The printed forms, with input that tries to become markup.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{items, run};
use crate::{NEW, OLD, STORED, command, diff, fixture, write};

const HOSTILE: &str = "<script>alert(1)</script>|[a](http://b)\n```\n# c\u{1b}[2J'; d";

fn hostile(format: &str) -> String {
    let folder = TempDir::new().unwrap();
    let [old, new] = ["old", "new"].map(|side| {
        let release =
            fixture(&format!("{side}/release.yaml")).replace("widgets.example.com", &json!(HOSTILE).to_string());
        write(&folder, &format!("{side}.yaml"), release.replace("colour", &json!(HOSTILE).to_string()))
    });
    let object = json!({"apiVersion": "example.com/v1beta1", "kind": "Widget", "metadata": {"name": HOSTILE}});
    let run = diff(&[&old, &new, "--objects", &write(&folder, "a.json", object.to_string()), "-o", format]);
    assert_eq!(run.code, Some(1), "{run:?}");
    assert!(!run.stdout.contains('\u{1b}') && !run.stdout.contains("\n# c"), "{}", run.stdout);
    run.stdout
}

#[test]
fn html_escapes_its_input_and_loads_nothing() {
    let page = hostile("html");
    assert!(page.contains("&lt;script&gt;alert(1)") && page.contains("default-src 'none'"));
    assert!(!["<script", "src=", "href="].iter().any(|markup| page.contains(markup)));
}

#[test]
fn markdown_keeps_input_inside_its_cell_or_code_block() {
    let page = hostile("markdown");
    let (mut is_code, mut rows) = (false, 0);
    for line in page.lines() {
        is_code ^= line.trim().starts_with("```");
        assert!(is_code || !line.contains("<script") && !line.contains("[a]"), "{line}");
        if line.starts_with('|') {
            assert_eq!(line.replace("\\|", "").matches('|').count(), 4, "{line}");
            rows += 1;
        }
    }
    assert!(!is_code && rows > 20);
}

#[test]
fn text_quotes_names_in_commands() {
    assert!(hostile("text").contains(r"[2J'\''; d.v1.example.com' -A -o yaml"));
}

#[test]
fn sarif_points_at_the_definition_and_at_the_field() {
    let log: Value = serde_json::from_str(&diff(&[OLD, NEW, "--objects", STORED, "-o", "sarif"]).stdout).unwrap();
    let place = |rule: &str| {
        assert!(items(&log["runs"][0]["tool"]["driver"]["rules"]).iter().any(|declared| declared["id"] == rule));
        let result = items(&log["runs"][0]["results"]).iter().find(|result| result["ruleId"] == rule).unwrap();
        let place = &result["locations"][0]["physicalLocation"];
        json!([result["level"], place["artifactLocation"]["uri"], place["region"]["startLine"]])
    };
    assert_eq!(place("crd/type-changed"), json!(["error", format!("{NEW}/release.yaml"), 2]));
    assert_eq!(place("object/pruned"), json!(["error", STORED, 6]));
}

#[test]
fn sarif_has_a_file_for_every_finding_of_every_source() {
    let folder = TempDir::new().unwrap();
    let release = fixture("new/release.yaml");
    let (crd, rest) = release.split_once("---\n").unwrap();
    let files = [
        ("chart/Chart.yaml", "apiVersion: v2\nname: widgets\nversion: 1.0.0"),
        ("chart/crds/crd.yaml", crd),
        ("chart/templates/rest.yaml", rest),
        ("overlay/kustomization.yaml", "resources: [crd.yaml, ../base]"),
        ("overlay/crd.yaml", crd),
        ("base/kustomization.yaml", "resources: [rest.yaml]"),
        ("base/rest.yaml", rest),
    ];
    files.iter().for_each(|(name, text)| drop(write(&folder, name, text)));
    let old = crate::support::repository(OLD).join("release.yaml");
    for (source, expected) in [
        ("chart", ["chart/crds/crd.yaml", "chart/templates/rest.yaml"]),
        ("overlay", ["overlay/crd.yaml", "overlay/kustomization.yaml"]),
    ] {
        let run = run(command(&[old.to_str().unwrap(), source, "-o", "sarif"]).current_dir(&folder), "");
        let log: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
        let file = |rule| {
            let result = items(&log["runs"][0]["results"]).iter().find(|result| result["ruleId"] == rule).unwrap();
            result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap()
        };
        assert_eq!(["crd/type-changed", "flags/flag-removed"].map(file), expected);
    }
}

#[test]
fn sarif_lowers_an_accepted_finding_to_a_note() {
    let folder = TempDir::new().unwrap();
    let accepted = write(&folder, "accepted.yaml", "- {rule: type-changed, reason: Migrated.}");
    let log: Value = serde_json::from_str(&diff(&[OLD, NEW, "--accept", &accepted, "-o", "sarif"]).stdout).unwrap();
    let result =
        items(&log["runs"][0]["results"]).iter().find(|result| result["ruleId"] == "crd/type-changed").unwrap();
    assert_eq!(json!([result["level"], result["suppressions"][0]["justification"]]), json!(["note", "Migrated."]));
}

#[test]
fn text_folds_warnings_and_nothing_that_breaks() {
    let folder = TempDir::new().unwrap();
    let release = |name: &str, field: &dyn Fn(usize) -> Value| {
        let fields: Value = (0..20).map(|number| (format!("f{number}"), field(number))).collect();
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
        let spec = json!({"versions": [{"name": "v1", "storage": true, "schema": schema}]});
        write(
            &folder,
            name,
            json!({"kind": "CustomResourceDefinition", "metadata": {"name": "a.b"}, "spec": spec}).to_string(),
        )
    };
    let old = release("old.json", &|_| json!({"type": "string"}));
    let text = |field: &dyn Fn(usize) -> Value| diff(&[&old, &release("new.json", field)]).stdout;
    assert_eq!(text(&|number| json!({"type": "string", "maxLength": number})).matches("maxLength").count(), 20);
    assert!(!text(&|_| json!({"type": "string", "maxLength": 1})).contains(" more\n"));
    assert!(text(&|number| json!({"type": "string", "default": number.to_string()})).contains("and 8 more"));
    assert!(text(&|_| json!({"type": "string", "default": ""})).contains("Changes: 20 info."));
}
