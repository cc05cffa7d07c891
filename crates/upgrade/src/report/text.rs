//! The report in a terminal.

use anstyle::{AnsiColor, Style};

use super::view::{Group, Object, View};
use crate::change::Severity;

const PATHS_SHOWN: usize = 3;
const ENTRIES_SHOWN: usize = 12;
const OBJECTS_SHOWN: usize = 50;

struct Page {
    text: String,
    all: bool,
    coloured: bool,
}

pub fn render(view: &View, all: bool, coloured: bool) -> String {
    let mut page = Page { text: String::new(), all, coloured };
    let (plain, bold) = (Style::new(), Style::new().bold());
    view.releases.iter().for_each(|release| page.line(0, bold, release));
    for group in view.groups.iter().filter(|group| all || !group.quiet) {
        page.group(group);
    }
    if !view.objects.is_empty() {
        page.heading(bold, "Objects");
        let hits = view.objects.iter().filter(|object| is_hit(object)).count();
        page.some(2, &view.objects, hits.max(OBJECTS_SHOWN), |page, object| {
            let remark = object.remark.as_ref().map(|remark| format!(" ({remark})")).unwrap_or_default();
            page.line(2, plain, &format!("{}: {}{remark}", object.subject, object.outcome.id()));
            page.some(6, &object.problems, limit(is_hit(object), PATHS_SHOWN), |page, problem| {
                page.line(6, plain, problem)
            });
        });
    }
    if !view.steps.is_empty() {
        page.heading(bold, "Steps");
        for (step, number) in view.steps.iter().zip(1..) {
            page.line(2, plain, &format!("{number}. {}", step.text));
            step.commands.iter().for_each(|command| page.line(7, plain, command));
        }
        page.heading(bold, if view.rollback.open { "The way back stays open." } else { "The way back closes" });
        view.rollback.reasons.iter().for_each(|reason| page.line(2, plain, reason));
    }
    page.heading(colour(if view.failed { Severity::Breaking } else { Severity::Info }), &view.summary);
    view.notes.iter().for_each(|note| page.line(0, plain, note));
    if !all && view.groups.iter().any(|group| group.quiet) {
        page.line(0, plain.dimmed(), "--all lists every change.");
    }
    page.text
}

fn is_hit(object: &Object) -> bool {
    object.verdict.is_hit() && object.verdict.accepted.is_none()
}

/// What breaks is never folded away.
fn limit(breaks: bool, usual: usize) -> usize {
    if breaks { usize::MAX } else { usual }
}

fn colour(severity: Severity) -> Style {
    let colour = match severity {
        Severity::Critical | Severity::Breaking => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Info => AnsiColor::Green,
    };
    colour.on_default().bold()
}

impl Page {
    /// Control characters from the input must not reach the terminal.
    fn line(&mut self, indent: usize, style: Style, text: &str) {
        let style = if self.coloured { style } else { Style::new() };
        self.text += &format!("{:indent$}{style}{}{style:#}\n", "", text.replace(char::is_control, " "));
    }

    fn heading(&mut self, style: Style, text: &str) {
        self.text.push('\n');
        self.line(0, style, text);
    }

    fn some<T>(&mut self, indent: usize, items: &[T], limit: usize, show: impl Fn(&mut Self, &T)) {
        let shown = if self.all || items.len().saturating_sub(limit) == 1 { items.len() } else { limit };
        items.iter().take(shown).for_each(|item| show(self, item));
        if items.len() > shown {
            self.line(indent, Style::new().dimmed(), &format!("and {} more", items.len() - shown));
        }
    }

    fn group(&mut self, group: &Group) {
        self.heading(
            colour(group.severity),
            &format!("{}: {} {} ({})", group.label, group.area, group.rule, group.count),
        );
        self.line(2, Style::new().dimmed(), group.accepted.unwrap_or(group.reason));
        if !group.quiet {
            self.line(2, Style::new().dimmed(), &format!("To do: {}", group.advice));
        }
        let breaks = group.severity >= Severity::Breaking;
        self.some(2, &group.entries, limit(breaks, ENTRIES_SHOWN), |page, entry| match entry.paths.as_slice() {
            [path] => page.line(2, Style::new(), &format!("- {} {path}: {}", entry.subject, entry.message)),
            paths => {
                page.line(2, Style::new(), &format!("- {}: {}", entry.subject, entry.message));
                page.some(6, paths, limit(breaks, PATHS_SHOWN), |page, path| page.line(6, Style::new(), path));
            }
        });
    }
}
