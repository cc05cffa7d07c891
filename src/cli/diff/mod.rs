//! `narthex diff`: what an operator's upgrade breaks.

mod choices;
mod notify;
mod source;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use narthex_syntax::yaml;
use narthex_upgrade::gate::Accepted;
use narthex_upgrade::report::Report;
use narthex_upgrade::{Comparison, Metrics, Stored};

use self::choices::{FailOn, Format};
use self::notify::Target;
pub use self::source::manifests;
use self::source::{Cluster, Helm, Lines, Reader, Result, Source};
use super::{Outcome, output};
use crate::cli::files;
use crate::client;

const HELP: &str = "\
Sources:
  PATH                    manifests, an OLM bundle, a Helm chart, a Kustomize folder, or narthex render's output
  helm:CHART[@VERSION]    a chart in a repository or registry
  git:REVISION:PATH       any of those at a revision
  cluster:[CONTEXT]       what is installed; against a folder of releases, every operator that both have

Examples:
  narthex diff v1.27/ v1.30/ --objects manifests/
  narthex diff cluster:production candidates/ --cluster -o html > report.html
  narthex diff git:v1.4.0:config/default config/default --accept accepted.yaml
  narthex diff git:origin/main:monitoring monitoring/

Exit status: 0 if nothing breaks, 1 if something does, 2 for an error.";

/// Show what an upgrade of any operator changes, and which of your objects it breaks.
///
/// Two sets of monitoring resources are compared by their behaviour: jobs, targets, rules, routes and restarts.
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// The release that runs now
    old: String,
    /// The release to upgrade to
    new: String,
    /// Judge the objects in this file or folder under the new CRDs
    #[arg(long, value_name = "PATH")]
    objects: Vec<PathBuf>,
    /// Judge the objects in a cluster: that of --context, or of OLD, or the current one
    #[arg(long)]
    cluster: bool,
    /// What the old release serves at /metrics
    #[arg(long, value_name = "FILE", requires = "new_metrics")]
    old_metrics: Option<PathBuf>,
    /// What the new release serves at /metrics
    #[arg(long, value_name = "FILE", requires = "old_metrics")]
    new_metrics: Option<PathBuf>,
    /// The repository of git: sources
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    repository: PathBuf,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// In text, list harmless changes too, and cut no list short
    #[arg(long)]
    all: bool,
    /// What makes the exit status 1
    #[arg(long, value_name = "LEVEL", default_value = "breaking")]
    fail_on: FailOn,
    /// A file of findings that do not count
    #[arg(long, value_name = "FILE")]
    accept: Option<PathBuf>,
    /// Post a summary to slack=URL or dingtalk=URL. $NARTHEX_DINGTALK_SECRET signs for DingTalk
    #[arg(long, value_name = "WEBHOOK", env = "NARTHEX_NOTIFY", hide_env_values = true)]
    notify: Vec<String>,
    #[command(flatten)]
    charts: Charts,
    #[command(flatten)]
    connection: client::Cluster,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Helm")]
struct Charts {
    /// Values for both charts
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Further values for the old chart
    #[arg(long, value_name = "FILE")]
    old_values: Vec<PathBuf>,
    /// Further values for the new chart
    #[arg(long, value_name = "FILE")]
    new_values: Vec<PathBuf>,
    /// A value for both charts
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The name that the chart is installed under
    #[arg(long, value_name = "NAME", default_value = "release")]
    release_name: String,
    /// The namespace that the chart is installed in, and that of monitoring resources that name none
    #[arg(short, long)]
    namespace: Option<String>,
}

pub fn run(args: Args) -> Outcome {
    if args.fail_on == FailOn::Objects && !args.judges_objects() {
        return Err("--fail-on objects needs --objects or --cluster".into());
    }
    let secret = std::env::var("NARTHEX_DINGTALK_SECRET").ok();
    let targets =
        args.notify.iter().filter(|target| !target.is_empty()).map(|target| Ok(Target::parse(target, secret.clone())?));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    let accepted = args.accept.as_deref().map(accepted).transpose()?.unwrap_or_default();

    let mut report = args.report()?;
    accepted.apply(&mut report);
    report.failed = args.fail_on.fails(&report);
    output::print(&args.output.render(&report, args.all, output::is_coloured())?)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let failures: Vec<_> = targets.iter().filter_map(|target| runtime.block_on(target.post(&report)).err()).collect();
    if failures.is_empty() { Ok(ExitCode::from(u8::from(report.failed))) } else { Err(failures.join("; ").into()) }
}

