//! From a log to each host's outcome: was every change followed by its handler?

mod bind;
mod debt;
mod infer;
mod ledger;
mod stop;
mod wants;

use serde::Serialize;

use super::log::Log;
use super::source::{Place, Play};
use crate::model::{Finding, HostReport, SCHEMA, Status, Verdict, words};

words! {
    /// From worst to best.
    Outcome {
        Unreachable = "unreachable",
        HandlerFailed = "handler-failed",
        Aborted = "aborted-before-handlers",
        NeverNotified = "never-notified",
        /// The recap counts changes that the log does not show.
        Unknown = "unknown",
        Ok = "ok",
        Unchanged = "unchanged",
    }
}

words! {
    /// From most to least sure.
    Certainty {
        Certain = "certain",
        Likely = "likely",
        Possible = "possible",
    }
}

impl Outcome {
    /// Whether a service may have been left on its old config.
    pub fn is_stale(self) -> bool {
        matches!(
            self,
            Self::HandlerFailed | Self::Aborted | Self::NeverNotified
        )
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Claim {
    pub outcome: Outcome,
    pub confidence: Certainty,
    pub reason: Option<String>,
    /// The task or handler that failed, or else the task whose change was not applied.
    pub task: Option<String>,
    pub error: Option<String>,
    /// The line of the log that shows it.
    pub line: Option<usize>,
    /// The task that made the change.
    pub changed_by: Option<String>,
    pub handler: Option<String>,
}

impl Claim {
    fn new(outcome: Outcome, confidence: Certainty) -> Self {
        Self {
            outcome,
            confidence,
            reason: None,
            task: None,
            error: None,
            line: None,
            changed_by: None,
            handler: None,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct HostTriage {
    pub host: String,
    #[serde(flatten)]
    pub claim: Claim,
    /// The host's other handlers that did not run.
    pub also: Vec<Claim>,
    /// What `--confirm` found on the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<HostReport>,
}

impl HostTriage {
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        std::iter::once(&self.claim).chain(&self.also)
    }

    /// Whether it belongs to the working set.
    pub fn may_be_stale(&self) -> bool {
        let found = |scan: &HostReport| matches!(scan.status, Status::Stale | Status::Failed);
        self.scan.as_ref().is_some_and(found)
            || self
                .claims()
                .any(|claim| claim.outcome.is_stale() && !self.is_cleared(claim))
    }

    pub fn is_unseen(&self) -> bool {
        match &self.scan {
            Some(scan) => scan.is_incomplete() || scan.status == Status::Skipped,
            None => matches!(self.claim.outcome, Outcome::Unreachable | Outcome::Unknown),
        }
    }

    /// A scan speaks only for the configs that its probes read. So it overrules the log only if
    /// the missed handler names a service whose own probe found it in sync.
    fn is_cleared(&self, claim: &Claim) -> bool {
        let (Some(scan), Some(handler)) = (&self.scan, &claim.handler) else {
            return false;
        };
        let name = handler
            .rsplit(" : ")
            .next()
            .unwrap_or(handler)
            .to_lowercase();
        let is_named = |service: &&Finding| {
            let unit = service
                .unit
                .as_deref()
                .and_then(|unit| unit.split(['.', '@']).next());
            let own_probe =
                |word: &str| word.starts_with(&service.probe) || service.probe.starts_with(word);
            let mut words = name.split(|c: char| !c.is_alphanumeric());
            words.any(|word| word == service.probe || (unit == Some(word) && own_probe(word)))
        };
        let mut named = scan.services.iter().filter(is_named).peekable();
        named.peek().is_some() && named.all(|service| service.verdict == Verdict::InSync)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Triage {
    pub schema: u32,
    /// The last run in the log has its recap.
    pub complete: bool,
    pub notes: Vec<String>,
    /// In the order of their names.
    pub hosts: Vec<HostTriage>,
}

/// What is known of the playbook that was run.
pub struct Playbook<'a> {
    pub plays: &'a [Play],
    /// The tasks that write a config and notify nothing.
    pub unnotified: Vec<Place>,
}

pub fn triage(log: &Log, playbook: Option<&Playbook>) -> Triage {
    let runs = bind::bind(log, playbook.map_or(&[], |p| p.plays));
    let guesses = infer::Guesses::new(&runs);
    let mut ledger = ledger::Ledger::default();
    for run in &runs {
        for play in &run.plays {
            let unnotified = playbook.map_or(&[][..], |p| &p.unnotified);
            ledger.play(run, play, &|step| {
                wants::of(step, play, &guesses, unnotified)
            });
        }
        ledger.recap(run);
    }
    let complete = log.runs.last().is_some_and(|run| run.recap.is_some());
    Triage {
        schema: SCHEMA,
        complete,
        notes: notes(log, &runs, playbook, complete),
        hosts: ledger.close(complete),
    }
}

fn notes(
    log: &Log,
    runs: &[bind::Run],
    playbook: Option<&Playbook>,
    complete: bool,
) -> Vec<String> {
    let plays = || runs.iter().flat_map(|run| &run.plays);
    let steps = || plays().flat_map(|play| &play.steps);
    let mut notes = Vec::new();
    if !complete {
        notes.push(match log.runs.last().and_then(|run| run.error.as_ref()) {
            Some((line, error)) => format!("Ansible stopped at line {line}: {error}"),
            None => "The log ends before the recap, so more may have happened.".to_owned(),
        });
    }
    if log.runs.len() > 1 {
        notes.push(format!(
            "The log holds {} runs. A handler that one run missed stays owed until a later run runs it.",
            log.runs.len()
        ));
    }
    if steps().any(|step| step.dry) {
        notes.push("Tasks that ran in check mode changed nothing and do not count.".to_owned());
    }
    if plays().any(|play| play.log.halted.is_some()) {
        notes
            .push("A play ended early. Hosts that it never reached are not in the log.".to_owned());
    }
    let Some(playbook) = playbook else {
        notes.push(
            "Which task notifies which handler was inferred; --playbook FILE settles it."
                .to_owned(),
        );
        return notes;
    };
    let changed = |step: &&bind::Step| step.log.results.values().any(|result| result.changed);
    if let Some(step) = steps().filter(changed).find(|step| step.task.is_none()) {
        notes.push(format!(
            "The playbook lacks tasks of the log, the first being \"{}\". What they notify was inferred.",
            step.name
        ));
        let unread = playbook.plays.iter().flat_map(|play| &play.unread);
        notes.extend(
            unread
                .take(5)
                .map(|u| format!("{}:{}: {}.", u.path, u.line, u.reason)),
        );
    }
    notes
}
