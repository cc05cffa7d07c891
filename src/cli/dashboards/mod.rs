//! `narthex dashboards`

mod alerts;
mod catalog;
mod cost;
mod grafana;
mod operator;
mod targets;

use std::process::ExitCode;

use clap::ValueEnum;
use narthex_syntax::yaml;

use self::catalog::Dashboard;
use super::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  narthex dashboards targets > targets.json
  narthex dashboards -o configmap | kubectl apply --namespace grafana -f -")]
pub struct Args {
    /// The one to print [default: all, one after the other]
    dashboard: Option<Dashboard>,
    #[arg(short, long, value_name = "FORMAT", default_value = "json")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// To import into Grafana
    Json,
    /// ConfigMaps with the label that Grafana's sidecar looks for
    Configmap,
}

pub fn run(args: Args) -> super::Outcome {
    let chosen = if args.dashboard.is_some() { args.dashboard.as_slice() } else { Dashboard::value_variants() };
    for dashboard in chosen {
        output::print(&match args.output {
            Format::Json => dashboard.to_json(),
            Format::Configmap => format!("---\n{}", yaml::to_string(&dashboard.to_config_map())),
        })?;
    }
    Ok(ExitCode::SUCCESS)
}
