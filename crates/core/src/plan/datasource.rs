//! A workload as a Grafana data source.

use narthex_api::Kind;
use narthex_syntax::yaml;
use serde_json::{Value, json};

use super::{Files, Generated, Role};
use crate::index::Inputs;
use crate::options::Options;
use crate::protocol::OWN_USER;
use crate::workload::auth::Password;
use crate::workload::{Workload, names};

/// What Grafana's sidecar provisions from, for a Prometheus or Alertmanager that other pods can reach. With a password
/// the data sources are in a Secret, and the ConfigMap lists none.
pub fn objects(Inputs { workload, sources, .. }: &Inputs, existing: u32, options: &Options) -> Vec<Generated> {
    let Some(mut all) = data_sources(workload, existing) else { return Vec::new() };
    let (id, stem) = (&workload.resource.id, names::stateful_set(&workload.resource.id, 0));
    let object = |role, name: &str, ending: &str, all: Vec<Value>| {
        let mut metadata = workload.metadata(name, options);
        metadata["labels"]["grafana_datasource"] = "1".into();
        // Grafana would read a `$` as the start of one of its environment variables.
        let file = yaml::to_string(&json!({"apiVersion": 1, "datasources": all})).replace('$', "$$");
        // The sidecar puts the files of all namespaces into one folder.
        let files = Files::from([(format!("{}.{stem}.{ending}", id.namespace), file.into_bytes().into())]);
        Generated::with_files(role, metadata, files)
    };
    let secret = workload.users_secret().map(|_| {
        let password = sources.password(id);
        for source in &mut all {
            (source["basicAuth"], source["basicAuthUser"]) = (true.into(), OWN_USER.into());
            source["secureJsonData"] = json!({"basicAuthPassword": password.as_ref().map_or("", Password::reveal)});
        }
        object(Role::AuthDataSource, &names::auth_datasource(id), "auth.yaml", std::mem::take(&mut all))
    });
    secret.into_iter().chain([object(Role::DataSource, &format!("{stem}-grafana-datasource"), "yaml", all)]).collect()
}

/// It names the first pod of each shard. The governing Service also leads to the namespace's other workloads, and two
/// replicas differ just enough to make a graph jump. The `existing` shards include those that are retained.
fn data_sources(workload: &Workload, existing: u32) -> Option<Vec<Value>> {
    let id = &workload.resource.id;
    let (kind, port, settings) = match id.kind {
        _ if workload.fields().listen_local => return None,
        Kind::Prometheus => ("prometheus", 9090, json!({"prometheusType": "Prometheus"})),
        Kind::Alertmanager => ("alertmanager", 9093, json!({"implementation": "prometheus"})),
        _ => return None,
    };
    let (scheme, service, path) = (workload.web_scheme(), workload.service_name(), workload.route_prefix());
    let source = |shard| {
        let set = names::stateful_set(id, shard);
        let url = format!("{scheme}://{set}-0.{service}.{}.svc:{port}/{}", id.namespace, path.trim_matches('/'));
        let name = format!("{}/{set}", id.namespace);
        json!({"name": name, "type": kind, "access": "proxy", "url": url.trim_end_matches('/'), "jsonData": settings})
    };
    Some((0..workload.shards().max(existing)).map(source).collect())
}

#[cfg(test)]
mod tests {
    use narthex_api::Resource;

    use super::*;
    use crate::index::{SourceStore, Unlisted};

    fn urls(kind: Kind, spec: Value) -> Option<Vec<Value>> {
        urls_among(1, kind, spec)
    }

    fn urls_among(existing: u32, kind: Kind, spec: Value) -> Option<Vec<Value>> {
        let resource = Resource::from_object(kind, &json!({"metadata": {"namespace": "a", "name": "b"}, "spec": spec}));
        let inputs = Inputs::alone(resource.into(), SourceStore::new(Unlisted::Missing)).unwrap();
        let config_map = objects(&inputs, existing, &Options::default()).pop()?.to_object();
        assert_eq!(config_map["metadata"]["labels"]["grafana_datasource"], "1");
        let file = config_map["data"].as_object().unwrap().values().next().unwrap();
        let file = yaml::parse_config(file.as_str().unwrap()).unwrap();
        Some(file["datasources"].as_array().unwrap().iter().map(|source| source["url"].clone()).collect())
    }

    #[test]
    fn each_shard_is_reached_through_its_first_pod() {
        assert_eq!(
            urls(Kind::Prometheus, json!({"shards": 2, "routePrefix": "/$x/"})).unwrap(),
            [
                "http://prometheus-b-0.prometheus-operated.a.svc:9090/$$x",
                "http://prometheus-b-shard-1-0.prometheus-operated.a.svc:9090/$$x"
            ]
        );
        let own_service = urls(Kind::Alertmanager, json!({"serviceName": "own"}));
        assert_eq!(own_service.unwrap(), ["http://alertmanager-b-0.own.a.svc:9093"]);
    }

    #[test]
    fn a_retained_shard_keeps_its_own() {
        assert_eq!(urls_among(3, Kind::Prometheus, json!({"shards": 2})), urls(Kind::Prometheus, json!({"shards": 3})));
    }

    #[test]
    fn what_cannot_be_queried_has_none() {
        assert_eq!(urls(Kind::PrometheusAgent, json!({})), None);
        assert_eq!(urls(Kind::Prometheus, json!({"listenLocal": true})), None);
    }
}
