//! Takes text from a user or a host, and makes it safe for a terminal or a shell.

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
    let mut quoted = String::with_capacity(word.len() + word.len() / 8 + 2);
    quoted.push('\'');
    let mut start = 0;
    for at in memchr::memchr2_iter(b'\'', 0, word.as_bytes()) {
        quoted += &word[start..at];
        quoted += if word.as_bytes()[at] == 0 {
            ""
        } else {
            r"'\''"
        };
        start = at + 1;
    }
    quoted + &word[start..] + "'"
}
