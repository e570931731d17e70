//! Takes candidates, and gives the facts of the files that they stand for and of the files that
//! those name. The numbers of files, folders and levels are limited.

use std::collections::HashSet;

use futures::future::join_all;
use futures::join;

use super::candidate::{Candidate, Kind};
use super::follow::named_in;
use super::names::Names;
use super::rules::RULES;

use crate::host::files::{Fetched, Gathered, Reader};
use crate::model::{Gap, JudgedBy, Role};
use crate::probe::dialect::Dialect;
use crate::probe::has_wildcard;
use crate::remote::fs::{Lookup, Picked, Resolved, file_name, join, parent};

const MAX_FILES: usize = 500;
const MAX_FOLDERS: usize = 64;
/// The paths that one level of files may name. Most of them do not exist.
const MAX_CANDIDATES: usize = 2000;
/// A wrapper script, its config, an included file, and a certificate.
const MAX_LEVELS: usize = 4;
/// The levels of folders that are entered below a config folder.
const MAX_DEPTH: usize = 2;
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// A file or a folder of drop-ins that was chosen.
pub struct Chosen {
    pub candidate: Candidate,
    pub resolved: Resolved,
    /// Nothing but a general name speaks for it, so it may be the service's own state.
    pub is_guess: bool,
}

pub struct Search<'a> {
    reader: Reader<'a>,
    names: &'a Names,
    seen: HashSet<String>,
    /// The files that were taken, by their paths without links.
    taken: HashSet<String>,
    folders: usize,
    is_cut_short: bool,
    /// The service was given its main config, so a path in its code is only an unused default.
    pub has_main_config: bool,
    pub gathered: Gathered,
    pub chosen: Vec<Chosen>,
}

/// What one candidate stands for.
#[derive(Default)]
struct Expansion {
    file: Option<Resolved>,
    inside: Vec<Candidate>,
    folders: Vec<Picked>,
}

impl<'a> Search<'a> {
    pub fn new(reader: Reader<'a>, names: &'a Names) -> Self {
        Self {
            reader,
            names,
            seen: HashSet::new(),
            taken: HashSet::new(),
            folders: 0,
            is_cut_short: false,
            has_main_config: false,
            gathered: Gathered::default(),
            chosen: Vec::new(),
        }
    }

    /// Leaves out these paths, and so what only they lead to.
    pub fn skip(&mut self, paths: impl IntoIterator<Item = String>) {
        self.seen.extend(paths);
    }

    pub async fn run(&mut self, mut candidates: Vec<Candidate>) {
        for _ in 0..MAX_LEVELS {
            let files = self.files(candidates).await;
            let fetched = join_all(files.iter().map(|file| self.fetch(file))).await;
            candidates = Vec::new();
            for (file, (fetched, text)) in files.into_iter().zip(fetched) {
                let is_script = text.as_ref().is_some_and(|text| text.starts_with("#!"));
                if file.candidate.kind != Kind::Wrapper || is_script {
                    let text = text.unwrap_or_default();
                    candidates.extend(named_in(
                        &file.candidate,
                        &text,
                        self.names,
                        self.has_main_config,
                    ));
                    self.gathered.add(&self.reader, fetched);
                    self.chosen.push(file);
                }
            }
        }
        if self.is_cut_short {
            let reason = format!(
                "it seems to have over {MAX_FILES} config files or {MAX_FOLDERS} config folders"
            );
            let hint = "write a probe for it, or leave some of them out with --exclude";
            self.gathered.gaps.push(Gap::new(reason, hint));
        }
    }

