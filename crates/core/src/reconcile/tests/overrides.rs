//! AlertOverrides, as they are published. Each reconcile is that of a new operator.

use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::Code;
use narthex_syntax::json::{items, text};
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::stage::Stage;
use crate::plan::{Owner, Plan};

fn stage(mut fields: Value) -> Stage {
    (fields["alertOverrideSelector"], fields["alertOverrideNamespaceSelector"]) = (json!({}), json!({}));
    let mut stage = Stage::new(Kind::Prometheus, fields);
    for namespace in ["search", "shop"] {
        let groups = json!([
            {"name": "a", "labels": {"tier": "web"}, "rules": [
                {"alert": "Slow", "expr": "latency > 1", "labels": {"severity": "page"}, "annotations": {"a": "b"}},
                {"record": "Slow", "expr": "latency"},
            ]},
            {"name": "b", "rules": [{"alert": "Down", "expr": "up == 0"}]},
        ]);
        stage.apply(Kind::PrometheusRule, namespace, namespace, json!({"groups": groups}));
    }
    stage
}

fn set(stage: &mut Stage, namespace: &str, name: &str, rules: Value) {
    stage.apply(Kind::AlertOverride, namespace, name, json!({"rules": rules}));
}

fn alerts(plan: &Plan, namespace: &str) -> Vec<Value> {
    let fragment = plan.fragment(&Owner::Object(ObjectId::new(Kind::PrometheusRule, namespace, namespace))).unwrap();
    let file = yaml::parse_config(str::from_utf8(fragment.rule_files().next().unwrap().1).unwrap()).unwrap();
    let rules = items(&file["groups"]).iter().flat_map(|group| items(&group["rules"]));
    rules.filter(|rule| !text(&rule["alert"]).is_empty()).cloned().collect()
}

/// Of the AlertOverrides, as in `shop/a NoEffect spec.rules[0]`.
fn findings(plan: &Plan) -> Vec<String> {
    let all = plan.fragments.iter().filter(|it| it.resource.id.kind == Kind::AlertOverride);
    let found = all.flat_map(|it| it.diagnostics.iter().map(move |found| (&it.resource.id, found)));
    let found = found.filter(|(_, found)| found.code != Code::KeptRevision);
    found.map(|(id, found)| format!("{}/{} {} {}", id.namespace, id.name, found.code, found.path)).collect()
}

#[test]
fn a_tenant_reaches_its_own_rules_and_the_workloads_namespace_has_the_last_word() {
    let mut stage = stage(json!({}));
    let untouched = alerts(&stage.reconcile().0, "search");
    let change = json!({
        "matchLabels": {"tier": "web"}, "for": "5m", "threshold": 2.5, "labels": {"severity": "ticket"},
        "annotations": {"a": "", "c": "d\u{2028}e: f"}, "exclude": [{"name": "pod", "matchType": "=~", "value": "test-.+"}],
    });
    set(&mut stage, "shop", "a", json!([change, {"alert": "Down", "disabled": true}, {"alert": "Typo", "for": "1m"}]));
    let (plan, _) = stage.reconcile();
    let expected = json!({
        "alert": "Slow", "expr": r#"latency{pod!~"test-.+"} > 2.5"#, "for": "5m",
        "labels": {"severity": "ticket"}, "annotations": {"c": "d\u{2028}e: f"},
    });
    assert_eq!((alerts(&plan, "shop"), alerts(&plan, "search")), (vec![expected], untouched));
    assert_eq!(findings(&plan), ["shop/a NeverMatches spec.rules[2]"]);
    let [of_rule, of_override] = [1, 2].map(|place| plan.fragments[place].overrides.clone().unwrap());
    assert_eq!((of_rule.total, of_rule.disabled, &of_rule), (2, 1, &of_override));
    assert_eq!(of_rule.alerts[0].to_string(), "Down is disabled by AlertOverride shop/a");
    assert!(plan.fragments[2].rule_files().all(|(_, file)| file.is_ascii()));

    set(&mut stage, "shop", "b", json!([{"alert": "Slow", "for": "6m"}]));
    set(&mut stage, "home", "c", json!([{"alert": "Down", "disabled": false, "labels": {"namespace": "home"}}]));
    let (plan, _) = stage.reconcile();
    assert_eq!(alerts(&plan, "shop")[0]["for"], "6m");
    assert!(["search", "shop"].iter().all(|it| alerts(&plan, it)[1]["labels"]["namespace"] == "home"));
    assert_eq!(
        findings(&plan)[1..],
        ["shop/a Overwritten spec.rules[0].for", "shop/a Overwritten spec.rules[1].disabled"]
    );
}

