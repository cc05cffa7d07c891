use std::time::Duration;

use fastrand::Rng;
use narthex_api::{ApiError, Kind};
use serde_json::{Value, json};

use super::stage::{Stage, monitor};
use crate::options::Options;
use crate::plan::{Capacity, FragmentPool, Role};
use crate::reconcile::simulation::api::Api;
use crate::reconcile::{Cluster, Observed, Reconciler, Request};

struct Counting<'a>(&'a mut Api, usize);

impl Cluster for Counting<'_> {
    fn send(&mut self, request: Request) -> Result<Value, ApiError> {
        self.1 += 1;
        self.0.send(request)
    }

    fn wait(&mut self, _: Duration) {}
}

/// Returns how many requests it took, and how many Secrets hold parts.
fn reconcile(stage: &mut Stage, reconciler: &mut Reconciler) -> (usize, usize) {
    let (fingerprints, controllers) = stage.api.watch();
    let observed =
        Observed { fingerprints, controllers, pods: Some(Vec::new()), now: stage.now, ..Observed::default() };
    let (inputs, mut cluster) = (stage.index.inputs(&stage.workload).unwrap().unwrap(), Counting(&mut stage.api, 0));
    let reconciled = reconciler.reconcile(&inputs, &observed, &mut cluster);
    assert!(reconciled.is_published, "{:?} {:?}", reconciled.error, reconciled.plan.diagnostics);
    (cluster.1, reconciled.plan.with_role(Role::Part).count())
}

#[test]
fn a_small_change_of_a_split_configuration_takes_few_requests_however_many_parts_it_has() {
    let (mut stage, mut random) = (Stage::new(Kind::Prometheus, json!({})), Rng::with_seed(1));
    let mut options = Options { capacity: Capacity(63 << 9), ..Options::default() };
    options.reloader.is_ours = true;
    let mut reconciler = Reconciler::new(stage.workload.clone(), options.into(), FragmentPool::default(), stage.grace);
    let mut apply = |stage: &mut Stage, name: &str, length: usize| {
        let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(length).collect();
        stage.apply(Kind::ServiceMonitor, "team", name, monitor(json!({"port": "web", "path": noise})));
    };
    (0..60).for_each(|number| apply(&mut stage, &format!("m{number}"), 10_000));
    reconcile(&mut stage, &mut reconciler);
    // This one finds out that the spare Secrets do not exist.
    let (_, parts) = reconcile(&mut stage, &mut reconciler);
    assert!(parts > 24, "{parts} parts");

    let mut requests = Vec::new();
    for name in ["a", "m2a", "m4a", "z", "a", "m2a", "m4a", "z"] {
        apply(&mut stage, name, 10);
        requests.push(reconcile(&mut stage, &mut reconciler).0);
    }
    // The new part, the list of parts, and the old part. A change may also move the cut between two parts.
    requests.sort();
    assert!(requests[requests.len() / 2] == 3 && requests.iter().all(|&count| count <= 7), "{requests:?}");
    assert_eq!(reconcile(&mut stage, &mut reconciler).0, 0);
}
