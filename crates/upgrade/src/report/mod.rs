//! The result of a comparison, and the forms in which it is printed.

mod page;
mod sarif;
mod text;
mod view;

use std::collections::HashMap;

use narthex_core::sarif::Location;
use serde::Serialize;

pub use self::page::escape_markdown;
pub use self::view::View;
use super::change::Change;
use super::contents::Release;
use super::objects::Verdict;
use super::steps::{Rollback, Step};

#[derive(Default, Serialize)]
pub struct Report {
    pub releases: Vec<Sides>,
    /// Whether the gate fails.
    pub failed: bool,
    pub changes: Vec<Change>,
    pub objects: Vec<Verdict>,
    pub rollback: Rollback,
    pub steps: Vec<Step>,
    /// What could not be checked, and the like.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub judged_objects: bool,
    #[serde(skip)]
    pub locations: HashMap<String, Location>,
}

#[derive(Serialize)]
pub struct Sides {
    old: Side,
    new: Side,
}

#[derive(Serialize)]
struct Side {
    source: String,
    version: Option<String>,
}

impl Sides {
    pub fn new(old: &Release, new: &Release) -> Self {
        let side = |release: &Release| Side {
            source: release.label.clone(),
            version: release.version.map(|version| version.to_string()),
        };
        Self { old: side(old), new: side(new) }
    }
}

impl std::fmt::Display for Sides {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [old, new] = [&self.old, &self.new].map(|Side { source, version }| match version {
            Some(version) => format!("{source} ({version})"),
            None => source.clone(),
        });
        write!(f, "{old} -> {new}")
    }
}

impl Report {
    /// Leaves out harmless changes and folds long lists of warnings, unless `all` is set. The other formats are whole.
    pub fn to_text(&self, all: bool, coloured: bool) -> String {
        text::render(&View::new(self), all, coloured)
    }

    pub fn to_markdown(&self) -> Result<String, handlebars::RenderError> {
        page::markdown(&View::new(self))
    }

    pub fn to_html(&self) -> Result<String, handlebars::RenderError> {
        page::html(&View::new(self))
    }

    pub fn to_sarif(&self) -> String {
        sarif::render(self)
    }
}
