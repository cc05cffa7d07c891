//! `narthex top`: who costs what.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use narthex_api::ObjectId;
use narthex_core::cost::top::{self, Order, Readers, View};
use narthex_syntax::yaml;
use serde::Serialize;

use super::explain::cluster::LiveCluster;
use super::{Outcome, files, object, output};
use crate::client::AsUser;

const NAMED_METRICS: usize = 20;

/// Show what each namespace, monitor, target or rule costs its Prometheus.
///
/// For one monitor it names the metrics and labels that weigh most, and prints the metricRelabelings that drop the
/// metrics which no rule and no given dashboard reads. It only reads, with your own permissions. Where those do not reach
/// the servers it goes by the statuses.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  narthex top namespaces
  narthex top -n team-a
  narthex top targets -A --sort-by churn --limit 10
  narthex top servicemonitor/shop -n team-a --dashboard dashboards/")]
pub struct Args {
    /// namespaces, monitors, targets or rules; or one monitor, as in servicemonitor/shop
    #[arg(value_name = "WHAT", default_value = "monitors")]
    what: String,
    /// The monitor's name, where its kind stands alone.
    name: Option<String>,
    /// The namespace [default: that of the context; for `namespaces`, all]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show every namespace.
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The column to sort by [default: series; for `rules`, rule-time]
    #[arg(long, value_name = "COLUMN")]
    sort_by: Option<Column>,
    /// The most rows to show [default: all; for one monitor, 20 metrics and labels]
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
    /// A file or folder of Grafana dashboards, or of ConfigMaps that hold some. What they read is not dropped. Repeat it
    /// for more.
    #[arg(long = "dashboard", value_name = "PATH")]
    dashboards: Vec<PathBuf>,
    /// How to print the result.
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: AsUser,
}

#[derive(Clone, Copy, ValueEnum)]
enum Column {
    Series,
    Samples,
    Churn,
    RuleTime,
    Discovered,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: Args) -> Outcome {
    let view = match &*args.what.to_lowercase() {
        _ if args.name.is_some() => None,
        "namespaces" | "namespace" | "ns" => Some(View::Namespaces),
        "monitors" | "monitor" => Some(View::Monitors),
        "targets" | "target" => Some(View::Targets),
        "rules" | "rule" => Some(View::Rules),
        _ => None,
    };
    match view {
        Some(view) => table(args, view),
        None => one_monitor(args),
    }
}

fn table(args: Args, view: View) -> Outcome {
    if !args.dashboards.is_empty() {
        return Err("--dashboard is for one monitor; name it, as in servicemonitor/shop".into());
    }
    let order = match args.sort_by {
        None if view == View::Rules => Order::RuleTime,
        None | Some(Column::Series) => Order::Series,
        Some(Column::Samples) => Order::Samples,
        Some(Column::Churn) => Order::Churn,
        Some(Column::RuleTime) => Order::RuleTime,
        Some(Column::Discovered) => Order::Discovered,
    };
    let cluster = LiveCluster::connect(args.cluster)?;
    let is_everywhere = args.all_namespaces || view == View::Namespaces;
    let namespace = args.namespace.as_deref().or((!is_everywhere).then(|| cluster.default_namespace()));
    let mut table = top::table(&cluster, view, namespace, order)?;
    table.truncate(args.limit.unwrap_or(usize::MAX));
    print(args.output, &table, table.to_text(), table.notes())
}

fn one_monitor(args: Args) -> Outcome {
    let named = object::kind_and_name(&args.what, args.name.as_deref());
    let (kind, name) = named.and_then(|(word, name)| Some((object::kind(word).filter(|it| it.is_scrape())?, name))).ok_or(
        "name namespaces, monitors, targets or rules; or one ServiceMonitor, PodMonitor, Probe or ScrapeConfig, as in \
         servicemonitor/shop",
    )?;
    if args.all_namespaces || args.sort_by.is_some() {
        return Err("-A and --sort-by are for a table, and not for one monitor".into());
    }
    let readers = read_dashboards(&args.dashboards)?;
    let cluster = LiveCluster::connect(args.cluster)?;
    let id = ObjectId::new(kind, args.namespace.as_deref().unwrap_or(cluster.default_namespace()), name);
    let breakdown = top::breakdown(&cluster, &id, readers, args.limit.unwrap_or(NAMED_METRICS))?;
    print(args.output, &breakdown, breakdown.to_text(), breakdown.notes())
}

fn read_dashboards(paths: &[PathBuf]) -> Result<Readers, Box<dyn Error>> {
    let mut readers = Readers::default();
    for path in paths {
        let mut has_queries = false;
        for path in files::expand(std::slice::from_ref(path))? {
            let (file, name) = (files::open(&path)?, path.display().to_string());
            for document in yaml::documents(&file.text) {
                has_queries |=
                    readers.add_dashboard(&name, &document.map_err(|error| format!("{name}: {error}"))?.value);
            }
        }
        // It would pass for a dashboard that reads nothing.
        if !has_queries {
            return Err(format!("{} has no Prometheus query; give a dashboard's JSON model", path.display()).into());
        }
    }
    Ok(readers)
}

fn print(format: Format, report: &impl Serialize, text: String, notes: Vec<String>) -> Outcome {
    match format {
        Format::Json => output::print(&format!("{}\n", serde_json::to_string_pretty(report)?))?,
        Format::Text => {
            output::print(&text)?;
            notes.into_iter().for_each(output::note);
        }
    }
    Ok(ExitCode::SUCCESS)
}
