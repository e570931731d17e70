//! `--format junit`: writes each host as a test suite and each entry as a test case.

use std::io::{self, Write};

use super::document::Document;
use super::entry::{Effect, Entry, State, Topic};
use super::integrity;
use super::markup::Escaped;
use super::phrases::{NOTHING_OBSERVED, optional};

pub fn write(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites name="confgap">"#)?;
    if document.scan().is_none() && document.record.is_empty() {
        writeln!(
            out,
            r#"  <testsuite name="confgap" tests="1" failures="0" errors="1" skipped="0">
    <testcase classname="confgap" name="coverage">
      <error type="unknown" message="{NOTHING_OBSERVED}"/>
    </testcase>
  </testsuite>"#
        )?;
    }
    let time = document.record.generated_at;
    let mut suite = |host: &str, entries: Vec<Entry>| {
        if entries.is_empty() {
            return Ok(());
        }
        let elements = || entries.iter().filter_map(result_element);
        let of = |element: &str| elements().filter(|it| *it == element).count();
        let (name, tests) = (Escaped(host), entries.len());
        let (failures, errors, skipped) = (of("failure"), of("error"), of("skipped"));
        writeln!(
            out,
            r#"  <testsuite name="{name}" tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" timestamp="{time}">"#
        )?;
        entries.iter().try_for_each(|entry| case(out, entry))?;
        writeln!(out, "  </testsuite>")
    };
    suite(integrity::HISTORY, integrity::entries(document.record))?;
    (document.hosts()).try_for_each(|host| suite(&host.record.host, host.entries()))?;
    writeln!(out, "</testsuites>")
}

/// An entry that fails the run is a `failure`. One that leaves the run incomplete is an `error`.
fn result_element(entry: &Entry) -> Option<&'static str> {
    match (entry.effect, entry.state) {
        (Some(Effect::Fails), _) => Some("failure"),
        (Some(Effect::Doubtful), _) | (_, State::Unknown) => Some("error"),
        (_, State::InSync | State::Closed) => None,
        _ => Some("skipped"),
    }
}

fn case(out: &mut dyn Write, entry: &Entry) -> io::Result<()> {
    // CI servers track a test by name, so a service has the same name whether it passes or fails.
    let service = entry.service.as_deref().unwrap_or("host");
    let name = match entry.state {
        State::Closed | State::Unobserved | State::Unknown | State::Retired => {
            format!("{service} ({} {})", entry.state, entry.id)
        }
        _ => service.to_owned(),
    };
    let (host, name) = (Escaped(entry.host), Escaped(&name));
    write!(out, r#"    <testcase classname="{host}" name="{name}""#)?;
    if entry.state == State::InSync {
        return writeln!(out, "/>");
    }
    writeln!(out, ">")?;
    let message = entry.message();
    let element = result_element(entry).unwrap_or("system-out");
    match result_element(entry) {
        Some(_) => {
            let exemption = optional(entry.exemption(), |why| format!(" It is {why}"));
            let (state, message, exemption) = (entry.state, Escaped(&message), Escaped(&exemption));
            write!(
                out,
                r#"      <{element} type="{state}" message="{message}{exemption}">"#
            )?;
        }
        None => writeln!(out, "      <{element}>{}", Escaped(&message))?,
    }
    body(out, entry)?;
    writeln!(out, "</{element}>\n    </testcase>")
}

fn body(out: &mut dyn Write, entry: &Entry) -> io::Result<()> {
    if let Some(window) = entry.window {
        let (id, earliest, start) = (Escaped(&window.id), window.earliest_start, window.start);
        write!(out, "Window: {id} earliest_start={earliest} start={start}")?;
        if let Some((earliest, end)) = window.earliest_end.zip(window.end) {
            write!(out, " earliest_end={earliest} end={end}")?;
        }
        writeln!(out)?;
    }
    if let Some(severity) = entry.severity {
        writeln!(out, "Severity: {severity}")?;
    }
    if let Some(confidence) = entry.confidence {
        writeln!(out, "Confidence: {confidence}")?;
    }
    for detail in entry.details() {
        match (detail.topic, detail.at) {
            (Topic::Diff, _) => detail
                .text
                .lines()
                .try_for_each(|line| writeln!(out, "    {}", Escaped(line)))?,
            (topic, Some(at)) => writeln!(out, "{topic}: {at} {}", Escaped(&detail.text))?,
            (topic, None) => writeln!(out, "{topic}: {}", Escaped(&detail.text))?,
        }
    }
    Ok(())
}
