//! A counter is a queue of buckets, each an amount with its expiry. This represents both sliding
//! windows and calendar periods.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::{Timestamp, ToSpan, ZonedDateTime};
use serde::{Deserialize, Serialize};
use varco_contract::{Claim, Excess, Period, Window};

use crate::store::{EntryMetadata, Key, Store, StoreError, StoreFuture, Transaction};

/// Above this number of buckets, an expiry is rounded up to a multiple of the window divided by
/// this number, which bounds the size of a busy counter.
const MAX_EXACT_BUCKETS: usize = 128;

/// Microseconds since the Unix epoch.
type UnixMicros = i64;

/// A claim, resolved to a store key and an expiry. Its field names are stored.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Increment {
    pub key: Key,
    pub amount: u64,
    limit: u64,
    floor: Option<u64>,
    expiry: UnixMicros,
    rounded_expiry: UnixMicros,
}

impl Increment {
    pub fn new(key: Key, claim: &Claim, now: &ZonedDateTime) -> Result<Self, jiff::Error> {
        let Claim { amount, limit, floor, window, .. } = *claim;
        let expiry = compute_expiry(window, now)?.as_microsecond();
        let step = match window {
            Window::Seconds(seconds) => i64::from(seconds) * 1_000_000 / MAX_EXACT_BUCKETS as i64,
            Window::Calendar(_) => 1,
        };
        let rounded_expiry = expiry + (-expiry).rem_euclid(step.max(1));
        Ok(Self { key, amount, limit, floor, expiry, rounded_expiry })
    }
}

/// Pairs of an expiry and an amount, in ascending order of expiry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counter(VecDeque<(UnixMicros, u64)>);

impl Counter {
    pub fn read_from(transaction: &Transaction, key: Key) -> Result<Self, StoreError> {
        Ok(transaction.get(key)?.unwrap_or_default())
    }

    pub fn write_to(&self, transaction: &mut Transaction, key: Key) -> Result<(), StoreError> {
        let last_expiry = self.0.back().map_or(0, |(expiry, _)| *expiry);
        let expires_at = Timestamp::from_microsecond(last_expiry).unwrap_or(Timestamp::MAX);
        transaction.put(key, self, EntryMetadata::new(expires_at))
    }

    fn compute_total(&self) -> u64 {
        self.0.iter().fold(0, |total, (_, amount)| total.saturating_add(*amount))
    }

    /// Drops the buckets that have expired at `now`, then adds `increment` if it is within its
    /// limit.
    pub fn add_increment(&mut self, increment: &Increment, now: Timestamp) -> Result<(), Excess> {
        let now = now.as_microsecond();
        while self.0.pop_front_if(|(expiry, _)| *expiry <= now).is_some() {}
        self.check_limit(increment, now)?;
        if let Some(floor) = increment.floor {
            // The floor may or may not include each bucket, so all are merged at the latest expiry.
            let last_expiry = self.0.back().map_or(increment.expiry, |(expiry, _)| *expiry);
            let total = self.compute_total().max(floor) + increment.amount;
            self.0 = [(last_expiry.max(increment.expiry), total)].into();
            return Ok(());
        }
        let expiry = if self.0.len() < MAX_EXACT_BUCKETS {
            increment.expiry
        } else {
            increment.rounded_expiry
        };
        // Concurrent checks commit out of order, so the bucket is not always the last.
        let index = self.0.partition_point(|(bucket_expiry, _)| *bucket_expiry < expiry);
        match self.0.get_mut(index) {
            Some((bucket_expiry, amount)) if *bucket_expiry == expiry => {
                *amount += increment.amount
            }
            _ => self.0.insert(index, (expiry, increment.amount)),
        }
        Ok(())
    }

    fn check_limit(&self, increment: &Increment, now: UnixMicros) -> Result<(), Excess> {
        let max_total = increment.limit.checked_sub(increment.amount);
        let Some(max_total) = max_total.filter(|&max| increment.floor.unwrap_or(0) <= max) else {
            return Err(Excess { retry_after: None });
        };
        let mut total = self.compute_total();
        if total <= max_total {
            return Ok(());
        }
        for (expiry, amount) in &self.0 {
            total = total.saturating_sub(*amount);
            if total <= max_total {
                let retry_after = Duration::from_micros(expiry.abs_diff(now));
                return Err(Excess { retry_after: Some(retry_after) });
            }
        }
        Err(Excess { retry_after: None })
    }

    pub fn refund_increment(&mut self, increment: &Increment) {
        let contains_increment = |expiry: UnixMicros| {
            increment.floor.is_some()
                || [increment.expiry, increment.rounded_expiry].contains(&expiry)
        };
        if let Some((_, amount)) = self.0.iter_mut().find(|(expiry, _)| contains_increment(*expiry))
        {
            *amount = amount.saturating_sub(increment.amount);
        }
    }
}

/// Adds `increment` to the stored counter in a transaction of its own, if it is within its limit.
pub fn increment_counter(store: &Store, increment: Increment) -> StoreFuture<Result<(), Excess>> {
    store.update(vec![increment.key], move |transaction| {
        let mut counter = Counter::read_from(transaction, increment.key)?;
        let result = counter.add_increment(&increment, transaction.now);
        if result.is_ok() {
            counter.write_to(transaction, increment.key)?;
        }
        Ok(result)
    })
}

/// Returns the expiry of an amount that is added at `now`.
fn compute_expiry(window: Window, now: &ZonedDateTime) -> Result<Timestamp, jiff::Error> {
    let today = now.date();
    let next_period = match window {
        Window::Seconds(seconds) => {
            return now.timestamp().checked_add(i64::from(seconds).seconds());
        }
        Window::Calendar(Period::Day) => today.tomorrow(),
        Window::Calendar(Period::Week) => today.nth_weekday(1, jiff::civil::Weekday::Monday),
        Window::Calendar(Period::Month) => today.last_of_month().tomorrow(),
        Window::Calendar(Period::Year) => today.last_of_year().tomorrow(),
    };
    Ok(next_period?.to_zoned_datetime(now.time_zone().clone())?.timestamp())
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use varco_contract::Scope;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn busy_counter_enforces_its_limit_within_one_percent_of_the_window(
            limit in 1..900_usize, gaps in prop::collection::vec(0..2_500_i64, 3_000),
        ) {
            let claim = Claim {
                name: String::new(),
                scope: Scope::User,
                window: Window::Seconds(1),
                amount: 1,
                limit: limit as u64,
                floor: None,
            };
            let mut counter = Counter::default();
            let mut accepted_times = Vec::new();
            let mut time = 0;
            for gap in gaps {
                time += gap;
                let now = Timestamp::from_microsecond(time).unwrap();
                let local_time = now.to_zoned_datetime(TimeZone::UTC);
                let increment = Increment::new([0; 32], &claim, &local_time).unwrap();
                let count_accepted = |window| {
                    let start = accepted_times.partition_point(|&earlier| earlier <= time - window);
                    accepted_times.len() - start
                };
                if counter.add_increment(&increment, now).is_ok() {
                    prop_assert!(count_accepted(1_000_000) < limit);
                    accepted_times.push(time);
                } else {
                    prop_assert!(count_accepted(1_010_000) >= limit);
                }
                prop_assert!(counter.0.len() <= 2 * MAX_EXACT_BUCKETS + 2);
            }
        }
    }
}
