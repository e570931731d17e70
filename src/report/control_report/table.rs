//! Writes the controls for a terminal: each control with its hosts, and then the exceptions.

use std::io;

use anstyle::Style;

use super::{exceptions, summary, wording};
use crate::model::{ControlRecord, ControlState, Exit, HostControl, Record};
use crate::report::options::Options;
use crate::report::page::{DIM, GREEN, PLAIN, Page, RED, YELLOW};
use crate::report::phrases::{self, count, optional};
use crate::report::table::integrity;

/// How many groups of hosts are shown for one control, and how many exceptions.
const MAX_GROUPS: usize = 8;
const MAX_EXCEPTIONS: usize = 40;

pub fn write(page: &mut Page, record: &Record, options: &Options) -> io::Result<()> {
    integrity::alarm(page, record)?;
    if !options.is_quiet() {
        page.plain(&format!("Controls {}", phrases::period(record.period)))?;
        page.plain(&format!("Read from {}", record.source))?;
    } else if options.exit == Some(Exit::Clean) {
        return Ok(());
    }
    for control in summary::controls(record) {
        self::control(page, control, options)?;
    }
    let (rows, left_out) = exceptions::rows(record, MAX_EXCEPTIONS);
    if !rows.is_empty() {
        page.heading(exceptions::HEADING)?;
    }
    for [state, when, hosts, controls, detail] in rows {
        let text = format!("{controls} on {hosts}, {when}: {detail}");
        page.hanging(2, &format!("{state:12}"), PLAIN, &text)?;
    }
    left_out.iter().try_for_each(|it| page.text(2, DIM, it))?;
    page.gap();
    let counts = summary::counts(record);
    for line in summary::totals(record, &counts).iter().chain(&record.notes) {
        page.plain(line)?;
    }
    if !options.is_quiet() {
        integrity::status(page, record)?;
        let states = counts.into_keys();
        page.items(
            DIM,
            states.map(|it| format!("{it}: {}", wording::meaning(it))),
        )?;
    }
    Ok(())
}

fn control(page: &mut Page, control: &ControlRecord, options: &Options) -> io::Result<()> {
    let all = control.hosts.load();
    let policies = summary::policies(control, &all);
    let title = (policies.iter().rev()).find_map(|it| it.policy.about.title.as_ref());
    let title = optional(title, |title| format!(": {title}"));
    page.heading(&format!("{}{title}", control.name))?;
    for it in &policies {
        let extent = optional(policies.get(1), |_| format!("; {}", it.extent()));
        let text = format!("{}{extent}", wording::policy(it.policy));
        page.hanging(2, &format!("{:16}", "policy"), PLAIN, &text)?;
    }
    let (mut groups, mut more) = (summary::alike_hosts(&all), 0);
    if options.explain {
        groups = Vec::from_iter(groups.into_iter().flatten().map(|host| vec![host]));
    } else if groups.len() > MAX_GROUPS {
        more = groups.drain(MAX_GROUPS..).flatten().count();
    }
    for hosts in groups {
        let first: &HostControl = hosts[0];
        let values = Some(wording::values(first.spans.iter())).filter(|it| !it.is_empty());
        let values = optional(values, |values| format!("{values}; "));
        let (names, durations) = (summary::host_names(&hosts), wording::durations(first));
        let text = format!("{names}: {values}{durations}");
        page.hanging(2, &format!("{:16}", first.state), style(first.state), &text)?;
        for span in first.spans.iter().filter(|_| options.explain) {
            page.hanging(18, "- ", PLAIN, &wording::span(control, span))?;
        }
    }
    if more > 0 {
        let more = count(more, "more host");
        page.text(18, DIM, &format!("and {more}, which --explain shows"))?;
    }
    Ok(())
}

fn style(state: ControlState) -> Style {
    match state {
        ControlState::Violated => RED,
        ControlState::Covered => GREEN,
        ControlState::NotApplicable | ControlState::Pending => DIM,
        _ => YELLOW,
    }
}
