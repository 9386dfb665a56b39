//! Resolves `use = "oci://…"`, with a copy on disk of each policy that a load has accepted.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Handle;
use varco::EngineOptions;
use varco::registry::{PolicyArtifact, PolicyRegistry};

use crate::artifact::{Blobs, Manifest};
use crate::directory::ArtifactDirectory;
use crate::policy::PolicyLayers;
use crate::reference::Reference;
use crate::repository::{Repository, run_with_timeout};

/// The timeout of a tag's resolution, if there is a cached policy to fall back to.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(3);

/// Pulls policies for [`GuardBuilder::registry`](varco::GuardBuilder::registry). If the registry
/// fails, a load uses the last accepted policy of the same reference, and logs a warning.
#[derive(Clone, Debug, Default)]
pub struct PolicyCache {
    /// The directory of the cache. Defaults to `registry` in [`EngineOptions::cache_dir`]'s default.
    pub directory: Option<PathBuf>,
    /// For how long a tag is not resolved again. By default each load resolves it. A cached
    /// reference by digest never causes a request.
    pub tag_ttl: Duration,
}

struct CachedPolicy {
    manifest_digest: String,
    policy: PolicyArtifact,
}

struct PulledPolicy {
    manifest: Manifest,
    blobs: Blobs,
    policy: PolicyArtifact,
}

impl PolicyRegistry for PolicyCache {
    fn pull_policy(
        &self,
        reference: &str,
        verify: &dyn Fn(&PolicyArtifact) -> Result<()>,
    ) -> Result<PolicyArtifact> {
        let parent = self
            .directory
            .clone()
            .or_else(|| Some(EngineOptions::default().cache_dir?.join("registry")));
        let directory = parent.map(|parent| ArtifactDirectory::new(&parent, reference));
        // A cached policy that `verify` now rejects is no fallback.
        let cached = directory.as_ref().and_then(read_cached_policy);
        let cached = cached.filter(|cached| verify(&cached.policy).is_ok());
        let (Some(cached), Some(directory)) = (cached, &directory) else {
            let pulled = Handle::try_current()?.block_on(pull_first_version(reference))?;
            return accept_policy(pulled, directory.as_ref(), verify);
        };
        // Hooks take this path. It avoids parsing `reference`, which compiles a large regex.
        let is_fresh = match reference.split_once('@') {
            Some((_, digest)) => digest == cached.manifest_digest,
            None => directory.get_age().is_some_and(|age| age < self.tag_ttl),
        };
        if is_fresh {
            return Ok(cached.policy);
        }
        match Handle::try_current()?.block_on(pull_new_version(reference, &cached)) {
            Ok(Some(pulled)) => return accept_policy(pulled, Some(directory), verify),
            Ok(None) => {}
            Err(error) => tracing::warn!("using the cached copy of {reference}: {error:#}"),
        }
        // Also after an error, so that a registry that is down does not delay each hook.
        _ = directory.reset_age();
        Ok(cached.policy)
    }
}

/// Returns `None` if the copy is missing or corrupt.
fn read_cached_policy(directory: &ArtifactDirectory) -> Option<CachedPolicy> {
    let manifest = directory.read_manifest().ok()??;
    let layers = PolicyLayers::from_manifest(&manifest).ok()?;
    let mut blobs = Blobs::new();
    for descriptor in layers.iter_descriptors() {
        blobs.insert(descriptor.digest.clone(), directory.read_blob(descriptor).ok()?);
    }
    let policy = layers.assemble_policy(&blobs).ok()?;
    Some(CachedPolicy { manifest_digest: manifest.digest, policy })
}

async fn pull_first_version(reference: &str) -> Result<PulledPolicy> {
    let reference: Reference = reference.parse()?;
    let mut repository = Repository::new(&reference)?;
    let manifest = repository.pull_manifest(reference.version()).await?;
    pull_layers(&mut repository, manifest).await
}

/// Returns `None` if `reference` still resolves to `cached`.
async fn pull_new_version(reference: &str, cached: &CachedPolicy) -> Result<Option<PulledPolicy>> {
    let reference: Reference = reference.parse()?;
    let mut repository = Repository::new(&reference)?;
    let manifest =
        run_with_timeout(REFRESH_TIMEOUT, repository.pull_manifest(reference.version())).await?;
    if manifest.digest == cached.manifest_digest {
        return Ok(None);
    }
    pull_layers(&mut repository, manifest).await.map(Some)
}

async fn pull_layers(repository: &mut Repository, manifest: Manifest) -> Result<PulledPolicy> {
    let layers = PolicyLayers::from_manifest(&manifest)?;
    let blobs = layers.pull_blobs(repository).await?;
    let policy = layers.assemble_policy(&blobs)?;
    Ok(PulledPolicy { manifest, blobs, policy })
}

/// Only a verified policy replaces the cached one.
fn accept_policy(
    PulledPolicy { manifest, blobs, policy }: PulledPolicy,
    directory: Option<&ArtifactDirectory>,
    verify: &dyn Fn(&PolicyArtifact) -> Result<()>,
) -> Result<PolicyArtifact> {
    verify(&policy)?;
    if let Some(directory) = directory
        && let Err(error) =
            directory.acquire_lock().and_then(|lock| lock.write_artifact(&manifest, &blobs))
    {
        tracing::warn!("cannot cache a policy in {}: {error:#}", directory.path().display());
    }
    Ok(policy)
}
