//! Takes one scan, and gives its record without using a history.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;

use super::controls;
use super::coverage::ScanResult;
use super::incidents::Grouping;
use super::record::{Builder, Details, Query, ServiceRef, require_service};
use crate::error::Result;
use crate::model::{
    HostRecord, HostReport, Kind, Period, Record, RecordSource, Status, Sweep, Unobserved,
    UnobservedReason, Window, WindowChange,
};
use crate::spool::{HostSummary, SpooledScan};

/// Builds a record of the part of a scan that `query` selects. By default the period is the time in
/// which the scan ran, so windows start before it.
pub fn select_from(scan: &SpooledScan, query: &Query) -> Result<Record> {
    let mut wanted = None;
    if let Some(filter) = &query.hosts {
        let all = scan.hosts.select(|_| true);
        let all = Vec::from_iter(all.map(|(host, report)| (&*host.name, report.groups.clone())));
        let names = Vec::from_iter(all.iter().map(|(name, groups)| (*name, &**groups)));
        wanted = Some(filter(&names)?);
    }
    let selected = || {
        let is_wanted = |name: &str| wanted.as_ref().is_none_or(|it| it.contains(name));
        let hosts = scan.hosts.select(move |host| is_wanted(&host.name));
        hosts.map(|(_, report)| report)
    };
    let mut record = build(&scan.sweep, selected(), grouping(scan).0, query);
    if query.controls {
        record.controls = Some(controls::of_scan(&scan.sweep, selected(), record.period)?);
    }
    if let Some(name) = query.service.as_ref().filter(|_| wanted.is_some()) {
        let reports = Vec::from_iter(selected());
        let findings = reports.iter().flat_map(|h| &h.services);
        let known = findings.map(|f| (&*f.probe, &*f.instance, f.unit.as_deref()));
        let named = require_service(name, known)?;
        // In a scan, the reason for one service starts with its label.
        let is_own = |reason: &str| {
            named
                .labels()
                .any(|it| reason.starts_with(&format!("{it}: ")))
        };
        for host in &mut record.hosts {
            named.narrow(host);
            (host.unobserved).retain(|it| it.probe.is_none() || is_own(&it.reason));
        }
    }
    scan.hosts.check().map(|()| record)
}

pub(super) fn build<'a>(
    sweep: &Sweep,
    reports: impl Iterator<Item = Cow<'a, HostReport>>,
    grouping: Grouping,
    query: &Query,
) -> Record {
    let ran = Period {
        from: sweep.started_at,
        to: sweep.finished_at.max(sweep.started_at),
    };
    let to = query
        .until
        .unwrap_or(ran.to.max(query.since.unwrap_or(ran.to)));
    let period = Period {
        from: query.since.unwrap_or(ran.from.min(to)),
        to,
    };
    let mut builder = Builder::new(query, ran.to, grouping);
    let probes = probe_names(sweep);
    let mut hosts = Vec::new();
    for report in reports {
        add_windows(&mut builder, &report);
        let mut host = host_of(&report, ran, &probes);
        if report.status != Status::Skipped && !(ran.from..=ran.to).contains(&period.to) {
            host.unobserved.push(Unobserved {
                from: period.from.max(ran.to.min(period.to)).min(period.to),
                to: period.to,
                ongoing: true,
                probe: None,
                cause: UnobservedReason::NotScanned,
                reason: builder.intern("the saved scan ran at another time"),
            });
        }
        hosts.push(host);
    }
    Record {
        waivers: sweep.waivers.clone(),
        fail_on: sweep.fail_on,
        grace_ms: sweep.grace_ms,
        ..builder.finish(RecordSource::default(), period, hosts, vec![sweep.clone()])
    }
}

pub(super) fn probe_names(sweep: &Sweep) -> Arc<[Arc<str>]> {
    sweep.probes.iter().map(|it| (*it.name).into()).collect()
}

/// Numbers the windows in the order of [`add_windows`]. Also gives each host that has windows, with
/// the number of its first.
pub(super) fn grouping(scan: &SpooledScan) -> (Grouping, Vec<(&HostSummary, usize)>) {
    let (mut grouping, mut hosts) = (Grouping::default(), Vec::new());
    for (host, report) in scan.hosts.select(|host| host.has_windows) {
        hosts.push((host, grouping.window_count()));
        for finding in &report.services {
            let service = [&*report.host, &*finding.probe, &*finding.instance];
            for window in &finding.closed_windows {
                grouping.add(service, window, &[], &[]);
            }
            if let Some(window) = &finding.window {
                let changes = Vec::from_iter(finding.changes.iter().map(WindowChange::from));
                grouping.add(service, window, &changes, &finding.differences);
            }
        }
    }
    (grouping, hosts)
}

pub(super) fn add_windows(builder: &mut Builder, report: &HostReport) {
    for finding in &report.services {
        let service = ServiceRef {
            host: &report.host,
            service: &finding.label(),
            probe: &finding.probe,
            instance: &finding.instance,
            unit: finding.unit.as_deref(),
        };
        let with_activity = |window: &Window| (window.clone(), finding.activity_of(window));
        for window in &finding.closed_windows {
            let mut ratings = finding.closed_ratings.iter();
            let rating = ratings.find(|rating| rating.window == window.id);
            let seen =
                || Ok::<_, Infallible>(rating.map(|it| (it.last_seen, Details::of_rating(it))));
            if let Ok(Some(record)) = builder.add(&service, with_activity(window), seen)
                && rating.is_none()
                && matches!(finding.kind, Kind::Baseline | Kind::Expectation)
            {
                record.kind = finding.kind;
            }
        }
        if let Some(window) = &finding.window {
            let seen =
                || Ok::<_, Infallible>(Some((Some(report.scanned_at), Details::of(finding))));
            if let Ok(Some(record)) = builder.add(&service, with_activity(window), seen) {
                record.in_grace = finding.in_grace;
                record.changed_earlier = finding.changed_earlier;
            }
        }
    }
}

pub(super) fn host_of(report: &HostReport, ran: Period, probes: &Arc<[Arc<str>]>) -> HostRecord {
    let result = ScanResult::of(report);
    let unobserved = result.unchecked.into_iter().map(|part| Unobserved {
        from: ran.from,
        to: ran.to,
        ongoing: true,
        probe: part.probe,
        cause: part.cause,
        reason: part.reason,
    });
    HostRecord {
        host: report.host.as_str().into(),
        groups: report.groups.clone(),
        address: None,
        owner: None,
        status: report.status,
        clean: false,
        retired_at: None,
        observed: result.answered.then_some(ran),
        probes: if result.answered {
            probes.clone()
        } else {
            Arc::default()
        },
        failed: result.failed.into_iter().map(|(_, label)| label).collect(),
        waived_failures: (report.services.iter().filter(|finding| finding.failed))
            .filter_map(|finding| Some((finding.label(), finding.waiver.clone()?)))
            .collect(),
        windows: 0,
        short_windows: 0,
        unobserved: unobserved.collect(),
    }
}
