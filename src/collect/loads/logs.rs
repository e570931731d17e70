//! Takes a service, and gives events from the end of the journal and of its own log files.

use std::collections::HashSet;

use chrono::{FixedOffset, NaiveDateTime, TimeDelta};
use futures::future::join_all;
use futures::join;
use serde_json::Value;

use super::failure;
use crate::host::container::Container;
use crate::host::container_log::{self, Request};
use crate::host::journal::{self, entries};
use crate::host::service::Service;
use crate::model::LOGGED;
use crate::model::{Event, EventKind, Time};
use crate::probe::Pattern;
use crate::probe::schema::{Log, LogFile};
use crate::remote::batch::{Batch, WHOLE};
use crate::remote::bytes::quote;
use crate::remote::view::READ;

const STARTED: &str = "39f53479d3a045ac8e11786248231fbf";
const RELOADED: &str = "7b05ebc668384222baa8881179cfda54";
const STOPPED: [&str; 3] = [
    "9d1aaa27d60140bd96365438aad20286",
    "7ad2d189f7e94e70a38c781354912448",
    "d9b373ed55a64feb8242e02dbe79a49c",
];
const SIGNALS: [(&str, u32); 3] = [("HUP", 1), ("USR1", 10), ("USR2", 12)];
const TAIL_BYTES: usize = 4 << 20;

/// What systemd did to the unit in this boot.
pub async fn of_unit(service: &Service<'_>) -> Vec<Event> {
    let (host, Some(unit)) = (service.host, &service.unit) else {
        return Vec::new();
    };
    let name = unit.name();
    let answers = host
        .remote
        .batch(&host.fs.view, Batch::UnitJournal, vec![name.to_owned()]);
    let answers = answers.await;
    let event = |(at, entry): (Time, Value)| {
        let result = entry["JOB_RESULT"].as_str().or(entry["RESULT"].as_str());
        let done = result.is_none_or(|result| result == "done");
        let (kind, text) = match (entry["UNIT"].as_str(), entry["MESSAGE_ID"].as_str()) {
            (None, _) => (
                EventKind::DaemonReload,
                "systemd reloaded its unit files".into(),
            ),
            (Some(other), _) if other != name => return None,
            (_, Some(STARTED)) if done => (EventKind::Started, format!("systemd started {name}")),
            (_, Some(RELOADED)) if done => {
                (EventKind::ReloadSent, format!("systemd reloaded {name}"))
            }
            (_, Some(RELOADED)) => (
                EventKind::ReloadFailed,
                format!("a reload of {name} failed"),
            ),
            (_, Some(id)) if id == STOPPED[0] && entry["JOB_TYPE"] == "restart" => {
                (EventKind::Restarting, format!("{name} stopped to restart"))
            }
            (_, Some(id)) if STOPPED.contains(&id) => {
                (EventKind::Stopped, format!("{name} stopped"))
            }
            _ => return None,
        };
        Some(Event { kind, at, text })
    };
    let text = answers.get(WHOLE).map_or("", String::as_str);
    let entries = Vec::from_iter(entries(text));
    let steps = set_back(&entries);
    let mut events = Vec::from_iter(entries.into_iter().filter_map(event));
    explain_failed_reload(service, name, &mut events).await;
    events.extend(steps);
    events
}

/// If the last thing that systemd did to the unit was a reload that failed, adds the logged cause.
async fn explain_failed_reload(service: &Service<'_>, unit: &str, events: &mut [Event]) {
    let mut own = events.iter_mut().rev();
    let is_own = |event: &&mut Event| event.kind != EventKind::DaemonReload;
    let Some(failed) = own.find(is_own) else {
        return;
    };
    if failed.kind == EventKind::ReloadFailed {
        let (host, probe) = (service.host, service.probe);
        if let Some(error) = failure::error_before(host, probe, unit, failed.at).await {
            failed.text = format!("{}, and {error}", failed.text);
        }
    }
}

/// A time that is counted from the boot, as early as a log may have written it. The clock may have
/// been set forward since.
fn as_logged(service: &Service<'_>, counted: Time) -> Time {
    let step = service.facts.unit.as_ref().map_or(0, |it| it.clock_step_ms);
    Time::from_millis(counted.millis() - step.max(0))
}

