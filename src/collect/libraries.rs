//! Takes a host, and gives the mapped code that was replaced on disk and the installed kernels.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use futures::future::join_all;
use futures::join;

use crate::host::cgroups::processes_by_unit;
use crate::host::context::Host;
use crate::host::units;
use crate::model::{CodeFacts, Gap, InstalledKernel, ProcessGroup, ReplacedCode, Time, Times};
use crate::probe::Probe;
use crate::remote::bytes::quote;
use crate::remote::fs::{file_name, parent};
use crate::remote::stat::Stat;
use crate::remote::system::Task;
use crate::remote::trace;

/// One process reads all maps, and prints nothing if no code was replaced.
const MAPS: &str = "cg_grep cg_limit maps '^[^ ]* ..x. .* (deleted)$' 2>&1";
/// The precision of a process's start.
const TICK: TimeDelta = TimeDelta::milliseconds(10);

#[derive(Debug, PartialEq, Eq)]
struct Mapping {
    pid: u32,
    /// Its name in `/proc/PID/map_files`.
    range: String,
    /// Where in the file it starts.
    offset: u64,
    /// Its device and inode.
    file: String,
    path: String,
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let (pid, rest) = line.strip_prefix("/proc/")?.split_once("/maps:")?;
        let fields: Vec<&str> = rest.splitn(6, ' ').collect();
        let [range, _, offset, device, inode, path] = fields[..] else {
            return None;
        };
        let (from, to) = range.split_once('-')?;
        let path = path.trim_start().strip_suffix(" (deleted)")?;
        // rpm and dpkg rename a file before they delete it.
        let path = path.split(';').next()?.trim_end_matches(".dpkg-tmp");
        Some(Self {
            pid: pid.parse().ok()?,
            range: [from, to].map(|a| a.trim_start_matches('0')).join("-"),
            offset: u64::from_str_radix(offset, 16).ok()?,
            file: format!("{device} {inode}"),
            path: path.trim_end_matches(".dpkg-new").to_owned(),
        })
    }
}

pub async fn collect(host: &Host<'_>, probe: &Probe) -> Option<CodeFacts> {
    let rule = probe.libraries()?;
    let (maps, groups, kernels) = join!(
        host.remote.repeatable(MAPS.into()),
        groups(host),
        join_all(rule.kernels.iter().map(|start| kernels(host, start))),
    );
    let mut facts = CodeFacts {
        probe: probe.name.clone(),
        kernels: kernels.concat(),
        ..CodeFacts::default()
    };
    // xargs exits with 123 when grep finds nothing.
    if !matches!(maps.status, 0 | 123) || groups.is_empty() {
        let hint = "this check needs `grep`, `xargs` and access to every process in /proc";
        (facts.gaps).push(Gap::new("the processes' maps could not be read", hint));
        return Some(facts);
    }
    let denied = |line: &str| {
        let (pid, error) = line.strip_prefix("grep: /proc/")?.split_once("/maps: ")?;
        pid.parse().ok().filter(|_| !error.starts_with("No such"))
    };
    let hidden: BTreeSet<u32> = maps.text.lines().filter_map(denied).collect();
    let mut mapped: BTreeMap<u32, Vec<Mapping>> = BTreeMap::new();
    let mappings = maps.text.lines().filter_map(Mapping::parse);
    for mapping in mappings.filter(|m| m.path.starts_with('/') && !rule.except.matches(&m.path)) {
        mapped.entry(mapping.pid).or_default().push(mapping);
    }

    let of_group = groups
        .iter()
        .map(|(name, tasks)| members(host, name, tasks, &mapped));
    let (members, refusing): (Vec<_>, Vec<_>) = join_all(of_group).await.into_iter().unzip();
    // A file that many processes map is compared only once.
    let mut samples: BTreeMap<(&str, &str), &Mapping> = BTreeMap::new();
    for mapping in members.iter().flatten().flat_map(|task| &mapped[&task.pid]) {
        samples
            .entry((&mapping.path, &mapping.file))
            .or_insert(mapping);
    }
    let on_disk = join_all(samples.values().map(|mapping| on_disk(host, mapping))).await;
    let on_disk: BTreeMap<_, _> = samples.into_keys().zip(on_disk).collect();

    let mut unread = 0;
    for (((name, tasks), members), refuses_restart) in groups.iter().zip(&members).zip(refusing) {
        let mut replaced: BTreeMap<(&str, &str), ReplacedCode> = BTreeMap::new();
        let mut is_undecided = false;
        for task in members {
            for mapping in &mapped[&task.pid] {
                let key = (&*mapping.path, &*mapping.file);
                let Some((code, removed)) = &on_disk[&key] else {
                    is_undecided = true;
                    continue;
                };
                let started = host.system.started(tasks[0]);
                if removed.is_some_and(|times| is_unpacked(&code.path, times, started)) {
                    continue;
                }
                replaced.entry(key).or_insert_with(|| ReplacedCode {
                    pid: task.pid,
                    started_at: host.system.started(task),
                    ..code.clone()
                });
            }
        }
        let is_hidden = tasks.iter().any(|task| hidden.contains(&task.pid))
            || (is_undecided && replaced.is_empty());
        unread += usize::from(is_hidden);
        if !is_hidden || replaced.values().any(|code| !code.identical) {
            facts.groups.push(ProcessGroup {
                name: name.clone(),
                is_unit: host.system.has_systemd,
                refuses_restart,
                pid: tasks[0].pid,
                started_at: host.system.started(tasks[0]),
                replaced: replaced.into_values().collect(),
            });
        }
    }
    if unread > 0 {
        let reason = format!("the mapped files of {unread} services cannot be seen");
        facts.gaps.push(match host.system.uid {
            0 => Gap::new(reason, "give root CAP_SYS_PTRACE on this host"),
            _ => Gap::privilege(reason),
        });
    }
    let outside = mapped.len() - members.iter().map(Vec::len).sum::<usize>();
    if outside > 0 {
        facts.notes.push(format!(
            "processes of logins and containers that map replaced code, and are not judged: {outside}"
        ));
    }
    Some(facts)
}

