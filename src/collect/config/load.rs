//! Takes a service, and gives its config: the root files, their includes and the files they name.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use futures::join;

use super::expand::expand;
use super::walk::{Graph, Include, Parsed, Pass};
use super::{missing, references, system_files, vars, walk};
use crate::host::config::Config;
use crate::host::files::{Fetched, Gathered, Reader};
use crate::host::service::Service;
use crate::model::{Gap, Role};
use crate::probe::dialect::interpreter::Context;
use crate::probe::dialect::{self, Dialect};
use crate::probe::has_wildcard;
use crate::remote::fs::{MAX_FILE_BYTES, Picked, parent};

const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 20_000;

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
    let flagged = flagged_files(service);
    let mut config = Config {
        roots: [&flagged[..], &spell(&probe.files)].concat(),
        ..Config::default()
    };
    // A probe may list one file for each distribution's layout, and a host has only one of them.
    let is_variable = |text: &&String| text.starts_with('$') && !text.contains('/');
    let main = Vec::from_iter(probe.files.first().filter(is_variable).cloned());
    let required = [flagged, spell(&main)].concat();
    let base = probe.includes_relative_to.as_ref();
    config.base = (base.and_then(|template| service.fill(template)))
        .unwrap_or_else(|| config.roots.first().map_or("/", |r| parent(r)).to_owned());

    let (environment, _) = join!(
        async {
            match probe.dialect.uses_environment() {
                true => vars::environment(service).await,
                false => None,
            }
        },
        join_all(config.roots.iter().map(|root| service.fs.resolve(root))),
    );
    let context = Context {
        environment: environment.as_ref(),
        args: &service.process.args,
        vars: &service.vars,
    };
    let mut gathered = Gathered::default();
    let (pass, time_zone) = join!(
        follow(service, &reader, context, &mut config, &mut gathered),
        system_files::time_zone(service, &reader),
    );
    for file in &mut gathered.files {
        file.optional &= !required.contains(&file.path);
    }
    missing::require_one(service, &config.roots, &mut gathered);
    config.complete = !pass.cut_short && gathered.gaps.is_empty();
    config.settings = pass.settings;
    config.base = pass.learned.base;
    config.unsure = pass.learned.unsure;
    config.variables = pass.learned.variables;

    if let Some(file) = time_zone {
        gathered.add(&reader, file);
    }
    let startup_files = spell(&probe.startup_files);
    let at_start = as_roots(&startup_files, None);
    for (paths, picked) in join_all(at_start.iter().map(|root| expand(&reader, root))).await {
        for folder in &picked {
            reader.watch(folder, Role::Startup, &mut gathered).await;
        }
        let fetch = |path| reader.fetch(path, Role::Startup, Some(Dialect::Plain));
        for mut file in join_all(paths.iter().map(String::as_str).map(fetch)).await {
            file.facts.optional = true;
            gathered.add(&reader, file);
        }
    }
    if config.roots.is_empty() {
        missing::require_one(service, &startup_files, &mut gathered);
    }
    let lines = match probe.dialect {
        _ if probe.references.patterns.is_empty() && probe.resolves.is_none() => Vec::new(),
        Dialect::Plain => pass.lines,
        other => {
            let settings = config.settings.iter().map(|placed| &placed.setting);
            other.lines(&Vec::from_iter(settings), context)
        }
    };
    config.named = references::load(service, &reader, &config, &lines, &mut gathered).await;
    config.resolved = system_files::resolved_names(service, &reader, &lines, &mut gathered).await;
    if probe.dialect.uses_environment() && environment.is_none() {
        let reached = pass.reached.iter().map(|include| &include.pattern);
        let mut paths = reached.chain(gathered.files.iter().map(|file| &file.path));
        if let Some(path) = paths.find(|path| path.contains('$')) {
            let reason = format!("{path} depends on the process's environment, which is hidden");
            gathered.gaps.push(Gap::privilege(reason));
            config.complete = false;
        }
    }
    (config, gathered)
}

/// The paths that the probe's `file-flags` give, in the order of the flags.
fn flagged_files(service: &Service<'_>) -> Vec<String> {
    let process = &service.process;
    let values = |flag: &String| match flag.as_str() {
        "--" => Vec::from_iter((process.args.iter().skip_while(|a| *a != flag).skip(1)).cloned()),
        flag => process.flag_values(flag),
    };
    let paths = service.probe.file_flags.iter().flat_map(values);
    paths.map(|path| service.absolute(&path)).collect()
}

fn as_roots(patterns: &[String], in_folder: Option<&str>) -> Vec<Include> {
    let root = |pattern: &String| Include {
        pattern: pattern.clone(),
        is_root: true,
        in_folder: (!has_wildcard(pattern)).then(|| in_folder.unwrap_or("**/*").to_owned()),
    };
    patterns.iter().map(root).collect()
}

fn parse(dialect: Dialect, text: &str) -> Parsed {
    let lines = dialect::plain_lines(text).filter(|_| dialect == Dialect::Plain);
    Parsed {
        settings: dialect.parse(text),
        lines: lines.map(str::to_owned).collect(),
    }
}

