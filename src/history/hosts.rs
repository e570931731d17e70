//! Takes host reports and the inventory, and records hosts as added, scanned, rebuilt or retired.

use std::collections::{HashMap, HashSet};

use super::error::DbResult;
use super::sql::Connection;
use super::sweeps::{self, ActiveSweep, FleetRow};
use super::values::FromRow;
use super::{controls, coverage, fleet, last_known, merge, planned, seal, windows};
use crate::model::{Ending, HostReport, LastKnownState, Sweep, Time};

const INSERT_HOST: &str = "INSERT INTO hosts (fleet, name, added_at) VALUES (?1, ?2, ?3)";

/// A host's address and its owners, as the inventory has them.
#[derive(PartialEq, Eq)]
pub struct Contact {
    pub address: Option<String>,
    pub owner: Option<String>,
}

struct HostRow {
    id: i64,
    answered_at: Time,
    machine: Option<String>,
    key_id: String,
}

impl HostRow {
    /// Machine digests can be compared only if they were made with the same key.
    fn was_rebuilt(&self, machine: Option<&str>, key_id: &str) -> bool {
        let both = self.machine.as_deref().zip(machine);
        self.key_id == key_id && both.is_some_and(|(before, now)| before != now)
    }
}

fn find(db: &Connection, fleet: &str, name: &str) -> DbResult<Option<HostRow>> {
    let row = db.first(
        "SELECT id, answered_at, machine, key_id FROM hosts
         WHERE fleet = (SELECT id FROM fleets WHERE name = ?1) AND name = ?2",
        (fleet, name),
    )?;
    Ok(row.map(|(id, answered_at, machine, key_id)| HostRow {
        id,
        answered_at,
        machine,
        key_id,
    }))
}

fn add(db: &Connection, fleet: i64, name: &str, at: Time) -> DbResult<HostRow> {
    let (id,) = db.one(&format!("{INSERT_HOST} RETURNING id"), (fleet, name, at))?;
    Ok(HostRow {
        id,
        answered_at: Time::default(),
        machine: None,
        key_id: String::new(),
    })
}

pub fn last_known_state(
    db: &Connection,
    active: &ActiveSweep,
    name: &str,
    machine: Option<&str>,
) -> DbResult<LastKnownState> {
    let host = find(db, &active.fleet, name)?;
    match host.filter(|host| !host.was_rebuilt(machine, &active.key_id)) {
        Some(host) => last_known::load(db, host.id, &host.key_id),
        None => Ok(LastKnownState::default()),
    }
}

pub fn store(
    db: &Connection,
    active: &ActiveSweep,
    report: &HostReport,
    mut state: Option<LastKnownState>,
) -> DbResult<()> {
    let (fleet, sweep) = (sweeps::begin(db, active)?, &active.sweep);
    let host = match find(db, &active.fleet, &report.host)? {
        Some(host) => host,
        None => add(db, fleet.id, &report.host, sweep.started_at)?,
    };
    db.run(
        "UPDATE hosts SET member_of = ?2 WHERE id = ?1 AND member_of <> ?2",
        (host.id, serde_json::to_string(&report.groups)?),
    )?;
    reinstate(db, host.id, sweep)?;
    planned::unmark(db, (host.id, &report.host), sweep)?;
    coverage::record(db, host.id, sweep, report)?;
    controls::record(db, host.id, sweep, report)?;
    if report.error.is_some() {
        return Ok(());
    }

    let offset = report.clock_offset_ms.unwrap_or(0);
    let at = Time::from_millis(report.scanned_at.millis().saturating_sub(offset));
    let machine = report.system.as_ref().and_then(|s| s.machine.as_deref());
    let key_id = state.as_ref().map_or(&active.key_id, |m| &m.key_id);
    let rebuilt = host.was_rebuilt(machine, key_id);
    let superseded = merge::is_superseded(at, host.answered_at);
    if rebuilt && superseded {
        return Ok(());
    }
    if rebuilt {
        windows::end_all(db, host.id, Ending::Rebuilt, report.scanned_at)?;
        db.run("DELETE FROM services WHERE host = ?1", [host.id])?;
    }
    if !superseded {
        let known = host.machine.as_deref().filter(|_| host.key_id == *key_id);
        db.run(
            "UPDATE hosts SET answered_at = ?2, machine = ?3, key_id = ?4, clock_offset_ms = ?5
             WHERE id = ?1",
            (host.id, at, machine.or(known), key_id, offset),
        )?;
    }
    let merger = merge::WindowMerger {
        db,
        host: host.id,
        report,
        sweep,
        at,
        superseded,
        pruned_before: fleet.pruned_before,
    };
    merger.merge(state.as_mut())
}

