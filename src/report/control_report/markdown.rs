//! Writes the controls as Markdown, for a ticket or an audit file.

use std::io::{self, Write};

use super::{exceptions, summary, wording};
use crate::model::Record;
use crate::report::markdown::{alarm, escape, section, table};
use crate::report::{integrity, provenance};

const HOST_TITLES: [&str; 5] = ["Control", "Hosts", "State", "Values", "Time"];
const MAX_ROWS: usize = 500;

pub fn write(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    writeln!(out, "# Control record\n")?;
    alarm(out, record)?;
    let seals = integrity::status_of(record);
    let counts = summary::counts(record);
    for line in summary::totals(record, &counts)
        .iter()
        .chain(&seals)
        .chain(&record.notes)
    {
        writeln!(out, "- {}", escape(line))?;
    }
    let policies = summary::policy_rows(record);
    section(out, "Controls", summary::POLICY_TITLES, policies)?;
    let rows = exceptions::rows(record, MAX_ROWS);
    limited(out, exceptions::HEADING, exceptions::TITLES, rows)?;
    limited(out, "Controls by host", HOST_TITLES, host_rows(record))?;
    let states = counts.into_keys();
    let meanings = states.map(|it| [it.to_string(), wording::meaning(it).to_owned()]);
    table(out, ["State", "Meaning"], meanings)?;

    writeln!(out, "\n## Provenance\n")?;
    for (name, value) in provenance::facts(record) {
        writeln!(out, "- **{name}:** {}", escape(&value))?;
    }
    table(out, provenance::SCAN_TITLES, provenance::scans(record))
}

/// The worst rows under [`HOST_TITLES`], and the sentence that says how many are left out.
fn host_rows(record: &Record) -> (Vec<[String; 5]>, Option<String>) {
    let (mut rows, mut all) = (Vec::new(), 0);
    for control in summary::controls(record) {
        let hosts = control.hosts.load();
        let groups = summary::alike_hosts(&hosts);
        all += groups.len();
        rows.extend(groups.iter().take(MAX_ROWS).map(|hosts| {
            let row = [
                control.name.clone(),
                summary::host_names(hosts),
                hosts[0].state.to_string(),
                wording::values(hosts[0].spans.iter()),
                wording::durations(hosts[0]),
            ];
            (hosts[0].state, row)
        }));
        rows.sort_by_key(|(state, _)| *state);
        rows.truncate(MAX_ROWS);
    }
    let left_out = (all > MAX_ROWS).then(|| summary::left_out("", all - MAX_ROWS));
    (rows.into_iter().map(|(_, row)| row).collect(), left_out)
}

fn limited(
    out: &mut dyn Write,
    heading: &str,
    titles: [&str; 5],
    (rows, left_out): (Vec<[String; 5]>, Option<String>),
) -> io::Result<()> {
    section(out, heading, titles, rows)?;
    left_out.iter().try_for_each(|it| writeln!(out, "\n{it}"))
}
