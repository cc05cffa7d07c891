//! Relabeling that finds a target's shard so that few targets move when the number of shards changes.
//!
//! At the base it is the plain hash. Each shard k above that takes the targets whose hash, salted with k, is 0 modulo
//! k + 1. Below the base, each shard that is gone deals its own targets out to those before it.

use serde_json::Value;

use super::rules::{copy, extract};
use crate::config::{Mapping, Setting};

/// Holds the throw of one step.
pub const DICE: &str = "__tmp_shard_dice";

/// Writes into `owner` the shard, among this many, of the value of the label `key`.
pub fn rules(key: &str, base: u32, shards: u32, owner: &str) -> Vec<Value> {
    let hashmod = |rule: Mapping, modulus: u32| rule.with("modulus", modulus).with("action", "hashmod");
    // The separator is the one place where a rule can add text of its own to what it hashes.
    let throw = |salt: u32, sides| hashmod(copy(&[key, key], DICE).with("separator", format!(";{salt};")), sides);
    let up =
        (base..shards).flat_map(|added| [throw(added, added + 1), extract(&[DICE], "0", owner, &added.to_string())]);
    let down = (shards..base)
        .rev()
        .flat_map(|gone| [throw(gone, gone), extract(&[owner, DICE], &format!("{gone};(.+)"), owner, "$1")]);
    [hashmod(copy(&[key], owner), base)].into_iter().chain(up).chain(down).map(Setting::into_value).collect()
}
