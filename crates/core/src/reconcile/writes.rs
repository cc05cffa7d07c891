//! The writes that lead from what is stored to what is desired, in an order in which every state between two works.
//!
//! First come the files that the configuration names, beside those that the old one still needs. Then the configuration
//! Secret switches over, then the pods change, and only then is anything removed.

use std::time::Duration;

use jiff::Timestamp;
use narthex_api::Collection;

use super::cluster::Key;
use super::store::Store;
use crate::plan::{Generated, Role};
use crate::workload::ShardRetention;

/// Upstream's, so that a shard that it retained goes when it would have.
pub const DEADLINE_ANNOTATION: &str = "operator.prometheus.io/deletion-deadline";

/// In the order in which they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What the configuration names: certificates and parts.
    Referenced,
    Rules,
    Config,
    /// The rule ConfigMaps and parts that have become empty.
    SurplusFiles,
    /// The small Secrets that pods need in order to start.
    Support,
    Pods,
    SurplusShards,
    /// What no pod depends on.
    Others,
}

impl Stage {
    pub fn of(role: Role) -> Self {
        match role {
            Role::Assets | Role::Part => Self::Referenced,
            Role::Rules => Self::Rules,
            Role::Config | Role::Placeholder => Self::Config,
            Role::Support | Role::Auth => Self::Support,
            Role::Pods => Self::Pods,
            Role::Service | Role::DataSource | Role::AuthDataSource | Role::Budget | Role::Journal => Self::Others,
        }
    }

    /// Whether it must be left out when a write of that stage has failed. All else goes on.
    pub fn depends_on(self, earlier: Self) -> bool {
        match self {
            Self::Referenced | Self::Rules | Self::Others => false,
            Self::Config => earlier == Self::Referenced,
            Self::SurplusFiles => earlier < Self::SurplusFiles,
            Self::Support | Self::Pods | Self::SurplusShards => earlier < self && earlier != Self::SurplusFiles,
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Write<'a> {
    Put(&'a Generated),
    Delete(Key),
    /// Sets or removes the time at which a retained shard goes.
    SetDeadline(Key, Option<Timestamp>),
}

/// What may be removed.
#[derive(Clone, Copy)]
pub struct Sweep {
    /// Whether the desired objects include all the files.
    pub files: bool,
    /// What becomes of the shards from this number on. `None` where all controllers stay.
    pub shards: Option<(u32, ShardRetention)>,
    pub now: Timestamp,
}

/// Also returns how soon a retained shard is due.
pub(super) fn writes<'a>(
    desired: &'a [Generated],
    store: &Store,
    sweep: Sweep,
) -> (Vec<(Stage, Write<'a>)>, Option<Duration>) {
    let mut puts: Vec<_> = desired.iter().filter(|object| !store.is_satisfied(object)).collect();
    // A rule that passes from one file of a large object to another is then in both for a moment, never in neither.
    let size = |object: &Generated| object.files.values().map(|content| content.len()).sum::<usize>();
    let shrinks = |object: &Generated| store.get(&Key::of(object)).is_some_and(|it| size(&it.object) > size(object));
    puts.sort_by_key(|object| object.role == Role::Rules && shrinks(object));
    let mut writes: Vec<_> = puts.into_iter().map(|object| (Stage::of(object.role), Write::Put(object))).collect();

    if sweep.files {
        let files = store.owned(Role::Rules).chain(store.owned(Role::Part)).map(|(_, key, _)| key);
        let surplus = files.filter(|key| !desired.iter().any(|object| Key::of(object) == **key));
        writes.extend(surplus.map(|key| (Stage::SurplusFiles, Write::Delete(key.clone()))));
    }
    let mut due_in = None;
    if let Some((shards, retention)) = sweep.shards {
        let collection =
            desired.iter().find(|it| it.role == Role::Pods).map_or(Collection::STATEFUL_SETS, |it| it.collection);
        for (shard, key, stored) in store.owned(Role::Pods) {
            let controller = stored.controller();
            let noted = controller.annotations.get(DEADLINE_ANNOTATION);
            let fate = match key.collection == collection && shard < shards as usize {
                _ if controller.is_deleting => Fate::Stays,
                true if noted.is_some() => Fate::LosesDeadline,
                true => Fate::Stays,
                false => fate_of_surplus(retention, noted.map(String::as_str), sweep.now),
            };
            if let Fate::GetsDeadline(deadline) | Fate::StaysUntil(deadline) = fate {
                due_in = due_in.into_iter().chain(sweep.now.duration_until(deadline).try_into().ok()).min();
            }
            let write = match fate {
                Fate::Stays | Fate::StaysUntil(_) => continue,
                Fate::LosesDeadline => Write::SetDeadline(key.clone(), None),
                Fate::GetsDeadline(deadline) => Write::SetDeadline(key.clone(), Some(deadline)),
                Fate::Goes => Write::Delete(key.clone()),
            };
            writes.push((Stage::SurplusShards, write));
        }
    }
    writes.sort_by_key(|(stage, _)| *stage);
    (writes, due_in)
}

#[derive(Clone, Copy)]
enum Fate {
    Stays,
    LosesDeadline,
    GetsDeadline(Timestamp),
    StaysUntil(Timestamp),
    Goes,
}

fn fate_of_surplus(retention: ShardRetention, noted: Option<&str>, now: Timestamp) -> Fate {
    // Upstream writes the year 1 for no deadline.
    let deadline = noted.and_then(|text| text.parse().ok()).filter(|deadline| *deadline > Timestamp::UNIX_EPOCH);
    match (retention, deadline) {
        (ShardRetention::Forever, _) => Fate::Stays,
        (ShardRetention::For(period), None) => Fate::GetsDeadline(now.saturating_add(period).unwrap_or(Timestamp::MAX)),
        (ShardRetention::For(_), Some(deadline)) if deadline > now => Fate::StaysUntil(deadline),
        (ShardRetention::For(_) | ShardRetention::Delete, _) => Fate::Goes,
    }
}
