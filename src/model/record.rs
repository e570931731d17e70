//! The record of a period, which is also the shape of `confgap report --format json`.
//!
//! A record may hold 100,000 windows, so their common values are shared through `Arc`.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::controls::ControlRecord;
use super::finding::{
    Change, ChangeKind, Confidence, Difference, Evidence, Exposure, Kind, Remedy,
};
use super::integrity::Integrity;
use super::scan::{Status, Sweep};
use super::severity::Severity;
use super::time::Time;
use super::waiver::{FailOn, Waiver, Waivers};
use super::window::Window;
use super::words::words;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub schema: u32,
    /// The version of confgap that wrote the record.
    pub version: String,
    pub generated_at: Time,
    pub source: RecordSource,
    /// The time that the record covers. For a single moment, both ends are the same.
    pub period: Period,
    pub selection: Selection,
    /// The windows that may overlap the period, oldest first.
    pub windows: Vec<WindowRecord>,
    /// The incidents, oldest first. Each of `windows` belongs to exactly one.
    pub incidents: Vec<Incident>,
    /// How many closed windows were under the minimum duration, and so are not listed.
    pub short_windows: u64,
    /// Every selected host, clean or not, with the times at which it was not observed.
    pub hosts: Vec<HostRecord>,
    /// Set by `--controls`: each expectation by host, sorted by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controls: Option<Vec<ControlRecord>>,
    /// The scans of the period, oldest first. One that never finished is `interrupted`.
    pub sweeps: Vec<Sweep>,
    /// The waivers and the gate that were applied to this record.
    pub waivers: Waivers,
    pub fail_on: FailOn,
    pub grace_ms: i64,
    /// What the history's seals show. A record of one scan does not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub integrity: Option<Integrity>,
    /// Extra information for the reader.
    pub notes: Vec<String>,
}

/// Where the record's data came from. For a scan that has just run, nothing is set.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecordSource {
    pub history: Option<String>,
    pub fleet: Option<String>,
    pub scan_file: Option<String>,
}

impl std::fmt::Display for RecordSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.history, &self.scan_file) {
            (Some(path), _) => write!(f, "history {path}")?,
            (None, Some(path)) => write!(f, "saved scan {path}")?,
            (None, None) => f.write_str("one scan")?,
        }
        match &self.fleet {
            Some(fleet) => write!(f, ", fleet {fleet}"),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    pub from: Time,
    pub to: Time,
}

/// The filters that the user chose.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// A host pattern.
    pub limit: Option<String>,
    pub security_only: bool,
    pub open_only: bool,
    /// A closed window shorter than this, from `start` to `end`, is counted but not listed, unless
    /// it affected security.
    pub min_duration_seconds: u64,
}

/// One window, with what the last scan that saw it open found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WindowRecord {
    pub host: Arc<str>,
    /// The service's display name.
    pub service: Arc<str>,
    pub probe: Arc<str>,
    pub instance: Arc<str>,
    pub unit: Option<Arc<str>>,
    /// The window's id is unique on its host.
    pub window: Window,
    /// The last scan that saw it open, on the host's clock. It is null if no scan did. Then
    /// `severity` is null too, unless the scans before and after it tell what changed.
    pub last_seen: Option<Time>,
    /// Who closed it with `confgap fix` or `confgap baseline`, as `user@machine`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed_by: Option<Arc<str>>,
    pub at_least_ms: i64,
    pub at_most_ms: i64,
    /// The id of its incident.
    pub incident: Arc<str>,
    pub kind: Kind,
    pub confidence: Confidence,
    pub remedy: Remedy,
    pub command: Option<Arc<str>>,
    pub severity: Option<Severity>,
    pub security: Option<Arc<Exposure>>,
    pub changes: Vec<WindowChange>,
    pub differences: Vec<Difference>,
    pub evidence: Vec<Evidence>,
    /// Who changed the files, who closed it, and how its exposure was used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Box<super::activity::Activity>>,
    /// The waiver that keeps it from failing the run.
    pub waiver: Option<Arc<Waiver>>,
    /// It was first known to differ less than the grace period ago.
    pub in_grace: bool,
    /// It last changed before the time of `--changed-since`, so it does not fail the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub changed_earlier: bool,
}

impl WindowRecord {
    pub fn is_open(&self) -> bool {
        self.window.end.is_none()
    }

    pub fn at_least(&self) -> TimeDelta {
        TimeDelta::milliseconds(self.at_least_ms.max(0))
    }

    pub fn at_most(&self) -> TimeDelta {
        TimeDelta::milliseconds(self.at_most_ms.max(0))
    }
}

