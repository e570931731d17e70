//! Drift on real hosts: what people do by hand is named exactly, and what hosts do by themselves is not.

use confgap::model::Time;
use serde_json::Value;

use super::cost::cost;
use super::{Lab, Scan};
use crate::baselines::{drift, list};

const SETUP: &str = r#"
site one
systemctl enable -q --now nginx cron
package() {
  write /root/tool/DEBIAN/control "Package: tool
Version: $1
Architecture: all
Maintainer: nobody
Description: nothing"
  dpkg-deb -b /root/tool "/root/tool-$1.deb" > /dev/null
}
package 1; package 2
dpkg -i /root/tool-1.deb > /dev/null
useradd -N -p '$6$saltsalt$hunter2hunter2' amy
useradd -N bob
write /etc/ssh/sshd_config.d/keys.conf 'AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/keys/%u'
systemctl reload ssh
mkdir /etc/ssh/keys
for name in one two; do
  ssh-keygen -q -t ed25519 -N '' -f /root/$name
  echo "from=\"10.0.0.0/8\" $(cat /root/$name.pub)" >> /etc/ssh/keys/amy
done
"#;

/// The exit code, and the output of `confgap WORDS -i INVENTORY`.
fn run(lab: &Lab, words: &str) -> (i32, String) {
    let mut command = lab.confgap();
    command
        .args(words.split(' '))
        .arg("-i")
        .arg(lab.inventory());
    let output = command.output().unwrap();
    let text = [output.stdout, output.stderr].concat();
    (
        output.status.code().unwrap(),
        String::from_utf8(text).unwrap(),
    )
}

#[track_caller]
fn succeeds(lab: &Lab, words: &str) -> String {
    let (code, text) = run(lab, words);
    assert_eq!(code, 0, "{text}");
    text
}

/// Runs a script, and gives the times just before and after. A lab host has our clock.
fn timed(lab: &Lab, host: &str, script: &str) -> (Time, Time) {
    // The kernel stamps files from a clock that may be a tick behind.
    let before = Time::now() - chrono::TimeDelta::milliseconds(20);
    lab.play(host, script);
    (before, Time::now())
}

#[track_caller]
fn finding<'a>(scan: &'a Scan, host: &str, path: &str) -> &'a Value {
    let names_it = |f: &&Value| list(&f["changes"]).iter().any(|c| c["path"] == path);
    let mut own = scan
        .services(host)
        .iter()
        .filter(|f| f["kind"] == "baseline");
    own.find(names_it).expect(path)
}

