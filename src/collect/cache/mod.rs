//! The fact cache: what one scan read from a host, with everything that those facts depend on. The
//! next scan checks those things in two rounds, and reads again only the probes whose inputs have
//! changed. docs/repeat-scans.md describes the rules.

mod build;
mod check;
mod encoding;
mod processes;
mod units;

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::model::{CodeFacts, Finding, HostReport, ServiceFacts, StateFacts, Time, Verdict};
use crate::remote::revalidate::Revalidation;
pub use encoding::{CacheKey, VerifiedCache, restore_texts};
use processes::Processes;
pub(super) use units::{UnitStates, states as unit_states};

/// After this time the whole host is read, in case something changed that no check shows.
const MAX_AGE: TimeDelta = TimeDelta::days(1);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FactCache {
    /// When the whole host was last read, on its own clock.
    read_at: Time,
    /// The time of boot as the clock gave it then. It moves when the clock is set.
    kernel_boot: Time,
    /// A hash of the boot, the login's privilege and the states of the units.
    system: u64,
    /// What every probe depends on.
    shared: Revalidation,
    /// The probe and the instance of each service in order, including those that are not kept.
    services: Vec<(String, String)>,
    probes: BTreeMap<String, CachedProbe>,
    notes: Vec<String>,
    stopped_units: Vec<String>,
    state: Option<StateFacts>,
    /// The stored facts of the probes' services, until they move into a scan's facts.
    #[serde(skip)]
    reusable: Vec<ServiceFacts>,
    /// It differs from what the history holds.
    #[serde(skip)]
    is_new: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct CachedProbe {
    code: Option<CodeFacts>,
    processes: Processes,
    inputs: Revalidation,
    /// The logs and the other evidence of a load. They are kept while a finding is open, and until
    /// `settled_at`.
    evidence: Option<Revalidation>,
    /// Until then, a service may still log that it has refused its last change.
    settled_at: Time,
    /// The probes without which it cannot be read.
    read_with: BTreeSet<String>,
}

impl FactCache {
    /// Keeps only what the next scan may use, given this scan's verdicts. Returns whether the cache
    /// must be stored.
    pub fn keep_for(&mut self, report: &HostReport) -> bool {
        let is_open = |finding: &&Finding| {
            finding.failed || !matches!(finding.verdict, Verdict::InSync | Verdict::NotRunning)
        };
        let open = Vec::from_iter(report.services.iter().filter(is_open));
        self.probes.retain(|name, probe| {
            let is_own = |it: &&&Finding| it.probe == *name || probe.read_with.contains(&it.probe);
            let own = Vec::from_iter(open.iter().filter(is_own));
            let needs_evidence = !own.is_empty() || report.scanned_at < probe.settled_at;
            let dropped = probe.evidence.take_if(|_| !needs_evidence);
            // No check shows that the unit of a login has stopped or was restarted.
            let is_kept = (probe.evidence.is_some() || !needs_evidence)
                && !own.iter().any(|it| units::is_of_a_login(&it.instance));
            self.is_new |= dropped.is_some() || !is_kept;
            is_kept
        });
        self.is_new
    }
}
