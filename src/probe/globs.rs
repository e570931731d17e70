//! Takes names with wildcards, and matches them against names and paths.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use glob::MatchOptions;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};

/// One name or a list of them, each of which may hold `*`, `?` and `[...]`.
#[derive(Debug, Clone, Default)]
pub struct Globs {
    words: Vec<String>,
    /// For each word, its pattern if it has a wildcard.
    compiled: Vec<Option<glob::Pattern>>,
}

impl Globs {
    /// Whether any of them matches `name`, in any letter case.
    pub fn matches(&self, name: &str) -> bool {
        let options = MatchOptions {
            case_sensitive: false,
            ..MatchOptions::new()
        };
        let mut all = self.words.iter().zip(&self.compiled);
        all.any(|(word, pattern)| match pattern {
            Some(pattern) => pattern.matches_with(name, options),
            None => word.eq_ignore_ascii_case(name),
        })
    }
}

impl From<Vec<String>> for Globs {
    fn from(words: Vec<String>) -> Self {
        let compiled = words
            .iter()
            .map(|word| has_wildcard(word).then(|| file_glob(word)))
            .collect();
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
