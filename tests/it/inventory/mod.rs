//! `confgap inventory`, run as a user would run it.

mod cases;
mod fleet;
mod secrets;
mod sources;
mod terraform;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// `confgap inventory` in `dir`, out of reach of this machine's Ansible settings.
fn command(dir: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_confgap"));
    command.env_clear().current_dir(dir).arg("inventory");
    command.env("PATH", "/usr/bin:/bin").env("HOME", dir);
    command
}

fn stdout(command: &mut Command) -> String {
    String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap()
}

fn stderr(command: &mut Command, code: i32) -> String {
    String::from_utf8(command.assert().code(code).get_output().stderr.clone()).unwrap()
}

fn hosts(command: &mut Command) -> Vec<Value> {
    let mut report: Value = serde_json::from_str(&stdout(command.arg("--format=json"))).unwrap();
    serde_json::from_value(report["hosts"].take()).unwrap()
}

/// A folder of files. One that starts with `#!` is executable.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, content) in files {
            let path = folder.path(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, content).unwrap();
            if content.starts_with("#!") {
                folder.chmod(name, 0o755);
            }
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn run(&self, args: &str) -> Command {
        let mut command = command(self.0.path());
        command.args(shlex::split(args).unwrap());
        command
    }

    fn names(&self, args: &str) -> String {
        let names = stdout(self.run(args).arg("--format=hosts"));
        names.lines().collect::<Vec<_>>().join(" ")
    }

    fn error(&self, args: &str) -> String {
        stderr(&mut self.run(args), 1)
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}
