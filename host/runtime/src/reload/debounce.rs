//! Reloads a source after its files have stopped changing.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::active_version::{ActiveVersion, Loader};
use super::truncation::reject_truncation;
use crate::config::{Bundle, FileFingerprint, FileFingerprints, LoadError, Source};
use crate::file_watcher::{Subscription, WriteState};

/// Editors and deployments change files in bursts.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(20);
/// Polling detects changes on file systems that send no events, such as network mounts.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// The time after which an idle writer that keeps a file open is assumed to have finished.
const IDLE_WRITER_TIMEOUT: Duration = Duration::from_secs(30);
/// No file changes when a service that a load needs, such as an MCP server, recovers.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// A new bundle, and the channel for the result of its load.
pub type BundleRequest = (Bundle, oneshot::Sender<Result<(), LoadError>>);

pub struct Reloader<L: Loader> {
    active: Arc<ActiveVersion<L>>,
    source: Source,
    files: FileFingerprints,
    /// The fingerprint of the `varco.toml` that the active version was read from.
    active_file: Option<FileFingerprint>,
    subscription: Arc<Subscription>,
    needs_reload: bool,
    /// The time of the next load, if the last error was transient.
    retry_at: Option<Instant>,
}

impl<L: Loader> Reloader<L> {
    /// Installs watches on `files`. Returns `None` if `source` is unwatched.
    pub async fn watch_source(
        active: Arc<ActiveVersion<L>>,
        source: Source,
        files: FileFingerprints,
    ) -> Option<Self> {
        if !source.is_watched {
            return None;
        }
        let subscription = Arc::new(active.engine.get_file_watcher().subscribe());
        let mut reloader = Self {
            active,
            source,
            active_file: get_config_file(&files),
            files,
            subscription,
            needs_reload: false,
            retry_at: None,
        };
        reloader.needs_reload = reloader.poll_files().await;
        Some(reloader)
    }

    /// Bundles are loaded by this task too, so that they get the same protection from a partly
    /// written `varco.toml`.
    pub async fn run_loop(mut self, mut bundle_requests: mpsc::Receiver<BundleRequest>) {
        loop {
            if self.needs_reload {
                self.reload_source().await;
            }
            let receive_event = async { (self.wait_for_event(POLL_INTERVAL).await, None) };
            let receive_request = async {
                match bundle_requests.recv().await {
                    Some(request) => (false, Some(request)),
                    None => std::future::pending().await,
                }
            };
            let (has_event, request) = receive_event.or(receive_request).await;
            if let Some((bundle, result_sender)) = request {
                _ = result_sender.send(self.replace_bundle(bundle).await);
            }
            self.needs_reload = has_event || self.poll_files().await || self.is_retry_due();
        }
    }

    async fn reload_source(&mut self) {
        let candidate = self.load_stable_candidate(&self.source.clone()).await;
        let active = self.active.clone();
        let _update_guard = lock_updates(&active).await;
        // `commit_candidate` logs an error, and publishes it in the status.
        let result = active.commit_candidate(candidate);
        if result.is_ok() {
            self.active_file = get_config_file(&self.files);
        }
        let is_transient = result.is_err_and(|error| error.is_transient);
        self.retry_at = is_transient.then(|| Instant::now() + RETRY_INTERVAL);
    }

    async fn replace_bundle(&mut self, bundle: Bundle) -> Result<(), LoadError> {
        let source = self.source.clone().with_bundle(bundle);
        let previous_files = self.files.clone();
        // After an error, a file that changed meanwhile must still be reloaded with the old bundle.
        let candidate = self.load_stable_candidate(&source).await;
        let config = candidate.inspect_err(|_| self.files = previous_files)?;
        let active = self.active.clone();
        let _update_guard = lock_updates(&active).await;
        active.commit_bundle(config);
        self.source = source;
        self.active_file = get_config_file(&self.files);
        self.retry_at = None;
        Ok(())
    }

    /// A partly written `varco.toml` can be valid but weaker, and files that are read during a swap
    /// can be of two versions. So a load is discarded if a file changes during it or just after it.
    async fn load_stable_candidate(&mut self, source: &Source) -> Result<L::Config, LoadError> {
        loop {
            self.wait_for_writers().await;
            let (candidate, files) = self.active.load_candidate(source).await;
            self.files = files;
            if !self.poll_files().await && !self.wait_for_event(DEBOUNCE_DELAY).await {
                return self.validate_write(candidate?);
            }
        }
    }

    /// A rename is atomic, so only a write in place can be incomplete.
    fn validate_write(&self, candidate: L::Config) -> Result<L::Config, LoadError> {
        let files = self.active_file.zip(get_config_file(&self.files));
        if files.is_some_and(|(active_file, new_file)| active_file.is_same_file(new_file)) {
            let active = self.active.config.load_full();
            reject_truncation(&L::Config::as_ref(&active).document, &candidate.as_ref().document)?;
        }
        Ok(candidate)
    }

    fn is_retry_due(&self) -> bool {
        self.retry_at.is_some_and(|retry_at| retry_at <= Instant::now())
    }

    async fn wait_for_writers(&mut self) {
        let mut last_change = Instant::now();
        loop {
            let has_event = self.wait_for_event(DEBOUNCE_DELAY).await;
            if self.poll_files().await || has_event {
                last_change = Instant::now();
            }
            let required_idle_time = match self.subscription.get_write_state() {
                WriteState::Complete => DEBOUNCE_DELAY,
                WriteState::Unknown => POLL_INTERVAL,
                WriteState::InProgress => IDLE_WRITER_TIMEOUT,
            };
            if last_change.elapsed() >= required_idle_time {
                self.subscription.reset_write_state();
                return;
            }
        }
    }

    /// Returns whether a file event arrived within `duration`.
    async fn wait_for_event(&self, duration: Duration) -> bool {
        timeout(duration, self.subscription.wait_for_event()).await.is_ok()
    }

    /// Renews the watches, since a symlink may have changed, and returns whether any file's
    /// fingerprint changed since the last call.
    async fn poll_files(&mut self) -> bool {
        let subscription = self.subscription.clone();
        let mut files = self.files.clone();
        let task = spawn_blocking(move || {
            subscription.set_files(files.iter().map(|(path, _)| path.as_path()));
            for (path, fingerprint) in &mut files {
                *fingerprint = FileFingerprint::from_path(path);
            }
            files
        });
        let Ok(files) = task.await else { return false };
        let has_changed = files != self.files;
        self.files = files;
        has_changed
    }
}

async fn lock_updates<L: Loader>(active: &ActiveVersion<L>) -> tokio::sync::MutexGuard<'_, ()> {
    let update_guard = active.update_lock.lock().await;
    // If `replace` held the lock first, it has aborted this task, which ends at this yield.
    tokio::task::yield_now().await;
    update_guard
}

/// A load reads `varco.toml` before any other file.
fn get_config_file(files: &FileFingerprints) -> Option<FileFingerprint> {
    files.first().map(|(_, fingerprint)| *fingerprint)
}
