//! Writes what a scan did not cover: the services that were judged by their unit alone, and the
//! tasks of playbooks that did not resolve.

use std::io;

use crate::model::PlaybookCoverage;
use crate::report::options::Options;
use crate::report::page::{BOLD, PLAIN, Page};
use crate::report::phrases::{count, truncated};
use crate::report::scan_totals::ScanTotals;

/// The table names this many units and tasks. The JSON has all of them.
const MAX_UNITS: usize = 60;
const MAX_TASKS: usize = 20;
/// Without `-v`, the totals name this many of the units.
const MAX_BRIEF_UNITS: usize = 4;

/// Writes the line of the totals that says what knew the services' files.
pub fn judged(page: &mut Page, totals: &ScanTotals, options: &Options) -> io::Result<()> {
    let Some(mut text) = totals.judged_text() else {
        return Ok(());
    };
    let units = Vec::from_iter(totals.by_unit_alone.iter().cloned());
    if !units.is_empty() && !options.is_verbose() {
        text += &format!(
            " ({})",
            truncated(units, MAX_BRIEF_UNITS, "unit").join(", ")
        );
    }
    page.plain(&text)
}

pub fn units(page: &mut Page, totals: &ScanTotals, options: &Options) -> io::Result<()> {
    let units = Vec::from_iter(totals.by_unit_alone.iter().map(String::as_str));
    if !units.is_empty() && options.is_verbose() {
        page.heading("Running, but only their systemd units were checked")?;
        page.text(2, BOLD, &units[..units.len().min(MAX_UNITS)].join(", "))?;
        more(page, units.len(), MAX_UNITS)?;
        let hint = "No config file is known for them. To name one, use --playbook or write a \
                    probe: see `confgap probes --help`.";
        page.text(4, PLAIN, hint)?;
    }
    Ok(())
}

pub fn playbooks(page: &mut Page, coverage: &PlaybookCoverage) -> io::Result<()> {
    let (resolved, tasks) = (coverage.resolved, count(coverage.tasks, "task"));
    let heading = format!("Playbooks: resolved {resolved} of {tasks} to a file and a service");
    page.heading(&heading)?;
    for task in coverage.unresolved.iter().take(MAX_TASKS) {
        let name = task.task.as_ref().map(|name| format!(" ({name})"));
        let place = format!("{}:{}{}", task.file, task.line, name.unwrap_or_default());
        page.text(2, BOLD, &place)?;
        page.text(4, PLAIN, &task.reason)?;
    }
    more(page, coverage.unresolved.len(), MAX_TASKS)
}

fn more(page: &mut Page, all: usize, shown: usize) -> io::Result<()> {
    let Some(n @ 1..) = all.checked_sub(shown) else {
        return Ok(());
    };
    let text = format!("and {n} more; `scan --format json` has all");
    page.text(2, PLAIN, &text)
}
