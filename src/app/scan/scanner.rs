//! The settings of a scan: which probes run, which policy applies, and where results are stored.

use std::path::PathBuf;
use std::sync::Arc;

use super::required::Required;
use crate::app::baseline::Baselining;
use crate::error::{Error, Result};
use crate::history::History;
use crate::model::{Shards, Sweep, Time};
use crate::playbook::watch::PlaybookFiles;
use crate::policy::Policy;
use crate::probe::{Catalog, ProbeFile};

/// How to judge hosts, and where the results go.
#[derive(Clone)]
pub struct Scanner {
    pub catalog: Catalog,
    /// The probes that `--probe` names, and those that an expectation names.
    pub named_probes: Vec<String>,
    pub expected_probes: Vec<String>,
    /// The name of the settings file that was read.
    pub settings_name: Option<String>,
    pub required: Vec<Required>,
    pub playbooks: Option<Arc<PlaybookFiles>>,
    pub policy: Policy,
    /// The history, and the fleet's name in it.
    pub history: Option<(History, String)>,
    /// Why there is no history, although one was asked for. Nothing is then in sync.
    pub history_error: Option<Error>,
    /// Use the history's fact cache, and read only what has changed since the last scan.
    pub reuses_facts: bool,
    pub record: Option<PathBuf>,
    pub baseline: Option<Arc<Baselining>>,
    /// Only this shard's hosts are scanned.
    pub shards: Option<Shards>,
    /// A shard then leaves its findings for the one that finishes last.
    pub has_alerts: bool,
    /// Finished hosts may go to a temporary file, which keeps only what their JSON has.
    pub spools: bool,
}

/// `user@machine`.
pub fn operator() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok());
    let user = user.unwrap_or_else(|| match rustix::process::getuid().as_raw() {
        0 => "root".to_owned(),
        uid => format!("uid {uid}"),
    });
    let machine = rustix::system::uname();
    format!("{user}@{}", machine.nodename().to_string_lossy())
}

impl Scanner {
    /// Removes the baseline probes if the fleet has no baseline, so they are not recorded as run.
    pub async fn drop_unused_baselines(mut self) -> Result<Self> {
        let is_unused = match &self.baseline {
            Some(baseline) => baseline.is_unused().await?,
            None => true,
        };
        if is_unused {
            (self.baseline, self.catalog) = (None, self.catalog.of_services());
        }
        Ok(self)
    }

    pub(super) fn new_sweep(&self) -> Sweep {
        let files = self.catalog.files();
        let mut sweep = Sweep {
            id: format!("{:016x}", rand::random::<u64>()),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            operator: operator(),
            started_at: Time::now(),
            shards: self.shards.clone(),
            settings: self.settings_name.clone(),
            playbooks: self.playbooks.as_ref().map(|it| it.coverage.clone()),
            probes: files.iter().map(ProbeFile::version).collect(),
            ..Sweep::default()
        };
        if self.baseline.is_some() {
            sweep.probes.extend(Baselining::probes(&self.catalog));
        }
        self.policy.describe(&mut sweep);
        sweep
    }
}
