//! What one destination has been told, and what a scan adds to that.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::alert::{Affected, Alert, News, few};
use crate::model::{
    Finding, HostReport, Kind, Record, Remedy, Scan, Severity, Time, Verdict, Window,
};
use crate::policy::{Gate, Standing};

/// It is kept in the history, so it holds nothing of the destination's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// By host, the findings that were announced and have not been resolved.
    pub told: BTreeMap<String, Vec<Told>>,
    /// Oldest first.
    pub outbox: Vec<Alert>,
    /// The destination asked, with `Retry-After`, to be left alone until then.
    pub not_before: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Told {
    incident: String,
    probe: String,
    instance: String,
    service: String,
    /// `None` for a failed unit.
    window: Option<Window>,
    severity: Option<Severity>,
    exposed: Vec<String>,
    content_known: bool,
    #[serde(default)]
    baseline: bool,
    /// Stands for each drifted item as it was announced.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    drift: BTreeSet<String>,
    /// When the scan that announced it began.
    sweep_started_at: Time,
}

/// What every destination needs to know of a scan.
pub struct Round<'a> {
    scan: &'a Scan,
    fleet: &'a str,
    reports: HashMap<&'a str, &'a HostReport>,
    /// By host and window.
    incidents: HashMap<(&'a str, &'a str), &'a str>,
    retired: HashSet<&'a str>,
    /// Windows that the history has as closed, by host and id.
    ended: HashMap<(&'a str, &'a str), &'a Window>,
}

type ByIncident = IndexMap<String, Vec<(Told, Affected)>>;

impl<'a> Round<'a> {
    /// `record` is the scan's, and `elsewhere` the history's of what the scan does not show.
    pub fn new(
        scan: &'a Scan,
        record: &'a Record,
        elsewhere: Option<&'a Record>,
        fleet: &'a str,
    ) -> Self {
        let windows = record.windows.iter();
        let absent = elsewhere.iter().flat_map(|record| &record.hosts);
        let retired = absent.filter(|host| host.retired_at.is_some());
        let ended = elsewhere.iter().flat_map(|record| &record.windows);
        let ended = ended.filter(|window| !window.is_open());
        Self {
            scan,
            fleet,
            reports: scan.hosts.iter().map(|host| (&*host.host, host)).collect(),
            incidents: (windows.map(|w| ((&*w.host, &*w.window.id), &*w.incident))).collect(),
            retired: retired.map(|host| &*host.host).collect(),
            ended: (ended.map(|w| ((&*w.host, &*w.window.id), &w.window))).collect(),
        }
    }

    fn told_of(&self, report: &HostReport, finding: &Finding) -> Told {
        let window = finding.window.clone().filter(|_| !finding.failed);
        let grouped = (window.as_ref()).and_then(|w| self.incidents.get(&(&*report.host, &*w.id)));
        // Units that are first found failed by one scan are one incident.
        let failure = || short_id(&[&self.scan.sweep.id, &finding.probe, &finding.instance]);
        let security = finding.security.as_ref();
        Told {
            incident: grouped.map_or_else(failure, |&id| id.to_owned()),
            probe: finding.probe.clone(),
            instance: finding.instance.clone(),
            service: finding.label(),
            window: window.map(|window| Window {
                paths: few(window
                    .paths
                    .iter()
                    .chain(finding.changes.iter().map(|c| &c.path))),
                ..window
            }),
            severity: finding.severity,
            exposed: few(security.iter().flat_map(|exposure| &exposure.exposed)),
            content_known: security.is_none_or(|exposure| exposure.content_known),
            baseline: finding.kind == Kind::Baseline,
            drift: (finding
                .changes
                .iter()
                .filter(|_| finding.kind == Kind::Baseline))
            .map(|c| short_id(&[&c.path, c.digest.as_deref().unwrap_or_default()]))
            .collect(),
            sweep_started_at: self.scan.sweep.started_at,
        }
    }

