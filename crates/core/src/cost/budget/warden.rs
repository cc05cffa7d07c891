//! Decides which monitor is held back, and when it is released.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use narthex_api::ObjectId;

use super::ledger::{Hold, Ledger, Overrun};
use super::{Budget, Budgets, Monitor};
use crate::policy::Mode;

/// How long a namespace is over its budget before that is reported, and a monitor that has more than tripled is held.
const OVER_FOR: Duration = Duration::from_secs(15);
/// The same for one that has grown less. A rollout has old and new pods for a while, and the new may have more series.
const ROLLOUT_TIME: Duration = Duration::from_secs(5 * 60);
/// How long something fits before that is believed.
const FITS_FOR: Duration = Duration::from_secs(30);
/// A monitor's size is remembered for this long, and at most twice as long.
const MEMORY: Duration = Duration::from_secs(5 * 60);

/// One for each Prometheus.
#[derive(Default)]
pub struct Warden {
    ledger: Ledger,
    /// The most series that each monitor has had of late, and before that. After a restart of Prometheus they come
    /// back bit by bit, which is no growth.
    sizes: HashMap<ObjectId, [u64; 2]>,
    aged_at: Option<Instant>,
    timers: Timers,
}

#[derive(PartialEq, Eq, Hash)]
enum Fact {
    Over(Arc<str>, String),
    Within(Arc<str>, String),
    Grown(ObjectId, String),
    Fits(ObjectId),
}

/// Since when each fact has held at every look.
#[derive(Default)]
struct Timers {
    earlier: HashMap<Fact, Instant>,
    current: HashMap<Fact, Instant>,
}

impl Timers {
    fn lasted(&mut self, fact: Fact, now: Instant) -> Duration {
        let since = self.earlier.get(&fact).copied().unwrap_or(now);
        self.current.insert(fact, since);
        now - since
    }
}

/// One namespace under one budget, at one look.
struct Account<'a> {
    namespace: &'a Arc<str>,
    budget: &'a Budget,
    monitors: Vec<&'a Monitor>,
    now: Instant,
}

impl Warden {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, ..Self::default() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// For a look that has brought no figures.
    pub fn look_blindly(&mut self, budgets: &Budgets) {
        self.ledger.follow_policy(budgets);
        self.timers = Timers::default();
    }

    /// `monitors` are all that the workload runs. `earlier_size` is asked about those that are new to this warden.
    pub fn look(
        &mut self,
        monitors: &[Monitor],
        budgets: &Budgets,
        earlier_size: impl Fn(&ObjectId) -> Option<u64>,
        now: Instant,
    ) {
        self.ledger.follow_policy(budgets);
        self.timers.earlier = std::mem::take(&mut self.timers.current);
        self.forget_all_but(monitors);
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for monitor in monitors {
            let id = monitor.id();
            by_namespace.entry(&id.namespace).or_default().push(monitor);
            if !self.sizes.contains_key(id) {
                let has_budget = budgets.get(&id.namespace).is_some_and(|all| !all.is_empty());
                let is_newcomer = self.aged_at.is_some();
                let size = if is_newcomer { Some(0) } else { has_budget.then(|| earlier_size(id)).flatten() };
                let on_record = self.ledger.overruns.iter().map(|overrun| overrun.size_before(id));
                let size = on_record.fold(size.unwrap_or_else(|| self.series(monitor)), u64::max);
                self.sizes.insert(id.clone(), [size, 0]);
            }
        }
        if now - *self.aged_at.get_or_insert(now) >= MEMORY {
            self.sizes.values_mut().for_each(|size| *size = [0, size[0]]);
            self.aged_at = Some(now);
        }
        for (namespace, monitors) in by_namespace {
            let budgets = budgets.get(namespace).map_or(&[][..], Vec::as_slice);
            for budget in budgets {
                let monitors = monitors.iter().copied().filter(|it| budget.kinds.contains(&it.id().kind)).collect();
                self.settle(&Account { namespace, budget, monitors, now });
            }
            monitors.into_iter().for_each(|monitor| self.remember(monitor, budgets));
        }
    }

