//! The key of a history's digests. It is kept out of the database, so that a copy of that lets
//! nobody test guesses at what was redacted.

use std::io::{ErrorKind, Write};
use std::path::Path;

use super::sqlite::beside;
use crate::error::{Error, Result};
use crate::model::DigestKey;
use crate::text;

pub const VARIABLE: &str = "CONFGAP_HISTORY_KEY";
const SHORTEST: usize = 16;
const MAX_BYTES: u64 = 4096;

/// From the environment, or else from the file beside the history, which is made if need be.
pub fn load(history: &Path) -> Result<DigestKey> {
    if let Some(secret) = std::env::var_os(VARIABLE) {
        return parse(&secret.to_string_lossy(), &format!("${VARIABLE}"));
    }
    let path = beside(history, ".key");
    if !path.exists() {
        generate(&path)
            .map_err(|e| Error::new(format!("the key cannot be made: {e}")).in_file(&path))?;
    }
    parse(&text::read_file(&path, MAX_BYTES)?, "the key").map_err(|error| error.in_file(&path))
}

fn parse(secret: &str, what: &str) -> Result<DigestKey> {
    match secret.trim() {
        secret if secret.len() >= SHORTEST => Ok(DigestKey::new(secret.as_bytes())),
        _ => Err(
            Error::new(format!("{what} has fewer than {SHORTEST} characters"))
                .hint("make a key with `openssl rand -hex 32`"),
        ),
    }
}

/// The file appears whole and with mode 0600, and of several first scans only one makes it.
fn generate(path: &Path) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    writeln!(file, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}
