//! `--format prometheus`: writes a document as gauges for the node exporter's textfile collector.
//! No label holds a window's id or a path, so the number of series does not grow over time.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexMap;

use super::document::Document;
use super::entry::{Entry, State};
use super::integrity;
use crate::model::{Status, Time};
use crate::spool::Spool;
use crate::text::printable;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Gauge {
    name: &'static str,
    help: &'static str,
}

macro_rules! gauges {
    ($($constant:ident $name:literal $help:literal)+) => {
        $(const $constant: Gauge = Gauge { name: $name, help: $help };)+
    };
}

gauges! {
    LAST_SCAN "last_scan_timestamp_seconds" "When the last scan began, or 0 if there was none."
    HOSTS "hosts" "Hosts by status."
    CHECKED "host_checked" "Whether everything on the host could be checked."
    BASELINE "host_baseline" "Whether the host has a baseline, in a scan that compared with them."
    FINDING "finding" "A service that is stale or has failed."
    START "window_start_timestamp_seconds" "When an open window was first known to differ."
    EARLIEST_START "window_earliest_start_timestamp_seconds" "When it was last known to be in sync."
    CLOSED "closed_windows" "Closed windows in this report."
    CLOSED_START "last_closed_window_start_timestamp_seconds" "The start of the last of them."
    CLOSED_END "last_closed_window_end_timestamp_seconds" "The end of the last of them."
    USES "exposure_uses" "Uses in the logs that the new config would have refused."
    USE_WINDOWS "exposure_windows" "Windows by what the logs say of the use of their exposure."
    WAIVERS "waivers" "Waivers by state."
    BREAKS "history_breaks" "Changes to the history that confgap did not make."
}

/// The lines of each gauge, which must be written together.
#[derive(Default)]
struct Lines(BTreeMap<Gauge, Spool<String>>);

impl Lines {
    fn add(&mut self, samples: Samples) {
        for (gauge, series) in samples.0 {
            let name = gauge.name;
            let lines = series
                .iter()
                .map(|(labels, value)| match labels.is_empty() {
                    true => format!("confgap_{name} {value}\n"),
                    false => format!("confgap_{name}{{{labels}}} {value}\n"),
                });
            self.0.entry(gauge).or_default().push(&lines.collect());
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for (Gauge { name, help }, spool) in &self.0 {
            writeln!(out, "# HELP confgap_{name} {help}")?;
            writeln!(out, "# TYPE confgap_{name} gauge")?;
            (spool.iter()).try_for_each(|lines| out.write_all(lines.as_bytes()))?;
            spool.check().map_err(io::Error::other)?;
        }
        Ok(())
    }
}

/// Collects the samples of one host or of the fleet, because each series must appear once.
#[derive(Default)]
struct Samples(BTreeMap<Gauge, IndexMap<String, f64>>);

impl Samples {
    fn at(&mut self, gauge: Gauge, labels: String) -> &mut f64 {
        self.0.entry(gauge).or_default().entry(labels).or_default()
    }

    fn add(&mut self, entry: &Entry) {
        let service = labels(&[
            ("host", entry.host),
            ("service", entry.service.as_deref().unwrap_or_default()),
            ("probe", entry.probe.unwrap_or_default()),
        ]);
        if let Some(effect) = entry.effect {
            let more = labels(&[
                ("state", entry.state.as_str()),
                ("kind", entry.kind.map_or("", |kind| kind.as_str())),
                ("severity", entry.severity.map_or("", |it| it.as_str())),
                ("effect", effect.as_str()),
            ]);
            *self.at(FINDING, format!("{service},{more}")) = 1.0;
        }
        if let Some(usage) = super::activity::usage(entry) {
            let answer = labels(&[("use", usage.answer.as_str())]);
            *self.at(USES, service.clone()) += usage.count as f64;
            *self.at(USE_WINDOWS, format!("{service},{answer}")) += 1.0;
        }
        let Some(window) = entry.window else { return };
        let (earliest, start) = (window.earliest_start, window.start);
        let times = match window.end {
            None => [(START, start), (EARLIEST_START, earliest)],
            Some(end) => {
                *self.at(CLOSED, service.clone()) += 1.0;
                [(CLOSED_START, start), (CLOSED_END, end)]
            }
        };
        for (gauge, time) in times {
            *self.at(gauge, service.clone()) = seconds(time);
        }
    }
}

pub fn write(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    let record = document.record;
    let mut samples = Samples::default();
    let last = record.sweeps.iter().map(|sweep| sweep.started_at).max();
    *samples.at(LAST_SCAN, String::new()) = last.map_or(0.0, seconds);
    for status in Status::ALL {
        let hosts = document.totals().with_status(*status);
        *samples.at(HOSTS, labels(&[("status", status.as_str())])) = hosts as f64;
    }
    let waivers = &record.waivers;
    for (state, list) in [
        ("in-force", &waivers.in_force),
        ("expired", &waivers.expired),
        ("unused", &waivers.unused),
    ] {
        *samples.at(WAIVERS, labels(&[("state", state)])) = list.len() as f64;
    }
    if record.integrity.is_some() {
        for (state, is_open) in [("open", true), ("acknowledged", false)] {
            let breaks = integrity::breaks(record).filter(|it| it.is_open() == is_open);
            *samples.at(BREAKS, labels(&[("state", state)])) = breaks.count() as f64;
        }
    }
    let mut lines = Lines::default();
    lines.add(samples);
    for host in document.hosts() {
        let (name, entries, mut samples) = (&*host.record.host, host.entries(), Samples::default());
        if let Some(baseline) = host.report.as_ref().and_then(|it| it.baseline.as_ref()) {
            let state = baseline.state.as_str();
            *samples.at(BASELINE, labels(&[("host", name), ("state", state)])) = 1.0;
        }
        if host.record.status != Status::Skipped && host.record.retired_at.is_none() {
            let checked =
                !record.is_broken() && entries.iter().all(|it| it.state != State::Unknown);
            *samples.at(CHECKED, labels(&[("host", name)])) = u8::from(checked).into();
        }
        for entry in entries.iter().filter(|entry| entry.is_finding()) {
            samples.add(entry);
        }
        lines.add(samples);
    }
    lines.write(out)
}

fn seconds(time: Time) -> f64 {
    time.millis() as f64 / 1000.0
}

/// An empty value is the same as no label, and is left out.
fn labels(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
    let pairs = pairs.map(|(name, value)| {
        let value = printable(value).replace('\\', r"\\").replace('"', "\\\"");
        format!("{name}=\"{value}\"")
    });
    pairs.collect::<Vec<_>>().join(",")
}