    fn forget_all_but(&mut self, monitors: &[Monitor]) {
        let by_id: HashMap<_, _> = monitors.iter().map(|monitor| (monitor.id(), monitor)).collect();
        self.sizes.retain(|id, _| by_id.contains_key(id));
        self.ledger.overruns.retain_mut(|overrun| {
            overrun.blamed.retain(|id| by_id.contains_key(id));
            by_id.keys().any(|id| id.namespace == overrun.namespace)
        });
        self.ledger.holds.retain_mut(|hold| {
            let Some(monitor) = by_id.get(&hold.monitor).filter(|it| hold.is_on(&it.resource)) else { return false };
            // A job's limit takes the place of the workload's, so it must not be the higher one.
            hold.sample_limit = hold.sample_limit.min(monitor.own_limit());
            true
        });
    }

    /// The least that it has, once Prometheus has loaded its hold.
    fn series(&self, monitor: &Monitor) -> u64 {
        monitor.series_under(self.ledger.hold_on(&monitor.resource).map_or(u64::MAX, |hold| hold.sample_limit))
    }

    fn remembered(&self, monitor: &Monitor) -> u64 {
        self.sizes.get(monitor.id()).map_or(0, |size| size[0].max(size[1]))
    }

    /// As [`Self::series`], with what it is likely to have again when all its targets are back.
    fn presumed(&self, monitor: &Monitor) -> u64 {
        let is_settled = monitor.is_whole() || self.ledger.hold_on(&monitor.resource).is_some();
        self.series(monitor).max(if is_settled { 0 } else { self.remembered(monitor) })
    }

    /// Growth beyond a budget is not remembered, or it would pass for the monitor's usual size the next time.
    fn remember(&mut self, monitor: &Monitor, budgets: &[Budget]) {
        let id = monitor.id();
        let own = || budgets.iter().filter(|budget| budget.kinds.contains(&id.kind));
        let is_enforced = own().any(|budget| budget.mode == Mode::Enforce);
        let decisive = own().filter(|budget| budget.mode == Mode::Enforce || !is_enforced);
        let overruns = decisive.filter_map(|it| self.ledger.overruns.iter().find(|over| over.is_of(&id.namespace, it)));
        let series = overruns.map(|overrun| overrun.size_before(id)).fold(self.series(monitor), u64::min);
        let size = self.sizes.entry(id.clone()).or_default();
        size[0] = size[0].max(series);
    }

    fn settle(&mut self, account: &Account) {
        let &Account { namespace, budget, ref monitors, now } = account;
        self.release(account);
        let place = self.ledger.overruns.iter().position(|overrun| overrun.is_of(namespace, budget));
        if monitors.iter().map(|it| self.series(it)).sum::<u64>() <= budget.series {
            if let Some(place) = place
                && monitors.iter().map(|it| self.presumed(it)).sum::<u64>() <= budget.series
                && self.timers.lasted(Fact::Within(namespace.clone(), budget.rule.clone()), now) >= FITS_FOR
            {
                self.ledger.overruns.remove(place);
            }
            return;
        }
        // It is on record from the first look, since the statuses are about to forget the earlier sizes.
        let place = place.unwrap_or_else(|| {
            let mut before: Vec<_> = monitors.iter().map(|it| (it.id().clone(), self.remembered(it))).collect();
            before.sort();
            let (namespace, rule) = (namespace.clone(), budget.rule.clone());
            self.ledger.overruns.push(Overrun { namespace, rule, budget: 0, before, blamed: BTreeSet::new() });
            self.ledger.overruns.len() - 1
        });
        let holds = self.holds_that_suffice(account, &self.ledger.overruns[place]);
        let has_lasted = self.timers.lasted(Fact::Over(namespace.clone(), budget.rule.clone()), now) >= OVER_FOR;
        let largest = monitors.iter().max_by_key(|it| self.series(it)).map(|it| it.id().clone());
        let overrun = &mut self.ledger.overruns[place];
        overrun.budget = budget.series;
        if has_lasted {
            overrun.blamed.extend(holds.iter().map(|hold| hold.monitor.clone()));
            overrun.blamed.extend(largest.filter(|_| overrun.blamed.is_empty()));
        }
        for hold in holds.into_iter().filter(|_| budget.mode == Mode::Enforce) {
            let patience = if hold.after > 3 * hold.before { OVER_FOR } else { ROLLOUT_TIME };
            if self.timers.lasted(Fact::Grown(hold.monitor.clone(), budget.rule.clone()), now) >= patience {
                self.ledger.holds.retain(|earlier| earlier.monitor != hold.monitor);
                self.ledger.holds.push(hold);
            }
        }
    }

