//! Takes bytes and gives a keyed digest. With a plain hash, anyone could guess redacted values.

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

    /// The first 128 bits of the HMAC, in hex.
    pub fn digest(&self, bytes: &[u8]) -> String {
        hex::encode(&self.0.clone().chain_update(bytes).finalize().into_bytes()[..16])
    }

    /// A key for one purpose. No digest of this key reveals it, since a digest is cut to 128 bits.
    pub fn derive(&self, purpose: &[u8]) -> Self {
        Self::new(&self.0.clone().chain_update(purpose).finalize().into_bytes())
    }

    /// Identifies the key without revealing it.
    pub fn id(&self) -> String {
        self.digest(b"confgap key id")
    }
}
