//! Takes a scan's reports as they finish, and gives them back one at a time.

use std::borrow::Cow;
use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::list::Spool;
use crate::error::Result;
use crate::model::{Check, Finding, Gap, HostReport, SCHEMA, Scan, Status, Sweep, Verdict};

/// A [`Scan`] whose reports need not be in memory.
pub struct SpooledScan {
    pub sweep: Sweep,
    pub hosts: HostSpool,
}

/// What stays in memory of each host. It lets a reader skip the reports that it does not need.
pub struct HostSummary {
    pub name: Box<str>,
    /// How many hosts were added before it.
    pub number: usize,
    pub status: Status,
    pub check: Check,
    pub is_incomplete: bool,
    /// A service is stale or has failed.
    pub has_findings: bool,
    /// It has a window, open or closed.
    pub has_windows: bool,
    pub has_baseline_report: bool,
    /// Its last gap is the one of [`HostSpool::add_gap`].
    pub has_late_gap: bool,
}

impl HostSummary {
    /// Whether there is more to say than that the host is in sync.
    pub fn is_notable(&self) -> bool {
        self.status != Status::InSync || self.is_incomplete || self.has_findings || self.has_windows
    }
}

#[derive(Default)]
pub struct HostSpool {
    summaries: Vec<HostSummary>,
    reports: Spool<HostReport>,
    late_gap: Option<Gap>,
}

impl HostSpool {
    /// Holds this many reports in memory.
    pub fn holding(in_memory: usize) -> Self {
        Self {
            reports: Spool::holding(in_memory),
            ..Self::default()
        }
    }

    /// Prepares for this many hosts.
    pub fn reserve(&mut self, count: usize) {
        self.summaries.reserve_exact(count);
        self.reports.reserve(count);
    }

    pub fn push(&mut self, report: &HostReport) {
        let any = |is: fn(&Finding) -> bool| report.services.iter().any(is);
        self.summaries.push(HostSummary {
            name: report.host.as_str().into(),
            number: self.reports.push(report),
            status: report.status,
            check: report.check(),
            is_incomplete: report.is_incomplete(),
            has_findings: any(|it| it.failed || it.verdict == Verdict::Stale),
            has_windows: any(|it| it.window.is_some() || !it.closed_windows.is_empty()),
            has_baseline_report: report.baseline.is_some(),
            has_late_gap: false,
        });
    }

    pub fn sort_by(&mut self, order: impl Fn(&HostSummary, &HostSummary) -> std::cmp::Ordering) {
        self.summaries.sort_unstable_by(order);
    }

    /// Does [`HostReport::add_gap`] to the hosts of these names. It can be called once.
    pub fn add_gap(&mut self, gap: Gap, applies: impl Fn(&str) -> bool) {
        let hosts = self.summaries.iter_mut();
        for host in hosts.filter(|it| it.status != Status::Skipped && applies(&it.name)) {
            host.status = host.status.min(Status::Unknown);
            (host.check, host.is_incomplete, host.has_late_gap) = (Check::Unchecked, true, true);
        }
        self.late_gap = Some(gap);
    }

    pub fn summaries(&self) -> &[HostSummary] {
        &self.summaries
    }

    /// `None` if it cannot be read back, which [`Self::check_reads`] then reports.
    pub fn report(&self, host: &HostSummary) -> Option<Cow<'_, HostReport>> {
        let mut report = self.reports.get(host.number)?;
        if let Some(gap) = self.late_gap.as_ref().filter(|_| host.has_late_gap) {
            report.to_mut().add_gap(gap.clone());
        }
        Some(report)
    }

    /// Reads the reports of the wanted hosts, in order.
    pub fn select(
        &self,
        is_wanted: impl Fn(&HostSummary) -> bool,
    ) -> impl Iterator<Item = (&HostSummary, Cow<'_, HostReport>)> {
        let hosts = self.summaries.iter().filter(move |host| is_wanted(host));
        hosts.filter_map(|host| Some((host, self.report(host)?)))
    }

    pub fn reports(&self) -> impl Iterator<Item = Cow<'_, HostReport>> {
        self.select(|_| true).map(|(_, report)| report)
    }

    /// Fails if a report was left out because it could not be read back.
    pub fn check_reads(&self) -> Result<()> {
        self.reports.check_reads()
    }

    /// Also fails if the temporary file could not be written.
    pub fn check(&self) -> Result<()> {
        self.reports.check()
    }
}

/// Reads an array of reports, one at a time.
impl<'de> Deserialize<'de> for HostSpool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for HostSpool {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of hosts")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut reports: A) -> Result<Self, A::Error> {
        while let Some(report) = reports.next_element()? {
            self.push(&report);
        }
        Ok(self)
    }
}

impl SpooledScan {
    /// Brings every report into memory.
    pub fn into_scan(self) -> Result<Scan> {
        let hosts = self.hosts.reports().map(Cow::into_owned).collect();
        self.hosts.check()?;
        Ok(Scan {
            schema: SCHEMA,
            sweep: self.sweep,
            hosts,
        })
    }
}