    /// For the monitors that have grown most, as many as it takes to get back within the budget.
    fn holds_that_suffice(&self, account: &Account, overrun: &Overrun) -> Vec<Hold> {
        let Account { budget, monitors, .. } = account;
        let mut sizes: Vec<_> =
            monitors.iter().map(|it| (*it, overrun.size_before(it.id()), self.series(it))).collect();
        sizes.sort_by_key(|(_, before, after)| Reverse(after.saturating_sub(*before)));
        let mut total: u64 = sizes.iter().map(|(.., after)| after).sum();
        let was_within = sizes.iter().map(|(_, before, _)| before).sum::<u64>() <= budget.series
            && monitors.iter().all(|it| self.ledger.hold_on(&it.resource).is_none());
        let mut holds = Vec::new();
        for (monitor, before, after) in sizes {
            // The one that crossed the line is held for any growth. No other is held for its ordinary ups and downs.
            let tolerance = if was_within && holds.is_empty() { 0 } else { before / 10 };
            if total <= budget.series || after <= before + tolerance {
                continue;
            }
            let room = budget.series.saturating_sub(total - after).max(before);
            let earlier = self.ledger.hold_on(&monitor.resource);
            let sample_limit = monitor.limit_for(room).min(monitor.own_limit());
            if earlier.is_some_and(|earlier| earlier.sample_limit <= sample_limit) {
                continue;
            }
            total = total - after + monitor.series_under(sample_limit);
            holds.push(Hold {
                monitor: monitor.id().clone(),
                uid: monitor.resource.uid.to_string(),
                generation: monitor.resource.generation,
                rule: budget.rule.clone(),
                budget: budget.series,
                before: earlier.map_or(before, |earlier| earlier.before),
                after,
                targets: monitor.targets(),
                sample_limit,
            });
        }
        holds
    }

    fn release(&mut self, account: &Account) {
        let &Account { budget, ref monitors, now, .. } = account;
        for monitor in monitors {
            let Some(hold) = self.ledger.hold_on(&monitor.resource).filter(|it| it.rule == budget.rule) else {
                continue;
            };
            let has_acted = hold.generation != monitor.resource.generation || hold.budget != budget.series;
            let Some(demand) = monitor.demand(has_acted) else { continue };
            let others: u64 = monitors.iter().filter(|it| it.id() != monitor.id()).map(|it| self.presumed(it)).sum();
            // Without a margin, a monitor that hovers about the budget would be held and released in turns.
            // One that has fewer targets now, as after a slow rollout, would be left with a limit that was made for more.
            let margin = if has_acted || monitor.targets() < hold.targets { 0 } else { budget.series / 10 };
            let fits = demand <= hold.before || others + demand + margin <= budget.series;
            if fits && self.timers.lasted(Fact::Fits(monitor.id().clone()), now) >= FITS_FOR {
                self.ledger.holds.retain(|hold| hold.monitor != *monitor.id());
                self.sizes.insert(monitor.id().clone(), [demand, 0]);
            }
        }
    }
}
