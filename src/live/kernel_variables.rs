//! Takes the sysctl files, and compares each variable's effective value with `/proc/sys`.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use futures::future::join_all;
use futures::join;

use super::kernel_value::comparable;
use super::result::CheckResult;
use crate::host::config::Placed;
use crate::host::service::Service;
use crate::host::{openrc, units};
use crate::model::{Event, EventKind, Gap, Reading, Remedy, Weight};
use crate::probe::dialect::sysctl::swap;
use crate::probe::has_wildcard;
use crate::probe::kernel::KernelVariables;
use crate::remote::bytes::quote;
use crate::remote::fs::file_name;

/// Writing one variable of a pair overwrites the other.
const PAIRS: [[&str; 2]; 4] = [
    ["vm.dirty_bytes", "vm.dirty_ratio"],
    ["vm.dirty_background_bytes", "vm.dirty_background_ratio"],
    ["vm.overcommit_kbytes", "vm.overcommit_ratio"],
    ["net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding"],
];

pub async fn check(service: &Service<'_>) -> CheckResult {
    let Some(rule) = &service.probe.live.kernel_variables else {
        return CheckResult::default();
    };
    // A file that could not be read is a gap already, and may override any other.
    if !service.config.complete {
        return CheckResult {
            covers: service.facts.files.iter().map(|f| f.path.clone()).collect(),
            ..CheckResult::default()
        };
    }
    let (order, link) = order(service, rule).await;
    let of_file = |path: &&str| {
        let path = path.to_string();
        (service.config.settings.iter()).filter(move |placed| *placed.file == *path)
    };
    let settings: Vec<&Placed> = order.iter().flat_map(of_file).collect();
    let mut winners = winners(service, &settings).await;
    winners.retain(|key, _| !rule.ignore.matches(key));
    let paths: Vec<String> = winners.keys().map(|key| path_of(key)).collect();
    let (stats, values, mounts) = join!(
        service.fs.lstat(&paths),
        join_all(paths.iter().map(|path| service.fs.read(path))),
        service.fs.read("/proc/1/mounts"),
    );
    let mounts = mounts.unwrap_or_default();

    let mut result = CheckResult::default();
    let (mut absent, mut fixed, mut hidden, mut yielded) = (vec![], vec![], vec![], vec![]);
    for (((key, placed), stat), running) in winners.iter().zip(stats).zip(values) {
        let key = key.as_str();
        let Some(stat) = stat.filter(|stat| stat.is_regular()) else {
            absent.push(key);
            continue;
        };
        let settable =
            stat.uid == 0 && stat.mode & 0o600 == 0o600 && !is_read_only(&mounts, &path_of(key));
        let Some(running) = running else {
            if settable { &mut hidden } else { &mut fixed }.push(key);
            continue;
        };
        let [running, disk] = comparable(key, &running, placed.setting.first());
        let secrets = &service.probe.secrets.listed();
        let shown = |value: &str| Some(service.host.redactor.value(key, value, secrets));
        let mut reading = Reading::new("kernel variables", key, shown(&running), shown(&disk));
        let shipped = placed.file.starts_with("/usr/lib/") || placed.file.starts_with("/lib/");
        let yields = shipped && (placed.setting.key != key || rule.yielding.matches(key));
        if running != disk && (!settable || yields) {
            if settable { &mut yielded } else { &mut fixed }.push(key);
            // This is not a divergence, but an expectation must still see the running value.
            reading.weight = Weight::Support;
            result.readings.push(reading);
            continue;
        }
        reading.source = Some(placed.file.to_string());
        reading.mutable = true;
        // OpenRC's own script applies the files. BusyBox's sysctl has no `--system`.
        reading.needs = service.facts.openrc.as_ref().map(|_| Remedy::Restart);
        let overridden = settings.iter().filter(|other| {
            other.setting.key == key
                && other.file != placed.file
                && comparable(key, &disk, other.setting.first())[1] != disk
        });
        for other in overridden {
            // `sysctl --system` would apply the linked file last, and so would not fix this.
            if let Some(unit) = rule
                .applied_by
                .as_ref()
                .filter(|_| link == Some(&*other.file) && service.host.system.has_systemd)
            {
                reading.needs = Some(Remedy::Manual);
                reading.command = Some(format!("systemctl restart {}", quote(unit)));
            }
            let marks = &service.probe.security;
            let secures = marks.high.matches(key) || marks.medium.matches(key);
            if secures && other.file.starts_with("/etc/") {
                let (loser, winner) = (&other.file, &placed.file);
                (result.warnings).push(format!("{key} in {loser} is overridden by {winner}"));
            }
        }
        result.readings.push(reading);
    }
    let skipped = [
        (absent, "this kernel does not have"),
        (fixed, "this host cannot set"),
        (yielded, "another program has taken over from the default"),
    ];
    for (keys, why) in skipped.iter().filter(|(keys, _)| !keys.is_empty()) {
        (result.notes).push(format!("skipped variables that {why}: {}", in_short(keys)));
    }
    if !hidden.is_empty() {
        let reason = format!("{} cannot be read", in_short(&hidden));
        result.gaps.push(match service.host.system.uid {
            0 => Gap::new(reason, "try to read it with `sysctl` on the host"),
            _ => Gap::privilege(reason),
        });
    }

    let last = rule.last.as_deref();
    let has_settings = |path: &&str| of_file(path).next().is_some();
    if let Some(last) = last.filter(has_settings)
        && link.is_none()
        && service.host.system.has_systemd
    {
        let text = format!("nothing links to {last}, so systemd will not apply it at boot");
        result.warnings.push(text);
    }
    let differing = || result.readings.iter().filter(|r| r.mutable && r.differs());
    // People know the linked file by its own name, so its change is listed as well.
    let by_link = link.is_some() && differing().any(|r| r.source.as_deref() == link);
    let paths = service.facts.files.iter().map(|file| file.path.clone());
    result.covers = paths.filter(|p| !(by_link && last == Some(p))).collect();
    if differing().next().is_some() {
        result.events.extend(last_applied(service, rule).await);
    }
    result
}

