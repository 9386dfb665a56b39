//! `/v1/holds` for the caller of a held event, and `/v1/approvals` for operators.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

use super::build_refund_event;
use super::openapi::assert_matches_schema;
use crate::server::support::*;
use crate::support::refund_agent::{HOLD_LARGE_REFUNDS, format_tool_rules};
use crate::support::*;

/// A server that holds large refunds, and a mock receiver for its webhooks.
struct ApprovalFixture {
    server: TestServer,
    webhook_url: String,
    /// The URI and the event type of each webhook request, separated by a space.
    webhook_log: Arc<Mutex<Vec<String>>>,
}

impl ApprovalFixture {
    async fn start() -> Self {
        let webhook_log = Arc::new(Mutex::new(Vec::new()));
        let handler_log = webhook_log.clone();
        let record_webhook = async move |uri: Uri, headers: HeaderMap, body: String| {
            assert!(headers["webhook-signature"].to_str().unwrap().starts_with("v1,"));
            let event: Value = body.parse().unwrap();
            handler_log.lock().unwrap().push(format!("{uri} {}", event["type"].as_str().unwrap()));
        };
        let webhook_url =
            crate::support::mock::serve_router(axum::Router::new().fallback(record_webhook)).await;
        let channel = format!(
            "[[channel]]\nkind = 'webhook'\nsecret_env = 'SECRET'\n\
             url = '{webhook_url}/team'\ncallbacks = ['{webhook_url}/waiting/']\n"
        );
        let keys = build_credential("key", "app", "tenant = 't1'\nmay_set = ['user']")
            + &build_credential("key", "other", "may_set = ['user', 'tenant']");
        let operators = build_credential("operator", "viewer", "role = 'viewer'")
            + &build_credential("operator", "other-tenant", "role = 'approver'\ntenant = 't2'");
        let server = TestServer::start(
            &(format_tool_rules(&[HOLD_LARGE_REFUNDS]) + &channel + &keys + &operators),
        )
        .await;
        Self { server, webhook_url, webhook_log }
    }

    async fn check_large_refund(&self, callback_path: &str) -> TestResponse {
        let mut event = build_refund_event(80);
        event["callback"] = format!("{}{callback_path}", self.webhook_url).into();
        send_request(self.server.post("/v1/check", &event).bearer_auth("key-app")).await
    }

    /// Returns the ID of a new pending approval.
    async fn create_approval(&self) -> String {
        let response = self.check_large_refund("/waiting/7?s=1").await;
        response.json["approval"].as_str().unwrap().to_owned()
    }

    async fn get_with_key(&self, path: &str, key: &str) -> TestResponse {
        send_request(self.server.get(path).bearer_auth(key)).await
    }

    async fn post_decision(&self, approval_id: &str, key: &str, decision: Value) -> TestResponse {
        let request = self.server.post(&format!("/v1/approvals/{approval_id}"), &decision);
        send_request(request.bearer_auth(key)).await
    }

    fn count_webhooks(&self, expected_entry: &str) -> usize {
        self.webhook_log.lock().unwrap().iter().filter(|entry| *entry == expected_entry).count()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn callback_outside_the_configured_prefixes_is_rejected() {
    let fixture = ApprovalFixture::start().await;
    for callback_path in ["/other", "/waiting/../other", "/waiting"] {
        fixture.check_large_refund(callback_path).await.assert_error(403, "`callbacks`");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn hold_is_visible_only_to_its_caller() {
    let fixture = ApprovalFixture::start().await;
    let hold_path = format!("/v1/holds/{}", fixture.create_approval().await);
    assert_eq!(fixture.get_with_key(&hold_path, "key-app").await.json["status"], "pending");
    fixture.get_with_key(&hold_path, "key-other").await.assert_error(404, "no such approval");
}

#[tokio::test(flavor = "multi_thread")]
async fn operator_lists_only_the_records_of_its_tenant() {
    let fixture = ApprovalFixture::start().await;
    fixture.create_approval().await;
    for path in ["/v1/approvals", "/v1/audit", "/v1/audit?tenant=t1"] {
        assert_eq!(fixture.get_with_key(path, "key-other-tenant").await.json, json!([]));
        assert_eq!(fixture.get_with_key(path, "key-viewer").await.json[0]["user"], "ann");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_first_valid_decision_reaches_the_caller() {
    let fixture = ApprovalFixture::start().await;
    let approval_id = fixture.create_approval().await;
    for (key, decision, expected_status, expected_message) in [
        ("key-viewer", json!({"decision": "approve"}), 403, "viewer"),
        ("key-other-tenant", json!({"decision": "approve"}), 404, "no such approval"),
        (APPROVER_KEY, json!({"decision": "approve", "edit": 7}), 422, "JSON object"),
    ] {
        let response = fixture.post_decision(&approval_id, key, decision).await;
        response.assert_error(expected_status, expected_message);
    }

    let poll_path = format!("/v1/holds/{approval_id}?wait=100");
    let decision = json!({"decision": "approve", "note": "fine"});
    let (poll_response, decision_response) = tokio::join!(
        fixture.get_with_key(&poll_path, "key-app"),
        fixture.post_decision(&approval_id, APPROVER_KEY, decision)
    );
    assert_eq!(
        [&poll_response.json["status"], &decision_response.json["decided"]["by"]],
        ["approved", "boss"]
    );
    assert_matches_schema(&fixture.server, "post", "/v1/approvals/{id}", &decision_response).await;
    let response =
        fixture.post_decision(&approval_id, APPROVER_KEY, json!({"decision": "reject"})).await;
    response.assert_error(409, "already approved");

    wait_until(async || {
        (fixture.count_webhooks("/waiting/7?s=1 approval.approved") == 1
            && fixture.count_webhooks("/team approval.approved") == 1)
            .then_some(())
    })
    .await;
    assert_eq!(fixture.check_large_refund("/waiting/7").await.json["outcome"], "allow");
}
