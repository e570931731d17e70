//! What was read from a host, redacted. This is all that the judge sees, and what `--record` saves.

use serde::{Deserialize, Serialize};

use super::container::ContainerFacts;
use super::finding::Gap;
use super::memory::Content;
use super::scan::{Identity, Reused};
use super::time::Time;
use super::words::words;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// Identifies the key that made every digest here.
    pub key_id: String,
    /// The host's clock when reading began.
    pub now: Time,
    /// The host's clock when reading ended.
    pub until: Time,
    pub clock_offset_ms: i64,
    pub system: Identity,
    /// Identifies this boot of the host or container, even if the clock is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<String>,
    /// The probes that were run.
    pub probes: Vec<String>,
    /// The probes that the host's variables turn off.
    #[serde(default)]
    pub disabled: Vec<String>,
    /// The paths and units that the user has excluded from discovery and playbooks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    pub services: Vec<ServiceFacts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<super::code::CodeFacts>,
    /// The services that are enabled at boot, are meant to keep running, and are not running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stopped_units: Vec<String>,
    /// Read only for a baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<super::baseline::StateFacts>,
    /// Read only for windows that need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logs: Option<super::log_facts::LogFacts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<Reused>,
    pub gaps: Vec<Gap>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceFacts {
    pub probe: String,
    pub instance: String,
    /// A digest of the probe, and of everything else that chooses which files are checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe_version: Option<String>,
    /// `None` for a service that is installed and not running.
    pub process: Option<ProcessFacts>,
    pub unit: Option<UnitFacts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub openrc: Option<OpenRcFacts>,
    /// The container that it runs in, or that its unit runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<ContainerFacts>,
    /// The read-only sudo rule kept a check from running that could show a changed file to be loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live_check_refused: bool,
    pub files: Vec<FileFacts>,
    pub folders: Vec<FolderFacts>,
    /// Those of the files and folders that a playbook or discovery chose.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watched: Vec<super::watched::WatchedFacts>,
    /// The starts, loads and refusals that the logs and other evidence show.
    pub events: Vec<Event>,
    /// The start of the oldest child among those that pick up settings by themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest_helper: Option<Time>,
    pub readings: Vec<Reading>,
    pub dump: Option<Dump>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_setup: Option<super::log_facts::LogSetup>,
    pub expected: Vec<super::expectation::ExpectedFacts>,
    /// What could not be read and could hide a change.
    pub gaps: Vec<Gap>,
    /// The entries of `gaps` that may hide one of the service's files.
    #[serde(skip)]
    pub unread: Vec<Gap>,
    /// Checks that were not run, and why. The verdict is valid without them.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// A service that OpenRC has started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenRcFacts {
    pub name: String,
    /// Its script has the command `reload`.
    pub can_reload: bool,
    /// When the script finished its `start`. The process may have been replaced since then.
    pub started_at: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessFacts {
    pub pid: u32,
    pub started_at: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnitFacts {
    pub name: String,
    pub failed: bool,
    pub can_reload: bool,
    /// `RefuseManualStop` or `RefuseManualStart`, with which `systemctl restart` fails.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refuses_restart: bool,
    /// The active socket unit that holds its listening sockets.
    pub socket: Option<String>,
    /// `ExecMainStartTimestamp`, as the clock read then.
    pub started_at: Option<Time>,
    /// When it became active, to the second. A main process may have taken over since.
    pub active_at: Option<Time>,
    /// How far the clock has been set forward since `started_at`.
    pub clock_step_ms: i64,
    /// When it last became inactive. Unset if systemd has loaded it afresh since.
    pub stopped_at: Option<Time>,
    /// `NeedDaemonReload`, unless systemd says that of every unit.
    pub needs_daemon_reload: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Times {
    pub mtime: Time,
    pub ctime: Time,
    pub birth: Option<Time>,
}

words! {
    /// When the process reads a file.
    Role {
        /// Read at start and at each reload.
        Config = "config",
        /// Named by the config and loaded with it, such as a certificate. Only hashed.
        Reference = "reference",
        /// Read at start only.
        Startup = "startup",
        /// A unit file or drop-in, which also needs a `daemon-reload`.
        Unit = "unit",
        Environment = "environment",
    }
}

impl Role {
    pub fn is_reloaded(self) -> bool {
        matches!(self, Self::Config | Self::Reference)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileFacts {
    /// The path as the config names it.
    pub path: String,
    pub role: Role,
    /// The setting that names it.
    pub named_by: Option<String>,
    /// `None` when it does not exist.
    pub times: Option<Times>,
    /// For a missing file, when the folder that should hold it last changed.
    pub missing_since: Option<Time>,
    /// The service starts without it, so that its absence need not be a change.
    pub optional: bool,
    /// Live readings cover all its settings, so its times count only if a reading differs.
    #[serde(default)]
    pub covered: bool,
    /// The links, folders and mounts in its path that have changed since boot.
    pub way: Vec<Step>,
    pub content: Option<Content>,
    pub text: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub path: String,
    pub is_link: bool,
    /// Something was mounted here, and `times` hold the time of that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mount: bool,
    pub times: Times,
    /// When the folder that holds it last gained or lost an entry.
    pub parent_mtime: Time,
    /// For a folder, the birth time of its newest entry.
    pub newest_birth: Option<Time>,
}

impl Times {
    /// Two times this close come from one operation.
    pub const TOGETHER: chrono::TimeDelta = chrono::TimeDelta::milliseconds(50);
}

impl Step {
    /// Whether the ctime may be the time when this link or folder was put in place.
    pub fn may_be_swapped(&self) -> bool {
        let at = self.times.ctime;
        // A rename changes the parent's mtime. overlayfs changes only the folder's ctime, when it
        // first copies the folder or one of its entries.
        let mut births = self.times.birth.into_iter().chain(self.newest_birth);
        let copied = births.any(|birth| (birth - at).abs() <= Times::TOGETHER);
        self.is_link || (self.parent_mtime + Times::TOGETHER >= at && !copied)
    }
}

/// A folder from which a pattern selects files, so that removing one changes the config.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderFacts {
    pub path: String,
    pub pattern: String,
    pub role: Role,
    pub times: Times,
    pub way: Vec<Step>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub times: Times,
}

words! {
    EventKind {
        /// The unit was started, in this run or an earlier one.
        Started = "started",
        Stopped = "stopped",
        /// That stop was part of a restart.
        Restarting = "restarting",
        /// There is evidence of a successful load.
        Loaded = "loaded",
        /// The oldest worker started. This is a load, unless it replaced a worker that died.
        WorkerStarted = "worker-started",
        /// A worker started well after the oldest. A load started it, or it replaced one that died.
        NewerWorkerStarted = "newer-worker-started",
        WorkerDied = "worker-died",
        /// systemd reports a reload as done, which the service may still have refused.
        ReloadSent = "reload-sent",
        /// The service refused a load.
        Refused = "refused",
        /// The service refused a reload of a config that a restart would load.
        RefusedUntilRestart = "refused-until-restart",
        /// systemd reports a reload as failed.
        ReloadFailed = "reload-failed",
        DaemonReload = "daemon-reload",
        /// The service wrote to its log at the moment when a watched file was read.
        LoggedAtRead = "logged-at-read",
        /// The journal shows that the clock was set back, from this time at the latest.
        ClockSetBack = "clock-set-back",
        /// The time of the first entry in the journal after that step.
        ClockSetBackTo = "clock-set-back-to",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub at: Time,
    /// A description of the evidence, or the line from the log.
    pub text: String,
}

words! {
    /// How much a reading proves.
    Weight {
        /// A difference is a divergence, whatever the times say.
        Proof = "proof",
        /// As `Proof`, but the value on disk is assumed, so a difference confirms nothing.
        Assumed = "assumed",
        /// The process may have rewritten the value, so a difference only confirms a suspicion.
        Support = "support",
        /// As `Support`; and if all such readings of a file agree, a newer time on it is no change.
        Whole = "whole",
    }
}

/// One value in the process and on disk. Both are normalized, so they can be compared as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// The name of the live check that read the value.
    pub check: String,
    pub key: String,
    /// The config setting behind it, which decides its severity and whether a reload loads it.
    pub setting: String,
    pub running: Option<String>,
    pub disk: Option<String>,
    /// The file that sets it.
    pub source: Option<String>,
    /// When `source` changed, if it is not among the service's files and this reading alone shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Time>,
    pub weight: Weight,
    /// The remedy for a difference, if the check knows that a reload is not enough.
    pub needs: Option<super::finding::Remedy>,
    /// The running value can be changed without any file, as by `CONFIG SET`.
    #[serde(default)]
    pub mutable: bool,
    /// The shell command that fixes a difference whose remedy is `manual`.
    #[serde(default)]
    pub command: Option<String>,
}

impl Reading {
    /// A reading with the weight `Proof`, whose setting has the same name as its key.
    pub fn new(check: &str, key: &str, running: Option<String>, disk: Option<String>) -> Self {
        Self {
            check: check.to_owned(),
            key: key.to_owned(),
            setting: key.to_owned(),
            running,
            disk,
            source: None,
            changed_at: None,
            weight: Weight::Proof,
            needs: None,
            mutable: false,
            command: None,
        }
    }

    /// Whether the reading is about the setting or variable that a file calls `key`.
    pub fn names(&self, key: &str) -> bool {
        self.key.trim_start_matches('$').eq_ignore_ascii_case(key)
    }

    /// Whether a difference is a divergence with no other evidence.
    pub fn counts_alone(&self) -> bool {
        matches!(self.weight, Weight::Proof | Weight::Assumed)
    }

    pub fn differs(&self) -> bool {
        self.running != self.disk
    }
}

/// The result of running the service's own parser on the config on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dump {
    /// The command in short, such as `nginx -T`.
    pub command: String,
    /// `None` when it was not run.
    pub accepted: Option<bool>,
    /// The size of its output, its error message, or why it was not run.
    pub detail: String,
}

impl ServiceFacts {
    pub fn supervisor(&self) -> Supervisor<'_> {
        match (&self.unit, &self.container) {
            (Some(unit), _) => Supervisor::Systemd(unit),
            (None, Some(container)) => Supervisor::Container(container),
            (None, None) => (self.openrc.as_ref()).map_or(Supervisor::None, Supervisor::OpenRc),
        }
    }

    /// The last time that anything the service reads may have changed.
    pub fn last_change(&self) -> Time {
        let files = self.files.iter().flat_map(|file| {
            let own = file
                .times
                .map(|t| t.ctime)
                .or(file.missing_since.filter(|_| !file.optional));
            own.into_iter().chain(swaps(&file.way))
        });
        let folders = self
            .folders
            .iter()
            .flat_map(|folder| swaps(&folder.way).chain([folder.times.mtime]));
        let readings = self.readings.iter().filter(|reading| reading.differs());
        let held = readings.filter_map(|reading| reading.changed_at);
        files.chain(folders).chain(held).max().unwrap_or_default()
    }
}

/// The times at which a link or folder on a path may have been put in place.
pub fn swaps(way: &[Step]) -> impl Iterator<Item = Time> {
    let swapped = way.iter().filter(|step| step.may_be_swapped());
    swapped.map(|step| step.times.ctime)
}

/// In an event's text, the prefix of a line from the service's own log.
pub const LOGGED: &str = "it logged: ";

/// What starts, reloads and restarts a service.
#[derive(Debug, Clone, Copy)]
pub enum Supervisor<'a> {
    Systemd(&'a UnitFacts),
    OpenRc(&'a OpenRcFacts),
    Container(&'a ContainerFacts),
    /// No supervisor that confgap knows, so the process can only be sent a signal.
    None,
}
