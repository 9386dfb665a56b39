//! Keeps a guard on the newest valid bundle of a tag.

use std::time::Duration;

use anyhow::{Context, Error, Result};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use varco::internal::Trust;
use varco::registry::{Bundle, NodeSettings};
use varco::{Guard, GuardBuilder, LoadError, Source};

use super::format::SignedManifest;
use super::storage::BundleStorage;
use crate::artifact::{Blobs, Manifest};
use crate::reference::Reference;
use crate::repository::Repository;

/// The minimum delay before a bundle is tried again after a transient error.
const TRANSIENT_RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// The same after any other error, whose cause may be on the node, such as a missing local model.
const RETRY_INTERVAL: Duration = Duration::from_secs(600);

/// Polls a bundle's tag, and swaps each new valid bundle into a guard.
pub struct BundleFollower {
    source: Source,
    reference: Reference,
    repository: Repository,
    storage: BundleStorage,
    poll_interval: Duration,
    /// The newest bundle that the node has activated, in this process or an earlier one.
    accepted: Option<SignedManifest>,
    /// The files of the active bundle, until they are on disk.
    unsaved_blobs: Option<Blobs>,
    rejection: Option<Rejection>,
}

/// Prevents a download and a load at each poll, while the tag has a bundle that cannot be activated.
struct Rejection {
    /// The manifest's digest, the digest of the node's `varco.toml`, and that of its active set.
    inputs: [String; 3],
    /// The time of the next attempt, unless `inputs` change earlier.
    retry_at: Instant,
    error: LoadError,
}

/// Downloads the bundle at `reference`, and verifies it with the `[trust]` table of `source`. It
/// neither reads nor changes a node's saved bundle.
///
/// # Errors
///
/// Returns an error if a request fails, or the bundle is not signed for `reference` by a trusted key.
pub async fn pull_bundle(source: &Source, reference: Reference) -> Result<Bundle> {
    let settings = read_node_settings(source).await?;
    let pull = async {
        let mut follower = BundleFollower::new(source.clone(), reference.clone(), &settings)?;
        let manifest = follower.pull_manifest().await?;
        let signed = follower.verify_manifest(manifest, &settings.trust).await?;
        let blobs = follower.pull_missing_blobs(&signed, signed.create_blobs()).await?;
        signed.assemble_bundle(&reference, &blobs)
    };
    pull.await.with_context(|| format!("cannot pull {reference}"))
}

impl BundleFollower {
    /// Loads the watched file `source` with the bundle that is saved on disk, and makes no request.
    /// If there is no usable one, pulls the bundle at `reference`.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` has no `[trust]` table, if neither bundle can be loaded, or if
    /// the pulled one cannot be saved.
    pub async fn load_guard(
        builder: &GuardBuilder,
        source: Source,
        reference: Reference,
    ) -> Result<(Guard, Self)> {
        let settings = read_node_settings(&source).await?;
        let mut follower = Self::new(source, reference, &settings)?;
        match follower.load_saved_bundle(builder, &settings.trust).await {
            Ok(Some(guard)) => return Ok((guard, follower)),
            Ok(None) => {}
            Err(error) => {
                let path = follower.storage.path().display();
                tracing::warn!("cannot load the bundle that is saved in {path}: {error:#}");
            }
        }
        let result = follower.load_remote_bundle(builder, &settings.trust).await;
        let guard = result.map_err(|error| convert_error(&follower.reference, error))?;
        Ok((guard, follower))
    }

    /// Polls until the future is dropped. Each error goes to [`Guard::status`], and leaves the
    /// active bundle in place.
    pub async fn follow_tag(mut self, guard: Guard) {
        loop {
            let error = self.poll_registry(&guard).await.err();
            if error.is_none() && self.reference.tag().is_none() {
                return guard.set_bundle_error(None);
            }
            guard.set_bundle_error(error.map(|error| convert_error(&self.reference, error)));
            sleep(self.poll_interval).await;
        }
    }

    fn new(source: Source, reference: Reference, settings: &NodeSettings) -> Result<Self> {
        Ok(Self {
            repository: Repository::new(&reference)?,
            storage: BundleStorage::new(&settings.directory, &reference),
            poll_interval: settings.poll_interval,
            source,
            reference,
            accepted: None,
            unsaved_blobs: None,
            rejection: None,
        })
    }

    async fn load_saved_bundle(
        &mut self,
        builder: &GuardBuilder,
        trust: &Trust,
    ) -> Result<Option<Guard>> {
        let storage = self.storage.clone();
        let trust = trust.clone();
        let Some(signed) = spawn_blocking(move || storage.read_manifest(&trust)).await?? else {
            return Ok(None);
        };
        signed.validate_destination(&self.reference)?;
        // It prevents a replay even if its files are corrupt.
        self.accepted = Some(signed.clone());
        let bundle =
            signed.assemble_bundle(&self.reference, &self.read_saved_blobs(&signed).await?)?;
        Ok(Some(builder.load(self.source.clone().with_bundle(bundle)).await?))
    }

    async fn load_remote_bundle(&mut self, builder: &GuardBuilder, trust: &Trust) -> Result<Guard> {
        let manifest = self.pull_manifest().await?;
        let (signed, blobs) = self.pull_candidate(manifest, trust).await?;
        let bundle = signed.assemble_bundle(&self.reference, &blobs)?;
        let guard = builder.load(self.source.clone().with_bundle(bundle)).await?;
        self.accepted = Some(signed);
        self.unsaved_blobs = Some(blobs);
        self.save_accepted_bundle(trust).await?;
        Ok(guard)
    }

