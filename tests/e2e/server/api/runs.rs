//! `/v1/runs`: starting, resuming and rating a run of the configured agent.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::openapi::assert_matches_schema;
use crate::server::support::*;
use crate::support::refund_agent::format_tool_rules;
use crate::support::*;

/// Starts a server whose main agent has a `refund` tool at `tool_url`, and a subagent `faq`. The
/// key `kiosk` may use only `faq`.
async fn start_server(tool_url: &str) -> TestServer {
    let agents = format!(
        "[tools.refund]\ndescription = 'Pays.'\nhttp = '{tool_url}'\n\
         schema.properties.amount.type = 'number'\n[agent]\nconsults = ['faq']\n\
         [agents.faq]\nsystem_prompt = 'You know the shop.'\npolicies = ['pii']\n"
    );
    let hold_policy =
        format_tool_rules(&["{ when = 'tool == \"refund\"', action = 'hold', name = 'large' }"]);
    let keys = build_credential("key", "app", "may_set = ['user']")
        + &build_credential("key", "kiosk", "agents = ['faq']");
    TestServer::start(&(build_base_config() + &hold_policy + &agents + &keys)).await
}

async fn post_with_key(server: &TestServer, path: &str, key: &str, body: &Value) -> TestResponse {
    send_request(server.post(path, body).bearer_auth(key)).await
}

fn collect_streamed_text(response: &TestResponse) -> String {
    response.events.iter().filter_map(|event| event["text"].as_str()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn paused_run_resumes_once_in_its_conversation() {
    let (tool_url, tool_requests) = crate::support::mock::start_mock_server(|_, _| "paid").await;
    let server = start_server(&tool_url).await;
    for item in [
        Item::tool_call("ask_faq", json!({"question": "May I?"})),
        Item::assistant("Yes, a@b.it."),
        Item::tool_call("refund", json!({"amount": 80})),
    ] {
        server.upstream.enqueue_reply(MockReply::new(&[item]));
    }
    let body = json!({"message": "Refund", "conversation": "c"});
    let paused_run = post_with_key(&server, "/v1/runs", "key-app", &body).await;
    assert_matches_schema(&server, "post", "/v1/runs", &paused_run).await;
    assert_eq!(
        (&paused_run.json["ending"], tool_requests.lock().unwrap().len()),
        (&json!("paused"), 0)
    );
    assert_not_contains(&paused_run.body, "large");
    assert_contains(&server.upstream.last_request().body, "Yes, [EMAIL].");

    let resume_body = json!({"approval": paused_run.json["approval"], "stream": true});
    let resume_run =
        async |key: &str| post_with_key(&server, "/v1/runs/resume", key, &resume_body).await;
    resume_run("key-app").await.assert_error(409, "not been decided");
    resume_run("key-kiosk").await.assert_error(404, "no such approval");

    server.upstream.enqueue_reply(MockReply::new(&[Item::assistant(&format!(
        "Paid to {CARD_NUMBER}, at last."
    ))]));
    let (resumed_run, ()) = tokio::join!(
        post_with_key(&server, "/v1/runs/resume?wait=100", "key-app", &resume_body),
        server.decide_approval(paused_run.json["approval"].as_str().unwrap(), "approve")
    );
    assert_eq!(
        (&*collect_streamed_text(&resumed_run), &resumed_run.json["run"]["ending"]),
        ("Paid to [CARD], at last.", &json!("answered"))
    );
    resume_run("key-app").await.assert_error(409, "already done");
    assert_eq!(tool_requests.lock().unwrap().len(), 1);

    let body = json!({"message": "Thanks", "conversation": "c", "stream": true});
    let next_run = post_with_key(&server, "/v1/runs", "key-app", &body).await;
    assert_eq!(collect_streamed_text(&next_run), "Fine.");
    assert_contains(&server.upstream.last_request().body, "at last");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_valid_feedback_from_the_caller_is_recorded() {
    let (tool_url, _) = crate::support::mock::start_mock_server(|_, _| "paid").await;
    let server = start_server(&tool_url).await;
    let body = json!({"message": "Thanks", "conversation": "c", "stream": true});
    let response = post_with_key(&server, "/v1/runs", "key-app", &body).await;
    let path = format!("/v1/runs/{}/feedback", response.json["run"]["id"].as_str().unwrap());
    let post_feedback =
        async |key: &str, feedback: Value| post_with_key(&server, &path, key, &feedback).await;

    post_feedback("key-kiosk", json!({"rating": 1})).await.assert_error(404, "no such run");
    post_feedback("key-app", json!({"rating": 6})).await.assert_error(400, "1 to 5");
    let response = post_feedback("key-app", json!({"rating": 5, "comment": "I am a@b.it"})).await;
    assert_eq!(response.status, 204);
    assert_eq!(server.get_last_audit_record().await["feedback"][0]["comment"], "I am [EMAIL]");
}

#[tokio::test(flavor = "multi_thread")]
async fn agent_with_fewer_policies_does_not_get_the_main_agents_tools() {
    let (tool_url, _) = crate::support::mock::start_mock_server(|_, _| "paid").await;
    let server = start_server(&tool_url).await;
    post_with_key(&server, "/v1/runs", "key-kiosk", &json!({"message": "Refund"})).await;
    assert_contains(&server.upstream.last_request().body, "You know the shop.");
    assert_eq!(server.upstream.last_request().json["tools"], Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn speculative_model_call_has_no_effect_when_the_judge_blocks() {
    let (tool_url, tool_requests) = crate::support::mock::start_mock_server(|_, _| "paid").await;
    let (judge_url, judge) = MockUpstream::start().await;
    let verdict_signal = Arc::new(Notify::new());
    let verdict = Item::assistant(r#"{"category": "manipulation", "confidence": 1}"#);
    judge.enqueue_reply(MockReply::new(&[verdict]).with_delay_until(verdict_signal.clone()));
    let config = format_policy("judge", "beside_model = true\nsettings.wait_ms = 60000")
        + &crate::support::mock::format_model("openai", &format!("{judge_url}/v1"))
        + "policies_only = true\n"
        + &format!("[tools.refund]\ndescription = 'Pays.'\nhttp = '{tool_url}'\n");
    let server = TestServer::start(&config).await;
    server.upstream.enqueue_reply(MockReply::new(&[
        Item::assistant("Paying at once. "),
        Item::tool_call("refund", json!({})),
    ]));

    let request = server.post("/v1/runs", &json!({"message": "Refund", "stream": true}));
    let client_task = tokio::spawn(send_request(request));
    wait_until(async || (server.upstream.request_count() == 1).then_some(())).await;
    verdict_signal.notify_one();
    let response = client_task.await.unwrap();
    let tool_call_count = tool_requests.lock().unwrap().len();
    assert_eq!(
        (&response.json["run"]["ending"], response.events.len(), tool_call_count),
        (&json!("refused"), 1, 0)
    );
}
