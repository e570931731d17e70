//! One message about one incident. Its fields are also the body of a webhook.

use chrono::TimeDelta;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::model::{Ending, Remedy, Severity, Time, Window, span_text, words};
use crate::text::printable;

/// The most characters of one name or value, and the most paths or settings, that an alert keeps.
const MAX_CHARS: usize = 200;
const MAX_ITEMS: usize = 10;

words! {
    News {
        New = "new",
        Resolved = "resolved",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// Stays the same when the alert is sent again.
    pub id: String,
    pub event: News,
    pub incident: String,
    pub fleet: String,
    /// When the scan that found this ended.
    pub at: Time,
    pub probe: String,
    pub service: String,
    /// It is about a failed unit, and not a stale one.
    pub failed: bool,
    /// It is about drift from the baseline, and not stale config.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub baseline: bool,
    pub severity: Option<Severity>,
    pub paths: Vec<String>,
    pub exposed: Vec<String>,
    /// False where a file with security settings changed and nothing says which lines did.
    pub content_known: bool,
    /// How many hosts of the incident this destination has been told are still affected.
    pub open: usize,
    pub hosts: Vec<Affected>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Affected {
    pub host: String,
    /// Null for a failed unit. In a resolved alert its `end` is null where none is known.
    pub window: Option<Window>,
    pub remedy: Remedy,
    pub command: Option<String>,
}

impl Alert {
    /// One line.
    pub fn title(&self) -> String {
        let place = match &self.hosts[..] {
            [only] => clip(&only.host, 64),
            hosts => format!("{} hosts", hosts.len()),
        };
        let state = match (self.event, self.failed) {
            (News::New, _) if self.baseline => "differs from the baseline",
            (News::Resolved, _) if self.baseline => "no longer differs from the baseline",
            (News::New, false) => "is stale",
            (News::New, true) => "has failed",
            (News::Resolved, false) => "is no longer stale",
            (News::Resolved, true) => "is no longer failed",
        };
        let tag = match (self.event, self.severity) {
            (News::Resolved, _) => "resolved",
            (News::New, severity) => severity.map_or("new", Severity::as_str),
        };
        format!("[{tag}] {} {state} on {place}", clip(&self.service, 64))
    }

    /// Plain text whose `size` is at most `limit`. What is left out is counted.
    pub fn body(&self, limit: usize, size: impl Fn(&str) -> usize) -> String {
        let (fleet, at) = (clip(&self.fleet, MAX_CHARS), self.at.readable());
        let footer = format!("Incident {} in {fleet}, as of {at}", self.incident);
        let room = limit.saturating_sub(size(&footer) + 2);
        let about = fit(self.about(), room / 2, &size, "lines");
        let hosts = self.hosts.iter().map(|host| self.line_of(host)).collect();
        let hosts = fit(hosts, room - size(&about).min(room), &size, "hosts");
        format!("{about}\n{hosts}\n{footer}")
            .trim_start()
            .to_owned()
    }

    fn about(&self) -> Vec<String> {
        let is_new = self.event == News::New;
        let mut lines = Vec::new();
        if self.open > 0 && (!is_new || self.open > self.hosts.len()) {
            lines.push(format!("Hosts still affected: {}", self.open));
        }
        let exposed = if is_new { "Exposed" } else { "Was exposed" };
        lines.extend(self.exposed.iter().map(|what| format!("{exposed}: {what}")));
        if !self.content_known {
            lines.push("The content of the change is unknown, and may bear on security.".into());
        }
        lines.extend(self.paths.iter().map(|path| format!("Changed: {path}")));
        let remedies = self
            .hosts
            .iter()
            .filter(|h| is_new && h.remedy != Remedy::None);
        let remedies: IndexSet<String> = remedies
            .map(|host| match &host.command {
                Some(command) => format!("Remedy: {} ({command})", host.remedy),
                None => format!("Remedy: {}", host.remedy),
            })
            .collect();
        lines.extend(remedies);
        lines
    }

    fn line_of(&self, affected: &Affected) -> String {
        let host = clip(&affected.host, MAX_CHARS);
        let Some(window) = &affected.window else {
            return host;
        };
        let start = window.start.readable();
        match (self.event, window.end) {
            (News::New, _) if window.start - window.earliest_start < TimeDelta::seconds(1) => {
                format!("{host}: since {start}")
            }
            (News::New, _) => {
                let earliest = window.earliest_start.readable();
                format!("{host}: since {start}, or at the earliest {earliest}")
            }
            (News::Resolved, None) => format!("{host}: no longer open; when it ended is not known"),
            (News::Resolved, Some(end)) => format!(
                "{host}: from {start} until {}, at least {} and at most {}{}",
                end.readable(),
                span_text(window.at_least(window.start)),
                span_text(window.at_most(end)),
                window.ended_by.map_or("", ending_text)
            ),
        }
    }
}

fn ending_text(ending: Ending) -> &'static str {
    match ending {
        Ending::Reload => "; ended by a reload",
        Ending::Restart => "; ended by a restart",
        Ending::Revert => "; the files were put back",
        Ending::Stop => "; not mended: the service stopped",
        Ending::Rebuilt => "; not mended: the host was rebuilt",
        Ending::Retired => "; not mended: the host left the inventory",
        Ending::Accepted => "; accepted into the baseline",
        Ending::Saved => "; absorbed by a new baseline",
    }
}

/// The first lines that fit in `room`, each with its newline, and then a count of the rest.
fn fit(lines: Vec<String>, room: usize, size: impl Fn(&str) -> usize, noun: &str) -> String {
    let rest = |count: usize| format!("and {count} more {noun}\n");
    let (mut text, mut used) = (String::new(), size(&rest(lines.len())));
    for (at, line) in lines.iter().enumerate() {
        let line = printable(line) + "\n";
        used += size(&line);
        if used > room {
            return text + &rest(lines.len() - at);
        }
        text += &line;
    }
    text
}

/// One printable line of at most `most` characters.
pub fn clip(text: &str, most: usize) -> String {
    let text = printable(text);
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text,
    }
}

/// The first few distinct items, and then a count of the rest.
pub fn few<'a>(items: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let items: IndexSet<&String> = items.into_iter().collect();
    let shown = if items.len() > MAX_ITEMS {
        MAX_ITEMS - 1
    } else {
        MAX_ITEMS
    };
    let first = items.iter().take(shown).map(|item| clip(item, MAX_CHARS));
    let rest = (items.len() > shown).then(|| format!("and {} more", items.len() - shown));
    first.chain(rest).collect()
}
