//! Takes a config file's text and its dialect, and gives settings. Parsing never fails, because
//! only the service's own validator can say whether a file would load.

mod apache;
pub mod assignments;
mod bind;
pub mod environment;
mod haproxy;
mod ini;
pub mod interpreter;
pub mod mysql;
mod nftables;
mod nginx;
pub mod postfix;
mod postgresql;
pub mod redis;
mod setting;
mod sshd;
pub mod sysctl;
mod toml;
pub mod unit;
pub mod yaml;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::budget;
use interpreter::{Context, Interpreter, Literal};
pub use setting::{Setting, line, word};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    /// Any file. A line's first word is taken as its setting, and only `includes` includes.
    #[default]
    Plain,
    /// With `${variables}`, `Define`, `ServerRoot`, `<IfDefine>` and `<IfModule>`. For the last,
    /// the variable `modules` lists those that are compiled in.
    Apache,
    /// BIND's named.conf. To a reference pattern, a zone's `file` reads
    /// `zone-file NAME CLASS VIEW PATH` if people write it, and `hint-file PATH` for hints.
    Bind,
    Haproxy,
    /// `key = value` lines under `[sections]`, with `#` and `;` comments.
    Ini,
    /// main.cf and master.cf. A service is a setting named after its type, such as `inet`.
    Postfix,
    Nginx,
    Sshd,
    Postgresql,
    Redis,
    /// MySQL's and MariaDB's option files.
    Mysql,
    /// YAML or JSON. Nested keys are joined by dots, and nothing is included.
    Yaml,
    /// YAML that includes its `rule_files` and `scrape_config_files`.
    Prometheus,
    Nftables,
    Sysctl,
    SystemdUnit,
    /// `NAME=value` lines, as systemd's `EnvironmentFile` reads them.
    Environment,
    /// A `.env` file: `NAME=value` lines, with or without `export`.
    Dotenv,
    /// Nested keys are joined by dots, as in YAML.
    Toml,
    /// Nested keys are joined by dots, as in YAML.
    Json,
}

/// Reserves memory for the words of `text`, since a parser stores each word separately.
fn reserve_memory(text: &str) {
    let parts = |pair: &&[u8]| {
        !pair[1].is_ascii_alphanumeric() && !b"/_.-".contains(&pair[1]) && *pair != b"  "
    };
    budget::borrow(128 * text.as_bytes().windows(2).filter(parts).count());
}

