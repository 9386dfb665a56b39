//! Retries of store writes that must not be lost.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures_lite::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use varco_runtime::store::{StoreError, StoreFuture};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// Calls `write` every [`RETRY_INTERVAL`] until it succeeds, and passes each error to `on_failure`.
/// Every error is retried, because an operator can repair even an unusable store.
pub(crate) async fn retry_until_written(
    write: impl FnMut() -> StoreFuture<()> + Send,
    mut on_failure: impl FnMut(&StoreError) + Send,
) {
    let backoff = ConstantBuilder::new().with_delay(RETRY_INTERVAL).without_max_times();
    let notify = move |error: &StoreError, _delay: Duration| on_failure(error);
    // With no attempt limit, the result is always `Ok`.
    let _ = write.retry(backoff).notify(notify).await;
}

/// Runs store writes that outlive their caller, and tracks them so that shutdown can wait.
pub(crate) struct BackgroundWrites {
    runtime: Handle,
    /// If false, the store is in memory, and a failed write is not retried.
    is_store_durable: bool,
    /// Each running task holds one receiver.
    running_tasks: watch::Sender<()>,
}

impl BackgroundWrites {
    pub fn new(runtime: Handle, is_store_durable: bool) -> Self {
        Self { runtime, is_store_durable, running_tasks: watch::Sender::default() }
    }

    /// Spawns `task`, which [`Self::wait_until_idle`] then waits for.
    pub fn spawn_task(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task_guard = self.running_tasks.subscribe();
        self.runtime.spawn(async move {
            task.await;
            drop(task_guard);
        });
    }

    /// Waits until every spawned task has finished.
    pub async fn wait_until_idle(&self) {
        self.running_tasks.closed().await;
    }

    /// Starts the idempotent `write`, and retries it until it succeeds. The returned future
    /// resolves after the first attempt. Dropping that future cancels nothing.
    pub fn write_with_retry<Write>(&self, write: Write) -> impl Future<Output = ()> + use<Write>
    where
        Write: Fn() -> StoreFuture<()> + Send + 'static,
    {
        let mut first_attempt = write();
        if self.is_store_durable {
            first_attempt = self.spawn_retries(first_attempt, write);
        }
        async move {
            if let Err(error) = first_attempt.await {
                tracing::error!("write to the in-memory store failed, with no retry: {error}");
            }
        }
    }

    /// Returns a future that resolves to `Ok` when `first_attempt` has succeeded or failed.
    fn spawn_retries(
        &self,
        first_attempt: StoreFuture<()>,
        write: impl Fn() -> StoreFuture<()> + Send + 'static,
    ) -> StoreFuture<()> {
        // The sender is dropped on the first failure, or else when the task ends.
        let (sender, receiver) = oneshot::channel::<()>();
        let mut sender = Some(sender);
        let mut first_attempt = Some(first_attempt);
        self.spawn_task(retry_until_written(
            move || first_attempt.take().unwrap_or_else(&write),
            move |error: &StoreError| {
                if sender.take().is_some() {
                    tracing::warn!("store write failed and will be retried: {error}");
                }
            },
        ));
        async move { receiver.await.or(Ok(())) }.boxed()
    }
}
