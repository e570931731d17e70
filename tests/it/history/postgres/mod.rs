//! The history on a real PostgreSQL server.

mod access;
mod kubernetes;
mod outage;
pub mod server;

use std::sync::atomic::{AtomicUsize, Ordering};

use confgap::history::{Edit, PruneOptions};

use super::memory::{recall, remembered};
use super::report::eventful;
use super::*;
use server::Server;

/// Set in a copy of this test binary whose histories are to be on that server.
const SERVER: &str = "HISTORY_TEST_SERVER";
pub const KEY: &str = "the key of every scanner";
const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/demo");

/// In that copy, the URL of a new and empty schema.
pub fn place_if_asked() -> Option<String> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let url = std::env::var(SERVER).ok()?;
    let schema = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
    server::psql(&url, &format!("CREATE SCHEMA {schema}")).unwrap();
    Some(format!("{url}&options=-csearch_path%3D{schema}"))
}

fn home_at(url: String) -> Home {
    Home(TempDir::new().unwrap(), Some(url))
}

/// Runs the tests that these arguments select, with each history on a server. Returns what the
/// runner printed, and how many histories they made.
fn run_on_postgresql(arguments: &[&str]) -> (String, usize) {
    let server = Server::new();
    // Its logins go without SCRAM, which is slow in a debug build.
    server.add("plain", "");
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("--test-threads=4").args(arguments);
    command.env(SERVER, server.url("plain"));
    let ran = Ran::of(command.env("CONFGAP_HISTORY_KEY", KEY));
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
    let histories = "SELECT count(*) FROM pg_class WHERE relname = 'confgap_format'";
    (ran.out, server.sql("plain", histories).parse().unwrap())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_tests_of_history_alerts_shards_and_baselines_pass_on_postgresql_too() {
    let mut arguments = vec![
        "history::",
        "alerts::",
        "scan::shards",
        "baselines::",
        "secrets::",
    ];
    // These are about the file, or do not depend on the history.
    for name in [
        "history::durability",
        "history::fixtures",
        "alerts::mail",
        "alerts::scan",
        "a_recording_is_compared",
    ] {
        arguments.extend(["--skip", name]);
    }
    assert!(run_on_postgresql(&arguments).1 > 50);
}

/// The part of the test above that is quick enough for every run.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_test_of_each_part_of_the_history_passes_on_postgresql_too() {
    let names = [
        "a_window_opens_continues_and_closes_under_one_id",
        "a_retired_host_ends_its_windows_until_it_comes_back",
        "a_scan_that_stores_late_undoes_nothing",
        "a_host_that_every_limit_left_out_is_unobserved",
        "memory_comes_back_to_the_same_machine_in_the_same_fleet",
        "a_record_has_its_provenance_its_incidents_and_its_clean_hosts",
        "explain_tells_the_latest_window_with_its_diff",
        "list_shows_fleets_and_the_scans_of_one",
        "a_break_stays_when_the_edit_is_undone_and_when_it_is_acknowledged",
        "controls_outlast_a_transfer_and_a_pruned_time_is_not_covered",
        "an_incident_is_told_once_as_it_grows_and_as_it_ends",
        "the_last_shard_sends_one_alert_for_all",
        "pruning_keeps_the_baseline_and_what_explains_it",
        "pruning_texts_removes_every_value_and_keeps_the_windows",
    ];
    let (printed, histories) = run_on_postgresql(&names);
    for name in names {
        assert!(printed.contains(&format!("::{name} ")), "{name} is gone");
    }
    assert!(histories >= names.len() / 2, "{histories} histories");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn many_scanners_and_a_prune_at_once_lose_nothing() {
    let server = Server::new();
    let home = home_at(server.url("history"));
    let scanner = |number: u8| {
        let history = home.open();
        // Half of them meet the hosts, and each host's texts, in the other order.
        let mut services = [("nginx", "one"), ("sshd", "two")];
        let mut findings = [stale("nginx", "a", 0.5), clean("sshd")];
        let mut names = Vec::from_iter((0..20).map(|n| format!("web{n}")));
        if number % 2 == 1 {
            services.reverse();
            findings.reverse();
            names.reverse();
        }
        let hosts = names.iter().map(|name| host(name, findings.clone()));
        let memory = remembered(&history.key().id(), &services);
        pass(1. + f64::from(number), Vec::from_iter(hosts)).store(&history, Some(&memory));
        let store = history.key_values("prod");
        for _ in 0..10 {
            while !block_on(async {
                let before = store.get("count").await.unwrap();
                let after = before.clone().unwrap_or_default() + "x";
                let edits = [
                    Edit::Expect("count".into(), before),
                    Edit::Put("count".into(), after),
                ];
                store.apply(edits.into()).await.unwrap()
            }) {}
        }
    };
    std::thread::scope(|scope| {
        let scanners = [0, 1, 2, 3, 4, 5].map(|number| scope.spawn(move || scanner(number)));
        let archive = home.open().archive();
        while !scanners.iter().all(|scanner| scanner.is_finished()) {
            let pruning = PruneOptions {
                fleet: None,
                before: Some(t(0.)),
                dry_run: false,
                operator: "ops@control".into(),
            };
            block_on(archive.prune(pruning)).unwrap();
        }
    });
    assert!(!server.log().contains("ERROR"), "{}", server.log());
    assert_eq!(
        home.report("").1["integrity"]["breaks"],
        Value::Array(Vec::new())
    );
    let (_, record) = home.report("");
    assert_eq!(list(&record["sweeps"]).len(), 6);
    let seen = list(&record["windows"])
        .iter()
        .map(|w| word(&w["last_seen"]));
    assert_eq!(Vec::from_iter(seen), vec![at(6.); 20]);
    let history = home.open();
    let count = block_on(history.key_values("prod").get("count")).unwrap();
    assert_eq!(count, Some("x".repeat(60)));
    pass(9., []).store(&history, None);
    let expected = remembered(&history.key().id(), &[("nginx", "one"), ("sshd", "two")]);
    for number in 0..20 {
        assert_eq!(recall(&history, &format!("web{number}"), "first"), expected);
    }

    let turn = history.try_lock("fix", "prod").unwrap().unwrap();
    assert!(home.open().try_lock("fix", "prod").unwrap().is_none());
    assert!(home.open().try_lock("fix", "staging").unwrap().is_some());
    server.sql("history", CUT);
    assert!(
        block_on(turn.is_held()).unwrap(),
        "nobody took it meanwhile"
    );
    server.sql("history", CUT);
    let usurper = home.open().try_lock("fix", "prod").unwrap();
    assert!(usurper.is_some() && !block_on(turn.is_held()).unwrap());
}

/// Ends every connection of confgap's, and waits until they have ended.
const CUT: &str =
    "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'confgap'";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_record_moves_to_postgresql_and_back_whole_and_goes_on() {
    let server = Server::new();
    let (file, moved) = (Home::with(eventful()), home_at(server.url("history")));
    let odd = [
        "a\0b",
        "a\x01\x01",
        "a",
        "B",
        "_z",
        "é\u{9b}\u{202e}",
        "a b",
        "a-c",
        "'?1\\",
    ];
    let history = file.open();
    let mut memory = remembered(&history.key().id(), &[("nginx", "one")]);
    memory
        .texts
        .insert("one".into(), "nul \0 and \x01\x02".into());
    let hosts = odd.map(|name| host(name, [stale("nginx", name, 0.5)]));
    pass(1., hosts).of("Odd").store(&history, Some(&memory));
    block_on(history.key_values("Odd").put("k\0", "v\0")).unwrap();
    let export = file.run("history export").out;
    assert!(!export.contains(['\u{9b}', '\u{202e}']));

    super::transfer::assert_damage_is_named(&moved, &export);
    std::fs::write(moved.dir().join("all.jsonl"), &export).unwrap();
    moved
        .run("history import all.jsonl")
        .says(0, &["Imported", "KEY"]);
    moved
        .run("history import all.jsonl")
        .is_refused("already holds");
    assert_eq!(moved.run("history export").out, export);
    for fleet in ["prod", "Odd"] {
        let told = |home: &Home| {
            let (code, record) = home.report(&format!("--fleet {fleet} --until 2025-08-13"));
            let windows = list(&record["windows"]).iter().map(|w| w["window"].clone());
            (code, record["hosts"].clone(), Vec::from_iter(windows))
        };
        assert_eq!(told(&moved), told(&file));
    }

    let history = moved.open();
    pass(60., [down("new1")])
        .of("Odd")
        .leaving_out(&odd)
        .store(&history, None);
    assert_eq!(recall(&history, "a\0b", "first"), memory);
    pass(60., [down("new1")]).of("new").store(&history, None);
    let export = moved.run("history export").out;
    let back = Home::new();
    std::fs::write(back.dir().join("all.jsonl"), &export).unwrap();
    back.run("history import all.jsonl").says(0, &[]);
    assert_eq!(back.run("history export").out, export);

    server.add("released", "");
    super::transfer::assert_takes_the_released_export(&home_at(server.url("released")));
}
