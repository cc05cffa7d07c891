//! Keeps the alerts of a shard without targets from leaving it. Its `absent(up)` would page someone.
//!
//! It shares its configuration and rule files with the others, and other files would take a restart. So it goes on
//! evaluating, and alert relabeling drops what it would send.

use std::ops::Range;

use narthex_syntax::json::items;
use serde_json::{Value, json};

const LABEL: &str = "__tmp_idle_shard";

/// Has the `alerting` among these sections drop the alerts of just these shards. Returns whether that is a change.
pub fn drop_alerts(sections: &mut Value, shards: Range<u32>) -> bool {
    let Some(alerting) = sections.get_mut("alerting").and_then(Value::as_object_mut) else { return false };
    let before = alerting.get("alert_relabel_configs").map_or(&[][..], items);
    let (has_any, ours) = (!shards.is_empty(), rules(shards));
    let was_ours = before.first().is_some_and(|rule| rule["target_label"] == LABEL);
    let others = before.iter().skip(if was_ours { ours.len() } else { 0 }).cloned();
    let after: Vec<_> = ours.into_iter().filter(|_| has_any).chain(others).collect();
    if after == before {
        return false;
    }
    match after.is_empty() {
        true => alerting.shift_remove("alert_relabel_configs"),
        false => alerting.insert("alert_relabel_configs".into(), after.into()),
    };
    true
}

/// They name who is dropped and not who is kept, so an alert passes where nobody fills in the variable, as in `plan`.
fn rules(shards: Range<u32>) -> [Value; 3] {
    let shards: Vec<_> = shards.map(|shard| shard.to_string()).collect();
    [
        json!({"target_label": LABEL, "replacement": "$(SHARD)"}),
        json!({"action": "drop", "source_labels": [LABEL], "regex": shards.join("|")}),
        json!({"action": "labeldrop", "regex": LABEL}),
    ]
}
