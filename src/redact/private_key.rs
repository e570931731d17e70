//! Recognises the text of a private key: PEM, OpenSSH, SSH2, PGP, PuTTY, OpenVPN and age.
//!
//! `remote/library.sh` has the same two patterns, so that a host can keep its keys to itself.

use std::sync::LazyLock;

use crate::probe::Pattern;

/// Matches in the first line of a key. It is also a POSIX extended regular expression.
pub const START: &str = "PRIVATE KEY( BLOCK)?-----|---- BEGIN SSH2 [A-Z ]*PRIVATE KEY|-----BEGIN OpenVPN |PuTTY-User-Key-File-[0-9]|AGE-SECRET-KEY-(PQ-)?1";
/// Matches in the last line of a key, which may be its first line too.
pub const END: &str = "---- ?END|Private-MAC:|AGE-SECRET-KEY-";

pub fn starts_in(text: &str) -> bool {
    static PATTERN: LazyLock<Pattern> = LazyLock::new(|| Pattern::built_in(START));
    PATTERN.is_match(text)
}

pub fn ends_in(line: &str) -> bool {
    static PATTERN: LazyLock<Pattern> = LazyLock::new(|| Pattern::built_in(END));
    PATTERN.is_match(line)
}

/// One key of each kind, whose secret part is `hunter2`.
#[cfg(test)]
pub const EXAMPLES: [&str; 6] = [
    "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\nhunter2\n-----END PGP PRIVATE KEY BLOCK-----",
    "---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nhunter2\n---- END SSH2 ENCRYPTED PRIVATE KEY ----",
    "-----BEGIN OpenVPN Static key V1-----\nhunter2\n-----END OpenVPN Static key V1-----",
    "PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 1\nhunter2\nPrivate-MAC: 00",
    "AGE-SECRET-KEY-1hunter2",
];
