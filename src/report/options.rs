//! The options that a command gives to an output format.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::model::Exit;

/// How much a table says. No level leaves out what could not be checked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Verbosity {
    /// `-q`: no totals, notes or suggestions.
    Quiet,
    #[default]
    Normal,
    /// `-v`: also what is the same in every scan, such as the services that are not running.
    Verbose,
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Whether the table includes each finding's timeline and evidence.
    pub explain: bool,
    pub verbosity: Verbosity,
    /// Whether the table is written with colours.
    pub colour: bool,
    /// The command that was run. The table suggests running it again with another flag.
    pub command: Option<String>,
    /// What the policy decided about the run.
    pub exit: Option<Exit>,
    pub events: Arc<EventOptions>,
}

/// What a scan adds to the events of `jsonl` and `ocsf`, and which it leaves out. The maps are by
/// host.
#[derive(Debug, Clone, Default)]
pub struct EventOptions {
    pub fleet: Option<String>,
    pub addresses: HashMap<String, String>,
    pub owners: HashMap<String, String>,
    /// The fingerprints of the events that are not written again.
    pub written: HashMap<String, Fingerprints>,
}

/// The digests of one host's events, sorted. They are stored as a list of hexadecimal numbers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fingerprints(Box<[u64]>);

impl FromIterator<u64> for Fingerprints {
    fn from_iter<T: IntoIterator<Item = u64>>(digests: T) -> Self {
        Self(BTreeSet::from_iter(digests).into_iter().collect())
    }
}

impl Fingerprints {
    pub fn contains(&self, digest: u64) -> bool {
        self.0.binary_search(&digest).is_ok()
    }

    pub fn from_json(json: &str) -> Option<Self> {
        let texts: Vec<&str> = serde_json::from_str(json).ok()?;
        (texts.iter().map(|it| u64::from_str_radix(it, 16).ok())).collect()
    }

    pub fn to_json(&self) -> String {
        let texts = self.0.iter().map(|digest| format!("{digest:016x}"));
        serde_json::Value::from_iter(texts).to_string()
    }
}

impl Options {
    pub fn is_quiet(&self) -> bool {
        self.verbosity == Verbosity::Quiet
    }

    pub fn is_verbose(&self) -> bool {
        self.explain || self.verbosity == Verbosity::Verbose
    }
}
