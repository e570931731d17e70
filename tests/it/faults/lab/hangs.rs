//! A host on which a file or a command hangs, and what a scan leaves behind there.

use rustix::process::Signal;

use super::*;

/// A FUSE mount whose server never answers, under one of the config's files.
const HUNG_MOUNT: &str = r#"
mknod /dev/fuse c 10 229; mkdir /mnt/hung
systemd-run -q -u hung python3 -c 'import ctypes, os, signal
options = b"fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other" % os.open("/dev/fuse", os.O_RDWR)
assert ctypes.CDLL(None).mount(b"hung", b"/mnt/hung", b"fuse", 0, options) == 0
signal.pause()'
soon grep -q /mnt/hung /proc/self/mounts
ln -s /mnt/hung/b.conf /etc/app/b.conf"#;

/// A command that ignores a hang-up, and has left a child in a session of its own.
const HUNG_COMMAND: &str = r#"
systemctl stop hung; umount -l /mnt/hung; rm /etc/app/b.conf
write /usr/local/sbin/systemctl '#!/bin/sh
trap "" HUP INT PIPE; (setsid sleep 900 &); touch /var/hung.$$; sleep 900'
chmod +x /usr/local/sbin/systemctl"#;

const LOGINS: &str = r#"
echo root:root-pw | chpasswd -c SHA256
useradd -mN -s /bin/bash tty
install -D -o tty -m 600 /home/ops/.ssh/authorized_keys /home/tty/.ssh/authorized_keys
write /etc/sudoers.d/tty 'Defaults:tty requiretty,use_pty
tty ALL=(ALL) NOPASSWD: ALL'"#;

/// Each way to a root shell, by both clients.
const WAYS: [(&str, &str); 3] = [
    ("sudo", ""),
    ("pty", "ansible_user=tty"),
    (
        "su",
        "ansible_become_method=su ansible_become_password=root-pw",
    ),
];

/// The processes that came from a login: sshd's for it, and all that they started.
const LEFT: &str = "left() { ps -eo unit:40,stat,args | grep -E '^(session-|ssh\\.service)' |
    grep -vE 'listener|/usr/sbin/sshd -D' || true; }";

fn assert_nothing_left(lab: &Lab) {
    let script = r#"none() { [ -z "$(left)" ]; }; soon none || left"#;
    assert_eq!(lab.play("bad", &format!("{LEFT}\n{script}")), "");
}

#[test]
#[ignore = "needs the lab"]
fn a_hang_costs_only_its_host_and_leaves_no_process_there() {
    let lab = with_neighbours(&["bad"]);
    lab.play("bad", &format!("{LOGINS}\n{HUNG_MOUNT}"));
    let address = lab.address("bad");
    let lines = WAYS.map(|(name, vars)| format!("{name} ansible_host={address} {vars}\n"));
    let start = |timeout: &str| {
        ["builtin", "openssh"].map(|transport| {
            let mut command = scan(&lab, &lines.concat());
            command.args(["--probe=app", "--no-history", "--limit=all:!bad"]);
            Running::start(command.args(["--transport", transport, "--host-timeout", timeout]))
        })
    };
    for running in start("8s") {
        let hosts = Hosts::of(&running.end());
        hosts.assert_neighbours();
        (WAYS.iter()).for_each(|(name, _)| hosts.assert_unchecked(name, "not read within"));
    }
    assert_nothing_left(&lab);

    lab.play("bad", HUNG_COMMAND);
    let hung = || {
        let files = fs::read_dir(file_of(&lab, "bad", "var")).unwrap();
        let names = files.map(|file| file.unwrap().file_name());
        names
            .filter(|name| name.to_string_lossy().starts_with("hung."))
            .count()
    };
    let hang = || {
        let (before, scans) = (hung(), start("10m"));
        until("every scan to hang", || hung() >= before + 2 * WAYS.len());
        scans
    };
    for signal in [Signal::INT, Signal::KILL] {
        let scans = hang();
        assert!(
            lab.play("bad", &format!("{LEFT}\nleft"))
                .contains("sleep 900")
        );
        for running in scans {
            running.signal(signal);
            let output = running.end();
            if signal == Signal::INT {
                let hosts = Hosts::of(&output);
                (WAYS.iter()).for_each(|(name, _)| hosts.assert_unchecked(name, "interrupted"));
            }
        }
        assert_nothing_left(&lab);
    }

    let scans = hang();
    lab.play("bad", "rm /usr/local/sbin/systemctl");
    lab.reboot("bad");
    for running in scans {
        let hosts = Hosts::of(&running.end());
        hosts.assert_neighbours();
        (WAYS.iter()).for_each(|(name, _)| hosts.assert_unchecked(name, "ended"));
    }
}
