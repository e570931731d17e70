//! Takes a service's loads and changes, and gives its closed windows. It also names a new window.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use sha2::{Digest, Sha256};

use super::case::Case;
use super::compare::same;
use super::loads::{Loads, SLACK};
use super::probe_change::folder_name;
use super::suspects;
use crate::model::{ChangeKind, Ending, Role, Time, Window};
use crate::probe::{file_glob, name_matches};

/// How many closed windows the last known state keeps, so that later scans can list them.
pub const KEPT: usize = 20;
/// A stop counts as a restart if a start follows within this time.
const RESTART: TimeDelta = TimeDelta::seconds(60);

pub fn new(case: &Case<'_>, earliest_start: Time, start: Time, paths: Vec<String>) -> Window {
    named(case, &case.own.instance, earliest_start, start, paths)
}

pub fn named(
    case: &Case<'_>,
    instance: &str,
    earliest_start: Time,
    start: Time,
    paths: Vec<String>,
) -> Window {
    let machine = case.facts.system.machine.as_deref().unwrap_or_default();
    let name = format!(
        "{}\0{machine}\0{}\0{}\0{start}",
        case.host, case.own.probe, instance
    );
    Window {
        id: hex::encode(&Sha256::digest(name)[..8]),
        earliest_start: earliest_start.min(start),
        start,
        earliest_end: None,
        end: None,
        ended_by: None,
        paths,
    }
}

pub fn is_reloadable(case: &Case<'_>, window: &Window) -> bool {
    let files = case.own.files.iter();
    let mut own = files.filter(|file| window.paths.contains(&file.path));
    own.all(|file| file.role.is_reloaded())
}

pub fn close(mut window: Window, earliest_end: Time, end: Time, ending: Ending) -> Window {
    let end = end.max(window.start);
    window.earliest_end = Some(earliest_end.clamp(window.start, end));
    window.end = Some(end);
    window.ended_by = Some(ending);
    window
}

/// The first reload or stop at or after `at`. A reload counts only if `reloadable` is set.
pub fn next_load(loads: &Loads<'_>, at: Time, reloadable: bool) -> Option<(Time, Ending)> {
    let run = loads.run_at(at)?;
    let reload = run
        .reloads
        .iter()
        .find(|&&load| reloadable && load + SLACK >= at);
    let stop = run.stop.map(|stop| {
        let restarted = loads
            .runs
            .iter()
            .any(|next| next.start > run.start && next.start <= stop + RESTART);
        (
            stop,
            if restarted {
                Ending::Restart
            } else {
                Ending::Stop
            },
        )
    });
    reload.map(|&load| (load, Ending::Reload)).or(stop)
}

/// Whether the window has files, and each of them may be as it was before the window.
fn is_put_back(case: &Case<'_>, window: &Window) -> bool {
    let may_be_old = |path: &String| {
        let now = case.file(path).and_then(|file| file.content.as_ref());
        let Some((prior, now)) = case.prior.zip(now) else {
            return true;
        };
        let mut seen = prior.changes.iter().filter_map(|it| it.digest.as_ref());
        match prior.at_load.files.get(path) {
            Some(then) => same(then, now),
            None => !prior.at_load.complete && !seen.any(|digest| *digest == now.digest),
        }
    };
    !window.paths.is_empty() && window.paths.iter().all(may_be_old)
}

/// Whether a pattern that the last scan also knew picks the file. It is then part of the config
/// from the moment that it is written, and no other file has to name it.
fn is_drop_in(case: &Case<'_>, path: &str) -> bool {
    let Some((prior, (parent, name))) = case.prior.zip(path.rsplit_once('/')) else {
        return false;
    };
    case.own.folders.iter().any(|folder| {
        folder.path.trim_end_matches('/') == parent
            && name_matches(&file_glob(&folder.pattern), name)
            // The released version stored no folders.
            && (prior.probe_version.is_none() || prior.folders.contains(&folder_name(folder)))
    })
}

