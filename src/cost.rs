//! Asks a Prometheus all that [`narthex_core::cost`] needs, for the operator and for `top`.

use narthex_core::cost::{self, Answers, DROPPED_PATH, Queries, Shard, Values};
use narthex_core::observed::Pod;
use narthex_core::status::targets;

use crate::gather::{AskPod, Servers, off_thread};

impl Servers {
    /// Each pod's targets with their series, in the order of the pods.
    pub async fn shards(&self, ask: &impl AskPod) -> Result<Vec<Shard>, String> {
        let mut shards = Vec::new();
        for pod in &self.pods {
            let targets = self.read_pod(ask, pod, targets::ACTIVE_PATH, targets::decode).await?;
            let mut shard = Shard { targets, ..Shard::default() };
            if Shard::counts_dropped(&self.workload) {
                shard.dropped = self.ask_pod(ask, pod, DROPPED_PATH, cost::decode_dropped).await.ok();
            }
            if let Some(queries) = shard.queries(self.workload.kind()) {
                let answers = self.answers(ask, pod, queries).await;
                shard = off_thread(move || {
                    shard.failure = answers.map(|answers| shard.measure(&answers)).err();
                    shard
                })
                .await?;
            }
            shards.push(shard);
        }
        Ok(shards)
    }

    async fn answers(&self, ask: &impl AskPod, pod: &Pod, queries: Queries) -> Result<Answers, String> {
        let samples = self.values(ask, pod, &queries.samples).await?;
        let churn = self.values(ask, pod, &queries.churn).await?;
        let most_samples = match queries.most_samples {
            Some(path) => self.values(ask, pod, &path).await?,
            None => Values::new(),
        };
        Ok(Answers { samples, churn, most_samples })
    }

    async fn values(&self, ask: &impl AskPod, pod: &Pod, path: &str) -> Result<Values, String> {
        self.read_pod(ask, pod, path, cost::decode_values).await
    }
}
