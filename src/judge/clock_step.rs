//! Takes a service on a host whose clock was set, and judges it once for each extreme order of its
//! writes and loads. The verdict stands if all of them give it, and is unknown if not.

use chrono::TimeDelta;

use super::case::Case;
use super::clock::only_forward;
use super::evidence;
use super::loads::Loads;
use super::suspects;
use super::timestamps::{Possible, Timestamps, is_about_a_load};
use crate::model::{
    Confidence, Event, EventKind, Evidence, Finding, Gap, LastKnownService, ServiceFacts, Snapshot,
    Step, Time, Times, Verdict, span_text,
};

type Outcome = (Finding, Option<LastKnownService>);

/// Which of its possible times each timestamp is given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Likely,
    /// Writes are as late as they can be, and loads as early.
    LoadsFirst,
    WritesFirst,
}

impl Case<'_> {
    /// Gives the finding and, unless the verdict is unknown, the state for the next scan.
    pub fn judge(&self) -> Outcome {
        let Some(process) = &self.own.process else {
            return self.judge_by_true_times();
        };
        let stamps = Timestamps::new(self, process.started_at);
        let (finding, mut memory) = match stamps.are_true() {
            true => self.judge_by_true_times(),
            false => self.judge_after_step(&stamps),
        };
        if let Some(memory) = &mut memory {
            memory.timestamps = Some(stamps.for_next_scan());
        }
        (finding, memory)
    }

    fn judge_after_step(&self, stamps: &Timestamps<'_>) -> Outcome {
        let orders = [Order::Likely, Order::WritesFirst, Order::LoadsFirst];
        let all = orders.map(|order| self.judge_in(stamps, order, None));
        let verdicts = all.each_ref().map(|(finding, _)| finding.verdict);
        let mut not_stale = orders
            .iter()
            .zip(verdicts)
            .filter(|it| it.1 != Verdict::Stale);
        let (mut finding, memory) = match not_stale.next() {
            Some((order, _)) if verdicts != [verdicts[0]; 3] => {
                self.judge_in(stamps, *order, Some(self.unordered(stamps)))
            }
            _ => self.common_part(all),
        };
        let mut offsets = stamps.readings.iter().map(|reading| reading.offset);
        if let Some(by) = offsets.find(|offset| !offset.is_zero()) {
            let way = ["back", "forward"][usize::from(by > TimeDelta::zero())];
            let text = format!(
                "the host's clock was set {way} by {}, and earlier times are moved with it",
                span_text(by.abs() + TimeDelta::milliseconds(500))
            );
            finding.evidence.push(Evidence { text, at: None });
        }
        finding.runbook = Some(evidence::runbook(self, stamps.started));
        (finding, memory)
    }

    fn unordered(&self, stamps: &Timestamps<'_>) -> Gap {
        let reason =
            "the host's clock was set, so it is not known whether a file changed before the load";
        // Without systemd's record, nothing shows that a restart came after the step.
        let is_shown = self.own.unit.iter().any(|unit| unit.clock_step_ms != 0);
        let hint = match stamps.future_change().filter(|_| !is_shown) {
            Some(path) => format!(
                "touch {path} and any other file that is dated in the future, restart the \
                 service, and scan again"
            ),
            None => "restart the service, and scan again".into(),
        };
        Gap::new(reason, &hint)
    }

    /// The likely outcome, without what the other orders do not bear out.
    fn common_part(&self, [(mut finding, mut memory), first, last]: [Outcome; 3]) -> Outcome {
        for (other, other_memory) in [first, last] {
            if other.confidence == Confidence::Inferred {
                finding.confidence = Confidence::Inferred;
            }
            if let Some((window, other)) = finding.window.as_mut().zip(other.window) {
                window.earliest_start = window.earliest_start.min(other.earliest_start);
                window.start = window.start.max(other.start);
            }
            // With no digests, an old file could pass for one that was edited and loaded.
            if self.prior.is_none() && other.closed_windows.len() < finding.closed_windows.len() {
                finding.closed_windows.clear();
            }
            if let Some((memory, other)) = memory.as_mut().zip(other_memory) {
                keep_common(&mut memory.at_load, &other.at_load);
                keep_common(&mut memory.at_start, &other.at_start);
            }
        }
        if let Some(memory) = &mut memory {
            memory.window.clone_from(&finding.window);
            memory.closed.clone_from(&finding.closed_windows);
        }
        (finding, memory)
    }

    fn judge_in(&self, stamps: &Timestamps<'_>, order: Order, gap: Option<Gap>) -> Outcome {
        let mut own = Restamp::new(self, stamps, order).facts(self.own);
        own.gaps.extend(gap);
        let mut prior = self.prior.cloned();
        if let Some(prior) = prior.as_mut().filter(|_| order == Order::LoadsFirst) {
            // A version that was loaded and replaced since the last scan makes its digests useless.
            let written = suspects::after(&own, |_| prior.seen_at);
            let written = (written.iter()).any(|it| it.role.is_reloaded() && !it.doubtful);
            let has_worker = (own.events.iter()).any(|it| it.kind == EventKind::WorkerStarted);
            let mut loads = self.own.events.iter().filter(|event| match event.kind {
                EventKind::ReloadSent => !has_worker,
                kind => kind == EventKind::Loaded,
            });
            if written && loads.any(|event| stamps.of_event(event).latest > prior.seen_at) {
                prior.at_load = Snapshot::default();
            }
        }
        let (own, prior) = (&own, prior.as_ref());
        Case {
            own,
            prior,
            ..*self
        }
        .judge_by_true_times()
    }
}

