//! Takes a record's controls, and gives the rows about violations, waivers and times not known. One
//! outage or reload is one row, however many controls and hosts it concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::{summary, wording};
use crate::model::{ControlState, Period, Record, Time};
use crate::report::names::{self, grouped};
use crate::report::phrases;

pub const HEADING: &str = "Violations, waivers and times not known";
pub const TITLES: [&str; 5] = ["State", "When", "Hosts", "Controls", "Detail"];

/// Only the worst events are kept, once there are this many of them or of their spans.
const MAX_EVENTS: usize = 20_000;
const MAX_SPANS: usize = 4_000_000;

/// A state, its start and its end, and the detail. The worst sorts first.
type Event = (ControlState, Time, Time, String);

#[derive(Default)]
struct Events {
    /// The positions of the host and of the control, for each span of the event.
    spans: BTreeMap<Event, Vec<(u32, u32)>>,
    span_count: usize,
    /// This event and all after it were dropped.
    dropped_from: Option<Event>,
}

impl Events {
    fn add(&mut self, event: Event, host: usize, control: usize) {
        if self.dropped_from.as_ref().is_some_and(|it| event >= *it) {
            return;
        }
        let spans = self.spans.entry(event).or_default();
        spans.push((host as u32, control as u32));
        self.span_count += 1;
        while (self.spans.len() > MAX_EVENTS || self.span_count > MAX_SPANS && self.spans.len() > 1)
            && let Some((event, spans)) = self.spans.pop_last()
        {
            self.span_count -= spans.len();
            self.dropped_from = Some(event);
        }
    }
}

/// Gives at most `most` rows under [`TITLES`], the worst first, and the sentence that says how many
/// are left out.
pub fn rows(record: &Record, most: usize) -> (Vec<[String; 5]>, Option<String>) {
    let controls = summary::controls(record);
    let (mut events, mut host_names) = (Events::default(), IndexSet::<Arc<str>>::new());
    for (at, control) in controls.iter().enumerate() {
        for host in &*control.hosts.load() {
            let spans = host.spans.iter();
            for span in spans.filter(|span| span.result.state <= ControlState::Unknown) {
                let detail = wording::detail(control, span);
                let (host, _) = host_names.insert_full(host.host.clone());
                events.add((span.result.state, span.from, span.to, detail), host, at);
            }
        }
    }
    let (mut rows, mut more) = (Vec::new(), 0);
    for ((state, from, to, detail), spans) in events.spans {
        // The controls are sorted by name, so their positions sort in the same way.
        let mut alike = grouped(grouped(spans).into_iter().map(|(host, own)| (own, host)));
        alike.sort_keys();
        let room = most - rows.len();
        more += alike.len().saturating_sub(room);
        rows.extend(alike.into_iter().take(room).map(|(own, hosts)| {
            let hosts = Vec::from_iter(hosts.iter().map(|&it| &*host_names[it as usize]));
            let own = Vec::from_iter(own.iter().map(|&it| &*controls[it as usize].name));
            [
                state.to_string(),
                phrases::period(Period { from, to }),
                names::list(&hosts),
                control_names(&own),
                detail.clone(),
            ]
        }));
    }
    let left_out = match events.dropped_from {
        Some(_) => Some(summary::left_out("at least ", more + 1)),
        None => (more > 0).then(|| summary::left_out("", more)),
    };
    (rows, left_out)
}

/// The names if they are few, or else their number and their services.
fn control_names(names: &[&str]) -> String {
    if names.len() <= 3 {
        return names.join(", ");
    }
    let probes: BTreeSet<&str> = names.iter().filter_map(|it| it.split('.').next()).collect();
    let probes = Vec::from_iter(probes).join(", ");
    format!("{} controls of {probes}", names.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mildest_events_are_dropped_and_do_not_come_back_in_part() {
        let event = |state, n| (state, Time::from_millis(n), Time::default(), String::new());
        let mut events = Events::default();
        for n in 0..MAX_EVENTS as i64 {
            events.add(event(ControlState::Unknown, n), 0, 0);
        }
        assert_eq!(events.dropped_from, None);
        let mildest = event(ControlState::Unknown, MAX_EVENTS as i64 - 1);
        events.add(event(ControlState::Violated, 0), 0, 0);
        assert_eq!(events.dropped_from.as_ref(), Some(&mildest));
        events.spans.pop_first();
        events.add(mildest.clone(), 1, 0);
        assert!(!events.spans.contains_key(&mildest));
    }
}
