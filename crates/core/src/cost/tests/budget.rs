use std::sync::Arc;
use std::time::{Duration, Instant};

use narthex_api::{Kind, ObjectId, Resource};
use serde_json::json;

use super::measure::shard;
use crate::cost::budget::{Budget, Budgets, Ledger, Monitor, Warden};
use crate::policy::Mode;
use crate::status::targets;

/// Each of the Probes `a`, `b` and `c`, with the series of its targets. A target of 0 is down.
type Sizes<'a> = [&'a [u64]; 3];

const USUAL: Sizes = [&[100], &[600], &[100]];
const EXPLODED: Sizes = [&[5000], &[600], &[100]];
const RESTARTING: Sizes = [&[], &[], &[]];

/// A namespace with a budget of 1,000 series, and a Prometheus that obeys the holds.
struct Shop {
    warden: Warden,
    budget: Option<Budget>,
    generation: i64,
    /// The `sampleLimit` in the spec of `a`, and whether that spec is rejected.
    edit: Option<(i64, bool)>,
    now: Instant,
}

impl Shop {
    fn new(mode: Mode, sizes: Sizes) -> Self {
        let budget = Some(Budget { rule: "fair".into(), mode, series: 1000, kinds: vec![Kind::Probe] });
        let mut shop = Self { warden: Warden::default(), budget, generation: 1, edit: None, now: Instant::now() };
        shop.run(20, sizes);
        shop
    }

    fn probe(&self, name: &str) -> Arc<Resource> {
        let metadata =
            json!({"namespace": "shop", "name": name, "uid": format!("uid-{name}"), "generation": self.generation});
        let spec = self.edit.filter(|_| name == "a").map_or(json!({}), |(limit, _)| json!({"sampleLimit": limit}));
        Resource::from_object(Kind::Probe, &json!({"metadata": metadata, "spec": spec})).into()
    }

    fn limit(&self, name: &str) -> Option<u64> {
        self.warden.ledger().hold_on(&self.probe(name)).map(|hold| hold.sample_limit)
    }

    fn held(&self) -> String {
        ["a", "b", "c"].into_iter().filter(|name| self.limit(name).is_some()).collect()
    }

    fn reported(&self) -> String {
        let violations = self.warden.ledger().violations(&ObjectId::new(Kind::Prometheus, "home", "main"));
        violations.iter().map(|it| &*it.monitor.name).collect()
    }

    fn budgets(&self) -> Budgets {
        [("shop".into(), Vec::from_iter(self.budget.clone()))].into()
    }

    fn monitor(&self, name: &str, sizes: &[u64]) -> Monitor {
        let (resource, job, limit) = (self.probe(name), format!("shop/{name}"), self.limit(name).unwrap_or(u64::MAX));
        let instances: Vec<_> = (0..sizes.len()).map(|number| number.to_string()).collect();
        let listed = sizes.iter().zip(&instances).map(|(series, instance)| match series.checked_sub(5) {
            None => (&*job, &**instance, "down", 0),
            Some(samples) => (&*job, &**instance, if samples > limit { "refused" } else { "up" }, samples),
        });
        let all = targets::by_owner(vec![resource.id.clone()], shard(&Vec::from_iter(listed)).targets);
        let monitor = Monitor::new(resource.clone(), &all[&resource.id], None);
        if self.edit.is_some_and(|(_, is_rejected)| is_rejected) { monitor.kept_with_limit(None) } else { monitor }
    }

    /// Looks every ten seconds. Returns who is held back after each look, without repeats.
    fn run(&mut self, seconds: u64, sizes: Sizes) -> Vec<String> {
        let mut held = Vec::new();
        for _ in 0..seconds / 10 {
            let monitors = ["a", "b", "c"].into_iter().zip(sizes).map(|(name, sizes)| self.monitor(name, sizes));
            let (monitors, budgets) = (Vec::from_iter(monitors), self.budgets());
            self.now += Duration::from_secs(10);
            self.warden.look(&monitors, &budgets, |_| None, self.now);
            held.push(self.held());
        }
        held.dedup();
        held
    }

    fn restart_operator(&mut self) {
        self.warden = Warden::new(serde_json::from_value(json!(self.warden.ledger())).unwrap());
    }
}

/// On the Probe `shop/a`, whose uid is `uid-a`, with a limit of 295.
pub fn ledger_with_a_hold() -> Ledger {
    held_shop().warden.ledger().clone()
}

fn held_shop() -> Shop {
    let mut shop = Shop::new(Mode::Enforce, USUAL);
    assert_eq!(shop.run(30, EXPLODED), ["", "a"]);
    shop
}

#[test]
fn the_monitor_that_grew_is_held_until_it_fits_and_the_largest_is_not() {
    let mut shop = held_shop();
    assert_eq!((shop.limit("a"), &*shop.reported()), (Some(295), "a"));
    assert_eq!(shop.run(3600, EXPLODED), ["a"]);
    assert_eq!(shop.run(60, USUAL), ["a", ""]);
    assert!(shop.warden.ledger().is_empty());
    assert_eq!(shop.run(30, EXPLODED), ["", "a"]);
}

