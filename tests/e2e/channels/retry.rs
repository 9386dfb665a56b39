//! A receiver's `Retry-After` delays delivery.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use varco::notices::{RetryAfter, Topic};

use crate::support::stores::TestStore;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn retry_after_delays_all_notices() {
    let store = TestStore::memory();
    let attempt_count = Arc::new(AtomicUsize::new(0));
    let counter = attempt_count.clone();
    let deliver = move |_| {
        let retry_after = RetryAfter(Duration::from_secs(30));
        std::future::ready(if counter.fetch_add(1, SeqCst) == 0 {
            Err(retry_after.into())
        } else {
            Ok(())
        })
    };
    let builder = store.create_guard_builder().channel("busy", [Topic::Blocks], deliver);
    let guard =
        store.load_guard_with(builder, &format_patterns_policy("words", "phrases = ['no']")).await;
    for _ in 0..3 {
        assert!(!check_input(&guard, "no").await.report.outcome.passes());
        guard.control().flush().await.unwrap();
    }
    assert_eq!(attempt_count.load(SeqCst), 1);
    store.clock.advance("31s");
    guard.control().flush().await.unwrap();
    assert_eq!(attempt_count.load(SeqCst), 4);
}
