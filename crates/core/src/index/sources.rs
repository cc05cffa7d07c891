//! The contents of the Secrets and ConfigMaps that are referred to.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use narthex_api::ObjectId;
use narthex_api::resource::string_map;
use narthex_syntax::json::entries;
use serde_json::Value;

use crate::config::{Lookup, SourceData, SourceId, Sources};
use crate::workload::auth::Password;

/// What it means that a source is not in the store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unlisted {
    /// The store is complete, as for `render`.
    Missing,
    /// It may exist elsewhere, as for `lint`: a stand-in is rendered.
    Elsewhere,
    /// The operator has yet to fetch it.
    Unfetched,
}

/// What the store knows of one source, to tell later whether that has changed.
#[derive(Clone, PartialEq)]
pub struct SourceState {
    content: Option<Option<Arc<SourceData>>>,
    is_unreadable: bool,
}

/// Cloning one is cheap, and the clone does not see later changes.
#[derive(Clone)]
pub struct SourceStore {
    /// `None` is known not to exist.
    entries: Arc<HashMap<SourceId, Option<Arc<SourceData>>>>,
    /// Why the last attempt to read a source failed. Its entry, if any, is what was last known.
    failures: Arc<HashMap<SourceId, String>>,
    unlisted: Unlisted,
}

impl SourceStore {
    pub fn new(unlisted: Unlisted) -> Self {
        Self { entries: Arc::default(), failures: Arc::default(), unlisted }
    }

    pub fn get(&self, id: &SourceId) -> Option<&Option<Arc<SourceData>>> {
        self.entries.get(id)
    }

    pub fn state(&self, id: &SourceId) -> SourceState {
        let content = self.entries.get(id).cloned();
        SourceState { is_unreadable: content.is_none() && self.failures.contains_key(id), content }
    }

    pub fn is_unfetched(&self, id: &SourceId) -> bool {
        self.unlisted == Unlisted::Unfetched && !self.entries.contains_key(id) && !self.failures.contains_key(id)
    }

    /// Why the source cannot be read at present. Whatever the store holds of it may be out of date.
    pub fn unreadable(&self, id: &SourceId) -> Option<&str> {
        self.failures.get(id).map(String::as_str)
    }

    /// Records that reading failed, or with `None` that it no longer does. The content stays.
    pub fn set_unreadable(&mut self, id: SourceId, why: Option<String>) {
        if self.unreadable(&id) != why.as_deref() {
            let failures = Arc::make_mut(&mut self.failures);
            match why {
                Some(why) => failures.insert(id, why),
                None => failures.remove(&id),
            };
        }
    }

    /// Records what was read, which also ends a failure to read it.
    pub fn insert(&mut self, id: SourceId, data: Option<SourceData>) {
        self.set_unreadable(id.clone(), None);
        Arc::make_mut(&mut self.entries).insert(id, data.map(Arc::new));
    }

    pub fn remove(&mut self, id: &SourceId) {
        self.set_unreadable(id.clone(), None);
        if self.entries.contains_key(id) {
            Arc::make_mut(&mut self.entries).remove(id);
        }
    }

    /// That of a workload's own user, if its Secret is at hand.
    pub fn password(&self, workload: &ObjectId) -> Option<Password> {
        Password::read(self.get(&Password::source(workload))?.as_deref()?)
    }

    /// The values of all Secrets that are text, for masking.
    pub fn secret_texts(&self) -> Vec<&str> {
        let secrets = self.entries.iter().filter(|(id, _)| id.kind == crate::config::SourceKind::Secret);
        let values = secrets.filter_map(|(_, data)| data.as_deref()).flat_map(SourceData::values);
        values.filter_map(|value| str::from_utf8(value).ok()).collect()
    }
}

impl Sources for SourceStore {
    fn lookup(&self, id: &SourceId) -> Lookup<'_> {
        match (self.entries.get(id), self.unlisted) {
            (Some(Some(data)), _) => Lookup::Found(data),
            (Some(None), _) | (None, Unlisted::Missing) => Lookup::Missing,
            (None, _) => self.unreadable(id).map_or(Lookup::Unknown, Lookup::Unreadable),
        }
    }
}

/// The files of a Secret or ConfigMap. A value that is not the base64 it should be is left out.
pub fn source_data(object: &Value) -> SourceData {
    let (encoded, plain) = if object["kind"] == "Secret" { ("data", "stringData") } else { ("binaryData", "data") };
    let decode = |text: &str| {
        BASE64_STANDARD.decode(text).or_else(|_| BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""))).ok()
    };
    let decoded = entries(&object[encoded]).filter_map(|(key, text)| Some((key.to_owned(), decode(text.as_str()?)?)));
    decoded.chain(string_map(&object[plain]).into_iter().map(|(key, text)| (key, text.into_bytes()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::SourceKind;

    #[test]
    fn a_failure_to_read_keeps_what_was_known_and_is_never_absence() {
        let (mut store, id) = (SourceStore::new(Unlisted::Unfetched), SourceId::new(SourceKind::Secret, "a", "b"));
        assert!(store.is_unfetched(&id));
        store.set_unreadable(id.clone(), Some("refused".into()));
        assert!(!store.is_unfetched(&id));
        assert!(matches!(store.lookup(&id), Lookup::Unreadable("refused")));

        store.insert(id.clone(), Some(SourceData::new()));
        assert_eq!(store.unreadable(&id), None);
        store.set_unreadable(id.clone(), Some("timed out".into()));
        assert!(matches!(store.lookup(&id), Lookup::Found(_)));
        assert_eq!(store.unreadable(&id), Some("timed out"));

        store.remove(&id);
        assert!(store.is_unfetched(&id));
    }
}
