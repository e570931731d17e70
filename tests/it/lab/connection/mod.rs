//! Logins, host keys, jumps and become against real servers.
//!
//! Most cases run through the built-in client and through OpenSSH, and must end alike.

mod escalation;
mod host_keys;
mod jumps;
mod logins;

use std::fs::File;
use std::process::Child;

use confgap::model::Stage;
use confgap::transport::{Connector, Session};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{Lab, stdout_of};
use crate::transport::{connector, host};

const INSIDE: &str = "CONFGAP_TEST_ON_CONTROLLER";

/// Before the controller's script, which runs in its home folder. The `id` key logs in as `ops`.
const CONTROLLER_WORDS: &str = r#"
set -eu
mkdir -p .ssh pub
cp "$1" id
cp "$2" known_hosts
key() { name=$1; shift; ssh-keygen -q -N '' -C '' -a 1 -f "$name" -t ed25519 "$@"; cp "$name.pub" pub; }
printf '#!/bin/sh\necho "$1" >> asked\necho phrase\n' > askpass
chmod +x askpass
"#;

/// After it. What the script has put in `pub` is in `/pub` on each host.
const CONTROLLER_END: &str = r#"
printf 'Host *\n UserKnownHostsFile known_hosts\n User ops\n' >> .ssh/config
printf 'Match !originalhost nokey*\n IdentityFile id\n' >> .ssh/config
tar -cf pub.tar pub
"#;

/// `serve PORT OPTION...` starts one more sshd. Failed logins must not get the controller banned.
const HOST_WORDS: &str = r#"
lenient=(-o MaxStartups=200)
if sshd -t -o PerSourcePenalties=no 2> /dev/null; then lenient+=(-o PerSourcePenalties=no); fi
serve() {
  local port=$1 options=(); shift
  for option; do options+=(-o "$option"); done
  systemd-run -q -u "sshd$port" /usr/sbin/sshd -D -E "/var/log/sshd$port" -p "$port" \
    -o PidFile=none "${options[@]}" "${lenient[@]}"
  soon listens "$port"
}
user() {
  useradd -mN -s "${2:-/bin/bash}" "$1"
  echo "$1:$1-pw" | chpasswd -c SHA256
  install -D -o "$1" -m 600 /home/ops/.ssh/authorized_keys "/home/$1/.ssh/authorized_keys"
}
"#;

struct Setting<'a> {
    /// The name of the test, within this module.
    test: &'a str,
    controller: &'a str,
    /// A script for each host. The first has the address 10.77.1.1.
    hosts: &'a [&'a str],
}

impl Setting<'_> {
    /// Only the controller reaches the hosts, so the test starts itself again there for `cases`.
    fn run(&self, cases: impl Future<Output = ()>) {
        if std::env::var_os(INSIDE).is_some() {
            return tokio::runtime::Runtime::new().unwrap().block_on(cases);
        }
        let names = &["a", "b", "c"][..self.hosts.len()];
        let lab = Lab::up(names);
        let socket_folder = tempfile::tempdir().unwrap();
        let socket = socket_folder.path().join("agent");
        let mut agent = lab.command("ssh-agent");
        let agent = agent.arg("-Da").arg(&socket);
        let _agent = Ended(agent.stdout(std::process::Stdio::null()).spawn().unwrap());
        let script = [CONTROLLER_WORDS, self.controller, CONTROLLER_END].concat();
        let mut bash = lab.command("bash");
        bash.args(["-c", &script, "-"]).env("AGENT", &socket);
        stdout_of(bash.arg(lab.key()).arg(lab.known_hosts()));
        for (name, script) in names.iter().zip(self.hosts) {
            let files = File::open(lab.home().join("pub.tar")).unwrap();
            stdout_of(lab.on_host(name, "tar").arg("-xC/").stdin(files));
            lab.play(name, &format!("{HOST_WORDS}{script}"));
        }
        let mut again = lab.command(std::env::current_exe().unwrap());
        let test = format!("lab::connection::{}", self.test);
        again.args(["--exact", &test, "--ignored", "--nocapture"]);
        again.env(INSIDE, "1").env("SSH_ASKPASS_REQUIRE", "force");
        let output = stdout_of(again.env("SSH_ASKPASS", lab.home().join("askpass")));
        assert!(output.contains("1 passed"), "{output}");
    }
}

struct Ended(Child);

impl Drop for Ended {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The built-in client finds `~/.ssh/config` by itself. OpenSSH does not go by `$HOME`.
fn client(transport: &str) -> Connector {
    let config = match transport {
        "openssh" => "-F .ssh/config",
        _ => "",
    };
    connector(&[
        "--transport",
        transport,
        "-T",
        "30",
        "--ssh-extra-args",
        config,
    ])
}

/// The user that the shell runs as, or the stage of the failure and a part of its message.
type Expected<'a> = Result<&'a str, (Stage, &'a str)>;

/// A host's name and variables, and what connecting to it must give.
type Case<'a> = (&'a str, Value, Expected<'a>);

/// Runs the cases at once. OpenSSH words its failures in its own way, so only their stage counts.
async fn check(transport: &str, cases: &[Case<'_>]) {
    let connector = &client(transport);
    let faults = cases.iter().map(async |(name, vars, expected)| {
        let found = match connector.connect(&host(name, vars.clone())).await {
            Ok(mut session) => {
                let user = session.run("id -un").await;
                session.close().await;
                user.map(|user| String::from_utf8_lossy(&user).trim().to_owned())
            }
            Err(failure) => Err(failure),
        };
        let right = match (&found, expected) {
            (Ok(user), Ok(expected)) => user == expected,
            (Err(failure), Err((stage, words))) => {
                let own_words = transport == "openssh" && *stage != Stage::Become;
                failure.stage == *stage && (own_words || failure.message.contains(words))
            }
            _ => false,
        };
        let found = found.map_err(|failure| (failure.stage, failure.message));
        (!right).then(|| format!("{transport} {name} {vars}: {found:?}, not {expected:?}"))
    });
    let faults: Vec<_> = join_all(faults).await.into_iter().flatten().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

async fn check_both(cases: &[Case<'_>]) {
    check("builtin", cases).await;
    check("openssh", cases).await;
}

async fn session(transport: &str, name: &str, vars: Value) -> Box<dyn Session> {
    client(transport).connect(&host(name, vars)).await.unwrap()
}

/// How many lines of what `command` prints, as root on a host, hold `text`.
async fn count(name: &str, command: &str, text: &str) -> usize {
    let mut root = session("builtin", name, json!({"ansible_become": true})).await;
    let output = String::from_utf8(root.run(command).await.unwrap()).unwrap();
    output.lines().filter(|line| line.contains(text)).count()
}