fn keep_common(snapshot: &mut Snapshot, other: &Snapshot) {
    snapshot.complete &= *snapshot == *other;
    (snapshot.files).retain(|path, content| other.files.get(path) == Some(content));
}

/// Replaces each timestamp in a service's facts with the time that it has in one order.
struct Restamp<'a> {
    stamps: &'a Timestamps<'a>,
    order: Order,
    /// The clock was never set back, so any two timestamps are in their true order.
    in_order: bool,
    /// In that case, the timestamp of the last load if it has one, and the time that it is given.
    load: Option<(Time, Time)>,
}

impl<'a> Restamp<'a> {
    fn new(case: &Case<'_>, stamps: &'a Timestamps<'a>, order: Order) -> Self {
        let in_order = only_forward(&stamps.readings) && stamps.future_change().is_none();
        let mut this = Self {
            stamps,
            order,
            in_order,
            load: None,
        };
        let load = Loads::from_events(case.own, case.probe, Time::default()).load_evidence;
        // Without systemd, an old pid file may also have been left by an earlier process.
        let is_sure = |it: &&Event| it.kind != EventKind::WorkerStarted && case.own.unit.is_some();
        let load = load.filter(is_sure).filter(|_| in_order);
        this.load = load.map(|it| (it.at, this.pick(stamps.of_event(it), Order::WritesFirst)));
        this
    }

    /// `late_in` is the order in which this kind of event has its latest time.
    fn pick(&self, possible: Possible, late_in: Order) -> Time {
        match self.order {
            Order::Likely => possible.likely,
            _ if possible.latest <= self.stamps.started => possible.likely,
            order if order == late_in => possible.latest,
            _ => possible.earliest,
        }
    }

    /// How far a write's timestamp moves.
    fn shift(&self, stamp: Time, is_reloaded: bool) -> TimeDelta {
        // A device has no times.
        if stamp == Time::default() {
            return TimeDelta::zero();
        }
        let at = self.pick(self.stamps.of_write(stamp), Order::LoadsFirst);
        let load = self.load.filter(|_| is_reloaded);
        load.map_or(at, |load| on_same_side((stamp, at), load)) - stamp
    }

