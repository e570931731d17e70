//! Writes a record's controls as plain HTML: the matrix of controls by hosts, the exceptions and the
//! policy. It needs no script and no colour.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use super::tables::{html_table, table};
use crate::model::{ControlRecord, ControlState, HostControl, Record};
use crate::report::control_report::{exceptions, summary, wording};
use crate::report::markup::Escaped;
use crate::report::names::grouped;
use crate::report::phrases::count;

/// A matrix of this many controls fits across an A4 page, beside one host's name or beside many.
const MAX_COLUMNS: usize = 25;
const MAX_COLUMNS_BESIDE_MANY: usize = 15;
/// A longer name of a setting takes two lines.
const MAX_HEADING: usize = 28;
/// With more hosts than this, those that have the same cells share a row.
const MAX_SEPARATE: usize = 30;
const NAMES_IN_ROW: usize = 40;
/// How many hosts one matrix shows, and how many rows of exceptions are listed.
const MAX_HOSTS: usize = 1000;
const MAX_EXCEPTIONS: usize = 300;

/// A state, and the percentage of the time in that state if it is not all.
type Cell = Option<(ControlState, Option<u8>)>;

fn mark(state: ControlState) -> &'static str {
    match state {
        ControlState::Violated => "V",
        ControlState::Waived => "W",
        ControlState::Unobserved => "U",
        ControlState::Unknown => "?",
        ControlState::Sampled => "S",
        ControlState::Covered => "✓",
        ControlState::NotApplicable => "–",
        ControlState::Pending => "P",
    }
}

pub fn write(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    writeln!(out, "<section id=\"controls\">\n<ul class=\"summary\">")?;
    let counts = summary::counts(record);
    for line in summary::totals(record, &counts).iter().chain(&record.notes) {
        writeln!(out, "<li>{}</li>", Escaped(line))?;
    }
    writeln!(out, "</ul>")?;
    let controls = summary::controls(record);
    if !controls.is_empty() {
        writeln!(out, "<h2>Control matrix</h2>")?;
        legend(out, counts.into_keys())?;
        let columns = match record.hosts.len() > MAX_SEPARATE {
            true => MAX_COLUMNS_BESIDE_MANY,
            false => MAX_COLUMNS,
        };
        for part in parts(controls, columns) {
            matrix(out, record, part)?;
        }
        exceptions(out, record)?;
        writeln!(out, "<h2>Policy in force</h2>\n<div class=\"policy\">")?;
        let rows = summary::policy_rows(record).into_iter();
        let rows = rows.map(|row| row.map(|cell| breakable(&cell)));
        html_table(out, summary::POLICY_TITLES, rows)?;
        writeln!(out, "</div>")?;
    }
    writeln!(out, "</section>\n<h2 class=\"part\">Windows</h2>")
}

fn legend(out: &mut dyn Write, states: impl Iterator<Item = ControlState>) -> io::Result<()> {
    writeln!(out, "<ul class=\"legend\">")?;
    for state in states {
        let (mark, meaning) = (mark(state), wording::meaning(state));
        writeln!(
            out,
            "<li><b class=\"is-{state}\">{mark}</b> {state}: {meaning}</li>"
        )?;
    }
    writeln!(
        out,
        "<li>A cell shows the worst state in the period, and its share of the time if that is not \
         all. It is empty where the host had no such expectation.</li>\n</ul>"
    )
}

/// Divides the controls among matrices, the worst first. Those of one service stay together if they
/// fit.
fn parts(controls: &[ControlRecord], columns: usize) -> Vec<&[ControlRecord]> {
    let services = controls.chunk_by(|a, b| probe_and_setting(a).0 == probe_and_setting(b).0);
    let (mut parts, mut from, mut to) = (Vec::new(), 0, 0);
    for group in services.flat_map(|service| service.chunks(columns)) {
        if to + group.len() - from > columns {
            parts.push(&controls[from..to]);
            from = to;
        }
        to += group.len();
    }
    parts.push(&controls[from..to]);
    let worst = |control: &ControlRecord| control.hosts.load().iter().map(|it| it.state).min();
    parts.sort_by_cached_key(|part| part.iter().filter_map(worst).min());
    parts
}

/// A browser misjudges the width of vertical text that it wraps itself, so the break is set here.
fn heading(setting: &str) -> String {
    let breaks = setting.match_indices(['.', '_', '-']).map(|(at, _)| at + 1);
    let middle = breaks.min_by_key(|at| at.abs_diff(setting.len() / 2));
    match middle.filter(|_| setting.len() > MAX_HEADING) {
        Some(at) => format!("{}<br>{}", Escaped(&setting[..at]), Escaped(&setting[at..])),
        None => Escaped(setting).to_string(),
    }
}

