//! Takes a scan and the history's record, and says what became of each announced finding.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;

use super::alert::{Affected, Alert, AlertEvent, first_few, short_id};
use super::announced::Announced;
use crate::history::{IncidentIds, ScannedHost, SpooledRecord};
use crate::model::{
    Activity, Ending, Finding, HostReport, Kind, Record, Verdict, Window, is_required_and_stopped,
};
use crate::spool::{HostSummary, SpooledScan};

/// An alert that no scan can resolve, such as one about a service that was removed, is closed after
/// this time.
pub const EXPIRY: TimeDelta = TimeDelta::days(7);

/// What a scan shows of a finding that was announced. Each window is the final one.
pub enum Outcome {
    /// It is still open, or the scan cannot tell.
    Unchanged,
    /// It has ended only because the service no longer runs.
    Stopped(Option<Window>),
    Resolved(Option<Window>),
}

/// The data about a scan that all destinations share.
pub struct ScanContext<'a> {
    pub scan: &'a SpooledScan,
    pub record: SpooledRecord<'a>,
    pub fleet: &'a str,
    pub hosts: HashMap<&'a str, &'a HostSummary>,
    pub retired: HashSet<&'a str>,
    /// Windows that the history has as closed, by host and id.
    ended: HashMap<(&'a str, &'a str), &'a Window>,
    /// The activity that the history has, by host and window id.
    activity: HashMap<(&'a str, &'a str), &'a Activity>,
}

impl<'a> ScanContext<'a> {
    pub fn new(scan: &'a SpooledScan, fleet: &'a str) -> Self {
        let hosts = scan.hosts.summaries().iter();
        Self {
            scan,
            record: SpooledRecord::new(scan, &IncidentIds::new()),
            fleet,
            hosts: hosts.map(|host| (&*host.name, host)).collect(),
            retired: HashSet::new(),
            ended: HashMap::new(),
            activity: HashMap::new(),
        }
    }

    /// Adds the history's record, for what the scan lacks.
    pub fn add_stored(&mut self, record: &'a Record) {
        let retired = record.hosts.iter().filter(|it| it.retired_at.is_some());
        self.retired.extend(retired.map(|host| &*host.host));
        for it in &record.windows {
            let key = (&*it.host, &*it.window.id);
            (self.ended).extend((!it.is_open()).then_some((key, &it.window)));
            (self.activity).extend(it.activity.as_deref().map(|activity| (key, activity)));
        }
    }

