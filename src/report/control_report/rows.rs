//! Writes each span of each control as one line of JSON, or as one row of CSV.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::summary;
use crate::model::{
    Control, ControlPolicy, ControlResult, ControlState, Record, SCHEMA, Time, Waiver,
};
use crate::report::csv::{SEPARATOR, cell, escape_formula, io_error};
use crate::report::{integrity, json};

/// One span of one control on one host. Its times are on the controller's clock.
#[derive(Serialize, JsonSchema)]
pub struct SpanRow<'a> {
    schema: u32,
    fleet: Option<&'a str>,
    /// `PROBE.SETTING`.
    control: &'a str,
    host: &'a str,
    from: Time,
    to: Time,
    #[serde(flatten)]
    result: &'a ControlResult,
    /// The policy of the last scan that compared the value.
    policy: Option<&'a ControlPolicy>,
}

impl SpanRow<'_> {
    fn about(&self, text: fn(&Control) -> String) -> String {
        cell(self.policy.map(|policy| text(&policy.about)))
    }

    fn waiver(&self, text: fn(&Waiver) -> String) -> String {
        cell(self.result.waiver.as_ref().map(text))
    }
}

type Column = (&'static str, fn(&SpanRow) -> String);

/// New columns go at the end.
const COLUMNS: &[Column] = &[
    ("control", |r| r.control.to_owned()),
    ("host", |r| r.host.to_owned()),
    ("state", |r| r.result.state.to_string()),
    ("from", |r| r.from.to_string()),
    ("to", |r| r.to.to_string()),
    ("seconds", |r| (r.to - r.from).num_seconds().to_string()),
    ("expected", |r| cell(r.policy.map(|it| &it.expected))),
    ("running", |r| cell(r.result.running.as_ref())),
    ("disk", |r| cell(r.result.disk.as_ref())),
    ("source", |r| cell(r.result.source)),
    ("sampled", |r| r.result.sampled.to_string()),
    ("services", |r| r.result.services.join(SEPARATOR)),
    ("reason", |r| cell(r.result.reason.as_ref())),
    ("title", |r| r.about(|it| cell(it.title.as_ref()))),
    ("severity", |r| r.about(|it| cell(it.severity))),
    ("control_ids", |r| r.about(|it| it.controls.join(SEPARATOR))),
    ("profile", |r| r.about(|it| cell(it.profile.as_ref()))),
    ("waiver_owner", |r| r.waiver(|it| it.owner.clone())),
    ("waiver_reason", |r| r.waiver(|it| it.reason.clone())),
    ("waiver_expires", |r| r.waiver(|it| it.expires.to_string())),
    ("waiver_approved_by", |r| {
        r.waiver(|it| cell(it.approved_by.as_ref()))
    }),
    ("waiver_ticket", |r| r.waiver(|it| cell(it.ticket.as_ref()))),
];

/// The breaks of the history, as results.
fn breaks(record: &Record) -> Vec<ControlResult> {
    let results = integrity::breaks(record).map(|found| {
        let state = match found.is_open() {
            true => ControlState::Unknown,
            false => ControlState::Unobserved,
        };
        ControlResult::without_value(state, integrity::message(found))
    });
    results.collect()
}

/// Visits the breaks, and then every span.
fn each_row(record: &Record, mut visit: impl FnMut(SpanRow) -> io::Result<()>) -> io::Result<()> {
    let fleet = record.source.fleet.as_deref();
    for result in &breaks(record) {
        visit(SpanRow {
            schema: SCHEMA,
            fleet,
            control: integrity::HISTORY,
            host: integrity::HISTORY,
            from: record.period.from,
            to: record.period.to,
            result,
            policy: None,
        })?;
    }
    for control in summary::controls(record) {
        for host in &*control.hosts.load() {
            for span in &host.spans {
                visit(SpanRow {
                    schema: SCHEMA,
                    fleet,
                    control: &control.name,
                    host: &host.host,
                    from: span.from,
                    to: span.to,
                    result: &span.result,
                    policy: control.policy_of(span),
                })?;
            }
        }
    }
    Ok(())
}

pub fn write_jsonl(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    each_row(record, |row| json::line(out, &row))
}

pub fn write_csv(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let titles = COLUMNS.iter().map(|column| column.0);
    writer.write_record(titles).map_err(io_error)?;
    each_row(record, |row| {
        let cells = COLUMNS.iter().map(|(_, cell)| escape_formula(cell(&row)));
        writer.write_record(cells).map_err(io_error)
    })?;
    writer.flush()
}