/// The signals and commands through the engine that may have made the service load its config. The
/// first process of a container ignores a signal for which it has no handler.
pub async fn of_container(service: &Service<'_>, container: &Container) -> Vec<Event> {
    let (host, pid) = (service.host, service.process.pid);
    let name = match &service.probe.apply.signal {
        None if service.probe.is_general() => "HUP",
        signal => signal.as_deref().unwrap_or_default(),
    };
    let number = SIGNALS.iter().find(|(known, _)| *known == name);
    let is_main = container
        .main_task(host)
        .is_some_and(|task| task.pid == pid);
    if !is_main {
        return Vec::new();
    }
    let status = host.fs.read(&format!("/proc/{pid}/status")).await;
    let mut lines = status.iter().flat_map(|status| status.lines());
    let caught =
        lines.find_map(|line| u64::from_str_radix(line.strip_prefix("SigCgt:")?.trim(), 16).ok());
    let number = number.map(|(_, number)| *number);
    let number = number.filter(|number| caught.is_some_and(|mask| mask >> (number - 1) & 1 == 1));
    let event = |(at, request)| {
        let what = match request {
            _ if at <= service.process.started => return None,
            Request::Signal(sent) if number.is_some() && sent.or(number) == number => {
                "sent it a signal"
            }
            Request::Signal(_) => return None,
            Request::Reload => "ran a reload command in it",
        };
        Some(Event {
            kind: EventKind::ReloadSent,
            at,
            text: format!("{} {what}", container.client.engine.program()),
        })
    };
    let requests = container_log::requests(host, container).await;
    requests.into_iter().filter_map(event).collect()
}

/// Finds where the clock was set back, by comparing each entry's time with its time since boot. A
/// suspend or a step forward only increases the difference between the two.
fn set_back(entries: &[(Time, Value)]) -> Vec<Event> {
    let both = entries.iter().filter_map(|(at, entry)| {
        let micros: i64 = entry["__MONOTONIC_TIMESTAMP"].as_str()?.parse().ok()?;
        Some((*at, TimeDelta::microseconds(micros)))
    });
    let step = |pair: &[(Time, TimeDelta)]| {
        let unstepped = pair[0].0 + (pair[1].1 - pair[0].1);
        let ends = [
            (EventKind::ClockSetBack, unstepped),
            (EventKind::ClockSetBackTo, pair[1].0),
        ];
        (unstepped - pair[1].0 > TimeDelta::seconds(2)).then_some(ends)
    };
    let event = |(kind, at)| {
        let text = "the clock was set back".into();
        Event { kind, at, text }
    };
    let both = Vec::from_iter(both);
    let steps = both.windows(2).filter_map(step);
    steps.flatten().map(event).collect()
}

/// What the process logged, and the refusals that earlier processes logged in this boot.
pub async fn of_process(service: &Service<'_>) -> Vec<Event> {
    let Some(log) = &service.probe.log else {
        return Vec::new();
    };
    let journal = async {
        if let Some(container) = service.container {
            return container_log::messages(service.host, container).await;
        }
        if !service.host.system.has_systemd {
            return Vec::new();
        }
        journal::messages(service.host, &format!("_PID={}", service.process.pid)).await
    };
    let file = async {
        match &log.file {
            Some(file) => tail(service, file).await,
            None => Vec::new(),
        }
    };
    let (journal, file) = join!(journal, file);
    let booted = as_logged(service, service.host.system.identity.booted_at);
    let lines = journal
        .into_iter()
        .chain(file)
        .filter(|(at, _)| at.millis() / 1000 >= booted.millis() / 1000);
    let mut named = HashSet::new();
    let mut events: Vec<Event> = lines
        .filter(|(at, line)| !names_an_old_file(service, log, *at, line, &mut named))
        .filter_map(|(at, line)| classify(service, log, at, &line))
        .collect();
    // Some services log the end of a load even when it failed, just before the failure.
    let refusals = events.iter().filter(|e| e.kind == EventKind::Refused);
    let refusals: Vec<i64> = refusals.map(|event| event.at.millis()).collect();
    let failed = |e: &Event| {
        refusals
            .iter()
            .any(|at| (0..100).contains(&(at - e.at.millis())))
    };
    events.retain(|event| event.kind != EventKind::Loaded || !failed(event));
    events
}

/// Whether a `loaded` line is about a file that the service already had, so that it shows no load.
/// `named` keeps the files of earlier lines.
fn names_an_old_file(
    service: &Service<'_>,
    log: &Log,
    at: Time,
    line: &str,
    named: &mut HashSet<String>,
) -> bool {
    let Some(groups) = log.loaded.as_ref().and_then(|p| p.captures(line)) else {
        return false;
    };
    let added = groups.name("added");
    let Some(path) = added.or(groups.name("changed")).map(|path| path.as_str()) else {
        return false;
    };
    let is_first = named.insert(path.to_owned());
    let drop_ins = format!("/{}.d/", crate::remote::fs::file_name(path));
    let files = service.facts.files.iter();
    let own = files.filter(|file| file.path == path || file.path.contains(&drop_ins));
    let folders = service.facts.folders.iter();
    let folders = folders.filter(|folder| format!("{}/", folder.path).ends_with(&drop_ins));
    let mut changes = (own.filter_map(|file| service.changed_at(&file.path)))
        .chain(folders.map(|folder| folder.times.mtime));
    let started = as_logged(service, service.process.started);
    let changed = changes.any(|time| started < time && time <= at);
    !changed || (added.is_some() && !is_first)
}

