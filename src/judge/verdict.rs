//! Takes one service's `Case`, and gives its finding and the state to keep for the next scan.

use chrono::TimeDelta;
use indexmap::IndexSet;

use super::case::Case;
use super::divergence::Divergence;
use super::loads::{Loads, SLACK};
use super::{ctime_only, evidence, open_window, probe_change, remedy, security, suspects, windows};
use crate::model::{
    Confidence, Difference, Finding, Kind, LastKnownService, Remedy, Role, Severity, Verdict,
    Weight,
};

impl Case<'_> {
    /// As `judge`, for facts in which every time is on the host's present clock.
    pub fn judge_by_true_times(&self) -> (Finding, Option<LastKnownService>) {
        let own = self.own;
        let mut finding = Finding::unknown(&own.probe, &own.instance);
        finding.unit = own.unit.as_ref().map(|unit| unit.name.clone());
        finding.gaps = own.gaps.clone();
        finding.warnings = own.warnings.clone();
        let mut memory = LastKnownService {
            probe: own.probe.clone(),
            instance: own.instance.clone(),
            probe_version: own.probe_version.clone(),
            folders: own.folders.iter().map(probe_change::folder_name).collect(),
            seen_at: self.facts.now,
            ..LastKnownService::default()
        };
        let Some(process) = &own.process else {
            if !own.readings.is_empty() {
                return self.judge_idle(finding, memory);
            }
            if !own.gaps.is_empty() {
                return (finding, None);
            }
            self.not_running(&mut finding);
            memory.closed = finding.closed_windows.clone();
            return (finding, self.prior.map(|_| memory));
        };
        let loads = Loads::from_events(own, self.probe, process.started_at);
        if let Some(prior) = self.prior.filter(|prior| loads.was_under_way_at(prior)) {
            let mut prior = prior.clone();
            prior.seen_at = loads.loaded - TimeDelta::milliseconds(1);
            let prior = Some(&prior);
            return Case { prior, ..*self }.judge_by_true_times();
        }
        if let Some(prior) = self.prior_for_this_probe(&loads) {
            let prior = Some(&prior);
            return Case { prior, ..*self }.judge_by_true_times();
        }
        if let Some((own, paths)) = self.without_ctime_changes(&loads) {
            let (mut finding, mut memory) = Case { own: &own, ..*self }.judge_by_true_times();
            ctime_only::assume_loaded(paths, &mut finding, memory.as_mut());
            return (finding, memory);
        }
        finding.pid = Some(process.pid).filter(|_| !self.probe.is_kernel());
        finding.started_at = Some(loads.started);
        finding.loaded_at = Some(loads.loaded);
        finding.judged_by = Some(self.judged_by());
        finding.watched = own.watched.iter().map(|it| it.file.clone()).collect();

        let at_load = self.known(loads.loaded, |prior| &prior.at_load);
        let at_start = self.known(loads.started, |prior| &prior.at_start);
        let at_start = self.known_of_watched(&loads, at_start);
        let known = [&at_load, &at_start];
        let suspects = suspects::after(own, |role| loads.read_at(role) + SLACK);
        let divergence = self.divergence(&loads, &suspects, known, &mut memory);
        finding.gaps.extend(divergence.gaps.iter().cloned());
        finding.gaps.extend(self.unwatched_changes(&loads));
        memory.watched_changes = self.watched_changes(&divergence);
        let is_undecided = own.live_check_refused
            && divergence.live.is_empty()
            && (divergence.changes.iter())
                .all(|it| !matches!(it.role, Role::Unit | Role::Environment));
        let is_stale = divergence.exists() && !is_undecided;
        finding.verdict = match (is_stale, finding.gaps.is_empty()) {
            (true, _) => Verdict::Stale,
            (false, true) => Verdict::InSync,
            (false, false) => Verdict::Unknown,
        };
        if is_stale {
            self.stale(&mut finding, &loads, &divergence);
            memory.loaded_at = Some(loads.loaded);
            memory.differing_keys = divergence.live.iter().map(|r| r.key.clone()).collect();
            if self.probe.live.kernel_variables.is_some() {
                let values = divergence.live.iter().map(|r| (&r.key, &r.running));
                let values = values.filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
                memory.running_values = values.collect();
            }
        } else if at_load.complete && finding.gaps.is_empty() && divergence.reread.is_empty() {
            finding.confidence = Confidence::Confirmed;
        }
        ctime_only::assume_loaded(self.still_assumed(&loads), &mut finding, Some(&mut memory));
        evidence::write(self, &loads, &divergence, &mut finding);
        if finding.verdict == Verdict::Unknown {
            finding.closed_windows = self.prior.map_or(Vec::new(), |prior| prior.closed.clone());
            return (finding, None);
        }
        finding.closed_windows = windows::closed(self, &loads, finding.window.as_ref());
        finding.closed_ratings = super::unseen::rate(self, &finding.closed_windows);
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
            None => "it is installed, but it is not running".to_owned(),
        };
        let at = failed.and_then(|unit| unit.stopped_at);
        finding.evidence.push(crate::model::Evidence { text, at });
        let notes = self.own.notes.iter().cloned();
        (finding.evidence).extend(notes.map(|text| crate::model::Evidence { text, at: None }));
    }

    fn stale(&self, finding: &mut Finding, loads: &Loads<'_>, divergence: &Divergence<'_>) {
        let window = open_window::open(self, loads, &divergence.changes, &divergence.live);
        let rejected = self
            .own
            .dump
            .as_ref()
            .is_some_and(|dump| dump.accepted == Some(false));
        let proven = (divergence.live.iter()).any(|reading| reading.weight != Weight::Assumed)
            || divergence
                .changes
                .iter()
                .any(|judged| judged.proven || self.is_unread(judged))
            || self.was_refused(loads, divergence)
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
        let differences: IndexSet<Difference> = live
            .chain(recorded)
            .take(crate::model::MAX_DIFFERENCES)
            .collect();
        finding.differences = differences.into_iter().collect();
        (finding.remedy, finding.command) = remedy::choose(self, loads, divergence);
        (finding.severity, finding.security) = security::assess(self, divergence);
    }

    /// Whether the process has refused the files as they are now. A write after the refusal may
    /// have restored the config that is running.
    fn was_refused(&self, loads: &Loads<'_>, divergence: &Divergence<'_>) -> bool {
        let changes = divergence.changes.iter();
        let changes = changes.filter(|judged| judged.role.is_reloaded());
        let Some(changed) = changes.map(|judged| judged.change.at).max() else {
            return false;
        };
        loads.surely_refused_after(changed.max(self.last_reloadable_write()))
    }
}
