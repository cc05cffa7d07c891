//! The custom resources as Rust types, from which `crds/` is generated.
//!
//! Doc comments on fields become the text of `kubectl explain`. `make lint` fails on a field that nothing reads, so
//! none can be accepted and then ignored.

pub mod alert_override;
pub mod alertmanager;
pub mod alertmanager_config;
mod collection;
pub mod crd;
pub mod discovery;
mod error;
pub mod http;
pub mod kubernetes;
pub mod monitor;
pub mod pod;
pub mod prometheus;
pub mod reference;
pub mod relabel;
pub mod resource;
pub mod rule;
pub mod scalar;
pub mod scrape_config;
pub mod selector;
pub mod silence;
pub mod status;
pub mod thanos_ruler;
pub mod web;

pub use collection::Collection;
pub use crd::unknown_fields;
pub use error::{ApiError, Cause};
pub use resource::{GROUP, Kind, Labels, OWN_GROUP, ObjectId, Resource, SILENCE_ANNOTATION, WorkloadKind};
