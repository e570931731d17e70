//! Records what each probe's facts depend on: the paths that it looked at, and the commands whose
//! output it used. A repeat scan checks these, and reads the service again only if one has changed.
//!
//! Paths are recorded by [`super::fs::Fs`]. A command is assumed to give a live value that cannot be
//! asked for again, so its probe is read in every scan. The functions here wrap the code for which
//! more is known.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use chrono::TimeDelta;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::stat::{Stat, Way};
use super::view::View;
use crate::model::Time;

/// When a change to something makes the earlier facts useless.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Matters {
    #[default]
    Never,
    /// Only while the probe has a finding that is not clean.
    WhileOpen,
    Always,
}

#[derive(Clone)]
struct Scope {
    /// `None` for what all probes depend on.
    probe: Option<Arc<str>>,
    paths: Matters,
    commands: Matters,
    may_repeat: bool,
    counters: &'static [&'static str],
    is_guessing: bool,
}

tokio::task_local! {
    static SCOPE: Scope;
}

fn scope() -> Scope {
    SCOPE.try_with(Scope::clone).unwrap_or(Scope {
        probe: None,
        paths: Matters::Always,
        commands: Matters::Always,
        may_repeat: false,
        counters: &[],
        is_guessing: false,
    })
}

fn within<F: Future>(
    work: F,
    change: impl FnOnce(&mut Scope),
) -> tokio::task::futures::TaskLocalFuture<Scope, F> {
    let mut scope = scope();
    change(&mut scope);
    SCOPE.scope(scope, work)
}

/// Only this probe depends on what `work` asks.
pub fn of_probe<F: Future>(name: &str, work: F) -> impl Future<Output = F::Output> + use<F> {
    within(work, |scope| scope.probe = Some(name.into()))
}

/// The output of the commands follows from the recorded paths, the processes and the units' states.
pub fn derived<F: Future>(work: F) -> impl Future<Output = F::Output> {
    within(work, |scope| scope.commands = Matters::Never)
}

/// The commands show whether a change was loaded. They cannot make a clean service stale while its
/// files and processes are unchanged.
pub fn evidence<F: Future>(work: F) -> impl Future<Output = F::Output> {
    within(work, |scope| {
        scope.commands = scope.commands.min(Matters::WhileOpen);
    })
}

/// As [`evidence`], and the same holds for the paths, which are log files.
pub fn logs<F: Future>(work: F) -> impl Future<Output = F::Output> {
    within(work, |scope| {
        scope.commands = scope.commands.min(Matters::WhileOpen);
        scope.paths = Matters::WhileOpen;
    })
}

/// The paths are guessed from a host's text, so the name of one that does not exist may be a secret.
pub fn guessing<F: Future>(work: F) -> impl Future<Output = F::Output> {
    within(work, |scope| scope.is_guessing = true)
}

/// If `is_safe`, the scripts are stored, and a later scan runs them to compare their output. They
/// must hold no secret, and be safe to run while the recorded paths and processes are unchanged.
pub fn repeatable<F: Future>(is_safe: bool, work: F) -> impl Future<Output = F::Output> {
    within(work, move |scope| scope.may_repeat = is_safe)
}

/// The scripts print counters, in the lines that start with one of `counters`. The facts may depend
/// only on whether the first number in such a line is zero.
pub fn with_counters<F: Future>(
    counters: &'static [&'static str],
    work: F,
) -> impl Future<Output = F::Output> {
    within(work, move |scope| scope.counters = counters)
}

/// A question that a later scan can ask again.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Command {
    /// A script, and the starts of the lines that hold counters. See [`with_counters`].
    Script(String, Vec<String>),
    /// The text of a file whose times do not show a change, such as one in `/proc/sys`.
    Read(View, String),
    Journal(String),
    UnitJournal(String),
}

