//! Takes the lines of a known_hosts file whose names are hashed, and gives those for a name.
//!
//! Each line has its own salt, so a name must be tried against every line. In a large file that
//! costs more than the scan of the host. So there a search can start from the server's key instead.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::known_hosts::{Record, Role};

/// A file with up to this many hashed host keys is always searched whole.
const SMALL: usize = 500;

#[derive(Clone, Copy)]
pub enum Search<'a> {
    Whole,
    /// May skip the hashed host keys other than this one. It skips no authority and no revocation.
    Quick(Option<&'a [u8]>),
}

struct Line {
    salted: Hmac<Sha1>,
    hash: Vec<u8>,
    record: Arc<Record>,
}

#[derive(Default)]
pub struct HashedHosts {
    /// The lines with `@cert-authority` or `@revoked`.
    marked: Vec<Line>,
    host_keys: Vec<Line>,
    /// The hash of each key, and its place in `host_keys`.
    by_key: BTreeSet<(u64, usize)>,
    key_types: BTreeSet<String>,
    hasher: RandomState,
}

impl HashedHosts {
    /// `hashed` is the salt and the hash, after `|1|`.
    pub fn add(&mut self, hashed: &str, record: Arc<Record>) -> Option<()> {
        let (salt, hash) = hashed.split_once('|')?;
        let salted = Hmac::new_from_slice(&BASE64.decode(salt).ok()?).ok()?;
        let hash = BASE64.decode(hash).ok()?;
        let lines = if record.role == Role::HostKey {
            let key = self.hasher.hash_one(record.key.as_slice());
            self.by_key.insert((key, self.host_keys.len()));
            self.key_types.insert(record.key_type.clone());
            &mut self.host_keys
        } else {
            &mut self.marked
        };
        lines.push(Line {
            salted,
            hash,
            record,
        });
        Some(())
    }

    pub fn find(&self, name: &str, search: Search) -> Vec<Arc<Record>> {
        let host_keys: Vec<&Line> = match search {
            Search::Quick(key) if self.host_keys.len() > SMALL => {
                let key = key.map(|key| self.hasher.hash_one(key)).into_iter();
                let places = key.flat_map(|key| self.by_key.range((key, 0)..(key, usize::MAX)));
                places.map(|&(_, place)| &self.host_keys[place]).collect()
            }
            _ => self.host_keys.iter().collect(),
        };
        let is_for_name = |line: &&Line| {
            let mac = line.salted.clone().chain_update(name);
            mac.verify_slice(&line.hash).is_ok()
        };
        let lines = self.marked.iter().chain(host_keys).filter(is_for_name);
        lines.map(|line| line.record.clone()).collect()
    }

    /// The types of the keys that a quick search may skip.
    pub fn skipped_types(&self) -> Vec<String> {
        let types = self.key_types.iter().cloned();
        types.filter(|_| self.host_keys.len() > SMALL).collect()
    }
}
