//! The keys of a probe file for files that the config names in the middle of a line.

use schemars::JsonSchema;
use serde::Deserialize;

use super::globs::Globs;
use super::pattern::Pattern;

/// One way in which a line of the config names a file.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Reference {
    /// Each match in a line names a file, by the group `path` or else the first group. In the
    /// plain dialect a line is as written; in the others it is the setting and its values, with
    /// one space between them. The first rule that names a file has it.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// Skips the lines that this does not match.
    pub within: Option<Pattern>,
    /// What `security` and `live.certificates` call such a file. The default is the line's setting.
    pub name: Option<String>,
    /// The setting that gives the folder of a relative path.
    pub relative_to: Option<String>,
    /// A folder stands for its files that match this, such as `*`.
    pub folder: Option<String>,
    /// Endings of files that are loaded too if they exist, such as `.key`.
    #[serde(default)]
    pub beside: Vec<String>,
    /// The file names further files.
    pub lists: Option<Lists>,
    /// Only children of these names read it, each as it starts. The file counts only while one of
    /// them is older than it.
    #[serde(default)]
    pub held_by: Globs,
    /// The service reads not this file, but one that is built from it.
    pub compiled: Option<Compiled>,
    /// The service loads this file by itself, and can say which version it has.
    pub status: Option<Status>,
    /// The file has one entry on each line, and `live.admin-socket` can list the running ones.
    pub entries: Option<Entries>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Entries {
    /// The command that lists them. It may use `$path` and the other named groups of `match`.
    pub send: String,
    /// Its first group, in each line of the answer, is an entry. Any other line is an error.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// The first entry that matches wins, so their order counts.
    #[serde(default)]
    pub ordered: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Lists {
    /// Its first group, in a line of the file, is a path.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// Only lines with this text, in any letter case, are fetched.
    #[serde(default)]
    pub containing: String,
    /// The files that it names may name further files in the same way.
    #[serde(default)]
    pub nested: bool,
}

/// Each text may use `$path` and the other named groups of `match`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Compiled {
    /// The file that is built.
    pub to: String,
    /// The command that builds it. It is advised, and never run.
    pub build: Vec<String>,
    /// A command that prints the built table as lines of key, tab and value, to be compared with
    /// a source of `KEY VALUE` lines. Without it, a source with a newer mtime differs.
    pub print: Option<Vec<String>>,
}

/// Each command may use `$path` and the other named groups of `match`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Status {
    /// It is run only for a file that has changed since the process started.
    pub command: Vec<String>,
    /// Its first group, in the output, is the mtime that the file had when it was loaded.
    pub loaded: Pattern,
    /// The strftime format of that time, in UTC.
    pub time_format: String,
    /// Matches the output for a file that is not loaded at all.
    pub absent: Option<Pattern>,
    /// The command that loads just this file. It is advised, and never run.
    pub reload: Vec<String>,
    /// For a file whose time the output does not give rightly.
    pub serial: Option<Serial>,
    /// Matches the line in the journal that shows a load of this file and of those that it `lists`.
    /// Its named groups must equal those of `match`.
    pub logged: Option<Pattern>,
    /// Among the log's `loaded` lines, those that show a load of all such files. It is used for a
    /// file that `lists` found, if `logged` matches no line. After any other load that file's
    /// verdict is unknown.
    pub loads_all: Option<Pattern>,
}

/// A number that the file states. A difference is proof; otherwise the file's times decide.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Serial {
    /// Matches the output for such a file.
    pub when: Pattern,
    /// Its first group, in the output, is the number that is loaded.
    pub running: Pattern,
    /// Its first group, in the file, is the number on disk.
    pub disk: Pattern,
}

impl Reference {
    /// The texts that are filled in from the groups of `match`.
    pub fn templates(&self) -> impl Iterator<Item = &String> {
        let compiled = self.compiled.iter().flat_map(|compiled| {
            let print = compiled.print.iter().flatten();
            compiled.build.iter().chain(print).chain([&compiled.to])
        });
        let status = self.status.iter();
        let status = status.flat_map(|status| status.command.iter().chain(&status.reload));
        let entries = self.entries.iter().map(|entries| &entries.send);
        compiled.chain(status).chain(entries)
    }
}
