//! The copy of one artifact on disk: its manifest, and blobs that are named after their digests.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use oci_client::manifest::OciDescriptor;

use crate::artifact::{Blobs, DIGEST_PREFIX, Manifest, compute_digest};

const MANIFEST_FILE: &str = "manifest.json";
const LOCK_FILE: &str = "lock";

/// Several processes may share one directory. All methods block the thread.
#[derive(Clone)]
pub struct ArtifactDirectory(PathBuf);

/// An exclusive lock on a directory, which a write requires.
pub struct DirectoryLock<'a> {
    directory: &'a ArtifactDirectory,
    _file: File,
}

impl ArtifactDirectory {
    /// Returns the subdirectory of `parent` for `key`, which may be any text.
    pub fn new(parent: &Path, key: &str) -> Self {
        Self(parent.join(get_blob_file_name(&compute_digest(key.as_bytes()))))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns `None` if no artifact has been written.
    pub fn read_manifest(&self) -> Result<Option<Manifest>> {
        match fs::read(self.0.join(MANIFEST_FILE)) {
            Ok(bytes) => Manifest::parse(bytes).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn read_blob(&self, descriptor: &OciDescriptor) -> Result<Arc<[u8]>> {
        let path = self.0.join(get_blob_file_name(&descriptor.digest));
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(compute_digest(&bytes) == descriptor.digest, "{} is corrupt", path.display());
        Ok(bytes.into())
    }

    /// Returns the time since the manifest was written or [`Self::reset_age`] was called.
    pub fn get_age(&self) -> Option<Duration> {
        fs::metadata(self.0.join(MANIFEST_FILE)).ok()?.modified().ok()?.elapsed().ok()
    }

    pub fn reset_age(&self) -> std::io::Result<()> {
        File::open(self.0.join(MANIFEST_FILE))?.set_modified(SystemTime::now())
    }

    /// Creates the directory if necessary, and waits for its lock.
    pub fn acquire_lock(&self) -> Result<DirectoryLock<'_>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let file = File::create(self.0.join(LOCK_FILE))?;
        file.lock()?;
        Ok(DirectoryLock { directory: self, _file: file })
    }
}

impl DirectoryLock<'_> {
    /// Replaces the artifact. The manifest is written last, so a crash leaves the previous artifact
    /// complete.
    pub fn write_artifact(&self, manifest: &Manifest, blobs: &Blobs) -> Result<()> {
        let mut retained_names = vec![MANIFEST_FILE, LOCK_FILE];
        for (digest, bytes) in blobs {
            let name = get_blob_file_name(digest);
            self.write_file(name, bytes)?;
            retained_names.push(name);
        }
        self.write_file(MANIFEST_FILE, &manifest.bytes)?;
        for entry in fs::read_dir(self.directory.path())? {
            let entry = entry?;
            if !retained_names.iter().any(|name| entry.file_name() == *name) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn write_file(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let directory = self.directory.path();
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(directory.join(name))?;
        Ok(File::open(directory)?.sync_all()?)
    }
}

fn get_blob_file_name(digest: &str) -> &str {
    digest.trim_start_matches(DIGEST_PREFIX)
}
