//! Takes a scan's hosts, and warns of what needs attention although it is no finding.

use std::collections::HashSet;

use super::required::is_for_one_service;
use super::scanner::Scanner;
use crate::history::Drained;
use crate::model::{Facts, Finding, HostReport, Status, Verdict};
use crate::spool::SpooledScan;
use crate::text::printable;

/// A warning for each enabled service that is not running, unless it is a finding already.
pub fn of_stopped_units(facts: &Facts, report: &HostReport) -> Vec<String> {
    let is_finding = |unit: &String| {
        let is_it = |f: &Finding| {
            let stem = unit.trim_end_matches(".service");
            f.failed && (f.unit.as_ref() == Some(unit) || f.probe == stem)
        };
        report.services.iter().any(is_it)
    };
    let units = facts.stopped_units.iter().filter(|unit| !is_finding(unit));
    let warning =
        |unit| format!("{unit} is enabled and not running; --require makes this a finding");
    units.map(warning).collect()
}

pub fn of_drained(drained: &Drained) -> String {
    let (pool, at, by) = (&drained.pool, drained.at.readable(), &drained.operator);
    format!("it is still drained from the pool {pool}, since {at} ({by}); run `confgap fix` again")
}

/// Which probes have looked at a host, and which have found a service.
#[derive(Default)]
pub struct ProbeMatches {
    looked: HashSet<String>,
    found: HashSet<String>,
}

impl ProbeMatches {
    pub fn add(&mut self, scanner: &Scanner, report: &HostReport) {
        let names = scanner.catalog.probes().map(|probe| &probe.name);
        for name in names.filter(|name| !report.disabled_probes.contains(name)) {
            let is_match =
                |f: &Finding| f.probe == *name && (f.failed || f.verdict != Verdict::NotRunning);
            if !self.found.contains(name) && report.services.iter().any(is_match) {
                self.found.insert(name.clone());
            }
            if !self.looked.contains(name) && report.error.is_none() {
                self.looked.insert(name.clone());
            }
        }
    }

    /// Warns if the scan checked no host, or if a probe that the user relies on checked nothing.
    pub fn warn(&self, scanner: &Scanner, scan: &SpooledScan) {
        let sweep = &scan.sweep;
        if sweep.interrupted || sweep.shards.as_ref().is_some_and(|it| it.count > 1) {
            return;
        }
        if (scan.hosts.summaries().iter()).all(|it| it.status == Status::Skipped) {
            tracing::warn!("every host was skipped, so nothing was checked");
        }
        for file in scanner.catalog.files() {
            let name = &file.probe.name;
            // With --limit, a probe's service may run on a host that was left out.
            let is_wanted = scanner.named_probes.contains(name)
                || sweep.limit.is_none()
                    && (file.path.is_some() || scanner.expected_probes.contains(name));
            let is_unmatched = self.looked.contains(name) && !self.found.contains(name);
            if is_wanted && is_unmatched && is_for_one_service(&file.probe) {
                let name = printable(name);
                tracing::warn!(
                    "the probe {name} matches no running service on any host that was read"
                );
            }
        }
    }
}
