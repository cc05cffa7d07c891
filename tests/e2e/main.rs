//! Tests with real pods. `make e2e` starts a cluster, installs `manifests/` on it and runs them side by side, each in
//! namespaces of its own.

#[path = "../support/mod.rs"]
pub mod support;

mod alertmanager_cluster;
mod authentication;
mod changes;
mod cost;
mod dashboards;
mod explain;
mod fixtures;
mod helm;
mod image;
mod narrow_discovery;
mod never_lost;
mod paging;
mod quickstart;
mod rollouts;
mod scraping;
mod shards;
mod shared_alertmanager;
mod sidecar;
mod silences;
#[path = "../runtime/tls.rs"]
mod tls;
