//! Statements, prepared once each. All of them are SQL that PostgreSQL speaks too.

use rusqlite::{Connection, Params, Row};

use super::database::Fallible;

pub trait Sql {
    /// Returns the number of rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Fallible<usize>;

    fn each(
        &self,
        sql: &str,
        params: impl Params,
        visit: impl FnMut(&Row) -> Fallible<()>,
    ) -> Fallible<()>;

    /// Every row, as a tuple.
    fn all<T>(&self, sql: &str, params: impl Params) -> Fallible<Vec<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        let mut found = Vec::new();
        self.each(sql, params, |row| {
            found.push(row.try_into()?);
            Ok(())
        })?;
        Ok(found)
    }

    fn first<T>(&self, sql: &str, params: impl Params) -> Fallible<Option<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        Ok(self.all(sql, params)?.into_iter().next())
    }

    /// For a statement that always gives a row.
    fn one<T>(&self, sql: &str, params: impl Params) -> Fallible<T>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        let row = self.first(sql, params)?;
        Ok(row.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Fallible<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Fallible<()>,
    ) -> Fallible<()> {
        let mut statement = self.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }
}

/// A column's text, without a copy.
pub fn text_at<'a>(row: &'a Row, column: usize) -> Fallible<Option<&'a str>> {
    let text = row.get_ref(column)?.as_str_or_null();
    Ok(text.map_err(rusqlite::Error::from)?)
}
