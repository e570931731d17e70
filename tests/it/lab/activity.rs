//! Staged incidents: who wrote the file, who used what it left open, and who closed the window.

use confgap::model::Time;
use serde_json::Value;

use super::cost::cost;
use super::{Lab, stdout_of};

const DROP_IN: &str = "/etc/ssh/sshd_config.d/10-hardening.conf";
const PEOPLE: &str = r#"for user in alice bob tester; do useradd -m "$user"; done
    echo tester:s3cr3t-pw | chpasswd
    write /etc/sudoers.d/team 'alice,bob ALL=(ALL) NOPASSWD: ALL'
    write /root/askpass $'#!/bin/sh\necho s3cr3t-pw'; chmod +x /root/askpass"#;
const LOG_IN: &str = "SSH_ASKPASS=/root/askpass SSH_ASKPASS_REQUIRE=force \
    ssh -o StrictHostKeyChecking=no tester@127.0.0.1 true";
const RELOAD: &str = "runuser -u bob -- sudo systemctl reload ssh; sleep 1";
const FORGE: &str = "runuser -u tester -- logger -p auth.info -t sshd 'Accepted password for bob from ::9 port 1 ssh2'";
const SSHD: [&str; 2] = ["--probe", "sshd"];

fn harden() -> String {
    format!(
        "echo 'PasswordAuthentication no' | runuser -u alice -- sudo tee {DROP_IN} /tmp/hunter2"
    )
}

/// The output of a command, with its lines joined as they were before wrapping.
fn run(lab: &Lab, args: &[&str]) -> String {
    let output = lab.confgap().args(args).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        !text.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn security_report(lab: &Lab, format: &str) -> String {
    run(lab, &["report", "--security", "--format", format])
}

fn only_window(lab: &Lab) -> Value {
    let report: Value = serde_json::from_str(&security_report(lab, "json")).unwrap();
    assert_eq!(report["windows"].as_array().unwrap().len(), 1, "{report:#}");
    report["windows"][0].clone()
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let found = rest.split_once(part);
        rest = found.unwrap_or_else(|| panic!("no `{part}` in {text}")).1;
    }
}

#[track_caller]
fn assert_whole_story(lab: &Lab, logins: u64) {
    let story = [
        "PasswordAuthentication: running",
        &format!("alice wrote {DROP_IN} with sudo tee (recorded in"),
        "password login by tester from 127.0.0.1, which the new config would have refused",
        "bob closed the window with sudo systemctl reload ssh (recorded in",
    ];
    for format in ["table", "html", "junit", "sarif", "ocsf", "csv"] {
        let report = security_report(lab, format);
        assert_in_order(&report, &story);
        assert!(
            !report.contains("::9") && !report.contains("hunter2"),
            "{report}"
        );
    }
    assert_in_order(&run(lab, &["explain", "web"]), &story);
    let usage = &only_window(lab)["activity"]["usage"];
    assert_eq!(usage["count"], logins, "{usage:#}");
    assert_eq!(usage["gaps"], Value::Array(Vec::new()), "{usage:#}");
}

/// Replays a recording whose logs show no use, and then again as if the clock was set an hour forward.
fn assert_a_clock_step_is_a_gap(lab: &Lab, recording: &str) {
    let usage = || {
        let args = [
            "scan",
            "--history",
            "step.db",
            "--format",
            "json",
            "--replay",
            recording,
        ];
        let scan: Value = serde_json::from_str(&run(lab, &args)).unwrap();
        let activity = scan["hosts"][0]["services"][0]["activity"].as_array();
        activity.and_then(|it| it.last()).expect("activity")["usage"].clone()
    };
    assert_eq!(usage()["answer"], "no-use");
    let file = lab.home().join(recording).join("web.facts.json");
    let mut recorded: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    for place in [
        "now",
        "until",
        "system/booted_at",
        "services/0/process/started_at",
    ] {
        let time = recorded.pointer_mut(&format!("/facts/{place}")).unwrap();
        let before: Time = serde_json::from_value(time.clone()).unwrap();
        *time = serde_json::json!(before + chrono::TimeDelta::hours(1));
    }
    recorded["facts"]["services"][0]["unit"]["clock_step_ms"] = 3_600_000.into();
    std::fs::write(&file, recorded.to_string()).unwrap();
    let after = usage();
    assert_eq!(after["answer"], "not-covered", "{after:#}");
    assert!(after["gaps"].to_string().contains("clock-set"), "{after:#}");
}

