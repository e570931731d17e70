//! Takes the host's probes, and gives each one's instances among the processes and units.

use futures::future::{OptionFuture, join, join_all, join4};

use super::prefetch;
use crate::host::context::Host;
use crate::host::process::Process;
use crate::host::units::Unit;
use crate::host::{openrc, process, units};
use crate::model::{Facts, Gap};
use crate::probe::Probe;
use crate::probe::schema::ProcessMatch;
use crate::remote::fs::file_name;
use crate::remote::system::Task;
use crate::remote::trace;

/// At most this many instances of one probe are judged.
const MAX_INSTANCES: usize = 200;

pub struct Instance<'a> {
    pub probe: &'a Probe,
    pub process: Option<Process>,
    pub unit: Option<Unit>,
    /// Why it may be running although no process was found.
    pub gap: Option<Gap>,
}

pub async fn find<'a>(
    host: &Host<'_>,
    probes: &[&'a Probe],
    facts: &mut Facts,
) -> Vec<Instance<'a>> {
    if !host.system.tasks.contains_key(&1) {
        let reason = "other users' processes are hidden (/proc is mounted with hidepid)";
        facts.gaps.push(Gap::privilege(reason));
    }
    let (found, installed, units, _) = join4(
        join_all(probes.iter().map(|probe| main_processes(host, probe))),
        join_all(
            probes
                .iter()
                .map(|it| trace::of_probe(&it.name, is_installed(host, it))),
        ),
        units_of(host, probes),
        join_all(
            probes
                .iter()
                .map(|probe| trace::derived(prefetch::fetch(host, probe))),
        ),
    )
    .await;
    let units = with_units_of(host, units, found.iter().flatten()).await;
    let units = units.unwrap_or_else(|| {
        let reason = "systemd did not answer, so units could not be checked";
        facts.gaps.push(Gap::new(
            reason,
            "check that `systemctl status` works on the host",
        ));
        Vec::new()
    });

    let mut instances: Vec<Instance<'a>> = Vec::new();
    for (&probe, mut processes) in probes.iter().zip(found) {
        if processes.len() > MAX_INSTANCES {
            let reason = format!(
                "only {MAX_INSTANCES} instances of {} were judged",
                probe.name
            );
            facts
                .gaps
                .push(Gap::new(reason, "narrow the probe's `process`"));
            processes.truncate(MAX_INSTANCES);
        }
        for process in processes {
            let pid = Some(process.pid);
            if instances.iter().any(|other| other.pid() == pid) {
                continue;
            }
            let in_unit = |unit: &&Unit| {
                probe.unit.matches(unit.name()) && process.unit.as_deref() == Some(unit.name())
            };
            // A daemon that changes its own root, as `named -t` does, still belongs to its unit.
            let unit = units.iter().find(|unit| match process.contained {
                true => unit.main_pid() == pid && in_unit(unit),
                false => unit.main_pid() == pid || in_unit(unit),
            });
            instances.push(Instance {
                probe,
                unit: unit.cloned(),
                process: Some(process),
                gap: None,
            });
        }
    }
    let (general, named): (Vec<&Probe>, Vec<&Probe>) =
        probes.iter().partition(|p| p.takes_every_unit());
    let mut by_unit = Vec::new();
    for unit in units
        .iter()
        .filter(|unit| unit.name().ends_with(".service"))
    {
        let taken = |i: &Instance<'_>| i.unit.as_ref().is_some_and(|u| u.name() == unit.name());
        let owner = named
            .iter()
            .find(|probe| !probe.is_kernel() && probe.unit.matches(unit.name()));
        let owner =
            owner.filter(|_| unit.is_running() || unit.has_failed() || unit.is_in_transit());
        let owner = owner.or(general.first().filter(|_| unit.is_running()));
        if let Some(&probe) = owner.filter(|_| !instances.iter().any(taken)) {
            by_unit.push(of_unit(host, probe, unit));
        }
    }
    let kernel = named
        .iter()
        .filter(|probe| probe.is_kernel())
        .map(|probe| in_kernel(host, probe, &units));
    let (by_unit, kernel) = join(join_all(by_unit), join_all(kernel)).await;
    instances.extend(by_unit.into_iter().chain(kernel).flatten());
    for (&probe, installed) in probes.iter().zip(installed) {
        if installed && !instances.iter().any(|i| i.probe.name == probe.name) {
            instances.push(Instance {
                probe,
                process: None,
                unit: None,
                gap: facts.gaps.first().cloned(),
            });
        }
    }
    for instance in instances
        .iter_mut()
        .filter(|i| i.process.is_none() && i.gap.is_none())
    {
        instance.gap = orphans(host, instance.probe).await;
    }
    instances
}

