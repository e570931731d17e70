//! Takes one host's part of a scan or a record, and gives its entries.

use std::borrow::Cow;

use chrono::TimeDelta;

use super::entry::{Effect, Entry, State};
use super::names::grouped;
use crate::model::{
    Finding, Gap, HostRecord, HostReport, Period, Record, Stage, Status, Time, Verdict,
    WindowChange, WindowRecord,
};
use crate::policy::{Gate, GateInput, GateResult};

/// One host of a document.
pub struct DocumentHost<'a> {
    pub record: Cow<'a, HostRecord>,
    /// Oldest first.
    pub windows: Vec<Cow<'a, WindowRecord>>,
    /// Only a scan has it. It adds the clean and the failed services.
    pub report: Option<Cow<'a, HostReport>>,
    pub builder: EntryBuilder,
}

impl DocumentHost<'_> {
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let (host, builder) = (&*self.record, &self.builder);
        let mut entries = Vec::from_iter(self.windows.iter().map(|it| builder.of_window(it)));
        match &self.report {
            Some(report) => builder.add_scanned(report, &mut entries),
            None => builder.add_recorded(host, &mut entries),
        }
        for entry in &mut entries {
            (entry.address, entry.owner) = (host.address.as_deref(), host.owner.as_deref());
            entry.complete();
        }
        entries
    }

    /// The entries for a person to read: the probes that missed the same period for the same reason
    /// share one entry, as all those of a first baseline do.
    pub fn entries_in_brief(&self) -> Vec<Entry<'_>> {
        merge_unobserved_probes(self.entries())
    }
}

/// What the entries of one document have in common.
#[derive(Clone, Copy)]
pub struct EntryBuilder {
    generated_at: Time,
    period: Period,
    gate: Gate,
    is_scan: bool,
}

impl EntryBuilder {
    pub fn new(record: &Record, is_scan: bool) -> Self {
        Self {
            generated_at: record.generated_at,
            period: record.period,
            gate: Gate {
                fail_on: record.fail_on,
                grace: TimeDelta::milliseconds(record.grace_ms.max(0)),
            },
            is_scan,
        }
    }

    pub fn of_window<'a>(&self, record: &'a WindowRecord) -> Entry<'a> {
        let (open, seen) = (record.is_open(), record.last_seen.is_some());
        let last_seen = record.last_seen.unwrap_or_default();
        let now = match self.is_scan {
            true => last_seen,
            false => last_seen.max(self.period.to),
        };
        let (gate, is_waived) = (&self.gate, record.waiver.is_some());
        let standing = || gate.evaluate(&GateInput::of_window(record), is_waived, now);
        let state = if open { State::Stale } else { State::Closed };
        Entry {
            service: Some((&*record.service).into()),
            probe: Some(&record.probe),
            instance: Some(&record.instance),
            unit: record.unit.as_deref(),
            kind: Some(record.kind),
            effect: open.then(|| effect(standing())),
            severity: record.severity,
            confidence: seen.then_some(record.confidence),
            remedy: open.then_some(record.remedy),
            command: record.command.as_deref().filter(|_| open),
            window: Some(&record.window),
            last_seen: record.last_seen,
            at_least_ms: Some(record.at_least_ms),
            at_most_ms: Some(record.at_most_ms),
            incident: Some(&record.incident),
            changes: record.changes.as_slice().into(),
            differences: &record.differences,
            security: record.security.as_deref(),
            evidence: &record.evidence,
            activity: record.activity.as_deref(),
            waiver: record.waiver.as_deref(),
            ..self.entry(state, &record.host)
        }
    }

    fn entry<'a>(&self, state: State, host: &'a str) -> Entry<'a> {
        Entry::new(state, host, self.generated_at)
    }

    fn add_recorded<'a>(&self, host: &'a HostRecord, entries: &mut Vec<Entry<'a>>) {
        entries.extend(host.failed.iter().map(|service| Entry {
            service: Some(service.into()),
            effect: Some(match host.waived_failures.contains_key(service) {
                true => Effect::Waived,
                false => Effect::Fails,
            }),
            waiver: host.waived_failures.get(service),
            last_seen: host.observed.map(|period| period.to),
            ..self.entry(State::Failed, &host.host)
        }));
        for interval in &host.unobserved {
            let (from, to) = (interval.from, interval.to);
            let state = match interval.ongoing {
                true => State::Unknown,
                false => State::Unobserved,
            };
            entries.push(Entry {
                service: interval.probe.as_deref().map(Into::into),
                probe: interval.probe.as_deref(),
                period: Some(Period { from, to }),
                reason: Some((&*interval.reason).into()),
                ..self.entry(state, &host.host)
            });
        }
        if host.clean {
            entries.push(Entry {
                period: host.observed,
                ..self.entry(State::InSync, &host.host)
            });
        }
        if host.status == Status::Skipped {
            entries.push(self.entry(State::Skipped, &host.host));
        }
        entries.extend(host.retired_at.map(|at| Entry {
            period: Some(Period {
                from: at,
                to: self.period.to.max(at),
            }),
            ..self.entry(State::Retired, &host.host)
        }));
    }

    fn add_scanned<'a>(&self, report: &'a HostReport, entries: &mut Vec<Entry<'a>>) {
        let whole = |state| Entry {
            period: Some(self.period),
            ..self.entry(state, &report.host)
        };
        entries.extend(report.error.iter().map(|error| Entry {
            reason: Some(format!("{}: {}", error.stage, error.message).into()),
            hint: error.hint.as_deref(),
            ..whole(match error.stage {
                Stage::Skipped => State::Skipped,
                _ => State::Unknown,
            })
        }));
        entries.extend(unchecked(&report.gaps, whole));
        for finding in &report.services {
            let about = |state| Entry {
                service: Some(finding.label().into()),
                probe: Some(&finding.probe),
                instance: Some(&finding.instance),
                unit: finding.unit.as_deref(),
                kind: Some(finding.kind),
                last_seen: Some(report.scanned_at),
                ..whole(state)
            };
            let is_its_window = |entry: &&mut Entry| {
                entry.state == State::Stale
                    && (entry.probe, entry.instance)
                        == (Some(&finding.probe), Some(&finding.instance))
                    && entry.window == finding.window.as_ref()
            };
            if let Some(entry) = entries.iter_mut().find(is_its_window) {
                entry.runbook = finding.runbook.as_ref();
            }
            let found = |state| self.found(about(state), finding, report);
            entries.extend(match finding.verdict {
                _ if finding.failed => Some(Entry {
                    reason: why_failed(finding).map(Into::into),
                    ..found(State::Failed)
                }),
                Verdict::Stale => finding.window.is_none().then(|| found(State::Stale)),
                Verdict::Unknown => finding.gaps.is_empty().then(|| about(State::Unknown)),
                Verdict::NotRunning => Some(about(State::NotRunning)),
                Verdict::InSync => Some(Entry {
                    confidence: Some(finding.confidence),
                    ..about(State::InSync)
                }),
            });
            entries.extend(unchecked(&finding.gaps, about));
        }
        if report.is_incomplete() && entries.iter().all(|entry| entry.state != State::Unknown) {
            entries.push(whole(State::Unknown));
        } else if entries.is_empty() {
            entries.push(whole(match report.status {
                Status::Skipped => State::Skipped,
                _ => State::InSync,
            }));
        }
    }

    /// The entry for a finding that has no window.
    fn found<'a>(&self, about: Entry<'a>, finding: &'a Finding, report: &HostReport) -> Entry<'a> {
        let changes = finding.changes.iter().map(WindowChange::from);
        Entry {
            effect: self.gate.of_finding(finding, report.scanned_at).map(effect),
            severity: finding.severity,
            confidence: Some(finding.confidence),
            remedy: Some(finding.remedy),
            command: finding.command.as_deref(),
            changes: changes.collect(),
            differences: &finding.differences,
            security: finding.security.as_ref(),
            evidence: &finding.evidence,
            runbook: finding.runbook.as_ref(),
            waiver: finding.waiver.as_ref(),
            ..about
        }
    }
}

