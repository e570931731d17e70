//! Takes the hosts that a sweep is about to scan, and marks each as not reported. Storing a host
//! removes its mark. So the record is correct even if a scanner is killed or a shard never starts.

use std::collections::{HashMap, HashSet};

use super::coverage::{self, ScanResult, Unchecked};
use super::error::DbResult;
use super::sql::Connection;
use super::{seal, texts};
use crate::model::{Shard, Status, Sweep, Time, UnobservedReason};

/// The names and groups of the hosts, with those of the other shards.
pub type Members = [(String, Vec<String>)];

/// So many hosts are written at a time, so that the memory does not grow with the fleet.
pub const HOSTS_AT_ONCE: usize = 1000;

/// Marks this scanner's own hosts, even if an earlier attempt has reported them. It marks another
/// shard's host only if the sweep knows nothing of it yet.
pub fn mark(db: &Connection, fleet: i64, sweep: &Sweep, members: &Members) -> DbResult<()> {
    let (at, probes) = (sweep.started_at, coverage::store_probe_names(db, sweep)?);
    let mut stored = HashSet::new();
    for members in members.chunks(HOSTS_AT_ONCE) {
        let ids = add_members(db, fleet, at, members)?;
        let runs: Vec<(i64, String)> = db.all_in(
            "SELECT host, outcome FROM coverage
             WHERE probes = ?1 AND last_at >= ?2 AND first_at <= ?2 AND host IN",
            (&probes, at),
            &Vec::from_iter(ids.values()),
        )?;
        let covered: HashSet<i64> = runs.iter().map(|(host, _)| *host).collect();
        let runs: HashSet<(i64, String)> = runs.into_iter().collect();
        for (name, &id) in members.iter().filter_map(|(n, _)| Some((n, ids.get(n)?))) {
            let text = mark_of(sweep, name)?;
            let digest = texts::digest_of(&text);
            if stored.insert(digest.clone()) {
                texts::put(db, &text)?;
            }
            let is_due = sweep.takes(name) || !covered.contains(&id);
            if is_due && !runs.contains(&(id, digest.clone())) {
                coverage::insert(db, id, &probes, &digest, at)?;
            }
        }
        seal::note_changes(db)?;
    }
    Ok(())
}

/// Removes a host's mark. For a shard, it also removes the result of an earlier attempt.
pub fn unmark(db: &Connection, (host, name): (i64, &str), sweep: &Sweep) -> DbResult<()> {
    let at = sweep.started_at;
    let delete = "DELETE FROM coverage WHERE host = ?1 AND last_at = ?2 AND first_at = ?2";
    if sweep.shards.is_none() {
        let mark = texts::digest_of(&mark_of(sweep, name)?);
        return db.run(&format!("{delete} AND outcome = ?3"), (host, at, mark));
    }
    db.run(delete, (host, at))?;
    let sql = "UPDATE coverage SET last_at = last_at - 1 WHERE host = ?1 AND last_at = ?2";
    db.run(sql, (host, at))
}

/// Whether some shard of this sweep has the host in its inventory.
pub fn is_planned(db: &Connection, host: i64, sweep: &Sweep) -> DbResult<bool> {
    let sql = "SELECT id FROM coverage WHERE host = ?1 AND last_at = ?2";
    let run: Option<(i64,)> = db.first(sql, (host, sweep.started_at))?;
    Ok(run.is_some())
}

/// Adds each host to the fleet and to its groups, so that a report with `--limit` counts it too.
/// Returns their ids.
fn add_members(
    db: &Connection,
    fleet: i64,
    at: Time,
    members: &Members,
) -> DbResult<HashMap<String, i64>> {
    let names = Vec::from_iter(members.iter().map(|(name, _)| name));
    let sql = "SELECT name, member_of FROM hosts
               WHERE fleet = ?1 AND retired_at IS NULL AND name IN";
    let stored: Vec<(String, String)> = db.all_in(sql, [fleet], &names)?;
    let stored: HashMap<String, String> = stored.into_iter().collect();
    for (name, groups) in members {
        let groups = serde_json::to_string(groups)?;
        if stored.get(name) != Some(&groups) {
            db.run(
                "INSERT INTO hosts (fleet, name, member_of, added_at) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (fleet, name) DO UPDATE SET member_of = ?3,
                     retired_at = CASE WHEN hosts.retired_at > ?4 THEN hosts.retired_at END",
                (fleet, name, groups, at),
            )?;
        }
    }
    let sql = "SELECT name, id FROM hosts WHERE fleet = ?1 AND name IN";
    let ids: Vec<(String, i64)> = db.all_in(sql, [fleet], &names)?;
    Ok(ids.into_iter().collect())
}

/// The result, as JSON, that stands for a host until it is reported.
fn mark_of(sweep: &Sweep, host: &str) -> DbResult<String> {
    let scanner = match &sweep.shards {
        Some(shards) => format!("shard {}", Shard::of(host, shards.count)),
        None => "a scan that is unfinished".to_owned(),
    };
    Ok(serde_json::to_string(&ScanResult {
        status: Status::Unknown,
        answered: false,
        failed: Vec::new(),
        unchecked: vec![Unchecked {
            service: None,
            probe: None,
            cause: UnobservedReason::NotScanned,
            reason: format!("{scanner} has not reported it").into(),
        }],
    })?)
}
