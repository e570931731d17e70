//! Takes digests of stored JSON texts, and gives the parsed values. It keeps the recent ones, up to
//! a fixed size. A digest always stands for the same text, so nothing here goes out of date.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use quick_cache::{Weighter, sync::Cache};
use serde::de::DeserializeOwned;

use super::error::DbResult;
use super::sql::Connection;
use super::texts;

/// Counted as JSON. The parsed values take about three times as much.
const MAX_BYTES: u64 = 2 << 20;
const USUAL_ENTRIES: usize = 256;

/// A value, and the length of its JSON.
type Entry<T> = (Arc<T>, usize);

#[derive(Clone)]
struct JsonBytes;

impl<T> Weighter<String, Entry<T>> for JsonBytes {
    fn weight(&self, digest: &String, (_, bytes): &Entry<T>) -> u64 {
        (digest.len() + bytes) as u64
    }
}

pub struct JsonCache<T>(Cache<String, Entry<T>, JsonBytes>);

impl<T> Default for JsonCache<T> {
    fn default() -> Self {
        Self(Cache::with_weighter(USUAL_ENTRIES, MAX_BYTES, JsonBytes))
    }
}

impl<T: DeserializeOwned> JsonCache<T> {
    pub fn get(&self, db: &Connection, digest: &str) -> DbResult<Arc<T>> {
        Ok(self.get_all(db, [digest])?[digest].clone())
    }

    /// Gives a value for every digest, or fails. Those that are not kept are fetched together.
    pub fn get_all<'a>(
        &self,
        db: &Connection,
        digests: impl IntoIterator<Item = &'a str>,
    ) -> DbResult<HashMap<&'a str, Arc<T>>> {
        let (mut values, mut missing) = (HashMap::new(), BTreeSet::new());
        for digest in digests {
            match self.0.get(digest) {
                Some((value, _)) => _ = values.insert(digest, value),
                None => _ = missing.insert(digest),
            }
        }
        let bodies = texts::get_all(db, missing.clone())?;
        for digest in missing {
            let body = bodies.get(digest);
            let value: Arc<T> = Arc::new(texts::parse(digest, body)?);
            let entry = (value.clone(), body.map_or(0, String::len));
            self.0.insert(digest.to_owned(), entry);
            values.insert(digest, value);
        }
        Ok(values)
    }
}
