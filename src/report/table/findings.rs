//! Writes the rows for a scan's stale and failed services. Hosts with the same change are grouped.

use std::cmp::Reverse;
use std::io;

use anstyle::Style;
use chrono::TimeDelta;
use indexmap::IndexMap;

use super::common::{MAX_LINES, MAX_ROWS};
use crate::model::{Confidence, Finding, HostReport, Kind, Remedy, Severity, Time, span_text};
use crate::report::names::{self, LineCounts};
use crate::report::page::{BOLD, CYAN, Grid, PLAIN, Page, RED, Row, YELLOW};
use crate::report::phrases::{self, count, is_found, state};
use crate::spool::{HostSpool, HostSummary};

const TITLES: &[&str] = &["HOST", "SERVICE", "STATE", "SINCE", "AT LEAST", "REMEDY"];
/// Changes further apart than this are not one rollout.
const ROLLOUT_GAP: TimeDelta = TimeDelta::hours(1);

/// What the rows need of one finding. Its detail lines are read again when they are written.
#[derive(Clone, Copy)]
struct Member<'a> {
    /// How many findings came before it in the scan.
    place: usize,
    host: &'a HostSummary,
    /// Its position among the host's services.
    at: usize,
    failed: bool,
    since: Option<Time>,
    at_least: Option<TimeDelta>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Section {
    Main,
    Baseline,
    Libraries,
    Waived,
}

impl Section {
    fn of(finding: &Finding) -> Self {
        match finding.kind {
            _ if finding.waiver.is_some() => Self::Waived,
            Kind::Library => Self::Libraries,
            Kind::Baseline => Self::Baseline,
            _ => Self::Main,
        }
    }

    fn heading(self) -> Option<&'static str> {
        match self {
            Self::Main => None,
            Self::Baseline => {
                Some("Drifted from the baseline; re-apply, or `confgap baseline accept`")
            }
            Self::Libraries => Some("Running code that has been replaced on disk"),
            Self::Waived => Some("Waived"),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct GroupKey {
    section: Section,
    service: String,
    state: &'static str,
    confidence: Confidence,
    remedy: Remedy,
    severity: Option<Severity>,
    paths: Vec<String>,
}

struct Group<'a> {
    key: &'a GroupKey,
    /// The members, in the inventory's order.
    members: Vec<Member<'a>>,
}

/// Collects the findings of a scan.
pub struct Findings<'a> {
    hosts: &'a HostSpool,
    alike: IndexMap<GroupKey, Vec<Member<'a>>>,
    count: usize,
}

impl<'a> Findings<'a> {
    pub fn new(hosts: &'a HostSpool) -> Self {
        Self {
            hosts,
            alike: IndexMap::new(),
            count: 0,
        }
    }

    pub fn add(&mut self, host: &'a HostSummary, report: &HostReport) {
        let all = report.services.iter().enumerate();
        for (at, finding) in all.filter(|(_, finding)| is_found(finding)) {
            let key = GroupKey {
                section: Section::of(finding),
                service: service(finding),
                state: match finding.kind {
                    Kind::Baseline => "drifted",
                    _ => state(finding),
                },
                confidence: finding.confidence,
                remedy: finding.remedy,
                severity: finding.severity,
                paths: finding.changes.iter().map(|c| c.path.clone()).collect(),
            };
            let window = finding.window.as_ref();
            let members = self.alike.entry(key);
            members
                .or_insert_with(|| Vec::with_capacity(1))
                .push(Member {
                    place: self.count,
                    host,
                    at,
                    failed: finding.failed,
                    since: window.map(|it| it.start),
                    at_least: window.map(|it| it.at_least(report.scanned_at)),
                });
            self.count += 1;
        }
    }

    pub fn write(mut self, page: &mut Page) -> io::Result<()> {
        let groups = groups(self.hosts, &mut self.alike);
        for section in groups.chunk_by(|a, b| a.key.section == b.key.section) {
            let grid = Grid::fit(TITLES, 2, section.iter().flat_map(Group::rows));
            if let Some(heading) = section[0].key.section.heading() {
                page.heading(heading)?;
            }
            page.header(&grid)?;
            for group in section {
                (group.rows().iter()).try_for_each(|row| page.row(&grid, row))?;
                for (style, line) in group.host_list().iter().chain(&group.lines(self.hosts)) {
                    page.hanging(2, "- ", *style, line)?;
                }
                page.gap();
            }
        }
        Ok(())
    }
}

/// Groups the findings. The most severe group comes first, and then the oldest.
fn groups<'k, 'a: 'k>(
    hosts: &HostSpool,
    alike: &'k mut IndexMap<GroupKey, Vec<Member<'a>>>,
) -> Vec<Group<'k>> {
    let mut groups = Vec::new();
    for (key, members) in alike {
        let mut members = std::mem::take(members);
        members.sort_by_key(|member| member.since);
        let rollouts = members.chunk_by_mut(|a, b| match (a.since, b.since) {
            (Some(a), Some(b)) => b - a <= ROLLOUT_GAP,
            (a, b) => a == b,
        });
        for rollout in rollouts {
            rollout.sort_by_key(|member| member.place);
            let parts = split(hosts, rollout).into_iter();
            groups.extend(parts.map(|members| Group { key, members }));
        }
    }
    groups.sort_by_key(|Group { key, members }| {
        let first = members[0];
        (
            key.section,
            !first.failed,
            Reverse(key.severity),
            first.since,
        )
    });
    groups
}

