//! Takes windows' activity, and gives it in the forms that the output formats need.

use std::io;

use anstyle::Style;

use super::entry::Entry;
use super::page::{BOLD, PLAIN, Page, RED, YELLOW};
use super::totals::RecordTotals;
use super::{names, phrases};
use crate::model::{
    Activity, ActivityAction, ActivityLine, ActivityTopic, Actor, ExposureUsage, Finding,
    WindowRecord,
};

/// How many lines an incident has in the table of a record, and a finding in that of a scan.
const MAX_IN_RECORD: usize = 8;
const MAX_IN_SCAN: usize = 4;
/// How many lines go into the message of an entry.
const MAX_IN_MESSAGE: usize = 5;

fn style(line: &ActivityLine) -> Style {
    match line.topic {
        ActivityTopic::Use => RED,
        ActivityTopic::Coverage => YELLOW,
        ActivityTopic::Record | ActivityTopic::NoRecord => PLAIN,
    }
}

/// The lines that tell something, without those that only say that nobody is on record.
fn told(activity: &Activity, most: usize) -> impl Iterator<Item = ActivityLine> + use<> {
    let lines = activity.brief(most).into_iter();
    lines.filter(|line| line.topic != ActivityTopic::NoRecord)
}

/// Writes all of it, under a heading.
pub fn write(page: &mut Page, activity: Option<&Activity>) -> io::Result<()> {
    let Some(activity) = activity else {
        return Ok(());
    };
    page.text(2, BOLD, "Activity")?;
    write_lines(page, 4, &activity.lines())
}

pub fn write_lines(page: &mut Page, indent: usize, lines: &[ActivityLine]) -> io::Result<()> {
    lines.iter().try_for_each(|line| {
        let lead = line.at.map_or("- ".into(), |at| at.readable() + "  ");
        page.hanging(indent, &lead, style(line), &line.text)
    })
}

/// Writes one host's activity with its times. For several hosts it writes each line once.
pub fn write_incident(page: &mut Page, windows: &[&WindowRecord]) -> io::Result<()> {
    if let [window] = windows {
        let lines = window.activity.as_ref().map(|it| it.brief(MAX_IN_RECORD));
        return write_lines(page, 2, &lines.unwrap_or_default());
    }
    let by_host = windows.iter().map(|window| {
        let lines = window.activity.iter().flat_map(|it| it.lines());
        let lines = lines.map(|line| ((line.topic, style(&line)), line.text));
        let distinct = indexmap::IndexSet::<_>::from_iter(lines);
        (&*window.host, Vec::from_iter(distinct))
    });
    let mut lines = names::merge_lines(by_host);
    lines.sort_by_key(|((topic, _), _)| *topic);
    let more = lines.split_off(lines.len().min(MAX_IN_RECORD)).len();
    for ((_, style), text) in lines {
        page.hanging(2, "- ", style, &text)?;
    }
    let more = (more > 0).then(|| format!("and {} of activity", phrases::count(more, "more line")));
    page.items(PLAIN, more)
}

/// The lines for an open window in the table of a scan.
pub fn in_scan(finding: &Finding) -> Vec<(Style, String)> {
    let activity = finding.window.iter().flat_map(|it| finding.activity_of(it));
    let lines = activity.flat_map(|it| told(&it, MAX_IN_SCAN));
    lines.map(|line| (style(&line), line.text)).collect()
}

/// The end of an entry's message.
pub fn sentence(activity: &Activity) -> Option<String> {
    let lines = Vec::from_iter(told(activity, MAX_IN_MESSAGE).map(|line| line.text));
    (!lines.is_empty()).then(|| format!(" Activity: {}.", lines.join("; ")))
}

pub fn usage<'a>(entry: &Entry<'a>) -> Option<&'a ExposureUsage> {
    entry.activity?.usage.as_ref()
}

pub fn texts(entry: &Entry) -> Vec<String> {
    let lines = entry.activity.into_iter().flat_map(Activity::lines);
    lines.map(|line| line.to_string()).collect()
}

/// Who changed the files, or who closed the window, such as `sudo tee by alice (record)`.
pub fn actors(entry: &Entry, of_end: bool) -> Vec<String> {
    let steps = entry.activity.into_iter().flat_map(|it| &it.steps);
    let steps = steps.filter(|step| (step.action == ActivityAction::Closed) == of_end);
    let steps = steps.filter(|step| step.action != ActivityAction::Opened);
    let name = |actor: &Actor| format!("{} ({})", actor.name(), actor.basis);
    let names = steps.flat_map(|step| &step.actors).map(name);
    Vec::from_iter(indexmap::IndexSet::<String>::from_iter(names))
}

/// More performance data for a monitoring plugin. It is empty if no window exposed a use.
pub fn performance_data(totals: &RecordTotals) -> String {
    let (uses, unknown) = (totals.uses, totals.use_unknown);
    match totals.usable {
        0 => String::new(),
        _ => format!(" uses={uses};;;0 use_unknown={unknown};;;0"),
    }
}
