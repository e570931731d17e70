//! Takes a fleet and a time, deletes the older rows and unused texts, and gives the counts.

use std::collections::HashSet;

use super::error::DbResult;
use super::record::Details;
use super::seal::{self, Event};
use super::sql::{Connection, text_at};
use super::{baselines, fact_cache, last_known, texts};
use crate::model::{LastKnownService, Time};

pub struct PruneOptions {
    /// The fleet to prune. `None` means every fleet.
    pub fleet: Option<String>,
    /// Older data is deleted. `None` deletes the whole fleet.
    pub before: Option<Time>,
    pub dry_run: bool,
    /// Who prunes, as the chain of seals records it.
    pub operator: String,
}

/// The number of deleted rows of each kind.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    pub scans: i64,
    pub windows: i64,
    pub hosts: i64,
    pub texts: i64,
}

pub fn prune(db: &Connection, pruning: &PruneOptions) -> DbResult<Pruned> {
    let count = || -> DbResult<(i64, i64, i64, i64)> {
        db.one(
            "SELECT (SELECT count(*) FROM sweeps), (SELECT count(*) FROM windows),
                    (SELECT count(*) FROM hosts), (SELECT count(*) FROM texts)",
            [],
        )
    };
    let before = count()?;
    db.run("SAVEPOINT pruning", [])?;
    let fleets: Vec<(i64,)> = db.all(
        "SELECT id FROM fleets WHERE ?1 IS NULL OR name = ?1",
        [&pruning.fleet],
    )?;
    for (fleet,) in fleets {
        match pruning.before {
            Some(time) => prune_fleet(db, fleet, time)?,
            None => db.run("DELETE FROM fleets WHERE id = ?1", [fleet])?,
        }
    }
    drop_unused_texts(db, true)?;
    let after = count()?;
    if pruning.dry_run {
        db.run("ROLLBACK TO SAVEPOINT pruning", [])?;
    } else {
        let what = match pruning.before {
            Some(time) => format!("what ended before {}", time.readable()),
            None => "the whole fleet".to_owned(),
        };
        let (fleet, by) = (pruning.fleet.clone(), pruning.operator.clone());
        seal::append(db, Event::Removed { fleet, by, what })?;
    }
    Ok(Pruned {
        scans: before.0 - after.0,
        windows: before.1 - after.1,
        hosts: before.2 - after.2,
        texts: before.3 - after.3,
    })
}

/// Open windows and the last known state stay, however old.
fn prune_fleet(db: &Connection, fleet: i64, before: Time) -> DbResult<()> {
    for sql in [
        "UPDATE fleets SET pruned_before = ?2 WHERE id = ?1 AND pruned_before < ?2",
        "DELETE FROM sweeps WHERE fleet = ?1 AND started_at < ?2",
        "DELETE FROM hosts WHERE fleet = ?1 AND retired_at < ?2",
        "DELETE FROM windows
         WHERE latest_end < ?2 AND host IN (SELECT id FROM hosts WHERE fleet = ?1)",
        "DELETE FROM coverage
         WHERE last_at < ?2 AND host IN (SELECT id FROM hosts WHERE fleet = ?1)",
        "DELETE FROM controls
         WHERE last_at < ?2 AND host IN (SELECT id FROM hosts WHERE fleet = ?1)",
        "UPDATE controls SET first_at = ?2
         WHERE first_at < ?2 AND host IN (SELECT id FROM hosts WHERE fleet = ?1)",
        baselines::PRUNE,
        // A pruned period must not look observed and clean.
        "UPDATE coverage SET first_at = ?2
         WHERE first_at < ?2 AND host IN (SELECT id FROM hosts WHERE fleet = ?1)",
    ] {
        db.run(sql, (fleet, before))?;
    }
    // The caches hold config text, also of the hosts that were just deleted.
    fact_cache::clear(db, Some(fleet))
}

/// Gives the number of deleted texts. Without `keep_config`, config texts and diffs count as unused.
pub fn drop_unused_texts(db: &Connection, keep_config: bool) -> DbResult<usize> {
    let direct: Vec<(String,)> = db.all(
        "SELECT provenance FROM sweeps UNION SELECT probes FROM coverage
         UNION SELECT outcome FROM coverage UNION SELECT results FROM controls",
        [],
    )?;
    let mut used: HashSet<String> = direct.into_iter().map(|(digest,)| digest).collect();
    let mut config = HashSet::new();
    let sql = "SELECT at_start, at_load, memory FROM services WHERE memory IS NOT NULL";
    db.each(sql, [], |row| {
        let mut service: LastKnownService = serde_json::from_str(&row.get::<String>(2)?)?;
        for (column, snapshot) in [(0, &mut service.at_start), (1, &mut service.at_load)] {
            let digest: String = row.get(column)?;
            if used.insert(digest.clone()) {
                *snapshot = texts::get_json(db, &digest)?;
            }
        }
        config.extend(last_known::digests(&service).map(str::to_owned));
        Ok(())
    })?;
    let sql = "SELECT finding FROM windows WHERE finding IS NOT NULL";
    db.each(sql, [], |row| {
        let details: Details = serde_json::from_str(text_at(row, 0)?.unwrap_or_default())?;
        let diffs = details.changes.iter().filter_map(|c| c.diff.as_deref());
        config.extend(diffs.map(str::to_owned));
        Ok(())
    })?;
    baselines::collect_used_texts(db, &mut used, &mut config)?;
    used.extend(config.into_iter().filter(|_| keep_config));
    let mut unused: Vec<(String,)> = db.all("SELECT digest FROM texts", [])?;
    unused.retain(|(digest,)| !used.contains(digest));
    for (digest,) in &unused {
        db.run("DELETE FROM texts WHERE digest = ?1", [digest])?;
    }
    Ok(unused.len())
}
