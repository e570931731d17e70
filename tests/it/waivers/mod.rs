//! Waivers, the grace period, `--fail-on` and the exit code.

pub mod scans;

use chrono::TimeDelta;
use confgap::model::Exit::{self, Clean, Found, Incomplete};
use confgap::model::*;
use confgap::policy::{Gate, Policy, waivers};
use scans::*;

use crate::formats::samples::{record_of, spooled};

const SITE: &str = "/etc/nginx/conf.d/site.conf";

fn entry(scope: &str) -> String {
    format!("- {{{scope}, reason: freeze, owner: ops, expires: 2026-08-11}}\n")
}

fn waiving(text: &str) -> Policy {
    Policy::new(Gate::default(), Some(waivers::parse(text).unwrap()), now())
}

fn gated(fail_on: &str, grace_minutes: i64) -> Policy {
    let gate = Gate {
        fail_on: fail_on.parse().unwrap(),
        grace: TimeDelta::minutes(grace_minutes),
    };
    Policy::new(gate, None, now())
}

fn judged(policy: &Policy, mut scan: Scan) -> Scan {
    scan.hosts.iter_mut().for_each(|host| policy.apply(host));
    let mut scan = spooled(&scan, usize::MAX);
    policy.summarise(&mut scan);
    scan.into_scan().unwrap()
}

/// The finding on `web1` as marked, and the exit code, which a record of the scan must share.
#[track_caller]
fn outcome(policy: &Policy, finding: Finding) -> (Finding, Exit) {
    let unmarked = scan(vec![host("web1", vec![finding])]);
    let mut record = record_of(&unmarked);
    policy.apply_to_record(&mut record);
    let scan = judged(policy, unmarked);
    assert_eq!(
        policy.outcome_of_record(&record).exit(),
        policy.outcome(&spooled(&scan, 0)).exit()
    );
    (
        scan.hosts[0].services[0].clone(),
        policy.outcome(&spooled(&scan, 0)).exit(),
    )
}

#[test]
fn a_waiver_covers_what_it_names_and_no_more() {
    let site = || stale("nginx", &[SITE]);
    let two = || stale("nginx", &[SITE, "/etc/nginx/nginx.conf"]);
    for (scope, finding, exit) in [
        ("hosts: web, probe: nginx", site(), Clean),
        ("hosts: web, probe: Nginx", site(), Clean),
        ("hosts: web, probe: sshd", site(), Found),
        ("hosts: db, probe: nginx", site(), Found),
        ("hosts: 'all:!web1', probe: '*'", site(), Found),
        ("hosts: [db1, 'web*'], probe: '*'", site(), Clean),
        ("hosts: [web, '!web1'], probe: '*'", site(), Found),
        ("hosts: '~web[0-9]', instance: nginx", site(), Clean),
        (
            "hosts: all, probe: nginx, instance: edge.service",
            site(),
            Found,
        ),
        ("hosts: all, path: /etc/nginx/conf.d/*.conf", site(), Clean),
        ("hosts: all, path: /etc/nginx/*.conf", site(), Found),
        ("hosts: all, path: /etc/nginx/conf.d/*", two(), Found),
        (
            "hosts: all, path: [/etc/nginx/conf.d/*, /etc/nginx/*]",
            two(),
            Clean,
        ),
        ("hosts: all, path: /etc/nginx/", two(), Clean),
        ("hosts: all, path: /etc/nginx/", stale("nginx", &[]), Found),
        (
            "hosts: all, path: /etc/nginx/",
            stale("nginx", &["/etc/nginx/../ssl/k"]),
            Found,
        ),
        ("hosts: all, path: /etc/nginx/", failed("nginx"), Found),
        ("hosts: all, probe: nginx", failed("nginx"), Clean),
        (
            "hosts: all, probe: nginx",
            Finding::unknown("nginx", "nginx"),
            Incomplete,
        ),
    ] {
        let (marked, code) = outcome(&waiving(&entry(scope)), finding.clone());
        assert_eq!(
            (code, marked.waiver.is_some()),
            (exit, exit == Clean),
            "{scope}"
        );
        assert_eq!(
            (marked.verdict, marked.window),
            (finding.verdict, finding.window)
        );
    }
}

