//! Running programs: ours, and those that `tests/lab` installs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// A path from the top of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The binary under test, which sees no cluster unless it is made by [`super::Cluster::narthex`].
pub fn narthex() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_narthex"));
    command.current_dir(repository("")).env("KUBECONFIG", "/dev/null").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

/// `promtool`, `promtool2`, `amtool`, `kubectl`, `helm` or `kustomize`, installed at first use, or any other program.
pub fn tool(program: &str) -> Command {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let folders = run(Command::new(repository("tests/lab/lab")).arg("install"), "").success();
        format!("{}:{}", folders.trim(), std::env::var("PATH").unwrap_or_default())
    });
    let mut command = Command::new(program);
    command.current_dir(repository("")).env("PATH", &*PATH).env("KUBECONFIG", "/dev/null");
    // They are Go programs, and most end too soon to need a garbage collection.
    command.env("GOGC", "400");
    command
}

/// How a program ended.
#[derive(Debug)]
pub struct Run {
    pub command: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// The output of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{} failed:\n{}{}", self.command, self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a program to its end, with `input` on its standard input.
pub fn run(command: &mut Command, input: &str) -> Run {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let name = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A program may well end without reading its input.
        scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Run { command: name, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
