//! A hold on a monitor, for a reconciler that knows only what is in the cluster.

use narthex_api::Kind;
use narthex_schema::diagnostic::Code;
use serde_json::{Value, json};

use super::stage::Stage;
use crate::cost::budget::Ledger;
use crate::cost::tests::ledger_with_a_hold;

fn stage() -> Stage {
    Stage::new(Kind::Prometheus, json!({"probeSelector": {}, "probeNamespaceSelector": {}}))
}

fn probe(interval: &str) -> Value {
    json!({"prober": {"url": "a:1"}, "interval": interval, "targets": {"staticConfig": {"static": ["b"]}}})
}

#[test]
fn a_hold_changes_one_limit_and_outlasts_restarts_and_edits() {
    let mut stage = stage();
    ["a", "b"].into_iter().for_each(|name| stage.apply(Kind::Probe, "shop", name, probe("1m")));
    let free = stage.jobs();
    let mut held = free.clone();
    held[0]["sample_limit"] = 295.into();

    stage.ledger = Some(ledger_with_a_hold());
    assert_eq!(stage.jobs(), held);
    let restarted = stage.reconciled();
    assert!(!restarted.has_written && restarted.ledger == Some(ledger_with_a_hold()));
    let codes = restarted.plan.fragments.iter().map(|it| it.diagnostics.first().map(|found| found.code));
    assert_eq!(Vec::from_iter(codes), [Some(Code::OverBudget), None]);

    // An edit takes effect under the limit, and a broken one does not escape it.
    for interval in ["2m", "soon"] {
        stage.apply(Kind::Probe, "shop", "a", probe(interval));
        held[0]["scrape_interval"] = Value::from("2m");
        assert_eq!(stage.jobs(), held);
    }
    stage.apply(Kind::Probe, "shop", "a", probe("1m"));
    stage.ledger = Some(Ledger::default());
    assert_eq!(stage.jobs(), free);
}

#[test]
fn a_hold_leaves_a_number_with_an_exponent_a_number() {
    let mut spec = probe("1m");
    spec["nativeHistogramMinBucketFactor"] = "1e-6".into();
    let mut stage = stage();
    stage.apply(Kind::Probe, "shop", "a", spec);
    stage.ledger = Some(ledger_with_a_hold());
    let (plan, _) = stage.reconcile();
    let jobs = plan.fragments[0].jobs();
    assert!(jobs.contains("  sample_limit: 295\n"), "{jobs}");
    assert!(jobs.contains("  native_histogram_min_bucket_factor: 1.0e-6\n"), "{jobs}");
}

#[test]
fn a_release_frees_the_last_good_revision_of_a_rejected_monitor() {
    for own_limit in [None, Some(900)] {
        let (mut stage, mut spec) = (stage(), probe("1m"));
        if let Some(limit) = own_limit {
            spec["sampleLimit"] = json!(limit);
        }
        stage.apply(Kind::Probe, "shop", "a", spec);
        let free = stage.jobs();
        stage.ledger = Some(ledger_with_a_hold());
        assert_eq!(stage.jobs()[0]["sample_limit"], 295);
        stage.apply(Kind::Probe, "shop", "a", probe("soon"));
        assert_eq!(stage.jobs()[0]["sample_limit"], 295);
        let (plan, _) = stage.reconcile();
        assert_eq!(plan.fragments[0].own_sample_limit(), own_limit);

        stage.ledger = Some(Ledger::default());
        assert_eq!(stage.jobs(), free);
    }
}
