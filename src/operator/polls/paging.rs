//! Whether alerts reach anybody. An Alertmanager's task asks it once, for all the Prometheuses that send to it.

use std::sync::Arc;
use std::time::Duration;

use narthex_api::{Kind, ObjectId};
use narthex_core::paging::{Alertmanager, Router};
use narthex_core::status::alerting::Alerting;
use narthex_core::status::{Figures, Polling, Seen};

use super::{Directly, Poller, Question};
use crate::gather::{AlertmanagerLooks, Budget, PrometheusLooks, Servers, off_thread};
use crate::operator::metrics;
use crate::operator::status::{FiguresByOwner, PagingByOwner, Topic};

const BUDGET_OF_A_ROUND: Budget = Budget { lookups: 30, time: Duration::from_secs(1) };

#[derive(Default)]
pub struct Ways(PrometheusLooks);

impl Question for Ways {
    type Answer = PagingByOwner;

    fn concerns(kind: Kind) -> bool {
        kind == Kind::Prometheus
    }

    fn polling() -> Polling {
        Polling::urgent()
    }

    async fn ask(&mut self, poller: &Poller<'_>, servers: &Servers) -> Result<Self::Answer, String> {
        let (statuses, owners) = (&poller.operator.statuses, poller.owners(servers, Topic::Rules));
        if owners.is_empty() {
            return Ok(PagingByOwner::new());
        }
        let alerting = match statuses.alerting(&servers.workload.resource.id) {
            Seen::Known(alerting) => alerting,
            Seen::NotYet | Seen::Unknown(_) => Alerting::Undecided,
        };
        let seen = self.0.look(&Directly, servers, owners, alerting, BUDGET_OF_A_ROUND).await?;
        let all = self.0.follow(seen, statuses.alertmanagers()).await?;
        Ok(all.into_iter().map(|(id, paging)| (id, paging.map(Arc::new))).collect())
    }

    fn report(Poller { operator, .. }: &Poller, id: &ObjectId, seen: Seen<Self::Answer>) {
        let unreached = |all: &PagingByOwner| {
            let alerting = all.iter().filter_map(|(id, paging)| Some((id, paging.as_deref()?)));
            Some(alerting.flat_map(|(id, paging)| metrics::Unreached::all_of(id, paging)).collect())
        };
        operator.metrics.set_unreached(id, seen.and_then(unreached));
        operator.statuses.set_paging(id, seen);
    }
}

#[derive(Default)]
pub struct Receivers {
    looks: AlertmanagerLooks,
}

impl Receivers {
    async fn notice_changes(&mut self, poller: &Poller<'_>) -> Result<(), String> {
        let published = (poller.outcomes.borrow().as_ref())
            .and_then(|it| Some((it.routes.clone()?, !it.is_loading(poller.fleets.borrow().as_ref()))));
        if let Some((routes, is_loaded)) = published {
            self.looks.revise(off_thread(move || routes.revisions()).await?, is_loaded);
        }
        Ok(())
    }
}

impl Question for Receivers {
    type Answer = (Arc<Router>, Vec<metrics::FailingReceiver>, FiguresByOwner);

    fn concerns(kind: Kind) -> bool {
        kind == Kind::Alertmanager
    }

    fn polling() -> Polling {
        Polling::urgent()
    }

    async fn ask(&mut self, poller: &Poller<'_>, servers: &Servers) -> Result<Self::Answer, String> {
        self.notice_changes(poller).await?;
        let router = self.looks.look(&Directly, servers).await?;
        let owners = poller.owners(servers, Topic::Notifications);
        off_thread(move || {
            let all: Vec<_> = owners.iter().map(|owner| (owner.id.clone(), router.notifications(&owner.id))).collect();
            let failing = all.iter().flat_map(|(id, it)| metrics::FailingReceiver::all_of(id, it)).collect();
            (router, failing, all.into_iter().map(|(id, it)| (id, Figures::Notifications(it))).collect())
        })
        .await
    }

    fn report(Poller { operator, fleets, .. }: &Poller, id: &ObjectId, seen: Seen<Self::Answer>) {
        operator.metrics.set_failing_receivers(id, seen.and_then(|(_, failing, _)| Some(failing.clone())));
        operator.statuses.set_figures(id, Topic::Notifications, seen.and_then(|(.., figures)| Some(figures.clone())));
        let addresses = fleets.borrow().iter().flat_map(|fleet| &fleet.pods).filter_map(|(pod, _)| pod.ip).collect();
        let router = seen.and_then(|(router, ..)| Some(router.clone()));
        operator.statuses.set_alertmanager(Alertmanager { id: id.clone(), addresses, router });
    }
}
