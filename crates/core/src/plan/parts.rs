//! Cuts a compressed configuration into parts, so that a change rewrites as few Secrets as it can.

use std::ops::Range;
use std::sync::Arc;

use super::compress::Member;
use super::pack::Capacity;
use crate::protocol::{part_name, sha256_hex};

/// Each is named by its hash, so the sidecar can tell when it has all that a manifest lists.
pub(super) type Part = (String, Arc<[u8]>);

/// What a cut should keep to.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    /// The content of the parts that are published.
    pub published: &'a [Arc<[u8]>],
    /// How many Secrets for parts the pods mount.
    pub mounted: usize,
}

/// A published part stays as long as its members do, and only what lies between such parts is cut anew. Where that
/// takes more parts than are mounted, its neighbours are cut with it, so the pods restart only when nothing else helps.
pub(super) fn cut(members: &[Member], layout: Layout, capacity: Capacity) -> Vec<Part> {
    // A part and its name take at most half a Secret, so that the next one always fits beside it.
    let limit = capacity.half() - part_name(&sha256_hex(b"")).len();
    let published: Vec<_> = layout.published.iter().filter(|part| part.len() <= limit).collect();
    let mut kept = still_there(&published, members);
    let anew = loop {
        let gaps = gaps_between(&kept, members.len());
        let anew: Vec<_> = gaps.iter().flat_map(|gap| cut_evenly(members, gap, limit)).collect();
        if kept.is_empty() || kept.len() + anew.len() <= layout.mounted {
            break anew;
        }
        let is_beside = |part: &Range<usize>| gaps.iter().any(|gap| gap.start == part.end || gap.end == part.start);
        kept.retain(|(part, _)| !gaps.is_empty() && !is_beside(part));
    };
    kept.extend(anew.into_iter().map(|range| (range.clone(), members[range].concat().into())));
    kept.sort_by_key(|(range, _)| range.start);
    kept.into_iter().map(|(_, content)| (part_name(&sha256_hex(&content)), content)).collect()
}

/// The members that a part consists of, and its content.
type Span = (Range<usize>, Arc<[u8]>);

fn still_there(published: &[&Arc<[u8]>], members: &[Member]) -> Vec<Span> {
    let (mut found, mut start) = (Vec::new(), 0);
    while start < members.len() {
        let span = published.iter().find_map(|&part| Some((start..end_of(part, members, start)?, part.clone())));
        start = span.as_ref().map_or(start + 1, |(range, _)| range.end);
        found.extend(span);
    }
    found
}

/// Where a part ends that begins at this member. `None` unless it is exactly the members up to there.
fn end_of(mut part: &[u8], members: &[Member], start: usize) -> Option<usize> {
    for (place, member) in members.iter().enumerate().skip(start) {
        part = part.strip_prefix(&member[..])?;
        if part.is_empty() {
            return Some(place + 1);
        }
    }
    None
}

fn gaps_between(kept: &[Span], members: usize) -> Vec<Range<usize>> {
    let starts = [0].into_iter().chain(kept.iter().map(|(range, _)| range.end));
    let ends = kept.iter().map(|(range, _)| range.start).chain([members]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
}

/// Into the fewest parts, which share the room that is left so that each can grow.
fn cut_evenly(members: &[Member], range: &Range<usize>, limit: usize) -> Vec<Range<usize>> {
    let fewest = fill(members, range, limit).len();
    let (mut too_small, mut enough) = (0, limit);
    while too_small + 1 < enough {
        let size = usize::midpoint(too_small, enough);
        if fill(members, range, size).len() > fewest { too_small = size } else { enough = size }
    }
    fill(members, range, enough)
}

/// Fills each part before it begins the next.
fn fill(members: &[Member], range: &Range<usize>, limit: usize) -> Vec<Range<usize>> {
    let (mut parts, mut size) = (Vec::<Range<usize>>::new(), 0);
    for place in range.clone() {
        size += members[place].len();
        match parts.last_mut() {
            Some(part) if size <= limit => part.end += 1,
            _ => {
                parts.push(place..place + 1);
                size = members[place].len();
            }
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const CAPACITY: Capacity = Capacity(4000);

    fn member(random: &mut Rng) -> Member {
        let length = random.usize(20..400);
        std::iter::repeat_with(|| random.u8(..)).take(length).collect()
    }

    fn contents(members: &[Member], published: &[Arc<[u8]>], mounted: usize) -> Vec<Arc<[u8]>> {
        let parts = cut(members, Layout { published, mounted }, CAPACITY);
        assert!(parts.iter().all(|(name, part)| name.len() + part.len() <= CAPACITY.half()));
        let parts: Vec<_> = parts.into_iter().map(|(_, part)| part).collect();
        assert!(parts.concat() == members.concat());
        parts
    }

    #[test]
    fn a_change_makes_at_most_two_new_parts_while_there_are_spare_secrets_and_never_needs_more_than_a_fresh_cut() {
        for (seed, spare) in [(1, 1000), (2, 3), (3, 0)] {
            let mut random = Rng::with_seed(seed);
            let mut members: Vec<_> = (0..200).map(|_| member(&mut random)).collect();
            let mut published = contents(&members, &[], 0);
            let mounted = published.len() + spare;
            for step in 0..200 {
                let place = random.usize(..members.len());
                match random.u8(..3) {
                    0 => members.insert(place, member(&mut random)),
                    1 => members[place] = member(&mut random),
                    _ => drop(members.remove(place)),
                }
                let parts = contents(&members, &published, mounted);
                let new = parts.iter().filter(|part| !published.contains(part)).count();
                assert!(new <= 2 || published.len() + 1 >= mounted, "seed {seed}, step {step}: {new} new parts");
                assert!(parts.len() <= mounted.max(contents(&members, &[], 0).len()), "seed {seed}, step {step}");
                assert!(contents(&members, &parts, mounted) == parts, "seed {seed}, step {step}: it goes on cutting");
                published = parts;
            }
        }
    }
}