#[test]
fn a_waiver_holds_through_its_last_day() {
    let rules = waivers::parse(&entry("hosts: all, probe: nginx")).unwrap();
    let at = |time| Policy::new(Gate::default(), Some(rules.clone()), time);
    let midnight = now() + TimeDelta::hours(12);
    let last = midnight - TimeDelta::milliseconds(1);
    assert_eq!(outcome(&at(last), stale("nginx", &[SITE])).1, Clean);

    let (finding, exit) = outcome(&at(midnight), stale("nginx", &[SITE]));
    assert_eq!(exit, Found);
    assert_eq!(
        finding.warnings,
        ["its waiver by ops expired 2026-08-11 23:59:59 UTC"]
    );
    let waivers = judged(&at(midnight), scan(vec![])).sweep.waivers;
    let counts = [waivers.in_force, waivers.expired, waivers.unused].map(|list| list.len());
    assert_eq!(counts, [0, 1, 0]);
}

#[test]
fn a_record_without_a_waiver_file_keeps_the_scans_waiver_until_it_expires() {
    let policy = waiving(&entry("hosts: all, probe: nginx"));
    let scan = judged(
        &policy,
        scan(vec![host("web1", vec![stale("nginx", &[SITE])])]),
    );
    for (days, exit) in [(0, Clean), (1, Found)] {
        let later = Policy::new(Gate::default(), None, now() + TimeDelta::days(days));
        let mut record = record_of(&scan);
        later.apply_to_record(&mut record);
        assert_eq!(later.outcome_of_record(&record).exit(), exit);
    }
}

#[test]
fn a_waiver_is_unused_only_if_all_that_it_could_cover_was_checked() {
    let scopes = [
        "hosts: web, probe: nginx",
        "hosts: all, probe: nginx",
        "hosts: web, probe: sshd",
        "hosts: web1, probe: sshd",
        "hosts: web1, probe: ngnix",
        "hosts: db, probe: sshd",
        "hosts: gone, path: /etc/x",
    ];
    let policy = waiving(&scopes.map(entry).concat());
    let unused = |policy: &Policy, change: fn(&mut Sweep)| {
        let web = host("web1", vec![stale("nginx", &[SITE]), in_sync("sshd")]);
        let mut scan = scan(vec![web, unreachable("db1")]);
        change(&mut scan.sweep);
        let unused = judged(policy, scan).sweep.waivers.unused;
        unused
            .iter()
            .map(Waiver::scope)
            .collect::<Vec<_>>()
            .join("; ")
    };
    let all = "sshd on web; sshd on web1; ngnix on web1; /etc/x on gone";
    assert_eq!(unused(&policy, |_| ()), all);
    let limited = unused(&policy, |sweep| sweep.limit = Some("web1,db1".into()));
    assert_eq!(limited, "sshd on web1; ngnix on web1");
    assert_eq!(unused(&policy, |sweep| sweep.interrupted = true), "");
    let nginx_only = policy.with_probes(&["nginx".into()]);
    assert_eq!(unused(&nginx_only, |sweep| sweep.probes.truncate(1)), "");
}

