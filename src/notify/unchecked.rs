//! Takes a scan and how long each host has been unreachable or unknown, and gives the alerts about
//! the hosts that stay so and those that recover.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::alert::{Affected, Alert, AlertEvent, MAX_CHARS, clip, short_id};
use super::context::{EXPIRY, ScanContext};
use crate::model::{HostReport, Status, Time};
use crate::settings::{Destination, Threshold};
use crate::spool::HostSummary;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UncheckedHosts {
    unreachable: BTreeMap<String, Streak>,
    unknown: BTreeMap<String, Streak>,
}

/// The scans in a row that could not reach or check one host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Streak {
    scans: u32,
    first_at: Time,
    last_at: Time,
    last_sweep: String,
    /// The probes that a scan must run to show that the host has recovered.
    probes: BTreeSet<String>,
    /// Set once the destination has been told.
    incident: Option<String>,
}

impl UncheckedHosts {
    pub fn hosts(&self) -> impl Iterator<Item = &String> {
        self.unreachable.keys().chain(self.unknown.keys())
    }

    pub fn update(
        &mut self,
        context: &ScanContext,
        destination: &Destination,
        takes: impl Fn(&str) -> bool,
    ) -> Vec<Alert> {
        // An interrupted scan calls every host that it did not get to unknown.
        if context.scan.sweep.interrupted {
            return Vec::new();
        }
        let all = [
            (
                Status::Unreachable,
                &mut self.unreachable,
                destination.unreachable_after,
            ),
            (
                Status::Unknown,
                &mut self.unknown,
                destination.unknown_after,
            ),
        ];
        let mut alerts = Vec::new();
        for (status, streaks, threshold) in all {
            let mut tracker = Tracker {
                context,
                status,
                streaks,
            };
            alerts.extend(tracker.resolve());
            alerts.extend(threshold.and_then(|threshold| tracker.count(threshold, &takes)));
        }
        alerts
    }
}

/// Follows the hosts that have one of the two statuses.
struct Tracker<'a> {
    context: &'a ScanContext<'a>,
    status: Status,
    streaks: &'a mut BTreeMap<String, Streak>,
}

fn applies(status: Status, host: &HostSummary) -> bool {
    host.is_incomplete && (host.status == Status::Unreachable) == (status == Status::Unreachable)
}

impl Tracker<'_> {
    /// Ends the streaks of the hosts that have recovered or left.
    fn resolve(&mut self) -> Vec<Alert> {
        let (context, status) = (self.context, self.status);
        let now = context.scan.sweep.started_at;
        let has_ended = |host: &String, streak: &mut Streak| {
            let Some(scanned) = context.hosts.get(&**host) else {
                return context.retired.contains(&**host);
            };
            let ran = |probe: &String| context.ran(probe, None);
            let is_rechecked = streak.probes.iter().all(ran) || now - streak.last_at >= EXPIRY;
            now >= streak.last_at
                && match status {
                    Status::Unreachable => scanned.status != Status::Unreachable,
                    _ => !scanned.is_incomplete && is_rechecked,
                }
        };
        let mut resolved: IndexMap<String, Vec<Affected>> = IndexMap::new();
        for (host, streak) in self.streaks.extract_if(.., has_ended) {
            let has_left = !context.hosts.contains_key(&*host);
            let note = has_left.then(|| "not fixed: the host left the inventory".to_owned());
            if let Some(incident) = streak.incident {
                resolved
                    .entry(incident)
                    .or_default()
                    .push(Affected::new(&host, note));
            }
        }
        let alert =
            |(incident, hosts): (String, _)| self.alert(AlertEvent::Resolved, &incident, hosts);
        resolved.into_iter().map(alert).collect()
    }

    /// Counts this scan. The hosts that reach the threshold with it form one incident.
    fn count(&mut self, threshold: Threshold, takes: impl Fn(&str) -> bool) -> Option<Alert> {
        let (scan, status) = (self.context.scan, self.status);
        let (sweep, now) = (&scan.sweep, scan.sweep.started_at);
        let incident = short_id(&[&sweep.id, status.as_str()]);
        let mut hosts = Vec::new();
        for (_, report) in (scan.hosts).select(|it| applies(status, it) && takes(&it.name)) {
            let streak = self.streaks.entry(report.host.clone()).or_insert(Streak {
                first_at: now,
                ..Streak::default()
            });
            // A shard can run twice, and of two scans that overlap, the earlier may finish last.
            if streak.last_sweep == sweep.id || now < streak.last_at {
                continue;
            }
            streak.scans = streak.scans.saturating_add(1);
            (streak.last_at, streak.last_sweep) = (now, sweep.id.clone());
            if status == Status::Unknown {
                let selected = || sweep.probes.iter().map(|probe| probe.name.clone());
                streak.probes.retain(|probe| !self.context.ran(probe, None));
                // A gap of the whole host may concern any probe.
                let is_whole = report.error.is_some() || !report.gaps.is_empty();
                let unknown = report.services.iter().filter(|it| it.is_incomplete());
                let unknown = BTreeSet::from_iter(unknown.map(|finding| &finding.probe));
                (streak.probes).extend(selected().filter(|it| is_whole || unknown.contains(it)));
            }
            let is_due = match threshold {
                Threshold::Scans(scans) => streak.scans >= scans,
                Threshold::Duration(duration) => now - streak.first_at >= duration,
            };
            if is_due && streak.incident.is_none() {
                streak.incident = Some(incident.clone());
                let note = format!("since {}: {}", streak.first_at.readable(), cause(&report));
                hosts.push(Affected::new(&report.host, Some(note)));
            }
        }
        (!hosts.is_empty()).then(|| self.alert(AlertEvent::New, &incident, hosts))
    }

    fn alert(&self, event: AlertEvent, incident: &str, hosts: Vec<Affected>) -> Alert {
        let streaks = self.streaks.values();
        Alert {
            host_status: Some(self.status),
            open: streaks
                .filter(|it| it.incident.as_deref() == Some(incident))
                .count(),
            ..self.context.blank_alert(event, incident, hosts)
        }
    }
}

/// The first reason why the host was not checked.
fn cause(report: &HostReport) -> String {
    let error = report
        .error
        .iter()
        .map(|it| format!("{}: {}", it.stage, it.message));
    let gaps = report.gaps.iter().map(|gap| gap.reason.clone());
    let services = report.services.iter().filter(|it| it.is_incomplete());
    let services = services.map(|finding| {
        let reason = finding
            .gaps
            .first()
            .map_or("no verdict was reached", |gap| &gap.reason);
        format!("{}: {reason}", finding.label())
    });
    clip(
        &error.chain(gaps).chain(services).next().unwrap_or_default(),
        MAX_CHARS,
    )
}
