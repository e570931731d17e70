//! The verdict on one service.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use indexmap::IndexSet;

use super::divergence::Divergence;
use super::loads::{Loads, SLACK};
use super::suspects::{self, Suspect};
use super::{evidence, remedy, security, windows};
use crate::model::{
    Confidence, Difference, Facts, Finding, Gap, Kind, Remedy, ServiceFacts, ServiceMemory,
    Severity, Snapshot, Time, Verdict,
};
use crate::probe::Probe;

pub struct Case<'a> {
    pub host: &'a str,
    pub facts: &'a Facts,
    pub own: &'a ServiceFacts,
    pub probe: &'a Probe,
    pub prior: Option<&'a ServiceMemory>,
    /// The redacted texts that the prior snapshots name.
    pub texts: &'a BTreeMap<String, String>,
}

impl<'a> Case<'a> {
    pub fn can_reload(&self) -> bool {
        let unit = self.own.unit.as_ref();
        let by_default = self.probe.apply.signal.is_some()
            || self.probe.apply.command.is_some()
            || unit.is_some_and(|u| u.can_reload);
        self.probe.apply.reload.unwrap_or(by_default)
    }

    /// The finding, and the next memory unless the verdict is unknown.
    pub fn judge(&self) -> (Finding, Option<ServiceMemory>) {
        let own = self.own;
        let mut finding = Finding::unknown(&own.probe, &own.instance);
        finding.unit = own.unit.as_ref().map(|unit| unit.name.clone());
        finding.gaps = own.gaps.clone();
        finding.warnings = own.warnings.clone();
        let mut memory = ServiceMemory {
            probe: own.probe.clone(),
            instance: own.instance.clone(),
            seen_at: self.facts.now,
            ..ServiceMemory::default()
        };
        let Some(process) = &own.process else {
            if !own.gaps.is_empty() {
                return (finding, None);
            }
            self.not_running(&mut finding);
            memory.closed = finding.closed_windows.clone();
            return (finding, self.prior.map(|_| memory));
        };
        let loads = Loads::weigh(own, self.probe, process.started_at);
        finding.pid = Some(process.pid).filter(|_| !self.probe.kernel);
        finding.started_at = Some(loads.started);
        finding.loaded_at = Some(loads.loaded);

        let mut suspects = suspects::after(own, |role| loads.read_at(role) + SLACK);
        finding
            .gaps
            .extend(self.clock_doubts(&loads, &mut suspects));
        let divergence = self.divergence(&loads, &suspects, &mut memory);
        finding.gaps.extend(divergence.gaps.iter().cloned());
        finding.verdict = match (divergence.exists(), finding.gaps.is_empty()) {
            (true, _) => Verdict::Stale,
            (false, true) => Verdict::InSync,
            (false, false) => Verdict::Unknown,
        };
        if divergence.exists() {
            self.stale(&mut finding, &loads, &divergence);
        } else if self.known(loads.loaded, |prior| &prior.at_load).complete
            && finding.gaps.is_empty()
        {
            finding.confidence = Confidence::Confirmed;
        }
        evidence::write(self, &loads, &divergence, &mut finding);
        if finding.verdict == Verdict::Unknown {
            finding.closed_windows = self.prior.map_or(Vec::new(), |prior| prior.closed.clone());
            return (finding, None);
        }
        finding.closed_windows = windows::closed(self, &loads, finding.window.as_ref());
        memory.window = finding.window.clone();
        memory.closed = finding.closed_windows.clone();
        memory.changes = finding.changes.clone();
        memory
            .changes
            .iter_mut()
            .for_each(|change| change.diff = None);
        (finding, Some(memory))
    }

    fn not_running(&self, finding: &mut Finding) {
        finding.verdict = Verdict::NotRunning;
        finding.confidence = Confidence::Confirmed;
        finding.closed_windows = windows::after_stop(self);
        let failed = self.own.unit.as_ref().filter(|unit| unit.failed);
        finding.failed = failed.is_some();
        let text = match failed {
            Some(unit) => {
                finding.remedy = Remedy::Manual;
                finding.severity = Some(Severity::Low);
                let name = crate::text::shell_word(&unit.name);
                finding.command = Some(format!("journalctl -n 30 -u {name}"));
                format!("{} has failed", unit.name)
            }
            None => "it is installed, and no process of it is running".to_owned(),
        };
        let at = failed.and_then(|unit| unit.stopped_at);
        finding.evidence.push(crate::model::Evidence { text, at });
    }

    fn stale(&self, finding: &mut Finding, loads: &Loads<'_>, divergence: &Divergence<'_>) {
        let window = windows::open(self, loads, &divergence.changes, &divergence.live);
        let rejected = self
            .own
            .dump
            .as_ref()
            .is_some_and(|dump| dump.accepted == Some(false));
        let proven = !divergence.live.is_empty()
            || divergence.changes.iter().any(|judged| judged.proven)
            || loads.refusal_after(window.start).is_some()
            || rejected;
        if proven {
            finding.confidence = Confidence::Confirmed;
        }
        if divergence.is_runtime() {
            finding.kind = Kind::Runtime;
        }
        finding.window = Some(window);
        finding.changes = divergence
            .changes
            .iter()
            .map(|j| j.change.clone())
            .collect();
        finding
            .changes
            .sort_by(|a, b| (a.at, &a.path).cmp(&(b.at, &b.path)));
        let seen_live = |d: &&Difference| divergence.live.iter().any(|r| r.names(&d.key));
        let live = divergence.live.iter().map(|reading| Difference {
            key: reading.key.clone(),
            running: reading.running.clone(),
            disk: reading.disk.clone(),
        });
        let recorded = divergence
            .recorded
            .iter()
            .filter(|d| !seen_live(d))
            .cloned();
        let differences: IndexSet<Difference> = live.chain(recorded).take(100).collect();
        finding.differences = differences.into_iter().collect();
        (finding.remedy, finding.command) = remedy::choose(self, loads, divergence);
        (finding.severity, finding.security) = security::assess(self, divergence);
    }

    /// A prior snapshot, if the process has read nothing since it was taken.
    pub fn known(&self, read_at: Time, which: impl Fn(&ServiceMemory) -> &Snapshot) -> Snapshot {
        let prior = self.prior.filter(|prior| read_at <= prior.seen_at);
        prior.map(which).cloned().unwrap_or_default()
    }

    /// Times that a step of the clock has made impossible to order. They are taken out of `suspects`.
    fn clock_doubts(&self, loads: &Loads<'_>, suspects: &mut Vec<Suspect>) -> Option<Gap> {
        let step = TimeDelta::milliseconds(self.own.unit.as_ref().map_or(0, |u| u.clock_step_ms));
        let second = TimeDelta::seconds(1);
        let before = suspects.len();
        let future = self.facts.until + second * 2;
        suspects.retain(|s| {
            s.doubtful
                || (s.at <= future && (step >= TimeDelta::zero() || s.at > loads.started - step))
        });
        let hidden = step > second && loads.loaded - loads.started < second * 5 && {
            let since = suspects::after(self.own, |_| loads.started - step + second);
            since.iter().any(|s| !s.doubtful && s.at <= loads.loaded)
        };
        let recorded = self.known(loads.loaded, |prior| &prior.at_load).complete;
        ((hidden || suspects.len() < before) && !recorded).then(|| {
            let reason =
                "the host's clock was set, so a file's change and the load cannot be put in order";
            Gap::new(reason, "reload or restart the service, and scan again")
        })
    }
}
