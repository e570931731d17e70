//! What the judge asks of a host's logs, and the answers, which hold no secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::activity::{ActivityAction, Actor, LogGap, LogGapCause};
use super::expectation::Statement;
use super::time::Time;

/// What a probe's `activity` needs to know of one service. It is read with the config.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LogSetup {
    /// The paths and patterns of its own logs.
    pub files: Vec<String>,
    pub settings: Vec<DiskSetting>,
    /// It runs in a container, so the host's logs are not its own.
    pub contained: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DiskSetting {
    pub key: String,
    /// The value outside any block, if it is known.
    pub value: Option<String>,
    /// The file that sets that value.
    pub file: Option<String>,
    pub in_blocks: Vec<Statement>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct LogRequest {
    pub moments: Vec<Moment>,
    pub services: Vec<ServiceLogRequest>,
    /// The oldest entry that the scan has seen in the system journal, which goes back at least so far.
    pub journal_entry: Option<Time>,
}

impl LogRequest {
    pub fn is_empty(&self) -> bool {
        self.moments.is_empty() && self.services.is_empty()
    }
}

/// A time at which files were changed, or at which a service was reloaded or stopped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub at: Time,
    pub paths: Vec<String>,
    /// The names of the service. It is empty for a change to files.
    pub services: Vec<String>,
    /// The service's process, which a signal may name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// From when on earlier changes of the files are wanted too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ServiceLogRequest {
    pub probe: String,
    pub instance: String,
    pub unit: Option<String>,
    pub files: Vec<String>,
    pub from: Time,
    /// The names of the uses to look for.
    pub uses: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LogFacts {
    pub moments: Vec<MomentFacts>,
    pub services: Vec<ServiceLog>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MomentFacts {
    pub moment: Moment,
    pub actors: Vec<Actor>,
    /// The records of earlier changes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<(ActivityAction, Actor)>,
    pub not_covered: Option<LogGapCause>,
}

/// A service's log, from a time until the scan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceLog {
    pub probe: String,
    pub instance: String,
    pub from: Time,
    /// The names of the uses that were looked for.
    pub uses: Vec<String>,
    /// Set if reading stopped early: when, and why.
    pub stopped: Option<(Time, LogGapCause)>,
    /// The first line of the wanted kind, which shows that the service logged such lines then.
    pub first_line: Option<Time>,
    /// The newest lines have times without fractions of a second.
    pub whole_seconds: bool,
    pub connections: Vec<LoggedConnection>,
    pub gaps: Vec<LogGap>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoggedConnection {
    pub at: Time,
    /// The names of the uses whose pattern it matches.
    pub uses: Vec<String>,
    /// The named groups of the patterns.
    pub fields: BTreeMap<String, String>,
    pub verified: bool,
}
