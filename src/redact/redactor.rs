//! Takes a host's files, commands and messages, and gives them back with their secrets masked.
//!
//! A secret is replaced by a short keyed digest, so that equal secrets still compare equal and a
//! diff still shows that one changed. Text that may or may not be a secret is masked.

use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex, PoisonError};

use regex::Captures;

use super::cache;
use super::continuation::Continuation;
use super::names::is_secret_setting;
use super::private_key;
use crate::model::DigestKey;
use crate::probe::dialect::Dialect;
use crate::probe::{Globs, Pattern};

pub const MASK: &str = "<redacted:";
const MAX_MESSAGE_CHARS: usize = 400;

macro_rules! pattern {
    ($name:ident, $text:expr) => {
        static $name: LazyLock<Pattern> = LazyLock::new(|| Pattern::built_in($text));
    };
}

pattern!(WORD, r"[A-Za-z][A-Za-z0-9_.-]*");
pattern!(URL_LOGIN, r#"(://)([^\s/"']+)(@)"#);
pattern!(
    URL_PATH,
    r#"(://(?:hooks|discord|[\w.-]*webhook)[^\s/]*/)([^\s"';]+)()"#
);
pattern!(TOKEN, r"[A-Za-z0-9+_=$-]{20,}");

/// What follows the name of a secret on one line.
enum Found<'t> {
    Nothing,
    /// A switch or a path, which is shown.
    PlainValue,
    /// This text, which is masked.
    Secret(&'t str),
}

pub struct Redactor {
    key: DigestKey,
    /// The words that were masked so far. They are masked in error messages too.
    known: Mutex<BTreeSet<String>>,
}

/// Switches and the paths of well-known folders are shown even after the name of a secret.
fn is_plain(value: &str) -> bool {
    let value = value.trim_matches(['"', '\'']);
    let switches = [
        "yes", "no", "on", "off", "true", "false", "none", "any", "all",
    ];
    let folders = [
        "/etc/", "/run/", "/var/", "/usr/", "/opt/", "/srv/", "/home/",
    ];
    switches.iter().any(|word| value.eq_ignore_ascii_case(word))
        || (folders.iter().any(|folder| value.starts_with(folder)) && !value.contains([' ', '\t']))
}

impl Redactor {
    pub fn new(key: DigestKey) -> Self {
        Self {
            key,
            known: Mutex::default(),
        }
    }

    pub fn mask(&self, secret: &str) -> String {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let words = secret.split(|c: char| c.is_whitespace() || "\"';=>".contains(c));
        known.extend(
            words
                .filter(|word| word.len() >= 6)
                .take(32)
                .map(str::to_owned),
        );
        self.digest(secret)
    }

    /// As `mask`, for a value that need not be a secret, and so is not removed from messages.
    pub fn digest(&self, value: &str) -> String {
        format!("{MASK}{}>", &self.key.digest(value.as_bytes())[..8])
    }

    /// Masks the middle of `text`, and keeps the spaces and punctuation that give a file its shape.
    fn mask_value(&self, text: &str) -> String {
        let value = text.trim_start_matches([' ', '\t', '=', ':']);
        let value = value.trim_end_matches([' ', '\t', '\r', '\n', ';', '{', '}', '\\', ',']);
        match value.is_empty() {
            true => text.to_owned(),
            false => text.replacen(value, &self.mask(value), 1),
        }
    }

    /// Masks a setting's value if its key names a secret.
    pub fn value(&self, key: &str, value: &str, secrets: &Globs) -> String {
        match (secrets.matches(key) || is_secret_setting(key))
            && !is_plain(value)
            && !value.is_empty()
        {
            true => self.mask(value),
            false => self.line(value, secrets).0,
        }
    }

    /// Masks all of a command line except the program, option names, paths and numbers.
    pub fn command(&self, line: &str) -> String {
        let mut after_secret = false;
        let word = |(at, word): (usize, &str)| {
            let (name, value) = match word.split_once('=').filter(|_| word.starts_with('-')) {
                Some((name, _)) => word.split_at(name.len() + 1),
                None if word.starts_with("--") => (word, ""),
                None if word.starts_with('-') => word.split_at_checked(2).unwrap_or(("", word)),
                None => ("", word),
            };
            let is_secret =
                |name: &str| is_secret_setting(name.trim_end_matches('=')) || name == "-p";
            let is_number = value.chars().all(|c| c.is_ascii_digit());
            let shown = at == 0
                || value.is_empty()
                || is_plain(value)
                || (is_number && !after_secret && !is_secret(name));
            after_secret = is_secret(name) && value.is_empty();
            match shown {
                true => word.to_owned(),
                false => format!("{name}{}", self.mask(value)),
            }
        };
        line.split(' ')
            .enumerate()
            .map(word)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Masks a line from a log or a validator, which may quote the config.
    pub fn message(&self, text: &str) -> String {
        let mut text: String = text.chars().take(4 * MAX_MESSAGE_CHARS).collect();
        let known = self
            .known
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let mut quoted: Vec<&String> = known.iter().filter(|s| text.contains(*s)).collect();
        quoted.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        for secret in quoted.into_iter().filter(|s| !is_plain(s)) {
            text = text.replace(secret, "<redacted>");
        }
        self.mask_patterns(&text)
            .chars()
            .take(MAX_MESSAGE_CHARS)
            .collect()
    }

    /// The text to store for a file that confgap does not understand: its keys, each with a keyed
    /// digest of its value. `None` for the plain dialect, or if the text does not parse.
    pub fn keys_only(&self, text: &str, dialect: Dialect) -> Option<String> {
        super::keys::of_file(&self.key, text, dialect)
    }

    /// The text to store for a config file: redacted, or only its keys if every value is secret.
    pub fn config(
        &self,
        path: &str,
        text: &str,
        dialect: Dialect,
        secrets: &Globs,
    ) -> Option<String> {
        match (secrets.hides_every_value(), dialect) {
            (false, _) => Some(self.file(text, dialect, secrets)),
            (true, Dialect::Plain) => self.keys_only(text, Dialect::for_file(path)),
            (true, _) => self.keys_only(text, dialect),
        }
    }

    pub fn file(&self, text: &str, dialect: Dialect, secrets: &Globs) -> String {
        let dialect = match dialect {
            Dialect::Dotenv => Dialect::Environment,
            Dialect::Json | Dialect::Toml => {
                return super::keys::with_values(dialect.parse(text).into_iter().map(|setting| {
                    let name = setting.key.rsplit('.').next().unwrap_or_default();
                    let is_secret = is_secret_setting(name) || secrets.matches(name);
                    let key = if is_secret { name } else { &setting.key };
                    let value = self.value(key, &setting.value(), secrets);
                    match private_key::starts_in(&value) {
                        true => (setting.key, self.mask(&value)),
                        false => (self.mask_patterns(&setting.key), value),
                    }
                }));
            }
            other => other,
        };
        let method = format!("{dialect:?} {:?}", &secrets[..]);
        self.cached(&method, text, |alone| alone.lines(text, dialect, secrets))
    }

    /// What `redact` makes of `text`, taken from an earlier host with the same text if possible.
    /// `method` must name everything else that the result depends on.
    pub fn cached(&self, method: &str, text: &str, redact: impl FnOnce(&Self) -> String) -> String {
        let name = format!("{} {method}", self.key.digest(text.as_bytes()));
        let redacted = cache::get(name, || {
            let alone = Self::new(self.key.clone());
            cache::Redacted {
                text: redact(&alone),
                hidden: alone
                    .known
                    .into_inner()
                    .unwrap_or_else(PoisonError::into_inner),
            }
        });
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.extend(redacted.hidden.iter().cloned());
        redacted.text.clone()
    }

    fn lines(&self, text: &str, dialect: Dialect, secrets: &Globs) -> String {
        let mut out = String::with_capacity(text.len());
        let mut continuation = Continuation::No;
        // Comments hold ordinary words, so their own redactor keeps those words out of `known`.
        let of_comments = Self::new(self.key.clone());
        for line in text.split_inclusive('\n') {
            let bare = line.trim();
            let is_comment = match dialect {
                Dialect::Ini => bare.starts_with(['#', ';']),
                Dialect::Bind => bare.starts_with('#') || bare.starts_with("//"),
                _ => bare.starts_with('#'),
            };
            if continuation != Continuation::No {
                let continues;
                (continues, continuation) = continuation.after(line);
                if continues {
                    out += &self.mask_value(line);
                    continue;
                }
            }
            if private_key::starts_in(bare) {
                continuation = match Continuation::Key.after(line).1 {
                    // The setting that holds a key of one line may go on.
                    Continuation::No if !is_comment => Continuation::of_secret(line, bare, dialect),
                    rest_of_key => rest_of_key,
                };
                out += &self.mask_value(line);
                continue;
            }
            let assignment = line.split_once('=');
            let key =
                assignment.map_or("", |(key, _)| key.trim_start_matches(['#', ';', ' ', '\t']));
            let (shown, found) = match (dialect, assignment) {
                (Dialect::Environment, Some((name, value))) if is_variable(key) => (
                    format!("{name}={}", self.mask_value(value)),
                    Found::Secret(value),
                ),
                (Dialect::Environment, _) if !bare.starts_with('#') => {
                    (self.mask_value(line), Found::Secret(line))
                }
                (Dialect::SystemdUnit, Some((name, value))) if key.starts_with("Exec") => {
                    let end = value.trim_end_matches(['\n', '\r', '\\', ' ']).len();
                    (
                        format!("{name}={}{}", self.command(&value[..end]), &value[end..]),
                        Found::Secret(value),
                    )
                }
                (Dialect::SystemdUnit, Some((name, value))) if holds_values(key.trim()) => (
                    format!("{name}={}", self.mask_value(value)),
                    Found::Secret(value),
                ),
                _ if is_comment => {
                    let is_harmless = || of_comments.line(line, secrets).0 == line;
                    match cache::is_harmless_comment(line, secrets, is_harmless) {
                        true => (line.to_owned(), Found::Nothing),
                        false => of_comments.line(line, secrets),
                    }
                }
                _ => self.line(line, secrets),
            };
            out += &shown;
            continuation = match found {
                _ if is_comment => Continuation::No,
                Found::Nothing => Continuation::No,
                Found::PlainValue => Continuation::of_plain_value(line, dialect),
                Found::Secret(secret) => Continuation::of_secret(line, secret, dialect),
            };
        }
        out
    }

    /// Masks everything after the first name of a secret that has no plain value.
    fn line<'t>(&self, line: &'t str, secrets: &Globs) -> (String, Found<'t>) {
        let mut found = Found::Nothing;
        for word in WORD.find_iter(line) {
            let (before, rest) = line.split_at(word.end());
            let lead = line[..word.start()].trim_end_matches([' ', '\t', '-', '"', '\'']);
            let starts_setting = lead.is_empty() || lead.ends_with([';', '{', '}', '#']);
            let listed = starts_setting && secrets.matches(word.as_str());
            let in_path = line[..word.start()].ends_with('/') && !rest.starts_with('=');
            // In a list of SSH's algorithms, `hmac-sha1` names no secret.
            let is_mac = word.as_str().starts_with("hmac-") && rest.starts_with([',', '@', '*']);
            if !listed && (in_path || is_mac || !is_secret_setting(word.as_str())) {
                continue;
            }
            if !is_plain(first_value(rest)) {
                return (
                    self.mask_patterns(before) + &self.mask_value(rest),
                    Found::Secret(rest),
                );
            }
            found = Found::PlainValue;
        }
        (self.mask_patterns(line), found)
    }

    /// Masks the secrets that need no name: logins in URLs, webhook paths and random tokens.
    fn mask_patterns(&self, text: &str) -> String {
        let mut text = text.to_owned();
        if text.contains("://") {
            let middle = |c: &Captures<'_>| format!("{}{}{}", &c[1], self.mask(&c[2]), &c[3]);
            text = URL_LOGIN.replace_all(&text, middle).into_owned();
            text = URL_PATH.replace_all(&text, middle).into_owned();
        }
        let random = |c: &Captures<'_>| {
            let mixed = |part: &str| {
                part.len() >= 16
                    && part.contains(|c: char| c.is_ascii_digit())
                    && part.contains(|c: char| c.is_ascii_alphabetic())
            };
            match c[0].split(['-', '_', '=']).any(mixed) {
                true => self.mask(&c[0]),
                false => c[0].to_owned(),
            }
        };
        match TOKEN.is_match(&text) {
            true => TOKEN.replace_all(&text, random).into_owned(),
            false => text,
        }
    }
}

/// The value that starts `rest`, up to the end of its statement. Inside quotes or a word, `;` and
/// `#` end nothing.
fn first_value(rest: &str) -> &str {
    let rest = rest.strip_prefix(['"', '\'']).unwrap_or(rest);
    let value = rest.trim_start_matches([' ', '\t', '=', ':']).trim_end();
    let quote = value.chars().next().filter(|c| ['"', '\''].contains(c));
    let quoted = quote.map_or(0, |quote| value.rfind(quote).unwrap_or(0));
    if quote.is_some() && quoted == 0 {
        return "";
    }
    let ends = ["; ", ";\t", ";}", " #", "\t#"];
    let end = ends
        .iter()
        .filter_map(|end| value[quoted..].find(end))
        .min();
    let value = &value[..end.map_or(value.len(), |end| quoted + end)];
    value.trim_end_matches([';', ' ', '\t'])
}

fn is_variable(key: &str) -> bool {
    crate::probe::dialect::environment::is_name(key.trim_start_matches("export ").trim())
}

fn holds_values(key: &str) -> bool {
    key == "Environment" || key.starts_with("SetCredential") || key.starts_with("StandardInput")
}