fn in_short(keys: &[&str]) -> String {
    match keys.split_at_checked(8) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => keys.join(", "),
    }
}

fn path_of(key: &str) -> String {
    format!("/proc/sys/{}", swap(key))
}

/// The files in the order in which they apply, and the one among them that links to `last`.
async fn order<'a>(
    service: &'a Service<'_>,
    rule: &'a KernelVariables,
) -> (Vec<&'a str>, Option<&'a str>) {
    let last = rule.last.as_deref();
    let mut by_name: BTreeMap<&str, &str> = BTreeMap::new();
    for pattern in &service.config.roots {
        let pattern = crate::probe::file_glob(pattern);
        let paths = service.facts.files.iter().map(|file| file.path.as_str());
        for path in paths.filter(|path| pattern.matches(path) && Some(*path) != last) {
            by_name.entry(file_name(path)).or_insert(path);
        }
    }
    let mut order: Vec<&str> = by_name.into_values().collect();
    let found = join_all(order.iter().chain(&last).map(|p| service.fs.resolve(p))).await;
    let target = found.get(order.len()).map(|file| &file.real);
    let mut pairs = order.iter().zip(&found);
    let link = pairs.find_map(|(path, file)| (Some(&file.real) == target).then_some(*path));
    if applies_by_folder(service).await {
        order.extend(last);
        let folders = ["/lib/", "/usr/", "/etc/sysctl.d/", "/etc/", "/run/"];
        order.sort_by_key(|path| folders.iter().position(|folder| path.starts_with(folder)));
        return (order, link);
    }
    order.extend(last.filter(|_| link.is_none()));
    (order, link)
}

/// Alpine's script applies one folder after another, where `sysctl --system` sorts all files by name.
async fn applies_by_folder(service: &Service<'_>) -> bool {
    let Some(own) = &service.facts.openrc else {
        return false;
    };
    let script = openrc::script_text(service.host, &own.name).await;
    script.is_some_and(|text| text.contains("/etc/sysctl.d/") && !text.contains("--system"))
}

/// The last setting of each variable. A pattern sets only those that no line names.
async fn winners<'a>(service: &Service<'_>, all: &[&'a Placed]) -> BTreeMap<String, &'a Placed> {
    let below_root = |placed: &&Placed| !swap(&placed.setting.key).split('/').any(|p| p == "..");
    let (patterns, named): (Vec<&Placed>, Vec<&Placed>) = (all.iter().copied())
        .filter(below_root)
        .partition(|placed| has_wildcard(&placed.setting.key));
    let matched = join_all(patterns.iter().map(|p| matches(service, &p.setting.key))).await;
    let mut winners = BTreeMap::new();
    for (placed, keys) in patterns.into_iter().zip(matched) {
        winners.extend(keys.into_iter().map(|key| (key, placed)));
    }
    for placed in named {
        let key = placed.setting.key.as_str();
        for other in PAIRS.iter().filter(|pair| pair.contains(&key)).flatten() {
            winners.remove(*other);
        }
        winners.insert(key.to_owned(), placed);
    }
    winners.retain(|_, placed| !placed.setting.values.is_empty());
    winners
}

async fn matches(service: &Service<'_>, pattern: &str) -> Vec<String> {
    let script = format!("(IFS=; p={}; printf '%s\\n' $p)", quote(&path_of(pattern)));
    let output = service.host.remote.repeatable(script).await;
    let paths = output.text.lines().filter(|path| !has_wildcard(path));
    paths
        .filter_map(|path| Some(swap(path.strip_prefix("/proc/sys/")?)))
        .collect()
}

/// Whether the innermost mount above `path` is read-only, as most of `/proc/sys` is in a container.
fn is_read_only(mounts: &str, path: &str) -> bool {
    let above = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ');
        let (point, options) = (fields.nth(1)?, fields.nth(1)?);
        let holds = std::path::Path::new(path).starts_with(point);
        holds.then_some((point.len(), options))
    });
    let innermost = above.max_by_key(|(length, _)| *length);
    innermost.is_some_and(|(_, options)| options.split(',').any(|option| option == "ro"))
}

async fn last_applied(service: &Service<'_>, rule: &KernelVariables) -> Option<Event> {
    let name = rule.applied_by.as_ref()?;
    // systemd makes this link again at each start, which tells a repeat scan that the unit has run.
    let invocation = [format!("/run/systemd/units/invocation:{name}")];
    let (units, _) = futures::join!(
        units::show(service.host, vec![units::exactly(name)]),
        service.host.fs.lstat(&invocation),
    );
    let units = units?;
    let is_it = |unit: &&units::Unit| unit.name() == name && unit.get("ActiveState") == "active";
    let unit = units.iter().find(is_it)?;
    let micros = unit.get("ExecMainStartTimestampMonotonic").parse().ok()?;
    Some(Event {
        kind: EventKind::Loaded,
        at: service.host.system.kernel_boot + TimeDelta::microseconds(micros),
        text: format!("systemd ran {name}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_mount_decides() {
        let mounts = "proc /proc proc rw 0 0\nproc /proc/sys proc ro,nosuid 0 0\n\
                      proc /proc/sys/net proc rw 0 0\n";
        assert!(is_read_only(mounts, "/proc/sys/vm/swappiness"));
        assert!(!is_read_only(mounts, "/proc/sys/net/ipv4/ip_forward"));
    }
}
