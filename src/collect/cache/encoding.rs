//! Takes a fact cache and gives the text that the history stores, and the reverse.
//!
//! The text is signed with the history's key, which is not in the database. So someone who can only
//! write the database can neither plant facts nor make a scan run a command. The signature also
//! covers everything that decides what a scan reads, so a cache from other probes, options or
//! another build of confgap is ignored. That is why this format needs no version.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use foldhash::HashSet;

use super::{FactCache, MAX_AGE};
use crate::host::context::Options;
use crate::model::{DigestKey, Facts, FileFacts, LastKnownState, Time};
use crate::probe::host_probes::HostProbes;
use crate::remote::trace;

/// Signs and verifies the cache of one host.
#[derive(Clone)]
pub struct CacheKey(DigestKey);

impl CacheKey {
    pub fn new(key: &DigestKey, host: &str, probes: &HostProbes, options: &Options) -> Self {
        let Options {
            run_validators,
            validate_in_containers,
            no_discovery,
            exclude,
            watch,
            // `probes` holds those that apply to this host.
            expectations: _,
        } = options;
        let switches = [run_validators, validate_in_containers, no_discovery];
        let settings = format!("{switches:?} {exclude:?} {watch:?}");
        let read = trace::hash((settings, probes.identity()));
        let build = env!("CONFGAP_BUILD");
        let secret = key.derive(format!("fact cache {build} {read} {host}").as_bytes());
        Self(secret)
    }

    /// `facts` must be those that the cache was made with. The texts that `stored` holds are left out,
    /// since the history keeps them once for all hosts, and they would be most of the cache's size.
    pub fn encode(
        &self,
        cache: &FactCache,
        facts: &mut Facts,
        stored: &LastKnownState,
    ) -> std::io::Result<String> {
        let texts = take_stored_texts(facts, stored);
        let kept = (facts.services.iter()).filter(|it| cache.probes.contains_key(&it.probe));
        let json = serde_json::to_vec(&(cache, Vec::from_iter(kept)));
        let files = facts.services.iter_mut().flat_map(|it| &mut it.files);
        (files.zip(texts)).for_each(|(file, text)| file.text = text.or(file.text.take()));
        let mut compressed = DeflateEncoder::new(Vec::new(), Compression::fast());
        compressed.write_all(&json?)?;
        let data = BASE64_STANDARD.encode(compressed.finish()?);
        let body = format!("{} {data}", Time::now().millis());
        Ok(format!("{} {body}", self.0.digest(body.as_bytes())))
    }

    /// `None` unless this key signed the text, and did so within the time for which a cache is used.
    pub fn verify(&self, text: &str) -> Option<VerifiedCache> {
        let (signature, body) = text.split_once(' ')?;
        let (stored_at, data) = body.split_once(' ')?;
        let age = Time::now() - Time::from_millis(stored_at.parse().ok()?);
        let is_valid = age < MAX_AGE && signature == self.0.digest(body.as_bytes());
        is_valid.then(|| {
            BASE64_STANDARD
                .decode(data)
                .ok()
                .map(Arc::from)
                .map(VerifiedCache)
        })?
    }
}

/// Takes the text out of each file whose digest is in `stored`.
fn take_stored_texts(facts: &mut Facts, stored: &LastKnownState) -> Vec<Option<String>> {
    let snapshots = (stored.services.iter()).flat_map(|it| [&it.at_start, &it.at_load]);
    let contents = snapshots.flat_map(|it| it.files.values());
    let stored = HashSet::from_iter(contents.map(|it| &it.digest));
    let files = facts.services.iter_mut().flat_map(|it| &mut it.files);
    let take = |file: &mut FileFacts| {
        let is_stored = file.content.iter().any(|it| stored.contains(&it.digest));
        file.text.take_if(|_| is_stored)
    };
    files.map(take).collect()
}

/// Gives a reused file its text back, from the `texts` of the host's stored state.
pub fn restore_texts(facts: &mut Facts, texts: &BTreeMap<String, String>) {
    let files = facts.services.iter_mut().flat_map(|it| &mut it.files);
    for file in files.filter(|file| file.text.is_none()) {
        file.text = (file.content.as_ref()).and_then(|it| texts.get(&it.digest).cloned());
    }
}

/// A cache that is still compressed, so that it takes little memory during the login.
#[derive(Clone)]
pub struct VerifiedCache(Arc<[u8]>);

impl VerifiedCache {
    pub(in crate::collect) fn decode(&self) -> Option<FactCache> {
        let mut json = String::with_capacity(5 * self.0.len());
        let mut decoder = DeflateDecoder::new(&*self.0);
        decoder.read_to_string(&mut json).ok()?;
        crate::budget::spend(2 * json.len());
        let (cache, reusable): (FactCache, _) = serde_json::from_str(&json).ok()?;
        Some(FactCache { reusable, ..cache })
    }
}
