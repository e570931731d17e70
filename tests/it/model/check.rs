//! What every finding must satisfy, whatever led up to it.

use chrono::TimeDelta;
use confgap::model::{Confidence, Finding, Time, Verdict, Window};

use super::world::{Scope, Span, Startup, Stretch, World};

/// Process starts are known to about 10 ms.
const TOLERANCE: TimeDelta = TimeDelta::milliseconds(30);

fn meets(span: Span, from: Time, to: Time) -> bool {
    from <= span.1 + TOLERANCE && span.0 <= to + TOLERANCE
}

pub fn told(finding: &Finding) -> String {
    serde_json::json!([
        finding.verdict,
        finding.window,
        finding.closed_windows,
        finding.evidence
    ])
    .to_string()
}

/// A verdict is true, or else it is an inferred `stale`.
pub fn verdict(world: &World, finding: &Finding) -> Result<(), String> {
    let right = match (finding.verdict, world.loaded) {
        (verdict, None) => verdict == Verdict::NotRunning,
        (Verdict::NotRunning, _) => false,
        (Verdict::InSync, _) => !world.is_stale(Scope::Any),
        (Verdict::Stale, _) => {
            world.is_stale(Scope::Any) || finding.confidence == Confidence::Inferred
        }
        (Verdict::Unknown, _) => true,
    };
    match right {
        true => Ok(()),
        false => Err(format!(
            "falsely {} {}",
            finding.confidence, finding.verdict
        )),
    }
}

/// Follows the findings of one service, from scans that share a history or that have none.
pub struct Checker {
    history: bool,
    /// When a scan last said that all was well, each time.
    all_clear: Vec<Time>,
    left_open: Option<String>,
}

impl Checker {
    pub fn new(history: bool) -> Self {
        Self {
            history,
            all_clear: Vec::new(),
            left_open: None,
        }
    }

    pub fn check(&mut self, world: &World, finding: &Finding, now: Time) -> Result<(), String> {
        self.hold(world, finding, now).map_err(|fault| {
            let how = if self.history { "with" } else { "without" };
            format!("{how} history, at {now}: {fault}\n{}", told(finding))
        })
    }

    fn hold(&mut self, world: &World, finding: &Finding, now: Time) -> Result<(), String> {
        verdict(world, finding)?;
        let (stale, said) = (world.is_stale(Scope::Any), finding.verdict);
        let recorded = self.history && world.is_recorded();
        if said == Verdict::Unknown {
            return Err("unknown, though everything could be read".into());
        }
        if said == Verdict::Stale && !stale && (recorded || world.is_pristine()) {
            return Err("a needless alarm".into());
        }
        if said == Verdict::Stale && recorded && finding.confidence != Confidence::Confirmed {
            return Err("inferred, though a digest was recorded".into());
        }
        if finding.window.is_some() != (said == Verdict::Stale) {
            return Err("the window and the verdict disagree".into());
        }
        let windows = || finding.window.iter().chain(&finding.closed_windows);
        for window in windows() {
            if !self.is_true(world, window) {
                return Err(format!("the bounds of {} hold no truth", window.id));
            }
        }
        if self.history {
            let lost = |id: &String| windows().all(|window| window.id != *id);
            if let Some(id) = self.left_open.take().filter(lost) {
                return Err(format!("the window {id} was forgotten"));
            }
            self.left_open = finding.window.as_ref().map(|window| window.id.clone());
            self.all_clear
                .extend((said != Verdict::Stale).then_some(now));
        }
        Ok(())
    }

    /// Whether `later` may be reported as part of `first`: nothing shows the pause between them.
    fn joins(&self, first: &Stretch, later: &Stretch) -> bool {
        let between = |at: &Time| first.start.0 < *at && *at < later.start.0;
        first.scope == later.scope
            && first.start.0 <= later.start.0
            && !first.sealed.iter().chain(&self.all_clear).any(between)
    }

    fn is_true(&self, world: &World, window: &Window) -> bool {
        let bounds = [window.earliest_start, window.start];
        let bounds = (bounds.into_iter().chain(window.earliest_end)).chain(window.end);
        if !bounds.is_sorted() {
            return false;
        }
        let idle = || world.idle.iter().filter(|w| !(self.history && w.recorded));
        // A false alarm, which is marked as inferred, may go on where the true stretch has ended.
        let outlasted = |stretch: &Stretch, end: Span| {
            (stretch.put_back && (stretch.unrecorded || !self.history))
                || idle().any(|w| w.file == Startup && window.start <= w.at.1 && w.at.0 < end.0)
        };
        let ends = |stretch: &Stretch| match (stretch.end, window.earliest_end.zip(window.end)) {
            (Some(at), Some((_, to))) if outlasted(stretch, at) => meets(at, window.start, to),
            (Some(at), Some((from, to))) => meets(at, from, to),
            (Some(at), None) => outlasted(stretch, at),
            (None, end) => end.is_none(),
        };
        let starts = |stretch: &&Stretch| meets(stretch.start, window.earliest_start, window.start);
        let all = &world.stretches;
        let held = (all.iter().filter(starts))
            .any(|first| all.iter().any(|last| self.joins(first, last) && ends(last)));

        // A write that changed nothing dates a window too early, unless history can clear it.
        let misdated = idle().any(|write| meets(write.at, window.start, window.start));
        let open = || all.iter().filter(|stretch| stretch.end.is_none());
        let reaches_back = window.end.is_some()
            || open().next().is_none()
            || open().any(|stretch| window.earliest_start <= stretch.start.1 + TOLERANCE);
        held || (misdated && reaches_back)
    }
}
