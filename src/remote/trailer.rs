//! Takes the paths that the recheck will ask for, and looks at them at the end of the round that is
//! probably the last. If no question follows that round, the recheck needs no round of its own.

use std::sync::Arc;

use indexmap::IndexMap;

use super::batch::{Answers, Batch, Call, Words};
use super::phase::{Label, Position};
use super::rounds::Output;
use super::view::View;

/// A wrong guess costs a process. Many live checks take two rounds: to find a socket, and to ask it.
const MAX_GUESSES: u8 = 2;

#[derive(Default)]
pub struct Trailer {
    paths: IndexMap<View, Words>,
    guesses: u8,
    /// Only while nothing has been asked since they were read, and they cover all of `paths`.
    answers: IndexMap<View, Arc<Answers>>,
}

impl Trailer {
    pub fn add(&mut self, view: View, paths: Vec<String>) {
        let known = self.paths.entry(view.clone()).or_default();
        if !paths.iter().all(|path| known.contains(path)) {
            known.extend(paths);
            self.answers.shift_remove(&view);
        }
    }

    /// Call it for a question whose answer may come after the end of a round.
    pub fn cancel(&mut self) {
        self.guesses = MAX_GUESSES;
        self.answers.clear();
    }

    /// The commands with which a round of these phases ends. Call it for every round.
    pub fn calls(&mut self, phases: &[Label]) -> Vec<Call> {
        self.answers.clear();
        let is_late = phases.iter().all(|phase| phase.position == Position::Late);
        if self.guesses == MAX_GUESSES || !is_late || self.paths.is_empty() {
            return Vec::new();
        }
        self.guesses += 1;
        let call = |(view, paths)| Batch::Stat.call(view, paths);
        self.paths.iter().map(call).collect()
    }

    pub fn keep(&mut self, calls: &[Call], outputs: &[Output]) {
        for ((view, paths), (call, output)) in self.paths.iter().zip(calls.iter().zip(outputs)) {
            let answers = Batch::Stat.answers(call, view, paths, &output.text);
            // The root comes last, so without it the command was cut off.
            if answers.contains_key("S/.") {
                self.answers.insert(view.clone(), Arc::new(answers));
            }
        }
    }

    /// The answers to a question of the recheck, if the last round ended with all of its paths.
    pub fn answers(&self, phase: Label, view: &View, paths: &[String]) -> Option<Arc<Answers>> {
        let (answers, sent) = (self.answers.get(view)?, self.paths.get(view)?);
        let is_covered = paths.iter().all(|path| sent.contains(path));
        (phase.position == Position::Recheck && is_covered).then(|| answers.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phase(position: Position) -> Label {
        Label { name: "", position }
    }

    /// A trailer for `/etc` after a round of these phases on this machine.
    fn after_round(phases: &[Position]) -> Trailer {
        let mut trailer = Trailer::default();
        trailer.add(View::default(), vec!["/etc".into()]);
        let calls = trailer.calls(&Vec::from_iter(phases.iter().copied().map(phase)));
        let run = |call: &Call| {
            let script = format!("{}\n{}", include_str!("library.sh"), call.script);
            let done = std::process::Command::new("sh")
                .args(["-c", &script])
                .output();
            let text = String::from_utf8(done.unwrap().stdout).unwrap();
            Output { status: 0, text }
        };
        trailer.keep(&calls, &Vec::from_iter(calls.iter().map(run)));
        trailer
    }

    fn knows(trailer: &Trailer, position: Position, path: &str) -> bool {
        let answers = trailer.answers(phase(position), &View::default(), &[path.into()]);
        answers.is_some()
    }

    #[test]
    fn only_the_recheck_gets_the_times_that_were_read_after_everything_else() {
        use Position::{Late, Other, Recheck};
        let mut trailer = after_round(&[Late]);
        assert!(knows(&trailer, Recheck, "/etc") && !knows(&trailer, Late, "/etc"));
        trailer.add(View::default(), vec!["/usr".into()]);
        assert!(!knows(&trailer, Recheck, "/usr"));
        assert_eq!(trailer.calls(&[phase(Late)]).len(), 1);
        assert!(trailer.calls(&[phase(Late)]).is_empty());

        let mut trailer = after_round(&[Late]);
        trailer.calls(&[phase(Other)]);
        assert!(!knows(&trailer, Recheck, "/etc"));

        assert!(!knows(&after_round(&[Late, Other]), Recheck, "/etc"));
        let mut trailer = after_round(&[Late]);
        trailer.cancel();
        assert!(!knows(&trailer, Recheck, "/etc"));
    }
}