/// Whether a config file is missing, and no scan has seen it. It may never have existed.
fn was_never_seen(case: &Case<'_>, suspect: &suspects::Suspect) -> bool {
    let is_missing = !suspect.by_folder && suspect.kind == ChangeKind::Removed;
    let mut snapshots = case.prior.iter().flat_map(|it| [&it.at_load, &it.at_start]);
    is_missing
        && suspect.role == Role::Config
        && !snapshots.any(|snapshot| snapshot.files.contains_key(&suspect.path))
}

/// Every closed window: those that earlier scans knew, the one that they left open if it has
/// ended, and those that the file times show to have opened and closed since.
pub fn closed(case: &Case<'_>, loads: &Loads<'_>, open: Option<&Window>) -> Vec<Window> {
    let seen = case.prior.map_or(Time::default(), |prior| prior.seen_at);
    let mut closed = case.prior.map_or(Vec::new(), |prior| prior.closed.clone());
    let mut accounted = seen;
    let left_open = case.prior.and_then(|prior| prior.window.as_ref());
    if let Some(old) = left_open.filter(|old| open.is_none_or(|open| open.id != old.id)) {
        let reloadable = is_reloadable(case, old);
        let restart = (loads.started > seen).then_some((loads.started, Ending::Restart));
        let load = next_load(loads, seen, reloadable)
            .filter(|(at, _)| *at > seen)
            .or(restart)
            .or_else(|| last_reread(case, loads, old))
            .or((reloadable && loads.loaded > seen).then_some((loads.loaded, Ending::Reload)));
        let (end, ending) = load.unwrap_or_else(|| {
            let written = suspects::after(case.own, |_| seen).into_iter();
            // An added file is reverted by removing it, which only its folder's mtime shows.
            let gone = |path: &&String| case.file(path).is_none();
            let emptied = case.own.folders.iter().filter(|folder| {
                (old.paths.iter().filter(gone)).any(|path| path.starts_with(&folder.path))
            });
            let emptied = emptied.map(|folder| folder.times.mtime);
            let written = written.map(|suspect| suspect.at).chain(emptied);
            let reverted = written
                .filter(|&at| seen < at && at <= case.facts.until)
                .max();
            let was_set = (case.was_value_set()).unwrap_or_else(|| !is_put_back(case, old));
            match reverted {
                // Loading into the kernel by hand leaves no evidence.
                _ if case.probe.is_kernel() && (reverted.is_none() || was_set) => {
                    (case.facts.now, Ending::Reload)
                }
                // One file was reverted, and a reload then applied the others.
                Some(at) if at < loads.loaded => (loads.loaded, Ending::Reload),
                // Old workers hid this load from the last scan, and left at an unknown time.
                None if reloadable && case.prior.is_some_and(|it| loads.is_new_to(it)) => {
                    (case.facts.now, Ending::Reload)
                }
                _ => (reverted.unwrap_or(case.facts.now), Ending::Revert),
            }
        });
        closed.push(close(old.clone(), seen, end, ending));
        accounted = end;
    }

    let first = loads.runs.first().map_or(loads.started, |run| run.start);
    let untouched = |path: &String| {
        let now = case
            .own
            .files
            .iter()
            .find(|f| f.path == *path)
            .and_then(|f| f.content.as_ref());
        let snapshots = case
            .prior
            .iter()
            .flat_map(|prior| [&prior.at_load, &prior.at_start]);
        let then = snapshots
            .filter_map(|snapshot| snapshot.files.get(path))
            .next();
        now.zip(then).is_some_and(|(now, then)| same(now, then))
    };
    // Until the first load after the last scan, that scan's list of files is what was loaded.
    let listed = case.prior.map(|p| &p.at_load).filter(|list| list.complete);
    let holds_until = next_load(loads, seen, true).map(|(at, _)| at);
    let never_loaded = |suspect: &suspects::Suspect| {
        let applies = suspect.role.is_reloaded() && Some(suspect.at) <= holds_until;
        listed.filter(|_| applies).is_some_and(|list| {
            let mut within = (list.files.keys()).filter(|path| path.starts_with(&suspect.path));
            match suspect.by_folder {
                true if suspect.kind != ChangeKind::Removed => false,
                true => within.all(|path| case.file(path).is_some()),
                false => {
                    !list.files.contains_key(&suspect.path)
                        && case.file(&suspect.path).is_some_and(|file| !file.optional)
                        && !is_drop_in(case, &suspect.path)
                }
            }
        })
    };
    let mut by_end: BTreeMap<(Time, Ending), Vec<suspects::Suspect>> = BTreeMap::new();
    let mut written = suspects::after(case.own, |_| first.max(accounted) + SLACK);
    written.retain(|suspect| !never_loaded(suspect) && !was_never_seen(case, suspect));
    for suspect in written {
        // The process may write such a file itself, and then it never differed.
        let covered = case
            .own
            .files
            .iter()
            .any(|f| f.covered && f.path == suspect.path);
        let end = next_load(loads, suspect.at, suspect.role.is_reloaded()).filter(|_| !covered);
        // A service that notices a change at once was never stale.
        let reread = case
            .reread(loads, &suspect.path, suspect.at)
            .map(|it| it.at);
        let reread = reread.filter(|at| *at > suspect.at + TimeDelta::seconds(1));
        let end = end.or(reread.map(|at| (at, Ending::Reload)));
        // A change inside the open window has not ended, even if there was a load since.
        let end =
            end.filter(|(end, _)| open.is_none_or(|open| *end <= open.earliest_start + SLACK));
        if let Some(end) = end.filter(|_| !suspect.doubtful && !untouched(&suspect.path)) {
            by_end.entry(end).or_default().push(suspect);
        }
    }
    for ((end, ending), suspects) in by_end {
        let start = suspects.iter().map(|s| s.at).min().unwrap_or(end);
        let Some(run) = loads.run_at(start) else {
            continue;
        };
        let reloadable = suspects.iter().all(|suspect| suspect.role.is_reloaded());
        let earlier = run
            .reloads
            .iter()
            .copied()
            .filter(|load| reloadable && *load + SLACK < start);
        let earliest = earlier.max().unwrap_or(run.start).max(accounted);
        // A reload by signal leaves no trace once a later load has followed it.
        let mut first = suspects.iter().filter(|suspect| suspect.at == start);
        let unseen = first.any(|suspect| suspect.role.is_reloaded()) && case.can_reload();
        let paths = suspects
            .iter()
            .map(|suspect| suspect.path.clone())
            .collect();
        let window = new(case, earliest, start, paths);
        closed.push(close(window, if unseen { start } else { end }, end, ending));
    }
    closed.drain(..closed.len().saturating_sub(KEPT));
    closed
}

/// The closed windows of a service that no longer runs.
pub fn after_stop(case: &Case<'_>) -> Vec<Window> {
    let Some(prior) = case.prior else {
        return Vec::new();
    };
    let stopped = case.own.unit.as_ref().and_then(|unit| unit.stopped_at);
    // systemd prints whole seconds.
    let end = stopped
        .map(|at| at + TimeDelta::seconds(1))
        .filter(|at| *at > prior.seen_at);
    let end = end.unwrap_or(case.facts.now).min(case.facts.now);
    let ended = prior
        .window
        .iter()
        .map(|old| close(old.clone(), prior.seen_at, end, Ending::Stop));
    prior.closed.iter().cloned().chain(ended).collect()
}

/// When the service loaded the last of the window's watched files.
fn last_reread(case: &Case<'_>, loads: &Loads<'_>, window: &Window) -> Option<(Time, Ending)> {
    let changed = suspects::after(case.own, |_| loads.started).into_iter();
    let own = changed.filter(|suspect| window.paths.contains(&suspect.path));
    let rereads = own.filter_map(|suspect| case.reread(loads, &suspect.path, suspect.at));
    Some((rereads.map(|it| it.at).max()?, Ending::Reload))
}
