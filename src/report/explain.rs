//! `--explain`: takes a scan or a record, and writes each finding's timeline and evidence to a
//! page.

use std::io;

use super::activity;
use super::page::{BOLD, CYAN, PLAIN, Page, RED, YELLOW};
use super::phrases::{self, is_found};
use crate::model::{
    Confidence, Difference, Evidence, Exposure, Finding, HostReport, Kind, Record, Remedy,
    Severity, Time, Verdict, Window, WindowChange, WindowRecord, span_text,
};
use crate::spool::SpooledScan;

/// Up to this many in-sync services are explained too. More would hide the findings.
const MAX_CLEAN: usize = 5;

pub fn write(page: &mut Page, scan: &SpooledScan) -> io::Result<()> {
    let notable =
        |f: &Finding| is_found(f) || f.verdict == Verdict::Unknown || !f.closed_windows.is_empty();
    // Each finding is kept as its host and its position there, and is read again when it is shown.
    let (mut shown, mut clean) = (Vec::new(), Vec::new());
    let hosts = scan.hosts.summaries().len();
    for (host, report) in scan.hosts.select(|_| true) {
        for (at, f) in report.services.iter().enumerate() {
            if notable(f) {
                let rank = (!is_found(f), !f.failed, std::cmp::Reverse(f.severity));
                shown.push((rank, (host, at)));
            } else if f.verdict == Verdict::InSync && (hosts == 1 || clean.len() <= MAX_CLEAN) {
                clean.push((host, at));
            }
        }
    }
    shown.sort_by_key(|(rank, _)| *rank);
    let brief = clean.len() > MAX_CLEAN && (hosts > 1 || !shown.is_empty());
    let shown = shown.into_iter().map(|(_, place)| place);
    for (host, at) in shown.chain(clean.into_iter().filter(|_| !brief)) {
        if let Some(report) = scan.hosts.report(host) {
            finding(page, &report, &report.services[at])?;
        }
    }
    if brief {
        page.gap();
        let text = "Services in sync are left out here. Narrow the scan with --limit and --probe to see the evidence for one.";
        page.plain(text)?;
    }
    Ok(())
}

pub(super) fn finding(page: &mut Page, host: &HostReport, finding: &Finding) -> io::Result<()> {
    let predicate = match finding.verdict {
        _ if finding.failed => phrases::failure(&finding.evidence),
        Verdict::Stale => phrases::problem(finding.kind),
        Verdict::Unknown => "could not be checked",
        Verdict::InSync if finding.kind == Kind::Baseline => "matches the baseline",
        Verdict::InSync => phrases::IN_SYNC,
        Verdict::NotRunning => "is not running",
    };
    let label = finding.label();
    let (service, predicate) = phrases::clause(&label, predicate);
    page.heading(&format!("{}: {service} {predicate}", host.host))?;
    if matches!(finding.verdict, Verdict::Stale | Verdict::InSync) {
        confidence(page, finding.confidence)?;
    }
    let seen = host.scanned_at;
    let describe = |w: &Window| phrases::window(w, seen, w.at_least(seen), w.at_most(seen));
    if let Some(window) = &finding.window {
        page.text(2, PLAIN, &describe(window))?;
    }
    if let Some(offset) = host.clock_offset_ms.filter(|ms| ms.unsigned_abs() >= 2000) {
        let span = span_text(chrono::TimeDelta::milliseconds(offset.saturating_abs()));
        let way = if offset > 0 { "ahead of" } else { "behind" };
        let text = format!("These times are from the host's clock, which is {span} {way} ours.");
        page.text(2, YELLOW, &text)?;
    }
    if let Some(reused) = (host.reused.iter()).find(|it| it.probes.contains(&finding.probe)) {
        let text = format!(
            "Its files, processes and live values are unchanged, so this is the evidence of an \
             earlier scan. The whole host was last read at {}. Use --full to read it again.",
            reused.full_scan_at.readable()
        );
        page.text(2, PLAIN, &text)?;
    }
    write_timeline(page, timeline(finding))?;
    let changed: Vec<_> = finding.changes.iter().map(WindowChange::from).collect();
    changes(page, &changed)?;
    let (security, differences) = (finding.security.as_ref(), &finding.differences);
    exposure(page, security, finding.severity)?;
    let open = finding
        .window
        .as_ref()
        .and_then(|it| finding.activity_of(it));
    activity::write(page, open.as_ref())?;
    evidence(page, &finding.evidence, differences, security)?;
    let watched = finding.watched.iter();
    let watched =
        watched.map(|file| format!("{} ({}: {})", file.path, file.chosen_by, file.reason));
    page.list("Watched files", PLAIN, watched)?;
    let gaps = finding.gaps.iter().map(|gap| &gap.reason);
    page.list("Not checked", YELLOW, gaps)?;
    let numbers = finding.runbook.iter().flat_map(phrases::runbook);
    page.list("Values for a check by hand", PLAIN, numbers)?;
    if !finding.closed_windows.is_empty() {
        page.text(2, BOLD, "Earlier windows")?;
    }
    for window in &finding.closed_windows {
        let line = format!("{} {}", describe(window), window.paths.join(", "));
        page.hanging(4, "- ", PLAIN, line.trim_end())?;
        let lines = finding.activity_of(window).map(|it| it.lines());
        activity::write_lines(page, 6, &lines.unwrap_or_default())?;
    }
    remedy(page, finding.remedy, finding.command.as_deref())
}