#[test]
fn severity_and_kind_decide_what_counts() {
    let with = |severity, what| exposing(stale("sshd", &["/etc/ssh/sshd_config"]), severity, what);
    let library = || Finding {
        kind: Kind::Library,
        ..stale("libraries", &[])
    };
    let broken = || Finding {
        remedy: Remedy::FixConfig,
        ..stale("sshd", &[])
    };
    for (fail_on, finding, exit) in [
        ("high", broken(), Clean),
        ("high,fix-config", broken(), Found),
        ("fix-config", broken(), Found),
        ("failed", broken(), Clean),
        ("failed", with(Severity::Medium, None), Clean),
        ("failed", failed("sshd"), Found),
        ("high,failed", failed("sshd"), Found),
        ("high,failed", with(Severity::High, Some("x")), Found),
        ("low", in_sync("sshd"), Clean),
        ("low", stale("sshd", &[]), Found),
        ("low", failed("sshd"), Found),
        ("medium", stale("sshd", &[]), Clean),
        ("medium", with(Severity::Medium, Some("x")), Found),
        ("high", with(Severity::Medium, Some("x")), Clean),
        ("high", with(Severity::Medium, None), Incomplete),
        ("high", with(Severity::High, Some("x")), Found),
        ("low", library(), Clean),
        ("library", library(), Found),
        ("library", stale("sshd", &[]), Found),
        ("high,library", library(), Found),
    ] {
        let (finding, code) = outcome(&gated(fail_on, 0), finding);
        assert_eq!(code, exit, "{fail_on} {finding:?}");
        assert_eq!(finding.warnings.len(), usize::from(exit == Incomplete));
    }
    let asked = gated("low", 0).with_probes(&["nginx".into(), "libraries".into()]);
    assert_eq!(outcome(&asked, library()).1, Found);
    let mut alone = scan(vec![host("web1", vec![library()])]);
    alone.sweep.probes.drain(..2);
    assert_eq!(gated("low", 0).outcome(&spooled(&alone, 0)).exit(), Found);
}

#[test]
fn grace_clears_only_a_window_that_is_surely_young() {
    for (minutes, in_grace, exit) in [
        (0, false, Found),
        (60, false, Found),
        (61, true, Incomplete),
        (120, true, Incomplete),
        (121, true, Clean),
    ] {
        let (finding, code) = outcome(&gated("low", minutes), stale("nginx", &[SITE]));
        assert_eq!((finding.in_grace, code), (in_grace, exit), "{minutes}");
        assert_eq!(finding.warnings.len(), usize::from(exit == Incomplete));
    }
    assert_eq!(outcome(&gated("low", 600), failed("nginx")).1, Found);
    let mut from_the_future = stale("nginx", &[SITE]);
    from_the_future.window.as_mut().unwrap().start = ago(-6000);
    assert_eq!(outcome(&gated("low", 600), from_the_future).1, Found);
}

#[test]
fn what_was_not_checked_is_never_clean() {
    let policy = waiving(&entry("hosts: web, probe: nginx"));
    let exit = |scan| policy.outcome(&spooled(&judged(&policy, scan), 0)).exit();
    let waived = || host("web1", vec![stale("nginx", &[SITE])]);
    assert_eq!(exit(scan(vec![waived(), unreachable("db1")])), Incomplete);
    let found = host("db2", vec![stale("nginx", &[SITE])]);
    assert_eq!(exit(scan(vec![unreachable("db1"), found])), Found);

    let mut cut_short = scan(vec![waived()]);
    cut_short.sweep.interrupted = true;
    assert_eq!(exit(cut_short), Incomplete);
    let mut partly_read = waived();
    partly_read.services[0]
        .gaps
        .push(Gap::privilege("a key is unreadable"));
    assert_eq!(exit(scan(vec![partly_read.clone()])), Incomplete);
    assert_eq!(
        outcome(&policy, partly_read.services.remove(0)).1,
        Incomplete
    );
    assert_eq!(exit(scan(vec![])), Incomplete);
}

#[test]
fn expiry_reads_as_people_type_it() {
    for (text, expected) in [
        ("2026-09-30", "2026-09-30T23:59:59.999Z"),
        ("'2026-09-30'", "2026-09-30T23:59:59.999Z"),
        ("2026/09/30", "2026-09-30T23:59:59.999Z"),
        ("30 Sep 2026", "2026-09-30T23:59:59.999Z"),
        ("'September 30, 2026'", "2026-09-30T23:59:59.999Z"),
        ("2026-09-30T10:00:00+0200", "2026-09-30T08:00:00.000Z"),
        ("'2026-09-30T10:00:00Z'", "2026-09-30T10:00:00.000Z"),
        ("2026-9-3", "2026-09-03T23:59:59.999Z"),
        ("2026-09-30T10:00:00+02:00", "2026-09-30T08:00:00.000Z"),
        ("2026-09-30 10:00:00", "2026-09-30T10:00:00.000Z"),
        ("2026-09-30 10:00", "2026-09-30T10:00:00.000Z"),
    ] {
        let file = format!("waivers:\n{}", entry("hosts: a, probe: b"));
        let rules = waivers::parse(&file.replace("2026-08-11", text)).unwrap();
        assert_eq!(rules[0].waiver.expires.to_string(), expected, "{text}");
    }
}

