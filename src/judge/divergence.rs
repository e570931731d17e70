//! Takes file times, digests and live readings, and gives how the process and the disk differ.

use super::case::Case;
use super::compare::{self, Comparison, Judged};
use super::loads::{Loads, SLACK};
use super::suspects::{self, Suspect};
use crate::model::{
    ChangeKind, Difference, EventKind, Gap, LastKnownService, Reading, Remedy, Role, Snapshot,
    Time, Weight,
};

#[derive(Default)]
pub struct Divergence<'a> {
    pub changes: Vec<Judged>,
    /// The live readings that differ and count as evidence.
    pub live: Vec<&'a Reading>,
    /// Settings that differ between the recorded text and the disk.
    pub recorded: Vec<Difference>,
    /// Files with newer times and the same content.
    pub touched: Vec<String>,
    /// Watched files that changed, and that the service has loaded since.
    pub reread: Vec<Reread>,
    /// Things that an earlier scan could check and this one cannot.
    pub gaps: Vec<Gap>,
}

impl Divergence<'_> {
    pub fn exists(&self) -> bool {
        !self.changes.is_empty() || !self.live.is_empty()
    }

    /// Whether a value was changed in the running process, while the disk stayed the same.
    pub fn is_runtime(&self) -> bool {
        self.exists() && self.changes.is_empty() && self.live.iter().all(|reading| reading.mutable)
    }

    pub fn has(&self, path: &str) -> bool {
        self.changes.iter().any(|judged| judged.change.path == path)
    }
}

impl<'a> Case<'a> {
    /// Finds the differences, and updates the snapshots in `memory`.
    pub fn divergence(
        &self,
        loads: &Loads<'_>,
        suspects: &[Suspect],
        [at_load, at_start]: [&Snapshot; 2],
        memory: &mut LastKnownService,
    ) -> Divergence<'a> {
        let own = self.own;
        let comparison = Comparison {
            facts: own,
            texts: self.texts,
            show_values: self.probe.show_values,
            now: self.facts.now,
        };
        let (mut changes, mut touched) = comparison.changes(at_load, suspects, Role::is_reloaded);
        let (more, more_touched) =
            comparison.changes(at_start, suspects, |role| !role.is_reloaded());
        changes.extend(more);
        touched.extend(more_touched);
        let mut found = Divergence {
            changes,
            touched,
            ..Divergence::default()
        };
        self.carry_removals(loads, at_load, &mut found);
        self.clear_by_definition(&mut found);
        self.clear_by_process(&mut found);
        self.clear_by_readings(&mut found);
        self.clear_rewritten_links(loads.started, &mut found);
        self.clear_picked_up(&mut found);
        self.set_aside_unread([at_load, at_start], &mut found);
        self.carry_unit_changes(loads, at_start, &mut found);
        self.clear_reread(loads, &mut found);
        self.add_unit_not_reloaded(loads, at_start, &mut found);
        self.add_readings(loads, suspects, &mut found);
        self.add_dated_changes(&mut found.changes);
        self.keep_earlier_times(loads, &mut found.changes);
        self.doubt_unexplained_end(loads, &mut found);
        self.doubt_hidden_load(loads, suspects, &mut found);
        found.recorded = compare::settings(&found.changes, self.probe.dialect);

        // A reload leaves some settings as they were at the start.
        let since_start = suspects::after(own, |_| loads.started + SLACK);
        let (older, _) = comparison.changes(at_start, &since_start, Role::is_reloaded);
        let pending = |d: &Difference| self.probe.apply.needs_restart.matches(&d.key);
        for mut judged in older.iter().cloned() {
            let settings = compare::settings(std::slice::from_ref(&judged), self.probe.dialect);
            let covered = own
                .files
                .iter()
                .any(|f| f.covered && f.path == judged.change.path);
            // The loaded text may have been removed since a scan found that a restart is needed.
            let was_pending = judged.texts.is_none()
                && judged.role == Role::Config
                && !self.probe.apply.needs_restart.is_empty()
                && self.prior.is_some_and(|prior| {
                    let mut loaded = prior
                        .changes
                        .iter()
                        .filter(|c| Some(c.at) < prior.loaded_at);
                    loaded.any(|c| c.path == judged.change.path && c.digest == judged.change.digest)
                });
            if (was_pending || settings.iter().any(pending))
                && !covered
                && !found.has(&judged.change.path)
            {
                found.recorded.extend(settings.into_iter().filter(pending));
                judged.role = Role::Startup;
                found.changes.push(judged);
            }
        }

