use serde_json::{Value, json};

use super::Schema;

fn resource(spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": spec})
}

fn admit(schema: &Value, mut object: Value) -> (Value, Vec<String>) {
    let diagnostics = Schema::new(&json!({"type": "object", "properties": {"spec": schema}})).admit(&mut object);
    (object["spec"].take(), diagnostics.iter().map(ToString::to_string).collect())
}

fn problems(schema: &Value, spec: Value) -> Vec<String> {
    admit(schema, resource(spec)).1
}

#[test]
fn suggests_the_field_that_was_meant() {
    let text = json!({"type": "string"});
    let endpoint = json!({"type": "object", "properties": {"interval": text, "relabelings": text}});
    let schema = json!({"type": "object", "properties": {
        "externalUrl": text, "jobLabel": text, "endpoints": {"type": "array", "items": endpoint},
    }});
    let spec = json!({
        "externalURL": "", "labels": {}, "interval": "", "zebra": 1,
        "endpoints": [{"jobLabel": "", "relabelConfigs": "", "intreval": ""}],
    });
    let (pruned, found) = admit(&schema, resource(spec));
    assert_eq!(pruned, json!({"endpoints": [{}]}));
    assert_eq!(
        found,
        [
            "spec.externalURL: unknown field; did you mean `externalUrl`? Letter case matters",
            "spec.labels: unknown field; did you mean `metadata.labels`? It is at another level",
            "spec.interval: unknown field; did you mean `spec.endpoints[].interval`? It is at another level",
            "spec.zebra: unknown field",
            "spec.endpoints[0].jobLabel: unknown field; did you mean `spec.jobLabel`? It is at another level",
            "spec.endpoints[0].relabelConfigs: unknown field; did you mean `relabelings`?",
            "spec.endpoints[0].intreval: unknown field; did you mean `interval`?",
        ]
    );
}

#[test]
fn preserving_unknown_fields_stops_at_a_declared_field() {
    let schema = json!({
        "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"known": {"type": "object"}},
    });
    let (pruned, found) = admit(&schema, resource(json!({"free": {"a": 1}, "known": {"a": 1}})));
    assert_eq!(pruned, json!({"free": {"a": 1}, "known": {}}));
    assert_eq!(found, ["spec.known.a: unknown field"]);
}

#[test]
fn a_null_is_defaulted_dropped_or_kept() {
    let schema = json!({"type": "object", "properties": {
        "defaulted": {"type": "integer", "default": 1},
        "dropped": {"type": "integer"},
        "kept": {"type": "integer", "nullable": true, "default": 1},
        "nested": {"type": "object", "default": {}, "properties": {"a": {"type": "integer", "default": 2}}},
    }});
    let (spec, found) = admit(&schema, resource(json!({"defaulted": null, "dropped": null, "kept": null})));
    assert_eq!(spec, json!({"defaulted": 1, "kept": null, "nested": {"a": 2}}));
    assert!(found.is_empty());
}

#[test]
fn each_keyword_accepts_and_refuses() {
    let keyed = json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"],
        "items": {"type": "object", "additionalProperties": {"type": "integer"}}});
    let either = json!({"additionalProperties": true, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]});
    let cases = json!([
        [{"type": "array"}, [], {"a": 1}, "spec: must be a list, not a map; start each item with `- `"],
        [{"type": "integer"}, 2.0, 2.5, "spec: must be an integer, not a number"],
        [{"x-kubernetes-int-or-string": true}, "web", [], "spec: must be an integer or a string, not a list"],
        [{"enum": ["Pod", "Node"]}, "Pod", "pod", "spec: must be one of \"Pod\", \"Node\"; did you mean `Pod`?"],
        [{"minimum": 1, "exclusiveMinimum": true}, 2, 1, "spec: must be more than 1, not 1"],
        [{"maximum": 5}, 5, 6, "spec: must be at most 5, not 6"],
        [{"multipleOf": 0.1}, 0.3, 0.35, "spec: must be a multiple of 0.1, not 0.35"],
        [{"maxLength": 2}, "éé", "abc", "spec: must have at most 2 characters, not 3"],
        [{"minItems": 1}, [1], [], "spec: must not be empty"],
        [{"pattern": "\\d{x}"}, "a1{x}b", "١{x}", "spec: must match `\\d{x}`"],
        [{"format": "date"}, "2028-02-29", "2029-02-29", "spec: must be a date such as 2030-12-31"],
        [{"required": ["a"], "additionalProperties": true}, {"a": 1}, {}, "spec.a: is required"],
        [keyed, [{"a": 1}, {"a": 2}], [{"a": 1}, {"a": 1, "b": 2}],
            "spec[1]: has the same a as spec[0]; change or remove one of them"],
        [either, {"a": 1}, {"a": 1, "b": 1}, "spec: must fit exactly one of the allowed forms, not 2"],
        [{"not": {"enum": [0]}}, 1, 0, "spec: has a form that the schema forbids"],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(problems(&case[0], case[1].clone()), [""; 0], "{case}");
        assert_eq!(problems(&case[0], case[2].clone()), [case[3].as_str().unwrap()], "{case}");
    }
}

