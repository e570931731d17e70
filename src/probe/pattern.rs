//! The patterns in a probe file. A user's are compiled as they are read, so that a mistake is shown
//! at its line. A built-in one is compiled at its first use, because a scan needs only a few.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use glob::MatchOptions;
use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, SeqAccess, Visitor};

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
    compiled: OnceLock<Regex>,
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.text
    }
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
                let compiled = compiled.map_err(|error| {
                    let error = error.to_string();
                    let cause = error.lines().last().unwrap_or_default();
                    let cause = cause.trim_start_matches("error: ");
                    E::custom(format!("not a regular expression: {cause}"))
                })?;
                let text = text.to_owned();
                Ok(Pattern { text, compiled })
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

/// One name or a list of them, each of which may hold `*`, `?` and `[...]`.
#[derive(Debug, Clone, Default)]
pub struct Globs {
    words: Vec<String>,
    compiled: Vec<glob::Pattern>,
}

impl Globs {
    /// Whether any of them matches `name`, in any letter case.
    pub fn matches(&self, name: &str) -> bool {
        let options = MatchOptions {
            case_sensitive: false,
            ..MatchOptions::new()
        };
        self.compiled.iter().any(|g| g.matches_with(name, options))
    }
}

impl From<Vec<String>> for Globs {
    fn from(words: Vec<String>) -> Self {
        let compiled = words.iter().map(|word| file_glob(word)).collect();
        Self { words, compiled }
    }
}

impl Deref for Globs {
    type Target = [String];
    fn deref(&self) -> &[String] {
        &self.words
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;
        impl<'de> Visitor<'de> for OneOrMany {
            type Value = Vec<String>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name or a list of names")
            }
            fn visit_str<E: de::Error>(self, word: &str) -> Result<Vec<String>, E> {
                Ok(vec![word.to_owned()])
            }
            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<String>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list))
            }
        }
        deserializer.deserialize_any(OneOrMany).map(Self::from)
    }
}

impl JsonSchema for Globs {
    fn schema_name() -> Cow<'static, str> {
        "Names".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
    }
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// `text` as glob(3) reads it, for which a bracket that is never closed is a plain character.
pub fn file_glob(text: &str) -> glob::Pattern {
    let mut text = text.replace("[^", "[!");
    while text.contains("**") {
        text = text.replace("**", "*");
    }
    glob::Pattern::new(&text)
        .or_else(|_| glob::Pattern::new(&text.replace('[', "[[]")))
        .unwrap_or_default()
}

/// Whether glob(3) would pick the entry `name`: a wildcard never matches a leading dot.
pub fn name_matches(pattern: &glob::Pattern, name: &str) -> bool {
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    pattern.matches_with(name, options)
}

/// Whether one of a user's patterns names this unit, this path or a folder above it.
pub fn is_excluded(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| {
        let pattern = file_glob(pattern.trim_end_matches('/'));
        let folders = name.rmatch_indices('/').map(|(at, _)| &name[..at]);
        let mut names = folders.chain([name]).chain(name.strip_suffix(".service"));
        names.any(|name| !name.is_empty() && pattern.matches(name))
    })
}
