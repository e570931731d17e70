//! nginx hosts behind a real HAProxy, for the tests of `confgap fix`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use super::Lab;

pub const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/lab/runbook");

/// The host `lb` balances the others, which are the group `web` and serve `one`. The controller's
/// home has their inventory, `hosts`, and the runbook's `confgap.yml`.
pub fn pool(web: &[&str]) -> Lab {
    let lab = Lab::up(&[web, &["lb"]].concat());
    let server = |host: &&str| format!("  server {host} {}:8080 check\n", lab.address(host));
    let servers: String = web.iter().map(server).collect();
    let balancer = format!(
        r#"write /etc/haproxy/haproxy.cfg 'global
  stats socket /run/haproxy/admin.sock level admin
defaults
  mode http
  retries 0
  timeout connect 20s
  timeout client 20s
  timeout server 20s
listen web
  bind :80
  default-server inter 1s fall 100
{servers}'
        write /usr/local/sbin/lbctl '#!/bin/sh
echo "$*" | socat -t 20 - /run/haproxy/admin.sock'
        chmod +x /usr/local/sbin/lbctl
        systemctl start haproxy"#
    );
    std::thread::scope(|scope| {
        for host in web {
            scope.spawn(|| lab.play(host, "site one; start nginx"));
        }
    });
    lab.play("lb", &balancer);
    let inventory = fs::read_to_string(lab.inventory()).unwrap();
    let inventory = format!("{inventory}[web]\n{}\n", web.join("\n"));
    fs::write(lab.home().join("hosts"), inventory).unwrap();
    copy(&lab, "confgap.yml");
    lab
}

pub fn copy(lab: &Lab, name: &str) {
    fs::copy(Path::new(FILES).join(name), lab.home().join(name)).unwrap();
}

/// Each server's state as HAProxy has it, such as `UP DRAIN`.
pub fn states(lab: &Lab) -> String {
    let script =
        "/usr/local/sbin/lbctl show stat | grep '^web,web' | cut -d, -f18 | cut -d' ' -f1 | xargs";
    lab.play("lb", script).trim().to_owned()
}

pub fn confgap(lab: &Lab, line: &str) -> Command {
    let mut command = lab.confgap();
    command.args(line.split(' '));
    command
}

/// The command's standard output, once it has ended with `code`. `--no-capture` shows it all.
#[track_caller]
pub fn ends(code: i32, command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let (stdout, stderr) = (
        String::from_utf8_lossy(&stdout),
        String::from_utf8_lossy(&stderr),
    );
    println!(
        "$ {:?}\n{stdout}{stderr}",
        Vec::from_iter(command.get_args().skip(1))
    );
    assert_eq!(status.code(), Some(code));
    stdout.into_owned()
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// A host's actions in the audit log.
pub fn actions(lab: &Lab, host: &str) -> String {
    let log = fs::read_to_string(lab.home().join("history.db.fix.jsonl")).unwrap_or_default();
    let entries = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let own = entries.filter(|entry| entry["host"] == host);
    Vec::from_iter(own.map(|entry| entry["action"].as_str().unwrap().to_owned())).join(" ")
}
