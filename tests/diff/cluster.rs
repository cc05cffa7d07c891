//! A live cluster as a release, and as the source of objects.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{TcpListener, TcpStream};
use std::sync::{LazyLock, mpsc};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Cluster, eventually, items, run};
use crate::{NEW, OLD, STORED, changes, command, fixture, objects, report, write};

pub fn shared() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start_empty);
    CLUSTER.enter();
    &CLUSTER
}

/// The cluster with the old release and its objects, and a kubeconfig with the contexts `scan` (the example's
/// service account) and `nosy` (which may list only CRDs).
pub fn installed() -> &'static str {
    static KUBECONFIG: LazyLock<String> = LazyLock::new(|| {
        let cluster = shared();
        let apply = |manifests: &str| {
            cluster.try_kubectl(&["apply", "--server-side", "--validate=false", "-f", "-"], manifests).success()
        };
        apply(&fixture("old/release.yaml"));
        cluster.kubectl(&["wait", "--for=condition=Established", "crd/widgets.example.com"]);
        cluster.kubectl(&["apply", "--validate=false", "-f", STORED]);
        // More than one page.
        let spare = |number| json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": format!("z{number}")}});
        let spares = json!({"apiVersion": "v1", "kind": "List", "items": (0..500).map(spare).collect::<Value>()});
        cluster.try_kubectl(&["create", "--validate=false", "-f", "-"], &spares.to_string()).success();

        cluster.kubectl(&["apply", "-f", "examples/upgrade-gate/cronjob.yaml"]);
        cluster.kubectl(&["create", "clusterrole", "widgets", "--verb=list", "--resource=widgets"]);
        cluster.kubectl(&["label", "clusterrole", "widgets", "narthex.io/aggregate-to-upgrade-scan=true"]);
        cluster.kubectl(&["create", "clusterrole", "nosy", "--verb=list", "--resource=customresourcedefinitions"]);
        cluster.kubectl(&["create", "clusterrolebinding", "nosy", "--clusterrole=nosy", "--user=nosy"]);
        let account = "system:serviceaccount:upgrade-scan:upgrade-scan";
        let may_list =
            || cluster.try_kubectl(&["auth", "can-i", "list", "widgets", "--as", account], "").code == Some(0);
        eventually("the roles are aggregated", may_list);

        let mut config: Value =
            serde_json::from_str(&cluster.kubectl(&["config", "view", "--flatten", "-o", "json"])).unwrap();
        let context = |name| json!({"name": name, "context": {"cluster": config["clusters"][0]["name"], "user": name}});
        let user = |(name, account)| {
            let mut user = config["users"][0]["user"].clone();
            user["as"] = json!(account);
            json!({"name": name, "user": user})
        };
        (config["contexts"], config["users"]) =
            (json!(["scan", "nosy"].map(context)), json!([("scan", account), ("nosy", "nosy")].map(user)));
        write(cluster.path(""), "diff.conf", config.to_string())
    });
    shared();
    &KUBECONFIG
}

fn live(arguments: &[&str]) -> Value {
    report(&[arguments, &["--kubeconfig", installed()]].concat())
}

#[test]
fn an_installed_release_equals_its_manifests() {
    let [old, new] = [OLD, NEW].map(|side| format!("{side}/release.yaml"));
    assert_eq!(changes(&live(&["cluster:scan", &old]), ""), [""; 0]);
    assert_eq!(changes(&live(&[&old, "cluster:scan"]), ""), [""; 0]);
    assert_eq!(changes(&live(&["cluster:scan", &new]), ""), changes(&report(&[&old, &new]), ""));
}

#[test]
fn stored_objects_are_read_page_by_page_with_the_version_of_their_manifests() {
    let report = live(&[OLD, NEW, "--cluster", "--context", "scan"]);
    let found = objects(&report);
    assert_eq!(
        found[..4],
        ["fine ok", "sized refused spec.size", "tinted pruned spec.colour", "veteran version-not-served"]
    );
    assert_eq!(found.len(), 504);
    // The cluster tells that v1beta1 was never stored.
    assert!(!report["steps"].to_string().contains("storedVersions"));
    assert!(report["steps"][0]["commands"].to_string().contains(" --context=scan get "));
}

#[test]
fn a_folder_of_releases_is_scanned_for_those_that_are_installed() {
    let folder = TempDir::new().unwrap();
    write(&folder, "widgets/release.yaml", fixture("new/release.yaml"));
    write(
        &folder,
        "gadgets.yaml",
        fixture("new/release.yaml").replace("widget", "gadget").replace("example.com", "example.org"),
    );
    let report = live(&["cluster:scan", folder.path().to_str().unwrap(), "--cluster"]);
    assert_eq!(items(&report["releases"]).len(), 1);
    assert_eq!((&report["releases"][0]["old"]["version"], items(&report["objects"]).len()), (&json!("1.2.0"), 504));
    assert!(report["notes"].to_string().contains("Not installed"), "{}", report["notes"]);
}

#[test]
fn what_may_not_be_listed_is_named_and_left_out() {
    let report = live(&["cluster:nosy", NEW]);
    assert!(items(&report["changes"]).iter().all(|change| change["area"] == "crd" || change["area"] == "alerts"));
    assert!(report["notes"].to_string().contains("ClusterRoleBinding"));
}

#[test]
fn two_contexts_are_compared_as_wholes() {
    let report = live(&["cluster:scan", "cluster:scan"]);
    // Other tests add CRDs meanwhile.
    assert!(!report["changes"].to_string().contains("widget"), "{report}");
    assert_eq!(report["releases"][0]["new"]["source"], "cluster:scan");
}

/// Joins a proxy's client to the API server.
pub fn splice(client: &TcpStream) {
    let server = TcpStream::connect("127.0.0.1:6443").unwrap();
    for (from, to) in [(client, &server), (&server, client)] {
        let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
        thread::spawn(move || copy(&mut from, &mut to));
    }
}

/// An HTTP proxy on loopback, which leads to the API server alone. Returns its URL, and each request's first line.
fn proxy() -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (requests, seen)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let head = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            requests.send(head.collect::<Vec<_>>().remove(0)).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            splice(&client);
        }
    });
    (url, seen)
}

#[test]
fn a_cluster_is_reached_through_the_proxy_unless_it_is_exempt() {
    let arguments = ["cluster:nosy", NEW, "--fail-on=never", "--kubeconfig", installed()];
    let (url, seen) = proxy();
    let diff = |exempt| run(command(&arguments).envs([("HTTPS_PROXY", &*url), ("NO_PROXY", exempt)]), "").success();
    diff("127.0.0.1");
    assert_eq!(seen.try_recv().ok(), None);
    diff("example.com");
    assert_eq!(seen.try_recv().unwrap(), "CONNECT 127.0.0.1:6443 HTTP/1.1");
}
