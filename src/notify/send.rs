//! Takes a scan, updates each destination's outbox and sends it. Gives warnings about failures.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;

use super::context::ScanContext;
use super::ledger::deserves_alert;
use super::outbox::Outbox;
use super::route::{Routes, first_and_count};
use crate::error::Result;
use crate::history::{History, HostFilter, Query};
use crate::model::{Host, Record, Time};
use crate::policy::Gate;
use crate::settings::{Destination, Settings};
use crate::spool::SpooledScan;
use crate::text::printable;

/// Call this after the policy has summarised the scan and the history has finished the sweep.
/// `hosts` provide the owners, and `fleet` is the name under which the sweep began.
///
/// Every failure is logged as a warning, and the warnings are returned.
pub async fn send(
    settings: &Settings,
    scan: &SpooledScan,
    hosts: &[Host],
    history: &History,
    fleet: &str,
) -> Vec<String> {
    let destinations = &settings.alerts.destinations;
    let mut warnings = Vec::new();
    if destinations.is_empty() {
        return warnings;
    }
    let tracks_hosts =
        (destinations.iter()).any(|it| it.unreachable_after.or(it.unknown_after).is_some());
    let mut context = ScanContext::new(scan, fleet);
    let found = hosts.iter().filter(|host| {
        let scanned = context.hosts.get(&*host.name);
        scanned.is_some_and(|it| it.has_findings || (tracks_hosts && it.is_incomplete))
    });
    let routes = Routes::new(&settings.alerts, found, &mut warnings);
    warnings.extend(unrouted(settings, scan, &routes));

    let store = history.key_values(fleet);
    let outboxes = Vec::from_iter(destinations.iter().map(|d| Outbox::new(&store, d)));
    let stored_record = record_of_absent(history, &context, &outboxes).await;
    let stored_record = stored_record.unwrap_or_else(|error| {
        warnings.push(format!("cannot tell which hosts were retired: {error}"));
        None
    });
    stored_record.iter().for_each(|it| context.add_stored(it));
    // The sweep's id cannot name the sender, because all its shards share that id.
    let sender = format!("{:016x}", rand::random::<u64>());
    let serve = async |(destination, outbox): (&Destination, &Outbox)| {
        let mut notes = Vec::new();
        let takes = |host: &str| routes.takes(destination, host);
        let mut done =
            (outbox.enqueue(&context, gate_of(destination, scan), takes, &mut notes)).await;
        // A user who interrupted the scan does not want to wait for a slow server.
        if done.is_ok() && !scan.sweep.interrupted {
            done = outbox.flush(&sender, &mut notes).await;
        }
        notes.extend(done.err().map(|error| error.to_string()));
        let named = |note| format!("alerts to {}: {note}", destination.name);
        notes.into_iter().map(named).collect::<Vec<_>>()
    };
    let notes = join_all(destinations.iter().zip(&outboxes).map(serve)).await;
    warnings.extend(notes.into_iter().flatten());
    for warning in &warnings {
        tracing::warn!("{}", printable(warning));
    }
    warnings
}

fn gate_of(destination: &Destination, scan: &SpooledScan) -> Gate {
    Gate {
        fail_on: destination.alert_on.unwrap_or(scan.sweep.fail_on),
        ..Gate::of(&scan.sweep)
    }
}

/// Warns about hosts that have findings to report but no destination.
fn unrouted(settings: &Settings, scan: &SpooledScan, routes: &Routes) -> Option<String> {
    let destinations = || settings.alerts.destinations.iter();
    let is_unrouted = |host: &str| !destinations().any(|it| routes.takes(it, host));
    let hosts = (scan.hosts).select(|host| host.has_findings && is_unrouted(&host.name));
    let mut hosts = hosts.filter(|(_, report)| {
        let mut findings = report.services.iter();
        findings.any(|finding| deserves_alert(Gate::of(&scan.sweep), report, finding))
    });
    let (first, _) = hosts.next()?;
    Some(format!(
        "no destination takes the alerts of {}: set `{}` there, or `unclaimed: true` on one",
        first_and_count(&first.name, 1 + hosts.count()),
        settings.alerts.owner_var
    ))
}

/// Loads the record of hosts with an announced finding that this scan does not show. Only the
/// history knows whether such a host was rebuilt or retired.
async fn record_of_absent(
    history: &History,
    context: &ScanContext<'_>,
    outboxes: &[Outbox<'_>],
) -> Result<Option<Record>> {
    let mut absent = HashSet::new();
    for outbox in outboxes {
        let ledger = outbox.read().await?;
        let unchecked = ledger.unchecked.hosts();
        absent.extend(
            unchecked
                .filter(|host| !context.hosts.contains_key(host.as_str()))
                .cloned(),
        );
        for (host, announced) in ledger.announced {
            let report = context.report(&host);
            if !report.is_some_and(|report| announced.iter().all(|it| it.shows_in(&report))) {
                absent.insert(host);
            }
        }
    }
    if absent.is_empty() {
        return Ok(None);
    }
    let filter: HostFilter = Arc::new(move |_| Ok(absent.clone()));
    let query = Query {
        hosts: Some(filter),
        ..Query::default()
    };
    let archive = history.archive();
    let record = archive
        .record(Some(context.fleet), &query, Time::now())
        .await?;
    Ok(Some(record))
}
