//! The decoded view of one version of an event, which all of its policies share.

use std::sync::{Arc, OnceLock};

use varco_contract::{DecodedTexts, Event};

/// Computed on first use. The owner must reset it whenever the event's texts change.
#[derive(Default)]
pub struct DecodeCache(OnceLock<Arc<DecodedTexts>>);

impl DecodeCache {
    pub fn get_or_decode(&self, event: &Event) -> &Arc<DecodedTexts> {
        self.0.get_or_init(|| Arc::new(DecodedTexts::new(&event.texts)))
    }
}
