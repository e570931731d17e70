//! Takes a query, and gives the record of a period from what the history holds.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;

use super::controls::{ControlReader, first_checked};
use super::coverage::{MAX_PAUSE, Runs};
use super::error::DbResult;
use super::incidents::Grouping;
use super::record::{Builder, Details, Query, ServiceRef, require_service};
use super::sql::{Connection, text_at};
use super::timeline::{Membership, Timeline};
use super::values::Row;
use super::windows::{ExposedEarlier, select_window, window_at};
use super::{sweeps, texts};
use crate::model::{
    Difference, Evidence, Exposure, Period, Record, RecordSource, Sweep, Time, WindowChange,
};

struct HostRow {
    id: i64,
    name: String,
    groups: Vec<String>,
    added_at: Time,
    retired_at: Option<Time>,
    address: Option<String>,
    owner: Option<String>,
}

pub fn read(db: &Connection, source: RecordSource, query: &Query, now: Time) -> DbResult<Record> {
    let fleet = match &source.fleet {
        Some(name) => sweeps::find_fleet(db, name)?,
        None => None,
    };
    let (sweeps, rows) = match fleet {
        Some(fleet) => (sweeps::load(db, fleet.id)?, hosts(db, fleet.id, query)?),
        None => Default::default(),
    };
    // The scanner's clock may be ahead of this machine's.
    let now = sweeps.last().map_or(now, |last| now.max(last.finished_at));
    let begins = sweeps.first().map(|first| first.started_at);
    let to = query.until.map_or(now, |until| until.min(now));
    // A replayed scan's controls are dated when the host was read, which is before that scan.
    let first_control = match fleet {
        Some(fleet) if query.controls && sweeps.iter().any(|it| it.replayed) => {
            first_checked(db, fleet.id)?
        }
        _ => None,
    };
    let earliest = begins.into_iter().chain(first_control).min();
    let from = query.since.or(earliest).unwrap_or(to).min(to);
    let period = Period { from, to };

    let max_gap = query.max_gap.unwrap_or(MAX_PAUSE);
    let timeline = Timeline::new(period, max_gap, &sweeps);
    // A bundle states the policy that the scans used, whatever its report shows.
    let wants_controls = query.controls || query.export_to.is_some();
    let mut controls = wants_controls.then(|| ControlReader::new(period, now, max_gap, &sweeps));
    let grouping = fleet.map(|fleet| grouping(db, fleet.id)).transpose()?;
    let mut builder = Builder::new(query, now, grouping.unwrap_or_default());
    let (mut runs, mut diffs) = (Runs::default(), HashMap::new());
    let (mut hosts, mut probe_lists) = (Vec::with_capacity(rows.len()), HashSet::new());
    for row in rows {
        let mut named = None;
        if let Some(name) = &query.service {
            let known: Vec<(String, String, Option<String>)> = db.all(
                "SELECT probe, instance, unit FROM services WHERE host = ?1
                 UNION SELECT probe, instance, unit FROM windows WHERE host = ?1",
                [row.id],
            )?;
            let known = known.iter().map(|s| (&*s.0, &*s.1, s.2.as_deref()));
            named = Some(require_service(name, known)?);
        }
        add_windows(db, &mut builder, &row, &mut diffs)?;
        let member = Membership {
            added_at: Some(row.added_at).filter(|&at| begins.is_some_and(|first| at > first)),
            retired_at: row.retired_at,
        };
        let absent = member.added_at.is_some_and(|at| at > to)
            || member.retired_at.is_some_and(|at| at < from);
        if !absent || builder.has_windows(&row.name) {
            let name = builder.intern(&row.name);
            let mut own = runs.of(db, row.id)?;
            if let Some(named) = &named {
                own.iter_mut().for_each(|run| named.narrow_run(run));
            }
            let mut host = timeline.host(name, row.groups, &member, &own);
            named.iter().for_each(|named| named.narrow(&mut host));
            if let Some(controls) = &mut controls {
                controls.add_stored(db, row.id, &host)?;
            }
            (host.address, host.owner) = (row.address, row.owner);
            // Most hosts ran the same probes, and share one list.
            match probe_lists.get(&host.probes) {
                Some(shared) => host.probes = Arc::clone(shared),
                None => drop(probe_lists.insert(host.probes.clone())),
            }
            hosts.push(host);
        }
    }
    let mut record = builder.finish(source, period, hosts, around(sweeps, period));
    record.controls = controls.map(ControlReader::finish).transpose()?;
    if let Some(pruned) = fleet.map(|fleet| fleet.pruned_before)
        && pruned > query.since.unwrap_or_default()
    {
        let note = format!("What ended before {} was pruned.", pruned.readable());
        record.notes.push(note);
    }
    Ok(record)
}

