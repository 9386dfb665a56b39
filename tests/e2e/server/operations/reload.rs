//! A reload is atomic: a rejected one changes nothing, whichever crate's table is invalid.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Notify;

use crate::server::support::*;
use crate::support::stores::TestStore;
use crate::support::*;

const INVALID_MODEL: &str =
    "[[model]]\nname = 'new'\nprovider = 'openai'\napi_key_env = 'VARCO_TEST_UNSET_KEY'\n";
const SHORT_RETENTION: &str = "[audit]\nkeep = '1 second'\n";

#[tokio::test(flavor = "multi_thread")]
async fn rejected_reload_changes_nothing() {
    // A server first prunes the audit one second after it starts, and then once a minute. So the
    // record must be older than `SHORT_RETENTION` before the server starts.
    let store = Arc::new(TestStore::sqlite());
    store.write_config(&(build_base_config() + "[audit]\nkeep = '1 day'\n"));
    store.run_json_command(&["check", "--layer", "input", "An earlier message"]);
    let earlier_records = store.run_json_command(&["audit"]);
    assert_eq!(earlier_records.len(), 1);
    tokio::time::sleep(Duration::from_millis(1500)).await;

    let mode = WireMode::buffered(WireFormat::Chat);
    let server = TestServer::start_with_store(store.clone(), mode, &build_base_config()).await;
    let status_before = server.get_as_approver("/v1/status").await;
    let new_policies = format_patterns_policy("words", "phrases = ['lamp']");
    let status = server.reload_config(&(new_policies + INVALID_MODEL + SHORT_RETENTION)).await;

    assert_contains(status["reload_error"].as_str().unwrap(), "VARCO_TEST_UNSET_KEY");
    assert_eq!(status["digest"], status_before["digest"]);
    assert_eq!(status["policies"], status_before["policies"]);
    assert_eq!(server.send_turn(&[Item::user("forbidden fruit")], &[]).await.outcome, "block");
    assert_eq!(
        server.send_turn(&[Item::user("A lamp")], &[Item::assistant("Yes")]).await.outcome,
        "allow"
    );

    tokio::time::sleep(Duration::from_secs(3)).await;
    let records = store.run_json_command(&["audit"]);
    assert_eq!(records.len(), 3);
    assert!(records.iter().any(|record| record["id"] == earlier_records[0]["id"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn monitoring_reports_the_active_configuration_across_reloads() {
    let mode = WireMode::streaming(WireFormat::Messages);
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let initial_status = server.get_as_approver("/v1/status").await;
    assert_eq!(initial_status["policies"][1]["sha256"].as_str().unwrap().len(), 64);
    let new_policies = format_patterns_policy("words", "phrases = ['lamp']");
    for (invalid_toml, expected_error) in [
        ("oops", "expected"),
        ("[[jwt]]\nissuer = 'i'\naudience = 'a'\nsecret_env = 'UNSET'", "UNSET"),
    ] {
        let status = server.reload_config(&(new_policies.clone() + invalid_toml)).await;
        assert_eq!(status["digest"], initial_status["digest"]);
        assert_contains(status["reload_error"].as_str().unwrap(), expected_error);
        assert_eq!(server.send_turn(&[Item::user("forbidden fruit")], &[]).await.outcome, "block");
    }
    assert_eq!(send_request(server.get("/readyz")).await.status, 200);
    assert_contains(&send_request(server.get("/metrics")).await.body, "varco_reload_failed 1");

    // An in-flight request keeps the policy set that it started with.
    let finish_signal = Arc::new(Notify::new());
    let reply =
        MockReply::new(&[Item::assistant("A lamp")]).with_delay_until(finish_signal.clone());
    let body = server.build_body(&[Item::user("Hi")]);
    let reload_during_request = async {
        wait_until(async || (server.upstream.request_count() == 1).then_some(())).await;
        let status = server.reload_config(&new_policies).await;
        finish_signal.notify_one();
        status
    };
    let (response, status) = tokio::join!(server.send_body(&body, reply), reload_during_request);
    assert_eq!((&*response.reply.text, &status["reload_error"]), ("A lamp", &Value::Null));
    assert_ne!(status["digest"], initial_status["digest"]);
    assert_eq!(
        server.send_turn(&[Item::user("Hi")], &[Item::assistant("A lamp")]).await.outcome,
        "block"
    );

    let metrics = send_request(server.get("/metrics")).await.body;
    for expected_line in [
        r#"varco_decisions_total{layer="input",outcome="block"} 2"#,
        r#"varco_policy_seconds_count{policy="words",layer="output",outcome="block"} 1"#,
        r#"varco_request_seconds_count{route="/v1/messages",status="200"} 4"#,
        r#"varco_upstream_calls_total{model="claude",result="answered"} 2"#,
        &format!("varco_policy_set_info{{digest={}}} 1", status["digest"]),
    ] {
        assert_contains(&metrics, expected_line);
    }
}
