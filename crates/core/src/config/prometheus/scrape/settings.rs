//! What a workload imposes on, and offers to, the objects that it scrapes.

use std::time::Duration;

use narthex_api::ObjectId;
use narthex_api::prometheus::{CommonSpec, ObjectReference};
use narthex_api::scalar::ByteSize;
use narthex_schema::diagnostic::Result;
use narthex_syntax::version::{Version, v};
use serde_json::Value;

use super::class::{self, Class};
use super::kubernetes::Cluster;
use super::rules;
use super::sharding::Sharding;
use crate::config::Scope;
use crate::config::prometheus::shards::ShardCounts;
use crate::config::prometheus::value::{byte_size, scrape_interval};
use crate::config::relabel::{Names, bad_label_name};
use crate::config::variables::Variables;
use crate::options::Options;

/// From here on, a target with the label `__unix_socket__` is scraped through that file.
const SOCKET_TARGETS: Version = v(3, 15);

/// All that a job depends on beside its own object, and no more: workloads with equal settings share their jobs.
#[derive(Default, PartialEq)]
pub struct ScrapeSettings {
    /// `None` where no workload is known.
    pub(super) interval: Option<Duration>,
    /// `None` where no workload is known, so that any class may exist.
    pub(super) classes: Option<Vec<Class>>,
    pub(super) legacy_names: bool,
    /// Whether the global escaping scheme is, or defaults to, one that only UTF-8 names can have.
    pub(super) escapes_nothing: bool,
    pub(super) pod_target_labels: Vec<Value>,
    pub(super) cluster: Cluster,
    pub(super) daemon_set: bool,
    pub(super) sharding: Sharding,
    pub(super) variables: Variables,
    pub(super) enforced: Enforced,
}

#[derive(Default, PartialEq)]
pub struct Enforced {
    /// In the order of `job::LIMITS`.
    pub limits: [Option<i64>; 6],
    pub body_size: Option<ByteSize>,
    pub namespace_label: String,
    pub exclusions: Vec<ObjectReference>,
    pub own_namespace_only: bool,
    pub no_honor_labels: bool,
    pub no_honor_timestamps: bool,
    pub no_files: bool,
}

impl ScrapeSettings {
    pub fn new(
        owner: &ObjectId,
        common: &CommonSpec,
        daemon_set: bool,
        options: &Options,
        scope: &mut Scope,
    ) -> Result<Self> {
        let legacy_names = common.name_validation_scheme.as_deref() == Some("Legacy");
        let names = Names::of(scope, legacy_names);
        let interval = scrape_interval(common, scope)?.length;
        Ok(Self {
            interval: Some(interval),
            classes: Some(class::classes(common, names, scope)?),
            legacy_names,
            escapes_nothing: common.name_escaping_scheme.as_deref().map_or(!legacy_names, |it| it == "AllowUTF8"),
            pod_target_labels: rules::target_labels("podTargetLabels", &common.pod_target_labels, "pod", names, scope)?,
            cluster: Cluster::new(common, scope)?,
            daemon_set,
            sharding: if daemon_set { Sharding::default() } else { Sharding::new(owner.kind, common, options, scope)? },
            variables: Variables::new(&common.pod, scope.namespace),
            enforced: Enforced::new(common, names, scope)?,
        })
    }

    /// For the shards that run, during a handover or beside retained ones.
    pub fn for_shards(mut self, running: ShardCounts) -> Self {
        self.sharding.set_counts(running);
        self
    }

    /// For an object on its own: it is refused only for what no workload could take.
    pub fn lenient() -> Self {
        Self::default()
    }

    pub(super) fn classes(&self) -> &[Class] {
        self.classes.as_deref().unwrap_or_default()
    }

    /// Refuses the jobs of a tenant whose own text names a variable with one of the workload's Secrets.
    pub(super) fn keep_secrets<'j>(&self, jobs: impl IntoIterator<Item = &'j Value>, scope: &Scope) -> Result<()> {
        let own_texts = jobs.into_iter().map(|job| class::tenants_text(job, self.classes(), scope.namespace));
        self.variables.keep_secrets(own_texts, scope)
    }
}

impl Enforced {
    /// The relabeling that gives an object's targets and samples its namespace, unless the object is exempt.
    pub fn label_rule(&self, id: &ObjectId) -> Option<Value> {
        let applies = !self.namespace_label.is_empty() && !self.exclusions.iter().any(|it| it.matches(id));
        applies.then(|| rules::set(&self.namespace_label, &id.namespace).0.into())
    }

    /// The relabeling that keeps targets from being scraped through a socket, where files are denied.
    pub fn socket_rule(&self, scope: &Scope) -> Option<Value> {
        (self.no_files && scope.newest >= SOCKET_TARGETS).then(|| rules::drop_label(rules::SOCKET))
    }

    fn new(common: &CommonSpec, names: Names, scope: &Scope) -> Result<Self> {
        let label = &common.enforced_namespace_label;
        if !label.is_empty() && (!names.is_target(label) || label.contains('$')) {
            return Err(bad_label_name("enforcedNamespaceLabel", label, scope));
        }
        Ok(Self {
            limits: [
                common.enforced_sample_limit,
                common.enforced_target_limit,
                common.enforced_label_limit,
                common.enforced_label_name_length_limit,
                common.enforced_label_value_length_limit,
                common.enforced_keep_dropped_targets,
            ],
            body_size: byte_size("enforcedBodySizeLimit", Some(&common.enforced_body_size_limit), scope)?.cloned(),
            namespace_label: label.clone(),
            exclusions: common.excluded_from_enforcement.clone(),
            own_namespace_only: common.ignore_namespace_selectors,
            no_honor_labels: common.override_honor_labels,
            no_honor_timestamps: common.override_honor_timestamps,
            no_files: common.arbitrary_fs_access.deny,
        })
    }
}
