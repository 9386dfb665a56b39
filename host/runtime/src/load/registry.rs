//! The interface to the client that resolves `use = "oci://…"`.

use anyhow::{Context, Result};

use crate::config::Trust;
use crate::sandbox::{PolicyFile, list_imports_and_exports};

/// A policy as a registry stores it.
pub struct PolicyArtifact {
    /// The component.
    pub wasm: Vec<u8>,
    /// A signature of `wasm`, in minisign's format.
    pub signature: Option<Vec<u8>>,
}

impl PolicyArtifact {
    /// Returns the key of `trust` that signed the component.
    ///
    /// # Errors
    ///
    /// Returns an error if the signature is missing, or an error of [`Trust::verify_signature`].
    pub fn verify_signature<'a>(&self, trust: &'a Trust) -> Result<&'a str> {
        let signature = self.signature.as_ref().context(
            "[trust] requires a signature, and the artifact has none; run `varco policy sign` \
             before `varco policy push`",
        )?;
        trust.verify_signature(&self.wasm, signature)
    }
}

/// Pulls policies from OCI registries.
pub trait PolicyRegistry: Send + Sync {
    /// Returns the policy at `reference`. It is called on a blocking thread of a Tokio runtime. An
    /// implementation should cache only a policy that `verify` accepts; the caller verifies the
    /// result again.
    ///
    /// # Errors
    ///
    /// Returns an error if the policy is unavailable, or the error of `verify`.
    fn pull_policy(
        &self,
        reference: &str,
        verify: &dyn Fn(&PolicyArtifact) -> Result<()>,
    ) -> Result<PolicyArtifact>;
}

/// Marks a load error as transient: no file changes when a registry recovers or a tag moves.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the artifact")]
pub struct PullError;

/// Returns the import names and the export names of the policy `wasm`, without compiling it.
///
/// # Errors
///
/// Returns an error if `wasm` is not a policy that this host can run.
pub fn list_policy_interfaces(wasm: &[u8]) -> Result<(Vec<&str>, Vec<&str>)> {
    PolicyFile::parse("the policy", wasm.to_vec().into())?;
    list_imports_and_exports(wasm)
}
