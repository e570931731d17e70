//! Fleets, and who scanned them when.

use super::database::Fallible;
use super::shards;
use super::sql::{Connection, Sql};
use super::texts::{self, Parsed};
use crate::model::{Shards, Sweep, Time};

/// The sweep that a scan is storing.
pub struct Underway {
    pub fleet: String,
    pub sweep: Sweep,
    pub key_id: String,
}

#[derive(Clone, Copy)]
pub struct FleetRow {
    pub id: i64,
    pub pruned_before: Time,
}

pub fn find_fleet(db: &Connection, name: &str) -> Fallible<Option<FleetRow>> {
    let row = db.first(
        "SELECT id, pruned_before FROM fleets WHERE name = ?1",
        [name],
    )?;
    Ok(row.map(|(id, pruned_before)| FleetRow { id, pruned_before }))
}

pub fn ensure_fleet(db: &Connection, name: &str) -> Fallible<FleetRow> {
    if let Some(fleet) = find_fleet(db, name)? {
        return Ok(fleet);
    }
    // Another scanner may be adding it at this moment.
    let sql = "INSERT INTO fleets (name) VALUES (?1) ON CONFLICT DO NOTHING";
    db.run(sql, [name])?;
    let (id, pruned_before) = db.one(
        "SELECT id, pruned_before FROM fleets WHERE name = ?1",
        [name],
    )?;
    Ok(FleetRow { id, pruned_before })
}

/// Does nothing the second time.
pub fn begin(db: &Connection, underway: &Underway) -> Fallible<FleetRow> {
    let known = db.first(
        "SELECT fleet, pruned_before FROM sweeps JOIN fleets ON fleets.id = fleet
         WHERE fleets.name = ?1 AND sweeps.id = ?2",
        (&underway.fleet, &underway.sweep.id),
    )?;
    if let Some((id, pruned_before)) = known {
        return Ok(FleetRow { id, pruned_before });
    }
    let fleet = ensure_fleet(db, &underway.fleet)?;
    insert(db, fleet.id, &underway.sweep)?;
    Ok(fleet)
}

pub fn insert(db: &Connection, fleet: i64, sweep: &Sweep) -> Fallible<()> {
    db.run(
        "INSERT INTO sweeps (fleet, id, started_at, provenance) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO NOTHING",
        (fleet, &sweep.id, sweep.started_at, provenance(db, sweep)?),
    )
}

/// Returns the sweep's shards that have yet to finish, too.
pub fn finish(
    db: &Connection,
    underway: &Underway,
    sweep: &Sweep,
) -> Fallible<(FleetRow, Vec<u32>)> {
    let fleet = begin(db, underway)?;
    let sweep = match sweep.shards {
        Some(_) => &shards::add_finished(db, fleet.id, sweep)?,
        None => sweep,
    };
    db.run(
        "UPDATE sweeps SET finished_at = ?3, provenance = ?4 WHERE fleet = ?1 AND id = ?2",
        (
            fleet.id,
            &underway.sweep.id,
            sweep.finished_at.max(underway.sweep.started_at),
            provenance(db, sweep)?,
        ),
    )?;
    Ok((fleet, shards::missing(sweep).to_vec()))
}

/// Stores the part of a sweep that the next one most likely repeats.
fn provenance(db: &Connection, sweep: &Sweep) -> Fallible<String> {
    let lasting = Sweep {
        id: String::new(),
        started_at: Time::default(),
        finished_at: Time::default(),
        shards: (sweep.shards.clone()).map(|shards| Shards {
            index: None,
            ..shards
        }),
        ..sweep.clone()
    };
    texts::put_json(db, &lasting)
}

/// Oldest first.
pub fn load(db: &Connection, fleet: i64) -> Fallible<Vec<Sweep>> {
    load_since(db, fleet, Time::default())
}

pub fn load_since(db: &Connection, fleet: i64, since: Time) -> Fallible<Vec<Sweep>> {
    let rows: Vec<(String, Time, Option<Time>, String)> = db.all(
        "SELECT id, started_at, finished_at, provenance FROM sweeps
         WHERE fleet = ?1 AND started_at >= ?2 ORDER BY started_at, id",
        (fleet, since),
    )?;
    let mut parsed = Parsed::<Sweep>::default();
    let sweeps = rows.into_iter().map(|(id, started_at, finished, digest)| {
        let lasting = parsed.get(db, &digest)?;
        Ok(Sweep {
            id,
            started_at,
            finished_at: finished.unwrap_or(started_at),
            interrupted: lasting.interrupted || finished.is_none(),
            ..Sweep::clone(&lasting)
        })
    });
    sweeps.collect()
}
