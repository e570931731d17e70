//! Takes a service whose files match its last known load, and gives a gap if a later load may be hidden.
//!
//! The oldest worker dates the last load. One that is blocked stays after a reload, while the new
//! workers run what was on disk then. Putting the old files back does not change those workers.

use super::case::Case;
use super::divergence::Divergence;
use super::loads::{Loads, SLACK};
use super::suspects::Suspect;
use crate::model::{EventKind, Gap};

impl Case<'_> {
    pub fn doubt_hidden_load(
        &self,
        loads: &Loads<'_>,
        suspects: &[Suspect],
        found: &mut Divergence<'_>,
    ) {
        let applies = self.probe.loaded.oldest_child.is_some() && !found.exists();
        let Some(prior) = self
            .prior
            .filter(|it| applies && loads.loaded <= it.seen_at)
        else {
            return;
        };
        // Once the blocked worker has left, the workers of the hidden load are the oldest.
        let oldest = (loads.load_evidence).filter(|it| it.kind == EventKind::WorkerStarted);
        let Some(worker) = loads.newer_worker.or(oldest) else {
            return;
        };
        let may_have_differed = |path: &str| {
            prior.seen_at < worker.at
                || prior.window.as_ref().is_some_and(|window| {
                    window.earliest_start + SLACK < worker.at
                        && window.paths.iter().any(|it| it.starts_with(path))
                })
        };
        let written_since =
            |it: &&Suspect| it.role.is_reloaded() && !it.doubtful && it.at > worker.at + SLACK;
        let mut paths = suspects.iter().filter(written_since).map(|it| &it.path);
        if let Some(path) = paths.find(|path| may_have_differed(path)) {
            let reason = format!(
                "{} before {path} was last written, and may run another version of it",
                worker.text
            );
            let hint = "reload the service, and scan again";
            found.gaps.push(Gap::new(reason, hint));
        }
    }
}
