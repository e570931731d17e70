//! No host fails for a limit of the machine that scans it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, prlimit};

use super::fleet::{Fleet, json, start, with_status};
use crate::settings::run;

/// The same command under a hard limit on open files, with `taken` of them open already.
fn limited(command: &Command, files: u32, taken: u32) -> Command {
    let script = format!(
        "ulimit -n {files}; for _ in $(seq {taken}); do exec {{f}}</dev/null; done; exec \"$@\""
    );
    let mut limited = Command::new("/bin/bash");
    limited.args(["-c", &script, "-"]);
    limited.arg(command.get_program()).args(command.get_args());
    let set = command.get_envs().filter_map(|(k, v)| Some((k, v?)));
    limited.env_clear().envs(set);
    limited.current_dir(command.get_current_dir().unwrap());
    limited
}

#[test]
fn few_open_files_make_a_sweep_narrow_and_fail_no_host() {
    let mut fleet = Fleet::new(30, |n| n % 10 == 0);
    fleet.simulate(15, Duration::ZERO);
    for (files, taken, flags) in [(48, 0, "--forks 500 --record facts"), (256, 170, "")] {
        let (code, scan) = json(&mut limited(&fleet.scan(flags), files, taken));
        let counts = ["stale", "in-sync"].map(|status| with_status(&scan, status).len());
        assert_eq!((code, counts), (2, [3, 27]), "{scan}");
    }
    assert_eq!(fleet.path("facts").read_dir().unwrap().count(), 30);
}

#[test]
fn jump_hosts_and_proxy_commands_do_not_use_up_the_open_files() {
    let mut fleet = Fleet::new(14, |_| false);
    fleet.simulate(14, Duration::ZERO);
    // Each host has a jump host of its own, and each of those takes a process.
    let relay = "/bin/bash -c 'exec 3<>/dev/tcp/%h/%p; /bin/cat <&3 & exec /bin/cat >&3'";
    fleet.configure_ssh(&format!("Host 127.1.1.*\nProxyCommand {relay}"));
    for n in 0..14 {
        fleet.configure_ssh(&format!("Host 127.1.0.{n}\nProxyJump 127.1.1.{n}"));
    }
    let mut scan = limited(&fleet.scan("--no-history -vv --format json"), 48, 0);
    let (code, out, err) = run(&mut scan);
    assert_eq!(code, 0, "{out}");
    assert!(
        err.contains("127.1.1.13") && !err.contains("out of open files"),
        "{err}"
    );
}

#[test]
fn a_host_that_meets_a_shortage_waits_for_it_to_pass() {
    let mut fleet = Fleet::new(8, |_| false);
    fleet.simulate(8, Duration::from_millis(20));
    let mut scan = start(
        fleet
            .scan("-vv --forks 2 --format jsonl")
            .stderr(Stdio::piped()),
    );
    let mut lines = scan.lines();
    let mut log = BufReader::new(scan.0.stderr.take().unwrap()).lines();
    let first = lines.next();
    let none = Rlimit {
        current: Some(3),
        ..getrlimit(Resource::Nofile)
    };
    let before = prlimit(Some(scan.pid()), Resource::Nofile, none).unwrap();
    assert!(log.any(|line| line.unwrap().contains("out of open files")));
    prlimit(Some(scan.pid()), Resource::Nofile, before).unwrap();
    log.for_each(drop);
    let lines: Vec<_> = first.into_iter().chain(lines).collect();
    assert_eq!((scan.code(), lines.len()), (0, 8), "{lines:?}");
}

#[test]
fn a_time_out_while_the_scanner_stood_still_is_not_the_hosts() {
    let mut fleet = Fleet::new(3, |_| false);
    fleet.simulate(3, Duration::from_millis(50));
    assert_eq!(json(&mut fleet.scan("--no-history")).0, 0);
    let flags = "--no-history --forks 1 --timeout 3 --host-timeout 3 --format jsonl";
    let mut scan = start(&mut fleet.scan(flags));
    let mut lines = scan.lines();
    let first = lines.next();
    std::thread::sleep(Duration::from_millis(100));
    scan.signal(Signal::STOP);
    std::thread::sleep(Duration::from_millis(3200));
    scan.signal(Signal::CONT);
    let lines: Vec<_> = first.into_iter().chain(lines).collect();
    assert_eq!((scan.code(), lines.len()), (0, 3), "{lines:?}");
}

#[test]
fn an_address_that_this_machine_lacks_is_no_shortage_of_ports() {
    let mut fleet = Fleet::new(1, |_| false);
    fleet.over_ssh("h00", "127.0.0.1", 1, "-o BindAddress=192.0.2.1");
    let (code, scan) = json(&mut fleet.scan("--no-history"));
    assert_eq!(
        (code, &scan["hosts"][0]["status"]),
        (3, &"unreachable".into())
    );
}
