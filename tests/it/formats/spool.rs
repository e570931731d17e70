//! Scans that are too large for memory, and pages that are too large for a browser.

use std::borrow::Cow;

use confgap::model::{Gap, HostRecord, Scan, Status};
use confgap::report::Format;

use super::samples::{fleet, mixed, record_of, spooled};
use super::{formats, of_record, of_scan, of_spooled};

#[test]
fn a_scan_reads_the_same_from_its_temporary_file() {
    for scan in [mixed(), fleet(12, 2)] {
        let on_disk = spooled(&scan, 1);
        let is_read = |report| matches!(report, Cow::Owned(_));
        assert!(on_disk.hosts.reports().skip(1).all(is_read));
        for (format, name) in formats() {
            let explain = format == Format::Table;
            let written = of_spooled(&on_disk, format, explain);
            assert_eq!(written, of_scan(&scan, format, explain), "{name}");
        }
        let json = of_spooled(&on_disk, Format::Json, false);
        assert_eq!(serde_json::from_str::<Scan>(&json).unwrap(), scan);
    }
}

#[test]
fn a_gap_reaches_the_hosts_that_are_already_in_the_file() {
    let (mut scan, gap) = (mixed(), Gap::new("the result was not stored", "scan again"));
    let mut on_disk = spooled(&scan, 0);
    on_disk.hosts.add_gap(gap.clone(), |host| host != "web1");
    let others = scan.hosts.iter_mut().filter(|it| it.host != "web1");
    others.for_each(|host| host.add_gap(gap.clone()));
    for (format, name) in formats() {
        let written = of_spooled(&on_disk, format, false);
        assert_eq!(written, of_scan(&scan, format, false), "{name}");
    }
    let summaries = on_disk.hosts.summaries().iter();
    let checks = scan.hosts.iter().map(|host| (host.status, host.check()));
    assert!(checks.eq(summaries.map(|host| (host.status, host.check))));
}

#[test]
fn a_page_of_a_large_fleet_keeps_the_urgent_hosts_and_says_what_it_leaves_out() {
    let mut record = record_of(&fleet(2, 0));
    assert!(!of_record(&record, Format::Html).contains("They leave out"));
    let (clean, stale) = (record.hosts.remove(1), record.hosts.remove(0));
    assert_eq!(
        (clean.status, stale.status),
        (Status::InSync, Status::Stale)
    );
    record.hosts.extend((0..10_002).map(|n| HostRecord {
        host: format!("clean{n}").into(),
        ..clean.clone()
    }));
    record.hosts.push(stale);
    let page = of_record(&record, Format::Html);
    let notice = "the 10000 most urgent of 10003 hosts. They leave out 3 hosts: 3 with no finding.";
    assert!(page.contains(notice) && page.contains("<b>10002</b> hosts clean"));
    let is_listed = |host: &str| page.contains(&format!("\n[\"{host}\","));
    let listed = ["web0000.example.com", "clean9998", "clean9999"].map(is_listed);
    assert_eq!(listed, [true, true, false]);
}