fn classify(service: &Service<'_>, log: &Log, at: Time, line: &str) -> Option<Event> {
    let pid = service.process.own_pid.to_string();
    let earlier = at.millis() / 1000 < as_logged(service, service.process.started).millis() / 1000;
    let matched = |pattern: &Option<Pattern>| {
        let found = pattern.as_ref()?.captures(line)?;
        let ours = found
            .name("pid")
            .is_none_or(|logged| logged.as_str() == pid);
        (ours || earlier).then(|| found.name("text").map_or(line, |text| text.as_str()))
    };
    let refusal = match log.needs_restart.as_ref().is_some_and(|p| p.is_match(line)) {
        true => EventKind::RefusedUntilRestart,
        false => EventKind::Refused,
    };
    let kinds = [
        (refusal, &log.refused),
        (EventKind::Loaded, &log.loaded),
        (EventKind::WorkerDied, &log.child_died),
    ];
    let (kind, text) = kinds
        .into_iter()
        .find_map(|(kind, p)| Some((kind, matched(p)?)))?;
    if earlier && kind != refusal {
        return None;
    }
    let text = format!("{LOGGED}{}", service.host.redactor.message(text));
    Some(Event { kind, at, text })
}

/// The matching lines near the end of each log, and of its last rotation.
async fn tail(service: &Service<'_>, rule: &LogFile) -> Vec<(Time, String)> {
    let named = rule.setting.iter().flat_map(|key| service.config.all(key));
    let named = named.filter(|placed| placed.setting.scope == 0);
    let paths: Vec<String> = (named.map(|placed| placed.setting.first().to_owned()))
        .chain(rule.paths.iter().filter_map(|path| service.fill(path)))
        .map(|path| service.absolute(&path))
        .flat_map(|path| [format!("{path}.1"), path])
        .collect();
    let (fs, remote) = (&service.fs, service.host.remote);
    let is_fresh = |stat: &crate::remote::stat::Stat| {
        stat.is_regular()
            && stat.size > 0
            && stat.times.mtime >= as_logged(service, service.host.system.identity.booted_at)
    };
    let found = join_all(paths.iter().map(|path| fs.resolve(path))).await;
    let mut files: Vec<String> = (found.iter().filter(|file| {
        file.stat()
            .is_some_and(|it| is_fresh(it) && !fs.view.denies(it, READ))
    }))
    .map(|file| quote(&format!("{}{}", fs.view.prefix(), file.real)))
    .collect();
    files.dedup();
    if files.is_empty() {
        return Vec::new();
    }
    let texts: String = rule
        .containing
        .iter()
        .map(|t| format!(" -e {}", quote(t)))
        .collect();
    let script = format!(
        "(unset TZ; date +%z); tail -c {TAIL_BYTES} -- {} | grep -aF{texts} | tail -n 200",
        files.join(" ")
    );
    let output = remote.repeatable(fs.view.enter(&script)).await;
    let mut lines = output.text.lines();
    let Some(zone) = lines
        .next()
        .and_then(|zone| zone.parse::<FixedOffset>().ok())
    else {
        return Vec::new();
    };
    let dated = |line: &str| {
        let (local, _) = NaiveDateTime::parse_and_remainder(line, &rule.time_format).ok()?;
        Some((
            local.and_local_timezone(zone).single()?.into(),
            line.to_owned(),
        ))
    };
    lines.filter_map(dated).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_step_back_shows_between_journal_entries() {
        let entry = |(real, counted): (i64, i64)| {
            format!(
                r#"{{"__REALTIME_TIMESTAMP":"{real}000000","__MONOTONIC_TIMESTAMP":"{counted}000000"}}"#
            )
        };
        let text = [(1000, 10), (1010, 20), (5000, 30), (4700, 130)].map(entry);
        let steps = set_back(&Vec::from_iter(entries(&text.join("\n"))));
        assert_eq!(
            Vec::from_iter(steps.iter().map(|e| e.at.millis())),
            [5_100_000, 4_700_000]
        );
    }
}