async fn units_of(host: &Host<'_>, probes: &[&Probe]) -> Option<Vec<Unit>> {
    if probes.iter().any(|probe| probe.takes_every_unit()) {
        let kernel = probes.iter().filter(|probe| probe.is_kernel());
        let loaders = kernel.flat_map(|probe| probe.unit.iter().cloned());
        return units::busy_services(host, loaders.collect()).await;
    }
    let names = probes.iter().flat_map(|probe| probe.unit.iter());
    units::show(host, names.map(|name| units::exactly(name)).collect()).await
}

/// Adds the units of processes that run under a name that their probe does not know.
async fn with_units_of(
    host: &Host<'_>,
    units: Option<Vec<Unit>>,
    processes: impl Iterator<Item = &Process>,
) -> Option<Vec<Unit>> {
    let mut units = units?;
    let names = processes.filter_map(|process| process.unit.as_ref());
    let others = names.filter(|name| !units.iter().any(|unit| unit.name() == *name));
    let others = others.map(|name| units::exactly(name)).collect();
    units.extend(units::show(host, others).await?);
    units.sort_by(|a, b| a.name().cmp(b.name()));
    units.dedup_by(|a, b| a.name() == b.name());
    Some(units)
}

impl Instance<'_> {
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(|process| process.pid)
    }
}

/// Workers can outlive their master, and go on serving its config.
async fn orphans(host: &Host<'_>, probe: &Probe) -> Option<Gap> {
    let (rule, child) = (probe.process.as_ref()?, probe.loaded.oldest_child.as_ref()?);
    let named = host
        .system
        .children(1)
        .filter(|task| rule.name.matches(&task.name));
    let titles = join_all(named.map(|task| process::title(host, task.pid))).await;
    let worker = child.title.as_ref()?;
    titles
        .iter()
        .flatten()
        .any(|title| worker.is_match(title))
        .then(|| {
            Gap::new(
                "its workers are running without their main process",
                "stop them and start the service",
            )
        })
}

async fn is_installed(host: &Host<'_>, probe: &Probe) -> bool {
    let literal = |path: &&String| path.starts_with('/') && !path.contains(['$', '*']);
    let own = probe.files.iter().filter(|_| probe.installed.is_empty());
    let paths = probe.installed.iter().chain(own).filter(literal);
    let found = join_all(paths.map(|path| host.fs.exists(path))).await;
    found.contains(&true)
}

/// `None` for a unit that started or ended during the scan, as the unit of our own login can.
async fn of_unit<'a>(host: &Host<'_>, probe: &'a Probe, unit: &Unit) -> Option<Instance<'a>> {
    let process = match unit.is_running() {
        true => {
            let pid = match unit.main_pid() {
                Some(pid) => pid,
                None => oldest_member(host, unit).await?,
            };
            let task = match host.system.tasks.get(&pid) {
                Some(task) => task.clone(),
                None => Task::parse(host.fs.read(&format!("/proc/{pid}/stat")).await?.trim_end())?,
            };
            let process = process::inspect(host, &task).await?;
            let cgroup = host.fs.read(&format!("/proc/{pid}/cgroup")).await;
            if cgroup.is_some_and(|cgroup| process::is_scan(&cgroup)) {
                return None;
            }
            Some(process)
        }
        false => None,
    };
    Some(Instance {
        probe,
        process,
        unit: Some(unit.clone()),
        gap: unit.is_in_transit().then(|| {
            Gap::new(
                format!("{} is starting or stopping", unit.name()),
                "scan again",
            )
        }),
    })
}

