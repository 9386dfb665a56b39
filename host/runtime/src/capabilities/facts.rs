//! Sources of facts.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::Boxed;
use serde_json::Value;
use varco_contract::Event;

/// Fetches a fact for an event, or returns `None` if it has no value. Errors must not quote the
/// event.
pub type FactSource = Arc<dyn Fn(Arc<Event>) -> Boxed<anyhow::Result<Option<Value>>> + Send + Sync>;

/// A source with the timeout of one fetch.
#[derive(Clone)]
pub(crate) struct TimedFactSource {
    pub source: FactSource,
    pub timeout: Duration,
}
