//! Writes the hosts of a document as compact JSON, which data.js reads. Each distinct text is
//! stored once, and is referred to by its index.

use std::io::{self, Write};

use indexmap::IndexSet;
use serde::Serialize;

use crate::model::Time;
use crate::report::document::Document;
use crate::report::entry::{Entry, Topic};
use crate::report::{json, phrases};
use crate::text::printable;

/// Position 0 is the empty text.
struct Texts(IndexSet<String>);

impl Texts {
    fn index(&mut self, text: &str) -> usize {
        let known = self.0.get_index_of(text);
        known.unwrap_or_else(|| self.0.insert_full(text.to_owned()).0)
    }
}

pub fn write(out: &mut dyn Write, document: &Document, is_listed: &[bool]) -> io::Result<()> {
    let record = document.record;
    let mut texts = Texts(IndexSet::from([String::new()]));
    let (from, to) = (record.period.from.millis(), record.period.to.millis());
    let scans = record.sweeps.len();
    write!(
        out,
        r#"{{"from":{from},"to":{to},"scans":{scans},"hosts":["#
    )?;
    let hosts = document.hosts().zip(is_listed);
    for (n, (host, _)) in hosts.filter(|(_, is_listed)| **is_listed).enumerate() {
        let (entries, host) = (host.entries_in_brief(), &host.record);
        let groups = Vec::from_iter(host.groups.iter().map(|it| texts.index(&printable(it))));
        let entries: Vec<_> = entries.iter().map(|entry| row(entry, &mut texts)).collect();
        let observed = host.observed.map(|it| [it.from.millis(), it.to.millis()]);
        out.write_all(if n == 0 { b"\n" } else { b",\n" })?;
        let name = printable(&host.host);
        json::in_html(out, &(name, groups, host.clean, observed, entries))?;
    }
    write!(out, "],\n\"texts\":")?;
    json::in_html(out, &texts.0)?;
    write!(out, "}}")
}

fn row(entry: &Entry, texts: &mut Texts) -> impl Serialize + use<> {
    let window = entry.window;
    let ended_by = window.and_then(|w| w.ended_by);
    let label = printable(entry.service.as_deref().unwrap_or_default());
    let (subject, predicate) = phrases::clause(&label, entry.predicate());
    let words = [
        entry.state.as_str(),
        &label,
        subject,
        &predicate,
        entry.effect.map_or("", |effect| effect.as_str()),
        entry.severity.map_or("", |severity| severity.as_str()),
        entry.confidence.map_or("", |it| it.as_str()),
        ended_by.map_or("", |ending| ending.as_str()),
        &printable(entry.incident.unwrap_or_default()),
        &printable(entry.reason.as_deref().unwrap_or_default()),
        &entry.controls.join(", "),
    ]
    .map(|word| match word {
        "" => 0,
        _ => texts.index(word),
    });
    let (from, to) = entry.period.map(|it| (it.from, it.to)).unzip();
    let bounds = match window {
        Some(w) => [
            Some(w.earliest_start),
            Some(w.start),
            w.earliest_end.or(entry.last_seen),
            w.end,
        ],
        None => [None, from, to, None],
    };
    let details = entry.details().into_iter().map(|detail| {
        let text = match detail.topic {
            Topic::Diff => Vec::from_iter(detail.text.lines().map(printable)).join("\n"),
            _ => printable(&detail.text),
        };
        let at = detail.at.map_or(0, Time::millis);
        (texts.index(detail.topic.as_str()), texts.index(&text), at)
    });
    let window = window.map(|w| (printable(&w.id), entry.at_least_ms, entry.at_most_ms));
    let bounds = bounds.map(|at| at.map(Time::millis));
    (words, bounds, window, Vec::from_iter(details))
}
