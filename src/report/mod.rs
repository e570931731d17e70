//! The output formats, one in each file. A format takes a [`Document`] and writes text. The table,
//! JSON and the host list have one form for a scan and another for a record; the others are built
//! from entries, which are the same for both. A new format needs a file, a [`Format`] and a line in
//! [`write`].

mod activity;
pub mod baseline;
mod control_report;
mod controls;
mod csv;
pub mod destination;
mod document;
mod entry;
mod events;
mod explain;
mod explain_command;
pub mod fix;
mod host_entries;
pub mod hosts;
mod html;
pub mod integrity;
mod json;
mod jsonl;
mod junit;
pub mod lint;
mod markdown;
mod markup;
pub mod nagios;
mod names;
mod ocsf;
mod options;
mod page;
mod phrases;
pub mod probes;
mod prometheus;
mod provenance;
mod sarif;
mod scan_totals;
mod schema;
mod table;
mod totals;
pub mod triage;

use std::io::{self, Write};

pub use document::Document;
pub use events::fingerprints;
pub use explain_command::explain_record;
pub use json::line as json_line;
pub use options::{EventOptions, Fingerprints, Options, Verbosity};
use page::Page;
pub use page::plain_table;
pub use schema::schemas;

/// A record with more windows than this is written as compact JSON, which is about half the size.
const MAX_INDENTED: usize = 1000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Jsonl,
    Hosts,
    Csv,
    #[value(alias = "md")]
    Markdown,
    Html,
    Junit,
    Sarif,
    SarifGithub,
    Ocsf,
    Prometheus,
    Nagios,
}

impl Format {
    pub fn shows_controls(self) -> bool {
        use Format::{Csv, Html, Json, Jsonl, Junit, Markdown, Table};
        matches!(self, Table | Json | Jsonl | Csv | Markdown | Html | Junit)
    }
}

/// JSON and HTML show the controls beside the windows. The other formats show only the controls.
fn write_controls(
    out: &mut dyn Write,
    format: Format,
    document: &Document,
    options: &Options,
) -> io::Result<()> {
    use control_report::{junit, markdown, rows, summary, table};
    let record = document.record;
    let is_large = || {
        let mut items = record.windows.len();
        items > MAX_INDENTED
            || summary::controls(record).iter().any(|control| {
                items += (control.hosts.load().iter()).fold(0, |sum, it| sum + it.spans.len());
                items > MAX_INDENTED
            })
    };
    match format {
        Format::Table => table::write(&mut Page::new(out, options.colour), record, options),
        Format::Json if is_large() => json::line(out, record),
        Format::Json => json::pretty(out, record),
        Format::Jsonl => rows::write_jsonl(out, record),
        Format::Csv => rows::write_csv(out, record),
        Format::Markdown => markdown::write(out, record),
        Format::Html => html::write(out, document),
        Format::Junit => junit::write(out, record),
        _ => Err(io::Error::other("this format cannot show controls")),
    }
}

/// Fails if a host could not be read back from a temporary file, and so is left out.
pub fn write(
    out: &mut dyn Write,
    format: Format,
    document: &Document,
    options: &Options,
) -> io::Result<()> {
    write_format(out, format, document, options)?;
    let of_scan = document.scan().and_then(|it| it.hosts.check_reads().err());
    let mut controls = document.record.controls.iter().flatten();
    let of_controls = controls.find_map(|control| control.hosts.read_error());
    let error = of_scan.map(|error| error.to_string()).or(of_controls);
    error.map_or(Ok(()), |error| Err(io::Error::other(error)))
}

fn write_format(
    out: &mut dyn Write,
    format: Format,
    document: &Document,
    options: &Options,
) -> io::Result<()> {
    let (record, colour) = (document.record, options.colour);
    if record.controls.is_some() {
        return write_controls(out, format, document, options);
    }
    match (format, document.scan()) {
        (Format::Table, Some(scan)) => table::scan(&mut Page::new(out, colour), scan, options),
        (Format::Table, None) => table::record(&mut Page::new(out, colour), record, options),
        (Format::Json, Some(scan)) => json::scan(out, scan),
        (Format::Json, None) if record.windows.len() > MAX_INDENTED => json::line(out, record),
        (Format::Json, None) => json::pretty(out, record),
        (Format::Hosts, Some(scan)) => hosts::write(out, hosts::of_scan(scan)),
        (Format::Hosts, None) => hosts::write(out, hosts::of_record(record)),
        (Format::Jsonl, _) => jsonl::write(out, document, &options.events),
        (Format::Csv, _) => csv::write(out, document),
        (Format::Markdown, _) => markdown::write(out, document),
        (Format::Html, _) => html::write(out, document),
        (Format::Junit, _) => junit::write(out, document),
        (Format::Sarif, _) => sarif::write(out, document),
        (Format::SarifGithub, _) => sarif::write_for_github(out, document),
        (Format::Ocsf, _) => ocsf::write(out, document, &options.events),
        (Format::Prometheus, _) => prometheus::write(out, document),
        (Format::Nagios, _) => nagios::write(out, document, options.exit),
    }
}

/// Warnings about the hosts that `--format hosts` leaves out.
pub fn host_list_warnings(document: &Document) -> Vec<String> {
    match document.scan() {
        Some(scan) => hosts::scan_warnings(scan),
        None => hosts::record_warnings(document.record),
    }
}
