//! Takes a service probe, and gives its files for a baseline, even if the service is stopped.

use std::collections::{BTreeSet, HashMap};

use futures::future::{OptionFuture, join_all};
use futures::join;

use super::expand::Expansion;
use super::files::{ProbeFacts, Wanted, is_volatile};
use super::{expand, files};
use crate::collect::config::{load, vars};
use crate::collect::find::instances::Instance;
use crate::collect::find::prefetch::paths as usual_paths;
use crate::host::config::Config;
use crate::host::context::Host;
use crate::host::files::Gathered;
use crate::host::process;
use crate::host::process::Process;
use crate::host::service::Service;
use crate::model::{FileFacts, FolderFacts, Role, Scope, ServiceFacts, Syntax};
use crate::probe::template::Vars;
use crate::probe::{Globs, Probe, file_glob, has_wildcard, name_matches};
use crate::remote::fs::{join, parent};
use crate::remote::trace;

/// What is known of the services before their facts are complete.
pub struct Known {
    /// By process id.
    roots: HashMap<u32, Root>,
    /// By the name of its probe, what a stopped service would read.
    stopped: HashMap<String, Gathered>,
}

/// How a process's view of the files differs from the host's.
#[derive(Clone, Copy)]
struct Root {
    contained: bool,
    own_mounts: bool,
}

impl Root {
    fn of(process: &Process) -> Self {
        Self {
            contained: process.contained,
            own_mounts: process.own_mounts,
        }
    }
}

/// Looks up what the baseline covers. The service itself may see it through mounts of its own.
pub async fn prefetch(host: &Host<'_>, before: &Scope) {
    let folders = before.patterns.keys().map(|pattern| parent(pattern));
    let folders = BTreeSet::from_iter(folders.filter(|folder| !has_wildcard(folder)));
    let listed = folders.iter().map(|folder| join(folder, ""));
    let others = (before.files.keys()).filter(|path| !folders.contains(parent(path)));
    let paths = Vec::from_iter(listed.chain(others.cloned()));
    host.fs.prefetch(&paths).await;
    join!(
        join_all(before.files.keys().map(|path| host.fs.resolve(path))),
        expand_trees(host, before),
    );
}

pub fn read_stopped<'a>(
    host: &'a Host<'a>,
    instances: &[Instance<'a>],
) -> impl Future<Output = Known> + use<'a> {
    let processes = instances.iter().filter_map(|it| it.process.as_ref());
    let roots = processes.map(|it| (it.pid, Root::of(it))).collect();
    let mut stopped =
        HashMap::<_, _>::from_iter(instances.iter().map(|it| (&it.probe.name, it.probe)));
    for running in instances.iter().filter(|it| it.process.is_some()) {
        stopped.remove(&running.probe.name);
    }
    let mut stopped = Vec::from_iter(stopped.into_values());
    stopped.sort_by_key(|probe| &probe.name);
    async move {
        let read = async |probe: &Probe| (probe.name.clone(), when_stopped(host, probe).await);
        let stopped = HashMap::from_iter(join_all(stopped.into_iter().map(read)).await);
        Known { roots, stopped }
    }
}

pub async fn read(
    host: &Host<'_>,
    probe: &Probe,
    all: &[ServiceFacts],
    known: &Known,
    before: &Scope,
) -> ProbeFacts {
    let own: Vec<&ServiceFacts> = all.iter().filter(|s| s.probe == probe.name).collect();
    let mut collected = ProbeFacts::default();
    let mut wanted = Wanted::new();
    let mut scope = before.clone();
    let contained = join_all(own.iter().map(|it| is_contained(host, it, known))).await;
    for (service, contained) in own.iter().zip(contained) {
        let exists = |file: &&FileFacts| file.times.is_some();
        let mut existing = service.files.iter().filter(exists);
        if contained || service.process.is_none() || existing.any(|file| is_volatile(&file.path)) {
            collected.passed_over.push(service.instance.clone());
        }
        if !contained {
            take(&service.files, &service.folders, &mut wanted, &mut scope);
            collected.part.gaps.extend(service.unread.iter().cloned());
        }
    }
    let is_stopped = !own.is_empty() && own.iter().all(|service| service.process.is_none());
    let early = known.stopped.get(&probe.name).filter(|_| is_stopped);
    let late = (is_stopped && early.is_none()).then(|| when_stopped(host, probe));
    let late = OptionFuture::from(late).await.unwrap_or_default();
    let when_stopped = early.unwrap_or(&late);
    take(
        &when_stopped.files,
        &when_stopped.folders,
        &mut wanted,
        &mut scope,
    );
    let hidden = when_stopped.gaps.iter().filter(|gap| gap.needs_privilege);
    collected.part.gaps.extend(hidden.cloned());
    let none_found =
        (when_stopped.files.iter()).all(|f| f.times.is_none() || f.role != Role::Config);
    if own.iter().any(|service| service.process.is_some()) {
        scope.trees.clear();
    }
    let was_known = before
        .files
        .values()
        .any(|&syntax| syntax == Syntax::Config);
    if is_stopped && none_found && !was_known {
        // Without a process, the files that it reads are unknown, and some may hold only secrets.
        let folders = probe.installed.iter().filter(|p| p.starts_with("/etc/"));
        (scope.trees).extend(folders.map(|folder| (folder.clone(), Syntax::Hashed)));
    }

    let nothing = Globs::default();
    let flat = scope.patterns.iter().map(|(pattern, &syntax)| {
        expand::patterns(host, vec![pattern.clone()], syntax, false, &nothing)
    });
    let (flat, trees) = join!(join_all(flat), expand_trees(host, &scope));
    for expansion in flat.into_iter().chain(trees) {
        expansion.add_to(&mut wanted, &mut collected.part);
    }
    collected.part.scope.forks.clone_from(&scope.forks);
    files::read(host, &host.fs, probe, wanted, before, &mut collected).await;
    collected
}