    async fn poll_registry(&mut self, guard: &Guard) -> Result<()> {
        let settings = read_node_settings(&self.source).await?;
        self.poll_interval = settings.poll_interval;
        let result = self.update_bundle(guard, &settings).await;
        let save_result = self.save_accepted_bundle(&settings.trust).await;
        result.and(save_result)
    }

    async fn update_bundle(&mut self, guard: &Guard, settings: &NodeSettings) -> Result<()> {
        let manifest = self.pull_manifest().await?;
        if self.accepted.as_ref().is_some_and(|active| active.manifest.digest == manifest.digest) {
            return Ok(());
        }
        let active_digest = guard.policy_set().digest.clone();
        let inputs = [manifest.digest.clone(), settings.config_digest.clone(), active_digest];
        if let Some(rejection) = &self.rejection
            && rejection.inputs == inputs
            && Instant::now() < rejection.retry_at
        {
            return Err(rejection.error.clone().into());
        }
        self.rejection = None;
        let Err(error) = self.activate_bundle(guard, manifest, &settings.trust).await else {
            return Ok(());
        };
        let error = convert_error(&self.reference, error);
        let delay = if error.is_transient { TRANSIENT_RETRY_INTERVAL } else { RETRY_INTERVAL };
        let retry_at = Instant::now() + delay;
        self.rejection = Some(Rejection { inputs, retry_at, error: error.clone() });
        Err(error.into())
    }

    async fn activate_bundle(
        &mut self,
        guard: &Guard,
        manifest: Manifest,
        trust: &Trust,
    ) -> Result<()> {
        let (signed, blobs) = self.pull_candidate(manifest, trust).await?;
        let result = guard.replace_bundle(signed.assemble_bundle(&self.reference, &blobs)?).await;
        result.map_err(|error| attribute_error(&self.reference, error))?;
        self.accepted = Some(signed);
        self.unsaved_blobs = Some(blobs);
        Ok(())
    }

    async fn pull_manifest(&mut self) -> Result<Manifest> {
        self.repository.pull_manifest(self.reference.version()).await
    }

    /// Downloads no file until the manifest is verified, and none that is already on disk.
    async fn pull_candidate(
        &mut self,
        manifest: Manifest,
        trust: &Trust,
    ) -> Result<(SignedManifest, Blobs)> {
        let signed = self.verify_manifest(manifest, trust).await?;
        let saved_blobs = self.read_saved_blobs(&signed).await?;
        let blobs = self.pull_missing_blobs(&signed, saved_blobs).await?;
        Ok((signed, blobs))
    }

    async fn verify_manifest(
        &mut self,
        manifest: Manifest,
        trust: &Trust,
    ) -> Result<SignedManifest> {
        let signed = SignedManifest::pull(&mut self.repository, manifest, trust).await?;
        signed.validate_destination(&self.reference)?;
        // A revoked key's timestamp is void: a stolen key could have signed one far in the future.
        if let Some(accepted) = self.accepted.as_ref().filter(|active| active.is_trusted_by(trust))
        {
            signed.reject_replay(accepted)?;
        }
        Ok(signed)
    }

    async fn read_saved_blobs(&self, signed: &SignedManifest) -> Result<Blobs> {
        let storage = self.storage.clone();
        let signed = signed.clone();
        Ok(spawn_blocking(move || storage.read_blobs(&signed)).await?)
    }

    async fn pull_missing_blobs(
        &mut self,
        signed: &SignedManifest,
        mut blobs: Blobs,
    ) -> Result<Blobs> {
        for layer in &signed.manifest.content.layers {
            if !blobs.contains_key(&layer.digest) {
                blobs.insert(layer.digest.clone(), self.repository.pull_blob(layer).await?);
            }
        }
        Ok(blobs)
    }

    async fn save_accepted_bundle(&mut self, trust: &Trust) -> Result<()> {
        let Some(blobs) = self.unsaved_blobs.clone() else { return Ok(()) };
        let Some(signed) = self.accepted.clone() else { return Ok(()) };
        let storage = self.storage.clone();
        let trust = trust.clone();
        spawn_blocking(move || storage.save_bundle(&signed, &blobs, &trust)).await??;
        self.unsaved_blobs = None;
        Ok(())
    }
}

async fn read_node_settings(source: &Source) -> Result<NodeSettings> {
    let source = source.clone();
    Ok(spawn_blocking(move || NodeSettings::read(source)).await??)
}

/// A failed case is an error of the node's file, although the new bundle is its cause.
fn attribute_error(reference: &Reference, error: LoadError) -> LoadError {
    let name = reference.to_string();
    if error.file == name {
        return error;
    }
    let mut attributed = LoadError::new(&name, format!("with {error}"));
    attributed.is_transient = error.is_transient;
    attributed
}

/// An error that is not from a load is transient, since the registry may serve other bytes later.
fn convert_error(reference: &Reference, error: Error) -> LoadError {
    error.downcast().unwrap_or_else(|error| {
        let mut error = LoadError::new(&reference.to_string(), format!("{error:#}"));
        error.is_transient = true;
        error
    })
}
