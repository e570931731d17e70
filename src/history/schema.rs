//! The history's tables, which are the same in every database.

use super::database::Fallible;
use super::sql::{Connection, Sql};
use super::sqlite;
use crate::error::Error;

/// Each raises the format's version by one. A released one is never edited. They only add: tables,
/// and columns that have a default. So an earlier format's rows are also rows of this one.
pub const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
];
pub const FORMAT: i64 = MIGRATIONS.len() as i64;

pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// The columns of its primary key.
    pub key: Vec<String>,
}

pub struct Column {
    pub name: String,
    pub is_text: bool,
    /// The database numbers the rows in it.
    pub is_generated: bool,
    /// As SQL.
    pub default: Option<String>,
}

/// This format's tables, each after those that it refers to.
pub fn tables() -> Fallible<Vec<Table>> {
    tables_in(&sqlite::blank()?)
}

/// `db` must be SQLite.
pub fn tables_in(db: &Connection) -> Fallible<Vec<Table>> {
    let sql = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid";
    let table = |(name,): (String,)| {
        let sql = "SELECT name FROM pragma_table_info(?1) WHERE pk > 0 ORDER BY pk";
        let key = Vec::from_iter(db.all(sql, [&name])?.into_iter().map(|(name,)| name));
        let sql = "SELECT name, type = 'TEXT', type = 'INTEGER' AND pk, dflt_value
                   FROM pragma_table_info(?1) ORDER BY cid";
        let column = |(name, is_text, numbers, default): (_, _, bool, _)| Column {
            name,
            is_text,
            is_generated: numbers && key.len() == 1,
            default,
        };
        let columns = db.all(sql, [&name])?.into_iter().map(column).collect();
        Ok(Table { name, columns, key })
    };
    db.all(sql, [])?.into_iter().map(table).collect()
}

pub fn too_new(what: &str, format: i64) -> Error {
    Error::new(format!(
        "the {what} has format {format}, and this confgap reads formats up to {FORMAT}"
    ))
}
