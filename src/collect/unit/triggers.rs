//! Takes the active timers, path units and sockets, and the idle services that they start. Gives
//! facts for those whose files changed since boot, since no process shows what they have loaded.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{dated, files, loaded, sockets};
use crate::host::context::Host;
use crate::host::files::{Gathered, Reader};
use crate::host::units::{self, Unit};
use crate::model::{Gap, Reading, Remedy, ServiceFacts, Time, UnitFacts, Weight};
use crate::probe::Probe;
use crate::remote::fs::file_name;
use crate::text::shell_word;

/// systemd makes this folder again at each `daemon-reload`.
const GENERATED: &str = "/run/systemd/generator";
/// More changed units than this are left unknown.
const MAX_UNITS: usize = 200;

/// The probe that takes every unit, and the units that are busy or wait for their trigger.
pub struct Active<'a> {
    probe: &'a Probe,
    units: Vec<Unit>,
}

/// Asks in the same `systemctl` call that lists the services.
pub async fn list<'a>(host: &Host<'_>, probes: &[&'a Probe]) -> Option<Active<'a>> {
    let probe = probes.iter().find(|probe| probe.takes_every_unit())?;
    let patterns = ["*.timer", "*.path", "*.socket"].map(str::to_owned);
    let units = units::busy(host, patterns.into()).await?;
    Some(Active { probe, units })
}

pub async fn collect(host: &Host<'_>, active: Option<&Active<'_>>) -> Vec<ServiceFacts> {
    let Some(active) = active else {
        return Vec::new();
    };
    let triggers = active.units.iter().filter(|unit| unit.is_running());
    let triggers = triggers.filter(|unit| matches!(unit.kind(), "timer" | "path" | "socket"));
    let names = triggers.flat_map(|unit| [unit.name()].into_iter().chain(service_of(unit)));
    let is_judged = |name: &str| name.ends_with(".service") && active.running(name).is_some();
    let names: BTreeSet<&str> = names.filter(|name| !is_judged(name)).collect();
    let (changed, generated) = futures::join!(
        join_all(names.iter().map(|name| has_changed(host, name))),
        host.fs.resolve(GENERATED),
    );
    let changed = names.into_iter().zip(changed);
    let changed: Vec<&str> = (changed.filter_map(|(name, yes)| yes.then_some(name))).collect();
    let (shown, rest) = changed.split_at(changed.len().min(MAX_UNITS));
    let Some(described) = units::describe(host, shown).await else {
        return changed.iter().map(|name| active.unknown(name)).collect();
    };
    let reloaded = generated.stat().map(|stat| stat.times.mtime);
    let all = join_all(
        described
            .iter()
            .map(|unit| of_unit(host, active, unit, reloaded)),
    )
    .await;
    let rest = rest.iter().map(|name| active.unknown(name));
    all.into_iter().flatten().chain(rest).collect()
}

/// Adds these facts to the host's. A socket's readings go to the service that holds it.
pub fn merge(host: &Host<'_>, services: &mut Vec<ServiceFacts>, found: Vec<ServiceFacts>) {
    for mut facts in found {
        let is_same = |service: &&mut ServiceFacts| {
            let unit = service.unit.as_ref();
            unit.is_some_and(|unit| unit.name == facts.instance && !unit.failed)
        };
        match services.iter_mut().find(is_same) {
            Some(service) => {
                (host.remote).record_read_together(&service.probe, &facts.probe);
                service.readings.append(&mut facts.readings);
                service.gaps.append(&mut facts.gaps);
            }
            None => services.push(facts),
        }
    }
}

impl Active<'_> {
    fn running(&self, name: &str) -> Option<&Unit> {
        (self.units.iter()).find(|unit| unit.name() == name && unit.is_running())
    }

    fn facts(&self, name: &str, readings: Vec<Reading>, gaps: Vec<Gap>) -> ServiceFacts {
        ServiceFacts {
            probe: self.probe.name.clone(),
            instance: name.to_owned(),
            unit: Some(UnitFacts {
                name: name.to_owned(),
                ..UnitFacts::default()
            }),
            readings,
            gaps,
            ..ServiceFacts::default()
        }
    }

    fn unknown(&self, name: &str) -> ServiceFacts {
        let reason = format!("{name} has changed, and was not compared with what systemd loaded");
        let gap = Gap::new(reason, "see what `systemctl status` says about it");
        self.facts(name, Vec::new(), vec![gap])
    }
}

/// The service that a unit starts. A socket with `Accept=yes` has none, but one per connection.
fn service_of(trigger: &Unit) -> Option<&str> {
    let mut names = trigger.get("Triggers").split(' ');
    names.find(|name| name.ends_with(".service") && trigger.get("Accept") != "yes")
}

