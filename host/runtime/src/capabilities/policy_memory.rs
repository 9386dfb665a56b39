//! A policy's memory within one interaction, and its encrypted form in the verdict cache.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{ChaCha20Poly1305, Nonce};
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use serde::{Deserialize, Serialize};

use crate::digest::{Digest, compute_digest};

/// The memory of each policy, by policy name, for an interaction that has no conversation.
pub type PolicyMemoryMap = BTreeMap<Arc<str>, PolicyMemory>;

/// The value that one policy wrote with `memory.set`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PolicyMemory {
    pub(crate) text: String,
    /// Encrypted along with `text`, so that a long value is not hashed again at each turn of a
    /// history.
    #[serde(skip)]
    digest: OnceLock<Digest>,
}

/// A [`PolicyMemory`], delta-compressed and then encrypted with ChaCha20-Poly1305.
#[derive(Clone)]
pub(crate) struct EncryptedMemory {
    sequence_number: u64,
    ciphertext: Vec<u8>,
}

/// The source of nonces. A ciphertext never leaves the process, so a process-wide counter is
/// unique.
static NEXT_SEQUENCE_NUMBER: AtomicU64 = AtomicU64::new(0);

impl PolicyMemory {
    pub(crate) fn new(text: String) -> Self {
        Self { text, digest: OnceLock::new() }
    }

    pub(crate) fn get_digest(&self) -> &Digest {
        self.digest.get_or_init(|| compute_digest(&[self.text.as_bytes()]))
    }

    /// Encrypts the difference from the `previous` memory with `key`.
    pub(crate) fn encrypt_delta(
        &self,
        previous: Option<&Self>,
        key: &Digest,
    ) -> Option<EncryptedMemory> {
        let delta = compress_prepend_size_with_dict(self.text.as_bytes(), get_dictionary(previous));
        let plaintext = [self.get_digest().as_slice(), &delta].concat();
        let sequence_number = NEXT_SEQUENCE_NUMBER.fetch_add(1, Ordering::Relaxed);
        let cipher = ChaCha20Poly1305::new(key.into());
        let ciphertext = cipher.encrypt(&create_nonce(sequence_number), &*plaintext).ok()?;
        Some(EncryptedMemory { sequence_number, ciphertext })
    }
}

impl EncryptedMemory {
    pub fn size_bytes(&self) -> usize {
        self.ciphertext.len()
    }

    /// Reverses [`PolicyMemory::encrypt_delta`]. Returns `None` if authentication fails.
    pub fn decrypt_delta(
        &self,
        previous: Option<&PolicyMemory>,
        key: &Digest,
    ) -> Option<PolicyMemory> {
        let cipher = ChaCha20Poly1305::new(key.into());
        let plaintext =
            cipher.decrypt(&create_nonce(self.sequence_number), &*self.ciphertext).ok()?;
        let (digest, delta) = plaintext.split_first_chunk()?;
        let text = decompress_size_prepended_with_dict(delta, get_dictionary(previous)).ok()?;
        Some(PolicyMemory { text: String::from_utf8(text).ok()?, digest: (*digest).into() })
    }
}

fn get_dictionary(previous: Option<&PolicyMemory>) -> &[u8] {
    previous.map_or(&[], |memory| memory.text.as_bytes())
}

fn create_nonce(sequence_number: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&sequence_number.to_le_bytes());
    nonce.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const KEY: Digest = [1; 32];

    fn encrypt_sample() -> EncryptedMemory {
        PolicyMemory::new("sample".into()).encrypt_delta(None, &KEY).unwrap()
    }

    #[test]
    fn each_encryption_uses_a_new_nonce() {
        assert_ne!(encrypt_sample().ciphertext, encrypt_sample().ciphertext);
    }

    #[test]
    fn decryption_rejects_a_modified_ciphertext() {
        let mut encrypted = encrypt_sample();
        encrypted.ciphertext[0] ^= 1;
        assert!(encrypted.decrypt_delta(None, &KEY).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn encrypted_delta_round_trips_without_plaintext(
            previous in "[a-zé ]{0,30000}",
            removed_count in 0..200_usize,
            suffix in "[A-Z]{16,200}",
        ) {
            let retained: String = previous.chars().skip(removed_count).collect();
            let memory = PolicyMemory::new(retained + &suffix);
            let previous = PolicyMemory::new(previous);
            let encrypted = memory.encrypt_delta(Some(&previous), &KEY).unwrap();
            prop_assert!(encrypted.size_bytes() < 1000, "{} bytes", encrypted.size_bytes());
            prop_assert!(!String::from_utf8_lossy(&encrypted.ciphertext).contains(&suffix));
            let decrypted = encrypted.decrypt_delta(Some(&previous), &KEY).unwrap();
            prop_assert_eq!(decrypted.get_digest(), memory.get_digest());
            prop_assert_eq!(decrypted.text, memory.text);
        }
    }
}