#[test]
fn two_that_explode_are_both_held_and_one_that_wavers_is_not() {
    let mut shop = Shop::new(Mode::Enforce, [&[200], &[600], &[200]]);
    assert_eq!(shop.run(900, [&[5000], &[630], &[3000]]), ["", "ac"]);
}

#[test]
fn a_monitor_that_hovers_about_the_budget_does_not_flap() {
    let mut shop = held_shop();
    for size in [290, 310, 280, 320] {
        assert_eq!(shop.run(600, [&[size], &[600], &[100]]), ["a"]);
    }
    shop.generation += 1;
    assert_eq!(shop.run(60, [&[290], &[600], &[100]]), ["a", ""]);
}

#[test]
fn a_spike_and_a_rollout_pass_and_lasting_growth_does_not() {
    let mut shop = Shop::new(Mode::Enforce, USUAL);
    assert_eq!([shop.run(10, EXPLODED), shop.run(60, USUAL)], [[""], [""]]);
    let doubled: Sizes = [&[100], &[600, 600], &[100]];
    assert_eq!([shop.run(240, doubled), shop.run(60, USUAL)], [[""], [""]]);
    assert_eq!(shop.run(400, doubled), ["", "b"]);
}

#[test]
fn a_namespace_that_was_over_before_is_reported_and_no_restart_sets_off_a_hold() {
    let large: Sizes = [&[900], &[2000], &[100]];
    let mut shop = Shop::new(Mode::Enforce, large);
    assert_eq!(shop.run(60, large), [""]);
    for restarts_operator in [false, true] {
        if restarts_operator {
            shop.restart_operator();
        }
        let returning: Sizes = [&[900], &[0], &[]];
        for (seconds, sizes) in [(120, RESTARTING), (60, returning), (900, large)] {
            assert_eq!((shop.run(seconds, sizes), &*shop.reported()), (vec![String::new()], "b"));
        }
    }
    assert_eq!(shop.run(30, [&[900], &[2000], &[700]]), ["", "c"]);
}

#[test]
fn no_restart_and_no_failure_releases_a_hold() {
    let mut shop = held_shop();
    shop.restart_operator();
    shop.warden.look_blindly(&Budgets::new());
    let all: [Sizes; 4] = [RESTARTING, [&[0], &[600], &[100]], [&[50, 0], &[600], &[100]], EXPLODED];
    for sizes in all {
        assert_eq!(shop.run(900, sizes), ["a"]);
    }
    // The room that its neighbours seem to leave is theirs when they are back.
    assert_eq!(shop.run(120, [&[500], &[], &[0]]), ["a"]);
}

#[test]
fn a_restart_of_the_operator_in_the_middle_of_an_explosion_blames_the_same_monitor() {
    let mut shop = Shop::new(Mode::Enforce, USUAL);
    shop.run(10, [&[500], &[600], &[100]]);
    shop.restart_operator();
    assert_eq!(shop.run(30, [&[500], &[600], &[100]]), ["", "a"]);
}

#[test]
fn other_modes_only_report_and_a_change_of_the_policy_needs_no_figures() {
    for mode in [Mode::Warn, Mode::Audit] {
        let mut shop = Shop::new(mode, USUAL);
        assert_eq!((shop.run(900, EXPLODED), &*shop.reported()), (vec![String::new()], "a"));
        shop.run(60, USUAL);
        assert!(shop.warden.ledger().is_empty());
    }
    let mut shop = held_shop();
    shop.budget = None;
    let budgets = shop.budgets();
    shop.warden.look_blindly(&budgets);
    assert!(shop.warden.ledger().is_empty());
}

#[test]
fn a_rollout_to_a_slightly_larger_version_passes() {
    let mut shop = Shop::new(Mode::Enforce, USUAL);
    assert_eq!(shop.run(240, [&[100], &[600, 602], &[100]]), [""]);
    assert_eq!(shop.run(600, [&[100], &[602], &[100]]), [""]);
}

#[test]
fn a_monitor_that_fits_after_a_slow_rollout_is_released_however_near_the_budget() {
    let mut shop = Shop::new(Mode::Enforce, [&[250], &[600], &[100]]);
    assert_eq!(shop.run(400, [&[250], &[600, 602], &[100]]), ["", "b"]);
    assert_eq!(shop.run(900, [&[250], &[602], &[100]]), ["b", ""]);
}

#[test]
fn an_edit_releases_a_monitor_that_has_no_targets() {
    let mut shop = held_shop();
    let emptied: Sizes = [&[], &[600], &[100]];
    assert_eq!(shop.run(120, emptied), ["a"]);
    shop.generation += 1;
    assert_eq!(shop.run(60, emptied), ["a", ""]);
}

#[test]
fn a_sample_limit_releases_only_once_it_is_accepted() {
    let mut shop = held_shop();
    (shop.generation, shop.edit) = (2, Some((50, true)));
    assert_eq!(shop.run(900, EXPLODED), ["a"]);
    assert_eq!(shop.limit("a"), Some(295));
    (shop.generation, shop.edit) = (3, Some((50, false)));
    assert_eq!(shop.run(40, EXPLODED), ["a", ""]);
}

#[test]
fn a_larger_budget_releases() {
    let mut shop = held_shop();
    shop.budget.as_mut().unwrap().series = 5700;
    assert_eq!(shop.run(900, EXPLODED), ["a", ""]);
}
