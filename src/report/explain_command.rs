//! Takes the record of one host, and returns the text of `confgap explain`: each window with its
//! diffs, and then the totals.

use std::io;

use super::page::{BOLD, CYAN, Page, RED, YELLOW, render};
use super::{explain, phrases, table, totals};
use crate::model::Record;

pub fn explain_record(record: &Record) -> String {
    render(|page| write(page, record))
}

fn write(page: &mut Page, record: &Record) -> io::Result<()> {
    let (source, period) = (&record.source, phrases::period(record.period));
    table::integrity::alarm(page, record)?;
    page.plain(&format!("Read from {source}, {period}."))?;
    explain::windows(page, record)?;
    page.gap();
    match record.is_empty() {
        true => page.text(0, YELLOW, phrases::NOTHING_OBSERVED)?,
        false => page.text(0, BOLD, &totals::RecordTotals::of(record).windows_text())?,
    }
    for host in &record.hosts {
        if let Some(observed) = host.observed {
            let period = phrases::period(observed);
            page.plain(&format!("{} was observed {period}.", host.host))?;
        }
        for service in &host.failed {
            let text = format!("{}: {service} had failed at the last scan.", host.host);
            match host.waived_failures.get(service).map(phrases::waiver) {
                Some(waiver) => page.text(0, CYAN, &format!("{text} It is {waiver}"))?,
                None => page.text(0, RED, &text)?,
            }
        }
    }
    for line in totals::selection(record) {
        page.plain(&line)?;
    }
    table::integrity::status(page, record)?;
    table::caveats(page, record)
}
