//! Takes a probe, and asks early for what later rounds would probably need.
//!
//! A new process on the host costs as much as fifty more paths for an existing one. The answers
//! only fill caches, so a wrong guess changes no fact.

use std::path::Path;

use futures::future::{OptionFuture, join_all};
use futures::join;

use crate::collect::unit::files;
use crate::host::cgroups::processes_by_unit;
use crate::host::context::Host;
use crate::host::process;
use crate::host::service::Service;
use crate::live;
use crate::probe::dialect::Dialect;
use crate::probe::{Probe, has_wildcard};
use crate::remote::system::Task;

/// Any user can start processes with a service's name.
const MAX_GUESSES: usize = 8;
const MAX_GUESSED_UNITS: usize = 200;
/// No larger file is read on a guess.
const MAX_GUESSED_BYTES: u64 = 64 << 10;

/// The processes that are probably the probe's main ones.
pub fn likely_mains<'a>(host: &'a Host<'_>, probe: &Probe) -> Vec<&'a Task> {
    let tasks = &host.system.tasks;
    let named = |task: &&Task| probe.process.iter().any(|r| r.name.matches(&task.name));
    let is_first = |task: &&Task| tasks.get(&task.parent).is_none_or(|p| p.name != task.name);
    let mains = tasks.values().filter(named).filter(is_first);
    mains.take(MAX_GUESSES).collect()
}

/// What the probe's services will need, in the round that finds them.
pub async fn fetch(host: &Host<'_>, probe: &Probe) {
    join!(of_named(host, probe), of_every_unit(host, probe));
}

/// A unit's oldest process is nearly always its main one.
async fn of_every_unit(host: &Host<'_>, probe: &Probe) {
    if !probe.takes_every_unit() || !host.system.has_systemd {
        return;
    }
    let units = processes_by_unit(host).await;
    let units = || units.iter().take(MAX_GUESSED_UNITS);
    let paths = Vec::from_iter(units().flat_map(|(name, _)| files::guessed_paths(name)));
    let oldest = units().filter_map(|(_, tasks)| tasks.first());
    join!(
        host.fs.prefetch(&paths),
        join_all(oldest.map(|task| process::inspect(host, task))),
    );
}

async fn of_named(host: &Host<'_>, probe: &Probe) {
    let mains = likely_mains(host, probe);
    // If the probe names no process, it is not known yet whether its service runs.
    let may_run = probe.is_kernel() || (probe.process.is_none() && !probe.usual_paths.is_empty());
    if mains.is_empty() && !may_run {
        return;
    }
    let programs = mains.iter().filter(|task| !task.name.contains('/'));
    let programs = programs.map(|task| format!("/usr/sbin/{}", task.name));
    let units = probe.unit.iter().filter(|name| !has_wildcard(name));
    let units = units.flat_map(|name| files::guessed_paths(name));
    let paths: Vec<String> = paths(probe).chain(programs).chain(units).collect();
    let init = host.system.tasks.get(&1).filter(|_| probe.is_kernel());
    join!(
        host.fs.prefetch(&paths),
        OptionFuture::from(init.map(|task| process::inspect(host, task))),
        join_all(mains.iter().map(|task| live::prefetch(host, probe, task))),
    );
}

/// Reads the usual main file while a command is asked where the main file is. If the answer names
/// another, the text is dropped.
pub async fn main_file(service: &Service<'_>) {
    let probe = service.probe;
    let name = probe.files.first().and_then(|path| path.strip_prefix('$'));
    let Some((name, sources)) = name.and_then(|name| probe.vars.get_key_value(name)) else {
        return;
    };
    let mut flags = sources.iter().filter_map(|source| source.flag.as_ref());
    let is_given = flags.any(|flag| !service.process.flag_values(flag).is_empty())
        || service.host.probes.param(&probe.name, name).is_some();
    let asks_program = sources.iter().any(|source| source.output.is_some());
    // A file of unknown syntax may be a private key, which must stay on the host.
    if is_given || !asks_program || probe.dialect == Dialect::Plain {
        return;
    }
    let usual = sources
        .iter()
        .flat_map(|source| source.existing.iter().flat_map(|it| it.iter()));
    if let Some(real) = first_small_file(service, usual) {
        service.fs.read_ahead(real, service.fs.read(real)).await;
    }
}

/// Reads the usual pid file beside the config, since the round of its own phase may read no other file.
pub async fn pid_file(service: &Service<'_>) {
    let rule = service.probe.loaded.pid_file.as_ref();
    if let Some(real) = first_small_file(service, rule.iter().flat_map(|it| it.paths.iter())) {
        service
            .fs
            .read_ahead(real, service.fs.read_state(real))
            .await;
    }
}

/// The first of the paths that is known to be a small file, with no link on the way to it.
fn first_small_file<'a>(
    service: &Service<'_>,
    mut paths: impl Iterator<Item = &'a String>,
) -> Option<&'a String> {
    let fs = &service.fs;
    paths.find(|path| {
        let mut folders = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
        folders.all(|folder| fs.known(folder).is_some_and(|stat| stat.is_folder()))
            && (fs.known(path)).is_some_and(|it| it.is_regular() && it.size <= MAX_GUESSED_BYTES)
    })
}

/// The paths that the probe names literally. One that ends in `/` stands for a folder's entries too.
pub fn paths(probe: &Probe) -> impl Iterator<Item = String> {
    let sources = probe.vars.values().flatten();
    let of_vars = sources.flat_map(|source| source.existing.iter().flat_map(|paths| paths.iter()));
    let defaults = probe.references.defaults.values().flat_map(|p| p.iter());
    let pid_files = probe.loaded.pid_file.iter().flat_map(|r| r.paths.iter());
    let all = (probe.usual_paths.iter().chain(probe.files.iter()))
        .chain(of_vars)
        .chain(defaults)
        .chain(pid_files);
    all.filter_map(|path| {
        let (folder, name) = path.rsplit_once('/')?;
        let is_literal = path.starts_with('/') && !path.contains('$') && !has_wildcard(folder);
        is_literal.then(|| match has_wildcard(name) {
            true => format!("{folder}/"),
            false => path.clone(),
        })
    })
}
