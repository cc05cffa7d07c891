//! Where a release's objects are written, for SARIF.

use std::collections::HashMap;
use std::path::Path;

use narthex_core::sarif::Location;
use narthex_syntax::json::name;
use narthex_syntax::manifest::{Cursor, Locator, Manifest, Origin};

/// Finds the lines of fields.
#[derive(Default)]
pub struct Lines {
    locator: Locator,
    cursor: Cursor,
}

impl Lines {
    pub fn locate(&mut self, origin: &Origin, path: &str) -> Location {
        let (line, _) = self.cursor.line_and_column(&origin.file, self.locator.locate(origin, path).start);
        Location { file: origin.file.name.clone(), line, column: 1 }
    }
}

#[derive(Default)]
pub struct Locations {
    lines: Lines,
    pub by_name: HashMap<String, Location>,
}

impl Locations {
    pub fn add(&mut self, manifest: &Manifest) {
        // Locations go by name alone. No finding is about these kinds, and they often share the name of one that is.
        let is_subject = !["ServiceAccount", "Service", "RoleBinding", "ClusterRoleBinding"]
            .iter()
            .any(|kind| manifest.object["kind"] == *kind);
        if is_subject && !self.by_name.contains_key(name(&manifest.object)) {
            self.by_name.insert(name(&manifest.object).to_owned(), self.lines.locate(&manifest.origin, "kind"));
        }
    }

    /// Turns lines of what `helm template` printed into the templates that it names above them.
    pub fn in_chart(mut self, chart: &Path, printed: &str) -> HashMap<String, Location> {
        let template =
            |(text, line): (&str, usize)| Some((line, chart.join(text.strip_prefix("# Source: ")?.split_once('/')?.1)));
        let templates: Vec<_> = printed.lines().zip(1..).filter_map(template).collect();
        let whole = if chart.is_dir() { chart.join("Chart.yaml") } else { chart.to_owned() };
        for location in self.by_name.values_mut() {
            let above = templates.iter().rfind(|(line, _)| *line < location.line);
            // The templates of a packed chart or dependency are no files of the repository.
            *location = top_of(above.map(|(_, file)| file).filter(|file| file.is_file()).unwrap_or(&whole));
        }
        self.by_name
    }
}

pub fn top_of(file: &Path) -> Location {
    Location { file: file.display().to_string(), line: 1, column: 1 }
}
