//! A Kubernetes operator for Prometheus and Alertmanager. `docs/architecture.md` explains the layout.
//!
//! The product is the binary; [`run`] is all that this library promises. The crates under `crates/` decide, and the
//! programs here act.

// The programs.
mod cli;
mod operator;
mod sidecar;

// What they share.
mod client;
mod cost;
mod gather;
mod process;
mod web;

pub use cli::run;
