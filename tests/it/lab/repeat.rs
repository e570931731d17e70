//! A repeat scan reuses the facts of unchanged services, and finds all that a full scan finds.

use std::fs;

use confgap::model::{Finding, Time, Window};
use serde_json::Value;

use super::cost::cost;
use super::{Lab, Scan};
use crate::secrets::fact_caches;

pub const HISTORY: [&str; 2] = ["--history", "h.db"];

fn place(lab: &Lab, name: &str) -> std::path::PathBuf {
    lab.home().join(name)
}

/// Scans with `h.db`, and again with `--full` and a copy of that history as it was before. Both must
/// give the same verdicts and windows. Returns the first scan.
#[track_caller]
pub fn scan_both_ways(lab: &Lab, args: &[&str]) -> Scan {
    for end in ["", ".key", "-wal"] {
        let [from, to] = ["h", "copy"].map(|name| place(lab, &format!("{name}.db{end}")));
        let _ = fs::remove_file(&to);
        if from.exists() {
            fs::copy(from, to).unwrap();
        }
    }
    let began = Time::now();
    let repeat = lab.scan(&[args, &HISTORY].concat());
    let full = lab.scan(&[args, &["--history", "copy.db", "--full"]].concat());
    assert_eq!(full.host("web")["reused"], Value::Null);
    let [ours, theirs] = [&repeat, &full].map(|scan| {
        serde_json::from_value::<Vec<Finding>>(scan.host("web")["services"].clone()).unwrap()
    });
    let verdict = |it: &Finding| {
        let name = (it.probe.clone(), it.instance.clone());
        let windows = (it.window.is_some(), it.closed_windows.len());
        (
            name,
            it.verdict,
            it.confidence,
            it.remedy,
            it.failed,
            windows,
        )
    };
    assert_eq!(
        Vec::from_iter(ours.iter().map(verdict)),
        Vec::from_iter(theirs.iter().map(verdict))
    );
    // Each scan measures a process's start anew, and may bound a window with its own time.
    let near = |a: Time, b: Time| (a - b).num_milliseconds().abs() < 100 || a.min(b) >= began;
    let windows = |all: &[Finding]| -> Vec<Window> {
        let each = all
            .iter()
            .flat_map(|it| it.closed_windows.iter().chain(&it.window));
        each.cloned().collect()
    };
    for (a, b) in windows(&ours).iter().zip(&windows(&theirs)) {
        let times = |it: &Window| [it.start, it.earliest_start, it.end.unwrap_or_default()];
        let is_same = times(a).into_iter().zip(times(b)).all(|(a, b)| near(a, b));
        assert!(is_same && a.paths == b.paths, "{a:#?}\nbut in full {b:#?}");
    }
    repeat
}

pub fn reused(scan: &Scan) -> Vec<&str> {
    let probes = scan.host("web")["reused"]["probes"].as_array();
    Vec::from_iter(probes.into_iter().flatten().filter_map(Value::as_str))
}

#[test]
#[ignore = "needs the lab"]
fn an_unchanged_host_takes_two_rounds_even_with_an_open_window() {
    let lab = Lab::up(&["web"]);
    lab.play("web", "site one; start nginx; app");
    for (change, status, most) in [("true", "in-sync", 16), ("site two; pause", "stale", 26)] {
        lab.play("web", change);
        lab.scan(&HISTORY);
        let (scan, rounds, processes) = cost(&lab, &HISTORY);
        println!("{status}: {rounds} rounds, {processes} processes");
        assert_eq!(scan.host("web")["status"], status);
        assert!(rounds <= 2 && processes <= most, "{}", scan.stderr);
        assert!(reused(&scan).contains(&"nginx"));
    }
}

