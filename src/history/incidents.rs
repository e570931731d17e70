//! Groups the windows that one change opened, since a failed rollout is one event.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::TimeDelta;
use indexmap::IndexSet;
use sha2::{Digest, Sha256};

use crate::model::{Incident, Time, WindowRecord};

/// The longest pause in a rollout whose files differ from host to host, as templates do.
const PAUSE: TimeDelta = TimeDelta::minutes(30);

/// A host that gets the very same files joins while a window is open, and this long after.
const STRAGGLER: TimeDelta = TimeDelta::hours(24);

/// The service, and the files or else the settings that differed.
type Subject<'a> = (&'a str, &'a str, Vec<&'a str>);

struct Group<'a> {
    members: Vec<usize>,
    hosts: HashSet<&'a str>,
    last_start: Time,
    /// `None` while a window is open.
    end: Option<Time>,
}

/// Groups `windows`, which are oldest first, and writes each one's incident into it.
pub fn group(windows: &mut [WindowRecord]) -> Vec<Incident> {
    let groups = members(windows);
    let incidents: Vec<Incident> = groups.into_iter().map(|g| sum_up(windows, g)).collect();
    for incident in &incidents {
        for &at in &incident.windows {
            windows[at].incident = incident.id.clone();
        }
    }
    incidents
}

fn members(windows: &[WindowRecord]) -> Vec<Vec<usize>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut subjects: IndexSet<Subject> = IndexSet::new();
    let mut latest: HashMap<usize, usize> = HashMap::new();
    let mut by_content: HashMap<(usize, Vec<&str>), usize> = HashMap::new();
    for (at, record) in windows.iter().enumerate() {
        let (subject, _) = subjects.insert_full(subject_of(record));
        let content = content_of(record).map(|digests| (subject, digests));
        let start = record.window.start;
        let has_room = |group: &usize| !groups[*group].hosts.contains(&*record.host);
        let same_files = content
            .as_ref()
            .and_then(|content| by_content.get(content).copied())
            .filter(|&group| groups[group].end.is_none_or(|end| start <= end + STRAGGLER));
        let same_time = latest
            .get(&subject)
            .copied()
            .filter(|&group| start <= groups[group].last_start + PAUSE);
        let found = same_files.filter(has_room).or(same_time.filter(has_room));
        let index = found.unwrap_or_else(|| {
            groups.push(Group {
                members: Vec::new(),
                hosts: HashSet::new(),
                last_start: start,
                end: record.window.end,
            });
            groups.len() - 1
        });
        let group = &mut groups[index];
        group.members.push(at);
        group.hosts.insert(&record.host);
        group.last_start = start;
        group.end = group.end.zip(record.window.end).map(|(a, b)| a.max(b));
        latest.insert(subject, index);
        if let Some(content) = content {
            by_content.insert(content, index);
        }
    }
    groups.into_iter().map(|group| group.members).collect()
}

/// The same grouping for a scan's hosts as they finish, when later ones are not known yet. An
/// incident takes its name from the first of its windows to arrive.
#[derive(Default)]
pub struct Arrivals(HashMap<String, Vec<Begun>>);

struct Begun {
    id: Arc<str>,
    first_start: Time,
    last_start: Time,
    end: Option<Time>,
    contents: HashSet<String>,
    last_host: Arc<str>,
}

impl Arrivals {
    /// Moves the windows of one host into the incidents that earlier hosts began.
    pub fn name(&mut self, windows: &mut [WindowRecord]) {
        for record in windows {
            let (probe, instance, names) = subject_of(record);
            let subject = [probe, instance, &names.join("\0")].join("\0");
            let content = content_of(record).map(|digests| digests.join(" "));
            let (start, end) = (record.window.start, record.window.end);
            let same_files = |it: &Begun| {
                content.as_ref().is_some_and(|c| it.contents.contains(c))
                    && it.end.is_none_or(|end| start <= end + STRAGGLER)
                    && end.is_none_or(|end| it.first_start <= end + STRAGGLER)
            };
            let same_time =
                |it: &Begun| it.first_start - PAUSE <= start && start <= it.last_start + PAUSE;
            let begun = self.0.entry(subject).or_default();
            let find = |fits: &dyn Fn(&Begun) -> bool| {
                (begun.iter()).position(|it| it.last_host != record.host && fits(it))
            };
            match find(&same_files).or_else(|| find(&same_time)) {
                Some(at) => {
                    let it = &mut begun[at];
                    it.first_start = it.first_start.min(start);
                    it.last_start = it.last_start.max(start);
                    it.end = it.end.zip(end).map(|(a, b)| a.max(b));
                    it.contents.extend(content);
                    (it.last_host, record.incident) = (record.host.clone(), it.id.clone());
                }
                None => begun.push(Begun {
                    id: record.incident.clone(),
                    first_start: start,
                    last_start: start,
                    end,
                    contents: content.into_iter().collect(),
                    last_host: record.host.clone(),
                }),
            }
        }
    }
}

fn subject_of(record: &WindowRecord) -> Subject<'_> {
    let mut names: Vec<&str> = record.window.paths.iter().map(String::as_str).collect();
    names.extend(record.changes.iter().map(|change| &*change.path));
    if names.is_empty() {
        names.extend(record.differences.iter().map(|d| d.key.as_str()));
    }
    names.sort_unstable();
    names.dedup();
    (&record.probe, &record.instance, names)
}

fn content_of(record: &WindowRecord) -> Option<Vec<&str>> {
    let digests = record.changes.iter().filter_map(|c| c.digest.as_deref());
    let mut digests: Vec<&str> = digests.collect();
    digests.sort_unstable();
    (!digests.is_empty()).then_some(digests)
}

fn sum_up(all: &[WindowRecord], members: Vec<usize>) -> Incident {
    let each = || members.iter().map(|&at| &all[at]);
    let first = &all[members[0]];
    let open = each().filter(|record| record.is_open()).count();
    let last = |bound: fn(&WindowRecord) -> Option<Time>| {
        each().filter_map(bound).max().filter(|_| open == 0)
    };
    let exposed: IndexSet<&String> = each()
        .filter_map(|record| record.security.as_deref())
        .flat_map(|exposure| &exposure.exposed)
        .collect();
    let mut paths: IndexSet<&str> = first.window.paths.iter().map(String::as_str).collect();
    paths.extend(first.changes.iter().map(|change| &*change.path));
    let name = Sha256::digest(format!("{}\0{}", first.host, first.window.id));
    Incident {
        id: Arc::from(hex::encode(&name[..6])),
        probe: first.probe.clone(),
        service: first.service.clone(),
        paths: paths.into_iter().map(str::to_owned).collect(),
        hosts: each().map(|record| record.host.clone()).collect(),
        open,
        earliest_start: each().fold(first.window.earliest_start, |earliest, record| {
            earliest.min(record.window.earliest_start)
        }),
        start: first.window.start,
        earliest_end: last(|record| record.window.earliest_end),
        end: last(|record| record.window.end),
        severity: each().filter_map(|record| record.severity).max(),
        exposed: exposed.into_iter().cloned().collect(),
        windows: members,
    }
}
