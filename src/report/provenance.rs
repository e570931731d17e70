//! Takes a record, and gives the summary and the tables of scans and waivers that the Markdown and
//! HTML reports show to an auditor.

use chrono::TimeDelta;

use super::document::Document;
use super::integrity;
use super::names::grouped;
use super::phrases::{self, count};
use super::totals;
use crate::model::{Record, Sweep, Waiver, Waivers, span_text};

/// The totals, and what was left out of them.
pub fn summary(document: &Document) -> Vec<String> {
    let record = document.record;
    let (totals, of_scan) = (document.totals(), document.scan_totals());
    let mut lines = match of_scan {
        Some(scan) => vec![
            scan.hosts_text(),
            scan.services_text(),
            totals.windows_text(),
        ],
        None if totals.is_empty() => vec![phrases::NOTHING_OBSERVED.to_owned()],
        None => vec![totals.windows_text(), totals.coverage_text()],
    };
    lines.extend(of_scan.and_then(|scan| scan.expectations_text()));
    if totals.unseen > 0 {
        let windows = count(totals.unseen, "window");
        lines.push(format!(
            "{windows} opened and closed between scans, with an unknown effect on security."
        ));
    }
    lines.extend(totals::selection(record));
    lines.extend(integrity::status_of(record));
    let heads = document
        .scan()
        .into_iter()
        .flat_map(|it| &it.sweep.history_head);
    lines.extend(heads.map(|head| format!("History head: {head}")));
    lines.extend(record.notes.iter().cloned());
    lines
}

pub fn facts(record: &Record) -> Vec<(&'static str, String)> {
    let mut gate = record.fail_on.describe();
    if record.grace_ms > 0 {
        let grace = span_text(TimeDelta::milliseconds(record.grace_ms));
        gate += &format!(", after a grace period of {grace}");
    }
    let (written, version) = (record.generated_at.readable(), &record.version);
    vec![
        ("Period", phrases::period(record.period)),
        ("Read from", record.source.to_string()),
        ("Written", format!("{written} by confgap {version}")),
        ("Fails the run", gate),
    ]
}

pub const SCAN_TITLES: [&str; 7] = [
    "Scans",
    "When",
    "By",
    "Version",
    "Inventory",
    "Limit",
    "Probes",
];

/// Scans with the same settings share a row, so that a year of hourly scans stays readable.
pub fn scans(record: &Record) -> Vec<[String; 7]> {
    let alike = grouped(record.sweeps.iter().map(|it| (setup(it), it.started_at)));
    let rows = alike.into_iter().map(|(setup, starts)| {
        let (from, to) = (starts[0], starts[starts.len() - 1]);
        let [remark, by, version, inventory, limit, probes] = setup;
        let when = phrases::period(crate::model::Period { from, to });
        let scans = count(starts.len(), "scan") + &remark;
        [scans, when, by, version, inventory, limit, probes]
    });
    rows.collect()
}

fn setup(sweep: &Sweep) -> [String; 6] {
    let remark = match (sweep.replayed, sweep.interrupted) {
        (true, true) => ", replayed, interrupted",
        (true, false) => ", replayed",
        (false, true) => ", interrupted",
        (false, false) => "",
    };
    let inventory = match (sweep.inventory.join(", "), &sweep.inventory_digest) {
        (sources, _) if sources.is_empty() => "none".to_owned(),
        (sources, Some(digest)) => format!("{sources} (digest {digest})"),
        (sources, None) => sources,
    };
    let probes = sweep.probes.iter();
    let probes = Vec::from_iter(probes.map(|p| format!("{} {}", p.name, p.digest)));
    [
        remark.to_owned(),
        sweep.operator.clone(),
        sweep.version.clone(),
        inventory,
        sweep.limit.clone().unwrap_or_else(|| "none".to_owned()),
        probes.join(", "),
    ]
}

pub const WAIVER_TITLES: [&str; 5] = ["Covers", "Owner", "Reason", "Expires", "State"];

pub fn waivers(waivers: &Waivers) -> Vec<[String; 5]> {
    let row = |w: &Waiver, state: &str| {
        [
            w.scope(),
            w.owner.clone(),
            w.reason.clone(),
            w.expires.readable(),
            state.to_owned(),
        ]
    };
    let in_force = |w: &Waiver| match waivers.unused.contains(w) {
        true => row(w, "unused"),
        false => row(w, "in force"),
    };
    let rows = waivers.in_force.iter().map(in_force);
    let expired = waivers.expired.iter().map(|w| row(w, "expired"));
    rows.chain(expired).collect()
}
