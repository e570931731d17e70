//! Takes a scan's reports one at a time, and gives its totals as numbers and as short sentences.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::phrases::{count, is_found, state};
use super::totals::sentence;
use crate::model::{BaselineState, Finding, HostReport, JudgedBy, Kind, Status, Verdict};

/// How a host or a service is counted if its only findings are replaced libraries.
const REPLACED: &str = "with replaced libraries";

/// How often each word was added.
#[derive(Default)]
struct Words(BTreeMap<&'static str, usize>);

impl Words {
    fn add(&mut self, word: &'static str) {
        *self.0.entry(word).or_default() += 1;
    }

    /// The replaced libraries come just before what is in sync.
    fn sentence(&self, total: String, order: impl IntoIterator<Item = &'static str>) -> String {
        let in_sync = Verdict::InSync.as_str();
        let order = order.into_iter();
        let order = order.flat_map(|word| [(word == in_sync).then_some(REPLACED), Some(word)]);
        let of = |word| (word, self.0.get(word).copied().unwrap_or(0));
        sentence(total, order.flatten().map(of))
    }
}

#[derive(Default)]
pub struct ScanTotals {
    pub hosts: usize,
    /// The findings of every kind and verdict.
    pub findings: usize,
    /// Those that are stale or have failed.
    pub found: usize,
    pub waived: usize,
    pub closed_windows: usize,
    /// Whether there is a finding other than of a baseline or of libraries that are in sync.
    pub has_services: bool,
    pub has_host_warnings: bool,
    pub is_incomplete: bool,
    pub needs_become: bool,
    /// The running services of which only the unit was checked.
    pub by_unit_alone: BTreeSet<String>,
    services: usize,
    has_baselines: bool,
    host_states: Words,
    service_states: Words,
    expectations: Words,
    judged: Words,
    baselines: Words,
}

fn replaced_libraries(host: &HostReport) -> impl Iterator<Item = &Finding> {
    (host.with_verdict(Verdict::Stale)).filter(|finding| finding.kind == Kind::Library)
}

fn is_service(finding: &&Finding) -> bool {
    matches!(finding.kind, Kind::Config | Kind::Runtime)
}

impl ScanTotals {
    pub fn add(&mut self, host: &HostReport) {
        self.hosts += 1;
        self.host_states.add(match host.status {
            Status::InSync if replaced_libraries(host).next().is_some() => REPLACED,
            status => status.as_str(),
        });
        self.has_host_warnings |= !host.warnings.is_empty();
        self.is_incomplete |= host.is_incomplete();
        let gaps = host.services.iter().flat_map(|finding| &finding.gaps);
        self.needs_become |= gaps.chain(&host.gaps).any(|gap| gap.needs_become());
        host.services.iter().for_each(|it| self.add_finding(it));
        self.add_services(host);
        self.add_judged(host);
        if host.status != Status::Skipped {
            self.has_baselines |= host.baseline.is_some();
            self.baselines.add(baseline_state(host));
        }
    }

    fn add_finding(&mut self, finding: &Finding) {
        self.findings += 1;
        self.found += usize::from(is_found(finding));
        self.waived += usize::from(finding.waiver.is_some());
        self.closed_windows += finding.closed_windows.len();
        self.has_services |= match finding.kind {
            Kind::Library => finding.verdict == Verdict::Stale,
            kind => kind != Kind::Baseline,
        };
        let is_unused =
            (finding.expectation.as_ref()).is_some_and(|it| it.not_applicable.is_some());
        match finding.verdict {
            _ if finding.kind != Kind::Expectation => {}
            Verdict::InSync if is_unused => {}
            Verdict::InSync => self.expectations.add("met"),
            Verdict::Stale => self.expectations.add("not met"),
            other => self.expectations.add(other.as_str()),
        }
    }

    /// A service that has a row for its config and one for its libraries counts under both.
    fn add_services(&mut self, host: &HostReport) {
        let mut replaced = Vec::from_iter(replaced_libraries(host).map(|it| &it.instance));
        (replaced.iter()).for_each(|_| self.service_states.add(REPLACED));
        for finding in host.services.iter().filter(is_service) {
            let before = replaced.len();
            replaced.retain(|unit| Some(*unit) != finding.unit.as_ref());
            if replaced.len() == before || finding.verdict != Verdict::InSync {
                self.service_states.add(state(finding));
            }
            self.services += 1;
        }
        self.services += replaced.len();
    }

    /// Counts each running service once, by what knew its config files.
    fn add_judged(&mut self, host: &HostReport) {
        let mut services = IndexMap::new();
        let all = host.services.iter().filter(is_service);
        for finding in all.filter(|it| it.verdict != Verdict::NotRunning) {
            let by = (finding.judged_by).unwrap_or(JudgedBy::of_stored(&finding.probe));
            // A container counts once, however many findings are about it.
            let own = (finding.container.is_none()).then_some((&finding.probe, &finding.instance));
            let best = (services.entry((own, &finding.container))).or_insert((finding, by));
            *best = std::cmp::min_by_key(*best, (finding, by), |(_, by)| *by);
        }
        for (finding, by) in services.into_values() {
            self.judged.add(judged_text(by));
            if by == JudgedBy::Unit {
                let unit = finding.instance.trim_end_matches(".service");
                self.by_unit_alone.insert(unit.to_owned());
            }
        }
    }

    /// `40 hosts: 2 stale, 3 with replaced libraries, 35 in-sync`.
    pub fn hosts_text(&self) -> String {
        let order = Status::ALL.iter().map(|status| status.as_str());
        self.host_states.sentence(count(self.hosts, "host"), order)
    }

    /// `90 services: 2 stale, 88 in-sync`. Baselines and expectations have totals of their own.
    pub fn services_text(&self) -> String {
        let order = std::iter::once("failed").chain(Verdict::ALL.iter().map(|v| v.as_str()));
        (self.service_states).sentence(count(self.services, "service"), order)
    }

    /// `Expectations: 1 not met, 5 met`, for a scan that checked some.
    pub fn expectations_text(&self) -> Option<String> {
        let (words, order) = (&self.expectations, ["not met", "unknown", "met"]);
        (!words.0.is_empty()).then(|| words.sentence("Expectations".to_owned(), order))
    }

    /// `Judged: 4 by a probe, 1 by a playbook, 7 by discovery, 2 by the unit alone`.
    pub fn judged_text(&self) -> Option<String> {
        use JudgedBy::{Discovery, Playbook, Probe, Unit};
        let order = [Probe, Playbook, Discovery, Unit].map(judged_text);
        (!self.judged.0.is_empty()).then(|| self.judged.sentence("Judged".to_owned(), order))
    }

    /// `Baselines: 2 drifted, 37 matching, 1 with none`, for a scan that compared with them.
    pub fn baselines_text(&self) -> Option<String> {
        let order = ["drifted", "matching", "with none", "not fully compared"];
        (self.has_baselines).then(|| self.baselines.sentence("Baselines".to_owned(), order))
    }
}

fn judged_text(by: JudgedBy) -> &'static str {
    match by {
        JudgedBy::Probe => "by a probe",
        JudgedBy::Playbook => "by a playbook",
        JudgedBy::Discovery => "by discovery",
        JudgedBy::Unit => "by the unit alone",
    }
}

fn baseline_state(host: &HostReport) -> &'static str {
    let own = || host.services.iter().filter(|f| f.kind == Kind::Baseline);
    match host.baseline.as_ref().map(|baseline| baseline.state) {
        _ if own().any(|finding| finding.verdict == Verdict::Stale) => "drifted",
        Some(BaselineState::None | BaselineState::Rebuilt) => "with none",
        Some(BaselineState::Saved) if host.gaps.is_empty() && own().all(|f| f.gaps.is_empty()) => {
            "matching"
        }
        _ => "not fully compared",
    }
}
