//! Charts whose dependencies are not committed.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{run, tool};
use crate::{NEW, OLD, changes, command, fixture, report, write};

/// Serves the files of a folder on loopback, and returns its URL.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let head = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let request = head.collect::<Vec<_>>().remove(0);
            let body = std::fs::read(folder.join(&request.split(' ').nth(1).unwrap()[1..])).unwrap_or_default();
            write!(client, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            client.write_all(&body).unwrap();
        }
    });
    url
}

#[test]
fn dependencies_are_fetched_as_locked_and_leave_no_trace() {
    let [registry, checkout, home] = [(); 3].map(|()| TempDir::new().unwrap());
    let url = serve(registry.path().into());
    let settings = ["HELM_CONFIG_HOME", "HELM_CACHE_HOME"].map(|name| (name, home.path()));
    let shell = |folder: &TempDir, script: &str| {
        run(tool("sh").envs(settings).env("NO_PROXY", "127.0.0.1").current_dir(folder).args(["-ec", script]), "")
            .success()
    };
    let publish = |side: &str, version: &str| {
        write(&registry, "widgets/templates/all.yaml", fixture(&format!("{side}/release.yaml")));
        write(&registry, "widgets/Chart.yaml", format!("apiVersion: v2\nname: widgets\nversion: {version}"));
        shell(&registry, "helm package widgets; helm repo index .");
    };
    write(&checkout, "common/Chart.yaml", "apiVersion: v2\nname: common\nversion: 1.0.0");
    let dependencies = format!(
        "[{{name: widgets, version: 1.x, repository: '{url}'}}, {{name: common, version: 1.0.0, repository: 'file://../common'}}]"
    );
    write(
        &checkout,
        "ours/Chart.yaml",
        format!("apiVersion: v2\nname: ours\nversion: 1.0.0\ndependencies: {dependencies}"),
    );
    let lock = "helm dependency update ours; rm -r ours/charts";
    publish("old", "1.2.0");
    shell(
        &checkout,
        &format!("{lock}; git init; git add .; git -c user.name=test -c user.email=test@example.com commit -m Old"),
    );
    publish("new", "1.5.0");
    shell(&checkout, lock);

    let diff = |format| {
        let mut diff = command(&["git:HEAD:ours", "ours", "-o", format]);
        run(diff.envs(settings).env("NO_PROXY", "127.0.0.1").current_dir(&checkout), "")
    };
    let found = diff("json");
    let found: Value = serde_json::from_str(&found.stdout).unwrap_or_else(|_| panic!("{found:?}"));
    assert_eq!(changes(&found, "crd"), changes(&report(&[OLD, NEW]), "crd"));
    assert_eq!(shell(&checkout, "git status --short"), " M ours/Chart.lock\n");
    assert!(!home.path().join("repositories.yaml").exists());
    assert!(diff("sarif").stdout.contains(r#""uri": "ours/Chart.yaml""#));

    shell(&registry, "rm index.yaml");
    let failed = diff("json");
    assert!(failed.code == Some(2) && failed.stderr.contains("cannot fetch the chart's dependencies"), "{failed:?}");
}