impl Dialect {
    /// The syntax that a file's name makes certain, or else `Plain`.
    pub fn for_file(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "toml" => Self::Toml,
            "json" => Self::Json,
            "yml" | "yaml" => Self::Yaml,
            "ini" | "properties" => Self::Ini,
            "env" => Self::Dotenv,
            _ if name.starts_with(".env") => Self::Dotenv,
            _ => Self::Plain,
        }
    }

    /// The tree of a YAML, JSON or TOML file. `None` for other dialects, or if it does not parse.
    pub fn document(self, text: &str) -> Option<serde_yaml::Value> {
        reserve_memory(text);
        let text = text.trim_start_matches('\u{feff}');
        match self {
            Self::Yaml | Self::Prometheus => yaml::document(text),
            Self::Json => serde_json::from_str(text).ok(),
            Self::Toml => toml::document(text),
            _ => None,
        }
    }

    pub fn parse(self, text: &str) -> Vec<Setting> {
        reserve_memory(text);
        let settings = match self {
            Self::Plain => plain(text),
            Self::Apache => apache::parse(text),
            Self::Bind => bind::parse(text),
            Self::Haproxy => haproxy::parse(text),
            Self::Ini => ini::parse(text),
            Self::Postfix => postfix::parse(text),
            Self::Nginx => nginx::parse(text),
            Self::Sshd => sshd::parse(text),
            Self::Postgresql => postgresql::parse(text),
            Self::Redis => redis::parse(text),
            Self::Mysql => mysql::parse(text),
            Self::Yaml | Self::Prometheus | Self::Json | Self::Toml => {
                (self.document(text)).map_or(Vec::new(), |root| yaml::flatten(&root))
            }
            Self::Dotenv => dotenv(text),
            Self::Nftables => nftables::parse(text),
            Self::Sysctl => sysctl::parse(text),
            Self::SystemdUnit => unit::parse(text),
            Self::Environment => environment::parse(text),
        };
        budget::spend(settings.iter().map(Setting::weight).sum());
        settings
    }

    /// A setting's name in a report. In INI, that is `section.key`.
    pub fn full_key(self, setting: &Setting) -> String {
        match (self, setting.block.first()) {
            (Self::Ini, Some(section)) => format!("{section}.{}", setting.key),
            _ => setting.key.clone(),
        }
    }

    /// Whether its files can name the process's environment variables.
    pub fn uses_environment(self) -> bool {
        matches!(self, Self::Apache | Self::Haproxy | Self::Postfix)
    }

    pub fn interpreter<'a>(self, context: Context<'a>) -> Box<dyn Interpreter + 'a> {
        match self {
            Self::Apache => Box::new(apache::Apache::new(context)),
            Self::Bind => Box::new(bind::Bind),
            Self::Haproxy => Box::new(haproxy::Haproxy::new(context)),
            _ => Box::new(Literal),
        }
    }

    /// A whole config as reference patterns see it, with one line for each setting.
    pub fn lines(self, settings: &[&Setting], context: Context<'_>) -> Vec<String> {
        match self {
            Self::Bind => bind::lines(settings, line),
            Self::Postfix => postfix::lines(settings, context),
            _ => settings.iter().copied().map(line).collect(),
        }
    }

    /// The paths or patterns that a setting includes.
    pub fn includes(self, setting: &Setting) -> Vec<String> {
        match self {
            Self::Apache | Self::Bind if setting.is("include") || setting.is("includeoptional") => {
                Vec::from_iter(setting.values.first().map(|path| path.replace("**", "*")))
            }
            Self::Nginx | Self::Nftables
                if setting.key == "include" && setting.values.len() == 1 =>
            {
                vec![setting.first().replace("**", "*")]
            }
            Self::Postgresql => postgresql::includes(setting),
            Self::Redis if setting.is("include") => vec![setting.first().replace("**", "*")],
            Self::Mysql => mysql::includes(setting),
            Self::Prometheus if setting.is("rule_files") || setting.is("scrape_config_files") => {
                let patterns = setting.values.iter();
                patterns.map(|pattern| pattern.replace("**", "*")).collect()
            }
            Self::Sshd if setting.is("include") => {
                let patterns = setting.values.iter();
                patterns.map(|pattern| pattern.replace("**", "*")).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether a value in a block applies only there, and does not replace the outer value.
    pub fn has_conditional_blocks(self) -> bool {
        self != Self::Mysql
    }

    /// The file without its comments and layout, where the parser is sure to lose nothing else.
    pub fn meaning(self, text: &str) -> Option<String> {
        reserve_memory(text);
        match self {
            Self::Plain => None,
            Self::Apache => Some(apache::meaning(text)),
            Self::Bind => Some(bind::meaning(text)),
            Self::Haproxy => Some(haproxy::meaning(text)),
            Self::Ini => Some(ini::meaning(text)),
            Self::Postfix => Some(postfix::logical_lines(text).join("\n")),
            Self::Nginx => nginx::meaning(text),
            Self::Postgresql => Some(postgresql::meaning(text)),
            Self::Redis => Some(keys_and_values(&self.parse(text))),
            Self::Mysql => Some(mysql::meaning(text)),
            Self::Yaml | Self::Prometheus | Self::Json | Self::Toml => {
                self.document(text).map(|all| format!("{all:?}"))
            }
            Self::Dotenv => Some(keys_and_values(&assignments::parse(text, true))),
            Self::Nftables => None,
            Self::Sysctl => Some(keys_and_values(&self.parse(text))),
            Self::SystemdUnit => Some(format!("{:?}", unit::for_the_process(text))),
            Self::Sshd | Self::Environment => Some(keys_and_values(&self.parse(text))),
        }
    }
}

fn dotenv(text: &str) -> Vec<Setting> {
    let mut settings = assignments::parse(text, true);
    settings.retain(|setting| !setting.key.is_empty());
    for setting in &mut settings {
        setting.values = vec![ini::value(setting.first()).to_owned()];
    }
    settings
}

fn keys_and_values(settings: &[Setting]) -> String {
    let words = settings.iter().map(|s| (&s.key, &s.values));
    format!("{:?}", words.collect::<Vec<_>>())
}

/// The lines that the plain dialect makes a setting of.
pub fn plain_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
}

fn plain(text: &str) -> Vec<Setting> {
    plain_lines(text)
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
