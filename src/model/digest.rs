//! Keyed digests. A plain hash beside redacted text would let anyone guess what was redacted.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

#[derive(Clone)]
pub struct DigestKey(Hmac<Sha256>);

impl DigestKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    /// A key for one run, whose digests no later run can compare.
    pub fn random() -> Self {
        Self::new(&rand::random::<[u8; 32]>())
    }

    /// 128 bits, in hex.
    pub fn digest(&self, bytes: &[u8]) -> String {
        hex::encode(&self.0.clone().chain_update(bytes).finalize().into_bytes()[..16])
    }

    /// Tells keys apart without giving one away.
    pub fn id(&self) -> String {
        self.digest(b"confgap key id")
    }
}