    /// If the scan shows that what was announced is over, its window as it ended.
    fn end_of(&self, host: &str, told: &Told) -> Option<Option<Window>> {
        let sweep = &self.scan.sweep;
        // Of two scans that overlap, the earlier may finish last.
        if sweep.started_at < told.sweep_started_at {
            return None;
        }
        let report = self.reports.get(host);
        // Only a scan that compares with the baseline speaks of drift.
        let ran = sweep.probes.iter().any(|probe| probe.name == told.probe)
            && !report.is_some_and(|report| report.disabled_probes.contains(&told.probe));
        if told.baseline && !ran && !self.retired.contains(host) {
            return None;
        }
        if let Some(open) = &told.window {
            let listed = report.into_iter().flat_map(|report| &report.services);
            let mut listed = listed.flat_map(|finding| &finding.closed_windows);
            let is_open = report.is_some_and(|r| r.services.iter().any(|f| told.is_still(f)));
            let stored = self.ended.get(&(host, &*open.id)).copied();
            let closed = listed.find(|window| window.id == open.id).or(stored);
            if let Some(closed) = closed.filter(|_| !is_open) {
                let paths = open.paths.clone();
                return Some(Some(Window {
                    paths,
                    ..closed.clone()
                }));
            }
        }
        let Some(report) = report else {
            return self.retired.contains(host).then(|| told.window.clone());
        };
        let is_over = match report.services.iter().find(|f| told.is_about(f)) {
            Some(finding) => finding.verdict != Verdict::Unknown && !told.is_still(finding),
            None => {
                // A named probe takes a unit over from the general one.
                let is_taken_over = |f: &Finding| {
                    f.unit.as_ref() == Some(&told.instance) && f.verdict == Verdict::Stale
                };
                report.error.is_none()
                    && !report.is_incomplete()
                    && ran
                    && !report.services.iter().any(is_taken_over)
            }
        };
        is_over.then(|| told.window.clone())
    }

    fn alert(&self, event: News, members: Vec<(Told, Affected)>, open: usize) -> Option<Alert> {
        let each = || members.iter().map(|(told, _)| told);
        let (first, sweep) = (each().next()?, &self.scan.sweep);
        Some(Alert {
            id: short_id(&[
                &sweep.id,
                event.as_str(),
                &first.incident,
                &members[0].1.host,
            ]),
            event,
            incident: first.incident.clone(),
            fleet: self.fleet.to_owned(),
            at: sweep.finished_at,
            probe: first.probe.clone(),
            service: first.service.clone(),
            failed: first.window.is_none(),
            baseline: first.baseline,
            severity: each().filter_map(|told| told.severity).max(),
            paths: few(each().flat_map(|told| &told.window).flat_map(|w| &w.paths)),
            exposed: few(each().flat_map(|told| &told.exposed)),
            content_known: each().all(|told| told.content_known),
            open,
            hosts: members.into_iter().map(|(_, host)| host).collect(),
        })
    }
}

impl Told {
    /// Whether the report has its window, open or closed. A failed unit has none to look for.
    pub fn shows_in(&self, report: &HostReport) -> bool {
        let findings = report.services.iter();
        let mut windows = findings.flat_map(|f| f.window.iter().chain(&f.closed_windows));
        (self.window.as_ref()).is_none_or(|told| windows.any(|window| window.id == told.id))
    }

    fn is_about(&self, finding: &Finding) -> bool {
        self.probe == finding.probe && self.instance == finding.instance
    }

    fn is_still(&self, finding: &Finding) -> bool {
        self.is_about(finding)
            && match &self.window {
                Some(told) => finding.window.as_ref().is_some_and(|w| w.id == told.id),
                None => finding.failed,
            }
    }
}

/// Whether a finding is worth an alert. One that may be older than the grace period is announced
/// once that period is over; one of unknown content never becomes clearer, so it is announced now.
pub fn is_news(gate: Gate, report: &HostReport, finding: &Finding) -> bool {
    match gate.of_finding(finding, report.scanned_at) {
        Some(Standing::Counts) => true,
        Some(Standing::MaybeWorse) => !finding.in_grace,
        _ => false,
    }
}

