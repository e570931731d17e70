//! Writes values as JSON, escaping the characters that a terminal or an HTML parser would act on.

use std::cell::Cell;
use std::io::{self, Write};

use serde::Serialize;

use crate::model::{SCHEMA, Sweep};
use crate::spool::SpooledScan;

/// Writes the shape of [`crate::model::Scan`], one host at a time.
pub fn scan(out: &mut dyn Write, scan: &SpooledScan) -> io::Result<()> {
    #[derive(Serialize)]
    struct Scan<'a, H> {
        schema: u32,
        sweep: &'a Sweep,
        hosts: H,
    }
    let scan = Scan {
        schema: SCHEMA,
        sweep: &scan.sweep,
        hosts: Stream::new(scan.hosts.reports()),
    };
    pretty(out, &scan)
}

pub fn pretty(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    buffered(out, false, |out| serde_json::to_writer_pretty(out, value))?;
    writeln!(out)
}

pub fn line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    buffered(out, false, |out| serde_json::to_writer(out, value))?;
    writeln!(out)
}

/// Writes JSON for a `<script>` element. `<` is escaped, so no text can end the element.
pub fn in_html(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    buffered(out, true, |out| serde_json::to_writer(out, value))
}

/// An array that is written as its items are made. It can be written once.
pub struct Stream<I>(Cell<Option<I>>);

impl<I> Stream<I> {
    pub fn new(items: I) -> Self {
        Self(Cell::new(Some(items)))
    }
}

impl<I: Iterator<Item: Serialize>> Serialize for Stream<I> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.take().into_iter().flatten())
    }
}

fn buffered(
    out: &mut dyn Write,
    in_html: bool,
    write: impl FnOnce(&mut EscapingWriter) -> serde_json::Result<()>,
) -> io::Result<()> {
    let mut writer = EscapingWriter {
        out,
        in_html,
        buffer: Vec::with_capacity(2048),
    };
    write(&mut writer)?;
    writer.flush()
}

/// Writes as `\uXXXX` the characters that JSON allows but a terminal or an HTML parser acts on.
/// They occur only in strings, and serde_json never splits a character over two writes.
struct EscapingWriter<'a> {
    out: &'a mut dyn Write,
    in_html: bool,
    buffer: Vec<u8>,
}

impl Write for EscapingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() > 1 << 16 {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = std::str::from_utf8(&self.buffer).map_err(io::Error::other)?;
        let in_html = self.in_html;
        let needs_escape = |c: char| match c {
            '<' => in_html,
            '\u{7f}'..='\u{9f}' => true,
            _ => crate::text::steers_text(c),
        };
        let mut from = 0;
        if !text.is_ascii() || text.contains('\u{7f}') || (in_html && text.contains('<')) {
            for (at, c) in text.char_indices().filter(|&(_, c)| needs_escape(c)) {
                self.out.write_all(&self.buffer[from..at])?;
                write!(self.out, "\\u{:04x}", u32::from(c))?;
                from = at + c.len_utf8();
            }
        }
        self.out.write_all(&self.buffer[from..])?;
        self.buffer.clear();
        Ok(())
    }
}
