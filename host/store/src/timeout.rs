//! Timeouts for database operations.

use std::time::Duration;

use varco::store::StoreError;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
pub const OPERATION_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `operation` with `OPERATION_TIMEOUT`.
pub async fn with_default_timeout<T>(
    operation: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    with_timeout(OPERATION_TIMEOUT, operation).await
}

pub async fn with_timeout<T>(
    timeout: Duration,
    operation: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    tokio::time::timeout(timeout, operation).await.map_err(|_| {
        let seconds = timeout.as_secs();
        StoreError::Unavailable(format!("the database operation timed out after {seconds} s"))
    })?
}
