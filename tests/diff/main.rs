//! `narthex diff`, from files and from a real API server.

mod areas;
mod cluster;
mod dependencies;
mod generate;
mod kubeconfigs;
mod monitoring;
mod notify;
mod reports;
mod server;
mod sources;
mod steps;
#[path = "../support/mod.rs"]
pub mod support;

use std::path::Path;

use serde_json::Value;
use support::{Run, items};

const OLD: &str = "tests/diff/fixtures/old";
const NEW: &str = "tests/diff/fixtures/new";
const STORED: &str = "tests/diff/fixtures/stored.yaml";

/// The command, with the programs of the lab on its `PATH`.
fn command(arguments: &[&str]) -> std::process::Command {
    let mut command = support::tool(env!("CARGO_BIN_EXE_narthex"));
    command.env_remove("KUBERNETES_SERVICE_HOST").env_remove("NARTHEX_NOTIFY").arg("diff").args(arguments);
    command
}

fn diff(arguments: &[&str]) -> Run {
    support::run(&mut command(arguments), "")
}

#[track_caller]
fn report(arguments: &[&str]) -> Value {
    let run = diff(&[arguments, &["-o", "json"]].concat());
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"))
}

fn line(finding: &Value, fields: &[&str]) -> String {
    let words = fields.iter().map(|field| finding[field].as_str().unwrap()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// The changes of an area, or of all for "", one a line and sorted.
fn changes(report: &Value, area: &str) -> Vec<String> {
    let wanted = items(&report["changes"]).iter().filter(|change| area.is_empty() || change["area"] == area);
    let mut lines: Vec<_> = wanted.map(|change| line(change, &["severity", "rule", "subject", "path"])).collect();
    lines.sort();
    lines
}

fn objects(report: &Value) -> Vec<String> {
    items(&report["objects"]).iter().map(|object| line(object, &["name", "outcome", "path"])).collect()
}

/// Writes a file under a folder, and returns its path.
fn write(folder: impl AsRef<Path>, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.as_ref().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path.to_str().unwrap().into()
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(support::repository("tests/diff/fixtures").join(name)).unwrap()
}
