//! Takes a probe's runs on one host, and divides a period into the spans of one control.

use std::sync::Arc;

use chrono::TimeDelta;

use super::runs::Run;
use super::samples::{Sample, same_loads};
use crate::model::ControlState::{NotApplicable, Pending, Unknown, Unobserved, Violated, Waived};
use crate::model::{
    ControlPolicy, ControlResult, ControlSpan, ControlState, Period, Time, span_text,
};

const NOT_YET: &str = "no earlier scan in this record checked it";
const LEFT_OUT: &str = "a scan ran without this expectation";

/// What the spans of one host and one probe have in common.
pub struct Frame<'a> {
    pub period: Period,
    pub now: Time,
    pub max_gap: TimeDelta,
    pub retired_at: Option<Time>,
    /// The starts of the sweeps that ran the probe on every host of the fleet, in order.
    pub whole_sweeps: &'a [Time],
}

struct Builder<'a> {
    frame: &'a Frame<'a>,
    policies: &'a mut Vec<ControlPolicy>,
    /// The policy of the last scan that compared the value.
    policy: Option<&'a ControlPolicy>,
    spans: Vec<ControlSpan>,
}

/// `runs` is sorted and not empty. The policies that the spans refer to are added to `policies`.
pub fn divide(
    frame: &Frame,
    runs: &[Run],
    setting: &str,
    policies: &mut Vec<ControlPolicy>,
) -> Vec<ControlSpan> {
    let mut builder = Builder {
        frame,
        policies,
        policy: None,
        spans: Vec::new(),
    };
    let mut why_absent = NOT_YET;
    let (mut previous, mut end) = (None, Time::default());
    for run in runs {
        let current = run.samples.get(setting).map(|sample| (run, sample));
        match previous.zip(current) {
            Some((earlier, later)) => builder.between(earlier, later),
            None => builder.explain(end, run.first, Unobserved, why_absent),
        }
        match current {
            Some((run, sample)) => {
                builder.policy = sample.policy.as_ref().or(builder.policy);
                builder.within(run, sample);
                why_absent = LEFT_OUT;
            }
            None => {
                builder.policy = None;
                builder.explain(run.first, run.last, Unobserved, why_absent);
            }
        }
        (previous, end) = (current, run.last);
    }
    builder.after(end, previous.map(|(_, sample)| sample), why_absent);
    builder.spans
}

