//! Judges one host within the controller's budget.

use std::sync::Arc;
use std::time::Duration;

use super::size;
use crate::budget::{Budget, Stop};
use crate::judge::judge;
use crate::model::{Facts, Failure, HostReport, LastKnownState, Stage};
use crate::probe::Catalog;

const DEADLINE: Duration = Duration::from_secs(60);

/// As [`judge`], but facts that are too expensive to judge make only their own host fail. The
/// new state leaves out the texts that `prior` has, because the history holds them already.
pub async fn judge_confined(
    host: &str,
    groups: &[String],
    facts: Arc<Facts>,
    catalog: &Catalog,
    prior: Arc<LastKnownState>,
) -> Result<(HostReport, LastKnownState), Failure> {
    let case = (
        host.to_owned(),
        groups.to_vec(),
        facts,
        catalog.clone(),
        prior,
    );
    let (case, budget) = (Arc::new(case), Budget::of_process());
    let judged = budget.retry(|permit| {
        let case = Arc::clone(&case);
        budget.confine(permit, DEADLINE, async move || {
            let (host, groups, facts, catalog, prior) = &*case;
            let (report, memory) = judge(host, groups, facts, catalog, prior);
            let mut memory = size::fit_memory(memory);
            (memory.texts).retain(|digest, text| prior.texts.get(digest) != Some(text));
            Ok((size::fit_report(report)?, memory))
        })
    });
    judged.await.map_err(|stop| match stop {
        Stop::TooSlow(_) => Failure::new(Stage::Collect, "judging the host took over a minute")
            .hint("scan it with fewer probes at a time"),
        other => other.into(),
    })?
}
