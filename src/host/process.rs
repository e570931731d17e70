//! Takes a process id, and gives the process's user, command line, unit and namespaces.

use futures::join;

use super::context::Host;
use crate::model::Time;
use crate::remote::system::{System, Task, field};
use crate::remote::view::{User, View};
use crate::transport::READ_ONLY_SLICE;

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    /// Its id in its own pid namespace, which is what it writes to files.
    pub own_pid: u32,
    pub started: Time,
    /// Its command line as the kernel has it.
    pub argv: Vec<String>,
    /// The arguments that it was started with, program first.
    pub args: Vec<String>,
    /// `None` without the privilege to see it.
    pub exe: Option<String>,
    pub cwd: Option<String>,
    /// The real user, who started it.
    pub user: User,
    /// It runs as another user than the one who started it.
    pub setuid: bool,
    /// The system service whose cgroup holds it.
    pub unit: Option<String>,
    /// It has another root folder, user namespace or pid namespace. A unit with `PrivateUsers`
    /// does not count.
    pub contained: bool,
    /// It has another user namespace, so any user may have made its mounts.
    pub own_users: bool,
    pub own_mounts: bool,
    pub own_network: bool,
    /// The start of the container's id, where its cgroup shows one.
    pub container: Option<String>,
}

pub fn argv(cmdline: &str) -> Vec<String> {
    let words = cmdline.trim_end_matches('\0').split('\0');
    words.map(str::to_owned).collect()
}

pub async fn title(host: &Host<'_>, pid: u32) -> Option<String> {
    let cmdline = host.fs.read(&format!("/proc/{pid}/cmdline")).await?;
    Some(argv(&cmdline).join(" ").trim_end().to_owned())
}

/// `None` if it has ended.
pub async fn inspect(host: &Host<'_>, task: &Task) -> Option<Process> {
    let (pid, shell) = (task.pid, host.system.shell);
    let shared = ["root/.", "ns/user", "ns/mnt", "ns/net"];
    let theirs = shared
        .iter()
        .chain(&["exe", "cwd"])
        .map(|part| format!("/proc/{pid}/{part}"));
    let ours = shared.iter().map(|part| format!("/proc/{shell}/{part}"));
    let paths: Vec<String> = theirs.chain(ours).collect();
    let [status, cmdline, cgroup] =
        ["status", "cmdline", "cgroup"].map(|f| format!("/proc/{pid}/{f}"));
    let (stats, status, cmdline, cgroup) = join!(
        host.fs.lstat_once(&paths),
        host.fs.read(&status),
        host.fs.read(&cmdline),
        host.fs.read(&cgroup),
    );
    let (status, cgroup) = (status?, cgroup.unwrap_or_default());
    let link = |at: usize| Some(stats[at].as_ref()?.target.clone()).filter(|t| !t.is_empty());
    let other_namespace = |at: usize| link(at).is_some() && link(at) != link(at + 6);
    let id = |at: usize| stats[at].as_ref().map(|stat| stat.id);
    let other_root = id(0).is_some() && id(0) != id(6);
    let uids = field(&status, "Uid");
    let argv = argv(&cmdline?);
    let is_id = |part: &&str| part.len() == 64 && part.chars().all(|c| c.is_ascii_hexdigit());
    Some(Process {
        pid,
        own_pid: field(&status, "NSpid").pop().unwrap_or(pid),
        started: host.system.started(task),
        args: argv.clone(),
        argv,
        exe: link(4).map(|exe| exe.trim_end_matches(" (deleted)").to_owned()),
        cwd: link(5),
        user: User {
            uid: *uids.first()?,
            gid: *field(&status, "Gid").first()?,
            groups: field(&status, "Groups"),
        },
        setuid: uids[0] != 0 && uids.get(1) != uids.first(),
        unit: unit_of(&cgroup),
        contained: other_root
            || (other_namespace(1) && !(task.parent == 1 && unit_of(&cgroup).is_some()))
            || field(&status, "NSpid").len() > 1,
        own_users: other_namespace(1),
        own_mounts: other_root || other_namespace(2),
        own_network: other_namespace(3),
        container: (cgroup.split(['/', '-', '.', '\n']).find(is_id)).map(|id| id[..12].to_owned()),
    })
}

/// A user can name the units below their own manager as they like, so those do not count. Nor does
/// the shell of a scan under the read-only sudo rule.
pub fn unit_of(cgroup: &str) -> Option<String> {
    let tracked = |line: &&str| line.starts_with("0::") || line.contains(":name=systemd:");
    let mut paths = cgroup
        .lines()
        .filter(tracked)
        .filter(|l| !l.contains("/user@") && !is_scan(l));
    let unit = paths.find_map(|path| path.rsplit('/').find(|part| part.ends_with(".service")));
    unit.map(str::to_owned)
}

/// Whether the cgroup is that of a scan under the read-only sudo rule.
pub fn is_scan(cgroup: &str) -> bool {
    cgroup.contains(&format!(":/{READ_ONLY_SLICE}/"))
}

impl Process {
    /// Where to read the files that its command line names: in its root, as its real user.
    pub fn view(&self, system: &System) -> View {
        let is_other = system.reads_every_file() && self.user.uid != 0;
        let has_own_root = self.own_mounts || self.contained;
        View {
            root_of: has_own_root.then_some(self.pid),
            user: is_other.then(|| self.user.clone()),
            by_mode: is_other && system.read_only,
            by_path: has_own_root && !is_other,
        }
    }

    /// Takes the arguments from a rewritten title, in which only a dash tells where one ends.
    pub fn set_args_from_title(&mut self, title: &str) {
        let mut parts = title.split(" -");
        self.args = vec![parts.next().unwrap_or_default().trim().to_owned()];
        for part in parts {
            match part.trim_end().split_once(' ') {
                Some((flag, value)) if flag.len() == 1 || flag.starts_with('-') => {
                    self.args.extend([format!("-{flag}"), value.to_owned()]);
                }
                // As in `-Df FILE`.
                Some((flags, value)) if flags.len() == 2 && flags.is_ascii() => {
                    let [switch, flag] = [&flags[..1], &flags[1..]].map(|f| format!("-{f}"));
                    self.args.extend([switch, flag, value.to_owned()]);
                }
                _ => self.args.push(format!("-{}", part.trim_end())),
            }
        }
    }

    /// The arguments that are among these flags, each with its value, or among these switches.
    pub fn kept(&self, flags: &[String], switches: &[String]) -> Vec<String> {
        let pairs = flags.iter().flat_map(|flag| {
            self.flag_values(flag)
                .into_iter()
                .map(|value| [flag.clone(), value])
        });
        let switches = switches.iter().filter(|switch| self.args.contains(switch));
        pairs.flatten().chain(switches.cloned()).collect()
    }

    /// Each value of a flag, spelled `-c X`, `-cX`, `--config X` or `--config=X`.
    pub fn flag_values(&self, flag: &str) -> Vec<String> {
        let args = self.args.iter().enumerate().skip(1);
        let value = |(at, arg): (usize, &String)| match arg.strip_prefix(flag)? {
            "" => self.args.get(at + 1).cloned(),
            rest if flag.len() == 2 => Some(rest.to_owned()),
            rest => rest.strip_prefix('=').map(str::to_owned),
        };
        args.filter_map(value).collect()
    }
}
