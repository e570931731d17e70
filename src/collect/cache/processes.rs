//! Takes a probe and a host's list of processes, and gives a hash of the processes that the probe's
//! facts depend on. Logins, and the workers of other services, come and go without changing it.

use serde::{Deserialize, Serialize};

use super::units::{UnitStates, is_of_a_login};
use crate::discover::RULES;
use crate::host::context::Host;
use crate::model::{CodeFacts, ServiceFacts};
use crate::probe::Probe;
use crate::remote::system::Task;
use crate::remote::trace;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Processes {
    /// The processes that the facts name.
    named: Vec<u32>,
    /// For a general probe, the processes whose descendants discovery does not examine.
    unexamined: Vec<u32>,
    hash: u64,
}

impl Processes {
    /// `all` holds the services of every probe.
    pub fn new(
        (host, units): (&Host<'_>, UnitStates),
        probe: &Probe,
        all: &[ServiceFacts],
        code: Option<&CodeFacts>,
    ) -> Self {
        let pid = |service: &ServiceFacts| Some(service.process.as_ref()?.pid);
        let own = all.iter().filter(|it| it.probe == probe.name);
        let own = own.filter(|it| !is_of_a_login(&it.instance));
        let groups = code.iter().flat_map(|code| &code.groups);
        let groups = groups.filter(|it| !is_of_a_login(&it.name));
        let is_unexamined = |service: &&ServiceFacts| {
            let of = host.probes.own.get(&service.probe);
            of.is_some_and(|it| !it.probe.is_general())
                || RULES.main_process_only.matches(&service.instance)
                || RULES.skip_units.matches(&service.instance)
        };
        let others = all.iter().filter(|_| probe.is_general());
        let mut processes = Self {
            named: own.filter_map(pid).chain(groups.map(|it| it.pid)).collect(),
            unexamined: (others.filter(|it| !is_of_a_login(&it.instance)))
                .filter(is_unexamined)
                .filter_map(pid)
                .collect(),
            hash: 0,
        };
        processes.hash = processes.current_hash((host, units), probe);
        processes
    }

    pub fn are_unchanged(&self, host: (&Host<'_>, UnitStates), probe: &Probe) -> bool {
        self.hash == self.current_hash(host, probe)
    }

    fn current_hash(&self, (host, units): (&Host<'_>, UnitStates), probe: &Probe) -> u64 {
        let system = &host.system;
        let could_be_main = |task: &Task| {
            let is_first = (system.tasks.get(&task.parent)).is_none_or(|it| it.name != task.name);
            is_first && probe.process.iter().any(|it| it.name.matches(&task.name))
        };
        let children_show_loads = probe.loaded.oldest_child.is_some()
            || probe.loaded.newest_child.is_some()
            || probe.apply.picked_up.is_some();
        // The process below the first one from which a process descends. A kernel thread has none.
        let top = |pid: u32| system.lineage(pid).find(|task| task.parent == 1);
        let own_login = [system.shell, units.shell].map(top);
        let could_be_discovered = |task: &Task| {
            let mut above = system.lineage(task.parent).take_while(|it| it.pid != 1);
            // A user's own systemd starts with each login.
            top(task.pid).is_some_and(|it| !own_login.contains(&Some(it)) && it.name != "systemd")
                && !above.any(|it| self.unexamined.contains(&it.pid))
        };
        let counts = |task: &&Task| {
            self.named.contains(&task.pid)
                || could_be_main(task)
                || (children_show_loads && self.named.contains(&task.parent))
                || (probe.is_general() && could_be_discovered(task))
        };
        let tasks = system.tasks.values().filter(counts);
        let tasks = Vec::from_iter(tasks.map(|it| (it.pid, it.ticks, it.stack, &it.name)));
        // The handshake of this very login is a live value of the SSH server.
        trace::hash((tasks, host.offer.filter(|_| probe.live.ssh_offer)))
    }
}
