//! Text that is stored once, under its digest, however many hosts and scans have it.

use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::database::Fallible;
use super::sql::{Connection, Sql};
use crate::error::Error;

/// For redacted config, whose digest is the keyed one of what it was redacted from.
pub fn put_under(db: &Connection, digest: &str, body: &str) -> Fallible<()> {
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
    let row = db.first("SELECT body FROM texts WHERE digest = ?1", [digest])?;
    Ok(row.map(|(body,)| body))
}

pub fn get_json<T: DeserializeOwned>(db: &Connection, digest: &str) -> Fallible<T> {
    let missing = || Error::new(format!("the history is damaged: text {digest} is missing"));
    let body = get(db, digest)?.ok_or_else(missing)?;
    Ok(serde_json::from_str(&body)?)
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
