//! JSON logs and OpenTelemetry traces.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use serde_json::Value;

use crate::server::support::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn request_is_traced_end_to_end_without_private_data() {
    let exported = Arc::new(Mutex::new(Vec::new()));
    let collector_buffer = exported.clone();
    let collect_spans =
        axum::routing::post(async move |body: Bytes| collector_buffer.lock().unwrap().extend(body));
    let collector_url =
        crate::support::mock::serve_router(axum::Router::new().route("/v1/traces", collect_spans))
            .await;
    let env =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector_url), ("VARCO_LOG", "varco_server=info")];
    let mode = WireMode::streaming(WireFormat::Chat);
    let mut server = TestServer::start_with_env(mode, &build_base_config(), &env).await;

    let trace_id = "0af7651916cd43dd8448eb211c80319c";
    let body = server.build_body(&[Item::user(&format!("Lamps, on {CARD_NUMBER}"))]);
    let request = server.post_to_proxy(&body).bearer_auth("the-clients");
    send_request(request.header("traceparent", format!("00-{trace_id}-b7ad6b7169203331-01"))).await;
    assert_contains(
        server.upstream.last_request().headers["traceparent"].to_str().unwrap(),
        trace_id,
    );
    server.send_sigterm();
    assert!(server.wait_for_exit());

    let exported = exported.lock().unwrap().clone();
    assert!(hex::encode(&exported).matches(trace_id).count() >= 6);
    let spans = String::from_utf8_lossy(&exported);
    for expected in ["request", "upstream", "policy", "/v1/chat/completions"] {
        assert_contains(&spans, expected);
    }
    let log = server.read_log();
    let log_entries: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    assert!(log_entries.iter().any(|entry| entry["span"]["status"] == 200), "{log}");
    for private_value in ["Lamps", " 1111", "the-clients", "the-operators"] {
        assert_not_contains(&format!("{spans}{log}"), private_value);
    }
}