/// Splits the hosts of one rollout by their detail lines. A large rollout stays in one group,
/// because a template often gives each host different values.
fn split<'a>(hosts: &HostSpool, members: &[Member<'a>]) -> Vec<Vec<Member<'a>>> {
    if members.len() == 1 || members.len() > MAX_ROWS {
        return vec![members.to_vec()];
    }
    let alike = names::grouped(members.iter().map(|it| (it.lines(hosts), *it)));
    alike.into_values().collect()
}

/// Libraries have a section of their own, so their rows need not name the probe.
fn service(finding: &Finding) -> String {
    match Section::of(finding) {
        Section::Libraries => finding.instance.clone(),
        _ if finding.kind == Kind::Baseline => finding.probe.clone(),
        _ => finding.label(),
    }
}

impl Member<'_> {
    fn lines(&self, hosts: &HostSpool) -> Row {
        let report = hosts.report(self.host);
        report.map_or_else(Row::new, |report| lines(&report.services[self.at]))
    }
}

impl Group<'_> {
    fn lines(&self, hosts: &HostSpool) -> Row {
        if self.members.len() <= MAX_ROWS {
            return self.members[0].lines(hosts);
        }
        let mut counts = LineCounts::default();
        (self.members.iter()).for_each(|it| counts.add(&it.host.name, it.lines(hosts)));
        let merged = counts.into_lines();
        let (all, most) = (merged.len(), 2 * MAX_LINES);
        let more = (all > most).then(|| (PLAIN, format!("and {} more lines", all - most + 1)));
        let shown = merged.take(most - usize::from(more.is_some()));
        shown.chain(more).collect()
    }

    fn rows(&self) -> Vec<Row> {
        if self.members.len() > MAX_ROWS {
            return vec![self.row(count(self.hosts().len(), "host"), &self.members)];
        }
        let rows = self.members.chunks(1);
        rows.map(|one| self.row(one[0].host.name.to_string(), one))
            .collect()
    }

    /// Shows only what is true of every member: the latest start and the shortest duration.
    fn row(&self, name: String, members: &[Member]) -> Row {
        let start = members.iter().filter_map(|it| it.since).max();
        let spans = members.iter().filter_map(|it| it.at_least);
        let key = self.key;
        let state = match (key.state, key.confidence) {
            ("failed", _) => (RED.bold(), "failed".to_owned()),
            (word, Confidence::Confirmed) => (RED, format!("{word}, confirmed")),
            (word, Confidence::Inferred) => (YELLOW, format!("{word}, inferred")),
        };
        vec![
            (BOLD, name),
            (PLAIN, key.service.clone()),
            state,
            (PLAIN, start.map_or("-".to_owned(), Time::readable)),
            (PLAIN, spans.min().map_or("-".to_owned(), span_text)),
            (PLAIN, key.remedy.to_string()),
        ]
    }

    fn hosts(&self) -> Vec<&str> {
        let mut hosts: Vec<&str> = self.members.iter().map(|m| &*m.host.name).collect();
        hosts.dedup();
        hosts
    }

    /// Lists the hosts of a row that stands for many hosts.
    fn host_list(&self) -> Vec<(Style, String)> {
        if self.members.len() <= MAX_ROWS {
            return Vec::new();
        }
        let mut lines = vec![(BOLD, names::list(&self.hosts()))];
        let starts = || self.members.iter().filter_map(|it| it.since);
        let first = starts().min().map(Time::readable);
        if first != starts().max().map(Time::readable) {
            lines.extend(first.map(|at| (PLAIN, format!("the first of them since {at}"))));
        }
        lines
    }
}

fn lines(finding: &Finding) -> Vec<(Style, String)> {
    let mut lines = Vec::new();
    let mut add = |style: Style, noun: &str, texts: Vec<String>| {
        let texts = phrases::truncated(texts, MAX_LINES, noun);
        lines.extend(texts.into_iter().map(|text| (style, text)));
    };
    let (changes, evidence) = (finding.changes.iter(), &finding.evidence);
    let changes = changes.map(|it| phrases::described_change(&it.into(), finding.kind, evidence));
    add(PLAIN, "file", changes.collect());
    add(RED, "error", Vec::from_iter(phrases::own_error(evidence)));
    let security = finding.security.as_ref();
    let exposed = phrases::labelled_exposure(security, finding.severity);
    add(RED, "exposure", exposed);
    let differences = phrases::other_differences(&finding.differences, security, evidence);
    add(PLAIN, "difference", differences);
    if finding.kind == Kind::Runtime {
        let text = "changed in the running service and never saved";
        lines.push((PLAIN, text.to_owned()));
    }
    if lines.is_empty() {
        let last = finding.evidence.last();
        lines.extend(last.map(|step| (PLAIN, step.text.clone())));
    }
    if let (Remedy::Manual, Some(command)) = (finding.remedy, &finding.command) {
        lines.push((PLAIN, format!("run: {command}")));
    }
    lines.extend(crate::report::activity::in_scan(finding));
    if let Some(waiver) = &finding.waiver {
        lines.push((CYAN, phrases::waiver(waiver)));
    }
    if finding.changed_earlier {
        lines.push((CYAN, phrases::CHANGED_EARLIER.to_owned()));
    }
    if finding.in_grace {
        lines.push((CYAN, phrases::IN_GRACE.to_owned()));
    }
    lines
}
