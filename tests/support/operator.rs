//! The operator as a process beside the cluster, with a ServiceAccount's rights.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Cluster, Request, eventually};

/// Killed with the value. Its log is shown when the test fails.
pub struct Operator<'a> {
    cluster: &'a Cluster,
    child: Child,
    log: PathBuf,
    credential: String,
    /// Of its web listener.
    pub address: String,
}

impl Cluster {
    /// Runs `narthex operator` under the ServiceAccount of `manifests/`, and waits until it is ready.
    pub fn operator(&self, flags: &[&str]) -> Operator<'_> {
        let mut operator = self.spawn_operator("narthex/narthex", flags, |_, _| {});
        operator.wait_until_ready();
        operator
    }

    /// Starts it under any ServiceAccount (`namespace/name`), and does not wait. `adjust` may change the command, and
    /// the `cluster` entry of its kubeconfig, to put a proxy in between.
    pub fn spawn_operator(
        &self,
        account: &str,
        flags: &[&str],
        adjust: impl FnOnce(&mut Command, &mut Value),
    ) -> Operator<'_> {
        let (namespace, name) = account.split_once('/').expect("an account is namespace/name");
        let port = self.free_port();
        let credential = format!("operator-{}-{port}", std::process::id());
        let token = self.token_of_pod(namespace, name, &credential);
        let address = format!("127.0.0.1:{port}");
        let [kubeconfig, log] = ["conf", "log"].map(|suffix| self.path(&format!("operator-{port}.{suffix}")));

        let mut command = self.narthex();
        command.arg("operator").arg(format!("--web.listen-address={address}")).args(flags);
        let output = File::create(&log).unwrap();
        command.env("KUBECONFIG", &kubeconfig).stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        let mut server = json!({"server": "https://127.0.0.1:6443", "certificate-authority": self.path("ca.crt")});
        adjust(&mut command, &mut server);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [{"name": "operator", "user": {"token": token.trim()}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "operator", "namespace": namespace}}],
        });
        fs::write(kubeconfig, config.to_string()).unwrap();
        Operator { cluster: self, child: command.spawn().unwrap(), log, credential, address }
    }

    /// The audit log names the pod that a token is bound to, in every version of Kubernetes. This one never runs.
    fn token_of_pod(&self, namespace: &str, account: &str, pod: &str) -> String {
        let restricted = json!({
            "runAsNonRoot": true, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        let container = json!({"name": "none", "image": "none", "securityContext": restricted});
        let spec = json!({"serviceAccountName": account, "schedulerName": "none", "containers": [container]});
        let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}, "spec": spec}).to_string();
        self.try_kubectl(&["--namespace", namespace, "create", "-f", "-"], &object).success();
        let bound = ["--bound-object-kind=Pod", "--bound-object-name", pod, "--duration=24h"];
        self.kubectl(&[&["--namespace", namespace, "create", "token", account], &bound[..]].concat())
    }
}

impl Operator<'_> {
    /// Asks over plain HTTP, so not for an operator that serves TLS.
    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        eventually("the operator is ready", || {
            assert_eq!(self.exit_status(), None, "the operator ended");
            self.try_http_get("/readyz")
        });
    }

    pub fn try_http_get(&self, path: &str) -> Result<String, String> {
        self.cluster.try_http_get(&self.address, path)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The requests of this very process so far.
    pub fn requests(&self) -> Vec<Request> {
        let mentions = self.cluster.audit_log_with(&self.credential);
        mentions.into_iter().filter(|request| request.credential == self.credential).collect()
    }

    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Sends SIGTERM, and waits for its end.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        eventually("the operator ends", || self.exit_status())
    }

    /// Sends SIGKILL, and waits for its end.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }
}

impl Drop for Operator<'_> {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the operator's log\n{}", lines[lines.len().saturating_sub(60)..].join("\n"));
        }
    }
}
