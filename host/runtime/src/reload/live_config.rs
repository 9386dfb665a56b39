//! The handle that owns the active configuration and its reload task.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::active_version::{ActiveVersion, Loader, StatusReceiver};
use super::debounce::{BundleRequest, Reloader};
use crate::config::{Bundle, LoadError, Source};
use crate::load::resolve_engine;
use crate::sandbox::Engine;

/// The active version of a configuration, which a reload replaces atomically.
pub struct LiveConfig<L: Loader> {
    active: Arc<ActiveVersion<L>>,
    /// `None` if the source is unwatched.
    reload_task: Mutex<Option<ReloadTask>>,
}

struct ReloadTask {
    /// Holds one task, and aborts it on drop.
    _task: JoinSet<()>,
    bundle_sender: mpsc::Sender<BundleRequest>,
}

impl<L: Loader> LiveConfig<L> {
    /// Loads `source`, and reloads it on each change if it is watched. If `engine` is `None`, the
    /// process-wide engine is used.
    ///
    /// # Errors
    ///
    /// Returns the error of the first load.
    pub async fn load(
        engine: Option<Engine>,
        source: Source,
        loader: L,
    ) -> Result<Self, LoadError> {
        let engine = resolve_engine(engine, &source)?;
        let (active, files) = ActiveVersion::load_first(engine, &source, loader).await?;
        let live = Self { active: Arc::new(active), reload_task: Mutex::default() };
        let reloader = Reloader::watch_source(live.active.clone(), source, files).await;
        live.replace_reload_task(reloader);
        Ok(live)
    }

    /// Loads `source`, and makes it the active source.
    ///
    /// # Errors
    ///
    /// Returns the load's error. The previous source then stays active and watched.
    pub async fn replace(&self, source: Source) -> Result<(), LoadError> {
        let _update_guard = self.active.update_lock.lock().await;
        let (candidate, files) = self.active.load_candidate(&source).await;
        let reloader = Reloader::watch_source(self.active.clone(), source, files).await;
        // There is no `await` below, so cancellation cannot separate these two steps.
        self.active.commit_candidate(candidate)?;
        self.replace_reload_task(reloader);
        Ok(())
    }

    /// Loads the active source with `bundle` in place of its current one.
    ///
    /// # Errors
    ///
    /// Returns the load's error, which the status does not show, or an error if the source is
    /// unwatched. The previous bundle then stays active.
    pub async fn replace_bundle(&self, bundle: Bundle) -> Result<(), LoadError> {
        let error =
            LoadError::from_cause(&bundle.info.reference, "the source is not being watched");
        let bundle_sender = self.reload_task.lock().as_ref().map(|task| task.bundle_sender.clone());
        let (result_sender, result_receiver) = oneshot::channel();
        let request = (bundle, result_sender);
        // If the task has ended, the request is dropped, which closes `result_receiver`.
        _ = bundle_sender.ok_or_else(|| error.clone())?.send(request).await;
        result_receiver.await.unwrap_or(Err(error))
    }

    /// Sets or clears the error that the status shows while the source itself has none.
    pub fn set_bundle_error(&self, error: Option<LoadError>) {
        self.active.set_bundle_error(error);
    }

    fn replace_reload_task(&self, reloader: Option<Reloader<L>>) {
        *self.reload_task.lock() = reloader.map(|reloader| {
            let (bundle_sender, bundle_requests) = mpsc::channel(1);
            let mut task = JoinSet::new();
            task.spawn(reloader.run_loop(bundle_requests));
            ReloadTask { _task: task, bundle_sender }
        });
    }

    /// The active version.
    pub fn current(&self) -> Arc<L::Config> {
        self.active.config.load_full()
    }

    /// A receiver of the status, which changes with each new version and each new load error.
    pub fn status(&self) -> StatusReceiver {
        self.active.status.subscribe()
    }
}
