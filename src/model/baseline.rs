//! Types for a baseline (a host's saved good state) and for the facts that are compared with it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::exit::Check;
use super::finding::{ChangeKind, Finding, Gap};
use super::scan::HostReport;
use super::severity::Severity;
use super::time::Time;
use super::window::Ending;
use super::words::words;

const FILES_OF: &str = ":files";

/// The name of the part that holds a service probe's files. It is never a valid probe name.
pub fn files_of(probe: &str) -> String {
    format!("{probe}{FILES_OF}")
}

/// The service probe whose files a part of a baseline holds.
pub fn service_of(part: &str) -> Option<&str> {
    part.strip_suffix(FILES_OF)
}

/// The id of a redacted text. The hash needs no key, since the text is stored with it.
pub fn text_id(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

words! {
    /// How a file is read for a baseline, and how its text is redacted.
    Syntax {
        /// Only hashed, on the host.
        Hashed = "hashed",
        /// In the probe's `dialect`.
        Config = "config",
        /// Any text.
        Text = "text",
        /// Any text, which is kept only if everybody on the host may read it. Empty folders count too.
        Public = "public",
        Unit = "unit",
        Environment = "environment",
        /// Comments do not count, and the arguments of commands are masked.
        Crontab = "crontab",
        /// The arguments of commands are masked.
        Script = "script",
        /// Only links are taken, and they are not followed.
        Link = "link",
        /// Only the mode and the owner count.
        Access = "access",
    }
}

/// One file, package, user or the like.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    /// Redacted lines of `name: value`, such as a version, or a file's mode and owner.
    pub about: String,
    /// The keyed digest of a file's content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The [`text_id`] of that content, redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl Item {
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.about, &self.digest) == (&other.about, &other.digest)
    }

    /// Whether the item is a folder, and not a link to one.
    pub fn is_folder(&self) -> bool {
        self.about.starts_with("type: folder\n")
    }

    /// For an item that is not a file, the files that it says it was read from.
    pub fn lists(&self) -> impl Iterator<Item = &str> {
        (self.about.lines()).filter_map(|line| line.strip_prefix("file: "))
    }

    /// A hash that is equal for items that are alike.
    pub fn fingerprint(&self) -> String {
        let digest = self.digest.as_deref().unwrap_or_default();
        text_id(&format!("{}\0{digest}", self.about))
    }
}

/// The files that one probe covers, whether or not they exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub files: BTreeMap<String, Syntax>,
    /// Patterns that stand for the files that they match.
    pub patterns: BTreeMap<String, Syntax>,
    /// Patterns that also stand for everything below the folders that they match.
    pub trees: BTreeMap<String, Syntax>,
    /// A service's patterns that matched more than its files, such as the `/a/*` of `/a/*/b.conf`,
    /// each with those other matches.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub forks: BTreeMap<String, BTreeSet<String>>,
    /// The user's paths as they were given. One that starts with `!` is excluded.
    pub listed: BTreeSet<String>,
}

impl Scope {
    pub const EMPTY: Self = Self {
        files: BTreeMap::new(),
        patterns: BTreeMap::new(),
        trees: BTreeMap::new(),
        forks: BTreeMap::new(),
        listed: BTreeSet::new(),
    };
}

/// For each part of a baseline, the files that a scan must read.
pub type Watch = BTreeMap<String, Scope>;

/// What was read from a host for its baseline.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateFacts {
    /// By the name of a state probe, or by [`files_of`] a service probe.
    pub parts: BTreeMap<String, PartFacts>,
    /// By [`text_id`].
    pub texts: BTreeMap<String, String>,
    /// The probe and instance of each service whose files could not all be read.
    pub passed_over: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartFacts {
    /// By a file's path, or by a name such as `package:curl`.
    pub found: BTreeMap<String, Found>,
    /// The files that were not found, each with a time by which it was gone.
    pub missing: BTreeMap<String, Time>,
    /// Since when the list of non-file items is unchanged. Set if all but `unread` were listed.
    pub listed_since: Option<Time>,
    /// For items that come from many files: since when each file is unchanged or missing.
    pub lists: BTreeMap<String, Time>,
    /// Since when the set of those files is unchanged.
    pub lists_since: Option<Time>,
    /// Items whose names start with one of these could not be read.
    pub unread: Vec<String>,
    pub scope: Scope,
    /// Identifies how the non-file items are collected, and changes when the method does.
    pub recipe: String,
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Found {
    pub item: Item,
    /// The item has not changed since this time.
    pub since: Time,
    /// The latest ctime of the file, the links to it, and the folders that were clearly moved.
    pub touched: Time,
    pub birth: Option<Time>,
    /// The item was read only because the baseline has it.
    pub leftover: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Baseline {
    pub head: Head,
    pub parts: BTreeMap<String, Part>,
    /// The texts that were asked for, by [`text_id`].
    pub texts: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// Counts the host's saves and accepts.
    pub revision: i64,
    pub machine: Option<String>,
    pub key_id: String,
    /// The last save, on the controller's clock.
    pub saved_at: Time,
    pub saved_by: String,
    /// The last save or accept, on the controller's clock.
    pub revised_at: Time,
    /// For each path, when (on the host's clock) and how its drift became part of the baseline.
    pub taken: BTreeMap<String, (Time, Ending)>,
}

/// What one probe saw.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Part {
    /// On the host's clock.
    pub saved_at: Time,
    pub recipe: String,
    pub scope: Scope,
    pub items: BTreeMap<String, Item>,
}

words! {
    RevisionKind {
        Save = "save",
        Accept = "accept",
    }
}

/// One save or accept on one host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub host: String,
    pub revision: i64,
    pub action: RevisionKind,
    /// On the controller's clock.
    pub at: Time,
    /// `user@machine`.
    pub operator: String,
    pub reason: Option<String>,
    /// Extra information for the reader.
    pub note: Option<String>,
    /// How the new baseline differs from the one before.
    pub changes: Vec<Drift>,
}

