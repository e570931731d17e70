//! Writes the table of a record, for `confgap report`: the incidents, and the periods in which
//! hosts were not observed.

use std::io;

use indexmap::{IndexMap, IndexSet};

use super::common::{MAX_LINES, MAX_ROWS, hosts_label, next_step, waivers};
use super::integrity;
use crate::model::{Confidence, Exit, Incident, Period, Record, Time, WindowRecord, span_text};
use crate::report::options::Options;
use crate::report::page::{BOLD, CYAN, Grid, PLAIN, Page, RED, Row, YELLOW};
use crate::report::phrases::{self, count, truncated};
use crate::report::{explain, names, totals};

const TITLES: &[&str] = &["  HOST", "FROM", "UNTIL", "AT LEAST", "AT MOST", "ENDED BY"];
/// How many causes of unobserved periods are listed.
const MAX_CAVEATS: usize = 12;

pub fn write(page: &mut Page, record: &Record, options: &Options) -> io::Result<()> {
    integrity::alarm(page, record)?;
    if !options.is_quiet() {
        page.plain(&format!("Windows {}", phrases::period(record.period)))?;
        page.plain(&format!("Read from {}", record.source))?;
    } else if options.exit == Some(Exit::Clean) {
        return Ok(());
    }
    let grid = grid(record);
    let (open, closed): (Vec<_>, Vec<_>) = record.incidents.iter().partition(|i| i.open > 0);
    for incident in open.into_iter().chain(closed) {
        self::incident(page, &grid, record, incident)?;
    }
    if options.explain {
        explain::windows(page, record)?;
    }
    failed(page, record)?;
    if !options.is_quiet() || record.is_empty() {
        summary(page, record)?;
    }
    caveats(page, record)?;
    page.gap();
    if !options.explain && !options.is_quiet() && !record.windows.is_empty() {
        let purpose = "To see the evidence and the diffs";
        next_step(page, options, purpose, "--explain")?;
    }
    Ok(())
}

fn grid(record: &Record) -> Grid {
    let time = Time::default().readable();
    let hosts = record.hosts.iter().filter(|host| host.windows > 0);
    let names = hosts.map(|host| host.host.to_string());
    let names = names.chain([count(record.hosts.len(), "host")]);
    let widest = ["", &time, &time, "100d 10h", "100d 10h", "host-rebuilt"];
    let rows = names.map(|name| vec![(PLAIN, format!("  {name}"))]);
    let widest: Row = widest.map(|text| (PLAIN, text.to_owned())).into();
    Grid::fit(TITLES, 1, rows.chain([widest]))
}

fn incident(page: &mut Page, grid: &Grid, record: &Record, incident: &Incident) -> io::Result<()> {
    let windows: Vec<&WindowRecord> = record.windows_of(incident).collect();
    let Some(first) = windows.first() else {
        return Ok(());
    };
    let is_confirmed = |w: &&&WindowRecord| w.confidence == Confidence::Confirmed;
    let confidence = match windows.iter().filter(is_confirmed).count() {
        0 => "inferred".to_owned(),
        n if n == windows.len() => "confirmed".to_owned(),
        n => format!("confirmed on {n}"),
    };
    let problem = phrases::window_problem(windows.iter().find(|w| w.is_open()).unwrap_or(first));
    let headline = phrases::headline(&incident.service, &count(windows.len(), "host"), problem);
    let about = format!("{confidence}; incident {}", incident.id);
    page.heading(&format!("{headline} ({about})"))?;
    details(page, &windows)?;
    crate::report::activity::write_incident(page, &windows)?;
    page.header(grid)?;
    if windows.len() <= MAX_ROWS {
        return windows
            .chunks(1)
            .try_for_each(|one| page.row(grid, &row(&one[0].host, one)));
    }
    let ending = |w: &WindowRecord| (w.window.end.is_some(), w.window.ended_by);
    let mut alike = names::grouped(windows.into_iter().map(|w| (ending(w), w)));
    alike.sort_keys();
    for windows in alike.values() {
        if let [one] = windows[..] {
            page.row(grid, &row(&one.host, windows))?;
            continue;
        }
        page.row(grid, &row(&count(windows.len(), "host"), windows))?;
        let hosts: Vec<&str> = windows.iter().map(|window| &*window.host).collect();
        page.text(4, PLAIN, &names::list(&hosts))?;
    }
    Ok(())
}

fn details(page: &mut Page, windows: &[&WindowRecord]) -> io::Result<()> {
    let mut list = |style, noun, lines: &dyn Fn(&WindowRecord) -> Vec<String>| {
        let lines =
            names::merge_text_lines(windows.iter().map(|&window| (&*window.host, lines(window))));
        page.items(style, truncated(lines, MAX_LINES, noun))
    };
    list(PLAIN, "file", &phrases::changes)?;
    list(RED, "error", &|window| {
        Vec::from_iter(phrases::own_error(&window.evidence))
    })?;
    list(RED, "exposure", &|window| {
        phrases::labelled_exposure(window.security.as_deref(), window.severity)
    })?;
    list(PLAIN, "difference", &|window| {
        phrases::other_differences(
            &window.differences,
            window.security.as_deref(),
            &window.evidence,
        )
    })?;
    let mut exempt: IndexMap<String, Vec<&str>> = IndexMap::new();
    for window in windows {
        let waiver = window.waiver.as_deref().map(phrases::waiver);
        let grace = window.in_grace.then(|| phrases::IN_GRACE.to_owned());
        for why in waiver.into_iter().chain(grace) {
            exempt.entry(why).or_default().push(&window.host);
        }
    }
    for (why, hosts) in exempt {
        page.hanging(2, "- ", CYAN, &format!("{}: {why}", names::list(&hosts)))?;
    }
    Ok(())
}