/// What one probe depends on, each with the hash of its answer.
#[derive(Debug, Default)]
pub struct Dependencies {
    /// A path that ends in `/` stands for the entries of a folder.
    pub paths: BTreeMap<View, HashMap<String, (u64, Matters)>>,
    pub commands: BTreeMap<Command, (u64, Matters)>,
    /// How much the most important thing matters that a later scan cannot check.
    pub uncheckable: Matters,
    /// The probes that add to its facts, or to whose facts it adds.
    pub read_with: BTreeSet<String>,
    /// The ways that are in `paths`, by their address. They are kept so that no other gets that address.
    ways: HashMap<(usize, Matters), Way>,
}

impl Dependencies {
    /// An answer that changed during this scan cannot be compared with a later one.
    fn merge(known: &mut (u64, Matters), new: (u64, Matters), uncheckable: &mut Matters) {
        known.1 = known.1.max(new.1);
        if known.0 != new.0 {
            *uncheckable = known.1.max(*uncheckable);
        }
    }
}

pub struct Trace {
    /// The host's clock when the scan began.
    now: Time,
    pub by_probe: HashMap<Option<Arc<str>>, Dependencies>,
}

impl Trace {
    pub fn new(now: Time) -> Self {
        let by_probe = HashMap::default();
        Self { now, by_probe }
    }

    /// `stat` is `None` for a path that does not exist.
    pub(super) fn path(&mut self, view: &View, path: &str, stat: Option<&Stat>) {
        let is_racy = stat.is_some_and(|stat| self.is_racy(path, stat));
        self.add_path(view, path, (!is_racy).then(|| identity(path, stat)));
    }

    /// The links and folders on the way to a path. Most were recorded for an earlier path.
    pub(super) fn way(&mut self, view: &View, way: &Way) {
        let scope = scope();
        let own = self.by_probe.entry(scope.probe).or_default();
        let address = (Arc::as_ptr(way).addr(), scope.paths);
        if own.ways.insert(address, way.clone()).is_some() {
            return;
        }
        let known = own.paths.get(view);
        let is_known = |path: &str| {
            known
                .and_then(|it| it.get(path))
                .is_some_and(|it| it.1 >= scope.paths)
        };
        for (path, stat) in Vec::from_iter(way.iter().filter(|(path, _)| !is_known(path))) {
            self.path(view, path, Some(stat));
        }
    }

    /// A folder's times show when an entry appears, so the entry itself need not be asked for.
    pub(super) fn missing(&mut self, view: &View, path: &str, (folder, stat): (&str, &Stat)) {
        // `way` has recorded every folder.
        if !stat.is_folder() {
            self.path(view, folder, Some(stat));
        }
        match has_times(folder, stat) {
            true => {}
            false if scope().is_guessing && !is_invented(folder) => {
                self.path(view, &format!("{folder}/."), Some(stat));
            }
            false => self.path(view, path, None),
        }
    }

    /// A link in `/proc/PID`. Unlike [`Self::path`], it does not assume that the link stays the same.
    pub(super) fn process_link(&mut self, view: &View, path: &str, stat: Option<&Stat>) {
        self.add_answer(view, path, Some(identity(path, stat)));
    }

    pub(super) fn read_together(&mut self, first: &str, second: &str) {
        for (probe, other) in [(first, second), (second, first)] {
            let own = self.by_probe.entry(Some(probe.into())).or_default();
            own.read_with.insert(other.to_owned());
        }
    }

    pub(super) fn listing(&mut self, view: &View, folder: &str, entries: &BTreeMap<String, Stat>) {
        let path = format!("{folder}/");
        let is_racy = |stat: &Stat| !stat.is_folder() && self.is_racy(&path, stat);
        let answer = (!entries.values().any(is_racy)).then(|| entries_identity(&path, entries));
        self.add_path(view, &path, answer);
    }

    /// A path that could not be looked at.
    pub(super) fn hidden(&mut self, view: &View, path: &str) {
        self.add_path(view, path, None);
    }