pub fn store_contacts(
    db: &Connection,
    fleet: i64,
    contacts: &HashMap<String, Contact>,
) -> DbResult<()> {
    for names in Vec::from_iter(contacts.keys()).chunks(planned::HOSTS_AT_ONCE) {
        let sql = "SELECT id, name, address, owner FROM hosts WHERE fleet = ?1 AND name IN";
        for (id, name, address, owner) in db.all_in::<(i64, String, _, _)>(sql, [fleet], names)? {
            let stored = Contact { address, owner };
            if let Some(now) = contacts.get(&name).filter(|now| **now != stored) {
                let sql = "UPDATE hosts SET address = ?2, owner = ?3 WHERE id = ?1";
                db.run(sql, (id, &now.address, &now.owner))?;
            }
        }
        seal::note_changes(db)?;
    }
    Ok(())
}

/// A sweep that began before the host was retired does not bring it back.
fn reinstate(db: &Connection, host: i64, sweep: &Sweep) -> DbResult<()> {
    db.run(
        "UPDATE hosts SET retired_at = NULL WHERE id = ?1 AND retired_at <= ?2",
        (host, sweep.started_at),
    )
}

/// Adds the inventory's hosts that no scan has reached, and retires those that it no longer has.
pub fn sync_inventory(
    db: &Connection,
    fleet: FleetRow,
    sweep: &Sweep,
    inventory: &[String],
) -> DbResult<()> {
    let mut unstored: HashSet<&str> = inventory.iter().map(String::as_str).collect();
    let (mut returned, mut absent) = (Vec::<i64>::new(), Vec::new());
    let sql = "SELECT name, id, added_at, retired_at, clock_offset_ms FROM hosts WHERE fleet = ?1";
    db.each(sql, [fleet.id], |row| {
        let (name, id, added_at, retired_at, offset): (String, i64, Time, Option<Time>, i64) =
            FromRow::from_row(row)?;
        match (unstored.remove(&*name), retired_at) {
            (true, Some(_)) => returned.push(id),
            (false, None) => absent.push((name, id, added_at, offset)),
            _ => {}
        }
        Ok(())
    })?;
    for id in returned {
        reinstate(db, id, sweep)?;
    }
    let new = inventory
        .iter()
        .filter(|name| unstored.remove(name.as_str()));
    for names in Vec::from_iter(new).chunks(planned::HOSTS_AT_ONCE) {
        for name in names {
            db.run(INSERT_HOST, (fleet.id, name, sweep.started_at))?;
        }
        seal::note_changes(db)?;
    }
    if inventory.is_empty() || sweep.replayed || !fleet::is_whole_inventory(&sweep.inventory) {
        return Ok(());
    }
    for (name, id, added_at, offset) in absent {
        // A sweep that began later may have read a newer inventory, and so may another shard.
        let has_left = added_at <= sweep.started_at && sweep.takes(&name);
        if has_left && !(sweep.shards.is_some() && planned::is_planned(db, id, sweep)?) {
            db.run(
                "UPDATE hosts SET retired_at = ?2 WHERE id = ?1",
                (id, sweep.started_at),
            )?;
            let there = Time::from_millis(sweep.started_at.millis().saturating_add(offset));
            windows::end_all(db, id, Ending::Retired, there)?;
        }
    }
    Ok(())
}
