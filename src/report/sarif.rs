//! `--format sarif`: writes a document as SARIF 2.1.0. A finding becomes a result, and anything
//! that was not checked becomes a notification.

use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::document::Document;
use super::entry::{Effect, Entry, State};
use super::json::Stream;
use super::{controls, integrity, json, phrases};
use crate::model::{Activity, Confidence, Kind, Severity, Time, Window};
use crate::text::printable;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const FAILED: &str = "failed-unit";

/// GitHub rejects a file with more results, or with more locations in one result.
const MAX_RESULTS: usize = 25_000;
const MAX_LOCATIONS: usize = 1000;

/// The ranks of [`rank`] from this one on need no action.
const WAIVED: usize = 3;
const CLOSED: usize = 4;

pub fn write(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    write_ranks(out, document, CLOSED + 1)
}

/// GitHub opens an alert for every result, also for a suppressed one. So this leaves out the
/// waived findings and the closed windows.
pub fn write_for_github(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    write_ranks(out, document, WAIVED)
}

/// Results with a lower rank are kept first.
fn rank(entry: &Entry) -> usize {
    match (entry.state, entry.effect) {
        (State::Closed, _) => CLOSED,
        (_, Some(Effect::Waived)) => WAIVED,
        (_, Some(Effect::Fails)) => 0,
        (_, Some(Effect::Doubtful)) => 1,
        _ => 2,
    }
}

/// Writes the findings of the first `ranks` ranks.
fn write_ranks(out: &mut dyn Write, document: &Document, ranks: usize) -> io::Result<()> {
    let record = document.record;
    let is_result = move |entry: &Entry| entry.is_finding() && rank(entry) < ranks;
    let mut room = [0; CLOSED + 1];
    for host in document.notable_hosts() {
        let results = host.entries().into_iter().filter(is_result);
        results.for_each(|entry| room[rank(&entry)] += 1);
    }
    let left_out = room.iter().sum::<usize>().saturating_sub(MAX_RESULTS);
    let mut free = MAX_RESULTS;
    for count in &mut room {
        *count = free.min(*count);
        free -= *count;
    }
    let kept = document.notable_hosts().flat_map(move |host| {
        let kept = host
            .entries()
            .into_iter()
            .filter(is_result)
            .filter(|entry| {
                let left = &mut room[rank(entry)];
                let fits = *left > 0;
                *left -= usize::from(fits);
                fits
            });
        Vec::from_iter(kept.map(|entry| json!(AsResult(entry))))
    });
    let overflow = (left_out > 0).then(|| Notification {
        level: "warning",
        message: Message::new(&format!(
            "This file holds the {MAX_RESULTS} most urgent results and leaves out {left_out}. \
             --format jsonl lists all."
        )),
    });
    let taxa =
        controls::ITEMS.map(|(id, name, _)| json!({"id": id, "shortDescription": {"text": name}}));
    let results = Stream::new(kept);
    let run = Run {
        tool: json!({"driver": {"name": "confgap", "version": record.version, "rules": rules()}}),
        taxonomies: json!([{"name": controls::STANDARD, "taxa": taxa}]),
        results,
        invocations: [Invocation {
            execution_successful: !document.is_incomplete(),
            end_time_utc: record.generated_at,
            tool_execution_notifications: Stream::new(notifications(document).chain(overflow)),
        }],
        properties: json!({"period": record.period, "source": record.source}),
    };
    let log = Log {
        schema: SCHEMA,
        version: "2.1.0",
        runs: [run],
    };
    json::line(out, &log)
}

#[derive(Serialize)]
struct Log<R> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [R; 1],
}

#[derive(Serialize)]
struct Run<R, N> {
    tool: Value,
    taxonomies: Value,
    results: R,
    invocations: [Invocation<N>; 1],
    properties: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Invocation<N> {
    execution_successful: bool,
    end_time_utc: Time,
    tool_execution_notifications: N,
}

fn rule_id(kind: Kind) -> &'static str {
    match kind {
        Kind::Config => "stale-config",
        Kind::Runtime => "unsaved-setting",
        Kind::Library => "stale-library",
        Kind::Expectation => "unmet-expectation",
        Kind::Baseline => "baseline-drift",
    }
}

fn rules() -> Vec<Value> {
    let kinds = Kind::ALL.iter();
    let kinds = kinds.map(|&kind| (rule_id(kind), phrases::problem(kind), kind));
    let all = kinds.chain([(FAILED, "has failed", Kind::Expectation)]);
    all.map(|(id, problem, kind)| {
        let target = |id| json!({"target": {"id": id, "toolComponent": {"name": controls::STANDARD}}});
        let related: Vec<_> = controls::of_kind(kind, false).iter().map(target).collect();
        json!({"id": id, "shortDescription": {"text": format!("A service {problem}")}, "relationships": related})
    })
    .collect()
}

#[derive(Serialize)]
struct Notification {
    level: &'static str,
    message: Message,
}

