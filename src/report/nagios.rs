//! `--format nagios`: takes a document and the policy's exit code, and gives the status line and
//! the exit code of a monitoring plugin.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::document::Document;
use super::entry::{Effect, Entry, State};
use super::integrity;
use super::phrases::{self, count};
use crate::model::{Exit, Outcome, Severity, Status};
use crate::text::printable;

/// The longest description. With it, the line fits the 1024 bytes that NRPE 2 passes on.
const MAX_BYTES: usize = 700;
const MAX_EXAMPLES: usize = 3;

/// The examples with the lowest rank are shown: what fails the run, then what is not checked.
type Rank = (u8, bool, Reverse<Option<Severity>>);

/// What a document holds, counted by its effect on the state.
#[derive(Default)]
struct Tally {
    failing: usize,
    /// The findings that neither fail the run nor are waived.
    minor: usize,
    unchecked_hosts: usize,
    waived: usize,
    /// How long the longest failing window has lasted at least.
    longest_ms: i64,
    examples: Vec<(Rank, String)>,
}

impl Tally {
    fn of(document: &Document) -> Self {
        let mut tally = Self::default();
        for host in document.notable_hosts() {
            let mut is_unchecked = false;
            for entry in host.entries() {
                let rank = match (entry.effect, entry.state) {
                    (Some(Effect::Fails), state) => {
                        tally.failing += 1;
                        tally.longest_ms = tally.longest_ms.max(entry.at_least_ms.unwrap_or(0));
                        (0, state != State::Failed, Reverse(entry.severity))
                    }
                    (Some(Effect::Waived), _) => {
                        tally.waived += 1;
                        continue;
                    }
                    (Some(Effect::Doubtful), _) | (None, State::Unknown) => {
                        is_unchecked = true;
                        (1, false, Reverse(None))
                    }
                    (Some(_), _) => {
                        tally.minor += 1;
                        (2, false, Reverse(None))
                    }
                    (None, _) => continue,
                };
                tally.add_example(rank, &entry);
            }
            tally.unchecked_hosts += usize::from(is_unchecked);
        }
        tally
    }

    fn add_example(&mut self, rank: Rank, entry: &Entry) {
        let at = self.examples.partition_point(|it| it.0 <= rank);
        if at < MAX_EXAMPLES {
            let reason = phrases::optional(entry.reason.as_ref(), |reason| format!(" ({reason})"));
            self.examples.insert(at, (rank, entry.title() + &reason));
            self.examples.truncate(MAX_EXAMPLES);
        }
    }
}

/// Turns the policy's exit code into that of a plugin. CRITICAL and UNKNOWN already have the same
/// numbers as `Found` and `Incomplete`.
fn exit(document: &Document, exit: Exit) -> Exit {
    match exit {
        Exit::Clean if Tally::of(document).minor > 0 => Exit::Warning,
        Exit::CouldNotRun => Exit::Incomplete,
        _ => exit,
    }
}

pub fn outcome(document: &Document, outcome: Outcome) -> Outcome {
    match exit(document, outcome.exit()) {
        Exit::Warning => outcome.with_warning(),
        _ => outcome,
    }
}

/// The status line for a run that produced no report.
pub fn could_not_run(cause: &str) -> String {
    format!("CONFGAP UNKNOWN - {}\n", one_line(cause))
}

pub fn write(out: &mut dyn Write, document: &Document, decided: Option<Exit>) -> io::Result<()> {
    let (record, tally) = (document.record, Tally::of(document));
    let state = match decided.map(|decided| exit(document, decided)) {
        Some(Exit::Clean) => "OK",
        Some(Exit::Warning) => "WARNING",
        Some(Exit::Found) => "CRITICAL",
        _ => "UNKNOWN",
    };
    let totals = document.totals();
    let hosts = totals.hosts - totals.retired - totals.with_status(Status::Skipped);
    let (failing, minor, waived) = (tally.failing, tally.minor, tally.waived);
    let unchecked = tally.unchecked_hosts;
    let parts = [
        (failing, count(failing, "finding")),
        (
            unchecked,
            format!("{} not fully checked", count(unchecked, "host")),
        ),
        (minor, count(minor, "minor finding")),
        (waived, count(waived, "waived finding")),
    ];
    let parts = Vec::from_iter(parts.into_iter().filter(|it| it.0 > 0).map(|it| it.1));
    let mut text = match parts.is_empty() {
        false => format!("{}, {}", count(hosts, "host"), parts.join(", ")),
        true if totals.is_empty() => phrases::NOTHING_OBSERVED.to_owned(),
        true if decided == Some(Exit::Clean) => {
            format!("{}, nothing is stale", count(hosts, "host"))
        }
        true => format!("{}, see the table for the cause", count(hosts, "host")),
    };
    for (n, (_, example)) in tally.examples.iter().enumerate() {
        text += &format!("{} {example}", if n == 0 { ":" } else { "," });
    }
    match integrity::breaks(record).count() {
        _ if record.is_broken() => text = format!("{} {text}", integrity::BROKEN),
        0 => {}
        n => text += &format!("; the history has {}", count(n, "acknowledged break")),
    }
    let longest = tally.longest_ms / 1000;
    writeln!(
        out,
        "CONFGAP {state} - {} | hosts={hosts};;;0 findings={failing};;;0 minor={minor};;;0 \
         waived={waived};;;0 unchecked={unchecked};;;0 longest={longest}s;;;0{}",
        one_line(&text),
        super::activity::performance_data(totals)
    )
}

/// A `|` would start the performance data, so text from a host must not hold one.
fn one_line(text: &str) -> String {
    let mut text = printable(text).replace('|', "\\u{7c}");
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text += "...";
    }
    text
}
