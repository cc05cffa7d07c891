//! Spreads files over the Secrets or ConfigMaps that the pods mount.
//!
//! A file stays where it is for as long as it fits. Moving a rule file resets its alerts, and pods see each object
//! change at a moment of its own. Where a file has to move, its old copy stays until the pods have the new one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::generated::{Files, size_of_files};

/// How many bytes of files one Secret or ConfigMap is filled with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity(pub usize);

impl Capacity {
    /// 1 MiB, less some room for a manifest beside the files.
    pub const KUBERNETES: Self = Self((1 << 20) - (16 << 10));

    pub const fn full(self) -> usize {
        self.0
    }

    /// Half full, an object has room for what it holds now and what it held before, while a change is under way.
    pub const fn half(self) -> usize {
        self.0 / 2
    }

    /// What the API server takes at the very most.
    pub const fn limit(self) -> usize {
        self.0 + self.0 / 63
    }
}

/// The files of a numbered row of Secrets or ConfigMaps, each called a bin.
pub(super) struct Bins {
    bins: Vec<Files>,
    sizes: Vec<usize>,
    /// A file takes at least this much room, so that the content which the pods last loaded can come back.
    reserved: HashMap<String, usize>,
    /// The bins that held each file at the start.
    copies: HashMap<String, Vec<usize>>,
    /// The bin of each file that has been placed. Any other copy is left over.
    homes: HashMap<String, usize>,
    /// How many bins every pod mounts.
    usable: usize,
    capacity: Capacity,
    /// New files fill a bin only this far, as long as another has room.
    preferred_size: usize,
    /// The bytes for which there was no room.
    overflow: usize,
}

/// A file that is in a bin and was not placed there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Leftover {
    /// Nothing has placed a file of this name.
    Unused,
    /// The file has been in another bin as well since an earlier plan.
    Moved,
    /// The file gets into another bin only with this plan.
    Moving,
}

pub(super) struct Packed {
    pub bins: Vec<Files>,
    /// How many bins the pods should mount, so that all would fit.
    pub needed: usize,
    /// Whether some leftovers were kept.
    pub has_leftovers: bool,
    /// Whether one of those is the old copy of a file, with other content than the new.
    pub has_stale_copies: bool,
    /// Whether files found no room that may find some once the leftovers are gone.
    pub may_fit_later: bool,
}

impl Bins {
    pub fn new(stored: Vec<Files>, usable: usize, capacity: Capacity, preferred_size: usize) -> Self {
        let mut copies: HashMap<_, Vec<_>> = HashMap::new();
        for (index, bin) in stored.iter().enumerate() {
            bin.keys().for_each(|name| copies.entry(name.clone()).or_default().push(index));
        }
        let sizes = stored.iter().map(size_of_files).collect();
        let (homes, reserved) = Default::default();
        Self { bins: stored, sizes, reserved, copies, homes, usable, capacity, preferred_size, overflow: 0 }
    }

    /// Keeps room for these files wherever their names are or will be. It comes before any placing.
    pub fn reserve(&mut self, files: &Files) {
        for (name, content) in files {
            let copies = self.copies.get(name).cloned().unwrap_or_default();
            copies.iter().for_each(|&index| self.sizes[index] -= self.room_for(name, &self.bins[index][name]));
            self.reserved.insert(name.clone(), content.len());
            copies.iter().for_each(|&index| self.sizes[index] += self.room_for(name, &self.bins[index][name]));
        }
    }

    fn room_for(&self, name: &str, content: &[u8]) -> usize {
        name.len() + content.len().max(self.reserved.get(name).copied().unwrap_or(0))
    }

    /// Places all of these files, or none. A name that has been placed already keeps its content.
    pub fn place(&mut self, files: &Files) -> bool {
        let is_placed = self.place_in_order(files.iter());
        self.overflow += if is_placed { 0 } else { size_of_files(files) };
        is_placed
    }

