//! Takes a scan and what one destination was already told, and gives the alerts that are new.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::alert::{Affected, Alert, AlertEvent};
use super::announced::Announced;
use super::context::{EXPIRY, Outcome, ScanContext};
use super::unchecked::UncheckedHosts;
use crate::model::{Ending, Finding, HostReport, Time};
use crate::policy::{Gate, GateResult};
use crate::settings::Destination;

/// One destination's state. It is stored in the history, so it holds none of the settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// By host, the findings that were announced and have not been resolved.
    #[serde(rename = "told")]
    pub announced: BTreeMap<String, Vec<Announced>>,
    /// The hosts that the last scans could not reach or check.
    pub unchecked: UncheckedHosts,
    /// The alerts that wait to be sent, oldest first.
    pub outbox: Vec<Alert>,
    /// The destination asked, with `Retry-After`, for no messages before this time.
    pub not_before: Option<Time>,
}

type ByIncident = IndexMap<String, Vec<(Announced, Affected)>>;

/// A finding that may be older than the grace period is announced when that period is over. A
/// change of unknown content is announced at once, because it will not become clearer.
pub fn deserves_alert(gate: Gate, report: &HostReport, finding: &Finding) -> bool {
    match gate.of_finding(finding, report.scanned_at) {
        Some(GateResult::Counts) => true,
        Some(GateResult::MaybeWorse) => !finding.in_grace,
        _ => false,
    }
}

impl Ledger {
    /// Queues one alert per incident for the resolved hosts, then one for those whose service has
    /// stopped, and then one for the new hosts. `takes` says whether a host is routed here.
    pub fn add(
        &mut self,
        context: &ScanContext,
        destination: &Destination,
        gate: Gate,
        takes: impl Fn(&str) -> bool,
    ) {
        let (resolved, stopped) = self.update_announced(context, gate);
        self.queue(context, AlertEvent::Resolved, resolved);
        self.queue(context, AlertEvent::New, stopped);
        let new = self.insert_new(context, gate, &takes);
        self.queue(context, AlertEvent::New, new);
        (self.outbox).extend(self.unchecked.update(context, destination, takes));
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

    /// Removes the findings that are resolved, and marks those whose service has newly stopped.
    /// Returns both, in that order.
    fn update_announced(&mut self, context: &ScanContext, gate: Gate) -> (ByIncident, ByIncident) {
        let (mut resolved, mut stopped) = (ByIncident::new(), ByIncident::new());
        let now = context.scan.sweep.started_at;
        for (host, findings) in &mut self.announced {
            let report = context.report(host);
            let report = report.as_deref();
            let tell = |list: &mut ByIncident, announced: &Announced, window, note| {
                let affected = Affected {
                    window,
                    ..Affected::new(host, note)
                };
                let members = list.entry(announced.incident.clone()).or_default();
                members.push((announced.clone(), affected));
            };
            findings.retain_mut(|announced| match context.outcome(host, report, announced) {
                Outcome::Unchanged => {
                    let mut findings = report.iter().flat_map(|report| &report.services);
                    if findings.any(|finding| announced.is_continued_by(finding)) {
                        announced.stopped_at = None;
                    }
                    true
                }
                Outcome::Resolved(window) => {
                    let had_stopped = announced.stopped_at.is_some()
                        || window
                            .as_ref()
                            .is_some_and(|it| it.ended_by == Some(Ending::Stop));
                    let note = had_stopped.then(|| match report {
                        Some(_) => "it runs again".to_owned(),
                        None => "the host left the inventory".to_owned(),
                    });
                    tell(&mut resolved, announced, window, note);
                    false
                }
                Outcome::Stopped(window) => match announced.stopped_at {
                    Some(since) if now - since >= EXPIRY => {
                        let days = EXPIRY.num_days();
                        let note = format!("not fixed: it has not run for {days} days");
                        tell(&mut resolved, announced, window, Some(note));
                        false
                    }
                    Some(_) => true,
                    None => {
                        (announced.stopped_at, announced.sweep_started_at) = (Some(now), now);
                        // A service that has failed gets an alert of its own.
                        let has_own_alert = report.is_some_and(|report| {
                            let mut findings = announced.findings_in(report).into_iter();
                            findings.any(|finding| deserves_alert(gate, report, finding))
                        });
                        if !has_own_alert {
                            tell(&mut stopped, announced, window, None);
                        }
                        true
                    }
                },
            });
        }
        self.announced.retain(|_, findings| !findings.is_empty());
        (resolved, stopped)
    }

    fn insert_new(
        &mut self,
        context: &ScanContext,
        gate: Gate,
        takes: impl Fn(&str) -> bool,
    ) -> ByIncident {
        // An incident's id depends on the hosts in the scan, so the first announced id is kept.
        let mut names = HashMap::new();
        let mut fresh = Vec::new();
        for host in context.record.hosts(|it| it.has_findings || it.has_windows) {
            let report = &*host.report;
            let earlier = self.announced.get(&report.host);
            let mut own = Vec::new();
            for finding in &report.services {
                let announced = || context.announcement(&host, finding);
                let is_wanted = || deserves_alert(gate, report, finding) && takes(&report.host);
                let is_same = |t: &&Announced| {
                    t.is_continued_by(finding) && t.window.is_none() == finding.failed
                };
                match earlier.into_iter().flatten().find(is_same) {
                    Some(_) if finding.failed => {}
                    Some(earlier) => {
                        let announced = announced();
                        names.insert(announced.incident.clone(), earlier.incident.clone());
                        // Drift takes effect at once, so more drift in an open window gets a new
                        // alert.
                        let is_later = announced.sweep_started_at >= earlier.sweep_started_at;
                        if is_later && !announced.drift.is_subset(&earlier.drift) && is_wanted() {
                            own.push((finding, announced));
                        }
                    }
                    None if is_wanted() => own.push((finding, announced())),
                    None => {}
                }
            }
            for (finding, announced) in own {
                if let Some(findings) = self.announced.get_mut(&report.host) {
                    findings.retain(|it| !(it.baseline && it.is_continued_by(finding)));
                }
                let affected = Affected {
                    window: announced.window.clone(),
                    remedy: finding.remedy,
                    command: finding.command.clone(),
                    ..Affected::new(&report.host, None)
                };
                fresh.push((announced, affected));
            }
        }
        let mut new = ByIncident::new();
        for (mut announced, affected) in fresh {
            if let Some(name) = names.get(&announced.incident) {
                announced.incident = name.clone();
            }
            let findings = self.announced.entry(affected.host.clone()).or_default();
            findings.reserve_exact(1);
            findings.push(announced.clone());
            let members = new.entry(announced.incident.clone()).or_default();
            members.push((announced, affected));
        }
        new
    }

    /// Queues the most severe alerts first, because a scan may not have time to send them all.
    fn queue(&mut self, context: &ScanContext, event: AlertEvent, incidents: ByIncident) {
        let mut open: HashMap<&str, usize> = HashMap::new();
        for announced in self.announced.values().flatten() {
            *open.entry(&announced.incident).or_default() += 1;
        }
        let alert = |(id, members): (String, Vec<_>)| {
            context.alert(event, &members, open.get(&*id).copied().unwrap_or(0))
        };
        let mut alerts: Vec<Alert> = incidents.into_iter().filter_map(alert).collect();
        alerts.sort_by_key(|alert| std::cmp::Reverse(alert.severity));
        self.outbox.extend(alerts);
    }
}
