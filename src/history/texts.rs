//! Takes a text and gives its digest, or the reverse. Each distinct text is stored only once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::error::DbResult;
use super::sql::Connection;
use crate::error::Error;

/// Stores a text under a given digest. Redacted config uses the keyed digest of its original.
pub fn put_with_digest(db: &Connection, digest: &str, body: &str) -> DbResult<()> {
    if let Some(waiting) = db.waiting_texts() {
        waiting.borrow_mut().insert(digest.into(), body.into());
        return Ok(());
    }
    db.run(
        "INSERT INTO texts (digest, body) VALUES (?1, ?2)
         ON CONFLICT (digest) DO UPDATE SET body = excluded.body WHERE texts.body <> excluded.body",
        (digest, body),
    )
}

/// Stores a text and returns its digest. No key is needed, since the text is stored with it.
pub fn put(db: &Connection, body: &str) -> DbResult<String> {
    let digest = digest_of(body);
    put_with_digest(db, &digest, body)?;
    Ok(digest)
}

pub fn digest_of(body: &str) -> String {
    hex::encode(&Sha256::digest(body)[..12])
}

pub fn put_json(db: &Connection, value: &impl Serialize) -> DbResult<String> {
    put(db, &serde_json::to_string(value)?)
}

pub fn get(db: &Connection, digest: &str) -> DbResult<Option<String>> {
    Ok(get_all(db, [digest].into())?.into_values().next())
}

/// Loads the texts that exist for these digests.
pub fn get_all(db: &Connection, digests: BTreeSet<&str>) -> DbResult<BTreeMap<String, String>> {
    let digests = Vec::from_iter(digests);
    let sql = "SELECT digest, body FROM texts WHERE digest IN";
    let mut found = BTreeMap::from_iter(db.all_in::<(String, String)>(sql, [], &digests)?);
    if let Some(waiting) = db.waiting_texts().map(|texts| texts.borrow()) {
        let newer = digests
            .iter()
            .filter_map(|&digest| waiting.get_key_value(digest));
        found.extend(newer.map(|(digest, body)| (digest.clone(), body.clone())));
    }
    Ok(found)
}

pub fn get_json<T: DeserializeOwned>(db: &Connection, digest: &str) -> DbResult<T> {
    parse(digest, get(db, digest)?.as_ref())
}

/// Parses `body`, the text that was found under `digest`.
pub fn parse<T: DeserializeOwned>(digest: &str, body: Option<&String>) -> DbResult<T> {
    let missing = || Error::new(format!("the history is damaged: text {digest} is missing"));
    Ok(serde_json::from_str(body.ok_or_else(missing)?)?)
}

/// A cache that parses each stored JSON text only once.
pub struct Parsed<T>(HashMap<String, Rc<T>>);

impl<T> Default for Parsed<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: DeserializeOwned> Parsed<T> {
    pub fn get(&mut self, db: &Connection, digest: &str) -> DbResult<Rc<T>> {
        if let Some(value) = self.0.get(digest) {
            return Ok(value.clone());
        }
        let value: Rc<T> = Rc::new(get_json(db, digest)?);
        self.0.insert(digest.to_owned(), value.clone());
        Ok(value)
    }
}
