//! Runs the real [`Reconciler`] against a model of a cluster in which everything that can go wrong does.
//!
//! Pods run old and new templates and see each volume change at a moment of its own. The API server refuses, loses
//! answers and withdraws permissions, the watches lag, the operator crashes between any two writes, and tenants make
//! edits that our checks reject and edits that only the server does. `invariants` is checked after every write.
//!
//! `NARTHEX_SEED` picks the first episode, and `NARTHEX_STEPS` how long the test runs.

pub(super) mod api;
mod invariants;
mod pods;
mod shards;
mod tenants;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use narthex_api::{ApiError, Cause, Kind};
use serde_json::{Value, json};

use self::api::{Api, Faults};
use self::pods::Pods;
use self::shards::Coverage;
use self::tenants::Tenants;
use super::{Cluster, Observed, Reconciled, Reconciler, Request};
use crate::delivery::Expected;
use crate::options::Options;
use crate::plan::{Capacity, FragmentPool, History, Owner, Verdict};

const EPISODE_STEPS: usize = 500;
const SECRET_GRACE: Duration = Duration::from_secs(3600);
/// Small, so that a few objects outgrow a Secret or ConfigMap.
const CAPACITY: Capacity = Capacity(63 << 7);

/// All but the operator.
struct Model {
    random: Rng,
    now: Timestamp,
    api: Api,
    pods: Pods,
    tenants: Tenants,
    /// Set where the strategy promises that no scrape is missed.
    coverage: Option<Coverage>,
    /// The operator crashes after this many more writes.
    writes_to_live: Option<usize>,
    tally: BTreeMap<&'static str, usize>,
    /// What has happened, for the report of a failure.
    log: Vec<String>,
}

impl Model {
    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn note(&mut self, what: impl Into<String>) {
        self.log.push(what.into());
    }

    fn check_coverage(&mut self) {
        let holds = self.coverage.as_mut().map_or(Ok(()), |it| it.check(&self.api, &self.pods, self.now));
        self.check(holds);
    }

    fn check(&self, holds: Result<(), String>) {
        if let Err(why) = holds {
            panic!("{}\n\n{why}", self.log.join("\n"));
        }
    }
}

impl Cluster for Model {
    fn send(&mut self, request: Request) -> Result<Value, ApiError> {
        let change = request.change().map(|(key, verb)| format!("    {verb} {key}"));
        if self.writes_to_live == Some(0) {
            return Err(ApiError::new(Cause::Unavailable, "the operator has crashed"));
        }
        let answer = match self.api.faults.is_flaky && self.random.u8(..8) == 0 {
            true => Err(ApiError::new(Cause::Unavailable, "the request has timed out")),
            false => self.api.send(request),
        };
        let Some(change) = change.filter(|_| answer.is_ok()) else { return answer };
        self.note(change);
        self.check(invariants::objects_fit(&self.api));
        self.count("writes");
        self.writes_to_live = self.writes_to_live.map(|left| left - 1);
        self.check(invariants::after_write(self));
        self.check_coverage();
        let is_lost = self.api.faults.is_flaky && self.random.u8(..8) == 0;
        if is_lost { Err(ApiError::new(Cause::Unavailable, "the answer is lost")) } else { answer }
    }

    fn wait(&mut self, duration: Duration) {
        self.now += duration;
    }
}

struct Episode {
    model: Model,
    reconciler: Reconciler,
    /// What the operator has seen so far.
    observed: Observed,
    expected: Option<Arc<Expected>>,
}

