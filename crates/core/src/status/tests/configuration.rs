use std::sync::Arc;

use narthex_api::status::{ConfigurationStatus, Rules, Targets};
use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::{Code, Diagnostic};
use serde_json::json;

use super::{at, readiness, resource};
use crate::status::{Figures, Pruning, Seen, Selected, Stall, Taker, Verdict, hold_of, new_rejections, targets};

const ACCEPTED: Verdict = Verdict::Accepted(Vec::new());

fn rejected() -> Verdict {
    Verdict::Rejected(vec![Diagnostic::error(Code::InvalidValue, "spec.a", "is bad")])
}

/// The workloads are called `a`, `b` and so on.
fn selected(generation: i64, verdicts: Vec<Verdict>) -> Selected {
    let taker = |(name, verdict): (char, _)| Taker {
        workload: ObjectId::new(Kind::Prometheus, "ops", &name.to_string()),
        verdict,
        figures: Seen::NotYet,
        paging: Seen::NotYet,
        overrides: None,
    };
    Selected {
        resource: resource(Kind::ServiceMonitor, generation, json!({})),
        operator: "one".into(),
        takers: ('a'..).zip(verdicts).map(taker).collect(),
        nearest_miss: None,
        foreign_bindings: Vec::new(),
        violations: None,
    }
}

fn first_status(verdicts: Vec<Verdict>) -> ConfigurationStatus {
    selected(1, verdicts).status(&ConfigurationStatus::default(), at(0))
}

#[test]
fn the_columns_sum_up_the_verdicts() {
    for (verdicts, accepted, by, reason) in [
        (vec![], "False", "", "not selected: no workload can select a ServiceMonitor"),
        (vec![ACCEPTED, ACCEPTED], "True", "ops/a,ops/b", ""),
        (vec![ACCEPTED, rejected()], "Partly", "ops/a", "spec.a: is bad"),
        (vec![rejected(), Verdict::Awaited], "False", "", "spec.a: is bad"),
        (vec![Verdict::Awaited, ACCEPTED], "Partly", "ops/b", "ops/a is not reconciled"),
        (vec![Verdict::Stalled(Stall::Paused)], "Unknown", "", "ops/a is paused"),
    ] {
        let status = first_status(verdicts);
        assert_eq!((&*status.accepted, &*status.accepted_by), (accepted, by));
        assert!(status.reason.contains(reason) && status.reason.is_empty() == reason.is_empty(), "{status:?}");
    }
}

#[test]
fn a_hold_shows_behind_another_reason() {
    let bad = Diagnostic::error(Code::InvalidValue, "spec.a", "is bad");
    let held = Diagnostic::error(Code::OverBudget, "", "held back");
    for (errors, hold) in
        [(vec![bad.clone()], None), (vec![held.clone()], Some("held back")), (vec![bad, held], Some("held back"))]
    {
        assert_eq!(hold_of(&first_status(vec![Verdict::Rejected(errors)]).bindings[0]), hold);
    }
}

#[test]
fn without_a_verdict_an_earlier_one_holds_only_for_the_same_generation() {
    let before = first_status(vec![ACCEPTED]);
    for verdict in [Verdict::Awaited, Verdict::Stalled(Stall::NotReconciled)] {
        assert_eq!(selected(1, vec![verdict.clone()]).status(&before, at(9)), before);
        assert_eq!(selected(2, vec![verdict]).status(&before, at(9)).accepted, "Unknown");
    }
}

#[test]
fn a_rejection_is_news_once_and_only_to_its_own_operator() {
    let (accepted, refused) = (first_status(vec![ACCEPTED]), first_status(vec![rejected()]));
    assert_eq!(new_rejections("one", &accepted, &refused).len(), 1);
    assert!(new_rejections("one", &refused, &refused).is_empty());
    assert!(new_rejections("two", &accepted, &refused).is_empty());
}

#[test]
fn a_scrape_error_that_differs_only_in_numbers_changes_nothing() {
    let status = |error: &str, before: &ConfigurationStatus| {
        let mut selected = selected(1, vec![ACCEPTED]);
        let target =
            |health, error| json!({"scrapePool": "serviceMonitor/shop/main/0", "health": health, "lastError": error});
        let answer =
            json!({"data": {"activeTargets": [target("up", ""), target("down", error), {"scrapePool": "other"}]}});
        let polled = targets::decode(answer.to_string().as_bytes()).unwrap();
        let id = selected.resource.id.clone();
        selected.takers[0].figures =
            Seen::Known(Figures::Targets(targets::by_owner(vec![id.clone()], polled)[&id].summary()));
        selected.status(before, at(0))
    };
    let before = status("port 4711 is closed", &ConfigurationStatus::default());
    assert_eq!(
        before.targets,
        Some(Targets { up: 1, total: 2, summary: "1/2".into(), error: before.reason.clone(), ..Targets::default() })
    );
    assert_eq!(status("port 815 is closed", &before), before);
    assert_eq!(status("timed out", &before).reason, "timed out");
}

