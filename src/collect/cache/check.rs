//! Takes a host and its fact cache, and gives the probes whose facts still hold.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use futures::future::{OptionFuture, join_all};
use futures::join;

use super::units::UnitStates;
use super::{FactCache, MAX_AGE};
use crate::host::context::Host;
use crate::model::{DigestKey, Facts, Reused};
use crate::remote::revalidate::Revalidation;
use crate::remote::rounds::Remote;
use crate::remote::trace;

/// Two measurements of the time of boot differ by less than this, unless the clock was set.
const BOOT_PRECISION: TimeDelta = TimeDelta::milliseconds(100);

/// A hash of what must be the same for any fact to be reused.
pub(super) fn system_hash(host: &Host<'_>, units: UnitStates) -> u64 {
    let (system, identity) = (&host.system, &host.system.identity);
    let machine = (&identity.machine, &identity.os, &identity.kernel);
    let login = (system.uid, system.read_only);
    let init = (system.has_systemd, system.has_openrc, units.hash);
    trace::hash((&system.boot, machine, login, init))
}

impl FactCache {
    /// The first round. Gives the probes whose files and folders are unchanged.
    pub(in crate::collect) async fn with_same_paths(
        &self,
        remote: &Remote,
        key: &DigestKey,
    ) -> BTreeSet<String> {
        let probes = self.probes.keys();
        self.passing(probes, |it| it.has_same_paths(remote, key))
            .await
    }

    /// The second round. Gives those of `same_paths` whose processes and live values are unchanged.
    pub(in crate::collect) async fn still_valid(
        &self,
        (host, units): (&Host<'_>, UnitStates),
        mut same_paths: BTreeSet<String>,
    ) -> BTreeSet<String> {
        let system = &host.system;
        let is_same_system = system.boot.is_some()
            && self.system == system_hash(host, units)
            && (self.kernel_boot - system.kernel_boot).abs() <= BOOT_PRECISION
            && (self.read_at..self.read_at + MAX_AGE).contains(&system.now);
        self.log_changed("files", &same_paths);
        if !is_same_system {
            tracing::debug!("the cache is too old, or the boot, the clock or a unit has changed");
            return BTreeSet::new();
        }
        same_paths.retain(|name| {
            let (cached, file) = (&self.probes[name], host.probes.own.get(name));
            file.is_some_and(|it| cached.processes.are_unchanged((host, units), &it.probe))
        });
        self.log_changed("files or processes", &same_paths);
        self.complete(host, &mut same_paths);
        if same_paths.is_empty() {
            return same_paths;
        }
        let (probes, remote) = (same_paths.iter(), host.remote);
        let valid = self.passing(probes, |it| it.has_same_values(remote, host.key));
        let mut valid = valid.await;
        self.log_changed("files, processes or live values", &valid);
        self.complete(host, &mut valid);
        valid
    }

    /// Removes the probes that must be read together with one that is not valid. The general probes
    /// share their search, and a baseline holds the files of every service.
    fn complete(&self, host: &Host<'_>, valid: &mut BTreeSet<String>) {
        let all = || host.probes.own.probes();
        loop {
            let before = valid.clone();
            let invalid = Vec::from_iter(all().filter(|it| !before.contains(&it.name)));
            if host.options.watch.is_some() && !invalid.is_empty() {
                valid.clear();
            } else if invalid.iter().any(|probe| probe.is_general()) {
                (all().filter(|it| it.is_general())).for_each(|it| _ = valid.remove(&it.name));
            }
            valid.retain(|name| self.probes[name].read_with.is_subset(&before));
            if valid.len() == before.len() {
                return;
            }
        }
    }

    fn log_changed(&self, what: &str, unchanged: &BTreeSet<String>) {
        if unchanged.len() < self.probes.len() {
            let changed = self.probes.keys().filter(|it| !unchanged.contains(*it));
            tracing::debug!("the {what} of {:?} have changed", Vec::from_iter(changed));
        }
    }

    /// None of the probes passes unless what they all depend on passes.
    async fn passing<'a, F: Future<Output = bool>>(
        &'a self,
        probes: impl Iterator<Item = &'a String>,
        passes: impl Fn(&'a Revalidation) -> F,
    ) -> BTreeSet<String> {
        let probe = async |name: &'a String| {
            let cached = &self.probes[name];
            let evidence = OptionFuture::from(cached.evidence.as_ref().map(&passes));
            let (inputs, evidence) = join!(passes(&cached.inputs), evidence);
            (inputs && evidence != Some(false)).then(|| name.clone())
        };
        let (shared, each) = join!(passes(&self.shared), join_all(probes.map(probe)));
        each.into_iter().flatten().filter(|_| shared).collect()
    }

    /// Adds the facts of the `valid` probes to those that were just read. Returns false if the other
    /// probes now find other services, since one of those may have belonged to a valid probe.
    pub(in crate::collect) fn add_to(
        &mut self,
        host: &Host<'_>,
        facts: &mut Facts,
        valid: &BTreeSet<String>,
    ) -> bool {
        let mut reused = std::mem::take(&mut self.reusable);
        reused.retain(|service| valid.contains(&service.probe));
        reused.append(&mut facts.services);
        facts.services = reused;
        facts.services.sort_by_cached_key(|service| {
            let mut known = self.services.iter();
            known.position(|(probe, name)| *probe == service.probe && *name == service.instance)
        });
        let found = facts.services.iter().map(|it| (&it.probe, &it.instance));
        let is_same = found.eq(self.services.iter().map(|(probe, name)| (probe, name)));
        let code = (valid.iter()).filter_map(|name| self.probes[name].code.clone());
        facts.code.extend(code);
        let order = &facts.probes;
        (facts.code).sort_by_key(|code| order.iter().position(|name| *name == code.probe));
        // A general probe makes the collector search with every probe, which gives these again.
        let mut probes = host.probes.own.probes();
        if !probes.any(|probe| probe.is_general() && !valid.contains(&probe.name)) {
            facts.notes.clone_from(&self.notes);
            facts.stopped_units.clone_from(&self.stopped_units);
        }
        facts.state.clone_from(&self.state);
        let has_facts = |name: &&String| {
            self.probes[*name].code.is_some() || facts.services.iter().any(|it| it.probe == **name)
        };
        facts.reused = Some(Reused {
            probes: valid.iter().filter(has_facts).cloned().collect(),
            full_scan_at: self.read_at,
        });
        is_same
    }
}
