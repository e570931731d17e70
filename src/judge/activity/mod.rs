//! Takes a host's findings, and gives what to read from its logs. It then takes the answers, and
//! adds them to each window's stored activity.

mod earlier_writes;
pub mod refusal;
mod usage;

use chrono::TimeDelta;

use super::case::Case;
use crate::model::{
    Activity, ActivityAction, ActivityStep, ActorBasis, ChangeKind, Ending, EventKind, Facts,
    Finding, HostReport, Kind, LastKnownState, LogFacts, LogGapCause, LogRequest, Moment,
    ServiceLogRequest, Time, Verdict, Window, expected_of,
};
use crate::probe::Catalog;
use earlier_writes::{LOOK_BACK, add_earlier_writes};
use usage::UseSearch;

/// How many files one scan looks up for a window, and how many steps the window keeps.
const MAX_FILES: usize = 10;
const MAX_STEPS: usize = 30;
/// For how long after its end the logs of a closed window are tried again.
const RETRY: TimeDelta = TimeDelta::days(1);
/// Without a history, each scan would read the logs of every normal deploy again.
const SHORTEST_WITHOUT_HISTORY: TimeDelta = TimeDelta::minutes(15);

pub struct ActivityCase<'a> {
    pub facts: &'a Facts,
    pub probes: &'a Catalog,
    pub prior: &'a LastKnownState,
    /// What earlier scans have read. `None` without a history.
    pub stored: Option<&'a [Activity]>,
}

/// What is still to be read for one window.
struct Plan<'a> {
    activity: Activity,
    steps: Vec<(ActivityAction, Moment)>,
    search: Option<UseSearch<'a>>,
    /// Set while no use has been looked for, if the exposure may have begun before it is known to.
    since: Option<Time>,
}

/// The windows that can have activity. An expectation can be missed without any file.
pub fn windows_with_activity(finding: &Finding) -> impl Iterator<Item = &Window> {
    let windows = finding.closed_windows.iter().chain(&finding.window);
    windows.filter(move |window| match finding.kind {
        Kind::Library => false,
        Kind::Expectation => true,
        _ => !window.paths.is_empty(),
    })
}

impl<'a> ActivityCase<'a> {
    pub fn request(&self, report: &HostReport) -> LogRequest {
        let mut request = LogRequest::default();
        for finding in &report.services {
            for plan in windows_with_activity(finding).filter_map(|it| self.plan(finding, it)) {
                (request.moments).extend(plan.steps.into_iter().map(|(_, moment)| moment));
                let search = plan.search.as_ref().zip(plan.activity.usage.as_ref());
                let Some(own) = search.and_then(|(search, usage)| search.request(usage)) else {
                    continue;
                };
                // In a query of their own, earlier clients cannot use up the window's limit.
                let earlier = plan.since.map(|from| ServiceLogRequest {
                    from,
                    ..own.clone()
                });
                request.services.extend(earlier.into_iter().chain([own]));
            }
        }
        let events = self.facts.services.iter().flat_map(|it| &it.events);
        let starts = events.filter(|event| event.kind == EventKind::Started);
        request.journal_entry = starts.map(|event| event.at).min();
        request
    }

    /// `logs` is `None` for a recording that has none. It is empty if they could not be read.
    pub fn apply(&self, report: &mut HostReport, logs: Option<&LogFacts>) {
        for finding in &mut report.services {
            let of = |window: &Window| {
                let plan = logs.and_then(|logs| Some((self.plan(finding, window)?, logs)));
                let stored = self.stored_of(window);
                let Some((plan, logs)) = plan else {
                    return stored.cloned();
                };
                let mut activity = plan.finish(logs, window);
                activity.unsaved = self.stored.is_some() && stored != Some(&activity);
                Some(activity)
            };
            let all = windows_with_activity(finding).filter_map(of).collect();
            finding.activity = all;
        }
    }

