//! The same two releases, from each kind of source.

use serde_json::json;
use tempfile::TempDir;

use crate::support::{run, tool};
use crate::{NEW, OLD, changes, command, diff, fixture, report, write};

fn breaking(arguments: &[&str]) -> Vec<String> {
    let mut found = changes(&report(arguments), "");
    found.retain(|line| !line.starts_with("warning") && !line.starts_with("info"));
    found
}

fn expected() -> Vec<String> {
    breaking(&[&format!("{OLD}/release.yaml"), &format!("{NEW}/release.yaml")])
}

#[test]
fn charts_are_rendered_with_their_values() {
    let folder = TempDir::new().unwrap();
    let [old, new] = ["old", "new"].map(|side| {
        let release = fixture(&format!("{side}/release.yaml"));
        let (crd, rest) = release.split_once("---\n").unwrap();
        write(&folder, &format!("{side}/crds/crd.yaml"), crd);
        write(&folder, &format!("{side}/templates/all.yaml"), rest.replace("--legacy-mode", "{{ .Values.flag }}"));
        write(&folder, &format!("{side}/values.yaml"), "flag: --verbose=true");
        write(&folder, &format!("{side}/Chart.yaml"), "apiVersion: v2\nname: widgets\nversion: 1.0.0")
            .replace("Chart.yaml", "")
    });
    assert_eq!(
        breaking(&[&old, &new, "--old-values", &write(&folder, "mine.yaml", "flag: --legacy-mode")]),
        expected()
    );
    assert_eq!(breaking(&[&old, &new, "--set", "flag=--legacy-mode"]), expected());
    assert_eq!(breaking(&[&old, &new]).len(), expected().len() - 1);

    let without_helm = run(command(&[&old, &new]).env("PATH", ""), "");
    assert!(without_helm.code == Some(2) && without_helm.stderr.contains("needs helm"), "{without_helm:?}");
}

#[test]
fn a_git_revision_may_hold_a_file_a_folder_or_an_overlay() {
    let folder = TempDir::new().unwrap();
    let repository = folder.path().to_str().unwrap();
    let git = |arguments: &[&str]| {
        let identity = ["-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"];
        run(tool("git").args(identity).args(arguments), "").success()
    };
    write(&folder, "plain/release.yaml", fixture("old/release.yaml"));
    write(&folder, "base/release.yaml", fixture("old/release.yaml"));
    write(&folder, "base/kustomization.yaml", "resources: [release.yaml]");
    let overlay =
        write(&folder, "overlay/kustomization.yaml", "resources: [../base]").replace("kustomization.yaml", "");
    git(&["init"]);
    git(&["add", "."]);
    git(&["commit", "-m", "Old"]);
    write(&folder, "base/release.yaml", fixture("new/release.yaml"));
    for old in ["git:HEAD:plain", "git:HEAD:plain/release.yaml", "git:HEAD:overlay/"] {
        assert_eq!(breaking(&[old, &overlay, "--repository", repository]), expected(), "{old}");
    }
    assert_eq!(git(&["status", "--short"]), " M base/release.yaml\n");
    for wrong in ["git:HEAD:absent", "git:v9:plain", "git:HEAD:../plain", "git:--all:plain"] {
        assert_eq!(diff(&[wrong, &overlay, "--repository", repository]).code, Some(2), "{wrong}");
    }
}

#[test]
fn a_bundle_stands_for_what_olm_installs() {
    let folder = TempDir::new().unwrap();
    let bundle = |version: &str, verbs: &[&str], policy: &str, args: &[&str]| {
        let pod = json!({"serviceAccountName": "w", "containers": [{"name": "m", "image": "w", "args": args}]});
        let install = json!({
            "deployments": [{"name": "w", "spec": {"template": {"spec": pod}}}],
            "clusterPermissions": [{"serviceAccountName": "w", "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}]}],
        });
        let webhook = json!({"type": "MutatingAdmissionWebhook", "generateName": "m.w", "failurePolicy": policy});
        let csv = json!({
            "kind": "ClusterServiceVersion", "metadata": {"name": format!("w.v{version}")},
            "spec": {"version": version, "install": {"spec": install}, "webhookdefinitions": [webhook]},
        });
        write(&folder, &format!("{version}/metadata/annotations.yaml"), "annotations: {a: b}");
        write(&folder, &format!("{version}/manifests/csv.json"), csv.to_string()).replace("manifests/csv.json", "")
    };
    let (old, new) = (bundle("1.0.0", &["get", "list"], "Ignore", &["--a1"]), bundle("1.1.0", &["get"], "Fail", &[]));
    let steps = report(&[&old, &new])["steps"].to_string();
    assert!(steps.contains("InstallPlan") && !steps.contains("Apply"), "{steps}");
    assert_eq!(
        breaking(&[&old, &new]),
        [
            "breaking fails-closed w.v1.1.0 m.w/failurePolicy",
            "breaking flag-removed w --a1",
            "breaking permission-lost w list/pods"
        ]
    );
}

#[test]
fn what_is_not_one_release_is_an_error() {
    let empty = TempDir::new().unwrap();
    let cases = [
        (empty.path().to_str().unwrap(), "no Kubernetes objects"),
        ("absent", "cannot read"),
        ("tests/diff/fixtures", "in two ways"),
    ];
    for (source, message) in cases {
        let run = diff(&[OLD, source]);
        assert!(run.code == Some(2) && run.stderr.contains(message), "{run:?}");
    }
}