/// The processes of each service, oldest first. There are none if processes are hidden.
async fn groups<'a>(host: &'a Host<'_>) -> BTreeMap<String, Vec<&'a Task>> {
    let system = &host.system;
    let mut groups: BTreeMap<String, Vec<&Task>> = BTreeMap::new();
    let Some(init) = system.tasks.get(&1) else {
        return groups;
    };
    if system.has_systemd {
        groups = processes_by_unit(host).await;
        groups.extend((!groups.is_empty()).then(|| ("init.scope".to_owned(), vec![init])));
        return groups;
    }
    for task in system.tasks.values() {
        let top = system.lineage(task.pid).find(|task| task.parent <= 1);
        if let Some(top) = top.filter(|top| top.name != "kthreadd") {
            groups.entry(top.name.clone()).or_default().push(task);
        }
    }
    (groups.values_mut()).for_each(|tasks| tasks.sort_by_key(|task| task.ticks));
    groups
}

/// The group's processes that map replaced code of the host, and that a restart would end. Also
/// whether systemd would refuse that restart.
async fn members<'a>(
    host: &Host<'_>,
    name: &str,
    tasks: &[&'a Task],
    mapped: &BTreeMap<u32, Vec<Mapping>>,
) -> (Vec<&'a Task>, bool) {
    let system = &host.system;
    let tasks = tasks.iter().copied();
    let tasks: Vec<&Task> = tasks.filter(|t| mapped.contains_key(&t.pid)).collect();
    if tasks.is_empty() {
        return (tasks, false);
    }
    let pids = tasks.iter().map(|task| task.pid).chain([system.shell]);
    let paths: Vec<String> = pids.map(|pid| format!("/proc/{pid}/ns/pid")).collect();
    let (units, spaces) = join!(
        units::show(host, vec![units::exactly(name)]),
        host.fs.lstat(&paths),
    );
    let unit = units.iter().flatten().find(|unit| unit.name() == name);
    let main = unit.and_then(|unit| system.tasks.get(&unit.main_pid()?));
    // A process can survive a restart of its unit, as a login survives a restart of sshd.
    let left_over = |task: &Task| main.is_some_and(|main| task.ticks < main.ticks);
    let space = |at: usize| spaces[at].as_ref().map(|stat| &stat.target);
    let contained = |at: usize| space(at).is_some() && space(at) != space(paths.len() - 1);
    let own = tasks.iter().enumerate();
    let own = own.filter(|(at, task)| !contained(*at) && !left_over(task));
    let refuses_restart = unit.is_some_and(units::Unit::refuses_restart);
    (own.map(|(_, task)| *task).collect(), refuses_restart)
}

/// Whether the service made a removed file itself, so that a restart would only do the same again.
/// The file's ctime is the time of its removal.
fn is_unpacked(path: &str, times: Times, started: Time) -> bool {
    let (started, born) = (started - TICK, times.birth.unwrap_or(times.mtime));
    let is_brief = times.ctime - born < TimeDelta::seconds(1);
    // A package manager can also install a plugin after the start, but it keeps the file's mtime.
    let is_packaged =
        times.mtime < started || path.starts_with("/usr/") || path.starts_with("/lib");
    born >= started && (is_brief || !is_packaged)
}

