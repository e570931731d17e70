//! Takes a record's hosts and windows, and gives its totals as numbers and as short sentences.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::phrases::count;
use crate::model::{HostRecord, Record, Status, UseAnswer, WindowRecord, span_text};

#[derive(Default)]
pub struct RecordTotals {
    pub incidents: usize,
    pub windows: usize,
    pub open: usize,
    pub security: usize,
    /// The windows that no scan saw open.
    pub unseen: usize,
    /// The windows whose exposure can be used, those of them that no log covers, and their uses.
    pub usable: usize,
    pub use_unknown: usize,
    pub uses: u64,
    pub hosts: usize,
    /// The hosts that are not retired.
    pub by_status: BTreeMap<Status, usize>,
    pub with_windows: usize,
    pub failed: usize,
    pub clean: usize,
    pub observed: usize,
    pub unobserved: usize,
    pub incomplete: usize,
    pub retired: usize,
}

impl RecordTotals {
    pub fn of(record: &Record) -> Self {
        let mut totals = Self {
            incidents: record.incidents.len(),
            ..Self::default()
        };
        record.hosts.iter().for_each(|it| totals.add_host(it));
        record.windows.iter().for_each(|it| totals.add_window(it));
        totals
    }

    pub fn add_host(&mut self, host: &HostRecord) {
        self.hosts += 1;
        self.with_windows += usize::from(host.windows > 0);
        self.failed += usize::from(!host.failed.is_empty());
        self.clean += usize::from(host.clean);
        self.observed += usize::from(host.observed.is_some());
        self.unobserved += usize::from(!host.unobserved.is_empty());
        self.incomplete += usize::from(host.is_incomplete());
        match host.retired_at {
            Some(_) => self.retired += 1,
            None => *self.by_status.entry(host.status).or_default() += 1,
        }
    }

    pub fn add_window(&mut self, window: &WindowRecord) {
        self.windows += 1;
        self.open += usize::from(window.is_open());
        self.security += usize::from(window.security.is_some());
        self.unseen += usize::from(window.last_seen.is_none());
        if let Some(usage) = window.activity.as_ref().and_then(|it| it.usage.as_ref()) {
            self.usable += 1;
            self.use_unknown += usize::from(usage.answer == UseAnswer::NotCovered);
            self.uses += usage.count;
        }
    }

    /// As [`Record::is_empty`].
    pub fn is_empty(&self) -> bool {
        self.windows == 0 && self.observed == 0
    }

    pub fn with_status(&self, status: Status) -> usize {
        self.by_status.get(&status).copied().unwrap_or(0)
    }

    /// `12 windows in 2 incidents: 3 open, 9 closed`.
    pub fn windows_text(&self) -> String {
        let (all, open) = (self.windows, self.open);
        let total = match all {
            0 => "No window".to_owned(),
            _ => format!(
                "{} in {}",
                count(all, "window"),
                count(self.incidents, "incident")
            ),
        };
        sentence(total, [("open", open), ("closed", all - open)])
    }

    /// `40 hosts: 3 with windows, 36 clean, 1 not observed throughout`. A host may count twice.
    pub fn coverage_text(&self) -> String {
        let parts = [
            ("with windows", self.with_windows),
            ("with a failed unit", self.failed),
            ("clean when observed", self.clean),
            ("not observed throughout", self.unobserved),
            ("retired", self.retired),
        ];
        sentence(count(self.hosts, "host"), parts)
    }
}

/// One sentence for each filter that left something out of the record.
pub fn selection(record: &Record) -> Vec<String> {
    let selection = &record.selection;
    let seconds = u32::try_from(selection.min_duration_seconds).unwrap_or(u32::MAX);
    let shortest = span_text(TimeDelta::seconds(seconds.into()));
    let short = record.short_windows;
    let limit = selection.limit.as_ref();
    let sentences = [
        limit.map(|limit| format!("Only hosts that match {limit}.")),
        selection
            .security_only
            .then(|| "Only security findings.".to_owned()),
        selection.open_only.then(|| "Only open windows.".to_owned()),
        (short > 0)
            .then(|| format!("Closed windows under {shortest}, counted and not listed: {short}.")),
    ];
    sentences.into_iter().flatten().collect()
}

/// The total, and then each part that is not zero.
pub fn sentence(total: String, parts: impl IntoIterator<Item = (&'static str, usize)>) -> String {
    let parts = parts.into_iter().filter(|&(_, n)| n > 0);
    let parts: Vec<String> = parts.map(|(word, n)| format!("{n} {word}")).collect();
    match parts.is_empty() {
        true => total,
        false => format!("{total}: {}", parts.join(", ")),
    }
}
