//! What kept a host from the end of a play.

use std::collections::HashMap;

use super::Certainty;
use super::bind::{Play, Step};
use crate::playbook::log::{Outcome, Run, Status};

#[derive(Clone)]
pub struct Stop {
    /// Completes "the handler did not run because".
    pub reason: String,
    pub task: Option<String>,
    pub error: Option<String>,
    pub line: usize,
    pub confidence: Certainty,
    /// The host itself failed, and so ran no later task.
    pub own: bool,
}

impl Stop {
    fn new(reason: &str, line: usize, confidence: Certainty) -> Self {
        Self {
            reason: reason.to_owned(),
            task: None,
            error: None,
            line,
            confidence,
            own: false,
        }
    }

    fn failure(step: &Step, result: &Outcome) -> Self {
        let reason = match result.status {
            Status::Unreachable => format!("a connection failed at \"{}\"", step.name),
            _ => format!("\"{}\" failed", step.name),
        };
        Self {
            task: Some(step.name.clone()),
            error: result.error.clone(),
            own: true,
            ..Self::new(&reason, result.line, Certainty::Certain)
        }
    }
}

/// What one play shows of one host.
#[derive(Default)]
struct Trail {
    /// The step of its last failure that was not ignored.
    failed_at: Option<usize>,
    last_task: Option<usize>,
    /// Its last place among the playbook's tasks.
    position: Option<usize>,
}

/// Fills in the hosts of each play.
pub fn explain<'a>(run: &'a Run, plays: &mut [Play<'a>]) {
    let trails: Vec<_> = plays.iter().map(trails).collect();
    let mut last_play = HashMap::new();
    let mut last_failure = HashMap::new();
    for (number, trails) in trails.iter().enumerate() {
        last_play.extend(trails.keys().map(|&host| (host, number)));
        last_failure.extend(
            trails
                .iter()
                .filter(|t| t.1.failed_at.is_some())
                .map(|t| (*t.0, number)),
        );
    }
    let count = plays.len();
    for (number, (play, trails)) in plays.iter_mut().zip(&trails).enumerate() {
        let recap = |host: &str| run.recap.as_ref()?.get(host);
        // A rescue or an ignored error looks like any failure, but the recap counts it apart.
        let fatal = |host: &str| {
            let trail = &trails[host];
            trail.failed_at.filter(|&at| match recap(host) {
                Some(recap) => {
                    recap.failed + recap.unreachable > 0
                        && (last_play[host] == number || recap.survived == 0)
                }
                None => trail.last_task <= Some(at),
            })
        };
        let mut failures: Vec<(usize, &str)> = trails
            .keys()
            .filter_map(|&h| Some((fatal(h)?, h)))
            .collect();
        failures.sort_unstable();
        let for_all = halt(play, &failures).or_else(|| cut(run).filter(|_| number + 1 == count));
        for (&host, trail) in trails {
            let own = fatal(host)
                .map(|at| Stop::failure(&play.steps[at], &play.steps[at].log.results[host]));
            let unshown = recap(host)
                .filter(|r| {
                    r.failed > 0 && last_play[host] == number && !last_failure.contains_key(host)
                })
                .map(|r| {
                    Stop::new(
                        "of a failure that only the recap shows",
                        r.line,
                        Certainty::Likely,
                    )
                });
            let stop = own
                .or_else(|| for_all.clone())
                .or(unshown)
                .or_else(|| ended(play, trail));
            play.hosts.insert(host, stop);
        }
    }
}

fn trails<'a>(play: &Play<'a>) -> HashMap<&'a str, Trail> {
    let mut trails: HashMap<&str, Trail> = HashMap::new();
    for (at, step) in play.steps.iter().enumerate() {
        for (host, result) in &step.log.results {
            let trail = trails.entry(host).or_default();
            if result.status >= Status::Failed && !result.ignored {
                trail.failed_at = Some(at);
            }
            if !step.is_handler {
                trail.last_task = Some(at);
            }
            trail.position = step.position.or(trail.position);
        }
    }
    trails
}

/// One host's failure that ended the play for all.
fn halt(play: &Play, failures: &[(usize, &str)]) -> Option<Stop> {
    let stops_all = |&&(at, _): &&(usize, &str)| {
        let keywords = play.steps[at].task.map(|task| &task.keywords);
        keywords.is_some_and(|k| k.any_errors_fatal || k.run_once.is_some())
    };
    // Since 2.19 `any_errors_fatal` prints no banner: the play just ends with that task.
    let last_step = play
        .steps
        .iter()
        .rposition(|step| !step.log.results.is_empty());
    let is_last = |&&(at, _): &&(usize, &str)| Some(at) == last_step && !play.steps[at].is_handler;
    let lockstep = play.source.is_none_or(|source| source.lockstep);
    let stated = failures.iter().find(stops_all).filter(|_| lockstep);
    let stated = stated.or(failures.last().filter(|_| play.log.halted.is_some()));
    let Some(&(at, host)) = stated.or(failures.iter().find(is_last).filter(|_| lockstep)) else {
        return play
            .log
            .halted
            .map(|line| Stop::new("the play was halted", line, Certainty::Certain));
    };
    let mut stop = Stop::failure(&play.steps[at], &play.steps[at].log.results[host]);
    stop.reason += &format!(" on {host}, which ended the play");
    stop.own = false;
    if stated.is_none() {
        stop.confidence = Certainty::Likely;
    }
    Some(stop)
}

fn cut(run: &Run) -> Option<Stop> {
    match &run.error {
        _ if run.recap.is_some() => None,
        Some((line, error)) => Some(Stop {
            error: Some(error.clone()),
            ..Stop::new("Ansible stopped", *line, Certainty::Certain)
        }),
        None => Some(Stop::new(
            "the run stops where the log ends",
            run.last_line,
            Certainty::Likely,
        )),
    }
}

/// A `meta: end_host` or the like, which prints nothing for the hosts that it ends.
fn ended(play: &Play, trail: &Trail) -> Option<Stop> {
    let last_line = trail.last_task.map_or(0, |at| play.steps[at].log.line);
    let ahead = play.source?.tasks.get(trail.position? + 1..)?;
    let verbs = ["end_host", "end_play", "end_batch"];
    let end = ahead
        .iter()
        .find(|task| verbs.iter().any(|verb| task.is_meta(verb)))?;
    let shown = play
        .steps
        .iter()
        .find(|step| step.task.is_some_and(|task| task.place == end.place));
    let reason = format!("`meta: {}` at {} ended the play", end.free_form, end.place);
    Some(Stop {
        task: Some(end.label()),
        ..Stop::new(
            &reason,
            shown.map_or(last_line, |step| step.log.line),
            Certainty::Likely,
        )
    })
}
