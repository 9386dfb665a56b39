//! A cache that does not keep its values alive.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::Result;
use parking_lot::Mutex;

use crate::digest::Digest;

type Slot<T> = Arc<Mutex<Weak<T>>>;

/// Builds each value once, even under concurrent requests, and holds only a weak reference to it.
pub struct WeakCache<T>(Mutex<HashMap<Digest, Slot<T>>>);

impl<T> Default for WeakCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> WeakCache<T> {
    pub fn get_or_build(&self, key: Digest, build: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let slot = self.get_slot(key);
        let mut slot = slot.lock();
        if let Some(value) = slot.upgrade() {
            return Ok(value);
        }
        let value = Arc::new(build()?);
        *slot = Arc::downgrade(&value);
        Ok(value)
    }

    /// Whether the value of `key` exists. A value that is being built does not.
    pub fn contains(&self, key: &Digest) -> bool {
        let slots = self.0.lock();
        slots.get(key).and_then(|slot| slot.try_lock()).is_some_and(|slot| slot.strong_count() > 0)
    }

    fn get_slot(&self, key: Digest) -> Slot<T> {
        let mut slots = self.0.lock();
        if slots.len() == slots.capacity() {
            // This cannot block: no other thread holds the lock of a slot whose strong count is 1.
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
        }
        slots.entry(key).or_default().clone()
    }
}
