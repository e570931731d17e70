//! Takes the hosts' results as they arrive, and gives the whole scan. It also opens and closes the
//! sweep in the history.

use std::collections::HashSet;
use std::pin::pin;

use futures::{Stream, StreamExt};

use super::host::HostResult;
use super::scanner::Scanner;
use super::warnings::{self, ProbeMatches};
use crate::error::Result;
use crate::history::{Drained, unstored_gap};
use crate::model::{Failure, HostReport, Stage, Sweep, Time};
use crate::notify;
use crate::spool::{HostSpool, SpooledScan};
use crate::text::printable;

/// A host's name and groups.
pub type Named<'a> = (&'a str, &'a [String]);

/// A host that has been judged and stored, while others may still be read.
#[derive(Clone, Copy)]
pub struct Finished<'a> {
    pub sweep: &'a Sweep,
    pub report: &'a HostReport,
}

impl Scanner {
    /// Joins the other shards, if there are any, and gives the places of the hosts to scan.
    pub(super) async fn own_hosts(
        &self,
        sweep: &mut Sweep,
        hosts: &[Named<'_>],
    ) -> Result<Vec<usize>> {
        if let Some((history, fleet)) = self.history.as_ref().filter(|_| self.shards.is_some()) {
            match history.join(fleet, sweep).await {
                Ok(fits) => fits?,
                Err(error) => tracing::warn!(
                    "this shard could not join its sweep: {}",
                    printable(&error.to_string())
                ),
            }
        }
        Ok(Vec::from_iter(
            (0..hosts.len()).filter(|&at| sweep.takes(hosts[at].0)),
        ))
    }

    pub(super) async fn gather(
        &self,
        mut sweep: Sweep,
        hosts: &[Named<'_>],
        results: impl Stream<Item = (usize, HostResult)>,
        inventory: &[String],
        mut progress: impl FnMut(Finished),
    ) -> SpooledScan {
        let (mut drained, mut sweep_error) = (Vec::new(), None);
        match self.begin(&sweep, hosts).await {
            Ok(found) => drained = found,
            Err(error) => sweep_error = Some(error),
        }
        let (mut host_error, mut matches) = (self.history_error.clone(), ProbeMatches::default());
        let mut spool = match self.spools {
            true => HostSpool::default(),
            false => HostSpool::holding(usize::MAX),
        };
        spool.reserve(hosts.iter().filter(|host| sweep.takes(host.0)).count());
        // Each spooled host's place in the inventory.
        let mut places = Vec::new();
        let mut unstored = HashSet::new();
        let mut results = pin!(results);
        while let Some((at, result)) = results.next().await {
            let (sweep, mut report) = (&sweep, result.report);
            let own = drained.iter().find(|it| it.host == report.host);
            report.warnings.extend(own.map(warnings::of_drained));
            let report = &report;
            progress(Finished { sweep, report });
            matches.add(self, report);
            unstored.extend(result.store_error.is_some().then_some(hosts[at].0));
            host_error = host_error.or(result.store_error);
            spool.push(report);
            places.push(at);
        }
        sweep.finished_at = Time::now();
        let mut is_finished = vec![false; hosts.len()];
        places.iter().for_each(|&at| is_finished[at] = true);
        for (at, (name, groups)) in hosts.iter().enumerate() {
            if is_finished[at] || !sweep.takes(name) {
                continue;
            }
            sweep.interrupted = true;
            let failure = Failure::new(Stage::Collect, "the scan was interrupted");
            let report = HostReport::failure(name, groups, failure, sweep.finished_at);
            progress(Finished {
                sweep: &sweep,
                report: &report,
            });
            spool.push(&report);
            places.push(at);
        }
        spool.sort_by(|a, b| places[a.number].cmp(&places[b.number]));
        let mut scan = SpooledScan {
            sweep,
            hosts: spool,
        };
        self.policy.summarise(&mut scan);
        matches.warn(self, &scan);
        for drained in &drained {
            let text = format!("{}: {}", drained.host, warnings::of_drained(drained));
            tracing::warn!("{}", printable(&text));
        }
        let sweep_error = sweep_error.or(self.finish(&mut scan, inventory).await.err());
        if let Some(error) = &sweep_error {
            (scan.hosts).add_gap(unstored_gap(error), |host| !unstored.contains(host));
        }
        scan.sweep.store_error = host_error.or(sweep_error).map(|error| error.to_string());
        if let Some(cause) = &scan.sweep.store_error {
            tracing::warn!(
                "some or all of this scan was not stored: {}",
                printable(cause)
            );
        }
        scan
    }

    /// Stores the sweep and its planned hosts. Gives the hosts that `fix` has left drained.
    async fn begin(&self, sweep: &Sweep, hosts: &[Named<'_>]) -> Result<Vec<Drained>> {
        let Some((history, fleet)) = &self.history else {
            return Ok(Vec::new());
        };
        history.begin(fleet, sweep).await?;
        let members = hosts.iter();
        let members = members.map(|&(name, groups)| (name.into(), groups.into()));
        history.plan(members.collect()).await?;
        history.key_values(fleet).drained().await
    }

    async fn finish(&self, scan: &mut SpooledScan, inventory: &[String]) -> Result<()> {
        let Some((history, fleet)) = &self.history else {
            return Ok(());
        };
        let for_alerts = match self.has_alerts {
            true => notify::store_shard_results(&history.key_values(fleet), scan).await,
            false => Ok(()),
        };
        let missing = history.finish(&scan.sweep, inventory).await?;
        if let Some(shards) = &mut scan.sweep.shards {
            shards.missing = missing;
        }
        scan.sweep.history_head = history.head().await?;
        for_alerts
    }
}