/// A row for several windows shows the first start, the last end, and the shortest and longest
/// duration.
fn row(name: &str, windows: &[&WindowRecord]) -> Row {
    let each = || windows.iter();
    let cell = |text: Option<String>| (PLAIN, text.unwrap_or_default());
    let until = each().filter_map(|w| w.window.end).max();
    let ending = each().find_map(|w| w.window.ended_by);
    vec![
        (BOLD, format!("  {name}")),
        cell(each().map(|w| w.window.start).min().map(Time::readable)),
        until.map_or((RED, "still open".to_owned()), |at| (PLAIN, at.readable())),
        cell(each().map(|w| w.at_least()).min().map(span_text)),
        cell(each().map(|w| w.at_most()).max().map(span_text)),
        cell(ending.map(|ending| ending.to_string())),
    ]
}

fn failed(page: &mut Page, record: &Record) -> io::Result<()> {
    let mut alike: IndexMap<_, Vec<&str>> = IndexMap::new();
    for host in &record.hosts {
        for service in &host.failed {
            let waiver = host.waived_failures.get(service).map(phrases::waiver);
            alike.entry((service, waiver)).or_default().push(&host.host);
        }
    }
    if !alike.is_empty() {
        page.heading("Failed when last scanned")?;
    }
    for ((service, waiver), hosts) in alike {
        let text = format!("{service} on {}", hosts_label(&hosts));
        match waiver {
            Some(waiver) => page.hanging(2, "- ", CYAN, &format!("{text}, {waiver}"))?,
            None => page.hanging(2, "- ", RED, &text)?,
        }
    }
    Ok(())
}

fn summary(page: &mut Page, record: &Record) -> io::Result<()> {
    let totals = totals::RecordTotals::of(record);
    page.gap();
    match record.is_empty() {
        true => page.text(0, YELLOW.bold(), phrases::NOTHING_OBSERVED)?,
        false => page.text(0, BOLD, &totals.windows_text())?,
    }
    page.text(0, BOLD, &totals.coverage_text())?;
    if let Some(last) = record.sweeps.last() {
        let scans = count(record.sweeps.len(), "scan");
        let (at, by) = (last.started_at.readable(), &last.operator);
        page.plain(&format!("{scans}, the last at {at} by {by}"))?;
    }
    integrity::status(page, record)?;
    let selection = totals::selection(record);
    selection.iter().try_for_each(|line| page.plain(line))
}

/// Lists the unobserved periods, the expired or unused waivers, and the notes of the record.
pub fn caveats(page: &mut Page, record: &Record) -> io::Result<()> {
    let mut alike: IndexMap<_, (Vec<&str>, Period, IndexSet<Time>)> = IndexMap::new();
    for host in &record.hosts {
        for interval in &host.unobserved {
            let (from, to) = (interval.from, interval.to);
            let (hosts, period, starts) = alike
                .entry((!interval.ongoing, &interval.probe, &interval.reason))
                .or_insert((Vec::new(), Period { from, to }, IndexSet::new()));
            if hosts.last() != Some(&&*host.host) {
                hosts.push(&host.host);
            }
            starts.insert(from);
            (period.from, period.to) = (period.from.min(from), period.to.max(to));
        }
    }
    alike.sort_by(|a, _, b, _| a.0.cmp(&b.0));
    // A first baseline adds many probes at once, and they share one entry.
    let alike = names::grouped(alike.into_iter().map(|(what, (hosts, period, starts))| {
        let (over, probe, reason) = what;
        let when = (over, period.from, period.to, starts.len() > 1);
        ((hosts, when, reason, probe.is_some()), probe.as_deref())
    }));
    if !alike.is_empty() {
        page.heading("Not observed")?;
    }
    for ((hosts, when, reason, _), probes) in alike.iter().take(MAX_CAVEATS) {
        let (over, from, to, repeats) = *when;
        let probes = Vec::from_iter(probes.iter().flatten().copied());
        let which = match probes[..] {
            [] => String::new(),
            [probe] => format!(" ({probe})"),
            _ => format!(" ({})", count(probes.len(), "probe")),
        };
        page.text(2, BOLD, &format!("{}{which}", hosts_label(hosts)))?;
        if probes.len() > 1 {
            page.hanging(4, "what:  ", PLAIN, &probes.join(", "))?;
        }
        let at_times = if repeats { "at times " } else { "" };
        let still = if over { "" } else { ", when the period ends" };
        let when = format!("{at_times}{}{still}", phrases::period(Period { from, to }));
        page.hanging(4, "when:  ", PLAIN, &when)?;
        page.hanging(4, "cause: ", YELLOW, reason)?;
    }
    if let Some(more @ 1..) = alike.len().checked_sub(MAX_CAVEATS) {
        let more = count(more, "more cause");
        let text = format!("and {more}; --format csv lists every period");
        page.text(2, PLAIN, &text)?;
    }
    waivers(page, &record.waivers)?;
    if !record.notes.is_empty() {
        page.heading("Notes")?;
    }
    page.items(PLAIN, &record.notes)
}
