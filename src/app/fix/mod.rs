//! Takes a [`Job`], then scans, plans, asks and applies. Gives the plan and what was carried out.

mod drift;
mod job;
mod planning;

use std::collections::HashMap;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::model::{Facts, Host, HostReport, Sweep, Time};
use crate::remedy::error::FixResult;
use crate::remedy::hooks::Hooks;
use crate::remedy::host_executor::{HostExecutor, HostReader};
use crate::remedy::journal::{Action, Journal};
use crate::remedy::plan::Plan;
use crate::remedy::rollout::{Executor, HostResult, Rollout, Summary};
pub use job::Job;

/// What was carried out.
pub struct Applied {
    pub summary: Summary,
    pub audit_log: std::path::PathBuf,
}

struct ScanReader<'a> {
    job: &'a Job<'a>,
}

#[async_trait(?Send)]
impl HostReader for ScanReader<'_> {
    async fn read(&self, host: &Host) -> FixResult<(HostReport, Facts)> {
        let Job {
            scanner, runtime, ..
        } = self.job;
        let read = scanner.rescan_host(host, runtime);
        read.await.map_err(|error| error.to_string())
    }
}

impl Job<'_> {
    /// No service is touched unless `approve` returns true. An unattended run reconciles first.
    pub async fn run(
        &self,
        approve: impl AsyncFnOnce(&Plan) -> Result<bool>,
    ) -> Result<(Plan, Option<Applied>)> {
        if let Some(error) = &self.scanner.history_error {
            return Err(error.clone());
        }
        let (history, name) = self.scanner.history.as_ref().ok_or_else(|| {
            Error::new("fix needs a history, in which it notes the hosts that it drains")
                .hint("name one that can be written, with --history")
        })?;
        let pools = self.pools()?;
        let journal = Journal::open(history, name, self.settings.audit_log.as_deref())?;
        let mut scan = self.scan("and no host was changed").await?;
        let hosts = self.everyone.iter().chain(&self.fleet.hosts);
        let hosts: HashMap<String, Host> = hosts.map(|h| (h.name.clone(), h.clone())).collect();
        let reader = ScanReader { job: self };
        let mut executor = HostExecutor {
            reader: &reader,
            hooks: Hooks {
                connector: &self.runtime.connector,
                hosts: &hosts,
            },
            history,
            journal: &journal,
            sweep: Sweep {
                id: format!("{:016x}", rand::random::<u64>()),
                started_at: Time::now(),
                ..scan.sweep.clone()
            },
            settings: self.settings,
            operator: self.operator,
            terminal: Default::default(),
        };
        let mut plan = Plan {
            scanned: scan.hosts.len(),
            not_opted_in: self.not_opted_in,
            pools,
            serial: self.settings.serial.clone(),
            max_fail_percentage: self.settings.max_fail_percentage,
            drained: journal.store.drained().await?,
            ..Plan::default()
        };
        if self.rules.auto.is_some() {
            let store = history.key_values(name);
            scan = self.reconcile(&executor, &store, scan, &mut plan).await?;
            // The history would treat readings with the earlier start time as ones that arrived
            // late.
            executor.sweep.started_at = Time::now();
        }
        history.begin(name, &executor.sweep).await?;
        let done = async {
            let plan = self.plan(&executor, &scan, plan).await;
            let possible = !plan.targets.is_empty() && plan.refusals.is_empty();
            let applied = match approve(&plan).await? && possible {
                true => Some(self.apply(&executor, &plan).await?),
                false => None,
            };
            Ok((plan, applied))
        };
        let done = done.await;
        let mut sweep = executor.sweep.clone();
        sweep.finished_at = Time::now();
        if let Err(error) = history.finish(&sweep, &[]).await {
            tracing::warn!("{}", crate::text::printable(&error.to_string()));
        }
        done
    }

    async fn apply(&self, executor: &HostExecutor<'_>, plan: &Plan) -> Result<Applied> {
        let names: Vec<&str> = plan.targets.iter().map(|t| &*t.host).collect();
        let started = executor
            .record(None, Action::Start, &names.join(", "))
            .await;
        started.map_err(|why| Error::new(why).hint("no host was changed"))?;
        let summary = Rollout::new(executor, plan).run(self.runtime.forks).await;
        let results = summary.hosts.iter();
        let fixed = results.filter(|(_, result)| *result == HostResult::Fixed);
        let mut end = format!("{} of {} fixed", fixed.count(), names.len());
        if let Some(why) = &summary.stopped {
            end += &format!("; stopped because {why}");
        }
        if !summary.drained.is_empty() {
            end += &format!("; still drained: {}", summary.drained.join(", "));
        }
        // `record` has warned, and the summary must still be shown.
        let _ = executor.record(None, Action::End, &end).await;
        Ok(Applied {
            summary,
            audit_log: executor.journal.audit_path.clone(),
        })
    }
}
