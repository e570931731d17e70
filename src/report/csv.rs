//! `--format csv`: writes each entry as one row, escaped so that a spreadsheet runs no formula.

use std::fmt::Display;
use std::io::{self, Write};

use super::document::Document;
use super::entry::Entry;
use super::{activity, phrases};
use crate::model::Difference;
use crate::text::printable;

/// Separates several values in one cell.
pub const SEPARATOR: &str = " | ";

type Column = (&'static str, fn(&Entry) -> String);

/// New columns go at the end.
const COLUMNS: &[Column] = &[
    ("host", |e| e.host.to_owned()),
    ("service", |e| cell(e.service.as_ref())),
    ("state", |e| e.state.to_string()),
    ("kind", |e| cell(e.kind)),
    ("severity", |e| cell(e.severity)),
    ("confidence", |e| cell(e.confidence)),
    ("earliest_start", |e| {
        cell(e.window.map(|w| w.earliest_start))
    }),
    ("start", |e| cell(e.window.map(|w| w.start))),
    ("earliest_end", |e| {
        cell(e.window.and_then(|w| w.earliest_end))
    }),
    ("end", |e| cell(e.window.and_then(|w| w.end))),
    ("ended_by", |e| cell(e.window.and_then(|w| w.ended_by))),
    ("at_least_seconds", |e| {
        cell(e.at_least_ms.map(|ms| ms / 1000))
    }),
    ("at_most_seconds", |e| {
        cell(e.at_most_ms.map(|ms| ms.unsigned_abs().div_ceil(1000)))
    }),
    ("last_seen", |e| cell(e.last_seen)),
    ("paths", |e| e.paths().join(SEPARATOR)),
    ("exposed", |e| {
        cell(e.security.map(|s| phrases::exposure(s).join(SEPARATOR)))
    }),
    ("differences", |e| {
        phrases::other_differences(e.differences, e.security, e.evidence).join(SEPARATOR)
    }),
    ("remedy", |e| cell(e.remedy)),
    ("command", |e| cell(e.command)),
    ("effect", |e| cell(e.effect)),
    ("waiver_owner", |e| cell(e.waiver.map(|w| &w.owner))),
    ("waiver_reason", |e| cell(e.waiver.map(|w| &w.reason))),
    ("waiver_expires", |e| cell(e.waiver.map(|w| w.expires))),
    ("period_from", |e| cell(e.period.map(|period| period.from))),
    ("period_to", |e| cell(e.period.map(|period| period.to))),
    ("reason", |e| cell(e.reason.as_ref())),
    ("hint", |e| cell(e.hint)),
    ("controls", |e| e.controls.join(SEPARATOR)),
    ("probe", |e| cell(e.probe)),
    ("instance", |e| cell(e.instance)),
    ("unit", |e| cell(e.unit)),
    ("window", |e| cell(e.window.map(|w| &w.id))),
    ("incident", |e| cell(e.incident)),
    ("id", |e| e.id.clone()),
    ("setting", |e| settings(e, 0)),
    ("expected", |e| settings(e, 1)),
    ("actual", |e| settings(e, 2)),
    ("changed_by", |e| activity::actors(e, false).join(SEPARATOR)),
    ("closed_by", |e| activity::actors(e, true).join(SEPARATOR)),
    ("use", |e| cell(activity::usage(e).map(|it| it.answer))),
    ("use_count", |e| cell(activity::usage(e).map(|it| it.count))),
    ("activity", |e| activity::texts(e).join(SEPARATOR)),
];

/// One of the three columns about settings. Their values are in the same order.
fn settings(entry: &Entry, column: usize) -> String {
    if entry.differences.is_empty() {
        let named = entry.instance.and_then(phrases::service_and_setting);
        return cell(named.filter(|_| column == 0).map(|(_, setting)| setting));
    }
    let values = entry.differences.iter().map(setting_expected_actual);
    let values = values.map(|mut three| std::mem::take(&mut three[column]));
    Vec::from_iter(values).join(SEPARATOR)
}

/// Without an expectation, the value on disk is the expected one.
fn setting_expected_actual(difference: &Difference) -> [String; 3] {
    let Difference { key, running, disk } = difference;
    let Some((setting, wanted)) = key.split_once(" (expected ") else {
        let [disk, running] = [disk, running].map(|v| v.as_deref().unwrap_or("not set"));
        return [key.as_str(), disk, running].map(str::to_owned);
    };
    let [running, disk] = [running, disk].map(|v| v.as_deref().unwrap_or("not known"));
    let actual = match running == disk {
        true => running.to_owned(),
        false => format!("running {running}, on disk {disk}"),
    };
    let wanted = wanted.strip_suffix(')').unwrap_or(wanted);
    [setting.to_owned(), wanted.to_owned(), actual]
}

pub fn write(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    let mut rows = csv::Writer::from_writer(out);
    rows.write_record(COLUMNS.iter().map(|column| column.0))
        .map_err(io_error)?;
    document.each_entry(|entry| {
        let cells = COLUMNS.iter().map(|(_, cell)| escape_formula(cell(&entry)));
        rows.write_record(cells).map_err(io_error)
    })?;
    rows.flush()
}

/// Keeps the kind of an I/O error, so that the caller can recognise a closed pipe.
pub fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

pub fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Puts an apostrophe before anything that could start a formula. This includes text after a
/// semicolon, because some spreadsheets start a new cell there.
pub fn escape_formula(text: String) -> String {
    let is_plain = |byte: u8| (b'#'..=b'~').contains(&byte) && byte != b';';
    let starts_formula = |part: &str| {
        let part =
            part.trim_start_matches(|c: char| c.is_whitespace() || c == '"' || c == '\u{feff}');
        part.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    if text.bytes().all(is_plain) && !starts_formula(&text) {
        return text;
    }
    let mut safe = String::with_capacity(text.len() + 1);
    for part in printable(&text).split_inclusive(';') {
        if starts_formula(part) {
            safe.push('\'');
        }
        safe.push_str(part);
    }
    safe
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_formula_stays_text() {
        for (text, safe) in [
            ("=1+1", "'=1+1"),
            ("\t@SUM(A1)", "' @SUM(A1)"),
            ("\r=1", "\\r=1"),
            ("a;=1;\"-2", "a;'=1;'\"-2"),
            ("web-1=a", "web-1=a"),
        ] {
            assert_eq!(super::escape_formula(text.to_owned()), safe);
        }
    }
}
