//! Takes waivers and a scan, and gives those that the scan proves are not needed.

use super::gate::GateInput;
use super::waivers::Rule;
use crate::model::{HostReport, is_item_name, service_of};
use crate::probe::Catalog;
use crate::spool::SpooledScan;

/// A waiver is unused only if it covers nothing and the scan checked everything that it could cover.
pub fn find<'a>(rules: &'a [Rule], scan: &SpooledScan, some_probes: bool) -> Vec<&'a Rule> {
    let mut unused = Vec::from_iter(rules.iter().filter(|rule| {
        !scan.sweep.interrupted
            && !is_for_unchecked_drift(rule, scan)
            && ran_its_probes(rule, scan, some_probes)
            && saw_its_hosts(rule, scan)
    }));
    let mut hosts = scan.hosts.select(|it| it.has_findings || it.is_incomplete);
    while !unused.is_empty()
        && let Some((_, host)) = hosts.next()
    {
        unused.retain(|rule| !may_need(&host, rule));
    }
    unused
}

fn may_need(host: &HostReport, rule: &Rule) -> bool {
    let mut cases = host.services.iter().filter_map(GateInput::of);
    cases.any(|case| rule.covers_part(&host.host, &host.groups, &case))
        || (host.is_incomplete() && rule.matches_host(&host.host, &host.groups))
}

/// Whether the waiver is for baseline drift, and this scan did not check baselines.
fn is_for_unchecked_drift(rule: &Rule, scan: &SpooledScan) -> bool {
    let waiver = &rule.waiver;
    let mut names = waiver.paths.iter().chain(&waiver.instance);
    let is_for_drift = |probe: &String| service_of(probe).is_some() || Catalog::is_state(probe);
    (scan.hosts.summaries().iter()).all(|host| !host.has_baseline_report)
        && (names.any(|name| is_item_name(name)) || waiver.probe.iter().any(is_for_drift))
}

fn ran_its_probes(rule: &Rule, scan: &SpooledScan, some_probes: bool) -> bool {
    let ran = |name: &String| scan.sweep.probes.iter().any(|probe| probe.name == *name);
    !some_probes || rule.waiver.probe.as_ref().is_some_and(ran)
}

/// Whether the scan included every host of the waiver. After a partial scan, this is certain only
/// if the pattern equals the `--limit` or lists only scanned hosts.
fn saw_its_hosts(rule: &Rule, scan: &SpooledScan) -> bool {
    let (sweep, pattern) = (&scan.sweep, &rule.waiver.hosts);
    let is_local = sweep.inventory.is_empty() && !sweep.replayed;
    let was_scanned =
        |name: &str| (scan.hosts.summaries().iter()).any(|host| *host.name == *name.trim());
    let is_whole = sweep.shards.as_ref().is_none_or(|shards| shards.count == 1);
    (is_whole && sweep.limit.is_none() && !is_local)
        || (is_whole && sweep.limit.as_ref() == Some(pattern))
        || pattern.split([',', ':']).all(was_scanned)
}
