//! Live checks. Each sets what the process does now beside what the disk says, as readings.

mod certificates;
mod listeners;
mod sockets;
mod ssh_offer;

use futures::join;

use super::service::Service;
use crate::model::Reading;

#[derive(Default)]
pub struct Outcome {
    pub readings: Vec<Reading>,
    /// Checks that were not run, and why.
    pub notes: Vec<String>,
    /// Settings whose files this process turns out to read afresh at each use.
    pub rereads: Vec<&'static str>,
}

impl Outcome {
    fn not_run(check: &str, reason: &str) -> Self {
        Self {
            notes: vec![format!("the {check} check was not run: {reason}")],
            ..Self::default()
        }
    }
}

/// What the dump command must be told so that a live check can compare with it.
pub async fn dump_arguments(service: &Service<'_>) -> Vec<String> {
    match service.probe.live.ssh_offer {
        true => ssh_offer::dump_arguments(service).await,
        false => Vec::new(),
    }
}

pub async fn check(service: &mut Service<'_>) {
    let live = &service.probe.live;
    let sockets = match live.listeners.is_some() || live.ssh_offer {
        true => sockets::listening(service).await,
        false => Ok(Vec::new()),
    };
    let owned = sockets.as_deref().unwrap_or_default();
    let outcomes: [Outcome; 3] = join!(
        async { listeners::check(service, &sockets) },
        certificates::check(service, owned),
        ssh_offer::check(service, owned),
    )
    .into();
    for outcome in outcomes {
        let facts = &mut service.facts;
        facts.readings.extend(outcome.readings);
        facts.notes.extend(outcome.notes);
        let reread = |key: &String| outcome.rereads.iter().any(|r| r.eq_ignore_ascii_case(key));
        (facts.files).retain(|file| !file.named_by.as_ref().is_some_and(reread));
    }
}
