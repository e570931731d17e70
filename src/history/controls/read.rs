//! Takes the runs of a history's hosts, or one saved scan, and gives the controls of a record.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use chrono::TimeDelta;

use super::pages::ControlPages;
use super::runs::{self, Run};
use super::samples::{self, Samples};
use super::spans::{self, Frame};
use crate::error::Result;
use crate::history::error::DbResult;
use crate::history::fleet::is_whole_inventory;
use crate::history::shards;
use crate::history::sql::Connection;
use crate::history::texts::Parsed;
use crate::model::{ControlRecord, ControlState, HostRecord, HostReport, Period, Sweep, Time};

/// Collects the controls, one host after the other.
pub struct ControlReader {
    period: Period,
    now: Time,
    max_gap: TimeDelta,
    /// By probe, the starts of the sweeps that ran it on every host.
    whole_sweeps: HashMap<String, Vec<Time>>,
    parsed: Parsed<Samples>,
    controls: ControlPages,
}

impl ControlReader {
    pub fn new(period: Period, now: Time, max_gap: TimeDelta, sweeps: &[Sweep]) -> Self {
        let is_whole = |it: &&Sweep| {
            it.limit.is_none()
                && !it.interrupted
                && !it.replayed
                && shards::missing(it).is_empty()
                && (it.inventory.is_empty() || is_whole_inventory(&it.inventory))
        };
        let mut whole_sweeps: HashMap<String, Vec<Time>> = HashMap::new();
        for sweep in sweeps.iter().filter(is_whole) {
            for probe in &sweep.probes {
                let starts = whole_sweeps.entry(probe.name.clone()).or_default();
                starts.push(sweep.started_at);
            }
        }
        Self {
            period,
            now,
            max_gap,
            whole_sweeps,
            parsed: Parsed::default(),
            controls: ControlPages::default(),
        }
    }

    /// `id` is the host's row in the history.
    pub fn add_stored(&mut self, db: &Connection, id: i64, host: &HostRecord) -> DbResult<()> {
        for (probe, runs) in runs::load(db, id, &mut self.parsed)? {
            self.add(&host.host, host.retired_at, &probe, &runs);
        }
        Ok(())
    }

    fn add(&mut self, host: &Arc<str>, retired_at: Option<Time>, probe: &str, runs: &[Run]) {
        let frame = Frame {
            period: self.period,
            now: self.now,
            max_gap: self.max_gap,
            retired_at,
            whole_sweeps: self.whole_sweeps.get(probe).map_or(&[], Vec::as_slice),
        };
        // An expectation that was given up before the period is not listed.
        let begun = runs.partition_point(|run| run.first <= self.period.from);
        let relevant = runs[begun.saturating_sub(1)..].iter();
        let settings: BTreeSet<&String> = relevant.flat_map(|run| run.samples.keys()).collect();
        for setting in settings {
            let divide = |policies: &mut _| spans::divide(&frame, runs, setting, policies);
            (self.controls).add(format!("{probe}.{setting}"), host, divide);
        }
    }

    pub fn finish(self) -> Result<Vec<ControlRecord>> {
        self.controls.finish()
    }
}

/// One scan shows each control at one moment, which is the scan's start.
pub fn of_scan<'a>(
    sweep: &Sweep,
    reports: impl Iterator<Item = Cow<'a, HostReport>>,
    period: Period,
) -> Result<Vec<ControlRecord>> {
    let (at, end) = (sweep.started_at, sweep.finished_at.max(sweep.started_at));
    let mut reader = ControlReader::new(period, end, end - at, &[]);
    for report in reports {
        let host = report.host.as_str().into();
        for probe in &sweep.probes {
            let mut samples = samples::of_probe(&report, &probe.name);
            // A sampled value is known at that moment, and nothing is claimed of any other.
            let results = samples.values_mut().map(|sample| &mut sample.result);
            for result in results.filter(|it| it.state == ControlState::Sampled) {
                Arc::make_mut(result).state = ControlState::Covered;
            }
            let run = Run {
                first: at,
                last: at,
                longest_pause: TimeDelta::zero(),
                loads: Vec::new(),
                samples: Rc::new(samples),
            };
            reader.add(&host, None, &probe.name, &[run]);
        }
    }
    reader.finish()
}
