//! A whole history as lines of JSON.

use std::io::Write;

use serde_json::{Map, json};

use super::database::{Fallible, Fault};
use super::schema::{self, FORMAT};
use super::sql::{Connection, Sql};
use super::values::Value;
use crate::model::SCHEMA;

/// The inner result is that of writing. The last line counts the rows, so a cut-off export shows.
pub fn export(db: &Connection, out: &mut impl Write) -> Fallible<std::io::Result<()>> {
    match write(db, out) {
        Err(Fault::Output(error)) => Ok(Err(error)),
        done => done.map(Ok),
    }
}

fn write(db: &Connection, out: &mut impl Write) -> Fallible<()> {
    let mut line = |value: serde_json::Value| writeln!(out, "{value}").map_err(Fault::Output);
    line(json!({"schema": SCHEMA, "history_format": FORMAT}))?;
    let mut count = 0u64;
    for table in schema::tables() {
        db.each(&format!("SELECT * FROM {table} ORDER BY 1, 2"), [], |row| {
            let mut fields = Map::new();
            while let Some(name) = row.name(fields.len()) {
                let value = match row.value(fields.len())? {
                    Value::Null => serde_json::Value::Null,
                    Value::Integer(number) => number.into(),
                    Value::Text(text) => text.into(),
                };
                fields.insert(name.to_owned(), value);
            }
            count += 1;
            line(json!({"table": table, "row": fields}))
        })?;
    }
    line(json!({"rows": count}))?;
    out.flush().map_err(Fault::Output)
}