#[test]
fn a_rejection_stalls_a_wait_is_progress_and_being_unselected_blocks_nothing() {
    for (verdicts, expected) in [
        (vec![], "Ready NotSelected"),
        (vec![ACCEPTED, ACCEPTED], "Ready Accepted"),
        (vec![Verdict::Waiting(Vec::new()), ACCEPTED], "Reconciling Waiting"),
        (vec![ACCEPTED, Verdict::Awaited], "Reconciling Waiting"),
        (vec![Verdict::Awaited, rejected(), ACCEPTED], "Stalled InvalidConfiguration"),
    ] {
        let status = first_status(verdicts);
        assert_eq!((&*readiness(&status.conditions), status.observed_generation), (expected, Some(1)));
        assert_eq!(readiness(&selected(2, vec![ACCEPTED]).status(&status, at(1)).conditions), "Ready Accepted");
    }
    // Another operator's verdict on an earlier generation says nothing about this one.
    let foreign_bindings = first_status(vec![rejected()]).bindings;
    let status = Selected { foreign_bindings, ..selected(2, vec![]) }.status(&ConfigurationStatus::default(), at(0));
    assert_eq!(readiness(&status.conditions), "Reconciling Waiting");
}

fn with_figures(verdict: Verdict, figures: Seen<Figures>, before: &ConfigurationStatus) -> ConfigurationStatus {
    let mut selected = selected(1, vec![verdict]);
    selected.takers[0].figures = figures;
    selected.status(before, at(0))
}

#[test]
fn figures_that_are_no_longer_observed_go_even_while_the_workload_is_paused() {
    let down = Targets { up: 0, total: 4, summary: "0/4".into(), error: "refused".into(), ..Targets::default() };
    let (known, lost) = (Seen::Known(Figures::Targets(down)), Seen::Unknown("no pod is ready".into()));
    let never_seen = first_status(vec![ACCEPTED]);
    assert_eq!(with_figures(ACCEPTED, lost.clone(), &never_seen), never_seen);
    let before = with_figures(ACCEPTED, known.clone(), &never_seen);
    assert_eq!(readiness(&before.conditions), "Ready Accepted");
    let unobserved = with_figures(ACCEPTED, lost.clone(), &before);
    assert_eq!([&never_seen, &before, &unobserved].map(crate::status::has_figures), [false, true, true]);
    for verdict in [ACCEPTED, Verdict::Stalled(Stall::Paused)] {
        assert_eq!(with_figures(verdict.clone(), Seen::NotYet, &before), before);
        let unknown = with_figures(verdict.clone(), lost.clone(), &before);
        assert_eq!((&unknown.targets, &*unknown.reason), (&None, "state unknown in ops/a: no pod is ready"));
        assert_eq!(with_figures(verdict.clone(), lost.clone(), &unknown), unknown);
        assert_eq!(with_figures(verdict, known.clone(), &unknown), before);
    }
}

#[test]
fn an_evaluation_error_that_quotes_other_series_changes_nothing() {
    let failing =
        |error: &str, firing| Seen::Known(Figures::Rules(Rules { firing, error: error.into(), ..Rules::default() }));
    let before = with_figures(ACCEPTED, failing("duplicate {a=\"b\"}", 0), &ConfigurationStatus::default());
    assert_eq!(before.reason, "duplicate {a=\"b\"}");
    assert_eq!(with_figures(ACCEPTED, failing("duplicate {c=\"d\"}", 0), &before), before);
    assert_eq!(with_figures(ACCEPTED, failing("duplicate {c=\"d\"}", 1), &before).rules.unwrap().firing, 1);
    for pruning in [Pruning::Earlier, Pruning::Upstream] {
        let stored = pruning.of_selected(&before);
        assert_eq!(pruning.of_selected(&with_figures(ACCEPTED, failing("duplicate {a=\"b\"}", 1), &stored)), stored);
    }
}

#[test]
fn the_reason_tells_of_a_page_that_is_at_risk() {
    for (firing, link, state, expected) in [
        (false, "series", "Broken", "Down cannot fire: so"),
        (false, "receiver", "Broken", "Down would reach nobody: so"),
        (true, "notifications", "Unknown", "Down fires and may reach nobody: so"),
        (false, "notifications", "Unknown", ""),
        (false, "series", "Unknown", ""),
        (true, "receiver", "Intended", ""),
    ] {
        let way =
            json!({"alert": "Down", "firing": firing, "steps": [{"link": link, "state": state, "finding": "so"}]});
        let mut rule = selected(1, vec![ACCEPTED]);
        rule.takers[0].paging =
            Seen::Known(Some(serde_json::from_value(json!({"alerts": [way]})).map(Arc::new).unwrap()));
        assert_eq!(rule.status(&ConfigurationStatus::default(), at(0)).reason, expected);
    }
    for (state, expected) in [("Unknown", "receiver pager: so"), ("Pending", "")] {
        let receivers = json!({"receivers": [{"name": "pager", "state": state, "finding": "so"}]});
        let mut routes = selected(1, vec![ACCEPTED]);
        routes.takers[0].figures = Seen::Known(Figures::Notifications(serde_json::from_value(receivers).unwrap()));
        assert_eq!(routes.status(&ConfigurationStatus::default(), at(0)).reason, expected);
    }
}
