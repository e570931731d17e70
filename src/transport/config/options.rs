//! Takes config lines and `-o` arguments, and gives one connection's options with their origins.

use std::sync::Arc;

use super::keywords::{self, Support};
use super::pattern::matches_list;
use crate::model::Sourced;
use crate::transport::used_settings::sourced;

/// One line of a config file, or one `-o`.
#[derive(Debug)]
pub struct Entry {
    pub keyword: String,
    /// The keyword as it was written.
    pub name: String,
    /// The text after the keyword, unchanged. A command is read from here.
    pub text: String,
    /// The same text split into words. There is at least one.
    pub words: Vec<String>,
    pub origin: String,
    support: Support,
}

impl Entry {
    /// Returns `None` for an empty line or a comment.
    pub fn parse(line: &str, origin: &str) -> Result<Option<Self>, String> {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        let (name, rest) = split_keyword(line);
        let rest = rest.trim_start();
        let text = rest.strip_prefix('=').unwrap_or(rest).trim_start();
        match split(text) {
            None => Err(format!("{origin}: {name} has a quote that is not closed")),
            Some(words) if words.is_empty() => Err(format!("{origin}: {name} has no value")),
            Some(words) => Ok(Some(Self {
                words,
                ..Self::new(name, text, origin)
            })),
        }
    }

    pub fn new(name: &str, value: &str, origin: &str) -> Self {
        let keyword = keywords::canonical(name);
        Self {
            support: keywords::support(&keyword),
            keyword,
            name: name.into(),
            text: value.into(),
            words: vec![value.into()],
            origin: origin.into(),
        }
    }

    pub fn value(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn sourced(&self) -> Sourced<String> {
        sourced(self.value(), &self.origin)
    }

    pub fn is_off(&self) -> bool {
        let is_value = |word: &&str| self.value().eq_ignore_ascii_case(word);
        ["no", "false", "none"].iter().any(is_value)
    }

    pub fn error(&self, cause: String) -> String {
        format!("{}: {cause}", self.origin)
    }

    pub fn invalid(&self, expected: &str) -> String {
        let (name, value) = (&self.name, self.value());
        self.error(format!("{name} is {value:?}, not {expected}"))
    }
}

pub fn split_keyword(line: &str) -> (&str, &str) {
    line.split_at(line.find([' ', '\t', '=']).unwrap_or(line.len()))
}

/// Splits `text` into words as OpenSSH does: a backslash before an ordinary character is kept.
fn split(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut chars = text.chars().peekable();
    loop {
        while chars.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
        if matches!(chars.peek(), None | Some('#')) {
            return Some(words);
        }
        let mut word = String::new();
        let mut quote = None;
        while let Some(c) = chars.next() {
            match (c, quote) {
                ('\\', _) => {
                    let special = |&c: &char| "'\"\\".contains(c) || (c == ' ' && quote.is_none());
                    word.push(chars.next_if(special).unwrap_or('\\'));
                }
                (' ' | '\t', None) => break,
                ('"' | '\'', None) => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                _ => word.push(c),
            }
        }
        if quote.is_some() {
            return None;
        }
        words.push(word);
    }
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    entries: Vec<Arc<Entry>>,
    /// The first setting that only OpenSSH supports.
    pub needs_openssh: Option<Sourced<String>>,
}

impl Options {
    /// Adds `entry` unless its keyword is already set. Key and certificate files add up instead.
    /// ProxyJump and ProxyCommand count as one keyword.
    pub fn add(&mut self, entry: Arc<Entry>) {
        let keyword = entry.keyword.as_str();
        let taken = match keyword {
            "identityfile" | "certificatefile" => self.all(keyword).any(|it| it.text == entry.text),
            "proxyjump" | "proxycommand" => {
                self.get("proxyjump").or(self.get("proxycommand")).is_some()
            }
            _ => self.get(keyword).is_some(),
        };
        if taken {
            return;
        }
        let needs_openssh = match entry.support {
            Support::Supported => false,
            Support::Unsupported => !entry.is_off(),
            Support::Unknown => !self.get("ignoreunknown").is_some_and(|ignored| {
                matches_list(ignored.value().to_lowercase().split(','), keyword)
            }),
        };
        if needs_openssh {
            self.require_openssh(&entry.name, &entry.origin);
        }
        self.entries.push(entry);
    }

    pub fn require_openssh(&mut self, what: &str, origin: &str) {
        self.needs_openssh
            .get_or_insert_with(|| sourced(what, origin));
    }

    pub fn get(&self, keyword: &str) -> Option<&Entry> {
        self.iter().find(|it| it.keyword == keyword)
    }

    pub fn all<'a>(&'a self, keyword: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.iter().filter(move |it| it.keyword == keyword)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map(Arc::as_ref)
    }

    pub fn value(&self, keyword: &str) -> Option<&str> {
        self.get(keyword).map(Entry::value)
    }

    pub fn is_on(&self, keyword: &str, default: bool) -> bool {
        self.get(keyword).map_or(default, |entry| !entry.is_off())
    }

    /// Refuses a misspelt value, which would otherwise be treated as one of the valid values.
    pub fn check(&self) -> Result<(), String> {
        for entry in self.iter() {
            let allowed: &[&str] = match entry.keyword.as_str() {
                "addressfamily" => &["any", "inet", "inet6"],
                "stricthostkeychecking" => &["yes", "no", "ask", "accept-new", "off"],
                "pubkeyauthentication" => &["yes", "no", "unbound", "host-bound"],
                "batchmode"
                | "hashknownhosts"
                | "identitiesonly"
                | "kbdinteractiveauthentication"
                | "nohostauthenticationforlocalhost"
                | "passwordauthentication" => &["yes", "no"],
                _ => continue,
            };
            let value = entry.value().to_lowercase();
            let boolean = allowed.contains(&"yes") && matches!(&*value, "true" | "false");
            if !boolean && !allowed.contains(&&*value) {
                return Err(entry.invalid(&allowed.join(" or ")));
            }
        }
        Ok(())
    }
}
