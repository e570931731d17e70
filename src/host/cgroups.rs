//! Takes a host, and gives the processes of each of its systemd units.

use std::collections::BTreeMap;

use super::context::Host;
use super::process::unit_of;
use crate::probe::Probe;
use crate::probe::host_probes::HostProbes;
use crate::remote::rounds::{Output, Remote};
use crate::remote::system::Task;
use crate::remote::trace;

/// Asks beside the list of processes, if a probe will need the answer. The next round can then look
/// at each unit's processes.
pub async fn prefetch(remote: &Remote, probes: &HostProbes) {
    let is_wanted = |probe: &Probe| probe.takes_every_unit() || probe.libraries().is_some();
    if probes.own.probes().any(is_wanted) {
        cgroups(remote).await;
    }
}

async fn cgroups(remote: &Remote) -> Output {
    let script =
        "[ -d /run/systemd/system ] && cg_grep command cgroup -e '^0::' -e ':name=systemd:'";
    remote.script_once("", script.into()).await
}

/// By the unit's name, oldest first.
pub async fn processes_by_unit<'a>(host: &'a Host<'_>) -> BTreeMap<String, Vec<&'a Task>> {
    let output = trace::derived(cgroups(host.remote)).await;
    let unit = |line: &str| {
        let (pid, cgroup) = line.strip_prefix("/proc/")?.split_once("/cgroup:")?;
        Some((pid.parse().ok()?, unit_of(cgroup)?))
    };
    let by_pid: BTreeMap<u32, String> = output.text.lines().filter_map(unit).collect();
    let mut units: BTreeMap<String, Vec<&Task>> = BTreeMap::new();
    for (pid, unit) in by_pid {
        if let Some(task) = host.system.tasks.get(&pid) {
            units.entry(unit).or_default().push(task);
        }
    }
    (units.values_mut()).for_each(|tasks| tasks.sort_by_key(|task| task.ticks));
    units
}
