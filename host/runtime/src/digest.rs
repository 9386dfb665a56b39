//! The hash function of cache keys, store keys and revisions.

use sha2::{Digest as _, Sha256};

pub type Digest = [u8; 32];

/// Returns the SHA-256 of `parts`. Each part is prefixed with its length, so that moving a boundary
/// changes the digest.
pub fn compute_digest(parts: &[&[u8]]) -> Digest {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}