impl Episode {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let kind = if random.u8(..4) == 0 { Kind::Alertmanager } else { Kind::Prometheus };
        Self::of(Tenants::new(kind), random)
    }

    fn of(tenants: Tenants, random: Rng) -> Self {
        let model = Model {
            random,
            now: Timestamp::constant(1_800_000_000, 0),
            api: Api::default(),
            pods: Pods::default(),
            tenants,
            coverage: None,
            writes_to_live: None,
            tally: BTreeMap::new(),
            log: Vec::new(),
        };
        Self { reconciler: new_reconciler(&model), model, observed: Observed::default(), expected: None }
    }

    fn step(&mut self) {
        let model = &mut self.model;
        model.now += Duration::from_millis(model.random.u64(..1000));
        match model.random.u8(..100) {
            0..8 => {
                let edit = model.tenants.edit(&mut model.random, model.now);
                model.count("edits");
                model.note(edit);
            }
            8..11 => {
                model.api.faults = Faults::draw(&mut model.random);
                model.note(format!("{:?}", model.api.faults));
            }
            11 => {
                let evicted = model.pods.evict(&mut model.random);
                model.note(format!("evicts {evicted:?}"));
                model.check_coverage();
            }
            12 if model.random.u8(..4) == 0 => {
                let pause = Duration::from_secs(model.random.u64(..2000));
                model.now += pause;
                model.note(format!("nothing moves for {pause:?}"));
            }
            12..22 => self.run_controller(),
            22..62 => self.run_kubelet(false),
            62..80 => {
                let which = model.random.u8(..);
                self.look(which);
            }
            _ => {
                model.writes_to_live = (model.random.u8(..12) == 0).then(|| model.random.usize(1..4));
                self.reconcile();
            }
        }
    }

    fn run_controller(&mut self) {
        let Model { pods, api, random, log, .. } = &mut self.model;
        log.extend(pods.control(api, random));
        self.model.check_coverage();
    }

    fn run_kubelet(&mut self, is_prompt: bool) {
        let Model { pods, api, random, log, .. } = &mut self.model;
        log.extend(pods.sync(api, is_prompt, random));
        self.model.check(invariants::of_running_pods(&self.model));
        self.model.check_coverage();
    }

    /// Each bit of `which` brings one of the operator's views up to date.
    fn look(&mut self, which: u8) {
        let Model { api, pods, .. } = &self.model;
        if which & 1 != 0 && !api.faults.has_no_permissions {
            (self.observed.fingerprints, self.observed.controllers) = api.watch();
        }
        if which & 2 != 0 && !api.faults.has_no_permissions {
            self.observed.pods = Some(pods.observe());
        }
        if which & 12 != 0 {
            self.observed.fleet = self.expected.as_deref().map(|expected| pods.fleet(expected));
        }
    }

    fn reconcile(&mut self) -> Reconciled {
        self.model.note("reconciles");
        self.observed.now = self.model.now;
        let inputs = self.model.tenants.inputs();
        let heard_of = self.observed.fleet.clone().zip(self.expected.clone()).filter(|(fleet, expected)| {
            fleet.hash.as_ref() == Some(&expected.hash)
                && !fleet.pods.is_empty()
                && fleet.pods.iter().all(|(_, load)| load.is_loaded())
        });
        let loaded = heard_of.map(|_| self.model.pods.running_everywhere());
        let search_before = self.search();
        let reconciled = self.reconciler.reconcile(&inputs, &self.observed, &mut self.model);
        if self.search() != search_before {
            self.model.note(self.search());
        }
        self.expected.clone_from(&reconciled.expected);
        for (owner, fragment) in reconciled.plan.owners().filter(|(_, fragment)| !fragment.is_accepted()) {
            let code = fragment.diagnostics.first().map(|found| found.code);
            self.model.note(format!("    {owner}: {code:?}, kept: {}", fragment.kept.is_some()));
            self.model.count(match fragment.verdict {
                Verdict::Waiting => "waiting",
                _ if code == Some(narthex_schema::diagnostic::Code::RefusedByServer) => "refused by the server",
                _ if fragment.kept.is_some() => "kept",
                _ => "rejected",
            });
        }
        if let Some(error) = &reconciled.error {
            self.model.note(format!("    fails: {error}"));
            self.model.count("failed reconciles");
        }
        if self.model.writes_to_live.take() == Some(0) {
            self.model.note("CRASH");
            self.model.count("crashes");
            (self.reconciler, self.observed, self.expected) = (new_reconciler(&self.model), Observed::default(), None);
            let faults = std::mem::take(&mut self.model.api.faults);
            self.look(3);
            self.model.api.faults = faults;
        } else if reconciled.error.is_none() && reconciled.journal_error.is_none() {
            self.model.tenants.have_worked(loaded.unwrap_or_default());
        }
        reconciled
    }

    /// The state of the search for what the server refuses.
    fn search(&self) -> String {
        let names = |owners: Vec<&Owner>| owners.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let unconfirmed = self.reconciler.history.iter().flat_map(History::unconfirmed).collect();
        let released = self.reconciler.safety_net.on_trial().map(|owners| names(owners.iter().collect()));
        format!("    unconfirmed: {}; on trial: {released:?}", names(unconfirmed))
    }

    /// With no more faults or edits, everything that is sound must come to run, and then nothing is written.
    fn settle(&mut self) {
        self.model.note("the faults end");
        self.model.api.faults = Faults::default();
        let mut quiet = 0;
        for _ in 0..200 {
            self.model.now += Duration::from_secs(2);
            self.run_controller();
            self.run_kubelet(true);
            self.look(u8::MAX);
            let writes = self.model.tally.get("writes").copied();
            let reconciled = self.reconcile();
            let is_done = invariants::at_rest(&self.model, &reconciled).is_ok();
            quiet = if is_done && writes == self.model.tally.get("writes").copied() { quiet + 1 } else { 0 };
            if quiet == 3 {
                return;
            }
        }
        let reconciled = self.reconcile();
        self.model.check(invariants::at_rest(&self.model, &reconciled).and(Err("it goes on writing".into())));
    }
}

