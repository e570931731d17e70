//! A list that may be kept outside memory, and is loaded each time that it is needed.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The place where the items of a [`LazyList`] are kept.
pub trait ListSource<T>: Send + Sync {
    /// Leaves out what cannot be read, which [`Self::read_error`] then reports.
    fn load(&self) -> Vec<T>;
    fn read_error(&self) -> Option<String>;
}

/// In JSON it is an array.
#[derive(Clone)]
pub enum LazyList<T> {
    InMemory(Vec<T>),
    Stored(Arc<dyn ListSource<T>>),
}

impl<T: Clone> LazyList<T> {
    pub fn load(&self) -> Cow<'_, [T]> {
        match self {
            Self::InMemory(items) => Cow::Borrowed(items),
            Self::Stored(source) => Cow::Owned(source.load()),
        }
    }

    /// Why an earlier [`Self::load`] was not complete.
    pub fn read_error(&self) -> Option<String> {
        match self {
            Self::InMemory(_) => None,
            Self::Stored(source) => source.read_error(),
        }
    }
}

impl<T: Clone + fmt::Debug> fmt::Debug for LazyList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load().fmt(f)
    }
}

impl<T: Clone + PartialEq> PartialEq for LazyList<T> {
    fn eq(&self, other: &Self) -> bool {
        self.load() == other.load()
    }
}

impl<T: Clone + Serialize> Serialize for LazyList<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.load().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for LazyList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::InMemory)
    }
}