    fn way(&self, way: &mut [Step], is_reloaded: bool) {
        for step in way {
            let by = self.shift(step.times.ctime, is_reloaded);
            move_by(&mut step.times, by);
            step.parent_mtime = step.parent_mtime + by;
            step.newest_birth = step.newest_birth.map(|at| at + by);
        }
    }

    fn facts(&self, raw: &ServiceFacts) -> ServiceFacts {
        let mut own = raw.clone();
        let as_load = |at| self.pick(self.stamps.possible(at, None, None), Order::WritesFirst);
        for file in &mut own.files {
            let is_reloaded = file.role.is_reloaded();
            file.missing_since = (file.missing_since).map(|at| at + self.shift(at, is_reloaded));
            self.way(&mut file.way, is_reloaded);
            if let Some(times) = &mut file.times {
                move_by(times, self.shift(times.ctime, is_reloaded));
            }
        }
        for folder in &mut own.folders {
            let (is_reloaded, changed) = (folder.role.is_reloaded(), folder.times.mtime);
            let by = self.shift(changed, is_reloaded);
            move_by(&mut folder.times, by);
            self.way(&mut folder.way, is_reloaded);
            // An entry that explains the folder's last change must go on explaining it.
            for times in folder.entries.iter_mut().map(|entry| &mut entry.times) {
                let born = times.birth.unwrap_or(times.mtime);
                let explains = |at: Time| (at - changed).abs() <= Times::TOGETHER;
                match explains(born) || explains(times.ctime) {
                    true => move_by(times, by),
                    false => move_by(times, self.shift(times.ctime, is_reloaded)),
                }
            }
        }
        for watched in &mut own.watched {
            let mut files = raw.files.iter().zip(&own.files);
            let file = files.find(|(file, _)| file.path == watched.file.path);
            let changed = file.and_then(|(raw, own)| Some((raw.times?.ctime, own.times?.ctime)));
            watched.accessed_at = watched.accessed_at.map(|stamp| {
                match changed.filter(|(changed, _)| self.in_order || *changed == stamp) {
                    Some(changed) => on_same_side((stamp, as_load(stamp)), changed),
                    None => as_load(stamp),
                }
            });
        }
        for reading in &mut own.readings {
            reading.changed_at = reading.changed_at.map(|at| self.stamps.of_write(at).likely);
        }
        for event in &mut own.events {
            event.at = match event.kind {
                // The start of a process is counted, and has moved with the clock.
                EventKind::WorkerStarted | EventKind::NewerWorkerStarted => event.at,
                EventKind::LoggedAtRead => as_load(event.at),
                _ if is_about_a_load(event) => {
                    self.pick(self.stamps.of_event(event), Order::WritesFirst)
                }
                _ => self.stamps.of_event(event).likely,
            };
        }
        own.events.sort_by_key(|event| event.at);
        if let Some(unit) = own.unit.as_mut().filter(|unit| unit.clock_step_ms != 0) {
            unit.active_at = None;
        }
        if let Some(openrc) = &mut own.openrc {
            openrc.started_at = self.stamps.possible(openrc.started_at, None, None).likely;
        }
        if let Some(container) = &mut own.container {
            let started = self.stamps.started;
            let created = |at| self.stamps.possible(at, None, Some(started)).likely;
            container.created_at = container.created_at.map(created);
        }
        own
    }
}

fn move_by(times: &mut Times, by: TimeDelta) {
    (times.mtime, times.ctime) = (times.mtime + by, times.ctime + by);
    times.birth = times.birth.map(|at| at + by);
}

/// Each pair is a timestamp and its time. Gives the first time, in the order of the timestamps.
fn on_same_side((stamp, at): (Time, Time), (other_stamp, other_at): (Time, Time)) -> Time {
    let second = TimeDelta::seconds(1);
    let nearest = other_at + (stamp - other_stamp).clamp(-second, second);
    match stamp.cmp(&other_stamp) {
        std::cmp::Ordering::Less => at.min(nearest),
        std::cmp::Ordering::Equal => other_at,
        std::cmp::Ordering::Greater => at.max(nearest),
    }
}