#[test]
#[ignore = "needs the lab"]
fn hand_edits_are_named_exactly_and_with_their_windows() {
    let lab = Lab::up(&["web1", "web2"]);
    lab.play_all(SETUP);
    let fingerprint = lab.play("web2", "ssh-keygen -lf /root/two.pub | cut -d' ' -f2");
    let key = format!("key:amy:{}", fingerprint.trim());
    succeeds(&lab, "baseline save");

    let conf = "/etc/nginx/nginx.conf";
    let edit = format!("sed -i 's/768/512/' {conf}; systemctl reload nginx; pause");
    let job = "write /etc/cron.d/dump '0 3 * * * root /usr/bin/mysqldump -phunter2 db'";
    let edits = [
        ("web1", conf, &*edit, "+\tworker_connections 512;"),
        (
            "web1",
            "/etc/cron.d/dump",
            job,
            "+0 3 * * * root /usr/bin/mysqldump",
        ),
        (
            "web2",
            "package:tool",
            "dpkg -i /root/tool-2.deb",
            "-version: 1\n+version: 2",
        ),
        (
            "web2",
            &key,
            "sed -i 2d /etc/ssh/keys/amy",
            "-option: from=\"10.0.0.0/8\"",
        ),
        ("web2", "user:bob", "userdel bob", "-home: /home/bob"),
    ];
    let times = edits.map(|(host, _, script, _)| timed(&lab, host, script));
    let scan = lab.scan(&["--baseline"]);
    assert_eq!(scan.code, 2, "{}", scan.stderr);
    let of_web1 = ["added /etc/cron.d/dump", "modified /etc/nginx/nginx.conf"];
    assert_eq!(drift(scan.host("web1")), of_web1);
    let of_web2 = [
        &format!("removed {key}"),
        "modified package:tool",
        "removed user:bob",
    ];
    assert_eq!(drift(scan.host("web2")), of_web2);
    for ((host, path, _, diff), (before, after)) in edits.into_iter().zip(times) {
        let found = finding(&scan, host, path);
        assert!(
            found["changes"][0]["diff"].as_str().unwrap().contains(diff),
            "{found:#}"
        );
        let bound =
            |name: &str| serde_json::from_value::<Time>(found["window"][name].clone()).unwrap();
        assert!(
            bound("earliest_start") <= after && before <= bound("start"),
            "{found:#}"
        );
        assert!(bound("start") <= after, "{found:#}");
    }
    // The edit was reloaded, so only the baseline knows of it.
    assert_eq!(scan.service("web1", "nginx")["verdict"], "in-sync");

    // Without root, the users are unknown, and none of them has gone.
    let limited = lab.scan(&["--baseline", "-l", "web2", "-e", "ansible_become=false"]);
    assert_eq!(drift(limited.host("web2")), of_web2[..2]);
    assert_eq!(limited.service("web2", "users")["verdict"], "unknown");
    assert_eq!(
        run(&lab, "baseline save -l web2 -e ansible_become=false").0,
        3
    );

    succeeds(
        &lab,
        "baseline accept --reason CHG-1 -l web2 --path package:tool --path key:*",
    );
    lab.play(
        "web1",
        &format!("sed -i 's/512/768/' {conf}; systemctl stop nginx"),
    );
    lab.play(
        "web1",
        "rm /etc/nginx/conf.d/site.conf; site two 8081 /etc/nginx/conf.d/new.conf",
    );
    lab.play(
        "web2",
        "systemctl disable -q cron
        write /etc/sudoers.d/amy 'amy ALL=(ALL) ALL'; usermod -aG sudo amy
        write /etc/systemd/system/sync.timer '[Timer]'; append /etc/haproxy/haproxy.cfg '# mine'",
    );
    let scan = lab.scan(&["--baseline"]);
    let stopped = [
        "added /etc/nginx/conf.d/new.conf",
        "removed /etc/nginx/conf.d/site.conf",
    ];
    assert_eq!(
        drift(scan.host("web1")),
        [of_web1[0], stopped[0], stopped[1]]
    );
    let found = drift(scan.host("web2"));
    let expected = [
        "modified /etc/haproxy/haproxy.cfg",
        "added /etc/sudoers.d/amy",
        "removed /etc/systemd/system/multi-user.target.wants/cron.service",
        "added /etc/systemd/system/sync.timer",
        "modified group:sudo",
        "removed user:bob",
    ];
    assert_eq!(found, expected);
    let export = super::stdout_of(lab.confgap().args(["history", "export"]));
    assert!(export.contains("user:amy") && !export.contains("hunter2"));
    assert!(!export.contains("AAAAC3Nz") && !export.contains("PRIVATE KEY"));
}

#[test]
#[ignore = "needs the lab"]
fn an_untouched_host_stays_clean_across_a_reboot_and_log_rotation() {
    let lab = Lab::up(&["web"]);
    lab.play("web", "write /etc/apache2/ports.conf 'Listen 8090'");
    lab.play("web", SETUP);
    lab.play(
        "web",
        "systemctl enable -q --now rsyslog; echo '0 1 * * * true' | crontab -u amy -",
    );
    // Two services run only before the reboot, and two only after it.
    lab.play(
        "web",
        "app; systemctl start haproxy; systemctl enable -q redis-server apache2",
    );
    succeeds(&lab, "baseline save");
    let is_clean = || {
        let scan = lab.scan(&["--baseline"]);
        let own = scan
            .services("web")
            .iter()
            .filter(|f| f["kind"] == "baseline");
        let unclean: Vec<&Value> = own.clone().filter(|f| f["verdict"] != "in-sync").collect();
        assert!(unclean.is_empty() && own.count() >= 10, "{unclean:#?}");
        assert_eq!(scan.code, 0, "{:#}", scan.report);
    };
    lab.play(
        "web",
        "serves one; logrotate -f /etc/logrotate.conf || [ -e /var/log/nginx/access.log.1 ]",
    );
    // An apply that changes nothing may still write its files again.
    lab.play(
        "web",
        "echo '0 1 * * * true' | crontab -u amy -; site one; systemctl reload nginx; pause",
    );
    is_clean();
    lab.reboot("web");
    lab.play(
        "web",
        "soon serves one; for unit in redis-server apache2; do soon systemctl -q is-active $unit; done",
    );
    is_clean();
}

