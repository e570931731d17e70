//! Keeps the SHA-256 of the files that were read for the services, so that a baseline need not
//! have the host read them again.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sha2::{Digest, Sha256};

use crate::remote::stat::Stat;

/// The path without links, the device and the inode, the size, and the ctime. A service with mounts
/// of its own may see another file under the same path.
type Key = (String, (u64, u64), u64, i64);

#[derive(Default)]
pub struct Sums(Mutex<HashMap<Key, String>>);

impl Sums {
    pub fn insert(&self, real: &str, stat: &Stat, sum: String) {
        self.lock().insert(key(real, stat), sum);
    }

    pub fn get(&self, real: &str, stat: &Stat) -> Option<String> {
        self.lock().get(&key(real, stat)).cloned()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key(real: &str, stat: &Stat) -> Key {
    let changed = stat.times.ctime.millis();
    (real.to_owned(), stat.id, stat.size, changed)
}

/// What `sha256sum` prints for a file, if `text` is all of that file.
pub fn of_whole(text: &str, stat: &Stat) -> Option<String> {
    stat.is_all_of(text)
        .then(|| hex::encode(Sha256::digest(text)))
}
