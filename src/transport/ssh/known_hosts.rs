//! Takes a known_hosts file as sshd(8) describes it, and gives the records for a host name.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, OpenOptions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::PublicKey;
use sha1::Sha1;

use super::hashed_hosts::{HashedHosts, Search};
use crate::text::printable;
use crate::transport::config::{matches_list, read_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    HostKey,
    Authority,
    Revoked,
}

#[derive(Debug)]
pub struct Record {
    pub role: Role,
    pub key_type: String,
    /// The key in its wire form.
    pub key: Vec<u8>,
    pub file: Arc<Path>,
    pub line: usize,
}

/// The records, grouped by how they are looked up.
#[derive(Default)]
struct Index {
    /// The lines that list names. A fleet has one for each host, so they stay text until needed.
    named_lines: String,
    /// For each of those names: its hash, where its line starts, and the line's number.
    by_name: BTreeSet<(u64, usize, usize)>,
    by_pattern: Vec<(String, Arc<Record>)>,
    by_hash: HashedHosts,
    lines: usize,
}

pub struct KnownHosts {
    pub path: Arc<Path>,
    index: RwLock<Index>,
}

impl KnownHosts {
    /// As in OpenSSH, a file that is missing or cannot be read counts as empty.
    pub fn load(path: &Path) -> Self {
        let file = Arc::from(path);
        let mut index = Index::default();
        match read_text(path) {
            Ok(text) => text.lines().for_each(|line| _ = index.add(line, &file)),
            Err(cause) if path.exists() => tracing::warn!("{}", printable(&cause)),
            Err(_) => {}
        }
        Self {
            path: file,
            index: RwLock::new(index),
        }
    }

    /// The records for `name`, which is `host` or `[host]:port` in lower case.
    pub fn find(&self, name: &str) -> Vec<Arc<Record>> {
        self.search(name, Search::Whole)
    }

    pub(super) fn search(&self, name: &str, search: Search) -> Vec<Arc<Record>> {
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        index.find(name, &self.path, search)
    }

    /// The types of the keys that a quick search may skip.
    pub(super) fn skipped_types(&self) -> Vec<String> {
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        index.by_hash.skipped_types()
    }

    /// Appends a key. It counts for the rest of the run even if the file cannot be written.
    pub fn append(&self, name: &str, key: &PublicKey, hashed: bool) -> io::Result<()> {
        if self.path.as_ref() == Path::new("/dev/null") {
            return Ok(());
        }
        let mut host = name.to_owned();
        if hashed {
            let salt: [u8; 20] = rand::random();
            let mac = Hmac::<Sha1>::new_from_slice(&salt).map_err(io::Error::other)?;
            let hash = mac.chain_update(name).finalize().into_bytes();
            host = format!("|1|{}|{}", BASE64.encode(salt), BASE64.encode(hash));
        }
        let line = format!("{host} {}\n", key.to_openssh().map_err(io::Error::other)?);
        let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
        let bytes = key.to_bytes().map_err(io::Error::other)?;
        let known = index.find(name, &self.path, Search::Quick(Some(&bytes)));
        if known.iter().any(|record| record.key == bytes) {
            // Another connection to the same host got here first.
            return Ok(());
        }
        index.add(&line, &self.path);
        if let Some(folder) = self.path.parent().filter(|it| it.ends_with(".ssh")) {
            (DirBuilder::new().recursive(true).mode(0o700)).create(folder)?;
        }
        let mut options = OpenOptions::new();
        let mut file = (options.read(true).append(true).create(true)).open(&self.path)?;
        let mut last = *b"\n";
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        let separator = if last == *b"\n" { "" } else { "\n" };
        file.write_all(format!("{separator}{line}").as_bytes())
    }
}

impl Index {
    fn find(&self, name: &str, file: &Arc<Path>, search: Search) -> Vec<Arc<Record>> {
        let hash = hash_of(name);
        let places = self.by_name.range((hash, 0, 0)..(hash, usize::MAX, 0));
        let named = places.filter_map(|&(_, start, number)| {
            let (hosts, record) = parse(self.named_lines[start..].lines().next()?, file, number)?;
            (hosts.split(',').any(|it| it.to_lowercase() == name)).then_some(record)
        });
        let matched = (self.by_pattern.iter())
            .filter(|(patterns, _)| matches_list(patterns.split(','), name))
            .map(|(_, record)| record);
        let hashed = self.by_hash.find(name, search);
        named.chain(matched.cloned()).chain(hashed).collect()
    }

    /// Adds the record of one line. As in OpenSSH, a line that cannot be parsed is skipped.
    fn add(&mut self, line: &str, file: &Arc<Path>) -> Option<()> {
        self.lines += 1;
        let (hosts, record) = parse(line, file, self.lines)?;
        if let Some(hashed) = hosts.strip_prefix("|1|") {
            self.by_hash.add(hashed, record)?;
        } else if hosts.contains(['*', '?', '!']) {
            self.by_pattern.push((hosts.to_lowercase(), record));
        } else {
            let start = self.named_lines.len();
            self.named_lines.extend([line, "\n"]);
            let hashes = hosts.split(',').map(|name| hash_of(&name.to_lowercase()));
            (self.by_name).extend(hashes.map(|hash| (hash, start, self.lines)));
        }
        Some(())
    }
}

/// Gives a line's field of hosts, and its record.
fn parse<'a>(line: &'a str, file: &Arc<Path>, number: usize) -> Option<(&'a str, Arc<Record>)> {
    let mut words = line.split_whitespace();
    let (role, hosts) = match words.next()? {
        "@cert-authority" => (Role::Authority, words.next()?),
        "@revoked" => (Role::Revoked, words.next()?),
        word if word.starts_with(['#', '@']) => return None,
        word => (Role::HostKey, word),
    };
    let record = Record {
        role,
        key_type: words.next()?.into(),
        key: BASE64.decode(words.next()?).ok()?,
        file: Arc::clone(file),
        line: number,
    };
    Some((hosts, Arc::new(record)))
}

fn hash_of(name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(name.as_bytes());
    hasher.finish()
}