    fn stored_of(&self, window: &Window) -> Option<&'a Activity> {
        self.stored?.iter().find(|it| it.window == window.id)
    }

    fn case(&self, finding: &Finding) -> Option<Case<'a>> {
        let own = expected_of(&finding.instance).unwrap_or(&finding.instance);
        let is_it = |probe: &str, instance: &str| probe == finding.probe && instance == own;
        let (mut services, mut known) = (self.facts.services.iter(), self.prior.services.iter());
        let same_key = self.prior.key_id == self.facts.key_id;
        Some(Case {
            host: "",
            facts: self.facts,
            own: services.find(|it| is_it(&it.probe, &it.instance))?,
            probe: &self.probes.get(&finding.probe)?.probe,
            prior: known.find(|it| same_key && is_it(&it.probe, &it.instance)),
            texts: &self.prior.texts,
        })
    }

    /// `None` if the window needs nothing from the logs.
    fn plan<'f>(&self, finding: &'f Finding, window: &'f Window) -> Option<Plan<'f>>
    where
        'a: 'f,
    {
        let stored = self.stored_of(window);
        if let Some(end) = window.end {
            let mut known = self.prior.services.iter().flat_map(|it| &it.closed);
            let is_new = !known.any(|it| it.id == window.id) && finding.verdict != Verdict::Unknown;
            let is_retried = stored.is_some_and(|it| it.pending) && self.facts.now - end < RETRY;
            if !is_new && !is_retried {
                return None;
            }
        }
        let mut activity = stored.cloned().unwrap_or_default();
        activity.window.clone_from(&window.id);
        let mut steps = self.steps(finding, window, &activity);
        // If the window exposed no use at the last scan, one of the later changes exposed it.
        let is_later =
            |at| !activity.steps.is_empty() && activity.steps.iter().all(|it| it.at < at);
        let later = steps
            .iter()
            .filter(|(action, _)| *action != ActivityAction::Closed);
        let later = later.map(|(_, it)| it.at).filter(|at| is_later(*at)).min();
        let from = later.unwrap_or(window.start);
        // The last scan saw every change before it.
        let seen = self.case(finding).and_then(|case| case.prior);
        let seen = seen.filter(|_| !activity.steps.is_empty() && !activity.pending);
        let since = seen.map_or(window.earliest_start, |it| {
            it.seen_at.max(window.earliest_start)
        });
        if let Some(case) = self
            .case(finding)
            .filter(|_| finding.kind != Kind::Expectation)
        {
            add_earlier_writes(&mut steps, &case, since);
        }
        let search = (self.case(finding)).and_then(|case| UseSearch::new(case, finding, window));
        if let Some(search) = &search {
            activity.usage = search.start(activity.usage.as_ref(), from);
        }
        let is_short =
            (window.end).is_some_and(|end| end - window.start < SHORTEST_WITHOUT_HISTORY);
        if self.stored.is_none() && is_short && activity.usage.is_none() {
            return None;
        }
        if steps.is_empty() && activity.usage.is_none() && finding.kind == Kind::Expectation {
            return None;
        }
        let unread = activity
            .usage
            .as_ref()
            .filter(|it| it.read_until == it.from);
        let since = unread
            .filter(|it| since < it.from)
            .map(|it| since.max(it.from - LOOK_BACK));
        let is_known = |(action, moment): &(ActivityAction, Moment)| {
            let mut known = activity.steps.iter().filter(|it| is_final(it));
            known.any(|it| is_step(it, *action, moment))
        };
        let has_room = activity.steps.len() < MAX_STEPS;
        steps.retain(|step| !is_known(step) && (has_room || step.0 == ActivityAction::Closed));
        Some(Plan {
            activity,
            steps,
            search,
            since,
        })
    }

    /// The changes of the window's files whose times are known, and its end.
    fn steps(
        &self,
        finding: &Finding,
        window: &Window,
        known: &Activity,
    ) -> Vec<(ActivityAction, Moment)> {
        let case = self.case(finding);
        let change = |path: &String, at, is_removed| {
            let moment = Moment {
                at,
                paths: vec![path.clone()],
                ..Moment::default()
            };
            match is_removed {
                true => (ActivityAction::Removed, moment),
                false => (ActivityAction::Wrote, moment),
            }
        };
        let is_expectation = finding.kind == Kind::Expectation;
        let mut steps: Vec<_> = match window.end {
            None if !is_expectation => (finding.changes.iter())
                .map(|it| change(&it.path, it.at, it.kind == ChangeKind::Removed))
                .collect(),
            end => (window.paths.iter())
                .filter_map(|path| {
                    let end = end.unwrap_or(self.facts.now);
                    let at = case.as_ref()?.file(path).and_then(|it| it.times);
                    let is_removed = at.is_none();
                    let at = at
                        .map(|it| it.ctime)
                        .filter(|at| (window.start..end).contains(at));
                    let is_only = window.paths.len() == 1 && known.steps.is_empty();
                    let at = at.or((is_only && !is_expectation).then_some(window.start))?;
                    Some(change(path, at, is_removed))
                })
                .collect(),
        };
        steps.sort_by_key(|(_, moment)| moment.at);
        steps.truncate(MAX_FILES);
        let ending = window.end.zip(window.ended_by);
        steps.extend(ending.and_then(|(at, ending)| {
            let (paths, services) = match ending {
                Ending::Revert => (window.paths.clone(), Vec::new()),
                Ending::Reload | Ending::Restart | Ending::Stop => {
                    (Vec::new(), service_names(finding, case.as_ref()))
                }
                _ => return None,
            };
            let moment = Moment {
                at,
                paths,
                pid: finding.pid.filter(|_| ending == Ending::Reload),
                services,
                since: None,
            };
            Some((ActivityAction::Closed, moment))
        }));
        // The time of the scan stands for a time that is not known.
        steps.retain(|(_, moment)| moment.at < self.facts.now);
        steps
    }
}