/// Process 1 represents the kernel: it has run since boot, as root, and sees the host's files.
async fn in_kernel<'a>(host: &Host<'_>, probe: &'a Probe, units: &[Unit]) -> Option<Instance<'a>> {
    let state = |state: &str| {
        units
            .iter()
            .find(|u| probe.unit.matches(u.name()) && u.get("ActiveState") == state)
    };
    let (active, failed) = (state("active"), state("failed"));
    let is_loaded = active.is_some()
        || probe.unit.is_empty()
        || openrc::started(host, &probe.name).await.is_some();
    let mut process = match is_loaded {
        true => Some(process::inspect(host, host.system.tasks.get(&1)?).await?),
        false => failed.map(|_| None)?,
    };
    // The flags come from the unit's command, which loaded the config.
    if let Some((process, unit)) = process.as_mut().zip(active) {
        let command = unit.get("ExecStart").split(" ; ");
        let argv = command.filter_map(|part| part.strip_prefix("argv[]="));
        process.args = argv.flat_map(|a| a.split(' ')).map(Into::into).collect();
    }
    Some(Instance {
        probe,
        process,
        unit: active.or(failed).cloned(),
        gap: None,
    })
}

/// The process to judge in a forking unit whose main process systemd could not guess.
async fn oldest_member(host: &Host<'_>, unit: &Unit) -> Option<u32> {
    let orphans: Vec<&Task> = host.system.children(1).collect();
    let details = join_all(orphans.iter().map(|task| process::inspect(host, task))).await;
    let members = details.into_iter().flatten();
    let members = members.filter(|process| process.unit.as_deref() == Some(unit.name()));
    Some(members.min_by_key(|process| process.started)?.pid)
}

async fn main_processes(host: &Host<'_>, probe: &Probe) -> Vec<Process> {
    let Some(rule) = &probe.process else {
        return Vec::new();
    };
    let tasks = &host.system.tasks;
    let is_child = |task: &Task| tasks.get(&task.parent).is_some_and(|p| p.name == task.name);
    let named = (tasks.values())
        .filter(|task| rule.name.matches(&task.name) && (rule.title.is_some() || !is_child(task)));
    let likely = prefetch::likely_mains(host, probe);
    let found = named.map(|task| main_process(host, rule, task, likely.contains(&task)));
    let found = join_all(found).await;
    let mut found: Vec<Process> = found.into_iter().flatten().collect();
    // In a binary upgrade the old master remains, with the new one as its only child.
    let pids: Vec<u32> = found.iter().map(|process| process.pid).collect();
    found.retain(|process| {
        let mut children = host.system.children(process.pid).peekable();
        children.peek().is_none() || !children.all(|child| pids.contains(&child.pid))
    });
    let successors = found.clone();
    found.retain(|old| !successors.iter().any(|new| takes_over(rule, new, old)));
    // Root's processes come first, so that no user can push them past `MAX_INSTANCES`.
    found.sort_by_key(|process| (process.user.uid != 0, process.started));
    found
}

/// Only a process of the same user and namespace can have told `old` to finish.
fn takes_over(rule: &ProcessMatch, new: &Process, old: &Process) -> bool {
    let names_it = |pattern: &crate::probe::Pattern| {
        let title = new.argv.join(" ");
        let ids = pattern.captures(&title).and_then(|groups| groups.get(1));
        ids.is_some_and(|ids| {
            ids.as_str()
                .split(' ')
                .any(|id| id.parse() == Ok(old.own_pid))
        })
    };
    rule.replaces.as_ref().is_some_and(names_it)
        && new.started > old.started
        && (new.user.uid, new.contained, &new.container)
            == (old.user.uid, old.contained, &old.container)
}

/// A `likely` process is inspected without waiting for its title.
async fn main_process(
    host: &Host<'_>,
    rule: &ProcessMatch,
    task: &Task,
    likely: bool,
) -> Option<Process> {
    let early = OptionFuture::from(likely.then(|| process::inspect(host, task)));
    let (title, early) = join(process::title(host, task.pid), early).await;
    let title = title?;
    if rule.except.as_ref().is_some_and(|p| p.is_match(&title)) {
        return None;
    }
    let args = match &rule.title {
        Some(pattern) => pattern.captures(&title)?.name("args"),
        None => None,
    };
    let mut process = match early {
        Some(process) => process?,
        None => process::inspect(host, task).await?,
    };
    // Anyone can give a process any name and title, but not another executable.
    let is_named = |exe: &String| rule.executables().matches(file_name(exe));
    if process.setuid || !process.exe.as_ref().is_none_or(is_named) {
        return None;
    }
    if let Some(args) = args.filter(|_| process.argv.len() == 1) {
        process.set_args_from_title(args.as_str());
    }
    Some(process)
}