    /// Reads the host's report, if the scan has one.
    pub fn report(&self, host: &str) -> Option<Cow<'a, HostReport>> {
        self.scan.hosts.report(self.hosts.get(host)?)
    }

    fn activity(&self, host: &str, window: &str) -> Option<Activity> {
        let scanned = self.hosts.get(host).and_then(|it| self.record.host(it));
        let windows = scanned.into_iter().flat_map(|it| it.windows);
        let own = windows.filter(|it| it.window.id == window);
        let own = own.filter_map(|it| it.activity).next_back().map(|it| *it);
        own.or_else(|| self.activity.get(&(host, window)).map(|&it| it.clone()))
    }

    pub fn announcement(&self, host: &ScannedHost, finding: &Finding) -> Announced {
        let mut window = finding.window.clone().filter(|_| !finding.failed);
        if let Some(window) = &mut window {
            let changed = finding.changes.iter().map(|c| &c.path);
            window.paths = first_few(window.paths.iter().chain(changed));
        }
        let grouped =
            (window.as_ref()).and_then(|w| host.windows.iter().rfind(|it| it.window.id == w.id));
        // Units that are first found failed by one scan are one incident.
        let failure = || short_id(&[&self.scan.sweep.id, &finding.probe, &finding.instance]);
        let security = finding.security.as_ref();
        let baseline = finding.kind == Kind::Baseline;
        Announced {
            incident: grouped.map_or_else(failure, |it| it.incident.to_string()),
            probe: finding.probe.clone(),
            instance: finding.instance.clone(),
            unit: finding.unit.clone(),
            service: finding.label(),
            window,
            severity: finding.severity,
            exposed: first_few(security.iter().flat_map(|exposure| &exposure.exposed)),
            content_known: security.is_none_or(|exposure| exposure.content_known),
            baseline,
            required_stopped: is_required_and_stopped(&finding.evidence),
            drift: (finding.changes.iter().filter(|_| baseline))
                .map(|c| short_id(&[&c.path, c.digest.as_deref().unwrap_or_default()]))
                .collect(),
            sweep_started_at: self.scan.sweep.started_at,
            stopped_at: None,
        }
    }

    /// Whether the scan ran the probe on this host.
    pub fn ran(&self, probe: &String, report: Option<&HostReport>) -> bool {
        self.scan.sweep.probes.iter().any(|it| it.name == *probe)
            && !report.is_some_and(|report| report.disabled_probes.contains(probe))
    }

    pub fn outcome(
        &self,
        host: &str,
        report: Option<&HostReport>,
        announced: &Announced,
    ) -> Outcome {
        let Some(window) = self.end_of(host, report, announced) else {
            return Outcome::Unchanged;
        };
        let ending = window.as_ref().and_then(|window| window.ended_by);
        let may_be_down = !announced.baseline && matches!(ending, None | Some(Ending::Stop));
        if !may_be_down || self.retired.contains(host) {
            return Outcome::Resolved(window);
        }
        let Some(report) = report else {
            return Outcome::Unchanged;
        };
        let findings = announced.findings_in(report);
        let has = |verdict| findings.iter().any(|finding| finding.verdict == verdict);
        // A stopped service that has no probe of its own is not in the report at all.
        let is_gone = findings.is_empty()
            && !report.is_incomplete()
            && report.error.is_none()
            && self.ran(&announced.probe, Some(report));
        if has(Verdict::InSync) || has(Verdict::Stale) {
            Outcome::Resolved(window)
        } else if has(Verdict::NotRunning) || is_gone {
            Outcome::Stopped(window)
        } else {
            Outcome::Unchanged
        }
    }

    /// Returns `Some` if the announced finding has ended, with its final window if it has one.
    fn end_of(
        &self,
        host: &str,
        report: Option<&HostReport>,
        announced: &Announced,
    ) -> Option<Option<Window>> {
        let sweep = &self.scan.sweep;
        // Of two scans that overlap, the earlier may finish last.
        if sweep.started_at < announced.sweep_started_at {
            return None;
        }
        // Only a scan that compared with the baseline can resolve drift.
        let ran = self.ran(&announced.probe, report);
        let is_retired = self.retired.contains(host);
        if announced.baseline && !ran && !is_retired {
            return None;
        }
        if let Some(open) = &announced.window {
            let listed = report.into_iter().flat_map(|report| &report.services);
            let mut listed = listed.flat_map(|finding| &finding.closed_windows);
            let is_open =
                report.is_some_and(|r| r.services.iter().any(|f| announced.is_continued_by(f)));
            let stored = self.ended.get(&(host, &*open.id)).copied();
            let closed = listed.find(|window| window.id == open.id).or(stored);
            if let Some(mut closed) = closed.filter(|_| !is_open).cloned() {
                closed.paths.clone_from(&open.paths);
                return Some(Some(closed));
            }
        }
        let Some(report) = report else {
            return is_retired.then(|| announced.window.clone());
        };
        let is_over = match report.services.iter().find(|f| announced.is_about(f)) {
            Some(finding) => {
                finding.verdict != Verdict::Unknown && !announced.is_continued_by(finding)
            }
            None => {
                // A named probe replaces the general probe for the same unit.
                let is_taken_over = |f: &Finding| {
                    f.unit.as_ref() == Some(&announced.instance) && f.verdict == Verdict::Stale
                };
                report.error.is_none()
                    && !report.is_incomplete()
                    && ran
                    && !report.services.iter().any(is_taken_over)
            }
        };
        is_over.then(|| announced.window.clone())
    }

    /// An alert of this scan that says nothing about a service yet.
    pub fn blank_alert(&self, event: AlertEvent, incident: &str, hosts: Vec<Affected>) -> Alert {
        let (sweep, first) = (&self.scan.sweep, hosts.first().map_or("", |it| &it.host));
        Alert {
            id: short_id(&[&sweep.id, event.as_str(), incident, first]),
            hosts,
            ..Alert::new(event, incident, self.fleet, sweep.finished_at)
        }
    }

    pub fn alert(
        &self,
        event: AlertEvent,
        members: &[(Announced, Affected)],
        open: usize,
    ) -> Option<Alert> {
        let each = || members.iter().map(|(announced, _)| announced);
        let first = each().next()?;
        let with_activity = |host: &Affected| {
            let window = host.window.as_ref();
            Affected {
                activity: window.and_then(|it| self.activity(&host.host, &it.id)),
                ..host.clone()
            }
        };
        let hosts = members.iter().map(|(_, it)| with_activity(it)).collect();
        let windows = each().flat_map(|announced| &announced.window);
        Some(Alert {
            probe: first.probe.clone(),
            service: first.service.clone(),
            failed: first.window.is_none(),
            baseline: first.baseline,
            required_stopped: each().all(|announced| announced.required_stopped),
            severity: each().filter_map(|announced| announced.severity).max(),
            paths: first_few(windows.flat_map(|window| &window.paths)),
            exposed: first_few(each().flat_map(|announced| &announced.exposed)),
            content_known: each().all(|announced| announced.content_known),
            open,
            stopped: first.stopped_at.is_some() && event == AlertEvent::New,
            ..self.blank_alert(event, &first.incident, hosts)
        })
    }
}
