//! From an apply, through changes by hand, to accepting one and reconciling another.

use std::collections::BTreeSet;

use confgap::model::Time;
use serde_json::{Value, json};

use super::{Project, printed};
use crate::lab::{Lab, Scan, stdout_of};

const HOSTS: [&str; 5] = ["edited", "cron", "package", "logins", "untouched"];

const WORDS: &str = r#"
tool() {
  write /root/tool/DEBIAN/control "Package: tool
Version: $1
Architecture: all
Maintainer: Nobody <nobody@example.org>
Description: A package to change"
  dpkg-deb -b /root/tool /root/tool.deb
  dpkg -i /root/tool.deb
}
"#;

/// Each stale finding's host, kind and change. Nothing may be left unchecked.
fn findings(scan: &Scan) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for host in HOSTS {
        let status = &scan.host(host)["status"];
        assert!(
            status == "stale" || status == "in-sync",
            "{:#}",
            scan.host(host)
        );
        for finding in scan.services(host) {
            assert_ne!(finding["verdict"], "unknown", "{finding:#}");
            if finding["verdict"] == "stale" {
                let changes = finding["changes"].as_array().unwrap();
                assert!(!changes.is_empty(), "{finding:#}");
                let line = |it: &Value| {
                    format!("{host} {} {} {}", finding["kind"], it["kind"], it["path"])
                };
                found.extend(changes.iter().map(|it| line(it).replace('"', "")));
            }
        }
    }
    found
}

#[test]
#[ignore = "needs the lab, OpenTofu and Ansible"]
fn changes_by_hand_since_an_apply_are_named_then_accepted_or_reconciled() {
    let lab = Lab::up(&HOSTS);
    lab.play_all(&format!("{WORDS} tool 1.0"));
    let project = Project::new(&lab, include_str!("site.yml"));
    let nginx_conf = lab.play("edited", "cat /etc/nginx/nginx.conf");
    project.write("ansible/files/nginx.conf", &nginx_conf);
    let mut keygen = project.command("ssh-keygen");
    stdout_of(keygen.args(["-qted25519", "-N", "", "-f", "ansible/files/laptop"]));
    let mut keygen = project.command("ssh-keygen");
    let listed = stdout_of(keygen.args(["-lf", "ansible/files/laptop.pub"]));
    let fingerprint = listed.split(' ').nth(1).unwrap();
    project.set_hosts(&HOSTS.map(|host| {
        let variables = json!({"confgap_auto_fix": host == "edited"});
        (host, json!({"variables": variables}))
    }));
    let (applied, log) = project.apply(&[]);
    assert!(applied, "{log}");

    // A fleet that nobody touches stays clean across log rotation and a reboot.
    let stays_clean = || {
        let scan = project.scan();
        assert_eq!((findings(&scan), scan.code), (BTreeSet::new(), 0));
    };
    lab.play_all("logrotate -f /etc/logrotate.conf; test -e /var/log/dpkg.log.1");
    stays_clean();
    std::thread::scope(|scope| {
        for host in HOSTS {
            let lab = &lab;
            scope.spawn(move || lab.reboot(host));
        }
    });
    lab.play_all("systemctl is-active nginx");
    stays_clean();

    let before = Time::now();
    lab.play(
        "edited",
        "sed -i 's/^http {/& server { listen 8080; return 200 mine; }/' /etc/nginx/nginx.conf
        systemctl reload nginx; soon serves mine",
    );
    lab.play(
        "cron",
        "write /etc/cron.d/backup '0 1 * * * root /bin/true'",
    );
    lab.play("package", &format!("{WORDS} tool 1.1"));
    lab.play(
        "logins",
        "userdel leaver; sed -i '$d' /home/ops/.ssh/authorized_keys",
    );
    let after = Time::now();

    let nginx = "edited baseline modified /etc/nginx/nginx.conf".to_owned();
    let cron = "cron baseline added /etc/cron.d/backup".to_owned();
    let mut expected = BTreeSet::from([
        nginx.clone(),
        cron.clone(),
        "package baseline modified package:tool".to_owned(),
        "logins baseline removed user:leaver".to_owned(),
        format!("logins baseline removed key:ops:{fingerprint}"),
    ]);
    let scan = project.scan();
    assert_eq!((findings(&scan), scan.code), (expected.clone(), 2));
    let windows = |scan: &Scan, hosts: &[&str]| -> Vec<Value> {
        let all = hosts.iter().flat_map(|host| scan.services(host));
        let stale = all.filter(|finding| finding["verdict"] == "stale");
        stale.map(|finding| finding["window"].clone()).collect()
    };
    for window in windows(&scan, &HOSTS) {
        let time = |bound: &str| serde_json::from_value::<Time>(window[bound].clone()).unwrap();
        let (earliest, start) = (time("earliest_start"), time("start"));
        assert!(earliest <= before && before <= start, "{window}");
        assert!(window["end"].is_null(), "{window}");
        assert!(start <= after, "{window}");
    }

    let accept = [
        "baseline",
        "accept",
        "--limit=cron",
        "--reason=a wanted job",
    ];
    let accepted = project.confgap(&accept);
    assert!(accepted.status.success(), "{}", printed(&accepted));
    let inventory = stdout_of(
        project
            .tofu()
            .args(["output", "-json", "confgap_inventory"]),
    );
    project.write("inventory.json", &inventory);
    let reconcile =
        r#"ansible-playbook -i ../inventory.json site.yml --limit "@$CONFGAP_LIMIT_FILE""#;
    let fixed = project.confgap(&["fix", "--auto", "--grace=0s", "--reconcile", reconcile]);

    expected.retain(|finding| ![&nginx, &cron].contains(&finding));
    let last = project.scan();
    assert_eq!(findings(&last), expected, "{}", printed(&fixed));
    let rest = ["package", "logins"];
    assert_eq!(windows(&last, &rest), windows(&scan, &rest));
    lab.play("edited", "soon fails listens 8080");
}
