//! Writes the table of a scan: the findings, the totals, what could not be checked, and what to run
//! next.

use std::io;

use anstyle::Style;

use super::common::{next_step, waivers};
use super::coverage;
use super::findings::Findings;
use super::remarks::Remarks;
use crate::model::{Exit, Sweep, span_text};
use crate::report::options::Options;
use crate::report::page::{BOLD, GREEN, PLAIN, Page, YELLOW};
use crate::report::phrases::{self, count};
use crate::report::scan_totals::ScanTotals;
use crate::report::{explain, hosts};
use crate::spool::SpooledScan;

pub fn write(page: &mut Page, scan: &SpooledScan, options: &Options) -> io::Result<()> {
    let (sweep, mut totals) = (&scan.sweep, ScanTotals::default());
    let (mut findings, mut remarks) = (Findings::new(&scan.hosts), Remarks::default());
    for (host, report) in scan.hosts.select(|_| true) {
        totals.add(&report);
        findings.add(host, &report);
        remarks.add(&host.name, &report, options);
    }
    // `-q` writes nothing for a run that passes, unless it found no service at all.
    let passes = options.exit == Some(Exit::Clean) && (totals.findings > 0 || totals.hosts == 0);
    if options.is_quiet() && passes {
        return Ok(());
    }
    findings.write(page)?;
    if options.is_quiet() {
        if let Some((style, text)) = headline(sweep, &totals) {
            page.text(0, style.bold(), text)?;
        }
        return remarks.write_unchecked(page);
    }
    if options.explain {
        explain::write(page, scan)?;
    }
    summary(page, sweep, (&totals, &remarks), options)?;
    remarks.write_unchecked(page)?;
    remarks.write(page)?;
    coverage::units(page, &totals, options)?;
    (sweep.playbooks.iter()).try_for_each(|it| coverage::playbooks(page, it))?;
    waivers(page, &sweep.waivers)?;
    next(page, scan, &totals, options)
}

/// What stands in place of the rows, if there are none.
fn headline(sweep: &Sweep, totals: &ScanTotals) -> Option<(Style, &'static str)> {
    if totals.found > 0 {
        return None;
    }
    Some(match (totals.findings > 0, totals.is_incomplete) {
        (true, false) if totals.has_host_warnings => {
            (YELLOW, "Nothing is stale, but there are warnings below.")
        }
        (true, false) => (GREEN, "Nothing is stale."),
        (true, true) => (
            YELLOW,
            "Nothing stale was found, but not everything could be checked.",
        ),
        (false, true) => (YELLOW, "Nothing could be checked."),
        _ if totals.hosts == 0 && sweep.shards.is_some() => {
            (PLAIN, "No host belongs to this shard.")
        }
        (false, false) => (YELLOW, "No service was found that matches a probe."),
    })
}

fn summary(
    page: &mut Page,
    sweep: &Sweep,
    (totals, remarks): (&ScanTotals, &Remarks),
    options: &Options,
) -> io::Result<()> {
    let (headline, closed) = (headline(sweep, totals), totals.closed_windows);
    let mut closed =
        (closed > 0).then(|| format!("{} already closed", count(closed, "earlier window")));
    let mut counts = vec![totals.hosts_text()];
    counts.extend(totals.has_services.then(|| totals.services_text()));
    page.gap();
    if let Some((style, text)) = headline {
        let closed = phrases::optional(closed.take(), |closed| format!(" {closed}."));
        page.text(0, style.bold(), &format!("{text}{closed}"))?;
        counts = vec![counts.join("; ")];
    }
    counts
        .iter()
        .try_for_each(|text| page.text(0, BOLD, text))?;
    coverage::judged(page, totals, options)?;
    let others = [totals.expectations_text(), totals.baselines_text()];
    (others.iter().flatten()).try_for_each(|text| page.text(0, BOLD, text))?;
    if totals.waived > 0 {
        page.plain(&format!("{} waived", count(totals.waived, "finding")))?;
    }
    closed.iter().try_for_each(|text| page.plain(text))?;
    if sweep.replayed {
        page.plain("Replayed from a recording; no host was contacted.")?;
    } else if options.is_verbose() {
        let took = span_text(sweep.finished_at - sweep.started_at);
        page.plain(&format!(
            "Scanned at {} in {took}.",
            sweep.started_at.readable()
        ))?;
    }
    if let Some(head) = &sweep.history_head {
        page.plain(&format!("History head: {head}"))?;
    }
    remarks.count_hidden(page)?;
    if let Some((shards, own)) = (sweep.shards.as_ref()).and_then(|it| Some((it, it.own()?))) {
        let mut text = format!("These are the hosts of shard {own}.");
        if !shards.missing.is_empty() {
            text += &format!(" The sweep still lacks {}.", shards.missing_text());
        }
        page.plain(&text)?;
    }
    if sweep.interrupted {
        let text = "The scan was interrupted. Hosts that had not finished are unknown.";
        page.text(0, YELLOW, text)?;
    }
    Ok(())
}

fn next(
    page: &mut Page,
    scan: &SpooledScan,
    totals: &ScanTotals,
    options: &Options,
) -> io::Result<()> {
    let has_timeline = totals.found > 0 || (options.is_verbose() && totals.closed_windows > 0);
    let steps = [
        (
            totals.needs_become,
            "Some of this can be read only as root. To check it too",
            "-b",
        ),
        (
            !options.explain && has_timeline,
            "To see the timeline and the evidence",
            "--explain",
        ),
        (
            !scan.sweep.inventory.is_empty() && hosts::of_scan(scan).next().is_some(),
            "To list the stale hosts for ansible-playbook --limit @stale-config-hosts.txt",
            "--output hosts=stale-config-hosts.txt",
        ),
    ];
    page.gap();
    for (_, purpose, flag) in steps.iter().filter(|step| step.0) {
        next_step(page, options, purpose, flag)?;
    }
    Ok(())
}
