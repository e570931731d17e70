//! A history in an SQLite file: opening it, its version, and its transactions.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, TransactionBehavior, params_from_iter};
use rusqlite_migration::{M, Migrations};

use super::database::{Access, Fallible, Fault};
use super::schema::{self, FORMAT, MIGRATIONS};
use super::sql::{self, Engine};
use super::values::{Cells, Row, Value};
use crate::error::{Error, Result};

const APPLICATION_ID: i64 = i32::from_be_bytes(*b"cgap") as i64;

/// How long another process may keep the write lock.
const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(3);

/// Creates the file if need be, private to the user.
pub fn create(path: &Path) -> Result<Connection> {
    make_file(path)
        .map_err(|e| Error::new(format!("the history cannot be made: {e}")).in_file(path))?;
    connect(path, true).map_err(|fault| explain(fault, path))
}

/// Creates nothing: a file that does not exist reads as an empty history.
pub fn existing(path: &Path) -> Result<Connection> {
    let connection = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => blank(),
        _ => connect(path, false).or_else(|fault| match code(&fault) {
            Some(ErrorCode::DatabaseBusy | ErrorCode::NotADatabase) | None => Err(fault),
            Some(_) => connect_without_writing(path).map_err(|_| fault),
        }),
    };
    connection.map_err(|fault| explain(fault, path))
}

pub fn transact<T>(
    connection: &mut Connection,
    access: &Access,
    work: impl FnOnce(&sql::Connection) -> Fallible<T>,
) -> Fallible<T> {
    match access {
        Access::Read => work(&*connection.transaction()?),
        Access::Write | Access::WriteHosts(_) => commit(connection, work),
        Access::WriteDurably => {
            connection.pragma_update(None, "synchronous", "FULL")?;
            let done = commit(connection, work);
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            done
        }
    }
}

pub fn compact(connection: &Connection) -> Fallible<()> {
    Ok(connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?)
}

fn code(fault: &Fault) -> Option<ErrorCode> {
    match fault {
        Fault::Sqlite(error) => error.sqlite_error_code(),
        _ => None,
    }
}

pub fn explain(fault: Fault, path: &Path) -> Error {
    let code = code(&fault);
    if let Fault::Other(error) = fault {
        return error;
    }
    let error = Error::new(format!("the history cannot be used: {fault}")).in_file(path);
    match code {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            error.hint("is its disk full? The scans that it already holds are kept")
        }
        Some(ErrorCode::DatabaseBusy) => error.hint("another process keeps it locked"),
        Some(ErrorCode::NotADatabase) => not_a_history(path),
        Some(ErrorCode::DatabaseCorrupt) => error.hint("restore it, or move it away"),
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
            error.hint("check the permissions of the file and of its folder")
        }
        _ => error,
    }
}

/// After a lock has outlasted our patience, writes fail at once until one succeeds, so that a
/// sweep waits once and not once for each host.
fn commit<T>(
    connection: &mut Connection,
    work: impl FnOnce(&sql::Connection) -> Fallible<T>,
) -> Fallible<T> {
    let attempt = || -> Fallible<T> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = work(&*transaction)?;
        transaction.commit()?;
        Ok(value)
    };
    let done = attempt();
    match done.as_ref().err().and_then(code) {
        Some(ErrorCode::DatabaseBusy) => connection.busy_handler(Some(|_| false))?,
        _ => connection.busy_handler(Some(wait))?,
    }
    done
}

/// SQLite's own handler backs off so far that a busy sweep could starve another.
fn wait(tries: i32) -> bool {
    std::thread::sleep(POLL);
    POLL * tries.unsigned_abs() < PATIENCE
}

/// An absolute path, so that SQLite takes no name for a URI or for `:memory:`.
pub fn located(path: &Path) -> Result<PathBuf> {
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

/// SQLite gives its side files the mode of this one.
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

pub fn blank() -> Fallible<Connection> {
    let mut connection = Connection::open_in_memory()?;
    migrate(&mut connection)?;
    Ok(connection)
}

fn connect(path: &Path, create: bool) -> Fallible<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait))?;
    connection.set_prepared_statement_cache_capacity(64);
    let began = Instant::now();
    loop {
        let version = version(&connection, path).inspect_err(|_| {
            // Closing would otherwise fold the log into a file that we must leave as it is.
            let keep = DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
            let _ = connection.set_db_config(keep, has_log(path));
        })?;
        match version {
            FORMAT => break,
            0 if !create => return blank(),
            _ => {}
        }
        let logged = connection.pragma_update(None, "journal_mode", "WAL");
        let migrated = logged.map_err(Fault::from);
        let Err(fault) = migrated.and_then(|()| migrate(&mut connection)) else {
            break;
        };
        // Another scan may be setting the file up at this moment.
        let raced = code(&fault) == Some(ErrorCode::DatabaseBusy)
            || self::version(&connection, path)? != version;
        if !raced || began.elapsed() > PATIENCE {
            return Err(fault);
        }
        std::thread::sleep(POLL);
    }
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = 8388608;",
    )?;
    Ok(connection)
}

/// For a full disk or a read-only folder, where SQLite cannot make the index of its log.
fn connect_without_writing(path: &Path) -> Fallible<Connection> {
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

/// Lays views over a file of an earlier format, which add what its migrations would.
fn show_as_upgraded(connection: &Connection) -> Fallible<()> {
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

/// The history's real path with `suffix` added.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut name = real.into_os_string();
    name.push(suffix);
    name.into()
}

/// 0 for a file with nothing in it. It is an error if we cannot read the format.
fn version(connection: &Connection, path: &Path) -> Fallible<i64> {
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

fn not_a_history(path: &Path) -> Error {
    Error::new("is not a confgap history")
        .in_file(path)
        .hint("name another file; this one was left as it is")
}

fn migrate(connection: &mut Connection) -> Fallible<()> {
    use rusqlite_migration::Error::RusqliteError;
    let steps = MIGRATIONS.iter().map(|sql| M::up(sql));
    let migrated = Migrations::new(steps.collect()).to_latest(connection);
    migrated.map_err(|error| match error {
        RusqliteError { err, .. } => err.into(),
        other => Error::new(format!("the history cannot be upgraded: {other}")).into(),
    })
}

impl Engine for Connection {
    fn execute(&self, sql: &str, params: &[Value]) -> Fallible<()> {
        self.prepare_cached(sql)?
            .execute(params_from_iter(params))?;
        Ok(())
    }

    fn query(
        &self,
        sql: &str,
        params: &[Value],
        visit: &mut dyn FnMut(&Row) -> Fallible<()>,
    ) -> Fallible<()> {
        let mut statement = self.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }
}

impl Cells for rusqlite::Row<'_> {
    fn value(&self, column: usize) -> Fallible<Value<'_>> {
        let value = match self.get_ref(column)? {
            ValueRef::Null => Some(Value::Null),
            ValueRef::Integer(number) => Some(Value::Integer(number)),
            other => other.as_str().ok().map(Value::Text),
        };
        value.ok_or_else(|| Row::misfit(self, column))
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
