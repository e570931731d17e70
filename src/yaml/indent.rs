//! Indents what YAML 1.1 readers accept at any column and YAML 1.2 does not: the later lines of
//! a quoted string or of a `[...]` or `{...}`. Leading space means nothing on such lines.

use std::collections::HashMap;

use saphyr_parser::ScanError;

/// How many spaces were put before each line, by line number.
pub type Shifts = HashMap<usize, usize>;

/// `text` with the lines that `error` complains of indented, if it is that kind of complaint.
pub fn repair(text: &str, error: &ScanError, shifts: &mut Shifts) -> Option<String> {
    let line = error.marker().line();
    let lines = match error.info() {
        "invalid indentation in quoted scalar" => {
            line + 1..=line + line_breaks_in_string(text, line, error.marker().col())?
        }
        "invalid indentation" | "invalid indentation in flow construct" => line..=line,
        _ => return None,
    };
    // No enclosing block starts further right than this.
    let width = 1 + text
        .lines()
        .take(line)
        .enumerate()
        .filter(|(index, _)| !shifts.contains_key(&(index + 1)))
        .map(|(_, line)| line.len() - line.trim_start_matches([' ', '-', '?']).len())
        .max()?;
    let mut changed = false;
    let mut repaired = String::with_capacity(text.len() + width);
    for (number, content) in (1..).zip(text.split_inclusive('\n')) {
        if lines.contains(&number) && !shifts.contains_key(&number) {
            shifts.insert(number, width);
            repaired.extend(std::iter::repeat_n(' ', width));
            changed = true;
        }
        repaired.push_str(content);
    }
    changed.then_some(repaired)
}

/// The number of line breaks in the quoted string that opens at this place.
fn line_breaks_in_string(text: &str, line: usize, column: usize) -> Option<usize> {
    let before = text.split_inclusive('\n').take(line.checked_sub(1)?);
    let mut chars = text[before.map(str::len).sum()..].chars().skip(column);
    let quote = chars.next()?;
    let mut chars = chars.peekable();
    let mut breaks = 0;
    loop {
        match chars.next()? {
            '\n' => breaks += 1,
            '\\' if quote == '"' => breaks += usize::from(chars.next()? == '\n'),
            '\'' if quote == '\'' && chars.next_if_eq(&'\'').is_some() => {}
            c if c == quote => return Some(breaks),
            _ => {}
        }
    }
}
