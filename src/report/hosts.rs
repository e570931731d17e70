//! `--format hosts`: takes a scan or a record, and writes the stale hosts one to a line, for
//! `--limit @FILE`. It also gives warnings about the hosts that are left out.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{self, Write};

use super::phrases::count;
use super::{integrity, names};
use crate::model::{Finding, HostRecord, HostReport, Kind, Record, Status, Verdict};
use crate::spool::SpooledScan;
use crate::text::printable;

pub fn write<'a>(out: &mut dyn Write, hosts: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
    let mut hosts = hosts.into_iter();
    hosts.try_for_each(|host| writeln!(out, "{}", pattern(host)))
}

pub fn of_scan(scan: &SpooledScan) -> impl Iterator<Item = &str> {
    let hosts = (scan.hosts).select(|host| host.has_findings || host.status == Status::Stale);
    hosts.filter_map(|(host, report)| is_listed(&report).then_some(&*host.name))
}

fn is_stale(host: &HostReport) -> bool {
    let mut stale = host.with_verdict(Verdict::Stale);
    host.status == Status::Stale || stale.any(|f| f.kind != Kind::Library)
}

fn is_waived(host: &HostReport) -> bool {
    let stale = || host.with_verdict(Verdict::Stale);
    let wanted = |f: &Finding| f.waiver.is_none() && f.kind != Kind::Library;
    let has_config = stale().any(|f| f.kind != Kind::Library);
    stale().any(|f| f.waiver.is_some())
        && !stale().any(|f| wanted(f) || (!has_config && f.waiver.is_none()))
}

/// A waived host is left out, because somebody has decided that its service should not be touched.
fn is_listed(host: &HostReport) -> bool {
    is_stale(host) && !is_waived(host)
}

/// The hosts with a window, open or closed, that is not waived.
pub fn of_record(record: &Record) -> impl Iterator<Item = &str> {
    let wanted = record.windows.iter().filter(|window| {
        window.waiver.is_none() && (window.kind != Kind::Library || record.fail_on.library)
    });
    let wanted: HashSet<&str> = wanted.map(|window| &*window.host).collect();
    let hosts = record.hosts.iter().map(|host| &*host.host);
    hosts.filter(move |host| wanted.contains(host))
}

pub fn record_warnings(record: &Record) -> Vec<String> {
    let listed: HashSet<&str> = of_record(record).collect();
    let left_out = |why: &str, is: &dyn Fn(&HostRecord) -> bool| {
        let hosts = record.hosts.iter();
        let hosts = hosts.filter(|h| !listed.contains(&*h.host) && is(h));
        left_out(why, &hosts.map(|host| &*host.host).collect::<Vec<_>>())
    };
    let warnings = [
        left_out("not observed throughout", &|host| {
            !host.unobserved.is_empty()
        }),
        left_out("with only waived or library windows", &|host| {
            host.windows > 0
        }),
        listed.is_empty().then(|| EMPTY.to_owned()),
    ];
    let alarm = integrity::alarm_of(record).into_iter();
    alarm.chain(warnings.into_iter().flatten()).collect()
}

pub fn scan_warnings(scan: &SpooledScan) -> Vec<String> {
    type Reason = (&'static str, fn(&HostReport) -> bool);
    let reasons: [Reason; 4] = [
        ("that could not be checked", HostReport::is_incomplete),
        ("with no baseline", |host| {
            host.baseline.is_some() && !host.has_baseline()
        }),
        ("with a failed unit and nothing stale", |host| {
            host.status == Status::Failed && !is_stale(host)
        }),
        ("whose findings are waived", |host| {
            is_stale(host) && is_waived(host)
        }),
    ];
    let (mut reasons, mut is_empty) = (reasons.map(|(why, is)| (why, is, Vec::new())), true);
    for (host, report) in (scan.hosts).select(|it| it.is_notable() || it.has_baseline_report) {
        is_empty &= !is_listed(&report);
        for (_, is, names) in &mut reasons {
            names.extend((!is_listed(&report) && is(&report)).then_some(&*host.name));
        }
    }
    let warnings = (reasons.iter()).filter_map(|(why, _, names)| left_out(why, names));
    warnings.chain(is_empty.then(|| EMPTY.to_owned())).collect()
}

pub(super) const EMPTY: &str =
    "the host list is empty; Ansible runs on every host when its --limit file is empty";

pub(super) fn left_out(why: &str, hosts: &[&str]) -> Option<String> {
    let (number, names) = (count(hosts.len(), "host"), names::list(hosts));
    (!hosts.is_empty()).then(|| format!("the host list leaves out {number} {why}: {names}"))
}

/// Returns the name, unless `--limit` would read it as a pattern. In that case it returns a regular
/// expression that matches only this name.
fn pattern(name: &str) -> String {
    let is_pattern =
        name.starts_with(['!', '&', '~', '@', '#']) || name.contains(['*', '?', '[', ',']);
    if !is_pattern && !name.contains(char::is_whitespace) && printable(name) == name {
        return name.to_owned();
    }
    let mut regex = "~^".to_owned();
    for c in name.chars() {
        // Writing to a string cannot fail.
        let _ = match u32::from(c) {
            _ if c.is_ascii_alphanumeric() => regex.write_char(c),
            code @ ..0x100 => write!(regex, "\\x{code:02x}"),
            code @ ..0x1_0000 => write!(regex, "\\u{code:04x}"),
            code => write!(regex, "\\U{code:08x}"),
        };
    }
    regex + "$"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_becomes_a_wider_pattern() {
        for name in ["web-1.example.com", "2001:db8::1", "東京"] {
            assert_eq!(pattern(name), name);
        }
        for name in ["!db", "&db", "web*", "a\nall", "a,all", " a", "\u{202e}🦀"] {
            let line = pattern(name);
            let regex = regex::Regex::new(line.strip_prefix('~').unwrap()).unwrap();
            assert!(regex.is_match(name) && !regex.is_match("web1"), "{line}");
            assert!(line.chars().all(|c| c.is_ascii_graphic() && c != ','));
        }
    }
}
