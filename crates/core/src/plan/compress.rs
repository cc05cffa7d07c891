//! Compresses a configuration as independent gzip members, which every gzip reader takes as one stream.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use fastcdc::v2020::FastCDC;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use super::{Capacity, Fragment};

pub type Member = Arc<[u8]>;

/// About one object in this many starts a run. Longer runs compress better, and cost more to redo.
const RUN_LENGTH: u8 = 128;

pub fn gzip(text: &[u8]) -> Member {
    gzip_at(Compression::default(), text)
}

pub fn gzip_tightly(text: &[u8]) -> Member {
    gzip_at(Compression::best(), text)
}

fn gzip_at(level: Compression, text: &[u8]) -> Member {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(text).and_then(|()| encoder.finish()).expect("writing to memory does not fail").into()
}

/// Each has so little text that it fits in a part of a split configuration, even if it does not compress.
pub fn members(text: &str, capacity: Capacity) -> Vec<Member> {
    let (text, longest) = (text.as_bytes(), capacity.limit() / 8 * 3);
    if text.len() <= capacity.limit() {
        return text.chunks(longest).map(gzip).collect();
    }
    // A text that may fill many parts is cut by its content, so that an insertion does not move every later cut.
    let [least, usual, most] = [1, 2, 4].map(|quarters| longest / 8 * 2 * quarters);
    FastCDC::new(text, least, usual, most).map(|chunk| gzip(&text[chunk.offset..][..chunk.length])).collect()
}

fn jobs_of(run: &[Arc<Fragment>]) -> String {
    let size = run.iter().filter_map(|fragment| fragment.revision.as_ref()).map(|revision| revision.size).sum();
    let mut text = String::with_capacity(size);
    text.extend(run.iter().map(|fragment| fragment.jobs()));
    text
}

/// The compressed runs of the last plans, by the hash of their revisions.
pub struct Runs {
    pub capacity: Capacity,
    used: HashMap<[u8; 32], Vec<Member>>,
    unused: HashMap<[u8; 32], Vec<Member>>,
}

impl Runs {
    pub fn new(capacity: Capacity) -> Self {
        Self { capacity, used: HashMap::new(), unused: HashMap::new() }
    }

    /// Runs are cut by the objects' names alone, so adding, editing or deleting one leaves all other runs as they were.
    pub fn compress(&mut self, fragments: &[Arc<Fragment>]) -> Vec<Member> {
        let mut all = Vec::new();
        for run in fragments.chunk_by(|_, next| next.name_hash % RUN_LENGTH != 0) {
            let revisions = run.iter().filter_map(|fragment| fragment.revision.as_ref());
            let key = revisions.fold(Sha256::new(), |hash, revision| hash.chain_update(revision.digest));
            let compressed = self.used.entry(key.finalize().into()).or_insert_with_key(|key| {
                self.unused.remove(key).unwrap_or_else(|| members(&jobs_of(run), self.capacity))
            });
            all.extend(compressed.iter().cloned());
        }
        all
    }

    /// Ends a plan: the runs that it did not use go.
    pub fn forget_unused(&mut self) {
        self.unused = std::mem::take(&mut self.used);
    }
}
