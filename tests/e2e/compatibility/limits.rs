//! Stored counters and spend.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::fixture::{Fixture, assert_matches_release};
use super::mock_upstream::CHAT_PATH;
use super::node::Node;

test_on_each_database!(
    quota_blocks_next_call,
    failed_result_refunds_stored_call,
    rate_limit_blocks_until_stored_window_ends,
    report_shows_stored_spend,
    exhausted_budget_prevents_model_call,
);

async fn check_coupon_call(node: &Node) -> Value {
    node.check_tool_call("quota-user", "send_coupon", json!({"order": "A-3"})).await
}

async fn quota_blocks_next_call(fixture: Fixture) {
    let decision = check_coupon_call(&fixture.start_node().await).await;
    assert_eq!(decision["outcome"], "block", "{decision}");
    assert_eq!(decision["policy"], "monthly-coupons");
}

async fn failed_result_refunds_stored_call(fixture: Fixture) {
    let node = fixture.start_node().await;
    let failed_result = json!({
        "layer": "tool",
        "tool": "send_coupon",
        "arguments": {"order": "A-2"},
        "result": "unknown order",
        "failed": true,
    });
    node.check_event("quota-user", failed_result).await;
    assert_eq!(check_coupon_call(&node).await["outcome"], "allow");
    assert_eq!(check_coupon_call(&node).await["outcome"], "block");
}

async fn rate_limit_blocks_until_stored_window_ends(fixture: Fixture) {
    let node = fixture.start_node_after(SignedDuration::from_mins(20)).await;
    let event = json!({"layer": "perimeter", "bytes": 1});
    let decision = node.check_event("frequent-user", event).await;
    assert_eq!(decision["policy"], "hourly-requests", "{decision}");
    assert_eq!(decision["retry_after"], 40 * 60);
}

async fn report_shows_stored_spend(fixture: Fixture) {
    let report = fixture.start_node().await.get_spend_report().await;
    assert_matches_release(vec![report], "report.jsonl");
}

async fn exhausted_budget_prevents_model_call(fixture: Fixture) {
    let node = fixture.start_node().await;
    let run = node.run_agent("budget-user", "Summarize it again.").await;
    assert_eq!(run["ending"], "handed_over", "{run}");
    assert!(fixture.upstream.get_requests(CHAT_PATH).is_empty());
}
