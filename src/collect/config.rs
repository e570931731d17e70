//! Follows a service's config from its root files through includes to the files that it names.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use indexmap::IndexMap;

use super::files::{Gathered, Reader};
use super::fs::{Lookup, Picked, join, parent};
use super::service::Service;
use crate::model::{Gap, Role};
use crate::probe::dialect::{Dialect, Setting};
use crate::probe::has_wildcard;

const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 20_000;
const MAX_SETTINGS: usize = 2_000_000;

/// A setting and the file that has it.
#[derive(Debug, Clone)]
pub struct Placed {
    pub setting: Setting,
    pub file: Arc<str>,
}

/// The config on disk. It is not redacted, and stays in memory.
#[derive(Debug, Default)]
pub struct Config {
    pub roots: Vec<String>,
    /// The folder that relative includes and references start from.
    pub base: String,
    /// In the order in which the service reads them, with includes in place.
    pub settings: Vec<Placed>,
    /// Every file was read, so a setting that is not here is not on disk.
    pub complete: bool,
    /// A file that someone other than root and the service's user can write.
    pub shared_file: Option<String>,
}

impl Config {
    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Placed> {
        self.settings.iter().filter(move |p| p.setting.is(key))
    }
}

#[derive(Default)]
struct Graph {
    /// What each pattern matched.
    matches: HashMap<String, Vec<String>>,
    parsed: HashMap<String, Vec<Setting>>,
}

pub async fn load(service: &Service<'_>) -> (Config, Gathered) {
    let probe = service.probe;
    let reader = Reader {
        host: service.host,
        fs: &service.fs,
        secrets: &probe.secrets,
    };
    let spell = |templates: &[String]| -> Vec<String> {
        let paths = templates.iter().filter_map(|path| service.fill(path));
        paths.map(|path| service.absolute(&path)).collect()
    };
    let mut config = Config {
        roots: spell(&probe.files),
        ..Config::default()
    };
    let base = probe
        .includes_relative_to
        .as_ref()
        .and_then(|t| service.fill(t));
    config.base =
        base.unwrap_or_else(|| config.roots.first().map_or("/", |r| parent(r)).to_owned());
    let mut gathered = Gathered::default();
    let mut graph = Graph::default();

    let mut patterns = config.roots.clone();
    for depth in 0.. {
        patterns.retain(|pattern| !graph.matches.contains_key(pattern));
        if patterns.is_empty() {
            break;
        }
        let paths = expand(&reader, &patterns, depth == 0, Role::Config, &mut gathered).await;
        let mut new = Vec::new();
        for (pattern, paths) in patterns.drain(..).zip(paths) {
            for path in &paths {
                if graph.parsed.insert(path.clone(), Vec::new()).is_none() {
                    new.push((path.clone(), has_wildcard(&pattern)));
                }
            }
            graph.matches.insert(pattern, paths);
        }
        if depth > MAX_DEPTH || graph.parsed.len() > MAX_FILES {
            let reason = format!("the config has over {MAX_DEPTH} levels or {MAX_FILES} files");
            gathered
                .gaps
                .push(Gap::new(reason, "look for an include that loops"));
            break;
        }
        let fetch = new
            .iter()
            .map(|(p, _)| reader.fetch(p, Role::Config, Some(probe.dialect)));
        for (mut file, (path, guessed)) in join_all(fetch).await.into_iter().zip(&new) {
            let unread = file.raw.is_none() && file.resolved.stat().is_some_and(|s| s.is_regular());
            if unread && probe.dialect != Dialect::Plain {
                gathered.gaps.push(reader.unreadable(path));
            }
            if !file.resolved.is_private_to(service.process.user.uid) {
                config.shared_file.get_or_insert_with(|| path.clone());
            }
            let settings = probe.dialect.parse(file.raw.as_deref().unwrap_or_default());
            let includes = settings.iter().flat_map(|s| probe.dialect.includes(s));
            patterns.extend(includes.map(|pattern| join(&config.base, &pattern)));
            graph.parsed.insert(path.clone(), settings);
            // A probe may list a file for each layout, of which a host has one.
            file.facts.optional = depth == 0 && (new.len() > 1 || *guessed);
            gathered.add(&reader, file);
        }
    }
    let own = gathered.files.iter().filter(|file| file.times.is_some());
    if own.count() == 0 && gathered.gaps.is_empty() && !config.roots.is_empty() {
        let since = |file: &crate::model::FileFacts| file.missing_since;
        if gathered.files.iter().filter_map(since).max() < Some(service.process.started) {
            let reason = format!("{} does not exist", config.roots.join(", "));
            gathered.gaps.push(Gap::new(
                reason,
                "give the probe the file that it really reads",
            ));
        }
    }
    let whole = Flattener::run(&graph, probe.dialect, &mut config);
    config.complete = whole && gathered.gaps.is_empty();

    let at_start = spell(&probe.startup_files);
    let at_start = expand(&reader, &at_start, true, Role::Startup, &mut gathered).await;
    let fetch = at_start.iter().flatten();
    let fetch = fetch.map(|path| reader.fetch(path, Role::Startup, Some(Dialect::Plain)));
    for mut file in join_all(fetch).await {
        file.facts.optional = true;
        gathered.add(&reader, file);
    }
    references(service, &reader, &config, &mut gathered).await;
    (config, gathered)
}