    /// Places those of these files that a bin already has under their name, where the new content fits there.
    pub fn update_in_place(&mut self, files: &Files) {
        for (name, content) in files {
            if self
                .copies
                .get(name)
                .is_some_and(|copies| self.find_room(name, content).is_some_and(|index| copies.contains(&index)))
            {
                self.place_in_order([(name, content)].into_iter());
            }
        }
    }

    /// Leaves these files where they are, whatever content they have there. Does nothing unless all are there.
    pub fn keep(&mut self, files: &Files) -> bool {
        let home = |name: &String| Some((name.clone(), *self.homes.get(name).or(self.copies.get(name)?.last())?));
        let homes: Option<Vec<_>> = files.keys().map(home).collect();
        homes.map(|homes| self.homes.extend(homes)).is_some()
    }

    pub fn place_in_order<'f>(&mut self, files: impl Iterator<Item = (&'f String, &'f Arc<[u8]>)>) -> bool {
        let mut replaced = Vec::new();
        for (name, content) in files {
            if self.homes.contains_key(name) {
                continue;
            }
            let Some(index) = self.find_room(name, content) else {
                for (index, name, before) in replaced {
                    self.set(index, name, before);
                    self.homes.remove(name);
                }
                return false;
            };
            replaced.push((index, name.as_str(), self.set(index, name, Some(content.clone()))));
            self.homes.insert(name.clone(), index);
        }
        true
    }

    fn find_room(&self, name: &str, content: &Arc<[u8]>) -> Option<usize> {
        let copies = self.copies.get(name).map_or(&[][..], Vec::as_slice).iter().copied();
        let old = |index: usize| &self.bins[index][name];
        let unchanged = copies.clone().find(|&index| old(index) == content);
        let size = self.room_for(name, content);
        let first_with_room = |limit: usize| {
            let has_room = |&index: &usize| self.sizes.get(index).is_none_or(|&used| used == 0 || used + size <= limit);
            (0..self.usable).find(has_room)
        };
        unchanged
            .or_else(|| copies.clone().find(|&index| self.fits_in_place(index, name, content)))
            .or_else(|| first_with_room(self.preferred_size))
            .or_else(|| first_with_room(self.capacity.full()))
    }

    fn fits_in_place(&self, index: usize, name: &str, content: &[u8]) -> bool {
        self.sizes[index] - self.room_for(name, &self.bins[index][name]) + self.room_for(name, content)
            <= self.capacity.full()
    }

    /// Returns what the bin held under this name.
    fn set(&mut self, index: usize, name: &str, content: Option<Arc<[u8]>>) -> Option<Arc<[u8]>> {
        if index >= self.bins.len() {
            self.bins.resize_with(index + 1, Files::new);
            self.sizes.resize(index + 1, 0);
        }
        self.sizes[index] += content.as_ref().map_or(0, |content| self.room_for(name, content));
        let before = match content {
            Some(content) => self.bins[index].insert(name.to_owned(), content),
            None => self.bins[index].remove(name),
        };
        self.sizes[index] -= before.as_ref().map_or(0, |before| self.room_for(name, before));
        before
    }

    /// Gives each old copy the file's present content where that fits, so that what is backed out leaves no trace.
    fn update_old_copies(&mut self) {
        let moved = self.copies.iter().filter(|(_, copies)| copies.len() > 1);
        let moved: Vec<_> =
            moved.filter_map(|(name, copies)| Some((name.clone(), *self.homes.get(name)?, copies.clone()))).collect();
        for (name, home, copies) in moved {
            let content = self.bins[home][&name].clone();
            for index in copies {
                if self.fits_in_place(index, &name, &content) {
                    self.set(index, &name, Some(content.clone()));
                }
            }
        }
    }

    /// Removes the leftovers, but for those that `must_stay`.
    pub fn finish(mut self, mut must_stay: impl FnMut(&str, &[u8], Leftover) -> bool) -> Packed {
        self.update_old_copies();
        let (mut fates, mut staying) = (HashSet::new(), Vec::new());
        for (index, bin) in self.bins.iter_mut().enumerate() {
            bin.retain(|name, content| {
                let leftover = match self.homes.get(name) {
                    Some(&home) if home == index => return true,
                    Some(&home) if self.copies[name].contains(&home) => Leftover::Moved,
                    Some(_) => Leftover::Moving,
                    None => Leftover::Unused,
                };
                let stays = must_stay(name, content, leftover);
                staying.extend(stays.then(|| (name.clone(), content.clone())));
                fates.insert(stays);
                stays
            });
        }
        let has_stale_copies = staying
            .iter()
            .any(|(name, content)| self.homes.get(name).is_some_and(|&home| self.bins[home][name] != *content));
        let in_use = self.bins.iter().rposition(|bin| !bin.is_empty()).map_or(0, |last| last + 1);
        self.bins.truncate(in_use);
        let may_fit_later = self.overflow > 0 && !fates.is_empty();
        let needed = match self.overflow {
            overflow if overflow > 0 && !may_fit_later => self.usable + overflow.div_ceil(self.preferred_size),
            _ => 0,
        };
        let has_leftovers = fates.contains(&true);
        Packed { bins: self.bins, needed: needed.max(in_use), has_leftovers, has_stale_copies, may_fit_later }
    }
}

