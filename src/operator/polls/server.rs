//! What one server tells of its own work: its rules, and whether its alerts and samples get out.

use narthex_api::{Kind, ObjectId};
use narthex_core::status::{Figures, Seen, alerting, remote_write, rules};
use narthex_core::workload::Workload;

use super::{Directly, Poller, Question};
use crate::gather::{Servers, off_thread};
use crate::operator::metrics;
use crate::operator::status::{FiguresByOwner, Topic, review_soon};

pub fn scrapes(kind: Kind) -> bool {
    matches!(kind, Kind::Prometheus | Kind::PrometheusAgent)
}

#[derive(Default)]
pub struct Rules;

impl Question for Rules {
    type Answer = (Vec<metrics::Rules>, FiguresByOwner);

    fn concerns(kind: Kind) -> bool {
        matches!(kind, Kind::Prometheus | Kind::ThanosRuler)
    }

    async fn ask(&mut self, poller: &Poller<'_>, servers: &Servers) -> Result<Self::Answer, String> {
        let answers = servers.ask(&Directly, "/api/v1/rules?exclude_alerts=true", rules::decode).await?;
        let owners = poller.owners(servers, Topic::Rules);
        off_thread(move || {
            let both_forms = |(id, evaluated): (ObjectId, rules::Evaluated)| {
                let (summary, failing) = (evaluated.summary(), evaluated.failing() as i32);
                let (healthy, total, firing) = (summary.healthy, summary.total, summary.firing);
                let seconds = evaluated.seconds();
                (
                    metrics::Rules { id: id.clone(), healthy, failing, total, firing, seconds },
                    (id, Figures::Rules(summary)),
                )
            };
            let groups: Vec<_> = answers.into_iter().flatten().collect();
            rules::by_owner(&owners, &groups).into_iter().map(both_forms).unzip()
        })
        .await
    }

    fn report(Poller { operator, .. }: &Poller, id: &ObjectId, seen: Seen<Self::Answer>) {
        operator.metrics.set_rules(id, seen.and_then(|(series, _)| Some(series.clone())));
        operator.statuses.set_figures(id, Topic::Rules, seen.and_then(|(_, figures)| Some(figures.clone())));
    }
}

#[derive(Default)]
pub struct Alerting(alerting::Tracker);

impl Question for Alerting {
    type Answer = alerting::Alerting;

    fn concerns(kind: Kind) -> bool {
        kind == Kind::Prometheus
    }

    fn applies_to(workload: &Workload) -> bool {
        alerting::is_configured(workload)
    }

    async fn ask(&mut self, _: &Poller<'_>, servers: &Servers) -> Result<Self::Answer, String> {
        servers.alerting(&Directly, &mut self.0).await
    }

    fn report(Poller { operator, .. }: &Poller, id: &ObjectId, seen: Seen<Self::Answer>) {
        if operator.statuses.set_alerting(id, seen) {
            review_soon(operator, id);
        }
    }
}

#[derive(Default)]
pub struct RemoteWrite(remote_write::Tracker);

impl Question for RemoteWrite {
    type Answer = remote_write::RemoteWrite;

    fn concerns(kind: Kind) -> bool {
        scrapes(kind)
    }

    fn applies_to(workload: &Workload) -> bool {
        remote_write::is_configured(workload)
    }

    async fn ask(&mut self, _: &Poller<'_>, servers: &Servers) -> Result<Self::Answer, String> {
        let counters = servers.ask(&Directly, "/metrics", remote_write::decode).await?;
        Ok(self.0.judge(servers.pods.iter().cloned().zip(counters).collect()))
    }

    fn report(Poller { operator, .. }: &Poller, id: &ObjectId, seen: Seen<Self::Answer>) {
        if operator.statuses.set_remote_write(id, seen) {
            review_soon(operator, id);
        }
    }
}