#[test]
fn an_override_that_is_invalid_or_does_not_fit_costs_no_rule() {
    for (entry, expected) in [
        (json!({"alert": "Down", "threshold": 1, "for": "1m"}), "NoEffect spec.rules[0].threshold"),
        (json!({"alert": "Down", "labels": {"namespace": "search"}}), "Forbidden spec.rules[0].labels.namespace"),
        (
            json!({"alert": "Down", "annotations": {"a": "{{ nothing }}"}}),
            "InvalidTemplate spec.rules[0].annotations.a",
        ),
        (json!({"alert": "Down", "for": "999999y"}), "InvalidDuration spec.rules[0].for"),
        (
            json!({"alert": "Down", "exclude": [{"name": "__name__", "value": "a"}]}),
            "InvalidLabelName spec.rules[0].exclude[0].name",
        ),
        (
            json!({"alert": "Down", "exclude": [{"name": "a", "matchType": "=~", "value": ".*"}]}),
            "InvalidMatcher spec.rules[0].exclude[0].value",
        ),
        (json!({"alert": "Down"}), "MissingField spec.rules[0]"),
        (json!({"disabled": true}), "MissingField spec.rules[0]"),
    ] {
        let mut stage = stage(json!({}));
        let before = alerts(&stage.reconcile().0, "shop");
        set(&mut stage, "shop", "a", json!([entry]));
        let (plan, _) = stage.reconcile();
        assert_eq!((findings(&plan), alerts(&plan, "shop")), (vec![format!("shop/a {expected}")], before));
    }
}

#[test]
fn a_rule_that_does_not_decode_is_rejected_with_an_override_too() {
    let mut stage = stage(json!({}));
    let rule = json!({"alert": "Down", "expr": "up == 0", "labels": ["a"]});
    stage.apply(Kind::PrometheusRule, "shop", "shop", json!({"groups": [{"name": "a", "rules": [rule]}]}));
    set(&mut stage, "shop", "a", json!([{"alert": "Down", "labels": {"b": "c"}}]));
    let (plan, _) = stage.reconcile();
    assert!(plan.fragments[0].is_accepted() && !plan.fragments[1].runs());
    assert_eq!(findings(&plan), ["shop/a NoEffect spec.rules[0]"]);
}

#[test]
fn an_override_escapes_no_enforced_label() {
    let mut stage = stage(json!({"enforcedNamespaceLabel": "tenant"}));
    let query = json!({"a": r#"{{ query "up" }}"#});
    set(&mut stage, "shop", "a", json!([{"alert": "Down", "labels": {"tenant": "search"}, "annotations": query}]));
    let (plan, _) = stage.reconcile();
    let expected = json!({"alert": "Down", "expr": r#"up{tenant="shop"} == 0"#, "labels": {"tenant": "shop"}});
    assert_eq!((&alerts(&plan, "shop")[1], findings(&plan).len()), (&expected, 2));
}

#[test]
fn an_exclusion_that_the_enforced_label_undoes_says_so() {
    let mut stage = stage(json!({"enforcedNamespaceLabel": "tenant"}));
    let exclude = json!([{"name": "tenant", "matchType": "=~", "value": "sh.+"}]);
    set(&mut stage, "home", "a", json!([{"alert": "Down", "for": "1m", "exclude": exclude}]));
    let (plan, _) = stage.reconcile();
    assert_eq!(findings(&plan), ["home/a NoEffect spec.rules[0].exclude"]);
    assert_eq!(["search", "shop"].map(|it| alerts(&plan, it)[1]["for"].clone()), [json!("1m"), Value::Null]);
}

#[test]
fn the_last_good_override_goes_on_applying_even_to_an_edited_rule() {
    let mut stage = stage(json!({}));
    let rule = |expr| json!({"groups": [{"name": "a", "rules": [{"alert": "Slow", "expr": expr}]}]});
    set(&mut stage, "shop", "a", json!([{"alert": "Slow", "threshold": 7}]));
    stage.reconcile();
    set(&mut stage, "shop", "a", json!([{"alert": "Slow"}]));
    stage.apply(Kind::PrometheusRule, "shop", "shop", rule("newer > 1"));
    let (plan, _) = stage.reconcile();
    assert_eq!(alerts(&plan, "shop")[0]["expr"], "newer > 7");
    assert!(!plan.fragments[2].is_accepted() && plan.fragments[2].runs());

    set(&mut stage, "shop", "a", json!([{"alert": "Slow", "threshold": 8}]));
    stage.apply(Kind::PrometheusRule, "shop", "shop", rule("broken("));
    let (plan, _) = stage.reconcile();
    assert_eq!(alerts(&plan, "shop")[0]["expr"], "newer > 7");
    assert_eq!(findings(&plan), ["shop/a NoEffect spec.rules[0]"]);

    stage.index.remove(&ObjectId::new(Kind::AlertOverride, "shop", "a"));
    stage.apply(Kind::PrometheusRule, "shop", "shop", rule("newer > 1"));
    let (plan, _) = stage.reconcile();
    assert_eq!(alerts(&plan, "shop")[0]["expr"], "newer > 1");
    assert!(plan.files().iter().all(|(_, text)| !text.contains("AlertOverride")));
}
