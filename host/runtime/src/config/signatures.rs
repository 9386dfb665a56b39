//! Signature verification and digest pinning of policy files.

use anyhow::{Context, Result, bail};
use minisign_verify::{PublicKey, Signature};
use schemars::JsonSchema;
use serde::Deserialize;

/// The suffix that is appended to a policy file's name to locate its signature.
pub const SIGNATURE_SUFFIX: &str = ".minisig";

/// The `[trust]` table. With it, a policy file runs only if one of these keys signed it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    /// Public keys, as from `varco policy keygen` or minisign.
    #[schemars(with = "Vec<String>")]
    keys: Vec<TrustedKey>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct TrustedKey(String, PublicKey);

impl TryFrom<String> for TrustedKey {
    type Error = &'static str;

    fn try_from(encoded: String) -> Result<Self, Self::Error> {
        let key = PublicKey::from_base64(encoded.trim());
        key.map(|key| Self(encoded.trim().into(), key))
            .or(Err("expected a public key, as from `varco policy keygen`"))
    }
}

impl Trust {
    /// Verifies `signature` over `bytes`, and returns the public key that made it, in base64.
    ///
    /// # Errors
    ///
    /// Returns an error if `signature` is malformed, is by an untrusted key, or does not match
    /// `bytes`.
    pub fn verify_signature(&self, bytes: &[u8], signature: &[u8]) -> Result<&str> {
        let signature = Signature::decode(&String::from_utf8_lossy(signature)).ok();
        let signature = signature.context("the signature file is malformed")?;
        for TrustedKey(encoded, key) in &self.keys {
            match key.verify(bytes, &signature, false) {
                Ok(()) => return Ok(encoded),
                Err(minisign_verify::Error::UnexpectedKeyId) => {}
                Err(_) => bail!("the file has changed since it was signed"),
            }
        }
        bail!("the file is signed by a key that is not under [trust]")
    }
}

/// A SHA-256 digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Sha256(pub [u8; 32]);

impl TryFrom<String> for Sha256 {
    type Error = &'static str;

    fn try_from(encoded: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(encoded.trim()).map(Self).or(Err("expected 64 hexadecimal digits"))
    }
}