impl Builder<'_> {
    /// Adds the part of a span that is in the period, or extends the last span.
    fn push(&mut self, from: Time, to: Time, result: &Arc<ControlResult>) {
        let period = self.frame.period;
        let (from, to) = (from.max(period.from), to.min(period.to));
        if from > to {
            return;
        }
        let policy = self.policy.map(|own| {
            let known = self.policies.iter().position(|it| it == own);
            known.unwrap_or_else(|| {
                self.policies.push(own.clone());
                self.policies.len() - 1
            })
        });
        match self.spans.last_mut() {
            Some(last) if last.policy == policy && last.result == *result => last.to = to,
            _ => self.spans.push(ControlSpan {
                from,
                to,
                policy,
                result: result.clone(),
            }),
        }
    }

    /// Adds the time strictly between two moments.
    fn push_between(&mut self, from: Time, to: Time, result: &Arc<ControlResult>) {
        let period = self.frame.period;
        if from < to && to > period.from && from < period.to {
            self.push(from, to, result);
        }
    }

    fn explain(&mut self, from: Time, to: Time, state: ControlState, reason: &str) {
        let result = ControlResult::without_value(state, reason);
        self.push_between(from, to, &Arc::new(result));
    }

    fn pause(&mut self, from: Time, to: Time) {
        let limit = span_text(self.frame.max_gap);
        let reason = format!("no scan checked it for more than {limit}");
        self.explain(from, to, Unobserved, &reason);
    }

    /// A run may hold pauses above `--max-gap`. It stores only the longest, so the sweeps place them.
    fn within(&mut self, run: &Run, sample: &Sample) {
        let mut from = run.first;
        if run.longest_pause > self.frame.max_gap && sample.result.state != Unobserved {
            let inside = self.frame.whole_sweeps.iter().copied();
            let inside = inside.filter(|&at| run.first < at && at < run.last);
            let mut scans = Vec::from_iter([run.first].into_iter().chain(inside).chain([run.last]));
            // Some of these sweeps did not read this host.
            if (scans.windows(2)).all(|pair| pair[1] - pair[0] < run.longest_pause) {
                scans = vec![run.first, run.last];
            }
            for pair in scans.windows(2) {
                if pair[1] - pair[0] > self.frame.max_gap {
                    self.push(from, pair[0], &sample.result);
                    self.pause(pair[0], pair[1]);
                    from = pair[1];
                }
            }
        }
        self.push(from, run.last, &sample.result);
    }

    fn between(&mut self, (earlier, before): (&Run, &Sample), (later, after): (&Run, &Sample)) {
        let (from, to) = (earlier.last, later.first);
        let (a, b) = (&before.result, &after.result);
        let is_same_value = (&a.running, &a.disk) == (&b.running, &b.disk);
        // An edit of the file does not end the violation of a service that has not loaded it.
        let still_runs = a.running.is_some() && a.running == b.running;
        let reason = match (a.state, b.state) {
            (Unobserved, _) => return self.push_between(from, to, a),
            (_, Unobserved) => return self.push_between(from, to, b),
            _ if to - from > self.frame.max_gap => return self.pause(from, to),
            _ if earlier.loads.len() != later.loads.len() => {
                "the service started or stopped between two scans"
            }
            _ if !same_loads(&earlier.loads, &later.loads) => {
                "the service was reloaded or restarted between two scans"
            }
            (Violated | Waived, Violated | Waived) if is_same_value || still_runs => {
                return self.still_missed(from, to, a, b);
            }
            (one, other) if one == other && is_same_value => return self.push_between(from, to, a),
            _ if before.policy != after.policy => "the expectation was changed between two scans",
            _ => "the value changed between two scans",
        };
        self.explain(from, to, Unknown, reason);
    }

    /// A waiver counts from the first scan that applied it. If it was removed before it expired, it
    /// counts until the last such scan.
    fn still_missed(&mut self, from: Time, to: Time, a: &Arc<ControlResult>, b: &ControlResult) {
        let waived_until = match (&a.waiver, &b.waiver) {
            (Some(waiver), _) if waiver.expires < to => waiver.expires.max(from),
            (Some(_), Some(_)) => to,
            _ => from,
        };
        let violated = ControlResult {
            state: Violated,
            waiver: None,
            ..ControlResult::clone(a)
        };
        self.push_between(from, waived_until, a);
        self.push_between(waived_until, to, &Arc::new(violated));
    }

    /// Adds the time after the last scan, of which nothing is known yet.
    fn after(&mut self, from: Time, last: Option<&Sample>, why_absent: &str) {
        let Frame { period, now, .. } = *self.frame;
        let beyond = period.to + TimeDelta::milliseconds(1);
        let retired_at = self.frame.retired_at.map(|at| at.max(from));
        let to = retired_at.unwrap_or(beyond);
        match last.map(|sample| &sample.result) {
            None => self.explain(from, to, Unobserved, why_absent),
            Some(result) if result.state == Unobserved => self.push_between(from, to, result),
            Some(_) if retired_at.is_some() => {
                self.explain(from, to, Unobserved, "it was not scanned again");
            }
            Some(_) if period.to > now => self.explain(from, to, Unobserved, "no scan covered it"),
            Some(_) if now - from > self.frame.max_gap => self.pause(from, to),
            Some(_) => self.explain(from, to, Pending, "the time since the last scan"),
        }
        if let Some(at) = retired_at {
            self.explain(at, beyond, NotApplicable, "the host had left the inventory");
        }
    }
}
