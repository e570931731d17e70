//! The keys of those live checks that ask a service for its running values.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::globs::Globs;
use super::pattern::Pattern;

/// Running values compared with those on disk. A key that both sides have is compared.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Values {
    /// Where the process tells what it runs.
    pub running: Ask,
    /// Where the disk tells what it should run. The default is the settings in `files`.
    pub declared: Option<Ask>,
    /// Compare only these keys.
    #[serde(default)]
    pub only: Globs,
    /// Do not compare these keys.
    #[serde(default)]
    pub ignore: Globs,
    /// Keys that differ when just one side has them.
    #[serde(default)]
    pub required: Globs,
    /// Keys that hold a size. `k`, `kb` and `KiB` are all 1024 bytes.
    #[serde(default)]
    pub sizes: Globs,
    /// Keys that hold a duration, such as `90`, `1m30s` or `2 hours`. A bare number is seconds.
    #[serde(default)]
    pub durations: Globs,
    /// Keys that are on or off, however that is spelled.
    #[serde(default)]
    pub switches: Globs,
    /// Keys that hold a set of words, in any order and on any number of lines. `127.0.0.1/8` is
    /// `127.0.0.0/8`. Of another key's lines the last one counts.
    #[serde(default)]
    pub sets: Globs,
    /// Keys that a reload does not load.
    #[serde(default)]
    pub needs_restart: Globs,
    /// The values can be changed at run time, so a difference that no file explains is `runtime`.
    #[serde(default)]
    pub mutable: bool,
    /// These values are all that `files` say, so a newer file is no change while they agree. A key
    /// that just one side has then differs.
    #[serde(default)]
    pub complete: bool,
    /// File times are enough for a verdict, so a failure to ask does not make it unknown.
    #[serde(default)]
    pub optional: bool,
}

/// One place to get text, and how to read values from it. Give one of `command`, `http` and `file`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Ask {
    /// A program and its arguments, run as the process's user. It must change nothing.
    pub command: Option<Vec<String>>,
    /// The path of a plain HTTP GET, sent only to a socket on which the process listens.
    pub http: Option<String>,
    /// The port for `http`. The default is to try the process's first four.
    pub port: Option<String>,
    /// The path of a file.
    pub file: Option<String>,
    #[serde(default)]
    pub format: Format,
    /// For JSON and YAML, the dotted key of the part that holds the values. If that part is text,
    /// it is read as a document.
    pub within: Option<String>,
    /// For lines, patterns with the groups `key`, `value` and, if need be, `section`, which goes
    /// before the key with a dot. The first that matches a line counts.
    #[serde(default, rename = "match")]
    pub patterns: Vec<Pattern>,
    /// With `match`, a pattern for the lines that hold no value. Any further line then makes the
    /// service unknown. The default is to skip every line that `match` does not fit.
    pub other_lines: Option<Pattern>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// `key value`, `key=value` or `key: value` on each line.
    #[default]
    Lines,
    /// Nested keys are joined by dots. A list's item goes by its `name` or `*_name`, else by its place.
    Json,
    /// As `json`.
    Yaml,
}

/// What a service says of its own last load.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct LoadReport {
    pub from: Ask,
    /// The key that holds the time of the last successful load, in Unix seconds or RFC 3339.
    pub loaded_at: Option<String>,
    /// The key that holds whether the last attempt succeeded.
    pub succeeded: Option<String>,
}

/// A server that speaks Redis's protocol.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RedisConfig {
    /// Programs like `redis-cli`. The first that is installed is run.
    pub clients: Vec<String>,
    /// Settings that are not compared.
    #[serde(default)]
    pub ignore: Globs,
    /// The value of each setting that no file sets, which the server cannot tell. `|` parts the
    /// values of different versions, and `?` stands for any.
    #[serde(default)]
    pub defaults: IndexMap<String, String>,
    /// For each pattern of versions, such as `valkey-8.*`, values that replace those in `defaults`.
    /// The first pattern that matches and has the setting counts.
    #[serde(default)]
    pub defaults_by_version: IndexMap<String, IndexMap<String, String>>,
    /// The versions for which the defaults were checked, such as `redis-7.0.*`. With any other
    /// version, a difference from a default is only inferred. The default is every version.
    #[serde(default)]
    pub defaults_for: Globs,
}

/// A server that speaks MySQL's protocol.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct MysqlVariables {
    /// Programs like `mysql`. The first that is installed is run.
    pub clients: Vec<String>,
    /// Options and variables that are not compared, spelled with `_`.
    #[serde(default)]
    pub ignore: Globs,
}

impl Ask {
    /// Its texts that may name variables.
    pub fn templates(&self) -> impl Iterator<Item = &String> {
        let single = [&self.http, &self.port, &self.file].into_iter().flatten();
        self.command.iter().flatten().chain(single)
    }

    pub fn mistake(&self) -> Option<(&'static str, &'static str)> {
        let given = [
            self.command.is_some(),
            self.http.is_some(),
            self.file.is_some(),
        ];
        let has_key = |pattern: &Pattern| pattern.capture_names().any(|name| name == Some("key"));
        let by_lines = self.format == Format::Lines;
        let rules = [
            (
                given.iter().filter(|given| **given).count() != 1,
                "",
                "give one of `command`, `http` and `file`",
            ),
            (
                self.command.as_ref().is_some_and(Vec::is_empty),
                "command:",
                "the command is empty",
            ),
            (
                (self.http.as_ref()).is_some_and(|path| !path.starts_with(['/', '$'])),
                "http:",
                "`http` is a path such as /status; the address is one of the process's own",
            ),
            (
                self.port.is_some() && self.http.is_none(),
                "port:",
                "`port` goes with `http`",
            ),
            (
                !self.patterns.iter().all(has_key),
                "match:",
                "each pattern needs a group `(?P<key>...)`",
            ),
            (
                !by_lines && !self.patterns.is_empty(),
                "match:",
                "`match` goes with the format `lines`",
            ),
            (
                self.other_lines.is_some() && self.patterns.is_empty(),
                "other-lines:",
                "`other-lines` goes with `match`",
            ),
            (
                by_lines && self.within.is_some(),
                "within:",
                "`within` goes with the formats `json` and `yaml`",
            ),
        ];
        let broken = rules.into_iter().find(|(broken, ..)| *broken);
        broken.map(|(_, near, cause)| (near, cause))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mistake_is_named() {
        let cases = [
            ("values: [{running: {}}]", "give one of"),
            ("values: [{running: {http: 'http://a/'}}]", "is a path"),
            (
                "values: [{running: {file: /a, match: ['x']}}]",
                "needs a group",
            ),
            ("values: [{running: {command: [a, $nope]}}]", "$nope"),
            ("load-report: {from: {http: /}}", "give `loaded-at`"),
        ];
        for (live, cause) in cases {
            let text = format!("name: a\nunit: a.service\nfiles: /a\nlive:\n  {live}\n");
            let error = crate::probe::check::parse(&text).unwrap_err().to_string();
            assert!(error.contains(cause), "{live}: {error}");
        }
    }
}