/// A change as a scan writes it, with its text shared among the hosts that have it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WindowChange {
    pub path: Arc<str>,
    /// The path of a mounted file inside its container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container_path: Option<Arc<str>>,
    pub kind: ChangeKind,
    pub at: Time,
    /// Only the inode's change time (ctime) changed, so it may be just a `chmod`.
    #[serde(default)]
    pub ctime_only: bool,
    /// A keyed digest of the content on disk.
    pub digest: Option<Arc<str>>,
    /// A unified diff of the redacted text, from the loaded version to the one on disk.
    pub diff: Option<Arc<str>>,
}

impl From<&Change> for WindowChange {
    fn from(change: &Change) -> Self {
        Self {
            path: change.path.as_str().into(),
            container_path: change.container_path.as_deref().map(Arc::from),
            kind: change.kind,
            at: change.at,
            ctime_only: change.ctime_only,
            digest: change.digest.as_deref().map(Arc::from),
            diff: change.diff.as_deref().map(Arc::from),
        }
    }
}

/// The windows that one change opened, on one host or many.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    /// Derived from its first window in the history, whether or not that one is listed.
    pub id: Arc<str>,
    pub probe: Arc<str>,
    pub service: Arc<str>,
    pub paths: Vec<String>,
    pub hosts: Vec<Arc<str>>,
    /// Positions in the record's `windows`, counted from 0, one for each of `hosts`.
    pub windows: Vec<usize>,
    /// How many of them are open.
    pub open: usize,
    /// The earliest of its windows' bounds.
    pub earliest_start: Time,
    pub start: Time,
    /// The latest of its windows' bounds; null while any is open.
    pub earliest_end: Option<Time>,
    pub end: Option<Time>,
    /// The highest severity of its windows.
    pub severity: Option<Severity>,
    /// What its windows exposed, each once.
    pub exposed: Vec<String>,
}

/// How well one host was observed. A scan's times here are on the controller's clock.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostRecord {
    pub host: Arc<str>,
    pub groups: Vec<String>,
    /// Its `ansible_host` or else its name, and its owners, when a scan last read the inventory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The status at the last scan up to the period's end; `unknown` if there was no scan.
    pub status: Status,
    /// It was observed, was fully checked at the period's end, and had no failed service and no
    /// window other than short ones. This does not cover the times in `unobserved`.
    pub clean: bool,
    /// When it was found to have left the inventory.
    pub retired_at: Option<Time>,
    /// The first and last times in the period at which it is known to have been observed.
    pub observed: Option<Period>,
    /// The probes that ran on it.
    pub probes: Arc<[Arc<str>]>,
    /// The services whose units had failed when it was last scanned.
    pub failed: Vec<String>,
    /// By service, the waiver that keeps one of `failed` from failing the run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub waived_failures: BTreeMap<String, Waiver>,
    /// How many of its windows are listed, and how many only counted.
    pub windows: u64,
    pub short_windows: u64,
    pub unobserved: Vec<Unobserved>,
}

words! {
    /// Why a host was not observed.
    #[schemars(rename = "Blindness")] // The name in the released schema.
    UnobservedReason {
        /// No scan covered it.
        NotScanned = "not-scanned",
        Unreachable = "unreachable",
        /// The host answered, but something could not be checked.
        Incomplete = "incomplete",
    }
}

/// A period for which the record cannot say that the host was clean.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Unobserved {
    pub from: Time,
    pub to: Time,
    /// It lasts to the end of the period.
    pub ongoing: bool,
    /// Null for the whole host.
    pub probe: Option<Arc<str>>,
    pub cause: UnobservedReason,
    pub reason: Arc<str>,
}

impl HostRecord {
    /// Whether something on it was unchecked at the end of the period.
    pub fn is_incomplete(&self) -> bool {
        self.unobserved.iter().any(|stretch| stretch.ongoing)
    }
}

impl Record {
    pub fn windows_of(&self, incident: &Incident) -> impl Iterator<Item = &WindowRecord> {
        (incident.windows.iter()).filter_map(|&at| self.windows.get(at))
    }

    /// Whether there is no observation at all to base a verdict on.
    pub fn is_empty(&self) -> bool {
        self.windows.is_empty() && self.hosts.iter().all(|host| host.observed.is_none())
    }

    /// Whether something was not checked, so that having no open window does not mean clean.
    pub fn is_incomplete(&self) -> bool {
        self.is_empty() || self.is_broken() || self.hosts.iter().any(HostRecord::is_incomplete)
    }

    /// Whether the history has a break that nobody has acknowledged.
    pub fn is_broken(&self) -> bool {
        self.integrity.as_ref().is_some_and(Integrity::is_broken)
    }

    /// No host of a broken history is clean or in sync.
    pub fn set_integrity(&mut self, integrity: Integrity) {
        if integrity.is_broken() {
            for host in &mut self.hosts {
                (host.clean, host.status) = (false, host.status.min(Status::Unknown));
            }
        }
        self.integrity = Some(integrity);
    }
}
