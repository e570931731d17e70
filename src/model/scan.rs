//! A whole scan, which is also the shape of `--format json`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::exit::Check;
use super::failure::{Failure, Stage};
use super::finding::{Finding, Gap, Verdict};
use super::shard::Shards;
use super::time::Time;
use super::waiver::{FailOn, Waivers};
use super::words::words;

/// The `schema` of every JSON document. Fields and enum values may be added without raising it.
pub const SCHEMA: u32 = 1;

words! {
    Status {
        /// A named probe's unit has failed, or a required service is not running.
        Failed = "failed",
        Stale = "stale",
        Unreachable = "unreachable",
        Unknown = "unknown",
        InSync = "in-sync",
        /// Not a kind of host that confgap scans.
        Skipped = "skipped",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scan {
    pub schema: u32,
    pub sweep: Sweep,
    /// In the inventory's order.
    pub hosts: Vec<HostReport>,
}

/// Who ran what, and when. Its times are on the controller's clock.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sweep {
    pub id: String,
    pub version: String,
    /// `user@machine`.
    pub operator: String,
    pub started_at: Time,
    pub finished_at: Time,
    /// The inventory's sources; none for `--local`.
    pub inventory: Vec<String>,
    pub inventory_digest: Option<String>,
    pub limit: Option<String>,
    /// Set if it was split with `--shard`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<Shards>,
    pub probes: Vec<ProbeVersion>,
    /// Set if the scan took files from playbooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub playbooks: Option<Arc<PlaybookCoverage>>,
    /// The name of the settings file that was read, without its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// The facts came from a recording, not from the hosts.
    #[serde(default)]
    pub replayed: bool,
    /// Stopped early. The hosts that had not finished are `unknown`.
    #[serde(default)]
    pub interrupted: bool,
    #[serde(default)]
    pub waivers: Waivers,
    #[serde(default)]
    pub fail_on: FailOn,
    /// The grace period, or 0 for none.
    #[serde(default)]
    pub grace_ms: i64,
    /// Findings that last changed before this time do not fail the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_since: Option<Time>,
    /// Why the history could not be used, or why some results were not stored or recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_error: Option<String>,
    /// The head of the history's chain of seals, after this scan was stored. Only a scan sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_head: Option<String>,
}

impl Sweep {
    /// Whether the host is this scanner's to scan, as every host is without shards.
    pub fn takes(&self, host: &str) -> bool {
        let own = self.shards.as_ref().and_then(Shards::own);
        own.is_none_or(|shard| shard.holds(host))
    }
}

/// How much of the playbooks could be followed, for the whole fleet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlaybookCoverage {
    /// The tasks that write a file on at least one host, and notify a handler that may act on a
    /// service.
    pub tasks: usize,
    /// Those of them whose path and service are exactly known on every host.
    pub resolved: usize,
    pub unresolved: Vec<UnresolvedTask>,
}

/// A place in a playbook whose files are not watched, or are watched only through a wildcard.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnresolvedTask {
    /// The task's name. Null for a play, a role or a file that could not be followed.
    pub task: Option<String>,
    pub file: String,
    pub line: usize,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeVersion {
    pub name: String,
    /// The start of the SHA-256 of the probe's file.
    pub digest: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostReport {
    pub host: String,
    #[serde(default)]
    pub groups: Vec<String>,
    pub status: Status,
    /// On the host's clock, or the controller's where the host gave no answer.
    pub scanned_at: Time,
    /// How far the host's clock is ahead of the controller's.
    pub clock_offset_ms: Option<i64>,
    pub system: Option<Identity>,
    /// Why the host could not be scanned.
    pub error: Option<Failure>,
    /// What could not be checked on the host as a whole.
    #[serde(default)]
    pub gaps: Vec<Gap>,
    pub services: Vec<Finding>,
    #[serde(default)]
    pub notes: Vec<String>,
    /// What needs attention and does not fail the run, such as a host that is still drained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The selected probes that the host's variables turn off.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disabled_probes: Vec<String>,
    /// The expectations that hold for the host, as `PROBE.SETTING`, whether or not it runs the
    /// service. Each one that was checked has a finding of the kind `expectation`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<String>,
    /// Set if the scan compared with baselines and the host answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<super::baseline::BaselineReport>,
    /// Set if some probes' files, processes and live values were unchanged, so that they were not
    /// read again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<Reused>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reused {
    /// The probes whose findings rest on the facts of an earlier scan.
    pub probes: Vec<String>,
    /// When the whole host was last read, on the host's clock.
    pub full_scan_at: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// A digest of `/etc/machine-id`. It changes when the host is rebuilt.
    pub machine: Option<String>,
    pub booted_at: Time,
    pub os: Option<String>,
    pub kernel: Option<String>,
}

impl HostReport {
    pub fn failure(host: &str, groups: &[String], failure: Failure, at: Time) -> Self {
        Self {
            host: host.to_owned(),
            groups: groups.to_vec(),
            status: match failure.stage {
                Stage::Skipped => Status::Skipped,
                Stage::Become | Stage::Collect => Status::Unknown,
                _ => Status::Unreachable,
            },
            scanned_at: at,
            clock_offset_ms: None,
            system: None,
            error: Some(failure),
            gaps: Vec::new(),
            services: Vec::new(),
            notes: Vec::new(),
            warnings: Vec::new(),
            disabled_probes: Vec::new(),
            controls: Vec::new(),
            baseline: None,
            reused: None,
        }
    }

    pub fn with_verdict(&self, verdict: Verdict) -> impl Iterator<Item = &Finding> {
        self.services.iter().filter(move |s| s.verdict == verdict)
    }

    /// Whether something on this host could not be checked, whatever else was found.
    pub fn is_incomplete(&self) -> bool {
        matches!(self.status, Status::Unknown | Status::Unreachable)
            || !self.gaps.is_empty()
            || self.services.iter().any(Finding::is_incomplete)
    }

    /// How far the host was checked. Whether its findings count is the policy's decision.
    pub fn check(&self) -> Check {
        match self.status {
            Status::Skipped => Check::Skipped,
            _ => Check::passed_if(!self.is_incomplete()),
        }
    }

    /// Adds something that could not be checked, after which the host is not in sync.
    pub fn add_gap(&mut self, gap: Gap) {
        if self.status != Status::Skipped {
            self.gaps.push(gap);
            self.status = self.status.min(Status::Unknown);
        }
    }
}
