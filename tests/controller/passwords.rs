//! The password that the operator makes for a server, and that others then need.

use serde_json::json;

use crate::support::{Cluster, eventually, object};
use crate::{config, operator_for, prometheus, secret};

#[test]
fn a_prometheus_gets_its_alertmanagers_password_though_a_selector_hides_that_secret() {
    let home = Cluster::shared().namespace("passwords");
    let flags = ["--secret-label-selector=watched=yes", "--prometheus-config-reloader=narthex:dev"];
    let _operator = operator_for(&home, &flags);
    let mut server = prometheus("main");
    server["spec"]["alerting"] = json!({"alertmanagers": [{"name": "alertmanager-operated", "port": "web"}]});
    home.apply(server);
    home.apply(secret("users", json!({"admin": "change-me"})));
    home.apply(object("Alertmanager", "main", json!({})));
    ["prometheus/main", "alertmanager/main"].into_iter().for_each(|it| _ = home.wait_for(it, "Reconciled", "True"));
    assert!(!config(&home).contains("basic_auth"));

    home.patch("alertmanager/main", json!({"spec": {"web": {"basicAuthSecret": "users"}}}));
    eventually("the Prometheus signs in", || config(&home).contains("username: narthex"));
}
