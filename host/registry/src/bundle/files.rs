//! Collects the files that a bundle's configuration names.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use varco::internal::Trust;
use varco::registry::{
    BUNDLE_CONFIG_FILE, BundleInput, REFERENCE_PREFIX, list_bundle_inputs, normalize_bundle_path,
};

use super::format::MAX_BUNDLE_BYTES;
use crate::policy::pull_policy;
use crate::reference::Reference;

/// The contents of a bundle's files, by name.
pub type BundleFiles = BTreeMap<String, Arc<[u8]>>;

/// Reads the bundle configuration at `path`, its `.wasm` files and its case files, and pulls its
/// `oci://` policies. It blocks the thread while it reads a file.
///
/// # Errors
///
/// Returns an error if the configuration has a key other than `policy` and `cases`, if a file is
/// unreadable or outside its directory, or if a pulled policy is neither pinned nor signed by a key
/// of `trust`.
pub async fn collect_bundle_files(path: &Path, trust: &Trust) -> Result<BundleFiles> {
    let config = read_file(path, MAX_BUNDLE_BYTES)?;
    let inputs = list_bundle_inputs(&path.display().to_string(), &config)?;
    let directory = std::path::absolute(path)?.with_file_name("").canonicalize()?;
    let mut total_bytes = config.len();
    let mut files = BundleFiles::from([(BUNDLE_CONFIG_FILE.into(), config.into())]);
    for input in inputs {
        let name = normalize_bundle_path(&input.source)?;
        ensure!(name != BUNDLE_CONFIG_FILE, "`{name}` is the name of a bundle's configuration");
        if files.contains_key(&name) {
            continue;
        }
        let bytes = if input.source.starts_with(REFERENCE_PREFIX) {
            pull_verified_policy(&input, trust).await?
        } else {
            read_contained_file(&directory, &name, MAX_BUNDLE_BYTES.saturating_sub(total_bytes))?
        };
        total_bytes += bytes.len();
        files.insert(name, bytes.into());
    }
    Ok(files)
}

/// The bundle's signature will cover these bytes, so a tag alone must not determine them.
async fn pull_verified_policy(input: &BundleInput, trust: &Trust) -> Result<Vec<u8>> {
    let reference: Reference = input.source.parse()?;
    let (policy, _) = pull_policy(&reference).await?;
    if reference.tag().is_some() && !input.has_sha256 {
        policy.verify_signature(trust).with_context(|| {
            format!("{reference} needs a trusted signature, a digest or `sha256` to be bundled")
        })?;
    }
    Ok(policy.wasm)
}

fn read_contained_file(directory: &Path, name: &str, max_bytes: usize) -> Result<Vec<u8>> {
    let path =
        directory.join(name).canonicalize().with_context(|| format!("cannot read {name}"))?;
    ensure!(path.starts_with(directory), "`{name}` links to a file outside the bundle's directory");
    read_file(&path, max_bytes)
}

fn read_file(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let describe_error = || format!("cannot read {}", path.display());
    let metadata = std::fs::metadata(path).with_context(describe_error)?;
    ensure!(metadata.is_file(), "{} is not a regular file", path.display());
    ensure!(
        metadata.len() <= max_bytes as u64,
        "with {}, the bundle exceeds {MAX_BUNDLE_BYTES} bytes",
        path.display()
    );
    std::fs::read(path).with_context(describe_error)
}
