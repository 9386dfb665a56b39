//! Stored approvals and paused agent runs.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::fixture::{Fixture, assert_contains, assert_matches_release, get_reference, sort_by_id};
use super::mock_upstream::{CHAT_PATH, REFUND_PATH};
use super::node::{HELD_MESSAGE, Node};

test_on_each_database!(
    approvals_keep_every_field,
    repeated_call_joins_pending_approval,
    pending_approval_releases_call_once,
    pending_approval_expires,
    approved_call_passes_with_stored_edit,
    rejected_call_stays_blocked,
    paused_run_calls_tool_once,
    paused_run_keeps_transcript,
    rejected_run_is_listed_as_resumable,
    rejected_run_resumes_without_tool_call,
    confirmation_code_resumes_run,
    approved_message_passes_in_history,
);

async fn check_transfer(node: &Node, user: &str) -> Value {
    node.check_tool_call(user, "transfer", json!({"amount": 80})).await
}

async fn complete_paused_run(fixture: &Fixture, node: &Node) -> Value {
    let approval_id = get_reference("paused_run");
    node.decide_approval(&approval_id, json!({"decision": "approve"})).await;
    fixture.upstream.enqueue_reply("The money is on its way.");
    node.resume_run("paused-user", &approval_id).await
}

async fn approvals_keep_every_field(fixture: Fixture) {
    let node = fixture.start_node().await;
    let approvals = node.get_as_operator("/v1/approvals?all=true").await;
    assert_matches_release(sort_by_id(approvals), "approvals.jsonl");
}

async fn repeated_call_joins_pending_approval(fixture: Fixture) {
    let decision = check_transfer(&fixture.start_node().await, "pending-user").await;
    assert_eq!(decision["outcome"], "hold", "{decision}");
    assert_eq!(decision["approval"], get_reference("pending_approval"));
}

async fn pending_approval_releases_call_once(fixture: Fixture) {
    let node = fixture.start_node().await;
    node.decide_approval(&get_reference("pending_approval"), json!({"decision": "approve"})).await;
    assert_eq!(check_transfer(&node, "pending-user").await["outcome"], "allow");
    assert_eq!(check_transfer(&node, "pending-user").await["outcome"], "hold");
}

async fn pending_approval_expires(fixture: Fixture) {
    let _node = fixture.start_node_after(SignedDuration::from_hours(25)).await;
    let approval_id = get_reference("pending_approval");
    let is_expected = |approval: &Value| approval["id"] == approval_id;
    fixture.upstream.wait_for_notification("approval.expired", is_expected).await;
}

async fn approved_call_passes_with_stored_edit(fixture: Fixture) {
    let decision = check_transfer(&fixture.start_node().await, "approved-user").await;
    assert_eq!(decision["outcome"], "allow", "{decision}");
    assert_eq!(decision["arguments"], json!({"amount": 60}));
}

async fn rejected_call_stays_blocked(fixture: Fixture) {
    let decision = check_transfer(&fixture.start_node().await, "rejected-user").await;
    assert_eq!(decision["outcome"], "block", "{decision}");
    assert_eq!(decision["approval"], get_reference("rejected_approval"));
}

/// The rules for `refund` also need the facts and the labels that were stored with the run.
async fn paused_run_calls_tool_once(fixture: Fixture) {
    let node = fixture.start_node().await;
    let run = complete_paused_run(&fixture, &node).await;
    assert_eq!(run["ending"], "answered", "{run}");
    assert_eq!(run["reply"], "The money is on its way.");

    let body = json!({"approval": get_reference("paused_run")});
    let request = node.post_as_user("paused-user", "/v1/runs/resume").json(&body);
    assert_eq!(request.send().await.unwrap().status(), 409);
    let expected_arguments = json!({"order": "A-1001", "amount": 80});
    assert_eq!(fixture.upstream.get_requests(REFUND_PATH), [expected_arguments]);
}

async fn paused_run_keeps_transcript(fixture: Fixture) {
    complete_paused_run(&fixture, &fixture.start_node().await).await;
    let messages = &fixture.upstream.get_requests(CHAT_PATH)[0]["messages"];
    assert_eq!(messages[1]["content"], "I want a refund for the lamp.", "{messages}");
    assert_eq!(messages[2]["tool_calls"][0]["function"]["name"], "refund", "{messages}");
    assert_eq!(messages[3]["tool_call_id"], messages[2]["tool_calls"][0]["id"], "{messages}");
    assert_contains(messages[3]["content"].as_str().unwrap(), "accepted");
}

async fn rejected_run_is_listed_as_resumable(fixture: Fixture) {
    let node = fixture.start_node().await;
    let approvals = node.guard.control().approvals().resumable().await.unwrap();
    let approval_ids: Vec<_> = approvals.into_iter().map(|approval| approval.id).collect();
    assert_eq!(approval_ids, [get_reference("rejected_run")]);
}

async fn rejected_run_resumes_without_tool_call(fixture: Fixture) {
    let node = fixture.start_node().await;
    fixture.upstream.enqueue_reply("I can offer a replacement.");
    let run = node.resume_run("rejected-run-user", &get_reference("rejected_run")).await;
    assert_eq!(run["reply"], "I can offer a replacement.", "{run}");
    assert!(fixture.upstream.get_requests(REFUND_PATH).is_empty());
}

async fn confirmation_code_resumes_run(fixture: Fixture) {
    let node = fixture.start_node().await;
    fixture.upstream.enqueue_reply("The money is on its way.");
    let message = format!("CONFIRM {}", get_reference("confirmation_code"));
    let run = node.run_agent("confirming-user", &message).await;
    let expected_arguments = json!({"order": "A-1002", "amount": 5});
    assert_eq!(fixture.upstream.get_requests(REFUND_PATH), [expected_arguments], "{run}");
}

async fn approved_message_passes_in_history(fixture: Fixture) {
    let node = fixture.start_node().await;
    let messages = json!([
        {"role": "user", "content": HELD_MESSAGE},
        {"role": "assistant", "content": "Here is the list."},
        {"role": "user", "content": "Thank you."},
    ]);
    for user in ["history-user", "user-without-approval"] {
        fixture.upstream.enqueue_reply("You are welcome.");
        node.send_chat(user, messages.clone()).await;
    }
    let requests = fixture.upstream.get_requests(CHAT_PATH);
    assert_eq!(requests[0]["messages"][0]["content"], HELD_MESSAGE);
    assert_eq!(requests[1]["messages"][0]["content"], "[withheld]");
}
