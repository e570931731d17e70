//! Takes a document, and gives the events that `jsonl` and `ocsf` write for a log collector: each
//! entry with its fleet, address and owner, and with `--changes-only` only those that are new.

use std::io;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::document::Document;
use super::entry::Entry;
use super::options::{EventOptions, Fingerprints};

pub fn each(
    document: &Document,
    options: &EventOptions,
    mut visit: impl FnMut(Entry) -> io::Result<()>,
) -> io::Result<()> {
    let fleet = (document.record.source.fleet.as_deref()).or(options.fleet.as_deref());
    document.each_entry(|entry| {
        let written = options.written.get(entry.host);
        if written.is_some_and(|written| written.contains(fingerprint(&entry))) {
            return Ok(());
        }
        visit(Entry {
            fleet,
            address: (options.addresses.get(entry.host).map(String::as_str)).or(entry.address),
            owner: (options.owners.get(entry.host).map(String::as_str)).or(entry.owner),
            ..entry
        })
    })
}

/// Each host with the fingerprints of all its entries.
pub fn fingerprints(document: &Document) -> impl Iterator<Item = (String, Fingerprints)> {
    document.hosts().map(|host| {
        let all = host.entries().iter().map(fingerprint).collect();
        (host.record.host.to_string(), all)
    })
}

/// A digest of what an entry says, without the times that move with every scan.
fn fingerprint(entry: &Entry) -> u64 {
    let keys = Vec::from_iter(entry.differences.iter().map(|it| &it.key));
    let digests = Vec::from_iter(entry.changes.iter().map(|it| &it.digest));
    let rating = (entry.state, entry.effect, entry.severity, entry.security);
    let mut said = json!([entry.id, rating, entry.paths(), digests, keys]).to_string();
    if let uses @ 1.. = entry.use_count() {
        said += &uses.to_string();
    }
    let digest = Sha256::digest(said);
    u64::from_be_bytes(std::array::from_fn(|at| digest[at]))
}
