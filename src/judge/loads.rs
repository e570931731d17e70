//! Takes a service's events, and gives the times at which it loaded its config or refused to.

use chrono::TimeDelta;

use crate::model::{Event, EventKind, LastKnownService, Role, ServiceFacts, Time};
use crate::probe::Probe;

/// A process's start is known to about 10 ms, so a change this soon after a load counts as loaded.
pub const SLACK: TimeDelta = TimeDelta::milliseconds(20);
/// Logs may have only whole seconds.
const LOG_STEP: TimeDelta = TimeDelta::milliseconds(999);

/// How long a load usually takes at most, until the old workers have been told to stop.
const LOAD_TIME: TimeDelta = TimeDelta::seconds(5);

/// One run of the service in this boot, from start to stop.
#[derive(Debug, Clone)]
pub struct Run {
    pub start: Time,
    /// The reloads known to have worked, in order.
    pub reloads: Vec<Time>,
    pub stop: Option<Time>,
}

#[derive(Debug, Clone)]
pub struct Loads<'a> {
    pub started: Time,
    /// When systemd read the unit for this run. It is before `started` if the process replaced an
    /// earlier main process and inherited its environment and limits. For a container
    /// it is the time when the container was made.
    pub launched: Time,
    /// The last successful load.
    pub loaded: Time,
    /// The evidence for that load, or `None` if the last load was the start.
    pub load_evidence: Option<&'a Event>,
    /// That evidence is a worker which started at about the time of a recorded good reload.
    was_asked_for: bool,
    /// A worker that replaced one that died. Its start is not evidence of a load.
    pub respawn: Option<&'a Event>,
    /// The first worker that started after the oldest, and is not known to have replaced a dead one.
    pub newer_worker: Option<&'a Event>,
    /// The runs in this boot, oldest first. The last is the current one.
    pub runs: Vec<Run>,
    events: &'a [Event],
}

pub fn is_refusal(event: &Event) -> bool {
    use EventKind::{Refused, RefusedUntilRestart, ReloadFailed};
    matches!(event.kind, Refused | RefusedUntilRestart | ReloadFailed)
}

impl<'a> Loads<'a> {
    pub fn from_events(facts: &'a ServiceFacts, probe: &Probe, started: Time) -> Self {
        let events = &facts.events[..];
        let of = |kind: EventKind| events.iter().filter(move |event| event.kind == kind);
        let replaces_one = |worker: &Event| {
            let span = worker.at - TimeDelta::seconds(2)..=worker.at + SLACK;
            of(EventKind::WorkerDied).any(|died| span.contains(&died.at))
        };
        let (respawns, workers): (Vec<_>, Vec<_>) =
            of(EventKind::WorkerStarted).partition(|worker| replaces_one(worker));
        // nginx retries a port that is in use for some seconds before it gives up.
        let refused = |sent: &Event| {
            let span = sent.at - LOG_STEP..=sent.at + TimeDelta::seconds(3);
            let logged =
                |event: &&Event| is_refusal(event) && event.kind != EventKind::ReloadFailed;
            events
                .iter()
                .filter(logged)
                .any(|event| span.contains(&event.at))
        };
        let trusted = probe.loaded.unit_reload && probe.apply.reload != Some(false);
        let sent: Vec<&Event> = of(EventKind::ReloadSent)
            .filter(|s| trusted && !refused(s))
            .collect();
        let applied = of(EventKind::Started)
            .chain(of(EventKind::ReloadSent))
            .filter(|_| probe.is_kernel());
        let direct: Vec<&Event> = of(EventKind::Loaded)
            .chain(workers)
            .chain(applied)
            .collect();
        let latest = |among: &[&'a Event]| {
            among
                .iter()
                .copied()
                .filter(|e| e.at >= started - SLACK)
                .max_by_key(|e| e.at)
        };
        let load_evidence = latest(&direct).or(latest(&sent));
        let loaded = load_evidence.map_or(started, |event| event.at.max(started));

        let mut reloads: Vec<Time> = sent.iter().chain(&direct).map(|event| event.at).collect();
        reloads.sort();
        let between = |from: Time, to: Time| -> Vec<Time> {
            reloads
                .iter()
                .copied()
                .filter(|at| *at > from && *at <= to)
                .collect()
        };
        let mut runs = Vec::new();
        let starts: Vec<Time> = of(EventKind::Started).map(|event| event.at).collect();
        for (n, &start) in starts.iter().enumerate() {
            let next = starts.get(n + 1).map_or(started, |&next| next.min(started));
            let stops = events
                .iter()
                .filter(|e| matches!(e.kind, EventKind::Stopped | EventKind::Restarting));
            let mut stops = stops.map(|event| event.at);
            if let Some(stop) = stops.find(|at| *at >= start && *at <= next + SLACK) {
                let reloads = between(start, stop);
                runs.push(Run {
                    start,
                    reloads,
                    stop: Some(stop),
                });
            }
        }
        runs.push(Run {
            start: started,
            reloads: between(started, loaded),
            stop: None,
        });
        let unit = facts.unit.as_ref().filter(|unit| unit.clock_step_ms == 0);
        let active = unit
            .and_then(|unit| unit.active_at)
            .or(facts.openrc.as_ref().map(|own| own.started_at))
            .map(|at| at + TimeDelta::seconds(1));
        Self {
            started,
            launched: (active.filter(|at| *at + TimeDelta::seconds(1) < started))
                .or(facts.container.as_ref().and_then(|it| it.created_at))
                .unwrap_or(started),
            loaded,
            load_evidence,
            was_asked_for: load_evidence.is_some_and(|it| it.kind == EventKind::WorkerStarted)
                && sent.iter().any(|it| (it.at - loaded).abs() <= LOAD_TIME),
            respawn: respawns.first().copied(),
            newer_worker: of(EventKind::NewerWorkerStarted)
                .find(|worker| worker.at > loaded && !replaces_one(worker)),
            runs,
            events,
        }
    }

