//! Writes each control as a test suite, and each of its hosts as a test case.

use std::io::{self, Write};

use super::{summary, wording};
use crate::model::{Check, ControlRecord, ControlState, HostControl, Record};
use crate::policy::{control_check, hosts_without_controls, was_never_read};
use crate::report::integrity;
use crate::report::markup::Escaped;

struct Case<'a> {
    name: &'a str,
    /// `failure`, `error` or `skipped`. A case that passed has none.
    element: Option<&'static str>,
    message: String,
    /// What the case's text describes.
    subject: Option<(&'a ControlRecord, &'a HostControl)>,
}

pub fn write(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites name="confgap controls">"#)?;
    let breaks = Vec::from_iter(integrity::breaks(record).map(|found| Case {
        name: "seals",
        element: Some(if found.is_open() { "error" } else { "skipped" }),
        message: integrity::message(found),
        subject: None,
    }));
    if !breaks.is_empty() {
        suite(out, record, integrity::HISTORY, &breaks)?;
    }
    let mut has_result = false;
    for control in summary::controls(record) {
        let hosts = control.hosts.load();
        let cases = hosts.iter().map(|host| {
            let check = control_check(record.fail_on, control, host);
            has_result |= check != Check::Skipped;
            Case {
                name: &host.host,
                element: match check {
                    Check::Found => Some("failure"),
                    Check::Unchecked => Some("error"),
                    _ if host.state == ControlState::Covered => None,
                    _ => Some("skipped"),
                },
                message: wording::durations(host),
                subject: Some((control, host)),
            }
        });
        suite(out, record, &control.name, &Vec::from_iter(cases))?;
    }
    let unread = hosts_without_controls(record).into_iter();
    let unread = unread.filter(|host| was_never_read(host));
    let unread = unread.map(|host| (&*host.host, "No scan read it in this period."));
    let nothing = (!has_result).then_some(("coverage", "No control was checked on any host."));
    let incomplete = (record.is_incomplete()).then_some(("record", summary::INCOMPLETE));
    let errors = Vec::from_iter(
        unread
            .chain(nothing)
            .chain(incomplete)
            .map(|(name, message)| Case {
                name,
                element: Some("error"),
                message: message.to_owned(),
                subject: None,
            }),
    );
    if !errors.is_empty() {
        suite(out, record, "confgap", &errors)?;
    }
    writeln!(out, "</testsuites>")
}

/// The host's policies, and then its spans.
fn lines((control, host): (&ControlRecord, &HostControl)) -> Vec<String> {
    let policies = control.policies.iter().enumerate();
    let policies = policies.filter(|it| host.spans.iter().any(|s| s.policy == Some(it.0)));
    let policies = policies.map(|(_, it)| format!("policy: {}", wording::policy(it)));
    let spans = host.spans.iter().map(|span| wording::span(control, span));
    policies.chain(spans).collect()
}

fn suite(out: &mut dyn Write, record: &Record, name: &str, cases: &[Case]) -> io::Result<()> {
    let of = |element| {
        cases
            .iter()
            .filter(|it| it.element == Some(element))
            .count()
    };
    let (failures, errors, skipped) = (of("failure"), of("error"), of("skipped"));
    let (suite, tests, time) = (Escaped(name), cases.len(), record.generated_at);
    writeln!(
        out,
        r#"  <testsuite name="{suite}" tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" timestamp="{time}">"#
    )?;
    for case in cases {
        let (name, message) = (Escaped(case.name), Escaped(&case.message));
        writeln!(out, r#"    <testcase classname="{suite}" name="{name}">"#)?;
        match case.element {
            Some(element) => write!(out, r#"      <{element} message="{message}">"#)?,
            None => write!(out, "      <system-out>")?,
        }
        for line in case.subject.into_iter().flat_map(lines) {
            writeln!(out, "{}", Escaped(&line))?;
        }
        let element = case.element.unwrap_or("system-out");
        writeln!(out, "</{element}>\n    </testcase>")?;
    }
    writeln!(out, "  </testsuite>")
}
