//! What a Prometheus or agent scrapes for each object, and what that costs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use narthex_api::{Kind, ObjectId, Resource};
use narthex_core::cost::budget::Monitor;
use narthex_core::cost::{self, Shard};
use narthex_core::plan::Fragment;
use narthex_core::status::{Figures, Polling, Seen, sample_limit, targets};
use narthex_core::workload::Workload;

use super::server::scrapes;
use super::{Directly, Poller, Question};
use crate::gather::{Servers, off_thread};
use crate::operator::status::{FiguresByOwner, Topic};
use crate::operator::{budgets, metrics};

/// A budget is of little use if an explosion goes unseen for minutes.
const LONGEST_WAIT_UNDER_BUDGETS: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Targets {
    had_series: bool,
    /// `None` for an agent, to which no budget applies.
    asked_at: Option<Instant>,
}

#[derive(Default)]
pub struct Scraping {
    series: Vec<metrics::Targets>,
    figures: FiguresByOwner,
    /// `None` where there is no budget, or their series are not known.
    monitors: Option<Vec<Monitor>>,
}

impl Question for Targets {
    type Answer = Scraping;

    fn concerns(kind: Kind) -> bool {
        scrapes(kind)
    }

    fn polling() -> Polling {
        Polling::of_several_requests()
    }

    fn is_overdue(&self, poller: &Poller) -> bool {
        self.asked_at.is_some_and(|at| at.elapsed() >= LONGEST_WAIT_UNDER_BUDGETS)
            && poller.operator.wardens.has_budgets()
    }

    async fn ask(&mut self, poller: &Poller<'_>, servers: &Servers) -> Result<Self::Answer, String> {
        self.asked_at = (servers.workload.kind() == Kind::Prometheus).then(Instant::now);
        let mut shards = servers.shards(&Directly).await?;
        let failure = shards.iter().find_map(|shard| shard.failure.clone());
        // One query that fails must not take the series out of every status.
        let had_series = std::mem::replace(&mut self.had_series, failure.is_none());
        if let Some(why) = failure.clone().filter(|_| had_series) {
            return Err(why);
        }
        for (pod, Shard { targets, .. }) in servers.pods.iter().zip(&mut shards) {
            // The other shards' series alone would pass for all of them.
            targets.iter_mut().filter(|_| failure.is_some()).for_each(targets::Target::forget_cost);
            if targets.iter().any(sample_limit::is_exceeded) {
                let limits =
                    servers.ask_pod(&Directly, pod, "/api/v1/status/config", sample_limit::decode_limits).await;
                let counts =
                    servers.ask_pod(&Directly, pod, sample_limit::COUNTS_PATH, sample_limit::decode_counts).await;
                sample_limit::add_figures(targets, &limits.unwrap_or_default(), &counts.unwrap_or_default());
            }
        }
        let (owners, workload) = (poller.owners(servers, Topic::Targets), servers.workload.clone());
        let is_budgeted =
            failure.is_none() && workload.kind() == Kind::Prometheus && poller.operator.wardens.has_budgets();
        let kept = poller.operator.statuses.kept(&workload.resource.id);
        off_thread(move || Scraping::new(&workload, owners, &kept, shards, is_budgeted)).await
    }

    fn report(Poller { operator, .. }: &Poller, id: &ObjectId, seen: Seen<Self::Answer>) {
        // This comes first, since it may read the earlier figures from the statuses.
        budgets::look(operator, id, if let Seen::Known(it) = &seen { it.monitors.as_deref() } else { None });
        operator.metrics.set_targets(id, seen.and_then(|it| Some(it.series.clone())));
        operator.statuses.set_figures(id, Topic::Targets, seen.and_then(|it| Some(it.figures.clone())));
    }
}

impl Scraping {
    fn new(
        workload: &Workload,
        owners: Vec<Arc<Resource>>,
        kept: &[Arc<Fragment>],
        shards: Vec<Shard>,
        is_budgeted: bool,
    ) -> Self {
        let discovered = cost::discovered(workload, &shards);
        let ids = owners.iter().map(|owner| owner.id.clone()).collect();
        let all: BTreeMap<_, _> = targets::by_owner(ids, shards.into_iter().flat_map(|shard| shard.targets).collect());
        let kept: BTreeMap<_, _> = kept.iter().map(|fragment| (&fragment.resource.id, fragment)).collect();
        let monitor = |owner: Arc<Resource>| {
            let monitor = Monitor::new(owner.clone(), all.get(&owner.id)?, workload.common());
            Some(match kept.get(&owner.id) {
                Some(fragment) => monitor.kept_with_limit(fragment.own_sample_limit()),
                None => monitor,
            })
        };
        let monitors = is_budgeted.then(|| owners.into_iter().filter_map(monitor).collect());
        let mut scraping = Self { monitors, ..Self::default() };
        for (id, scraped) in all {
            scraping.series.push(metrics::Targets {
                id: id.clone(),
                up: scraped.up(),
                down: scraped.down(),
                jobs: scraped.jobs(),
                cost: scraped.cost(),
                discovered: discovered.as_ref().map(|all| all.get(&id).copied().unwrap_or_default()),
            });
            scraping.figures.insert(id, Figures::Targets(scraped.summary()));
        }
        scraping
    }
}
