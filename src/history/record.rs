//! Takes windows and hosts, from a history or from one scan, and builds the record for a query.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;

use super::incidents::Grouping;
use crate::error::{Error, Result};
use crate::model::{
    Activity, ClosedRating, Confidence, Difference, Evidence, Exposure, Finding, HostRecord, Kind,
    Period, Record, RecordSource, Remedy, SCHEMA, Selection, Severity, Status, Sweep, Time, Waiver,
    Window, WindowChange, WindowRecord, short_name,
};

/// Takes every host's name and groups, and returns the names of the selected hosts.
pub type HostFilter = Arc<dyn Fn(&[(&str, &[String])]) -> Result<HashSet<String>> + Send + Sync>;

/// Selects what goes into a record.
#[derive(Clone, Default)]
pub struct Query {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub selection: Selection,
    /// The filter that implements `selection.limit`.
    pub hosts: Option<HostFilter>,
    /// Selects only the windows of this probe, unit, instance or label.
    pub service: Option<String>,
    /// Selects only each service's latest window.
    pub latest_only: bool,
    /// A longer pause between two scans of a host counts as unobserved.
    pub max_gap: Option<chrono::TimeDelta>,
    /// Adds the spans of each control.
    pub controls: bool,
    /// Heads that were kept elsewhere, and that the chain of seals must hold.
    pub expected_heads: Vec<String>,
    /// The rows behind the record are written to this file, from the same snapshot. The record
    /// then has its controls too.
    pub export_to: Option<Arc<std::fs::File>>,
}

impl Query {
    /// Whether the window may have been open during the requested period.
    pub(super) fn covers(&self, window: &Window) -> bool {
        let began = |until| window.start <= until || window.earliest_start < until;
        let lasted = |since| window.end.is_none_or(|end| end > since);
        self.until.is_none_or(began) && self.since.is_none_or(lasted)
    }

    /// Measures from `start` to `end`. The outer bounds reach back to the previous scan or load, so
    /// they would make even the window of a normal deploy look long.
    pub(super) fn is_short(&self, window: &Window) -> bool {
        let limit = self.selection.min_duration_seconds;
        let seconds = |end: Time| (end - window.start).num_seconds().max(0).unsigned_abs();
        window.end.is_some_and(|end| seconds(end) < limit)
    }
}

/// The parts of a window's finding that a record shows. The field names match [`Finding`].
#[derive(Deserialize)]
pub(super) struct Details {
    pub kind: Kind,
    pub confidence: Confidence,
    pub remedy: Remedy,
    pub command: Option<Arc<str>>,
    pub severity: Option<Severity>,
    pub security: Option<Arc<Exposure>>,
    pub changes: Vec<WindowChange>,
    pub differences: Vec<Difference>,
    pub evidence: Vec<Evidence>,
    pub waiver: Option<Arc<Waiver>>,
    pub fixed_by: Option<Arc<str>>,
}

impl Details {
    pub fn of(finding: &Finding) -> Self {
        let changes = finding.changes.iter().map(WindowChange::from);
        Self {
            kind: finding.kind,
            confidence: finding.confidence,
            remedy: finding.remedy,
            command: finding.command.as_deref().map(Arc::from),
            severity: finding.severity,
            security: finding.security.clone().map(Arc::new),
            changes: changes.collect(),
            differences: finding.differences.clone(),
            evidence: finding.evidence.clone(),
            waiver: finding.waiver.clone().map(Arc::new),
            fixed_by: None,
        }
    }

    /// What a scan tells of one of its closed windows.
    pub fn of_rating(rating: &ClosedRating) -> Self {
        Self {
            kind: rating.kind,
            confidence: rating.confidence.unwrap_or(Confidence::Inferred),
            severity: rating.severity,
            security: rating.security.clone().map(Arc::new),
            fixed_by: rating.fixed_by.as_deref().map(Arc::from),
            ..Self::unseen()
        }
    }

    /// The details of a window whose content is not known.
    fn unseen() -> Self {
        Self::of(&Finding::unknown("", ""))
    }
}

/// The host and the service that a window belongs to.
pub(super) struct ServiceRef<'a> {
    pub host: &'a str,
    pub service: &'a str,
    pub probe: &'a str,
    pub instance: &'a str,
    pub unit: Option<&'a str>,
}

/// The probe and the label of each service that a name selects.
pub(super) struct NamedServices(Vec<(String, String)>);

