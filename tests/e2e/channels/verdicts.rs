//! Notices about flags and blocks, and their rate limit.

use varco::Caller;
use varco::notices::{Notice, Topic};

use crate::support::refund_agent::{record_notices, wait_for_notices};
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([memory, sqlite, postgres]:
    flag_sends_redacted_notice,
    block_notices_are_rate_limited,
);

fn format_config() -> String {
    format_policy("pii", "settings.action = 'flag'")
        + &format_patterns_policy("words", "phrases = ['poison']")
}

async fn flag_sends_redacted_notice(store: &TestStore) {
    let (builder, notices) = record_notices(store.create_guard_builder(), &[Topic::Flags]);
    let guard = store.load_guard_with(builder, &format_config()).await;
    for text in ["poison", "fine", "I am a@b.it"] {
        let _ = check_input(&guard, text).await;
    }
    let [Notice::Verdict(flag)] = &wait_for_notices(&notices, 1).await[..] else {
        panic!("{notices:?}")
    };
    assert_eq!(
        (flag.policy.as_deref(), &flag.content),
        (Some("pii"), &Some("I am [EMAIL]".into()))
    );
}

async fn block_notices_are_rate_limited(store: &TestStore) {
    let (builder, notices) = record_notices(store.create_guard_builder(), &[Topic::Blocks]);
    let guard = store.load_guard_with(builder, &format_config()).await;
    for _ in 0..1_020 {
        let _ = guard.begin(Caller::default()).input("poison").await;
    }
    assert_eq!(wait_for_notices(&notices, 1_000).await.len(), 1_000);
    guard.control().flush().await.unwrap();
    store.clock.advance("10m");
    assert!(matches!(
        wait_for_notices(&notices, 1_001).await[1_000..],
        [Notice::Skipped(Topic::Blocks, 20)]
    ));
}
