//! One upgrade or several, from the releases to the report.

use narthex_core::behaviour::parts::Action;
use narthex_syntax::json::{name, text};
use serde_json::Value;

use super::alerts::{self, PrometheusRule};
use super::change::{Change, Log, some_of};
use super::contents::{CRD, Release};
use super::metrics::{self, Metrics};
use super::objects::{Judge, Verdict};
use super::report::{Report, Sides};
use super::steps::{Script, Upgrade};
use super::{behaviour, crd, installed, monitoring, rbac, version, webhook, workload};

/// One operator before and after.
pub struct Comparison {
    pub old: Release,
    pub new: Release,
    /// That of monitoring resources that name none.
    namespace: String,
    /// The old release's CRDs that the examined cluster lacks.
    absent: Vec<String>,
}

impl Comparison {
    /// Narrows a cluster to the operator of the other side. None if the cluster does not run that operator.
    pub fn new(old: &Release, new: &Release, namespace: &str) -> Option<Self> {
        let (mut old, mut new) = match (old.read_kinds.is_some(), new.read_kinds.is_some()) {
            (true, true) => (installed::operators(old), installed::operators(new)),
            (true, false) => (installed::counterpart(old, new)?, new.clone()),
            (false, true) => (old.clone(), installed::counterpart(new, old)?),
            (false, false) => (old.clone(), new.clone()),
        };
        old.objects.retain(|object| new.knows(text(&object["kind"])));
        new.objects.retain(|object| old.knows(text(&object["kind"])));
        Some(Self { old, new, namespace: namespace.into(), absent: Vec::new() })
    }

    pub fn defines(&self, crd: &str) -> bool {
        self.old.of(&[CRD]).into_iter().any(|own| name(own) == crd)
    }

    /// Learns from all of a cluster's CRDs which are installed, and in which versions their objects are stored.
    pub fn learn_installed(&mut self, crds: &[Value]) {
        for own in self.old.objects.iter_mut().filter(|own| own["kind"] == CRD) {
            let wanted = name(own).to_owned();
            match crds.iter().find(|live| name(live) == wanted) {
                Some(live) => own["status"] = live["status"].clone(),
                None => self.absent.push(wanted),
            }
        }
    }

    fn changes(&self, notes: &mut Vec<String>) -> Vec<Change> {
        let Self { old, new, namespace, .. } = self;
        let mut changes = Vec::new();
        version::compare(old.version, new.version, &mut Log::new(&new.label, &mut changes));
        let is_rendered = |release: &Release| {
            release.objects.iter().any(behaviour::holds_configuration) && release.of(&[CRD]).is_empty()
        };
        if is_rendered(old) || is_rendered(new) {
            behaviour_changes(old, new, &mut changes);
            return changes;
        }
        for compare in [crd::compare, rbac::compare, webhook::compare, workload::compare, alerts::compare] {
            compare(old, new, &mut changes);
        }
        if monitoring::is_compared(old, new) {
            notes.extend(monitoring::compare(old, new, namespace, &mut changes));
        }
        changes
    }
}

fn behaviour_changes(old: &Release, new: &Release, changes: &mut Vec<Change>) {
    for difference in behaviour::compare(&old.objects, &new.objects, &[]).differences {
        let fields: Vec<_> = difference.fields.iter().map(ToString::to_string).collect();
        let message = match difference.action {
            Action::Added => "added".into(),
            Action::Removed => "removed".into(),
            Action::Changed => some_of(&fields, 20),
        };
        Log::new(&difference.object, changes).add(monitoring::rule_for(&difference), &difference.title(), message);
    }
}

/// Judges stored objects as they arrive, keeping only the verdicts.
pub struct Stored<'a> {
    comparisons: &'a [Comparison],
    judges: Vec<(Judge<'a>, Vec<Verdict>)>,
    /// The old and the new release's metrics, and the stored rules that may read them.
    dumps: Option<[Metrics; 2]>,
    rules: Vec<Value>,
    /// None until a source of objects is given.
    skipped: Option<usize>,
}

impl<'a> Stored<'a> {
    pub fn new(comparisons: &'a [Comparison], expects_objects: bool, dumps: Option<[Metrics; 2]>) -> Self {
        let judges = comparisons.iter().map(|each| (Judge::new(&each.old, &each.new), Vec::new())).collect();
        Self { comparisons, judges, dumps, rules: Vec::new(), skipped: expects_objects.then_some(0) }
    }

    /// `locate` finds a field in the object's file, if it has one.
    pub fn add(&mut self, object: Value, locate: &dyn Fn(&str) -> Option<narthex_core::sarif::Location>) {
        let mut is_judged = false;
        for (judge, verdicts) in &mut self.judges {
            if let Some(mut verdict) = judge.judge(&object) {
                verdict.location = verdict.is_hit().then(|| locate(&verdict.path)).flatten();
                verdicts.push(verdict);
                is_judged = true;
            }
        }
        self.skipped = self.skipped.map(|skipped| skipped + usize::from(!is_judged));
        if self.dumps.is_some() && object["kind"] == "PrometheusRule" {
            self.rules.push(object);
        }
    }

    /// `kubectl_flags` name the cluster in the commands of the steps.
    pub fn into_report(self, kubectl_flags: &[String]) -> Report {
        let mut report = Report { judged_objects: self.skipped.is_some(), ..Report::default() };
        for ((comparison, (_, verdicts)), number) in self.comparisons.iter().zip(self.judges).zip(1..) {
            let Comparison { old, new, absent, .. } = comparison;
            if !absent.is_empty() {
                report.notes.push(format!("Not in the cluster, so left out of the steps: {}.", some_of(absent, 5)));
            }
            let changes = comparison.changes(&mut report.notes);
            let (upgrade, judged) = (Upgrade::new(old, new, absent), self.skipped.map(|_| verdicts.as_slice()));
            report.rollback.reasons.extend(upgrade.obstacles_to_rollback(&changes, judged));
            // A change of someone's monitoring upgrades no operator.
            let is_upgrade = monitoring::has_crds(old, new) || !monitoring::is_compared(old, new);
            let folder = if self.comparisons.len() > 1 { format!("upgrade-{number}") } else { "upgrade".into() };
            let steps = upgrade.steps(&changes, judged, Script::new(folder, kubectl_flags));
            report.steps.extend(steps.into_iter().filter(|_| is_upgrade).map(|mut step| {
                if self.comparisons.len() > 1 {
                    step.text = format!("{}: {}", new.label, step.text);
                }
                step
            }));
            report.releases.push(Sides::new(old, new));
            report
                .locations
                .extend(old.locations.iter().chain(&new.locations).map(|(name, at)| (name.clone(), at.clone())));
            report.changes.extend(changes);
            report.objects.extend(verdicts);
        }
        report.rollback.open = report.rollback.reasons.is_empty();
        if let Some([old, new]) = &self.dumps {
            let shipped = self.comparisons.iter().flat_map(|comparison| &comparison.new.objects);
            let rules: Vec<_> = shipped.chain(&self.rules).flat_map(PrometheusRule::all_in).collect();
            metrics::compare(old, new, &rules, &mut report.changes);
        }
        if let Some(skipped @ 1..) = self.skipped {
            report.notes.push(format!("Objects of kinds that neither release defines were left out: {skipped}."));
        }
        report.changes.sort_by_key(|change| (std::cmp::Reverse(change.rule.severity), !change.certain));
        report
    }
}