        // If no change explains a live difference, the evidence of the load was wrong.
        let unloaded =
            |judged: &Judged| judged.role.is_reloaded() && judged.change.at > loads.loaded;
        let load_disproved =
            found.live.iter().any(|r| r.needs.is_none()) && !found.changes.iter().any(unloaded);
        if !load_disproved || found.is_runtime() {
            let clean = !found.changes.iter().any(|judged| judged.role.is_reloaded());
            memory.at_load = compare::snapshot(at_load, own, suspects, Role::is_reloaded, clean);
            let clean = !found.exists() && older.is_empty();
            let since_start: Vec<Suspect> = since_start
                .into_iter()
                .chain(found.changes.iter().map(suspect_of))
                .collect();
            memory.at_start = compare::snapshot(at_start, own, &since_start, |_| true, clean);
            self.remember_reread(&found, &mut memory.at_start);
        }
        found
    }

    /// Drops changes to an environment file if the process has exactly the variables on disk.
    fn clear_by_process(&self, found: &mut Divergence<'_>) {
        let whole = || {
            self.own
                .readings
                .iter()
                .filter(|r| r.weight == Weight::Whole)
        };
        if whole().any(Reading::differs) {
            return;
        }
        let covered = |judged: &mut Judged| {
            let settings = compare::settings(std::slice::from_ref(judged), self.probe.dialect);
            // A removed variable could be mistaken for one that systemd sets.
            judged.role == Role::Environment
                && settings.iter().all(|difference| difference.disk.is_some())
                && whole().any(|reading| reading.source.as_ref() == Some(&judged.change.path))
        };
        let cleared = found.changes.extract_if(.., covered);
        found
            .touched
            .extend(cleared.map(|judged| judged.change.path));
    }

    /// Drops changes to a file if all its settings were read live and none of them differs.
    fn clear_by_readings(&self, found: &mut Divergence<'_>) {
        let files = &self.own.files;
        let differing = || {
            self.own
                .readings
                .iter()
                .filter(|r| r.differs() && r.counts_alone())
        };
        let config = || {
            files
                .iter()
                .filter(|file| file.role == Role::Config && file.times.is_some())
        };
        let agrees = |judged: &mut Judged| {
            let path = &judged.change.path;
            let covered = match files
                .iter()
                .find(|file| file.path == *path && file.times.is_some())
            {
                Some(file) => file.covered,
                None => {
                    // Kernel variables need no file, and no load would ever clear this removal.
                    let needs_none = self.probe.live.kernel_variables.is_some();
                    judged.role == Role::Config
                        && (needs_none || config().next().is_some())
                        && config().all(|f| f.covered)
                }
            };
            // A removed file may have overridden the one that now gives the value.
            let removed = judged.change.kind == ChangeKind::Removed;
            let from_it = |r: &Reading| r.source.as_ref().is_none_or(|source| source == path);
            covered && !differing().any(|r| removed || from_it(r))
        };
        for judged in found.changes.extract_if(.., agrees) {
            match self.unread_setting(&judged) {
                Some(gap) => found.gaps.push(gap),
                None => found.touched.push(judged.change.path),
            }
        }
    }

    /// Gives a gap if the change may be in a setting whose running value no check has read.
    fn unread_setting(&self, judged: &Judged) -> Option<Gap> {
        let unread = Some(&self.probe.live.unread).filter(|globs| !globs.is_empty())?;
        let (path, dialect) = (&judged.change.path, self.probe.dialect);
        let (keys, what): (Vec<String>, _) = match judged.texts {
            Some(_) => {
                let changed = compare::settings(std::slice::from_ref(judged), dialect);
                (changed.into_iter().map(|it| it.key).collect(), "changed")
            }
            None => {
                let held = compare::parse(self.file(path)?.text.as_ref()?, judged.role, dialect);
                let keys = held.iter().map(|setting| dialect.full_key(setting));
                (keys.collect(), "may have changed")
            }
        };
        let is_read = |key: &str| self.own.readings.iter().any(|r| r.names(key));
        let key = keys
            .iter()
            .find(|key| unread.matches(key) && !is_read(key))?;
        let reason = format!("{key} {what} in {path}, and its running value cannot be seen");
        let hint = match self.can_reload() {
            true => "reload the service with systemctl, or restart it, and scan again",
            false => "restart the service, and scan again",
        };
        Some(Gap::new(reason, hint))
    }

    fn add_readings(&self, loads: &Loads<'_>, suspects: &[Suspect], found: &mut Divergence<'a>) {
        let own = self.own;
        let differing = || own.readings.iter().filter(|reading| reading.differs());
        let reloaded_since = loads.daemon_reloads().any(|at| at > loads.started);
        let absent = suspects.iter().filter(|s| match s.role {
            Role::Environment => s.doubtful,
            Role::Unit => s.doubtful && reloaded_since,
            _ => false,
        });
        let suspected = found
            .changes
            .iter()
            .any(|judged| !judged.role.is_reloaded())
            || differing().any(|r| r.weight == Weight::Proof && r.needs == Some(Remedy::Restart));
        // Some daemons start themselves again at a reload, with other arguments.
        let may_reexec = !self.probe.takes_every_unit()
            || own.events.iter().any(|e| e.kind == EventKind::ReloadSent);
        // The process is as systemd started it, but has values that the disk no longer sets.
        let has_extra = !suspected
            && differing()
                .any(|r| r.weight == Weight::Whole || (r.key == "command line" && !may_reexec));
        let absent: Vec<&Suspect> = absent.filter(|_| has_extra).collect();
        let counts = |r: &&Reading| r.counts_alone() || suspected || !absent.is_empty();
        found.live = differing().filter(counts).collect();
        found
            .changes
            .extend(absent.iter().map(|suspect| Judged::by_time(suspect, own)));

        // Name the file that sets a differing value, even if its times show no change.
        if found.changes.is_empty() {
            let explains = |suspect: &&Suspect| {
                let mut sourced = found
                    .live
                    .iter()
                    .filter(|r| r.source.as_ref() == Some(&suspect.path) && r.changed_at.is_none());
                let unloaded =
                    suspect.at > loads.loaded + SLACK && !found.touched.contains(&suspect.path);
                sourced.any(|reading| !reading.mutable || unloaded)
            };
            let ever = suspects::after(own, |_| self.facts.system.booted_at);
            let named = ever.iter().filter(explains);
            found.changes = named.map(|suspect| Judged::by_time(suspect, own)).collect();
        }
    }
}

fn suspect_of(judged: &Judged) -> Suspect {
    Suspect {
        path: judged.change.path.clone(),
        role: judged.role,
        kind: judged.change.kind,
        at: judged.change.at,
        ctime_only: judged.change.ctime_only,
        by_folder: false,
        doubtful: false,
    }
}

/// A load of a changed file, and the evidence for it.
pub struct Reread {
    pub path: String,
    pub at: Time,
    pub evidence: &'static str,
}
