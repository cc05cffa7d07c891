//! A release: the objects that installing it creates.

use std::collections::HashMap;

use narthex_api::GROUP;
use narthex_core::sarif::Location;
use narthex_syntax::image::ImageReference;
use narthex_syntax::json::{items, name, text, texts};
use narthex_syntax::version::Version;
use serde_json::Value;

use super::{installed, olm};

pub const CRD: &str = "CustomResourceDefinition";
pub const WORKLOADS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
pub const ROLES: [&str; 2] = ["Role", "ClusterRole"];
pub const BINDINGS: [&str; 2] = ["RoleBinding", "ClusterRoleBinding"];
pub const WEBHOOKS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];

#[derive(Clone, Default)]
pub struct Release {
    /// The source, as the user named it.
    pub label: String,
    pub version: Option<Version>,
    pub objects: Vec<Value>,
    /// Whether OLM installs it.
    pub is_bundle: bool,
    /// Where objects are written, by name.
    pub locations: HashMap<String, Location>,
    /// For a cluster, the kinds that were read: nothing is known of the others.
    pub read_kinds: Option<Vec<&'static str>>,
}

impl Release {
    pub fn new(label: String, objects: Vec<Value>) -> Self {
        let mut release = Self { label, ..Self::default() };
        // A monitoring resource that lacks its kind or its name stays, to be reported as refused.
        let is_object = |it: &Value| {
            (it["kind"].is_string() && !name(it).is_empty()) || text(&it["apiVersion"]).split('/').next() == Some(GROUP)
        };
        for object in objects.into_iter().filter(is_object) {
            if object["kind"] == "ClusterServiceVersion" {
                release.version = Version::parse(text(&object["spec"]["version"]));
                release.is_bundle = true;
                release.objects.extend(olm::installed_by(&object));
            } else {
                release.objects.push(object);
            }
        }
        release.version = release.version.or_else(|| release.guess_version());
        release
    }

    pub fn of(&self, kinds: &[&str]) -> Vec<&Value> {
        self.objects.iter().filter(|object| kinds.contains(&text(&object["kind"]))).collect()
    }

    pub fn knows(&self, kind: &str) -> bool {
        self.read_kinds.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }

    /// The version that most of its operators have, or else that of its CRDs. A chart may bundle other programs.
    fn guess_version(&self) -> Option<Version> {
        let (operators, others): (Vec<_>, Vec<_>) =
            self.of(&WORKLOADS).into_iter().partition(|it| self.is_operator(it));
        let workloads = if operators.is_empty() { others } else { operators };
        let versions: Vec<_> = workloads.into_iter().filter_map(version_of).collect();
        let count = |one: &Version| versions.iter().filter(|other| *other == one).count();
        let commonest =
            versions.iter().find(|one| versions.iter().all(|other| other == *one || count(other) < count(one)));
        commonest.copied().or_else(|| {
            let marks = self.of(&[CRD]).into_iter().flat_map(|crd| {
                ["labels", "annotations"]
                    .into_iter()
                    .flat_map(|field| narthex_syntax::json::entries(&crd["metadata"][field]))
            });
            marks
                .filter(|(key, _)| key.ends_with("version") && !key.starts_with("controller-gen"))
                .find_map(|(_, value)| Version::parse_dotted(text(value)))
        })
    }

    /// Whether a workload may write to the release's custom resources, or to any if their CRDs come separately.
    fn is_operator(&self, workload: &Value) -> bool {
        let crds = self.of(&[CRD]);
        let is_custom = |group: &str| match crds.is_empty() {
            true => group.contains('.') && !group.ends_with(".k8s.io"),
            false => crds.iter().any(|crd| crd["spec"]["group"] == group),
        };
        installed::access_of(self, &[workload]).iter().flat_map(|role| items(&role["rules"])).any(|rule| {
            texts(&rule["apiGroups"]).any(is_custom)
                && texts(&rule["verbs"]).any(|verb| ["*", "update", "patch"].contains(&verb))
        })
    }
}

pub fn pod(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

pub fn service_account(workload: &Value) -> &str {
    let named = ["serviceAccountName", "serviceAccount"].map(|field| text(&pod(workload)[field]));
    named.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
}

/// The image of the container that does the work, which may stand behind a proxy for its metrics.
pub fn main_image(workload: &Value) -> &str {
    let images = items(&pod(workload)["containers"]).iter().map(|container| text(&container["image"]));
    images.min_by_key(|image| image.contains("rbac-proxy")).unwrap_or_default()
}

/// An image's repository, and its tag or digest.
pub fn split_image(image: &str) -> (&str, &str) {
    let ImageReference { repository, tag, digest } = ImageReference::parse(image);
    (repository, tag.or(digest).unwrap_or_default())
}

pub fn version_of(workload: &Value) -> Option<Version> {
    let label = text(&workload["metadata"]["labels"]["app.kubernetes.io/version"]);
    Version::parse_dotted(split_image(main_image(workload)).1).or_else(|| Version::parse_dotted(label))
}
