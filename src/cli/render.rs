//! `narthex render`: what the operator would write, with no cluster.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use narthex_api::ObjectId;
use narthex_core::config::mask::mask;
use narthex_core::index::{Index, Unlisted, admit};
use narthex_core::options::Options;
use narthex_core::plan::{self, Plan, Role};
use narthex_core::silences::Goal;
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::{json, yaml};

use super::flags::OptionFlags;
use super::{Outcome, output};
use crate::cli::files;

/// Print the objects that the operator would write for these manifests.
///
/// Problems go to standard error. Exits with 1 when an object was rejected, and with 2 when the input cannot be read.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  narthex render examples/quickstart --config")]
pub struct Args {
    /// Files, folders, or - for standard input.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none.
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Print prometheus.yaml, rule files and alertmanager.yaml in place of the objects that hold them, and silences.
    #[arg(long)]
    config: bool,
    /// With --config, leave passwords and tokens unmasked.
    #[arg(long, requires = "config")]
    show_secrets: bool,
    #[command(flatten)]
    options: OptionFlags,
}

pub fn run(args: Args) -> Outcome {
    let options = Options::from(args.options);
    let mut index = Index::new(&options.controller_id, Unlisted::Missing);
    let mut has_errors = false;
    let mut report = |subject: &dyn std::fmt::Display, found: &Diagnostic| {
        has_errors |= found.is_error();
        let severity = if found.is_error() { "error" } else { "warning" };
        output::note(format_args!("{severity}[{}]: {subject}: {found}", found.code));
    };

    files::visit(&args.paths, |mut manifest| {
        let diagnostics = admit(&mut manifest.object, &args.namespace);
        for found in &diagnostics {
            report(&format_args!("{}: {}", manifest.origin.file.name, json::title(&manifest.object)), found);
        }
        if !diagnostics.iter().any(Diagnostic::is_error) {
            index.add_object(&manifest.object);
        }
    })?;
    index.assume_auth_secrets();
    if index.workloads().next().is_none() {
        output::note(
            "nothing to render: the input has no valid Prometheus, PrometheusAgent, Alertmanager or ThanosRuler",
        );
    }

    let secrets = (!args.show_secrets).then(|| index.sources.secret_texts());
    let mut has_service = HashSet::new();
    for (id, plan) in plan::plan_all(&index, &options) {
        for (object, found) in plan.findings(id) {
            if object == id { report(id, found) } else { report(&format_args!("{object} (for {id})"), found) }
        }
        if args.config {
            output::print(&configuration(id, &plan, secrets.as_deref())?)?;
            output::print(&silences(id, &index))?;
        } else if index.workload(id).is_some_and(|workload| workload.as_ref().is_ok_and(|workload| workload.paused())) {
            output::note(format_args!("{id} is paused, so nothing is written for it"));
        } else if plan.is_complete {
            let is_first = has_service.insert((id.kind, &id.namespace));
            for generated in plan.objects.iter().filter(|object| is_first || object.role != Role::Service) {
                output::print(&format!("---\n{}", yaml::to_string(&generated.to_object())))?;
            }
        }
    }
    Ok(ExitCode::from(u8::from(has_errors)))
}

/// Each file as a YAML document under a comment that names it.
fn configuration(
    workload: &ObjectId,
    plan: &Plan,
    secrets: Option<&[&str]>,
) -> Result<String, Box<dyn std::error::Error>> {
    let mut printed = String::new();
    for (name, mut text) in plan.files() {
        // A rule file holds nothing from a Secret.
        if let Some(secrets) = secrets.filter(|_| ["prometheus.yaml", "alertmanager.yaml"].contains(&name.as_str())) {
            let mut config = yaml::parse_config(&text)?;
            mask(&mut config, secrets);
            text = yaml::to_string(&config);
        }
        writeln!(printed, "---\n# {workload}: {name}\n{}", text.trim_end_matches('\n'))?;
    }
    Ok(printed)
}

/// An Alertmanager's, as `amtool silence import` takes them.
fn silences(workload: &ObjectId, index: &Index) -> String {
    let goal = index.inputs(workload).and_then(|inputs| Goal::new(&inputs.ok()?, false));
    let all = Vec::from_iter(goal.iter().flat_map(Goal::silences).map(|(id, it)| it.to_json(&id.to_string())));
    if all.is_empty() {
        String::new()
    } else {
        format!("---\n# {workload}: silences\n{:#}\n", serde_json::Value::from(all))
    }
}
