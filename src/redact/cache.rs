//! Takes a key and a way to redact a file, and gives the result from an earlier call if it can.
//! Most of a fleet's config is the same on many hosts.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use quick_cache::{Weighter, sync::Cache};

pub struct Redacted {
    pub text: String,
    /// The words that were masked.
    pub hidden: BTreeSet<String>,
}

#[derive(Clone)]
struct Bytes;

impl Weighter<String, Arc<Redacted>> for Bytes {
    fn weight(&self, key: &String, file: &Arc<Redacted>) -> u64 {
        let strings = file.hidden.iter().chain([&file.text, key]);
        // Each string also costs about 64 bytes of bookkeeping.
        strings.map(|text| text.capacity() as u64 + 64).sum()
    }
}

/// `key` must cover everything that the result of `redact` depends on.
pub fn get(key: String, redact: impl FnOnce() -> Redacted) -> Arc<Redacted> {
    static CACHE: LazyLock<Cache<String, Arc<Redacted>, Bytes>> =
        LazyLock::new(|| Cache::with_weighter(512, 8 << 20, Bytes));
    let make = || Ok::<_, std::convert::Infallible>(Arc::new(redact()));
    let Ok(file) = CACHE.get_or_insert_with(&key, make);
    file
}

/// Whether `is_harmless` says so of a comment line, now or in an earlier call with the same `secrets`.
/// A file that differs on every host still has the comments that its package brought.
pub fn is_harmless_comment(
    line: &str,
    secrets: &[String],
    is_harmless: impl FnOnce() -> bool,
) -> bool {
    static LINES: LazyLock<(RandomState, Cache<u64, ()>)> =
        LazyLock::new(|| (RandomState::new(), Cache::new(20_000)));
    let (hasher, lines) = &*LINES;
    let key = hasher.hash_one((line, secrets));
    lines.get(&key).is_some() || is_harmless().then(|| lines.insert(key, ())).is_some()
}
