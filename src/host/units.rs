//! Takes patterns of unit names, and gives those units' properties from `systemctl show`.

use std::ops::Range;
use std::sync::Arc;

use chrono::{NaiveDateTime, TimeDelta};

use super::context::Host;
use super::process::Process;
use crate::model::{Time, UnitFacts};
use crate::probe::{Probe, has_wildcard};
use crate::remote::batch::{Batch, WHOLE};
use crate::remote::bytes::quote_all;

/// Takes the place of `NeedDaemonReload` when systemd says that of every unit, as it does after
/// `systemctl enable` without a reload.
pub const ALL_NEED_RELOAD: &str = "AllNeedDaemonReload";

#[derive(Debug, Clone, Default)]
pub struct Unit(Arc<Properties>);

/// The lines `NAME=VALUE` of one unit, and where each name and value is in them.
#[derive(Debug, Default)]
struct Properties {
    text: String,
    places: Vec<(Range<usize>, Range<usize>)>,
}

impl Unit {
    fn parse(text: &str) -> Self {
        let (mut places, mut start) = (Vec::with_capacity(32), 0);
        for line in text.split_inclusive('\n') {
            let end = start + line.trim_end_matches(['\r', '\n']).len();
            let equals = line.find('=').map(|at| start + at);
            places.extend(equals.map(|at| (start..at, at + 1..end)));
            start += line.len();
        }
        let text = text.to_owned();
        Self(Arc::new(Properties { text, places }))
    }

    pub fn all<'a>(&'a self, property: &str) -> impl Iterator<Item = &'a str> {
        let Properties { text, places } = &*self.0;
        let is_it =
            move |name: &Range<usize>| text.as_bytes()[name.clone()] == *property.as_bytes();
        let own = places.iter().filter(move |(name, _)| is_it(name));
        own.map(|(_, value)| &text[value.clone()])
    }

    pub fn get(&self, property: &str) -> &str {
        self.all(property).next().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.get("Id")
    }

    /// The unit's type, such as `service` or `timer`.
    pub fn kind(&self) -> &str {
        self.name().rsplit('.').next().unwrap_or_default()
    }

    /// The program and the command line of each command in a property such as `ExecStart`.
    pub fn commands(&self, property: &str) -> impl Iterator<Item = (&str, &str)> {
        self.all(property).filter_map(|command| {
            let (program, rest) = command.strip_prefix("{ path=")?.split_once(" ; argv[]=")?;
            Some((program, rest.rsplit_once(" ; ignore_errors=")?.0))
        })
    }

    /// The environment files as a unit file spells them, with a dash before an optional one.
    pub fn environment_files(&self) -> Vec<String> {
        let spell = |line: &str| {
            let (path, ignore) = line.rsplit_once(" (ignore_errors=")?;
            let dash = if ignore.starts_with("yes") { "-" } else { "" };
            Some(format!("{dash}{path}"))
        };
        // systemd 219 names this property in the singular.
        let lines = (self.all("EnvironmentFiles")).chain(self.all("EnvironmentFile"));
        lines.filter_map(spell).collect()
    }

    pub fn main_pid(&self) -> Option<u32> {
        self.get("MainPID").parse().ok().filter(|&pid| pid != 0)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.get("ActiveState"), "active" | "reloading")
            && self.get("SubState") != "exited"
    }

    /// A unit that is waiting to be restarted after a crash has failed too.
    pub fn has_failed(&self) -> bool {
        self.get("ActiveState") == "failed" || self.get("SubState").starts_with("auto-restart")
    }

    pub fn refuses_restart(&self) -> bool {
        self.get("RefuseManualStop") == "yes" || self.get("RefuseManualStart") == "yes"
    }

    pub fn is_in_transit(&self) -> bool {
        matches!(self.get("ActiveState"), "activating" | "deactivating") && !self.has_failed()
    }

    /// The collector's shell has `TZ=UTC0`, and every version of systemd can print this form.
    pub fn time(&self, property: &str) -> Option<Time> {
        let (_weekday, rest) = self.get(property).split_once(' ')?;
        let (time, _zone) = NaiveDateTime::parse_and_remainder(rest, "%Y-%m-%d %H:%M:%S").ok()?;
        Some(time.and_utc().into())
    }

    pub async fn facts(
        &self,
        host: &Host<'_>,
        probe: &Probe,
        process: Option<&Process>,
    ) -> UnitFacts {
        // Asking takes a second `systemctl`, and many of the system's own units have a socket.
        let matters = probe.live.listeners.is_some() || probe.apply.restart_under_socket;
        let triggers = self.get("TriggeredBy").split(' ');
        let sockets: Vec<String> = (triggers.filter(|name| matters && name.ends_with(".socket")))
            .map(exactly)
            .collect();
        let sockets = show(host, sockets).await.unwrap_or_default();
        let is_ours = |unit: &&Unit| self.get("TriggeredBy").split(' ').any(|n| n == unit.name());
        let socket = sockets
            .iter()
            .filter(is_ours)
            .find(|unit| unit.is_running());
        UnitFacts {
            name: self.name().to_owned(),
            failed: self.has_failed(),
            can_reload: self.get("CanReload") == "yes",
            refuses_restart: self.refuses_restart(),
            socket: socket.map(|unit| unit.name().to_owned()),
            started_at: self.time("ExecMainStartTimestamp"),
            clock_step_ms: process.and_then(|p| self.clock_step(host, p)).unwrap_or(0),
            active_at: self.time("ActiveEnterTimestamp"),
            stopped_at: self.time("InactiveEnterTimestamp"),
            needs_daemon_reload: self.get("NeedDaemonReload") == "yes",
        }
    }

    /// systemd noted the time of day at the start. Two other clocks say how long ago that was: one
    /// stands still in suspend, and the other may date from before systemd learned the pid. Only a
    /// step that both show is one.
    fn clock_step(&self, host: &Host<'_>, process: &Process) -> Option<i64> {
        let noted = self.time("ExecMainStartTimestamp")?;
        let micros: i64 = self.get("ExecMainStartTimestampMonotonic").parse().ok()?;
        let by_monotonic = host.system.kernel_boot + TimeDelta::microseconds(micros) - noted;
        let [a, b] = [by_monotonic, process.started - noted].map(|d| d.num_milliseconds());
        let step = if a.abs() < b.abs() { a } else { b };
        (a.signum() == b.signum() && step.abs() > 2000).then_some(step)
    }
}

