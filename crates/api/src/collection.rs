//! Where the API server keeps each kind of object.

use narthex_syntax::url::escape;

use super::Kind;

/// A kind of object, as its URL names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl Collection {
    pub const NAMESPACES: Self = Self::v1("", "Namespace", "namespaces");
    pub const SECRETS: Self = Self::v1("", "Secret", "secrets");
    pub const CONFIG_MAPS: Self = Self::v1("", "ConfigMap", "configmaps");
    pub const SERVICES: Self = Self::v1("", "Service", "services");
    pub const PODS: Self = Self::v1("", "Pod", "pods");
    pub const CLAIMS: Self = Self::v1("", "PersistentVolumeClaim", "persistentvolumeclaims");
    pub const DEPLOYMENTS: Self = Self::v1("apps", "Deployment", "deployments");
    pub const STATEFUL_SETS: Self = Self::v1("apps", "StatefulSet", "statefulsets");
    pub const DAEMON_SETS: Self = Self::v1("apps", "DaemonSet", "daemonsets");
    pub const DISRUPTION_BUDGETS: Self = Self::v1("policy", "PodDisruptionBudget", "poddisruptionbudgets");
    pub const STORAGE_CLASSES: Self = Self::v1("storage.k8s.io", "StorageClass", "storageclasses");
    pub const NODES: Self = Self::v1("", "Node", "nodes");
    pub const ENDPOINTS: Self = Self::v1("", "Endpoints", "endpoints");
    pub const ENDPOINT_SLICES: Self = Self::v1("discovery.k8s.io", "EndpointSlice", "endpointslices");
    pub const INGRESSES: Self = Self::v1("networking.k8s.io", "Ingress", "ingresses");
    pub const EVENTS: Self = Self::v1("events.k8s.io", "Event", "events");

    pub const fn v1(group: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { group, version: "v1", kind, plural }
    }

    pub fn of(kind: Kind) -> Self {
        Self { group: kind.group(), version: kind.version(), kind: kind.name(), plural: kind.plural() }
    }

    /// An empty namespace stands for all.
    pub fn url(self, namespace: &str) -> String {
        let Self { group, version, plural, .. } = self;
        let root = if group.is_empty() { "/api".into() } else { format!("/apis/{group}") };
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(namespace, "")) };
        format!("{root}/{version}{scope}/{plural}")
    }

    /// The name may come from anyone's spec.
    pub fn url_of(self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.url(namespace), escape(name, ""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(Collection::SECRETS.url_of("a", "../b/c?d"), "/api/v1/namespaces/a/secrets/..%2Fb%2Fc%3Fd");
        assert_eq!(Collection::of(Kind::Probe).url(""), "/apis/monitoring.coreos.com/v1/probes");
    }
}
