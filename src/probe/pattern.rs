//! The regular expressions in a probe file. A user's are compiled as they are read, so that a mistake is shown
//! at its line. A built-in one is compiled at its first use, because a scan needs only a few.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use regex::{CaptureMatches, CaptureNames, Captures, Matches, Regex, Replacer};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, Visitor};

thread_local! {
    static READS_BUILT_IN: Cell<bool> = const { Cell::new(false) };
}

/// Reads a file that is compiled into confgap. A test must read it the usual way too, which checks
/// its patterns.
pub fn parse_built_in<T: DeserializeOwned>(yaml: &str) -> Result<T, serde_yaml::Error> {
    READS_BUILT_IN.set(true);
    let parsed = serde_yaml::from_str(yaml);
    READS_BUILT_IN.set(false);
    parsed
}

/// A regular expression.
#[derive(Debug, Clone)]
pub struct Pattern {
    text: String,
    compiled: Arc<OnceLock<Regex>>,
    /// The same for text that is all ASCII. It is far quicker to compile, and needs less memory.
    for_ascii: Arc<OnceLock<Option<Regex>>>,
}

impl Pattern {
    /// `text` must be valid. It is compiled at its first use.
    pub fn built_in(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            compiled: Arc::default(),
            for_ascii: Arc::default(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.for_text(text).is_match(text)
    }

    pub fn find_iter<'t>(&self, text: &'t str) -> Matches<'_, 't> {
        self.for_text(text).find_iter(text)
    }

    pub fn captures<'t>(&self, text: &'t str) -> Option<Captures<'t>> {
        self.for_text(text).captures(text)
    }

    pub fn captures_iter<'t>(&self, text: &'t str) -> CaptureMatches<'_, 't> {
        self.for_text(text).captures_iter(text)
    }

    pub fn replace_all<'t>(&self, text: &'t str, with: impl Replacer) -> Cow<'t, str> {
        self.for_text(text).replace_all(text, with)
    }

    pub fn capture_names(&self) -> CaptureNames<'_> {
        self.for_text("").capture_names()
    }

    fn for_text(&self, text: &str) -> &Regex {
        if self.compiled.get().is_some() || !text.is_ascii() {
            return self;
        }
        let compile = || Regex::new(&with_ascii_classes(&self.text)).ok();
        self.for_ascii
            .get_or_init(compile)
            .as_ref()
            .unwrap_or_else(|| self)
    }
}

/// Replaces each of Unicode's classes, which have up to hundreds of ranges, by its ASCII part.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut changed, mut chars) = (String::new(), pattern.chars());
    while let Some(first) = chars.next() {
        match (first == '\\').then(|| chars.next()).flatten() {
            Some('w') => changed += "[[:word:]]",
            Some('W') => changed += "[[:^word:]]",
            Some('d') => changed += "[[:digit:]]",
            Some('D') => changed += "[[:^digit:]]",
            Some('s') => changed += "[[:space:]]",
            Some('S') => changed += "[[:^space:]]",
            Some('b') => changed += r"(?-u:\b)",
            Some('B') => changed += r"(?-u:\B)",
            escaped => changed.extend([first].into_iter().chain(escaped)),
        }
    }
    changed
}

impl Deref for Pattern {
    type Target = Regex;
    fn deref(&self) -> &Regex {
        (self.compiled).get_or_init(|| Regex::new(&self.text).expect("a valid built-in pattern"))
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Compile;
        impl Visitor<'_> for Compile {
            type Value = Pattern;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a regular expression")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Pattern, E> {
                let compiled = match READS_BUILT_IN.get() {
                    true => Ok(OnceLock::new()),
                    false => Regex::new(text).map(OnceLock::from),
                };
                let compiled = compiled.map(Arc::new).map_err(|error| {
                    let error = error.to_string();
                    let cause = error.lines().last().unwrap_or_default();
                    let cause = cause.trim_start_matches("error: ");
                    E::custom(format!("not a regular expression: {cause}"))
                })?;
                Ok(Pattern {
                    compiled,
                    ..Pattern::built_in(text)
                })
            }
        }
        deserializer.deserialize_str(Compile)
    }
}

impl JsonSchema for Pattern {
    fn schema_name() -> Cow<'static, str> {
        "Pattern".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "description": "A regular expression."})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_in_pattern_finds_what_its_unicode_form_finds() {
        let patterns =
            r"\b(\w+)\s*=\s*(\S+) (?i)([\w.-]+):(\d+)\B ([^\s\d]+)\W(\D) (\\w+) \b{start}(a)";
        let texts = [
            "a=1",
            "é = ü",
            "Key\x0b=\tx.y:80a",
            "x-é:٣٣٣",
            r"\ww",
            "é\u{a0}a b",
        ];
        for text in patterns.split(' ') {
            let (pattern, unicode) = (Pattern::built_in(text), Regex::new(text).unwrap());
            let places = |all: CaptureMatches| {
                Vec::from_iter(all.map(|it| Vec::from_iter(it.iter().flatten().map(|g| g.range()))))
            };
            for text in texts {
                let found = places(Pattern::built_in(pattern.as_str()).captures_iter(text));
                assert_eq!(
                    found,
                    places(unicode.captures_iter(text)),
                    "{unicode} {text}"
                );
            }
            let needs_unicode = pattern.for_text("a").as_str() == text;
            assert_eq!(needs_unicode, text == r"(\\w+)" || text.contains("{start}"));
        }
    }
}