fn notifications<'a>(document: &'a Document) -> impl Iterator<Item = Notification> + 'a {
    let note = |entry: Entry| match entry.state {
        State::Unknown => Some(("error", entry.message())),
        State::Unobserved => Some(("warning", entry.message())),
        _ => None,
    };
    let record = document.record;
    let of_hosts = (document.notable_hosts())
        .flat_map(move |host| Vec::from_iter(host.entries().into_iter().filter_map(note)));
    let breaks = integrity::entries(record).into_iter().filter_map(note);
    let unchecked = breaks.chain(of_hosts);
    let empty = ("error", phrases::NOTHING_OBSERVED.to_owned());
    let waivers = phrases::expired_or_unused_waivers(&record.waivers).into_iter();
    let all = unchecked
        .chain(document.totals().is_empty().then_some(empty))
        .chain(waivers.map(|text| ("warning", format!("Waiver {text}"))));
    all.map(|(level, text)| Notification {
        level,
        message: Message::new(&text),
    })
}

#[derive(Serialize)]
struct Message {
    text: String,
}

impl Message {
    /// Escapes braces and brackets, which SARIF reads as placeholders and links even in plain text.
    fn new(text: &str) -> Self {
        let mut text = printable(text);
        if text.contains(['{', '}']) {
            text = text.replace('{', "{{").replace('}', "}}");
        }
        if text.contains("](") {
            text = text
                .replace('\\', r"\\")
                .replace('[', r"\[")
                .replace(']', r"\]");
        }
        Self { text }
    }
}

struct AsResult<'a>(Entry<'a>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SarifResult<'a> {
    rule_id: &'static str,
    kind: &'static str,
    level: &'static str,
    message: Message,
    locations: Vec<Location>,
    partial_fingerprints: Fingerprint<'a>,
    suppressions: Vec<Value>,
    properties: Properties<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Location {
    physical_location: Physical,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Physical {
    artifact_location: Artifact,
}

#[derive(Serialize)]
struct Artifact {
    uri: String,
}

#[derive(Serialize)]
struct Fingerprint<'a> {
    #[serde(rename = "confgap/v1")]
    id: &'a str,
}

#[derive(Serialize)]
struct Properties<'a> {
    host: &'a str,
    service: Option<&'a str>,
    state: State,
    effect: Option<Effect>,
    severity: Option<Severity>,
    confidence: Option<Confidence>,
    window: Option<&'a Window>,
    #[serde(skip_serializing_if = "Option::is_none")]
    activity: Option<&'a Activity>,
    incident: Option<&'a str>,
    command: Option<&'a str>,
    controls: &'a [&'a str],
}

impl Serialize for AsResult<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entry = &self.0;
        let (kind, level) = match (entry.state, entry.effect) {
            (State::Closed, _) => ("informational", "none"),
            (_, Some(Effect::Fails)) => ("fail", "error"),
            (_, Some(Effect::Doubtful)) => ("fail", "warning"),
            _ => ("fail", "note"),
        };
        let mut paths = entry.paths();
        if paths.is_empty() {
            paths.push(entry.service.as_deref().unwrap_or_default());
        }
        let mut message = entry.message();
        if let Some(waiver) = entry.waiver {
            message += &format!(" It is {}", phrases::waiver(waiver));
        }
        if paths.len() > MAX_LOCATIONS {
            message += &format!(
                " Of {} files, the first {MAX_LOCATIONS} are listed.",
                paths.len()
            );
            paths.truncate(MAX_LOCATIONS);
        }
        let locations = paths.iter().map(|path| Location {
            physical_location: Physical {
                artifact_location: Artifact {
                    uri: uri(entry.host, path),
                },
            },
        });
        let suppression = |w| json!({"kind": "external", "status": "accepted", "justification": printable(&phrases::waiver(w))});
        let rule = entry.kind.filter(|_| entry.state != State::Failed);
        SarifResult {
            rule_id: rule.map_or(FAILED, rule_id),
            kind,
            level,
            message: Message::new(&message),
            locations: locations.collect(),
            partial_fingerprints: Fingerprint { id: &entry.id },
            suppressions: entry.waiver.into_iter().map(suppression).collect(),
            properties: Properties {
                host: entry.host,
                service: entry.service.as_deref(),
                state: entry.state,
                effect: entry.effect,
                severity: entry.severity,
                confidence: entry.confidence,
                window: entry.window,
                activity: entry.activity,
                incident: entry.incident,
                command: entry.command,
                controls: entry.controls,
            },
        }
        .serialize(serializer)
    }
}

/// Returns `HOST/PATH` as a relative URI that cannot point outside the folder of the viewer.
fn uri(host: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let host = match host.trim_matches('.') {
        "" => "_",
        _ => host,
    };
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    let parts = std::iter::once(host).chain(parts);
    let encoded = parts.map(|part| utf8_percent_encode(part, RESERVED).to_string());
    encoded.collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_no_scheme_and_no_way_out() {
        assert_eq!(uri("web1", "/etc/a b.conf"), "web1/etc/a%20b.conf");
        assert_eq!(
            uri("javascript:x", "/../../etc/./y/../z"),
            "javascript%3Ax/etc/z"
        );
        assert_eq!(uri("..", "/x"), "_/x");
        assert_eq!(Message::new("[a](b) {0}").text, r"\[a\](b) {{0}}");
    }
}
