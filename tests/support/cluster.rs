//! A cluster of `tests/lab`, and the way into its network.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

use super::{Run, narthex, repository, run, tool};

/// Each cluster has a network of its own, with no route out. Any use of a cluster moves the calling thread into it,
/// and with it the sockets, threads and programs that it then starts.
pub struct Cluster {
    state: PathBuf,
    network: File,
    /// `lab hold`, which removes the cluster when its input closes: so also when the test is killed.
    keeper: Option<Child>,
}

impl Cluster {
    /// A new API server and controller manager, with `crds/` and the RBAC of `manifests/`. Pods stay pending.
    pub fn start() -> Self {
        let cluster = Self::start_empty();
        cluster.install_crds("crds");
        cluster.kubectl(&["create", "-f", "manifests/namespace.yaml", "-f", "manifests/rbac.yaml"]);
        cluster
    }

    /// As [`Self::start`], once for all the tests of this target.
    pub fn shared() -> &'static Self {
        static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);
        CLUSTER.enter();
        &CLUSTER
    }

    /// As [`Self::start`], with nothing installed.
    pub fn start_empty() -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let state = std::env::temp_dir().join(format!("narthex-test-{}-{number}", std::process::id()));
        let mut hold = lab(&state);
        let mut keeper =
            hold.args(["hold", "--api-only"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(keeper.stdout.as_mut().unwrap()).lines().next();
        assert!(said.is_some(), "the cluster did not start: `lab` gave its reason on standard error");
        Self::join(state, Some(keeper))
    }

    /// The cluster with real pods and an installed operator, which `make e2e` starts in `$LAB_STATE`.
    pub fn full() -> &'static Self {
        static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
            let state = std::env::var_os("LAB_STATE").expect("LAB_STATE names no running cluster: use `make e2e`");
            Cluster::join(state.into(), None)
        });
        CLUSTER.enter();
        &CLUSTER
    }

    fn join(state: PathBuf, keeper: Option<Child>) -> Self {
        let pid = run(lab(&state).arg("pid"), "").success();
        let cluster = Self { network: File::open(format!("/proc/{}/ns/net", pid.trim())).unwrap(), state, keeper };
        cluster.enter();
        cluster
    }

    /// Moves this thread into the cluster's network.
    pub fn enter(&self) {
        move_into_link_name_space(self.network.as_fd(), Some(LinkNameSpaceType::Network)).expect("tests need root");
    }

    /// A file in the cluster's folder, which is removed with it: `admin.conf`, `ca.crt`, or one of the test's own.
    pub fn path(&self, name: &str) -> PathBuf {
        self.state.join(name)
    }

    fn as_admin(&self, mut command: Command) -> Command {
        self.enter();
        command.env("KUBECONFIG", self.path("admin.conf")).env("KUBECACHEDIR", self.path("kubectl-cache"));
        command
    }

    /// [`tool`], as the cluster's administrator.
    pub fn tool(&self, program: &str) -> Command {
        self.as_admin(tool(program))
    }

    /// [`narthex`], as the cluster's administrator.
    pub fn narthex(&self) -> Command {
        self.as_admin(narthex())
    }

    /// Runs a command of `tests/lab/lab`, such as `tag FROM TO`.
    #[track_caller]
    pub fn lab(&self, arguments: &[&str]) -> String {
        run(lab(&self.state).args(arguments), "").success()
    }

    /// Kills the API server, and returns once a new one is ready.
    pub fn restart_api_server(&self) {
        self.lab(&["restart-apiserver"]);
    }

    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Run {
        run(self.tool("kubectl").args(arguments), input)
    }

    /// Paths are taken from the top of the repository.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments, "").success()
    }

    /// Applies the CRDs in a file or folder, and waits until they are served.
    pub fn install_crds(&self, path: &str) {
        self.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", path]);
        self.kubectl(&["wait", "--for=condition=Established", "crd", "--all", "--timeout=240s"]);
    }

    /// A port that nothing listens on in this cluster's network, and that no other test is given.
    pub fn free_port(&self) -> u16 {
        // Below the ports that the kernel hands to clients, one of which could take it before the caller does.
        static NEXT: AtomicUsize = AtomicUsize::new(20_000);
        self.enter();
        loop {
            let port = u16::try_from(NEXT.fetch_add(1, Ordering::Relaxed)).unwrap();
            if TcpListener::bind(("0.0.0.0", port)).is_ok() {
                return port;
            }
        }
    }

    /// The body of a 200 answer to a plain GET of `IP:PORT` in the cluster. Another answer is the error, status first.
    pub fn try_http_get(&self, address: &str, path: &str) -> Result<String, String> {
        self.try_http("GET", address, path, "")
    }

    /// As [`Self::try_http_get`], with any method and a body of JSON.
    pub fn try_http(&self, method: &str, address: &str, path: &str, body: &str) -> Result<String, String> {
        self.enter();
        let socket: SocketAddr = address.parse().map_err(|_| format!("{address:?} is not IP:PORT"))?;
        let exchange = || {
            let mut stream = TcpStream::connect_timeout(&socket, Duration::from_secs(5))?;
            stream.set_read_timeout(Some(Duration::from_secs(60)))?;
            // HTTP/1.0, so that the body is neither chunked nor followed by another.
            let content = format!("Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            stream.write_all(format!("{method} {path} HTTP/1.0\r\nHost: {address}\r\n{content}").as_bytes())?;
            let mut answer = String::new();
            stream.read_to_string(&mut answer).map(|_| answer)
        };
        let answer = exchange().map_err(|error| format!("{method} {address}{path}: {error}"))?;
        let (head, body) = answer.split_once("\r\n\r\n").unwrap_or((&answer, ""));
        match head.split(' ').nth(1).unwrap_or("no answer") {
            "200" => Ok(body.into()),
            status => Err(format!("{status} from {address}{path}: {body}")),
        }
    }

    /// Every request of a ServiceAccount so far, oldest first.
    pub fn audit_log(&self) -> Vec<Request> {
        self.audit_log_with("")
    }

    /// Those whose line has this text. A shared cluster's log is too long to decode whole at each look.
    pub(super) fn audit_log_with(&self, text: &str) -> Vec<Request> {
        let log = fs::read_to_string(self.path("log/audit.log")).unwrap_or_default();
        let lines = log.lines().filter(|line| line.contains(text));
        // The last line may be half written.
        lines.filter_map(|line| serde_json::from_str(line).ok()).filter_map(Request::of).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(keeper) = &mut self.keeper {
            // Waiting closes its input.
            keeper.wait().ok();
        }
    }
}

