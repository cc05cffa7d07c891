//! The sidecar: it turns mounted Secrets and ConfigMaps into the files that the server reads, and has it reload them.
//!
//! It takes the flags of upstream's `prometheus-config-reloader`, so either can run in a pod that the other's operator
//! made. Configurations are streamed, and its memory does not depend on their size.

mod changes;
mod expand;
mod inputs;
mod output;
mod redact;
mod sign_in;
mod status;
mod sync;
mod trigger;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use narthex_syntax::duration::{self, period};
use tracing::{error, info};

use self::expand::Variables;
use self::inputs::Sources;
use self::output::Output;
use self::status::Status;
use self::sync::Files;
use crate::process::{logging, on_termination, until_set};

/// Reloads Prometheus, Alertmanager or Thanos Ruler when its files change.
#[derive(Parser)]
#[command(name = "prometheus-config-reloader", version, args_override_self = true)]
struct Flags {
    /// The configuration, plain or gzipped
    #[arg(long, value_name = "FILE")]
    config_file: Option<OsString>,
    /// Where to write it, with $(NAME) replaced for each environment variable that is set
    #[arg(long, value_name = "FILE")]
    config_envsubst_file: Option<OsString>,
    /// A folder whose files the server reads itself; may be repeated
    #[arg(long, value_name = "FOLDER")]
    watched_dir: Vec<PathBuf>,
    /// The variable whose trailing digits become STATEFULSET_ORDINAL_NUMBER
    #[arg(long, value_name = "NAME", default_value = "POD_NAME")]
    statefulset_ordinal_from_envvar: String,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    trigger: trigger::Trigger,
    /// Where to serve /healthz, /metrics and /status
    #[arg(long, value_name = "[HOST]:PORT")]
    listen_address: Option<String>,
    /// TLS settings for that, in Prometheus's format
    #[arg(long, value_name = "FILE")]
    web_config_file: Option<OsString>,
    #[arg(long = "auto-gomemlimit-ratio", hide = true)]
    _memory_limit_ratio: Option<f64>,
    #[command(flatten)]
    logging: logging::Flags,
}

#[derive(Clone, Copy, clap::Args)]
struct Pace {
    /// How often to look even though no change was signalled; 0 writes the configuration once and exits
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = duration::go)]
    watch_interval: Duration,
    /// How long the files must be still before a reload, so that one update of several volumes is one reload
    #[arg(long, value_name = "DURATION", default_value = "50ms", value_parser = duration::go)]
    delay_interval: Duration,
    /// The longest wait between attempts while the server does not answer
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = period)]
    retry_interval: Duration,
}

/// Runs the sidecar with these arguments, of which the first is the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let flags = Flags::parse_from(arguments);
    logging::init(flags.logging);
    match run(flags) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error!(%error, "giving up");
            ExitCode::FAILURE
        }
    }
}

fn run(flags: Flags) -> Result<(), Box<dyn std::error::Error>> {
    let path = |flag: Option<OsString>| flag.filter(|path| !path.is_empty()).map(PathBuf::from);
    let config = path(flags.config_file);
    let files = Files {
        output: config.as_ref().and(path(flags.config_envsubst_file)).map(Output::new),
        sources: Sources { config, folders: flags.watched_dir },
        variables: Variables::from_environment(&flags.statefulset_ordinal_from_envvar),
    };
    if flags.pace.watch_interval.is_zero() {
        files.write_once()?;
        info!("the configuration is in place");
        return Ok(());
    }

    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let stopping = on_termination()?;
        let status = Arc::<Status>::default();
        if let Some(address) = flags.listen_address.filter(|address| !address.is_empty()) {
            let for_server = flags.trigger.sign_in.clone().routes();
            tokio::spawn(status.clone().serve(address, path(flags.web_config_file), for_server));
        }
        info!(version = env!("CARGO_PKG_VERSION"), "watching for changes");
        tokio::select! {
            () = sync::run(files, flags.trigger, flags.pace, status) => {}
            () = until_set(stopping) => {}
        }
        Ok(())
    });
    // Files are replaced atomically, so one that is half written need not be waited for.
    runtime.shutdown_background();
    outcome
}