fn new_reconciler(model: &Model) -> Reconciler {
    let mut options = Options { capacity: CAPACITY, ..Options::default() };
    options.reloader.is_ours = true;
    Reconciler::new(model.tenants.workload(), options.into(), FragmentPool::default(), Some(SECRET_GRACE))
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// An episode in which an autoscaler is at work too. Returns how many targets were handed over.
fn keep_scaling(seed: u64, strategy: Value) -> usize {
    println!("seed {seed}: {strategy}");
    let mut tenants = Tenants::new(Kind::Prometheus);
    tenants.set_strategy(strategy);
    let mut episode = Episode::of(tenants, Rng::with_seed(seed));
    episode.model.coverage = Some(Coverage::default());
    for step in 0..EPISODE_STEPS {
        // Few handovers would get to their end among all the faults.
        if step % 125 == 0 {
            episode.settle();
        }
        let model = &mut episode.model;
        if model.random.u8(..40) == 0 {
            let edit = model.tenants.scale(&mut model.random);
            model.note(edit);
        }
        episode.step();
    }
    episode.settle();
    episode.model.coverage.unwrap().handovers
}

#[test]
fn no_target_misses_a_scrape_however_the_shards_are_scaled() {
    let (first_seed, steps) = (setting("NARTHEX_SEED", 1), setting("NARTHEX_STEPS", 1500));
    let strategy = |seed: u64| match seed % 3 {
        0 => json!({"mode": "Namespace", "spreadNamespaces": []}),
        some => json!({"stableFrom": some + 1}),
    };
    let seeds = (first_seed..).take(steps as usize / EPISODE_STEPS);
    let handovers: usize = seeds.map(|seed| keep_scaling(seed, strategy(seed))).sum();
    println!("{handovers} targets were handed over");
    assert!(steps < 1500 || handovers > 20, "the simulation has become too tame");
}

#[test]
#[should_panic = "no pod scrapes target"]
fn without_a_handover_a_target_misses_a_scrape() {
    (1..=5).for_each(|seed| _ = keep_scaling(seed, json!({})));
}

#[test]
fn nothing_that_worked_is_lost_whatever_goes_wrong() {
    let (first_seed, steps) = (setting("NARTHEX_SEED", 1), setting("NARTHEX_STEPS", 8000));
    let mut tally = BTreeMap::<_, usize>::new();
    for seed in (first_seed..).take(steps as usize / EPISODE_STEPS) {
        println!("seed {seed}");
        let mut episode = Episode::new(seed);
        episode.settle();
        (0..EPISODE_STEPS).for_each(|_| episode.step());
        episode.settle();
        let mounts = episode.model.pods.observe().first().map(|pod| pod.mounts).unwrap_or_default();
        for (what, has_grown) in [
            ("episodes with more rule ConfigMaps", mounts.rule_config_maps > 3),
            ("episodes with more asset Secrets", mounts.tls_secrets > 1),
            ("episodes with parts", mounts.config_parts > 0),
        ] {
            *tally.entry(what).or_default() += usize::from(has_grown);
        }
        episode.model.tally.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
    }
    println!("{steps} steps: {tally:#?}");
    let has_met = |what: &&str| tally.get(what).is_some_and(|count| *count > 0);
    let needed = [
        "crashes",
        "kept",
        "waiting",
        "refused by the server",
        "episodes with parts",
        "episodes with more rule ConfigMaps",
    ];
    assert!(steps < 8000 || needed.iter().all(has_met), "the simulation has become too tame: {tally:?}");
}
