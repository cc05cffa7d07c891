//! A chart's dependencies, which are seldom committed. They are fetched into a copy, so the user's files stay as they are.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::Result;
use super::tools::output;

pub struct Completed {
    _root: TempDir,
    pub chart: PathBuf,
}

/// A copy of the chart with the dependencies that its lock file names. None if it has them already.
pub fn complete(chart: &Path) -> Result<Option<Completed>> {
    if !chart.is_dir() {
        return Ok(None);
    }
    let chart = chart.canonicalize()?;
    let table = output(Command::new("helm").args(["dependency", "list", "--max-col-width=4096"]).arg(&chart))?;
    let table = String::from_utf8(table)?;
    // The columns are the name, the version, the repository and the status.
    let rows = table.lines().skip(1).map(|row| row.split('\t').map(str::trim).collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|row| row.len() >= 4 && !row[2].is_empty()).collect();
    if !rows.iter().any(|row| ["missing", "wrong version"].contains(&row[3])) {
        return Ok(None);
    }

    let root = TempDir::new()?;
    let files = root.path().join("files");
    let copy = under(&files, &chart);
    copy_top(&chart, &copy)?;
    // Helm honours a lock file only for repositories that were added, so they are added to a copy of the user's list.
    let repositories = root.path().join("repositories.yaml");
    let own = String::from_utf8(output(Command::new("helm").args(["env", "HELM_REPOSITORY_CONFIG"]))?)?;
    if Path::new(own.trim()).is_file() {
        fs::copy(own.trim(), &repositories)?;
    }
    let helm = || {
        let mut helm = Command::new("helm");
        helm.env("HELM_REPOSITORY_CONFIG", &repositories).env("HELM_REPOSITORY_CACHE", root.path().join("cache"));
        helm
    };
    let failed = |error| format!("cannot fetch the chart's dependencies: {error}");
    for (number, repository) in rows.iter().map(|row| row[2].trim_end_matches('/')).enumerate() {
        if let Some(folder) = repository.strip_prefix("file://") {
            link(&chart.join(folder), &files)?;
        } else if repository.starts_with("http") && !is_listed(repository, &repositories) {
            output(helm().args(["repo", "add", "--", &format!("narthex-{number}"), repository])).map_err(failed)?;
        }
    }
    output(helm().args(["dependency", "build"]).arg(&copy)).map_err(failed)?;
    Ok(Some(Completed { _root: root, chart: copy }))
}

/// An entry of the user's may hold the password for it.
fn is_listed(repository: &str, list: &Path) -> bool {
    let list = fs::read_to_string(list).unwrap_or_default();
    list.split_whitespace().any(|word| word.trim_matches(['"', '\'']).trim_end_matches('/') == repository)
}

/// An absolute path as it would be if `root` were the top of the file system.
fn under(root: &Path, path: &Path) -> PathBuf {
    let mut relative = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => relative.push(name),
            Component::ParentDir => _ = relative.pop(),
            _ => {}
        }
    }
    root.join(relative)
}

/// Copies what Helm may write to, which is the files at the top and in `charts`. Other folders are linked.
fn copy_top(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        match from.is_dir() {
            true if name == "charts" => copy_top(&from, &to)?,
            false if from.is_file() => _ = fs::copy(from, to)?,
            _ => symlink(from, to)?,
        }
    }
    Ok(())
}

/// Lets the copy find a dependency by the same relative path.
fn link(dependency: &Path, root: &Path) -> std::io::Result<()> {
    let link = under(root, dependency);
    if !link.exists() {
        fs::create_dir_all(link.parent().unwrap_or(root))?;
        symlink(dependency, link)?;
    }
    Ok(())
}
