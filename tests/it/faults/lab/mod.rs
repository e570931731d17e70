//! Faults of real networks and hosts, each beside a healthy and a stale neighbour.

mod changes;
mod hangs;
mod network;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Hosts, Running, ended, until};
use crate::lab::Lab;

/// `app` is the example probe of that name.
const APP: &str = "write /etc/app/a.conf one; app";
const EDIT: &str = "write /etc/app/a.conf two";

/// Boots `healthy`, `stale` and these, all running `app`.
fn with_neighbours(others: &[&str]) -> Lab {
    let lab = Lab::up(&[&["healthy", "stale"], others].concat());
    lab.play_all(APP);
    lab.play("stale", EDIT);
    lab
}

/// A scan of the lab's hosts and of these further lines of an inventory.
fn scan(lab: &Lab, lines: &str) -> Command {
    let inventory = fs::read_to_string(lab.inventory()).unwrap();
    let path = lab.home().join("more.ini");
    let inventory = inventory.replace("[lab]\n", &format!("[lab]\n{lines}"));
    fs::write(&path, inventory).unwrap();
    let probes = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/probes");
    let mut command = lab.confgap();
    command.args(["scan", "--format", "json", "--probe-dir", probes, "-i"]);
    command.arg(path);
    command
}

/// A file of a host, as this machine sees it.
fn file_of(lab: &Lab, host: &str, path: &str) -> PathBuf {
    let hosts = lab.inventory().with_file_name("hosts");
    hosts.join(host).join("root").join(path)
}
