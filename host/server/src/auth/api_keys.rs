//! API key generation and hashing.

use anyhow::{Context, Result};
use sha2::Digest;
use varco::internal::Sha256;

pub fn hash_credential(credential: &str) -> Sha256 {
    Sha256(sha2::Sha256::digest(credential).into())
}

/// Returns a new API key and its hexadecimal SHA-256 digest, for `sha256` in the configuration.
///
/// # Errors
///
/// Returns an error if the operating system's random number generator fails.
pub fn generate_api_key() -> Result<(String, String)> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).ok().context("the system's random number generator failed")?;
    let key = format!("varco_{}", hex::encode(secret));
    let digest = hex::encode(hash_credential(&key).0);
    Ok((key, digest))
}
