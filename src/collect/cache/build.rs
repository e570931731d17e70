//! Takes the facts that a scan has read and the trace of what they depend on, and gives the cache.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::check::system_hash;
use super::processes::Processes;
use super::units::UnitStates;
use super::{CachedProbe, FactCache};
use crate::host::context::Host;
use crate::model::{Facts, ServiceFacts, Time};
use crate::probe::Probe;
use crate::remote::revalidate::Revalidation;
use crate::remote::trace::{Dependencies, Matters, Trace};

/// How long a service may take to log that it has refused a change.
const REFUSAL_DELAY: TimeDelta = TimeDelta::seconds(30);

impl FactCache {
    /// The cache after the whole host was read. `None` if no later scan could use it.
    pub(in crate::collect) fn new(
        (host, units): (&Host<'_>, UnitStates),
        facts: &Facts,
        mut trace: Trace,
    ) -> Option<Self> {
        let shared = trace.by_probe.remove(&None).unwrap_or_default();
        let mut parts = facts.state.iter().flat_map(|state| state.parts.values());
        if !facts.gaps.is_empty() || parts.any(|part| !part.gaps.is_empty()) {
            return None;
        }
        let names = facts.services.iter();
        let names = names.map(|it| (it.probe.clone(), it.instance.clone()));
        let mut cache = Self {
            read_at: facts.now,
            kernel_boot: host.system.kernel_boot,
            system: system_hash(host, units),
            shared: Revalidation::new(&shared, Matters::Always, host.key)?,
            services: names.collect(),
            probes: BTreeMap::new(),
            notes: Vec::new(),
            stopped_units: Vec::new(),
            state: facts.state.clone(),
            reusable: Vec::new(),
            is_new: true,
        };
        cache.update((host, units), facts, trace, &BTreeSet::new());
        Some(cache)
    }

    /// Replaces what it holds of the probes that were read again, which are those not in `valid`.
    pub(in crate::collect) fn update(
        &mut self,
        (host, units): (&Host<'_>, UnitStates),
        facts: &Facts,
        mut trace: Trace,
        valid: &BTreeSet<String>,
    ) {
        for probe in host.probes.own.probes() {
            if valid.contains(&probe.name) {
                continue;
            }
            let own = trace.by_probe.remove(&Some(probe.name.as_str().into()));
            let own = own.unwrap_or_default();
            let new = CachedProbe::new((host, units), probe, facts, &own);
            let new = new.filter(|_| facts.gaps.is_empty());
            if new.is_none() {
                tracing::debug!("the facts of {} cannot be cached", probe.name);
            }
            let old = self.probes.remove(&probe.name);
            self.is_new |= old.is_some() || new.is_some();
            self.probes.extend(new.map(|it| (probe.name.clone(), it)));
        }
        self.is_new |= self.notes != facts.notes || self.stopped_units != facts.stopped_units;
        self.notes.clone_from(&facts.notes);
        self.stopped_units.clone_from(&facts.stopped_units);
    }
}

impl CachedProbe {
    fn new(
        (host, units): (&Host<'_>, UnitStates),
        probe: &Probe,
        facts: &Facts,
        dependencies: &Dependencies,
    ) -> Option<Self> {
        let services = facts.services.iter().filter(|it| it.probe == probe.name);
        let code = facts.code.iter().find(|it| it.probe == probe.name);
        if !services.clone().all(can_be_reused) || code.is_some_and(|it| !it.gaps.is_empty()) {
            return None;
        }
        Some(Self {
            inputs: Revalidation::new(dependencies, Matters::Always, host.key)?,
            evidence: Revalidation::new(dependencies, Matters::WhileOpen, host.key),
            settled_at: (services.filter_map(settled_at).max()).unwrap_or_default(),
            read_with: dependencies.read_with.clone(),
            processes: Processes::new((host, units), probe, &facts.services, code),
            code: code.cloned(),
        })
    }
}

/// `None` if the service has had no change to load since its start.
fn settled_at(service: &ServiceFacts) -> Option<Time> {
    let changed = service.last_change();
    let events = service.events.iter().map(|event| event.at);
    (changed > service.process.as_ref()?.started_at)
        .then(|| events.fold(changed, Time::max) + REFUSAL_DELAY)
}

/// Each of these states can end without a change to any file or process that the cache knows.
fn can_be_reused(service: &ServiceFacts) -> bool {
    let (unit, dump) = (service.unit.as_ref(), service.dump.as_ref());
    service.gaps.is_empty()
        && service.container.is_none()
        && unit.is_none_or(|it| !it.failed && !it.needs_daemon_reload)
        && dump.is_none_or(|it| it.accepted != Some(false))
}
