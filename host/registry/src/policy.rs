//! One policy as an artifact, in the layout of the CNCF's Wasm OCI artifacts.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use oci_client::manifest::{OciDescriptor, WASM_LAYER_MEDIA_TYPE};
use serde_json::json;
use varco::internal::SIGNATURE_SUFFIX;
use varco::internal::limits::MAX_WASM_BYTES;
use varco::registry::{PolicyArtifact, list_policy_interfaces};

use crate::artifact::{
    Blobs, Manifest, WASM_MEDIA_TYPE, add_blob, get_blob, get_file_name, validate_size,
};
use crate::reference::Reference;
use crate::repository::Repository;

const CONFIG_MEDIA_TYPE: &str = "application/vnd.wasm.config.v0+json";
const MAX_SIGNATURE_BYTES: usize = 16 << 10;

/// The layers of a manifest that make up a policy.
pub struct PolicyLayers<'a> {
    manifest: &'a Manifest,
    wasm: &'a OciDescriptor,
    /// The second file of `oras push NAME.wasm NAME.wasm.minisig`.
    signature: Option<&'a OciDescriptor>,
}

impl<'a> PolicyLayers<'a> {
    /// Also accepts the layer type of Kubewarden, and a `.wasm` file with `oras`'s default type.
    pub fn from_manifest(manifest: &'a Manifest) -> Result<Self> {
        let layers = &manifest.content.layers;
        let is_wasm = |layer: &&OciDescriptor| {
            [WASM_MEDIA_TYPE, WASM_LAYER_MEDIA_TYPE].contains(&layer.media_type.as_str())
                || get_file_name(layer).ends_with(".wasm")
        };
        let wasm_layers: Vec<_> = layers.iter().filter(is_wasm).collect();
        let [wasm] = wasm_layers[..] else {
            bail!("the artifact is not a policy: it has {} WebAssembly layers", wasm_layers.len());
        };
        let signature =
            layers.iter().find(|layer| get_file_name(layer).ends_with(SIGNATURE_SUFFIX));
        validate_size("the policy", [wasm], MAX_WASM_BYTES)?;
        validate_size("the signature", signature, MAX_SIGNATURE_BYTES)?;
        Ok(Self { manifest, wasm, signature })
    }

    pub fn iter_descriptors(&self) -> impl Iterator<Item = &'a OciDescriptor> {
        self.signature.into_iter().chain([self.wasm])
    }

    pub async fn pull_blobs(&self, repository: &mut Repository) -> Result<Blobs> {
        let mut blobs = Blobs::new();
        for descriptor in self.iter_descriptors() {
            blobs.insert(descriptor.digest.clone(), repository.pull_blob(descriptor).await?);
        }
        Ok(blobs)
    }

    pub fn assemble_policy(&self, blobs: &Blobs) -> Result<PolicyArtifact> {
        let signature = match self.signature {
            Some(layer) => Some(get_blob(blobs, layer)?.to_vec()),
            None => self.manifest.get_signature().map(Into::into),
        };
        Ok(PolicyArtifact { wasm: get_blob(blobs, self.wasm)?.to_vec(), signature })
    }
}

/// Downloads the policy at `reference`, and returns it with a reference to its digest. It does not
/// verify the signature.
///
/// # Errors
///
/// Returns an error if a request fails, or the artifact is corrupt, too large or not a policy.
pub async fn pull_policy(reference: &Reference) -> Result<(PolicyArtifact, Reference)> {
    let pull = async {
        let mut repository = Repository::new(reference)?;
        let manifest = repository.pull_manifest(reference.version()).await?;
        let layers = PolicyLayers::from_manifest(&manifest)?;
        let policy = layers.assemble_policy(&layers.pull_blobs(&mut repository).await?)?;
        anyhow::Ok((policy, reference.with_version(&manifest.digest)?))
    };
    pull.await.with_context(|| format!("cannot pull {reference}"))
}

/// Uploads `policy` to the tag of `reference`, and returns a reference to its digest. Other clients
/// save it as `file_name`.
///
/// # Errors
///
/// Returns an error if `policy` is not a valid policy, `reference` has no tag, or a request fails.
pub async fn push_policy(
    reference: &Reference,
    file_name: &str,
    policy: &PolicyArtifact,
) -> Result<Reference> {
    let tag = reference.require_tag()?;
    let (imports, exports) = list_policy_interfaces(&policy.wasm)?;
    let mut blobs = Blobs::new();
    let layer = add_blob(&mut blobs, WASM_MEDIA_TYPE, Some(file_name), policy.wasm[..].into());
    validate_size("the policy", [&layer], MAX_WASM_BYTES)?;
    let config = serde_json::to_vec(&json!({
        "created": Timestamp::now(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer.digest],
        "component": {"imports": imports, "exports": exports},
    }))?;
    let config = add_blob(&mut blobs, CONFIG_MEDIA_TYPE, None, config.into());
    let signature = policy.signature.as_deref().map(String::from_utf8_lossy);
    ensure!(
        signature.as_ref().is_none_or(|text| text.len() <= MAX_SIGNATURE_BYTES),
        "the signature exceeds {MAX_SIGNATURE_BYTES} bytes"
    );
    let manifest = Manifest::new(None, config, vec![layer], signature.as_deref())?;
    let result = Repository::new(reference)?.push_artifact(&manifest, &blobs, &[tag]).await;
    result.with_context(|| format!("cannot push {reference}"))?;
    reference.with_version(&manifest.digest)
}
