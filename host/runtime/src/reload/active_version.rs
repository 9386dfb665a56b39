//! The active version of a configuration, and the steps that load and activate a new one.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::{Mutex, watch};

use crate::chain::PolicySet;
use crate::config::{FileFingerprints, LoadError, Source};
use crate::load::{LoadContext, load_and_track_files};
use crate::sandbox::Engine;

/// The result of the most recent load.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The digest of the active policy set.
    pub digest: String,
    /// The error that rejected the latest version of the source, or else the error of the latest
    /// attempt to update its bundle.
    pub error: Option<LoadError>,
}

/// A Tokio watch channel of the [`Status`].
pub type StatusReceiver = watch::Receiver<Status>;

/// Builds each version of a configuration. A version is swapped in only if both steps succeed.
pub trait Loader: Send + Sync + 'static {
    /// A policy set, with all else that is built from the same `varco.toml`.
    type Config: AsRef<PolicySet> + Send + Sync + 'static;

    /// The result of the first step.
    type Candidate: Send + 'static;

    /// The first step, which may block the thread.
    ///
    /// # Errors
    ///
    /// Returns an error if the configuration is invalid.
    fn load(&self, context: &mut LoadContext) -> Result<Self::Candidate, LoadError>;

    /// The second step, for network I/O. `previous` is the active version, or `None` on the first
    /// load.
    ///
    /// # Errors
    ///
    /// Returns an error if the configuration is invalid, or a service that it needs is unavailable.
    fn finish_load(
        &self,
        candidate: Self::Candidate,
        previous: Option<Arc<Self::Config>>,
    ) -> impl Future<Output = Result<Self::Config, LoadError>> + Send;

    /// Called when `config` replaces the active version. It must not read the [`Status`], which is
    /// locked.
    fn on_reload(&self, config: &Self::Config);
}

/// The two sources of [`Status::error`]. A success of one does not clear the error of the other.
#[derive(Default)]
struct StatusErrors {
    load: Option<LoadError>,
    bundle: Option<LoadError>,
}

/// The state that a `LiveConfig` shares with its reload task.
pub struct ActiveVersion<L: Loader> {
    pub engine: Engine,
    loader: Arc<L>,
    pub config: ArcSwap<L::Config>,
    pub status: watch::Sender<Status>,
    errors: parking_lot::Mutex<StatusErrors>,
    /// Serializes replacements and reloads.
    pub update_lock: Mutex<()>,
}

impl<L: Loader> ActiveVersion<L> {
    /// Loads the first version. Also returns the files that it read.
    pub async fn load_first(
        engine: Engine,
        source: &Source,
        loader: L,
    ) -> Result<(Self, FileFingerprints), LoadError> {
        let loader = Arc::new(loader);
        let (result, files) = load_version(&engine, source, &loader, None).await;
        let config = result?;
        let status = Status { digest: config.as_ref().digest.clone(), error: None };
        let active = Self {
            engine,
            loader,
            config: ArcSwap::from_pointee(config),
            status: watch::Sender::new(status),
            errors: parking_lot::Mutex::default(),
            update_lock: Mutex::new(()),
        };
        Ok((active, files))
    }

    /// Loads a new version without activating it.
    pub async fn load_candidate(
        &self,
        source: &Source,
    ) -> (Result<L::Config, LoadError>, FileFingerprints) {
        load_version(&self.engine, source, &self.loader, Some(self.config.load_full())).await
    }

    /// Activates `candidate` if it loaded, and publishes the status in either case.
    pub fn commit_candidate(
        &self,
        candidate: Result<L::Config, LoadError>,
    ) -> Result<(), LoadError> {
        let mut result = Ok(());
        self.update_status(|errors| {
            // The swap is inside the status's lock, so a reader that holds it sees a matching pair.
            result = candidate.map(|config| self.activate_config(config));
            errors.load = result.clone().err();
        });
        result
    }

    /// Activates `config`, which has a new bundle.
    pub fn commit_bundle(&self, config: L::Config) {
        self.update_status(|errors| {
            self.activate_config(config);
            *errors = StatusErrors::default();
        });
    }

    pub fn set_bundle_error(&self, error: Option<LoadError>) {
        self.update_status(|errors| errors.bundle = error);
    }

    /// Calls `update` with the status locked. Publishes and logs the status if it has changed.
    fn update_status(&self, update: impl FnOnce(&mut StatusErrors)) {
        self.status.send_if_modified(|status| {
            let mut errors = self.errors.lock();
            update(&mut errors);
            let new_status = Status {
                digest: L::Config::as_ref(&self.config.load()).digest.clone(),
                error: errors.load.clone().or_else(|| errors.bundle.clone()),
            };
            if *status == new_status {
                return false;
            }
            if status.digest != new_status.digest || new_status.error.is_none() {
                tracing::info!(digest = new_status.digest, "policies reloaded");
            }
            if let Some(error) = &new_status.error
                && status.error != new_status.error
            {
                tracing::error!("reload failed; the previous configuration stays active: {error}");
            }
            *status = new_status;
            true
        });
    }

    fn activate_config(&self, config: L::Config) {
        let config = Arc::new(config);
        let previous = self.config.swap(config.clone());
        log_removed_policies(L::Config::as_ref(&previous), L::Config::as_ref(&config));
        log_skipped_new_policies(L::Config::as_ref(&previous), L::Config::as_ref(&config));
        self.loader.on_reload(&config);
    }
}

fn log_removed_policies(previous: &PolicySet, current: &PolicySet) {
    for policy in &previous.policies {
        let name = &policy.info.name;
        let is_retained = current
            .policies
            .iter()
            .any(|other| other.info.name == *name && other.kind == policy.kind);
        if !is_retained {
            tracing::warn!("the reload removed policy `{name}`");
        }
    }
}

fn log_skipped_new_policies(previous: &PolicySet, current: &PolicySet) {
    for policy in &current.policies {
        let name = &policy.info.name;
        if policy.exempt_agents.is_empty() || previous.policies().any(|other| other.name == *name) {
            continue;
        }
        let agents: Vec<_> = policy
            .exempt_agents
            .iter()
            .map(|agent| agent.as_ref().map_or("[agent]".into(), |agent| format!("`{agent}`")))
            .collect();
        tracing::warn!(
            "the new policy `{name}` is not in the `policies` list of {}; set `required = true` to \
             apply it to every agent",
            agents.join(", ")
        );
    }
}

/// Runs both steps of `loader`. Also returns the files that it read, even after an error.
async fn load_version<L: Loader>(
    engine: &Engine,
    source: &Source,
    loader: &Arc<L>,
    previous: Option<Arc<L::Config>>,
) -> (Result<L::Config, LoadError>, FileFingerprints) {
    let blocking_loader = loader.clone();
    let (result, files) = load_and_track_files(engine.clone(), source.clone(), move |context| {
        blocking_loader.load(context)
    })
    .await;
    match result {
        Ok(candidate) => (loader.finish_load(candidate, previous).await, files),
        Err(error) => (Err(error), files),
    }
}
