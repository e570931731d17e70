//! Takes SQL that both SQLite and PostgreSQL accept, runs it in a transaction, and gives rows.
//!
//! Parameters are `?1`, `?2` and so on. A value is an integer, a text or null. Rows have no order
//! without `ORDER BY`, and the two databases sort nulls differently.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::error::DbResult;
use super::values::{FromRow, Param, Params, Row, Value};
use crate::error::Error;

/// A transaction in progress.
pub type Connection = dyn Engine;

/// The body of a transaction, which runs on a blocking thread.
pub trait Work<T>: FnOnce(&Connection) -> DbResult<T> + Send + 'static {}
impl<T, F: FnOnce(&Connection) -> DbResult<T> + Send + 'static> Work<T> for F {}

/// Is called for each row of a result.
pub type Visit<'a> = dyn FnMut(&Row) -> DbResult<()> + 'a;

/// Is called with a table's name, a row's values, and whether the row was added or else removed.
pub type VisitChange<'a> = dyn FnMut(&str, &[Value], bool) + 'a;

/// The operations that each database implements.
pub trait Engine {
    /// May defer the statement until the next query or the commit, which then returns its error.
    fn execute(&self, sql: &str, params: &[Value]) -> DbResult<()>;

    /// `visit` may run statements of its own.
    fn query(&self, sql: &str, params: &[Value], visit: &mut Visit) -> DbResult<()>;

    /// Reads a result that may not fit in memory. `visit` must not run statements.
    fn stream(&self, sql: &str, visit: &mut dyn FnMut(&Row) -> DbResult<()>) -> DbResult<()> {
        self.query(sql, &[], visit)
    }

    /// Visits the rows of sealed tables that this transaction has changed since the last call. An
    /// update removes one row and adds another.
    fn drain_changes(&self, visit: &mut VisitChange) -> DbResult<()>;

    /// Is false only for a missing history, and for a file of an older format that was not upgraded.
    fn has_seals(&self) -> DbResult<bool> {
        Ok(true)
    }

    /// Whether the database is PostgreSQL, where each query costs a round trip.
    fn is_server(&self) -> bool {
        false
    }

    /// After an error, returns how many statements were queued after the one that failed.
    fn skipped(&self) -> usize {
        0
    }

    /// The texts that are written at commit, by digest. `None` if texts are written at once.
    fn waiting_texts(&self) -> Option<&RefCell<BTreeMap<String, String>>> {
        None
    }
}

impl Connection {
    pub fn run(&self, sql: &str, params: impl Params) -> DbResult<()> {
        self.execute(sql, &params.values())
    }

    pub fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> DbResult<()>,
    ) -> DbResult<()> {
        self.query(sql, &params.values(), &mut visit)
    }

    /// Returns every row as a tuple.
    pub fn all<T: FromRow>(&self, sql: &str, params: impl Params) -> DbResult<Vec<T>> {
        let mut found = Vec::new();
        self.each(sql, params, |row| {
            found.push(T::from_row(row)?);
            Ok(())
        })?;
        Ok(found)
    }

    /// Like [`Self::all`], for a statement that ends in `IN`. The list of `keys` is added to it.
    pub fn all_in<T: FromRow>(
        &self,
        sql: &str,
        params: impl Params,
        keys: &[impl Param],
    ) -> DbResult<Vec<T>> {
        let (mut values, mut found) = (params.values(), Vec::new());
        let (fixed, mut statement) = (values.len(), String::new());
        // SQLite is fastest with one prepared statement, and a server with few round trips.
        for some in keys.chunks(if self.is_server() { 1000 } else { 1 }) {
            if values.len() != fixed + some.len() {
                let marks = (1..=some.len()).map(|number| format!("?{}", fixed + number));
                statement = format!("{sql} ({})", Vec::from_iter(marks).join(", "));
            }
            values.truncate(fixed);
            values.extend(some.iter().map(Param::value));
            self.query(&statement, &values, &mut |row| {
                found.push(T::from_row(row)?);
                Ok(())
            })?;
        }
        Ok(found)
    }

    pub fn first<T: FromRow>(&self, sql: &str, params: impl Params) -> DbResult<Option<T>> {
        Ok(self.all(sql, params)?.into_iter().next())
    }

    /// Returns the row of a statement that always gives one.
    pub fn one<T: FromRow>(&self, sql: &str, params: impl Params) -> DbResult<T> {
        let missing = || Error::new("the history is damaged: a row is missing");
        Ok(self.first(sql, params)?.ok_or_else(missing)?)
    }
}

/// Borrows a column's text.
pub fn text_at<'a>(row: &'a Row, column: usize) -> DbResult<Option<&'a str>> {
    match row.value(column)? {
        Value::Null => Ok(None),
        Value::Text(text) => Ok(Some(text)),
        Value::Integer(_) => Err(row.wrong_type(column)),
    }
}