/// Explains each window of a record.
pub fn windows(page: &mut Page, record: &Record) -> io::Result<()> {
    let mut others = vec![0; record.windows.len()];
    for incident in &record.incidents {
        for &at in &incident.windows {
            if let Some(slot) = others.get_mut(at) {
                *slot = incident.hosts.len().saturating_sub(1);
            }
        }
    }
    let mut all = record.windows.iter().zip(others);
    all.try_for_each(|(record, others)| window(page, record, others))
}

fn window(page: &mut Page, record: &WindowRecord, others: usize) -> io::Result<()> {
    let (service, problem) = phrases::clause(&record.service, phrases::window_problem(record));
    page.heading(&format!("{}: {service} {problem}", record.host))?;
    page.text(2, PLAIN, &phrases::recorded_window(record))?;
    match record.last_seen {
        Some(_) => confidence(page, record.confidence)?,
        None => {
            let was_used = record.activity.iter().any(|it| it.use_count() > 0);
            page.text(2, PLAIN, phrases::unseen(record.severity, was_used))?;
        }
    }
    let shared = match others {
        0 => String::new(),
        n => format!(", with {}", phrases::count(n, "other host")),
    };
    let (id, incident) = (&record.window.id, &record.incident);
    let text = format!("Window {id} of incident {incident}{shared}.");
    page.text(2, PLAIN, &text)?;
    if let Some(waiver) = &record.waiver {
        page.text(2, CYAN, &format!("It is {}", phrases::waiver(waiver)))?;
    }
    if record.in_grace {
        page.text(2, CYAN, &format!("It is {}.", phrases::IN_GRACE))?;
    }
    write_timeline(page, timed(&record.evidence))?;
    changes(page, &record.changes)?;
    if record.changes.is_empty() {
        page.list("Changed on disk", PLAIN, &record.window.paths)?;
    }
    let security = record.security.as_deref();
    exposure(page, security, record.severity)?;
    activity::write(page, record.activity.as_deref())?;
    evidence(page, &record.evidence, &record.differences, security)?;
    match record.is_open() {
        true => remedy(page, record.remedy, record.command.as_deref()),
        false => Ok(()),
    }
}

fn confidence(page: &mut Page, confidence: Confidence) -> io::Result<()> {
    let text = format!("This is {}.", phrases::confidence(confidence));
    page.text(2, PLAIN, &text)
}

fn write_timeline(page: &mut Page, mut steps: Vec<(Time, &str)>) -> io::Result<()> {
    steps.sort_by_key(|step| step.0);
    for (n, (at, text)) in steps.iter().enumerate() {
        if n == 0 {
            page.text(2, BOLD, "Timeline")?;
        }
        page.hanging(4, &format!("{}  ", at.readable()), PLAIN, text)?;
    }
    Ok(())
}

/// Lists each change with its time and its diff.
fn changes(page: &mut Page, changes: &[WindowChange]) -> io::Result<()> {
    if !changes.is_empty() {
        page.text(2, BOLD, "Changed on disk")?;
    }
    for change in changes {
        let text = phrases::change(change.kind, &change.path, change.ctime_only);
        let at = change.at.readable();
        page.hanging(4, "- ", PLAIN, &format!("{text}, at {at}"))?;
        change.diff.iter().try_for_each(|diff| page.diff(6, diff))?;
    }
    Ok(())
}

fn exposure(
    page: &mut Page,
    security: Option<&Exposure>,
    level: Option<Severity>,
) -> io::Result<()> {
    let heading = format!("Exposed ({})", phrases::security_label(level));
    page.list(
        &heading,
        RED,
        security.map(phrases::exposure).unwrap_or_default(),
    )
}

/// Lists the differences, and the evidence that has no time.
fn evidence(
    page: &mut Page,
    evidence: &[Evidence],
    differences: &[Difference],
    security: Option<&Exposure>,
) -> io::Result<()> {
    let mut lines = phrases::other_differences(differences, security, evidence);
    let others = phrases::other_evidence(differences, security, evidence).into_iter();
    let untimed = others.filter(|step| step.at.is_none());
    lines.extend(untimed.map(|step| step.text.clone()));
    page.list("Evidence", PLAIN, &lines)
}

fn timed(evidence: &[Evidence]) -> Vec<(Time, &str)> {
    let steps = evidence.iter();
    steps
        .filter_map(|step| Some((step.at?, step.text.as_str())))
        .collect()
}

fn remedy(page: &mut Page, remedy: Remedy, command: Option<&str>) -> io::Result<()> {
    if remedy == Remedy::None {
        return Ok(());
    }
    page.text(2, BOLD, "Remedy")?;
    let advice = phrases::remedy(remedy);
    let Some(command) = command else {
        return page.text(4, PLAIN, advice);
    };
    page.text(4, PLAIN, &format!("{advice} As root on the host:"))?;
    page.command(6, command)
}

/// The evidence that has a time, plus the start and the last load if the evidence lacks them.
fn timeline(finding: &Finding) -> Vec<(Time, &str)> {
    let mut steps = timed(&finding.evidence);
    for (at, text) in [
        (finding.started_at, "the process started"),
        (finding.loaded_at, "it last loaded its config"),
    ] {
        let missing = at.filter(|at| steps.iter().all(|step| step.0 != *at));
        steps.extend(missing.map(|at| (at, text)));
    }
    steps
}