    /// Whether the last scan found the service stale, and did not know of the last load. Only a
    /// stale service has `loaded_at`.
    pub fn is_new_to(&self, prior: &LastKnownService) -> bool {
        (prior.loaded_at).is_some_and(|known| self.loaded > known + SLACK * 5)
    }

    /// Whether the last scan ran during the last load, and so saw the config from before it. For
    /// example, nginx starts its new workers before it stops the old ones, and a busy worker stops late.
    /// Without a recorded reload, a worker that started long before that scan only replaced a dead one.
    pub fn was_under_way_at(&self, prior: &LastKnownService) -> bool {
        let may_have_lasted = self.was_asked_for || prior.seen_at - self.loaded <= LOAD_TIME;
        self.loaded <= prior.seen_at && may_have_lasted && self.is_new_to(prior)
    }

    /// When the process last read a file of this role.
    pub fn read_at(&self, role: Role) -> Time {
        match role {
            Role::Config | Role::Reference => self.loaded,
            Role::Startup => self.started,
            Role::Unit | Role::Environment => self.launched,
        }
    }

    /// The last refusal that came after both the last load and `change`.
    pub fn refusal_after(&self, change: Time) -> Option<&'a Event> {
        let after = self.loaded.max(change);
        let refusals = self.events.iter().filter(|event| is_refusal(event));
        let whole_second = |event: &Event| event.at.millis() % 1000 == 0;
        let late =
            refusals.filter(|e| e.at > after || (whole_second(e) && e.at + LOG_STEP > after));
        late.max_by_key(|event| (event.kind == EventKind::RefusedUntilRestart, event.at))
    }

    /// Whether a refusal certainly came after both. A log with whole seconds cannot show the order
    /// within a second, but the journal may.
    pub fn surely_refused_after(&self, change: Time) -> bool {
        let after = self.loaded.max(change);
        let asked = |refusal: &Event| {
            self.events.iter().any(|event| {
                let by_unit = matches!(event.kind, EventKind::ReloadSent | EventKind::ReloadFailed);
                by_unit && after < event.at && event.at <= refusal.at + LOG_STEP * 2
            })
        };
        let mut refusals = self.events.iter().filter(|event| is_refusal(event));
        refusals.any(|event| event.at > after || (event.at + LOG_STEP > after && asked(event)))
    }

    /// The run that was active at this time.
    pub fn run_at(&self, at: Time) -> Option<&Run> {
        let covers = |run: &&Run| run.start + SLACK < at && run.stop.is_none_or(|stop| at <= stop);
        self.runs.iter().find(covers)
    }

    pub fn daemon_reloads(&self) -> impl Iterator<Item = Time> {
        let reloads = self
            .events
            .iter()
            .filter(|e| e.kind == EventKind::DaemonReload);
        reloads.map(|event| event.at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::Catalog;

    #[test]
    fn only_new_workers_with_a_recorded_reload_overrule_a_later_scan() {
        use EventKind::{ReloadSent, WorkerStarted};
        let catalog = Catalog::select(&[], &["nginx".into()]).unwrap();
        let probe = &catalog.get("nginx").unwrap().probe;
        let second = |n: i64| Time::from_millis(n * 1000);
        for (kinds, seen_at, is_under_way) in [
            (&[WorkerStarted][..], 103, true),
            (&[WorkerStarted], 200, false),
            (&[ReloadSent, WorkerStarted], 200, true),
            (&[ReloadSent, WorkerStarted], 99, false),
            // Its refusal may have left the log since.
            (&[ReloadSent], 200, false),
        ] {
            let event = |&kind| Event {
                kind,
                at: second(100),
                text: String::new(),
            };
            let facts = ServiceFacts {
                events: kinds.iter().map(event).collect(),
                ..ServiceFacts::default()
            };
            let prior = LastKnownService {
                seen_at: second(seen_at),
                loaded_at: Some(second(1)),
                ..LastKnownService::default()
            };
            let loads = Loads::from_events(&facts, probe, second(1));
            assert_eq!(
                loads.was_under_way_at(&prior),
                is_under_way,
                "{kinds:?} {seen_at}"
            );
        }
    }
}
