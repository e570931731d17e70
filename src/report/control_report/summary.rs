//! Takes a record's controls, and gives the totals and the groups that a person reads.

use std::collections::BTreeMap;

use super::wording;
use crate::model::{ControlPolicy, ControlRecord, ControlState, HostControl, Period, Record};
use crate::policy::{hosts_without_controls, was_never_read};
use crate::report::names::{self, grouped};
use crate::report::phrases::{self, count};

pub const NO_CONTROLS: &str = "No scan checked an expectation in this period, so no control is \
                               proved. State some with `expect` or `profiles` in the settings.";
pub const INCOMPLETE: &str =
    "The record is incomplete at the end of the period. A report without --controls says why.";
pub const POLICY_TITLES: [&str; 7] = [
    "Control",
    "Title",
    "Expected",
    "Severity",
    "Ids and profile",
    "In force",
    "Values",
];

pub fn controls(record: &Record) -> &[ControlRecord] {
    record.controls.as_deref().unwrap_or_default()
}

/// How many pairs of a control and a host have each state.
pub fn counts(record: &Record) -> BTreeMap<ControlState, usize> {
    let mut counts = BTreeMap::new();
    for control in controls(record) {
        for host in &*control.hosts.load() {
            *counts.entry(host.state).or_default() += 1;
        }
    }
    counts
}

/// The totals, and the hosts that they leave out.
pub fn totals(record: &Record, counts: &BTreeMap<ControlState, usize>) -> Vec<String> {
    let all = controls(record);
    if all.is_empty() {
        return vec![NO_CONTROLS.to_owned()];
    }
    let others = hosts_without_controls(record);
    let hosts = count(record.hosts.len() - others.len(), "host");
    let counts = counts.iter();
    let counts = Vec::from_iter(counts.map(|(state, n)| format!("{n} {state}"))).join(", ");
    let mut lines = vec![format!(
        "{} on {hosts}. By the worst state of each control on each host: {counts}.",
        count(all.len(), "control")
    )];
    let others = others.iter().map(|it| (was_never_read(it), &*it.host));
    for (is_unread, names) in grouped(others) {
        let why = match is_unread {
            true => "was read by no scan in this period",
            false => "had no expectation",
        };
        let names = names::list(&names);
        lines.push(format!("Left out, because each {why}: {names}."));
    }
    lines.extend(record.is_incomplete().then(|| INCOMPLETE.to_owned()));
    lines
}

/// One wording of a control, with where and when it was in force.
pub struct PolicyUse<'a> {
    pub policy: &'a ControlPolicy,
    pub period: Period,
    pub hosts: usize,
    pub values: String,
}

impl PolicyUse<'_> {
    pub fn extent(&self) -> String {
        let (when, hosts) = (phrases::period(self.period), count(self.hosts, "host"));
        format!("on {hosts} {when}")
    }
}

/// The control's policies, oldest first.
pub fn policies<'a>(control: &'a ControlRecord, hosts: &[HostControl]) -> Vec<PolicyUse<'a>> {
    let uses = control.policies.iter().enumerate();
    let uses = uses.filter_map(|(at, policy)| {
        let all = || hosts.iter().flat_map(|host| &host.spans);
        let spans = || all().filter(|span| span.policy == Some(at));
        let has_it = |host: &&HostControl| host.spans.iter().any(|span| span.policy == Some(at));
        Some(PolicyUse {
            policy,
            period: Period {
                from: spans().map(|span| span.from).min()?,
                to: spans().map(|span| span.to).max()?,
            },
            hosts: hosts.iter().filter(has_it).count(),
            values: wording::values(spans()),
        })
    });
    let mut uses = Vec::from_iter(uses);
    uses.sort_by_key(|it| it.period.from);
    uses
}

/// The rows under [`POLICY_TITLES`]. A control that no scan compared has only its name.
pub fn policy_rows(record: &Record) -> Vec<[String; 7]> {
    let mut rows = Vec::new();
    for control in controls(record) {
        let uses = policies(control, &control.hosts.load());
        if uses.is_empty() {
            let mut row: [String; 7] = Default::default();
            (row[0], row[6]) = (control.name.clone(), "no scan saw a value".to_owned());
            rows.push(row);
        }
        rows.extend(uses.into_iter().map(|it| {
            let about = &it.policy.about;
            [
                control.name.clone(),
                about.title.clone().unwrap_or_default(),
                it.policy.expected.clone(),
                phrases::optional(about.severity, |severity| severity.to_string()),
                wording::origin(it.policy),
                match it.period == record.period {
                    true => format!("on {}, the whole period", count(it.hosts, "host")),
                    false => it.extent(),
                },
                it.values,
            ]
        }));
    }
    rows
}

/// The hosts that have the same state, values and durations, the worst first.
pub fn alike_hosts(hosts: &[HostControl]) -> Vec<Vec<&HostControl>> {
    let hosts = hosts.iter().map(|host| {
        let values = wording::values(host.spans.iter());
        ((values, wording::durations(host)), host)
    });
    let mut groups = Vec::from_iter(grouped(hosts).into_values());
    groups.sort_by_key(|hosts| hosts[0].state);
    groups
}

pub fn host_names(hosts: &[&HostControl]) -> String {
    names::list(&Vec::from_iter(hosts.iter().map(|it| &*it.host)))
}

/// The sentence under a table that was cut. `about` goes before the number of rows.
pub fn left_out(about: &str, rows: usize) -> String {
    let more = count(rows, "more row");
    format!("Left out: {about}{more}. CSV and JSON have every span.")
}
