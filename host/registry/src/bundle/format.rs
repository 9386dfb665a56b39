//! A bundle as an artifact. Each file is a layer, and the config blob is a signed description that
//! lists their digests.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use oci_client::manifest::OciDescriptor;
use serde::{Deserialize, Serialize};
use varco::internal::Trust;
use varco::registry::{Bundle, BundleInfo, normalize_bundle_path};

use crate::artifact::{Blobs, Manifest, add_blob, get_blob, get_file_name, validate_size};
use crate::reference::Reference;
use crate::repository::Repository;

const ARTIFACT_TYPE: &str = "application/vnd.varco.bundle.v1";
const DESCRIPTION_MEDIA_TYPE: &str = "application/vnd.varco.bundle.config.v1+json";
const MAX_DESCRIPTION_BYTES: usize = 1 << 20;
pub const MAX_BUNDLE_BYTES: usize = 256 << 20;
const MAX_FILES: usize = 256;

/// The signed part of a bundle.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    /// The repository and the tag, so that a bundle for one fleet cannot be served to another. The
    /// host is omitted, so that a mirror can serve it.
    pub repository: String,
    pub tag: String,
    /// Increases with each publication to the tag. A node never accepts an earlier one.
    pub published_at: Timestamp,
    /// The manifest digest of the bundle that a rollback restores.
    pub previous: Option<String>,
    /// The digest of each file, by name.
    pub files: BTreeMap<String, String>,
}

/// A manifest whose layers a trusted key has signed.
#[derive(Clone)]
pub struct SignedManifest {
    pub manifest: Manifest,
    pub description: Description,
    pub description_bytes: Arc<[u8]>,
}

impl SignedManifest {
    pub fn sign(
        description: Description,
        layers: Vec<OciDescriptor>,
        sign: &dyn Fn(&[u8]) -> Result<String>,
    ) -> Result<Self> {
        validate_layers(&layers)?;
        let description_bytes: Arc<[u8]> = serde_json::to_vec(&description)?.into();
        let signature = sign(&description_bytes)?;
        let config =
            add_blob(&mut Blobs::new(), DESCRIPTION_MEDIA_TYPE, None, description_bytes.clone());
        let manifest = Manifest::new(Some(ARTIFACT_TYPE), config, layers, Some(&signature))?;
        Ok(Self { manifest, description, description_bytes })
    }

    /// Downloads the description of `manifest`, and verifies both.
    pub async fn pull(
        repository: &mut Repository,
        manifest: Manifest,
        trust: &Trust,
    ) -> Result<Self> {
        let config = &manifest.content.config;
        ensure!(config.media_type == DESCRIPTION_MEDIA_TYPE, "the artifact is not a bundle");
        validate_size("the bundle's description", [config], MAX_DESCRIPTION_BYTES)?;
        let description_bytes = repository.pull_blob(config).await?;
        Self::verify(manifest, description_bytes, trust)
    }

    pub fn verify(manifest: Manifest, description_bytes: Arc<[u8]>, trust: &Trust) -> Result<Self> {
        verify_signature(&manifest, &description_bytes, trust)?;
        let description: Description = serde_json::from_slice(&description_bytes)
            .ok()
            .context("the signed file is not a bundle's description")?;
        let layers = &manifest.content.layers;
        validate_layers(layers)?;
        ensure!(
            layers.len() == description.files.len()
                && list_file_digests(layers) == description.files,
            "the bundle's files have changed since it was signed"
        );
        Ok(Self { manifest, description, description_bytes })
    }

    pub fn is_trusted_by(&self, trust: &Trust) -> bool {
        verify_signature(&self.manifest, &self.description_bytes, trust).is_ok()
    }

    /// Checks that the bundle was published to the repository of `reference`, and to its tag if it
    /// has one.
    pub fn validate_destination(&self, reference: &Reference) -> Result<()> {
        let Description { repository, tag, .. } = &self.description;
        ensure!(
            repository == reference.name()
                && reference.tag().is_none_or(|expected| tag == expected),
            "the bundle was signed for `{repository}:{tag}`; push it again to use it here"
        );
        Ok(())
    }

    /// Checks that the bundle is `accepted` itself, or was published after it.
    pub fn reject_replay(&self, accepted: &Self) -> Result<()> {
        let published_at = self.description.published_at;
        let accepted_at = accepted.description.published_at;
        ensure!(
            published_at > accepted_at || self.description_bytes == accepted.description_bytes,
            "the bundle is older than the one that this node has accepted ({published_at} against \
             {accepted_at}); use `varco bundle rollback` to restore an earlier bundle"
        );
        Ok(())
    }

    /// Returns the blob of the description, and no file.
    pub fn create_blobs(&self) -> Blobs {
        [(self.manifest.content.config.digest.clone(), self.description_bytes.clone())].into()
    }

    pub fn assemble_bundle(&self, reference: &Reference, blobs: &Blobs) -> Result<Bundle> {
        let mut files = BTreeMap::new();
        for layer in &self.manifest.content.layers {
            files.insert(get_file_name(layer).into(), get_blob(blobs, layer)?.clone());
        }
        Ok(Bundle {
            info: BundleInfo {
                reference: reference.to_string(),
                digest: self.manifest.digest.clone(),
                published_at: self.description.published_at,
            },
            signed_bytes: self.description_bytes.clone(),
            signature: self.manifest.get_signature().unwrap_or_default().into(),
            files,
        })
    }
}

pub fn list_file_digests(layers: &[OciDescriptor]) -> BTreeMap<String, String> {
    layers.iter().map(|layer| (get_file_name(layer).into(), layer.digest.clone())).collect()
}

fn verify_signature(manifest: &Manifest, description_bytes: &[u8], trust: &Trust) -> Result<()> {
    let signature = manifest.get_signature().context("the bundle is not signed")?;
    let result = trust.verify_signature(description_bytes, signature.as_bytes());
    result.map(drop).context("the bundle's signature is invalid")
}

fn validate_layers(layers: &[OciDescriptor]) -> Result<()> {
    ensure!(layers.len() <= MAX_FILES, "the bundle has {} files (limit {MAX_FILES})", layers.len());
    for layer in layers {
        normalize_bundle_path(get_file_name(layer))?;
    }
    validate_size("the bundle", layers, MAX_BUNDLE_BYTES)
}
