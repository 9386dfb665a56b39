//! Generates keys, signs policies and verifies signatures, in minisign's format.

use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use minisign::{KeyAlgorithm, KeyPair, SignatureBox};
use serde::{Deserialize, Serialize};
use varco::internal::{SIGNATURE_SUFFIX, Trust};
use varco::registry::PolicyArtifact;

use super::files::{PolicyFile, read_policy, write_file_atomically};
use crate::global_options::GlobalOptions;
use crate::output;
use crate::signing_key::{KeyOptions, SigningKey};

#[derive(Args)]
pub struct Options {
    /// A .wasm file, or a project directory
    #[arg(default_value = ".")]
    policy: PathBuf,
    #[command(flatten)]
    key: KeyOptions,
}

pub fn get_signature_path(policy_path: &Path) -> PathBuf {
    policy_path.with_added_extension(SIGNATURE_SUFFIX.trim_start_matches('.'))
}

/// Writes a new secret key to `path`, and prints the public key.
pub fn generate_key(global: &GlobalOptions, path: &Path) -> Result<()> {
    let key_pair = KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519)?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    let mut file = file.with_context(|| format!("cannot create {}", path.display()))?;
    let secret_key = key_pair.sk.to_box(Some("a secret key that signs Varco policies"))?;
    file.write_all(&secret_key.to_bytes())?;
    let public_key = key_pair.pk.to_base64();
    if global.json {
        output::print_json_line(&serde_json::json!({"created": path, "public_key": public_key}))?;
    } else {
        let path = path.display();
        eprintln!("Wrote the secret key to {path}. To trust it, add this to varco.toml:");
        writeln!(std::io::stdout(), "\n[trust]\nkeys = [\"{public_key}\"]")?;
    }
    Ok(())
}

/// Returns the path of the signature file.
pub fn sign_policy(options: Options) -> Result<PathBuf> {
    let key = SigningKey::read(&options.key)?;
    let PolicyFile { bytes, path } = read_policy(&options.policy)?;
    let policy_path = path.context("a stock policy is built in, and needs no signature")?;
    let signature_path = get_signature_path(&policy_path);
    write_file_atomically(&signature_path, key.sign_bytes(&bytes)?.as_bytes())?;
    Ok(signature_path)
}

#[derive(Serialize)]
pub struct SignatureStatus {
    /// The unverified key id in the signature file.
    key_id: String,
    /// The key in `[trust]` that verified the signature.
    trusted_key: Option<String>,
    /// The reason why verification failed.
    #[serde(rename = "problem")]
    error: Option<String>,
}

/// Returns `None` if the policy at `policy_path` has no signature file.
pub fn read_signature(policy_path: &Path) -> Result<Option<Vec<u8>>> {
    let path = get_signature_path(policy_path);
    let result = path.exists().then(|| fs::read(&path)).transpose();
    result.with_context(|| format!("cannot read {}", path.display()))
}

/// Verifies the signature of `policy`. Returns `None` if it has none.
pub fn check_signature(
    config_path: &Path,
    policy: &PolicyArtifact,
) -> Result<Option<SignatureStatus>> {
    let Some(signature) = &policy.signature else { return Ok(None) };
    let signature = SignatureBox::from_string(&String::from_utf8_lossy(signature))
        .context("the policy's .minisig signature is malformed")?;
    let key_id = signature.keynum().iter().rev().map(|byte| format!("{byte:02X}")).collect();
    let result = verify_signature(config_path, &policy.wasm, &signature);
    let error = result.as_ref().err().map(ToString::to_string);
    Ok(Some(SignatureStatus { key_id, trusted_key: result.ok(), error }))
}

/// Returns the key in the configuration's `[trust]` table that verifies `signature`.
fn verify_signature(config_path: &Path, bytes: &[u8], signature: &SignatureBox) -> Result<String> {
    #[derive(Deserialize)]
    struct Config {
        trust: Option<Trust>,
    }
    let file_name = config_path.display();
    let text = fs::read_to_string(config_path).unwrap_or_default();
    let Config { trust } =
        toml::from_str(&text).map_err(|error| anyhow!("{file_name}: {}", error.message()))?;
    let trust = trust.with_context(|| format!("{file_name} has no [trust] table"))?;
    trust.verify_signature(bytes, &signature.to_bytes()).map(String::from)
}

impl fmt::Display for SignatureStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            None => write!(formatter, "key {}, trusted and verified", self.key_id),
            Some(error) => write!(formatter, "claims key {}, unverified: {error}", self.key_id),
        }
    }
}
