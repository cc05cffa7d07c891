use narthex_api::status::Targets;
use narthex_api::{Kind, ObjectId};
use serde_json::{Value, json};

use crate::cost::{Answers, Cost, Shard, decode_values, rounded};
use crate::status::targets;

/// Each target is its job, its instance, its state, and the samples that Prometheus reports for those labels.
pub fn shard(listed: &[(&str, &str, &str, u64)]) -> Shard {
    let target = |(job, instance, state, _): &(&str, &str, &str, u64)| {
        let (health, error) = if *state == "refused" { ("down", "sample limit exceeded") } else { (*state, "") };
        json!({
            "scrapePool": format!("probe/{job}"), "health": health, "lastError": error, "scrapeInterval": "10s",
            "labels": {"instance": instance},
        })
    };
    let sample = |(_, instance, _, samples): &(&str, &str, &str, u64)| json!({"metric": {"__name__": "a", "instance": instance}, "value": [1.5, samples.to_string()]});
    let list = json!({"data": {"activeTargets": Value::from_iter(listed.iter().map(target))}}).to_string();
    let answer = json!({"data": {"result": Value::from_iter(listed.iter().map(sample))}}).to_string();
    let values = decode_values(answer.as_bytes()).unwrap();
    let mut shard = Shard { targets: targets::decode(list.as_bytes()).unwrap(), ..Shard::default() };
    shard.measure(&Answers { samples: values.clone(), most_samples: values, ..Answers::default() });
    shard
}

fn series(listed: &[(&str, &str, &str, u64)]) -> Vec<Option<u64>> {
    shard(listed).targets.iter().map(|target| Some(target.cost()?.series)).collect()
}

#[test]
fn only_what_is_stored_counts() {
    let states = ["up", "refused", "down", "unknown"].map(|state| ("shop/a", state, state, 95));
    assert_eq!(series(&states), [Some(100), Some(5), Some(5), None]);
}

#[test]
fn shards_add_up() {
    let id = ObjectId::new(Kind::Probe, "shop", "a");
    let targets =
        [("1", 95), ("2", 1139)].into_iter().flat_map(|(at, size)| shard(&[("shop/a", at, "up", size)]).targets);
    let scraped = &targets::by_owner(vec![id.clone()], targets.collect())[&id];
    assert_eq!(scraped.cost(), Some(Cost { series: 1244, samples_per_second: 124.4, churn: 0 }));
    assert_eq!((scraped.summary().series, scraped.summary().churn), (Some(1200), Some(0)));
}

#[test]
fn targets_with_the_same_labels_share_their_series_within_a_namespace_and_tell_nothing_across_two() {
    assert_eq!(series(&[("shop/a", "1", "up", 95), ("shop/b", "1", "up", 95)]), [Some(50), Some(50)]);
    assert_eq!(series(&[("shop/a", "1", "up", 95), ("bank/a", "1", "up", 95)]), [None, None]);
    assert_eq!(series(&[("shop/a", "1", "up", 95), ("shop/b", "1", "refused", 95)]), [None, Some(3)]);
}

#[test]
fn an_agent_is_asked_no_query_and_a_third_is_asked_only_where_it_is_needed() {
    let [plain, alike] = ["2", "1"].map(|second| shard(&[("shop/a", "1", "up", 1), ("shop/b", second, "up", 1)]));
    assert!(plain.queries(Kind::PrometheusAgent).is_none());
    assert_eq!([plain, alike].map(|it| it.queries(Kind::Prometheus).unwrap().most_samples.is_some()), [false, true]);
}

#[test]
fn a_count_that_wavers_is_written_once() {
    assert_eq!([0, 99, 104, 1050, 994_999].map(rounded), [0, 99, 100, 1100, 990_000]);
    let shown =
        |series, churn| Targets { series: Some(rounded(series) as i64), churn: Some(churn), ..Targets::default() };
    for written in [3, 104, 105, 1049, 9950, 123_456] {
        for now in [written - written / 40, written + written / 40 + 1] {
            assert!(targets::costs_the_same(&shown(now, 3), &shown(written, 0)), "{written} to {now}");
        }
        assert!(!targets::costs_the_same(&shown(written * 5 / 4 + 11, 0), &shown(written, 0)), "{written}");
    }
    assert!(!targets::costs_the_same(&shown(1000, 500), &shown(1000, 0)));
    assert!(!targets::costs_the_same(&Targets::default(), &shown(1000, 0)));
}