    /// Replaces each folder and pattern by its files, a level of folders at a time.
    async fn files(&mut self, mut candidates: Vec<Candidate>) -> Vec<Chosen> {
        let mut files = Vec::new();
        for depth in 0..=MAX_DEPTH + 1 {
            candidates.retain(|it| self.is_allowed(it) && self.seen.insert(it.path.clone()));
            self.is_cut_short |= candidates.len() > MAX_CANDIDATES;
            candidates.truncate(MAX_CANDIDATES);
            let may_list = depth <= MAX_DEPTH && self.folders <= MAX_FOLDERS;
            let expanded = join_all(candidates.iter().map(|it| self.expand(it, may_list))).await;
            let mut inside = Vec::new();
            for (candidate, expansion) in candidates.into_iter().zip(expanded) {
                self.folders += expansion.folders.len();
                for folder in &expansion.folders {
                    self.watch_folder(&candidate, folder).await;
                }
                inside.extend(expansion.inside);
                let is_guess = self.is_guess(&candidate);
                files.extend(expansion.file.map(|resolved| Chosen {
                    candidate,
                    resolved,
                    is_guess,
                }));
            }
            candidates = inside;
        }
        // Two paths may lead to one file.
        files.retain(|it| self.taken.insert(it.resolved.real.clone()));
        let room = MAX_FILES.saturating_sub(self.gathered.files.len());
        self.is_cut_short |= files.len() > room || self.folders > MAX_FOLDERS;
        files.truncate(room);
        files
    }

    fn is_allowed(&self, candidate: &Candidate) -> bool {
        let path = &candidate.path;
        let by_rules = match candidate.kind {
            _ if candidate.chosen_by == JudgedBy::Playbook => true,
            Kind::Mounted => true,
            _ if path.is_empty() || RULES.never_paths.matches(path) => false,
            Kind::Main | Kind::Script | Kind::Wrapper => true,
            Kind::Named => !RULES.never_names.matches(file_name(path)),
            Kind::Mentioned | Kind::Likely => !self.names.rules_out(path),
        };
        by_rules && !self.reader.host.excludes(path)
    }

    fn is_guess(&self, Candidate { path, kind, .. }: &Candidate) -> bool {
        let name = file_name(path);
        let kinds = [&RULES.telling_names, &RULES.dotenv_names, &RULES.key_names];
        let is_plain = kinds.iter().any(|kind| kind.matches(name))
            || RULES.holds_only_config(parent(path))
            || self.names.of(path).is_some() && !RULES.data_formats.matches(name);
        matches!(kind, Kind::Mentioned | Kind::Likely) && !is_plain
    }

    async fn expand(&self, candidate: &Candidate, may_list: bool) -> Expansion {
        let (fs, path, kind) = (self.reader.fs, &candidate.path, candidate.kind);
        let mut expansion = Expansion::default();
        let of_playbook = candidate.chosen_by == JudgedBy::Playbook;
        if has_wildcard(file_name(path)) || of_playbook && has_wildcard(path) {
            if may_list && (of_playbook || !has_wildcard(parent(path))) {
                let (mut paths, folders) = fs.glob(path).await;
                paths.retain(|it| !RULES.never_names.matches(file_name(it)));
                expansion.inside = paths.into_iter().map(|path| candidate.at(path)).collect();
                expansion.folders = folders;
            }
            return expansion;
        }
        let found = fs.resolve(path).await;
        let is_taken = match &found.end {
            Lookup::Found(stat) if stat.is_folder() && may_list && self.is_listed(candidate) => {
                return self.list(candidate).await;
            }
            // A program that the config names is a hook, which is run anew each time.
            Lookup::Found(stat) => {
                let is_hook = matches!(kind, Kind::Mentioned | Kind::Likely)
                    && stat.mode & 0o100 != 0
                    && matches!(extension(path), "" | "sh" | "py" | "pl" | "rb" | "js");
                stat.is_regular() && !is_hook
            }
            Lookup::Hidden => true,
            // Any other text that names no file may be a secret, so it must not be reported.
            Lookup::Missing => of_playbook || kind == Kind::Main && RULES.looks_like_config(path),
        };
        expansion.file = is_taken.then_some(found);
        expansion
    }

    fn is_listed(&self, Candidate { path, kind, .. }: &Candidate) -> bool {
        match kind {
            Kind::Script | Kind::Wrapper | Kind::Mounted => false,
            _ if RULES.holds_only_config(path)
                || self.names.is_usual(path) && RULES.is_below_config_root(path) =>
            {
                true
            }
            Kind::Main | Kind::Named => !RULES.data_paths.matches(path),
            Kind::Mentioned => RULES.config_roots.iter().any(|root| root == parent(path)),
            Kind::Likely => !RULES.never_folders.matches(file_name(path)),
        }
    }

