//! One host's pipeline: choose its probes, read it, judge it, apply the policy, and store it.

use std::sync::Arc;

use super::fact_cache::NextCache;
use super::scanner::Scanner;
use super::warnings;
use crate::app::recording::{ReadResult, Recorded};
use crate::baseline::HostSnapshot;
use crate::collect::cache::restore_texts;
use crate::error::{Error, Result};
use crate::history::{CacheUpdate, mark_unverified, unstored_gap};
use crate::host::context::Options;
use crate::model::{
    DigestKey, Facts, Failure, Host, HostReport, LastKnownState, Stage, controls_for,
};
use crate::probe::Catalog;
use crate::probe::host_probes::HostProbes;
use crate::sweep::judging::judge_confined;
use crate::sweep::reading::{OpenSession, ReadRequest, ScanRuntime};

pub struct HostResult {
    pub report: HostReport,
    pub facts: Option<Arc<Facts>>,
    /// Why the history could not be read, or the result not be stored or recorded.
    pub store_error: Option<Error>,
}

impl From<HostReport> for HostResult {
    fn from(report: HostReport) -> Self {
        Self {
            report,
            facts: None,
            store_error: None,
        }
    }
}

/// What the hosts of one sweep share.
pub struct SweepContext<'a> {
    pub runtime: &'a ScanRuntime,
    pub key: DigestKey,
}

impl Scanner {
    /// Scans the host at `position` in the inventory. `None` if `stop` is ready before it is read.
    pub(super) async fn scan_host(
        &self,
        (position, host): (usize, &Host),
        sweep: SweepContext<'_>,
        stop: impl Future,
    ) -> Option<HostResult> {
        let watch = match &self.baseline {
            Some(baseline) => baseline.watch(&host.name).await,
            None => None,
        };
        let options = Options {
            watch,
            ..sweep.runtime.options.clone()
        };
        let recorded = |facts| {
            let mut recorded = Recorded::new(&host.name, &host.groups, position, facts);
            recorded.controls = controls_for(&sweep.runtime.options.expectations, &host.name);
            recorded
        };
        let mut probes = match HostProbes::new(&self.catalog, host, &options.expectations) {
            Ok(probes) => probes,
            Err(why) => {
                let failed = recorded(Err(Failure::new(Stage::Resolve, why)));
                return Some(
                    self.evaluate_and_store(failed, &Catalog::default(), None, None)
                        .await,
                );
            }
        };
        let files = self.playbooks.as_ref().map(|it| it.of(&host.name).to_vec());
        probes.playbook_files = files.unwrap_or_default();
        let (cache_key, caching) = self.load_fact_cache(&host.name, &probes, &options).await;
        let request = ReadRequest {
            caching,
            probes: Arc::new(probes),
            key: sweep.key.clone(),
            options,
        };
        let read = tokio::select! {
            biased;
            _ = stop => return None,
            read = sweep.runtime.read(host, &request) => read,
        };
        let (facts, session, next, _turn) = match read {
            Ok(read) => {
                let cache = read.cache;
                let next = cache_key.map(|key| NextCache { key, cache });
                (Ok(read.facts), Some(read.session), next, read.turn)
            }
            Err(failure) => (Err(failure), None, None, None),
        };
        let result = self.evaluate_and_store(recorded(facts), &request.probes.own, session, next);
        Some(result.await)
    }

    /// Scans one host again within the sweep that has begun. It fails unless every step worked.
    pub async fn rescan_host(
        &self,
        host: &Host,
        runtime: &ScanRuntime,
    ) -> Result<(HostReport, Facts)> {
        let key = self.digest_key();
        let sweep = SweepContext { runtime, key };
        let result = self.scan_host((0, host), sweep, std::future::pending::<()>());
        let result = result.await.ok_or(Error::new("the scan was interrupted"))?;
        if let Some(Failure { stage, message, .. }) = &result.report.error {
            return Err(Error::new(format!(
                "it cannot be read ({stage}: {message})"
            )));
        }
        let facts = Arc::unwrap_or_clone(result.facts.unwrap_or_default());
        result.store_error.map_or(Ok((result.report, facts)), Err)
    }

