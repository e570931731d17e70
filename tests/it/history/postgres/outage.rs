//! The server going away, hanging and coming back.

use std::process::Stdio;
use std::time::Instant;

use rustix::process::Signal;

use super::server::wait_for;
use super::*;
use crate::lab::{Lab, Scan};

/// The server is on the loopback of the lab's controller.
pub fn server_in(lab: &Lab) -> Server {
    let enter = lab.command("env");
    let words = [enter.get_program()].into_iter().chain(enter.get_args());
    Server::behind(words.map(|word| word.to_str().unwrap().into()).collect())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_sweep_waits_once_for_a_server_that_is_away_and_gets_it_back() {
    let mut server = Server::new();
    let home = home_at(server.url("history") + "&answer_timeout=4");
    let patient = home_at(server.url("history"));
    patient.add(pass(1., [host("web1", [stale("nginx", "a", 0.5)])]));
    let scan = pass(2., [host("web1", [stale("nginx", "a", 0.5)])]);
    let store = |history: &History| block_on(history.store(&scan.hosts[0], None));

    let history = patient.open();
    block_on(history.begin("prod", &scan.sweep)).unwrap();
    server.sql("history", CUT);
    store(&history).expect("a connection that was lost while idle costs nothing");

    for hangs in [true, false] {
        let history = home.open();
        let _ = block_on(history.begin("prod", &scan.sweep));
        wait_for("a store", || store(&history).is_ok());
        match hangs {
            true => server.signal_all(Signal::STOP),
            false => server.stop(),
        }
        let began = Instant::now();
        for _ in 0..100 {
            let error = store(&history).unwrap_err().render();
            assert!(
                error.contains("127.0.0.1") && !error.contains("hunter"),
                "{error}"
            );
            assert!(block_on(history.memory("web1", None)).is_err());
        }
        let missed = pass(
            2.,
            [host(&format!("hangs-{hangs}"), [stale("nginx", "b", 1.5)])],
        );
        assert!(block_on(history.store(&missed.hosts[0], None)).is_err());
        assert!(began.elapsed().as_secs() < 60, "it waited for each host");
        match hangs {
            true => server.signal_all(Signal::CONT),
            false => {
                assert_nothing_is_in_sync(&home);
                home.run("report").is_refused("cannot be used");
                server.start(&[]);
            }
        }
        wait_for("the history", || store(&history).is_ok());
        block_on(history.finish(&scan.sweep, &[])).unwrap();
    }
    let windows = [
        "web1 a 0.5 - -",
        "hangs-false b 1.5 - -",
        "hangs-true b 1.5 - -",
    ];
    assert_eq!(patient.windows(""), windows);
}

fn assert_nothing_is_in_sync(home: &Home) {
    let statuses = |flag: &str| {
        let ran = home.run(&format!("scan --replay {DEMO} --format json {flag}"));
        let scan: Value = serde_json::from_str(&ran.out).expect(&ran.err);
        let statuses = list(&scan["hosts"])
            .iter()
            .map(|host| word(&host["status"]));
        (Vec::from_iter(statuses).join(" "), ran)
    };
    let (usual, _) = statuses("--no-history");
    let (doubted, ran) = statuses(&format!("--history '{}'", home.place().display()));
    assert!(usual.contains("in-sync") && usual.contains("stale"));
    assert_eq!(doubted, usual.replace("in-sync", "unknown"));
    assert!(!ran.out.contains("\"verdict\": \"in-sync\""));
    assert!(ran.err.contains("was not stored"), "{}", ran.err);
}

#[test]
#[ignore = "needs the lab and PostgreSQL"]
fn a_server_that_hangs_in_mid_sweep_leaves_the_later_hosts_unknown() {
    let lab = Lab::up(&["early", "late"]);
    lab.play_all("site one; start nginx");
    lab.play("early", "site two");
    let server = server_in(&lab);
    let scan = |key: &str, timeout: &str| {
        let mut command = lab.confgap();
        command.args([
            "scan",
            "--format=json",
            "--probe=nginx",
            "--timeout=120",
            "-i",
        ]);
        command.arg(lab.inventory()).env("CONFGAP_HISTORY_KEY", key);
        command.env("CONFGAP_HISTORY", server.url("history"));
        command.env("CONFGAP_HISTORY_TIMEOUT", timeout);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let end = |scan: std::process::Child| Scan::from_output(&scan.wait_with_output().unwrap());
    let first = end(scan(KEY, "60"));
    assert_eq!(first.host("late")["status"], "in-sync");
    assert_eq!(first.stderr, "");

    lab.play("late", "systemctl kill -s STOP ssh");
    let underway = scan(KEY, "5");
    let stored = "SELECT count(*) FROM coverage WHERE last_at > first_at";
    wait_for("the first host", || server.sql("history", stored) == "1");
    server.signal_all(Signal::STOP);
    lab.play("late", "systemctl kill -s CONT ssh");
    let cut = end(underway);
    server.signal_all(Signal::CONT);
    assert_eq!(
        (cut.code, &cut.host("early")["status"]),
        (2, &"stale".into())
    );
    assert_eq!(cut.service("late", "nginx")["verdict"], "unknown");
    assert!(cut.stderr.contains("not stored"), "{}", cut.stderr);

    let rekeyed = end(scan("the key of just one scanner", "60"));
    assert!(
        rekeyed.stderr.contains("key is not the one that 2 of"),
        "{}",
        rekeyed.stderr
    );
    let window = |scan: &Scan| scan.service("early", "nginx")["window"]["id"].clone();
    assert_eq!(window(&rekeyed), window(&first));

    let fix = |flags: &str| {
        let mut command = lab.confgap();
        command.args([
            "fix",
            "--probe=nginx",
            "--history",
            &server.url("history"),
            "-i",
        ]);
        command.arg(lab.inventory()).args(flags.split_whitespace());
        let ran = Ran::of(command.env("CONFGAP_HISTORY_KEY", KEY));
        assert!(
            !format!("{}{}", ran.out, ran.err).contains("hunter"),
            "{}",
            ran.out
        );
        ran
    };
    fix("--yes").says(0, &["early"]);
    fix("--log").says(0, &["\"fixed\""]);
    assert!(lab.home().join(".local/share/confgap/fix.jsonl").exists());
}
