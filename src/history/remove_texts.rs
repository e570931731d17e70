//! Takes a history, and removes the config text and values from it. Windows and digests stay.

use serde_json::Value;

use super::error::DbResult;
use super::seal::{self, Event};
use super::sql::Connection;
use super::{fact_cache, prune, texts};
use crate::redact::remove_quote;

const REMOVED: &str = "(removed from the history)";

/// The number of texts that were deleted, and of rows from which values were removed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Removed {
    pub texts: usize,
    pub rows: usize,
}

/// Fleets share their texts, so this always covers every fleet.
pub fn remove(db: &Connection, dry_run: bool, by: String) -> DbResult<Removed> {
    db.run("SAVEPOINT removal", [])?;
    fact_cache::clear(db, None)?;
    let mut rows = 0;
    for (table, [owner, id], column) in [
        ("windows", ["host", "id"], "finding"),
        ("windows", ["host", "id"], "exposed_earlier"),
        ("shelf", ["fleet", "name"], "value"),
    ] {
        let select =
            format!("SELECT {owner}, {id}, {column} FROM {table} WHERE {column} IS NOT NULL");
        let update = format!("UPDATE {table} SET {column} = ?3 WHERE {owner} = ?1 AND {id} = ?2");
        for (owner, id, json) in db.all::<(i64, String, String)>(&select, [])? {
            if let Some(json) = without_values(&json, column) {
                db.run(&update, (owner, id, json))?;
                rows += 1;
            }
        }
    }
    for (table, column) in [("coverage", "outcome"), ("controls", "results")] {
        let select = format!(
            "SELECT digest, body FROM texts WHERE digest IN (SELECT {column} FROM {table})"
        );
        let update = format!("UPDATE {table} SET {column} = ?2 WHERE {column} = ?1");
        for (old, json) in db.all::<(String, String)>(&select, [])? {
            if let Some(json) = without_values(&json, column) {
                db.run(&update, (old, texts::put(db, &json)?))?;
                rows += 1;
            }
        }
    }
    let texts = prune::drop_unused_texts(db, false)?;
    if dry_run {
        db.run("ROLLBACK TO SAVEPOINT removal", [])?;
    } else {
        let (fleet, what) = (None, "all config text and values".to_owned());
        seal::append(db, Event::Removed { fleet, by, what })?;
    }
    Ok(Removed { texts, rows })
}

/// `None` if there is nothing to remove.
fn without_values(json: &str, column: &str) -> Option<String> {
    let before: Value = serde_json::from_str(json).ok()?;
    let mut after = before.clone();
    clean(column, &mut after);
    (after != before).then(|| after.to_string())
}

/// Findings, alert ledgers and the results of shards use the same field names. A host's name can be
/// a field too, so each rule also checks the type of the value.
fn clean(field: &str, value: &mut Value) {
    match (field, &mut *value) {
        ("diff" | "dump", Value::String(_)) => *value = Value::Null,
        ("running" | "disk" | "expected", Value::String(text)) => *text = REMOVED.to_owned(),
        (_, Value::String(text)) => {
            remove_quote(text);
            // These sentences start with the name of a setting, and go on with its values.
            let starts = [
                ": running ",
                ": expected ",
                ": in the baseline ",
                " (expected ",
            ];
            if let Some(end) = starts.iter().filter_map(|start| text.find(start)).min() {
                text.replace_range(end.., &format!(": {REMOVED}"));
            }
        }
        (_, Value::Array(items)) => {
            // The evidence that has a time is the window's timeline, which stays.
            items.retain(|item| match field {
                "warnings" | "notes" => !item.is_string(),
                "evidence" => item.get("at") != Some(&Value::Null),
                _ => true,
            });
            items.iter_mut().for_each(|item| clean(field, item));
        }
        (_, Value::Object(fields)) => {
            for (field, value) in fields {
                clean(field, value);
            }
        }
        _ => {}
    }
}
