//! The flags that keep the builder's paths out of a Rust policy, where panic messages would hold
//! them. The same source then gives the same bytes in any directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

/// The output of `cargo metadata`.
#[derive(Deserialize)]
pub struct CargoMetadata {
    workspace_root: PathBuf,
    target_directory: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    /// `None` for a path dependency.
    source: Option<String>,
    manifest_path: PathBuf,
}

/// Returns a `--remap-path-prefix` for each directory that has sources. `sysroot` is that of rustc,
/// and `rustc_version` is the output of `rustc -vV`.
pub fn list_remap_flags(
    metadata: &CargoMetadata,
    sysroot: &Path,
    rustc_version: &str,
) -> Result<Vec<String>> {
    // rustc applies the last prefix that matches, and this order puts a directory after its parents.
    let mut prefixes = BTreeMap::new();
    for Package { name, version, source, manifest_path } in &metadata.packages {
        let directory = manifest_path.parent().context("a manifest has no directory")?;
        let is_from_registry = source.as_ref().is_some_and(|source| !source.starts_with("git+"));
        // One prefix covers a registry, so that a new dependency does not rebuild the others.
        if is_from_registry && directory.ends_with(format!("{name}-{version}")) {
            prefixes.insert(directory.with_file_name(""), "/deps".to_owned());
        } else if source.is_some() || !directory.starts_with(&metadata.workspace_root) {
            prefixes.insert(directory.into(), format!("/deps/{name}-{version}"));
        }
    }
    prefixes.insert(metadata.workspace_root.clone(), ".".into());
    prefixes.insert(metadata.target_directory.clone(), "/target".into());
    // If `rust-src` is installed, rustc replaces the standard library's paths with local ones.
    if let Some(hash) = rustc_version.lines().find_map(|line| line.strip_prefix("commit-hash: ")) {
        prefixes.insert(sysroot.join("lib/rustlib/src/rust"), format!("/rustc/{hash}"));
    }
    let flags =
        prefixes.iter().map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()));
    Ok(flags.collect())
}
