//! The keys of a probe that describes a host's state for a baseline, and no service.

use schemars::JsonSchema;
use serde::Deserialize;

use super::globs::Globs;
use super::pattern::Pattern;

use crate::model::{Severity, Syntax, text_id};

/// What a baseline holds besides the services' files. Such a probe runs only for a baseline.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct State {
    /// Each file that one of these finds is an item. The first to take a file counts.
    #[serde(default)]
    pub files: Vec<Files>,
    /// It takes the paths of `baseline save --path` and of `baseline.paths` in confgap.yml.
    #[serde(default)]
    pub listed_paths: bool,
    /// Paths that are left out. Here `*` matches `/` too.
    #[serde(default)]
    pub except: Globs,
    /// Paths whose text is never kept, nor that of copies such as `PATH.bak`. Here `*` matches `/` too.
    #[serde(default)]
    pub only_hashed: Globs,
    /// The word before the name of an item that is no file, such as `package`.
    pub item: Option<String>,
    /// Each line that matches is an item. Lines with one name are joined. At least one of the
    /// sources must apply to a host.
    #[serde(default)]
    pub lines: Vec<Lines>,
    /// Every host has such items, so sources that list none have failed.
    #[serde(default)]
    pub never_empty: bool,
    /// Each key that sshd would take from a file is an item.
    pub authorized_keys: Option<AuthorizedKeys>,
    /// All its changes on a host are one finding, instead of one each.
    #[serde(default)]
    pub together: bool,
    /// Above `low`, a change is a security finding.
    pub severity: Option<Severity>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Files {
    /// Files and patterns. A folder stands for everything below it.
    pub paths: Globs,
    /// The default is `public`.
    #[serde(default = "public")]
    pub syntax: Syntax,
    /// Its first group, in a line of one of the files, is one more file, or a folder of them.
    pub includes: Option<Pattern>,
}

fn public() -> Syntax {
    Syntax::Public
}

/// Give `file` or `command`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Lines {
    /// The source applies if this file exists.
    pub file: Option<String>,
    /// It runs as the become user, and must change nothing.
    pub command: Option<Vec<String>>,
    /// The files behind the command. It is run only if one exists, and their times date a change.
    #[serde(default)]
    pub kept_in: Vec<String>,
    /// The group `name` names the item, and the other named groups are what is known of it.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// Lines that are skipped.
    pub except: Option<Pattern>,
    /// The groups that are secret, beyond those that look like secrets.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// The groups that are lists with commas, in which order means nothing.
    #[serde(default)]
    pub lists: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct AuthorizedKeys {
    /// The name of the server's process, whose `-f` and `-o` count.
    pub process: String,
    /// Without `-f`, the first of these that exists is its config.
    pub config: Vec<String>,
    /// The value of `AuthorizedKeysFile` where the config has none.
    pub default: Vec<String>,
    /// The file that lists the users.
    pub users: String,
    /// Folders of homes. One that is no listed user's is taken for that of a directory's user.
    #[serde(default)]
    pub homes: Vec<String>,
}

impl State {
    /// Items that were made in another way cannot be compared with these.
    pub fn recipe(&self) -> String {
        let source = |lines: &Lines| {
            let except = lines.except.as_ref().map(|pattern| pattern.as_str());
            let read = (&lines.file, &lines.command, lines.pattern.as_str(), except);
            serde_json::json!([read, lines.secrets, lines.lists])
        };
        let sources: Vec<_> = self.lines.iter().map(source).collect();
        match &self.item {
            Some(item) => text_id(&serde_json::json!([item, sources]).to_string()),
            None => String::new(),
        }
    }
}
