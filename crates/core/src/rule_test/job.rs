//! One test file under one workload: what promtool is to run, and the verdict.

use std::fmt;
use std::sync::Arc;

use narthex_api::{Kind, ObjectId, Resource};
use narthex_syntax::version::Version;
use serde_json::Value;

use super::evaluator::{Evaluator, Intervals};
use super::manifests::Manifests;
use super::rules::RuleFile;
use super::suite::{Suite, to_text};
use super::{receivers, transcript};
use crate::config::rules::RuleSettings;
use crate::config::rules::overrides::{OverrideSet, OverrideSettings};
use crate::index::Inputs;
use crate::lint;
use crate::lint::report::printable;

/// The one of a job's files that promtool is called with.
pub const TEST_FILE: &str = "narthex-test.yaml";

pub struct Job<'s> {
    suite: &'s Suite,
    workload: Option<(ObjectId, Version)>,
    features: Vec<String>,
    rule_files: Vec<RuleFile>,
    /// The test file for promtool. `None` where the rules would not run, so that there is nothing to test.
    document: Option<Value>,
    /// Whether promtool has run, and found nothing wrong.
    is_confirmed: bool,
    failures: Vec<String>,
    /// What the verdict rests on, and the user may not expect.
    notes: Vec<String>,
}

impl<'s> Job<'s> {
    pub(super) fn failed(suite: &'s Suite, failures: Vec<String>) -> Self {
        let (features, rule_files, notes) = Default::default();
        Self { suite, workload: None, features, rule_files, document: None, is_confirmed: false, failures, notes }
    }

    pub(super) fn new(suite: &'s Suite, manifests: &Manifests, inputs: Option<&Inputs>) -> Self {
        let workload = inputs.map(|inputs| (inputs.workload.resource.id.clone(), inputs.workload.version));
        let mut job = Self { workload, ..Self::failed(suite, Vec::new()) };
        let evaluator = match inputs.map(|inputs| Evaluator::new(inputs, manifests)).transpose() {
            Ok(evaluator) => evaluator.unwrap_or_default(),
            Err(failure) => return Self { failures: vec![failure], ..job },
        };
        job.render(manifests, inputs, &evaluator);
        if !job.failures.is_empty() {
            return job;
        }
        job.document = Some(suite.for_promtool(&job.rule_files, &evaluator));
        job.features.clone_from(&evaluator.features);
        job.note_unknown_alerts();
        job.notes.extend(suite.idle_tests().map(|place| format!("{place}: this test expects nothing")));
        let groups = job.rule_files.iter().flat_map(|file| &file.groups);
        if let Some(Intervals { shortest, longest }) =
            evaluator.intervals(groups).filter(|it| it.shortest != it.longest)
        {
            job.notes
                .push(format!("the groups run every {shortest} to {longest}, and promtool runs all at one interval"));
        }
        let (failures, notes) = receivers::check(&suite.expectations, manifests, inputs, &evaluator);
        job.notes.extend(notes);
        Self { failures, ..job }
    }

    fn render(&mut self, manifests: &Manifests, inputs: Option<&Inputs>, evaluator: &Evaluator) {
        let plain = manifests.plain_files.iter().map(Arc::as_ref).enumerate();
        self.rule_files.extend(plain.map(|(number, file)| RuleFile::plain(number, file)));
        for file in manifests.plain_files.iter().filter(|_| inputs.is_some()) {
            self.notes
                .push(format!("{} is no PrometheusRule, so no selector or enforced label applies to it", file.name));
        }
        let index = &manifests.known.index;
        let settings = OverrideSettings {
            rules: inputs.and_then(|it| lint::rules::settings(&it.workload)).unwrap_or_else(RuleSettings::lenient),
            home: self.workload.as_ref().map(|(id, _)| id.namespace.clone()),
        };
        let is_selected =
            |object: &&Arc<Resource>| self.workload.as_ref().is_none_or(|(id, _)| manifests.selects(id, object));
        let version = self.workload.as_ref().map_or(Version::ANY, |(_, version)| *version);
        let selected = index.of_kind(Kind::AlertOverride, None).filter(is_selected);
        let (overrides, errors) = OverrideSet::checked(selected, settings, version, &index.sources);
        self.failures.extend(errors.iter().map(|(id, error)| manifests.describe(id, error)));
        for rule in manifests.rules() {
            if self.workload.as_ref().is_some_and(|(id, _)| !manifests.selects(id, rule)) {
                self.notes.push(format!("{} is left out: this workload does not select it", rule.id));
                continue;
            }
            let (number, offset) = (self.rule_files.len(), evaluator.query_offset.as_deref());
            match RuleFile::rendered(number, rule, inputs, offset, &overrides, manifests) {
                Ok(mut file) => {
                    self.notes.append(&mut file.notes);
                    self.rule_files.push(file);
                }
                Err(failures) => self.failures.extend(failures),
            }
        }
    }

    /// A misspelt alert never fires, so a test that expects silence would pass for ever.
    fn note_unknown_alerts(&mut self) {
        let names = || self.rule_files.iter().flat_map(|file| &file.background).map(|(name, _)| name.as_str());
        for (path, alert) in self.suite.alerts().filter(|(_, alert)| names().all(|name| name != alert)) {
            let meant = narthex_schema::closest(&alert, names()).map(|meant| format!("; did you mean {meant}?"));
            let place = self.suite.place(&format!("{path}.alertname"));
            self.notes.push(format!("{place}: no rule is named {alert}{}", meant.unwrap_or_default()));
        }
    }

    pub fn can_run(&self) -> bool {
        self.document.is_some()
    }

    /// What to put into promtool's folder, by name.
    pub fn files(&self) -> impl Iterator<Item = (&str, String)> {
        let test = self.document.iter().map(|document| (TEST_FILE, to_text(document)));
        test.chain(self.rule_files.iter().map(|file| (&*file.name, file.text.clone())))
    }

    /// For promtool's `--enable-feature`.
    pub fn features(&self) -> &[String] {
        &self.features
    }

    /// `output` is all that promtool printed, and `promtool` its version.
    pub fn take_answer(&mut self, has_passed: bool, output: &str, promtool: Option<Version>) {
        self.is_confirmed = has_passed;
        if let (Some((id, version)), Some(promtool)) = (&self.workload, promtool)
            && id.kind == Kind::Prometheus
            && version.major != promtool.major
        {
            self.notes.push(format!("promtool is {promtool} and the workload {version}, whose results can differ"));
        }
        let Some(document) = self.document.as_ref().filter(|_| !has_passed) else { return };
        let mut said = transcript::reword(output, self.suite, document, &self.rule_files);
        let is_named = |name: &str| ["alertname", "rule"].iter().any(|key| output.contains(&format!("{key}: {name},")));
        let background = self.rule_files.iter().flat_map(|file| &file.background).filter(|(name, _)| is_named(name));
        said.extend(background.flat_map(|(_, lines)| lines.clone()));
        self.failures.splice(..0, said);
    }

    pub fn has_passed(&self) -> bool {
        self.is_confirmed && self.failures.is_empty()
    }
}

impl fmt::Display for Job<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let under = match &self.workload {
            Some((id, _)) => format!(" under {id}"),
            None if self.can_run() => " with no workload".into(),
            None => String::new(),
        };
        writeln!(f, "{} {}{under}", if self.has_passed() { "ok  " } else { "FAIL" }, printable(self.suite.name()))?;
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        self.failures.iter().cloned().chain(notes).try_for_each(|line| writeln!(f, "  {}", printable(&line)))
    }
}
