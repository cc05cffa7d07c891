use jiff::SignedDuration;
use serde_json::json;

use super::{idle, now, prometheus};
use crate::paging::{Matches, Prometheus, Search};

const MATCHING: [&str; 7] = [
    "up",
    r#"up{job="shop"}"#,
    r#"up{job!=""}"#,
    r#"up{job="shop",code!=""}"#,
    r#"up{namespace="shop"}"#,
    r#"up{job!="",namespace="shop"}"#,
    "secret",
];

fn wanted(matches: &mut Matches, prometheus: &Prometheus, seconds: i64) -> Vec<Search> {
    matches.wanted(prometheus.rules.iter().map(|(_, rules)| &**rules), now() + SignedDuration::from_secs(seconds))
}

/// Returns what was asked.
fn look_up(matches: &mut Matches, prometheus: &Prometheus) -> Vec<String> {
    let mut asked = Vec::new();
    while let Some(search) = wanted(matches, prometheus, 0).pop() {
        let selector = search.selector.clone();
        matches.insert(search, (selector != "slow").then(|| MATCHING.contains(&&*selector)), now());
        asked.push(selector);
    }
    asked
}

#[test]
fn the_label_at_fault_is_named() {
    for (query, expected) in [
        (r#"up{job="shop"} == 0"#, "Ok: every selector matches series"),
        ("vector(1) > 1", "Ok: it reads none"),
        ("upp == 0", "Broken: upp matches no series: there is no upp"),
        (r#"up{job="shopp"} == 0"#, r#"Broken: up{job="shopp"} matches no series: the label job has other values"#),
        (
            r#"up{job="shop",tema="a\""} > 0"#,
            r#"Broken: up{job="shop",tema="a\""} matches no series: none has the label"#,
        ),
        (r#"up{job="shop",code=~"5.."} > 0"#, "Unknown: up{"),
        ("rare_event", "Unknown: rare_event matches no series"),
        ("up == 0 unless maintenance", "Ok: maintenance matches no series, and need not"),
        ("up == 0 and maintenance", "Broken: maintenance matches no series"),
        ("(old or up) == 0", "Ok: old matches no series, and need not"),
        ("(old or older) == 0", "Broken: old matches no series"),
        ("up == 0 and on () absent(other)", "Ok: other matches no series, and need not"),
        (r#"count(ALERTS{severity="a"}) > 9"#, "Ok: ALERTS{"),
        ("slow > 1", "Unknown: slow could not be looked up"),
    ] {
        let (prometheus, mut matches) = (prometheus(json!({}), &[idle(query, "{}")]), Matches::default());
        look_up(&mut matches, &prometheus);
        let step = matches.step(&prometheus.rules[0].1[0]);
        let found = format!("{:?}: {}", step.state, step.finding);
        assert!(found.starts_with(expected), "{query}: {found}");
    }
}

#[test]
fn under_enforcement_nothing_is_asked_about_another_namespace() {
    let rules = [r#"secret{namespace="shop"} > 0"#, r#"up{job="bank",namespace="shop"} == 0"#].map(|it| idle(it, "{}"));
    let prometheus = prometheus(json!({"enforcedNamespaceLabel": "namespace"}), &rules);
    let asked = look_up(&mut Matches::default(), &prometheus);
    assert!(asked.len() == 4 && asked.iter().all(|it| it.ends_with(r#"namespace="shop"}"#)), "{asked:?}");
}

#[test]
fn a_rule_that_runs_on_one_shard_is_looked_up_there() {
    for (spread, shard) in [("ops", Some(0)), ("shop", None)] {
        let spec = json!({"shardingStrategy": {"mode": "Namespace", "spreadNamespaces": [spread]}});
        let searches = wanted(&mut Matches::default(), &prometheus(spec, &[idle("up == 0", "{}")]), 0);
        assert_eq!(searches, [Search { selector: "up".into(), shard }]);
    }
}

#[test]
fn what_matches_nothing_is_asked_again_sooner() {
    let (both, mut matches) = (prometheus(json!({}), &[idle("up > upp", "{}")]), Matches::default());
    look_up(&mut matches, &both);
    assert_eq!([29, 30, 600].map(|seconds| wanted(&mut matches, &both, seconds).len()), [0, 1, 2]);
    let remote = prometheus(json!({"remoteRead": [{"url": "http://store"}]}), &[idle("up > upp", "{}")]);
    assert!(wanted(&mut matches, &remote, 600).is_empty());
    assert_eq!(wanted(&mut matches, &both, 0).len(), 2, "what no rule had was forgotten");
}