/// Whether a file of the unit has changed since boot, or all of them are gone.
async fn has_changed(host: &Host<'_>, name: &str) -> bool {
    let booted = host.system.identity.booted_at;
    let names = [Some(name.to_owned()), files::template(name)];
    let paths = names.iter().flatten().flat_map(|n| files::likely_paths(n));
    let times = join_all(paths.map(async |path| {
        let found = host.fs.resolve(&path).await;
        let mut time = dated::last_change(&host.fs, &found);
        if found.stat()?.is_folder() {
            let entries = host.fs.list(&found.real).await.unwrap_or_default();
            time = time.max(entries.values().map(|stat| stat.times.ctime).max());
        }
        time
    }))
    .await;
    (times.into_iter().flatten().max()).is_none_or(|last| last >= booted)
}

async fn of_unit(
    host: &Host<'_>,
    active: &Active<'_>,
    unit: &Unit,
    reloaded: Option<Time>,
) -> Option<ServiceFacts> {
    let reader = Reader::of_host(host, active.probe);
    let definition = files::definition(&reader, unit, &mut Gathered::default()).await;
    let section = format!(
        "{}{}",
        unit.kind().get(..1)?.to_uppercase(),
        &unit.kind()[1..]
    );
    let is_socket = unit.kind() == "socket";
    let owner = service_of(unit)
        .filter(|_| is_socket)
        .unwrap_or(unit.name());
    let Some((own, general)) = definition.section(&section).zip(definition.section("Unit")) else {
        return definition.is_complete.then(|| active.unknown(unit.name()));
    };
    let mut changes: Vec<(Time, &str)> = (definition.files.iter())
        .filter_map(|f| Some((dated::last_change(&host.fs, &f.resolved)?, &*f.facts.path)))
        .collect();
    changes.sort();
    let newest = *changes.last()?;
    let is_newer = reloaded.is_some_and(|reloaded| newest.0 > reloaded);
    // After `systemctl enable` without a reload, systemd says that every unit needs one.
    let needs_reload = unit.get("NeedDaemonReload") == "yes";
    let is_flagged = needs_reload || (unit.get(units::ALL_NEED_RELOAD) == "yes" && is_newer);

    let has_file = definition.files.first()?.facts.times.is_some();
    let [running, disk] = [true, has_file].map(|present| present.then(|| "present".to_owned()));
    let mut readings = vec![Reading::new("systemd", "unit file", running, disk)];
    // The settings of a removed drop-in are not known, so they cannot all be compared.
    let removed = definition.files.iter().skip(1);
    readings.extend(
        removed
            .filter(|f| f.facts.times.is_none())
            .map(|file| Reading {
                source: Some(file.facts.path.clone()),
                ..Reading::new("systemd", "drop-in", Some("present".into()), None)
            }),
    );
    // NeedDaemonReload misses a drop-in in a new folder.
    let is_loaded = |path: &str| {
        unit.get("DropInPaths")
            .contains(&format!("/{}", file_name(path)))
    };
    let has_settings = |path: &&String| own.iter().chain(&general).any(|s| s.file == **path);
    let added = (definition.drop_ins.iter().filter(has_settings)).filter(|path| !is_loaded(path));
    readings.extend(added.map(|path| Reading {
        source: Some(path.clone()),
        ..Reading::new("systemd", "drop-in", None, Some("present".into()))
    }));
    if is_flagged || is_newer {
        readings.extend(loaded::readings(host, unit, &own, &general).await);
    }
    readings.retain(|r| !r.differs() || is_flagged || (is_newer && r.weight == Weight::Proof));
    let mut gaps = Vec::new();
    let service = active.running(owner).filter(|_| owner != unit.name());
    if is_socket {
        match sockets::readings(host, unit, &own, service.and_then(Unit::main_pid)).await {
            Ok(open) => readings.extend(open),
            Err(gap) => gaps.push(gap),
        }
    }
    if readings
        .iter()
        .any(|r| r.differs() && r.weight == Weight::Proof)
    {
        readings.retain(|reading| reading.weight == Weight::Proof);
    }
    let [name, service_name] = [unit.name(), owner].map(shell_word);
    let (needs, then) = match (is_socket, service) {
        (true, Some(_)) => {
            let both = format!("{name} {service_name}");
            let restart = format!(" && systemctl stop {both} && systemctl start {both}");
            (Remedy::Restart, restart)
        }
        (true, None) => (Remedy::Manual, format!(" && systemctl restart {name}")),
        (false, _) => (Remedy::Manual, String::new()),
    };
    let since = match is_flagged || is_newer {
        true => reloaded.unwrap_or(newest.0),
        false => newest.0,
    };
    for reading in &mut readings {
        let is_source =
            |(at, path): &&(Time, &str)| reading.source.as_deref() == Some(path) && *at >= since;
        let (at, path) = *changes.iter().find(is_source).unwrap_or(&newest);
        (reading.source, reading.changed_at) = (Some(path.to_owned()), Some(at));
        reading.needs = Some(needs);
        reading.command = Some(format!("systemctl daemon-reload{then}"));
    }
    Some(active.facts(owner, readings, gaps))
}
