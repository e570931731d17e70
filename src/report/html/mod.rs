//! `--format html`: writes a document as one self-contained file. The summary and the provenance
//! are plain HTML. The hosts are JSON that a script draws one page at a time, so a large fleet
//! opens quickly.

mod controls;
mod data;
mod selection;
mod tables;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::controls as nist;
use super::document::Document;
use super::entry::State;
use super::markup::Escaped;
use super::{integrity, phrases, provenance};
use selection::Selection;
use tables::{html_table, table};

const STYLE: &str = include_str!("report.css");
const SCRIPT: &str = concat!(
    include_str!("data.js"),
    include_str!("draw.js"),
    include_str!("page.js")
);
const BODY: &str = include_str!("body.html");
/// How many findings are shown when scripts are turned off.
const MAX_PLAIN: usize = 500;

pub fn write(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    let record = document.record;
    let period = phrases::period(record.period);
    let fleet = phrases::optional(record.source.fleet.as_deref(), |name| {
        format!(" {}", Escaped(name))
    });
    let subject = match record.controls {
        Some(_) => "Controls",
        None => "Config divergence",
    };
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    let (style, script) = (hash(STYLE), hash(SCRIPT));
    writeln!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{subject} of the fleet{fleet} {period}</title>
<style>{STYLE}</style>
</head>
<body>
<header><h1>{subject} report</h1><p>The fleet{fleet} {period}</p></header>"#
    )?;
    for line in integrity::alarm_of(record) {
        writeln!(out, r#"<p class="broken">{}</p>"#, Escaped(&line))?;
    }
    if record.controls.is_some() {
        controls::write(out, record)?;
    }
    summary(out, document)?;
    let selection = Selection::of(document);
    if let Some(notice) = selection.notice() {
        writeln!(out, r#"<p class="left-out">{notice}</p>"#)?;
    }
    without_script(out, document)?;
    out.write_all(BODY.as_bytes())?;
    if let rows @ [_, ..] = &provenance::waivers(&record.waivers)[..] {
        writeln!(out, "<h2>Waivers</h2>")?;
        table(out, provenance::WAIVER_TITLES, rows)?;
    }
    writeln!(out, "<h2>Provenance</h2>\n<dl>")?;
    for (name, value) in provenance::facts(record) {
        writeln!(out, "<dt>{name}</dt><dd>{}</dd>", Escaped(&value))?;
    }
    writeln!(out, "</dl>")?;
    scans(out, &provenance::scans(record))?;
    writeln!(out, "<h2>Controls of {}</h2>", nist::STANDARD)?;
    let items = nist::ITEMS.map(|(id, name, why)| [id, name, why].map(str::to_owned));
    table(out, ["Item", "In short", "When a finding names it"], &items)?;
    write!(out, r#"<script type="application/json" id="data">"#)?;
    data::write(out, document, &selection.is_listed)?;
    writeln!(out, "</script>\n<script>{SCRIPT}</script>")?;
    writeln!(out, "</body>\n</html>")
}

fn summary(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    let totals = document.totals();
    let tiles = [
        ("stale", totals.open, "open windows"),
        ("closed", totals.windows - totals.open, "closed windows"),
        ("stale", totals.security, "windows affect security"),
        ("stale", totals.failed, "hosts with a failed unit"),
        ("unknown", totals.unobserved, "hosts not fully observed"),
        ("in-sync", totals.clean, "hosts clean when observed"),
    ];
    writeln!(out, r#"<ul class="tiles">"#)?;
    for (class, number, label) in tiles {
        let class = if number == 0 { "none" } else { class };
        let label = match number {
            1 => label
                .replace("windows affect", "window affects")
                .replace("windows", "window")
                .replace("hosts", "host"),
            _ => label.to_owned(),
        };
        writeln!(out, r#"<li class="{class}"><b>{number}</b> {label}</li>"#)?;
    }
    writeln!(out, "</ul>\n<ul class=\"summary\">")?;
    for line in provenance::summary(document) {
        writeln!(out, "<li>{}</li>", Escaped(&line))?;
    }
    writeln!(out, "</ul>")
}

/// Lists the findings as plain HTML, because mail programs and viewers often run no scripts.
fn without_script(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    writeln!(out, "<div id=\"plain\">\n<h2>Findings</h2>")?;
    writeln!(
        out,
        "<p>Open this file in a browser with scripts on for the timeline and the evidence.</p>\n<ul>"
    )?;
    let mut notable = document.notable_hosts().flat_map(|host| {
        let entries = host.entries_in_brief().into_iter();
        let entries = entries
            .filter(|e| e.is_finding() || matches!(e.state, State::Unknown | State::Unobserved));
        Vec::from_iter(entries.map(|entry| entry.message()))
    });
    for message in notable.by_ref().take(MAX_PLAIN) {
        writeln!(out, "<li>{}</li>", Escaped(&message))?;
    }
    if notable.next().is_some() {
        writeln!(out, "<li>There are more than these {MAX_PLAIN}.</li>")?;
    }
    writeln!(out, "</ul>\n</div>")
}

/// The table of scans. The probes' digests are folded away, because they would fill a page.
fn scans(out: &mut dyn Write, rows: &[[String; 7]]) -> io::Result<()> {
    html_table(
        out,
        provenance::SCAN_TITLES,
        rows.iter().map(|row| {
            let mut cells = row.each_ref().map(|cell| Escaped(cell).to_string());
            let [.., probes] = &mut cells;
            if !probes.is_empty() {
                let count = phrases::count(probes.split(", ").count(), "probe");
                *probes = format!("<details><summary>{count}</summary>{probes}</details>");
            }
            cells
        }),
    )
}
