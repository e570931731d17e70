//! Takes windows, and groups those that one change opened into an incident, such as one rollout.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::TimeDelta;
use indexmap::{IndexMap, IndexSet};
use sha2::{Digest, Sha256};

use crate::model::{Difference, Incident, Time, Window, WindowChange, WindowRecord};

/// The longest pause between two hosts of one rollout, if their files differ (as with templates).
const MAX_PAUSE: TimeDelta = TimeDelta::minutes(30);

/// A host with identical files joins an incident while it is open, and for this long afterwards.
const LATE_JOIN: TimeDelta = TimeDelta::hours(24);

/// By host and window id, the id that the history has for the window's incident.
pub type IncidentIds = HashMap<(Arc<str>, String), Arc<str>>;

fn incident_id(host: &str, window: &str) -> Arc<str> {
    hex::encode(&Sha256::digest(format!("{host}\0{window}"))[..6]).into()
}

fn stored_id(ids: &IncidentIds, record: &WindowRecord) -> Option<Arc<str>> {
    let key = (record.host.clone(), record.window.id.clone());
    ids.get(&key).cloned()
}

/// An incident whose windows are known only by their numbers in a [`Grouping`].
pub struct NumberedIncident {
    pub id: Arc<str>,
    pub is_open: bool,
    /// Oldest first.
    pub windows: Vec<usize>,
}

/// What decides which incident a window belongs to. Texts are positions in [`Grouping::texts`].
struct Member {
    /// How many windows were added before it.
    number: usize,
    start: Time,
    end: Option<Time>,
    host: Arc<str>,
    id: Box<str>,
    subject: usize,
    content: Option<usize>,
}

impl Member {
    /// The id of an incident that begins with this window.
    fn incident_id(&self) -> Arc<str> {
        incident_id(&self.host, &self.id)
    }

    fn order(&self) -> (Time, &str, &str, usize) {
        (self.start, &self.host, &self.id, self.subject)
    }
}

struct Group<'a> {
    /// The position of its first member.
    first: usize,
    hosts: HashSet<&'a str>,
    last_start: Time,
    /// `None` while a window is open.
    end: Option<Time>,
}

/// Groups every window of a fleet, whether or not a query lists it, so that no filter changes an
/// incident's id.
#[derive(Default)]
pub struct Grouping {
    texts: IndexSet<Arc<str>>,
    members: Vec<Member>,
}

impl Grouping {
    pub fn add(
        &mut self,
        [host, probe, instance]: [&str; 3],
        window: &Window,
        changes: &[WindowChange],
        differences: &[Difference],
    ) {
        let host = self.intern(host);
        let subject = self.intern(&subject([probe, instance], window, changes, differences));
        let content = content_of(changes).map(|digests| self.intern(&digests));
        self.members.push(Member {
            number: self.members.len(),
            start: window.start,
            end: window.end,
            host: self.texts[host].clone(),
            id: window.id.as_str().into(),
            subject,
            content,
        });
    }

    pub fn window_count(&self) -> usize {
        self.members.len()
    }

    fn intern(&mut self, text: &str) -> usize {
        let known = self.texts.get_index_of(text);
        known.unwrap_or_else(|| self.texts.insert_full(text.into()).0)
    }

    /// Gives the incident of each window of these hosts.
    pub fn ids(mut self, hosts: &HashSet<String>) -> IncidentIds {
        (self.members).sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        let members = self.members.iter().zip(first_of_each(&self.members));
        let wanted = members.filter(|(member, _)| hosts.contains(&*member.host));
        let mut known = HashMap::new();
        let ids = wanted.map(|(member, first)| {
            let id = (known.entry(first)).or_insert_with(|| self.members[first].incident_id());
            ((member.host.clone(), member.id.to_string()), id.clone())
        });
        ids.collect()
    }

    /// Gives the incidents of a scan, oldest first. A window takes its id from `stored` if that has
    /// one, because the history also has the hosts that the scan left out.
    pub fn incidents(mut self, stored: &IncidentIds) -> Vec<NumberedIncident> {
        (self.members).sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        let mut incidents = IndexMap::new();
        for (member, first) in self.members.iter().zip(first_of_each(&self.members)) {
            let id = stored.get(&(member.host.clone(), member.id.to_string()));
            let id = id.map_or_else(|| self.members[first].incident_id(), Arc::clone);
            let probe = self.texts[member.subject].split('\0').next();
            let incident = (incidents.entry((id.clone(), probe))).or_insert(NumberedIncident {
                id,
                is_open: false,
                windows: Vec::new(),
            });
            incident.is_open |= member.end.is_none();
            incident.windows.push(member.number);
        }
        incidents.into_values().collect()
    }

    /// Gives the incidents of the listed `windows`, which are oldest first, and writes each
    /// window's incident into it.
    pub fn finish(mut self, windows: &mut [WindowRecord]) -> Vec<Incident> {
        (self.members).sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        let firsts = first_of_each(&self.members);
        let mut listed: IndexMap<(&str, &str, usize), Vec<usize>> = IndexMap::new();
        for (at, record) in windows.iter().enumerate() {
            let subject = self.texts.get_index_of(subject_of(record).as_str());
            let (window, subject) = (&record.window, subject.unwrap_or(usize::MAX));
            let own = (window.start, &*record.host, &*window.id, subject);
            let key = match self.members.binary_search_by(|it| it.order().cmp(&own)) {
                Ok(found) => {
                    let first = &self.members[firsts[found]];
                    (&*first.host, &*first.id, subject)
                }
                // A running scan stored this window after the others were read.
                Err(_) => (own.1, own.2, subject),
            };
            listed.entry(key).or_default().push(at);
        }
        let incidents =
            Vec::from_iter(listed.into_iter().map(|((host, id, _), members)| {
                summarise(incident_id(host, id), windows, members)
            }));
        for incident in &incidents {
            for &at in &incident.windows {
                windows[at].incident = incident.id.clone();
            }
        }
        incidents
    }
}

