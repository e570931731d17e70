//! Takes a host's probes, and gives what a baseline holds: the services' files and the host's state.
//!
//! It adds no round to a usual scan, because each step runs beside the services: [`locate`] beside
//! all their phases, [`read_stopped`] beside the running services, and [`read`] beside the last
//! check. The state probes' items are fetched together, so that this takes few processes.

mod expand;
mod files;
mod keys;
mod lines;
mod paths;
mod services;
mod text;

use futures::future::join_all;
use futures::join;

use super::find::instances::Instance;
use crate::host::context::Host;
use crate::model::{Gap, Scope, ServiceFacts, StateFacts, Syntax, files_of};
use crate::probe::state::{Files, State};
use crate::probe::{Globs, Probe};
use crate::remote::fs::Fs;
use expand::Expansion;
use files::{ProbeFacts, Wanted};
use keys::KeyFiles;
use services::Known;

/// The probes that have a part in the baseline. It is empty in a scan without baselines.
pub struct Located<'a>(Vec<Part<'a>>);

struct Part<'a> {
    name: String,
    probe: &'a Probe,
    /// The files that the saved baseline covers.
    before: &'a Scope,
    /// The rest is what was found for a state probe.
    expansions: Vec<Expansion>,
    key_files: Option<Result<KeyFiles, Gap>>,
    /// Set if its items did not have to wait for the services.
    collected: Option<ProbeFacts>,
}

/// Finds the files that the probes cover, and reads the items that need nothing from the services.
pub async fn locate<'a>(host: &'a Host<'a>) -> Located<'a> {
    static NOTHING: Scope = Scope::EMPTY;
    let Some(watch) = &host.options.watch else {
        return Located(Vec::new());
    };
    let locate = async |probe: &'a Probe| {
        let name = match probe.state() {
            Some(_) => probe.name.clone(),
            None => files_of(&probe.name),
        };
        let before = watch.get(&name).unwrap_or(&NOTHING);
        let (expansions, key_files) = match probe.state() {
            Some(state) => locate_state(host, state, before).await,
            None => {
                services::prefetch(host, before).await;
                (Vec::new(), None)
            }
        };
        Part {
            name,
            probe,
            before,
            expansions,
            key_files,
            collected: None,
        }
    };
    let probes = host.probes.own.probes();
    let mut parts = join_all(probes.filter(|it| it.libraries().is_none()).map(locate)).await;
    let fs = host.fs.clone().with_own_limit_on_access_times();
    let read = async |part: &mut Part<'a>| {
        let probe = part.probe;
        // A listed file may be a service's config, whose access time the service must see first.
        if let Some(state) = probe.state().filter(|_| part.before.listed.is_empty()) {
            part.collected = Some(read_state(host, &fs, state, part).await);
        }
    };
    join_all(parts.iter_mut().map(read)).await;
    Located(parts)
}

async fn locate_state(
    host: &Host<'_>,
    state: &State,
    before: &Scope,
) -> (Vec<Expansion>, Option<Result<KeyFiles, Gap>>) {
    let (left_out, listed): (Vec<&String>, Vec<&String>) =
        before.listed.iter().partition(|path| path.starts_with('!'));
    let left_out = left_out.iter().map(|path| path[1..].to_owned());
    let except = Globs::from(Vec::from_iter(state.except.iter().cloned().chain(left_out)));
    let listed = Files {
        paths: listed.into_iter().cloned().collect::<Vec<_>>().into(),
        syntax: Syntax::Public,
        includes: None,
    };
    let sources = state.files.iter().chain([&listed]);
    let (expansions, key_files, ()) = join!(
        join_all(sources.map(|source| expand::source(host, source, &except))),
        async { Some(keys::locate(host, state.authorized_keys.as_ref()?).await) },
        lines::prefetch(host, state),
    );
    (expansions, key_files)
}

/// Reads the config of the services that are installed and do not run. The future does not borrow
/// `instances`, so that they can be read meanwhile.
pub fn read_stopped<'a>(
    host: &'a Host<'a>,
    instances: &[Instance<'a>],
) -> impl Future<Output = Known> + use<'a> {
    let has_baselines = host.options.watch.is_some();
    services::read_stopped(host, if has_baselines { instances } else { &[] })
}

/// Reads the remaining items, and gives all of them. `None` in a scan without baselines.
pub async fn read(
    host: &Host<'_>,
    Located(parts): Located<'_>,
    known: &Known,
    services: &[ServiceFacts],
) -> Option<StateFacts> {
    host.options.watch.as_ref()?;
    let read = async |mut part: Part<'_>| {
        let (name, probe) = (part.name.clone(), part.probe);
        let collected = match (part.collected.take(), probe.state()) {
            (Some(collected), _) => collected,
            (None, Some(state)) => read_state(host, &host.fs, state, &mut part).await,
            (None, None) => services::read(host, probe, services, known, part.before).await,
        };
        (name, probe.name.clone(), collected)
    };
    let mut facts = StateFacts::default();
    for (name, probe, collected) in join_all(parts.into_iter().map(read)).await {
        facts.parts.insert(name, collected.part);
        facts.texts.extend(collected.texts);
        let passed_over = collected.passed_over.into_iter();
        (facts.passed_over).extend(passed_over.map(|instance| (probe.clone(), instance)));
    }
    Some(facts)
}

async fn read_state(
    host: &Host<'_>,
    fs: &Fs<'_>,
    state: &State,
    part: &mut Part<'_>,
) -> ProbeFacts {
    let mut collected = ProbeFacts::default();
    let mut wanted = Wanted::new();
    for expansion in part.expansions.drain(..) {
        expansion.add_to(&mut wanted, &mut collected.part);
    }
    collected.part.scope.listed.clone_from(&part.before.listed);
    let key_files = part.key_files.take();
    let files = files::read(host, fs, part.probe, wanted, part.before, &mut collected);
    let ((), named) = join!(files, async {
        match key_files {
            Some(files) => keys::read(host, state, files).await,
            None => lines::read(host, state).await,
        }
    });
    let part = &mut collected.part;
    part.found.extend(named.found);
    part.unread.extend(named.unread);
    part.gaps.extend(named.gaps);
    (part.lists, part.lists_since) = (named.lists, named.lists_since);
    (part.listed_since, part.recipe) = (named.listed_since, state.recipe());
    collected
}
