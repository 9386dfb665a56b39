//! `varco policy push` and `varco policy pull`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use varco::registry::{PolicyArtifact, list_policy_interfaces};
use varco_registry::Reference;

use super::files::{PolicyFile, read_policy, write_file_atomically};
use super::sign::{SignatureStatus, check_signature, get_signature_path, read_signature};
use crate::global_options::GlobalOptions;
use crate::output;

#[derive(Args)]
pub struct PushOptions {
    /// A .wasm file or a project directory. The signature in FILE.minisig is pushed with it
    #[arg(value_name = "FILE")]
    policy: PathBuf,
    /// The destination, as oci://HOST/NAME:TAG
    reference: Reference,
}

#[derive(Args)]
pub struct PullOptions {
    /// The policy, as oci://HOST/NAME:TAG or oci://HOST/NAME@sha256:DIGEST
    reference: Reference,
    /// The output file. Defaults to the last segment of NAME, with .wasm
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn push_policy(global: &GlobalOptions, options: PushOptions) -> Result<()> {
    let PolicyFile { bytes, path } = read_policy(&options.policy)?;
    let path = path.context("a stock policy is built in, and needs no registry")?;
    let policy = PolicyArtifact { wasm: bytes, signature: read_signature(&path)? };
    let signer = check_signature(&global.config, &policy)?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let push = varco_registry::push_policy(&options.reference, &file_name, &policy);
    let pushed = output::with_spinner("pushing", push).await?;
    if global.json {
        output::print_json_line(&json!({"pushed": pushed.to_string(), "signer": signer}))?;
    } else {
        print_signer(signer);
        writeln!(std::io::stdout(), "{pushed}")?;
    }
    Ok(())
}

pub async fn pull_policy(global: &GlobalOptions, options: PullOptions) -> Result<()> {
    let pull = varco_registry::pull_policy(&options.reference);
    let (policy, pulled) = output::with_spinner("pulling", pull).await?;
    list_policy_interfaces(&policy.wasm).with_context(|| options.reference.to_string())?;
    let signer = check_signature(&global.config, &policy)?;
    let path = options.output.unwrap_or_else(|| {
        let last_segment = options.reference.name().rsplit('/').next().unwrap_or_default();
        format!("{}.wasm", last_segment.trim_end_matches(".wasm")).into()
    });
    write_policy(&path, &policy)?;
    if global.json {
        let result = json!({"created": path, "pulled": pulled.to_string(), "signer": signer});
        output::print_json_line(&result)?;
    } else {
        eprintln!("Wrote {} from {pulled}.", path.display());
        print_signer(signer);
    }
    Ok(())
}

fn print_signer(signer: Option<SignatureStatus>) {
    eprintln!("Signer: {}", signer.map_or("none (unsigned)".into(), |status| status.to_string()));
}

/// Removes the signature of an earlier version if `policy` has none.
fn write_policy(path: &Path, policy: &PolicyArtifact) -> Result<()> {
    write_file_atomically(path, &policy.wasm)?;
    let signature_path = get_signature_path(path);
    match &policy.signature {
        Some(signature) => write_file_atomically(&signature_path, signature),
        None if signature_path.exists() => Ok(std::fs::remove_file(signature_path)?),
        None => Ok(()),
    }
}