#[test]
#[ignore = "needs the lab"]
fn each_kind_of_change_is_found_and_only_its_probe_is_read_again() {
    let lab = Lab::up(&["web"]);
    // The first write to a folder of the lab's overlay changes the folders above it.
    lab.play(
        "web",
        "site one; write /etc/sysctl.d/50-own.conf net.core.somaxconn=1000
         touch /root/old /usr/lib/*-linux-gnu; systemctl restart systemd-sysctl; app; start nginx",
    );
    lab.scan(&HISTORY);
    let library = "/usr/lib/x86_64-linux-gnu/libpcre2-8.so.0";
    let replace_library = format!(
        "l=$(realpath {}); cp $l /root/new; echo >> /root/new; mv /root/new $l",
        library.replace("x86_64", std::env::consts::ARCH)
    );
    let same_times =
        "f=/etc/nginx/conf.d/site.conf; touch -r $f /root/old; site six; touch -r /root/old $f";
    // The change, the probe that it concerns, its verdict, and whether another probe's facts still hold.
    for (change, probe, verdict, keeps_others) in [
        ("site two", "nginx", "stale", true),
        ("systemctl reload nginx", "nginx", "in-sync", true),
        (same_times, "nginx", "stale", true),
        ("kill -HUP $(main_pid nginx)", "nginx", "in-sync", true),
        (
            "site new 8081 /etc/nginx/conf.d/new.conf",
            "nginx",
            "stale",
            true,
        ),
        ("systemctl restart nginx", "nginx", "in-sync", true),
        ("sysctl -qw net.core.somaxconn=999", "sysctl", "stale", true),
        (
            "sysctl -qw net.core.somaxconn=1000",
            "sysctl",
            "in-sync",
            true,
        ),
        (
            "write /etc/default/app MODE=two",
            "systemd-unit",
            "stale",
            false,
        ),
        ("systemctl restart app", "systemd-unit", "in-sync", true),
        ("drop_in nginx LimitNOFILE=999", "nginx", "stale", false),
        ("systemctl daemon-reload", "nginx", "stale", false),
        ("systemctl restart nginx", "nginx", "in-sync", true),
        (&replace_library, "libraries", "stale", true),
        ("systemctl stop nginx", "nginx", "not-running", false),
    ] {
        lab.play("web", &format!("{change}; sleep 1"));
        let scan = scan_both_ways(&lab, &[]);
        let mut own = (scan.services("web").iter()).filter(|it| it["probe"] == probe);
        match verdict {
            "in-sync" => assert!(own.all(|it| it["verdict"] == verdict), "{change}"),
            _ => assert!(own.any(|it| it["verdict"] == verdict), "{change}"),
        }
        let reused = reused(&scan);
        assert!(!reused.contains(&probe), "{change}: {reused:?}");
        assert!(!keeps_others || reused.contains(&"logind"), "{change}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn other_probes_options_or_an_edited_cache_make_it_read_everything() {
    let lab = Lab::up(&["web"]);
    lab.play("web", "site one; start nginx");
    let is_reused = |more: &[&str]| {
        let scan = lab.scan(&[&HISTORY[..], &["--probe", "nginx"], more].concat());
        assert_eq!(scan.service("web", "nginx")["verdict"], "in-sync");
        !reused(&scan).is_empty()
    };
    assert_eq!([is_reused(&[]), is_reused(&[])], [false, true]);
    assert_eq!([is_reused(&["--full"]), is_reused(&[])], [false, true]);
    let playbook = "- hosts: all
  tasks: [{copy: {content: a, dest: /etc/nginx/more}, notify: reload}]
  handlers: [{name: reload, service: {name: nginx, state: reloaded}}]";
    fs::write(place(&lab, "site.yml"), playbook).unwrap();
    for more in [
        &["--probe", "sshd"][..],
        &["--run-validators"],
        &["--playbook", "site.yml"],
        &[],
    ] {
        assert_eq!(
            [is_reused(more), is_reused(more)],
            [false, true],
            "{more:?}"
        );
    }
    let history = rusqlite::Connection::open(place(&lab, "h.db")).unwrap();
    let edit = "UPDATE shelf SET value = '0' || substr(value, 1, 31) || substr(value, 33)";
    assert_eq!(history.execute(edit, []), Ok(1));
    assert_eq!([is_reused(&[]), is_reused(&[])], [false, true]);
    lab.reboot("web");
    lab.play("web", "start nginx");
    assert!(!is_reused(&[]));
}

/// Writes a probe for `app.service`, and gives the arguments that select it.
fn app_probe(lab: &Lab, more: &str) -> [&'static str; 4] {
    let probe = format!("name: app\nunit: [app.service]\nfiles: [/srv/app.conf]\n{more}");
    fs::create_dir_all(place(lab, "probes")).unwrap();
    fs::write(place(lab, "probes/app.yml"), probe).unwrap();
    ["--probe-dir", "probes", "--probe", "app"]
}

#[test]
#[ignore = "needs the lab"]
fn a_service_that_is_read_again_keeps_the_finding_about_its_socket() {
    let lab = Lab::up(&["web"]);
    let args = [&app_probe(&lab, "")[..], &["--probe", "systemd-unit"]].concat();
    lab.play(
        "web",
        r"write /srv/app.conf one; unit app 'ExecStart=/bin/sleep 9999'
          write /etc/systemd/system/app.socket $'[Socket]\nListenStream=8080'
          systemctl daemon-reload; systemctl start app.socket; start app
          sed -i s/8080/8081/ /etc/systemd/system/app.socket; systemctl daemon-reload",
    );
    for change in ["true", "chmod 640 /srv/app.conf"] {
        lab.play("web", &format!("{change}; sleep 0.1"));
        let scan = scan_both_ways(&lab, &args);
        let finding = scan.service("web", "app");
        assert_eq!(finding["verdict"], "stale", "{change}");
        assert!(finding.to_string().contains("ListenStream"), "{change}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_refusal_that_is_logged_after_the_scan_is_read() {
    let lab = Lab::up(&["web"]);
    let args = app_probe(&lab, "log: {refused: '^refused'}\napply: {reload: true}");
    lab.play(
        "web",
        r#"write /srv/app.conf one; mkfifo /root/say
           write /opt/app 'while read -r line < /root/say; do echo "$line"; done'
           unit app $'ExecStart=/bin/sh /opt/app\nExecReload=/bin/true'
           systemctl daemon-reload; start app"#,
    );
    lab.play("web", "write /srv/app.conf two; systemctl reload app");
    let scan = lab.scan(&[&args[..], &HISTORY].concat());
    assert_eq!(scan.service("web", "app")["verdict"], "in-sync");
    lab.play("web", "echo refused > /root/say; sleep 0.5");
    assert!(reused(&scan_both_ways(&lab, &args)).is_empty());
}

#[test]
#[ignore = "needs the lab"]
fn a_process_that_runs_its_program_anew_is_read_again() {
    let lab = Lab::up(&["web"]);
    let args = ["--probe", "systemd-unit"];
    lab.play(
        "web",
        r#"mkfifo /root/say
           write /etc/default/app MODE=one
           write /opt/obey 'while read -r line < /root/say; do eval "$line"; done'
           unit app 'ExecStart=/bin/sh /opt/obey
EnvironmentFile=/etc/default/app'
           systemctl daemon-reload; start app"#,
    );
    for (change, status) in [
        ("write /etc/default/app MODE=two", "stale"),
        (
            "echo MODE=two exec /bin/sh /opt/obey > /root/say",
            "in-sync",
        ),
    ] {
        lab.play("web", &format!("{change}; sleep 0.2"));
        let scan = scan_both_ways(&lab, &args);
        assert_eq!(scan.host("web")["status"], status, "{change}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_service_with_its_own_mounts_is_reused_and_no_guessed_name_is_stored() {
    let lab = Lab::up(&["web"]);
    lab.play(
        "web",
        "unit app 'ExecStart=/bin/sleep 9999
Environment=TLS_KEY=/tmp/hunter.key'
         append /etc/chrony/chrony.conf 'server 127.0.0.1 iburst'
         systemctl daemon-reload; start app chrony",
    );
    lab.scan(&HISTORY);
    let (scan, rounds, _) = cost(&lab, &HISTORY);
    assert!(rounds <= 2, "{}", scan.stderr);
    let cache = fact_caches(&place(&lab, "h.db"));
    assert!(cache.contains("chronyc") && cache.contains("\"/tmp/.\"") && !cache.contains("hunter"));

    // The name was not stored, and its file is found all the same.
    lab.play("web", "write /tmp/hunter.key 'a = 1'; sleep 0.1");
    let scan = lab.scan(&HISTORY);
    assert!(reused(&scan).contains(&"chrony") && !reused(&scan).contains(&"systemd-unit"));
}

#[test]
#[ignore = "needs the lab"]
fn a_database_is_reused_until_one_of_its_running_values_changes() {
    let lab = Lab::up(&["web"]);
    let args = [
        "--probe=redis",
        "--probe=postgresql",
        "--probe=mysql",
        HISTORY[0],
        HISTORY[1],
    ];
    let probes = &args[..3];
    let work =
        "redis-cli incr visits; mariadb -e 'select 1'; su postgres -c 'psql -c table\\ pg_am'";
    lab.play("web", "start redis-server postgresql mariadb; pause");
    lab.play("web", work);
    lab.scan(&args);
    lab.play("web", &format!("{work}; sleep 1"));
    let (scan, rounds, _) = cost(&lab, &args);
    assert_eq!(reused(&scan), ["mysql", "postgresql", "redis"]);
    assert!(rounds <= 2, "{}", scan.stderr);

    let psql = |sql: &str| format!("su postgres -c 'psql -c \"{sql}\"'");
    for (change, probe, verdict) in [
        ("redis-cli config set timeout 7", "redis", "stale"),
        ("redis-cli config set timeout 8", "redis", "stale"),
        ("redis-cli config set timeout 0", "redis", "in-sync"),
        ("redis-cli acl setuser eve on nopass", "redis", "stale"),
        ("mariadb -e 'set global gtid_domain_id=1'", "mysql", "stale"),
        ("mariadb -e 'set global gtid_domain_id=2'", "mysql", "stale"),
        (&psql("alter system set work_mem=99"), "postgresql", "stale"),
        (&psql("select pg_reload_conf()"), "postgresql", "in-sync"),
    ] {
        lab.play("web", &format!("{change}; sleep 0.2"));
        let scan = scan_both_ways(&lab, probes);
        assert_eq!(scan.service("web", probe)["verdict"], verdict, "{change}");
        let reused = reused(&scan);
        assert!(!reused.is_empty() && !reused.contains(&probe), "{change}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_redis_that_is_asked_with_a_secret_is_read_in_every_scan() {
    let lab = Lab::up(&["web"]);
    let args = ["--probe=redis", "--probe=sshd", HISTORY[0], HISTORY[1]];
    for line in ["rename-command config hunter", "requirepass hunter"] {
        let file = "/etc/redis/redis.conf";
        let edit = format!("sed -i /hunter/d {file}; append {file} '{line}'");
        lab.play(
            "web",
            &format!("{edit}; systemctl restart redis-server; pause"),
        );
        lab.scan(&args);
        let scan = lab.scan(&args);
        assert_eq!(scan.service("web", "redis")["verdict"], "in-sync");
        assert_eq!(reused(&scan), ["sshd"]);
        // The client gets each byte of a command as an escape.
        let cache = fact_caches(&place(&lab, "h.db"));
        assert!(
            !cache.contains("hunter") && !cache.contains("x75"),
            "{line}"
        );
    }
}
