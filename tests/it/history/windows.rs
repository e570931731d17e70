//! How windows open, continue and end.

use super::*;

fn open_at_one() -> Home {
    Home::with([
        pass(0., [host("web1", [clean("nginx")]), host("web2", [])]),
        pass(
            1.,
            [host("web1", [stale("nginx", "a", 0.5)]), host("web2", [])],
        ),
    ])
}

#[test]
fn a_window_opens_continues_and_closes_under_one_id() {
    let home = open_at_one();
    home.add(pass(2., [host("web1", [stale("nginx", "a", 0.5)])]));
    let (code, record) = home.report("");
    assert_eq!((code, home.windows("")), (2, vec!["web1 a 0.5 - -".into()]));
    assert_eq!(record["windows"][0]["at_least_ms"], 90 * 60_000);

    for (hour, jitter) in [(3., 0.), (4., 0.000_003)] {
        let mended = reloaded("nginx", closed("a", 0.5, 2.5 + jitter));
        home.add(pass(hour, [host("web1", [mended])]));
    }
    assert_eq!(home.windows(""), ["web1 a 0.5 2.5 reload"]);
    let (code, record) = home.report(&format!("--until {}", at(4.)));
    let found = &record["windows"][0];
    assert_eq!(code, 0, "a closed window never sets the exit code");
    assert_eq!(found["at_least_ms"], 120 * 60_000);
    assert_eq!(found["at_most_ms"], 150 * 60_000);
    assert_eq!(found["last_seen"], at(2.));
    assert!(word(&found["changes"][0]["diff"]).contains("+return two;"));
}

#[test]
fn not_looking_never_closes_a_window() {
    let home = open_at_one();
    let blind = HostReport {
        gaps: vec![Gap::privilege("other users' processes are hidden")],
        ..host("web1", [])
    };
    let mut typed = pass(7., [host("web2", [])]);
    typed.sweep.inventory = vec!["web2,".into()];
    let mut replayed = pass(8., [host("web2", [])]);
    replayed.sweep.replayed = true;
    for pass in [
        pass(2., [down("web1"), host("web2", [])]),
        pass(3., [host("web2", [])]).leaving_out(&["web1"]),
        pass(4., [host("web1", [clean("sshd")])]).probes(&["sshd"]),
        pass(5., [host("web1", [unknown("nginx")])]),
        pass(6., [blind]),
        typed,
        replayed,
    ] {
        let id = pass.sweep.id.clone();
        home.add(pass);
        assert_eq!(home.windows(""), ["web1 a 0.5 - -"], "after {id}");
    }
    assert_eq!(home.report("").1["windows"][0]["last_seen"], at(1.));
}

#[test]
fn a_rebuilt_host_ends_its_windows_as_such() {
    let home = open_at_one();
    let mut rebuilt = host("web1", [clean("nginx")]);
    rebuilt.system.as_mut().unwrap().machine = Some("second".into());
    home.add(pass(5., [rebuilt]));
    assert_eq!(home.windows(""), ["web1 a 0.5 5 host-rebuilt"]);
    let (_, record) = home.report("");
    assert_eq!(record["windows"][0]["window"]["earliest_end"], at(1.));
}

#[test]
fn a_retired_host_ends_its_windows_until_it_comes_back() {
    let home = open_at_one();
    home.add(pass(2., [host("web2", [])]));
    assert_eq!(home.windows(""), ["web1 a 0.5 2 host-retired"]);
    let (code, record) = home.report(&format!("--until {}", at(3.)));
    assert_eq!(
        (code, &record["hosts"][0]["retired_at"]),
        (0, &at(2.).into())
    );

    home.add(pass(3., [host("web1", [stale("nginx", "a", 0.5)])]));
    assert_eq!(home.windows(""), ["web1 a 0.5 - -"]);
    home.add(pass(4., [host("web2", [])]));
    let mended = reloaded("nginx", closed("a", 0.5, 4.5));
    home.add(pass(5., [host("web1", [mended])]));
    assert_eq!(home.windows(""), ["web1 a 0.5 4.5 reload"]);
}

