//! The secret key that signs policies and bundles, in minisign's format.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use minisign::{PublicKey, SecretKey, SecretKeyBox};
use varco::internal::read_env_var;

#[derive(Args)]
pub struct KeyOptions {
    /// The secret key file, from `varco policy keygen` or `minisign -G -W`
    #[arg(long, value_name = "FILE", required_unless_present = "key_env")]
    key: Option<PathBuf>,
    /// The environment variable that contains the secret key
    #[arg(long, value_name = "NAME", conflicts_with = "key")]
    key_env: Option<String>,
}

pub struct SigningKey(SecretKey);

impl SigningKey {
    pub fn read(options: &KeyOptions) -> Result<Self> {
        let key_text = match &options.key {
            Some(path) => std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?,
            None => read_env_var(options.key_env.as_deref().unwrap_or_default())?,
        };
        let secret_key = SecretKeyBox::from_string(&key_text)
            .and_then(SecretKeyBox::into_unencrypted_secret_key);
        secret_key.map(Self).ok().context(
            "the key is not a secret key with no password; to sign a policy with an encrypted key, \
             use `minisign -Sm`",
        )
    }

    /// Returns the text of a `.minisig` file.
    pub fn sign_bytes(&self, bytes: &[u8]) -> Result<String> {
        Ok(minisign::sign(None, &self.0, bytes, None, None)?.into_string())
    }

    /// Returns the public key in base64, as under `[trust]`.
    pub fn encode_public_key(&self) -> Result<String> {
        Ok(PublicKey::from_secret_key(&self.0)?.to_base64())
    }
}
