//! The requests that a reconcile makes, and the ways in which it fails.

use std::fmt;
use std::time::Duration;

use narthex_api::{ApiError, Cause, Collection};
use narthex_syntax::json::{namespace, text};
use serde_json::Value;

use crate::plan::Generated;

/// The API server, or a model of it.
pub trait Cluster {
    /// Returns the object, or for a list an array of them.
    fn send(&mut self, request: Request) -> Result<Value, ApiError>;

    fn wait(&mut self, duration: Duration);

    /// Bytes for a password. `None` where nothing that is planned will ever run.
    fn random(&mut self) -> Option<[u8; 24]> {
        None
    }

    /// `None` only where the server says that there is no such object.
    fn get(&mut self, key: &Key) -> Result<Option<Value>, ApiError> {
        match self.send(Request::Get(key.clone())) {
            Err(error) if error.is_not_found() => Ok(None),
            answer => answer.map(Some),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Get(Key),
    List(Collection, String),
    Create(Key, Value, Run),
    Replace(Key, Value, Run),
    MergePatch(Key, Value, Run),
    Delete { key: Key, uid: String, keeps_pods: bool },
}

impl Request {
    /// The object that it changes, and a verb for the log.
    pub fn change(&self) -> Option<(&Key, &'static str)> {
        match self {
            Self::Create(key, _, Run::Real) => Some((key, "created")),
            Self::Replace(key, _, Run::Real) => Some((key, "updated")),
            Self::MergePatch(key, _, Run::Real) => Some((key, "patched")),
            Self::Delete { key, .. } => Some((key, "deleted")),
            Self::Get(_) | Self::List(..) | Self::Create(..) | Self::Replace(..) | Self::MergePatch(..) => None,
        }
    }

    /// Whether a reconcile does without the answer where RBAC refuses it.
    pub fn is_optional(&self) -> bool {
        let (Self::Get(key)
        | Self::Create(key, ..)
        | Self::Replace(key, ..)
        | Self::MergePatch(key, ..)
        | Self::Delete { key, .. }) = self
        else {
            return true;
        };
        [Collection::STORAGE_CLASSES, Collection::DISRUPTION_BUDGETS].contains(&key.collection)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Run {
    Real,
    /// The server answers as it would, and stores nothing.
    Dry,
}

/// Names one object of any kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub collection: Collection,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(collection: Collection, namespace: &str, name: &str) -> Self {
        Self { collection, namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Generated) -> Self {
        Self::new(object.collection, namespace(&object.skeleton), object.name())
    }

    pub fn url(&self) -> String {
        self.collection.url_of(&self.namespace, &self.name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.collection.kind, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("reading {0}: {1}")]
    Read(Box<Key>, ApiError),
    #[error("{0}: {1}")]
    Write(Box<Key>, ApiError),
    #[error("deleting {0}: {1}")]
    Delete(Box<Key>, ApiError),
    /// Someone else's object has the name of one of ours.
    #[error("{0}: {1}")]
    Clash(Box<Key>, String),
    /// Kubernetes would take the change, and it would cost pods or data.
    #[error("{0}: {1}")]
    Harmful(Box<Key>, String),
    /// The change is sound, and has to wait for something.
    #[error("{0}: {1}")]
    Postponed(Box<Key>, String),
}

impl Error {
    pub(super) fn cause(&self) -> Option<Cause> {
        match self {
            Self::Read(_, error) | Self::Write(_, error) | Self::Delete(_, error) => Some(error.cause),
            Self::Clash(..) | Self::Harmful(..) | Self::Postponed(..) => None,
        }
    }

    pub fn is_namespace_terminating(&self) -> bool {
        self.cause() == Some(Cause::NamespaceTerminating)
    }

    /// Whether the same attempt may well succeed a moment later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Read(_, error) | Self::Write(_, error) | Self::Delete(_, error) => error.is_transient(),
            Self::Postponed(..) => true,
            Self::Clash(..) | Self::Harmful(..) => false,
        }
    }
}

/// Something that happened to the workload, for a Kubernetes Event.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Created(Key),
    Replaced { key: Key, fields: String },
    StorageClassNotFound(String),
    ClaimsNotChanged(String),
}

pub(super) fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"]).into()
}
