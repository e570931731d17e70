//! Takes paths and patterns, and gives a host's files through a cache. It follows links step by
//! step, so that each step's times are known and no link leads out of a container's root.

mod tree;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use chrono::TimeDelta;
use foldhash::{HashMap, HashSet};
use futures::future::join_all;

use super::batch::{Answers, Batch};
use super::bytes::quote;
use super::rounds::{Remote, SharedAnswers};
use super::stat::{Stat, Way};
use super::trace;
use super::view::{ENTER, READ, View};
use crate::budget;
use crate::model::{Time, Times};
use crate::probe::{file_glob, has_wildcard, name_matches};
use tree::{Closed, Tree};

const MAX_LINKS: usize = 40;
/// A path within these limits is not charged to the memory budget: its source already was.
const USUAL_PATH_BYTES: usize = 256;
const USUAL_STEPS: usize = 10;
/// The memory that following one match of a pattern takes.
const MATCH_WEIGHT: usize = 1024;
const MAX_RECURSION: usize = 8;
/// Reading a file with `O_NOATIME` takes processes of its own on the host.
const MAX_ACCESS_TIMES_KEPT: usize = 64;
/// systemd puts an empty folder over this one for the shell of the read-only sudo rule.
const CREDENTIALS: &str = "/run/credentials";
pub const MAX_FILE_BYTES: usize = 8 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lookup {
    Found(Stat),
    Missing,
    /// The path may or may not exist.
    Hidden,
}

/// The result of following every link in a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolved {
    /// The path without links. For a missing file, it ends at the first part that is missing.
    pub real: String,
    pub end: Lookup,
    /// Each link and folder that was passed.
    pub way: Way,
}

impl Resolved {
    pub fn stat(&self) -> Option<&Stat> {
        match &self.end {
            Lookup::Found(stat) => Some(stat),
            _ => None,
        }
    }

    /// Whether resolving stopped because there were too many links.
    pub fn loops(&self) -> bool {
        let links = self.way.iter().filter(|(_, stat)| stat.is_link());
        self.end == Lookup::Hidden && links.count() >= MAX_LINKS
    }

    pub fn is_private_to(&self, uid: u32) -> bool {
        let mut all = self.way.iter().map(|(_, stat)| stat).chain(self.stat());
        all.all(|stat| stat.is_private_to(uid))
    }
}

/// A folder that a pattern picks from.
#[derive(Debug, Clone)]
pub struct Picked {
    /// The folder's path as the pattern spells it.
    pub path: String,
    pub pattern: String,
    pub folder: Resolved,
    /// `None` when it cannot be listed.
    pub entries: Option<Listing>,
}

pub type Listing = Arc<BTreeMap<String, Stat>>;

#[derive(Default)]
struct Cache {
    tree: Tree,
    /// The listings that were asked for and are not in the tree yet.
    pending: HashMap<String, SharedAnswers>,
    /// Files below /proc, which several parts of a scan ask for.
    of_processes: HashMap<String, Option<String>>,
    /// See [`Fs::lstat_once`].
    stats: HashMap<String, Option<Stat>>,
    /// See [`Fs::read_ahead`].
    texts: HashMap<String, String>,
}

#[derive(Clone)]
pub struct Fs<'a> {
    remote: &'a Remote,
    pub view: View,
    cache: Arc<Mutex<Cache>>,
    access_times_kept: Arc<Mutex<HashSet<String>>>,
    /// If set, only the access times of the files on these paths that changed after this time are kept.
    keeps_only: Option<Arc<(Vec<String>, Time)>>,
}

/// The text before and after the last slash. For so short a text, a loop is quicker than a search.
fn split_last(path: &str) -> Option<(&str, &str)> {
    let at = path.bytes().rposition(|byte| byte == b'/')?;
    Some((&path[..at], &path[at + 1..]))
}

pub fn parent(path: &str) -> &str {
    match split_last(path) {
        Some(("", _)) | None => "/",
        Some((parent, _)) => parent,
    }
}

pub fn file_name(path: &str) -> &str {
    split_last(path).map_or(path, |(_, name)| name)
}

pub fn join(base: &str, path: &str) -> String {
    budget::spend((base.len() + path.len()).saturating_sub(USUAL_PATH_BYTES));
    match path.starts_with('/') {
        true => path.to_owned(),
        false => [base.trim_end_matches('/'), "/", path].concat(),
    }
}

impl<'a> Fs<'a> {
    pub fn new(remote: &'a Remote, view: View) -> Self {
        Self {
            remote,
            view,
            cache: Arc::default(),
            access_times_kept: Arc::default(),
            keeps_only: None,
        }
    }

