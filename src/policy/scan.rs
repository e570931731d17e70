//! Takes a scan, marks the findings that are waived or in grace, and gives the exit code.

use chrono::TimeDelta;

use super::gate::{Gate, GateInput, GateResult};
use super::unused;
use super::waivers::{self, Rule};
use crate::error::Result;
use crate::model::{
    Check, Finding, HostReport, Outcome, Status, Sweep, Time, Verdict, Waiver, Waivers,
    unmet_requirement,
};
use crate::settings::Settings;
use crate::spool::SpooledScan;
use crate::text::printable;

/// The probe whose findings are of the kind `library`.
const LIBRARIES: &str = "libraries";

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub gate: Gate,
    /// Only findings that changed since this time count. It is on the controller's clock.
    pub changed_since: Option<Time>,
    in_force: Vec<Rule>,
    expired: Vec<Rule>,
    /// Whether a waiver file was read, even an empty one.
    pub(super) has_file: bool,
    /// Whether the user picked some of the probes.
    some_probes: bool,
    pub(super) now: Time,
}

impl Policy {
    /// Reads the waiver file that the settings name. Expiry is checked against `now`, on the
    /// controller's clock, so that a host's clock cannot extend a waiver.
    pub fn load(settings: &Settings, now: Time) -> Result<Self> {
        let gate = Gate {
            fail_on: settings.fail_on,
            grace: settings.grace,
        };
        let rules = settings.waivers.as_deref().map(waivers::read).transpose()?;
        Ok(Self::new(gate, rules, now))
    }

    pub fn new(gate: Gate, rules: Option<Vec<Rule>>, now: Time) -> Self {
        let has_file = rules.is_some();
        let rules = rules.into_iter().flatten();
        let (in_force, expired) = rules.partition(|rule| now <= rule.waiver.expires);
        Self {
            gate,
            changed_since: None,
            in_force,
            expired,
            has_file,
            some_probes: false,
            now,
        }
    }

    /// Takes the values of `--probe`. If they include `libraries`, its findings count.
    pub fn with_probes(mut self, named: &[String]) -> Self {
        self.some_probes = !named.is_empty();
        self.gate.fail_on.library |= named.iter().any(|name| name == LIBRARIES);
        self
    }

    /// Returns the valid waiver that covers the case and expires last.
    pub fn waiver_for(&self, host: &str, groups: &[String], case: &GateInput) -> Option<&Waiver> {
        last_to_expire(&self.in_force, host, groups, case)
    }

    /// Returns a valid waiver that covers the finding or some of its changes.
    pub fn waiver_for_any_change(&self, host: &HostReport, finding: &Finding) -> Option<&Waiver> {
        let case = GateInput::of(finding)?;
        let mut rules = self.in_force.iter();
        let rule = rules.find(|rule| rule.covers_part(&host.host, &host.groups, &case))?;
        Some(&rule.waiver)
    }

    /// Marks the findings that are waived or in grace, and adds a warning to uncertain ones.
    pub fn apply(&self, report: &mut HostReport) {
        // Replaced libraries make a host stale only if the user asked for them to count.
        if self.gate.fail_on.library && report.with_verdict(Verdict::Stale).next().is_some() {
            report.status = report.status.min(Status::Stale);
        }
        let offset = TimeDelta::milliseconds(report.clock_offset_ms.unwrap_or(0));
        let since = self.changed_since.map(|since| since + offset);
        for finding in &mut report.services {
            let times = last_event(finding).zip(since);
            finding.changed_earlier = times.is_some_and(|(last, since)| last < since);
            self.mark(finding, &report.host, &report.groups, report.scanned_at);
        }
    }

    fn mark(&self, finding: &mut Finding, host: &str, groups: &[String], now: Time) {
        let Some(case) = GateInput::of(finding) else {
            return;
        };
        let waiver = self.waiver_for(host, groups, &case).cloned();
        let in_grace = self.gate.window_in_grace(&case, now).is_some();
        let uncertainty = (self.gate).uncertainty(self.gate.evaluate(&case, waiver.is_some(), now));
        let expired = last_to_expire(&self.expired, host, groups, &case)
            .filter(|_| waiver.is_none())
            .map(|w| format!("its waiver by {} expired {}", w.owner, w.expires.readable()));
        for warning in uncertainty.into_iter().chain(expired) {
            if !finding.warnings.contains(&warning) {
                finding.warnings.push(warning);
            }
        }
        (finding.waiver, finding.in_grace) = (waiver, in_grace);
    }