/// How many objects to mount for `needed` of them. Changing the number restarts the pods, so what is mounted stays,
/// and growth takes spares along.
pub fn to_mount(needed: usize, mounted: usize) -> usize {
    if needed <= mounted { mounted } else { (2 * needed).next_power_of_two() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a file: a letter for its name, then its size in tenths of an object.
    fn files(words: &str) -> Files {
        let file = |word: &str| {
            let tenths: usize = word[1..].parse().unwrap();
            (word[..1].to_owned(), vec![0; tenths * 10 - 1].into())
        };
        words.split_whitespace().map(file).collect()
    }

    fn bins(text: &str) -> Vec<Files> {
        text.split('|').map(files).collect()
    }

    #[test]
    fn the_room_that_an_unconfirmed_edit_frees_goes_to_no_other_file() {
        let mut packing = Bins::new(bins("a8"), 1, Capacity(100), 50);
        packing.reserve(&files("a8"));
        assert_eq!([packing.place(&files("a1")), packing.place(&files("b5"))], [true, false]);
    }

    #[test]
    fn files_stay_where_they_are_and_never_go_where_pods_do_not_look() {
        for (why, stored, usable, placed, expected, needed) in [
            ("new files fill bins by half", "", 9, "a3,b3,c2", "a3 c2|b3", 2),
            ("and to the brim before the pods restart", "a4|b4", 2, "a4,b4,c5", "a4 c5|b4", 2),
            ("a file that sorts first displaces none", "b4|c4", 3, "a4,b4,c4", "b4|c4|a4", 3),
            ("a file grows in place", "a4 b1|c1", 2, "a9,b1,c1", "a9 b1|c1", 2),
            ("or moves, and leaves a copy", "a4 b5|c1", 2, "a6,b5,c1", "a4 b5|a6 c1", 2),
            ("which goes with the next plan", "a4 b5|a6 c1", 2, "a6,b5,c1", "b5|a6 c1", 2),
            ("what has no room asks for more bins", "a8|b8", 2, "a8,b8,c6", "a8|b8", 4),
            ("one owner's files go together", "a8|b8", 2, "a8,b8,c1 d3", "a8|b8", 3),
            ("room that is being freed is awaited", "a8|b8", 2, "a8,c6", "a8", 1),
        ] {
            let mut packing = Bins::new(bins(stored), usable, Capacity(100), 50);
            placed.split(',').for_each(|owner| _ = packing.place(&files(owner)));
            let packed = packing.finish(|_, _, leftover| leftover == Leftover::Moving);
            assert!(packed.bins == bins(expected), "{why}");
            assert_eq!(packed.needed, needed, "{why}");
        }
    }
}
