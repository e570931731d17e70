//! `--format ocsf`: writes each entry as an OCSF Compliance Finding (class 2003) on its own line.

use std::io::{self, Write};

use serde::Serialize;

use super::document::Document;
use super::entry::{Effect, Entry, State};
use super::options::EventOptions;
use super::{controls, events, json, phrases};
use crate::model::{Activity, Confidence, Exposure, Remedy, Severity, Time, Waiver, Window};
use crate::text::printable;

const VERSION: &str = "1.3.0";
const CATEGORY: u32 = 2;
const CLASS: u32 = 2003;

pub fn write(out: &mut dyn Write, document: &Document, options: &EventOptions) -> io::Result<()> {
    let version = &document.record.version;
    events::each(document, options, |entry| match entry.controls {
        [] => Ok(()),
        _ => json::line(out, &AsEvent { entry, version }),
    })
}

struct AsEvent<'a> {
    entry: Entry<'a>,
    version: &'a str,
}

#[derive(Serialize)]
struct Event<'a> {
    category_uid: u32,
    category_name: &'static str,
    class_uid: u32,
    class_name: &'static str,
    activity_id: u32,
    activity_name: &'static str,
    type_uid: u32,
    time: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_time: Option<i64>,
    severity_id: u8,
    severity: &'static str,
    confidence_id: u8,
    status_id: u8,
    status: &'static str,
    message: String,
    metadata: Metadata<'a>,
    finding_info: Info<'a>,
    compliance: Compliance,
    resources: [Resource<'a>; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    remediation: Option<Remediation>,
    unmapped: Unmapped<'a>,
}

#[derive(Serialize)]
struct Metadata<'a> {
    version: &'static str,
    product: Product<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_uid: Option<&'a str>,
}

#[derive(Serialize)]
struct Product<'a> {
    name: &'static str,
    vendor_name: &'static str,
    version: &'a str,
}

#[derive(Serialize)]
struct Info<'a> {
    uid: &'a str,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_seen_time: Option<i64>,
}

#[derive(Serialize)]
struct Compliance {
    standards: [&'static str; 1],
    control: &'static str,
    requirements: &'static [&'static str],
    status_id: u8,
    status: &'static str,
}

#[derive(Serialize)]
struct Resource<'a> {
    name: &'a str,
    r#type: &'static str,
}

#[derive(Serialize)]
struct Remediation {
    desc: String,
}

/// The fields that have no OCSF attribute. They keep their names from confgap's JSON.
#[derive(Serialize)]
struct Unmapped<'a> {
    fleet: Option<&'a str>,
    address: Option<&'a str>,
    owner: Option<&'a str>,
    state: State,
    service: Option<&'a str>,
    effect: Option<Effect>,
    window: Option<&'a Window>,
    security: Option<&'a Exposure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    activity: Option<&'a Activity>,
    waiver: Option<&'a Waiver>,
}

impl Serialize for AsEvent<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entry = &self.entry;
        let ((activity_id, activity_name), (status_id, status)) = match entry.state {
            State::Closed | State::Unobserved => ((3, "Close"), (4, "Resolved")),
            _ if entry.waiver.is_some() => ((1, "Create"), (3, "Suppressed")),
            _ => ((1, "Create"), (1, "New")),
        };
        let (severity_id, severity) = match entry.severity {
            Some(Severity::High) => (4, "High"),
            Some(Severity::Medium) => (3, "Medium"),
            Some(Severity::Low) => (2, "Low"),
            None if entry.state == State::InSync => (1, "Informational"),
            None => (0, "Unknown"),
        };
        let (start, end) = match (entry.window, entry.period) {
            (Some(window), _) => (Some(window.start), window.end),
            (None, Some(period)) if !entry.is_finding() => (Some(period.from), Some(period.to)),
            _ => (None, None),
        };
        Event {
            category_uid: CATEGORY,
            category_name: "Findings",
            class_uid: CLASS,
            class_name: "Compliance Finding",
            activity_id,
            activity_name,
            type_uid: CLASS * 100 + activity_id,
            time: entry.time.millis(),
            start_time: start.map(Time::millis),
            end_time: end.map(Time::millis),
            severity_id,
            severity,
            confidence_id: match entry.confidence {
                Some(Confidence::Confirmed) => 3,
                Some(Confidence::Inferred) => 2,
                None => 0,
            },
            status_id,
            status,
            message: printable(&entry.message()),
            metadata: Metadata {
                version: VERSION,
                product: Product {
                    name: "confgap",
                    vendor_name: "confgap",
                    version: self.version,
                },
                correlation_uid: entry.incident,
            },
            finding_info: Info {
                uid: &entry.id,
                title: printable(&entry.title()),
                last_seen_time: entry.last_seen.map(Time::millis),
            },
            compliance: compliance(entry),
            resources: [Resource {
                name: entry.host,
                r#type: "host",
            }],
            remediation: remediation(entry).map(|desc| Remediation { desc }),
            unmapped: Unmapped {
                fleet: entry.fleet,
                address: entry.address,
                owner: entry.owner,
                state: entry.state,
                service: entry.service.as_deref(),
                effect: entry.effect,
                window: entry.window,
                security: entry.security,
                activity: entry.activity,
                waiver: entry.waiver,
            },
        }
        .serialize(serializer)
    }
}

fn compliance(entry: &Entry) -> Compliance {
    let (status_id, status) = match entry.state {
        State::InSync => (1, "Pass"),
        _ if entry.is_finding() => (3, "Fail"),
        // OCSF uses "Warning" for a check that had too little information.
        _ => (2, "Warning"),
    };
    let on_settings = entry.controls.iter().any(|item| item.starts_with("CM-6"));
    Compliance {
        standards: [controls::STANDARD],
        control: if on_settings { "CM-6" } else { "CM-3" },
        requirements: entry.controls,
        status_id,
        status,
    }
}

fn remediation(entry: &Entry) -> Option<String> {
    let Some(remedy) = entry.remedy.filter(|&remedy| remedy != Remedy::None) else {
        return entry.hint.map(printable);
    };
    let advice = phrases::remedy(remedy);
    Some(match entry.command {
        Some(command) => format!("{advice} As root on the host: {}", printable(command)),
        None => advice.to_owned(),
    })
}
