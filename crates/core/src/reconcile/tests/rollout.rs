use narthex_syntax::version::v;

use crate::config::prometheus::shards::ShardCounts;
use crate::observed::{Controller, Pod};
use crate::plan::{StoredFiles, Versions};
use crate::reconcile::rollout::{Goal, Limits, RenderedFor, Rollout, Transfer};
use crate::workload::Mounts;

/// Each shard is `TEMPLATE:POD,POD`. A template or pod is a major version, after which `+` means that it mounts more,
/// `~` that the pod is not ready, `?` that it has no node, and `-` alone that it is missing.
fn limits(shards: &str, published: (u32, u32, u32), goal: Goal) -> Limits {
    let version = |word: &str| Some(v(word[..1].parse().unwrap(), 0));
    let mounts = |word: &str| Mounts { rule_config_maps: if word.contains('+') { 8 } else { 3 }, ..Mounts::default() };
    let (mut controllers, mut pods) = (Vec::new(), Vec::new());
    for (shard, text) in (0..).zip(shards.split_whitespace()) {
        let (template, words) = text.split_once(':').unwrap();
        let present = || words.split(',').filter(|word| *word != "-");
        let updated_replicas = present().filter(|word| word.trim_end_matches(['~', '?']) == template).count() as u32;
        controllers.push(Controller {
            name: format!("set{shard}"),
            shard,
            replicas: 2,
            version: version(template),
            mounts: mounts(template),
            is_observed: true,
            updated_replicas,
            current_revision: if updated_replicas == 2 { "new" } else { "old" }.into(),
            update_revision: "new".into(),
            ..Controller::default()
        });
        pods.extend(present().map(|word| Pod {
            controller: format!("set{shard}"),
            version: version(word),
            mounts: mounts(word),
            is_scheduled: !word.contains('?'),
            is_ready: !word.contains(['~', '?']),
            ..Pod::default()
        }));
    }
    let versions = Versions::spanning([v(published.0, 0), v(published.1, 0)]);
    let rendered_for = RenderedFor { versions, shards: Some(ShardCounts::only(published.2)) };
    let stored = &StoredFiles { rules: vec![Default::default(); 2], ..StoredFiles::default() };
    Rollout { controllers: &controllers, pods: Some(&pods), rendered_for, stored }.limits(goal)
}

fn goal(version: u32, shards: u32) -> Goal {
    Goal {
        version: v(version, 0),
        shards,
        is_version_accepted: false,
        is_creation_refused: false,
        transfer: Transfer::AtOnce,
    }
}

#[test]
fn the_configuration_is_for_every_version_that_may_load_it() {
    let accepted = |version| Goal { is_version_accepted: true, ..goal(version, 1) };
    for (why, shards, published, goal, expected) in [
        ("nothing runs yet", "", (3, 3), goal(3, 1), (3, 3)),
        ("the upgrade is not accepted", "2:2,2", (2, 2), goal(3, 1), (2, 2)),
        ("it is accepted", "2:2,2", (2, 2), accepted(3), (2, 3)),
        ("it is under way", "3:2,3", (2, 3), goal(3, 1), (2, 3)),
        ("a missing pod may come back as it was", "3:-,3", (2, 3), goal(3, 1), (2, 3)),
        ("it is over", "3:3,3", (2, 3), goal(3, 1), (3, 3)),
        ("the way back", "2:3,2", (2, 3), goal(2, 1), (2, 3)),
        ("pods without a node load nothing", "3:2?,2?", (2, 3), goal(3, 1), (3, 3)),
    ] {
        let Versions { oldest, newest } = limits(shards, (published.0, published.1, 1), goal).versions;
        assert_eq!((oldest, newest), (v(expected.0, 0), v(expected.1, 0)), "{why}");
    }
}

#[test]
fn files_go_only_where_every_pod_looks() {
    for (shards, usable) in [("3:3,3", 3), ("3+:3,3+", 3), ("3+:-,3+", 2), ("3+:3+,3+", 8), ("3+:3+,3+ 3:3,3", 3)] {
        let limits = limits(shards, (3, 3, 1), goal(3, 2));
        assert_eq!(limits.usable.unwrap().rule_config_maps, usable, "{shards}");
    }
}

#[test]
fn a_shard_gets_targets_when_it_can_scrape_them() {
    let refused = Goal { is_creation_refused: true, ..goal(3, 3) };
    for (why, shards, published, goal, expected) in [
        ("no StatefulSet", "3:3,3", 1, goal(3, 2), 1),
        ("no ready pod", "3:3,3 3:3~,3?", 1, goal(3, 2), 1),
        ("one ready pod", "3:3,3 3:3,3~", 1, goal(3, 2), 2),
        ("all new shards or none", "3:3,3 3:3,3 3:3~,3~", 1, goal(3, 3), 1),
        ("no pod has a node", "3:3?,3? 3:3?,3?", 1, goal(3, 2), 2),
        ("a restart moves no targets", "3:3,3 3:3~,3~", 2, goal(3, 2), 2),
        ("nor does a StatefulSet that is being replaced", "3:3,3", 2, goal(3, 2), 2),
        ("unless it cannot be made again", "3:3,3 3:3,3", 3, refused, 2),
        ("fewer shards at once", "3:3,3 3:3,3", 2, goal(3, 1), 1),
    ] {
        assert_eq!(limits(shards, (3, 3, published), goal).shards.serving, expected, "{why}");
    }
}
