//! Takes the path of an SQLite file, opens and upgrades it, and runs transactions on it.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, TransactionBehavior, params_from_iter};

use super::access::Access;
use super::error::{DbError, DbResult, not_a_history};
use super::schema::{self, FORMAT};
use super::sql::{self, Engine, Visit, VisitChange};
use super::values::{Cells, Row, Value};
use super::{seal, sqlite_changes};
use crate::error::{Error, Result};

const APPLICATION_ID: i64 = i32::from_be_bytes(*b"cgap") as i64;

/// How long to wait while another process holds the write lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(3);

/// Opens the history. A missing file is created, readable only by the user.
pub fn create(path: &Path) -> Result<Connection> {
    make_file(path)
        .map_err(|e| Error::new(format!("the history cannot be made: {e}")).in_file(path))?;
    connect(path, true).map_err(|error| error.explain(path))
}

/// As [`create`], for many small transactions. SQLite would otherwise write each host's savepoint
/// to a temporary file.
pub fn create_for_scan(path: &Path) -> Result<Connection> {
    let connection = create(path)?;
    let set = connection.pragma_update(None, "temp_store", "MEMORY");
    set.map_err(|error| DbError::from(error).explain(path))?;
    Ok(connection)
}

/// Opens the history without creating it. A missing file reads as an empty history.
pub fn existing(path: &Path) -> Result<Connection> {
    let connection = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => schema::empty_database(),
        _ => connect(path, false).or_else(|error| match error.sqlite_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::NotADatabase) | None => Err(error),
            Some(_) => connect_without_writing(path).map_err(|_| error),
        }),
    };
    connection.map_err(|error| error.explain(path))
}

pub fn transact<T>(
    connection: &mut Connection,
    access: &Access,
    work: impl FnOnce(&sql::Connection) -> DbResult<T>,
) -> DbResult<T> {
    if !matches!(access, Access::Read | Access::WriteUntracked) {
        sqlite_changes::track(connection)?;
    }
    match access {
        Access::Read => work(&*connection.transaction()?),
        Access::Write | Access::WriteHosts(_) => commit(connection, work),
        Access::WriteDurably | Access::WriteUntracked => {
            connection.pragma_update(None, "synchronous", "FULL")?;
            let done = commit(connection, work);
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            done
        }
    }
}

pub fn compact(connection: &Connection) -> DbResult<()> {
    connection.execute_batch("VACUUM")?;
    match connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        true => Err(Error::new(
            "another process is reading the history, so its log could not be emptied",
        )
        .into()),
        false => Ok(()),
    }
}

/// After one wait for the lock has timed out, writes fail at once until one succeeds. A sweep then
/// waits once, and not once for each host.
fn commit<T>(
    connection: &mut Connection,
    work: impl FnOnce(&sql::Connection) -> DbResult<T>,
) -> DbResult<T> {
    let attempt = || -> DbResult<T> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = work(&*transaction)?;
        transaction.commit()?;
        Ok(value)
    };
    let done = attempt();
    match done.as_ref().err().and_then(DbError::sqlite_code) {
        Some(ErrorCode::DatabaseBusy) => connection.busy_handler(Some(|_| false))?,
        _ => connection.busy_handler(Some(wait))?,
    }
    done
}

/// SQLite's own busy handler waits so long between tries that one sweep could block another.
fn wait(tries: i32) -> bool {
    std::thread::sleep(POLL);
    POLL * tries.unsigned_abs() < LOCK_TIMEOUT
}

/// Makes the path absolute, so that SQLite does not read it as a URI or as `:memory:`.
pub fn absolute_path(path: &Path) -> Result<PathBuf> {
    let text = path.to_string_lossy();
    if text.contains("://") || text.contains("password=") {
        // The text is left out, since it may hold a password.
        return Err(Error::new(
            "the history must be a file or a postgres:// URL",
        ));
    }
    let path = std::path::absolute(path)
        .map_err(|error| Error::new(format!("the history's path is not usable: {error}")))?;
    match fs::metadata(&path) {
        Ok(found) if !found.is_file() => Err(Error::new("the history must be a plain file")
            .in_file(&path)
            .hint("name a file, such as history.db")),
        _ => Ok(path),
    }
}

/// Creates the file with mode 0600. SQLite gives its log and index files the same mode.
fn make_file(path: &Path) -> std::io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if found.len() == 0 && found.permissions().mode() & 0o007 != 0 => {
            fs::set_permissions(path, Permissions::from_mode(0o600))
        }
        Ok(_) => Ok(()),
        Err(_) => {
            if let Some(folder) = path.parent() {
                let mut builder = DirBuilder::new();
                builder.recursive(true).mode(0o700).create(folder)?;
            }
            let mut options = OpenOptions::new();
            options.append(true).create(true).mode(0o600);
            options.open(path).map(drop)
        }
    }
}

