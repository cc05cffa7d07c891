//! The findings, for people and for machines.

use std::collections::HashMap;
use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde_json::{Value, json};

use super::source::Excerpt;
use super::{Finding, Report};
use crate::advice::fold::{FOLD_FROM, gist};
use crate::sarif;

/// Wide enough that no excerpt is cut again.
const TERMINAL_WIDTH: usize = 300;

impl Report {
    pub fn errors(&self) -> usize {
        self.findings.iter().filter(|finding| finding.diagnostic.is_error()).count()
    }

    pub fn warnings(&self) -> usize {
        self.findings.len() - self.errors()
    }

    pub fn text(&self, is_coloured: bool, folds: bool) -> String {
        let renderer = if is_coloured { Renderer::styled() } else { Renderer::plain() }.term_width(TERMINAL_WIDTH);
        let mut alike = HashMap::<_, Vec<_>>::new();
        for finding in self.findings.iter().filter(|finding| folds && !finding.diagnostic.is_error()) {
            alike.entry(gist(&finding.diagnostic)).or_default().push(finding);
        }
        let findings = self.findings.iter().filter_map(|finding| {
            let group =
                match alike.get(&gist(&finding.diagnostic)).filter(|all| all.len() >= FOLD_FROM).map(Vec::as_slice) {
                    Some([first, rest @ ..]) if std::ptr::eq(*first, finding) => {
                        finding.annotated().element(Level::NOTE.message(printable(&folded(rest))))
                    }
                    Some(_) => return None,
                    None => finding.annotated(),
                };
            Some(renderer.render(&[group]) + "\n\n")
        });
        findings.chain([self.summary()]).collect()
    }

    pub fn json(&self) -> String {
        let report = json!({
            "files": self.files,
            "objects": self.objects,
            "errors": self.errors(),
            "warnings": self.warnings(),
            "findings": self.findings.iter().map(Finding::json).collect::<Vec<_>>(),
        });
        format!("{report:#}\n")
    }

    pub fn sarif(&self) -> String {
        sarif::log("lint", &self.findings.iter().map(Finding::sarif).collect::<Vec<_>>())
    }

    /// Workflow commands, which GitHub Actions shows on the lines of a pull request.
    pub fn github(&self) -> String {
        let data = |text: &str| printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"));
        let mut commands = String::new();
        for finding @ Finding { diagnostic, place, .. } in &self.findings {
            let level = if diagnostic.is_error() { "error" } else { "warning" };
            let file = data(place.file.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
            let (line, column, code, message) = (place.line, place.column, diagnostic.code, data(&finding.sentence()));
            let _ = writeln!(commands, "::{level} file={file},line={line},col={column},title={code}::{message}");
        }
        commands + &self.summary()
    }

    fn summary(&self) -> String {
        let counts =
            [(self.objects, "object"), (self.files, "file"), (self.errors(), "error"), (self.warnings(), "warning")];
        let [objects, files, errors, warnings] =
            counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
        format!("{objects} in {files}: {errors}, {warnings}\n")
    }
}

fn folded(repeats: &[&Finding]) -> String {
    let places = repeats.iter().take(FOLD_FROM).map(|it| format!("{}:{}", it.place.file, it.place.line));
    let rest = if repeats.len() > FOLD_FROM { ", ... (--no-fold shows all)" } else { "" };
    format!("the same {} more times: {}{rest}", repeats.len(), places.collect::<Vec<_>>().join(", "))
}

impl Finding {
    /// The object, the field and what is wrong, in one line.
    fn sentence(&self) -> String {
        let object = if self.object.is_empty() { String::new() } else { format!("{}: ", self.object) };
        let selected_by = self.selected_by().map(|selected_by| format!(" ({selected_by})"));
        format!("{object}{}{}", self.diagnostic, selected_by.unwrap_or_default())
    }

    fn selected_by(&self) -> Option<String> {
        Some(match self.workloads.split_first()? {
            (only, []) => format!("as selected by {only}"),
            (first, others) => format!("as selected by {first} and {} more", others.len()),
        })
    }

    fn annotated(&self) -> Group<'_> {
        let Self { diagnostic, place, .. } = self;
        let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
        let parts = [&self.object, &diagnostic.path, &diagnostic.message].map(String::as_str);
        let title = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ");
        let group = Group::with_title(level.primary_title(title).id(diagnostic.code.to_string()));
        let file = printable(&place.file);
        // The library counts the column in the excerpt, which only works where that starts its line.
        let starts_line = |excerpt: &Excerpt| excerpt.text[..excerpt.mark.start].chars().count() + 1 == place.column;
        let origin = Origin::path(file.clone()).line(place.line).char_column(place.column);
        let origin = (!place.excerpt.as_ref().is_some_and(starts_line)).then_some(origin);
        let snippet = place.excerpt.as_ref().map(|excerpt| {
            let snippet = Snippet::source(excerpt.text.as_str()).path(origin.is_none().then_some(file));
            snippet.line_start(place.line).annotation(AnnotationKind::Primary.span(excerpt.mark.clone()))
        });
        let help = diagnostic.hint.as_deref().map(|hint| Level::HELP.message(printable(hint)));
        let note = self.selected_by().map(|selected_by| Level::NOTE.message(printable(&selected_by)));
        group.elements(origin).elements(snippet).elements(help).elements(note)
    }

    fn json(&self) -> Value {
        let Self { diagnostic, place, .. } = self;
        json!({
            "severity": diagnostic.severity,
            "code": diagnostic.code,
            "file": place.file,
            "line": place.line,
            "column": place.column,
            "object": self.object,
            "path": diagnostic.path,
            "message": diagnostic.message,
            "hint": diagnostic.hint,
            "workloads": self.workloads.iter().map(ToString::to_string).collect::<Vec<_>>(),
        })
    }

    fn sarif(&self) -> sarif::Finding {
        let Self { diagnostic, place, .. } = self;
        let object = if self.object.is_empty() { &place.file } else { &self.object };
        sarif::Finding {
            rule: diagnostic.code.to_string(),
            rule_description: format!("{}: see narthex's docs/troubleshooting.md", diagnostic.code),
            level: if diagnostic.is_error() { sarif::Level::Error } else { sarif::Level::Warning },
            message: self.sentence(),
            subject: format!("{object} {}", diagnostic.path).trim_end().into(),
            location: sarif::Location { file: place.file.clone(), line: place.line, column: place.column },
            suppressed: None,
        }
    }
}

/// A manifest's text must not steer the terminal. `annotate_snippets` escapes only titles and excerpts.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
