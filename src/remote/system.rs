//! Runs the first round on a host, and gives its clock, identity and processes.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use futures::join;
use sha2::{Digest, Sha256};

use super::rounds::Remote;
use super::stat;
use crate::model::{Failure, Identity, Stage, Time};

const ABOUT: [&str; 5] = [
    "/proc/self/status",
    "/etc/machine-id",
    "/proc/sys/kernel/random/boot_id",
    "/etc/os-release",
    "/proc/sys/kernel/osrelease",
];

/// Succeeds under systemd, and prints a word under OpenRC.
const INIT: &str = "[ -d /run/openrc/started ] && echo openrc; [ -d /run/systemd/system ]";

/// A line of `/proc/PID/stat`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Task {
    pub pid: u32,
    pub name: String,
    pub parent: u32,
    /// Hundredths of a second from boot to its start.
    pub ticks: i64,
    pub zombie: bool,
    /// The address of its stack, which moves when it runs a program again. It is 0 without privilege.
    pub stack: u64,
}

impl Task {
    pub fn parse(line: &str) -> Option<Self> {
        let (pid, rest) = line.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        Some(Self {
            pid: pid.trim().parse().ok()?,
            name: name.to_owned(),
            parent: fields.get(1)?.parse().ok()?,
            ticks: fields.get(19)?.parse::<u64>().ok()?.min(1 << 40) as i64,
            zombie: matches!(fields[0], "Z" | "X"),
            stack: fields.get(25).and_then(|it| it.parse().ok()).unwrap_or(0),
        })
    }
}

pub struct System {
    pub now: Time,
    pub clock_offset: TimeDelta,
    /// The kernel's boot time. In a container it is earlier than `identity.booted_at`.
    pub kernel_boot: Time,
    pub identity: Identity,
    pub boot: Option<String>,
    pub tasks: BTreeMap<u32, Task>,
    /// A process of our own login, which has the host's namespaces. It is the collector's shell,
    /// except under the read-only sudo rule.
    pub shell: u32,
    pub uid: u32,
    /// The shell is that of the read-only sudo rule. It is not root, but it can read every file.
    pub read_only: bool,
    pub has_systemd: bool,
    pub has_openrc: bool,
}

impl System {
    pub fn reads_every_file(&self) -> bool {
        self.uid == 0 || self.read_only
    }

    pub fn started(&self, task: &Task) -> Time {
        self.kernel_boot + TimeDelta::milliseconds(task.ticks * 10)
    }

    pub fn children(&self, pid: u32) -> impl Iterator<Item = &Task> {
        self.tasks.values().filter(move |task| task.parent == pid)
    }

    /// `pid`, its parent, and so on.
    pub fn lineage(&self, pid: u32) -> impl Iterator<Item = &Task> {
        let up = |task: &&Task| self.tasks.get(&task.parent);
        std::iter::successors(self.tasks.get(&pid), up).take(64)
    }
}

pub async fn discover(remote: &Remote) -> Result<System, Failure> {
    let asked = Time::now();
    let (clock, listing, systemd) = join!(
        remote.script("echo $$; cg_clock".into()),
        remote.script(format!("cg_processes {}", ABOUT.join(" "))),
        remote.script(INIT.into()),
    );
    let answered = Time::now();
    // The list must be complete, or a missing process would be reported as not running.
    let Some(listing) = listing.text.trim_end().strip_suffix("==> /dev/null <==") else {
        return Err(unsupported());
    };
    let listing = format!("\n{listing}");
    let [status, machine, boot, os, kernel] = ABOUT.map(|path| {
        let (_, rest) = listing.split_once(&format!("\n==> {path} <==\n"))?;
        Some(rest.split_once("\n==> /")?.0)
    });
    let lines: Vec<&str> = clock.text.lines().collect();
    let samples = lines.iter().skip(1).zip(lines.iter().skip(3));
    let samples = samples.filter(|_| lines.len() == 5);
    let samples = samples.filter_map(|(task, now)| Some((Task::parse(task)?, stat::time(now)?)));
    // A delay between the two readings can only make the boot look later.
    let sample = samples
        .map(|(task, now)| (now - TimeDelta::milliseconds(task.ticks * 10), now))
        .min();
    let shell = lines.first().and_then(|pid| pid.parse().ok());
    let shell = remote.read_only_login.or(shell);
    let uid = status.and_then(|status| field(status, "Uid").get(1).copied());
    let tasks: BTreeMap<u32, Task> = (listing.split("\n==> /proc/"))
        .filter_map(|part| Task::parse(part.split_once(" <==\n")?.1.trim_end()))
        .filter(|task| !task.zombie)
        .map(|task| (task.pid, task))
        .collect();
    let (Some((kernel_boot, now)), Some(shell), Some(uid)) = (sample, shell, uid) else {
        return Err(unsupported());
    };
    if !tasks.contains_key(&shell) {
        return Err(unsupported());
    }
    let os = os.and_then(|text| {
        let name = text.lines().find_map(|l| l.strip_prefix("PRETTY_NAME="))?;
        Some(name.trim_matches('"').chars().take(100).collect())
    });
    let machine = machine.filter(|id| !id.trim().is_empty());
    let first = tasks.get(&1).map_or(0, |init| init.ticks);
    let booted_at = kernel_boot + TimeDelta::milliseconds(first * 10);
    remote.clock.get_or_init(|| (booted_at, now));
    Ok(System {
        now,
        // The host read its clock at some moment of the round, so a smaller offset cannot be seen.
        clock_offset: match (asked..=answered).contains(&now) {
            true => TimeDelta::zero(),
            false => now - (asked + (answered - asked) / 2),
        },
        kernel_boot,
        identity: Identity {
            machine: machine.map(|id| hex::encode(&Sha256::digest(id.trim())[..8])),
            booted_at,
            os,
            kernel: kernel.map(|name| name.trim().chars().take(100).collect()),
        },
        // A container shares the kernel's id, and has a new first process at each start.
        boot: boot.map(|id| hex::encode(&Sha256::digest(format!("{id}{first}"))[..8])),
        tasks,
        shell,
        uid,
        read_only: remote.read_only_login.is_some(),
        has_systemd: systemd.ok(),
        has_openrc: !systemd.ok() && systemd.text.trim() == "openrc",
    })
}

fn unsupported() -> Failure {
    Failure::new(
        Stage::Collect,
        "the host's processes and clock could not be read",
    )
    .hint("a scan needs Linux with /proc, and `stat` and `head` from coreutils or BusyBox")
}

/// The numbers on one line of `/proc/PID/status`.
pub fn field(status: &str, name: &str) -> Vec<u32> {
    let line = (status.lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let words = line.unwrap_or_default().split_whitespace();
    words.filter_map(|word| word.parse().ok()).collect()
}