impl Ledger {
    /// Queues an alert for each incident with hosts that are resolved, and then for each with
    /// hosts that are new. `takes` says whether a host is this destination's.
    pub fn add(&mut self, round: &Round, gate: Gate, takes: impl Fn(&str) -> bool) {
        let resolved = self.remove_resolved(round);
        self.queue(round, News::Resolved, resolved);
        let new = self.insert_new(round, gate, takes);
        self.queue(round, News::New, new);
    }

    /// Drops the least severe alerts, the oldest first, until `most` are left. Returns how many.
    pub fn trim(&mut self, most: usize) -> usize {
        let excess = self.outbox.len().saturating_sub(most);
        let mut ranked: Vec<&Alert> = self.outbox.iter().collect();
        ranked.sort_by_key(|alert| alert.severity);
        let dropped: HashSet<String> = ranked[..excess].iter().map(|a| a.id.clone()).collect();
        self.outbox.retain(|alert| !dropped.contains(&alert.id));
        excess
    }

    fn remove_resolved(&mut self, round: &Round) -> ByIncident {
        let mut resolved = ByIncident::new();
        self.told.retain(|host, findings| {
            findings.retain(|told| {
                let Some(window) = round.end_of(host, told) else {
                    return true;
                };
                let affected = Affected {
                    host: host.clone(),
                    window,
                    remedy: Remedy::None,
                    command: None,
                };
                let members = resolved.entry(told.incident.clone()).or_default();
                members.push((told.clone(), affected));
                false
            });
            !findings.is_empty()
        });
        resolved
    }

    fn insert_new(
        &mut self,
        round: &Round,
        gate: Gate,
        takes: impl Fn(&str) -> bool,
    ) -> ByIncident {
        // The scan's name for an incident changes with the hosts in it; the first one given stays.
        let mut names = HashMap::new();
        let mut fresh = Vec::new();
        for report in &round.scan.hosts {
            let earlier = self.told.get(&report.host).map_or(&[][..], Vec::as_slice);
            for finding in &report.services {
                let told = || round.told_of(report, finding);
                let is_wanted = || is_news(gate, report, finding) && takes(&report.host);
                let is_same =
                    |t: &&Told| t.is_still(finding) && t.window.is_none() == finding.failed;
                match earlier.iter().find(is_same) {
                    Some(_) if finding.failed => {}
                    Some(earlier) => {
                        let told = told();
                        names.insert(told.incident.clone(), earlier.incident.clone());
                        // Drift is in force at once, so more of it within a window is news.
                        let is_later = told.sweep_started_at >= earlier.sweep_started_at;
                        if is_later && !told.drift.is_subset(&earlier.drift) && is_wanted() {
                            fresh.push((report, finding, told));
                        }
                    }
                    None if is_wanted() => fresh.push((report, finding, told())),
                    None => {}
                }
            }
        }
        let mut new = ByIncident::new();
        for (report, finding, mut told) in fresh {
            if let Some(name) = names.get(&told.incident) {
                told.incident = name.clone();
            }
            let affected = Affected {
                host: report.host.clone(),
                window: told.window.clone(),
                remedy: finding.remedy,
                command: finding.command.clone(),
            };
            let findings = self.told.entry(report.host.clone()).or_default();
            findings.retain(|earlier| !(earlier.baseline && earlier.is_still(finding)));
            findings.push(told.clone());
            let members = new.entry(told.incident.clone()).or_default();
            members.push((told, affected));
        }
        new
    }

    /// The most severe go first, since a run may not have the time to send them all.
    fn queue(&mut self, round: &Round, event: News, incidents: ByIncident) {
        let mut open: HashMap<&str, usize> = HashMap::new();
        for told in self.told.values().flatten() {
            *open.entry(&told.incident).or_default() += 1;
        }
        let alert = |(id, members): (String, _)| {
            round.alert(event, members, open.get(&*id).copied().unwrap_or(0))
        };
        let mut alerts: Vec<Alert> = incidents.into_iter().filter_map(alert).collect();
        alerts.sort_by_key(|alert| std::cmp::Reverse(alert.severity));
        self.outbox.extend(alerts);
    }
}

fn short_id(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..6])
}
