//! An API key identifies the caller, and limits what a request may claim.

use serde_json::json;

use super::{build_chat_request, get_last_caller};
use crate::server::support::*;
use crate::support::*;

fn build_config() -> String {
    let app_keys = "tenant = 't1'\nuser = 'svc'\nroles = ['staff']\napis = ['proxy', 'check']";
    build_base_config()
        + "[agents.lax]\npolicies = ['pii']\n"
        + &build_credential("key", "app", app_keys)
        + &build_credential("key", "backend", "may_set = ['user', 'facts']\nagents = ['*']")
        + &build_credential("key", "lab", "agents = ['lax']")
}

/// Starts a server with debug logging, for `assert_key_not_logged`.
async fn start_server() -> TestServer {
    let mode = WireMode::buffered(WireFormat::Chat);
    TestServer::start_with_env(mode, &build_config(), &[("VARCO_LOG", "debug")]).await
}

#[track_caller]
fn assert_key_not_logged(server: &TestServer) {
    assert_not_contains(&server.read_log(), "key-app");
}

#[tokio::test(flavor = "multi_thread")]
async fn key_is_rejected_outside_its_apis() {
    let server = start_server().await;
    for key in ["", "key-nobody", APPROVER_KEY] {
        send_request(build_chat_request(&server).bearer_auth(key)).await.assert_error(401, "key");
    }
    for path in ["/v1/approvals", "/metrics"] {
        send_request(server.get(path).bearer_auth("key-app")).await.assert_error(401, "operator");
    }
    let request = server.post("/v1/runs", &json!({"message": "Hi"})).bearer_auth("key-app");
    send_request(request).await.assert_error(403, "`apis`");
    assert_key_not_logged(&server);
}

#[tokio::test(flavor = "multi_thread")]
async fn key_identifies_the_caller_until_it_is_revoked() {
    let server = start_server().await;
    let request =
        build_chat_request(&server).header("x-api-key", "key-app").header("host", "varco.example");
    assert_eq!(send_request(request).await.status, 200);
    assert_eq!(get_last_caller(&server).await, json!(["app", "t1", "svc", ["staff"], null]));
    assert_key_not_logged(&server);

    let digest_prefix = "name = 'app'\nsha256 = '";
    let other_digest = "00000000000000000000000000000000000000000000000000000000000000ff";
    let config =
        build_config().replace(digest_prefix, &format!("{digest_prefix}{other_digest}' #"));
    server.reload_config(&config).await;
    send_request(build_chat_request(&server).bearer_auth("key-app"))
        .await
        .assert_error(401, "not valid");
}

#[tokio::test(flavor = "multi_thread")]
async fn request_sets_only_the_claims_that_its_key_permits() {
    let server = start_server().await;
    for (claim, value) in [
        ("user", json!("ann")),
        ("tenant", json!("t2")),
        ("roles", json!(["admin"])),
        ("facts", json!({})),
        ("attributes", json!({})),
        ("agent", json!("lax")),
    ] {
        let header_value = value.as_str().or(value[0].as_str()).unwrap_or("{}");
        let request = build_chat_request(&server).header(format!("varco-{claim}"), header_value);
        send_request(request.bearer_auth("key-app")).await.assert_error(403, claim);
        let event = json!({"layer": "input", "text": "Hi", claim: value});
        let request = server.post("/v1/check", &event);
        send_request(request.bearer_auth("key-app")).await.assert_error(403, claim);
    }
    assert_key_not_logged(&server);

    let request =
        build_chat_request(&server).header("varco-user", "ann").header("varco-agent", "shop");
    send_request(request.bearer_auth("key-backend")).await;
    assert_eq!(get_last_caller(&server).await, json!(["backend", null, "ann", null, "shop"]));
    let event = json!({"layer": "input", "text": "Hi", "key": "app"});
    send_request(server.post("/v1/check", &event).bearer_auth("key-backend")).await;
    assert_eq!(get_last_caller(&server).await[0], "backend");
}

#[tokio::test(flavor = "multi_thread")]
async fn agent_with_fewer_policies_requires_a_key_that_names_it() {
    let server = start_server().await;
    let mut body = server.build_body(&[Item::user("forbidden fruit")]);
    body["guardrails"] = json!([]);
    body["varco"] = json!({"policies": []});
    let build_request = |key| server.post(WireFormat::Chat.path(), &body).bearer_auth(key);

    send_request(build_request("key-backend").header("varco-agent", "lax"))
        .await
        .assert_error(403, "agent");
    let response =
        send_request(build_request("key-backend").header("varco-policies", "none")).await;
    assert_eq!(response.outcome, "block");
    assert_eq!(send_request(build_request("key-lab")).await.outcome, "allow");
    assert_key_not_logged(&server);
}

#[tokio::test(flavor = "multi_thread")]
async fn key_generated_by_the_cli_authenticates() {
    let output = Project::empty().run(&["key", "my \"app\""], "");
    let key = output.stderr.split_whitespace().last().unwrap();
    assert_not_contains(&output.stdout, key);
    let server = TestServer::start(&(build_base_config() + &output.stdout)).await;
    assert_eq!(send_request(build_chat_request(&server).bearer_auth(key)).await.status, 200);
    assert_eq!(get_last_caller(&server).await[0], "my \"app\"");
}