/// What has become of a mapped file. If it was removed, also the times of the file itself. `None`
/// if the read-only sudo rule leaves that open.
async fn on_disk(host: &Host<'_>, mapping: &Mapping) -> Option<(ReplacedCode, Option<Times>)> {
    let found = host.fs.resolve(&mapping.path).await;
    let file = found.stat().filter(|stat| stat.is_regular());
    let old = format!("/proc/{}/map_files/{}", mapping.pid, mapping.range);
    let compare = format!("cg_limit cmp -s {} {}", quote(&old), quote(&found.real));
    let folder = host.fs.known(parent(&found.real));
    let code = ReplacedCode {
        path: mapping.path.clone(),
        changed_at: (file.map(|stat| stat.times.ctime)).or(folder.map(|stat| stat.times.mtime)),
        removed: found.end == crate::remote::fs::Lookup::Missing,
        identical: file.is_some()
            && !host.system.read_only
            && trace::derived(host.remote.script(compare)).await.ok(),
        ..ReplacedCode::default()
    };
    if host.system.read_only {
        let differs = file.is_some() && differs_in_memory(host, mapping, &found.real).await;
        return differs.then_some((code, None));
    }
    if !code.removed {
        return Some((code, None));
    }
    let times = format!(
        "stat -L -c '%f %u %g %s %d %i|%y|%z|%w|%x|' {}",
        quote(&old)
    );
    let stat = Stat::parse(&trace::derived(host.remote.script(times)).await.text);
    Some((code, stat.map(|stat| stat.times)))
}

/// Only root can open `map_files`. The mapped part of a file can show that the file differs, but not
/// that it is the same.
async fn differs_in_memory(host: &Host<'_>, mapping: &Mapping, path: &str) -> bool {
    let ends = mapping.range.split('-');
    let ends = Vec::from_iter(ends.filter_map(|end| u64::from_str_radix(end, 16).ok()));
    let [from, to] = ends[..] else {
        return false;
    };
    let (pid, offset, length) = (mapping.pid, mapping.offset, to.saturating_sub(from));
    let path = quote(path);
    let script = format!("cg_limit cmp -n {length} -i {from}:{offset} /proc/{pid}/mem {path}");
    // cmp also fails at the end of the file, but it reports that on standard error.
    let output = trace::derived(host.remote.script(script)).await;
    output.status == 1 && output.text.contains(" differ: ")
}

async fn kernels(host: &Host<'_>, start: &str) -> Vec<InstalledKernel> {
    let entries = host.fs.list(parent(start)).await.unwrap_or_default();
    let mut kernels = Vec::new();
    for (name, stat) in entries.iter().filter(|(_, stat)| stat.is_regular()) {
        let Some(release) = name.strip_prefix(file_name(start)) else {
            continue;
        };
        let path = format!("{start}{release}");
        let system = &host.system;
        let rewritten = system.identity.kernel.as_deref() == Some(release)
            && stat.times.ctime > system.kernel_boot;
        kernels.push(InstalledKernel {
            rebuilt: rewritten && is_other_build(host, &path, release).await,
            path,
            release: release.to_owned(),
            installed_at: stat.times.ctime,
        });
    }
    kernels
}

/// Debian ships fixes under an unchanged release. An x86 image has `RELEASE (BUILDER) VERSION` in
/// its header.
async fn is_other_build(host: &Host<'_>, path: &str, release: &str) -> bool {
    let script = format!(
        "head -c 65536 {} | tr '\\0' '\\n' | grep -aF -e {}",
        quote(path),
        quote(&format!("{release} ("))
    );
    let (header, version) = join!(
        trace::derived(host.remote.script(script)),
        host.fs.read("/proc/sys/kernel/version"),
    );
    header.ok() && version.is_some_and(|version| !header.text.contains(version.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_maps_gives_the_path_that_the_package_owns() {
        let line =
            "/proc/7/maps:00400000-00452000 r-xp 00000000 08:02 17    /opt/a b;5f3a (deleted)";
        let expected = Mapping {
            pid: 7,
            range: "400000-452000".into(),
            offset: 0,
            file: "08:02 17".into(),
            path: "/opt/a b".into(),
        };
        assert_eq!(Mapping::parse(line), Some(expected));
        assert_eq!(Mapping::parse("grep: /proc/7/maps: No such process"), None);
    }
}
