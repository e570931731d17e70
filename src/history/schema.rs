//! The history's tables, which are the same in every database.

use crate::error::Error;

/// Each raises the format's version by one. A released one is never edited.
pub const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];
pub const FORMAT: i64 = MIGRATIONS.len() as i64;

/// In the order they are made, so each comes after those that it refers to.
pub fn tables() -> impl Iterator<Item = &'static str> {
    let lines = MIGRATIONS.iter().flat_map(|migration| migration.lines());
    lines.filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split(' ').next())
}

pub fn too_new(what: &str, format: i64) -> Error {
    Error::new(format!(
        "the {what} has format {format}, and this confgap reads formats up to {FORMAT}"
    ))
}
