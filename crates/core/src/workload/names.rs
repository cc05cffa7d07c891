//! The names of what is generated. They are upstream's, so that its objects are adopted.

use narthex_api::{ObjectId, WorkloadKind};
use xxhash_rust::xxh64::xxh64;

/// The longest volume name, label value or host name.
pub(super) const LABEL_LIMIT: usize = 63;

/// How the names of all that a workload owns begin.
pub(super) fn stem(owner: &ObjectId) -> String {
    let prefix = match owner.kind.workload() {
        Some(WorkloadKind::Prometheus) => "prometheus",
        Some(WorkloadKind::PrometheusAgent) => "prom-agent",
        Some(WorkloadKind::Alertmanager) => "alertmanager",
        Some(WorkloadKind::ThanosRuler) => "thanos-ruler",
        // The other kinds own nothing.
        None => owner.kind.short_name(),
    };
    format!("{prefix}-{}", owner.name)
}

pub fn config_secret(owner: &ObjectId) -> String {
    match owner.kind.workload() {
        Some(WorkloadKind::Alertmanager) => stem(owner) + "-generated",
        Some(WorkloadKind::ThanosRuler) => stem(owner) + "-config",
        Some(WorkloadKind::Prometheus | WorkloadKind::PrometheusAgent) | None => stem(owner),
    }
}

pub fn config_part(owner: &ObjectId, index: usize) -> String {
    format!("{}-config-part-{index}", stem(owner))
}

/// With a dot, so that it is not the configuration Secret of a workload called `NAME-journal`.
pub fn journal(owner: &ObjectId) -> String {
    format!("{}.journal", stem(owner))
}

/// With a dot, as the journal.
pub fn auth_secret(owner: &ObjectId) -> String {
    format!("{}.auth", stem(owner))
}

pub fn auth_datasource(owner: &ObjectId) -> String {
    format!("{}.grafana-datasource", stem(owner))
}

pub fn tls_assets(owner: &ObjectId, index: usize) -> String {
    format!("{}-tls-assets-{index}", stem(owner))
}

pub fn rule_config_map(owner: &ObjectId, index: usize) -> String {
    format!("{}-rulefiles-{index}", stem(owner))
}

/// Shard 0 has no suffix, so that adding shards keeps its pods and data. A DaemonSet has that name too.
pub fn stateful_set(owner: &ObjectId, shard: u32) -> String {
    if shard == 0 { stem(owner) } else { format!("{}-shard-{shard}", stem(owner)) }
}

/// The text as a volume name, cut to the limit. It is `None` where the cut leaves no valid name.
pub(super) fn plain_volume(text: &str) -> Option<String> {
    let mut name = sanitize(text);
    name.truncate(LABEL_LIMIT);
    (!name.ends_with('-')).then_some(name)
}

/// The text as a volume name that ends in a hash of `identity`, so that cutting it makes no two alike.
pub(super) fn hashed_volume(text: &str, identity: &str) -> String {
    let hash = format!("-{:08x}", xxh64(identity.as_bytes(), 0));
    let suffix = &hash[..9];
    let mut name = sanitize(text);
    name.truncate(LABEL_LIMIT - suffix.len());
    name + suffix
}

/// A generated object's name as the name of its volume.
pub(super) fn volume_for(object: &str) -> String {
    if object.len() <= LABEL_LIMIT { object.to_owned() } else { hashed_volume(object, object) }
}

/// Lower case, with one dash for each run of characters that a DNS label cannot have.
fn sanitize(text: &str) -> String {
    let text = text.to_ascii_lowercase();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").trim_matches('-').to_owned()
}