    pub(super) fn digest_key(&self) -> DigestKey {
        let history = self.history.as_ref();
        history.map_or_else(DigestKey::random, |(history, _)| history.key())
    }

    /// The part of the pipeline that a live scan and a replay share.
    pub(super) async fn evaluate_and_store(
        &self,
        mut host: Recorded,
        probes: &Catalog,
        mut session: Option<OpenSession>,
        next_cache: Option<NextCache>,
    ) -> HostResult {
        let mut store_error = self.record.as_ref().and_then(|dir| host.save(dir).err());
        let mut read_error = None;
        let judged = match &mut host.read {
            ReadResult::Failure(failure) => Err(failure.clone()),
            ReadResult::Facts(facts) => {
                let (named, reading) = ((&*host.host, &*host.groups), (facts, &mut session));
                self.judge(named, reading, probes, &mut read_error).await
            }
        };
        if let Some(session) = session {
            session.close().await;
        }
        if let (Some(folder), ReadResult::Facts(facts)) = (&self.record, &host.read)
            && facts.logs.is_some()
        {
            store_error = store_error.or(host.save(folder).err());
        }
        let mut facts = match host.read {
            ReadResult::Facts(facts) => Some(facts),
            ReadResult::Failure(_) => None,
        };
        let (mut report, state) = judged.unwrap_or_else(|failure| {
            let report = HostReport::failure(&host.host, &host.groups, failure, host.recorded_at);
            (report, None)
        });
        report.controls = host.controls;
        self.policy.apply(&mut report);
        if let Some((history, _)) = &self.history {
            let cache = match next_cache.zip(facts.as_mut()) {
                Some((next, facts)) => next.update(Arc::make_mut(facts), &report, state.as_ref()),
                None => CacheUpdate::Keep,
            };
            let stored = history.store_with_cache(&report, state, cache).await;
            if stored.is_ok() {
                read_error = read_error.or(history.rate_closed_windows(&mut report).await.err());
            }
            store_error = store_error.or(stored.err());
        }
        if let Some(error) = &store_error {
            report.add_gap(unstored_gap(error));
        }
        HostResult {
            report,
            facts,
            store_error: store_error.or(read_error),
        }
    }

    /// Judges the facts against the host's last known state and against its baseline. It adds the
    /// logs that the windows need to the facts.
    async fn judge(
        &self,
        (host, groups): (&str, &[String]),
        (facts, session): (&mut Arc<Facts>, &mut Option<OpenSession>),
        probes: &Catalog,
        read_error: &mut Option<Error>,
    ) -> Result<(HostReport, Option<LastKnownState>), Failure> {
        let prior = match &self.history {
            Some((history, _)) => history.memory(host, facts.system.machine.as_deref()).await,
            None => (self.history_error.clone()).map_or(Ok(LastKnownState::default()), Err),
        };
        let unread = prior.as_ref().err().cloned();
        let prior = Arc::new(prior.unwrap_or_default());
        if facts.reused.is_some() {
            restore_texts(Arc::make_mut(facts), &prior.texts);
        }
        let (mut report, mut state) =
            judge_confined(host, groups, facts.clone(), probes, prior.clone()).await?;
        for required in &self.required {
            required.check((&**facts, probes), &mut report, &mut state);
        }
        report.warnings = warnings::of_stopped_units(facts, &report);
        if let Some(baseline) = &self.baseline {
            let catalog = &self.catalog;
            let snapshot = HostSnapshot {
                host,
                facts,
                catalog,
            };
            baseline.compare(snapshot, &mut report, &mut state).await;
        }
        if let Some(error) = &unread {
            mark_unverified(&mut report, error);
        } else {
            let case = (&**facts, probes, &*prior);
            let logs = self.add_activity(case, &mut report, session).await;
            if logs.is_some() && self.record.is_some() {
                Arc::make_mut(facts).logs = logs;
            }
        }
        // A state that was built without the stored one must not replace it.
        let state = unread.is_none().then_some(state);
        *read_error = unread;
        Ok((report, state))
    }
}
