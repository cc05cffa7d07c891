//! The command line: one file a command.

mod admission_webhook;
mod crds;
mod dashboards;
mod diff;
mod explain;
mod files;
mod flags;
mod hand_back;
mod installed;
mod lint;
mod object;
mod operator;
mod output;
mod plan;
mod render;
mod test;
mod test_alert;
mod top;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// A command's exit status. An error is printed, and exits with 2.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

/// A Kubernetes operator for Prometheus and Alertmanager.
#[derive(Parser)]
#[command(name = "narthex", version, propagate_version = true, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator, in a cluster or from a kubeconfig.
    Operator(Box<operator::Args>),
    AdmissionWebhook(admission_webhook::Args),
    Render(render::Args),
    Lint(lint::Args),
    Test(test::Args),
    Explain(explain::Args),
    Top(top::Args),
    TestAlert(test_alert::Args),
    Plan(Box<plan::Args>),
    HandBack(hand_back::Args),
    Diff(diff::Args),
    Crds(crds::Args),
    /// Print Grafana dashboards, as JSON or as ConfigMaps.
    Dashboards(dashboards::Args),
    /// Print a shell's completion script.
    #[command(after_help = "Example:\n  source <(narthex completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the program with these arguments, of which the first is the name that it was called by.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let mut arguments: Vec<_> = arguments.into_iter().collect();
    match arguments.first().and_then(|program| Path::new(program).file_stem()?.to_str()) {
        Some("prometheus-config-reloader") => return crate::sidecar::main(arguments),
        // Upstream's binary prints its CRDs by either of these words.
        Some("operator") if arguments.get(1).is_some_and(|word| word == "crds" || word == "full-crds") => {
            arguments.splice(..2, ["narthex".into(), "crds".into()]);
        }
        Some("operator") => drop(arguments.splice(..1, ["narthex".into(), "operator".into()])),
        Some("admission-webhook") => drop(arguments.splice(..1, ["narthex".into(), "admission-webhook".into()])),
        Some("kubectl-narthex") => arguments[0] = "kubectl narthex".into(),
        _ => {}
    }
    let outcome = match Cli::parse_from(flags::normalise(arguments.clone(), &Cli::command())).command {
        Command::Operator(args) => operator::run(*args),
        Command::AdmissionWebhook(args) => admission_webhook::run(args),
        Command::Render(args) => render::run(args),
        Command::Lint(args) => lint::run(args),
        Command::Test(args) => test::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Top(args) => top::run(args),
        Command::TestAlert(args) => test_alert::run(args),
        Command::Plan(args) => plan::run(*args, &arguments[2..]),
        Command::HandBack(args) => hand_back::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Crds(args) => crds::run(args),
        Command::Dashboards(args) => dashboards::run(args),
        Command::Completions { shell } => completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        output::note(format_args!("narthex: {error}"));
        ExitCode::from(2)
    })
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "narthex", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