/// For each member, the position of the first member of its incident. They are oldest first.
fn first_of_each(members: &[Member]) -> Vec<usize> {
    let mut groups: Vec<Group> = Vec::new();
    let mut firsts = Vec::with_capacity(members.len());
    let mut latest: HashMap<usize, usize> = HashMap::new();
    let mut by_content: HashMap<(usize, usize), usize> = HashMap::new();
    for (at, member) in members.iter().enumerate() {
        let (start, subject) = (member.start, member.subject);
        let content = member.content.map(|digests| (subject, digests));
        let lacks_host = |group: &usize| !groups[*group].hosts.contains(&*member.host);
        let same_files = content
            .and_then(|content| by_content.get(&content).copied())
            .filter(|&group| groups[group].end.is_none_or(|end| start <= end + LATE_JOIN));
        let same_time = latest
            .get(&subject)
            .copied()
            .filter(|&group| start <= groups[group].last_start + MAX_PAUSE);
        let found = same_files
            .filter(lacks_host)
            .or(same_time.filter(lacks_host));
        let index = found.unwrap_or_else(|| {
            groups.push(Group {
                first: at,
                hosts: HashSet::new(),
                last_start: start,
                end: member.end,
            });
            groups.len() - 1
        });
        let group = &mut groups[index];
        firsts.push(group.first);
        group.hosts.insert(&member.host);
        group.last_start = start;
        group.end = group.end.zip(member.end).map(|(a, b)| a.max(b));
        latest.insert(subject, index);
        if let Some(content) = content {
            by_content.insert(content, index);
        }
    }
    firsts
}

/// Groups windows while a scan is still running, when later hosts are not known yet. An incident
/// that the history does not have yet gets its id from the first of its windows that arrives.
#[derive(Default)]
pub struct IncidentTracker(HashMap<String, Vec<PartialIncident>>);

struct PartialIncident {
    id: Arc<str>,
    first_start: Time,
    last_start: Time,
    end: Option<Time>,
    contents: HashSet<String>,
    last_host: Arc<str>,
}

impl IncidentTracker {
    /// Assigns one host's windows to the incidents that earlier hosts started.
    pub fn assign(&mut self, windows: &mut [WindowRecord], stored: &IncidentIds) {
        for record in windows {
            let (subject, content) = (subject_of(record), content_of(&record.changes));
            let (start, end) = (record.window.start, record.window.end);
            let same_files = |it: &PartialIncident| {
                content.as_ref().is_some_and(|c| it.contents.contains(c))
                    && it.end.is_none_or(|end| start <= end + LATE_JOIN)
                    && end.is_none_or(|end| it.first_start <= end + LATE_JOIN)
            };
            let same_time = |it: &PartialIncident| {
                it.first_start - MAX_PAUSE <= start && start <= it.last_start + MAX_PAUSE
            };
            let incidents = self.0.entry(subject).or_default();
            let find = |fits: &dyn Fn(&PartialIncident) -> bool| {
                (incidents.iter()).position(|it| it.last_host != record.host && fits(it))
            };
            let found = match stored_id(stored, record) {
                Some(id) => {
                    let found = incidents.iter().position(|it| it.id == id);
                    record.incident = id;
                    found
                }
                None => find(&same_files).or_else(|| find(&same_time)),
            };
            match found {
                Some(at) => {
                    let it = &mut incidents[at];
                    it.first_start = it.first_start.min(start);
                    it.last_start = it.last_start.max(start);
                    it.end = it.end.zip(end).map(|(a, b)| a.max(b));
                    it.contents.extend(content);
                    (it.last_host, record.incident) = (record.host.clone(), it.id.clone());
                }
                None => incidents.push(PartialIncident {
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

fn subject_of(record: &WindowRecord) -> String {
    let service = [&*record.probe, &*record.instance];
    subject(
        service,
        &record.window,
        &record.changes,
        &record.differences,
    )
}

/// The probe, the instance, and the files that differed (or the settings, if no file did).
fn subject(
    [probe, instance]: [&str; 2],
    window: &Window,
    changes: &[WindowChange],
    differences: &[Difference],
) -> String {
    let mut names: Vec<&str> = window.paths.iter().map(String::as_str).collect();
    names.extend(changes.iter().map(|change| &*change.path));
    if names.is_empty() {
        names.extend(differences.iter().map(|d| d.key.as_str()));
    }
    names.sort_unstable();
    names.dedup();
    [probe, instance, &names.join("\0")].join("\0")
}

fn content_of(changes: &[WindowChange]) -> Option<String> {
    let digests = changes.iter().filter_map(|c| c.digest.as_deref());
    let mut digests: Vec<&str> = digests.collect();
    digests.sort_unstable();
    (!digests.is_empty()).then(|| digests.join(" "))
}

fn summarise(id: Arc<str>, all: &[WindowRecord], members: Vec<usize>) -> Incident {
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
    Incident {
        id,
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
