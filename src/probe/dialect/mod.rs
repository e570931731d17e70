//! Config syntaxes. Each turns a file's text into settings, and never fails: whether a file would
//! load is for the service's own validator to say.

pub mod environment;
mod nginx;
mod sshd;
pub mod unit;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    /// Any file. A line's first word is taken as its setting, and nothing is included.
    #[default]
    Plain,
    Nginx,
    Sshd,
    SystemdUnit,
    /// `NAME=value` lines, as systemd's `EnvironmentFile` reads them.
    Environment,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Setting {
    /// As the file spells it.
    pub key: String,
    pub values: Vec<String>,
    /// The headers of the blocks or sections around it, outermost first.
    pub block: Arc<[String]>,
    /// Settings of one block share this number. It is 0 at the top level.
    pub scope: usize,
}

impl Setting {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }

    pub fn first(&self) -> &str {
        self.values.first().map_or("", String::as_str)
    }

    pub fn value(&self) -> String {
        self.values.join(" ")
    }
}

impl Dialect {
    pub fn parse(self, text: &str) -> Vec<Setting> {
        match self {
            Self::Plain => plain(text),
            Self::Nginx => nginx::parse(text),
            Self::Sshd => sshd::parse(text),
            Self::SystemdUnit => unit::parse(text),
            Self::Environment => environment::parse(text),
        }
    }

    /// The paths or patterns that a setting includes.
    pub fn includes(self, setting: &Setting) -> Vec<String> {
        match self {
            Self::Nginx if setting.key == "include" && setting.values.len() == 1 => {
                vec![setting.first().replace("**", "*")]
            }
            Self::Sshd if setting.is("include") => {
                let patterns = setting.values.iter();
                patterns.map(|pattern| pattern.replace("**", "*")).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The file without its comments and layout, where the parser is sure to lose nothing else.
    pub fn meaning(self, text: &str) -> Option<String> {
        match self {
            Self::Plain => None,
            Self::Nginx => nginx::meaning(text),
            Self::SystemdUnit => Some(format!("{:?}", unit::for_the_process(text))),
            Self::Sshd | Self::Environment => Some(spell(&self.parse(text))),
        }
    }
}

fn spell(settings: &[Setting]) -> String {
    let words = settings.iter().map(|s| (&s.key, &s.values));
    format!("{:?}", words.collect::<Vec<_>>())
}

fn plain(text: &str) -> Vec<Setting> {
    let lines = text.lines().map(str::trim);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
        .map(|line| {
            let separator = |c: char| c.is_whitespace() || c == '=' || c == ':';
            let (key, value) = line.split_once(separator).unwrap_or((line, ""));
            Setting {
                key: key.to_owned(),
                values: vec![value.trim_start_matches(separator).to_owned()],
                ..Setting::default()
            }
        })
        .collect()
}
