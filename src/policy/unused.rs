//! Whether a scan shows that a waiver is not needed.

use super::Case;
use super::waivers::Rule;
use crate::model::{HostReport, Scan};

/// True only if the waiver covers nothing and the scan checked everything that it could cover.
pub fn is_unused(rule: &Rule, scan: &Scan, some_probes: bool) -> bool {
    let may_need_it = |host: &HostReport| {
        let has_gaps = host.services.iter().any(|finding| !finding.gaps.is_empty());
        let mut cases = host.services.iter().filter_map(Case::of);
        cases.any(|case| rule.covers(&host.host, &host.groups, &case))
            || ((host.is_incomplete() || has_gaps) && rule.takes_host(&host.host, &host.groups))
    };
    !scan.sweep.interrupted
        && ran_its_probes(rule, scan, some_probes)
        && saw_its_hosts(rule, scan)
        && !scan.hosts.iter().any(may_need_it)
}

fn ran_its_probes(rule: &Rule, scan: &Scan, some_probes: bool) -> bool {
    let ran = |name: &String| scan.sweep.probes.iter().any(|probe| probe.name == *name);
    !some_probes || rule.waiver.probe.as_ref().is_some_and(ran)
}

/// Of part of a fleet, only a pattern that is the limit itself or a list of the scanned hosts is
/// known to select no others.
fn saw_its_hosts(rule: &Rule, scan: &Scan) -> bool {
    let (sweep, pattern) = (&scan.sweep, &rule.waiver.hosts);
    let is_local = sweep.inventory.is_empty() && !sweep.replayed;
    let was_scanned = |name: &str| scan.hosts.iter().any(|host| host.host == name.trim());
    let is_whole = sweep.shards.as_ref().is_none_or(|shards| shards.count == 1);
    (is_whole && sweep.limit.is_none() && !is_local)
        || (is_whole && sweep.limit.as_ref() == Some(pattern))
        || pattern.split([',', ':']).all(was_scanned)
}