impl NamedServices {
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|own| &*own.1)
    }

    /// Drops what a run could not check of other services.
    pub fn narrow_run(&self, run: &mut super::coverage::Run) {
        let is_own = |label: &str| self.labels().any(|own| own == label);
        let parts = &mut std::rc::Rc::make_mut(&mut run.result).unchecked;
        parts.retain(|part| part.service.as_deref().is_none_or(is_own));
    }

    /// Drops what concerns only other services. What concerns the whole host or probe stays.
    pub fn narrow(&self, host: &mut HostRecord) {
        let has_label = |label: &String| self.0.iter().any(|own| own.1 == *label);
        let has_probe = |probe: &str| self.0.iter().any(|own| own.0 == probe);
        host.failed.retain(has_label);
        host.waived_failures.retain(|label, _| has_label(label));
        (host.unobserved).retain(|stretch| stretch.probe.as_deref().is_none_or(has_probe));
    }
}

/// Fails if no scan saw the service, so that a mistyped name does not look clean.
pub(super) fn require_service<'a>(
    name: &str,
    known: impl Iterator<Item = (&'a str, &'a str, Option<&'a str>)>,
) -> Result<NamedServices> {
    let (mut labels, mut named) = (BTreeSet::new(), Vec::new());
    for (probe, instance, unit) in known {
        let label = Finding::unknown(probe, instance).label();
        let service = ServiceRef {
            host: "",
            service: &label,
            probe,
            instance,
            unit,
        };
        if service.is_called(name) {
            named.push((probe.to_owned(), label.clone()));
        }
        labels.insert(label);
    }
    if !named.is_empty() {
        return Ok(NamedServices(named));
    }
    let error = Error::new(format!(
        "no scan has judged a service named {name} on this host"
    ));
    match labels.is_empty() {
        true => Err(error),
        false => Err(error.hint(format!("it has {}", Vec::from_iter(labels).join(", ")))),
    }
}

impl ServiceRef<'_> {
    fn is_called(&self, name: &str) -> bool {
        let unit = self.unit.unwrap_or(self.instance);
        let names = [self.service, self.probe, self.instance, unit];
        names.contains(&name) || [self.instance, unit].map(short_name).contains(&name)
    }
}

#[derive(Default)]
struct WindowCounts {
    listed: u64,
    short: u64,
    /// Windows that are long enough to list, but that the query does not select.
    hidden: u64,
}

pub(super) struct Builder<'a> {
    query: &'a Query,
    /// The longest possible duration of an open window is measured up to this time.
    now: Time,
    texts: HashSet<Arc<str>>,
    windows: Vec<WindowRecord>,
    counts: HashMap<Arc<str>, WindowCounts>,
    unassessed: u64,
    grouping: Grouping,
}

impl<'a> Builder<'a> {
    /// `grouping` holds every window of the fleet.
    pub fn new(query: &'a Query, now: Time, grouping: Grouping) -> Self {
        Self {
            query,
            now,
            texts: HashSet::new(),
            windows: Vec::new(),
            counts: HashMap::new(),
            unassessed: 0,
            grouping,
        }
    }

    pub fn intern(&mut self, text: &str) -> Arc<str> {
        if let Some(shared) = self.texts.get(text) {
            return shared.clone();
        }
        let shared: Arc<str> = text.into();
        self.texts.insert(shared.clone());
        shared
    }

    pub fn has_windows(&self, host: &str) -> bool {
        (self.counts.get(host)).is_some_and(|counts| counts.listed + counts.short > 0)
    }

