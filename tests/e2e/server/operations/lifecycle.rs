//! Health checks during a store outage, and graceful shutdown.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use crate::server::support::*;
use crate::support::stores::TestStore;
use crate::support::*;

async fn start_with_unreachable_store() -> TestServer {
    let mut store = TestStore::sqlite();
    store.url =
        format!("postgres://varco@localhost/none?host={}", store.project.path("").display());
    TestServer::start_with_store(
        store.into(),
        WireMode::buffered(WireFormat::Chat),
        &build_base_config(),
    )
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn store_outage_fails_readiness_but_not_liveness() {
    let server = start_with_unreachable_store().await;
    assert_eq!(
        [
            send_request(server.get("/healthz")).await.status,
            send_request(server.get("/readyz")).await.status
        ],
        [200, 503]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn store_outage_prevents_the_release_of_tool_calls() {
    let server = start_with_unreachable_store().await;
    server
        .send_turn(&[Item::user("Pay")], &[Item::tool_call("pay", json!({}))])
        .await
        .assert_error(503, "store");
}

#[tokio::test(flavor = "multi_thread")]
async fn shutdown_drains_requests_until_the_timeout_without_losing_records() {
    let mode = WireMode::streaming(WireFormat::Responses);
    let mut server =
        TestServer::start_in_mode(mode, &(build_base_config() + "[server]\ndrain = '3s'")).await;
    let start_stream = async |finish_signal: Arc<Notify>| {
        let reply = MockReply::new(&[Item::assistant("Here it is, all of it.")]);
        server.upstream.enqueue_reply(reply.with_delay_until(finish_signal));
        server.post_to_proxy(&server.build_body(&[Item::user("Hi")])).send().await.unwrap()
    };
    let finish_signal = Arc::new(Notify::new());
    let finishing_stream = start_stream(finish_signal.clone()).await;
    let stalled_stream = start_stream(Arc::new(Notify::new())).await;

    server.send_sigterm();
    wait_until(async || reqwest::get(format!("{}/healthz", server.url)).await.err()).await;
    finish_signal.notify_one();
    assert_contains(&finishing_stream.text().await.unwrap(), "response.completed");
    assert!(stalled_stream.text().await.is_err());
    assert!(server.wait_for_exit());

    let records = server.store.run_json_command(&["audit"]);
    let delivered: Vec<_> = records.iter().map(|record| &record["delivered"]).collect();
    assert_eq!(
        (json!(delivered), &server.store.run_json_command(&["report"])[0]["total"]["calls"]),
        (json!([true, false]), &json!(2))
    );
}