fn connect(path: &Path, create: bool) -> DbResult<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait))?;
    connection.set_prepared_statement_cache_capacity(128);
    // Otherwise SQLite plans with the parameters' values, and so compiles a query for each call.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    let began = Instant::now();
    loop {
        let version = version(&connection, path).inspect_err(|_| {
            // Without this, closing would write the log into a file that must stay unchanged.
            let keep = DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
            let _ = connection.set_db_config(keep, has_log(path));
        })?;
        match version {
            FORMAT => break,
            0 if !create => return schema::empty_database(),
            _ => {}
        }
        let logged = connection.pragma_update(None, "journal_mode", "WAL");
        let migrated = logged.map_err(DbError::from);
        let then: fn(&sql::Connection) -> DbResult<()> = match version < seal::FIRST_FORMAT {
            true => seal::seal_existing,
            false => |_| Ok(()),
        };
        let Err(error) = migrated.and_then(|()| schema::migrate(&mut connection, then)) else {
            break;
        };
        // Another scan may be setting the file up at this moment.
        let raced = error.sqlite_code() == Some(ErrorCode::DatabaseBusy)
            || self::version(&connection, path)? != version;
        if !raced || began.elapsed() > LOCK_TIMEOUT {
            return Err(error);
        }
        std::thread::sleep(POLL);
    }
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = 8388608;",
    )?;
    Ok(connection)
}

/// Opens a history on a full disk or in a read-only folder, where SQLite cannot index its log.
fn connect_without_writing(path: &Path) -> DbResult<Connection> {
    let connection = if has_log(path) {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        connection
    } else {
        let bytes = path.as_os_str().as_bytes().iter();
        let escaped: String = bytes.map(|byte| format!("%{byte:02x}")).collect();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?
    };
    match version(&connection, path)? {
        0 => Err(not_a_history(path).into()),
        FORMAT => Ok(connection),
        _ => show_as_upgraded(&connection).map(|()| connection),
    }
}

/// Makes a file of an older format look current, with temporary views for what migrations add.
fn show_as_upgraded(connection: &Connection) -> DbResult<()> {
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    let present = schema::tables_in(connection)?;
    for table in schema::tables()? {
        let name = &table.name;
        let old = present.iter().find(|old| old.name == *name);
        let kept = old.map_or(0, |old| old.columns.len());
        let added = table.columns.iter().skip(kept).map(|column| {
            let value = column.default.as_deref().unwrap_or("NULL");
            format!("{value} AS {}", column.name)
        });
        let rows = match (old, Vec::from_iter(added).join(", ")) {
            (_, added) if added.is_empty() => continue,
            (Some(_), added) => format!("*, {added} FROM main.{name}"),
            (None, added) => format!("{added} WHERE 0"),
        };
        connection.execute_batch(&format!("CREATE TEMP VIEW {name} AS SELECT {rows}"))?;
    }
    Ok(connection.pragma_update(None, "query_only", true)?)
}

fn has_log(path: &Path) -> bool {
    fs::metadata(beside(path, "-wal")).is_ok_and(|log| log.len() > 0)
}

/// Returns the history's real path with `suffix` added.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut name = real.into_os_string();
    name.push(suffix);
    name.into()
}

/// Returns the format's version, or 0 for an empty file. An unknown format is an error.
fn version(connection: &Connection, path: &Path) -> DbResult<i64> {
    let (version, application, objects): (i64, i64, i64) = connection.query_row(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)
         FROM pragma_user_version, pragma_application_id",
        [],
        |row| row.try_into(),
    )?;
    match (version, application, objects) {
        (0, 0, 0) => Ok(0),
        (1..=FORMAT, APPLICATION_ID, _) => Ok(version),
        (1.., APPLICATION_ID, _) => Err(schema::too_new("history", version)
            .in_file(path)
            .hint("upgrade confgap; the file was left as it is")
            .into()),
        _ => Err(not_a_history(path).into()),
    }
}

impl Engine for Connection {
    fn execute(&self, sql: &str, params: &[Value]) -> DbResult<()> {
        self.prepare_cached(sql)?
            .execute(params_from_iter(params))?;
        Ok(())
    }

    fn query(&self, sql: &str, params: &[Value], visit: &mut Visit) -> DbResult<()> {
        let mut statement = self.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    fn drain_changes(&self, visit: &mut VisitChange) -> DbResult<()> {
        sqlite_changes::drain(self, visit)
    }

    /// A file that has any table of seals is not of an older format, whatever its version says.
    fn has_seals(&self) -> DbResult<bool> {
        // A database in memory stands for a history that does not exist.
        if self.path() == Some("") {
            return Ok(false);
        }
        let sql = "SELECT user_version >= ?1
                       OR EXISTS (SELECT 1 FROM main.sqlite_master WHERE name LIKE '%seal%')
                   FROM pragma_user_version";
        Ok(self.query_row(sql, [seal::FIRST_FORMAT], |row| row.get(0))?)
    }
}

impl Cells for rusqlite::Row<'_> {
    fn value(&self, column: usize) -> DbResult<Value<'_>> {
        let value = match self.get_ref(column)? {
            ValueRef::Null => Some(Value::Null),
            ValueRef::Integer(number) => Some(Value::Integer(number)),
            other => other.as_str().ok().map(Value::Text),
        };
        value.ok_or_else(|| Row::wrong_type(self, column))
    }

    fn name(&self, column: usize) -> Option<&str> {
        self.as_ref().column_name(column).ok()
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match *self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus;

    use super::*;

    #[test]
    fn a_query_is_compiled_once_for_all_hosts() {
        let folder = tempfile::tempdir().unwrap();
        let file = create(&folder.path().join("history.db")).unwrap();
        let sql = "SELECT max(id) FROM controls WHERE host = ?1 AND last_at <= ?2 GROUP BY probe";
        let mut query = file.prepare(sql).unwrap();
        for host in 0..3 {
            assert!(!query.exists((host, host)).unwrap());
        }
        assert_eq!(query.get_status(StatementStatus::RePrepare), 0);
    }
}
