//! Takes one scan of a host, and merges its windows and services into the stored ones.
//!
//! The judge decides which windows open, continue and close. This file handles what the judge
//! cannot see: a service that is gone, and a concurrent scan that stored a newer state.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;

use super::controls::end_withdrawn;
use super::error::DbResult;
use super::sql::Connection;
use super::windows::{self, OpenWindow};
use super::{activity, last_known};
use crate::model::{
    Ending, Finding, HostReport, JudgedBy, Kind, LastKnownState, Sweep, Time, Verdict, Window,
};

/// Two scans measure the time of the same load with a difference smaller than this.
const JITTER_MS: i64 = 100;

pub struct WindowMerger<'a> {
    pub db: &'a Connection,
    pub host: i64,
    pub report: &'a HostReport,
    pub sweep: &'a Sweep,
    /// When the host was read, on the controller's clock.
    pub at: Time,
    /// Whether a later scan of the host is already stored.
    pub superseded: bool,
    pub pruned_before: Time,
}

/// Maps each stored probe and instance to its unit and the time it was last judged.
type Known = HashMap<(String, String), (Option<String>, Time)>;

impl WindowMerger<'_> {
    pub fn merge(&self, mut state: Option<&mut LastKnownState>) -> DbResult<()> {
        let rows: Vec<(String, String, Option<String>, Time)> = self.db.all(
            "SELECT probe, instance, unit, judged_at FROM services WHERE host = ?1",
            [self.host],
        )?;
        let rows = rows.into_iter();
        let mut absent: Known = rows.map(|(p, i, unit, at)| ((p, i), (unit, at))).collect();
        let findings = &self.report.services;
        let mentioned: HashSet<&str> = (findings.iter())
            .flat_map(|finding| finding.window.iter().chain(&finding.closed_windows))
            .map(|window| window.id.as_str())
            .collect();
        let mut unmentioned = windows::open_on(self.db, self.host)?;
        unmentioned.retain(|open| !mentioned.contains(open.window.id.as_str()));

        for finding in findings {
            let known = absent.remove(&(finding.probe.clone(), finding.instance.clone()));
            let is_same_service =
                |o: &mut OpenWindow| o.probe == finding.probe && o.instance == finding.instance;
            let own: Vec<OpenWindow> = unmentioned.extract_if(.., is_same_service).collect();
            if known.is_some_and(|(_, judged_at)| is_superseded(self.at, judged_at)) {
                continue;
            }
            let continued = self.merge_windows(finding, own)?;
            activity::store(self.db, self.host, finding)?;
            match state.as_deref_mut() {
                _ if finding.verdict == Verdict::Unknown => {}
                Some(state) => self.store_last_known(finding, continued, state)?,
                None => self.store_judged(finding)?,
            }
        }
        if !self.superseded {
            let scan = (self.sweep, self.report);
            end_withdrawn(self.db, self.host, scan, &mut unmentioned)?;
        }
        if !self.superseded && !self.report.is_incomplete() {
            self.end_absent(&unmentioned, absent)?;
        }
        Ok(())
    }

    /// `unmentioned` holds the service's stored open windows that the finding does not mention.
    /// Returns the finding's open window if it continues one of them.
    fn merge_windows(
        &self,
        finding: &Finding,
        mut unmentioned: Vec<OpenWindow>,
    ) -> DbResult<Option<Window>> {
        for closed in &finding.closed_windows {
            self.merge_closed(finding, closed, &mut unmentioned)?;
        }
        let mut continued = None;
        if let Some(window) = &finding.window {
            let unbroken = |open: &OpenWindow| {
                window.start <= open.last_seen || load_since(finding, open.last_seen).is_none()
            };
            if let Some(at) = unmentioned.iter().position(unbroken) {
                continued = Some(as_part_of(window, &unmentioned.swap_remove(at).window));
            }
            let window = continued.as_ref().unwrap_or(window);
            windows::store_open(self.db, self.host, finding, window, self.report.scanned_at)?;
        }
        if finding.verdict != Verdict::Unknown {
            for open in &unmentioned {
                self.end_by(open, finding)?;
            }
        }
        Ok(continued)
    }

    fn merge_closed(
        &self,
        finding: &Finding,
        closed: &Window,
        unmentioned: &mut Vec<OpenWindow>,
    ) -> DbResult<()> {
        let Some(end) = closed.end else { return Ok(()) };
        let put = |window: &Window| windows::put(self.db, self.host, finding, window);
        if let Some(stored) = windows::find(self.db, self.host, &closed.id)? {
            // The first stored end is kept, unless it only says that the host was retired.
            // A step of the host's clock moves the whole window.
            let by = closed.start - stored.start;
            let moved = !by.is_zero() && stored.end == Some(end - by);
            return match moved || stored.end.is_none() || stored.ended_by == Some(Ending::Retired) {
                true => put(closed),
                false => Ok(()),
            };
        }
        let seen_in_it = |open: &OpenWindow| (closed.start..end).contains(&open.last_seen);
        if let Some(at) = unmentioned.iter().position(seen_in_it) {
            return put(&as_part_of(closed, &unmentioned.swap_remove(at).window));
        }
        if end < self.pruned_before
            || windows::has_duplicate(self.db, self.host, finding, closed, JITTER_MS)?
        {
            return Ok(());
        }
        put(closed)?;
        let mut ratings = finding.closed_ratings.iter();
        match ratings.find(|rating| rating.window == closed.id) {
            Some(rating) => windows::store_unseen(self.db, self.host, finding, rating),
            None => Ok(()),
        }
    }

    /// Ends a stored window that `finding`, which is about the same process, no longer reports.
    fn end_by(&self, open: &OpenWindow, finding: &Finding) -> DbResult<()> {
        let now = self.report.scanned_at;
        let (how, by) = match finding.verdict {
            Verdict::NotRunning => (Ending::Stop, now),
            _ => load_since(finding, open.last_seen).unwrap_or((Ending::Revert, now)),
        };
        windows::end(self.db, self.host, open, how, by)
    }

    /// Leaves the last known state as it is.
    fn store_judged(&self, finding: &Finding) -> DbResult<()> {
        let (probe, instance) = (&finding.probe, &finding.instance);
        self.db.run(
            "INSERT INTO services (host, probe, instance, unit, judged_at)
             VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (host, probe, instance) DO UPDATE SET unit = ?4, judged_at = ?5",
            (self.host, probe, instance, &finding.unit, self.at),
        )
    }

    fn store_last_known(
        &self,
        finding: &Finding,
        continued: Option<Window>,
        state: &mut LastKnownState,
    ) -> DbResult<()> {
        let (probe, instance) = (&finding.probe, &finding.instance);
        let mut services = state.services.iter();
        let at = services.position(|s| s.probe == *probe && s.instance == *instance);
        let stored = at.map(|at| {
            let mut service = state.services.swap_remove(at);
            service.window = continued.or(service.window);
            last_known::save_texts(self.db, service, &mut state.texts)
        });
        let stored = stored.transpose()?;
        self.db.run(
            "INSERT INTO services
                 (host, probe, instance, unit, judged_at, key_id, at_start, at_load, memory)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
             ON CONFLICT (host, probe, instance) DO UPDATE SET unit = ?4, judged_at = ?5,
                 key_id = ?6, at_start = ?7, at_load = ?8, memory = ?9",
            (
                self.host,
                probe,
                instance,
                &finding.unit,
                self.at,
                stored.as_ref().map_or("", |_| &*state.key_id),
                stored.as_ref().map(|it| &it.at_start),
                stored.as_ref().map(|it| &it.at_load),
                stored.as_ref().map(|it| &it.memory),
            ),
        )
    }

    /// Ends the windows of services that their probe no longer finds, and deletes those services.
    fn end_absent(&self, open: &[OpenWindow], absent: Known) -> DbResult<()> {
        // If this scan did not check an expectation, its window stays open while the service runs.
        let not_requested = |instance: &str| {
            let services = self.report.services.iter();
            let mut running = services.filter(|f| f.verdict != Verdict::NotRunning);
            running.any(|finding| Some(&*finding.instance) == crate::model::expected_of(instance))
        };
        let ran = |probe: &str, instance: &str| {
            self.sweep.probes.iter().any(|p| p.name == probe)
                && !self.report.disabled_probes.iter().any(|name| name == probe)
                && !not_requested(instance)
        };
        for open in open.iter().filter(|open| ran(&open.probe, &open.instance)) {
            match self.replacement(&open.probe, open.unit.as_deref()) {
                Some(named) if named.verdict == Verdict::Stale => {}
                Some(named) => self.end_by(open, named)?,
                None => {
                    let restarted = (self.of_unit(open.unit.as_deref()))
                        .filter_map(|finding| load_since(finding, open.last_seen))
                        .find(|(how, _)| *how == Ending::Restart);
                    let (how, by) = restarted.unwrap_or((Ending::Stop, self.report.scanned_at));
                    windows::end(self.db, self.host, open, how, by)?;
                }
            }
        }
        for ((probe, instance), (unit, _)) in absent {
            let replacement = self.replacement(&probe, unit.as_deref());
            if ran(&probe, &instance)
                && replacement.is_none_or(|named| named.verdict != Verdict::Stale)
            {
                self.db.run(
                    "DELETE FROM services WHERE host = ?1 AND probe = ?2 AND instance = ?3",
                    (self.host, probe, instance),
                )?;
            }
        }
        Ok(())
    }

    fn of_unit(&self, unit: Option<&str>) -> impl Iterator<Item = &Finding> {
        let findings = self.report.services.iter();
        findings.filter(move |finding| unit.is_some() && finding.unit.as_deref() == unit)
    }

    /// Finds the named probe's finding that replaces the general one for `unit`. A stale one wins.
    fn replacement(&self, probe: &str, unit: Option<&str>) -> Option<&Finding> {
        self.of_unit(unit)
            .filter(|finding| {
                JudgedBy::of_stored(probe) == JudgedBy::Unit && finding.kind != Kind::Library
            })
            .min_by_key(|finding| finding.verdict)
    }
}

/// Whether a scan that read the host after `at` has already stored its result. A stored time in the
/// future comes from a wrong clock, and must not block every scan until then.
pub fn is_superseded(at: Time, stored: Time) -> bool {
    at < stored && stored <= Time::now() + TimeDelta::minutes(1)
}

/// Returns the service's last restart or reload, if it came after `seen`.
fn load_since(finding: &Finding, seen: Time) -> Option<(Ending, Time)> {
    let after = |at: Option<Time>| at.filter(|&at| at > seen);
    let restart = after(finding.started_at).map(|at| (Ending::Restart, at));
    restart.or(after(finding.loaded_at).map(|at| (Ending::Reload, at)))
}

/// Returns `window` with the id of `first`, an earlier record of it, and the earlier start.
fn as_part_of(window: &Window, first: &Window) -> Window {
    let begun = std::cmp::min_by_key(first, window, |it| it.start);
    Window {
        id: first.id.clone(),
        earliest_start: begun.earliest_start,
        start: begun.start,
        ..window.clone()
    }
}
