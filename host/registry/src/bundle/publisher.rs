//! Signs and pushes bundles, and rolls a tag back.

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use oci_client::manifest::OciDescriptor;
use varco::internal::Trust;
use varco::registry::Bundle;

use super::files::BundleFiles;
use super::format::{Description, SignedManifest, list_file_digests};
use crate::artifact::{Blobs, WASM_MEDIA_TYPE, add_blob};
use crate::reference::Reference;
use crate::repository::{Repository, RequestError};

const FILE_MEDIA_TYPE: &str = "application/vnd.varco.bundle.file.v1";
/// The suffix of a history tag. It sorts in the order of publication.
const HISTORY_TAG_FORMAT: &str = "-%Y%m%dT%H%M%S.%3fZ";
/// The number of history tags that are tried in the search for the latest publication.
const MAX_HISTORY_CANDIDATES: usize = 16;

type SignFunction = Box<dyn Fn(&[u8]) -> Result<String> + Send + Sync>;

/// Publishes bundles to one tag. Each also gets a history tag, such as `prod-20270108T093000.000Z`,
/// which protects it from garbage collection and outlasts an overwrite of the tag.
pub struct BundlePublisher {
    reference: Reference,
    repository: Repository,
    trust: Trust,
    sign: SignFunction,
}

/// A signed bundle that is ready to be pushed.
pub struct Publication {
    signed: SignedManifest,
    blobs: Blobs,
    /// The manifest digest of the bundle that a rollback restores.
    pub restored_digest: Option<String>,
}

impl BundlePublisher {
    /// `sign` returns a signature in minisign's format. `trust` verifies the earlier bundles, so it
    /// must include the key of `sign`.
    ///
    /// # Errors
    ///
    /// Returns an error if `reference` has no tag.
    pub fn new(
        reference: Reference,
        trust: Trust,
        sign: impl Fn(&[u8]) -> Result<String> + Send + Sync + 'static,
    ) -> Result<Self> {
        reference.require_tag()?;
        let repository = Repository::new(&reference)?;
        Ok(Self { reference, repository, trust, sign: Box::new(sign) })
    }

    /// Signs `files` as the successor of the tag's latest bundle. Also returns them as a node would
    /// load them, for validation.
    ///
    /// # Errors
    ///
    /// Returns an error if a request fails, or `files` exceed a bundle's limits.
    pub async fn prepare_bundle(&mut self, files: BundleFiles) -> Result<(Publication, Bundle)> {
        let mut blobs = Blobs::new();
        let mut layers = Vec::new();
        for (name, bytes) in files {
            let media_type =
                if name.ends_with(".wasm") { WASM_MEDIA_TYPE } else { FILE_MEDIA_TYPE };
            layers.push(add_blob(&mut blobs, media_type, Some(&name), bytes));
        }
        let (latest, _is_tagged) = self.find_latest_publication().await?;
        let previous = latest.as_ref().map(|latest| latest.manifest.digest.clone());
        let signed = self.sign_layers(layers, previous, latest.as_ref())?;
        let bundle = signed.assemble_bundle(&self.reference, &blobs)?;
        blobs.append(&mut signed.create_blobs());
        Ok((Publication { signed, blobs, restored_digest: None }, bundle))
    }

    /// Signs the files of an earlier bundle with a new time. That bundle is `version`, a tag or a
    /// digest in the same repository, or else the one that the tag had before its last change.
    ///
    /// # Errors
    ///
    /// Returns an error if a request fails, or there is no such bundle with a trusted signature.
    pub async fn prepare_rollback(&mut self, version: Option<&str>) -> Result<Publication> {
        let (latest, is_tagged) = self.find_latest_publication().await?;
        let latest_digest = latest.as_ref().map(|latest| latest.manifest.digest.clone());
        let target_version = match (version, &latest) {
            (Some(version), _) => version.into(),
            (None, Some(latest)) if !is_tagged => latest.manifest.digest.clone(),
            (None, Some(latest)) => latest.description.previous.clone().with_context(|| {
                format!("{} has no earlier bundle; name one with --to", self.reference)
            })?,
            (None, None) => bail!("{} has no bundle with a trusted signature", self.reference),
        };
        let target_reference = self.reference.with_version(&target_version)?;
        let target = self.pull_signed_manifest(&target_reference).await;
        let target = target.with_context(|| format!("cannot restore {target_reference}"))?;
        target.validate_destination(&self.reference.with_version(&target.manifest.digest)?)?;
        // Repeated rollbacks go further back, and do not alternate between two bundles.
        let previous = if version.is_some() { latest_digest } else { target.description.previous };
        let signed = self.sign_layers(target.manifest.content.layers, previous, latest.as_ref())?;
        let blobs = signed.create_blobs();
        Ok(Publication { signed, blobs, restored_digest: Some(target.manifest.digest) })
    }

