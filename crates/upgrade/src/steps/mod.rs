//! The order in which to upgrade, and whether the way back stays open.

mod script;

use narthex_syntax::version::Version;
use serde::Serialize;

pub use self::script::{Script, Step};
use super::change::{Change, some_of};
use super::contents::Release;
use super::crd::{self, Definition};
use super::objects::Verdict;

#[derive(Default, Serialize)]
pub struct Rollback {
    /// Whether the old CRDs can be applied again, with nothing lost.
    pub open: bool,
    pub reasons: Vec<String>,
}

pub struct Upgrade<'a> {
    /// The CRDs that both releases have.
    kept: Vec<(Definition<'a>, Definition<'a>)>,
    removed: Vec<Definition<'a>>,
    versions: Option<(Version, Version)>,
    is_by_olm: bool,
}

impl<'a> Upgrade<'a> {
    /// `absent` names the CRDs that are not installed. A command for one of them could never succeed.
    pub fn new(old: &'a Release, new: &'a Release, absent: &[String]) -> Self {
        let (mut kept, mut removed, mut successors) = (Vec::new(), Vec::new(), Definition::all(new));
        for crd in Definition::all(old).into_iter().filter(|crd| !absent.iter().any(|name| name == crd.name)) {
            match successors.iter().position(|successor| successor.name == crd.name) {
                Some(position) => kept.push((crd, successors.swap_remove(position))),
                None => removed.push(crd),
            }
        }
        Self { kept, removed, versions: old.version.zip(new.version), is_by_olm: new.is_bundle }
    }

    /// `objects` is None where none were given.
    pub fn obstacles_to_rollback(&self, changes: &[Change], objects: Option<&[Verdict]>) -> Vec<String> {
        let mut reasons = Vec::new();
        for (old, new) in &self.kept {
            if let Some(storage) = new.storage().filter(|storage| old.version(storage.name).is_none()) {
                reasons.push(format!(
                    "{}: {} joins status.storedVersions as soon as the new CRD is applied, and the old CRD, which lacks \
                     it, is then refused.",
                    old.name, storage.name
                ));
            }
        }
        let at_risk: Vec<_> = match objects {
            Some(objects) => objects.iter().filter(|object| object.loses_values).map(Verdict::subject).collect(),
            None => (changes.iter().filter(|change| crd::loses_data(change)))
                .map(|change| format!("{} of {}", change.path, change.subject))
                .collect(),
        };
        if !at_risk.is_empty() {
            reasons.push(format!(
                "The first write erases values that a rollback does not restore: {}.",
                some_of(&at_risk, 5)
            ));
        }
        reasons
    }

    pub fn steps(&self, changes: &[Change], objects: Option<&[Verdict]>, mut script: Script) -> Vec<Step> {
        let is_broken = |name| changes.iter().any(|change| change.subject == name && change.is_breaking());
        let at_risk = (self.kept.iter())
            .filter(|(old, new)| is_broken(old.name) || needs_migration(old, new) || strands_objects(old, new));
        script.back_up(&at_risk.map(|(old, _)| old).chain(&self.removed).collect::<Vec<_>>());
        match objects {
            None if changes.iter().any(|change| change.rule.area == "crd" && change.is_breaking()) => {
                script.tell("Find the objects that break: run this command again with --cluster or --objects.");
            }
            Some(objects) if objects.iter().any(|object| object.needs_an_edit) => script
                .tell("Change the objects whose fields are refused or dropped, in the cluster and in their manifests."),
            _ => {}
        }
        // Any further step would be one of a jump that must not be made.
        if let Some(detour) = self.detour() {
            script.tell(detour);
            return script.into_steps();
        }
        self.leave_dropped_versions(&mut script);
        self.keep_removed_crds(&mut script);
        self.install(changes, &mut script);
        let moved: Vec<_> =
            self.kept.iter().filter(|(old, new)| needs_migration(old, new)).map(|(_, new)| new).collect();
        let text = "Once you will not roll back, store every object in the new version, so that a later release can \
                    drop the old one.";
        script.migrate("new-version", text, &moved);
        script.into_steps()
    }

