//! `--format jsonl`: writes each entry of a document as one line of JSON, for a log collector.

use std::io::{self, Write};

use super::document::Document;
use super::options::EventOptions;
use super::{events, json};

pub fn write(out: &mut dyn Write, document: &Document, options: &EventOptions) -> io::Result<()> {
    events::each(document, options, |entry| json::line(out, &entry))
}