/// A pattern for just this unit. Asking for a plain name would make systemd load the unit.
pub fn exactly(name: &str) -> String {
    match name.char_indices().last() {
        Some((at, last)) if last.is_ascii_alphabetic() => format!("{}[{last}]", &name[..at]),
        _ => name.to_owned(),
    }
}

/// The active and failed units that match, and maybe others; `None` if systemd does not answer.
pub async fn show(host: &Host<'_>, patterns: Vec<String>) -> Option<Vec<Unit>> {
    ask(host, Batch::Units, patterns).await
}

/// The services that run, have failed or are in between, and those of `also` that are active. Most
/// active ones only ran once at boot, and describing a unit costs systemd a millisecond.
pub async fn busy_services(host: &Host<'_>, also: Vec<String>) -> Option<Vec<Unit>> {
    let all = vec!["*.service".to_owned()];
    match also.iter().any(|name| has_wildcard(name)) {
        true => show(host, all).await,
        false => busy(host, also).await,
    }
}

/// As [`busy_services`]. Patterns in `also` match only units that are busy or wait for a trigger.
pub async fn busy(host: &Host<'_>, also: Vec<String>) -> Option<Vec<Unit>> {
    let all = vec!["*.service".to_owned()];
    ask(host, Batch::BusyUnits, [all, also].concat()).await
}

/// Every property of those of these units that systemd has loaded, active or not.
pub async fn describe(host: &Host<'_>, names: &[&str]) -> Option<Vec<Unit>> {
    if names.is_empty() {
        return Some(Vec::new());
    }
    // In a pattern a backslash escapes the next character.
    let patterns = names.iter().map(|name| exactly(&name.replace('\\', "?")));
    let patterns = quote_all(&patterns.collect::<Vec<_>>());
    let script = format!("systemctl show --all -- {patterns} init.scope");
    read(&host.remote.script(script).await.text)
}

async fn ask(host: &Host<'_>, batch: Batch, words: Vec<String>) -> Option<Vec<Unit>> {
    if !host.system.has_systemd || words.is_empty() {
        return Some(Vec::new());
    }
    let answers = host.remote.batch(&host.fs.view, batch, words).await;
    read(answers.get(WHOLE)?)
}

/// `init.scope` is always asked for too, so an answer without it is incomplete.
fn read(text: &str) -> Option<Vec<Unit>> {
    let mut units = Vec::from_iter(text.split("\n\n").map(Unit::parse));
    let at = units.iter().position(|unit| unit.name() == "init.scope")?;
    if units.remove(at).get("NeedDaemonReload") == "yes" {
        let renamed = format!("\n{ALL_NEED_RELOAD}=");
        for unit in &mut units {
            let text = format!("\n{}", unit.0.text);
            *unit = Unit::parse(&text.replace("\nNeedDaemonReload=", &renamed));
        }
    }
    units.sort_by(|a, b| a.name().cmp(b.name()));
    units.dedup_by(|a, b| a.name() == b.name());
    Some(units)
}