#[test]
#[ignore = "needs the lab"]
fn activity_of_an_incident_that_scans_saw_outlasts_the_logs() {
    let lab = Lab::up(&["web"]);
    lab.play("web", &format!("{PEOPLE}; {LOG_IN}; pause"));
    let (_, quiet_rounds, _) = cost(&lab, &SSHD);
    lab.play("web", &harden());
    let scan = lab.scan(&["--probe", "sshd", "--record", "unused"]);
    let usage = &scan.service("web", "sshd")["activity"][0]["usage"];
    assert_eq!(usage["answer"], "no-use", "{usage:#}");
    assert_a_clock_step_is_a_gap(&lab, "unused");

    lab.play("web", &format!("{LOG_IN}; {FORGE}"));
    let alone = lab.scan(&["--probe", "sshd", "--no-history", "--record", "recording"]);
    let activity = &alone.service("web", "sshd")["activity"];
    assert_eq!(activity[0]["usage"]["count"], 1, "{activity:#}");
    let replay = [
        "scan",
        "--no-history",
        "--replay",
        "recording",
        "--format",
        "json",
    ];
    let replayed: Value = serde_json::from_str(&run(&lab, &replay)).unwrap();
    assert_eq!(&replayed["hosts"][0]["services"][0]["activity"], activity);
    let recording = std::fs::read_to_string(lab.home().join("recording/web.facts.json"));
    assert!(!recording.unwrap().contains("hunter2"));

    lab.scan(&SSHD);
    lab.scan(&SSHD);
    lab.play("web", &format!("{LOG_IN}; {RELOAD}"));
    let closing = lab.scan(&["--probe", "sshd", "--output", "junit=scan.xml"]);
    assert_eq!(closing.code, 0, "{:#}", closing.report);
    let junit = std::fs::read_to_string(lab.home().join("scan.xml")).unwrap();
    assert!(
        junit.contains("bob closed") && !junit.contains("No scan saw"),
        "{junit}"
    );

    lab.play(
        "web",
        "journalctl --rotate; sleep 1; journalctl --vacuum-time=1s",
    );
    let (_, rounds, _) = cost(&lab, &[&SSHD[..], &["--full"]].concat());
    // One more round looks for loads since the edit, as it does without any window.
    assert!(
        rounds <= quiet_rounds + 1,
        "{rounds} rounds, {quiet_rounds} before"
    );
    assert_whole_story(&lab, 2);
    assert!(security_report(&lab, "nagios").contains(" uses=2;"));
    assert!(security_report(&lab, "prometheus").contains(r#"probe="sshd",use="used"} 1"#));
}

#[test]
#[ignore = "needs the lab"]
fn activity_of_an_incident_between_two_scans_is_told() {
    let lab = Lab::up(&["web"]);
    lab.play("web", &format!("{PEOPLE}; pause"));
    lab.scan(&SSHD);
    let harden = harden();
    lab.play(
        "web",
        &format!("{LOG_IN}; {harden}; {LOG_IN}; {FORGE}; {RELOAD}"),
    );
    lab.scan(&SSHD);
    assert_whole_story(&lab, 1);
    let window = only_window(&lab);
    assert_eq!(window["last_seen"], Value::Null);
    assert_eq!(window["severity"], "high");
    stdout_of(lab.confgap().args(["history", "prune", "--texts"]));
    assert_eq!(only_window(&lab)["activity"], window["activity"]);
}

#[test]
#[ignore = "needs the lab"]
fn activity_before_a_second_write_and_under_an_expectation_is_not_lost() {
    let lab = Lab::up(&["web"]);
    lab.play("web", &format!("{PEOPLE}; pause"));
    let args = [
        "--probe",
        "sshd",
        "--expect",
        "sshd.passwordauthentication=no",
    ];
    let of = |kind: &str| {
        let report: Value = serde_json::from_str(&security_report(&lab, "json")).unwrap();
        let mut windows = report["windows"].as_array().unwrap().iter();
        windows.rfind(|it| it["kind"] == kind).unwrap()["activity"]["usage"].clone()
    };
    lab.scan(&args);
    let (harden, edit) = (harden(), format!("sed -i '$a X11Forwarding no' {DROP_IN}"));
    lab.play(
        "web",
        &format!("{harden}; {LOG_IN}; runuser -u bob -- sudo {edit}"),
    );
    lab.scan(&args);
    // The config changes again before a scan has seen the reload.
    let reload = "runuser -u bob -- sudo kill -HUP $(main_pid ssh); pause";
    lab.play("web", &format!("{LOG_IN}; {reload}; rm {DROP_IN}"));
    lab.scan(&args);
    let story = [
        &*format!("alice wrote {DROP_IN} with sudo tee"),
        "tester from 127.0.0.1, which the new config may have refused; 2 times",
        &*format!("bob wrote {DROP_IN} with sudo sed"),
        "bob closed the window with sudo kill (a signal to ssh)",
    ];
    let report = security_report(&lab, "table");
    assert_in_order(&report, &story);
    assert_in_order(&report, &["which the expected value would have refused"]);
    assert_eq!(of("expectation")["count"], 2);

    // Without sudo, only the file's creation shows the first write.
    let write = format!("echo 'PasswordAuthentication no' >> {DROP_IN}");
    let usage = |script: String| {
        lab.play("web", &script);
        let scan = lab.scan(&["--probe", "sshd", "--no-history"]);
        let all = scan.service("web", "sshd")["activity"].as_array().unwrap();
        all.last().unwrap()["usage"].clone()
    };
    let once = usage(format!("systemctl reload ssh; pause; {LOG_IN}; {write}"));
    assert_eq!(once["answer"], "no-use", "{once:#}");
    assert_eq!(once["uncounted_earlier"], 1, "{once:#}");
    let twice = usage(format!("{LOG_IN}; sleep 0.5; {write}"));
    assert_eq!(twice["count"], 1, "{twice:#}");
}

#[test]
#[ignore = "needs the lab"]
fn activity_in_a_vacuumed_journal_is_not_covered_unless_syslog_has_it() {
    let lab = Lab::up(&["web"]);
    let harden = harden();
    let classic =
        r"sed -i '1i $ActionFileDefaultTemplate RSYSLOG_TraditionalFileFormat' /etc/rsyslog.conf";
    lab.play(
        "web",
        &format!(
            "{PEOPLE}; ln -sf /usr/share/zoneinfo/Asia/Kolkata /etc/localtime; {classic}
             start rsyslog; {harden}; {LOG_IN}
             mv /var/log/auth.log /var/log/auth.log.1; pkill -HUP -x rsyslogd
             journalctl --rotate; pause; journalctl --vacuum-time=1s"
        ),
    );
    let activity = || {
        let scan = lab.scan(&["--probe", "sshd", "--no-history"]);
        scan.service("web", "sshd")["activity"][0].clone()
    };
    let from_syslog = activity();
    let (actor, usage) = (&from_syslog["steps"][0]["actors"][0], &from_syslog["usage"]);
    assert_eq!(actor["user"], "alice", "{from_syslog:#}");
    assert_eq!(usage["count"], 1, "{from_syslog:#}");
    assert!(actor["verified"] == false && usage["uses"][0]["verified"] == false);

    lab.play("web", "rm /var/log/auth.log.1");
    let lost = activity();
    assert_eq!(lost["steps"][0]["not_covered"], "rotated", "{lost:#}");
    assert_eq!(lost["usage"]["answer"], "not-covered", "{lost:#}");
    assert_eq!(lost["usage"]["gaps"][0]["cause"], "rotated", "{lost:#}");
}

#[test]
#[ignore = "needs the lab"]
fn activity_of_postgresql_lists_what_a_removed_rule_let_in() {
    let lab = Lab::up(&["db"]);
    let hba = "/etc/postgresql/*/main/pg_hba.conf";
    let open = format!("sed -i '1i host postgres app 127.0.0.1/32 trust' {hba}");
    let (close, reload) = (
        format!("sed -i 1d {hba}"),
        "systemctl reload postgresql; sleep 1",
    );
    let connect = "psql -Xw -h 127.0.0.1 -U app -c 'select 1' postgres; sql 'select 1'";
    let usage = |window: usize| {
        let scan = lab.scan(&["--probe", "postgresql"]);
        scan.service("db", "postgresql")["activity"][window]["usage"].clone()
    };
    lab.play(
        "db",
        &format!("{open}; start postgresql; sql 'create role app login'"),
    );
    usage(0);
    lab.play("db", &format!("{close}; {connect}"));
    let quiet = usage(0);
    assert_eq!(quiet["answer"], "not-covered", "{quiet:#}");
    assert_eq!(quiet["gaps"][0]["cause"], "level-too-low", "{quiet:#}");

    lab.play(
        "db",
        &format!("{open}; sql 'alter system set log_connections = on'; {reload}"),
    );
    usage(0);
    lab.play("db", &format!("{connect}; {close}; sql 'select 1'"));
    let scan = lab.scan(&["--probe", "postgresql"]);
    let all = scan.service("db", "postgresql")["activity"]
        .as_array()
        .unwrap();
    let last = all.len() - 1;
    assert_eq!(all[last]["usage"]["answer"], "no-use", "{all:#?}");
    lab.play("db", &format!("{connect}; {reload}"));
    let used = usage(last);
    assert_eq!(used["count"], 1, "{used:#}");
    let expected = "connection by app from 127.0.0.1 to postgres, which the new config would have";
    assert_in_order(&security_report(&lab, "table"), &[expected]);
}
