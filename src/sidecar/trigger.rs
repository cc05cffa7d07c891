//! Asking the server to reload, and learning whether it did.

use std::fs;
use std::time::Duration;

use http::{Method, StatusCode};
use jiff::Timestamp;
use narthex_core::protocol::{Cause, REFUSED_AFTER_SIGNAL};
use narthex_syntax::duration::period;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use url::Url;

use super::redact::redact;
use super::sign_in::SignIn;
use crate::web::client;

const ANSWER_BYTES: usize = 256 * 1024;
/// Linux keeps this much of a process's name.
const NAME_BYTES: usize = 15;

#[derive(clap::Args)]
pub struct Trigger {
    /// How to ask for a reload
    #[arg(long, value_name = "METHOD", default_value = "http")]
    reload_method: ReloadMethod,
    /// What to POST to, for the http method
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:9090/-/reload")]
    reload_url: Url,
    /// The process to send SIGHUP to, for the signal method
    #[arg(long, value_name = "NAME", default_value = "prometheus")]
    process_executable_name: String,
    /// Where the outcome of a signal shows
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:9090/api/v1/status/runtimeinfo")]
    runtimeinfo_url: Url,
    /// How long a reload may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = period)]
    reload_timeout: Duration,
    #[command(flatten)]
    pub sign_in: SignIn,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReloadMethod {
    Http,
    Signal,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The server is not running: not yet, or not any more.
    #[error("{0}")]
    Down(String),
    /// It runs, and has not said what it thinks of the files.
    #[error("{0}")]
    Busy(String),
    /// It read the files, and refused them.
    #[error("{0}")]
    Refused(String),
    /// It cannot be asked, for a reason that has nothing to do with what the files say.
    #[error("{0}")]
    Broken(String),
}

impl Fault {
    /// `None` for what passes by itself, and so is reported as no failure.
    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Down(_) | Self::Busy(_) => None,
            Self::Refused(_) => Some(Cause::Refused),
            Self::Broken(_) => Some(Cause::Other),
        }
    }
}

impl Trigger {
    pub async fn reload(&self) -> Result<(), Fault> {
        match self.reload_method {
            ReloadMethod::Http => self.ask(Method::POST, &self.reload_url).await.map(drop),
            ReloadMethod::Signal => self.signal().await,
        }
    }

    async fn ask(&self, method: Method, url: &Url) -> Result<bytes::Bytes, Fault> {
        let is_reload = method == Method::POST;
        let url = &self.sign_in.url(url).map_err(Fault::Broken)?;
        match client::request(method, url, self.reload_timeout, ANSWER_BYTES).await {
            Ok((status, body)) if status.is_success() => Ok(body),
            Ok((StatusCode::SERVICE_UNAVAILABLE, _)) => Err(Fault::Busy("the server is not ready".into())),
            Ok((status, body)) => {
                let answer = format!("{status}: {}", redact(&String::from_utf8_lossy(&body)));
                let is_refusal = is_reload && status == StatusCode::INTERNAL_SERVER_ERROR;
                Err(if is_refusal { Fault::Refused(answer) } else { Fault::Broken(answer) })
            }
            Err(error @ client::Error::Unreachable(_)) => Err(Fault::Down(error.to_string())),
            Err(error) => Err(Fault::Busy(error.to_string())),
        }
    }

    async fn signal(&self) -> Result<(), Fault> {
        // That it answers also shows that it has its handler for SIGHUP, which would otherwise kill it.
        let (was_fine, before) = self.last_reload().await?;
        // The time of a reload is in whole seconds, so two within one second could not be told apart.
        let into_second = Timestamp::now().duration_since(before).unsigned_abs();
        sleep(Duration::from_secs(1).saturating_sub(into_second)).await;

        let name = &self.process_executable_name;
        let process = find_process(name).ok_or_else(|| {
            Fault::Broken(format!("no process is called {name}; does the pod share its process namespace?"))
        })?;
        kill_process(process, Signal::HUP).map_err(|error| Fault::Broken(format!("cannot signal {name}: {error}")))?;

        let signalled = Instant::now();
        loop {
            sleep((signalled.elapsed() / 2).clamp(Duration::from_millis(20), Duration::from_secs(1))).await;
            let is_late = signalled.elapsed() > self.reload_timeout;
            match self.last_reload().await? {
                (true, time) if time > before => return Ok(()),
                // After an earlier failure, another looks just like a reload that is still running.
                (false, _) if was_fine || is_late => {
                    return Err(Fault::Refused(REFUSED_AFTER_SIGNAL.into()));
                }
                _ if is_late => return Err(Fault::Busy("the server has not reloaded after SIGHUP".into())),
                _ => {}
            }
        }
    }

    /// Whether the last reload succeeded, and when one last did.
    async fn last_reload(&self) -> Result<(bool, Timestamp), Fault> {
        let answer: Value =
            serde_json::from_slice(&self.ask(Method::GET, &self.runtimeinfo_url).await?).unwrap_or_default();
        let time = answer["data"]["lastConfigTime"].as_str().and_then(|time| time.parse().ok());
        let found = answer["data"]["reloadConfigSuccess"].as_bool().zip(time);
        found.ok_or_else(|| Fault::Broken("--runtimeinfo-url does not answer as Prometheus does".into()))
    }
}

fn find_process(name: &str) -> Option<Pid> {
    let name = name.as_bytes().get(..NAME_BYTES).unwrap_or(name.as_bytes());
    fs::read_dir("/proc").ok()?.flatten().find_map(|entry| {
        let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        (fs::read(entry.path().join("comm")).ok()?.trim_ascii_end() == name).then_some(process)
    })
}
