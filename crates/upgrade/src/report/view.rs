//! A report as people read it: like changes folded together, the worst first.

use serde::Serialize;

use super::Report;
use crate::change::{Change, Severity};
use crate::objects::{Outcome, Verdict};
use crate::steps::Rollback;

#[derive(Serialize)]
pub struct View<'a> {
    pub releases: Vec<String>,
    pub failed: bool,
    /// The whole report in a sentence or two.
    pub summary: String,
    pub groups: Vec<Group<'a>>,
    /// Those that are not plainly fine.
    pub objects: Vec<Object<'a>>,
    pub rollback: &'a Rollback,
    pub steps: Vec<Step<'a>>,
    pub notes: &'a [String],
}

#[derive(Serialize)]
pub struct Step<'a> {
    pub text: &'a str,
    pub commands: Vec<String>,
}

/// The changes of one kind.
#[derive(Serialize)]
pub struct Group<'a> {
    pub label: &'static str,
    pub severity: Severity,
    /// Whether it needs no attention.
    pub quiet: bool,
    pub area: &'static str,
    pub rule: String,
    pub reason: &'static str,
    pub advice: &'static str,
    pub accepted: Option<&'a str>,
    pub count: usize,
    pub entries: Vec<Entry<'a>>,
}

/// The same change, at each of these paths.
#[derive(Serialize)]
pub struct Entry<'a> {
    pub subject: &'a str,
    pub message: &'a str,
    pub paths: Vec<&'a str>,
}

#[derive(Serialize)]
pub struct Object<'a> {
    pub subject: String,
    pub outcome: Outcome,
    pub problems: Vec<String>,
    pub remark: Option<String>,
    #[serde(skip)]
    pub verdict: &'a Verdict,
}

impl<'a> View<'a> {
    pub fn new(report: &'a Report) -> Self {
        let mut objects: Vec<_> =
            report.objects.iter().filter(|object| !object.problems.is_empty()).map(Object::new).collect();
        objects.sort_by_key(|object| (object.remark.is_some(), object.outcome));
        Self {
            releases: report.releases.iter().map(ToString::to_string).collect(),
            failed: report.failed,
            summary: summary(report),
            groups: groups(&report.changes),
            objects,
            rollback: &report.rollback,
            steps: report.steps.iter().map(|step| Step { text: &step.text, commands: step.lines() }).collect(),
            notes: &report.notes,
        }
    }
}

impl<'a> Object<'a> {
    pub fn new(verdict: &'a Verdict) -> Self {
        let problems =
            verdict.problems.iter().map(|problem| format!("{} {}", problem.path, problem.message).trim().into());
        let remark = match &verdict.accepted {
            Some(reason) => Some(format!("accepted: {reason}")),
            None => verdict.already_refused.then(|| "the old release refuses it too".into()),
        };
        Self { subject: verdict.subject(), outcome: verdict.outcome, problems: problems.collect(), remark, verdict }
    }
}

fn groups(changes: &[Change]) -> Vec<Group<'_>> {
    let mut sorted: Vec<_> = changes.iter().collect();
    let kind = |change: &Change| {
        let rule = change.rule;
        (
            change.accepted.clone(),
            std::cmp::Reverse(rule.severity),
            !change.certain && change.is_breaking(),
            rule.area,
            rule.name,
        )
    };
    sorted.sort_by_cached_key(|change| (kind(change), &change.subject, &change.message));
    let mut groups = Vec::new();
    for group in sorted.chunk_by(|a, b| kind(a) == kind(b)) {
        let (first, rule) = (group[0], group[0].rule);
        let entries = group.chunk_by(|a, b| (&a.subject, &a.message) == (&b.subject, &b.message)).map(|same| Entry {
            subject: &same[0].subject,
            message: &same[0].message,
            paths: same.iter().map(|change| change.path.as_str()).filter(|path| !path.is_empty()).collect(),
        });
        groups.push(Group {
            label: if first.accepted.is_some() { "accepted" } else { first.label() },
            severity: if first.accepted.is_some() { Severity::Info } else { rule.severity },
            quiet: first.accepted.is_some() || rule.severity == Severity::Info,
            area: rule.area,
            rule: rule.id(),
            reason: rule.reason,
            advice: rule.advice,
            accepted: first.accepted.as_deref(),
            count: group.len(),
            entries: entries.collect(),
        });
    }
    groups
}

fn summary(report: &Report) -> String {
    let tally = |labels: &[&str], found: Vec<&str>| {
        let counts = labels.iter().map(|label| (found.iter().filter(|each| *each == label).count(), label));
        let counts: Vec<_> =
            counts.filter(|(count, _)| *count > 0).map(|(count, label)| format!("{count} {label}")).collect();
        if counts.is_empty() { "none".into() } else { counts.join(", ") }
    };
    let changes = report.changes.iter().map(|change| change.accepted.as_ref().map_or(change.label(), |_| "accepted"));
    let labels = ["critical", "breaking", "possibly breaking", "warning", "info", "accepted"];
    let mut summary = format!("Changes: {}.", tally(&labels, changes.collect()));
    if report.judged_objects {
        let outcomes = [Outcome::VersionNotServed, Outcome::Refused, Outcome::Pruned, Outcome::Ok].map(Outcome::id);
        summary += &format!(
            " Objects: {}.",
            tally(&outcomes, report.objects.iter().map(|object| object.outcome.id()).collect())
        );
    }
    summary
}
