//! What a scan costs a host, in counts, which a busy machine does not change.

use super::{Lab, Scan};

const TWO_PROBES: [&str; 5] = ["--probe", "nginx", "--probe", "sshd", "--no-history"];

/// How many processes the host starts meanwhile, give or take a few that are its own.
fn processes<T>(lab: &Lab, work: impl FnOnce() -> T) -> (T, usize) {
    let next = || -> usize { lab.play("web", "echo $$").trim().parse().unwrap() };
    let before = next();
    let result = work();
    (result, next() - before)
}

/// The scan, its rounds, and the processes that it takes beyond a login with sudo.
pub fn cost(lab: &Lab, args: &[&str]) -> (Scan, usize, usize) {
    let (login, floor) = processes(lab, || lab.ssh("web", "sudo true").output().unwrap());
    assert!(login.status.success(), "{login:?}");
    let (scan, all) = processes(lab, || lab.scan(&[args, &["-vv"]].concat()));
    let rounds = scan.stderr.matches("a round of ").count();
    assert!(rounds > 0, "{}", scan.stderr);
    (scan, rounds, all - floor)
}

#[test]
#[ignore = "needs the lab"]
fn a_scan_takes_few_rounds_and_processes_however_many_files() {
    let lab = Lab::up(&["web"]);
    let mut excess = Vec::new();
    let mut bounded = |what: &str, args: &[&str], status: &str, limits: (usize, usize)| {
        let (scan, rounds, processes) = cost(&lab, args);
        assert_eq!(scan.host("web")["status"], status, "{what}");
        println!("{what}: {rounds} rounds, {processes} processes");
        if rounds > limits.0 || processes > limits.1 {
            excess.push(format!("{what} is over its limits of {limits:?}"));
        }
        scan
    };
    // On a quick machine, the lab's overlay makes /etc look as if it was moved at boot. A scan then
    // lists it, so each limit allows one round more than a usual host takes.
    lab.play("web", "site one; start nginx");
    let scan = bounded("a plain scan", &TWO_PROBES, "in-sync", (6, 26));
    let sshd = scan.service("web", "sshd");
    let dump = sshd["runbook"]["dump"].as_str().unwrap();
    assert!(dump.contains("accepts the config"), "{dump}");
    assert!(sshd["evidence"].to_string().contains("handshake ("));
    bounded("the default scan", &["--no-history"], "in-sync", (6, 41));

    lab.play(
        "web",
        "for n in $(seq 300); do
           echo \"server { listen 8080; server_name s$n; }\" > /etc/nginx/conf.d/s$n.conf
         done
         systemctl restart nginx; pause",
    );
    bounded("300 sites", &TWO_PROBES, "in-sync", (6, 26));
    lab.play("web", "site two");
    // One more round asks the logs who made it.
    bounded("an edit", &TWO_PROBES, "stale", (7, 52));
    bounded("an edit, by default", &["--no-history"], "stale", (7, 66));
    assert_eq!(excess, [""; 0]);
}

#[test]
#[ignore = "needs the lab"]
fn a_level_of_includes_and_a_live_check_take_few_rounds() {
    let lab = Lab::up(&["web"]);
    lab.play(
        "web",
        "proxy one; start rsyslog; start haproxy redis-server postgresql",
    );
    // Here too, one round is allowed for /etc.
    for (probe, limit) in [
        ("rsyslog", 6),
        ("haproxy", 8),
        ("redis", 8),
        ("postgresql", 12),
    ] {
        let (scan, rounds, _) = cost(&lab, &["--probe", probe, "--no-history"]);
        assert_eq!(scan.service("web", probe)["verdict"], "in-sync", "{probe}");
        println!("{probe}: {rounds} rounds");
        assert!(rounds <= limit, "{probe}: {rounds} rounds");
    }
}

#[test]
#[ignore = "needs the lab"]
fn discovery_of_six_daemons_takes_few_rounds() {
    let lab = Lab::up(&["web"]);
    lab.play(
        "web",
        "start memcached mosquitto pgbouncer supervisor vsftpd lighttpd",
    );
    // Discovery follows the files that a config names, so lighttpd's includes and links add rounds.
    // Here too, one is allowed for /etc.
    for (status, change, limit) in [
        ("in-sync", "true", 8),
        ("stale", "append /etc/vsftpd.conf ftpd_banner=two", 9),
    ] {
        lab.play("web", change);
        let (scan, rounds, processes) = cost(&lab, &["--no-history"]);
        assert_eq!(scan.host("web")["status"], status);
        println!("{status}: {rounds} rounds and {processes} processes");
        assert!(rounds <= limit, "{status}: {rounds} rounds");
    }
}