fn probe_and_setting(control: &ControlRecord) -> (&str, &str) {
    control.name.split_once('.').unwrap_or(("", &control.name))
}

/// Escapes text, and lets a long name or list break after a comma, a dot or an underscore.
fn breakable(text: &str) -> String {
    let parts = text.split_inclusive([',', '.', '_']);
    let parts = Vec::from_iter(parts.map(|part| Escaped(part).to_string()));
    parts.join("<wbr>")
}

fn cell(host: &HostControl) -> Cell {
    let ms = |state| host.time_in(state).map_or(0, |it| it.num_milliseconds());
    let states = ControlState::ALL.iter().copied();
    let all: i64 = states
        .filter(|&it| it != ControlState::Pending)
        .map(ms)
        .sum();
    let own = ms(host.state);
    Some((host.state, (own < all).then(|| (own * 100 / all) as u8)))
}

fn matrix(out: &mut dyn Write, record: &Record, controls: &[ControlRecord]) -> io::Result<()> {
    let mut cells: HashMap<Arc<str>, Vec<Cell>> = HashMap::new();
    for (column, control) in controls.iter().enumerate() {
        for host in &*control.hosts.load() {
            let row = cells.entry(host.host.clone());
            row.or_insert_with(|| vec![None; controls.len()])[column] = cell(host);
        }
    }
    let names = record.hosts.iter().map(|host| &*host.host);
    let mut hosts = Vec::from_iter(names.filter_map(|name| Some((cells.get(name)?, name))));
    let is_large = hosts.len() > MAX_SEPARATE;
    if is_large {
        hosts.sort_by_key(|(cells, _)| cells.iter().flatten().map(|cell| cell.0).min());
    }
    let left_out = hosts.len().saturating_sub(MAX_HOSTS);
    hosts.truncate(MAX_HOSTS);
    let rows: Vec<(&Vec<Cell>, Vec<&str>)> = match is_large {
        true => grouped(hosts).into_iter().collect(),
        false => (hosts.into_iter().map(|(cells, name)| (cells, vec![name]))).collect(),
    };

    let size = if is_large { "large" } else { "small" };
    write!(
        out,
        "<div class=\"scroll matrix {size}\"><table><thead><tr><td></td>"
    )?;
    for service in controls.chunk_by(|a, b| probe_and_setting(a).0 == probe_and_setting(b).0) {
        let (columns, probe) = (service.len(), Escaped(probe_and_setting(&service[0]).0));
        write!(out, "<th colspan=\"{columns}\">{probe}</th>")?;
    }
    write!(out, "</tr>\n<tr class=\"settings\"><td>Host</td>")?;
    for control in controls {
        let setting = heading(probe_and_setting(control).1);
        write!(out, "<th scope=\"col\"><span>{setting}</span></th>")?;
    }
    writeln!(out, "</tr></thead><tbody>")?;
    for (cells, names) in rows {
        for names in names.chunks(NAMES_IN_ROW) {
            row(out, names, cells)?;
        }
    }
    writeln!(out, "</tbody></table></div>")?;
    if left_out > 0 {
        writeln!(
            out,
            "<p class=\"left-out\">Left out of this matrix: {}, none in a worse state than the \
             last row. CSV and JSON have every host, and --limit selects some.</p>",
            count(left_out, "host")
        )?;
    }
    Ok(())
}

fn row(out: &mut dyn Write, names: &[&str], cells: &[Cell]) -> io::Result<()> {
    let names = names
        .iter()
        .map(|it| format!("<span>{}</span>", Escaped(it)));
    write!(
        out,
        "<tr><th scope=\"row\">{}</th>",
        Vec::from_iter(names).join(" ")
    )?;
    for cell in cells {
        let Some((state, share)) = *cell else {
            write!(out, "<td></td>")?;
            continue;
        };
        write!(
            out,
            "<td class=\"is-{state}\" title=\"{state}\">{}",
            mark(state)
        )?;
        match share {
            Some(0) => write!(out, "<small>&lt;1%</small></td>")?,
            Some(share) => write!(out, "<small>{share}%</small></td>")?,
            None => write!(out, "</td>")?,
        }
    }
    writeln!(out, "</tr>")
}

fn exceptions(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    let (rows, left_out) = exceptions::rows(record, MAX_EXCEPTIONS);
    writeln!(out, "<h2>{}</h2>", exceptions::HEADING)?;
    if rows.is_empty() {
        return writeln!(out, "<p class=\"empty\">None.</p>");
    }
    writeln!(out, "<div class=\"exceptions\">")?;
    table(out, exceptions::TITLES, &rows)?;
    writeln!(out, "</div>")?;
    (left_out.iter()).try_for_each(|it| writeln!(out, "<p class=\"left-out\">{it}</p>"))
}