#[test]
fn rules_see_typed_and_escaped_fields() {
    let with_rule = |rule: Value| {
        json!({"type": "object", "x-kubernetes-validations": [rule], "properties": {
            "max-age": {"type": "string", "format": "duration"}, "ratio": {"type": "number"}, "name": {"type": "string"},
        }})
    };
    let judge = |rule: Value| problems(&with_rule(rule), json!({"max-age": "2h", "ratio": 1}));
    for rule in [
        "self.max__dash__age > duration('1h')",
        "self.ratio / 2.0 == 0.5",
        "self.?name.orValue('') == ''",
        "self != oldSelf",
    ] {
        assert_eq!(judge(json!({"rule": rule})), [""; 0], "{rule}");
    }
    assert_eq!(judge(json!({"rule": "has(self.name)", "message": "m", "fieldPath": ".name"})), ["spec.name: m"]);
    assert_eq!(judge(json!({"rule": "oldSelf.hasValue()", "optionalOldSelf": true, "message": "m"})), ["spec: m"]);
    assert_eq!(
        judge(json!({"rule": "self.name == ''"})),
        ["spec: lacks a field that the rule `self.name == ''` reads"]
    );
    let quoting = json!({"rule": "has(self.name)", "messageExpression": "'not ' + string(self.ratio)"});
    assert_eq!(judge(quoting), ["spec: must satisfy `has(self.name)`"]);
    assert_eq!(judge(json!({"rule": "novel(self)"})), ["spec: only the API server can check the rule `novel(self)`"]);
}

#[test]
fn metadata_is_checked_without_a_schema() {
    let mut object = resource(json!({}));
    object["metadata"] = json!({
        "name": "Upper", "namespace": "a.b", "label": {}, "creationTimestamp": null,
        "labels": {"a/b/c": "x", "fine": "has space", "version": 1, "example.com/empty": null},
    });
    let found = admit(&json!({"type": "object"}), object).1;
    let paths: Vec<_> =
        found.iter().filter_map(|problem| problem.split(':').next()?.strip_prefix("metadata.")).collect();
    assert_eq!(paths, ["label", "name", "labels.version", "namespace", "labels.a/b/c", "labels.fine"]);
}

#[test]
fn a_rule_too_deep_for_the_stack_is_left_to_the_api_server() {
    let nested = |depth: usize| format!("{}true{}", "(".repeat(depth), ")".repeat(depth));
    let chained = |length: usize| format!("1{} > 0", " + 1".repeat(length));
    for (rule, count) in [(nested(16), 0), (nested(300), 1), (chained(199), 0), (chained(5000), 1)] {
        let schema = json!({"type": "object", "x-kubernetes-validations": [{"rule": rule}]});
        // As large as the main thread's stack, on which other operators' CRDs are judged.
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(move || problems(&schema, json!({})));
        let found = thread.unwrap().join().unwrap();
        assert!(found.len() == count && found.iter().all(|it| it.contains("only the API server")), "{found:?}");
    }
}
