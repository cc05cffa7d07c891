//! One problem with one object, as a condition, an Event, an admission answer or a terminal message shows it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An error rejects its object; with a warning the object is still used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

/// The kind of a problem. Users match on these names, so they never change; `docs/troubleshooting.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Code {
    // The document and its schema.
    InvalidYaml,
    UnknownKind,
    UnknownField,
    SchemaViolation,
    // A value.
    InvalidValue,
    InvalidDuration,
    InvalidUrl,
    InvalidRegex,
    InvalidLabelName,
    InvalidSelector,
    InvalidRelabeling,
    InvalidPromQL,
    InvalidTemplate,
    InvalidMatcher,
    // Fields taken together.
    MissingField,
    ConflictingFields,
    DuplicateName,
    UnknownName,
    TimeoutOverInterval,
    // What an object refers to.
    MissingReference,
    InvalidReference,
    UnreadableReference,
    // What the workload allows.
    UnsupportedVersion,
    Forbidden,
    NameTooLong,
    TooLarge,
    PolicyViolation,
    OverBudget,
    // What runs in place of an object.
    RefusedByServer,
    KeptRevision,
    Waiting,
    // Traps. These come last.
    Deprecated,
    NoEffect,
    NotSelected,
    SelectsEverything,
    UnknownPort,
    TwoReplicas,
    VersionMismatch,
    SharedCredentials,
    AlwaysFires,
    EmptyResult,
    ShortRange,
    RateOfAggregate,
    MissingLabel,
    ValueInLabel,
    Overwritten,
    WrongOnShards,
    DuplicateRule,
    Unrouted,
    NeverMatches,
    DuplicateTargets,
    OneShard,
    NoAlertmanager,
    CannotStart,
    VolumeOwner,
    BreaksObjects,
}

impl Code {
    /// Whether it is advice, on which nothing else depends, so that it can be silenced.
    pub fn is_trap(self) -> bool {
        self >= Self::Deprecated
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A problem with a field. Whoever holds it knows the object. It never contains a secret value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    /// From the object's root, as in `spec.endpoints[0].interval`.
    pub path: String,
    pub message: String,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

impl Diagnostic {
    pub fn error(code: Code, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, code, path: path.into(), message: message.into(), hint: None }
    }

    pub fn warning(code: Code, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self::error(code, path, message).into_warning()
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether it is a warning that can be silenced.
    pub fn is_advice(&self) -> bool {
        !self.is_error() && self.code.is_trap()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, "; {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Diagnostic {}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_code() {
        let (_, source) = include_str!("diagnostic.rs").split_once("pub enum Code {").unwrap();
        let variants = source.lines().take_while(|line| *line != "}").filter_map(|line| line.trim().strip_suffix(','));
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/troubleshooting.md")).unwrap();
        let (_, table) = manual.split_once("## Diagnostic codes").unwrap();
        let listed = table.lines().filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0));
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(variants));
    }
}
