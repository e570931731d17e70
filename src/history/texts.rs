//! Text that is stored once, under its digest, however many hosts and scans have it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::database::Fallible;
use super::sql::{Connection, Sql};
use crate::error::Error;

/// For redacted config, whose digest is the keyed one of what it was redacted from.
pub fn put_under(db: &Connection, digest: &str, body: &str) -> Fallible<()> {
    if let Some(waiting) = db.waiting_texts() {
        waiting.borrow_mut().insert(digest.into(), body.into());
        return Ok(());
    }
    db.run(
        "INSERT INTO texts (digest, body) VALUES (?1, ?2)
         ON CONFLICT (digest) DO UPDATE SET body = excluded.body WHERE texts.body <> excluded.body",
        (digest, body),
    )?;
    Ok(())
}

/// The digest needs no key, since it is of nothing but the text that lies beside it.
pub fn put(db: &Connection, body: &str) -> Fallible<String> {
    let digest = hex::encode(&Sha256::digest(body)[..12]);
    put_under(db, &digest, body)?;
    Ok(digest)
}

pub fn put_json(db: &Connection, value: &impl Serialize) -> Fallible<String> {
    put(db, &serde_json::to_string(value)?)
}

pub fn get(db: &Connection, digest: &str) -> Fallible<Option<String>> {
    Ok(get_all(db, [digest].into())?.into_values().next())
}

/// Those of them that there are.
pub fn get_all(db: &Connection, digests: BTreeSet<&str>) -> Fallible<BTreeMap<String, String>> {
    let (digests, mut found) = (Vec::from_iter(digests), BTreeMap::new());
    // SQLite is quickest with one statement that it has prepared, and a server with few.
    for some in digests.chunks(if db.is_server() { 1000 } else { 1 }) {
        let more: String = (2..=some.len())
            .map(|number| format!(", ?{number}"))
            .collect();
        let sql = format!("SELECT digest, body FROM texts WHERE digest IN (?1{more})");
        found.extend(db.all::<(String, String)>(&sql, some)?);
    }
    if let Some(waiting) = db.waiting_texts().map(|texts| texts.borrow()) {
        let newer = digests
            .iter()
            .filter_map(|&digest| waiting.get_key_value(digest));
        found.extend(newer.map(|(digest, body)| (digest.clone(), body.clone())));
    }
    Ok(found)
}

pub fn get_json<T: DeserializeOwned>(db: &Connection, digest: &str) -> Fallible<T> {
    parse(digest, get(db, digest)?.as_ref())
}

/// `body` is what was found under `digest`.
pub fn parse<T: DeserializeOwned>(digest: &str, body: Option<&String>) -> Fallible<T> {
    let missing = || Error::new(format!("the history is damaged: text {digest} is missing"));
    Ok(serde_json::from_str(body.ok_or_else(missing)?)?)
}

/// Parses each piece of JSON once.
pub struct Parsed<T>(HashMap<String, Rc<T>>);

impl<T> Default for Parsed<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: DeserializeOwned> Parsed<T> {
    pub fn get(&mut self, db: &Connection, digest: &str) -> Fallible<Rc<T>> {
        if let Some(value) = self.0.get(digest) {
            return Ok(value.clone());
        }
        let value: Rc<T> = Rc::new(get_json(db, digest)?);
        self.0.insert(digest.to_owned(), value.clone());
        Ok(value)
    }
}
