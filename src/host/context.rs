//! What all services of one host share while the host is being read.

use std::collections::BTreeSet;

use tokio::sync::OnceCell;

use super::sums::Sums;
use crate::model::{DigestKey, SshOffer};
use crate::probe::host_probes::HostProbes;
use crate::probe::is_excluded;
use crate::redact::Redactor;
use crate::remote::fs::Fs;
use crate::remote::rounds::Remote;
use crate::remote::system::System;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Run a validator that may write files even where it cannot be contained.
    pub run_validators: bool,
    /// Run a validator inside its container, where nothing keeps it from writing files.
    pub validate_in_containers: bool,
    pub no_discovery: bool,
    /// The paths and units that discovery and playbooks leave out, with wildcards.
    pub exclude: Vec<String>,

    /// Of two for one setting, the later counts.
    pub expectations: Vec<crate::model::Expectation>,
    /// Also read what a baseline holds, with these files among it.
    pub watch: Option<std::sync::Arc<crate::model::Watch>>,
}

/// What all services of one host share.
pub struct Host<'a> {
    pub remote: &'a Remote,
    /// The host's own files, as the become user.
    pub fs: Fs<'a>,
    pub system: System,
    /// What the server that we logged in through offered us.
    pub offer: Option<&'a SshOffer>,
    pub key: &'a DigestKey,
    pub redactor: &'a Redactor,
    /// Filled only in a scan with baselines.
    pub sums: Sums,
    /// The mount points that hide other files, once a service has asked for them.
    pub mount_points: OnceCell<BTreeSet<String>>,
    pub options: &'a Options,
    pub probes: &'a HostProbes,
}

impl Host<'_> {
    pub fn discovers(&self) -> bool {
        !self.options.no_discovery && !self.probes.no_discovery
    }

    pub fn excludes(&self, path_or_unit: &str) -> bool {
        is_excluded(&self.options.exclude, path_or_unit)
            || is_excluded(&self.probes.exclude, path_or_unit)
    }
}
