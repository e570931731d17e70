//! Takes a fleet, and runs each host's pipeline, with at most `forks` hosts at once.

use std::pin::pin;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, future, stream};
use tokio::sync::watch;

use super::host::{HostResult, SweepContext};
use super::results::{Finished, Named};
use super::scanner::Scanner;
use crate::app::recording::{self, Recorded};
use crate::error::Result;
use crate::inventory::Fleet;
use crate::model::{Failure, HostReport, Stage, Sweep, Time};
use crate::spool::SpooledScan;
use crate::sweep::reading::ScanRuntime;

impl Scanner {
    /// Scans a fleet. Once `stop` is ready, the hosts that have not finished are left unknown.
    pub async fn live(
        &self,
        fleet: &Fleet,
        runtime: &ScanRuntime,
        stop: impl Future<Output = ()>,
        progress: impl FnMut(Finished),
    ) -> Result<SpooledScan> {
        self.record.as_deref().map(recording::prepare).transpose()?;
        let mut sweep = Sweep {
            inventory: fleet.sources.clone(),
            inventory_digest: Some(fleet.digest()),
            limit: fleet.limit.clone(),
            ..self.new_sweep()
        };
        let hosts: Vec<Named<'_>> = fleet.hosts.iter().map(|h| (&*h.name, &*h.groups)).collect();
        let own = self.own_hosts(&mut sweep, &hosts).await?;
        if let Some(folder) = &self.record {
            // If this scan is killed, its recording must not look complete.
            for &at in &own {
                let failure = Failure::new(Stage::Collect, "the recorded scan did not finish it");
                Recorded::new(hosts[at].0, hosts[at].1, at, Err(failure)).save(folder)?;
            }
        }
        if let Some(baseline) = &self.baseline {
            baseline.check_dropped_paths().await?;
        }
        let shared = Arc::new((self.clone(), runtime.clone(), self.digest_key()));
        let (stopping, stopped) = watch::channel(false);
        // A host counts as a fork until it is stored, so at most `forks` hosts' facts exist at once.
        let start = |at: usize| {
            let (shared, mut stopped) = (shared.clone(), stopped.clone());
            let host = fleet.hosts[at].clone();
            let work = move || async move {
                let (scanner, runtime, key) = &*shared;
                let key = key.clone();
                let sweep = SweepContext { runtime, key };
                let stop = stopped.wait_for(|&stopped| stopped).map(drop);
                let result = scanner.scan_host((at, &host), sweep, stop).await?;
                Some(HostResult {
                    facts: None,
                    ..result
                })
            };
            let (name, groups) = hosts[at];
            runtime.workers.run(work).map(move |done| match done {
                Some(result) => Some((at, result?)),
                None => {
                    let bug = Failure::new(Stage::Collect, "confgap failed on this host's facts")
                        .hint("this is a bug in confgap; please report it with the message above");
                    let report = HostReport::failure(name, groups, bug, Time::now());
                    Some((at, report.into()))
                }
            })
        };
        let results = stream::iter(own)
            .take_while(|_| future::ready(!*stopped.borrow()))
            .map(start)
            .buffer_unordered(runtime.forks.max(1))
            .filter_map(future::ready);
        let mut scan = pin!(self.gather(sweep, &hosts, results, &fleet.all_names, progress));
        tokio::select! {
            scan = &mut scan => return Ok(scan),
            () = stop => stopping.send_replace(true),
        };
        Ok(scan.await)
    }
}