#[test]
fn a_mistake_is_an_error_at_its_line() {
    let good = "- hosts: web\n  probe: nginx\n  reason: r\n  owner: o\n  expires: 2026-09-30\n";
    for (from, to, expected) in [
        (
            "expires:",
            "expiry:",
            "line 10: the key `expiry` is not known in a waiver",
        ),
        ("  owner: o\n", "", "line 6: `owner` is missing"),
        ("reason: r", "reason: ' '", "line 8: `reason` is empty"),
        ("  probe: nginx\n", "", "line 6: a waiver needs a `probe`"),
        ("  owner", "  path:\n  owner", "line 9: `path` is empty"),
        (
            "probe: nginx",
            "path: site.conf",
            "line 7: `path` must start with `/`",
        ),
        (
            "2026-09-30",
            "01/02/2026",
            "line 10: `expires` is not valid",
        ),
        ("2026-09-30", "01-02-26", "line 10: `expires` is not valid"),
        ("2026-09-30", "01/02/26", "line 10: `expires` is not valid"),
        ("2026-09-30", "never", "line 10: `expires` is not valid"),
        ("2026-09-30", "2026-02-30", "no such date exists"),
        (
            "- hosts",
            "  hosts",
            "line 6: the key `hosts` is given twice",
        ),
        ("web", "web[0]", "line 6: `hosts` is not valid: a subscript"),
        ("web", "'@list'", "line 6: `hosts` is not valid"),
        ("web", "'~('", "line 6: `hosts` is not valid"),
        ("web", "[]", "line 6: `hosts` is not valid"),
    ] {
        let error = waivers::parse(&format!("{good}{}", good.replace(from, to)));
        let error = error.unwrap_err().render();
        assert!(error.contains(expected), "{to}: {error}");
    }
    assert!(waivers::parse("# none yet\n").unwrap().is_empty());
}

#[test]
fn a_waiver_for_one_setting_covers_no_other() {
    let unmet = |key: &str| Finding {
        kind: Kind::Expectation,
        instance: expectation_instance("sshd.service", key),
        ..stale("sshd", &[])
    };
    let edited = |keys: &[&str], diff: Option<&str>| {
        let mut finding = stale("sshd", &["/etc/ssh/sshd_config"]);
        finding.changes[0].diff = diff.map(str::to_owned);
        finding.differences = Vec::from_iter(keys.iter().map(|key| Difference {
            key: key.to_string(),
            running: Some("yes".into()),
            disk: Some("no".into()),
        }));
        finding
    };
    for scope in [
        "setting: X11Forwarding",
        "instance: sshd, setting: 'sshd.x11*'",
    ] {
        let scope = format!("hosts: web, {scope}, approved_by: carol, ticket: 4411");
        let policy = waiving(&entry(&scope));
        for (finding, exit) in [
            (unmet("X11Forwarding"), Clean),
            (unmet("PermitRootLogin"), Found),
            (edited(&["X11Forwarding"], Some("+x")), Clean),
            (edited(&["X11Forwarding"], None), Found),
            (
                edited(&["X11Forwarding", "PermitRootLogin"], Some("+x")),
                Found,
            ),
            (edited(&[], Some("+x")), Found),
            (failed("sshd"), Found),
        ] {
            assert_eq!(outcome(&policy, finding).1, exit, "{scope}");
        }
        let waiver = outcome(&policy, unmet("x11forwarding")).0.waiver.unwrap();
        assert_eq!(waiver.approval(), " (approved by carol, ticket 4411)");
    }
}
