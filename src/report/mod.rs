//! The output formats, one file each. They say what was found and never change it.

pub mod destination;
mod explain;
mod hosts;
mod json;
mod names;
mod page;
mod phrases;
mod story;
mod table;
mod totals;

use std::io::{self, Write};

use crate::model::{Record, Scan};
use page::Page;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Hosts,
}

/// What a format says beyond the findings.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The table also tells each finding's timeline and evidence.
    pub explain: bool,
    /// The table goes to a terminal.
    pub colour: bool,
    /// The command that was run, for the table to suggest again with another flag.
    pub command: Option<String>,
}

/// Writes `scan` in one format.
pub fn write_scan(
    out: &mut dyn Write,
    format: Format,
    scan: &Scan,
    options: &Options,
) -> io::Result<()> {
    match format {
        Format::Table => table::scan(&mut Page::new(out, options.colour), scan, options),
        Format::Json => json::pretty(out, scan),
        Format::Hosts => hosts::write(out, hosts::of_scan(scan)),
    }
}

pub fn write_record(
    out: &mut dyn Write,
    format: Format,
    record: &Record,
    options: &Options,
) -> io::Result<()> {
    match format {
        Format::Table => table::record(&mut Page::new(out, options.colour), record, options),
        Format::Json => json::pretty(out, record),
        Format::Hosts => hosts::write(out, hosts::of_record(record)),
    }
}

pub use hosts::{record_warnings, scan_warnings};
pub use json::line as json_line;
pub use story::story;
