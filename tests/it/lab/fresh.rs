//! A host that nobody has touched gives no alarm, under all probes.

use super::{Lab, Scan};

/// Enables and starts some units.
fn start(units: &str) -> String {
    format!(
        "systemctl enable -q --now {units}; pause; for u in {units}; do systemctl is-active $u; done"
    )
}

#[track_caller]
fn assert_clean(scan: &Scan, host: &str, units: &[&str]) {
    let services = scan.services(host);
    let alarms: Vec<_> = services
        .iter()
        .filter(|service| service["verdict"] == "stale" || service["verdict"] == "unknown")
        .collect();
    assert!(alarms.is_empty(), "{host}: {:#}", serde_json::json!(alarms));
    assert_eq!(scan.host(host)["status"], "in-sync");
    for &unit in units {
        let judged = |s: &&serde_json::Value| s["unit"] == unit && s["probe"] != "libraries";
        let verdicts: Vec<_> = services
            .iter()
            .filter(judged)
            .map(|s| &s["verdict"])
            .collect();
        assert_eq!(verdicts, ["in-sync"], "{unit} on {host}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn untouched_hosts_are_in_sync_when_started_and_after_a_reboot() {
    // Two hosts, since firewalld and nftables.service exclude each other.
    let lab = Lab::up(&["web", "data"]);
    lab.play("web", "site one; proxy one 8081");
    let web =
        "nginx apache2 haproxy postfix rsyslog chrony cron nftables $(cd /etc/init.d; echo php*)";
    lab.play("web", &start(web));
    // The packaged jail reads a log that only a syslog daemon writes.
    lab.play("data", "touch /var/log/auth.log");
    let data = "postgresql mariadb redis-server named prometheus firewalld fail2ban";
    lab.play("data", &start(data));

    let assert_both_clean = || {
        let scan = lab.scan(&["--no-history"]);
        let on_web = [
            "nginx.service",
            "ssh.service",
            "apache2.service",
            "cron.service",
        ];
        assert_clean(&scan, "web", &on_web);
        assert_clean(&scan, "data", &["ssh.service", "redis-server.service"]);
        assert_eq!(scan.code, 0, "{}", scan.stderr);
    };
    assert_both_clean();
    lab.reboot("web");
    lab.reboot("data");
    lab.play_all("pause");
    assert_both_clean();
}