    /// Moves the tag to `publication`, and returns a reference to its digest.
    ///
    /// # Errors
    ///
    /// Returns an error if a request fails, or the tag is too long for a history tag.
    pub async fn push_publication(&mut self, publication: &Publication) -> Result<Reference> {
        let SignedManifest { manifest, description, .. } = &publication.signed;
        let suffix = description.published_at.strftime(HISTORY_TAG_FORMAT);
        let history_tag = format!("{}{suffix}", description.tag);
        self.reference.with_version(&history_tag).ok().context("the tag is too long")?;
        // The history tag is last, so that it never names a bundle that the tag did not have.
        let tags = [description.tag.as_str(), &history_tag];
        let result = self.repository.push_artifact(manifest, &publication.blobs, &tags).await;
        result.with_context(|| format!("cannot push {}", self.reference))?;
        self.reference.with_version(&manifest.digest)
    }

    /// The new time is after that of `latest` even if this machine's clock is behind.
    fn sign_layers(
        &self,
        layers: Vec<OciDescriptor>,
        previous: Option<String>,
        latest: Option<&SignedManifest>,
    ) -> Result<SignedManifest> {
        let mut published_at = Timestamp::from_millisecond(Timestamp::now().as_millisecond())?;
        if let Some(latest) = latest {
            let step = SignedDuration::from_millis(1);
            published_at = published_at.max(latest.description.published_at.checked_add(step)?);
        }
        let description = Description {
            repository: self.reference.name().into(),
            tag: self.reference.version().into(),
            published_at,
            previous,
            files: list_file_digests(&layers),
        };
        SignedManifest::sign(description, layers, &self.sign)
    }

    /// Returns the newest trusted bundle of the tag, and whether the tag still refers to it.
    async fn find_latest_publication(&mut self) -> Result<(Option<SignedManifest>, bool)> {
        let tag = self.reference.version().to_owned();
        let tagged = self.pull_if_trusted(&tag).await?;
        let tags = self.repository.list_tags().await?;
        let history_tags = tags.iter().rev().filter(|candidate| is_history_tag(candidate, &tag));
        for history_tag in history_tags.take(MAX_HISTORY_CANDIDATES) {
            let Some(newest) = self.pull_if_trusted(history_tag).await? else { continue };
            if tagged.as_ref().is_none_or(|tagged| tagged.reject_replay(&newest).is_err()) {
                return Ok((Some(newest), false));
            }
            break;
        }
        Ok((tagged, true))
    }

    /// Returns `None` unless `version` is a bundle that a trusted key signed for the tag.
    async fn pull_if_trusted(&mut self, version: &str) -> Result<Option<SignedManifest>> {
        match self.pull_signed_manifest(&self.reference.with_version(version)?).await {
            Ok(signed) => Ok(signed.validate_destination(&self.reference).ok().map(|()| signed)),
            Err(error) if error.is::<RequestError>() => Err(error),
            Err(_) => Ok(None),
        }
    }

    async fn pull_signed_manifest(&mut self, reference: &Reference) -> Result<SignedManifest> {
        let manifest = self.repository.pull_manifest(reference.version()).await?;
        SignedManifest::pull(&mut self.repository, manifest, &self.trust).await
    }
}

fn is_history_tag(candidate: &str, tag: &str) -> bool {
    let suffix = candidate.strip_prefix(tag).unwrap_or_default();
    jiff::fmt::strtime::parse(HISTORY_TAG_FORMAT, suffix).is_ok()
}