    /// Lists the valid and the expired waivers. Only a scan can tell which are unused.
    pub fn waivers(&self) -> Waivers {
        let listed = |rules: &[Rule]| rules.iter().map(|rule| rule.waiver.clone()).collect();
        Waivers {
            in_force: listed(&self.in_force),
            expired: listed(&self.expired),
            unused: Vec::new(),
        }
    }

    /// Writes the gate and the waivers into a sweep, which need not have begun.
    pub fn describe(&self, sweep: &mut Sweep) {
        sweep.waivers = self.waivers();
        sweep.changed_since = self.changed_since;
        sweep.fail_on = self.gate_of(sweep).fail_on;
        sweep.grace_ms = self.gate.grace.num_milliseconds();
    }

    /// Completes the sweep, and warns about expired and unused waivers and uncertain findings.
    pub fn summarise(&self, scan: &mut SpooledScan) {
        self.describe(&mut scan.sweep);
        let unused = unused::find(&self.in_force, scan, self.some_probes).into_iter();
        scan.sweep.waivers.unused = unused.map(|rule| rule.waiver.clone()).collect();
        for note in notes(&scan.sweep.waivers) {
            tracing::warn!("{}", printable(&note));
        }
        let gate = self.gate_of(&scan.sweep);
        let mut uncertain =
            [GateResult::MaybeOlder, GateResult::MaybeWorse].map(|it| (it, None, 0));
        each_gate_result(gate, scan, |host, finding, result| {
            for (_, first, count) in uncertain.iter_mut().filter(|it| it.0 == result) {
                first.get_or_insert_with(|| format!("{} on {}", finding.label(), host.host));
                *count += 1;
            }
        });
        for (result, first, count) in uncertain {
            if let Some((first, why)) = first.zip(gate.uncertainty(result)) {
                let others = match count - 1 {
                    0 => String::new(),
                    count => format!(" (and {count} more)"),
                };
                tracing::warn!("{}", printable(&format!("{first}{others}: {why}")));
            }
        }
    }

    /// The outcome of a scan to whose hosts the policy has been applied.
    pub fn outcome(&self, scan: &SpooledScan) -> Outcome {
        let sweep = &scan.sweep;
        let mut worst = None;
        each_gate_result(self.gate_of(sweep), scan, |_, _, result| {
            worst = worst.max(Some(result.check()));
        });
        let is_cut_short =
            sweep.interrupted || sweep.store_error.is_some() || scan.hosts.check().is_err();
        (scan.hosts.summaries().iter().map(|host| host.check))
            .chain(worst)
            .chain(is_cut_short.then_some(Check::Unchecked))
            // A shard may have no host to check.
            .chain(sweep.shards.as_ref().map(|_| Check::Passed))
            .collect()
    }

    /// If `libraries` is the only probe of a scan, its findings count.
    fn gate_of(&self, sweep: &Sweep) -> Gate {
        let mut gate = self.gate;
        gate.fail_on.library |= matches!(&sweep.probes[..], [only] if only.name == LIBRARIES);
        gate
    }
}

/// When a stale service last changed, or when a failed one stopped. `None` if that is not known.
fn last_event(finding: &Finding) -> Option<Time> {
    match finding.failed {
        true if unmet_requirement(&finding.evidence).is_some() => None,
        // systemd gives this time in whole seconds.
        true => Some(finding.evidence.iter().filter_map(|it| it.at).max()? + TimeDelta::seconds(1)),
        false => finding.last_change(),
    }
}

/// Visits every stale or failed service of a scan, with the gate's result.
fn each_gate_result(
    gate: Gate,
    scan: &SpooledScan,
    mut visit: impl FnMut(&HostReport, &Finding, GateResult),
) {
    for (_, host) in scan.hosts.select(|host| host.has_findings) {
        for finding in &host.services {
            if let Some(result) = gate.of_finding(finding, host.scanned_at) {
                visit(&host, finding, result);
            }
        }
    }
}

/// Returns a warning for each expired or unused waiver.
fn notes(waivers: &Waivers) -> Vec<String> {
    let name = |w: &Waiver| format!("the waiver for {}, owned by {},", w.scope(), w.owner);
    let expired = waivers.expired.iter();
    let expired = expired.map(|w| format!("{} expired {}", name(w), w.expires.readable()));
    let unused = (waivers.unused.iter()).map(|w| format!("{} covers no finding", name(w)));
    expired.chain(unused).collect()
}

fn last_to_expire<'a>(
    rules: &'a [Rule],
    host: &str,
    groups: &[String],
    case: &GateInput,
) -> Option<&'a Waiver> {
    let covering = rules.iter().filter(|rule| rule.covers(host, groups, case));
    covering.map(|rule| &rule.waiver).max_by_key(|w| w.expires)
}