    async fn list(&self, folder: &Candidate) -> Expansion {
        let pattern = join(&glob::Pattern::escape(&folder.path), "*");
        let (_, folders) = self.reader.fs.glob(&pattern).await;
        let is_drop_in = RULES.drop_in_folders.matches(&folder.path);
        let holds_only_config = RULES.holds_only_config(&folder.path);
        let entries = folders
            .iter()
            .flat_map(|it| it.entries.iter().flat_map(|all| all.iter()));
        let inside = entries.filter_map(|(name, stat)| {
            let path = join(&folder.path, name);
            let is_own = match folder.chosen_by {
                _ if RULES.never_names.matches(name) => false,
                JudgedBy::Playbook => !name.starts_with('.'),
                _ if !is_drop_in && self.names.is_of_another_program(name) => false,
                _ if stat.is_folder() || RULES.has_config_name(&path) => true,
                _ if holds_only_config => !name.contains('.') || RULES.data_formats.matches(name),
                _ => name.ends_with(".json"),
            };
            let kind = match folder.chosen_by {
                JudgedBy::Playbook => Kind::Named,
                _ => Kind::Likely,
            };
            is_own.then(|| Candidate {
                kind,
                ..folder.at(path)
            })
        });
        Expansion {
            inside: inside.collect(),
            file: None,
            folders,
        }
    }

    /// Notes a folder from which the loss of a file changes the config.
    async fn watch_folder(&mut self, candidate: &Candidate, folder: &Picked) {
        let is_found = folder.folder.stat().is_some();
        if is_found && folder.entries.is_none() || folder.folder.end == Lookup::Hidden {
            self.gathered
                .gaps
                .push(self.reader.unreadable(&folder.path));
        } else if is_found
            && RULES.drop_in_folders.matches(&folder.path)
            && self.seen.insert(format!("{}/", folder.path))
        {
            // Without a pattern from the config, only these names are sure to be loaded.
            let pattern = if folder.pattern == "*" {
                "*.conf"
            } else {
                &folder.pattern
            };
            let picked = Picked {
                pattern: pattern.to_owned(),
                ..folder.clone()
            };
            self.reader
                .watch(&picked, Role::Startup, &mut self.gathered)
                .await;
            let (candidate, resolved) = (candidate.at(picked.path), picked.folder);
            self.chosen.push(Chosen {
                candidate,
                resolved,
                is_guess: false,
            });
        }
    }

    /// The file's facts, and its text without any private key.
    async fn fetch(&self, file: &Chosen) -> (Fetched, Option<String>) {
        let (Reader { host, fs, .. }, path) = (&self.reader, &file.candidate.path);
        let is_text = file.candidate.kind != Kind::Mounted
            && !RULES.key_names.matches(path)
            && !matches!(extension(path), "jar" | "war" | "dll");
        let small = file
            .resolved
            .stat()
            .filter(|stat| is_text && stat.size <= MAX_TEXT_BYTES);
        let (mut fetched, text) = join!(self.reader.fetch(path, Role::Startup, None), async {
            small?;
            fs.read_without_keys(&file.resolved.real).await
        });
        // A busy folder says nothing about when it lost a file.
        let is_busy = parent(path) == "/etc" || RULES.data_paths.matches(path);
        fetched.facts.optional = file.candidate.kind != Kind::Main || is_busy;
        let text = text.filter(|text| !text.contains('\0'));
        let whole = (text.as_ref()).filter(|text| small.is_some_and(|it| it.is_all_of(text)));
        if let (Some(text), Some(content)) = (whole, &mut fetched.facts.content) {
            let dialect = Dialect::for_file(path);
            content.meaning = (dialect.meaning(text)).map(|it| host.key.digest(it.as_bytes()));
            fetched.facts.text = host.redactor.keys_only(text, dialect);
        }
        (fetched, text)
    }
}

fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, end)| end)
}
