//! Loads a host's fact cache before it is read, and stores the new one after it is judged. The cache
//! only saves time, so a failure here fails nothing else.

use super::scanner::Scanner;
use crate::collect::cache::{CacheKey, FactCache, VerifiedCache};
use crate::host::context::Options;
use crate::model::{HostReport, LastKnownState};
use crate::probe::host_probes::HostProbes;
use crate::text::printable;

/// A host whose compressed facts are larger than this is read in full in every scan.
const MAX_BYTES: usize = 4 << 20;

impl Scanner {
    /// `None` without a history.
    pub(super) async fn load_fact_cache(
        &self,
        host: &str,
        probes: &HostProbes,
        options: &Options,
    ) -> Option<(CacheKey, Option<VerifiedCache>)> {
        let (history, _) = self.history.as_ref()?;
        let text = match self.reuses_facts {
            true => history.fact_cache(host).await.ok().flatten(),
            false => None,
        };
        let key = CacheKey::new(&history.key(), host, probes, options);
        let stored = text.and_then(|text| key.verify(&text));
        Some((key, stored))
    }

    /// Without a new cache, the old one is deleted, since it is older than the host's stored state.
    pub(super) async fn store_fact_cache(
        &self,
        key: &CacheKey,
        mut cache: Option<FactCache>,
        report: &HostReport,
        stored: Option<LastKnownState>,
    ) {
        let Some((history, _)) = &self.history else {
            return;
        };
        if cache.as_mut().is_some_and(|it| !it.keep_for(report)) {
            return;
        }
        let text = cache.zip(stored).and_then(|(mut cache, state)| {
            cache.leave_out_texts(&state);
            key.encode(&cache).ok()
        });
        let text = text.filter(|text| text.len() <= MAX_BYTES);
        if let Err(error) = history.store_fact_cache(&report.host, text).await {
            let message = format!("the facts of {} were not cached: {error}", report.host);
            tracing::info!("{}", printable(&message));
        }
    }
}
