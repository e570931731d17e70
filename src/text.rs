//! Text on its way in from a user's file and on its way out to a terminal or a shell.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

/// Reads a text file as people save it: with or without a byte order mark, in UTF-8 or UTF-16,
/// with any line ending. A file over `limit` bytes is refused.
pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| Error::new(format!("cannot be read: {error}")).in_file(path))?;
    if bytes.len() as u64 > limit {
        return Err(Error::new(format!("is over the limit of {limit} bytes")).in_file(path));
    }
    decode(&bytes).map_err(|error| error.in_file(path))
}

/// The text that `bytes` hold, with `\n` line endings and no byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => std::str::from_utf8(rest)
            .map_err(|error| {
                let before = &rest[..error.valid_up_to()];
                Error::new("is not UTF-8 text")
                    .at_line(1 + before.iter().filter(|&&byte| byte == b'\n').count())
                    .hint("save the file as UTF-8")
            })?
            .to_owned(),
    };
    if !text.contains('\r') {
        return Ok(text);
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    String::from_utf16(&units)
        .ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| Error::new("starts as UTF-16 and is not").hint("save the file as UTF-8"))
}

/// One line that a terminal only displays: control and direction characters are spelled out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            _ if c.is_control() || steers_text(c) => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

/// Whether it is one of Unicode's direction controls, or its line or paragraph separator.
pub fn steers_text(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `word` as one word of a POSIX shell command. No argument can hold a NUL, so those are dropped.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-+:,@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\0', "").replace('\'', r"'\''"))
}