async fn expand_trees(host: &Host<'_>, scope: &Scope) -> Vec<Expansion> {
    // A service's folder may have links to its data.
    let data = Globs::from(vec!["/var/*".to_owned()]);
    let trees = scope.trees.iter();
    join_all(
        trees.map(|(it, &syntax)| expand::patterns(host, vec![it.clone()], syntax, true, &data)),
    )
    .await
}

/// A container's files are not the host's.
async fn is_contained(host: &Host<'_>, service: &ServiceFacts, known: &Known) -> bool {
    // The first process stands in for the kernel.
    let Some(process) = service.process.as_ref().filter(|process| process.pid != 1) else {
        return false;
    };
    if service.container.is_some() {
        return true;
    }
    let Some(task) = host.system.tasks.get(&process.pid) else {
        return false;
    };
    let root = match known.roots.get(&process.pid) {
        Some(&root) => Some(root),
        None => process::inspect(host, task).await.as_ref().map(Root::of),
    };
    root.is_some_and(|it| it.contained || (it.own_mounts && service.unit.is_none()))
}

fn syntax_of(role: Role) -> Syntax {
    match role {
        Role::Config => Syntax::Config,
        Role::Reference => Syntax::Hashed,
        Role::Startup => Syntax::Text,
        Role::Unit => Syntax::Unit,
        Role::Environment => Syntax::Environment,
    }
}

fn take<'a>(
    files: &'a [FileFacts],
    folders: &[FolderFacts],
    wanted: &mut Wanted<'a>,
    scope: &mut Scope,
) {
    for file in files.iter().filter(|file| !is_volatile(&file.path)) {
        // A file that has no text in the service's facts gets none in the baseline.
        let syntax = match file.times.is_some() && file.text.is_none() {
            true => Syntax::Hashed,
            false => syntax_of(file.role),
        };
        (wanted.entry(file.path.clone())).or_insert((syntax, file.text.as_deref()));
    }
    for folder in folders {
        let matcher = file_glob(&folder.pattern);
        let entries = folder.entries.iter().map(|entry| &entry.name);
        let picked = entries.filter(|name| name_matches(&matcher, name));
        let pattern = join(&folder.path, &folder.pattern);
        // A wildcard in the middle of a pattern also matches what the service does not read.
        let others = picked.map(|name| join(&folder.path, name));
        let others: BTreeSet<String> = others.filter(|path| !wanted.contains_key(path)).collect();
        if is_volatile(&pattern) {
            continue;
        }
        if others.is_empty() {
            scope.forks.remove(&pattern);
            scope.patterns.insert(pattern, syntax_of(folder.role));
        } else {
            scope.forks.insert(pattern, others);
        }
    }
}

/// What a stopped service would read if it were started without flags. The first process stands
/// in for its own, and no command is run.
async fn when_stopped(host: &Host<'_>, probe: &Probe) -> Gathered {
    let usual = Vec::from_iter(usual_paths(probe));
    let (first, ()) = join!(
        async { process::inspect(host, host.system.tasks.get(&1)?).await },
        host.fs.prefetch(&usual),
    );
    let Some(first) = first else {
        return Gathered::default();
    };
    let mut service = Service {
        host,
        probe,
        process: Process {
            argv: Vec::new(),
            args: Vec::new(),
            exe: None,
            cwd: None,
            contained: true,
            ..first
        },
        unit: None,
        container: None,
        fs: host.fs.clone().with_own_limit_on_access_times(),
        unsafe_exe_reason: Some("it is not running"),
        vars: Vars::new(),
        config: Config::default(),
        dump: None,
        has_pipe: false,
        refused: Default::default(),
        facts: ServiceFacts::default(),
    };
    service.vars = vars::resolve(&service).await;
    let (_, mut gathered) = trace::derived(load::load(&service)).await;
    // The service's user may have named these files, and they were read as root.
    let found = join_all(gathered.files.iter().map(|f| host.fs.resolve(&f.path))).await;
    let is_roots = |file: &crate::remote::fs::Resolved| file.is_private_to(0);
    if !found.iter().all(is_roots) {
        for (file, resolved) in gathered.files.iter_mut().zip(&found) {
            let is_guarded = resolved
                .stat()
                .is_some_and(|s| s.uid == 0 && s.mode & 0o004 == 0);
            file.text = file.text.take().filter(|_| !is_guarded);
        }
    }
    gathered
}
