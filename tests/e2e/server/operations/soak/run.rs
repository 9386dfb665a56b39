//! The end condition of a soak test, and the counts of its events.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::TEST_TIMEOUT;

pub struct SoakRun {
    pub name: &'static str,
    pub duration: Duration,
    deadline: Instant,
    counts: Mutex<BTreeMap<&'static str, u64>>,
}

impl SoakRun {
    /// The run lasts `VARCO_SOAK_SECONDS`, or else `default_seconds`. It then continues until each of
    /// `required_events` has occurred, so a loaded machine does not skip a fault.
    pub fn start(
        name: &'static str,
        default_seconds: u64,
        required_events: &[&'static str],
    ) -> Self {
        let seconds = std::env::var("VARCO_SOAK_SECONDS");
        let duration =
            Duration::from_secs(seconds.map_or(default_seconds, |value| value.parse().unwrap()));
        let counts = Mutex::new(required_events.iter().map(|event| (*event, 0)).collect());
        Self { name, duration, deadline: Instant::now() + duration, counts }
    }

    /// Panics if a required event has not occurred by [`TEST_TIMEOUT`] after the deadline.
    pub fn is_running(&self) -> bool {
        let Some(overrun) = Instant::now().checked_duration_since(self.deadline) else {
            return true;
        };
        let counts = self.counts.lock().unwrap();
        let is_incomplete = counts.values().any(|count| *count == 0);
        assert!(!is_incomplete || overrun < TEST_TIMEOUT, "a required count is 0: {counts:?}");
        is_incomplete
    }

    /// Increments the count of `event`, and returns the new count.
    pub fn count_event(&self, event: &'static str) -> u64 {
        *self.counts.lock().unwrap().entry(event).and_modify(|count| *count += 1).or_insert(1)
    }

    pub fn get_count(&self, event: &str) -> u64 {
        self.counts.lock().unwrap()[event]
    }

    pub fn print_counts(&self) {
        eprintln!("{}: {:?}", self.name, self.counts.lock().unwrap());
    }
}
