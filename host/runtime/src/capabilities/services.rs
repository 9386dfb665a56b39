//! The dependencies that the capabilities of one policy set share.

use std::collections::HashMap;

use jiff::SignedDuration;
use jiff::tz::TimeZone;

use super::facts::TimedFactSource;
use super::mock::MockCapabilities;
use super::model::Classifier;
use crate::store::Store;

#[derive(Clone)]
pub struct Services {
    /// The guard's store, which outlives each policy set.
    pub store: Store,
    pub time_zone: TimeZone,
    pub facts: HashMap<String, TimedFactSource>,
    /// Keyed by the model name that policies request. `None` is the default model.
    pub classifiers: HashMap<Option<String>, Classifier>,
    /// The time to live of a policy's memory in the store.
    pub memory_ttl: SignedDuration,
    /// Set only by `varco policy test`.
    pub mock: Option<MockCapabilities>,
}
