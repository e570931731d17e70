//! Loads a host's fact cache before it is read, and says what to store after it is judged.

use super::scanner::Scanner;
use crate::collect::Caching;
use crate::collect::cache::{CacheKey, FactCache};
use crate::history::CacheUpdate;
use crate::host::context::Options;
use crate::model::{Facts, HostReport, LastKnownState};
use crate::probe::host_probes::HostProbes;

/// A host whose compressed facts are larger than this is read in full in every scan.
const MAX_BYTES: usize = 4 << 20;

impl Scanner {
    /// There is no key without a history. A cache that cannot be loaded only costs time.
    pub(super) async fn load_fact_cache(
        &self,
        host: &str,
        probes: &HostProbes,
        options: &Options,
    ) -> (Option<CacheKey>, Caching) {
        let Some((history, _)) = &self.history else {
            return (None, Caching::Off);
        };
        let text = match self.reuses_facts {
            true => history.fact_cache(host).await.ok().flatten(),
            false => None,
        };
        let key = CacheKey::new(&history.key(), host, probes, options);
        let stored = text.and_then(|text| key.verify(&text));
        (Some(key), Caching::On(stored))
    }
}

/// What a scan of a host leaves for the next one.
pub(super) struct NextCache {
    pub key: CacheKey,
    pub cache: Option<FactCache>,
}

impl NextCache {
    /// Without a new cache, the old one is deleted, since it is older than the host's new state.
    pub fn update(
        self,
        facts: &mut Facts,
        report: &HostReport,
        state: Option<&LastKnownState>,
    ) -> CacheUpdate {
        let Some((mut cache, state)) = self.cache.zip(state) else {
            return CacheUpdate::Delete;
        };
        if !cache.keep_for(report) {
            return CacheUpdate::Keep;
        }
        let text = self.key.encode(&cache, facts, state).ok();
        let text = text.filter(|text| text.len() <= MAX_BYTES);
        text.map_or(CacheUpdate::Delete, CacheUpdate::Replace)
    }
}
