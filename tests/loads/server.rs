//! A real Prometheus or Alertmanager, in the network of a lab cluster, which has no route out.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Child;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::judge::{Judge, parse};
use crate::support::{Cluster, eventually};

/// The only address in what a server loads. It answers every request with an empty page.
pub const MOCK: &str = "127.0.0.1:9100";

fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::start_empty();
        let mock = TcpListener::bind(MOCK).unwrap();
        std::thread::spawn(move || {
            for mut stream in mock.incoming().flatten() {
                let answer = b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n";
                stream.read(&mut [0; 8192]).and_then(|_| stream.write_all(answer)).ok();
            }
        });
        cluster
    });
    &CLUSTER
}

pub struct Server {
    pub judge: &'static Judge,
    pub address: String,
    folder: TempDir,
    process: Child,
}

impl Server {
    /// The server of the same release as a promtool or an amtool.
    pub fn start(judge: &'static Judge) -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", cluster().free_port()));
        let program = judge.program.replace("promtool", "prometheus").replace("amtool", "alertmanager");
        let (config, flags) = match &*program {
            "alertmanager" => {
                ("{route: {receiver: a}, receivers: [{name: a}]}", ["--storage.path=data", "--cluster.listen-address="])
            }
            _ => ("{}", ["--storage.tsdb.path=data", "--web.enable-lifecycle"]),
        };
        fs::write(folder.path().join("config.yaml"), config).unwrap();
        let mut command = cluster().tool("setpriv");
        // It ends with the test, and sees none of the machine's proxies or clusters.
        let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, it)| it).unwrap().to_owned();
        command.env_clear().env("PATH", path).arg("--pdeathsig=KILL");
        // Debian's Alertmanager reads its templates from /usr/share, and the lab unpacks them elsewhere.
        let script =
            r#"mount --bind "$(dirname "$(realpath "$(command -v "$0")")")/../share" /usr/share && exec "$0" "$@""#;
        command.args(["unshare", "--mount", "sh", "-c", script, &program]).args(flags);
        command.args(["--config.file=config.yaml", "--log.level=error", &format!("--web.listen-address={address}")]);
        command.current_dir(&folder).stderr(File::create(folder.path().join("log")).unwrap());
        let mut server = Self { judge, address, process: command.spawn().unwrap(), folder };
        eventually("the server is ready", || {
            assert!(server.process.try_wait().unwrap().is_none(), "{program} ended:\n{}", server.log());
            server.request("GET", "/-/ready", "")
        });
        server
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The end of its log.
    pub fn log(&self) -> String {
        let log = fs::read_to_string(self.folder().join("log")).unwrap();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    pub fn request(&self, method: &str, path: &str, body: &str) -> Result<String, String> {
        cluster().try_http(method, &self.address, path, body)
    }

    pub fn get(&self, path: &str) -> Result<Value, String> {
        serde_json::from_str(&self.request("GET", path, "")?).map_err(|error| error.to_string())
    }

    pub fn reload(&self, text: &str) -> Result<(), String> {
        fs::write(self.folder().join("config.yaml"), text).unwrap();
        self.request("POST", "/-/reload", "").map(drop)
    }

    /// Reloads, and returns the configuration as the server then prints it, with its secrets hidden.
    pub fn load(&self, text: &str) -> Result<Value, String> {
        self.reload(text)?;
        let printed = match &*self.judge.program {
            "amtool" => self.get("/api/v2/status")?["config"]["original"].take(),
            _ => self.get("/api/v1/status/config")?["data"]["yaml"].take(),
        };
        Ok(parse(printed.as_str().unwrap()))
    }

    /// [`Self::load`] for text that nobody has checked. It may crash the server, even after the reload.
    pub fn try_out(&mut self, text: &str) -> Result<Value, String> {
        self.load(text).or_else(|why| {
            if why.starts_with("500 ") {
                return Err(why);
            }
            *self = Self::start(self.judge);
            self.load(text)
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