    /// Keeping an access time takes processes on the host, so it is done only where it is evidence.
    pub fn keeping_access_times(self, below: Vec<String>, changed_after: Time) -> Self {
        let keeps_only = Some(Arc::new((below, changed_after)));
        Self { keeps_only, ..self }
    }

    pub fn keeping_no_access_time(self) -> Self {
        self.keeping_access_times(Vec::new(), Time::default())
    }

    /// Its reads then use up nothing of the others' [`MAX_ACCESS_TIMES_KEPT`].
    pub fn with_own_limit_on_access_times(mut self) -> Self {
        self.access_times_kept = Arc::default();
        self
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs lstat on each path, without the cache. The kernel follows links before the last part.
    pub async fn lstat(&self, paths: &[String]) -> Vec<Option<Stat>> {
        let answers = (self.remote.batch(&self.view, Batch::Stat, paths.to_vec())).await;
        let stat = |path: &String| Stat::parse(answers.get(&["S", path].concat())?);
        let stats = Vec::from_iter(paths.iter().map(stat));
        self.remote.record(|trace| {
            let pairs = paths.iter().zip(&stats);
            pairs.for_each(|(path, stat)| trace.path(&self.view, path, stat.as_ref()));
        });
        stats
    }

    /// As [`Self::lstat`], but a path that was asked for in this way before is not asked for again.
    pub async fn lstat_once(&self, paths: &[String]) -> Vec<Option<Stat>> {
        let mut new = paths.to_vec();
        new.retain(|path| !self.cache().stats.contains_key(path));
        let found = self.lstat(&new).await;
        let stats = &mut self.cache().stats;
        stats.extend(new.into_iter().zip(found));
        paths.iter().map(|path| stats[path].clone()).collect()
    }

    /// Makes a repeat scan check that the process still has the namespaces that it was inspected in.
    pub async fn record_namespaces(&self, pid: u32) {
        let paths = ["user", "mnt"].map(|kind| format!("/proc/{pid}/ns/{kind}"));
        let stats = self.lstat_once(&paths).await;
        self.remote.record(|trace| {
            let pairs = paths.iter().zip(&stats);
            pairs.for_each(|(path, stat)| trace.process_link(&self.view, path, stat.as_ref()));
        });
    }

    /// Fills the cache for `paths`, and for the entries of `folder`.
    async fn fetch(&self, paths: Vec<String>, folder: Option<&str>) {
        let words = paths.iter().cloned().chain(folder.map(listing_word));
        let answers = self.remote.batch(&self.view, Batch::Stat, words.collect());
        self.keep(&*answers.await, paths, folder);
    }

    /// A second caller shares the answer, even if it comes before the first one has kept it.
    async fn fetch_listing(&self, folder: &str) {
        let known = self.cache().pending.get(folder).cloned();
        let start = || self.remote.start_listing(&self.view, listing_word(folder));
        let Some(pending) = known.or_else(start) else {
            return self.fetch(Vec::new(), Some(folder)).await;
        };
        self.cache().pending.insert(folder.into(), pending.clone());
        match pending.await {
            Ok(answers) => self.keep(&answers, Vec::new(), Some(folder)),
            // The session has failed, and no fact may be built on that.
            Err(_) => std::future::pending().await,
        }
        self.cache().pending.remove(folder);
    }

    fn keep(&self, answers: &Answers, paths: Vec<String>, folder: Option<&str>) {
        let whole = answers.contains_key("S/.");
        // The keys are sorted, so any that start with R or X are at one end.
        let mut ends = answers
            .first_key_value()
            .into_iter()
            .chain(answers.last_key_value());
        let has_closed = ends.any(|(key, _)| !key.starts_with('S'));
        let closed = |path: &str, word: &str, stat: &Stat| {
            let says = |kind: &str| has_closed && answers.contains_key(&[kind, word].concat());
            let by_mode = self.closed_by_mode(path, stat);
            Closed {
                to_entering: says("X") || by_mode.to_entering,
                to_listing: says("R") || by_mode.to_listing,
            }
        };
        let (tree, mut key) = (&mut self.cache().tree, String::new());
        for path in paths {
            // Many callers ask for the same path in one round.
            if tree.get(&path).is_some() {
                continue;
            }
            key.clear();
            key.extend(["S", &path]);
            let lookup = match answers.get(&key) {
                Some(record) => Stat::parse(record).map_or(Lookup::Hidden, Lookup::Found),
                None if whole => Lookup::Missing,
                None => Lookup::Hidden,
            };
            if let Lookup::Found(stat) = &lookup {
                tree.close(&path, closed(&path, &path, stat));
            }
            tree.insert(&path, lookup);
        }
        let Some(folder) = folder.filter(|it| tree.listing(it).is_none()) else {
            return;
        };
        let mut entries = Vec::new();
        let prefix = format!("S{}", listing_word(folder));
        let below = answers.range(prefix.clone()..);
        let below = below.map_while(|(key, it)| Some((key, key.strip_prefix(&prefix)?, it)));
        for (key, name, record) in below.filter(|(_, name, _)| *name != "." && !name.contains('/'))
        {
            if let Some(stat) = Stat::parse(record) {
                let path = join(folder, name);
                tree.close(&path, closed(&path, &key[1..], &stat));
                tree.insert(&path, Lookup::Found(stat.clone()));
                entries.push((name.to_owned(), stat));
            }
        }
        tree.insert_listing(
            folder,
            whole.then(|| Arc::new(BTreeMap::from_iter(entries))),
        );
    }

    /// The shell of the read-only sudo rule can enter every folder, so it reports none as closed.
    fn closed_by_mode(&self, path: &str, stat: &Stat) -> Closed {
        let applies = self.remote.read_only_login.is_some() && stat.is_folder();
        let is_covered = path == CREDENTIALS && self.view.root_of.is_none();
        Closed {
            to_entering: applies && (is_covered || self.view.denies(stat, ENTER)),
            to_listing: applies && self.view.denies(stat, READ),
        }
    }

    /// False if the view's user may not read the file, and the shell would read it all the same.
    async fn may_read(&self, path: &str) -> bool {
        // A path in /proc that was never looked up comes from the collector, and not from a config.
        if !self.view.by_mode || (path.starts_with("/proc/") && self.known(path).is_none()) {
            return true;
        }
        let found = self.resolve(path).await;
        (found.stat()).is_some_and(|stat| !self.view.denies(stat, READ))
    }

    /// Fills the cache in one round, following no link. A path that ends in `/` is listed too.
    pub async fn prefetch(&self, paths: &[String]) {
        let wanted = self.cache().tree.unknown_on_the_way_to(paths);
        let folders = paths.iter().filter_map(|path| path.strip_suffix('/'));
        let folders = folders.filter(|folder| self.cache().tree.listing(folder).is_none());
        futures::join!(
            self.fetch(wanted, None),
            // A folder's own stat also tells whether it can be listed.
            join_all(folders.map(|folder| self.fetch(vec![folder.into()], Some(folder)))),
        );
    }

    /// The cached metadata of a path that has no links.
    pub fn known(&self, real: &str) -> Option<Stat> {
        match self.cache().tree.get(real) {
            Some(Lookup::Found(stat)) => {
                (self.remote).record(|trace| trace.path(&self.view, real, Some(stat)));
                Some(stat.clone())
            }
            _ => None,
        }
    }

    pub async fn resolve(&self, path: &str) -> Resolved {
        self.follow(path, false).await
    }

    /// As `resolve`, for a path that will be listed if it is a folder. That saves the listing's round,
    /// except in another root, where a link that is not known yet could lead to one of the host's folders.
    pub async fn resolve_to_list(&self, path: &str) -> Resolved {
        self.follow(path, self.view.root_of.is_none()).await
    }

    async fn follow(&self, path: &str, lists: bool) -> Resolved {
        loop {
            let wanted = self.cache().tree.walk(path);
            match wanted {
                Ok(resolved) => {
                    budget::spend(256 * resolved.way.len().saturating_sub(USUAL_STEPS));
                    self.record(&resolved);
                    return resolved;
                }
                Err(wanted) => {
                    // If the last one turns out to be a link or behind one, its entries are never used.
                    let folder = wanted.last().filter(|_| lists).cloned();
                    self.fetch(wanted, folder.as_deref()).await;
                }
            }
        }
    }

    fn record(&self, Resolved { real, end, way }: &Resolved) {
        let cache = self.cache();
        self.remote.record(|trace| {
            trace.way(&self.view, way);
            match (end, cache.tree.get(parent(real))) {
                (Lookup::Found(stat), _) => trace.path(&self.view, real, Some(stat)),
                (Lookup::Missing, Some(Lookup::Found(folder))) => {
                    trace.missing(&self.view, real, (parent(real), folder));
                }
                _ => trace.hidden(&self.view, real),
            }
        });
    }

    /// A file's text follows from its times, if those were read and change with it.
    fn record_text(&self, batch: Batch, path: &str, text: Option<&String>) {
        let has_times = (self.known(path)).is_some_and(|stat| trace::has_times(path, &stat));
        self.remote.record(|trace| match batch {
            _ if has_times || trace::is_of_a_process(path) => {}
            Batch::Read => trace.text(&self.view, path, text),
            _ => trace.hidden(&self.view, path),
        });
    }

    pub async fn exists(&self, path: &str) -> bool {
        self.resolve(path).await.stat().is_some()
    }

    /// The entries of a folder whose path has no links.
    pub async fn list(&self, real: &str) -> Option<Listing> {
        if self.cache().tree.listing(real).is_none() {
            self.fetch_listing(real).await;
        }
        let listing = self.cache().tree.listing(real).cloned().flatten();
        self.remote.record(|trace| match &listing {
            Some(entries) => trace.listing(&self.view, real, entries),
            None => trace.hidden(&self.view, real),
        });
        listing
    }

    /// The paths that match `pattern` in the order of glob(3), and the folders they were picked
    /// from. A part `**` stands for any depth of folders.
    pub async fn glob(&self, pattern: &str) -> (Vec<String>, Vec<Picked>) {
        let parts: Vec<&str> = pattern.split('/').filter(|p| !p.is_empty()).collect();
        let (mut found, mut picked) = (Vec::new(), Vec::new());
        let mut open = vec![(String::new(), 0, 0)];
        while !open.is_empty() {
            let mut wild = Vec::new();
            for (mut path, mut at, depth) in open.drain(..) {
                while let Some(part) = parts.get(at).filter(|part| !has_wildcard(part)) {
                    budget::spend(part.len());
                    (path, at) = (path + "/" + part, at + 1);
                }
                match at < parts.len() {
                    true => wild.push((path, at, depth)),
                    false => found.push(path),
                }
            }
            let folders = join_all(wild.iter().map(|(path, at, _)| self.pick(path, parts[*at])));
            for (folder, (path, at, depth)) in folders.await.into_iter().zip(&wild) {
                let matcher = file_glob(parts[*at]);
                let recursive = parts[*at] == "**";
                let entries = folder.entries.iter().flat_map(|entries| entries.iter());
                for (name, stat) in entries.filter(|(name, _)| name_matches(&matcher, name)) {
                    let below = format!("{path}/{name}");
                    budget::spend(MATCH_WEIGHT + below.len());
                    if recursive && stat.is_folder() && *depth < MAX_RECURSION {
                        open.push((below, *at, depth + 1));
                    } else if !recursive && (at + 1 == parts.len() || !stat.is_regular()) {
                        open.push((below, at + 1, *depth));
                    }
                }
                match recursive {
                    true => open.push((path.clone(), at + 1, *depth)),
                    false => picked.push(folder),
                }
            }
        }
        found.sort();
        (found, picked)
    }

    async fn pick(&self, path: &str, pattern: &str) -> Picked {
        let path = if path.is_empty() { "/" } else { path };
        let folder = self.resolve_to_list(path).await;
        let entries = match folder.stat() {
            Some(stat) if stat.is_folder() => self.list(&folder.real).await,
            _ => None,
        };
        Picked {
            path: path.to_owned(),
            pattern: pattern.to_owned(),
            folder,
            entries,
        }
    }

    /// Whether a plain read would change an access time that may be evidence. That is so for a
    /// recently changed file that is unread, or whose access time `relatime` would renew.
    fn must_keep_access_time(&self, real: &str) -> bool {
        // The mounts of the read-only sudo rule keep every access time.
        if self.remote.read_only_login.is_some() && self.view.root_of.is_none() {
            return false;
        }
        let (Some((booted, now)), Some(stat)) = (self.remote.clock.get(), self.known(real)) else {
            return false;
        };
        let Times { mtime, ctime, .. } = stat.times;
        let is_evidence = self.keeps_only.as_deref().is_none_or(|(folders, since)| {
            let path = std::path::Path::new(real);
            ctime > *since && folders.iter().any(|folder| path.starts_with(folder))
        });
        let would_move =
            |at: Time| is_evidence && (at <= ctime.max(mtime) || at + TimeDelta::days(1) <= *now);
        if !stat.is_regular() || ctime < *booted || !stat.accessed_at.is_some_and(would_move) {
            return false;
        }
        let mut kept = (self.access_times_kept.lock()).unwrap_or_else(PoisonError::into_inner);
        if kept.len() < MAX_ACCESS_TIMES_KEPT {
            kept.insert(real.to_owned());
        }
        kept.contains(real)
    }

    /// Answers as `batch` would, with `O_NOATIME`.
    async fn keeping_access_time(&self, batch: Batch, real: &str) -> Option<String> {
        let read = format!("head -c {}", MAX_FILE_BYTES + 1);
        let filter = match batch {
            Batch::Hash => "sha256sum".to_owned(),
            Batch::Private => r#"grep -qE "$cg_key_start""#.to_owned(),
            Batch::Public => format!("{read} | cg_without_keys"),
            _ => read,
        };
        let path = quote(&format!("{}{real}", self.view.prefix()));
        let script = match self.remote.read_only_login {
            None if batch == Batch::Read => {
                format!("[ -f {path} ] && [ -r {path} ] && cg_start_keeping_atime {path}")
            }
            None => format!("[ -f {path} ] && [ -r {path} ] && cg_keep_atime {path} | {filter}"),
            // O_NOATIME is refused, but a read through the shell's own read-only mounts is as good.
            Some(_) => {
                let own = quote(real);
                format!(
                    "[ -f {own} ] && [ -r {own} ] && [ {path} -ef {own} ] && cat {own} | {filter}"
                )
            }
        };
        let output = self.remote.script(self.view.enter(&script)).await;
        match batch {
            _ if !output.ok() => None,
            Batch::Hash => output.text.get(..64).map(str::to_owned),
            _ => Some(output.text),
        }
    }

    async fn one(&self, batch: Batch, path: &str) -> Option<String> {
        let is_known = batch == Batch::Read && self.cache().texts.contains_key(path);
        if !is_known && self.must_keep_access_time(path) && self.may_read(path).await {
            let text = trace::derived(self.keeping_access_time(batch, path)).await;
            self.record_text(batch, path, text.as_ref());
            return text;
        }
        self.batched(batch, path).await
    }

    async fn batched(&self, batch: Batch, path: &str) -> Option<String> {
        if !self.may_read(path).await {
            return None;
        }
        if let (Batch::Read, Some(text)) = (batch, self.cache().texts.get(path)) {
            budget::spend(2 * text.len());
            return Some(text.clone());
        }
        let answers = self.remote.batch(&self.view, batch, vec![path.to_owned()]);
        // Many paths may lead to one file, which is sent only once, so charge each copy.
        let answers = trace::derived(answers).await;
        let text = answers.get(path);
        self.record_text(batch, path, text);
        text.inspect(|text| budget::spend(2 * text.len())).cloned()
    }

    /// Reads a regular file's text, up to a little over `MAX_FILE_BYTES`. In another process's
    /// root, the path must have no links.
    pub async fn read(&self, path: &str) -> Option<String> {
        let known = self.cache().of_processes.get(path).cloned();
        if let Some(known) = known {
            self.record_text(Batch::Read, path, known.as_ref());
            return known;
        }
        let text = self.one(Batch::Read, path).await;
        if path.starts_with("/proc/") {
            self.cache()
                .of_processes
                .insert(path.to_owned(), text.clone());
        }
        text
    }

    /// Reads a file whose access time is no evidence, such as a pid file. That takes fewer processes.
    pub async fn read_state(&self, real: &str) -> Option<String> {
        self.batched(Batch::Read, real).await
    }

    /// Keeps what `read` gives for the later calls that read this file.
    pub async fn read_ahead(&self, real: &str, read: impl Future<Output = Option<String>>) {
        if let Some(text) = read.await {
            self.cache().texts.insert(real.to_owned(), text);
        }
    }

    /// The text with the lines of each private key emptied, since keys must not leave the host.
    pub async fn read_without_keys(&self, real: &str) -> Option<String> {
        self.one(Batch::Public, real).await
    }

    /// Saves the round of [`Self::holds_private_key`]. `None` says nothing about this file, since
    /// another file of the same round may be the cause.
    pub async fn try_read_keyless(&self, real: &str) -> Option<String> {
        match self.must_keep_access_time(real) {
            true => None,
            false => self.batched(Batch::Keyless, real).await,
        }
    }

    pub async fn sha256(&self, real: &str) -> Option<String> {
        self.one(Batch::Hash, real).await
    }

    pub async fn holds_private_key(&self, real: &str) -> bool {
        self.one(Batch::Private, real).await.is_some()
    }
}

/// The word with which `Batch::Stat` asks for a folder's entries.
fn listing_word(folder: &str) -> String {
    format!("{}/", if folder == "/" { "/." } else { folder })
}
