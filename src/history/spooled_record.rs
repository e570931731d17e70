//! Takes a spooled scan, and gives its record one host at a time.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::incidents::{Grouping, IncidentIds, IncidentTracker, NumberedIncident};
use super::record::{Builder, Query};
use super::scan_record::{add_windows, build, grouping, host_of, probe_names};
use crate::model::{HostRecord, HostReport, Record, WindowRecord};
use crate::spool::{HostSummary, SpooledScan};

/// The record of a scan with every window, however short. It keeps only the windows' numbers.
pub struct SpooledRecord<'a> {
    pub scan: &'a SpooledScan,
    /// The record without its hosts, windows and incidents.
    pub header: Record,
    /// Oldest first.
    pub incidents: Vec<NumberedIncident>,
    /// For each window, its position in `incidents`.
    incident_of: Vec<usize>,
    /// The hosts that have windows, each with the number of its first.
    hosts_with_windows: Vec<(&'a HostSummary, usize)>,
    /// The same numbers, by the host's number.
    first_windows: HashMap<usize, usize>,
    probes: Arc<[Arc<str>]>,
}

/// One host's part of the record.
pub struct ScannedHost<'a> {
    pub report: Cow<'a, HostReport>,
    pub record: HostRecord,
    /// Oldest first.
    pub windows: Vec<WindowRecord>,
}

impl<'a> SpooledRecord<'a> {
    /// `stored` has the ids that the history gives to the incidents.
    pub fn new(scan: &'a SpooledScan, stored: &IncidentIds) -> Self {
        let (grouping, hosts_with_windows) = grouping(scan);
        let mut incident_of = vec![0; grouping.window_count()];
        let incidents = grouping.incidents(stored);
        for (at, incident) in incidents.iter().enumerate() {
            (incident.windows.iter()).for_each(|&window| incident_of[window] = at);
        }
        let first_windows = hosts_with_windows.iter().map(|it| (it.0.number, it.1));
        let (no_hosts, query) = (std::iter::empty(), Query::default());
        Self {
            scan,
            header: build(&scan.sweep, no_hosts, Grouping::default(), &query),
            incidents,
            incident_of,
            first_windows: first_windows.collect(),
            hosts_with_windows,
            probes: probe_names(&scan.sweep),
        }
    }

    /// The record of the latest hosts of a running scan. `tracker` knows the earlier hosts.
    pub fn continuing(
        scan: &'a SpooledScan,
        tracker: &mut IncidentTracker,
        stored: &IncidentIds,
    ) -> Self {
        let (alone, mut ids) = (Self::new(scan, &IncidentIds::new()), IncidentIds::new());
        for mut host in alone.hosts(|host| host.has_windows) {
            tracker.assign(&mut host.windows, stored);
            let windows = host.windows.into_iter();
            ids.extend(windows.map(|it| ((it.host, it.window.id), it.incident)));
        }
        match ids.is_empty() {
            true => alone,
            false => Self::new(scan, &ids),
        }
    }

    /// Reads the wanted hosts, in the scan's order.
    pub fn hosts(
        &self,
        is_wanted: impl Fn(&HostSummary) -> bool,
    ) -> impl Iterator<Item = ScannedHost<'a>> {
        let hosts = self.scan.hosts.summaries().iter();
        (hosts.filter(move |host| is_wanted(host))).filter_map(|host| self.host(host))
    }

    pub fn host(&self, host: &HostSummary) -> Option<ScannedHost<'a>> {
        let mut host = self.unsorted(host)?;
        (host.windows)
            .sort_by(|a, b| (a.window.start, &a.window.id).cmp(&(b.window.start, &b.window.id)));
        Some(host)
    }

    /// Reads one of an incident's windows, with its host's report.
    pub fn window(&self, number: usize) -> Option<(WindowRecord, Cow<'a, HostReport>)> {
        let after = self.hosts_with_windows.partition_point(|it| it.1 <= number);
        let (host, first) = self.hosts_with_windows[after - 1];
        let mut host = self.unsorted(host)?;
        Some((host.windows.swap_remove(number - first), host.report))
    }

    /// The windows are in the order of their numbers.
    fn unsorted(&self, host: &HostSummary) -> Option<ScannedHost<'a>> {
        let (report, query) = (self.scan.hosts.report(host)?, Query::default());
        let ran = self.header.period;
        let mut builder = Builder::new(&query, ran.to, Grouping::default());
        let mut record = host_of(&report, ran, &self.probes);
        let mut first = 0;
        if host.has_windows {
            first = *self.first_windows.get(&host.number)?;
            add_windows(&mut builder, &report);
        }
        builder.complete(&mut record);
        let mut windows = builder.into_windows();
        for (window, &at) in windows.iter_mut().zip(&self.incident_of[first..]) {
            window.incident = self.incidents[at].id.clone();
        }
        Some(ScannedHost {
            report,
            record,
            windows,
        })
    }
}