fn merge_unobserved_probes(entries: Vec<Entry<'_>>) -> Vec<Entry<'_>> {
    let (of_probes, mut kept): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| {
        matches!(entry.state, State::Unknown | State::Unobserved)
            && entry.probe.is_some()
            && entry.instance.is_none()
    });
    let alike = grouped(of_probes.into_iter().map(|entry| {
        let period = entry.period.map(|it| (it.from, it.to));
        ((entry.state.as_str(), period, entry.reason.clone()), entry)
    }));
    for mut entries in alike.into_values() {
        let probes = Vec::from_iter(entries.iter().filter_map(|entry| entry.probe));
        let mut entry = entries.swap_remove(0);
        if probes.len() > 1 {
            let reason = entry.reason.take().unwrap_or_default();
            entry.service = Some(format!("a group of {} probes", probes.len()).into());
            entry.reason = Some(format!("{reason} ({})", probes.join(", ")).into());
        }
        kept.push(entry);
    }
    kept
}

fn unchecked<'a>(gaps: &'a [Gap], about: impl Fn(State) -> Entry<'a>) -> Vec<Entry<'a>> {
    Vec::from_iter(gaps.iter().map(|gap| Entry {
        reason: Some((&gap.reason).into()),
        hint: gap.hint.as_deref(),
        ..about(State::Unknown)
    }))
}

/// That the service is required, and the error that it logged.
fn why_failed(finding: &Finding) -> Option<String> {
    let required = crate::model::unmet_requirement(&finding.evidence).map(str::to_owned);
    let causes = required
        .into_iter()
        .chain(super::phrases::own_error(&finding.evidence));
    causes.reduce(|first, second| format!("{first}; {second}"))
}

fn effect(standing: GateResult) -> Effect {
    match standing {
        GateResult::Counts => Effect::Fails,
        GateResult::Waived => Effect::Waived,
        GateResult::Below => Effect::Below,
        GateResult::InGrace => Effect::InGrace,
        GateResult::ChangedEarlier => Effect::ChangedEarlier,
        GateResult::MaybeOlder | GateResult::MaybeWorse => Effect::Doubtful,
    }
}
