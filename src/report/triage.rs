//! What `confgap triage` prints.

use std::io::{self, Write};

use anstyle::Style;
use indexmap::IndexMap;

use super::page::{BOLD, DIM, GREEN, Grid, PLAIN, Page, RED, Row, YELLOW};
use super::phrases::count;
use super::{hosts, json, names};
use crate::model::{HostReport, Status, Verdict};
use crate::playbook::triage::{Certainty, HostTriage, Outcome, Triage};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Hosts,
}

pub fn write(out: &mut dyn Write, format: Format, triage: &Triage) -> io::Result<()> {
    match format {
        Format::Table => table(&mut Page::new(out, true), triage),
        Format::Json => json::pretty(out, triage),
        Format::Hosts => hosts::write(out, named(triage, HostTriage::may_be_stale).into_iter()),
    }
}

/// What someone who acts on the host list must know.
pub fn host_list_warnings(triage: &Triage) -> Vec<String> {
    let mut warnings = triage.notes.clone();
    let unseen = named(triage, |host| host.is_unseen() && !host.may_be_stale());
    if !unseen.is_empty() {
        let (number, names) = (count(unseen.len(), "host"), names::list(&unseen));
        warnings.push(format!(
            "the host list leaves out {number} whose state is not known: {names}"
        ));
    }
    if !triage.hosts.iter().any(HostTriage::may_be_stale) {
        warnings.push(
            "the host list is empty; Ansible runs on every host when its --limit file is empty"
                .into(),
        );
    }
    warnings
}

fn named(triage: &Triage, is: impl Fn(&HostTriage) -> bool) -> Vec<&str> {
    triage
        .hosts
        .iter()
        .filter(|host| is(host))
        .map(|host| host.host.as_str())
        .collect()
}

fn table(page: &mut Page, triage: &Triage) -> io::Result<()> {
    for &outcome in Outcome::ALL {
        let hosts: Vec<&HostTriage> = triage
            .hosts
            .iter()
            .filter(|h| h.claim.outcome == outcome)
            .collect();
        if hosts.is_empty() {
            continue;
        }
        page.gap();
        page.text(
            0,
            style(outcome).bold(),
            &format!("{outcome}: {}", count(hosts.len(), "host")),
        )?;
        // Hosts with one story are told of once, with the first one's line.
        let mut stories: IndexMap<_, Vec<&HostTriage>> = IndexMap::new();
        for host in hosts {
            let told = host
                .claims()
                .map(|claim| (&claim.reason, &claim.error, claim.confidence));
            stories
                .entry(told.filter(|told| told.0.is_some()).collect::<Vec<_>>())
                .or_default()
                .push(host);
        }
        for hosts in stories.values() {
            let who: Vec<&str> = hosts.iter().map(|host| host.host.as_str()).collect();
            page.text(2, BOLD, &names::list(&who))?;
            story(page, hosts[0])?;
        }
    }
    beside_scan(page, triage)?;
    page.gap();
    for note in &triage.notes {
        page.text(0, DIM, note)?;
    }
    let (stale, all) = (
        named(triage, HostTriage::may_be_stale).len(),
        count(triage.hosts.len(), "host"),
    );
    let unseen = named(triage, |host| host.is_unseen() && !host.may_be_stale()).len();
    let scanned = triage.hosts.iter().any(|host| host.scan.is_some());
    let mut total = match stale {
        0 if !scanned => format!("The log shows no missed handler on its {all}."),
        _ => format!("{stale} of {all} may be running an old config."),
    };
    if unseen > 0 {
        total += &format!(" The state of {} is not known.", count(unseen, "host"));
    }
    if stale > 0 {
        total += if scanned {
            " --format hosts lists them."
        } else {
            " --confirm scans them; --format hosts lists them."
        };
    }
    page.text(0, BOLD, &total)
}

fn story(page: &mut Page, host: &HostTriage) -> io::Result<()> {
    let mut errors = Vec::new();
    for claim in host.claims() {
        let Some(reason) = &claim.reason else {
            continue;
        };
        let lead = claim
            .line
            .map(|line| format!("line {line}: "))
            .unwrap_or_default();
        let text = match claim.confidence {
            Certainty::Certain => reason.clone(),
            confidence => format!("{reason} ({confidence})"),
        };
        page.hanging(4, &lead, PLAIN, &text)?;
        if let Some(error) = claim.error.as_ref().filter(|error| !errors.contains(error)) {
            page.text(4 + lead.len(), DIM, error)?;
            errors.push(error);
        }
    }
    Ok(())
}

fn beside_scan(page: &mut Page, triage: &Triage) -> io::Result<()> {
    let row = |host: &HostTriage, scan: &HostReport| {
        let colour = match scan.status {
            Status::Stale | Status::Failed => RED,
            Status::InSync => GREEN,
            _ => YELLOW,
        };
        vec![
            (BOLD, host.host.clone()),
            (style(host.claim.outcome), host.claim.outcome.to_string()),
            (colour, scan.status.to_string()),
            (PLAIN, detail(host, scan)),
        ]
    };
    let rows: Vec<Row> = triage
        .hosts
        .iter()
        .filter_map(|h| Some(row(h, h.scan.as_ref()?)))
        .collect();
    if rows.is_empty() {
        return Ok(());
    }
    let without_detail = rows.iter().map(|row| &row[..3]);
    let grid = Grid::fit(
        &["HOST", "THE LOG SAYS", "THE HOST IS", "DETAIL"],
        1,
        without_detail,
    );
    page.gap();
    page.header(&grid)?;
    rows.iter().try_for_each(|row| page.row(&grid, row))
}

fn detail(host: &HostTriage, scan: &HostReport) -> String {
    if scan.status == Status::InSync && host.may_be_stale() {
        return "still suspect: the handler names no service that a probe checked".to_owned();
    }
    let services = scan
        .services
        .iter()
        .filter_map(|service| match service.verdict {
            _ if service.failed => Some(format!("{} has failed", service.label())),
            Verdict::Stale => Some(format!("{}: {}", service.label(), service.remedy)),
            Verdict::NotRunning if scan.status == Status::Stale => None,
            Verdict::Unknown | Verdict::NotRunning => {
                Some(format!("{}: {}", service.label(), service.verdict))
            }
            Verdict::InSync => None,
        });
    let error = scan.error.iter().map(|error| error.message.clone());
    error.chain(services).collect::<Vec<_>>().join("; ")
}

fn style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Ok => GREEN,
        Outcome::Unchanged => PLAIN,
        _ if outcome.is_stale() => RED,
        _ => YELLOW,
    }
}