/// The names by which a command may refer to the service.
fn service_names(finding: &Finding, case: Option<&Case<'_>>) -> Vec<String> {
    let aliases = case.into_iter().flat_map(|case| case.probe.unit.iter());
    let own = finding.unit.iter().chain(&finding.container);
    let names = own.chain(aliases).chain([&finding.probe]);
    let names = names.map(|name| name.trim_end_matches(".service").to_owned());
    Vec::from_iter(indexmap::IndexSet::<String>::from_iter(names))
}

fn is_step(step: &ActivityStep, action: ActivityAction, moment: &Moment) -> bool {
    match action {
        ActivityAction::Closed => step.action == action,
        _ => step.at == moment.at && step.path.as_ref() == moment.paths.first(),
    }
}

/// Whether another look at the logs could not tell more.
fn is_final(step: &ActivityStep) -> bool {
    let has_record = step.actors.iter().any(|it| it.basis == ActorBasis::Record);
    has_record
        || !matches!(
            step.not_covered,
            Some(LogGapCause::Unreadable | LogGapCause::NotRead)
        )
}

impl Plan<'_> {
    fn finish(self, logs: &LogFacts, window: &Window) -> Activity {
        let mut activity = self.activity;
        let missing = match logs.moments.is_empty() {
            true => LogGapCause::Unreadable,
            false => LogGapCause::NotRead,
        };
        let mut earlier = Vec::new();
        for (action, moment) in self.steps {
            let is_it = |it: &Moment| {
                (it.at, &it.paths, &it.services) == (moment.at, &moment.paths, &moment.services)
            };
            let found = logs.moments.iter().filter(|it| is_it(&it.moment));
            // Two windows may ask about one moment, and only one of them for earlier changes.
            let found = found.max_by_key(|it| it.moment.since == moment.since);
            let records = found.into_iter().flat_map(|it| &it.earlier);
            let records =
                records.filter(|(_, actor)| moment.since.is_some_and(|at| at <= actor.at));
            earlier.extend(records.map(|(action, actor)| ActivityStep {
                action: *action,
                at: actor.at,
                path: moment.paths.first().cloned(),
                actors: vec![actor.clone()],
                not_covered: None,
            }));
            activity.steps.retain(|it| !is_step(it, action, &moment));
            activity.steps.push(ActivityStep {
                action,
                at: moment.at,
                path: (moment.paths.first().cloned()).filter(|_| action != ActivityAction::Closed),
                actors: found.map(|it| it.actors.clone()).unwrap_or_default(),
                not_covered: found.map_or(Some(missing), |it| it.not_covered),
            });
        }
        for step in earlier {
            let mut known = activity.steps.iter().filter(|it| it.path == step.path);
            if !known.any(|it| it.actors.contains(&step.actors[0])) {
                activity.steps.push(step);
            }
        }
        activity.steps.sort_by_key(|step| step.at);
        let mut is_behind = false;
        match (&self.search, &mut activity.usage) {
            (Some(search), Some(usage)) => {
                if let Some(since) = self.since {
                    let first_change = activity
                        .steps
                        .iter()
                        .map(|it| it.at)
                        .find(|at| *at >= since);
                    let changed = first_change.map_or(usage.from, |at| at.min(usage.from));
                    search.add_earlier(usage, &logs.services, since, changed);
                }
                search.add(usage, &logs.services);
                is_behind = usage.read_until < usage.to;
            }
            // The service has stopped, so its config was not read.
            (None, Some(usage)) => usage.finish(window.end.unwrap_or(usage.to)),
            (_, None) => {}
        }
        activity.pending = is_behind || !activity.steps.iter().all(is_final);
        activity
    }
}
