//! The table, `--explain`, the story and the host list.

use confgap::history::SpooledRecord;
use confgap::model::{Difference, Finding, Status, Verdict};
use confgap::report::{self, Document, Format};
use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unicode_width::UnicodeWidthStr;

use super::samples::{self, host, mixed, month_of, scan, stale_nginx};
use super::{of_record, of_scan};

fn assert_fits(text: &str) {
    for line in text.lines() {
        assert!(line.width() <= 100, "{} columns: {line}", line.width());
    }
}

#[test]
fn the_table_of_a_scan() {
    let table = of_scan(&mixed(), Format::Table, false);
    assert_fits(&table);
    assert_snapshot!(table);
}

#[test]
fn the_table_of_a_record() {
    let table = of_record(&month_of(&mixed()), Format::Table);
    assert_fits(&table);
    assert_snapshot!(table);
}

#[test]
fn explain_and_the_story_tell_a_window_with_its_diff() {
    let one = scan(vec![mixed().hosts.remove(1)]);
    assert_snapshot!("explain", of_scan(&one, Format::Table, true));
    let story = report::explain_record(&month_of(&one));
    assert_snapshot!("story", anstream::adapter::strip_str(&story).to_string());
}

#[test]
fn four_hundred_hosts_with_one_change_take_a_few_lines() {
    let hosts = (1..=400).map(|n| {
        host(
            &format!("web{n:03}.example.com"),
            Status::Stale,
            vec![stale_nginx(n)],
        )
    });
    let scan = scan(hosts.collect());
    assert_snapshot!(
        of_scan(&scan, Format::Table, false) + "\n" + &of_record(&month_of(&scan), Format::Table)
    );
}

#[test]
fn values_that_differ_from_host_to_host_do_not_split_a_rollout() {
    let hosts = (1..=400).map(|n| {
        let mut nginx = stale_nginx(n);
        nginx.differences.push(Difference {
            key: "server_name".to_owned(),
            running: None,
            disk: Some(format!("w{n}")),
        });
        host(&format!("web{n}"), Status::Stale, vec![nginx])
    });
    let scan = scan(hosts.collect());
    for table in [
        of_scan(&scan, Format::Table, false),
        of_record(&month_of(&scan), Format::Table),
    ] {
        assert!(table.lines().count() < 25, "{table}");
        assert!(
            table.contains("- server_name: running not set, on disk w2 (on web2)\n"),
            "{table}"
        );
        assert!(table.contains("site.conf\n"), "{table}");
    }
}

#[test]
fn only_a_complete_scan_says_that_nothing_is_stale() {
    let mut scan = mixed();
    scan.hosts
        .retain(|host| ["web5", "edge1"].contains(&&*host.host));
    assert!(of_scan(&scan, Format::Table, false).starts_with("Nothing stale was found, but not"));
    scan.hosts.pop();
    assert!(of_scan(&scan, Format::Table, false).starts_with("Nothing is stale."));
}

#[test]
fn the_host_list_holds_what_is_stale_and_says_what_it_leaves_out() {
    let mut scan = mixed();
    assert_eq!(of_scan(&scan, Format::Hosts, false), "web1\nweb2\n");
    let record = samples::record_of(&scan);
    let spooled = samples::spooled(&scan, 0);
    let of_hosts = SpooledRecord::new(&spooled, &Default::default());
    assert_eq!(
        report::host_list_warnings(&Document::of_scan(&of_hosts)),
        [
            "the host list leaves out 3 hosts that could not be checked: db1, edge1, edge2",
            "the host list leaves out 1 host with a failed unit and nothing stale: web4",
            "the host list leaves out 1 host whose findings are waived: app1",
        ]
    );
    assert_eq!(of_record(&record, Format::Hosts), "web1\nweb2\nweb3\n");

    scan.hosts[3].services[1].verdict = Verdict::Stale;
    scan.hosts[6].status = Status::Stale;
    assert_eq!(
        of_scan(&scan, Format::Hosts, false),
        "web1\nweb2\nweb4\napp2\n"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_name_fits_and_none_is_cut(
        names in prop::collection::vec("[a-z東é.-]{1,140}", 1..6),
        unit in "[a-z]{1,120}",
        path in "/[a-z/ ]{1,200}",
    ) {
        let finding = samples::stale("systemd-unit", &format!("{unit}.service"), &path, samples::at("08-20T00:00:00"));
        let finding = Finding { command: None, ..finding };
        let scan = scan(names.iter().map(|name| host(name, Status::Stale, vec![finding.clone()])).collect());
        for text in [of_scan(&scan, Format::Table, true), of_record(&month_of(&scan), Format::Table)] {
            assert_fits(&text);
            let joined: String = text.lines().map(str::trim).collect();
            for name in &names {
                prop_assert!(joined.contains(name), "{name} is not in\n{text}");
            }
        }
    }
}
