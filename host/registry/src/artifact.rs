//! Manifests and content-addressed blobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use oci_client::annotations::ORG_OPENCONTAINERS_IMAGE_TITLE;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use sha2::{Digest, Sha256};

pub const DIGEST_PREFIX: &str = "sha256:";
pub const WASM_MEDIA_TYPE: &str = "application/wasm";
/// The manifest annotation whose value is a signature in minisign's format. The standard Wasm
/// layout allows no second layer.
const SIGNATURE_ANNOTATION: &str = "varco.signature";

/// Blobs by digest.
pub type Blobs = BTreeMap<String, Arc<[u8]>>;

#[derive(Clone)]
pub struct Manifest {
    pub bytes: Vec<u8>,
    /// The digest of `bytes`.
    pub digest: String,
    pub content: OciImageManifest,
}

impl Manifest {
    pub fn new(
        artifact_type: Option<&str>,
        config: OciDescriptor,
        layers: Vec<OciDescriptor>,
        signature: Option<&str>,
    ) -> Result<Self> {
        let annotations = signature.map(|text| [(SIGNATURE_ANNOTATION.into(), text.into())].into());
        Self::parse(serde_json::to_vec(&OciImageManifest {
            media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
            artifact_type: artifact_type.map(Into::into),
            config,
            layers,
            annotations,
            ..OciImageManifest::default()
        })?)
    }

    /// Validates each digest, because digests become parts of URLs and file names.
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        let content: OciImageManifest = serde_json::from_slice(&bytes)
            .ok()
            .context("the manifest is not an OCI image manifest")?;
        for descriptor in content.layers.iter().chain([&content.config]) {
            validate_digest(&descriptor.digest).context("the manifest is invalid")?;
        }
        Ok(Self { digest: compute_digest(&bytes), bytes, content })
    }

    pub fn get_signature(&self) -> Option<&str> {
        self.content.annotations.as_ref()?.get(SIGNATURE_ANNOTATION).map(String::as_str)
    }
}

pub fn compute_digest(bytes: &[u8]) -> String {
    format!("{DIGEST_PREFIX}{}", hex::encode(Sha256::digest(bytes)))
}

pub fn validate_digest(digest: &str) -> Result<()> {
    let digits = digest.strip_prefix(DIGEST_PREFIX).unwrap_or_default();
    ensure!(
        digits.len() == 64 && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')),
        "a digest must be `sha256:` and 64 lower-case hexadecimal digits"
    );
    Ok(())
}

/// Adds `bytes` to `blobs`, and returns their descriptor. `oras pull` writes them to `file_name`.
pub fn add_blob(
    blobs: &mut Blobs,
    media_type: &str,
    file_name: Option<&str>,
    bytes: Arc<[u8]>,
) -> OciDescriptor {
    let descriptor = OciDescriptor {
        media_type: media_type.into(),
        digest: compute_digest(&bytes),
        size: bytes.len() as i64,
        annotations: file_name
            .map(|name| [(ORG_OPENCONTAINERS_IMAGE_TITLE.into(), name.into())].into()),
        ..OciDescriptor::default()
    };
    blobs.insert(descriptor.digest.clone(), bytes);
    descriptor
}

pub fn get_blob<'a>(blobs: &'a Blobs, descriptor: &OciDescriptor) -> Result<&'a Arc<[u8]>> {
    blobs.get(&descriptor.digest).with_context(|| format!("blob {} is missing", descriptor.digest))
}

/// Returns an empty string if `layer` has no file name.
pub fn get_file_name(layer: &OciDescriptor) -> &str {
    let annotations = layer.annotations.as_ref();
    annotations.and_then(|map| map.get(ORG_OPENCONTAINERS_IMAGE_TITLE)).map_or("", String::as_str)
}

/// Checks the declared total size of `descriptors`, before any of them is downloaded.
pub fn validate_size<'a>(
    subject: &str,
    descriptors: impl IntoIterator<Item = &'a OciDescriptor>,
    max_bytes: usize,
) -> Result<()> {
    let mut total_bytes: usize = 0;
    for descriptor in descriptors {
        let size = usize::try_from(descriptor.size).ok().context("a blob's size is negative")?;
        total_bytes = total_bytes.saturating_add(size);
    }
    ensure!(total_bytes <= max_bytes, "{subject} has {total_bytes} bytes (limit {max_bytes})");
    Ok(())
}