#[test]
#[ignore = "needs the lab"]
fn changes_that_leave_every_known_file_as_it_was_are_drift() {
    let lab = Lab::up(&["web"]);
    lab.play("web", SETUP);
    lab.play(
        "web",
        "write /etc/nginx/conf.d/apps.conf 'include /etc/nginx/apps/*/site.conf;'
        write /etc/nginx/conf.d/later.conf 'include /etc/later/*.conf; include /etc/nginx/later/*.conf;'
        write /srv/stage/a/x.conf '# a'; write /srv/stage/b/x.conf '# b'
        write /etc/nginx/apps/one/site.conf '# one'; write /srv/stage/two/site.conf '# two'
        write /opt/drop/a.conf '[Service]'; ln -s /opt/drop /etc/systemd/system/idle.service.d
        write /opt/job.timer '[Timer]'; ln -s /opt/job.timer /etc/systemd/system/
        systemctl daemon-reload; systemctl reload nginx; pause",
    );
    succeeds(&lab, "baseline save");
    // The new file hides from the times that its folder was moved.
    lab.play(
        "web",
        "mv /srv/stage/two /etc/nginx/apps/; touch /etc/nginx/apps/two/notes
        mv /srv/stage/a /etc/later; mv /srv/stage/b /etc/nginx/later; touch /etc/{,nginx/}later/notes
        append /opt/drop/a.conf 'User=amy'; systemctl set-property cron TasksMax=99
        chmod 666 /etc/shadow /etc/ssh/keys/amy; chown amy /etc/group; chmod 777 /etc/cron.d
        chage -d 0 amy; chage -I 3 bob; append /opt/job.timer OnCalendar=daily",
    );
    let found = drift(lab.scan(&["--baseline"]).host("web"));
    let (keys, rest): (Vec<_>, Vec<_>) =
        (found.iter()).partition(|line| line.starts_with("modified key:amy:"));
    let expected = [
        "modified /etc/cron.d",
        "modified /etc/group",
        "added /etc/later/x.conf",
        "added /etc/nginx/apps/two/site.conf",
        "added /etc/nginx/later/x.conf",
        "modified /etc/shadow",
        "added /etc/systemd/system.control/cron.service.d/50-TasksMax.conf",
        "modified /etc/systemd/system/idle.service.d/a.conf",
        "modified /etc/systemd/system/job.timer",
        "modified user:amy",
        "modified user:bob",
    ];
    assert_eq!(rest, expected);
    assert_eq!(keys.len(), 2);
}

#[test]
#[ignore = "needs the lab"]
fn a_baseline_adds_no_round_and_few_processes_however_many_files() {
    // The host's stopped services are left out, since only a baseline reads their config.
    const SERVICES: &str = "nginx sshd";
    const STATE: &str = "packages users groups sudoers authorized-keys cron-jobs timers units";
    /// What the state takes by itself, with the first round.
    const STATE_ROUNDS: usize = 6;
    let flags = |names: &'static str| names.split(' ').flat_map(|name| ["--probe", name]);
    let lab = Lab::up(&["web"]);
    lab.play(
        "web",
        "for n in $(seq 40); do
           echo \"server { listen 8080; server_name s$n; }\" > /etc/nginx/conf.d/s$n.conf
           echo '[Service]' > /etc/systemd/system/s$n.service
           install -m 440 /dev/stdin /etc/sudoers.d/s$n <<< \"s$n ALL=(root) /bin/true\"
         done
         start nginx; pause",
    );
    let all = Vec::from_iter(flags(SERVICES).chain(flags(STATE)));
    succeeds(&lab, &format!("baseline save {}", all.join(" ")));
    let plain = Vec::from_iter(flags(SERVICES).chain(["--no-history"]));
    let (_, plain_rounds, plain_processes) = cost(&lab, &plain);
    let (scan, rounds, processes) = cost(&lab, &[&all[..], &["--baseline", "--full"]].concat());
    assert_eq!(scan.code, 0, "{:#}", scan.report);
    assert_eq!(scan.host("web")["baseline"]["state"], "saved");
    let counts = format!(
        "{rounds} rounds and {processes} processes, \
         against {plain_rounds} and {plain_processes} without a baseline"
    );
    println!("{counts}");
    assert!(rounds <= plain_rounds.max(STATE_ROUNDS), "{counts}");
    assert!(processes <= plain_processes + 20, "{counts}");
}

#[test]
#[ignore = "needs the lab"]
fn a_repeat_scan_reuses_the_state_and_still_finds_a_change_to_a_stopped_service() {
    let lab = Lab::up(&["web"]);
    succeeds(&lab, "baseline save");
    lab.scan(&["--baseline"]);
    let (scan, rounds, _) = cost(&lab, &["--baseline"]);
    assert_eq!((scan.code, rounds), (0, 2), "{}", scan.stderr);
    lab.play(
        "web",
        "append /etc/bind/named.conf.local 'acl more { any; };'",
    );
    assert_eq!(lab.scan(&["--baseline"]).code, 2);
}