/// One item that differs from a baseline.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    pub probe: String,
    pub path: String,
    pub kind: ChangeKind,
    /// As a scan would rate it. Log entries of version 0.1.0 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// A unified diff of the redacted text.
    pub diff: Option<String>,
}

words! {
    BaselineState {
        Saved = "saved",
        None = "none",
        /// The baseline belongs to an earlier machine with the same host name.
        Rebuilt = "host-rebuilt",
        /// A baseline may exist, but it could not be compared.
        Unusable = "unusable",
    }
}

/// The baseline that a scan compared a host with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BaselineReport {
    pub state: BaselineState,
    /// On the controller's clock.
    pub saved_at: Option<Time>,
    pub saved_by: Option<String>,
    #[serde(skip)]
    pub services: Vec<ServiceFiles>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ServiceFiles {
    pub probe: String,
    pub instance: String,
    pub unit: Option<String>,
    pub files: FilesMatch,
}

/// Whether the files that a service would load match the baseline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FilesMatch {
    /// Every one is known to match.
    Yes,
    Drifted(Vec<String>),
    NotCompared,
}

impl HostReport {
    /// Whether this machine has a baseline, even one that could not be compared. It is false
    /// after a scan that did not ask.
    pub fn has_baseline(&self) -> bool {
        let state = self.baseline.as_ref().map(|baseline| baseline.state);
        matches!(state, Some(BaselineState::Saved | BaselineState::Unusable))
    }

    /// Whether the files that `finding`'s service would load next match the baseline.
    pub fn files_match(&self, finding: &Finding) -> FilesMatch {
        let services = || self.baseline.iter().flat_map(|baseline| &baseline.services);
        let own = services().find(|s| s.probe == finding.probe && s.instance == finding.instance);
        let of_unit = || services().find(|s| s.unit.is_some() && s.unit == finding.unit);
        (own.or_else(of_unit)).map_or(FilesMatch::NotCompared, |service| service.files.clone())
    }
}

/// Whether a name has the form `package:curl`, which items other than files have.
pub fn is_item_name(name: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    (name.split_once(':')).is_some_and(|(word, _)| !word.is_empty() && word.chars().all(is_word))
}

/// What a save or an accept did on one host.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct HostRevised {
    pub host: String,
    /// False if the host could not be read or its baseline could not be stored.
    pub complete: bool,
    /// Null if the baseline did not change.
    pub revision: Option<Revision>,
    /// Drift that was selected for accepting, but that no scan had reported in its current form.
    pub unseen: Vec<Drift>,
    /// The drift for which `--refuse` kept the old baseline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<Drift>,
    /// Drift that the accept did not select.
    pub left: Vec<Drift>,
    pub error: Option<super::failure::Failure>,
    pub gaps: Vec<Gap>,
}

impl HostRevised {
    pub fn check(&self) -> Check {
        match (
            self.unseen.is_empty() && self.refused.is_empty(),
            self.complete,
        ) {
            (false, _) => Check::Found,
            (true, false) => Check::Unchecked,
            (true, true) if self.error.is_some() => Check::Skipped,
            (true, true) => Check::Passed,
        }
    }
}

/// Checks a path that the user lists for baselines, and gives it in normal form.
pub fn listed_path(text: &str) -> Result<String, String> {
    let (sign, path) = text.split_at(usize::from(text.starts_with('!')));
    let parts: Vec<&str> = (path.split('/').filter(|part| !["", "."].contains(part))).collect();
    match parts[..] {
        _ if !path.starts_with('/') => {
            Err("expected a path on the hosts that starts with /".into())
        }
        _ if parts.contains(&"..") => Err("write it without `..`".into()),
        [] => Err("the whole host cannot be listed; name files or folders".into()),
        ["proc" | "sys" | "dev", ..] => Err("/proc, /sys and /dev hold no permanent files".into()),
        _ => Ok(format!("{sign}/{}", parts.join("/"))),
    }
}