#[test]
fn a_service_that_is_gone_has_stopped() {
    let home = open_at_one();
    home.add(pass(2., [host("web1", [clean("sshd")])]));
    assert_eq!(home.windows(""), ["web1 a 0.5 2 stop"]);
}

#[test]
fn a_unit_that_a_named_probe_absorbs_has_not_stopped() {
    let unit = Finding {
        probe: "systemd-unit".into(),
        ..stale("nginx", "u", 0.5)
    };
    let home = Home::with([
        pass(1., [host("web1", [unit])]).probes(&["systemd-unit"]),
        pass(2., [host("web1", [stale("nginx", "n", 0.5)])]),
    ]);
    assert_eq!(home.windows(""), ["web1 n 0.5 - -", "web1 u 0.5 - -"]);
    let restarted = Finding {
        started_at: Some(t(2.5)),
        ..clean("nginx")
    };
    home.add(pass(3., [host("web1", [restarted])]));
    let expected = ["web1 n 0.5 2.5 restart", "web1 u 0.5 2.5 restart"];
    assert_eq!(home.windows(""), expected);
}

#[test]
fn a_scan_that_stores_late_undoes_nothing() {
    let home = open_at_one();
    let mended = reloaded("nginx", closed("a", 0.5, 2.5));
    home.add(pass(
        3.,
        [
            host("web1", [mended]),
            host("new1", [stale("sshd", "b", 1.5)]),
        ],
    ));
    home.add(pass(2., [host("web1", [stale("nginx", "a", 0.5)])]));
    assert_eq!(
        home.windows(""),
        ["web1 a 0.5 2.5 reload", "new1 b 1.5 - -"]
    );
}

#[test]
fn a_host_clock_that_is_set_back_does_not_shut_out_its_scans() {
    let home = open_at_one();
    let mut later = pass(2., [host("web1", [stale("sshd", "b", -9.)])]).probes(&["sshd"]);
    later.hosts[0].scanned_at = t(-8.);
    later.hosts[0].clock_offset_ms = Some(-10 * 3_600_000);
    home.add(later);
    assert_eq!(home.windows(""), ["web1 b -9 - -", "web1 a 0.5 - -"]);
}

#[test]
fn one_window_under_two_ids_stays_one() {
    let home = open_at_one();
    home.add(pass(2., [host("web1", [stale("nginx", "b", 1.5)])]));
    assert_eq!(home.windows(""), ["web1 a 0.5 - -"]);
    for hour in [3., 4.] {
        let mended = reloaded("nginx", closed("b", 1.5, 2.5));
        home.add(pass(hour, [host("web1", [mended])]));
        assert_eq!(home.windows(""), ["web1 a 0.5 2.5 reload"]);
    }
}

#[test]
fn a_load_between_two_stale_scans_parts_their_windows() {
    let home = open_at_one();
    let again = Finding {
        loaded_at: Some(t(1.25)),
        ..stale("nginx", "b", 1.5)
    };
    home.add(pass(2., [host("web1", [again])]));
    assert_eq!(
        home.windows(""),
        ["web1 a 0.5 1.25 reload", "web1 b 1.5 - -"]
    );
}

#[test]
fn what_a_window_once_exposed_is_not_forgotten() {
    let what = "PasswordAuthentication: running yes, on disk no";
    let home = Home::with([
        pass(
            1.,
            [host("web1", [exposing(stale("sshd", "a", 0.5), what)])],
        ),
        pass(2., [host("web1", [stale("sshd", "a", 0.5)])]),
    ]);
    assert_eq!(home.report("").1["windows"][0]["severity"], "low");
    home.add(pass(
        3.,
        [host("web1", [reloaded("sshd", closed("a", 0.5, 2.5))])],
    ));
    let (_, record) = home.report("--security");
    assert_eq!(record["windows"][0]["severity"], "high");
    assert_eq!(
        record["incidents"][0]["exposed"][0],
        format!("{what} (last seen 2025-08-11 01:00:00 UTC)")
    );
}
