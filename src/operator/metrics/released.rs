//! The released metrics that only running pods bring about. `tests/released` holds the others.

use std::time::Duration;

use narthex_api::{Kind, ObjectId};
use narthex_core::status::Seen;

use super::{Metrics, Targets};

#[test]
fn the_metrics_of_running_pods_keep_their_names_and_labels() {
    let metrics = Metrics::default();
    let [workload, monitor] = [Kind::Prometheus, Kind::Probe].map(|kind| ObjectId::new(kind, "a", "b"));
    metrics.loaded(Kind::Prometheus, Duration::ZERO);
    let targets =
        Targets { id: monitor, up: 0, down: 0, jobs: vec![("a".into(), "b".into())], cost: None, discovered: None };
    metrics.set_targets(&workload, Seen::Known(vec![targets]));
    let text = metrics.encode();
    for (name, labels) in [
        ("narthex_change_to_loaded_seconds_bucket", "controller le"),
        ("narthex_object_without_targets", "kind namespace name"),
        ("narthex_monitor_targets", "workload kind monitor_namespace monitor health"),
        ("narthex_monitor_job_info", "workload kind monitor_namespace monitor target_job target_namespace"),
    ] {
        let series = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('{')).expect(name);
        let found: Vec<_> = series.split(',').filter_map(|pair| Some(pair.split_once('=')?.0)).collect();
        assert!(labels.split(' ').all(|label| found.contains(&label)), "{name} has only {found:?}");
    }
}
