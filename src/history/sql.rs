//! Statements, in the SQL that both SQLite and PostgreSQL speak.
//!
//! Parameters are `?1`, `?2` and so on. A value is an integer, a text or null. Rows have no order
//! without `ORDER BY`, and the two sort nulls differently.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::database::Fallible;
use super::values::{FromRow, Params, Row, Value};
use crate::error::Error;

/// A transaction in progress.
pub type Connection = dyn Engine;

/// What a database must do for [`Sql`].
pub trait Engine {
    /// May put the statement off until the next query or the commit, which then fails in its place.
    fn execute(&self, sql: &str, params: &[Value]) -> Fallible<()>;

    /// `visit` may run statements of its own.
    fn query(
        &self,
        sql: &str,
        params: &[Value],
        visit: &mut dyn FnMut(&Row) -> Fallible<()>,
    ) -> Fallible<()>;

    /// For more rows than memory holds. `visit` may run no statement.
    fn stream(&self, sql: &str, visit: &mut dyn FnMut(&Row) -> Fallible<()>) -> Fallible<()> {
        self.query(sql, &[], visit)
    }

    /// Whether it is PostgreSQL, where each query costs a round trip.
    fn is_server(&self) -> bool {
        false
    }

    /// After an error, how many statements came after the one that failed.
    fn skipped(&self) -> usize {
        0
    }

    /// Where texts wait for the commit, by digest, if they must.
    fn waiting_texts(&self) -> Option<&RefCell<BTreeMap<String, String>>> {
        None
    }
}

pub trait Sql {
    fn run(&self, sql: &str, params: impl Params) -> Fallible<()>;

    fn each(
        &self,
        sql: &str,
        params: impl Params,
        visit: impl FnMut(&Row) -> Fallible<()>,
    ) -> Fallible<()>;

    /// Every row, as a tuple.
    fn all<T: FromRow>(&self, sql: &str, params: impl Params) -> Fallible<Vec<T>> {
        let mut found = Vec::new();
        self.each(sql, params, |row| {
            found.push(T::from_row(row)?);
            Ok(())
        })?;
        Ok(found)
    }

    fn first<T: FromRow>(&self, sql: &str, params: impl Params) -> Fallible<Option<T>> {
        Ok(self.all(sql, params)?.into_iter().next())
    }

    /// For a statement that always gives a row.
    fn one<T: FromRow>(&self, sql: &str, params: impl Params) -> Fallible<T> {
        let missing = || Error::new("the history is damaged: a row is missing");
        Ok(self.first(sql, params)?.ok_or_else(missing)?)
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Fallible<()> {
        self.execute(sql, &params.values())
    }

    fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Fallible<()>,
    ) -> Fallible<()> {
        self.query(sql, &params.values(), &mut visit)
    }
}

/// A column's text, without a copy.
pub fn text_at<'a>(row: &'a Row, column: usize) -> Fallible<Option<&'a str>> {
    match row.value(column)? {
        Value::Null => Ok(None),
        Value::Text(text) => Ok(Some(text)),
        Value::Integer(_) => Err(row.misfit(column)),
    }
}
