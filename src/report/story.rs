//! What `confgap explain` prints: the windows of a record one after another, with their diffs.

use std::io;

use super::page::{BOLD, CYAN, PLAIN, Page, RED, YELLOW};
use super::{explain, phrases, table, totals};
use crate::model::{Record, WindowRecord};

/// The text has colours, which `cli::print` keeps only for a terminal.
pub fn story(record: &Record) -> String {
    let mut text = Vec::new();
    // Writing to memory cannot fail.
    let _ = write(&mut Page::new(&mut text, true), record);
    String::from_utf8_lossy(&text).into_owned()
}

fn write(page: &mut Page, record: &Record) -> io::Result<()> {
    page.text(
        0,
        PLAIN,
        &format!(
            "Read from {}, {}.",
            record.source,
            phrases::period(record.period)
        ),
    )?;
    windows(page, record)?;
    page.gap();
    match record.is_empty() {
        true => page.text(0, YELLOW, phrases::NOTHING_OBSERVED)?,
        false => page.text(0, BOLD, &totals::windows(record))?,
    }
    for host in &record.hosts {
        if let Some(observed) = host.observed {
            let period = phrases::period(observed);
            page.text(0, PLAIN, &format!("{} was observed {period}.", host.host))?;
        }
        for service in &host.failed {
            let text = format!("{}: {service} had failed at the last scan.", host.host);
            match host.waived_failures.get(service).map(phrases::waiver) {
                Some(waiver) => page.text(0, CYAN, &format!("{text} It is {waiver}"))?,
                None => page.text(0, RED, &text)?,
            }
        }
    }
    totals::selection(record)
        .iter()
        .try_for_each(|line| page.text(0, PLAIN, line))?;
    table::caveats(page, record)
}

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
    let trouble = phrases::window_trouble(record);
    page.heading(&format!("{}: {} {trouble}", record.host, record.service))?;
    page.text(2, PLAIN, &phrases::recorded_window(record))?;
    match record.last_seen {
        Some(_) => page.text(
            2,
            PLAIN,
            &format!("This is {}.", phrases::confidence(record.confidence)),
        )?,
        None => page.text(2, PLAIN, phrases::UNSEEN)?,
    }
    let shared = match others {
        0 => String::new(),
        n => format!(", with {}", phrases::count(n, "other host")),
    };
    page.text(
        2,
        PLAIN,
        &format!(
            "Window {} of incident {}{shared}.",
            record.window.id, record.incident
        ),
    )?;
    if let Some(waiver) = &record.waiver {
        page.text(2, CYAN, &format!("It is {}", phrases::waiver(waiver)))?;
    }
    if record.in_grace {
        page.text(2, CYAN, &format!("It is {}.", phrases::IN_GRACE))?;
    }
    explain::steps(page, explain::timed(&record.evidence))?;
    let changes = record.changes.iter();
    explain::changes(
        page,
        changes.map(|c| {
            (
                phrases::change(c.kind, &c.path, c.ctime_only),
                c.at,
                c.diff.as_deref(),
            )
        }),
    )?;
    if record.changes.is_empty() {
        page.list("Changed on disk", PLAIN, &record.window.paths)?;
    }
    let security = record.security.as_deref();
    explain::grounds(
        page,
        &record.evidence,
        &record.differences,
        security,
        record.severity,
    )?;
    match record.is_open() {
        true => explain::remedy(page, record.remedy, record.command.as_deref()),
        false => Ok(()),
    }
}
