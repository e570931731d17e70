//! Tests on real hosts, and the harness they share. See docs/testing.md.
//!
//! Booting a host needs root, so each test here is marked `#[ignore = "needs the lab"]`.

#![allow(dead_code, reason = "each test uses its own part of the harness")]

mod activity;
mod baselines;
mod connection;
mod containers;
mod controls;
mod cost;
mod discovery;
mod fix;
mod fix_auto;
mod fix_guards;
mod fix_pool;
mod fresh;
mod harm;
mod harm_imposters;
mod hosts;
mod playbook;
mod probe_changes;
pub mod repeat;
mod runbook;
mod slow_login;
mod sudo_rule;
mod triage;
mod week;
mod window;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

const LAB_PY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab.py");

/// Hosts that only this test can reach. Dropping it removes them.
pub struct Lab {
    name: String,
    hosts: Vec<String>,
    inventory: PathBuf,
}

impl Lab {
    /// Boots the hosts. Each runs sshd and nothing else, and `ops` may use sudo.
    pub fn up(hosts: &[&str]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let whole = std::env::var("LAB_NAME").unwrap_or_else(|_| "test".into());
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let mut lab = Self {
            name: format!("{whole}.t{}-{count}", std::process::id()),
            hosts: hosts.iter().map(|&host| host.into()).collect(),
            inventory: PathBuf::new(),
        };
        lab.inventory = stdout_of(lab.verb("up").args(hosts)).trim_end().into();
        lab
    }

    /// An INI inventory of all the hosts, in the group `lab`, with the login and become set.
    pub fn inventory(&self) -> &Path {
        &self.inventory
    }

    /// A folder for the test's own files, removed with the lab. Commands on the controller
    /// start there and have it as `HOME`.
    pub fn home(&self) -> PathBuf {
        self.inventory.with_file_name("home")
    }

    pub fn known_hosts(&self) -> PathBuf {
        self.inventory.with_file_name("known_hosts")
    }

    /// The private key that logs in as `ops`.
    pub fn key(&self) -> PathBuf {
        let lab_dir = self.inventory.ancestors().nth(3).unwrap();
        lab_dir.join("id_ed25519")
    }

    /// The host's address. The controller's is 10.77.0.1.
    pub fn address(&self, host: &str) -> String {
        let number = self.hosts.iter().position(|name| name == host);
        format!("10.77.1.{}", 1 + number.expect("a host of this lab"))
    }

    /// Runs a bash script as root on a host, with the words of prelude.sh, and returns its
    /// output. Panics if any command in it fails.
    #[track_caller]
    pub fn play(&self, host: &str, script: &str) -> String {
        stdout_of(self.verb("play").args(["--", host, script]))
    }

    /// Runs a script on all the hosts at once.
    pub fn play_all(&self, script: &str) {
        std::thread::scope(|scope| {
            for host in &self.hosts {
                scope.spawn(move || self.play(host, script));
            }
        });
    }

    /// Shuts a host down and boots it again. Only enabled units come back.
    #[track_caller]
    pub fn reboot(&self, host: &str) {
        stdout_of(self.verb("reboot").arg(host));
    }

    /// A command that runs as root on a host.
    pub fn on_host(&self, host: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.verb("exec");
        command.arg(host).arg(program);
        command
    }

    /// A command on the controller, which reaches the hosts and nothing else. It sees none of
    /// the user's own SSH, Ansible or confgap settings, and its pid is the program's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command
            .arg(format!("--net=/run/netns/cglab-{}-ctl", self.name))
            .arg(program)
            .current_dir(self.home())
            .env("HOME", self.home())
            .stdin(Stdio::null());
        for (name, _) in std::env::vars_os() {
            let starts = |prefix| name.to_string_lossy().starts_with(prefix);
            if ["ANSIBLE_", "CONFGAP_", "SSH_", "XDG_"]
                .into_iter()
                .any(starts)
            {
                command.env_remove(&name);
            }
        }
        command
    }

    /// OpenSSH's client on the controller, running a command line on a host as `ops`.
    pub fn ssh(&self, host: &str, command_line: &str) -> Command {
        let known_hosts = format!("UserKnownHostsFile={}", self.known_hosts().display());
        let mut ssh = self.command("ssh");
        ssh.args(["-F", "none", "-l", "ops", "-o", &known_hosts, "-i"]);
        ssh.arg(self.key())
            .args([&self.address(host), command_line]);
        ssh
    }

    /// The built confgap, on the controller.
    pub fn confgap(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_confgap"))
    }

    /// Runs `confgap scan -i INVENTORY --format json ARGS`.
    #[track_caller]
    pub fn scan(&self, args: &[&str]) -> Scan {
        let mut command = self.confgap();
        command.args(["scan", "--format", "json", "-i"]);
        Scan::from_output(&command.arg(&self.inventory).args(args).output().unwrap())
    }

    fn verb(&self, verb: &str) -> Command {
        let mut command = Command::new("python3");
        command.args(["-B", LAB_PY, verb]);
        command.env("LAB_NAME", &self.name).stdin(Stdio::null());
        command
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let removed = self.verb("down").status().is_ok_and(|done| done.success());
        assert!(
            removed || std::thread::panicking(),
            "{} is still up",
            self.name
        );
    }
}

/// What a scan with `--format json` gave.
#[derive(Debug)]
pub struct Scan {
    pub code: i32,
    pub report: Value,
    pub stderr: String,
}

impl Scan {
    #[track_caller]
    pub fn from_output(output: &Output) -> Self {
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        match (output.status.code(), serde_json::from_slice(&output.stdout)) {
            (Some(code), Ok(report)) => Self {
                code,
                report,
                stderr,
            },
            _ => panic!("the scan gave no report ({}): {stderr}", output.status),
        }
    }

    #[track_caller]
    pub fn host(&self, name: &str) -> &Value {
        let mut hosts = self.report["hosts"].as_array().into_iter().flatten();
        match hosts.find(|host| host["host"] == name) {
            Some(host) => host,
            None => panic!("{name} is not in {:#}", self.report),
        }
    }

    /// Every finding on a host.
    #[track_caller]
    pub fn services(&self, host: &str) -> &[Value] {
        self.host(host)["services"].as_array().unwrap()
    }

    /// A probe's only finding on a host.
    #[track_caller]
    pub fn service(&self, host: &str, probe: &str) -> &Value {
        let mut found = self.services(host).iter().filter(|s| s["probe"] == probe);
        match (found.next(), found.next()) {
            (Some(service), None) => service,
            _ => panic!("not exactly one {probe} in {:#}", self.host(host)),
        }
    }
}

/// Runs a command that must succeed, and returns its output.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().expect("the command starts");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {stderr}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