/// Loads the hosts that the query selects, sorted by name.
fn hosts(db: &Connection, fleet: i64, query: &Query) -> DbResult<Vec<HostRow>> {
    let mut rows = Vec::new();
    let sql = "SELECT id, name, member_of, added_at, retired_at, address, owner FROM hosts
               WHERE fleet = ?1 ORDER BY name";
    db.each(sql, [fleet], |row| {
        rows.push(HostRow {
            id: row.get(0)?,
            name: row.get(1)?,
            groups: serde_json::from_str(text_at(row, 2)?.unwrap_or("[]"))?,
            added_at: row.get(3)?,
            retired_at: row.get(4)?,
            address: row.get(5)?,
            owner: row.get(6)?,
        });
        Ok(())
    })?;
    if let Some(filter) = &query.hosts
        && !rows.is_empty()
    {
        let all: Vec<_> = rows.iter().map(|row| (&*row.name, &*row.groups)).collect();
        let wanted = filter(&all)?;
        rows.retain(|row| wanted.contains(&row.name));
    }
    Ok(rows)
}

/// Reads what groups the fleet's windows into incidents, for every host and every time.
pub fn grouping(db: &Connection, fleet: i64) -> DbResult<Grouping> {
    #[derive(Default, Deserialize)]
    struct Differing {
        changes: Vec<WindowChange>,
        differences: Vec<Difference>,
    }
    let sql = select_window(
        "name, probe, instance, finding FROM windows
         JOIN (SELECT id AS host_id, name FROM hosts WHERE fleet = ?1) AS own ON host_id = host",
    );
    let mut grouping = Grouping::default();
    db.each(&sql, [fleet], |row| {
        let text = |at| text_at(row, at).map(Option::unwrap_or_default);
        let found = text_at(row, 10)?.map(serde_json::from_str::<Differing>);
        let found = found.transpose()?.unwrap_or_default();
        let service = [text(7)?, text(8)?, text(9)?];
        grouping.add(
            service,
            &window_at(row)?,
            &found.changes,
            &found.differences,
        );
        Ok(())
    })?;
    Ok(grouping)
}

/// Keeps the sweeps in the period, and the nearest one on each side of it.
fn around(mut sweeps: Vec<Sweep>, period: Period) -> Vec<Sweep> {
    sweeps.truncate(sweeps.partition_point(|s| s.started_at <= period.to) + 1);
    let before = sweeps.partition_point(|s| s.started_at <= period.from);
    sweeps.drain(..before.saturating_sub(1));
    sweeps
}

type Diffs = HashMap<Arc<str>, Option<Arc<str>>>;

fn add_windows(
    db: &Connection,
    builder: &mut Builder,
    host: &HostRow,
    diffs: &mut Diffs,
) -> DbResult<()> {
    let sql = select_window(
        "probe, instance, unit, service, last_seen, exposed_earlier, finding, activity FROM windows
         WHERE host = ?1",
    );
    db.each(&sql, [host.id], |row| {
        let service = ServiceRef {
            host: &host.name,
            probe: text_at(row, 7)?.unwrap_or_default(),
            instance: text_at(row, 8)?.unwrap_or_default(),
            unit: text_at(row, 9)?,
            service: text_at(row, 10)?.unwrap_or_default(),
        };
        let window = window_at(row)?;
        let closed = window.end.is_some();
        let activity = text_at(row, 14)?.map(serde_json::from_str).transpose()?;
        let Some(record) =
            builder.add(&service, (window, activity), || last_finding(row, closed))?
        else {
            return Ok(());
        };
        for change in &mut record.changes {
            let Some(digest) = change.diff.take() else {
                continue;
            };
            if !diffs.contains_key(&digest) {
                diffs.insert(digest.clone(), texts::get(db, &digest)?.map(Arc::from));
            }
            change.diff = diffs[&digest].clone();
        }
        Ok(())
    })
}

fn last_finding(row: &Row, closed: bool) -> DbResult<Option<(Option<Time>, Details)>> {
    let (seen, Some(finding)) = (row.get::<Option<Time>>(11)?, text_at(row, 13)?) else {
        return Ok(None);
    };
    let mut details: Details = serde_json::from_str(finding)?;
    let earlier: Vec<ExposedEarlier> = serde_json::from_str(text_at(row, 12)?.unwrap_or("[]"))?;
    for item in earlier {
        details.evidence.push(Evidence {
            text: format!("last seen to expose {}", item.text),
            at: Some(item.last_seen),
        });
        // An open window is rated by what it exposes now, a closed one by all that it ever exposed.
        if closed {
            details.severity = details.severity.max(item.severity);
            let exposure = details.security.get_or_insert_with(|| {
                Arc::new(Exposure {
                    exposed: Vec::new(),
                    content_known: true,
                })
            });
            let text = format!("{} (last seen {})", item.text, item.last_seen.readable());
            Arc::make_mut(exposure).exposed.push(text);
        }
    }
    Ok(Some((seen, details)))
}
