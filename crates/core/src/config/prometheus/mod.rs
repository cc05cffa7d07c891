//! `prometheus.yaml`, for a server or an agent.

mod discovery;
pub mod scrape;
pub mod server;
pub mod shards;
pub mod value;