fn lab(state: &Path) -> Command {
    let mut command = tool(repository("tests/lab/lab").to_str().unwrap());
    command.env("LAB_STATE", state);
    command
}

/// A line of the audit log. What a request lacks is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Such as `system:serviceaccount:narthex:narthex`.
    pub user: String,
    /// The pod that its token is bound to, which tells the users of one ServiceAccount apart.
    pub credential: String,
    pub verb: String,
    /// As RBAC names it: `secrets`, `prometheuses/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub code: u64,
    /// When it arrived, in RFC 3339, which sorts as text.
    pub time: String,
}

impl Request {
    fn of(event: Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        let resource = [&object["resource"], &object["subresource"]].into_iter().filter_map(Value::as_str);
        // A watch is logged when it starts and again when it ends.
        let is_repeat =
            event["verb"] == "watch" && event["stage"] == "ResponseComplete" && event["responseStatus"]["code"] == 200;
        (!is_repeat).then(|| Self {
            user: text(&event["user"]["username"]),
            credential: text(&event["user"]["extra"]["authentication.kubernetes.io/pod-name"][0]),
            verb: text(&event["verb"]),
            resource: resource.collect::<Vec<_>>().join("/"),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            time: text(&event["requestReceivedTimestamp"]),
        })
    }

    /// Whether it asks to change something, other than a Lease or by asking what it may do.
    pub fn is_write(&self) -> bool {
        let is_routine = self.resource == "leases" || self.resource.starts_with("selfsubject");
        !is_routine && !["get", "list", "watch"].contains(&self.verb.as_str())
    }
}