    fn add_path(&mut self, view: &View, path: &str, answer: Option<u64>) {
        if !is_of_a_process(path) {
            self.add_answer(view, path, answer);
        }
    }

    fn add_answer(&mut self, view: &View, path: &str, answer: Option<u64>) {
        let scope = scope();
        let own = self.by_probe.entry(scope.probe).or_default();
        let Some(answer) = answer else {
            own.uncheckable = own.uncheckable.max(scope.paths);
            return;
        };
        if !own.paths.contains_key(view) {
            own.paths.insert(view.clone(), HashMap::default());
        }
        let paths = own.paths.get_mut(view).expect("it was just added");
        match paths.get_mut(path) {
            Some(known) => Dependencies::merge(known, (answer, scope.paths), &mut own.uncheckable),
            None => drop(paths.insert(path.to_owned(), (answer, scope.paths))),
        }
    }

    pub(super) fn script(&mut self, script: &str, status: i32, text: &str) {
        let scope = scope();
        // The output of a command that timed out or was killed follows from nothing.
        if matches!(status, 124 | 129..255) {
            let own = self.by_probe.entry(scope.probe).or_default();
            own.uncheckable = own.uncheckable.max(scope.paths);
        } else if scope.may_repeat {
            let counters = Vec::from_iter(scope.counters.iter().map(|it| it.to_string()));
            let answer = (status, without_counts(text, &counters));
            self.command(Command::Script(script.to_owned(), counters), answer);
        } else {
            self.uncheckable();
        }
    }

    /// The text of a file whose times do not show a change.
    pub(super) fn text(&mut self, view: &View, path: &str, text: Option<&String>) {
        let command = Command::Read(view.clone(), path.to_owned());
        self.add_command(command, (hash(text), scope().paths));
    }

    pub(super) fn command(&mut self, command: Command, answer: impl Hash) {
        match scope().commands {
            Matters::Never => {}
            matters => self.add_command(command, (hash(answer), matters)),
        }
    }

    fn add_command(&mut self, command: Command, new: (u64, Matters)) {
        let own = self.by_probe.entry(scope().probe).or_default();
        let known = own.commands.entry(command).or_insert(new);
        Dependencies::merge(known, new, &mut own.uncheckable);
    }

    /// A question that a later scan cannot ask again.
    pub(super) fn uncheckable(&mut self) {
        let scope = scope();
        let own = self.by_probe.entry(scope.probe).or_default();
        own.uncheckable = own.uncheckable.max(scope.commands);
    }

    /// Whether a second change could leave the same ctime. The kernel's clock for files moves in
    /// steps of up to 10 ms, and some file systems keep only whole seconds.
    fn is_racy(&self, path: &str, stat: &Stat) -> bool {
        let ctime = stat.times.ctime;
        let step = if ctime.millis() % 1000 == 0 { 2000 } else { 20 };
        has_times(path, stat) && ctime + TimeDelta::milliseconds(step) >= self.now
    }
}

/// The value is the same only within one build of confgap, which is all that a repeat scan needs.
pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Ends each line that starts with one of `counters` at its first number, which becomes 0 or 1.
pub(super) fn without_counts<'a>(text: &'a str, counters: &[String]) -> Cow<'a, str> {
    if counters.is_empty() {
        return text.into();
    }
    let mut steady = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let is_counter = counters.iter().any(|start| line.starts_with(start));
        match is_counter.then(|| line.find(|c: char| c.is_ascii_digit())) {
            Some(Some(at)) if line[at..].starts_with('0') => steady.extend([&line[..at], "0\n"]),
            Some(Some(at)) => steady.extend([&line[..at], "1\n"]),
            _ => steady += line,
        }
    }
    steady.into()
}