impl Args {
    fn judges_objects(&self) -> bool {
        self.cluster || !self.objects.is_empty()
    }

    fn source(&self, text: &str) -> Source {
        match Source::from(text) {
            Source::Cluster(None) => Source::Cluster(self.connection.context.clone()),
            source => source,
        }
    }

    fn reader<'a>(&'a self, own_values: &'a [PathBuf]) -> Reader<'a> {
        let Charts { values, set, release_name, namespace, .. } = &self.charts;
        let values = values.iter().chain(own_values).collect();
        Reader {
            helm: Helm { release_name, namespace: namespace.as_deref(), values, set },
            repository: &self.repository,
            kubeconfig: self.connection.kubeconfig.as_deref(),
            needs_lines: self.output == Format::Sarif,
        }
    }

    fn comparisons(&self, notes: &mut Vec<String>) -> Result<Vec<Comparison>> {
        let (old, new) = (self.source(&self.old), self.source(&self.new));
        let reader = self.reader(&self.charts.new_values);
        let candidates = match old {
            Source::Cluster(_) => reader.candidates(&new, notes)?,
            _ => vec![reader.read(&new, notes)?],
        };
        let old = self.reader(&self.charts.old_values).read(&old, notes)?;
        let mut comparisons = Vec::new();
        for candidate in &candidates {
            match Comparison::new(&old, candidate, self.charts.namespace.as_deref().unwrap_or("default")) {
                Some(comparison) => comparisons.push(comparison),
                None => notes.push(format!("Not installed, so not compared: {}.", candidate.label)),
            }
        }
        if comparisons.is_empty() {
            return Err(format!("{} and {} share no CRD or workload; check the context", self.old, self.new).into());
        }
        Ok(comparisons)
    }

    fn report(&self) -> Result<Report> {
        let dumps = match self.old_metrics.as_deref().zip(self.new_metrics.as_deref()) {
            Some((old, new)) => Some([metrics(old)?, metrics(new)?]),
            None => None,
        };
        let mut notes = Vec::new();
        let mut comparisons = self.comparisons(&mut notes)?;
        let cluster = self.cluster.then(|| self.cluster_of_objects()).transpose()?;
        let mut crds = cluster.as_ref().map(Cluster::crds).transpose()?.unwrap_or_default();
        if self.cluster {
            comparisons.iter_mut().for_each(|comparison| comparison.learn_installed(&crds));
        }
        crds.retain(|crd| {
            let name = crd["metadata"]["name"].as_str().unwrap_or_default();
            comparisons.iter().any(|comparison| comparison.defines(name))
                || dumps.is_some() && name == "prometheusrules.monitoring.coreos.com"
        });

        let mut stored = Stored::new(&comparisons, self.judges_objects(), dumps);
        let lines = RefCell::new(Lines::default());
        let needs_lines = self.output == Format::Sarif;
        files::visit(&self.objects, |manifest| {
            stored.add(manifest.object, &|path| needs_lines.then(|| lines.borrow_mut().locate(&manifest.origin, path)));
        })?;
        if let Some(cluster) = cluster {
            cluster.stored_objects(&crds, &mut |object| stored.add(object, &|_| None))?;
        }
        let mut report = stored.into_report(&self.kubectl_flags());
        report.notes.extend(notes);
        Ok(report)
    }

    /// The context of the cluster that is to be upgraded.
    fn context(&self) -> Option<String> {
        match (&self.connection.context, self.source(&self.old)) {
            (None, Source::Cluster(context)) => context,
            (context, _) => context.clone(),
        }
    }

    fn cluster_of_objects(&self) -> Result<Cluster> {
        Cluster::connect(self.connection.kubeconfig.as_deref(), self.context().as_deref())
    }

    fn kubectl_flags(&self) -> Vec<String> {
        let kubeconfig = self.connection.kubeconfig.as_ref().map(|file| format!("--kubeconfig={}", file.display()));
        kubeconfig.into_iter().chain(self.context().map(|context| format!("--context={context}"))).collect()
    }
}

fn metrics(path: &Path) -> Result<Metrics> {
    Metrics::parse(&files::open(path)?.text).map_err(|error| format!("{}: {error}", path.display()).into())
}

fn accepted(path: &Path) -> Result<Accepted> {
    let document = yaml::parse_config(&files::open(path)?.text).map_err(|error| error.to_string());
    document
        .and_then(|document| Accepted::parse(&document))
        .map_err(|error| format!("{}: {error}", path.display()).into())
}
