//! Sharding by namespace: which shard has a tenant, and how only that shard loads its rule files.
//!
//! All shards mount the same files. So a tenant's file is named for every shard that could ever own it, and the
//! configuration's patterns pick by the number of shards. Scaling then renames nothing, which would reset the alerts,
//! and one write moves both targets and rules.

use narthex_api::prometheus::CommonSpec;
use narthex_schema::diagnostic::{Code, Result};
use xxhash_rust::xxh64::xxh64;

use crate::config::Scope;

/// The patterns compare numbers of two digits.
const MOST_SHARDS: u32 = 99;

/// The namespaces that have one shard each: all but those that the workload spreads.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenants {
    spread: Vec<String>,
}

impl Tenants {
    /// `None` in the other modes.
    pub fn of(spec: &CommonSpec) -> Option<Self> {
        let strategy = spec.sharding_strategy.as_ref().filter(|it| it.mode.as_deref() == Some("Namespace"))?;
        Some(Self { spread: strategy.spread_namespaces.clone().unwrap_or_default() })
    }

    pub fn contains(&self, namespace: &str) -> bool {
        !self.spread.iter().any(|spread| spread == namespace)
    }

    /// A tenant's shard among this many. `None` for a namespace that is spread.
    pub fn owner(&self, namespace: &str, shards: u32) -> Option<u32> {
        takers(namespace).take_while(|shard| *shard < shards).last().filter(|_| self.contains(namespace))
    }

    /// What ends the names of a namespace's rule files. `_0to02_2to99_` is shard 0 for up to 2 shards, and then shard 2.
    pub fn file_suffix(&self, namespace: &str) -> String {
        if !self.contains(namespace) {
            return String::new();
        }
        let ends = takers(namespace).skip(1).chain([MOST_SHARDS]);
        takers(namespace).zip(ends).map(|(shard, end)| format!("_{shard}to{end:02}")).chain(["_".into()]).collect()
    }

    /// The names of the files that a pod loads: those without a suffix, and those that its shard has among this many.
    pub fn file_patterns(shards: u32) -> Vec<String> {
        let (tens, ones) = (shards / 10, shards % 10);
        let ends = [Some(format!("{tens}[{ones}-9]")), (tens < 9).then(|| format!("[{}-9]?", tens + 1))];
        let own = ends.into_iter().flatten().map(|end| format!("*_$(SHARD)to{end}_*"));
        ["*[^_].yaml".to_owned()].into_iter().chain(own).collect()
    }
}

/// A file's stem without its [`Tenants::file_suffix`], which always begins with shard 0.
pub fn without_owners(stem: &str) -> &str {
    stem.rsplit_once("_0to").filter(|_| stem.ends_with('_')).map_or(stem, |(plain, _)| plain)
}

/// The shards that take the namespace when they are added. Shard k takes one in k + 1.
fn takers(namespace: &str) -> impl Iterator<Item = u32> {
    (0..MOST_SHARDS).filter(|&shard| xxh64(namespace.as_bytes(), shard.into()).is_multiple_of(u64::from(shard) + 1))
}

pub(super) fn check(spec: &CommonSpec, shards: u32, scope: &Scope) -> Result<()> {
    const FIELD: &str = "shardingStrategy.spreadNamespaces";
    let has_list = spec.sharding_strategy.as_ref().is_some_and(|it| it.spread_namespaces.is_some());
    match (Tenants::of(spec).is_some(), has_list) {
        // A platform's rules that ran on one shard would silently miss most of the cluster.
        (true, false) => Err(scope
            .error(Code::MissingField, FIELD, "is required in mode Namespace")
            .hint("list the namespaces whose rules watch the whole cluster, or write []")),
        (false, true) => Err(scope
            .error(Code::ConflictingFields, FIELD, "applies only in mode Namespace")
            .hint("set that mode, or remove the list")),
        (true, true) if shards > MOST_SHARDS => Err(scope
            .error(Code::TooLarge, "shards", format!("{shards} is too many for mode Namespace"))
            .hint(format!("use at most {MOST_SHARDS}"))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    fn tenants() -> Tenants {
        Tenants { spread: vec!["platform".into()] }
    }

    #[test]
    fn a_new_shard_takes_its_share_of_the_namespaces_and_no_other_moves() {
        let namespaces: Vec<_> = (0..2000).map(|number| format!("team-{number}")).collect();
        for shards in 1..8 {
            let moved = namespaces.iter().filter(|it| tenants().owner(it, shards) != tenants().owner(it, shards + 1));
            assert!(moved.clone().all(|it| tenants().owner(it, shards + 1) == Some(shards)));
            assert!(moved.count().abs_diff(2000 / (shards as usize + 1)) < 70, "{shards}");
        }
    }

    /// Another hash would move the tenants at an upgrade.
    #[test]
    fn a_namespace_has_the_same_shards_in_every_release() {
        assert_eq!(tenants().file_suffix("shop"), "_0to01_1to02_2to12_12to77_77to99_");
    }

    #[test]
    fn a_file_is_loaded_once_by_its_owner_or_by_every_shard() {
        for shards in [1, 2, 3, 9, 10, 11, 20, 89, 90, 99] {
            for shard in [0, 1, 2, shards / 2, shards - 1].into_iter().filter(|shard| *shard < shards) {
                let as_regex = |pattern: &String| {
                    let pattern = pattern.replace("$(SHARD)", &shard.to_string()).replace('.', r"\.");
                    Regex::new(&format!("^{}$", pattern.replace('*', ".*").replace('?', "."))).unwrap()
                };
                let patterns: Vec<_> = Tenants::file_patterns(shards).iter().map(as_regex).collect();
                for namespace in (0..100).map(|number| format!("team-{number}")).chain(["platform".into()]) {
                    let stem = format!("{namespace}-rules-1a2b{}", tenants().file_suffix(&namespace));
                    let loads = patterns.iter().filter(|it| it.is_match(&format!("{stem}.yaml"))).count();
                    let is_own = tenants().owner(&namespace, shards).is_none_or(|owner| owner == shard);
                    assert_eq!(loads, usize::from(is_own), "{stem} on shard {shard} of {shards}");
                    assert!(without_owners(&stem).ends_with("-1a2b"));
                }
            }
        }
    }
}