/// Whether the path describes a process. It then stays the same for as long as that process runs.
/// The network's tables and the files that are reached through the process do not.
pub(super) fn is_of_a_process(path: &str) -> bool {
    let Some((pid, rest)) =
        (path.strip_prefix("/proc/")).map(|it| it.split_once('/').unwrap_or((it, "")))
    else {
        return false;
    };
    let leads_on = ["net/", "root/", "cwd/"]
        .iter()
        .any(|it| rest.starts_with(it));
    pid.parse::<u32>().is_ok() && (!leads_on || rest == "root/.")
}

/// Whether the path's times change with its content, and only then. The kernel invents those in
/// `/proc` and `/sys`, and every login changes the folders of `/run`. A folder's times count
/// all the same if its path ends in `/.`.
pub(super) fn has_times(path: &str, stat: &Stat) -> bool {
    match stat.is_folder() {
        _ if is_invented(path) => false,
        _ if path.ends_with("/.") => true,
        true => {
            !is_in(path, "/run") && !is_in(path, "/dev") && !matches!(path, "/tmp" | "/var/tmp")
        }
        false => stat.is_regular() || stat.is_link(),
    }
}

fn is_in(path: &str, folder: &str) -> bool {
    (path.strip_prefix(folder)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A hash of what must stay the same about a path. It leaves out the access time.
pub(super) fn identity(path: &str, stat: Option<&Stat>) -> u64 {
    hash(stat.map(|stat| {
        let times = (stat.size, stat.times.mtime, stat.times.ctime);
        (place(path, stat), has_times(path, stat).then_some(times))
    }))
}

fn is_invented(path: &str) -> bool {
    is_in(path, "/proc") || is_in(path, "/sys")
}

/// What tells one file or folder from another, whatever it holds.
fn place<'a>(path: &str, stat: &'a Stat) -> impl Hash + use<'a> {
    let inode = (!is_invented(path)).then_some((stat.id, stat.times.birth));
    (stat.mode, stat.uid, stat.gid, inode, &stat.target)
}

/// A change inside one of the folders in a listing does not change that listing.
pub(super) fn entries_identity(folder: &str, entries: &BTreeMap<String, Stat>) -> u64 {
    let entry = |(name, stat): (_, &Stat)| match stat.is_folder() {
        true => (name, hash(place(folder, stat))),
        false => (name, identity(folder, Some(stat))),
    };
    hash(Vec::from_iter(entries.iter().map(entry)))
}

/// The positions of the journal's entries, since journalctl prints their fields in a random order.
/// `unit` picks the entries about one unit, from an answer that several units share.
pub(super) fn cursors<'a>(journal: &'a str, unit: Option<&str>) -> Vec<Option<&'a str>> {
    let name = unit.map(|unit| serde_json::Value::from(unit).to_string());
    let cursor = |line: &'a str| line.split_once("\"__CURSOR\"")?.1.split('"').nth(1);
    let own = (journal.lines()).filter(|line| name.iter().all(|name| line.contains(name)));
    own.map(cursor).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_shows_only_whether_it_is_zero() {
        let steady = |text| without_counts(text, &["stat_".to_owned()]).into_owned();
        let first = steady("port:6379\nstat_é:calls=7,usec=0,failed=0\n");
        assert_eq!(
            first,
            steady("port:6379\nstat_é:calls=120,usec=3,failed=0\n")
        );
        assert_ne!(first, steady("port:6379\nstat_é:calls=0,usec=3,failed=0\n"));
        assert_ne!(
            first,
            steady("port:6380\nstat_é:calls=7,usec=0.50,failed=0\n")
        );
    }

    #[tokio::test]
    async fn a_command_that_did_not_finish_is_not_taken_as_derived() {
        for (status, expected) in [
            (1, Matters::Never),
            (255, Matters::Never),
            (124, Matters::Always),
            (137, Matters::Always),
        ] {
            let mut trace = Trace::new(Time::default());
            derived(async { trace.script("nginx -V", status, "") }).await;
            assert_eq!(trace.by_probe[&None].uncheckable, expected, "{status}");
        }
    }
}
