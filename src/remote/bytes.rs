//! Takes bytes that need not be UTF-8, and gives strings and shell words that keep every byte.

use crate::text::shell_word;

/// A byte that is not UTF-8 is carried as this code point plus its value.
const RAW_BYTE_BASE: u32 = 0x10_FF00;

pub fn to_text(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.to_owned();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        let invalid = chunk.invalid().iter();
        text.extend(invalid.filter_map(|&byte| char::from_u32(RAW_BYTE_BASE + u32::from(byte))));
    }
    text
}

fn is_raw_byte(c: char) -> bool {
    u32::from(c) >= RAW_BYTE_BASE + 0x80
}

/// Whether the text may stand for other bytes than its own UTF-8.
pub fn has_raw_bytes(text: &str) -> bool {
    !text.is_ascii() && text.contains(is_raw_byte)
}

/// Quotes `text` as one shell word that expands to the original bytes.
pub fn quote(text: &str) -> String {
    if !has_raw_bytes(text) {
        return shell_word(text);
    }
    let piece = |c: char| match is_raw_byte(c) {
        true => format!("\"$(printf '\\{:o}')\"", u32::from(c) - RAW_BYTE_BASE),
        false => shell_word(c.encode_utf8(&mut [0; 4])),
    };
    text.chars().map(piece).collect()
}

pub fn quote_all<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    let quoted: Vec<String> = words.into_iter().map(|word| quote(word)).collect();
    quoted.join(" ")
}

/// Quotes a shell script without its comment lines and indentation.
pub fn quote_code(script: &str) -> String {
    let lines = script.lines().map(str::trim);
    let code = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    quote(&Vec::from_iter(code).join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_gets_back_the_very_bytes() {
        let name = b"it's $(x) \xe9\xff `y`\n\\ \xc3\xa9.conf";
        let script = format!("printf %s {}", quote(&to_text(name)));
        let run = std::process::Command::new("sh")
            .args(["-c", &script])
            .output();
        assert_eq!(run.unwrap().stdout, name);
    }
}
