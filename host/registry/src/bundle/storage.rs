//! The last bundle that a node accepted, on its disk.

use std::path::Path;

use anyhow::{Context, Result};
use varco::internal::Trust;

use super::format::SignedManifest;
use crate::artifact::Blobs;
use crate::directory::ArtifactDirectory;
use crate::reference::Reference;

/// All methods block the thread.
#[derive(Clone)]
pub struct BundleStorage(ArtifactDirectory);

impl BundleStorage {
    /// The host is not part of the key, so a change of mirror does not allow a replay.
    pub fn new(parent: &Path, reference: &Reference) -> Self {
        let key = format!("{} {}", reference.name(), reference.version());
        Self(ArtifactDirectory::new(parent, &key))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Returns `None` if no bundle has been saved.
    pub fn read_manifest(&self, trust: &Trust) -> Result<Option<SignedManifest>> {
        let Some(manifest) = self.0.read_manifest()? else { return Ok(None) };
        let description_bytes = self.0.read_blob(&manifest.content.config)?;
        SignedManifest::verify(manifest, description_bytes, trust).map(Some)
    }

    /// Returns those blobs of `signed` that are on disk and intact.
    pub fn read_blobs(&self, signed: &SignedManifest) -> Blobs {
        let mut blobs = signed.create_blobs();
        for layer in &signed.manifest.content.layers {
            if let Ok(bytes) = self.0.read_blob(layer) {
                blobs.insert(layer.digest.clone(), bytes);
            }
        }
        blobs
    }

    /// Does nothing if another process has saved a newer bundle.
    pub fn save_bundle(&self, signed: &SignedManifest, blobs: &Blobs, trust: &Trust) -> Result<()> {
        let save = || {
            let lock = self.0.acquire_lock()?;
            match self.read_manifest(trust) {
                Ok(Some(saved)) if signed.reject_replay(&saved).is_err() => Ok(()),
                _ => lock.write_artifact(&signed.manifest, blobs),
            }
        };
        save().with_context(|| {
            let path = self.path().display();
            format!("cannot save the bundle in {path}; set `directory` under [bundle]")
        })
    }
}