/// The paths that each pattern stands for. A probe's own folder stands for all files below it.
async fn expand(
    reader: &Reader<'_>,
    patterns: &[String],
    from_probe: bool,
    role: Role,
    gathered: &mut Gathered,
) -> Vec<Vec<String>> {
    let one = async |pattern: &String| -> (Vec<String>, Vec<Picked>) {
        let is_folder = from_probe
            && !has_wildcard(pattern)
            && (reader.fs.resolve(pattern).await.stat()).is_some_and(|stat| stat.is_folder());
        let pattern = match is_folder {
            true => join(&glob::Pattern::escape(pattern), "**/*"),
            false if has_wildcard(pattern) => pattern.clone(),
            false => return (vec![pattern.clone()], Vec::new()),
        };
        let (paths, picked) = reader.fs.glob(&pattern).await;
        let found = join_all(paths.iter().map(|path| reader.fs.resolve(path))).await;
        let is_wanted = |found: &super::fs::Resolved| match &found.end {
            Lookup::Found(stat) => !(from_probe && stat.is_folder()),
            // A link that leads nowhere is matched, and a plain name below a wildcard is not.
            Lookup::Missing => has_wildcard(super::fs::file_name(&pattern)),
            Lookup::Hidden => true,
        };
        let wanted = paths.into_iter().zip(found).filter(|(_, f)| is_wanted(f));
        (wanted.map(|(path, _)| path).collect(), picked)
    };
    let mut all = Vec::new();
    for (paths, picked) in join_all(patterns.iter().map(one)).await {
        for folder in &picked {
            reader.watch(folder, role, gathered).await;
        }
        all.push(paths);
    }
    all
}

async fn references(
    service: &Service<'_>,
    reader: &Reader<'_>,
    config: &Config,
    gathered: &mut Gathered,
) {
    let rule = &service.probe.references;
    let mut named: IndexMap<String, (&str, bool)> = IndexMap::new();
    for Placed { setting, .. } in &config.settings {
        let value = setting.first();
        if rule.settings.matches(&setting.key)
            && !value.is_empty()
            && !rule.except.as_ref().is_some_and(|p| p.is_match(value))
        {
            named.insert(join(&config.base, value), (&setting.key, false));
        }
    }
    for (key, paths) in &rule.defaults {
        if config.all(key).next().is_none() {
            named.extend(paths.iter().map(|path| (path.clone(), (&**key, true))));
        }
    }
    named.retain(|path, _| !gathered.files.iter().any(|file| file.path == *path));
    let fetch = named
        .keys()
        .map(|path| reader.fetch(path, Role::Reference, None));
    for (mut file, (key, optional)) in join_all(fetch).await.into_iter().zip(named.values()) {
        file.facts.named_by = Some(key.to_string());
        file.facts.optional = *optional;
        gathered.add(reader, file);
    }
}

/// Puts each included file's settings in the place of its include.
struct Flattener<'a> {
    graph: &'a Graph,
    dialect: Dialect,
    base: String,
    open: Vec<&'a str>,
    scopes: usize,
    steps: usize,
    settings: Vec<Placed>,
}

impl<'a> Flattener<'a> {
    /// Whether all settings fitted.
    fn run(graph: &'a Graph, dialect: Dialect, config: &mut Config) -> bool {
        let mut this = Self {
            graph,
            dialect,
            base: config.base.clone(),
            open: Vec::new(),
            scopes: 0,
            steps: 0,
            settings: Vec::new(),
        };
        (config.roots.iter()).for_each(|root| this.include(root, &Setting::default()));
        config.settings = this.settings;
        this.steps < MAX_SETTINGS
    }

    fn include(&mut self, pattern: &str, outer: &Setting) {
        let graph = self.graph;
        for path in graph.matches.get(pattern).into_iter().flatten() {
            self.steps += 1;
            if self.open.contains(&path.as_str()) || self.steps >= MAX_SETTINGS {
                continue;
            }
            let own = graph.parsed.get(path).map_or(&[][..], Vec::as_slice);
            let (file, first_scope): (Arc<str>, usize) = (path.as_str().into(), self.scopes);
            self.scopes += own.iter().map(|s| s.scope).max().unwrap_or(0);
            self.steps += own.len();
            self.open.push(path);
            for setting in own {
                let mut setting = setting.clone();
                (setting.block, setting.scope) = match setting.scope {
                    0 => (outer.block.clone(), outer.scope),
                    n => (
                        [&outer.block[..], &setting.block[..]].concat().into(),
                        first_scope + n,
                    ),
                };
                for pattern in self.dialect.includes(&setting) {
                    self.include(&join(&self.base, &pattern), &setting);
                }
                let file = file.clone();
                self.settings.push(Placed { setting, file });
            }
            self.open.pop();
        }
    }
}