/// Adds the values of one of the probe's `line-flags` to the graph, as if they were a file.
fn flagged_lines(service: &Service<'_>, flag: Option<&str>, graph: &mut Graph) -> Option<Include> {
    let (flag, dialect) = (flag?, service.probe.dialect);
    let text = service.process.flag_values(flag).join("\n");
    let name = format!("the flag {flag}");
    let include = Include {
        pattern: name.clone(),
        is_root: false,
        in_folder: None,
    };
    graph.parsed.insert(name.clone(), parse(dialect, &text));
    graph.matches.insert(include.clone(), vec![name]);
    Some(include)
}

/// Reads one level of includes at a time. A later file can change the result of a condition in an
/// earlier pass, so only the files that the last pass reaches are kept.
async fn follow(
    service: &Service<'_>,
    reader: &Reader<'_>,
    context: Context<'_>,
    config: &mut Config,
    gathered: &mut Gathered,
) -> Pass {
    let probe = service.probe;
    let roots = as_roots(&config.roots, probe.folder_files.as_deref());
    let role = match probe.files_at_start {
        true => Role::Startup,
        false => Role::Config,
    };
    let skipped = |path: &str| {
        probe
            .except_files
            .as_ref()
            .is_some_and(|p| p.is_match(path))
    };
    let mut graph = Graph::default();
    let [before, after] = [&probe.line_flags.before, &probe.line_flags.after]
        .map(|flag| flagged_lines(service, flag.as_deref(), &mut graph));
    let in_order = Vec::from_iter(before.into_iter().chain(roots.clone()).chain(after));
    let mut folders: HashMap<Include, Vec<Picked>> = HashMap::new();
    let mut fetched: HashMap<String, Fetched> = HashMap::new();
    let mut depth = 0;
    let pass = loop {
        let mut pass = walk::pass(&graph, probe, context, &in_order, &config.base);
        let unread = (pass.reached.iter()).filter(|include| !graph.matches.contains_key(include));
        let unread: Vec<Include> = unread.cloned().collect();
        if unread.is_empty() {
            break pass;
        }
        let mut expanded = join_all(unread.iter().map(|include| expand(reader, include))).await;
        for ((paths, _), include) in expanded.iter_mut().zip(&unread) {
            paths.retain(|path| *path == include.pattern || !skipped(path));
        }
        let paths = expanded.iter().flat_map(|(paths, _)| paths);
        let new: BTreeSet<&String> = paths.filter(|path| !fetched.contains_key(*path)).collect();
        depth += 1;
        if depth > MAX_DEPTH + 1 || fetched.len() + new.len() > MAX_FILES {
            pass.cut_short = true;
            break pass;
        }
        let fetch = (new.iter()).map(|path| reader.fetch(path, role, Some(probe.dialect)));
        for file in join_all(fetch).await {
            let parsed = parse(probe.dialect, file.raw.as_deref().unwrap_or_default());
            graph.parsed.insert(file.facts.path.clone(), parsed);
            fetched.insert(file.facts.path.clone(), file);
        }
        for (include, (paths, picked)) in unread.into_iter().zip(expanded) {
            graph.matches.insert(include.clone(), paths);
            folders.insert(include, picked);
        }
        crate::budget::refund(pass.cost);
    };
    if let Some(path) = &pass.cycle {
        let reason = format!("{path} includes itself, directly or through other files");
        (gathered.gaps).push(Gap::new(reason, "remove the include that loops"));
    }
    if pass.cut_short {
        let reason = format!("the config has over {MAX_DEPTH} levels or {MAX_FILES} files");
        (gathered.gaps).push(Gap::new(reason, "look for an include that loops"));
    }
    let of_roots = roots.iter().filter_map(|root| graph.matches.get(root));
    let several_roots = of_roots.flatten().count() > 1;
    let needs_text = probe.dialect != Dialect::Plain || !probe.includes.is_empty();
    for include in &pass.reached {
        for folder in folders.get(include).into_iter().flatten() {
            reader.watch(folder, role, gathered).await;
        }
        let paths = graph.matches.get(include).into_iter().flatten();
        for mut file in paths.filter_map(|path| fetched.remove(path)) {
            let (path, stat) = (&file.facts.path, file.resolved.stat());
            if needs_text && file.raw.is_none() && stat.is_some_and(|stat| stat.is_regular()) {
                gathered.gaps.push(why_no_text(reader, &file));
            }
            if !file.resolved.is_private_to(service.process.user.uid) {
                config.shared_file.get_or_insert_with(|| path.clone());
            }
            file.facts.optional = include.is_root && (several_roots || *path != include.pattern);
            gathered.add(reader, file);
        }
    }
    pass
}

/// A file within the size limit that has a digest and no text was kept on the host for its key.
fn why_no_text(reader: &Reader<'_>, file: &Fetched) -> Gap {
    let (path, stat) = (&file.facts.path, file.resolved.stat());
    let is_small = stat.is_some_and(|stat| stat.size <= MAX_FILE_BYTES as u64);
    match is_small && file.facts.content.is_some() {
        true => Gap::new(
            format!("{path} holds a private key, so its includes were not read"),
            "move the key to a file that the probe does not read for includes",
        ),
        false => reader.unreadable(path),
    }
}
