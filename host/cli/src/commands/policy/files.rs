//! Reads and writes policy files.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use varco::internal::STOCK_POLICIES;

use super::project::Project;

pub struct PolicyFile {
    pub bytes: Vec<u8>,
    /// `None` for a stock policy.
    pub path: Option<PathBuf>,
}

/// Reads `policy`, which is a `.wasm` file, a project directory, or the name of a stock policy.
pub fn read_policy(policy: &Path) -> Result<PolicyFile> {
    if let Some((_, bytes)) = STOCK_POLICIES.iter().find(|(name, _)| policy.as_os_str() == *name)
        && !policy.exists()
    {
        return Ok(PolicyFile { bytes: bytes.to_vec(), path: None });
    }
    let path = if policy.is_dir() { Project::open(policy)?.get_wasm_path() } else { policy.into() };
    let bytes = std::fs::read(&path).with_context(|| {
        format!(
            "cannot read {}; `varco policy build` compiles a policy, and `varco policy list` \
             lists the stock policies",
            path.display()
        )
    })?;
    Ok(PolicyFile { bytes, path: Some(path) })
}

/// Replaces `path` by a rename, so that a running host never reads a partially written file.
pub fn write_file_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    let write_file = || {
        let directory = std::path::absolute(path)?.with_file_name("");
        let permissions = Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(directory)?;
        file.write_all(contents)?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    write_file().with_context(|| format!("cannot write {}", path.display()))
}
