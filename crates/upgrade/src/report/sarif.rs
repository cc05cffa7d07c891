//! The report for code scanning: all that is worse than information.

use narthex_core::sarif::{self, Finding, Level, Location};

use super::Report;
use super::view::Object;
use crate::change::Severity;

pub fn render(report: &Report) -> String {
    // GitHub refuses a whole log for one finding without a file. So general findings point at the first object, or at
    // the new release's name if no release is in files.
    let source = report.releases.first().map_or("", |sides| &sides.new.source);
    let source = Location { file: source.into(), line: 1, column: 1 };
    let fallback = report.locations.values().min_by_key(|location| (&location.file, location.line)).unwrap_or(&source);
    let changes = report.changes.iter().filter(|change| change.rule.severity > Severity::Info).map(|change| {
        let subject = format!("{} {}", change.subject, change.path).trim_end().to_owned();
        // A monitoring resource goes by its kind and namespace too.
        let name = change.subject.rsplit('/').next().unwrap_or_default();
        Finding {
            rule: format!("{}/{}", change.rule.area, change.rule.id()),
            rule_description: change.rule.reason.into(),
            level: if change.is_breaking() { Level::Error } else { Level::Warning },
            message: format!("{subject}: {} ({}). {}", change.message, change.label(), change.rule.advice),
            subject,
            location: report.locations.get(&change.subject).or(report.locations.get(name)).unwrap_or(fallback).clone(),
            suppressed: change.accepted.clone(),
        }
    });
    let objects = report.objects.iter().filter(|verdict| !verdict.problems.is_empty()).map(|verdict| Finding {
        rule: format!("object/{}", verdict.outcome.id()),
        rule_description: "What the new CRDs do to a stored object.".into(),
        level: if verdict.is_hit() { Level::Error } else { Level::Note },
        message: format!("{}: {}", verdict.subject(), Object::new(verdict).problems.join("; ")),
        subject: verdict.subject(),
        location: verdict.location.as_ref().unwrap_or(fallback).clone(),
        suppressed: verdict.accepted.clone(),
    });
    sarif::log("diff", &changes.chain(objects).collect::<Vec<_>>())
}
