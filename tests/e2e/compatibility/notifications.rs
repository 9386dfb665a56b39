//! Stored tickets and unsent notifications.

use serde_json::Value;

use super::fixture::{Fixture, assert_matches_release, get_reference, read_fixture_file};

test_on_each_database!(
    ticket_keeps_every_field,
    ticket_closes,
    repeated_handover_joins_stored_ticket,
    outbox_delivers_approval_request,
    outbox_delivers_ticket,
    outbox_delivers_flag,
    outbox_delivers_budget_alert,
    outbox_delivers_skipped_count,
);

fn get_ticket_id() -> String {
    let ticket: Value = read_fixture_file("tickets.jsonl").parse().unwrap();
    ticket["id"].as_str().unwrap().to_owned()
}

async fn ticket_keeps_every_field(fixture: Fixture) {
    assert_matches_release(fixture.database.run_command(&["tickets"]), "tickets.jsonl");
}

async fn ticket_closes(fixture: Fixture) {
    let ticket_id = get_ticket_id();
    fixture.database.run_command(&["tickets", "close", &ticket_id, "--by", "ann"]);
    assert!(fixture.database.run_command(&["tickets"]).is_empty());
    assert_eq!(fixture.database.run_command(&["tickets", "--closed"])[0]["id"], ticket_id);
}

async fn repeated_handover_joins_stored_ticket(fixture: Fixture) {
    let node = fixture.start_node().await;
    node.run_agent("ticket-user", "Can I talk to a human?").await;
    let tickets = fixture.database.run_command(&["tickets"]);
    assert_eq!(tickets.len(), 1, "{tickets:?}");
    assert_eq!(tickets[0]["id"], get_ticket_id());
    assert_eq!(tickets[0]["later"].as_array().unwrap().len(), 1);
}

async fn outbox_delivers_approval_request(fixture: Fixture) {
    let _node = fixture.start_node().await;
    let approval_id = get_reference("pending_approval");
    let is_expected = |approval: &Value| approval["id"] == approval_id;
    fixture.upstream.wait_for_notification("approval.pending", is_expected).await;
}

async fn outbox_delivers_ticket(fixture: Fixture) {
    let _node = fixture.start_node().await;
    let ticket = fixture.upstream.wait_for_notification("ticket.opened", |_| true).await;
    assert_matches_release(vec![ticket], "tickets.jsonl");
}

async fn outbox_delivers_flag(fixture: Fixture) {
    let _node = fixture.start_node().await;
    let flag = fixture.upstream.wait_for_notification("verdict.flag", |_| true).await;
    assert_eq!(flag["policy"], "legal-threat", "{flag}");
    assert_eq!(flag["user"], "flagged-user", "{flag}");
}

async fn outbox_delivers_budget_alert(fixture: Fixture) {
    let _node = fixture.start_node().await;
    let alert = fixture.upstream.wait_for_notification("budget.alert", |_| true).await;
    assert_eq!(alert["name"], "budget-user", "{alert}");
}

async fn outbox_delivers_skipped_count(fixture: Fixture) {
    let _node = fixture.start_node().await;
    let summary = fixture.upstream.wait_for_notification("notices.skipped", |_| true).await;
    assert_eq!(summary["topic"], "flags", "{summary}");
    assert_eq!(summary["count"], 2, "{summary}");
}