    /// What to do if the way leads through a release between the two.
    fn detour(&self) -> Option<String> {
        let (mut gaps, mut drops_storage) = (Vec::new(), false);
        for (old, new) in &self.kept {
            let Some((from, to)) = old.storage().zip(new.storage()) else { continue };
            if new.version(from.name).is_none() {
                drops_storage = true;
                gaps.push(format!("has {} in {} and stores it in {}", old.kind(), from.name, to.name));
            } else if let (Some(from), Some(to), None) = (old.fullest(), new.fullest(), meeting_point(old, new)) {
                gaps.push(format!("serves {} in both {} and {}", old.kind(), from.name, to.name));
            }
        }
        let hint = match self.versions {
            Some((old, new)) if old.major == new.major && new.minor.checked_sub(old.minor) == Some(2) => {
                format!(" Try {}.{}.", old.major, old.minor + 1)
            }
            _ => String::new(),
        };
        let otherwise = match drops_storage {
            true => {
                "the CRD must be deleted, which deletes its objects, and they must be created again from the backup"
            }
            false => "manifests and clients fail from when the new CRDs are applied until you have moved them",
        };
        (!gaps.is_empty()).then(|| {
            format!(
                "Do not upgrade directly. Go through a release that {}.{hint} Run this command for each half of the way. \
                 If there is no such release, {otherwise}.",
                gaps.join(", and ")
            )
        })
    }

    fn leave_dropped_versions(&self, script: &mut Script) {
        let mut moves = Vec::new();
        for (old, new) in &self.kept {
            let Some(target) = meeting_point(old, new) else { continue };
            for dropped in old.versions.iter().filter(|version| version.served && new.served(version.name).is_none()) {
                moves.push(format!("{} from {} to {target}", old.kind(), dropped.name));
            }
        }
        if !moves.is_empty() {
            script.tell(format!("Move manifests and clients: {}.", moves.join(", ")));
        }
        let stranded: Vec<_> =
            self.kept.iter().filter(|(old, new)| strands_objects(old, new)).map(|(old, _)| old).collect();
        let text =
            "Store every object again, since the new CRDs cannot read an older version that some may still be in.";
        script.migrate("old-versions", text, &stranded);
    }

    fn keep_removed_crds(&self, script: &mut Script) {
        let kinds: Vec<_> = self.removed.iter().map(Definition::kind).collect();
        let text = format!(
            "Keep the CRDs that the new release lacks, until their objects have moved to what replaces them: {}. \
             Deleting a CRD deletes its objects, and these annotations stop Helm, Flux and Argo CD from doing so.",
            kinds.join(", ")
        );
        script.keep(&text, &self.removed);
    }

    fn install(&self, changes: &[Change], script: &mut Script) {
        let has = |is_wanted: fn(&Change) -> bool| changes.iter().any(is_wanted);
        if self.is_by_olm {
            if !changes.is_empty() {
                script.tell(
                    "Let OLM upgrade the operator: put its Subscription on a channel with the new version, approve the \
                     InstallPlan, and wait until the ClusterServiceVersion has succeeded. OLM applies the CRDs and permissions.",
                );
            }
            return;
        }
        if has(|change| change.rule.area == "rbac" && !change.is_breaking()) {
            script.tell("Grant the new permissions, keeping the old ones until the old pods are gone.");
        }
        if has(|change| change.rule.area == "crd") {
            script.tell("Apply the new CRDs, with kubectl apply --server-side --force-conflicts.");
        }
        if has(|change| !["crd", "behaviour", "release", "metrics"].contains(&change.rule.area)) {
            script.tell("Apply the rest of the release, and wait until the operator is ready.");
        }
    }
}

/// Whether the storage version moves, or an earlier move is unfinished and no step before the upgrade finishes it.
fn needs_migration(old: &Definition, new: &Definition) -> bool {
    old.storage().map(|version| version.name) != new.storage().map(|version| version.name)
        || (old.stored_versions.len() > 1 && !strands_objects(old, new))
}

/// The version in which manifests work before the upgrade and after it.
fn meeting_point<'a>(old: &Definition, new: &Definition<'a>) -> Option<&'a str> {
    let common = new.versions.iter().filter(|version| version.served && old.served(version.name).is_some());
    common.max_by_key(|version| (version.storage, version.declared["deprecated"] != true)).map(|version| version.name)
}

/// Whether objects may be stored in an earlier version that the new CRD lacks, or no longer converts.
fn strands_objects(old: &Definition, new: &Definition) -> bool {
    let stops_converting = old.converts_by_webhook() && !new.converts_by_webhook();
    let mut earlier = old.versions.iter().filter(|version| !version.storage && old.stores(version) != Some(false));
    earlier.any(|version| stops_converting || new.version(version.name).is_none())
}
