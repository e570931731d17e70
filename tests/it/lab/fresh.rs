//! A host whose config nobody has changed gives no alarm, under all probes.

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
        // A reinstalled library is truly replaced, and is shown apart.
        .filter(|service| service["kind"] != "library" || service["verdict"] == "unknown")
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

const WEB: &str =
    "nginx apache2 haproxy postfix rsyslog chrony cron nftables $(cd /etc/init.d; echo php*)";
const DATA: &str = "postgresql mariadb redis-server named prometheus firewalld fail2ban";

/// The packages that own the units, installed again over themselves.
fn reinstall(units: &str) -> String {
    format!(
        "files=$(for u in {units} ssh; do echo \"*/system/$u.service\"; done)
         set -f; packages=$(dpkg -S $files | cut -d: -f1 | sort -u); set +f
         DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \\
           apt-get install -qq --reinstall $packages > /dev/null
         systemctl daemon-reload; systemctl restart {units} ssh; pause"
    )
}

fn reload(units: &str) -> String {
    format!(
        "for u in {units} ssh; do
           if [ $(systemctl show --value -p CanReload $u) = yes ]; then systemctl reload $u; fi
         done; pause"
    )
}

#[test]
#[ignore = "needs the lab"]
fn routine_upkeep_gives_no_alarm() {
    // Two hosts, since firewalld and nftables.service exclude each other.
    let lab = Lab::up(&["web", "data"]);
    lab.play("web", "site one; proxy one 8081");
    // The packaged jail reads a log that only a syslog daemon writes.
    lab.play("data", "touch /var/log/auth.log");

    let on_both = |step: &str, script: fn(&str) -> String| {
        std::thread::scope(|scope| {
            scope.spawn(|| lab.play("web", &script(WEB)));
            lab.play("data", &script(DATA));
        });
        println!("after {step}");
        for history in [&["--no-history"][..], &[]] {
            let scan = lab.scan(history);
            let on_web = [
                "nginx.service",
                "ssh.service",
                "apache2.service",
                "cron.service",
            ];
            assert_clean(&scan, "web", &on_web);
            assert_clean(&scan, "data", &["ssh.service", "redis-server.service"]);
            assert_eq!(scan.code, 0, "{}", scan.stderr);
        }
    };
    on_both("starting", start);
    on_both("log rotation", |_| {
        "logrotate -f /etc/logrotate.conf; pause".into()
    });
    on_both("a reload of each", reload);
    on_both("reinstalling", reinstall);
    lab.reboot("web");
    lab.reboot("data");
    on_both("a reboot", |_| "pause".into());
}
