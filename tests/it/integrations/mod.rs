//! The files in `integrations/`, with real OpenTofu and Ansible on lab hosts.

mod drift;
mod module;
mod runner;
mod schedules;
mod wait;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::lab::{Lab, Scan, stdout_of};

const INTEGRATIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/integrations");
const KEY: &str = "the key of the history, kept as a secret";
/// Not a name that a shell would leave alone.
const FLEET: &str = "it's $(touch injected) `touch injected`; \"prod\" *";

/// A team's repository, with the module in `terraform/` and a playbook in `ansible/`.
struct Project<'a> {
    lab: &'a Lab,
    root: PathBuf,
}

impl<'a> Project<'a> {
    fn new(lab: &'a Lab, playbook: &str) -> Self {
        let root = lab.home().join("team's $repo");
        let project = Self { lab, root };
        project.write("terraform/main.tf", include_str!("root.tf"));
        project.write("ansible/site.yml", playbook);
        project.write("ansible/ansible.cfg", "[connection]\npipelining = true\n");
        fs::create_dir(project.root.join("ci")).unwrap();
        for (from, to) in [("terraform", "terraform/confgap"), ("ci", "ci/confgap")] {
            copy(&Path::new(INTEGRATIONS).join(from), &project.root.join(to));
        }
        stdout_of(project.tofu().arg("init"));
        project
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Sets the module's `hosts`. Each is a host of the lab, with the given attributes.
    fn set_hosts(&self, hosts: &[(&str, Value)]) {
        let hosts = hosts.iter().map(|(name, more)| {
            let mut host = json!({"address": self.lab.address(name), "groups": ["web"]});
            (host.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
            (name.to_string(), host)
        });
        let known_hosts = self.lab.known_hosts().display().to_string();
        let values = json!({
            "hosts": serde_json::Map::from_iter(hosts),
            "fleet": FLEET,
            "key": self.lab.key(),
            "ssh_args": format!("-o UserKnownHostsFile={known_hosts} -o ControlPath=none"),
        });
        self.write("terraform/lab.auto.tfvars.json", &values.to_string());
    }

    fn history(&self) -> PathBuf {
        self.root.join(".confgap/history.db")
    }

    /// On the controller, with the built confgap on `PATH`.
    fn command(&self, program: &str) -> Command {
        let confgap = Path::new(env!("CARGO_BIN_EXE_confgap")).parent().unwrap();
        let path = std::env::var("PATH").unwrap();
        let mut command = self.lab.command(program);
        command
            .current_dir(&self.root)
            .env("PATH", format!("{}:{path}", confgap.display()))
            .env("LC_ALL", "C.UTF-8")
            .env("TF_CLI_CONFIG_FILE", "/dev/null");
        command
    }

    fn tofu(&self) -> Command {
        let mut tofu = self.command("tofu");
        tofu.arg("-chdir=terraform")
            .env("CONFGAP_HISTORY", self.history())
            .env("CONFGAP_HISTORY_KEY", KEY);
        tofu
    }

    /// Whether it succeeded, and all that it printed.
    fn apply(&self, args: &[&str]) -> (bool, String) {
        let mut tofu = self.tofu();
        tofu.args(["apply", "-auto-approve", "-no-color"]);
        let output = tofu.args(args).output().unwrap();
        (output.status.success(), printed(&output))
    }

    /// Runs a command of confgap's on the hosts in the state.
    fn confgap(&self, args: &[&str]) -> Output {
        let mut confgap = self.command("confgap");
        confgap
            .current_dir(self.root.join("ansible"))
            .env("CONFGAP_HISTORY_KEY", KEY)
            .args(args)
            .args(["-i", "../terraform/terraform.tfstate#confgap_inventory"])
            .args(["--fleet", FLEET, "--history"]);
        confgap.arg(self.history()).output().unwrap()
    }

    fn scan(&self) -> Scan {
        Scan::from_output(&self.confgap(&["scan", "--baseline", "--format", "json"]))
    }
}

fn copy(from: &Path, to: &Path) {
    stdout_of(Command::new("cp").arg("-aT").args([from, to]));
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}