    /// Lists, counts or drops the window, as the query asks. `seen` loads the last finding from
    /// while the window was open, and is called only for a window of the period.
    pub fn add<E>(
        &mut self,
        service: &ServiceRef,
        (window, activity): (Window, Option<Activity>),
        seen: impl FnOnce() -> Result<Option<(Option<Time>, Details)>, E>,
    ) -> Result<Option<&mut WindowRecord>, E> {
        let host = self.intern(service.host);
        let counts = self.counts.entry(host.clone()).or_default();
        if !self.query.covers(&window) {
            return Ok(None);
        }
        let (last_seen, details) = seen()?.unzip();
        let (last_seen, is_assessed) = (last_seen.flatten(), details.is_some());
        let mut details = details.unwrap_or_else(Details::unseen);
        let fixed_by = details.fixed_by.as_deref();
        let activity = Activity::completed(activity, &window, last_seen, fixed_by);
        // A use that the new config refuses shows an exposure, even if the change is not known.
        let is_security =
            details.security.is_some() || activity.as_ref().is_some_and(|it| it.use_count() > 0);
        let security_only = self.query.selection.security_only;
        let is_other = (self.query.selection.open_only && window.end.is_some())
            || (self.query.service.as_deref()).is_some_and(|name| !service.is_called(name));
        self.unassessed += u64::from(security_only && !is_other && !is_assessed && !is_security);
        // A few seconds are enough to use what a window exposed.
        if !is_security && self.query.is_short(&window) {
            counts.short += 1;
            return Ok(None);
        }
        if is_other || (security_only && !is_security) {
            counts.hidden += 1;
            return Ok(None);
        }
        counts.listed += 1;
        for change in &mut details.changes {
            change.path = self.intern(&change.path);
            change.digest = change.digest.take().map(|digest| self.intern(&digest));
            change.diff = change.diff.take().map(|diff| self.intern(&diff));
        }
        details.changes.shrink_to_fit();
        details.differences.shrink_to_fit();
        details.evidence.shrink_to_fit();
        let seen = last_seen.unwrap_or(window.start);
        let record = WindowRecord {
            host,
            service: self.intern(service.service),
            probe: self.intern(service.probe),
            instance: self.intern(service.instance),
            unit: service.unit.map(|unit| self.intern(unit)),
            last_seen,
            fixed_by: details.fixed_by.filter(|_| window.end.is_some()),
            at_least_ms: window.at_least(seen).num_milliseconds(),
            // The host's clock may be ahead of this machine's.
            at_most_ms: window.at_most(self.now.max(seen)).num_milliseconds(),
            window,
            incident: self.intern(""),
            kind: details.kind,
            confidence: details.confidence,
            remedy: details.remedy,
            command: details.command.map(|command| self.intern(&command)),
            severity: details.severity,
            security: details.security,
            changes: details.changes,
            differences: details.differences,
            evidence: details.evidence,
            activity: activity.map(Box::new),
            waiver: details.waiver,
            in_grace: false,
            changed_earlier: false,
        };
        self.windows.push(record);
        Ok(self.windows.last_mut())
    }

    /// Drops closed windows that are not their service's latest, and returns how many. The windows
    /// must be sorted oldest first.
    fn keep_latest(&mut self) -> usize {
        let (mut seen, before) = (HashSet::new(), self.windows.len());
        self.windows.reverse();
        self.windows.retain(|w| {
            let latest = seen.insert((w.host.clone(), w.probe.clone(), w.instance.clone()));
            let keep = latest || w.is_open();
            if let Some(counts) = self.counts.get_mut(&w.host).filter(|_| !keep) {
                counts.listed -= 1;
            }
            keep
        });
        self.windows.reverse();
        before - self.windows.len()
    }

    /// Fills in the host's counts, and whether it is clean.
    pub fn complete(&mut self, host: &mut HostRecord) {
        let counts = self.counts.remove(&host.host).unwrap_or_default();
        host.windows = counts.listed;
        host.short_windows = counts.short;
        host.clean = host.observed.is_some()
            && !host.is_incomplete()
            && host.failed.is_empty()
            && counts.listed + counts.hidden == 0;
    }

    /// The listed windows in the order in which they were added, without their incidents.
    pub fn into_windows(self) -> Vec<WindowRecord> {
        self.windows
    }

    pub fn finish(
        mut self,
        source: RecordSource,
        period: Period,
        mut hosts: Vec<HostRecord>,
        sweeps: Vec<Sweep>,
    ) -> Record {
        self.windows.sort_unstable_by(|a, b| {
            (a.window.start, &a.host, &a.window.id).cmp(&(b.window.start, &b.host, &b.window.id))
        });
        let mut notes = Vec::new();
        if self.query.latest_only {
            let earlier = self.keep_latest();
            if earlier > 0 {
                notes.push(format!("Earlier windows, which --all shows: {earlier}."));
            }
        }
        hosts.iter_mut().for_each(|host| self.complete(host));
        let stale: HashSet<&str> = (self.windows.iter())
            .filter(|w| w.kind != Kind::Library && w.window.start <= period.to)
            .filter(|w| w.window.end.is_none_or(|end| end > period.to))
            .filter(|_| source.history.is_some())
            .map(|w| &*w.host)
            .collect();
        for host in &mut hosts {
            // The last scan may have come before the window, or have run other probes.
            if host.status == Status::InSync && stale.contains(&*host.host) {
                host.status = Status::Stale;
            }
        }
        if self.unassessed > 0 {
            notes.push(format!(
                "Windows left out because no scan saw them open, so it is unknown whether \
                 they affected security: {}. To see them, report with --min-duration 0 and without \
                 --security.",
                self.unassessed
            ));
        }
        Record {
            schema: SCHEMA,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            generated_at: self.now,
            source,
            period,
            selection: self.query.selection.clone(),
            incidents: self.grouping.finish(&mut self.windows),
            windows: self.windows,
            short_windows: hosts.iter().map(|host| host.short_windows).sum(),
            hosts,
            controls: None,
            sweeps,
            waivers: Default::default(),
            fail_on: Default::default(),
            grace_ms: 0,
            integrity: None,
            notes,
        }
    }
}
