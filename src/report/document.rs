//! Takes a scan or a record, and gives it host by host, so that a large fleet needs little memory.
//! Every format but the table, JSON and the host list is built from the hosts' entries.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::io;

use super::entry::Entry;
use super::host_entries::{DocumentHost, EntryBuilder};
use super::integrity;
use super::scan_totals::ScanTotals;
use super::totals::RecordTotals;
use crate::history::SpooledRecord;
use crate::model::{Record, Runbook, WindowRecord};
use crate::spool::{HostSummary, SpooledScan};

pub struct Document<'a> {
    /// For a scan it has no hosts, windows or incidents. The methods give those for both kinds.
    pub record: &'a Record,
    spooled: Option<&'a SpooledRecord<'a>>,
    pub(super) builder: EntryBuilder,
    totals: OnceCell<(RecordTotals, Option<ScanTotals>)>,
}

pub struct DocumentIncident<'a> {
    pub id: &'a str,
    pub is_open: bool,
    /// The numbers to give to [`Document::window`].
    pub windows: &'a [usize],
}

impl<'a> Document<'a> {
    pub fn of_record(record: &'a Record) -> Self {
        Self::new(record, None)
    }

    pub fn of_scan(scan: &'a SpooledRecord<'a>) -> Self {
        Self::new(&scan.header, Some(scan))
    }

    fn new(record: &'a Record, spooled: Option<&'a SpooledRecord<'a>>) -> Self {
        Self {
            record,
            spooled,
            builder: EntryBuilder::new(record, spooled.is_some()),
            totals: OnceCell::new(),
        }
    }

    pub fn scan(&self) -> Option<&'a SpooledScan> {
        self.spooled.map(|record| record.scan)
    }

    /// For a scan, each call reads every report again.
    pub(super) fn hosts(&self) -> impl Iterator<Item = DocumentHost<'a>> + use<'a> {
        self.select(|_| true)
    }

    /// Like [`Self::hosts`], but it may skip the hosts that are only in sync.
    pub(super) fn notable_hosts(&self) -> impl Iterator<Item = DocumentHost<'a>> + use<'a> {
        self.select(HostSummary::is_notable)
    }

    fn select(
        &self,
        is_wanted: fn(&HostSummary) -> bool,
    ) -> impl Iterator<Item = DocumentHost<'a>> + use<'a> {
        let (record, builder) = (self.record, self.builder);
        let scanned = self.spooled.into_iter();
        let scanned = scanned.flat_map(move |record| record.hosts(is_wanted));
        let scanned = scanned.map(move |host| DocumentHost {
            record: Cow::Owned(host.record),
            windows: host.windows.into_iter().map(Cow::Owned).collect(),
            report: Some(host.report),
            builder,
        });
        let mut windows: HashMap<&str, Vec<&WindowRecord>> = HashMap::new();
        for window in &record.windows {
            windows.entry(&window.host).or_default().push(window);
        }
        scanned.chain(record.hosts.iter().map(move |host| {
            let windows = windows.remove(&*host.host).unwrap_or_default();
            DocumentHost {
                record: Cow::Borrowed(host),
                windows: windows.into_iter().map(Cow::Borrowed).collect(),
                report: None,
                builder,
            }
        }))
    }

    /// Visits the breaks of the history, and then the entries of every host.
    pub fn each_entry(&self, mut visit: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
        (integrity::entries(self.record).into_iter()).try_for_each(&mut visit)?;
        (self.hosts()).try_for_each(|host| host.entries().into_iter().try_for_each(&mut visit))
    }

    /// Oldest first.
    pub(super) fn incidents(&self) -> impl Iterator<Item = DocumentIncident<'a>> {
        let scanned = self.spooled.into_iter().flat_map(|it| &it.incidents);
        let scanned = scanned.map(|it| (&it.id, it.is_open, &it.windows));
        let recorded = self.record.incidents.iter();
        let all = scanned.chain(recorded.map(|it| (&it.id, it.open > 0, &it.windows)));
        all.map(|(id, is_open, windows)| DocumentIncident {
            id,
            is_open,
            windows,
        })
    }

    /// A scan also gives the values of the manual check, for a window that is open.
    pub(super) fn window(&self, number: usize) -> Option<(Cow<'a, WindowRecord>, Option<Runbook>)> {
        let Some(spooled) = self.spooled else {
            return Some((Cow::Borrowed(self.record.windows.get(number)?), None));
        };
        let (window, report) = spooled.window(number)?;
        let own = report.services.iter().find(|it| {
            (&*it.probe, &*it.instance) == (&*window.probe, &*window.instance)
                && it.window.as_ref() == Some(&window.window)
        });
        let runbook = own.and_then(|finding| finding.runbook.clone());
        Some((Cow::Owned(window), runbook))
    }

    pub(super) fn totals(&self) -> &RecordTotals {
        &self.all_totals().0
    }

    pub(super) fn scan_totals(&self) -> Option<&ScanTotals> {
        self.all_totals().1.as_ref()
    }

    /// Whether something was not checked, so that having no open window does not mean clean.
    pub(super) fn is_incomplete(&self) -> bool {
        self.totals().is_empty() || self.totals().incomplete > 0 || self.record.is_broken()
    }

    fn all_totals(&self) -> &(RecordTotals, Option<ScanTotals>) {
        self.totals.get_or_init(|| {
            let Some(spooled) = self.spooled else {
                return (RecordTotals::of(self.record), None);
            };
            let (mut totals, mut of_scan) = (RecordTotals::default(), ScanTotals::default());
            totals.incidents = spooled.incidents.len();
            for host in spooled.hosts(|_| true) {
                totals.add_host(&host.record);
                host.windows.iter().for_each(|it| totals.add_window(it));
                of_scan.add(&host.report);
            }
            (totals, Some(of_scan))
        })
    }
}
