//! Finding the history's tables on a server, and making or upgrading them.

use std::path::Path;
use std::sync::Arc;

use super::address::Address;
use super::dialect;
use super::session::Session;
use super::transaction::Transaction;
use crate::error::Error;
use crate::history::database::{Access, Fallible};
use crate::history::schema::{self, FORMAT, MIGRATIONS};
use crate::history::sql::{Connection, Sql};

/// It holds what SQLite keeps in the file's header.
const MARKER: &str = "confgap_format";

/// A session on tables of this format. `None` if there are none and `create` is false.
pub fn open(address: &Arc<Address>, create: bool) -> Fallible<Option<Session>> {
    let look = |db: &Connection| version(db, &address.shown);
    // Reading takes no lock, and no right but SELECT.
    let (found, session) =
        Transaction::run(Session::connect(address)?, false, &Access::Read, look)?;
    match found {
        FORMAT => return Ok(Some(session)),
        0 if !create => return Ok(None),
        _ => {}
    }
    // Another scanner may have come first.
    let upgrade = |db: &Connection| migrate(db, look(db)?);
    let ((), session) = Transaction::run(session, false, &Access::Write, upgrade)?;
    Ok(Some(session))
}

/// 0 where there is no history. It is an error if we cannot read the format.
fn version(db: &Connection, shown: &Path) -> Fallible<i64> {
    let refuse = |error: Error| Err(error.in_file(shown).into());
    let (encoding,): (String,) = db.one("SELECT current_setting('server_encoding')", [])?;
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        let error = Error::new(format!(
            "its encoding, {encoding}, cannot hold every host's text"
        ));
        return refuse(error.hint("make the database with ENCODING 'UTF8'"));
    }
    let present: Vec<(String,)> = db.all(
        "SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
         WHERE nspname = ANY (current_schemas(false)) AND relkind IN ('r', 'p', 'v')",
        [],
    )?;
    let has = |table: &str| present.iter().any(|(name,)| name == table);
    if !has(MARKER) {
        let Some(taken) = schema::tables()?.into_iter().find(|table| has(&table.name)) else {
            return Ok(0);
        };
        let cause = format!("is not a confgap history, and has a table {}", taken.name);
        let hint = "name another database or schema; this one was left as it is";
        return refuse(Error::new(cause).hint(hint));
    }
    match db.one(&format!("SELECT version FROM {MARKER}"), [])? {
        (version @ 1..=FORMAT,) => Ok(version),
        (version,) => refuse(
            schema::too_new("history", version).hint("upgrade confgap; it was left as it is"),
        ),
    }
}

fn migrate(db: &Connection, from: i64) -> Fallible<()> {
    if from == 0 {
        db.run(
            &format!("CREATE TABLE {MARKER} (version BIGINT NOT NULL)"),
            [],
        )?;
        db.run(&format!("INSERT INTO {MARKER} VALUES (0)"), [])?;
    }
    for (version, migration) in (1_i64..)
        .zip(MIGRATIONS)
        .filter(|(version, _)| *version > from)
    {
        db.run(&dialect::migration(migration), [])?;
        db.run(&format!("UPDATE {MARKER} SET version = ?1"), [version])?;
    }
    Ok(())
}
