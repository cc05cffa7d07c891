//! Tables for each decision. `simulation` tests them together.

mod auth;
mod budget;
mod holds;
mod kept;
mod narrowing;
mod offer;
mod overrides;
mod rollout;
mod shards;
mod split;
mod stage;
mod stateful_set;
mod trial;
mod writes;

use std::collections::BTreeMap;
use std::time::Duration;

use narthex_api::{ApiError, Cause};
use serde_json::Value;

use super::{Cluster, Key, Request};

/// Objects that can only be read.
#[derive(Default)]
struct Snapshot(BTreeMap<Key, Value>);

impl Cluster for Snapshot {
    fn send(&mut self, request: Request) -> Result<Value, ApiError> {
        let Request::Get(key) = request else { panic!("{request:?}") };
        self.0.get(&key).cloned().ok_or(ApiError::new(Cause::NotFound, ""))
    }

    fn wait(&mut self, _: Duration) {}
}
