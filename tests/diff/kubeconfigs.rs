//! Kubeconfigs that kubectl takes. All commands share the client that `diff` uses.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::{installed, shared, splice};
use crate::support::{Run, run};
use crate::{NEW, command, write};

/// Writes a kubeconfig for the test cluster, with a proxy unless that is empty.
fn kubeconfig(folder: &TempDir, user: Value, proxy: &str) -> String {
    installed();
    let ca = shared().path("ca.crt");
    let cluster = json!({"server": "https://127.0.0.1:6443", "certificate-authority": ca, "proxy-url": proxy});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": user}],
    });
    write(folder, "config", config.to_string())
}

fn diff(kubeconfig: &str) -> Run {
    run(command(&["cluster:", NEW, "--fail-on=never"]).env("KUBECONFIG", kubeconfig).env("NO_PROXY", "127.0.0.1"), "")
}

#[track_caller]
fn works_as_with_kubectl(kubeconfig: &str) {
    run(shared().tool("kubectl").env("KUBECONFIG", kubeconfig).args(["get", "--raw=/apis"]), "").success();
    assert!(diff(kubeconfig).success().contains("widgets.example.com"));
}

/// The user `nosy`, with a certificate of X.509 version 1.
fn user_of_version_1(folder: &TempDir) -> Value {
    let [ca, key] = ["ca.crt", "ca.key"].map(|name| shared().path(name).display().to_string());
    // OpenSSL 3.2 and later make version 3 unless they are asked otherwise, and earlier ones lack that flag.
    let script = format!(
        "openssl genrsa -out user.key 2048
         request='-new -key user.key -subj /CN=nosy'
         openssl req $request -x509v1 -CA {ca} -CAkey {key} -out user.crt ||
           openssl req $request | openssl x509 -req -CA {ca} -CAkey {key} -set_serial 7 -out user.crt
         openssl x509 -in user.crt -noout -text"
    );
    let text = run(shared().tool("sh").current_dir(folder).args(["-ec", &script]), "").success();
    assert!(text.contains("Version: 1 "), "{text}");
    json!({"client-certificate": "user.crt", "client-key": "user.key"})
}

#[test]
fn a_client_certificate_of_version_1_works() {
    let folder = TempDir::new().unwrap();
    let mut user = user_of_version_1(&folder);
    let file = kubeconfig(&folder, user.clone(), "");
    works_as_with_kubectl(&file);
    works_as_with_kubectl(&format!("{file}.absent:{file}"));

    user["client-key"] = json!(shared().path("admin.key"));
    let mismatched = diff(&kubeconfig(&folder, user, ""));
    assert!(mismatched.stderr.contains("client-key does not belong to client-certificate"), "{mismatched:?}");
}

/// A SOCKS 5 proxy on loopback, which leads to the API server alone. Returns its address, and each client's login.
fn socks() -> (String, mpsc::Receiver<String>) {
    fn bytes(client: &mut TcpStream, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        client.read_exact(&mut bytes).unwrap();
        bytes
    }
    fn counted(client: &mut TcpStream) -> Vec<u8> {
        let count = bytes(client, 1)[0];
        bytes(client, count.into())
    }
    const WITH_PASSWORD: u8 = 2;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (logins, seen)) = (listener.local_addr().unwrap().to_string(), mpsc::channel());
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            assert_eq!(bytes(&mut client, 1), [5]);
            let method = counted(&mut client).into_iter().max().unwrap();
            client.write_all(&[5, method]).unwrap();
            let mut login = Vec::new();
            if method == WITH_PASSWORD {
                assert_eq!(bytes(&mut client, 1), [1]);
                login = [counted(&mut client), counted(&mut client)].join(&b' ');
                client.write_all(&[1, 0]).unwrap();
            }
            assert_eq!(bytes(&mut client, 10), [&[5, 1, 0, 1, 127, 0, 0, 1][..], &6443_u16.to_be_bytes()].concat());
            logins.send(String::from_utf8(login).unwrap()).unwrap();
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
            splice(&client);
        }
    });
    (address, seen)
}

#[test]
fn a_socks_proxy_works_with_and_without_a_password() {
    let folder = TempDir::new().unwrap();
    let user = user_of_version_1(&folder);
    let (address, seen) = socks();
    for (written, sent) in [("", ""), ("me:p%40ss@", "me p@ss")] {
        let file = kubeconfig(&folder, user.clone(), &format!("socks5://{written}{address}"));
        works_as_with_kubectl(&file);
        seen.try_iter().for_each(drop);
        diff(&file).success();
        assert_eq!(seen.try_recv().as_deref(), Ok(sent));
    }
    let unknown = diff(&kubeconfig(&folder, user, &format!("socks4://me:hunter2@{address}")));
    assert!(unknown.stderr.contains("use http, https or socks5") && !unknown.stderr.contains("hunter2"), "{unknown:?}");
}

#[test]
fn a_credential_plugin_works_or_is_named() {
    let folder = TempDir::new().unwrap();
    let api = "client.authentication.k8s.io/v1";
    let with = |command: &str, script: &str| {
        let exec = json!({
            "apiVersion": api, "interactiveMode": "Never", "command": command, "args": ["-c", script],
            "installHint": "Ask the platform team for cloud-login.",
        });
        kubeconfig(&folder, json!({"exec": exec}), "")
    };
    installed();
    let token = shared().kubectl(&["create", "token", "upgrade-scan", "--namespace=upgrade-scan"]);
    let credential = json!({"apiVersion": api, "kind": "ExecCredential", "status": {"token": token.trim()}});
    works_as_with_kubectl(&with("sh", &format!("echo '{credential}'")));

    for (command, script, message) in [
        ("cloud-login", "", "plugin cloud-login is not installed.\nAsk the platform team for cloud-login."),
        ("sh", "echo hunter2; echo Log in first. >&2; exit 3", "plugin sh failed (exit status: 3). Log in first."),
        ("sh", "echo 'status: [hunter2'", "plugin sh printed something other than an ExecCredential"),
    ] {
        let failed = diff(&with(command, script));
        assert!(
            failed.code == Some(2) && failed.stderr.contains(message) && !failed.stderr.contains("hunter2"),
            "{failed:?}"
        );
    }
}
