//! Stores each host's fact cache as a signed text. It is working state, so no seal covers it, and
//! deleting it only makes the next scan read the whole host.

use super::error::DbResult;
use super::key_values::{self, Edit};
use super::sql::Connection;

const PREFIX: &str = "facts/";

pub enum CacheUpdate {
    Keep,
    Replace(String),
    Delete,
}

pub fn load(db: &Connection, fleet: &str, host: &str) -> DbResult<Option<String>> {
    key_values::get(db, fleet, &format!("{PREFIX}{host}"))
}

pub fn store(db: &Connection, fleet: &str, host: &str, update: CacheUpdate) -> DbResult<()> {
    let key = format!("{PREFIX}{host}");
    let edit = match update {
        CacheUpdate::Keep => return Ok(()),
        CacheUpdate::Replace(text) => Edit::Put(key, text),
        CacheUpdate::Delete => Edit::Delete(key),
    };
    key_values::apply(db, fleet, &[edit]).map(drop)
}

/// Deletes the caches of one fleet, or of all.
pub fn clear(db: &Connection, fleet: Option<i64>) -> DbResult<()> {
    let sql = "DELETE FROM shelf WHERE substr(name, 1, length(?1)) = ?1";
    match fleet {
        Some(fleet) => db.run(&format!("{sql} AND fleet = ?2"), (PREFIX, fleet)),
        None => db.run(sql, [PREFIX]),
    }
}
