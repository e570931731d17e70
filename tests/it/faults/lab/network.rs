//! Lines that lose, cut, stall or flood.

use super::*;

/// A black hole on port 2200, and room for all the logins at once.
const SET_UP: &str = "
nft 'add table inet faults; add chain inet faults in { type filter hook input priority 0; }
     add rule inet faults in tcp dport 2200 drop'
write /etc/ssh/sshd_config.d/many.conf 'MaxStartups 100'; systemctl restart ssh";

const LOSS: &str = "
for way in 'input iif' 'output oif'; do set -- $way
  nft \"add table inet loss; add chain inet loss $1 { type filter hook $1 priority 0; }
        add rule inet loss $1 $2 eth0 numgen random mod 100 < 5 counter drop\"
done";

/// Runs the servers of network.py as a unit.
fn serve(lab: &Lab, host: &str, unit: &str, servers: &[String]) {
    fs::write(
        file_of(lab, host, "opt/network.py"),
        include_str!("network.py"),
    )
    .unwrap();
    let last = servers.last().unwrap().split(':').next().unwrap();
    let command = format!(
        "ExecStart=/usr/bin/python3 /opt/network.py {}",
        servers.join(" ")
    );
    let start = format!("systemctl daemon-reload; systemctl restart {unit}; soon listens {last}");
    lab.play(host, &format!("unit {unit} '{command}'; {start}"));
}

#[test]
#[ignore = "needs the lab"]
fn a_bad_line_costs_only_its_host() {
    let lab = with_neighbours(&[]);
    lab.play("stale", SET_UP);
    let mut faults = Vec::from(["silent", "drip", "banner", "binary", "ignores"].map(|k| (k, 0)));
    // From the version line, through the key exchange and the login, into the answers.
    let places = [10, 700, 1500, 2200, 3000, 4500, 7000, 10_000, 13_000];
    faults.extend(["close", "reset", "stall"].into_iter().cycle().zip(places));
    faults.extend([("close", 9000), ("stall", 8000)]);
    let address = lab.address("stale");
    let mut lines = format!("hole ansible_host={address} ansible_port=2200\n");
    let (mut servers, mut names) = (Vec::new(), vec!["hole".to_owned()]);
    for (port, (kind, bytes)) in (2201..).zip(faults) {
        servers.push(format!("{port}:{kind}:{bytes}"));
        names.push(format!("{kind}{bytes}"));
        lines += &format!("{kind}{bytes} ansible_host={address} ansible_port={port}\n");
    }
    serve(&lab, "stale", "bad", &servers);
    let scans = ["builtin", "openssh"].map(|transport| {
        let mut command = scan(&lab, &lines);
        command.args(["--probe=app", "--no-history", "-T6", "--host-timeout=10s"]);
        command.arg(format!("--ssh-extra-args=-o HostKeyAlias={address}"));
        Running::start(command.args(["--transport", transport]))
    });
    for running in scans {
        let output = running.end();
        let hosts = Hosts::of(&output);
        hosts.assert_neighbours();
        (names.iter()).for_each(|name| hosts.assert_status(name, &["unknown", "unreachable"]));
        hosts.assert_unchecked("hole", "timed out");
        hosts.assert_unchecked("close9000", "in the middle of a request");
        hosts.assert_unchecked("stall8000", "not read within");
        assert_eq!(output.status.code(), Some(2));
    }
}

#[test]
#[ignore = "needs the lab"]
fn an_endless_live_check_is_unknown_and_packet_loss_changes_nothing() {
    let lab = with_neighbours(&[]);
    lab.play_all("write /etc/api.conf 'timeout 1'; sleep 0.1");
    serve(&lab, "healthy", "api", &["8000:http:1".into()]);
    serve(&lab, "stale", "api", &["8000:http:65536".into()]);
    lab.play("stale", "sleep 0.1; write /etc/api.conf 'timeout 2'");
    let hosts = Hosts::of(&ended(scan(&lab, "").args(["--probe=api", "--no-history"])));
    hosts.assert_unchecked("healthy", "did not answer");
    hosts.assert_status("stale", &["stale"]);
    assert!(hosts.get("stale").to_string().contains("port 8000 "));

    lab.play_all(LOSS);
    let alias = |host, n| format!("{host}{n} ansible_host={}\n", lab.address(host));
    let lines = (0..4).map(|n| alias("healthy", n) + &alias("stale", n));
    let mut command = scan(&lab, &String::from_iter(lines));
    let hosts = Hosts::of(&ended(command.args([
        "--probe=app,sshd",
        "--no-history",
        "-T60",
    ])));
    hosts.assert_neighbours();
    for n in 0..4 {
        hosts.assert_status(&format!("healthy{n}"), &["in-sync"]);
        hosts.assert_status(&format!("stale{n}"), &["stale"]);
    }
    lab.play_all("nft list table inet loss | grep -q 'packets [1-9]'");
}
