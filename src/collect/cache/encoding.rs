//! Takes a fact cache and gives the text that the history stores, and the reverse.
//!
//! The text is signed with the history's key, which is not in the database. So someone who can only
//! write the database can neither plant facts nor make a scan run a command. The signature also
//! covers everything that decides what a scan reads, so a cache from other probes, options or
//! another build of confgap is ignored. That is why this format needs no version.

use std::io::{Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::{FactCache, MAX_AGE};
use crate::host::context::Options;
use crate::model::{DigestKey, Time};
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
        let files = &probes.playbook_files;
        let settings = format!("{switches:?} {exclude:?} {watch:?} {files:?}");
        let own = probes.own.probes().map(|probe| {
            let expected = probes.expected(&probe.name).into_iter();
            let expected =
                Vec::from_iter(expected.map(|it| (&it.key, &it.conditions, &it.control)));
            trace::hash((probes.version(&probe.name), format!("{expected:?}")))
        });
        let disabled = probes.disabled.probes().map(|it| probes.version(&it.name));
        let probes = (Vec::from_iter(own), Vec::from_iter(disabled));
        let (build, read) = (env!("CONFGAP_BUILD"), trace::hash((settings, probes)));
        let secret = key.derive(format!("fact cache {build} {read} {host}").as_bytes());
        Self(secret)
    }

    pub fn encode(&self, cache: &FactCache) -> std::io::Result<String> {
        let mut compressed = DeflateEncoder::new(Vec::new(), Compression::fast());
        compressed.write_all(&serde_json::to_vec(cache)?)?;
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

/// A cache that is still compressed, so that it takes little memory during the login.
#[derive(Clone)]
pub struct VerifiedCache(Arc<[u8]>);

impl VerifiedCache {
    pub fn decode(&self) -> Option<FactCache> {
        let mut json = String::with_capacity(5 * self.0.len());
        let mut decoder = DeflateDecoder::new(&*self.0);
        decoder.read_to_string(&mut json).ok()?;
        crate::budget::spend(2 * json.len());
        serde_json::from_str(&json).ok()
    }
}
